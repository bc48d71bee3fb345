//! Applies workloads one after another, each to the cluster that the others left.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    AppliedWorkload, Frame, Input, QuotaNeed, Rollout, SpreadViolation, Verdict, WorkloadResult, headroom,
    stage::Stage, strategies,
};
use crate::{
    admission,
    cluster::Cluster,
    controllers::{PodSlot, StuckCause},
    model::*,
};

/// Kubernetes supports no more pods in one cluster.
const MAX_PODS: usize = 150_000;
/// Where nodes cannot be seen, nothing else bounds the pods that are simulated.
const MAX_PODS_WITHOUT_NODES: usize = 5_000;

/// One more than the nodes can hold, which is enough to show why the rest would not run.
fn max_replicas(cluster: &Cluster) -> usize {
    if !cluster.coverage.sees_placement() {
        return MAX_PODS_WITHOUT_NODES;
    }
    let slots = cluster.node_index.allocatable(PODS);
    let slots = cluster.all_nodes().iter().map(|node| slots.at(node).max(0) as usize);
    slots.fold(1, usize::saturating_add).min(MAX_PODS)
}

/// In the input's order.
pub fn apply(cluster: &Cluster, input: &Input) -> Vec<WorkloadResult> {
    let (mut cluster, wanted) = input.split(cluster);
    let mut outcomes = Vec::new();
    let mut deferred = Vec::new();
    // One that is blocked may only be waiting for a later one: for its company, or for the room that it gives up.
    for (at, wanted) in wanted.iter().enumerate() {
        match judge(&cluster, wanted) {
            (outcome, _) if outcome.blocks() => deferred.push((at, wanted)),
            (outcome, after) => {
                outcomes.push((at, outcome));
                cluster = after;
            }
        }
    }
    for (at, wanted) in deferred {
        let (outcome, after) = judge(&cluster, wanted);
        outcomes.push((at, outcome));
        cluster = after;
    }
    let mut outcomes =
        outcomes.into_iter().sorted_by_key(|(at, _)| *at).map(|(_, outcome)| outcome).collect_vec();
    let share = outcomes.len();
    for outcome in &mut outcomes {
        let is_sound = !outcome.blocks() && outcome.shortfall.is_none();
        outcome.headroom = cluster.coverage.sees_placement().then(|| headroom::of(&cluster, outcome, share));
        if is_sound
            && outcome.rollout.verdict == Verdict::None
            && rolls(&outcome.wanted.workload)
            && outcome.replicas > 0
        {
            outcome.next_rollout = Some(next_rollout(&cluster, &outcome.wanted));
        }
    }
    outcomes
}

/// Any later change to the template, on a cluster that runs the workload.
pub fn next_rollout(cluster: &Cluster, wanted: &AppliedWorkload) -> Rollout {
    roll(cluster, wanted).0
}

/// Whether a changed template makes the controller replace its pods.
fn rolls(workload: &Workload) -> bool {
    match workload.kind() {
        Kind::Deployment => !workload.spec.paused,
        Kind::StatefulSet | Kind::DaemonSet => workload.rolling_bounds(1).is_some(),
        _ => false,
    }
}

/// What becomes of one workload, and the cluster afterwards.
pub fn judge(before: &Cluster, wanted: &AppliedWorkload) -> (WorkloadResult, Cluster) {
    let workload = &wanted.workload;
    let digest =
        |workload: &Workload| workload.metadata.annotations.get(annotation::TEMPLATE_DIGEST).cloned();
    let live = before.workload(&workload.metadata.reference());
    let is_changed = live.is_some_and(|live| digest(live) != digest(workload));
    // A Job that exists runs no more pods than it still needs.
    let asked = live.filter(|live| live.kind() == Kind::Job).map_or(wanted.replicas, |job| job.job_pods());
    let replicas = asked.min(max_replicas(before));
    let unsimulated = asked - replicas;

    let rolled = (is_changed && rolls(workload)).then(|| roll(before, wanted));
    let (mut stage, replicas) = match &rolled {
        Some((rollout, stage, target)) if rollout.verdict != Verdict::Stuck => (stage.clone(), *target),
        // Would the new pods fit once the old ones are gone?
        _ => {
            let mut stage = Stage::new(before, wanted, is_changed);
            stage.old.clone().iter().rev().for_each(|pod| stage.terminate(pod));
            stage.reap();
            let target = strategies::play(&mut stage, workload, replicas);
            (stage, target)
        }
    };
    let identity = match workload.kind() {
        Kind::StatefulSet => PodSlot::Ordinal(workload.ordinals().start + replicas),
        _ => stage.fresh_name(),
    };
    // Below a partition, old pods stay and go on running.
    let outcome = WorkloadResult {
        wanted: wanted.clone(),
        before: before.clone(),
        replicas: replicas + stage.old.len() + unsimulated,
        placed: stage.ready.len() + stage.old.len(),
        shortfall: stage.stuck_at().filter(|_| stage.ready.len() < replicas),
        rollout: rolled
            .map_or_else(|| Rollout { peak_pods: stage.peak, ..Rollout::default() }, |(rollout, ..)| rollout),
        next_rollout: None,
        headroom: None,
        preempted: stage.preempted.clone(),
        pod: admission::mutate(&stage.cluster, stage.pod(&identity)).0,
    };
    // A CronJob's pods come and go, and keep nobody out for long.
    (outcome, if workload.kind() == Kind::CronJob { before.clone() } else { stage.cluster })
}

fn roll<'a>(before: &Cluster, wanted: &'a AppliedWorkload) -> (Rollout, Stage<'a>, usize) {
    let play = |cluster: &Cluster| {
        let mut stage = Stage::new(cluster, wanted, true);
        let start = Frame { old: stage.old.len(), ..Frame::default() };
        let replicas = wanted.replicas.min(max_replicas(cluster));
        let target = strategies::play(&mut stage, &wanted.workload, replicas);
        stage.frames.insert(0, start);
        (stage, target)
    };
    let (stage, target) = play(before);
    let (verdict, stuck_at) =
        match (stage.stuck_at().filter(|_| stage.ready.len() < target), stage.first_hitch.clone()) {
            (Some(last), _) => (Verdict::Stuck, Some(last)),
            (None, Some(first)) => (Verdict::Delayed, Some(first)),
            (None, None) => (Verdict::Completes, None),
        };
    let is_refused =
        stuck_at.as_ref().is_some_and(|stuck_at| matches!(stuck_at.stuck.cause, StuckCause::Refused(_)));
    let rollout = Rollout {
        verdict,
        peak_pods: stage.peak,
        frames: stage.frames.iter().copied().dedup().collect(),
        stuck_at,
        quota_needed: if is_refused {
            quota_needed(before, &play(&without_limits(before, wanted)).0)
        } else {
            Vec::new()
        },
        spread_violation: (verdict != Verdict::Stuck && stage.old.is_empty())
            .then(|| spread_violation(&stage.cluster, &stage.ready))
            .flatten(),
    };
    (rollout, stage, target)
}

fn without_limits(cluster: &Cluster, wanted: &AppliedWorkload) -> Cluster {
    let mut free = cluster.clone();
    for quota in cluster.quotas.within(&wanted.workload.metadata.namespace) {
        let mut quota = ResourceQuota::clone(quota);
        quota.spec.hard = quota
            .spec
            .hard
            .iter()
            .map(|(resource, _)| (resource.clone(), Quantity::from_milli(resource, i64::MAX.into())))
            .collect();
        free.put(Object::ResourceQuota(quota.into()));
    }
    free
}

fn quota_needed(cluster: &Cluster, unhindered: &Stage) -> Vec<QuotaNeed> {
    let needs = unhindered.peak_use.iter().filter_map(|((quota, resource), peak)| {
        let own = cluster.quotas.get(&unhindered.maker.metadata.namespace, quota)?;
        let is_raised = own.status.used.get(resource).is_none_or(|used| used.milli() < *peak);
        let hard = own.spec.hard.get(resource).filter(|hard| hard.milli() < *peak && is_raised)?.clone();
        Some(QuotaNeed {
            quota: quota.clone(),
            resource: resource.clone(),
            hard,
            needed: Quantity::from_milli(resource, *peak),
        })
    });
    needs.collect()
}

fn spread_violation(cluster: &Cluster, pods: &[Arc<Pod>]) -> Option<SpreadViolation> {
    let pod = pods.first()?;
    let usable =
        cluster.node_index.allowed_for(&pod.spec).minus(&cluster.node_index.tainted_against(&pod.spec));
    let constraints = pod.spec.topology_spread_constraints.iter().enumerate();
    let mut counting_old = constraints.filter(|(_, own)| {
        own.when_unsatisfiable == WhenUnsatisfiable::DoNotSchedule
            && own.match_label_keys.is_empty()
            && own.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels))
    });
    counting_old.find_map(|(constraint, own)| {
        let topology = cluster.node_index.topology(&own.topology_key);
        let counts =
            pods.iter().filter_map(|pod| topology.value_of(cluster.node_index.id(&pod.node)?)).counts();
        let domains = usable.iter().filter_map(|node| topology.value_of(node)).unique().sorted();
        let pods_by_domain =
            domains.map(|domain| (domain.clone(), counts.get(domain).copied().unwrap_or(0))).collect_vec();
        let (least, most) = pods_by_domain.iter().map(|(_, count)| *count).minmax().into_option()?;
        (most - least > own.max_skew.max(0) as usize)
            .then_some(SpreadViolation { constraint, pods_by_domain })
    })
}
