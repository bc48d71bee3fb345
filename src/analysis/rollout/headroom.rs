//! How many more replicas would run.

use std::sync::Arc;

use super::{StuckAt, WorkloadResult};
use crate::{
    admission::{self, Refusal},
    cluster::{Cluster, Counting, PodInteractions, pod_total},
    model::{Kind, PODS},
    scheduler::Filtered,
    simulation::{AppliedWorkload, NodeSupply, Policy, QueuePolicy, Simulation, kueue},
};

/// How many replicas are placed one by one at least, and at most, whatever the limit on effort.
const MIN_TRIED: usize = 20;
const MAX_TRIED: usize = 1000;

#[derive(Clone, Default)]
pub struct Headroom {
    pub count: usize,
    /// The trial stopped while there was still room.
    pub at_least: bool,
    /// Its autoscaler's maximum, and what stops it short of that.
    pub below_maximum: Option<(usize, StuckAt)>,
}

/// `share` is how many workloads the effort is divided among. A supply counts towards the maximum only.
pub(super) fn of(
    cluster: &Cluster,
    result: &WorkloadResult,
    share: usize,
    supply: Option<&NodeSupply>,
) -> Headroom {
    let workload = &result.applied.workload;
    if result.shortfall.is_some() || workload.behaviour().runs_on_each_node() || result.pod.is_bound() {
        return Headroom::default();
    }
    let autoscaler = cluster.hpa_of(&workload.metadata.reference());
    let maximum = autoscaler.map_or(0, |autoscaler| autoscaler.spec.max_replicas.max(0) as usize);
    let beyond = maximum.saturating_sub(result.replicas);
    let affordable = (cluster.limits.headroom_effort / (cluster.all_nodes().len() * share).max(1))
        .clamp(MIN_TRIED, MAX_TRIED);
    // Fargate has no end of room, so there is none to look for.
    let affordable = if result.pod.spec.is_for_fargate() { MIN_TRIED } else { affordable };
    let (count, at_least, stuck_at) = match by_arithmetic(cluster, result) {
        Some(count) if count >= beyond => (count, false, None),
        _ => {
            let (count, stuck_at) = one_by_one(cluster, result, affordable.max(beyond), None);
            (count, stuck_at.is_none(), stuck_at)
        }
    };
    let stuck_at = match stuck_at.filter(|_| count < beyond) {
        Some(_) if supply.is_some() => one_by_one(cluster, result, beyond, supply).1,
        stuck_at => stuck_at,
    };
    let (count, at_least) = match result.queue.as_ref().map(|decision| decision.spare_pods) {
        Some(within_quota) if within_quota <= count => (within_quota, false),
        _ => (count, at_least),
    };
    Headroom { count, at_least, below_maximum: stuck_at.map(|stuck_at| (maximum, stuck_at)) }
}

/// For replicas that affect each other only by taking up room and quota.
pub(super) fn by_arithmetic(cluster: &Cluster, result: &WorkloadResult) -> Option<usize> {
    let pod = &result.pod;
    if !cluster.limits.uses_shortcuts || !PodInteractions::of(cluster, pod).competes_only_for_room() {
        return None;
    }
    let requests = pod_total(pod, Counting::Requests);
    let wanted =
        requests.in_scheduler_units().map(|(name, amount)| (name.as_str(), amount)).chain([(PODS, 1)]);
    let free: Vec<_> =
        wanted.filter(|(_, amount)| *amount > 0).map(|(name, amount)| (cluster.free(name), amount)).collect();
    let on_node =
        |node| free.iter().map(|(free, amount)| (free(node) / amount).max(0) as usize).min().unwrap_or(0);
    let room: usize = Filtered::run(cluster, pod).feasible.iter().map(on_node).fold(0, usize::saturating_add);
    let admitted =
        admission::admit(cluster, pod.clone(), &[], room).1.into_iter().map(|refusal| match refusal {
            Refusal::QuotaExceeded(exceeded) => exceeded.admitted(),
            _ => 0,
        });
    // A CronJob's own pods are not in the cluster.
    let own = if result.applied.workload.behaviour().runs_on_schedule() { result.replicas } else { 0 };
    Some(admitted.fold(room, usize::min).saturating_sub(own))
}

/// Scales the workload up by `more`, and returns how many of those run, and what stops the others.
pub(super) fn one_by_one(
    cluster: &Cluster,
    result: &WorkloadResult,
    more: usize,
    supply: Option<&NodeSupply>,
) -> (usize, Option<StuckAt>) {
    let mut scaled =
        AppliedWorkload { replicas: result.replicas + more, is_changed: false, ..result.applied.clone() };
    if let Some(admission) = result.queue.as_ref().and_then(|decision| decision.admission.as_ref()) {
        scaled.workload = kueue::with_flavors(cluster, &scaled.workload, admission);
    }
    if scaled.workload.kind() == Kind::Pod {
        (Arc::make_mut(&mut scaled.workload).metadata.kind, scaled.replicas) = (Kind::ReplicaSet, more);
    }
    let policy = Policy {
        first_fit: true,
        assumes_gates_lifted: true,
        assumes_pods_recover: true,
        queues: QueuePolicy::Bypassed,
        ..Policy::default()
    };
    let (mut simulation, name) = (Simulation::with(cluster, policy, supply), scaled.name());
    simulation.apply(&scaled);
    simulation.settle();
    let running = simulation.current_pods(&name).iter().filter(|pod| !pod.is_pending()).count();
    ((running + more).saturating_sub(scaled.replicas), StuckAt::of(&simulation, simulation.stuck(&name)))
}
