//! The text on where a pod would likely land, and why there.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::{
    analysis::explain::{Fit, PodFinding, Verdict},
    cluster::{Cluster, NodeId, NodeSet, Plugin},
    escape::BREAK,
    model::Pod,
    report::document::{Block, Document, OnPage},
    scheduler::{ALWAYS_SCORED, Scores},
    sorting::Ordered,
    words::{self, truncated_list},
};

/// A column's title, and what the plugin rewards.
fn described(plugin: Plugin) -> (&'static str, &'static str) {
    match plugin {
        Plugin::TaintToleration => ("TAINTS", "few untolerated PreferNoSchedule taints"),
        Plugin::NodeAffinity => ("NODE AFFINITY", "preferred node affinity"),
        Plugin::PodTopologySpread => ("SPREAD", "ScheduleAnyway constraints, or the default spread"),
        Plugin::InterPodAffinity => ("POD AFFINITY", "preferred pod affinity and anti-affinity"),
        Plugin::DynamicResources => ("DEVICES", "an early choice in a claim's firstAvailable"),
        Plugin::NodeResourcesFit => ("ROOM", "how full the node would be"),
        Plugin::NodeResourcesBalancedAllocation => ("BALANCE", "cpu and memory used alike"),
        Plugin::ImageLocality => ("IMAGES", "images already pulled"),
        _ => ("OTHER", "another plugin"),
    }
}

/// Says nothing where the scheduler has no choice to make.
pub(super) fn render(
    cluster: &Cluster,
    found: &PodFinding,
    node: Option<NodeId>,
    wide: bool,
    document: &mut Document,
) {
    let is_chosen = matches!(found.verdict, Verdict::Fits | Verdict::Placed);
    let Some(fit) = found.fit.as_ref().filter(|fit| is_chosen && fit.feasible.len() > 1) else { return };
    document.paragraph(likely(cluster, &found.pod, fit));
    let scores = || found.scores(cluster, &fit.feasible);
    match node {
        Some(node) => against_best(cluster, &scores(), node, document),
        None if wide => all_nodes(cluster, &scores(), document),
        None => {}
    }
}

fn likely(cluster: &Cluster, pod: &Pod, fit: &Fit) -> String {
    let names = truncated_list(fit.likely.iter().map(|node| cluster.node_name(node)), 3);
    if names == pod.status.nominated_node_name {
        return format!("It would land on {names}, which the scheduler has nominated.");
    }
    let choice = match fit.likely.len() {
        1 => format!("It would likely land on {names}, which scores best."),
        _ => format!("It would likely land on one of {names}, which tie for the best score."),
    };
    let choice = [choice].into_iter().chain(words::scored_by(cluster, pod)).join(" ");
    if fit.feasible.len() <= ALWAYS_SCORED {
        return choice;
    }
    format!(
        "{choice}{BREAK}Above {ALWAYS_SCORED} nodes the scheduler scores only a sample, so it may pick another."
    )
}

/// One row for the nodes that score alike, the best first.
fn all_nodes(cluster: &Cluster, scores: &Scores, document: &mut Document) {
    let row = |at: usize| {
        [scores.totals[at]]
            .into_iter()
            .chain(scores.by_plugin.iter().map(|(_, column)| column[at]))
            .collect_vec()
    };
    let alike = scores.nodes.iter().enumerate().map(|(at, node)| (Reverse(row(at)), *node)).into_group_map();
    let rows = alike.into_iter().ordered().map(|(Reverse(figures), nodes)| {
        let names = words::node_names(cluster, &NodeSet::from_iter(nodes), true);
        figures.iter().map(i64::to_string).chain([names]).collect()
    });
    let plugins = scores.by_plugin.iter().map(|(plugin, _)| described(*plugin).0);
    let header = ["SCORE"].into_iter().chain(plugins).chain(["NODES"]).collect();
    document.0.push(Block::Table { header, rows: rows.collect(), on_page: OnPage::Unchanged });
}

fn against_best(cluster: &Cluster, scores: &Scores, node: NodeId, document: &mut Document) {
    let Ok(here) = scores.nodes.binary_search(&node) else { return };
    let best =
        (0..scores.nodes.len()).min_by_key(|at| (Reverse(scores.totals[*at]), *at != here)).unwrap_or(here);
    let row = |name: String, column: &[i64], note: String| {
        [name, column[here].to_string(), column[best].to_string(), note]
    };
    let plugins = scores
        .by_plugin
        .iter()
        .map(|(plugin, column)| row(format!("{plugin:?}"), column, described(*plugin).1.into()));
    let total =
        row("total".into(), &scores.totals, format!("the best is {}", cluster.node_name(scores.nodes[best])));
    document.table(["SCORED BY", "HERE", "BEST", "FOR"], plugins.chain([total]));
}
