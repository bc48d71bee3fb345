//! Running the filters, and sorting nodes by what is wrong with them.

use std::sync::Arc;

use super::{
    Reason,
    filters::{self, FILTERS},
};
use crate::{
    cluster::{Cluster, NodeId, NodeSet, Plugin, Profile},
    model::{Pod, Text},
    sorting::OrderSlice,
};

/// Pods hypothetically added to or removed from one node, for nominated pods and preemption.
#[derive(Clone, Copy, Default)]
pub struct Delta<'a> {
    pub added: &'a [Arc<Pod>],
    pub removed: &'a [Arc<Pod>],
}

impl Delta<'_> {
    /// How much a per-pod amount changes on the node.
    #[inline]
    pub fn sum(self, amount: impl Fn(&Pod) -> i64) -> i64 {
        let total = |pods: &[Arc<Pod>]| pods.iter().map(|pod| amount(pod)).sum::<i64>();
        total(self.added) - total(self.removed)
    }

    #[inline]
    pub fn count(self, counts: impl Fn(&Pod) -> bool) -> i64 {
        self.sum(|pod| counts(pod).into())
    }
}

/// What a filter looks at.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub cluster: &'a Cluster,
    pub pod: &'a Pod,
    pub profile: &'a Profile,
}

impl<'a> Subject<'a> {
    pub fn of(cluster: &'a Cluster, pod: &'a Pod) -> Self {
        Self { cluster, pod, profile: cluster.profile(&pod.spec) }
    }

    /// Pods that are not bound yet, but for which the scheduler keeps room ahead of this one.
    fn nominated(self) -> impl Iterator<Item = (NodeId, &'a Arc<Pod>)> {
        let ahead = move |other: &&Arc<Pod>| {
            other.spec.priority() >= self.pod.spec.priority() && !other.is_same(self.pod)
        };
        let nominated = self.cluster.pod_index.nominated().iter().filter(ahead);
        nominated
            .filter_map(|other| Some((self.cluster.node_index.id(&other.status.nominated_node_name)?, other)))
    }

    pub fn nominated_on(self, node: NodeId) -> Vec<Arc<Pod>> {
        self.nominated().filter(|(id, _)| *id == node).map(|(_, pod)| pod.clone()).collect()
    }

    /// The pods on a node, and those that count as on it.
    pub fn occupants(self, node: NodeId) -> impl Iterator<Item = &'a Arc<Pod>> {
        let nominated = self.nominated().filter(move |(id, _)| *id == node).map(|(_, pod)| pod);
        self.cluster.pods_on(node).chain(nominated)
    }
}

type Recheck<'a> = Box<dyn Fn(NodeId, Delta) -> bool + 'a>;

/// One cause that may bar nodes: one taint, one resource, one constraint.
pub struct Check<'a> {
    rejected: NodeSet,
    /// Present where the answer depends on the node's pods.
    recheck: Option<Recheck<'a>>,
    /// The scheduler does not try preemption on a node that fails this first.
    unresolvable: bool,
    /// The resource and the amount, where all that it asks is that so much be free.
    wants: Option<(Text, i64)>,
    /// The nodes that pass only thanks to one of their pods, so that they may fail once that pod is preempted.
    passes_thanks_to_pod: Option<Box<dyn Fn(NodeId) -> bool + 'a>>,
    /// Only called for what gets reported, with some of the rejected nodes.
    reason: Box<dyn Fn(&NodeSet) -> Reason + 'a>,
}

impl<'a> Check<'a> {
    pub fn rejecting(rejected: NodeSet, reason: impl Fn(&NodeSet) -> Reason + 'a) -> Self {
        Self {
            rejected,
            recheck: None,
            unresolvable: true,
            wants: None,
            passes_thanks_to_pod: None,
            reason: Box::new(reason),
        }
    }

    pub fn asking(
        nodes: &NodeSet,
        rejects: impl Fn(NodeId, Delta) -> bool + 'a,
        reason: impl Fn(&NodeSet) -> Reason + 'a,
    ) -> Self {
        Self::knowing(nodes.filter(|node| rejects(node, Delta::default())), rejects, reason)
    }

    /// Like `asking`, where there is a faster way to the nodes that are rejected as they stand.
    pub fn knowing(
        rejected: NodeSet,
        rejects: impl Fn(NodeId, Delta) -> bool + 'a,
        reason: impl Fn(&NodeSet) -> Reason + 'a,
    ) -> Self {
        Self {
            rejected,
            recheck: Some(Box::new(rejects)),
            unresolvable: false,
            wants: None,
            passes_thanks_to_pod: None,
            reason: Box::new(reason),
        }
    }

    pub fn unresolvable(self) -> Self {
        Self { unresolvable: true, ..self }
    }

    pub fn wanting(self, resource: Text, amount: i64) -> Self {
        Self { wants: Some((resource, amount)), ..self }
    }

    pub fn passing_thanks_to_pod(self, on: impl Fn(NodeId) -> bool + 'a) -> Self {
        Self { passes_thanks_to_pod: Some(Box::new(on)), ..self }
    }

    /// Whether it has a say in which of the node's pods are preempted.
    fn bears_on_victims(&self, node: NodeId) -> bool {
        self.rejected.contains(node) || self.passes_thanks_to_pod.as_ref().is_some_and(|on| on(node))
    }

    fn passes(&self, node: NodeId, nominated: &[Arc<Pod>], removed: &[Arc<Pod>]) -> bool {
        let Some(rejects) = &self.recheck else { return !self.rejected.contains(node) };
        !rejects(node, Delta { added: nominated, removed })
            && (nominated.is_empty() || !rejects(node, Delta { added: &[], removed }))
    }
}

/// Nodes that the same causes bar.
#[derive(Clone, Debug)]
pub struct Group {
    pub nodes: NodeSet,
    /// In the order in which the scheduler runs its filters.
    pub reasons: Vec<Reason>,
}

/// Every filter's answer for one pod.
pub struct Filtered<'a> {
    pub(super) subject: Subject<'a>,
    checks: Vec<Check<'a>>,
    pub feasible: NodeSet,
}

impl<'a> Filtered<'a> {
    pub fn run(cluster: &'a Cluster, pod: &'a Pod) -> Self {
        Self::under(cluster.profile(&pod.spec), cluster, pod)
    }

    /// A kubelet and a DaemonSet's controller go by upstream's rules, whatever the scheduler's profile.
    pub fn without_profile(cluster: &'a Cluster, pod: &'a Pod) -> Self {
        Self::under(Profile::upstream(), cluster, pod)
    }

    fn under(profile: &'a Profile, cluster: &'a Cluster, pod: &'a Pod) -> Self {
        let (subject, mut checks) = (Subject { cluster, pod, profile }, Vec::new());
        for (plugin, filter) in FILTERS {
            if profile.filters(plugin) {
                filter(subject, &mut checks);
            } else if plugin == Plugin::NodeAffinity && profile.pre_filters(plugin) {
                filters::only_named_nodes(subject, &mut checks);
            }
        }
        // A node must pass both with and without the pods nominated to it.
        for node in subject.nominated().map(|(node, _)| node).collect::<NodeSet>().iter() {
            let delta = Delta { added: &subject.nominated_on(node), removed: &[] };
            for check in &mut checks {
                if check.recheck.as_ref().is_some_and(|rejects| rejects(node, delta)) {
                    check.rejected.insert(node);
                }
            }
        }
        let feasible =
            checks.iter().fold(cluster.all_nodes().clone(), |nodes, check| nodes.minus(&check.rejected));
        Self { subject, checks, feasible }
    }

    /// Ends the borrow of the cluster, which taking the field out would not.
    pub fn into_feasible(self) -> NodeSet {
        self.feasible
    }

    /// The rejected nodes on which removing pods might make the pod fit.
    pub(super) fn curable(&self) -> NodeSet {
        let mut curable = NodeSet::default();
        // In reverse, so that a node's first failure overwrites its later ones.
        for Check { rejected, unresolvable, .. } in self.checks.iter().rev() {
            curable = if *unresolvable { curable.minus(rejected) } else { curable.or(rejected) };
        }
        let fixed = self.checks.iter().filter(|check| check.recheck.is_none());
        fixed.fold(curable, |nodes, check| nodes.minus(&check.rejected))
    }

    /// Whether the pod would fit the node once these pods have left it.
    pub(super) fn fits_without(&self, node: NodeId, removed: &[Arc<Pod>]) -> bool {
        let nominated = self.subject.nominated_on(node);
        self.checks.iter().all(|check| check.passes(node, &nominated, removed))
    }

    /// How much of each resource has to come free, where that is all that bars the node and no removal could bar it.
    pub(super) fn lack(&self, node: NodeId) -> Option<Vec<(&Text, i64)>> {
        let Subject { cluster, pod, .. } = self.subject;
        let is_simple = pod.spec.affinity().pod_affinity.required.is_empty()
            && self.subject.nominated().all(|(other, _)| other != node);
        let failed = self.checks.iter().filter(|check| check.bears_on_victims(node));
        let lacks = failed.map(|check| {
            check.wants.as_ref().map(|(resource, amount)| (resource, amount - cluster.free(resource)(node)))
        });
        is_simple.then(|| lacks.collect())?
    }

    /// Like `fits_without`, but asks only the checks that bear on the victims.
    pub(super) fn cure(&self, node: NodeId) -> impl Fn(&[Arc<Pod>]) -> bool {
        let nominated = self.subject.nominated_on(node);
        let failed: Vec<_> = self.checks.iter().filter(|check| check.bears_on_victims(node)).collect();
        move |removed| failed.iter().all(|check| check.passes(node, &nominated, removed))
    }

    /// Every node that is not feasible, once. The group nearest to fitting comes first.
    pub fn groups(&self) -> Vec<Group> {
        let barred = self.subject.cluster.all_nodes().clone().minus(&self.feasible);
        // Each part has the checks that reject its nodes.
        let mut parts = Vec::from_iter((!barred.is_empty()).then_some((barred, Vec::<&Check>::new())));
        for check in self.checks.iter().filter(|check| !check.rejected.is_empty()) {
            for index in 0..parts.len() {
                let (nodes, failed) = &mut parts[index];
                if nodes.overlaps(&check.rejected) {
                    let outside = (!nodes.is_within(&check.rejected))
                        .then(|| (nodes.clone().minus(&check.rejected), failed.clone()));
                    *nodes = std::mem::take(nodes).and(&check.rejected);
                    failed.push(check);
                    parts.extend(outside);
                }
            }
        }
        let described = |(nodes, failed): (NodeSet, Vec<&Check>)| Group {
            reasons: failed.iter().map(|check| (check.reason)(&nodes)).collect(),
            nodes,
        };
        let mut groups: Vec<_> = parts.into_iter().map(described).collect();
        groups.order_by_cached_key(|group| {
            let distance: u32 = group.reasons.iter().map(Reason::distance).sum();
            (distance, std::cmp::Reverse(group.nodes.len()), group.nodes.first())
        });
        groups
    }

    /// What bars one node, or nodes that are barred alike.
    pub fn group(&self, nodes: NodeSet) -> Group {
        let failed = self.checks.iter().filter(|check| check.rejected.overlaps(&nodes));
        Group { reasons: failed.map(|check| (check.reason)(&nodes)).collect(), nodes }
    }
}
