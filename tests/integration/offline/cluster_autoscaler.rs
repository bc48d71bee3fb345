//! cluster-autoscaler by its own flags, and the nodes that every command counts on by default.

use serde_json::{Value, json};

use crate::support::*;

const UUID: &str = "0a1b2c3d-1111-2222-3333-444455556666";

/// Each group has the nodes whose names begin with its own, and may grow to `most`.
fn grouped(nodes: &[&str], most: usize, more: Value) -> World {
    // Its nodes are then too old to pause a scale-down.
    let mut world = World(vec![namespace("later").ten_minutes_later()]);
    let group_of = |node: &str| node.split('-').next().unwrap().to_owned();
    nodes
        .iter()
        .for_each(|name| _ = world.put(node(name).label("eks.amazonaws.com/nodegroup", &group_of(name))));
    let groups = nodes.chunk_by(|a, b| group_of(a) == group_of(b)).map(|members| {
        let health = json!({"cloudProviderTarget": members.len(), "maxSize": most});
        Object(json!({"name": format!("eks-{}-{UUID}", group_of(members[0])), "health": health}))
            .with(more.clone())
            .0
    });
    let status = json!({"nodeGroups": groups.collect::<Vec<_>>()}).to_string();
    world.put_in(
        "kube-system",
        object("v1", "ConfigMap", "cluster-autoscaler-status").with(json!({"data": {"status": status}})),
    );
    world
}

fn autoscaler(flags: &[&str]) -> Object {
    let image = "example.com/autoscaling/cluster-autoscaler:v1.34.0";
    deployment("scaler", 1)
        .container(json!({"image": image, "command": ["./cluster-autoscaler"], "args": flags}))
}

/// Two full nodes.
fn full(most: usize) -> World {
    grouped(&["web-1", "web-2"], most, json!({}))
        .run(&deployment("app", 2).cpu("3"), &["web-1", "web-2"])
        .clone()
}

fn causes(world: &World, arguments: &str) -> Value {
    named(&world.ask(&format!("shrink -o json {arguments}"), &[]).json()["nodes"], "web-1")["causes"].clone()
}

fn scale_up(world: &World) -> Value {
    world.explain("pod/new").exits(1).json()["pods"][0]["scaleUp"].clone()
}

#[test]
fn a_drain_counts_on_a_node_that_is_known_to_come() {
    let drained = full(3)
        .drain("web-1")
        .exits(0)
        .prints(&["1 more node like web-1 from pool web", "the cloud has run out"]);
    assert_eq!(codes(&drained.json()["warnings"]), ["needs-nodes"]);
    assert_eq!(full(3).drain("web-1 --autoscaled=false").exits(1).json()["verdict"], "strands");
    full(2).drain("web-1").exits(1).prints(&["at its maximum of 2"]);
}

#[test]
fn a_manifest_and_an_audit_count_on_it_too_but_a_pending_pod_still_fails() {
    let larger = deployment("app", 4).cpu("3");
    assert_eq!(
        full(4).check(&larger, "").exits(0).prints(&["needs-nodes"]).json()["workloads"][0]["placed"],
        4
    );
    full(4).check(&larger, "--autoscaled=false").exits(1);
    full(3).check(&larger, "").exits(1).prints(&["even with 1 more node", "at its maximum of 3"]);
    full(9).cpu_quota(3000).check(&larger, "").exits(1).prints(&["quota cpu allows"]);

    let survives = |run: Run| named(&run.json()["workloads"], "app")["survives"]["node"].clone();
    assert_eq!(survives(full(4).audit("").prints(&["needs-nodes", "to pool web"])), true);
    assert_eq!(survives(full(4).audit("--autoscaled=false")), false);

    let waiting = full(4).put(pod("new").cpu("3")).clone();
    waiting.explain("").exits(1);
    waiting.explain("--autoscaled").exits(0);
}

#[test]
fn a_node_that_may_or_may_not_come_is_said_first() {
    let mut world = full(3);
    world.run(&autoscaler(&["--max-nodes-total=$(MOST)"]), &["web-2"]);
    world
        .ask("drain-simulate web-1", &[])
        .exits(1)
        .prints(&["✗ Whether the autoscaler would add a node is unknown."]);
    world
        .check(&deployment("app", 3).cpu("3"), "")
        .exits(1)
        .prints(&["is unknown; without one", "--max-nodes-total"]);
    world.drain("web-1 --autoscaled").exits(0);
}

#[test]
fn no_node_comes_once_a_drain_has_stranded_the_autoscaler() {
    let mut world = grouped(&["web-1", "web-2"], 9, json!({}));
    world.run(&deployment("app", 1).cpu("4"), &["web-2"]).run(&autoscaler(&[]).cpu("1"), &["web-1"]);
    world.drain("web-1").exits(1).prints(&["the autoscaler itself, deployment/scaler"]);
    world.drain("web-2").exits(0);
}

#[test]
fn its_flags_decide_whether_a_node_comes_and_from_which_group() {
    let world = |flags: &[&str], priority: i32| {
        let mut world = grouped(&["spot-1", "web-1"], 3, json!({}));
        let priorities = json!({"data": {"priorities": "10: ['.*']\n50: ['.*-web-.*']"}});
        world.put_in(
            "kube-system",
            object("v1", "ConfigMap", "cluster-autoscaler-priority-expander").with(priorities),
        );
        world.run(&deployment("app", 2).cpu("3"), &["spot-1", "web-1"]).run(&autoscaler(flags), &["web-1"]);
        world.put(pod("new").cpu("3").pod_spec(json!({"priority": priority}))).clone()
    };
    assert_eq!(scale_up(&world(&[], -5))["pool"], format!("eks-spot-{UUID}"));
    assert_eq!(
        scale_up(&world(&["--expander", "priority,least-waste"], 0))["pool"],
        format!("eks-web-{UUID}")
    );
    assert_eq!(scale_up(&world(&["--expendable-pods-priority-cutoff=0"], -5))["verdict"], "no");
    for (limit, verdict) in
        [("--max-nodes-total=2", "no"), ("--cores-total=0:11", "no"), ("--cores-total=0:12", "yes")]
    {
        assert_eq!(scale_up(&world(&[limit], 0))["verdict"], verdict, "{limit}");
    }
    for (hidden, verdict) in [("--expander=$(NAME)", "unknown"), ("--scale-down-enabled=$(ON)", "yes")] {
        assert_eq!(scale_up(&world(&[hidden], 0))["verdict"], verdict, "{hidden}");
    }
}

#[test]
fn one_that_is_scaled_to_zero_is_not_counted_on() {
    full(3).drain("web-1").exits(0);
    full(3).put(autoscaler(&[]).spec(json!({"replicas": 0}))).drain("web-1").exits(1);
}

#[test]
fn a_new_node_has_its_groups_static_pods() {
    let mut world = full(3);
    world.put(pod("new").cpu("3800m")).run(&daemon_set("agent"), &["web-1", "web-2"]);
    assert_eq!(scale_up(&world)["verdict"], "yes");
    world.put(pod("proxy").cpu("300m").annotation("kubernetes.io/config.mirror", "1").running_on("web-1"));
    assert_eq!(scale_up(&world)["verdict"], "no");
}

#[test]
fn its_flags_and_its_cloud_decide_what_keeps_a_node() {
    let scratch =
        deployment("app", 1).cpu("2200m").pod_spec(json!({"volumes": [{"name": "tmp", "emptyDir": {}}]}));
    let mut world = grouped(&["web-1", "web-2"], 3, json!({}));
    world.run(&scratch, &["web-1"]);
    assert_eq!(causes(&world, ""), json!(["utilization", "local-storage"]));
    let with = |flags| causes(world.clone().run(&autoscaler(flags), &["web-2"]), "");
    assert_eq!(
        with(&["--skip-nodes-with-local-storage=0", "--scale-down-utilization-threshold=0.55"]),
        json!([])
    );
    assert_eq!(with(&["--scale-down-enabled=false"])[0], "scale-down-disabled");
    for label in ["cloud.google.com/gke-nodepool", "kubernetes.azure.com/cluster"] {
        assert_eq!(
            causes(world.clone().edit("Node", "web-1", |node| node.label(label, "own")), ""),
            json!(["utilization"])
        );
    }
}

#[test]
fn each_kind_of_pod_keeps_its_node_as_upstream_has_it() {
    let empty = || grouped(&["web-1", "web-2"], 3, json!({}));
    let placeholder = deployment("placeholder", 2).cpu("4").pod_spec(json!({"priority": -20}));
    let mut padded = empty();
    padded.run(&placeholder.cpu("3"), &["web-1", "web-2"]).run(&deployment("app", 1).cpu("1"), &["web-1"]);
    assert_eq!(causes(&padded, ""), json!([]));

    let kruise = object("apps.kruise.io/v1alpha1", "DaemonSet", "agent");
    assert_eq!(causes(empty().put(pod("agent").owned_by(&kruise).running_on("web-1")), ""), json!([]));

    let open = budget("app", json!({"maxUnavailable": 1})).with(json!({"status": {"disruptionsAllowed": 1}}));
    let mut twice = empty();
    twice
        .run(&deployment("app", 1), &["web-1"])
        .put(open.clone())
        .put(open.with(json!({"metadata": {"name": "second"}})));
    assert_eq!(causes(&twice, ""), json!(["several-pdbs"]));

    let set = deployment("dns", 1).with(json!({"kind": "ReplicaSet"}));
    let mut system = empty();
    system
        .put_in("kube-system", set.clone())
        .put_in("kube-system", pod("dns").owned_by(&set).running_on("web-1"));
    assert_eq!(causes(&system, ""), json!(["system-pod"]));
    system.put(
        pod("later")
            .with(json!({"metadata": {"creationTimestamp": "2026-01-01T02:00:00Z"}}))
            .running_on("web-2"),
    );
    assert_eq!(causes(&system, "--kubernetes-version 1.33"), json!([]));
    assert_eq!(causes(&system, "--kubernetes-version 1.32"), json!(["system-pod"]));
}

#[test]
fn a_count_of_candidates_that_differs_is_named() {
    let shrink = |candidates: usize| {
        let status = json!({"scaleDown": {"status": "CandidatesPresent", "candidates": candidates}});
        let mut world = grouped(&["web-1", "web-2"], 3, status);
        world.run(&deployment("app", 1).cpu("3"), &["web-1"]).ask("shrink --fail-on autoscaler", &[])
    };
    shrink(1).exits(0);
    shrink(2).exits(1).prints(&["2 candidates for removal in pool web"]);
}

#[test]
fn a_snapshot_keeps_its_flags_and_no_other_argument() {
    let flags =
        ["--token=hunter2", "--expander", "priority", "hunter2", "--skip-nodes-with-local-storage=false"];
    let other = deployment("other", 1).container(json!({"args": ["--namespace=hunter2"]}));
    let mut world = grouped(&["web-1", "web-2"], 3, json!({}));
    let scratch = other.pod_spec(json!({"volumes": [{"name": "tmp", "emptyDir": {}}]}));
    let saved = world
        .run(&autoscaler(&flags), &["web-2"])
        .run(&scratch, &["web-1"])
        .ask("snapshot", &[])
        .exits(0)
        .stdout;
    assert!(saved.contains("--expander=priority") && !saved.contains("hunter2"), "{saved}");
    let sandbox = Sandbox::offline();
    sandbox.write("saved.json", saved);
    let report = sandbox.placement("shrink web-1 --snapshot saved.json -o json").json();
    assert_eq!(report["nodes"][0]["verdict"], "delete");
}
