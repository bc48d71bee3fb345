//! Whether a pod finds a node wherever some other pods land first.

use itertools::Itertools;

use super::Filtered;
use crate::{
    cluster::{Cluster, Counting, NodeId, NodeSet, PodInteractions, pod_total},
    model::{CPU, MEMORY, PODS, Pod},
    sorting::Ordered,
};

/// Any other resource is scarce enough for one pod to use it up.
const SUMMED: [&str; 4] = [PODS, CPU, MEMORY, "ephemeral-storage"];
/// Rounding must not turn a tie into a proof.
const ROUNDING_MARGIN: f64 = 1e-9;

/// A pod that looks for a node at the same time as others.
pub struct Competitor<'a> {
    pod: &'a Pod,
    /// The nodes that it may land on: those that it fits while none of the others is placed.
    pub nodes: NodeSet,
    requests: [i64; SUMMED.len()],
    requests_other_resource: bool,
    competes_only_for_room: bool,
}

impl<'a> Competitor<'a> {
    pub fn of(cluster: &Cluster, pod: &'a Pod) -> Self {
        let total = pod_total(pod, Counting::Requests);
        Self {
            pod,
            nodes: Filtered::run(cluster, pod).feasible,
            requests: SUMMED.map(|resource| if resource == PODS { 1 } else { total.units(resource) }),
            requests_other_resource: total.iter().any(|(resource, _)| !SUMMED.contains(&resource.as_str())),
            competes_only_for_room: PodInteractions::of(cluster, pod).competes_only_for_room(),
        }
    }

    /// Whether the others among `all` are too few and too small to close all its nodes but the `unsure` ones. None of
    /// them may affect it at a distance.
    ///
    /// To close a node, they must use up what it has to spare of one resource. With each resource measured as a share of
    /// what all the nodes have to spare, a node takes at least its smallest share, and a pod gives at most its largest.
    pub fn finds_room_beside(&self, cluster: &Cluster, all: &[Self], unsure: &NodeSet) -> bool {
        let nodes = self.nodes.clone().minus(unsure);
        let rivals = all
            .iter()
            .filter(|other| !std::ptr::eq(*other, self) && other.nodes.overlaps(&nodes))
            .collect_vec();
        if rivals.len() < nodes.len() {
            return true;
        }
        if nodes.is_empty() || !cluster.profile(&self.pod.spec).checks_all_requests() {
            return false;
        }
        let (excluding, filling): (Vec<_>, Vec<_>) =
            rivals.into_iter().partition(|other| self.may_exclude(cluster, other));
        let resources = (0..SUMMED.len()).filter(|at| self.requests[*at] > 0).map(|at| {
            let free = cluster.free(SUMMED[at]);
            let to_close = move |node: NodeId| (free(node) - self.requests[at]) as f64 + 1.0;
            (at, nodes.iter().map(&to_close).sum::<f64>(), to_close)
        });
        let resources = resources.collect_vec();
        let cost = |node| {
            resources.iter().map(|(_, total, to_close)| to_close(node) / total).fold(f64::INFINITY, f64::min)
        };
        let weight = |other: &Self| {
            resources.iter().map(|(at, total, _)| other.requests[*at] as f64 / total).fold(0.0, f64::max)
        };
        // A pod that excludes it closes a node whatever its size, and at worst the roomiest.
        let costs = nodes.iter().map(cost).ordered_by(|a, b| b.total_cmp(a)).skip(excluding.len());
        costs.sum::<f64>() > filling.into_iter().map(weight).sum::<f64>() + ROUNDING_MARGIN
    }

    fn may_exclude(&self, cluster: &Cluster, other: &Self) -> bool {
        (self.requests_other_resource && other.requests_other_resource)
            || (!(self.competes_only_for_room && other.competes_only_for_room)
                && PodInteractions::of(cluster, self.pod).may_exclude(self.pod, other.pod))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{cluster, pod};

    #[test]
    fn a_pod_finds_room_only_if_the_others_cannot_close_every_node() {
        let cluster = cluster("[{kind: Node, metadata: {name: a}}, {kind: Node, metadata: {name: b}}]");
        let apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {}}]}},";
        for (name, cpus, rule, expected) in [
            ("many small ones", &["1", "500m", "500m", "500m", "500m"][..], "", true),
            ("one small one on each node", &["4", "100m", "100m"], "", false),
            ("just too little to close both", &["3", "1", "1"], "", true),
            ("just enough to close both", &["3", "1001m", "1001m"], "", false),
            ("anti-affinity", &["1", "100m", "100m"], apart, false),
        ] {
            let pods = cpus
                .iter()
                .map(|cpu| {
                    pod(&format!(
                        "spec: {{{rule} containers: [{{resources: {{requests: {{cpu: {cpu}}}}}}}]}}"
                    ))
                })
                .collect_vec();
            let all = pods.iter().map(|pod| Competitor::of(&cluster, pod)).collect_vec();
            assert_eq!(all[0].finds_room_beside(&cluster, &all, &NodeSet::default()), expected, "{name}");
        }
    }
}
