//! How many more replicas would run.

use smol_str::format_smolstr;

use super::{StuckAt, WorkloadResult};
use crate::{
    admission::{self, Refusal},
    cluster::{Cluster, Counting, host_ports, pod_total},
    controllers::{self, PodSlot, Stuck},
    model::*,
    scheduler::{self, Filtered},
};

/// Nodes to look at for all workloads together, where replicas have to be placed one by one.
const EFFORT: usize = 2_000_000;
const MIN_TRIED: usize = 20;
const MAX_TRIED: usize = 1000;

#[derive(Clone, Default)]
pub struct Headroom {
    pub count: usize,
    /// The trial stopped while there was still room.
    pub at_least: bool,
    /// What stops it short of its autoscaler's maximum, and that maximum.
    pub below_maximum: Option<(usize, Option<StuckAt>)>,
}

/// `share` is how many workloads the effort is divided among.
pub(super) fn of(cluster: &Cluster, outcome: &WorkloadResult, share: usize) -> Headroom {
    let workload = &outcome.wanted.workload;
    if outcome.shortfall.is_some() || workload.kind() == Kind::DaemonSet || outcome.pod.is_bound() {
        return Headroom::default();
    }
    let maximum = cluster
        .autoscaler_of(&workload.metadata.reference())
        .map(|autoscaler| autoscaler.spec.max_replicas.max(0) as usize);
    let beyond = maximum.unwrap_or(0).saturating_sub(outcome.replicas);
    let affordable = (EFFORT / (cluster.all_nodes().len() * share).max(1)).clamp(MIN_TRIED, MAX_TRIED);
    let (count, at_least, stuck_at) = match by_arithmetic(cluster, outcome) {
        Some(count) if count >= beyond || count > MAX_TRIED => (count, false, None),
        _ => one_by_one(cluster, outcome, affordable.max(beyond.min(MAX_TRIED + 1))),
    };
    Headroom {
        count,
        at_least,
        below_maximum: maximum.filter(|_| count < beyond && !at_least).map(|maximum| (maximum, stuck_at)),
    }
}

/// For replicas that affect each other only by taking up room and quota.
fn by_arithmetic(cluster: &Cluster, outcome: &WorkloadResult) -> Option<usize> {
    let (pod, spec) = (&outcome.pod, &outcome.pod.spec);
    let interact = !spec.affinity().pod_anti_affinity.required.is_empty()
        || !spec.affinity().pod_affinity.required.is_empty()
        || spec
            .topology_spread_constraints
            .iter()
            .any(|own| own.when_unsatisfiable == WhenUnsatisfiable::DoNotSchedule)
        || host_ports(spec, cluster.version).next().is_some()
        || spec.volumes.iter().any(|volume| {
            *volume
                != Volume {
                    name: volume.name.clone(),
                    empty_dir: volume.empty_dir.clone(),
                    ..Volume::default()
                }
        })
        || cluster.may_use_devices(spec);
    if interact {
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
    let refusals = admission::check_quota(cluster, &pod.metadata.namespace, pod, &[], room);
    let admitted = refusals
        .iter()
        .map(|refusal| if let Refusal::QuotaExceeded(exceeded) = refusal { exceeded.admitted() } else { 0 });
    Some(admitted.fold(room, usize::min))
}

fn one_by_one(cluster: &Cluster, outcome: &WorkloadResult, most: usize) -> (usize, bool, Option<StuckAt>) {
    let (mut cluster, workload) = (cluster.clone(), &outcome.wanted.workload);
    for count in 0..most {
        let mut pod = outcome.pod.clone();
        pod.metadata.name = format_smolstr!("{}-more-{count}", workload.metadata.name);
        if workload.kind() == Kind::StatefulSet {
            let own = controllers::new_pod(
                workload,
                &PodSlot::Ordinal(workload.ordinals().start + outcome.replicas + count),
            );
            pod.spec_mut().volumes = own.spec.volumes.clone();
            pod.metadata = own.metadata;
        }
        let placed = controllers::create_pod(&mut cluster, Some(workload), pod).and_then(|pod| {
            let holder =
                cluster.disk_holder(&pod).and_then(|(_, holder)| cluster.node_index.id(&holder.node));
            let feasible = Filtered::run(&cluster, &pod)
                .feasible
                .filter(|node| holder.is_none_or(|holder| holder == node));
            let node = feasible.first().ok_or_else(|| Stuck::unscheduled(&cluster, pod.clone()))?;
            Ok(scheduler::bind(&mut cluster, &pod, node))
        });
        if let Err(stuck) = placed {
            return (count, false, Some(StuckAt { stuck, cluster }));
        }
    }
    (most, true, None)
}
