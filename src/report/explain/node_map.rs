//! The page's map of nodes, coloured by what blocks each workload. All that it says of a node holds for that node.

use itertools::Itertools;

use super::{Explained, text};
use crate::{
    cluster::{Cluster, NodeSet},
    model::{Pod, Ref},
    report::html::{Colouring, NodeMap, Shade, Tone},
    scheduler::Group,
    words::{self, intended_nodes},
};

pub(super) fn of(report: &Explained) -> Option<NodeMap> {
    let cluster = report.cluster;
    let owner_of = |pod: &Pod| cluster.top_owner(&pod.metadata).unwrap_or_else(|| pod.metadata.reference());
    let judged = report
        .found
        .pods
        .iter()
        .filter(|found| found.fit.is_some())
        .into_group_map_by(|found| owner_of(&found.pod));
    let running = cluster
        .pods
        .iter()
        .filter(|pod| pod.is_bound() && !pod.is_finished())
        .into_group_map_by(|pod| owner_of(pod));
    let colouring = |owner: Ref| {
        let pods = judged.get(&owner).into_iter().flatten().sorted_by_key(|found| !found.blocks());
        let mut pods = pods.filter_map(|found| Some((&*found.pod, found.fit.as_ref()?))).peekable();
        let (title, shades) = match pods.peek().copied() {
            None => {
                let nodes: NodeSet = running
                    .get(&owner)
                    .into_iter()
                    .flatten()
                    .filter_map(|pod| cluster.node_index.id(&pod.node))
                    .collect();
                let others = cluster.all_nodes().clone().minus(&nodes);
                let on_failed =
                    running.get(&owner).into_iter().flatten().filter(|pod| cluster.is_on_failed_node(pod));
                let failed: NodeSet = on_failed.filter_map(|pod| cluster.node_index.id(&pod.node)).collect();
                let here = Shade {
                    tone: Tone::Load(1),
                    meaning: "one of its pods is here".into(),
                    nodes: nodes.minus(&failed),
                };
                let failed = Shade {
                    tone: Tone::Barred(0),
                    meaning: "one of its pods is here, and the node is not Ready".into(),
                    nodes: failed,
                };
                (
                    report.title(&owner),
                    vec![
                        failed,
                        here,
                        Shade {
                            tone: Tone::Closed,
                            meaning: "none of its pods is here".into(),
                            nodes: others,
                        },
                    ],
                )
            }
            // Each pod of a DaemonSet is meant for one node.
            Some(_) if owner.behaviour().runs_on_each_node() => {
                let of_pod = pods.flat_map(|(pod, fit)| {
                    let own = fit
                        .groups
                        .iter()
                        .filter(|group| !group.reasons.iter().any(intended_nodes::points_elsewhere));
                    own.map(move |group| barred(cluster, pod, group, 0))
                        .chain([fitting(pod, fit.feasible.clone())])
                });
                (report.title(&owner), of_pod.collect())
            }
            Some((pod, fit)) => {
                let shades = [fitting(pod, fit.feasible.clone())].into_iter().chain(barred_nodes(
                    cluster,
                    pod,
                    &fit.groups,
                    !fit.feasible.is_empty(),
                ));
                (format!("{}: pod {}", report.title(&owner), pod.metadata.name), shades.collect())
            }
        };
        Colouring { title, workload: Some(owner), cluster, shades }
    };
    NodeMap::of(
        "What blocks it on each node",
        "no pod of it is waiting for this node",
        text::worst_first(report).into_iter().map(colouring),
    )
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
    let ruled_out = by_cause.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)).map(|(meaning, groups)| Shade {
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
