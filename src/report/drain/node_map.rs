//! The page's map of nodes, coloured by their load before and after.

use itertools::Itertools;

use super::{DrainReport, capacity::requested, closed};
use crate::{
    cluster::{Cluster, NodeSet},
    model::{CPU, MEMORY},
    report::html::{Colouring, NodeMap, Shade, Tone},
};

const LOADS: [(i64, &str); 4] =
    [(0, "under 50%"), (50, "50% to 74%"), (75, "75% to 89%"), (90, "90% or more")];

pub(super) fn of(report: &DrainReport) -> Option<NodeMap> {
    let steps = report.found.steps.iter().filter(|step| !step.is_after_dropped);
    let after = steps.map(|step| (format!("After {}", step.name(report.cluster)), &step.after, closed(step)));
    let moments = after.chain([("Before".to_owned(), report.cluster, NodeSet::default())]);
    let colourings = moments.collect_vec().into_iter().map(|(title, cluster, closed)| Colouring {
        workload: None,
        title,
        cluster,
        shades: shades(cluster, closed),
    });
    NodeMap::of("Load on each node", "not in the cluster then", colourings)
}

fn shades(cluster: &Cluster, closed: NodeSet) -> Vec<Shade> {
    let mut shades = Vec::from_iter(LOADS.iter().enumerate().map(|(level, (_, share))| Shade {
        tone: Tone::Load(level),
        meaning: format!("{share} requested, of cpu or memory, whichever is fuller"),
        nodes: NodeSet::default(),
    }));
    for node in cluster.all_nodes().iter().filter(|node| !closed.contains(*node)) {
        let load = requested(cluster, CPU, node).max(requested(cluster, MEMORY, node));
        shades[LOADS.iter().rposition(|(least, _)| load >= *least).unwrap_or(0)].nodes.insert(node);
    }
    let nodes = closed.and(cluster.all_nodes());
    shades.push(Shade { tone: Tone::Drained, meaning: "under maintenance".into(), nodes });
    shades
}
