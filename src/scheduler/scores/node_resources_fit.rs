//! NodeResourcesFit: how full the node would be, as the profile's strategy values that.

use super::{Subject, is_scored, percent};
use crate::{
    cluster::{Column, Counting, NodeId, Strategy, pod_total},
    model::ShapePoint,
};

pub fn score(Subject { cluster, pod, profile }: Subject, nodes: &[NodeId]) -> Option<Vec<i64>> {
    let requests = pod_total(pod, Counting::Scoring);
    let resources = profile.scored_resources.iter().filter_map(|(resource, weight)| {
        let (allocatable, held) =
            (cluster.node_index.allocatable(resource), cluster.pod_index.scored(resource));
        let wanted = requests.units(resource);
        is_scored(resource, wanted).then_some(Resource { allocatable, held, wanted, weight: *weight })
    });
    let resources = Vec::from_iter(resources);
    // This runs for each node and each pod, so the strategy is chosen outside the loop.
    Some(match &profile.strategy {
        Strategy::LeastAllocated => {
            means(nodes, &resources, false, |used, whole| Some(percent(whole - used, whole)))
        }
        Strategy::MostAllocated => means(nodes, &resources, false, |used, whole| Some(percent(used, whole))),
        // Under a shape, a resource that scores nothing is left out of the mean.
        Strategy::RequestedToCapacityRatio(shape) => means(nodes, &resources, true, |used, whole| {
            Some(along(shape, percent(used, whole))).filter(|score| *score > 0)
        }),
    })
}

struct Resource<'a> {
    allocatable: Column<'a>,
    held: Column<'a>,
    wanted: i64,
    weight: i64,
}

/// For each node, the weighted mean of its resources' scores: rounded if `rounds`, and else truncated.
#[inline]
fn means(
    nodes: &[NodeId],
    resources: &[Resource],
    rounds: bool,
    score: impl Fn(i64, i64) -> Option<i64>,
) -> Vec<i64> {
    let mut means = vec![0; nodes.len()];
    for (mean, node) in means.iter_mut().zip(nodes) {
        let (mut sum, mut weights) = (0, 0);
        for Resource { allocatable, held, wanted, weight } in resources {
            let whole = allocatable.at(*node);
            if whole > 0
                && let Some(score) = score(held.at(*node).saturating_add(*wanted).max(0).min(whole), whole)
            {
                (sum, weights) = (sum + score * weight, weights + weight);
            }
        }
        *mean = match weights {
            _ if rounds => (sum as f64 / weights.max(1) as f64 + 0.5) as i64,
            // The default profile's, for which a shift does.
            2 => sum >> 1,
            _ => sum / weights.max(1),
        };
    }
    means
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
