//! The page's map of nodes, coloured by what blocks each workload.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Explained, text};
use crate::{
    cluster::NodeSet,
    report::html::{Colouring, NodeMap, Shade, Tone},
    words::{self, intended_nodes},
};

pub(super) fn of(report: &Explained) -> Option<NodeMap> {
    let cluster = report.cluster;
    let ranks: FxHashMap<_, usize> = text::worst_first(report).into_iter().zip(0..).collect();
    let judged = report.found.pods.iter().filter_map(|found| Some((found, found.fit.as_ref()?)));
    let first_of_each = judged
        .sorted_by_key(|(found, _)| !found.blocks())
        .map(|(found, fit)| (&found.pod, fit))
        .map(|(pod, fit)| {
            (cluster.top_owner(&pod.metadata).unwrap_or_else(|| pod.metadata.reference()), pod, fit)
        })
        .unique_by(|(owner, ..)| owner.clone())
        .sorted_by_key(|(owner, ..)| ranks.get(owner).copied().unwrap_or(usize::MAX))
        .collect_vec();
    let colourings = first_of_each.into_iter().map(|(owner, pod, fit)| {
        let fitting = Shade { tone: Tone::Fits, meaning: "it fits".into(), nodes: fit.feasible.clone() };
        let everywhere = intended_nodes::unmet_everywhere(cluster, &fit.groups);
        let (groups, others) = everywhere.as_ref().map_or_else(
            || intended_nodes::split_groups(fit.groups.iter(), !fit.feasible.is_empty()),
            |all| (vec![all], Vec::new()),
        );
        let nodes = others.iter().fold(NodeSet::default(), |all, group| all.or(&group.nodes));
        let ruled_out = Shade { tone: Tone::Closed, meaning: intended_nodes::ruled_out(&others), nodes };
        let barred = groups.iter().enumerate().map(|(rank, group)| Shade {
            tone: Tone::Barred(rank),
            meaning: words::group_text(cluster, pod, group),
            nodes: group.nodes.clone(),
        });
        let title = format!("{}: pod {}", report.title(&owner), pod.metadata.name);
        Colouring {
            title,
            workload: Some(owner),
            cluster,
            shades: [fitting].into_iter().chain(barred).chain([ruled_out]).collect(),
        }
    });
    NodeMap::of("What blocks it on each node", colourings)
}
