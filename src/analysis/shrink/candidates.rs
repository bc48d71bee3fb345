//! Holds the answer against the count of unneeded nodes in cluster-autoscaler's status.

use super::NodeFinding;
use crate::{
    admission::EvictionBlock,
    cluster::{Cluster, NodeGroup},
    findings::{Bearing, Code, Finding},
    simulation::RemovalBlocker,
    words::{count, pool_name},
};

/// One entry for each group that was judged whole, and whose count differs.
pub(super) fn differences(cluster: &Cluster, findings: &[NodeFinding]) -> Vec<Finding> {
    // The status knows nothing of what is pretended.
    let is_real = cluster.pretended.is_empty() && !cluster.pods.iter().any(|pod| pod.is_simulated());
    let groups =
        cluster.autoscaler_status().filter(|_| is_real).into_iter().flat_map(|status| status.node_groups);
    groups.filter_map(|group| difference(cluster, findings, &group)).collect()
}

/// A candidate may still wait, or be held by an eviction that the API server refuses.
fn spares_candidate(keeps: &RemovalBlocker) -> bool {
    match keeps {
        RemovalBlocker::Eviction(_, block) => !matches!(block, EvictionBlock::Budget { .. }),
        other => other.is_a_wait(),
    }
}

fn difference(cluster: &Cluster, findings: &[NodeFinding], group: &NodeGroup) -> Option<Finding> {
    let judged = findings.iter().map(|one| &one.removal).filter(|one| one.pool.as_ref() == Some(&group.name));
    let size = cluster.nodes.iter().filter(|node| group.has(node)).count();
    if size == 0 || judged.clone().filter(|one| one.doubt.is_none()).count() < size {
        return None;
    }
    let (ours, its) =
        (judged.filter(|one| one.keeps.iter().all(spares_candidate)).count(), group.candidates()?);
    let (why, bearing) = match its {
        _ if its == ours => return None,
        1.. if its < ours => ("it counts only nodes that can go together", Bearing::Detail),
        _ => (
            "it may have a setting that the cluster does not show, or the pods have just changed",
            Bearing::Caveat,
        ),
    };
    let message = format!(
        "why cluster-autoscaler's status has {} for removal in pool {}, where this answer has {ours}: {why}",
        count(its, "candidate"),
        pool_name(&group.name)
    );
    Some(Finding::not_checked(Code::Autoscaler, message).with_bearing(bearing))
}
