use itertools::Itertools;

use super::*;
use crate::{
    analysis::{
        Question,
        drain::{
            self, Disruption, DrainFlags,
            tests::{app, budget, cpu, first_node, three_nodes, web},
        },
    },
    cluster::{KindCoverage, UnreadReason},
    findings::{Code, Conclusion, Gate},
    model::{Effect, Kind, Taint},
};

fn reported<T>(cluster: &Cluster, plan: &Plan, read: impl FnOnce(DrainReport) -> T) -> T {
    let found = &drain::simulate(cluster, plan);
    let is_inconclusive = !Conclusion::of(plan.findings(cluster, found), &Gate::default()).is_conclusive;
    let fixes = &crate::fixes::for_drain(cluster, plan, found);
    read(DrainReport { cluster, plan, found, fixes, is_inconclusive, shell: &Shell::default() })
}

fn text(cluster: &Cluster, plan: &Plan) -> String {
    reported(cluster, plan, |report| report.document(&[], false).to_markdown())
}

/// Two replicas, of which the one on the first node has these fields in its metadata.
fn web_with(metadata: &str) -> String {
    web(&["n1", "n2"], "").replace("name: a-0,", &format!("name: a-0, {metadata},"))
}

#[test]
fn each_risk_has_its_warning() {
    let with = |flags| Plan { flags, ..first_node() };
    let tainted = || Plan { event: Disruption::Taint(Taint::new("k", Effect::NoSchedule)), ..first_node() };
    let pair = |spec| web(&["n1", "n2"], spec);
    let pinned = "nodeSelector: {kubernetes.io/hostname: n1}";
    let dead =
        "- {kind: Node, metadata: {name: n1}, status: {conditions: [{type: Ready, status: Unknown}]}}\n";
    for (case, objects, plan, expected) in [
        ("a healthy drain", pair(""), first_node(), ""),
        ("a lone replica", web(&["n1"], ""), first_node(), "outage"),
        ("a Job with no retry", app("Job", "j", &["n1"], ""), first_node(), "job-fails"),
        ("scratch data", pair("volumes: [{name: v, emptyDir: {}}]"), first_node(), "emptydir"),
        ("a finalizer", web_with("finalizers: [example.com/hold]"), first_node(), "finalizer"),
        (
            "the Job controller's own",
            web_with("finalizers: [batch.kubernetes.io/job-tracking]"),
            first_node(),
            "",
        ),
        ("a dead node", pair("") + dead, first_node(), "dead-node"),
        (
            "an opt-out",
            web_with("annotations: {karpenter.sh/do-not-disrupt: 'true'}"),
            first_node(),
            "do-not-disrupt",
        ),
        (
            "an opt-in",
            web_with("annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'}"),
            first_node(),
            "",
        ),
        (
            "a short timeout",
            pair(""),
            with(DrainFlags { timeout: Some(10), ..Default::default() }),
            "short-timeout",
        ),
        (
            "a shorter grace period",
            pair(""),
            with(DrainFlags { timeout: Some(10), grace_period: Some(5), ..Default::default() }),
            "",
        ),
        (
            "a blanket toleration",
            pair(&format!("{pinned}, tolerations: [{{operator: Exists}}]")),
            first_node(),
            "comes-back",
        ),
        ("NoSchedule, with room elsewhere", pair(""), tainted(), ""),
        ("NoSchedule on the only fitting node", pair(pinned), tainted(), "irreplaceable"),
    ] {
        let warnings = reported(&three_nodes(&objects), &plan, |report| {
            drain::warnings(report.cluster, report.plan, report.found)
        });
        assert_eq!(warnings.iter().map(|warning| warning.code).join(" "), expected, "{case}");
    }
}

#[test]
fn a_budget_is_told_by_its_root_cause() {
    let pair = web(&["n1", "n2"], "");
    let job = app("Job", "nightly", &["n3"], "").replace("app: nightly", "app: a");
    let marked =
        |metadata: &str| budget("b", "minAvailable: 2").replace("name: b", &format!("name: b, {metadata}"));
    let owner = "ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: store}]";
    for (case, objects, expected) in [
        (
            "no slack",
            pair.clone() + &budget("b", "minAvailable: 2"),
            "never allow an eviction: minAvailable 2",
        ),
        ("rounded up", pair.clone() + &budget("b", "minAvailable: 60%"), "a percentage is rounded up"),
        (
            "a Job too",
            pair.clone() + &job + &budget("b", "maxUnavailable: 1"),
            "job/nightly, which has no scale",
        ),
        (
            "all unready",
            pair.replace("'True'", "'False'") + &budget("b", "maxUnavailable: 1"),
            "unhealthyPodEvictionPolicy",
        ),
        (
            "a stranded sibling",
            web(&["n1", "n1"], "nodeSelector: {kubernetes.io/hostname: n1}")
                + &budget("b", "maxUnavailable: 1"),
            "it waits for the replacement of a-0 (Pending)",
        ),
        ("an owner", pair.clone() + &marked(owner), "database/store may release the block itself"),
        ("a label", pair.clone() + &marked("labels: {strimzi.io/cluster: k}"), "Strimzi keeps it"),
        ("the way on", pair.clone() + &marked(owner), "--assume-released default/b"),
    ] {
        let text = text(&three_nodes(&objects), &first_node());
        assert!(text.contains(expected), "{case}: {text}");
    }
}

#[test]
fn hidden_budgets_are_no_all_clear_unless_they_are_bypassed() {
    let mut cluster = three_nodes(&web(&["n1", "n2"], ""));
    let hidden = KindCoverage::Only { namespaces: Vec::new(), gap: UnreadReason::Forbidden };
    std::sync::Arc::make_mut(&mut cluster.coverage).set(Kind::PodDisruptionBudget, hidden);
    assert!(text(&cluster, &first_node()).contains("too little could be read"));
    let gaps = reported(&cluster, &first_node(), |report| {
        report.plan.findings(report.cluster, report.found).entries
    });
    assert_eq!(gaps.iter().map(|gap| gap.code).collect_vec(), [Code::Forbidden]);

    let bypass = Plan { flags: DrainFlags { disable_eviction: true, ..Default::default() }, ..first_node() };
    assert!(text(&cluster, &bypass).contains("would finish"));
}

#[test]
fn many_workloads_still_fit_one_screen() {
    let workloads = (0..60).map(|n| app("ReplicaSet", &format!("w{n}"), &["n1"], &cpu("200m"))).join("");
    let document = reported(&three_nodes(&workloads), &first_node(), |report| report.document(&[], false));
    let text = crate::report::terminal::render(&document, 100);
    assert!(text.lines().count() <= 40 && text.contains("add -o wide"), "{text}");
}
