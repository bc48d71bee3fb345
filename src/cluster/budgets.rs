//! PodDisruptionBudgets by a label that their selector requires.

use std::sync::Arc;

use itertools::Itertools;

use super::multimap::{LabelKey, Multimap};
use crate::{
    model::{Budget, Pod},
    sorting::OrderSlice,
};

#[derive(Clone, Default)]
pub struct BudgetIndex(Multimap<LabelKey, Arc<Budget>>);

/// Each list of keys is enough to find the budget from any pod that it selects.
fn key_choices(budget: &Budget) -> Vec<Vec<LabelKey>> {
    let namespace = &budget.metadata.namespace;
    let required = budget.spec.selector.iter().flat_map(|selector| selector.required_labels());
    let lists = required
        .map(|(label, values)| {
            values.iter().map(|value| LabelKey::of(namespace, Some((label, value)))).collect_vec()
        })
        .collect_vec();
    if lists.is_empty() { vec![vec![LabelKey::of(namespace, None)]] } else { lists }
}

impl BudgetIndex {
    pub(super) fn add(&mut self, budget: &Arc<Budget>) {
        let budgets_under =
            |keys: &Vec<LabelKey>| keys.iter().map(|key| self.0.get(key).len()).sum::<usize>();
        for key in key_choices(budget).into_iter().min_by_key(budgets_under).unwrap_or_default() {
            self.0.push(key, budget.clone());
        }
    }

    pub(super) fn remove(&mut self, budget: &Arc<Budget>) {
        for key in key_choices(budget).into_iter().flatten() {
            self.0.remove(&key, |other| Arc::ptr_eq(other, budget));
        }
    }

    /// The budgets that select a pod, sorted by name.
    pub fn selecting(&self, pod: &Pod) -> Vec<&Arc<Budget>> {
        let labels = pod.metadata.labels.iter().map(Some).chain([None]);
        let near = labels.flat_map(|label| self.0.get(&LabelKey::of(&pod.metadata.namespace, label)));
        let mut budgets = near.filter(|budget| budget.selects(pod)).collect_vec();
        budgets.order_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        budgets.dedup_by(|a, b| Arc::ptr_eq(a, b));
        budgets
    }
}
