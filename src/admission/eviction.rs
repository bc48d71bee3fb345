//! The Eviction API's answer.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{
    BudgetState, budgets_of, selected,
    webhooks::{self, DeadWebhook},
};
use crate::{
    cluster::Cluster,
    model::{Budget, Pod, Ref, Text},
};

/// Why a pod does not leave its node.
#[derive(Clone, Debug)]
pub enum EvictionBlock {
    Budget {
        budget: Arc<Budget>,
        state: BudgetState,
        /// The pods that the budget would have to see ready.
        waits_for: Vec<Ref>,
    },
    SeveralBudgets(Vec<Ref>),
    /// It is still there long after its `deletionTimestamp`.
    Overdue,
    Denied(Denial),
    DeadWebhook(DeadWebhook),
}

impl EvictionBlock {
    /// Names the pods that a budget would have to see ready, Pending ones first. `uncreated` are not in the cluster.
    pub fn with_cause<'a>(
        mut self,
        cluster: &'a Cluster,
        uncreated: impl IntoIterator<Item = &'a Arc<Pod>>,
    ) -> Self {
        if let Self::Budget { budget, waits_for, .. } = &mut self {
            let uncreated = uncreated.into_iter().filter(|pod| budget.selects(pod)).collect_vec();
            let unready = selected(cluster, budget).filter(|pod| pod.is_active() && !pod.is_ready());
            *waits_for = (uncreated.into_iter().chain(unready))
                .sorted_by_key(|pod| (pod.is_bound(), &pod.metadata.name))
                .map(|pod| pod.metadata.reference())
                .collect();
        }
        self
    }
}

/// A webhook's or a policy's refusal of an eviction.
#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    /// The admission plugin.
    pub rule: &'static str,
    /// The webhook's or policy's name.
    pub by: Text,
    pub message: Text,
}

/// Evictions that are asked for at once, before any replacement can turn ready.
#[derive(Default)]
pub struct Evictions<'a> {
    /// Budgets that an operator is counted on to lift.
    released: &'a [Ref],
    budgets: FxHashMap<Ref, BudgetState>,
}

impl<'a> Evictions<'a> {
    pub fn ignoring(released: &'a [Ref]) -> Self {
        Self { released, budgets: FxHashMap::default() }
    }

    /// Counts the pod's budget down if it may go.
    pub fn admit(&mut self, cluster: &Cluster, pod: &Pod) -> Result<(), Box<EvictionBlock>> {
        if let Some(dead) = webhooks::dead_for_subresource(cluster, pod, "eviction") {
            return Err(EvictionBlock::DeadWebhook(dead).into());
        }
        if pod.is_pending() || !pod.is_active() {
            return Ok(());
        }
        let budgets = budgets_of(cluster, pod).map(|budget| (budget.metadata.reference(), budget));
        let budgets = budgets.filter(|(name, _)| !self.released.contains(name)).collect_vec();
        match &budgets[..] {
            [] => Ok(()),
            [(name, budget)] => {
                let state =
                    self.budgets.entry(name.clone()).or_insert_with(|| BudgetState::of(cluster, budget));
                if !state.lets_go(budget, pod) {
                    let (budget, state) = (Arc::clone(budget), state.clone());
                    return Err(EvictionBlock::Budget { budget, state, waits_for: Vec::new() }.into());
                }
                state.healthy -= usize::from(pod.is_ready());
                Ok(())
            }
            _ => {
                Err(EvictionBlock::SeveralBudgets(budgets.into_iter().map(|(name, _)| name).collect()).into())
            }
        }
    }
}
