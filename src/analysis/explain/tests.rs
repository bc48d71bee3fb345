use super::*;
use crate::testing::{cluster, generated_clusters};

const NODE: &str = "- {kind: Node, metadata: {name: n1}}\n";
const OLD: &str = "2026-01-01T00:00:00Z";

fn explained(objects: &str) -> Explanation {
    explain(&cluster(&format!("{NODE}{objects}")), &Scope::default())
}

fn refused(since: &str) -> String {
    format!(
        "status: {{conditions: [{{type: PodScheduled, status: 'False', reason: Unschedulable, lastTransitionTime: '{since}'}}]}}"
    )
}

#[test]
fn a_pod_gets_the_verdict_of_what_holds_it_first() {
    let big = "containers: [{resources: {requests: {cpu: 5}}}]";
    let cases = [
        ("fits", "spec: {}".to_owned(), Verdict::Fits, false),
        ("too large", format!("spec: {{{big}}}"), Verdict::Blocked, true),
        ("gated", format!("spec: {{schedulingGates: [{{name: g}}], {big}}}"), Verdict::Gated, true),
        ("misspelt scheduler", "spec: {schedulerName: default-schedular}".into(), Verdict::NoScheduler, true),
        (
            "scheduler that answers",
            format!("spec: {{schedulerName: other, {big}}}, {}", refused(OLD)),
            Verdict::Blocked,
            true,
        ),
        (
            "GKE's packing profile",
            "spec: {schedulerName: gke.io/optimize-utilization-scheduler}".into(),
            Verdict::Fits,
            false,
        ),
        ("just refused", refused("2026-01-01T23:58:00Z"), Verdict::Fits, false),
        ("refused for long", refused(OLD), Verdict::Fits, true),
        ("bound", "spec: {nodeName: n1}".into(), Verdict::Starting, false),
    ];
    for (name, fields, verdict, blocks) in cases {
        let found = explained(&format!("- {{kind: Pod, {fields}}}"));
        assert_eq!((found.pods[0].verdict, found.blocks()), (verdict, blocks), "{name}");
    }
}

#[test]
fn pods_that_each_fit_may_not_fit_together() {
    let pod = |n| {
        format!(
            "- {{kind: Pod, metadata: {{name: p{n}}}, spec: {{containers: [{{resources: {{requests: {{cpu: 1500m}}}}}}]}}}}\n"
        )
    };
    let found = explained(&(0..5).map(pod).join(""));
    assert!(found.pods.iter().all(|pod| pod.verdict == Verdict::Fits) && found.blocks());
    assert_eq!((found.together.placed, found.together.pending, found.together.crowded_out.len()), (2, 3, 3));
}

#[test]
fn a_pod_that_waits_for_a_pending_partner_follows_it() {
    let found = explained(
        "- {kind: Pod, metadata: {name: b, labels: {app: db}}}
- kind: Pod
  metadata: {name: a}
  spec: {priority: 9, affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
    [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}]}}}",
    );
    assert_eq!((found.pods[0].verdict, found.together.placed), (Verdict::Blocked, 2));
}

#[test]
fn a_running_pod_is_not_in_its_own_way() {
    let pod = "- {kind: Pod, spec: {nodeName: n1, containers: [{resources: {requests: {cpu: 4}}}]}, status: {phase: Running}}";
    let cluster = cluster(&format!("{NODE}{pod}"));
    let subjects = cluster.pods.iter().cloned().map(Subject::Pod).collect();
    let found = explain(&cluster, &Scope { subjects, ..Scope::default() });
    assert_eq!(
        (found.pods[0].verdict, found.pods[0].fit.as_ref().unwrap().feasible.len()),
        (Verdict::Placed, 1)
    );
}

#[test]
fn two_pods_cannot_preempt_the_same_victim() {
    let pod = |name, fields| {
        format!(
            "- {{kind: Pod, metadata: {{name: {name}}}, spec: {{{fields}, containers: [{{resources: {{requests: {{cpu: 3}}}}}}]}}}}\n"
        )
    };
    let victim = pod("low", "nodeName: n1").replace("kind: Pod", "kind: Pod, status: {phase: Running}");
    let alone = explained(&(victim.clone() + &pod("a", "priority: 9")));
    assert_eq!((alone.pods[0].verdict, alone.blocks()), (Verdict::Preempts, false));
    let both = explained(&(victim + &pod("a", "priority: 9") + &pod("b", "priority: 9")));
    assert_eq!((both.together.placed, both.together.crowded_out.len(), both.blocks()), (1, 1, true));
}

#[test]
fn pods_that_share_a_fit_get_the_answer_that_each_gets_alone() {
    let answer = |found: &PodFinding| {
        let Fit { feasible, likely, groups, .. } = &**found.fit.as_ref().unwrap();
        let victims = found.preemption().map(|plan| plan.victims.iter().map(|one| &one.pod).collect_vec());
        let groups =
            groups.iter().map(|group| (group.nodes.iter().collect_vec(), &group.reasons)).collect_vec();
        format!(
            "{:?}",
            (found.verdict, feasible.iter().collect_vec(), likely.iter().collect_vec(), groups, victims)
        )
    };
    let mut shared = 0;
    for (cluster, yaml) in generated_clusters() {
        for found in pod::judge_all(&cluster, &cluster.pods.iter().collect_vec()) {
            assert_eq!(answer(&found), answer(&pod::judge_all(&cluster, &[&found.pod])[0]), "{yaml}");
            shared += usize::from(Arc::strong_count(found.fit.as_ref().unwrap()) > 1);
        }
    }
    assert!(shared > 10, "{shared}");
}
