//! NodeResourcesFit: how full the node would be, as the profile's strategy values that.

use super::{Subject, is_scored, percent};
use crate::{
    cluster::{Counting, NodeId, Strategy, pod_total},
    model::ShapePoint,
};

pub fn score(Subject { cluster, pod, profile }: Subject, nodes: &[NodeId]) -> Option<Vec<i64>> {
    let requests = pod_total(pod, Counting::Scoring);
    let has_shape = matches!(profile.strategy, Strategy::RequestedToCapacityRatio(_));
    // For each node, the weighted sum of its resources' scores, and the sum of their weights.
    let mut sums = vec![(0, 0); nodes.len()];
    for (resource, weight) in &profile.scored_resources {
        let wanted = requests.units(resource);
        if !is_scored(resource, wanted) {
            continue;
        }
        let (allocatable, held) =
            (cluster.node_index.allocatable(resource), cluster.pod_index.scored(resource));
        for ((sum, weights), node) in sums.iter_mut().zip(nodes) {
            let whole = allocatable.at(*node);
            if whole <= 0 {
                continue;
            }
            let used = held.at(*node).saturating_add(wanted).clamp(0, whole);
            let score = match &profile.strategy {
                Strategy::LeastAllocated => percent(whole - used, whole),
                Strategy::MostAllocated => percent(used, whole),
                Strategy::RequestedToCapacityRatio(shape) => along(shape, percent(used, whole)),
            };
            // Under a shape, a resource that scores nothing is left out of the mean.
            if score > 0 || !has_shape {
                (*sum, *weights) = (*sum + score * weight, *weights + weight);
            }
        }
    }
    let mean = |(sum, weights): (i64, i64)| {
        let rounding = if has_shape { 0.5 } else { 0.0 };
        (sum as f64 / weights.max(1) as f64 + rounding) as i64
    };
    Some(sums.into_iter().map(mean).collect())
}

/// Reads a score off the line through the points, which is flat beyond its ends.
fn along(shape: &[ShapePoint], utilization: i64) -> i64 {
    let point = |at: usize| (i64::from(shape[at].utilization), i64::from(shape[at].score) * 10);
    match shape.iter().position(|point| utilization <= point.utilization.into()) {
        Some(0) => point(0).1,
        Some(at) => {
            let ((left, from), (right, to)) = (point(at - 1), point(at));
            from + (to - from) * (utilization - left) / (right - left)
        }
        None => shape.len().checked_sub(1).map_or(0, |last| point(last).1),
    }
}
