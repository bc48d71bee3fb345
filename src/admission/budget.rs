//! The status of a PodDisruptionBudget, as the disruption controller computes it.

use std::sync::Arc;

use itertools::Itertools;

use crate::{
    cluster::Cluster,
    model::{Budget, BudgetSpec, IntOrPercent, Kind, Pod, Ref, Rounding},
    sorting::Ordered,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BudgetState {
    pub expected: usize,
    pub desired: usize,
    pub healthy: usize,
    /// An owner that is gone or has no scale, for which the budget allows nothing at all.
    pub unscalable: Option<Box<Ref>>,
}

impl BudgetState {
    pub fn of(cluster: &Cluster, budget: &Budget) -> Self {
        let pods = selected(cluster, budget).collect_vec();
        let healthy = pods.iter().filter(|pod| pod.is_ready() && !pod.metadata.is_terminating()).count();
        let BudgetSpec { min_available, max_unavailable, .. } = &budget.spec;
        let expected = match (max_unavailable, min_available) {
            (None, None) => Ok(0),
            (None, Some(IntOrPercent::Int(_))) => Ok(pods.len()),
            _ => scale(cluster, budget, &pods),
        };
        let (expected, unscalable) =
            expected.map_or_else(|owner| (0, Some(owner.into())), |expected| (expected, None));
        Self { expected, desired: Self::desired(&budget.spec, expected), healthy, unscalable }
    }

    /// How many of `expected` pods must stay healthy.
    pub fn desired(spec: &BudgetSpec, expected: usize) -> usize {
        match (&spec.max_unavailable, &spec.min_available) {
            (Some(most), _) => expected.saturating_sub(most.of(expected, Rounding::Up)),
            (None, least) => least.as_ref().map_or(0, |least| least.of(expected, Rounding::Up)),
        }
    }

    /// Whether a budget allows no eviction even with all of `expected` pods healthy.
    pub fn never_allows(spec: &BudgetSpec, expected: usize) -> bool {
        Self::desired(spec, expected) >= expected
    }

    pub fn allowed(&self) -> usize {
        if self.expected == 0 { 0 } else { self.healthy.saturating_sub(self.desired) }
    }

    /// Whether the Eviction API lets a running pod go.
    pub fn lets_go(&self, budget: &Budget, pod: &Pod) -> bool {
        let spares_unready = budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            || (self.desired > 0 && self.healthy >= self.desired);
        self.allowed() > 0 || (!pod.is_ready() && spares_unready)
    }
}

pub fn selected<'a>(cluster: &'a Cluster, budget: &'a Budget) -> impl Iterator<Item = &'a Arc<Pod>> {
    let members = budget
        .spec
        .selector
        .iter()
        .flat_map(|selector| cluster.pod_index.select(&budget.metadata.namespace, selector));
    members.map(|member| &member.pod)
}

/// Whether one of the pods that a budget guards is not ready, or its owner wants one that does not exist.
pub fn lacks_member(cluster: &Cluster, budget: &Budget) -> bool {
    let (state, active) =
        (BudgetState::of(cluster, budget), selected(cluster, budget).filter(|pod| pod.is_active()));
    // A whole number in minAvailable counts finished pods among the expected ones.
    let counts_pods = matches!(budget.spec.min_available, Some(IntOrPercent::Int(_)));
    state.healthy < if counts_pods { active.count() } else { active.count().max(state.expected) }
}

pub fn budgets_of<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Budget>> {
    cluster.budget_index.selecting(pod).into_iter()
}

/// Whether an owner is of a built-in kind that has no replicas to count.
pub fn has_no_scale(owner: &Ref) -> bool {
    owner.known_kind() == Some(Kind::Node)
        || (!owner.is_custom()
            && owner.known_kind().is_some_and(Kind::is_workload)
            && !owner.behaviour().has_replicas())
}

/// The sum of the owners' replicas, or the owner that has none.
fn scale(cluster: &Cluster, budget: &Budget, pods: &[&Arc<Pod>]) -> Result<usize, Ref> {
    let controlled = pods.iter().map(|pod| &pod.metadata).dedup_by(|a, b| a.has_controller_of(b));
    let owners = controlled.filter_map(|metadata| {
        let direct = cluster.controller_of(metadata);
        // The disruption controller looks past a ReplicaSet only for a Deployment, and not for a Rollout.
        let above = direct.and_then(|owner| cluster.controller_of(&owner.metadata));
        match above.filter(|above| above.behaviour().rolls_replica_sets() && !above.kind().is_custom()) {
            Some(above) => Some((above.metadata.reference(), Some(above))),
            None => Some((metadata.controller_ref()?, direct)),
        }
    });
    let (mut sum, mut unknown) = (0, None);
    for (owner, workload) in owners.ordered_by(|a, b| a.0.cmp(&b.0)).dedup_by(|a, b| a.0 == b.0) {
        match (owner.known_kind(), workload) {
            _ if has_no_scale(&owner) => return Err(owner),
            (_, Some(workload)) => sum += workload.replicas(),
            (Some(kind), None) if cluster.coverage.was_listed(kind, &owner.namespace) => return Err(owner),
            _ => unknown = Some(owner),
        }
    }
    // Only the controller can ask an unknown kind for its scale, so its last answer stands.
    let has_failed = budget.status.conditions.iter().any(|condition| condition.reason == "SyncFailed");
    match unknown {
        Some(owner) if has_failed || budget.status.expected_pods <= 0 => Err(owner),
        Some(_) => Ok(budget.status.expected_pods as usize),
        None => Ok(sum),
    }
}
