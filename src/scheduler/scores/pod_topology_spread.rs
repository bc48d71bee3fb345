//! PodTopologySpread: `ScheduleAnyway` constraints, or the defaults for a pod that has none at all.

use std::borrow::Cow;

use itertools::Itertools;

use super::{MAX_SCORE, Subject, percent};
use crate::{
    cluster::{NodeId, Topology},
    model::{HOSTNAME, LabelSelector, SpreadConstraint, WhenUnsatisfiable, ZONE},
    scheduler::filters::Spread,
};

/// Topology keys with their `maxSkew`.
const DEFAULTS: [(&str, i32); 2] = [(HOSTNAME, 3), (ZONE, 5)];

/// The pods that share all of this one's Services, and its controller.
fn siblings(Subject { cluster, pod }: Subject) -> LabelSelector {
    let owner = cluster.controller_of(&pod.metadata);
    let of_owner = owner
        .filter(|owner| owner.behaviour().has_replicas() && owner.behaviour().child.is_none())
        .and_then(|owner| owner.pod_selector());
    let mut selector = of_owner.unwrap_or_default();
    cluster.services_of(pod).for_each(|service| selector.match_labels.fill_from(&service.spec.selector));
    selector
}

fn defaults(subject: Subject) -> Vec<SpreadConstraint> {
    let selector = siblings(subject);
    let constraint = |(key, max_skew): (&str, i32)| SpreadConstraint {
        topology_key: key.into(),
        max_skew,
        when_unsatisfiable: WhenUnsatisfiable::ScheduleAnyway,
        label_selector: Some(selector.clone()),
        ..SpreadConstraint::default()
    };
    if selector.is_empty() { Vec::new() } else { DEFAULTS.map(constraint).into() }
}

/// Nodes without the label form one more domain.
fn domains_among(topology: &Topology, nodes: &[NodeId]) -> usize {
    let mut seen = vec![false; topology.domains() + 1];
    nodes.iter().for_each(|node| seen[topology.domain(*node).map_or(0, |domain| domain + 1)] = true);
    seen.into_iter().filter(|seen| *seen).count()
}

pub fn score(subject: Subject, nodes: &[NodeId]) -> Option<Vec<i64>> {
    let Subject { cluster, pod } = subject;
    let own = &pod.spec.topology_spread_constraints;
    let defaults = if own.is_empty() { defaults(subject) } else { Vec::new() };
    let is_soft =
        |constraint: &&SpreadConstraint| constraint.when_unsatisfiable == WhenUnsatisfiable::ScheduleAnyway;
    let soft = own.iter().chain(&defaults).filter(is_soft).collect_vec();
    if soft.is_empty() {
        return None;
    }
    // A node must have every key that the pod names itself, but none of the default ones.
    let eligible = own.iter().filter(is_soft).fold(cluster.all_nodes().clone(), |nodes, constraint| {
        nodes.and(&cluster.node_index.topology(&constraint.topology_key).labelled)
    });
    let is_everywhere = eligible.len() == cluster.all_nodes().len();
    let ranked: Cow<[NodeId]> = if is_everywhere {
        nodes.into()
    } else {
        nodes.iter().copied().filter(|node| eligible.contains(*node)).collect()
    };

    let mut crowding = vec![0.0; ranked.len()];
    for constraint in soft {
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
