//! What known operators do with their pods in a drain, or on a lost node.

use serde_json::{Value, json};

use crate::support::*;

fn labelled(object: Object, labels: Value) -> Object {
    object.with(json!({"metadata": {"labels": labels}}))
}

fn owned(name: &str, node: &str, owner: &Object, labels: Value) -> Object {
    labelled(pod(name), labels).owned_by(owner).running_on(node)
}

fn guard(name: &str, labels: Value, least: u32) -> Object {
    let mut budget = budget(name, json!({"minAvailable": least}));
    budget.0["spec"]["selector"] = json!({"matchLabels": labels});
    budget
}

/// Four nodes, with the operator's own pod on the last.
fn run_by(key: &str, value: &str) -> World {
    let operator =
        deployment("operator", 1).spec(json!({"template": {"metadata": {"labels": {key: value}}}}));
    World::of_nodes(&["n1", "n2", "n3", "n4"]).run(&operator, &["n4"]).clone()
}

fn with_eviction_webhook(mut world: World, name: &str) -> World {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]});
    let webhook = json!({"name": name, "rules": [rule], "failurePolicy": "Ignore", "clientConfig": {}});
    let configuration =
        object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "evictions");
    world.0.push(configuration.with(json!({"webhooks": [webhook]})));
    world
}

#[track_caller]
fn drains(world: &World, arguments: &str, verdict: &str, says: &str) -> Value {
    let run = world.drain(arguments);
    assert_eq!(run.json()["verdict"], verdict, "{run}");
    run.prints(&[says]).json()
}

fn postgres(nodes: &[&str]) -> World {
    let (mut world, cluster) = (
        run_by("app.kubernetes.io/name", "cloudnative-pg"),
        object("postgresql.cnpg.io/v1", "Cluster", "db"),
    );
    let labels = |role| json!({"cnpg.io/cluster": "db", "cnpg.io/instanceRole": role});
    for (at, node) in nodes.iter().enumerate() {
        let role = if at == 0 { "primary" } else { "replica" };
        let request = if node.is_empty() { "64" } else { "100m" };
        world.put(owned(&format!("db-{}", at + 1), node, &cluster, labels(role)).cpu(request));
    }
    world.put(guard("db-primary", labels("primary"), 1)).clone()
}

#[test]
fn cloud_native_pg_switches_over_where_it_has_a_standby() {
    let pair = postgres(&["n1", "n2"]);
    let report = drains(&pair, "n1", "completes", "CloudNativePG makes db-2 the primary");
    assert_eq!(report["outages"], json!([]));
    pair.ask("drain-simulate n1", &[]).prints(&["CloudNativePG makes db-2 the primary"]);
    drains(&pair, "--rolling 1 n1 n2", "completes", "makes db-1 the primary");
    drains(&postgres(&["n1", "n1", "n2"]), "n1", "completes", "the primary");
    assert_eq!(named(&pair.audit("").exits(0).json()["workloads"], "db")["evictable"], true);

    drains(&postgres(&["n1"]), "n1", "blocked", "raise spec.instances of cluster/db");
    drains(&pair, "n1 n2", "blocked", "it needs a ready standby on an uncordoned node");
    drains(&postgres(&["n1", ""]), "n1", "blocked", "while db-2 is not ready");
    drains(&postgres(&["n1", "n2", ""]), "n1", "completes", "makes db-2 the primary");
    let stopped = pair.clone().remove("Pod", "operator-0").clone();
    drains(&stopped, "n1", "blocked", "bring the operator back first");
}

fn zalando(nodes: &[&str]) -> World {
    let labels = json!({"application": "spilo", "cluster-name": "db"});
    let set =
        stateful_set("db", nodes.len() as u32).spec(json!({"template": {"metadata": {"labels": labels}}}));
    let mut world = run_by("name", "postgres-operator");
    world.run(&set, nodes).edit("Pod", "db-0", |pod| pod.label("spilo-role", "master"));
    world.put(guard("db", json!({"spilo-role": "master"}), 1)).clone()
}

#[test]
fn zalando_moves_a_standby_and_deletes_a_lone_master() {
    drains(&zalando(&["n1", "n2"]), "n1", "completes", "makes db-1 the primary");
    let report = drains(&zalando(&["n1", "n2"]), "n1 n2", "completes", "makes db-1 the primary");
    assert_eq!(report["outages"], json!([]));
    let report = drains(&zalando(&["n1"]), "n1", "completes", "deletes db-0 itself");
    assert_eq!(names(&report["outages"]), ["db"]);
    zalando(&["n1", "n2"])
        .ask("plan-upgrade --upgrader karpenter", &[])
        .exits(1)
        .prints(&["acts only on a cordon"]);
    let mut cordoned = zalando(&["n1", "n2"]);
    cordoned.edit("Node", "n1", |node| node.spec(json!({"unschedulable": true})));
    drains(&cordoned, "n1", "blocked", "one switchover for each cordon");
    cordoned.audit("").prints(&["pod-not-evictable"]);
    let mut pinned = zalando(&["n1", "n2"]);
    drains(
        pinned.edit("StatefulSet", "db", |set| set.pod_spec(json!({"nodeName": "n2"}))),
        "n1 n2",
        "blocked",
        "db-0",
    );
}

fn kafka(nodes: &[&str], least: u32) -> World {
    let (mut world, set) =
        (run_by("strimzi.io/kind", "cluster-operator"), object("core.strimzi.io/v1", "StrimziPodSet", "bus"));
    let labels = json!({"strimzi.io/cluster": "bus", "strimzi.io/name": "bus-kafka"});
    for (at, node) in nodes.iter().enumerate() {
        world.put(owned(&format!("bus-{at}"), node, &set, labels.clone()));
    }
    world.put(guard("bus-kafka", labels, least)).clone()
}

#[test]
fn strimzi_opens_its_budget_only_with_drain_cleaner() {
    const CLEANER: &str = "strimzi-drain-cleaner.strimzi.io";
    let (apart, cleaned) = (["n1", "n2", "n3"], |world| with_eviction_webhook(world, CLEANER));
    drains(&kafka(&apart, 2), "n1", "completes", "bus-0");
    drains(&kafka(&apart, 3), "n1", "blocked", "spec.kafka.template.podDisruptionBudget");
    drains(&cleaned(kafka(&apart, 3)), "n1", "completes", "Strimzi deletes bus-0 itself");
    drains(
        &cleaned(kafka(&["n1", "n2", ""], 3)).cpu_quota(0).edit("Pod", "bus-2", |pod| pod.cpu("64")).clone(),
        "n1",
        "blocked",
        "bus-2 is not ready",
    );
    let both = drains(&cleaned(kafka(&["n1", "n1"], 2)), "n1", "completes", "deletes bus-1");
    assert_eq!(both["outages"], json!([]), "it restarts one at a time");

    let denying = cleaned(kafka(&apart, 2));
    drains(&denying, "n1", "blocked", "kubectl does not retry");
    drains(&denying, &format!("n1 --assume-released {CLEANER}"), "completes", "is assumed to allow it later");
    denying.audit("").exits(0);
    denying.clone().remove("Pod", "operator-0").audit("").exits(1).prints(&["bring the operator back"]);
    drains(&cleaned(kafka(&["n1", "n2"], 3)), "n1", "blocked", "has no pod");
    let mut connect = cleaned(kafka(&["n1"], 0));
    drains(
        connect.edit("Pod", "bus-0", |pod| pod.label("strimzi.io/name", "bus-connect")),
        "n1",
        "completes",
        "moves",
    );
}

#[test]
fn rook_frees_one_host_and_holds_the_others() {
    let mut world = run_by("app", "rook-ceph-operator");
    for (at, node) in ["n1", "n1", "n2"].into_iter().enumerate() {
        let labels = json!({"app": "rook-ceph-osd", "osd": at.to_string(), "topology-location-host": node});
        let osd = deployment(&format!("osd{at}"), 1)
            .spec(json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}));
        world.run(&osd.pod_spec(json!({"nodeSelector": {HOSTNAME: node}})), &[node]);
    }
    world.put(budget("rook-ceph-osd", json!({"maxUnavailable": 1})));
    drains(&world, "n1", "strands", "Rook lets every OSD of n1 go");
    drains(&world, "--rolling 1 n1 n2", "completes", "waits");
    drains(&world, "n1 n2", "blocked", "only one host's OSDs");
}

fn longhorn(replicas: &[&str], policy: &str) -> World {
    let (mut world, kind) =
        (run_by("app", "longhorn-manager"), |kind, name: &str| object("longhorn.io/v1beta2", kind, name));
    for node in ["n1", "n2"] {
        let name = format!("instance-manager-{node}");
        let labels = json!({"longhorn.io/component": "instance-manager", "longhorn.io/node": node});
        world
            .put(owned(&name, node, &kind("InstanceManager", &name), labels.clone()))
            .put(guard(&name, labels, 1));
    }
    for node in replicas {
        let spec = json!({"volumeName": "pages", "nodeID": node, "healthyAt": "2026-01-01T00:00:00Z"});
        world.put(kind("Replica", node).with(json!({"spec": spec, "status": {"currentState": "stopped"}})));
    }
    world.put(kind("Setting", "node-drain-policy").with(json!({"value": policy})));
    world.put(kind("Setting", "backup-target").with(json!({"value": "s3://private"}))).clone()
}

#[test]
fn longhorn_keeps_the_node_of_a_last_replica() {
    const DEFAULT: &str = "block-if-contains-last-replica";
    let copied = longhorn(&["n1", "n2"], DEFAULT);
    let report = drains(&copied, "n1", "completes", "Longhorn deletes the budget");
    assert_eq!([&report["outages"], &report["pods"][0]["outcome"]], [&json!([]), &json!("removed")]);
    copied.audit("").exits(0);
    drains(&copied, "n1 n2", "blocked", "healthy replica of pages");
    drains(&longhorn(&["n1"], DEFAULT), "n1", "blocked", "node-drain-policy");
    for policy in
        ["always-allow", "allow-if-replica-is-stopped", "block-for-eviction-if-contains-last-replica"]
    {
        drains(&longhorn(&["n1"], policy), "n1", "completes", "Longhorn deletes the budget");
    }
    drains(
        &longhorn(&["n1", "n2"], "block-for-eviction"),
        "n1",
        "blocked",
        "no other uncordoned node can take it",
    );
    drains(&longhorn(&[], DEFAULT), "n1", "blocked", "the snapshot has no replicas.longhorn.io");

    let saved = longhorn(&["n1"], "always-allow").ask("snapshot", &[]).exits(0);
    assert!(!saved.stdout.contains("s3://private"), "{saved}");
    saved.prints(&["always-allow", r#""volumeName":"pages""#]);
}

#[test]
fn a_custom_resource_that_may_not_be_listed_is_an_unknown() {
    let mut saved = longhorn(&[], "").ask("snapshot", &[]).exits(0).json();
    saved["placementSnapshot"]["coverage"]["Replica"] =
        json!({"only": {"namespaces": [], "gap": "forbidden"}});
    let sandbox = Sandbox::offline();
    sandbox.write("saved.json", saved.to_string());
    sandbox.placement("drain-simulate n1 --snapshot saved.json").exits(2).prints(&["replicas.longhorn.io"]);
    sandbox.placement("drain-simulate n3 --snapshot saved.json").exits(0);
}

fn machine(strategy: &str, can_migrate: &str, run_strategy: &str) -> World {
    let kind = |kind| object("kubevirt.io/v1", kind, "payroll");
    let condition =
        json!({"type": "LiveMigratable", "status": can_migrate, "reason": "DisksNotLiveMigratable"});
    let instance = kind("VirtualMachineInstance")
        .owned_by(&kind("VirtualMachine"))
        .with(json!({"spec": {"evictionStrategy": strategy}, "status": {"conditions": [condition]}}));
    let mut world = run_by("kubevirt.io", "virt-controller");
    world.put(owned("launcher", "n1", &instance, json!({})).cpu("1")).put(instance);
    world.put(kind("VirtualMachine").spec(json!({"runStrategy": run_strategy}))).clone()
}

#[test]
fn kubevirt_follows_the_eviction_strategy() {
    let mut migratable = machine("LiveMigrate", "True", "Always");
    assert_eq!(drains(&migratable, "n1", "completes", "KubeVirt migrates payroll")["outages"], json!([]));
    drains(migratable.cpu_quota(0), "n1", "blocked", "room for a second pod");
    drains(&machine("LiveMigrate", "False", "Always"), "n1", "blocked", "DisksNotLiveMigratable");
    drains(&machine("External", "True", "Always"), "n1", "blocked", "some other controller");
    let restarted = drains(&machine("LiveMigrateIfPossible", "False", "Always"), "n1", "completes", "moves");
    assert_eq!(names(&restarted["outages"]), ["payroll"]);
    drains(&machine("None", "True", "Manual"), "n1", "strands", "lost");

    let mut unlisted = machine("None", "True", "Always");
    drains(
        unlisted.remove("VirtualMachineInstance", "payroll"),
        "n1",
        "blocked",
        "no virtualmachineinstances",
    );

    let mut by_default = machine("", "False", "Always");
    let settings = json!({"configuration": {"evictionStrategy": "LiveMigrate"}});
    by_default.put(object("kubevirt.io/v1", "KubeVirt", "kubevirt").spec(settings));
    drains(&by_default, "n1", "blocked", "has to migrate and cannot");
}

#[test]
fn a_plan_says_why_an_operator_holds_a_pod_and_what_changes_that() {
    let plan = |world: World| world.ask("plan-upgrade", &[]).exits(1);
    plan(machine("LiveMigrate", "False", "Always")).prints(&["KubeVirt denies", "stop the machine"]);
    plan(postgres(&["n1"])).prints(&["CloudNativePG has no standby", "raise spec.instances"]);
}

#[test]
fn each_owner_replaces_a_pod_in_its_own_way() {
    for (api_version, kind, in_drain, on_lost_node) in [
        ("apps.kruise.io/v1alpha1", "CloneSet", "moves", "moves"),
        ("apps.kruise.io/v1beta1", "StatefulSet", "moves", "pending"),
        ("apps.kruise.io/v1alpha1", "DaemonSet", "removed", "removed"),
        ("core.strimzi.io/v1", "StrimziPodSet", "moves", "pending"),
        ("ray.io/v1", "RayCluster", "moves", "moves"),
        ("actions.github.com/v1alpha1", "EphemeralRunner", "moves", "moves"),
        ("argoproj.io/v1alpha1", "Workflow", "lost", "lost"),
        ("tekton.dev/v1", "TaskRun", "lost", "lost"),
    ] {
        let mut world = World::of_nodes(&["n1", "n2"]);
        world.put(owned("own", "n1", &object(api_version, kind, "owner"), json!({})));
        for (arguments, outcome) in [("n1", in_drain), ("n1 --outage", on_lost_node)] {
            let run = world.drain(arguments);
            assert_eq!(run.json()["pods"][0]["outcome"], outcome, "{kind}: {run}");
            assert!(!run.stdout.contains("like-for-like"), "{kind}: {run}");
        }
    }
}

#[test]
fn a_custom_resource_that_makes_pods_is_not_checked() {
    let template = json!({"spec": {"containers": [{"name": "app", "image": "example.com/app:1"}]}});
    for (group, kind, spec, makes_pods) in [
        ("example.com", "Fleet", json!({"groups": [{"podTemplate": template}]}), true),
        ("postgresql.cnpg.io", "Cluster", json!({"instances": 3}), true),
        ("example.com", "Route", json!({"template": {"host": "shop"}}), false),
    ] {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let plural = format!("{}s", kind.to_lowercase());
        let definition = crd(&format!("{group}/v1"), kind, &plural, "Namespaced", schema);
        let input = [definition, object(&format!("{group}/v1"), kind, "own").spec(spec)];
        World::of_nodes(&["n1"])
            .ask("check-manifest app.yaml --fail-on not-placed", &input)
            .exits(makes_pods.into());
    }
}
