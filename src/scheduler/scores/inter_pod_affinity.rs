//! InterPodAffinity: the pod's preferred terms, and the terms of placed pods that select it.

use itertools::Itertools;

use super::{MAX_SCORE, Subject};
use crate::{
    cluster::{Cluster, IndexedPod, NodeId, Stance, Topology},
    model::Text,
};

/// Per topology key, the sum of the term weights in each domain.
struct DomainWeights<'a> {
    cluster: &'a Cluster,
    by_key: Vec<(&'a Text, &'a Topology, Vec<i64>)>,
}

impl<'a> DomainWeights<'a> {
    fn add(&mut self, key: &'a Text, weight: i32, members: impl Iterator<Item = &'a IndexedPod>) {
        let at = self.by_key.iter().position(|(known, ..)| *known == key).unwrap_or_else(|| {
            let topology = self.cluster.node_index.topology(key);
            self.by_key.push((key, topology, vec![0; topology.domains()]));
            self.by_key.len() - 1
        });
        let (_, topology, weights) = &mut self.by_key[at];
        for domain in members.filter_map(|member| topology.domain(member.node?)) {
            weights[domain] += i64::from(weight);
        }
    }

    fn on(&self, node: NodeId) -> i64 {
        self.by_key.iter().filter_map(|(_, topology, weights)| Some(weights[topology.domain(node)?])).sum()
    }
}

pub fn score(Subject { cluster, pod, profile }: Subject, nodes: &[NodeId]) -> Option<Vec<i64>> {
    let mut pulls = DomainWeights { cluster, by_key: Vec::new() };
    for (stance, term) in pod.spec.affinity().pod_terms() {
        if let Stance::Prefers(weight) = stance {
            pulls.add(&term.topology_key, weight, cluster.selected_by(term, &pod.metadata.namespace));
        }
    }
    if profile.ignores_preferences_of_others && pulls.by_key.is_empty() {
        return None;
    }
    for (held, members) in cluster.pod_index.terms_near(&pod.metadata.labels) {
        let weight = match held.stance {
            Stance::Prefers(weight) => weight,
            Stance::Requires => profile.hard_pod_affinity_weight,
            Stance::Forbids => continue,
        };
        if cluster.term_matches(&held.term, &held.namespace, pod) {
            pulls.add(&held.term.topology_key, weight, members.iter());
        }
    }
    if pulls.by_key.is_empty() {
        return None;
    }
    let sums = nodes.iter().map(|node| pulls.on(*node)).collect_vec();
    let (lowest, highest) = sums.iter().copied().minmax().into_option()?;
    let range = (highest - lowest).max(1) as f64;
    // Dividing first, as the scheduler does, rounds differently from `percent`.
    Some(sums.into_iter().map(|sum| (MAX_SCORE as f64 * ((sum - lowest) as f64 / range)) as i64).collect())
}
