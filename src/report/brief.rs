//! A cause and a fix in a few words each, for the triage table.

use itertools::Itertools;

use super::fix_steps;
use crate::{
    admission::{Refusal, Standing},
    cluster::{Cluster, NodeSet},
    fixes::{Action, Field, Fix, Loosen, PoolEdit, QueueEdit, SpecEdit},
    model::{Kind, PODS, Pod, Text},
    scheduler::{Group, NoVolume, Reason},
    simulation::ScaleUpVerdict,
    simulation::{ScaleUp, Stuck, StuckCause},
    words::{self, Blocker, count, first_line, intended_nodes, truncated_list},
};

pub(super) const NO_FIX: &str = "none found";
const MAX_CHARACTERS: usize = 76;

#[derive(Default)]
pub(super) struct BriefCause {
    pub text: String,
    /// Without the workload's own figures, so that others can have it in common.
    pub shared: String,
    /// It names a quota, a budget or a claim, whose namesake in another namespace is another cause.
    pub is_namespaced: bool,
}

impl BriefCause {
    /// Equal for workloads that have this cause in common.
    pub fn key(&self, namespace: &Text) -> (String, Option<Text>) {
        (self.shared.clone(), self.is_namespaced.then(|| namespace.clone()))
    }
}

impl From<Blocker> for BriefCause {
    fn from(blocker: Blocker) -> Self {
        let is_namespaced = blocker.objects.iter().any(|object| {
            matches!(object.known_kind(), Some(Kind::PersistentVolumeClaim | Kind::PodDisruptionBudget))
        });
        Self { is_namespaced, ..blocker.message.into() }
    }
}

impl From<String> for BriefCause {
    fn from(text: String) -> Self {
        let text = clipped(&text);
        Self { shared: text.clone(), text, is_namespaced: false }
    }
}

/// The first line, cut at a clause or a word if it is long.
fn clipped(text: &str) -> String {
    let line = first_line(text);
    match line.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => {
            match line[..end].rfind("; ").or_else(|| line[..end].rfind(": ").filter(|at| *at > end / 3)) {
                Some(clause) => line[..clause].into(),
                None => format!("{} ...", &line[..line[..end].rfind(' ').unwrap_or(end)]),
            }
        }
        None => line,
    }
}

/// `zone` for `topology.kubernetes.io/zone`.
fn without_prefix(label: &str) -> &str {
    label.split_once('/').map_or(label, |(_, name)| name)
}

/// What bars the nearest of the nodes that the pod was meant for.
pub(super) fn of_nodes(
    cluster: &Cluster,
    pod: &Pod,
    groups: &[Group],
    scale_up: Option<&ScaleUp>,
) -> Option<BriefCause> {
    if let Some(halted) = scale_up.and_then(words::halted_pool) {
        return Some(halted.into());
    }
    let cause = of_existing_nodes(cluster, pod, groups)?;
    // A drain or a rollout hangs on the autoscaler first. A pod that is Pending now has no node either way.
    if !pod.is_simulated() || scale_up.is_none_or(|answer| answer.verdict() != ScaleUpVerdict::Unknown) {
        return Some(cause);
    }
    let lead = |text: String| format!("a new node may or may not come; {text}");
    Some(BriefCause { text: lead(cause.text), shared: lead(cause.shared), ..cause })
}

fn of_existing_nodes(cluster: &Cluster, pod: &Pod, groups: &[Group]) -> Option<BriefCause> {
    let (groups, _) = intended_nodes::split_groups(groups.iter(), false);
    let nearest = groups.first()?;
    let reasons = nearest.reasons.iter();
    let reason =
        reasons.min_by_key(|reason| (!reason.is_pod_wide(), !intended_nodes::points_elsewhere(reason)))?;
    let is_alike = |other: &Reason| match (reason, other) {
        (Reason::Insufficient(own), Reason::Insufficient(other)) => {
            own.resource == other.resource && (other.too_small || !own.too_small)
        }
        (Reason::Taint(own), Reason::Taint(other)) => own == other,
        _ => reason.rule() == other.rule(),
    };
    let alike: Vec<&Group> =
        groups.iter().copied().filter(|group| group.reasons.iter().any(is_alike)).collect();
    let nodes = alike.iter().fold(NodeSet::default(), |all, group| all.or(&group.nodes));
    let place = match nodes.len() {
        1 => cluster.node_name(nodes.first()?).to_string(),
        n if n == cluster.all_nodes().len() => format!("all {n} nodes"),
        n => cluster.pool_or_zone(&nodes).unwrap_or_else(|| count(n, "node")),
    };
    if let Some(mutation) = words::mutation_behind(cluster, pod, reason) {
        let by = mutation
            .vertical_autoscaler
            .map_or("a webhook".into(), |by| format!("VerticalPodAutoscaler {}", by.name));
        // An injected sidecar is seldom why a node is full.
        if mutation.difference.from.is_some()
            || !matches!(reason, Reason::Insufficient(shortage) if !shortage.too_small)
        {
            let setting = match reason {
                Reason::Insufficient(shortage) => {
                    format!("{} {}", words::units(&shortage.resource, shortage.wanted), shortage.resource)
                }
                _ => "nodes".into(),
            };
            return Some(format!("{by} makes it ask for {setting} that it cannot get").into());
        }
    }
    let text = match reason {
        Reason::Insufficient(shortage) if shortage.resource == PODS => {
            format!("pod limit reached on {place}")
        }
        Reason::Insufficient(shortage) if shortage.allocatable > 0 => {
            let (resource, wanted) = (&shortage.resource, words::units(&shortage.resource, shortage.wanted));
            let say = |what: String| match shortage.too_small {
                true => format!("{what} exceeds the size of {place}"),
                false => format!("no room for {what} on {place}"),
            };
            return Some(BriefCause {
                text: say(format!("{wanted} {resource}")),
                shared: match shortage.too_small {
                    true => format!("more {resource} than {place} can hold"),
                    false => format!("too little free {resource} on {place}"),
                },
                is_namespaced: false,
            });
        }
        Reason::Cordoned if nodes.len() == 1 && alike.len() == groups.len() => {
            format!("its only node {place} is cordoned")
        }
        Reason::Cordoned => format!("a cordon keeps it off {place}"),
        Reason::Taint(taint) if !taint.is_passing() => format!("taint {} keeps it off {place}", taint.key),
        Reason::NodeSelector(wanted) if cluster.node_index.meeting(wanted).is_empty() => {
            format!("no node has {}", without_prefix(&wanted.to_string()))
        }
        Reason::PodAntiAffinity { .. } | Reason::Repelled(_) => {
            format!("pod anti-affinity keeps it off {place}")
        }
        Reason::NoVolume(used, NoVolume::NoneMatches) => {
            let class = cluster.claims.get(&pod.metadata.namespace, &used.name)?.class();
            return Some(BriefCause {
                text: clipped(&format!("no volume of class {class} suits claim {}", used.name)),
                shared: clipped(&format!("no volume of class {class} suits the claim")),
                is_namespaced: false,
            });
        }
        Reason::Skew(skew) if !reason.is_from_profile(pod) => {
            let key = &cluster.spread_constraints(&pod.spec)[skew.constraint].topology_key;
            format!("its spread by {} allows no more", without_prefix(key))
        }
        _ => return Some(words::blocker(cluster, pod, &nearest.nodes, reason).into()),
    };
    Some(text.into())
}

pub(super) fn of_refusals(cluster: &Cluster, pod: &Pod, refusals: &[Refusal]) -> BriefCause {
    let describe = |refusal: &Refusal| match refusal {
        Refusal::QuotaExceeded(exceeded) => format!(
            "quota {} has no room: {} of {} {} used",
            exceeded.quota.metadata.name,
            words::amount(&exceeded.resource, exceeded.used),
            exceeded.hard,
            exceeded.resource.trim_start_matches("requests.")
        ),
        Refusal::PodSecurity(found) => {
            format!("fails Pod Security {}", found.standard.to_string().trim_end_matches(":latest"))
        }
        Refusal::NoServiceAccount { name } => format!("no ServiceAccount {name}"),
        Refusal::NoPriorityClass { name } => format!("no PriorityClass {name}"),
        Refusal::NoRuntimeClass { name } => format!("no RuntimeClass {name}"),
        Refusal::Policy(denial) => format!("policy {} denies it", denial.policy),
        Refusal::DeadWebhook(dead) => format!("webhook {} cannot answer", dead.name),
        Refusal::Recorded { rule, standing: Standing::Reported | Standing::Confirmed, .. } => {
            let blamed = words::refusal(cluster, pod, refusal).objects;
            let named = blamed.iter().filter(|object| object.kind != "Namespace").take(1);
            format!("refused by {rule}{}", named.map(|object| format!(" {}", object.name)).join(""))
        }
        Refusal::Recorded { rule, .. } => format!("refused earlier by {rule}; its controller will retry"),
        _ => words::refusal(cluster, pod, refusal).message,
    };
    let is_namespaced = !matches!(
        refusals.first(),
        Some(
            Refusal::PodSecurity(_)
                | Refusal::NoPriorityClass { .. }
                | Refusal::NoRuntimeClass { .. }
                | Refusal::Policy(_)
                | Refusal::DeadWebhook(_)
        )
    );
    BriefCause { is_namespaced, ..refusals.first().map(describe).unwrap_or_default().into() }
}

/// `closed` are nodes of which the reader knows that they are out.
pub(super) fn of_stuck(cluster: &Cluster, stuck: &Stuck, closed: &NodeSet) -> BriefCause {
    let specific = match &stuck.cause {
        StuckCause::Refused(refusals) => Some(of_refusals(cluster, &stuck.pod, refusals)),
        StuckCause::Unschedulable(barred, _) => {
            let groups = barred.groups();
            let open = groups
                .iter()
                .map(|group| Group { nodes: group.nodes.clone().minus(closed), ..group.clone() });
            of_nodes(
                cluster,
                &stuck.pod,
                &open.filter(|group| !group.nodes.is_empty()).collect_vec(),
                stuck.scale_up(),
            )
        }
        StuckCause::OldPodLingers(_) => {
            Some("a pod is replaced only once its node confirms its end".to_owned().into())
        }
        StuckCause::NotEvicted(outage) => {
            Some(format!("no eviction with {} down", words::partial_outage(outage)).into())
        }
        _ => None,
    };
    specific.unwrap_or_else(|| words::stuck_text(cluster, stuck, closed).into())
}

/// The fix's first step as an order.
pub(super) fn order(cluster: &Cluster, fix: &Fix) -> String {
    let first = fix.steps.first().map(|step| match &step.action {
        Action::Spec(SpecEdit::Rename { field: Field::NodeLabelValue(key), to, .. }) => {
            format!("set {}={to}", without_prefix(key))
        }
        Action::Spec(SpecEdit::Rename { to, .. }) if !to.is_empty() => format!("use {to}"),
        Action::Spec(SpecEdit::Rename { from, .. }) => format!("remove {from}"),
        Action::CreateServiceAccount(_) => "create the account".into(),
        Action::Spec(SpecEdit::Tolerate { taint, .. }) => format!("tolerate {}", taint.key),
        Action::Spec(SpecEdit::Secure(_)) => "set securityContext".into(),
        Action::Spec(SpecEdit::Spread { .. }) => "relax the spread".into(),
        Action::Spec(SpecEdit::Amounts { figures, .. }) => {
            let amounts = figures.iter().map(|figure| format!("{}={}", figure.resource, figure.to));
            format!("set {}", truncated_list(amounts.unique(), 1))
        }
        Action::Spec(SpecEdit::DropSelector(_)) => "drop the selector".into(),
        Action::Spec(SpecEdit::PreferNodes { .. }) => "relax the affinity".into(),
        Action::Uncordon(node) => format!("uncordon {node}"),
        Action::AddNodes(new) if new.is_plain_copy() => format!("add {}", count(new.count, "node")),
        Action::AddNodes(new) => format!("add {} to suit it", count(new.count, "node")),
        Action::SetQuota { to, .. } => format!("set quota to {to}"),
        Action::Reclass { to, .. } => format!("use class {to}"),
        Action::Move(pods) => format!("move {}", count(pods.len(), "other pod")),
        Action::Pool(PoolEdit::Limit { to, .. }) => format!("raise the limit to {to}"),
        Action::Pool(PoolEdit::Allow { value, .. }) => format!("let the pool have {value}"),
        Action::Queue(QueueEdit::Submit { to, .. }) => format!("use queue {to}"),
        Action::Queue(QueueEdit::PriorityClass { to, .. }) => format!("use {to}"),
        Action::Queue(QueueEdit::Parallelism { to, .. }) => format!("set parallelism {to}"),
        Action::Queue(QueueEdit::Cover { resource, .. }) => format!("cover {resource}"),
        Action::Queue(QueueEdit::Raise { field, to, .. }) => format!("raise {} to {to}", field.name()),
        Action::Queue(QueueEdit::Relabel { flavor, .. }) => format!("correct flavor {flavor}"),
        Action::Scale { from, to } if to < from => format!("scale to {to}"),
        Action::Scale { to, .. } => format!("scale to {to}, if its owner agrees"),
        Action::MinReplicas { to, .. } => format!("set minReplicas {to}, if its owner agrees"),
        Action::Budget(Loosen::Delete) => format!("delete budget {}", step.subject.name),
        Action::Budget(_) => "loosen the budget".into(),
        Action::LabelNode { node, .. } => format!("label {node}"),
        Action::Undo { .. } => "undo the rollout".into(),
        Action::OutOfService(_) => "taint it, once it is off".into(),
        Action::RemoveFinalizers(_) => "remove the finalizer".into(),
        Action::RestartPod(_) if step.subject.behaviour().runs_on_each_node() => "restart its daemon".into(),
        Action::RestartPod(_) => "delete the pod".into(),
        Action::OneUnavailable => "set maxUnavailable 1".into(),
        Action::NoSurge { .. } => "set maxSurge 0".into(),
        _ => clipped(&fix_steps::order(cluster, step).0),
    });
    match (first.unwrap_or_default(), fix.steps.len()) {
        (first, 0 | 1) => first,
        (first, steps) => format!("{first}, and {}", count(steps - 1, "more step")),
    }
}
