//! The cluster that a question is asked of: the one that was read, and the nodes of `--add-node`.

use super::lookup;
use crate::{
    cli::WhatIf,
    cluster::Cluster,
    error::Result,
    model::Kind,
    report::WhatIfSummary,
    simulation::{AddedNodes, NodeTemplate},
    source::{ListScope, Source},
};

/// Call it once all else has been read. The second value goes into the report.
pub fn cluster(source: &mut Source, what_if: &WhatIf) -> Result<(Cluster, WhatIfSummary)> {
    let mut counts = AddedNodes::new();
    if !what_if.add_nodes.is_empty() {
        source.require(ListScope::Cluster.of([Kind::Node, Kind::DaemonSet, Kind::CSINode]))?;
        lookup::require_nodes(source)?;
    }
    let real = source.cluster();
    for added in &what_if.add_nodes {
        *counts.entry(NodeTemplate::of(&real, lookup::node(&real, &added.like)?)).or_default() += added.count;
    }
    let mut cluster = real.clone();
    for (template, &count) in &counts {
        for node in template.add_to(&mut cluster, count) {
            cluster.pretended.insert(node);
        }
    }
    let pretended = WhatIfSummary::new(&real, &counts, what_if.autoscaled);
    Ok((cluster, pretended))
}
