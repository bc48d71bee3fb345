//! A database operator hands the primary's role to a standby when the primary's node is cordoned.

use itertools::Itertools;

use super::{Inaction, Intervention, Reaction, is_open};
use crate::{
    cluster::Cluster,
    model::{Pod, Roles, Taint},
};

pub(super) fn react(cluster: &Cluster, pod: &Pod, roles: &'static Roles, was_cordoned: bool) -> Reaction {
    pod.metadata.labels.get(roles.label).filter(|role| *role == roles.primary)?;
    let peers = cluster.peers(pod).collect_vec();
    let is_elsewhere = |node: &str| {
        let is_doomed = cluster
            .nodes
            .named(node)
            .is_some_and(|node| node.spec.taints.iter().any(Taint::marks_for_removal));
        node != pod.node && is_open(cluster, node) && (roles.is_forceful || !is_doomed)
    };
    let standby = peers.iter().find(|peer| peer.is_ready() && is_elsewhere(&peer.node));
    let switchover = standby.map(|peer| Intervention::SwitchesOver((*peer).clone(), roles));
    let unready = peers.iter().find(|peer| !peer.is_ready());
    let inaction =
        unready.map_or(Inaction::NoStandby, |peer| Inaction::UnreadyMember(peer.metadata.name.clone()));
    if roles.is_forceful {
        let misplaced = peers.iter().find(|peer| peer.is_ready());
        return Some(match () {
            _ if was_cordoned => Err(Inaction::WasCordoned),
            _ if peers.is_empty() && has_one_replica(cluster, pod) => Ok(Intervention::Deletes),
            _ => switchover
                .or(misplaced.map(|peer| Intervention::MovesStandby((*peer).clone())))
                .ok_or(inaction),
        });
    }
    // It does not wait for a member that has no node, since that may never get one.
    let waits = peers.iter().all(|peer| peer.is_bound());
    Some(match peers.iter().find(|peer| peer.node == pod.node) {
        _ if peers.is_empty() => Err(Inaction::Alone),
        _ if waits && unready.is_some() => Err(inaction),
        Some(peer) if waits => Err(Inaction::SharesNode(peer.metadata.name.clone())),
        _ => switchover.ok_or(inaction),
    })
}

/// A standby that was evicted a moment ago has no pod yet, but the primary is not alone.
fn has_one_replica(cluster: &Cluster, pod: &Pod) -> bool {
    cluster.controller_of(&pod.metadata).is_none_or(|set| set.replicas() == 1)
}
