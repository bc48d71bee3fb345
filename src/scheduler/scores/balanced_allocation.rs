//! NodeResourcesBalancedAllocation: a node's resources should fill up alike.

use itertools::Itertools;

use super::{MAX_SCORE, Subject, is_scored};
use crate::cluster::{Behaviour, Counting, NodeId, pod_total};

pub fn score(Subject { cluster, pod, profile }: Subject, nodes: &[NodeId]) -> Option<Vec<i64>> {
    let requests = pod_total(pod, Counting::Requests);
    let wanted = profile.balanced_resources.iter().map(|resource| (resource, requests.units(resource)));
    if wanted.clone().all(|(_, wanted)| wanted == 0) && cluster.version.has(Behaviour::BalanceSkipsBestEffort)
    {
        return None;
    }
    let columns =
        wanted.filter(|(resource, wanted)| is_scored(resource, *wanted)).map(|(resource, wanted)| {
            (cluster.node_index.allocatable(resource), cluster.pod_index.requested(resource), wanted)
        });
    let (columns, mut shares) = (columns.collect_vec(), Vec::new());
    let mut balance = |node: NodeId, with_pod: bool| {
        let share = |at: usize| {
            let (allocatable, held, wanted) = columns[at];
            let (whole, used) =
                (allocatable.at(node), held.at(node).saturating_add(wanted * i64::from(with_pod)));
            (whole > 0).then(|| (used as f64 / whole as f64).clamp(0.0, 1.0))
        };
        // Nearly every profile balances two resources, and this runs for each node and each pod.
        let deviation = if columns.len() == 2 {
            share(0).zip(share(1)).map_or(0.0, |(first, second)| standard_deviation(&[first, second]))
        } else {
            shares.clear();
            shares.extend((0..columns.len()).filter_map(share));
            standard_deviation(&shares)
        };
        ((1.0 - deviation) * MAX_SCORE as f64) as i64
    };
    let (by_change, half) = (cluster.version.has(Behaviour::BalanceScoresChange), MAX_SCORE / 2);
    let score = |node: &NodeId| {
        let after = balance(*node, true);
        if by_change { half + (half + after - balance(*node, false)) / 2 } else { after }
    };
    Some(nodes.iter().map(score).collect())
}

#[inline]
fn standard_deviation(shares: &[f64]) -> f64 {
    match shares {
        [] | [_] => 0.0,
        // The general formula would round differently from the scheduler.
        [first, second] => ((first - second) / 2.0).abs(),
        _ => {
            let mean = shares.iter().sum::<f64>() / shares.len() as f64;
            (shares.iter().map(|share| (share - mean) * (share - mean)).sum::<f64>() / shares.len() as f64)
                .sqrt()
        }
    }
}
