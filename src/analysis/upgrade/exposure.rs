//! The workloads that no budget keeps a ready pod for, and so depend on the order of the nodes.

use std::sync::Arc;

use itertools::Itertools;

use crate::{
    admission::{self, BudgetState},
    cluster::{Cluster, NodeId, NodeSet},
    model::{ComesBack, Opens, Pod, Ref},
    sorting::Ordered,
};

pub(super) struct Exposed {
    pub workload: Ref,
    /// The node of each ready pod.
    pub nodes: Vec<NodeId>,
}

pub(super) fn nodes_of(cluster: &Cluster, workload: &Ref) -> Vec<NodeId> {
    cluster.ready_pods_under(workload).filter_map(|pod| cluster.node_index.id(&pod.node)).collect()
}

/// The workloads that have all their ready pods on these nodes, and no budget that keeps one of them.
pub(super) fn exposed(cluster: &Cluster, nodes: &[NodeId]) -> Vec<Exposed> {
    let within: NodeSet = nodes.iter().copied().collect();
    let serves = |pod: &&Arc<Pod>| {
        pod.is_active()
            && pod.is_ready()
            && !pod.is_mirror()
            && !pod.runs_once()
            && pod.comes_back() != Some(ComesBack::WithItsNode)
    };
    let pods = nodes.iter().flat_map(|node| cluster.pods_on(*node)).filter(serves);
    let owners = pods
        .unique_by(|pod| pod.metadata.controller_ref())
        .filter_map(|pod| cluster.top_owner(&pod.metadata));
    let found = owners.unique().ordered().filter_map(|workload| {
        let (pods, nodes) = (cluster.ready_pods_under(&workload).collect_vec(), nodes_of(cluster, &workload));
        let budgets = pods.iter().flat_map(|pod| admission::budgets_of(cluster, pod));
        // A budget that it shares may be met by the other workloads' pods alone.
        let is_kept = budgets.unique_by(|budget| &budget.metadata.name).any(|budget| {
            let state = BudgetState::of(cluster, budget);
            let covered = pods.iter().filter(|pod| budget.selects(pod)).count();
            state.desired > state.healthy.saturating_sub(covered)
        });
        let migrates = pods.iter().any(|pod| {
            pod.known_operator().is_some_and(|operator| matches!(operator.opens, Opens::Migrates { .. }))
        });
        let is_within = !nodes.is_empty() && nodes.iter().all(|node| within.contains(*node));
        (is_within && !is_kept && !migrates).then_some(Exposed { workload, nodes })
    });
    found.collect()
}

impl Exposed {
    pub fn distinct_nodes(&self) -> usize {
        self.nodes.iter().unique().count()
    }
}
