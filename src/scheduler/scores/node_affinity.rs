//! NodeAffinity: the weights of the preferred terms that a node matches.

use super::{Subject, share_of_highest};
use crate::cluster::NodeId;

pub fn score(Subject { cluster, pod }: Subject, nodes: &[NodeId]) -> Option<Vec<i64>> {
    let terms = &pod.spec.affinity().node_affinity.preferred;
    let matched =
        terms.iter().map(|term| (term.weight.into(), cluster.node_index.matching_term(&term.preference)));
    // A preference that no feasible node meets is still reported, as zeroes.
    (!terms.is_empty()).then(|| share_of_highest(nodes, matched).unwrap_or_else(|| vec![0; nodes.len()]))
}
