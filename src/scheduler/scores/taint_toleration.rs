//! TaintToleration: the fewer `PreferNoSchedule` taints that the pod does not tolerate, the better.

use super::{MAX_SCORE, Subject, share_of_highest};
use crate::{cluster::NodeId, model::Effect};

pub fn score(Subject { cluster, pod, .. }: Subject, nodes: &[NodeId]) -> Option<Vec<i64>> {
    let untolerated = (cluster.node_index.taints())
        .filter(|(taint, _)| taint.effect == Effect::PreferNoSchedule && !pod.spec.tolerates(taint));
    let shares = share_of_highest(nodes, untolerated.map(|(_, tainted)| (1, tainted)))?;
    Some(shares.into_iter().map(|share| MAX_SCORE - share).collect())
}
