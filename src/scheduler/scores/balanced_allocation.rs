//! NodeResourcesBalancedAllocation: cpu and memory should fill up alike.

use super::{MAX_SCORE, Subject};
use crate::{
    cluster::{Behaviour, Counting, NodeId, pod_total},
    model::{CPU, MEMORY},
};

pub fn score(Subject { cluster, pod }: Subject, nodes: &[NodeId]) -> Option<Vec<i64>> {
    let requests = pod_total(pod, Counting::Requests);
    let wanted = [CPU, MEMORY].map(|resource| requests.units(resource));
    if wanted == [0, 0] && cluster.version.has(Behaviour::BalanceSkipsBestEffort) {
        return None;
    }
    let [cpu, memory] = [CPU, MEMORY].map(|resource| {
        let (allocatable, used) =
            (cluster.node_index.allocatable(resource), cluster.pod_index.requested(resource));
        move |node, more: i64| {
            let whole = allocatable.at(node);
            (whole > 0).then(|| (used.at(node).saturating_add(more) as f64 / whole as f64).clamp(0.0, 1.0))
        }
    });
    let balance = |node, more: [i64; 2]| match (cpu(node, more[0]), memory(node, more[1])) {
        (Some(cpu), Some(memory)) => ((1.0 - ((cpu - memory) / 2.0).abs()) * MAX_SCORE as f64) as i64,
        _ => MAX_SCORE,
    };
    let (by_change, half) = (cluster.version.has(Behaviour::BalanceScoresChange), MAX_SCORE / 2);
    let score = |node: &NodeId| {
        let after = balance(*node, wanted);
        if by_change { half + (half + after - balance(*node, [0, 0])) / 2 } else { after }
    };
    Some(nodes.iter().map(score).collect())
}
