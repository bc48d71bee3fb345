//! Karpenter's Balanced policy, which weighs what removing a node saves against what it disrupts.

use super::{consolidation::price_of, pool::Pool};
use crate::{
    cluster::{Autoscaler, Cluster, NodeId, Version},
    model::{NODE_POOL, NodePool, Pod, Requirement, annotation},
    simulation::{RemovalBlocker, UnknownInput, movable_pods},
};

/// The least share of a pool's cost that must be saved for each share of its disruption.
const MIN_SCORE: f64 = 0.5;
/// The release that brought the policy.
const FIRST_MINOR: u32 = 14;

fn is_balanced(pool: &NodePool) -> bool {
    pool.spec.disruption.consolidation_policy == "Balanced"
}

/// An ordinary pod costs 1 to evict. Its deletion cost and its priority move that between 0 and 10.
fn eviction_cost(pod: &Pod) -> f64 {
    let stated =
        pod.metadata.annotations.get(annotation::DELETION_COST).and_then(|cost| cost.parse::<i32>().ok());
    let shift = f64::from(stated.unwrap_or(0)) / f64::from(1 << 27)
        + f64::from(pod.spec.priority()) / f64::from(1 << 25);
    (1.0 + shift).clamp(0.0, 10.0)
}

fn disruption(cluster: &Cluster, node: NodeId) -> f64 {
    1.0 + movable_pods(cluster, node).map(|pod| eviction_cost(pod)).sum::<f64>()
}

/// From the release that has this policy, a node is also empty if evicting its pods costs nothing.
pub(super) fn is_empty(cluster: &Cluster, node: NodeId) -> bool {
    let has_policy = || {
        let mut versions = cluster
            .pods_of_autoscaler(Autoscaler::Karpenter)
            .filter_map(|pod| pod.metadata.labels.get("app.kubernetes.io/version")?.parse::<Version>().ok());
        versions.any(|version| version.minor >= FIRST_MINOR)
            || cluster.node_pools.iter().any(|pool| is_balanced(pool))
    };
    movable_pods(cluster, node).all(|pod| eviction_cost(pod) == 0.0 && has_policy())
}

/// What keeps a node whose pods could go elsewhere, at the price of a replacement if they need one.
pub(super) fn weigh(
    cluster: &Cluster,
    pool: &Pool,
    node: NodeId,
    new_price: f64,
) -> Result<Option<RemovalBlocker>, UnknownInput> {
    if !is_balanced(&pool.object) {
        return Ok(None);
    }
    let all = cluster.node_index.meeting(&Requirement::equals(NODE_POOL, pool.name()));
    let price = |node| price_of(pool, cluster.node(node)).ok_or(UnknownInput::Prices);
    let saved = (price(node)? - new_price) / all.iter().map(price).sum::<Result<f64, _>>()?;
    let disrupted = disruption(cluster, node) / all.iter().map(|node| disruption(cluster, node)).sum::<f64>();
    let [saved_percent, disrupted_percent] = [saved, disrupted].map(|share| (share * 100.0).round() as i64);
    let is_worth_it = saved / disrupted >= MIN_SCORE;
    Ok((!is_worth_it)
        .then_some(RemovalBlocker::TooDisruptive { saved: saved_percent, disrupted: disrupted_percent }))
}
