//! What bars each node to a pod that fits nowhere.

use std::{cell::OnceCell, sync::Arc};

use crate::{
    cluster::Cluster,
    model::Pod,
    scheduler::{Filtered, Group},
};

/// Each taint multiplies the groups of nodes. With more than this, the groups of a zone's stranded workloads would take
/// more memory than the cluster does.
const MAX_TAINTS_FOR_KEPT_GROUPS: usize = 12;

#[derive(Clone)]
pub enum BarredNodes {
    Kept(Arc<[Group]>),
    /// The filters run again whenever someone asks.
    Deferred(Arc<Cluster>, Arc<Pod>),
}

impl BarredNodes {
    /// `copy` lets the pods of one cluster share a copy of it.
    pub(super) fn of(cluster: &Cluster, pod: &Arc<Pod>, copy: &OnceCell<Arc<Cluster>>) -> Self {
        if cluster.node_index.taints().nth(MAX_TAINTS_FOR_KEPT_GROUPS).is_some() {
            Self::Deferred(copy.get_or_init(|| cluster.clone().into()).clone(), pod.clone())
        } else {
            Self::Kept(Filtered::run(cluster, pod).groups().into())
        }
    }

    /// Every node, nearest to fitting first.
    pub fn groups(&self) -> Arc<[Group]> {
        match self {
            Self::Kept(groups) => groups.clone(),
            Self::Deferred(cluster, pod) => Filtered::run(cluster, pod).groups().into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{cluster_of, pod};

    #[test]
    fn many_groups_are_not_kept_but_can_still_be_had() {
        let node = |n: usize| {
            let taints = [json!({"key": "team", "value": n.to_string(), "effect": "NoSchedule"})];
            json!({"kind": "Node", "metadata": {"name": format!("n{n}")}, "spec": {"taints": taints}})
        };
        for (nodes, is_kept) in [(3, true), (40, false)] {
            let cluster = cluster_of(&Vec::from_iter((0..nodes).map(node)));
            let barred = BarredNodes::of(&cluster, &pod("spec: {}").into(), &OnceCell::new());
            assert_eq!((matches!(barred, BarredNodes::Kept(_)), barred.groups().len()), (is_kept, nodes));
        }
    }
}
