//! The zones that a drain empties, where a new node would defeat its purpose.

use itertools::Itertools;

use crate::{
    analysis::drain::{Pace, Plan},
    cluster::{Cluster, NodeId, NodeSet},
    model::{CPU, Text, ZONE},
};

/// The zones that lose every node that takes pods, while another zone remains.
#[derive(Clone, Default)]
pub struct EmptiedZones(Vec<Text>);

fn zone_of(cluster: &Cluster, node: NodeId) -> Option<&Text> {
    cluster.node(node).metadata.labels.get(ZONE)
}

impl EmptiedZones {
    pub fn of(cluster: &Cluster, plan: &Plan) -> Self {
        let drained: NodeSet = plan.nodes.iter().copied().collect();
        let stays = |node: &NodeId| {
            let object = cluster.node(*node);
            !drained.contains(*node) && !object.spec.unschedulable && !object.is_control_plane()
        };
        let staying = cluster.all_nodes().iter().filter(stays);
        let kept = staying.filter_map(|node| zone_of(cluster, node)).unique().collect_vec();
        if plan.pace != Pace::AtOnce || kept.is_empty() {
            return Self::default();
        }
        let zones = plan.nodes.iter().filter_map(|node| zone_of(cluster, *node)).unique();
        Self(zones.filter(|zone| !kept.contains(zone)).cloned().collect())
    }

    pub fn contains(&self, zone: &Text) -> bool {
        self.0.contains(zone)
    }

    pub fn hold(&self, cluster: &Cluster, node: NodeId) -> bool {
        cluster.all_nodes().contains(node) && zone_of(cluster, node).is_some_and(|zone| self.contains(zone))
    }

    /// `like` if its zone stays. Else the candidate elsewhere of its size that is most like it.
    pub(super) fn stand_in(&self, cluster: &Cluster, like: NodeId, candidates: &NodeSet) -> Option<NodeId> {
        if !self.hold(cluster, like) {
            return Some(like);
        }
        let size = |node: NodeId| cluster.node(node).status.allocatable.get(CPU).map(|cpu| cpu.milli());
        let pool = |node: NodeId| cluster.node(node).pool();
        let has_kin =
            cluster.all_nodes().iter().any(|node| pool(node) == pool(like) && !self.hold(cluster, node));
        let differences = |node: &NodeId| {
            let labels = &cluster.node(*node).metadata.labels;
            cluster
                .node(like)
                .metadata
                .labels
                .iter()
                .filter(|(key, value)| labels.get(key) != Some(*value))
                .count()
        };
        let elsewhere = candidates
            .iter()
            .filter(|node| cluster.all_nodes().contains(*node) && !self.hold(cluster, *node));
        elsewhere
            .filter(|node| size(*node) == size(like) && (!has_kin || pool(*node) == pool(like)))
            .min_by_key(differences)
    }
}
