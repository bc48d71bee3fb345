//! Strimzi's Drain Cleaner is a webhook that marks an evicted pod, which the operator then restarts.

use super::{Inaction, Intervention, Reaction, was_denied_by};
use crate::{
    admission::{BudgetState, budgets_of, matching::Request, webhooks},
    cluster::Cluster,
    model::{Pod, Text},
};

/// The webhook marks only brokers and ZooKeeper. It is ignored when it fails, so without a backend it marks nothing.
fn is_marked_on_eviction(cluster: &Cluster, pod: &Pod, webhook: &str) -> bool {
    let is_marked = |set: &Text| set.ends_with("-kafka") || set.ends_with("-zookeeper");
    pod.metadata.labels.get("strimzi.io/name").is_some_and(is_marked)
        && webhooks::maybe_called(cluster, &Request::evict(&pod.metadata)).iter().any(|name| *name == webhook)
        && !webhooks::lacks_backend(cluster, webhook)
}

/// Whether the Drain Cleaner denies the eviction. Its mode is an environment variable, which is not read. Without a
/// dry run, a budget that never allows an eviction is taken to show that the webhook lets evictions through.
pub(super) fn denies(cluster: &Cluster, pod: &Pod, webhook: &str) -> bool {
    was_denied_by(cluster, pod, webhook).unwrap_or_else(|| {
        let has_blocking_budget = budgets_of(cluster, pod).any(|budget| {
            let members = BudgetState::of(cluster, budget).expected;
            BudgetState::never_allows(&budget.spec, members)
        });
        is_marked_on_eviction(cluster, pod, webhook) && !has_blocking_budget
    })
}

pub(super) fn react(cluster: &Cluster, pod: &Pod, webhook: &str) -> Reaction {
    is_marked_on_eviction(cluster, pod, webhook).then(|| restarts(cluster, pod))
}

/// No object shows whether a partition would fall below `min.insync.replicas`, so ready peers stand for that.
pub(super) fn restarts(cluster: &Cluster, pod: &Pod) -> Result<Intervention, Inaction> {
    let mut budgets = budgets_of(cluster, pod).map(|budget| BudgetState::of(cluster, budget));
    match cluster.unready_peer(pod) {
        Some(peer) => Err(Inaction::UnreadyMember(peer.metadata.name.clone())),
        None if budgets.any(|state| state.expected < state.desired) => Err(Inaction::MissingMember),
        None => Ok(Intervention::Deletes),
    }
}
