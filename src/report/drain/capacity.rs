//! Bars for what the remaining nodes have requested, before and after.

use std::cmp::Reverse;

use itertools::Itertools;

use super::closed;
use crate::{
    analysis::drain::DrainStep,
    cluster::{Cluster, NodeId},
    model::{CPU, MEMORY},
    sorting::Ordered,
};

const CELLS: i64 = 12;

/// In percent of allocatable. A node that is not there yet has nothing requested.
pub(super) fn requested(cluster: &Cluster, resource: &str, node: NodeId) -> i64 {
    if !cluster.all_nodes().contains(node) {
        return 0;
    }
    let used = i128::from(cluster.pod_index.requested(resource).at(node));
    (used * 100).checked_div(cluster.node_index.allocatable(resource).at(node).into()).unwrap_or(0) as i64
}

fn bar((before, after): (i64, i64)) -> String {
    let cells = |percent: i64| (percent.clamp(0, 100) * CELLS + 50) / 100;
    let cell = |at| match at {
        _ if at >= cells(after) => '░',
        _ if at >= cells(before) => '▓',
        _ => '█',
    };
    format!("{} {before:>3}% → {after}%", (0..CELLS).map(cell).join(""))
}

/// The nodes whose cpu or memory changes, the greatest change first.
pub(super) fn rows(before: &Cluster, step: &DrainStep) -> impl Iterator<Item = [String; 3]> {
    let (after, remaining) = (&step.after, step.after.all_nodes().clone().minus(&closed(step)));
    let shares = |node| {
        [CPU, MEMORY].map(|resource| (requested(before, resource, node), requested(after, resource, node)))
    };
    let change =
        |shares: &[(i64, i64); 2]| shares.iter().map(|(before, after)| before.abs_diff(*after)).max();
    let changed =
        remaining.iter().map(|node| (node, shares(node))).filter(|(_, shares)| change(shares) > Some(0));
    changed
        .ordered_by_key(|(_, shares)| Reverse(change(shares)))
        .map(|(node, [cpu, memory])| [after.node_name(node).to_string(), bar(cpu), bar(memory)])
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_bar_tells_what_was_there_from_what_arrives() {
        for (case, shares, expected) in [
            ("fills", (25, 75), "███▓▓▓▓▓▓░░░  25% → 75%"),
            ("empties", (50, 25), "███░░░░░░░░░  50% → 25%"),
            ("overcommitted", (100, 130), "████████████ 100% → 130%"),
        ] {
            assert_eq!(super::bar(shares), expected, "{case}");
        }
    }
}
