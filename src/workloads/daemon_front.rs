//! The few nodes on which a DaemonSet's rollout is under way. Looking at only those keeps the rollout linear in nodes.

use std::sync::Arc;

use itertools::Itertools;

use super::{Controller, Operations, daemon_nodes, daemon_set::DaemonSet, pods};
use crate::{
    cluster::{Cluster, NodeId, NodeSet},
    model::{Pod, Workload},
    sorting::Ordered,
};

/// An eligible node is at rest while it has one pod of the DaemonSet, which is ready. This holds for as long as nothing
/// but the controller ends a pod, and no node changes.
#[derive(Clone)]
pub struct DaemonFront {
    eligible: NodeSet,
    /// The nodes at rest with an outdated pod, in the order in which the controller takes them.
    ahead: Arc<[NodeId]>,
    /// How many of `ahead` the front has reached.
    reached: usize,
    /// How many nodes are at rest with an updated pod.
    behind: usize,
    /// The other nodes that are eligible or have a pod.
    nodes: NodeSet,
}

impl DaemonFront {
    /// None if a pod is on a node that is gone, which has no id.
    pub fn of(cluster: &Cluster, set: &Arc<Workload>) -> Option<Self> {
        let (eligible, pods) = (daemon_nodes(cluster, set), pods(cluster, set));
        let homes =
            pods.iter().map(|pod| cluster.node_index.id(pod.daemon_node()?)).collect::<Option<NodeSet>>()?;
        let mut front =
            Self { nodes: homes.or(&eligible), eligible, ahead: Arc::default(), reached: 0, behind: 0 };
        let outdated = front.resting(cluster, set, &pods, true);
        front.nodes = front.nodes.minus(&outdated);
        front.ahead = outdated.iter().ordered_by_key(|node| cluster.node_name(*node)).collect();
        Some(front)
    }

    /// The DaemonSet's pods that have not finished, apart from those on nodes at rest.
    pub fn pods(&self, cluster: &Cluster, set: &Workload) -> Vec<Arc<Pod>> {
        let names = self.nodes.iter().map(|node| cluster.node_name(node).as_str()).chain([""]);
        let owner = Some(set.metadata.reference());
        let pods = names.flat_map(|name| cluster.pod_index.on_node(name));
        pods.filter(|pod| !pod.is_finished() && pod.metadata.controller_ref() == owner).cloned().collect()
    }

    /// How many outdated pods, and how many updated ones, `pods` leaves out. All are ready.
    pub fn at_rest(&self) -> (usize, usize) {
        (self.ahead.len() - self.reached, self.behind)
    }

    /// One pass of the controller, after the front has moved on.
    pub fn reconcile(&mut self, cluster: &Cluster, set: &Workload) -> Operations {
        let pods = self.pods(cluster, set);
        let updated = self.resting(cluster, set, &pods, false);
        (self.behind, self.nodes) = (self.behind + updated.len(), self.nodes.clone().minus(&updated));
        // The controller has to see as many outdated pods as it may replace at once, and that more are to come.
        let (surge, unavailable) = set.rolling_bounds(self.eligible.len()).unwrap_or_default();
        let wanted = surge.saturating_add(unavailable).saturating_add(1);
        let missing = wanted.saturating_sub(self.resting(cluster, set, &pods, true).len());
        for node in self.ahead[self.reached..].iter().take(missing) {
            self.nodes.insert(*node);
            self.reached += 1;
        }
        let eligible = self.nodes.clone().and(&self.eligible);
        DaemonSet::reconcile_on(cluster, set, &eligible, &self.pods(cluster, set), self.eligible.len())
    }

    /// The nodes of these pods that are at rest, with an outdated pod or with an updated one.
    fn resting(&self, cluster: &Cluster, set: &Workload, pods: &[Arc<Pod>], is_outdated: bool) -> NodeSet {
        let by_node = pods
            .iter()
            .filter_map(|pod| Some((cluster.node_index.id(pod.daemon_node()?)?, pod)))
            .into_group_map();
        let rests = |pod: &Pod| {
            pod.is_bound()
                && pod.is_active()
                && pod.is_ready()
                && !pod.is_pending()
                && DaemonSet.is_outdated(cluster, set, pod) == is_outdated
        };
        let resting = by_node.into_iter().filter(|(node, pods)| {
            self.eligible.contains(*node) && matches!(pods[..], [only] if rests(only))
        });
        resting.map(|(node, _)| node).collect()
    }
}
