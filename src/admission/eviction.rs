//! The Eviction API's answer.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{
    BudgetState, Inaction, budgets_of,
    matching::Request,
    policy, selected,
    webhooks::{self, DeadWebhook},
};
use crate::{
    cluster::{Cluster, EvictionDenial},
    model::{Budget, Pod, Ref, Text},
    sorting::Ordered,
};

/// Why a pod does not leave its node.
#[derive(Clone, Debug)]
pub enum EvictionBlock {
    Budget {
        budget: Arc<Budget>,
        state: BudgetState,
        /// The pods that the budget would have to see ready.
        waits_for: Vec<Ref>,
        /// Why the operator that could open the budget does not.
        inaction: Option<Inaction>,
    },
    /// An operator's webhook denies it.
    Operator(Inaction),
    SeveralBudgets(Vec<Ref>),
    /// It is still there long after its `deletionTimestamp`.
    Overdue,
    /// A dry run was denied.
    Denied(EvictionDenial),
    Policy(Box<policy::Denial>),
    DeadWebhook(Box<DeadWebhook>),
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
                .ordered_by_key(|pod| (pod.is_bound(), &pod.metadata.name))
                .map(|pod| pod.metadata.reference())
                .collect();
        }
        self
    }

    pub fn inaction(&self) -> Option<&Inaction> {
        match self {
            Self::Budget { inaction, .. } => inaction.as_ref(),
            Self::Operator(inaction) => Some(inaction),
            _ => None,
        }
    }

    /// The webhook or policy that denies the eviction.
    pub fn denied_by(&self) -> Option<&Text> {
        match self {
            Self::Denied(denial) => Some(&denial.by),
            Self::Policy(denial) => Some(&denial.policy),
            _ => None,
        }
    }
}

/// The denials of a pod's eviction by webhooks and policies. A dry run's answer replaces the evaluation of policies.
pub fn eviction_denials(cluster: &Cluster, pod: &Pod) -> Vec<EvictionBlock> {
    match cluster.eviction_answers.get(&pod.metadata.reference()) {
        Some(answer) => answer.iter().cloned().map(EvictionBlock::Denied).collect(),
        None => {
            let denials = policy::of_eviction(cluster, pod).denials.into_iter();
            denials.map(|denial| EvictionBlock::Policy(denial.into())).collect()
        }
    }
}

/// The blocks that the user counts on an operator to lift.
#[derive(Clone, Debug, Default)]
pub struct Released {
    pub budgets: Vec<Ref>,
    /// Webhooks and admission policies, by name.
    pub admission: Vec<Text>,
}

/// Evictions that are asked for at once, before any replacement can turn ready.
#[derive(Default)]
pub struct Evictions {
    released: Released,
    budgets: FxHashMap<Ref, BudgetState>,
}

impl Evictions {
    pub fn ignoring(released: &Released) -> Self {
        Self { released: released.clone(), budgets: FxHashMap::default() }
    }

    pub(super) fn is_released(&self, webhook_or_policy: &str) -> bool {
        self.released.admission.iter().any(|name| name == webhook_or_policy)
    }

    /// Forgets the budgets' counts, which an operator has changed.
    pub fn recount(&mut self) {
        self.budgets.clear();
    }

    /// Asks the webhooks and policies. A denial by the webhook `simulated` is skipped: its operator's rules decide.
    pub(super) fn pass_admission(
        &self,
        cluster: &Cluster,
        pod: &Pod,
        simulated: Option<&str>,
    ) -> Result<(), Box<EvictionBlock>> {
        if let Some(dead) = webhooks::dead(cluster, &Request::evict(&pod.metadata)) {
            return Err(EvictionBlock::DeadWebhook(dead.into()).into());
        }
        let is_passed = |name: &Text| self.is_released(name) || simulated == Some(name);
        let mut denials = eviction_denials(cluster, pod).into_iter();
        denials
            .find(|denial| !denial.denied_by().is_some_and(is_passed))
            .map_or(Ok(()), |denial| Err(denial.into()))
    }

    /// Counts the pod's budget down if it may go. No operator steps in.
    pub fn admit(&mut self, cluster: &Cluster, pod: &Pod) -> Result<(), Box<EvictionBlock>> {
        self.pass_admission(cluster, pod, None)?;
        if pod.is_pending() || !pod.is_active() {
            return Ok(());
        }
        let budgets = budgets_of(cluster, pod).map(|budget| (budget.metadata.reference(), budget));
        let budgets = budgets.filter(|(name, _)| !self.released.budgets.contains(name)).collect_vec();
        match &budgets[..] {
            [] => Ok(()),
            [(name, budget)] => {
                let state =
                    self.budgets.entry(name.clone()).or_insert_with(|| BudgetState::of(cluster, budget));
                if !state.lets_go(budget, pod) {
                    let (budget, state) = (Arc::clone(budget), state.clone());
                    return Err(EvictionBlock::Budget {
                        budget,
                        state,
                        waits_for: Vec::new(),
                        inaction: None,
                    }
                    .into());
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
