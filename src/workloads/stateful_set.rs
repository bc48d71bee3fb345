//! Keeps one pod for each ordinal, and updates them from the highest down.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use itertools::Itertools;

use super::{Controller, Operations, PodSlot, Slots, Ties, rolls};
use crate::{
    cluster::{Behaviour, Cluster},
    model::{Kind, Pod, Ref, Workload},
    sorting::OrderSlice,
};

pub struct StatefulSet;

/// The lowest ordinal that gets the new revision. The partition counts from `ordinals.start`.
pub fn first_updated(set: &Workload) -> usize {
    let partition = set.spec.update_strategy.as_ref().map_or(0, |strategy| strategy.rolling_update.partition);
    set.ordinals().start + partition.max(0) as usize
}

fn owned_pods<'a>(cluster: &'a Cluster, set: &Workload) -> &'a [Arc<Pod>] {
    cluster.pod_index.owned_by(&set.metadata.reference())
}

fn is_available(pod: &Pod) -> bool {
    pod.is_ready() && pod.is_active()
}

fn is_wanted(set: &Workload, pod: &Pod) -> bool {
    pod.ordinal().is_some_and(|ordinal| set.ordinals().contains(&ordinal))
}

impl Controller for StatefulSet {
    fn free_slots(&self, cluster: &Cluster, set: &Workload) -> Slots {
        let taken: BTreeSet<_> = owned_pods(cluster, set).iter().filter_map(|pod| pod.ordinal()).collect();
        Box::new(
            (set.ordinals().start..).filter(move |ordinal| !taken.contains(ordinal)).map(PodSlot::Ordinal),
        )
    }

    fn awaited_pod(&self, cluster: &Cluster, set: &Workload, slot: &PodSlot) -> Option<Ref> {
        let (PodSlot::Ordinal(ordinal), true) = (slot, set.is_ordered()) else { return None };
        let namespace = &set.metadata.namespace;
        let mut lower = (set.ordinals().start..*ordinal).map(|ordinal| set.pod_name(ordinal));
        let name =
            lower.find(|name| !cluster.pods.get(namespace, name).is_some_and(|pod| is_available(pod)))?;
        Some(Kind::Pod.reference(namespace, &name))
    }

    fn replaces(&self, _: &Cluster, set: &Workload, old: &Pod) -> bool {
        is_wanted(set, old)
    }

    fn is_outdated(&self, cluster: &Cluster, set: &Workload, pod: &Pod) -> bool {
        pod.ordinal() >= Some(first_updated(set)) && cluster.is_stale(pod) && rolls(set)
    }

    fn reconcile(&self, cluster: &Cluster, set: &Arc<Workload>, _: Ties) -> Operations {
        let (mut pods, unwanted): (Vec<_>, Vec<_>) = owned_pods(cluster, set)
            .iter()
            .cloned()
            .partition(|pod| is_wanted(set, pod) && !pod.is_finished());
        let unwanted = unwanted.into_iter().filter(|pod| !pod.metadata.is_terminating()).collect_vec();
        if !unwanted.is_empty() {
            return Operations::deleting(unwanted);
        }
        pods.order_by_cached_key(|pod| Reverse(pod.ordinal()));
        let missing = set.replicas().saturating_sub(pods.len());
        let unavailable = pods.iter().filter(|pod| !is_available(pod)).collect_vec();
        let lowest_unavailable = unavailable.last().map(|pod| Arc::clone(pod));

        let mut create: Slots = Box::new(self.free_slots(cluster, set).take(missing));
        if let Some(limit) =
            lowest_unavailable.as_ref().and_then(|pod| pod.ordinal()).filter(|_| set.is_ordered())
        {
            create = Box::new(create.take_while(move |slot| *slot < PodSlot::Ordinal(limit)));
        }
        let outdated = pods.iter().filter(|pod| pod.is_active() && self.is_outdated(cluster, set, pod));
        let outdated = outdated.cloned().collect_vec();
        let has_work = missing > 0 || !outdated.is_empty() || unavailable.iter().any(|pod| !pod.is_active());
        let delete = pods_to_update(cluster, set, &pods, outdated, unavailable.len() + missing);
        Operations { create: Some(create), delete, waits_for: lowest_unavailable.filter(|_| has_work) }
    }
}

/// Which of the `outdated` pods a rolling update deletes now. Both lists have the highest ordinal first.
/// `down` counts the ordinals whose pod is unavailable or missing.
fn pods_to_update(
    cluster: &Cluster,
    set: &Workload,
    pods: &[Arc<Pod>],
    outdated: Vec<Arc<Pod>>,
    down: usize,
) -> Vec<Arc<Pod>> {
    if down > 0 && set.is_ordered() {
        return Vec::new();
    }
    if !cluster.version.has(Behaviour::StatefulSetMaxUnavailable) {
        // Pods go one at a time, and only those with higher ordinals hold the next one back.
        let Some(next) = outdated.first() else { return Vec::new() };
        let higher = pods.iter().take_while(|pod| !pod.is_same(next)).filter(|pod| is_available(pod));
        let is_next = next.ordinal().is_some_and(|at| at + 1 + higher.count() == set.ordinals().end);
        return Vec::from_iter(is_next.then(|| next.clone()));
    }
    let (_, max_unavailable) = set.rolling_bounds(set.replicas()).unwrap_or_default();
    let room = max_unavailable.saturating_sub(down);
    if cluster.version.has(Behaviour::StatefulSetReplacesUnreadyFirst) {
        let (ready, unready): (Vec<_>, Vec<_>) = outdated.into_iter().partition(|pod| pod.is_ready());
        unready.into_iter().chain(ready.into_iter().take(room)).collect()
    } else {
        outdated.into_iter().take(room).collect()
    }
}
