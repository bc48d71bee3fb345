//! Shorter names for nodes: without their common domain, or by pool and zone.

use itertools::Itertools;

use super::{Cluster, NodeId, NodeSet};
use crate::model::{Node, Text, ZONE};

/// The labels under which clouds, autoscalers and people name a node's pool.
const POOL_LABELS: [&str; 10] = [
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "doks.digitalocean.com/node-pool",
    "kops.k8s.io/instancegroup",
    "agentpool",
    "nodepool",
    "pool",
];

impl Node {
    pub fn pool(&self) -> Option<&Text> {
        POOL_LABELS.into_iter().find_map(|key| self.metadata.labels.get(key))
    }
}

impl Cluster {
    /// What follows the host in every node's name, such as `.ec2.internal`. An IP address has none.
    pub fn node_domain(&self) -> Option<&str> {
        let real = self.all_nodes().iter().filter(|node| !self.pretended.contains(*node));
        let mut domains = real.map(|node| {
            let name = self.node_name(node).as_str();
            name.find('.').map(|dot| &name[dot..])
        });
        domains.all_equal_value().ok()?.filter(|domain| domain.contains(char::is_alphabetic))
    }

    /// A node's name without `node_domain`. None if it is no node's name, or would become another's.
    pub fn short_node_name<'a>(&self, name: &'a str, domain: &str) -> Option<&'a str> {
        let short = name.strip_suffix(domain)?;
        (self.node_index.id(name).is_some() && self.node_index.id(short).is_none()).then_some(short)
    }

    /// The node of this full or short name.
    pub fn node_called(&self, name: &str) -> Option<NodeId> {
        self.node_index.id(name).or_else(|| self.node_index.id(&format!("{name}{}", self.node_domain()?)))
    }

    /// The zones that have no nodes but these.
    pub fn zones_within(&self, nodes: &NodeSet) -> Vec<Text> {
        let zones = self.node_index.topology(ZONE);
        let of =
            |nodes: &NodeSet| nodes.iter().filter_map(|node| zones.value_of(node)).unique().collect_vec();
        let others = of(&self.all_nodes().clone().minus(nodes));
        of(nodes).into_iter().filter(|zone| !others.contains(zone)).cloned().collect()
    }

    /// `pool web`, `zone a` or `pool web in a`, if these are all its nodes and no others.
    pub fn pool_or_zone(&self, nodes: &NodeSet) -> Option<String> {
        let first = nodes.first()?;
        let sharing = |key: &str| {
            let topology = self.node_index.topology(key);
            let value = topology.value_of(first)?;
            Some((value, topology.labelled.filter(|node| topology.domain(node) == topology.domain(first))))
        };
        let is_exactly = |others: &NodeSet| others.iter().eq(nodes.iter());
        let pools = POOL_LABELS.into_iter().filter_map(&sharing).collect_vec();
        if let Some((pool, _)) = pools.iter().find(|(_, members)| is_exactly(members)) {
            return Some(format!("pool {pool}"));
        }
        let (zone, in_zone) = sharing(ZONE)?;
        if is_exactly(&in_zone) {
            return Some(format!("zone {zone}"));
        }
        let (pool, _) = pools.iter().find(|(_, members)| is_exactly(&members.clone().and(&in_zone)))?;
        Some(format!("pool {pool} in {zone}"))
    }
}
