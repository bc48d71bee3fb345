//! Remedies that are applied while a pod still runs: for its eviction, and for its replacement.

use itertools::Itertools;

use super::{
    Action, BlockedPods, FixStep, Loosen,
    harm::Harm,
    propose::{BoundVolumes, propose},
    replicas::more_replicas,
};
use crate::{
    admission::{BudgetState, EvictionBlock, lacks_member},
    cluster::Cluster,
    model::{Budget, Pod, Ref, Updates},
    simulation::Stuck,
};

pub(super) fn for_eviction(cluster: &Cluster, pod: &Pod, block: &EvictionBlock) -> Vec<Vec<FixStep>> {
    match block {
        EvictionBlock::SeveralBudgets(budgets) if budgets.len() == 2 => budgets
            .iter()
            .rev()
            .map(|budget| FixStep::all(budget, [Action::Budget(Loosen::Delete)]))
            .collect(),
        EvictionBlock::Budget { budget, state, waits_for, .. } => {
            for_budget(cluster, pod, budget, state, waits_for)
        }
        _ => Vec::new(),
    }
}

fn for_budget(
    cluster: &Cluster,
    pod: &Pod,
    budget: &Budget,
    state: &BudgetState,
    waits_for: &[Ref],
) -> Vec<Vec<FixStep>> {
    let loosen = |how| FixStep::all(&budget.metadata.reference(), [Action::Budget(how)]);
    // A restart or one more replica would go around the operator just as an edit would.
    if cluster.operator_of_budget(budget).is_some() {
        return Vec::new();
    }
    if !pod.is_ready() {
        return vec![loosen(Loosen::UnhealthyMayGo)];
    }
    // The budget is doing its job: what has to change is the pod that it waits for.
    if !waits_for.is_empty() || lacks_member(cluster, budget) {
        return Vec::new();
    }
    if state.unscalable.is_some() {
        return vec![loosen(Loosen::MinAvailable(state.healthy.saturating_sub(1)))];
    }
    let name = cluster.owner_or_self(&pod.metadata);
    let more =
        (1..=3).find(|more| state.healthy + more > BudgetState::desired(&budget.spec, state.expected + more));
    let scaled = more.and_then(|more| more_replicas(cluster, &name, more));
    [scaled, Some(loosen(Loosen::OneUnavailable))].into_iter().flatten().collect()
}

/// What explain-pending would suggest for the replacement, as far as it can be done while the old pod runs.
pub(super) fn for_stranded(after: &Cluster, stuck: &Stuck) -> Vec<Vec<FixStep>> {
    let Some(blocked) = BlockedPods::of(stuck, 1) else { return Vec::new() };
    let subject = after.owner_or_self(&stuck.pod.metadata);
    let can_prepare = |action: &Action| match action {
        Action::Spec(_) => {
            subject.behaviour().has_replicas()
                && subject.behaviour().updates != Updates::Never
                && action.harm() < Harm::AddsNodes
        }
        _ => matches!(action, Action::SetQuota { .. }),
    };
    let lists = propose(after, &blocked, BoundVolumes::Keep)
        .lists
        .into_iter()
        .filter(|actions| actions.iter().all(can_prepare));
    lists
        .unique_by(|actions| actions.iter().map(Action::kind).collect_vec())
        .map(|actions| FixStep::all(&subject, actions))
        .collect()
}
