//! The report for people: what is shown, and in which order.

use std::collections::HashSet;

use itertools::Itertools;

use super::ShrinkReport;
use crate::{
    admission::EvictionBlock,
    analysis::shrink::{NodeFinding, RemovalCause},
    cluster::NodeId,
    escape::BREAK,
    findings::{Code, Finding, Mark},
    model::{CPU, MEMORY},
    report::{
        document::{Document, Instruction, OnPage},
        fixes, outage_names, terminal,
    },
    simulation::{RemovalBlocker, RemovalVerdict},
    sorting::Ordered,
    words::{self, count, truncated_list},
};

/// How many removable nodes are named, and how many lines a cause takes, before `-o wide` is needed.
const MAX_NAMES: usize = 4;
const MAX_CAUSE_LINES: usize = 2;

pub(super) fn of(report: &ShrinkReport, warnings: &[&Finding], wide: bool) -> Document {
    if wide {
        return compose(report, warnings, usize::MAX, usize::MAX);
    }
    let sizes = (1..=ShrinkReport::MAX_CAUSES).rev().map(|causes| (causes, causes.div_ceil(2)));
    terminal::first_that_fits(sizes.map(|(causes, fixes)| compose(report, warnings, causes, fixes)))
}

fn compose(report: &ShrinkReport, warnings: &[&Finding], max_causes: usize, max_fixes: usize) -> Document {
    let wide = max_causes == usize::MAX;
    let names = |nodes: &[NodeId]| match nodes.iter().copied().collect() {
        nodes if wide => words::node_names(report.cluster, &nodes, true),
        nodes => words::place_of(report.cluster, &nodes),
    };
    let mut document = Document::default();
    let (mark, headline) = headline(report);
    document.headline(mark, headline);
    let down = warnings.iter().filter(|warning| warning.code == Code::Outage).count();
    if down > 0 {
        document.paragraph(format!("Draining would take down {} for a while.", count(down, "workload")));
    }
    let outlook = outlook(report, wide);
    if !outlook.is_empty() {
        document.paragraph(outlook.join(BREAK.as_str()));
    }
    let (shown, rest) = report.causes.split_at(max_causes.min(report.causes.len()));
    let row = |cause: &RemovalCause| {
        let text = report.blocker(cause).text();
        let lines = text
            .split(BREAK.as_str())
            .take(if wide { usize::MAX } else { MAX_CAUSE_LINES })
            .join(BREAK.as_str());
        [names(&cause.nodes), lines]
    };
    let others = (!rest.is_empty()).then(|| {
        let named: HashSet<_> = shown.iter().flat_map(|cause| &cause.nodes).collect();
        let nodes =
            rest.iter().flat_map(|cause| &cause.nodes).filter(|node| !named.contains(node)).unique().count();
        [
            if nodes == 0 { "the same nodes".into() } else { count(nodes, "more node") },
            count(rest.len(), "other cause"),
        ]
    });
    document.table(["HAS TO STAY", "BECAUSE"], shown.iter().map(row).chain(others));
    let offered = (0..shown.len()).flat_map(|cause| {
        report.fixes_for(cause).filter(move |fix| wide || fix.risk.is_none()).take(if wide {
            usize::MAX
        } else {
            1
        })
    });
    let (brief, long): (Vec<_>, Vec<_>) =
        offered.take(max_fixes).partition(|fix| wide || fix.commands.len() <= fixes::MAX_SHOWN);
    let is_abridged = !rest.is_empty() || !long.is_empty();
    let abridged = long.into_iter().map(|mut fix| {
        fix.summary += &format!(" This is the first of {} commands.", fix.commands.len());
        fix.commands.truncate(1);
        fix.steps.clear();
        fix
    });
    fixes::render(&mut document, brief.into_iter().chain(abridged), wide);
    if wide {
        document.table_with(
            OnPage::Folded("What becomes of each node"),
            ["NODE", "POOL", "VERDICT", "CAUSES"],
            report.found.nodes.iter().map(|one| node_row(report, one)),
        );
    }
    let omits_warnings = render_warnings(&mut document, warnings, max_causes, wide);
    if !wide && (is_abridged || omits_warnings || report.found.together.removable.len() > MAX_NAMES) {
        let question = report.question.iter().map(String::as_str).chain(["-o", "wide"]).collect_vec();
        let step = report.shell.placement(&question).map(|command| Instruction {
            text: "With every node and its causes:".into(),
            commands: vec![command],
        });
        document.steps("To see everything", Vec::from_iter(step));
    }
    document
}

/// Unless `wide`, the outages share one row. Returns whether any warning is only counted.
fn render_warnings(document: &mut Document, warnings: &[&Finding], most: usize, wide: bool) -> bool {
    let (outages, others): (Vec<_>, Vec<_>) =
        warnings.iter().copied().partition(|warning| !wide && warning.code == Code::Outage);
    let down = outage_names(&outages);
    let down = (!down.is_empty()).then(|| format!("down until a new pod is ready: {down} (outage)"));
    let (listed, counted) = others.split_at(most.min(others.len()));
    let listed = listed.iter().map(|warning| format!("{} ({})", warning.message, warning.code));
    let more = (!counted.is_empty()).then(|| format!("and {} more", counted.len()));
    document.table(["WARNINGS"], down.into_iter().chain(listed).chain(more).map(|warning| [warning]));
    !counted.is_empty()
}

fn headline(report: &ShrinkReport) -> (Mark, String) {
    let (removable, all) = (report.found.together.removable.len(), report.found.nodes.len());
    let unknown = report.nodes_with(RemovalVerdict::Unknown).count();
    let [cpu, memory] =
        [CPU, MEMORY].map(|resource| words::roughly(resource, report.freed(resource).milli()));
    let verdict = match (removable, &report.found.nodes[..]) {
        (0, _) if unknown == all => "Whether a node can go is unknown.".into(),
        (0, [one]) if !one.losses.is_empty() => {
            format!("{} cannot go without a loss, but nothing keeps it.", report.cluster.node_name(one.node))
        }
        (0, [one]) => format!("{} stays.", report.cluster.node_name(one.node)),
        (0, _) if unknown > 0 => format!("None of {all} nodes is known to be able to go."),
        (0, _) => format!("None of {all} nodes can go."),
        (_, [one]) => {
            format!(
                "{} can go, which frees {cpu} cpu and {memory} of memory.",
                report.cluster.node_name(one.node)
            )
        }
        _ => format!("{removable} of {all} nodes can go, which frees {cpu} cpu and {memory} of memory."),
    };
    let worst = report.causes.first().filter(|cause| cause.keeps().is_a_setting() && cause.nodes.len() > 1);
    let worst = worst.map(|cause| {
        let what = match cause.keeps() {
            RemovalBlocker::NodeAnnotation(_) | RemovalBlocker::PodAnnotation(..) => "annotation",
            RemovalBlocker::Eviction(_, EvictionBlock::Budget { .. }) => "budget",
            RemovalBlocker::Eviction(_, block) if block.denied_by().is_some() => "policy or webhook",
            keeps if keeps.pod().is_some() => "workload",
            _ => "pool's setting",
        };
        format!(" One {what} keeps {}.", count(cause.nodes.len(), "node"))
    });
    (if removable == 0 { Mark::Doubt } else { Mark::Good }, verdict + &worst.unwrap_or_default())
}

/// A line each for the nodes that go, those that are replaced, and those that are in doubt.
fn outlook(report: &ShrinkReport, wide: bool) -> Vec<String> {
    let (cluster, removable) = (report.cluster, &report.found.together.removable);
    let limit = |few: usize| if wide { usize::MAX } else { few };
    let mut lines = Vec::new();
    if report.found.nodes.len() > 1 && !removable.is_empty() {
        let names = truncated_list(removable.iter().map(|node| cluster.node_name(*node)), limit(MAX_NAMES));
        lines.push(match removable.len() {
            1 => format!("The node that can go is {names}. Its drain was tried in simulation."),
            _ => format!("Cordoned together in simulation, and then drained in this order: {names}."),
        });
    }
    match report.nodes_with(RemovalVerdict::Delete).filter(|one| one.losses.is_empty()).count()
        - removable.len()
    {
        0 => {}
        more if removable.is_empty() => lines.push(format!(
            "The autoscaler would remove {}, whose drain would lose or strand a pod, or leave no node.",
            count(more, "node")
        )),
        1 => lines.push("One other node could go instead, but not in addition.".into()),
        more => lines.push(format!("{more} other nodes could each go instead, but not in addition.")),
    }
    let replaced = report.nodes_with(RemovalVerdict::Replace).filter_map(|one| {
        Some(format!("{} with a {}", cluster.node_name(one.node), one.removal.replacement.as_ref()?))
    });
    let replaced = truncated_list(replaced, limit(2));
    lines.extend(
        (!replaced.is_empty()).then(|| format!("Karpenter would save money by replacing {replaced}.")),
    );
    let doubts = report
        .nodes_with(RemovalVerdict::Unknown)
        .filter_map(|one| Some((one.removal.doubt.as_ref()?, &one.removal.pool)));
    let doubts = doubts.into_group_map().into_iter().map(|(doubt, pools)| {
        let why = words::doubt_among(pools.iter().copied().flatten(), doubt);
        format!("Unknown for {}: {why}.", count(pools.len(), "node"))
    });
    lines.extend(doubts.ordered().take(limit(3)));
    lines
}

fn node_row(report: &ShrinkReport, NodeFinding { node, removal, .. }: &NodeFinding) -> [String; 4] {
    [
        report.cluster.node_name(*node).to_string(),
        removal.pool.as_deref().map_or("-", words::pool_name).into(),
        format!("{:?}", removal.verdict()).to_lowercase(),
        removal.keeps.iter().map(RemovalBlocker::code).unique().join(", "),
    ]
}
