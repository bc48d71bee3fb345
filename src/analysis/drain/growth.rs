//! How many more nodes a maintenance needs, proved by playing it again with them.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::{Disruption, DrainResult, Pace, Plan, PodOutcome, Step, play};
use crate::{
    cluster::{Cluster, NodeId, NodeSet},
    controllers::{self, NodeTemplate},
    model::*,
};

/// A budget lets one pod after another find out that it has no room.
const MAX_ROUNDS: usize = 12;

struct Grown {
    nodes: Vec<(NodeId, usize)>,
    steps: Vec<Step>,
}

pub fn simulate(cluster: &Cluster, plan: &Plan) -> DrainResult {
    let mut steps = play(cluster, plan);
    let total = |nodes: &Vec<(NodeId, usize)>| nodes.iter().map(|(_, count)| count).sum::<usize>();
    let nodes_needed = if matches!(plan.pace, Pace::Each(_)) {
        let needs = steps.par_iter_mut().filter_map(|step| {
            let alone = Plan { nodes: step.nodes.clone(), pace: Pace::AtOnce, ..plan.clone() };
            let mut grown = grow(cluster, &alone, std::slice::from_ref(step))?;
            if plan.autoscaled {
                *step = Step { domain: step.domain.take(), ..grown.steps.pop()? };
            }
            Some(grown.nodes)
        });
        needs.max_by_key(|nodes| (total(nodes), nodes.clone()))
    } else {
        grow(cluster, plan, &steps).map(|grown| {
            if plan.autoscaled {
                steps = grown.steps;
            }
            grown.nodes
        })
    };
    DrainResult {
        steps,
        counted_on_growth: plan.autoscaled && nodes_needed.is_some(),
        nodes_needed: nodes_needed.unwrap_or_default(),
    }
}

/// None if no pod lacks a node, or more nodes do not help.
fn grow(cluster: &Cluster, plan: &Plan, played: &[Step]) -> Option<Grown> {
    let troubled = |steps: &[Step]| {
        steps
            .iter()
            .flat_map(Step::results)
            .filter(|one| matches!(one.outcome, PodOutcome::Pending(_) | PodOutcome::Blocked(_)))
            .count()
    };
    let (mut larger, mut counts, mut model_of) = (cluster.clone(), BTreeMap::new(), BTreeMap::new());
    let (mut latest, mut best, mut fewest) = (None::<Vec<Step>>, None, troubled(played));
    for _ in 0..MAX_ROUNDS {
        let steps = latest.as_deref().unwrap_or(played);
        let Some((step, more)) =
            steps.iter().map(|step| (step, shortfall(plan, step))).find(|(_, more)| !more.is_empty())
        else {
            break;
        };
        for (like, count) in more {
            let real = Some(like).filter(|like| cluster.all_nodes().contains(*like));
            let like = real.or(model_of.get(&like).copied()).unwrap_or(step.nodes[0]);
            let mut template = NodeTemplate::of(cluster, like);
            model_of.extend((0..count).map(|_| (template.add_to(&mut larger), like)));
            *counts.entry(like).or_default() += count;
        }
        let steps = play(&larger, plan);
        if troubled(&steps) < fewest {
            fewest = troubled(&steps);
            best = Some(Grown { nodes: counts.clone().into_iter().collect(), steps: steps.clone() });
        }
        latest = Some(steps);
    }
    best
}

fn shortfall(plan: &Plan, step: &Step) -> Vec<(NodeId, usize)> {
    let Some((cluster, pods)) = &step.shortage else { return Vec::new() };
    let mut cluster = cluster.clone();
    // No node comes up in a zone that is wholly down.
    if plan.event == Disruption::Outage {
        let (zones, lost) =
            (cluster.node_index.topology(ZONE).clone(), step.nodes.iter().copied().collect::<NodeSet>());
        let alive: Vec<_> =
            cluster.all_nodes().clone().minus(&lost).iter().map(|node| zones.domain(node)).collect();
        for node in
            lost.iter().filter(|node| zones.domain(*node).is_some() && !alive.contains(&zones.domain(*node)))
        {
            cluster.delete(&cluster.node(node).metadata.reference());
        }
    }
    controllers::nodes_needed(&cluster, pods).nodes
}
