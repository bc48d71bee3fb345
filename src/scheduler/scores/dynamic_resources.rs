//! DynamicResources: the earlier a node's devices come in a claim's `firstAvailable`, the better.

use super::{Subject, percent};
use crate::{
    cluster::{Behaviour, NodeId},
    scheduler::filters::device_choice_points,
};

pub fn score(Subject { cluster, pod, .. }: Subject, nodes: &[NodeId]) -> Option<Vec<i64>> {
    if !cluster.version.has(Behaviour::DeviceChoiceScored) {
        return None;
    }
    let points = device_choice_points(cluster, pod, nodes)?;
    let highest = *points.iter().max()?;
    Some(points.into_iter().map(|earned| percent(earned, highest)).collect())
}
