//! Admission that a snapshot shows only in part, and fixes for it. The differential test compares the refusals themselves.

use serde_json::json;

use crate::support::*;

const GPU: &str = "example.com/gpu";

fn with_default_class() -> World {
    let mut world = World::of_nodes(&["a", "b"]);
    let class = object("scheduling.k8s.io/v1", "PriorityClass", "usual");
    world.put(class.with(json!({"value": 10, "globalDefault": true})));
    world
}

#[test]
fn a_priority_written_before_there_was_a_default_class_strands_the_pod() {
    let mut world = with_default_class();
    world.run(&deployment("web", 1).pod_spec(json!({"priority": 0})), &["a"]);
    let report =
        world.drain("a").exits(1).prints(&["sets priority 0, but PriorityClass usual gives 10"]).json();
    assert_eq!(report["fixes"][0]["kind"], "leave-to-class");
    assert_eq!(named(&world.audit("").json()["workloads"], "web")["comesBack"], false);
}

#[test]
fn a_priority_that_admission_wrote_is_not_held_against_a_copy_of_the_pod() {
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "controller": true});
    let db =
        pod("db-0").pod_spec(json!({"priority": 0})).with(json!({"metadata": {"ownerReferences": [owner]}}));
    with_default_class().put(db.running_on("a")).drain("a").exits(0);
}

#[test]
fn the_secrets_of_a_stored_workload_are_not_checked() {
    let enforcing = json!({"metadata": {"annotations": {"kubernetes.io/enforce-mountable-secrets": "true"}}});
    let mut world = World::of_nodes(&["a", "b"]);
    world.put(object("v1", "ServiceAccount", "default").with(enforcing)).run(&deployment("web", 1), &["a"]);
    world.drain("a").exits(0).prints(&["mountable-secrets"]);
}

#[test]
fn a_gpu_toleration_is_added_only_where_something_shows_that_plugin() {
    let gpu_node = node("gpu").taint(GPU, "").allocatable(json!({GPU: "2"}));
    let asking = |name| deployment(name, 1).container(json!({"resources": {"limits": {GPU: "1"}}}));
    let mut world = World(vec![gpu_node.clone()]);
    world.check(&asking("new"), "").exits(1).prints(&["extended-resource-toleration"]);

    let added = json!({"tolerations": [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]});
    world.run(&asking("old"), &["gpu"]).edit("Pod", "old-0", |pod| pod.pod_spec(added));
    world.check(&asking("new"), "").exits(0);
    // A RuntimeClass or a webhook can add a toleration too.
    for other in [json!({"runtimeClassName": "unread"}), json!({"tolerations": [{"operator": "Exists"}]})] {
        world.clone().edit("Pod", "old-0", |pod| pod.pod_spec(other)).check(&asking("new"), "").exits(1);
    }
    World(vec![gpu_node.label("kubernetes.azure.com/cluster", "group")]).check(&asking("new"), "").exits(0);
}
