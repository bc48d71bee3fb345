//! NodeAffinity: the weights of the pod's and the profile's preferred terms that a node matches.

use super::{Subject, share_of_highest};
use crate::cluster::NodeId;

pub fn score(Subject { cluster, pod, profile }: Subject, nodes: &[NodeId]) -> Option<Vec<i64>> {
    let terms: Vec<_> =
        pod.spec.affinity().node_affinity.preferred.iter().chain(&profile.added_affinity.preferred).collect();
    let matched =
        terms.iter().map(|term| (term.weight.into(), cluster.node_index.matching_term(&term.preference)));
    // A preference that no feasible node meets is still reported, as zeroes.
    (!terms.is_empty()).then(|| share_of_highest(nodes, matched).unwrap_or_else(|| vec![0; nodes.len()]))
}
