use itertools::Itertools;

use super::*;
use crate::{
    cluster::Cluster,
    model::*,
    testing::{cluster, generated_clusters, placements},
};

const RUNNING: &str = "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}";
const APART: &str = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
                     [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: a}}}]}}";

/// A workload with one ready pod on each of `nodes`.
pub fn app(kind: &str, name: &str, nodes: &[&str], spec: &str) -> String {
    let group = if kind == "Job" { "batch" } else { "apps" };
    let meta = format!("labels: {{app: {name}}}");
    let owner = format!(
        "ownerReferences: [{{apiVersion: {group}/v1, kind: {kind}, name: {name}, controller: true}}]"
    );
    let pods = nodes.iter().enumerate().map(|(n, node)| {
        format!("- {{kind: Pod, metadata: {{name: {name}-{n}, {meta}, {owner}}}, spec: {{nodeName: {node}, {spec}}}, {RUNNING}}}\n")
    });
    let template = format!("template: {{metadata: {{{meta}}}, spec: {{{spec}}}}}");
    format!(
        "- {{kind: {kind}, metadata: {{name: {name}}}, spec: {{replicas: {}, backoffLimit: 0, {template}}}}}\n{}",
        nodes.len(),
        pods.format("")
    )
}

pub fn web(nodes: &[&str], spec: &str) -> String {
    app("ReplicaSet", "a", nodes, spec)
}

pub fn cpu(amount: &str) -> String {
    format!("containers: [{{name: app, resources: {{requests: {{cpu: {amount}}}}}}}]")
}

pub fn budget(name: &str, limit: &str) -> String {
    format!(
        "- {{kind: PodDisruptionBudget, metadata: {{name: {name}}}, spec: {{selector: {{matchLabels: {{app: a}}}}, {limit}}}}}\n"
    )
}

pub fn three_nodes(objects: &str) -> Cluster {
    cluster(&format!(
        "{}{objects}",
        (1..=3).map(|n| format!("- {{kind: Node, metadata: {{name: n{n}}}}}\n")).format("")
    ))
}

pub fn first_node() -> Plan {
    Plan { nodes: vec![0], ..Plan::default() }
}

fn results(step: &DrainStep) -> String {
    step.results().map(|one| one.outcome.name()).join(" ")
}

#[test]
fn a_drain_is_played_to_its_end() {
    use Verdict::*;
    let twice = web(&["n1", "n1"], "");
    let sick = twice.replace("'True'", "'False'");
    let bare = format!("- {{kind: Pod, spec: {{nodeName: n1}}, {RUNNING}}}");
    let overdue = "- {kind: Pod, metadata: {deletionTimestamp: '2026-01-01T23:00:00Z', ownerReferences: [{kind: X, controller: true}]}, spec: {nodeName: n1}}";
    let quota = "- {kind: ResourceQuota, spec: {hard: {pods: 1}}, status: {used: {pods: 2}}}";
    let full = app("ReplicaSet", "low", &["n2", "n3"], &cpu("4"));
    let cases = [
        ("a budget refills", twice.clone() + &budget("b", "maxUnavailable: 1"), Completes, "moves moves"),
        ("a budget of none", twice.clone() + &budget("b", "minAvailable: 51%"), Blocked, "blocked blocked"),
        (
            "two budgets",
            twice.clone() + &budget("b", "maxUnavailable: 2") + &budget("c", "maxUnavailable: 2"),
            Blocked,
            "blocked blocked",
        ),
        ("unready pods", sick.clone() + &budget("b", "maxUnavailable: 1"), Blocked, "blocked blocked"),
        (
            "unready pods, let go",
            sick + &budget("b", "maxUnavailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow"),
            Completes,
            "moves moves",
        ),
        (
            "an owner without scale",
            app("Job", "a", &["n1"], "") + &budget("b", "maxUnavailable: 1"),
            Blocked,
            "blocked",
        ),
        ("a Job out of retries", app("Job", "a", &["n1"], ""), Completes, "removed"),
        ("nowhere to go", web(&["n1", "n2", "n3"], APART), Strands, "pending"),
        ("a bare pod", bare, Refused, "lost"),
        ("a DaemonSet", app("DaemonSet", "a", &["n1"], ""), Refused, "stays"),
        ("overdue", overdue.into(), Blocked, "blocked"),
        ("a quota that was lowered", twice + quota, Strands, "moves pending"),
        (
            "preemption",
            full + &web(&["n1"], &format!("priorityClassName: system-node-critical, {}", cpu("1"))),
            Strands,
            "moves pending",
        ),
    ];
    for (name, objects, verdict, expected) in cases {
        let found = simulate(&three_nodes(&objects), &first_node());
        assert_eq!((found.verdict(), results(&found.steps[0]).as_str()), (verdict, expected), "{name}");
    }
}

#[test]
fn the_worse_order_is_reported() {
    let residents = app("ReplicaSet", "r", &["n2"], &cpu("1")) + &app("ReplicaSet", "s", &["n3"], &cpu("3"));
    let objects = residents + &web(&["n1"], &cpu("3")) + &app("ReplicaSet", "small", &["n1"], &cpu("1"));
    let found = simulate(&three_nodes(&objects), &first_node());
    assert_eq!((results(&found.steps[0]).as_str(), found.steps[0].order_decides), ("pending moves", true));
    assert_eq!(found.nodes_needed.values().sum::<usize>(), 1);
    let mut growing = three_nodes(&objects);
    growing.node_growth = crate::cluster::NodeGrowth::Assumed;
    assert_eq!(simulate(&growing, &first_node()).verdict(), Verdict::Completes);
}

#[test]
fn kubectl_does_not_wait_for_replacements_unless_a_budget_makes_it() {
    let outages = |more: &str| {
        let plan = Plan { nodes: vec![0, 1], ..Plan::default() };
        simulate(&three_nodes(&(web(&["n1", "n2"], "") + more)), &plan).steps[0].outages.len()
    };
    assert_eq!((outages(""), outages(&budget("b", "minAvailable: 1"))), (1, 0));
}

pub fn one_at_a_time(surge: i64, replace: bool) -> Pace {
    use crate::model::IntOrPercent::Int;
    Pace::Rolling { batch: Int(1), surge: Int(surge), replace }
}

#[test]
fn other_maintenance() {
    let taint = |effect| Plan { event: Disruption::Taint(Taint::new("k", effect)), ..first_node() };
    let rolling = |surge, replace| Plan { pace: one_at_a_time(surge, replace), ..first_node() };
    let guarded = web(&["n1"], "") + &budget("b", "maxUnavailable: 0");
    let tolerant =
        |seconds: &str| web(&["n1"], &format!("tolerations: [{{key: k, operator: Exists, {seconds}}}]"));
    let pinned = web(&["n1"], "nodeSelector: {kubernetes.io/hostname: n1}");
    let lost = Plan { event: Disruption::Outage, ..first_node() };
    let evictable = "tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]";
    let cases = [
        ("NoExecute ignores budgets", guarded.clone(), taint(Effect::NoExecute), "moves"),
        ("NoSchedule evicts nothing", guarded, taint(Effect::NoSchedule), "stays"),
        ("tolerated for good", tolerant(""), taint(Effect::NoExecute), "stays"),
        ("tolerated for a while", tolerant("tolerationSeconds: 9"), taint(Effect::NoExecute), "moves"),
        ("the node comes back", pinned.clone(), rolling(0, false), "waits"),
        ("another comes instead", pinned, rolling(0, true), "pending"),
        ("a spare node", web(&["n1", "n2", "n3"], APART), rolling(1, false), "moves"),
        ("a lost node", web(&["n1"], evictable), lost.clone(), "moves"),
        ("a StatefulSet on a lost node", app("StatefulSet", "a", &["n1"], evictable), lost, "pending"),
    ];
    for (name, objects, plan, expected) in cases {
        assert_eq!(results(&simulate(&three_nodes(&objects), &plan).steps[0]), expected, "{name}");
    }
    let each = Plan { nodes: vec![0, 1, 2], pace: Pace::Each(None), ..Plan::default() };
    let steps =
        simulate(&three_nodes(&web(&["n2"], "nodeSelector: {kubernetes.io/hostname: n2}")), &each).steps;
    assert_eq!(
        steps.iter().map(DrainStep::verdict).collect_vec(),
        [Verdict::Completes, Verdict::Strands, Verdict::Completes]
    );
}

#[test]
fn the_pending_pods_that_are_left_out_of_the_queue_change_nothing() {
    let (mut left_out, mut let_in) = (0, 0);
    for (mut cluster, yaml) in generated_clusters() {
        // Few orders are enough here.
        cluster.limits = crate::limits::Limits { order_search_effort: 1, ..Default::default() }.into();
        let pending = cluster.pod_index.on_node("");
        for pace in [Pace::AtOnce, one_at_a_time(0, false)] {
            let plan = Plan { pace, ..first_node() };
            let hopeful = play::contenders(&cluster, &plan);
            left_out += pending.len() - hopeful.len();
            let [fast, slow] = [hopeful, pending.to_vec()].map(|contenders| {
                worst_order::OrderSearch {
                    plan: &plan,
                    supply: None,
                    contenders,
                    detail: worst_order::Detail::Destinations,
                    effort: 1,
                    successors: None,
                }
                .step(&cluster, &[0])
            });
            assert_eq!(placements(&fast.after), placements(&slow.after), "{yaml}");
            let_in += pending.len().saturating_sub(slow.after.pod_index.on_node("").len());
        }
    }
    assert!(left_out > 0 && let_in > 0, "{left_out} {let_in}");
}

#[test]
fn a_volume_that_one_order_chose_does_not_tie_its_pod_in_another() {
    let nodes = "- {kind: Node, metadata: {name: n1}}\n- {kind: Node, metadata: {name: n2}}\n\
                 - {kind: Node, metadata: {name: n3, labels: {pool: api}}}\n";
    let class = "- {kind: StorageClass, metadata: {name: disk}, provisioner: x.io, volumeBindingMode: WaitForFirstConsumer}\n";
    let scratch =
        "volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: disk}}}}]";
    let objects = app("ReplicaSet", "resident", &["n2"], &cpu("1"))
        + &app("ReplicaSet", "api", &["n1"], &format!("nodeSelector: {{pool: api}}, {}", cpu("3")))
        + &app("ReplicaSet", "worker", &["n1"], &format!("{scratch}, {}", cpu("2")));
    let found = simulate(&cluster(&format!("{nodes}{class}{objects}")), &first_node());
    assert_eq!((results(&found.steps[0]).as_str(), found.steps[0].order_decides), ("pending moves", true));
}

#[test]
fn a_pod_that_nothing_replaces_may_spend_the_budget_before_another_leaves() {
    let job = app("Job", "migrate", &["n1"], "").replace("app: migrate", "app: a");
    let objects = web(&["n1"], "") + &job + &budget("b", "minAvailable: 1");
    assert_eq!(simulate(&three_nodes(&objects), &first_node()).verdict(), Verdict::Blocked);
}

#[test]
fn untried_orders_are_named_where_a_drain_that_strands_a_pod_could_also_block() {
    let bare = format!("- {{kind: Pod, metadata: {{name: bare}}, spec: {{nodeName: n1}}, {RUNNING}}}\n");
    let objects = bare + &web(&["n1", "n1"], "") + &budget("b", "maxUnavailable: 1");
    let mut cluster = three_nodes(&objects);
    cluster.limits =
        crate::limits::Limits { order_search_effort: 0, uses_shortcuts: false, ..Default::default() }.into();
    let step = &simulate(&cluster, &first_node()).steps[0];
    assert_eq!((step.verdict_with_flags(), step.assumptions.has_untried_orders), (Verdict::Strands, true));
}
