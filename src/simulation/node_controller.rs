//! The node controller's limits on evicting from a zone in which most nodes have stopped answering.

use crate::{
    cluster::{Cluster, NodeId},
    model::{Text, ZONE},
};

/// A node with this label does not count towards its zone's health.
const EXCLUDED: &str = "node.kubernetes.io/exclude-disruption";
/// The defaults of kube-controller-manager.
const MIN_UNREADY_NODES: usize = 3;
const UNHEALTHY_PERCENT: usize = 55;
const MAX_NODES_OF_SMALL_ZONE: usize = 50;
const SECONDS_PER_NODE_IN_LARGE_ZONE: usize = 100;

/// A zone that has lost most of its nodes, but not all. The controller takes that for a fault of the network.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PartialOutage {
    /// None for the nodes without a zone label, which count as one zone.
    pub zone: Option<Text>,
    pub unready: usize,
    pub nodes: usize,
}

impl PartialOutage {
    pub fn around(cluster: &Cluster, node: NodeId) -> Option<Self> {
        let index = &cluster.node_index;
        if index.unready().len() < MIN_UNREADY_NODES {
            return None;
        }
        let zones = index.topology(ZONE);
        let members = match zones.domain(node) {
            Some(zone) => zones.nodes_in([zone]),
            None => cluster.all_nodes().clone().minus(&zones.labelled),
        };
        let members = members.minus(&index.topology(EXCLUDED).labelled);
        let nodes = members.len();
        let unready = nodes - members.minus(index.unready()).len();
        (unready >= MIN_UNREADY_NODES && unready < nodes && unready * 100 >= nodes * UNHEALTHY_PERCENT)
            .then(|| Self { zone: zones.value_of(node).cloned(), unready, nodes })
    }

    /// How long the controller takes to begin evicting from every unready node. None if it evicts from none.
    pub fn seconds_to_evict(&self) -> Option<usize> {
        (self.nodes > MAX_NODES_OF_SMALL_ZONE).then_some(self.unready * SECONDS_PER_NODE_IN_LARGE_ZONE)
    }
}
