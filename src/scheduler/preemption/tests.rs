use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::TestRunner,
};

use super::*;
use crate::testing::{cluster, pod, seeded};

const NODES: &str = "- {kind: Node, metadata: {name: a}}\n- {kind: Node, metadata: {name: b}}\n";

/// A pod labelled `app=NAME` that started on this day of December.
fn running(name: &str, node: &str, priority: i32, cpu: u32, day: u32) -> String {
    format!(
        "- {{kind: Pod, metadata: {{name: {name}, labels: {{app: {name}}}}}, status: {{startTime: '2025-12-0{day}T00:00:00Z'}}, \
         spec: {{nodeName: {node}, priority: {priority}, containers: [{{resources: {{requests: {{cpu: {cpu}}}}}}}]}}}}\n"
    )
}

fn budget(selector: &str, allowed: u32) -> String {
    format!(
        "- {{kind: PodDisruptionBudget, spec: {{selector: {{matchLabels: {{{selector}}}}}}}, status: {{disruptionsAllowed: {allowed}}}}}\n"
    )
}

/// For a pod of priority 10 that needs 2 cpu. A victim whose budget breaks has a `!`.
fn outcome(objects: &[String], spec: &str, status: &str) -> String {
    let cluster = cluster(&format!("{NODES}{}", objects.concat()));
    let fields = format!(
        "status: {{{status}}}, spec: {{priority: 10, containers: [{{resources: {{requests: {{cpu: 2}}}}}}], {spec}}}"
    );
    let told = |victim: &Victim| {
        format!("{}{}", victim.pod.metadata.name, if victim.breaks.is_some() { "!" } else { "" })
    };
    match preempt(&cluster, &pod(&fields)) {
        Ok(Preemption { node, victims, .. }) => {
            format!("{}: {}", cluster.node_name(node), victims.iter().map(told).join(" "))
        }
        Err(NoPreemption::Stuck(pod)) => format!("stuck on {}", pod.metadata.name),
        Err(reason) => format!("{reason:?}"),
    }
}

#[test]
fn chooses_the_node_and_victims_as_the_scheduler_does() {
    let on_a = |name, priority, cpu, day| running(name, "a", priority, cpu, day);
    let on_b = |name, priority, cpu, day| running(name, "b", priority, cpu, day);
    let (low, high, peer) = (on_a("p", 1, 4, 1), on_b("q", 2, 4, 1), on_b("peer", 10, 4, 1));
    let cases = [
        ("the lower priority", vec![low.clone(), high.clone()], "a: p"),
        (
            "fewer victims",
            vec![on_a("p", -5, 1, 1), on_a("q", -5, 1, 1), on_a("r", 10, 2, 1), on_b("s", -5, 4, 1)],
            "b: s",
        ),
        ("the later start", vec![low.clone(), on_b("q", 1, 4, 2)], "b: q"),
        ("the older pod is spared", vec![on_a("p", 1, 2, 2), on_a("q", 1, 2, 1), peer.clone()], "a: p"),
        ("a budget turns it to another node", vec![low.clone(), high.clone(), budget("app: p", 0)], "b: q"),
        (
            "or to another pod",
            vec![on_a("p", 1, 2, 1), on_a("q", 2, 2, 1), peer.clone(), budget("app: p", 0)],
            "a: q",
        ),
        ("a budget with room", vec![low.clone(), high.clone(), budget("app: p", 1)], "a: p"),
        ("an empty selector protects nothing", vec![low.clone(), peer.clone(), budget("", 0)], "a: p"),
        ("a budget is only a preference", vec![low, peer.clone(), budget("app: p", 0)], "a: p!"),
        ("equals are safe", vec![on_a("p", 10, 4, 1), peer.clone()], "NoneLower"),
        ("too little to gain", vec![on_a("p", 1, 1, 1), on_a("q", 10, 3, 1), peer], "NotEnough"),
    ];
    for (name, objects, want) in cases {
        assert_eq!(outcome(&objects, "", ""), want, "{name}");
    }
}

#[test]
fn the_pods_own_rules_can_rule_it_out() {
    let objects = [running("p", "a", 1, 4, 1), running("peer", "b", 10, 4, 1)];
    let beside_victim = "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
        [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: p}}}]}}";
    for (spec, want) in [
        ("preemptionPolicy: Never", "Never"),
        ("nodeSelector: {disk: ssd}", "NotHelpful"),
        ("nodeSelector: {kubernetes.io/hostname: b}", "NoVictims"),
        (beside_victim, "NotEnough"),
    ] {
        assert_eq!(outcome(&objects, spec, ""), want, "{spec}");
    }
}

#[test]
fn it_waits_for_victims_that_are_leaving() {
    for (due, want) in [("2026-01-02T00:00:20Z", "b: q"), ("2026-01-01T23:00:00Z", "stuck on q")] {
        let leaving =
            running("q", "b", 2, 4, 1).replace("labels", &format!("deletionTimestamp: '{due}', labels"));
        assert_eq!(
            outcome(&[running("p", "a", 1, 4, 1), leaving], "", "nominatedNodeName: b"),
            want,
            "{due}"
        );
    }
}

/// An affinity that every node meets changes nothing, but rules out the sums.
#[test]
fn sums_choose_as_the_filters_do() {
    let everywhere = "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
                      [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: anchor}}}]}}";
    let pods = proptest::collection::vec((0..12i32, 1..9u32, 1..4u32), 10);
    let (mut runner, mut several) = (TestRunner::new(seeded()), 0);
    for _ in 0..300 {
        let drawn = pods.new_tree(&mut runner).unwrap().current().into_iter().enumerate();
        let pods = drawn.map(|(at, (priority, size, day))| {
            running(&format!("p{at}"), ["a", "b"][at % 2], priority / 3 * 3 + priority % 2, size, day)
                .replace(&format!("cpu: {size}"), &format!("cpu: {}m", size * 150))
        });
        let anchors = ["a", "b"]
            .map(|node| running(node, node, 99, 0, 1).replace(&format!("app: {node}"), "app: anchor"));
        let objects = pods.chain(anchors).chain([budget("app: p0", 0)]).collect_vec();
        let by_sums = outcome(&objects, "", "");
        assert_eq!(by_sums, outcome(&objects, everywhere, ""), "{}", objects.concat());
        several += usize::from(by_sums.matches(" p").count() > 1);
    }
    assert!(several > 30, "{several}");
}
