//! The page's map of nodes, coloured by what blocks each workload. All that it says of a node holds for that node.

use std::sync::Arc;

use itertools::Itertools;

use super::{Explained, text};
use crate::{
    analysis::explain::Fit,
    cluster::{Cluster, NodeSet},
    model::{Pod, Ref},
    report::html::{Colouring, NodeMap, Shade, Tone},
    scheduler::Group,
    sorting::Ordered,
    words::{self, intended_nodes},
};

pub(super) fn of(report: &Explained) -> Option<NodeMap> {
    let cluster = report.cluster;
    let judged = report
        .found
        .pods
        .iter()
        .filter(|found| found.fit.is_some())
        .into_group_map_by(|found| report.owner_of(&found.pod));
    let bound = cluster
        .pods
        .iter()
        .filter(|pod| pod.is_bound() && !pod.is_finished())
        .into_group_map_by(|pod| report.owner_of(pod));
    let colouring = |owner: Ref| {
        let pods = judged.get(&owner).into_iter().flatten().ordered_by_key(|found| !found.blocks());
        let mut pods = pods.filter_map(|found| Some((&*found.pod, found.fit.as_ref()?))).peekable();
        let title = report.title(&owner);
        let (title, shades) = match pods.peek().copied() {
            None => (title, where_pods_are(cluster, bound.get(&owner).map_or(&[][..], Vec::as_slice))),
            Some(_) if owner.behaviour().runs_on_each_node() => {
                (title, pods.flat_map(|(pod, fit)| of_daemon_pod(cluster, pod, fit)).collect())
            }
            Some((pod, fit)) => (format!("{title}: pod {}", pod.metadata.name), of_pod(cluster, pod, fit)),
        };
        Colouring { title, workload: Some(owner), cluster, shades }
    };
    NodeMap::of(
        "What blocks it on each node",
        "no pod of it is waiting for this node",
        text::worst_first(report).into_iter().map(colouring),
    )
}

/// For a workload that has no pod in search of a node.
fn where_pods_are(cluster: &Cluster, pods: &[&Arc<Pod>]) -> Vec<Shade> {
    let (mut occupied, mut failed) = (NodeSet::default(), NodeSet::default());
    for pod in pods {
        let Some(node) = cluster.node_index.id(&pod.node) else { continue };
        occupied.insert(node);
        if cluster.is_on_failed_node(pod) {
            failed.insert(node);
        }
    }
    let others = cluster.all_nodes().clone().minus(&occupied);
    let healthy = occupied.minus(&failed);
    let shade = |tone, meaning: &str, nodes| Shade { tone, meaning: meaning.into(), nodes };
    vec![
        shade(Tone::Barred(0), "one of its pods is here, and the node is not Ready", failed),
        shade(Tone::Load(1), "one of its pods is here", healthy),
        shade(Tone::Closed, "none of its pods is here", others),
    ]
}

/// Each pod of a DaemonSet is meant for one node, so it says nothing of the others.
fn of_daemon_pod(cluster: &Cluster, pod: &Pod, fit: &Fit) -> Vec<Shade> {
    let meant = fit.groups.iter().filter(|group| !group.reasons.iter().any(intended_nodes::points_elsewhere));
    meant.map(|group| barred(cluster, pod, group, 0)).chain([fitting(pod, fit.feasible.clone())]).collect()
}

fn of_pod(cluster: &Cluster, pod: &Pod, fit: &Fit) -> Vec<Shade> {
    let mut shades = vec![fitting(pod, fit.feasible.clone())];
    shades.extend(barred_nodes(cluster, pod, &fit.groups, !fit.feasible.is_empty()));
    shades
}

fn fitting(pod: &Pod, nodes: NodeSet) -> Shade {
    match pod.spec.scheduling_gates.is_empty() {
        true => Shade { tone: Tone::Fits, meaning: "it fits".into(), nodes },
        false => Shade {
            tone: Tone::Barred(1),
            meaning: "a scheduling gate holds it; without that it would fit".into(),
            nodes,
        },
    }
}

fn barred(cluster: &Cluster, pod: &Pod, group: &Group, rank: usize) -> Shade {
    Shade {
        tone: Tone::Barred(rank),
        meaning: words::group_text(cluster, pod, group),
        nodes: group.nodes.clone(),
    }
}

/// Nodes that the pod was not meant for share a shade only if the same thing rules them out.
fn barred_nodes(cluster: &Cluster, pod: &Pod, groups: &[Group], fits_elsewhere: bool) -> Vec<Shade> {
    let (meant, others) = intended_nodes::split_groups(groups.iter(), fits_elsewhere);
    let by_cause = others.into_iter().into_group_map_by(|group| intended_nodes::ruled_out(&[group]));
    let ruled_out = by_cause.into_iter().ordered_by(|a, b| a.0.cmp(&b.0)).map(|(meaning, groups)| Shade {
        tone: Tone::Closed,
        meaning,
        nodes: groups.iter().fold(NodeSet::default(), |all, group| all.or(&group.nodes)),
    });
    meant
        .into_iter()
        .enumerate()
        .map(|(rank, group)| barred(cluster, pod, group, rank))
        .chain(ruled_out)
        .collect()
}
