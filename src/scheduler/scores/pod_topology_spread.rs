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
fn domains_among(topology: &Topology, nodes: &[NodeId], has_unlabelled: bool) -> usize {
    let mut seen = vec![false; topology.domains() + 1];
    let (mut count, most) = (0, topology.domains() + usize::from(has_unlabelled));
    for node in nodes {
        count += usize::from(!std::mem::replace(
            &mut seen[topology.domain(*node).map_or(0, |domain| domain + 1)],
            true,
        ));
        if count == most {
            break;
        }
    }
    count
}

pub fn score(subject: Subject, nodes: &[NodeId]) -> Option<Vec<i64>> {
    let Subject { cluster, pod, profile } = subject;
    let soft = applied_spread_constraints(subject, WhenUnsatisfiable::ScheduleAnyway);
    if soft.is_empty() {
        return None;
    }
    let needs_keys = !pod.spec.topology_spread_constraints.is_empty() || !profile.has_built_in_spread;
    let eligible = soft.iter().filter(|_| needs_keys).fold(cluster.all_nodes().clone(), |nodes, applied| {
        nodes.and(&cluster.node_index.topology(&applied.constraint.topology_key).labelled)
    });
    let is_everywhere = eligible.len() == cluster.all_nodes().len();
    let ranked: Cow<[NodeId]> = if is_everywhere {
        nodes.into()
    } else {
        nodes.iter().copied().filter(|node| eligible.contains(*node)).collect()
    };

    let mut crowding = vec![0.0; ranked.len()];
    for applied in soft {
        let constraint = applied.constraint;
        let Spread { topology, counts, .. } = Spread::count(subject, applied, &eligible);
        let domains = if constraint.topology_key == HOSTNAME {
            ranked.len()
        } else {
            domains_among(topology, &ranked, !cluster.all_nodes().is_within(&topology.labelled))
        };
        let (weight, slack) = (((domains + 2) as f64).ln(), f64::from(constraint.max_skew.max(1) - 1));
        for (sum, node) in crowding.iter_mut().zip(ranked.iter()) {
            if let Some(count) = topology.domain(*node).and_then(|domain| counts.get(domain)) {
                *sum += *count as f64 * weight + slack;
            }
        }
    }
    let (mut scores, mut lowest, mut highest) = (vec![0; ranked.len()], i64::MAX, 0);
    for (score, sum) in scores.iter_mut().zip(&crowding) {
        // Adding a half rounds these sums, none of which is negative, without a library call per node.
        *score = (sum + 0.5) as i64;
        (lowest, highest) = (lowest.min(*score), highest.max(*score));
    }
    // The sums are few and small, so each is scaled once.
    let scaled = |sum| if highest == 0 { MAX_SCORE } else { percent(highest + lowest - sum, highest) };
    let by_sum = (lowest..=highest).take(ranked.len()).map(scaled).collect_vec();
    for score in &mut scores {
        *score = by_sum.get((*score - lowest) as usize).copied().unwrap_or_else(|| scaled(*score));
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
