//! The volumes that would be out of reach once some nodes are gone.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{
    cluster::{Cluster, NodeId, NodeSet},
    model::PersistentVolume,
};

/// The volumes that hold data and that only some nodes can reach, grouped by those nodes.
pub struct PinnedVolumes {
    groups: Vec<(NodeSet, Vec<Arc<PersistentVolume>>)>,
    /// For each node, the groups whose first node it is.
    by_first_node: FxHashMap<NodeId, Vec<usize>>,
}

/// A pod's ephemeral volume is deleted with the pod, wherever it runs.
fn holds_lasting_data(cluster: &Cluster, volume: &PersistentVolume) -> bool {
    let claim = volume.spec.claim_ref.as_ref().and_then(|own| cluster.claims.get(&own.namespace, &own.name));
    let is_ephemeral =
        claim.and_then(|claim| claim.metadata.controller()).is_some_and(|owner| owner.kind == "Pod");
    (volume.is_bound() || volume.is_released()) && !is_ephemeral
}

impl PinnedVolumes {
    pub fn of(cluster: &Cluster) -> Self {
        let (mut by_affinity, mut by_user) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
        for volume in cluster.volumes.iter().filter(|volume| holds_lasting_data(cluster, volume)) {
            if let Some(affinity) = &volume.spec.node_affinity.required {
                by_affinity.entry(affinity).or_default().push(volume.clone());
            } else if let Some(claim) = &volume.spec.claim_ref
                && volume.is_node_local()
            {
                // A hostPath volume may lack a node affinity. Its data is then wherever its pods run.
                let users = cluster.pod_index.using_claim(&claim.namespace, &claim.name).iter();
                let nodes: NodeSet = users.filter_map(|user| cluster.node_index.id(&user.pod.node)).collect();
                by_user.extend(nodes.iter().map(|node| (NodeSet::from_iter([node]), vec![volume.clone()])));
            }
        }
        let by_affinity = by_affinity
            .into_iter()
            .map(|(affinity, volumes)| (cluster.node_index.matching(affinity), volumes));
        let mut pinned = Self { groups: Vec::new(), by_first_node: FxHashMap::default() };
        for (nodes, volumes) in by_affinity.chain(by_user) {
            if let Some(first) = nodes.first() {
                pinned.by_first_node.entry(first).or_default().push(pinned.groups.len());
                pinned.groups.push((nodes, volumes));
            }
        }
        pinned
    }

    /// Each volume that no node but these can reach, with one of the nodes that can.
    pub fn only_on<'a>(
        &'a self,
        gone: &'a NodeSet,
    ) -> impl Iterator<Item = (NodeId, &'a Arc<PersistentVolume>)> {
        gone.iter().flat_map(move |node| {
            let groups = self.by_first_node.get(&node).into_iter().flatten().map(|at| &self.groups[*at]);
            groups
                .filter(|(nodes, _)| nodes.is_within(gone))
                .flat_map(|(_, volumes)| volumes)
                .map(move |own| (node, own))
        })
    }
}
