//! Which nodes a pod was meant for, and which it never could use.

use itertools::Itertools;

use super::truncated_list;
use crate::{
    cluster::{Cluster, NodeSet},
    scheduler::{Group, Reason},
};

/// Whether the pod, or its volume, asks for other nodes.
pub fn points_elsewhere(reason: &Reason) -> bool {
    match reason {
        Reason::Insufficient(shortage) => shortage.allocatable == 0,
        other => matches!(
            other,
            Reason::NodeName(_)
                | Reason::NodeSelector(_)
                | Reason::NodeAffinity(_)
                | Reason::AddedAffinity(_)
                | Reason::VolumeAffinity { .. }
                | Reason::VolumeZone { .. }
        ),
    }
}

fn is_reserved(reason: &Reason) -> bool {
    matches!(reason, Reason::Taint(taint) if !taint.is_passing())
}

fn is_too_small(reason: &Reason) -> bool {
    matches!(reason, Reason::Insufficient(shortage) if shortage.too_small)
}

/// The groups that the pod was meant for, then the others. If it rules out every node, all come first.
pub fn split_groups<'a>(
    groups: impl Iterator<Item = &'a Group> + Clone,
    fits_elsewhere: bool,
) -> (Vec<&'a Group>, Vec<&'a Group>) {
    let is_selected = |group: &Group| !group.reasons.iter().any(points_elsewhere);
    let is_open = |group: &Group| is_selected(group) && !group.reasons.iter().any(is_reserved);
    // A pod that is too large for every open node may well be meant for a reserved one.
    let is_usable = |group: &Group| is_open(group) && !group.reasons.iter().any(is_too_small);
    if fits_elsewhere || groups.clone().any(is_usable) {
        groups.partition(|group| is_open(group))
    } else if groups.clone().any(is_selected) {
        groups.partition(|group| is_selected(group))
    } else {
        (groups.collect(), Vec::new())
    }
}

/// The groups with a node that is not `closed`, led by those that the pod was meant for.
pub fn staying<'a>(groups: &'a [Group], closed: &NodeSet) -> impl Iterator<Item = &'a Group> + use<'a> {
    let (meant, others) = split_groups(groups.iter().filter(|group| !group.nodes.is_within(closed)), false);
    meant.into_iter().chain(others)
}

pub fn is_unmet_everywhere(cluster: &Cluster, reason: &Reason) -> bool {
    matches!(reason, Reason::NodeSelector(wanted) if cluster.node_index.meeting(wanted).is_empty())
}

/// A selector that no node meets, as one group of all nodes. Whatever else bars them is beside the point.
pub fn unmet_everywhere(cluster: &Cluster, groups: &[Group]) -> Option<Group> {
    let reasons = groups
        .first()?
        .reasons
        .iter()
        .filter(|reason| is_unmet_everywhere(cluster, reason))
        .cloned()
        .collect_vec();
    (!reasons.is_empty() && groups.len() > 2).then(|| Group { nodes: cluster.all_nodes().clone(), reasons })
}

/// One line for all the nodes that the pod was not meant for.
pub fn ruled_out(groups: &[&Group]) -> String {
    let bars = groups.iter().filter_map(|group| {
        let reasons = || group.reasons.iter();
        reasons()
            .find(|reason| points_elsewhere(reason))
            .or_else(|| reasons().find(|reason| is_reserved(reason)))
    });
    let bars = bars.map(|reason| match reason {
        Reason::Taint(taint) => format!("taint {taint}"),
        Reason::NodeSelector(wanted) => format!("nodeSelector {wanted}"),
        Reason::Insufficient(shortage) => format!("lack of {}", shortage.resource),
        Reason::VolumeAffinity { claim, .. } | Reason::VolumeZone { claim, .. } => {
            format!("the volume of claim {}", claim.name)
        }
        Reason::NodeName(_) => "nodeName".into(),
        _ => "node affinity".into(),
    });
    format!("ruled out by {}", truncated_list(bars.unique(), 3))
}
