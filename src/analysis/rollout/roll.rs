//! Watches a rollout: what it waits for, how many pods it has at once, and how it ends.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use serde::Serialize;

use super::{StuckAt, manifest_simulation};
use crate::{
    cluster::{Cluster, PodInteractions},
    model::{Pod, Quantity, Ref, Text, WhenUnsatisfiable},
    simulation::{AddedNodes, AppliedWorkload, NodeSupply, Simulation, StuckCause},
    sorting::Ordered,
    workloads::Ties,
};

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The workload is new, or its template is unchanged.
    #[default]
    None,
    Completes,
    /// A new pod is refused or Pending until an old one is gone.
    Delayed,
    Stuck,
}

/// The pods whenever the controller has to wait.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Frame {
    pub old: usize,
    pub terminating: usize,
    pub ready: usize,
    pub waiting: usize,
}

#[derive(Clone, Default)]
pub struct Rollout {
    pub verdict: Verdict,
    pub peak_pods: usize,
    pub frames: Vec<Frame>,
    /// What holds it up for good, or else first.
    pub stuck_at: Option<StuckAt>,
    /// The limits that would spare it any wait for quota.
    pub quota_needed: Vec<QuotaNeed>,
    /// A hard spread that the new pods end up breaking, since it counted the old ones.
    pub spread_violation: Option<SpreadViolation>,
    pub added_nodes: AddedNodes,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QuotaNeed {
    pub quota: Ref,
    pub resource: Text,
    pub hard: Quantity,
    pub needed: Quantity,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SpreadViolation {
    pub constraint: usize,
    pub pods_by_domain: Vec<(Text, usize)>,
}

/// Any later change to the template, on a cluster that runs the workload.
pub fn next_rollout(cluster: &Cluster, applied: &AppliedWorkload, supply: Option<&NodeSupply>) -> Rollout {
    let (start, applied) =
        (manifest_simulation(cluster, supply), &AppliedWorkload { is_changed: true, ..applied.clone() });
    // With a node to spare for every pod, old or new, it does not matter which each takes.
    let enough = applied.replicas.saturating_mul(2);
    let is_node_local =
        PodInteractions::of_template(cluster, &applied.workload.template().spec).is_node_local();
    if cluster.limits.uses_shortcuts && enough < cluster.all_nodes().len() && is_node_local {
        let mut unscored = start.clone();
        unscored.policy.skips_scoring = true;
        let (rollout, after) = watch(unscored, applied, |_| {});
        if rollout.verdict == Verdict::Completes && after.fewest_choices >= enough {
            return rollout;
        }
    }
    roll(&start, applied).0
}

pub(super) fn roll(start: &Simulation, applied: &AppliedWorkload) -> (Rollout, Simulation) {
    let (mut rollout, mut simulation) = watch(start.clone(), applied, |_| {});
    // Where new pods wait for room, it matters which of two equal old pods goes first.
    if rollout.verdict == Verdict::Delayed && applied.workload.behaviour().rolls_replica_sets() {
        let mut other = start.clone();
        other.policy.ties = Ties::FirstName;
        let other = watch(other, applied, |_| {});
        if other.0.verdict == Verdict::Stuck || other.1.added_nodes != simulation.added_nodes {
            (rollout, simulation) = other;
        }
    }
    if rollout.stuck_at.as_ref().is_some_and(|at| matches!(at.stuck.cause, StuckCause::Refused(_))) {
        rollout.quota_needed = quota_needed(start, applied);
    }
    if rollout.verdict != Verdict::Stuck {
        rollout.spread_violation =
            spread_violation(&simulation.cluster, &simulation.current_pods(&applied.name()));
    }
    (rollout, simulation)
}

/// `observe` sees the cluster after every pass.
fn watch(
    mut simulation: Simulation,
    applied: &AppliedWorkload,
    mut observe: impl FnMut(&Cluster),
) -> (Rollout, Simulation) {
    let name = applied.name();
    simulation.apply(applied);
    let frame = |simulation: &Simulation| {
        let (pods, (old, ready)) = simulation.pods_in_flux(&name);
        let mut frame = Frame { old, ready, ..Frame::default() };
        for pod in pods {
            *match simulation.is_current(&name, &pod) {
                true if pod.is_pending() => &mut frame.waiting,
                true => &mut frame.ready,
                false if pod.is_active() => &mut frame.old,
                false => &mut frame.terminating,
            } += 1;
        }
        frame
    };
    let (mut frames, mut peak_pods, mut first_wait) =
        (vec![frame(&simulation)], simulation.pods(&name).len(), None);
    loop {
        while simulation.advance() {
            let (pods, (old, ready)) = simulation.pods_in_flux(&name);
            peak_pods = peak_pods.max(pods.len() + old + ready);
            observe(&simulation.cluster);
        }
        frames.push(frame(&simulation));
        first_wait = first_wait.or_else(|| StuckAt::of(&simulation, simulation.stuck_pod(&name)));
        if !simulation.reap() && !simulation.add_nodes() {
            break;
        }
    }
    let (verdict, stuck_at) = match (StuckAt::of(&simulation, simulation.stuck(&name)), first_wait) {
        (Some(last), _) => (Verdict::Stuck, Some(last)),
        (None, Some(first)) => (Verdict::Delayed, Some(first)),
        (None, None) => (Verdict::Completes, None),
    };
    frames.dedup();
    let added_nodes = simulation.added_nodes.clone();
    (Rollout { verdict, peak_pods, frames, stuck_at, added_nodes, ..Rollout::default() }, simulation)
}

/// The highest use of each quota when the same rollout meets no limit.
fn quota_needed(start: &Simulation, applied: &AppliedWorkload) -> Vec<QuotaNeed> {
    let (mut unlimited, namespace) = (start.clone(), &applied.workload.metadata.namespace);
    for quota in start.cluster.quotas_of(namespace) {
        let mut quota = Arc::unwrap_or_clone(quota);
        let endless = |resource: &Text| (resource.clone(), Quantity::from_milli(resource, i64::MAX.into()));
        quota.spec.hard = quota.spec.hard.iter().map(|(resource, _)| endless(resource)).collect();
        unlimited.cluster.put_quota(quota);
    }
    let mut peaks = BTreeMap::<(Text, Text), i128>::new();
    watch(unlimited, applied, |cluster| {
        for quota in cluster.quotas_of(namespace) {
            for (resource, used) in quota.status.used.iter() {
                let peak = peaks.entry((quota.metadata.name.clone(), resource.clone())).or_default();
                *peak = used.milli().max(*peak);
            }
        }
    });
    let needs = peaks.into_iter().filter_map(|((quota, resource), peak)| {
        let own = start.cluster.quotas_of(namespace).find(|own| own.metadata.name == quota)?;
        let is_raised = own.status.used.get(&resource).is_none_or(|used| used.milli() < peak);
        let hard = own.spec.hard.get(&resource).filter(|hard| hard.milli() < peak && is_raised)?.clone();
        Some(QuotaNeed {
            needed: Quantity::from_milli(&resource, peak),
            quota: own.metadata.reference(),
            resource,
            hard,
        })
    });
    needs.collect()
}

fn spread_violation(cluster: &Cluster, pods: &[Arc<Pod>]) -> Option<SpreadViolation> {
    let pod = pods.last()?;
    let usable =
        cluster.node_index.allowed_for(&pod.spec).minus(&cluster.node_index.tainted_against(&pod.spec));
    let mut counting_old = pod.spec.topology_spread_constraints.iter().enumerate().filter(|(_, own)| {
        own.when_unsatisfiable == WhenUnsatisfiable::DoNotSchedule
            && own.match_label_keys.is_empty()
            && own.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels))
    });
    counting_old.find_map(|(constraint, own)| {
        let topology = cluster.node_index.topology(&own.topology_key);
        let counts =
            pods.iter().filter_map(|pod| topology.value_of(cluster.node_index.id(&pod.node)?)).counts();
        let domains = usable.iter().filter_map(|node| topology.value_of(node)).unique().ordered();
        let pods_by_domain =
            domains.map(|domain| (domain.clone(), counts.get(domain).copied().unwrap_or(0))).collect_vec();
        let (least, most) = pods_by_domain.iter().map(|(_, count)| *count).minmax().into_option()?;
        (most - least > own.max_skew.max(0) as usize)
            .then_some(SpreadViolation { constraint, pods_by_domain })
    })
}
