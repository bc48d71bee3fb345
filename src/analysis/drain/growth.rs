//! How many more nodes a maintenance needs.

use std::cmp::Reverse;

use itertools::Itertools;
use rayon::prelude::*;

use super::{Disruption, DrainStep, Pace, Plan, PodOutcome, Verdict, play::play};
use crate::{
    cluster::{Cluster, NodeGrowth},
    simulation::{AddedNodes, Grown, NodeSupply, with_enough_nodes},
};

pub(super) fn lacks_nodes(step: &DrainStep) -> bool {
    step.verdict_with_flags() > Verdict::Completes
        && step.results().any(|result| result.outcome.stuck().is_some_and(|stuck| stuck.is_unschedulable()))
}

/// Some nodes, and whether a limit cut their count short.
type Count = (AddedNodes, bool);

/// The nodes that a maintenance counts on. Whoever removes nodes does not want new ones in their place.
pub(super) fn supply(cluster: &Cluster, plan: &Plan) -> Option<NodeSupply> {
    (!plan.removes_nodes).then(|| NodeSupply::counted_on(cluster)).flatten()
}

/// Plays the steps again with the nodes that would come, if those help.
pub(super) fn await_nodes(cluster: &Cluster, plan: &Plan, steps: &mut Vec<DrainStep>) -> Option<Count> {
    let supply = &steps.iter().any(lacks_nodes).then(|| supply(cluster, plan))??;
    if !matches!(plan.pace, Pace::Each(_)) {
        let grown = grow(cluster, plan, supply, steps)?;
        *steps = grown.answer;
        return Some((grown.nodes, grown.is_cut_short));
    }
    // An autoscaler adds nodes for each step as it comes, so the count is that of the neediest.
    let needs = steps.par_iter_mut().filter(|step| lacks_nodes(step)).filter_map(|step| {
        let grown = grow_alone(cluster, plan, supply, step)?;
        *step = grown.answer;
        Some((grown.nodes, grown.is_cut_short))
    });
    needs.max_by_key(|(nodes, _)| (nodes.values().sum::<usize>(), nodes.clone()))
}

/// How many nodes like the existing ones it takes, where the steps still lack some.
pub(super) fn nodes_needed(cluster: &Cluster, plan: &Plan, steps: &[DrainStep]) -> Option<Count> {
    // Under `--autoscaled`, copies have already stood in wherever a node could come.
    if cluster.node_growth == NodeGrowth::Assumed || !steps.iter().any(lacks_nodes) {
        return None;
    }
    let supply = &NodeSupply::copies(cluster);
    match &plan.pace {
        Pace::Each(_) => {
            for_every_step(cluster, plan, supply, steps).map(|grown| (grown.nodes, grown.is_cut_short))
        }
        _ => grow(cluster, plan, supply, steps).map(|grown| (grown.nodes, grown.is_cut_short)),
    }
}

/// One set of spare nodes for all the steps of `--each`. A spare is lost or drained with the domain that it is in.
fn for_every_step(
    cluster: &Cluster,
    plan: &Plan,
    supply: &NodeSupply,
    steps: &[DrainStep],
) -> Option<Grown<usize>> {
    let lacking = steps.iter().filter(|step| lacks_nodes(step));
    let lacking = lacking.sorted_by_key(|step| Reverse(pods_in_trouble(step))).collect_vec();
    let grown = with_enough_nodes(cluster, supply, |larger, supply| {
        let replay = |step: &&DrainStep| {
            let (mut nodes, mut supply) = (step.nodes.clone(), supply.clone());
            if let (Pace::Each(Some(key)), Some(value)) = (&plan.pace, &step.domain) {
                let spares = larger.all_nodes().clone().minus(cluster.all_nodes());
                nodes.extend(
                    spares.iter().filter(|spare| larger.node(*spare).metadata.labels.get(key) == Some(value)),
                );
                supply = supply.without_label(key, value);
            }
            let alone = Plan { nodes, pace: Pace::AtOnce, ..plan.clone() };
            let (steps, added) = play_with(larger, &alone, &surviving(larger, &alone, &supply));
            if added.is_empty() { Ok(steps.iter().map(pods_in_trouble).sum::<usize>()) } else { Err(added) }
        };
        // The nodes of the first step that still lacks some may serve the later steps too.
        let mut in_trouble = 0;
        for batch in lacking.chunks(rayon::current_num_threads()) {
            for result in batch.par_iter().map(replay).collect::<Vec<_>>() {
                match result {
                    Ok(pods) => in_trouble += pods,
                    Err(added) => return (usize::MAX, added),
                }
            }
        }
        (in_trouble, AddedNodes::new())
    });
    grown.filter(|grown| grown.answer < lacking.iter().copied().map(pods_in_trouble).sum())
}

/// One step of `--each`, played again with the nodes that it lacks.
pub(super) fn grow_alone(
    cluster: &Cluster,
    plan: &Plan,
    supply: &NodeSupply,
    step: &DrainStep,
) -> Option<Grown<DrainStep>> {
    let alone = Plan { nodes: step.nodes.clone(), pace: Pace::AtOnce, ..plan.clone() };
    let Grown { mut answer, cluster, nodes, is_cut_short } =
        grow(cluster, &alone, supply, std::slice::from_ref(step))?;
    let mut answer = DrainStep { domain: step.domain.clone(), ..answer.pop()? };
    answer.assumptions.await_nodes(&nodes);
    Some(Grown { answer, cluster, nodes, is_cut_short })
}

/// None if more nodes do not help.
fn grow(
    cluster: &Cluster,
    plan: &Plan,
    supply: &NodeSupply,
    played: &[DrainStep],
) -> Option<Grown<Vec<DrainStep>>> {
    let in_trouble = |steps: &[DrainStep]| steps.iter().map(pods_in_trouble).sum::<usize>();
    let supply = surviving(cluster, plan, supply);
    let grown = with_enough_nodes(cluster, &supply, |larger, supply| play_with(larger, plan, supply));
    grown.filter(|grown| in_trouble(&grown.answer) < in_trouble(played))
}

/// The steps, and the nodes that they took from the supply.
fn play_with(cluster: &Cluster, plan: &Plan, supply: &NodeSupply) -> (Vec<DrainStep>, AddedNodes) {
    let (steps, mut added) = (play(cluster, plan, Some(supply)), AddedNodes::new());
    for (template, count) in steps.iter().flat_map(|step| &step.added_nodes) {
        *added.entry(template.clone()).or_default() += count;
    }
    (steps, added)
}

fn pods_in_trouble(step: &DrainStep) -> usize {
    step.results()
        .filter(|result| matches!(result.outcome, PodOutcome::Pending(_) | PodOutcome::Blocked(_)))
        .count()
}

/// The nodes that can still be had while the plan's nodes are out.
fn surviving(cluster: &Cluster, plan: &Plan, supply: &NodeSupply) -> NodeSupply {
    if plan.event == Disruption::Outage && !matches!(plan.pace, Pace::Rolling { .. }) {
        supply.without_lost_zones(cluster, &plan.nodes.iter().copied().collect())
    } else {
        supply.clone()
    }
}
