//! How many more nodes a maintenance needs.

use itertools::Itertools;
use rayon::prelude::*;

use super::{Disruption, DrainStep, Pace, Plan, PodOutcome, Verdict, play::play};
use crate::{
    cluster::{Cluster, Counting, NodeId, pod_total},
    simulation::{AddedNodes, Ending, Grown, NodeSupply, Policy, Simulation, with_enough_nodes_from},
};

/// From this many stranded pods on, a step is not played again merely to find them.
const MANY_STRANDED: usize = 500;
const MAX_SPARE_PERCENT: usize = 15;

pub(super) fn lacks_nodes(step: &DrainStep) -> bool {
    step.verdict_with_flags() > Verdict::Completes
        && step.results().any(|one| one.outcome.stuck().is_some_and(|stuck| stuck.is_unschedulable()))
}

/// The nodes, and whether a limit cut their count short. With `--autoscaled`, the steps become those played with them.
pub(super) fn nodes_needed(
    cluster: &Cluster,
    plan: &Plan,
    steps: &mut Vec<DrainStep>,
) -> Option<(AddedNodes, bool)> {
    if !steps.iter().any(lacks_nodes) {
        return None;
    }
    let supply = &if plan.autoscaled { NodeSupply::autoscaled(cluster) } else { NodeSupply::copies(cluster) };
    if !matches!(plan.pace, Pace::Each(_)) {
        let guess =
            if let [step] = &steps[..] { packed(cluster, plan, supply, step) } else { AddedNodes::new() };
        let grown = grow(cluster, plan, supply, steps, guess)?;
        if plan.autoscaled {
            *steps = grown.answer;
        }
        return Some((grown.nodes, grown.is_cut_short));
    }
    let lacking = steps.par_iter_mut().filter(|step| lacks_nodes(step));
    let guessed: Vec<_> = lacking.map(|step| (packed(cluster, plan, supply, step), step)).collect();
    // Only the neediest step's count is reported, so of those that were packed only its count is proved.
    let (mut due, others): (Vec<_>, Vec<_>) = guessed.into_iter().partition(|(guess, _)| guess.is_empty());
    due.extend(others.into_iter().max_by_key(|(guess, _)| guess.values().sum::<usize>()));
    let needs = due.into_par_iter().filter_map(|(guess, step)| {
        let grown = grow_alone(cluster, plan, supply, step, guess)?;
        if plan.autoscaled {
            *step = grown.answer;
        }
        Some((grown.nodes, grown.is_cut_short))
    });
    needs.max_by_key(|(nodes, _)| (nodes.values().sum::<usize>(), nodes.clone()))
}

/// `grow` for one step of `--each`.
pub(super) fn grow_alone(
    cluster: &Cluster,
    plan: &Plan,
    supply: &NodeSupply,
    step: &DrainStep,
    guess: AddedNodes,
) -> Option<Grown<DrainStep>> {
    let alone = Plan { nodes: step.nodes.clone(), pace: Pace::AtOnce, ..plan.clone() };
    let Grown { mut answer, cluster, nodes, is_cut_short } =
        grow(cluster, &alone, supply, std::slice::from_ref(step), guess)?;
    Some(Grown {
        answer: DrainStep { domain: step.domain.clone(), ..answer.pop()? },
        cluster,
        nodes,
        is_cut_short,
    })
}

/// None if more nodes do not help.
fn grow(
    cluster: &Cluster,
    plan: &Plan,
    supply: &NodeSupply,
    played: &[DrainStep],
    guess: AddedNodes,
) -> Option<Grown<Vec<DrainStep>>> {
    let troubled = |steps: &[DrainStep]| {
        let outcomes = steps.iter().flat_map(DrainStep::results).map(|one| &one.outcome);
        outcomes.filter(|outcome| matches!(outcome, PodOutcome::Pending(_) | PodOutcome::Blocked(_))).count()
    };
    let supply = surviving(cluster, plan, supply, &plan.nodes);
    let grown = with_enough_nodes_from(cluster, &supply, guess, |larger, supply| {
        let (steps, mut added) = (play(larger, plan, Some(supply)), AddedNodes::new());
        for (template, count) in steps.iter().flat_map(|step| &step.added_nodes) {
            *added.entry(template.clone()).or_default() += count;
        }
        (steps, added)
    });
    grown.filter(|grown| troubled(&grown.answer) < troubled(played))
}

/// The nodes that can still be had while these are out.
fn surviving(cluster: &Cluster, plan: &Plan, supply: &NodeSupply, nodes: &[NodeId]) -> NodeSupply {
    if plan.event == Disruption::Outage && !matches!(plan.pace, Pace::Rolling { .. }) {
        supply.without_lost_zones(cluster, &nodes.iter().copied().collect())
    } else {
        supply.clone()
    }
}

/// The nodes that hold a large step's stranded pods, and those that a budget keeps waiting for them. Else none.
fn packed(cluster: &Cluster, plan: &Plan, supply: &NodeSupply, step: &DrainStep) -> AddedNodes {
    let stuck = step.results().filter_map(|one| one.outcome.stuck()).filter(|stuck| stuck.is_unschedulable());
    let pods = stuck.map(|stuck| &stuck.pod).collect_vec();
    if plan.autoscaled || pods.len() < MANY_STRANDED {
        return AddedNodes::new();
    }
    let supply = surviving(cluster, plan, supply, &step.nodes);
    let mut simulation = Simulation::with(&step.after, Policy::default(), Some(&supply));
    simulation.enqueue(pods.iter().copied());
    for one in step.pods.iter().filter(|one| one.outcome.waits_for_replacement()) {
        simulation.end(&one.pod, Ending::Evicted);
    }
    simulation.replace();
    simulation.add_nodes();
    let mut nodes = simulation.added_nodes;
    // Unlike packing, the scheduler leaves about one pod's room unused on each node, unless the pods are of one size.
    if !pods.iter().map(|pod| pod_total(pod, Counting::Requests)).all_equal() {
        let open = simulation.cluster.all_nodes().len() - step.nodes.len();
        let percent = (100 * open / pods.len()).min(MAX_SPARE_PERCENT);
        nodes.values_mut().for_each(|count| *count += *count * percent / 100);
    }
    nodes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        analysis::drain::{
            simulate,
            tests::{app, cpu},
        },
        model::ZONE,
        testing::cluster,
    };

    #[test]
    fn the_count_for_a_large_shortage_is_enough_and_near_the_plain_one() {
        // Zone z1 has the larger pods.
        let nodes = (0..22).map(|at| {
            let name = format!("n{at:02}");
            let apps = [20, 30 + at % 2 * 20 + at / 2].map(|milli| {
                app(
                    "ReplicaSet",
                    &format!("{name}-{milli}"),
                    &[name.as_str(); 48],
                    &cpu(&format!("{milli}m")),
                )
            });
            format!(
                "- {{kind: Node, metadata: {{name: {name}, labels: {{{ZONE}: z{}}}}}}}\n{}",
                at % 2,
                apps.concat()
            )
        });
        let cluster = cluster(&nodes.collect::<String>());
        let nodes = cluster.all_nodes().iter().collect_vec();
        let each =
            Plan { nodes, event: Disruption::Outage, pace: Pace::Each(Some(ZONE.into())), ..Plan::default() };
        let found = simulate(&cluster, &each);

        let supply = NodeSupply::copies(&cluster);
        let plain = found.steps.iter().map(|step| {
            assert!(!packed(&cluster, &each, &supply, step).is_empty(), "it strands too few pods");
            let grown = grow_alone(&cluster, &each, &supply, step, AddedNodes::new()).unwrap();
            (grown.nodes.values().sum::<usize>(), step)
        });
        let (least, neediest) = plain.max_by_key(|(count, _)| *count).unwrap();
        let count: usize = found.nodes_needed.values().sum();
        assert!(count <= least + least * MAX_SPARE_PERCENT / 100, "{count} for {least}");

        let mut larger = cluster.clone();
        found.nodes_needed.iter().for_each(|(template, count)| drop(template.add_to(&mut larger, *count)));
        let alone = Plan { nodes: neediest.nodes.clone(), pace: Pace::AtOnce, ..each };
        assert_eq!(simulate(&larger, &alone).verdict(), Verdict::Completes);
    }
}
