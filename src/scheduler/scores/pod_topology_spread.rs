//! PodTopologySpread: `ScheduleAnyway` constraints, or the profile's for a pod that has none at all.

use std::borrow::Cow;

use itertools::Itertools;

use super::{MAX_SCORE, Subject, percent};
use crate::{
    cluster::{NodeId, Topology},
    model::{HOSTNAME, WhenUnsatisfiable},
    scheduler::filters::{Spread, applied_spread_constraints},
};

/// Nodes without the label form one more domain.
fn domains_among(topology: &Topology, nodes: &[NodeId]) -> usize {
    let mut seen = vec![false; topology.domains() + 1];
    nodes.iter().for_each(|node| seen[topology.domain(*node).map_or(0, |domain| domain + 1)] = true);
    seen.into_iter().filter(|seen| *seen).count()
}

pub fn score(subject: Subject, nodes: &[NodeId]) -> Option<Vec<i64>> {
    let Subject { cluster, pod, profile } = subject;
    let soft = applied_spread_constraints(subject, WhenUnsatisfiable::ScheduleAnyway);
    if soft.is_empty() {
        return None;
    }
    let needs_keys = !pod.spec.topology_spread_constraints.is_empty() || !profile.has_built_in_spread;
    let eligible =
        soft.iter().filter(|_| needs_keys).fold(cluster.all_nodes().clone(), |nodes, (_, constraint)| {
            nodes.and(&cluster.node_index.topology(&constraint.topology_key).labelled)
        });
    let is_everywhere = eligible.len() == cluster.all_nodes().len();
    let ranked: Cow<[NodeId]> = if is_everywhere {
        nodes.into()
    } else {
        nodes.iter().copied().filter(|node| eligible.contains(*node)).collect()
    };

    let mut crowding = vec![0.0; ranked.len()];
    for (_, constraint) in soft {
        let Spread { topology, counts, .. } = Spread::count(subject, constraint, &eligible);
        let domains =
            if constraint.topology_key == HOSTNAME { ranked.len() } else { domains_among(topology, &ranked) };
        let (weight, slack) = (((domains + 2) as f64).ln(), f64::from(constraint.max_skew.max(1) - 1));
        for (sum, node) in crowding.iter_mut().zip(ranked.iter()) {
            if let Some(domain) = topology.domain(*node) {
                *sum += counts[domain] as f64 * weight + slack;
            }
        }
    }
    // Adding a half rounds these sums, none of which is negative, without a library call per node.
    let mut scores = crowding.into_iter().map(|sum| (sum + 0.5) as i64).collect_vec();
    let (lowest, highest) =
        scores.iter().fold((i64::MAX, 0), |(low, high), sum| (low.min(*sum), high.max(*sum)));
    for score in &mut scores {
        *score = if highest == 0 { MAX_SCORE } else { percent(highest + lowest - *score, highest) };
    }
    if is_everywhere {
        return Some(scores);
    }
    let mut scores = scores.into_iter();
    Some(
        nodes
            .iter()
            .map(|node| eligible.contains(*node).then(|| scores.next()).flatten().unwrap_or(0))
            .collect(),
    )
}
