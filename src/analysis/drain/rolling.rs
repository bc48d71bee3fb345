//! `--rolling`: one pool after another, each in batches and with spare nodes of its own.

use itertools::Itertools;

use super::{Disruption, DrainStep, Plan, PodOutcome, Series, Verdict, disrupt_node};
use crate::{
    cluster::{Cluster, NodeId},
    model::{IntOrPercent, Rounding, Text, ZONE},
    progress,
    simulation::{Assumptions, NodeSupply},
};

/// In a longer upgrade, a step with nothing to tell does not keep the cluster that it leaves.
const MAX_KEPT_STEPS: usize = 100;

/// Keeps the order of the nodes within each group, and orders the groups by their first nodes.
pub fn grouped_by<K: Eq + std::hash::Hash + Clone>(
    nodes: &[NodeId],
    key: impl Fn(NodeId) -> K,
) -> Vec<(K, Vec<NodeId>)> {
    let mut groups = nodes.iter().copied().into_group_map_by(|node| key(*node));
    nodes.iter().filter_map(|node| groups.remove_entry(&key(*node))).collect()
}

pub fn by_zone(cluster: &Cluster, nodes: &[NodeId]) -> Vec<Vec<NodeId>> {
    let zone = |node| -> Option<&Text> { cluster.node(node).metadata.labels.get(ZONE) };
    grouped_by(nodes, zone).into_iter().map(|(_, nodes)| nodes).collect()
}

/// The ways in which a cloud may place a pool's spare nodes, each as the nodes that they copy. It deals them evenly
/// over the pool's zones, and may begin with any.
pub fn spare_placements(cluster: &Cluster, pool: &[NodeId], spares: usize) -> Vec<Vec<NodeId>> {
    let models = by_zone(cluster, pool).into_iter().map(|zone| zone[0]).collect_vec();
    let ways = if spares.is_multiple_of(models.len()) { 1 } else { models.len() };
    (0..ways).map(|first| models.iter().copied().cycle().skip(first).take(spares).collect()).collect()
}

pub(super) fn play(
    start: &Cluster,
    plan: &Plan,
    batch: &IntOrPercent,
    surge: &IntOrPercent,
    supply: Option<&NodeSupply>,
) -> Vec<DrainStep> {
    let pools =
        grouped_by(&plan.nodes, |node| (start.node(node).is_control_plane(), start.node(node).pool()));
    let size = |pool: &[NodeId]| batch.of(pool.len(), Rounding::Up).max(1);
    let count: usize = pools.iter().map(|(_, pool)| pool.len().div_ceil(size(pool))).sum();
    let is_long = count > MAX_KEPT_STEPS && plan.event == Disruption::Drain;
    let (mut series, mut all) = (Series::new(start, plan), Vec::new());
    for ((is_control_plane, _), pool) in pools {
        let spares = if is_control_plane { 0 } else { surge.of(pool.len(), Rounding::Up) };
        let with_spares = |models: Vec<NodeId>| {
            let mut series = series.clone();
            let spares = series.add_spares(&models);
            progress::expect(pool.len().div_ceil(size(&pool)));
            let mut shared = Assumptions::default();
            let steps = pool.chunks(size(&pool)).map(|nodes| {
                let mut step = series.worst(plan, nodes, supply);
                if is_long {
                    shared.merge(&std::mem::take(&mut step.assumptions));
                }
                series.advance(&step);
                progress::advance();
                if !is_long || step.is_eventful() {
                    return step;
                }
                let step = step.without_after(start);
                series.cluster.pod_index.compact();
                step
            });
            let mut steps = steps.collect_vec();
            // Most steps rest on the same workloads, so in a long series the first keeps one record for all.
            if is_long && let Some(first) = steps.first_mut() {
                first.assumptions = shared;
            }
            // The next pool cannot move pods to them.
            spares.iter().for_each(|spare| disrupt_node(&mut series.cluster, *spare, &Disruption::Drain));
            (steps, series)
        };
        let played = spare_placements(start, &pool, spares).into_iter().map(with_spares);
        if let Some((steps, after)) = played.min_by_key(|(steps, _)| std::cmp::Reverse(badness(steps))) {
            all.extend(steps);
            series = after;
        }
    }
    all
}

fn badness(steps: &[DrainStep]) -> (Option<Verdict>, usize) {
    let results = steps.iter().flat_map(DrainStep::results);
    (
        steps.iter().map(DrainStep::verdict_with_flags).max(),
        results.filter(|result| matches!(result.outcome, PodOutcome::Waits(..))).count(),
    )
}
