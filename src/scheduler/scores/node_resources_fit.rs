//! NodeResourcesFit, as `LeastAllocated`: the share of cpu and memory that would stay free.

use super::{Subject, percent};
use crate::{
    cluster::{Counting, NodeId, pod_total},
    model::{CPU, MEMORY},
};

pub fn score(Subject { cluster, pod }: Subject, nodes: &[NodeId]) -> Option<Vec<i64>> {
    let requests = pod_total(pod, Counting::Scoring);
    let [cpu, memory] = [CPU, MEMORY].map(|resource| {
        let (allocatable, used) =
            (cluster.node_index.allocatable(resource), cluster.pod_index.scored(resource));
        let wanted = requests.units(resource);
        move |node| {
            let whole = allocatable.at(node);
            let free = whole.saturating_sub(used.at(node)).saturating_sub(wanted);
            (whole > 0).then(|| percent(free.max(0).min(whole), whole))
        }
    });
    let mean = |node: &NodeId| match (cpu(*node), memory(*node)) {
        (Some(cpu), Some(memory)) => (cpu + memory) / 2,
        (cpu, memory) => cpu.or(memory).unwrap_or(0),
    };
    Some(nodes.iter().map(mean).collect())
}
