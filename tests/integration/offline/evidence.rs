//! Causes that lie beside a Pending pod: in a webhook, a preemption, a sibling or a node's DaemonSet.

use serde_json::json;

use super::failing::{unready, world};
use crate::support::*;

fn first_pods_fix_kinds(run: &Run) -> Vec<String> {
    fix_kinds(&run.json()["pods"][0]).into_iter().map(String::from).collect()
}

#[test]
fn a_request_that_a_webhook_sets_is_not_mended_in_the_template() {
    let mut world = world();
    world.run(&deployment("web", 1).cpu("5"), &[""]);
    assert!(first_pods_fix_kinds(&world.explain("")).contains(&"lower-request".into()));

    world.run(&deployment("web", 1).cpu("1"), &[""]).edit("Pod", "web-0", |pod| pod.cpu("5"));
    let run =
        world.explain("").exits(1).prints(&["a mutating webhook changed the cpu request of app from 1 to 5"]);
    assert!(!first_pods_fix_kinds(&run).contains(&"lower-request".into()), "{run}");

    let note = json!({"metadata": {"annotations": {"vpaUpdates": "Pod resources updated by sizer: container 0: cpu request"}}});
    world.edit("Pod", "web-0", |pod| pod.with(note));
    world.ask("explain", &[]).exits(1).prints(&["VerticalPodAutoscaler sizer changed", "maxAllowed"]);
}

#[test]
fn a_preempted_workload_names_what_took_its_room() {
    let mut world = world();
    world.run(&deployment("urgent", 2).cpu("4"), &["a", "b"]).run(&deployment("web", 1).cpu("1"), &[""]);
    world.edit("Pod", "urgent-0", |pod| pod.with(json!({"metadata": {"uid": "u-1"}})));
    world.put(warning("web-set-x2k4q", "Preempted", "Preempted by pod u-1 on node a"));
    world
        .ask("explain", &[])
        .exits(1)
        .prints(&["web-set-x2k4q was preempted on a", "to make room for deployment/urgent"]);
}

#[test]
fn a_moved_pod_cannot_pull_what_its_sibling_cannot() {
    let mut world = world();
    let backing_off = json!({"state": {"running": null, "waiting": {"reason": "ImagePullBackOff"}}});
    world.run(&deployment("web", 2), &["a", "b"]);
    world.drain("a").exits(0);
    world.edit("Pod", "web-1", |pod| {
        unready(pod, "11:00", backing_off).with(json!({"status": {"phase": "Pending"}}))
    });
    world.drain("a").exits(1).prints(&["b would have to pull image example.com/app:1, and pod web-1 shows"]);

    let mut cordoned = world.clone();
    cordoned.edit("Node", "a", |node| node.spec(json!({"unschedulable": true})));
    assert_eq!(
        cordoned.audit("").exits(1).prints(&["cannot be pulled"]).json()["workloads"][0]["comesBack"],
        false
    );
    // A new template may bring the pull secret.
    world
        .check(&deployment("web", 2).pod_spec(json!({"imagePullSecrets": [{"name": "registry"}]})), "")
        .exits(0);

    let cached = json!({"status": {"images": [{"names": ["example.com/app:1"], "sizeBytes": 500_000_000}]}});
    world.put(node("c").with(cached)).drain("a").exits(0).prints(&["cannot start it"]);
    world.edit("Pod", "web-1", |pod| pod.container(json!({"imagePullPolicy": "Always"}))).drain("a").exits(1);
}

#[test]
fn a_node_that_was_not_prepared_leads_and_no_new_one_is_offered() {
    let gpu = "example.com/gpu";
    let trainer = deployment("trainer", 1)
        .container(json!({"resources": {"requests": {gpu: 1}}}))
        .pod_spec(json!({"tolerations": [{"operator": "Exists"}]}));
    let plugin = daemon_set("example-device-plugin");
    let unhealthy = node("a").with(json!({"status": {"capacity": {gpu: "2"}, "allocatable": {gpu: "0"}}}));
    for (node, runs_there, phrase, fixes) in [
        (unhealthy, true, "a can allocate none of its 2 example.com/gpu", &["renew-pod"][..]),
        (
            node("a").taint(gpu, "true"),
            false,
            "example-device-plugin should advertise it, but misses the node: taint",
            &[],
        ),
    ] {
        let mut world = world();
        world.put(node).run(&trainer, &[""]).run(&plugin, if runs_there { &["a", "b"] } else { &["b"] });
        assert_eq!(first_pods_fix_kinds(&world.explain("deploy/trainer").exits(1).prints(&[phrase])), fixes);
    }

    let mut world = World(vec![node("a").taint("node.cilium.io/agent-not-ready", "true")]);
    let cilium = daemon_set("cilium").pod_spec(json!({"tolerations": [{"operator": "Exists"}]}));
    world.run(&cilium, &["a"]).run(&deployment("web", 1), &[""]);
    let run = world
        .explain("")
        .exits(1)
        .prints(&["DaemonSet default/cilium should lift that taint", "delete pod/cilium-0"]);
    assert_eq!(first_pods_fix_kinds(&run), ["renew-pod"]);
}

#[test]
fn a_node_should_have_the_device_that_another_of_its_instance_type_has() {
    let (gpu, instance_type) = ("example.com/gpu", "node.kubernetes.io/instance-type");
    let wanting_gpu = |name| deployment(name, 1).container(json!({"resources": {"requests": {gpu: 1}}}));
    for (type_of_b, is_suspected) in [("g5", true), ("m6", false)] {
        let equipped = node("a").label(instance_type, "g5").allocatable(json!({gpu: "1"}));
        let mut world = World(vec![equipped, node("b").label(instance_type, type_of_b)]);
        world.run(&wanting_gpu("first"), &["a"]).run(&wanting_gpu("second"), &[""]);
        let run = world.explain("deploy/second").exits(1);
        assert_eq!(run.stdout.contains("b advertises no example.com/gpu"), is_suspected, "{run}");
    }
}
