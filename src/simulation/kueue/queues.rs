//! Kueue's view of a cluster: the quota, who holds it, and who waits for it.

use std::{
    cmp::Reverse,
    sync::{Arc, OnceLock},
};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{
    Cause, Holding,
    line::{Head, Rank},
    quota::{Ledger, Member, Slot, Tree, Usage},
};
use crate::{
    cluster::Cluster,
    model::{ClusterQueue, Condition, Kind, KueueSettings, KueueWorkload, Labels, QueueAdmission, Text},
    sorting::{OrderSlice, Ordered},
};

/// A Workload that has quota reserved.
pub(super) struct Holder {
    pub workload: Arc<KueueWorkload>,
    pub queue: Member,
    pub amounts: Vec<(Slot, i128)>,
    pub is_evicted: bool,
}

#[derive(Default)]
pub(super) struct QueueState {
    /// Indices into `Queues::holders`.
    pub holders: Vec<usize>,
    /// The Workloads that it tries, in its order.
    pub line: Vec<Arc<KueueWorkload>>,
    pub is_active: bool,
    /// The heads of the cohort's other queues that have quota set aside.
    pub rivals: OnceLock<Vec<Arc<Head>>>,
    /// Its own head, if quota is set aside for that.
    pub head: OnceLock<Option<Arc<Head>>>,
    /// Whether the head that holds up its line would not be admitted even with every queue empty.
    pub is_stuck_for_good: OnceLock<bool>,
    /// The first Workload in its line that one of the `rivals` keeps out.
    pub kept_out: OnceLock<Option<Arc<KueueWorkload>>>,
}

pub struct Queues<'a> {
    pub(super) cluster: &'a Cluster,
    /// The defaults, where they were not read.
    pub(super) settings: KueueSettings,
    pub(super) tree: Tree,
    usage: Usage,
    /// In the order in which they are preempted, other things being equal.
    pub(super) holders: Vec<Holder>,
    /// For each ClusterQueue of `tree`.
    pub(super) states: Vec<QueueState>,
    /// The roots above the ClusterQueues whose status counts more holders than were read.
    pub(super) incomplete_roots: Vec<Member>,
    /// For each ClusterQueue and each root cohort.
    holdings: OnceLock<Holdings>,
}

type Holdings = FxHashMap<(Member, Slot), Arc<[Holding]>>;

impl<'a> Queues<'a> {
    pub fn of(cluster: &'a Cluster) -> Self {
        let tree = Tree::of(cluster);
        let state = |queue: &Arc<ClusterQueue>| QueueState {
            is_active: !queue.is_stopped() && defects(cluster, queue).is_empty(),
            ..QueueState::default()
        };
        let mut states = tree.queues.iter().map(state).collect_vec();
        let (mut ledger, mut holders) = (Ledger::idle(&tree), Vec::new());
        for workload in cluster.kueue_workloads.iter() {
            if let Some(admission) = workload.reservation() {
                let Some(queue) = tree.queue_named(&admission.cluster_queue) else { continue };
                let amounts = held(&tree, workload, admission);
                ledger.charge(queue, &amounts, 1);
                holders.push(Holder {
                    workload: workload.clone(),
                    queue,
                    amounts,
                    is_evicted: workload.has("Evicted"),
                });
            } else if let Some(queue) = queue_that_tries(cluster, &tree, workload) {
                states[queue].line.push(workload.clone());
            }
        }
        holders.order_by_cached_key(|Holder { workload, .. }| {
            let reserved = Condition::find(&workload.status.conditions, "QuotaReserved");
            let since = reserved.and_then(|condition| condition.last_transition_time).unwrap_or(cluster.now);
            (workload.spec.priority, Reverse(since), workload.metadata.uid.clone())
        });
        holders.iter().enumerate().for_each(|(at, holder)| states[holder.queue].holders.push(at));
        states.iter_mut().for_each(|state| state.line.order_by_cached_key(|workload| Rank::of(workload)));
        let (usage, settings) = (ledger.into_usage(), cluster.kueue_settings().unwrap_or_default());
        let incomplete = states
            .iter()
            .zip(&tree.queues)
            .positions(|(state, queue)| state.holders.len() < queue.status.reserving_workloads);
        let incomplete_roots = incomplete.map(|queue| tree.root(queue)).unique().collect();
        Self { cluster, settings, tree, usage, holders, states, incomplete_roots, holdings: OnceLock::new() }
    }

    pub(super) fn ledger(&self) -> Ledger<'_> {
        Ledger::with(&self.tree, &self.usage)
    }

    /// All that wait in some ClusterQueue's line, those of the highest priority and age first.
    pub(super) fn waiting(&self) -> Vec<Arc<KueueWorkload>> {
        let all = self.states.iter().flat_map(|state| &state.line);
        all.cloned().ordered_by_cached_key(|workload| Rank::of(workload)).collect()
    }

    /// Who holds a slot's quota in a ClusterQueue, or anywhere under a root cohort.
    pub(super) fn holdings(&self, member: Member, slot: Slot) -> Arc<[Holding]> {
        let all = self.holdings.get_or_init(|| {
            let shares = self.holders.iter().flat_map(|holder| {
                let members = [holder.queue, self.tree.root(holder.queue)].into_iter().dedup();
                let amounts = holder.amounts.iter().filter(|(_, amount)| *amount > 0);
                members.cartesian_product(amounts).map(|(member, &(slot, amount))| {
                    ((member, slot), Holding { owner: holder.workload.owner(), amount })
                })
            });
            let largest_first = |holdings: Vec<Holding>| {
                holdings.into_iter().ordered_by_key(|one| Reverse(one.amount)).collect()
            };
            shares
                .into_group_map()
                .into_iter()
                .map(|(key, holdings)| (key, largest_first(holdings)))
                .collect()
        });
        all.get(&(member, slot)).cloned().unwrap_or_default()
    }
}

/// What a Workload holds, less the share of its pods that have finished.
pub(super) fn held(tree: &Tree, workload: &KueueWorkload, admission: &QueueAdmission) -> Vec<(Slot, i128)> {
    let amounts = admission.pod_set_assignments.iter().flat_map(|assigned| {
        let set = workload.spec.pod_sets.iter().find(|set| set.name == assigned.name);
        let admitted = assigned.count.or(set.map(|set| set.count())).unwrap_or(1).max(1) as i128;
        let left = set.map_or(admitted, |set| admitted.min(workload.pods_left(set) as i128));
        assigned.flavors.iter().filter_map(move |(resource, flavor)| {
            let whole = assigned.resource_usage.get(resource)?.milli();
            let amount = if left == admitted { whole } else { whole / admitted * left };
            Some((tree.slot(flavor, resource)?, amount))
        })
    });
    amounts.into_grouping_map().sum().into_iter().ordered().collect()
}

/// The ClusterQueue in whose line a Workload waits. None for one that Kueue passes over, which holds up no other.
fn queue_that_tries(cluster: &Cluster, tree: &Tree, workload: &KueueWorkload) -> Option<Member> {
    let namespace = &workload.metadata.namespace;
    let local = cluster.local_queues.get(namespace, &workload.spec.queue_name)?;
    let queue = tree.queue_named(&local.spec.cluster_queue)?;
    let is_tried = workload.is_held()
        && workload.is_active()
        && !local.is_stopped()
        && !is_backing_off(cluster, workload)
        && selects(cluster, &tree.queues[queue], namespace) != Some(false);
    is_tried.then_some(queue)
}

pub(super) fn is_backing_off(cluster: &Cluster, workload: &KueueWorkload) -> bool {
    workload.status.requeue_state.requeue_at.is_some_and(|time| time > cluster.now)
}

/// Whether a ClusterQueue takes Workloads of a namespace. None where that hangs on labels that were not read.
pub(super) fn selects(cluster: &Cluster, queue: &ClusterQueue, namespace: &Text) -> Option<bool> {
    const NAME: &str = "kubernetes.io/metadata.name";
    let Some(selector) = &queue.spec.namespace_selector else { return Some(false) };
    let known = cluster.namespaces.named(namespace).map(|object| object.metadata.labels.clone());
    let by_name_alone = || selector.requirements().all(|wanted| wanted.key == NAME).then(Labels::default);
    let mut labels = known.or_else(by_name_alone)?;
    labels.set(NAME, namespace.clone());
    Some(selector.matches(&labels))
}

/// The flavors and admission checks whose lack stops a whole ClusterQueue.
pub(super) fn defects(cluster: &Cluster, queue: &ClusterQueue) -> Vec<Cause> {
    // A file may have left the kind out, so there only Kueue's own word shows that one is missing.
    let is_missing = |kind: Kind, name: &Text| {
        cluster.has_listed_all(kind)
            || queue.inactivity().is_some_and(|said| said.message.contains(name.as_str()))
    };
    let flavors = queue.flavors().map(|flavor| &flavor.name);
    let flavors = flavors
        .filter(|name| cluster.flavors.named(name).is_none() && is_missing(Kind::ResourceFlavor, name));
    let checks =
        queue.checks().map(|(name, _)| name).filter(|name| match cluster.admission_checks.named(name) {
            Some(check) => !Condition::holds(&check.status.conditions, "Active"),
            None => is_missing(Kind::AdmissionCheck, name),
        });
    flavors.cloned().map(Cause::NoFlavor).chain(checks.cloned().map(Cause::CheckInactive)).collect()
}
