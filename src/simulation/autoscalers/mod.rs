//! What the cluster's node autoscalers would do: add a node for a pod, or remove a node.

mod cluster_autoscaler;
mod karpenter;
mod removal;
mod scale_up;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, PoisonError};

use cluster_autoscaler::ClusterAutoscaler;
use karpenter::Karpenter;
pub(super) use karpenter::PlannedNode;
pub use karpenter::{Values, is_type_label};
pub use removal::{Removal, RemovalBlocker, RemovalVerdict, movable_pods};
use rustc_hash::FxHashMap;
pub use scale_up::{DomainRuleKind, NoNode, PoolBlock, ScaleUp, ScaleUpVerdict, Trial, UnknownInput};

use super::{AddedNodes, NodeTemplate};
use crate::{
    cluster::{Autoscaler, Cluster, NodeId, NodeSet, PodInteractions, Stance},
    model::{HOSTNAME, NODE_POOL, Pod, Quantity, Text},
    scheduler::Shape,
};

/// Read once from a cluster, and then asked about any what-if of it.
#[derive(Clone)]
pub struct Autoscalers {
    karpenter: Option<Karpenter>,
    cluster_autoscaler: Option<ClusterAutoscaler>,
    /// One that leaves traces, but whose pools or status were not read.
    unread: Option<Autoscaler>,
    /// What `always_serves` has found for each kind of pod.
    served: Arc<Mutex<FxHashMap<Shape, bool>>>,
}

impl Autoscalers {
    /// None where there is no sign of one.
    pub fn of(cluster: &Cluster) -> Option<Self> {
        let (karpenter, cluster_autoscaler) = (Karpenter::of(cluster), ClusterAutoscaler::of(cluster));
        let unread = cluster.autoscalers().find(|seen| match seen {
            Autoscaler::Karpenter => karpenter.is_none(),
            Autoscaler::ClusterAutoscaler => cluster_autoscaler.is_none(),
        });
        let is_any = karpenter.is_some() || cluster_autoscaler.is_some() || unread.is_some();
        is_any.then_some(Self { karpenter, cluster_autoscaler, unread, served: Arc::default() })
    }

    /// For a pod that fits no node, judged alone.
    pub fn scale_up(&self, cluster: &Cluster, pod: &Pod) -> ScaleUp {
        let mut answer = ScaleUp::default();
        if let Some(karpenter) = &self.karpenter {
            karpenter.scale_up(cluster, pod, &mut answer);
        }
        if let Some(groups) = self.cluster_autoscaler.as_ref().filter(|_| answer.node.is_none()) {
            groups.scale_up(cluster, pod, &mut answer);
        }
        answer.doubts.extend(self.unread.map(|by| (None, UnknownInput::Unread(by))));
        answer
    }

    /// Whether no limit keeps them from adding so many nodes of any size. Only Karpenter's limits are worked out.
    pub(super) fn can_add(&self, cluster: &Cluster, nodes: usize) -> bool {
        self.cluster_autoscaler.is_none()
            && self.karpenter.as_ref().is_some_and(|karpenter| karpenter.can_add(cluster, nodes))
    }

    /// Whether a node comes for the pod wherever other pods are, as long as the pools are within their limits.
    pub(super) fn always_serves(&self, cluster: &Cluster, pod: &Pod) -> bool {
        let mut held = cluster.pod_index.terms_near(&pod.metadata.labels);
        let is_repelled_at_a_distance =
            held.any(|(held, _)| held.stance == Stance::Forbids && held.term.topology_key != HOSTNAME);
        if is_repelled_at_a_distance || !PodInteractions::of(cluster, pod).is_node_local() {
            return false;
        }
        let (shape, served) = (Shape::of(pod), || self.served.lock().unwrap_or_else(PoisonError::into_inner));
        let known = served().get(&shape).copied();
        known.unwrap_or_else(|| {
            let answer = self.scale_up(cluster, pod);
            let is_served = answer.node.is_some() && !answer.is_launching;
            served().insert(shape, is_served);
            is_served
        })
    }

    /// What its autoscaler would do with one node now, asked alone. `cluster` must be the one that it was read from.
    pub fn removal(&self, cluster: &Cluster, node: NodeId) -> Removal {
        let pool = cluster.node(node).metadata.labels.get(NODE_POOL);
        let known = match pool {
            Some(_) => self.karpenter.as_ref().and_then(|karpenter| karpenter.removal(cluster, node)),
            None => self.cluster_autoscaler.as_ref().and_then(|groups| groups.removal(cluster, node)),
        };
        known.unwrap_or_else(|| match (self.unread, pool, &self.cluster_autoscaler) {
            (Some(by @ Autoscaler::Karpenter), Some(_), _)
            | (Some(by @ Autoscaler::ClusterAutoscaler), None, _) => {
                Removal { pool: pool.cloned(), doubt: Some(UnknownInput::Unread(by)), ..Removal::default() }
            }
            (_, None, Some(groups))
                if groups.has_unmatched_group() && !cluster.node(node).is_control_plane() =>
            {
                Removal { doubt: Some(UnknownInput::UnmatchedNodes), ..Removal::default() }
            }
            _ if cluster.node(node).is_control_plane() => {
                Removal { keeps: vec![RemovalBlocker::ControlPlane], ..Removal::default() }
            }
            _ => Removal { keeps: vec![RemovalBlocker::Unmanaged], ..Removal::default() },
        })
    }

    /// Whether a copy of an existing node may stand in for one that is in doubt.
    pub(super) fn may_copy(&self, cluster: &Cluster, copy: &NodeTemplate, answer: &ScaleUp) -> bool {
        let is_in_doubt = |pool: &Text| answer.doubts.iter().any(|(own, _)| own.as_ref() == Some(pool));
        let in_pool =
            self.karpenter.as_ref().and_then(|karpenter| karpenter.has_room_for(cluster, copy.node()));
        let is_in_group = self.cluster_autoscaler.as_ref().is_some_and(|groups| groups.has(copy.node()));
        match in_pool {
            Some((pool, has_room)) => has_room && is_in_doubt(pool),
            None => {
                let hides_nodes = |doubt: &UnknownInput| {
                    matches!(doubt, UnknownInput::Unread(_) | UnknownInput::UnmatchedNodes)
                };
                let doubts_every_group = |doubt: &UnknownInput| {
                    matches!(doubt, UnknownInput::StaleStatus(_) | UnknownInput::UnreadableFlag(_))
                };
                answer
                    .doubts
                    .iter()
                    .any(|(_, doubt)| doubts_every_group(doubt) || (hides_nodes(doubt) && !is_in_group))
            }
        }
    }

    /// The same, once these nodes are lost. No node comes up in a zone that has lost all of its own.
    pub fn without_lost_zones(&self, cluster: &Cluster, lost: &NodeSet) -> Self {
        self.without_zones(&cluster.zones_within(lost))
    }

    /// The limits of a Karpenter pool that these further nodes would pass, each with what it would have to be.
    pub fn limits_passed(&self, cluster: &Cluster, pool: &Text, added: &AddedNodes) -> Vec<(Text, Quantity)> {
        self.karpenter
            .as_ref()
            .map(|karpenter| karpenter.limits_passed(cluster, pool, added))
            .unwrap_or_default()
    }

    /// The same, where no node comes up in these zones.
    pub(super) fn without_zones(&self, zones: &[Text]) -> Self {
        if zones.is_empty() {
            return self.clone();
        }
        Self {
            karpenter: self.karpenter.as_ref().map(|karpenter| karpenter.without_zones(zones)),
            cluster_autoscaler: self.cluster_autoscaler.as_ref().map(|groups| groups.without_zones(zones)),
            unread: self.unread,
            served: Arc::default(),
        }
    }
}
