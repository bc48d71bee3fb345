//! Nodes that the cluster does not have yet: `--add-node`, `--autoscaled` and autoscalers.

use serde_json::json;

use super::explain;
use crate::support::*;

/// One node with room for one of the pods.
fn crowded(pods: usize) -> impl Iterator<Item = Object> {
    (0..pods).map(|index| pod(&format!("web-{index}")).cpu("3")).chain([node("n1")])
}

/// One node that is full, and a pod that waits.
fn full() -> [Object; 3] {
    let running = pod("old").cpu("3").on("n1").with(json!({"status": {"phase": "Running"}}));
    [node("n1"), running, pod("web").cpu("3")]
}

#[test]
fn the_nodes_that_are_needed_are_enough_and_one_fewer_is_not() {
    let report = explain(crowded(4), "-o json").exits(1).json();
    assert_eq!(report["together"]["nodesNeeded"], json!([{"like": "n1", "count": 3}]));
    explain(crowded(4), "--add-node n1=2").exits(1);
    explain(crowded(4), "--add-node n1=2 --add-node node/n1")
        .exits(0)
        .prints(&["Pretending that the cluster has 3 more nodes like n1."]);
}

#[test]
fn a_pod_that_fits_only_a_pretended_node_is_not_held_against_the_scheduler() {
    let refused = json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False",
        "reason": "Unschedulable", "lastTransitionTime": "2025-01-01T00:00:00Z"}]}});
    let cluster = || {
        let [node, running, waiting] = full();
        [node, running, waiting.with(refused.clone())]
    };
    let report = explain(cluster(), "--add-node n1 -o json").exits(0).json();
    assert_eq!(report["pods"][0]["feasibleNodes"], json!(["n1-new-1"]));
    assert_eq!(report["whatIf"]["addedNodes"], json!([{"like": "n1", "count": 1}]));
    explain(cluster(), "--add-node n1 --node n1-new-1").exits(0).prints(&["fits n1-new-1"]);
}

#[test]
fn a_bad_node_or_count_is_refused() {
    for (arguments, said) in [
        ("explain --add-node web1", "did you mean web-1?"),
        ("explain --add-node web-1=0", "from 1 to 5000"),
        ("explain --add-node web-1=many", "from 1 to 5000"),
        ("explain --add-node =2", "existing node"),
        ("explain --add-node web-1=5000 --add-node web-2", "5001 nodes in all"),
        ("snapshot --add-node web-1", "as it is"),
    ] {
        Sandbox::offline().placement(&format!("--demo {arguments}")).gives_up(&[said]);
    }
}

#[test]
fn autoscaled_makes_a_warning_of_a_shortage_that_nodes_would_cure() {
    explain(full(), "").exits(1);
    explain(full(), "--autoscaled").exits(0).prints(&["needs-nodes", "1 more node like n1"]);
    explain(crowded(3), "--autoscaled").exits(0).prints(&["2 more nodes like n1"]);
    for (flags, code) in
        [("warning", 1), ("needs-nodes", 1), ("outage", 0), ("warning --ignore needs-nodes", 0)]
    {
        explain(full(), &format!("--autoscaled --fail-on {flags}")).exits(code);
    }
    let with_giant = full().into_iter().chain([pod("giant").cpu("5")]);
    let report = explain(with_giant, "--autoscaled -o json").exits(1).json();
    assert_eq!(names(&report["warnings"][0]["objects"]), ["web"]);
}

#[test]
fn an_autoscalers_last_word_is_reported() {
    const UP: (&str, &str) = ("TriggeredScaleUp", "pod triggered scale-up: [{web 1->2 (max: 5)}]");
    const NO: (&str, &str) =
        ("NotTriggerScaleUp", "pod didn't trigger scale-up: 1 max node group size reached");
    const CLAIM: (&str, &str) = ("Nominated", "Pod should schedule on: nodeclaim/default-x7");
    const OLD_NODE: (&str, &str) = ("Nominated", "Pod should schedule on: node/n1");
    const LIMIT: (&str, &str) =
        ("FailedScheduling", "Failed to schedule pod, all instance types exceed limits");
    let cases = [
        (vec![(UP, 58)], "cluster-autoscaler", "provisioning", "A node is on its way for pod/web."),
        (vec![(UP, 30)], "cluster-autoscaler", "present", "30m ago, too long ago"),
        (vec![(UP, 55), (NO, 58)], "cluster-autoscaler", "declined", "max node group size reached"),
        (vec![(NO, 55), (UP, 58)], "cluster-autoscaler", "provisioning", "web 1->2"),
        (vec![(CLAIM, 58)], "karpenter", "provisioning", "nodeclaim/default-x7"),
        (vec![(OLD_NODE, 58)], "karpenter", "present", "Karpenter runs here"),
        (vec![(LIMIT, 58)], "karpenter", "declined", "exceed limits"),
    ];
    for (events, name, state, said) in cases {
        let events = events.into_iter().map(|((reason, message), minute)| {
            let time = format!("2026-01-01T00:{minute}:00Z");
            let fields = json!({"metadata": {"name": reason}, "firstTimestamp": time, "lastTimestamp": time});
            warning("web", reason, message).with(fields)
        });
        let clock =
            namespace("default").with(json!({"metadata": {"creationTimestamp": "2026-01-01T01:00:00Z"}}));
        let cluster: Vec<_> = full().into_iter().chain(events).chain([clock]).collect();
        let report = explain(cluster.clone(), "-o json").exits(1).json();
        assert_eq!([&report["autoscaler"]["name"], &report["autoscaler"]["state"]], [name, state], "{said}");
        assert!(report["pods"][0]["observed"].is_null(), "{said}");
        let text = explain(cluster, "").prints(&[said]).stdout;
        assert_eq!(text.starts_with("! A node is on its way"), state == "provisioning", "{text}");
    }
}

#[test]
fn a_silent_autoscaler_is_mentioned_only_where_it_could_help() {
    assert!(explain(full(), "-o json").json()["autoscaler"].is_null());
    let status = || object("v1", "ConfigMap", "cluster-autoscaler-status").namespace("kube-system");
    explain(full().into_iter().chain([status()]), "").exits(1).prints(&["cluster-autoscaler runs here"]);
    let hopeless = || [node("n1").label("karpenter.sh/nodepool", "default"), pod("giant").cpu("5")];
    assert_eq!(explain(hopeless(), "-o json").json()["autoscaler"]["state"], "present");
    assert!(!explain(hopeless(), "").stdout.contains("has announced none"));
}
