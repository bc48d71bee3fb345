//! How many more nodes a maintenance needs.

use std::{cell::Cell, cmp::Reverse};

use itertools::Itertools;

use super::{Disruption, DrainStep, Pace, Plan, PodOutcome, PodResult, play::play};
use crate::{
    admission::EvictionBlock,
    cluster::{Cluster, NodeGrowth},
    parallel,
    simulation::{
        AddedNodes, Ending, Grown, NodeSupply, Policy, Simulation, with_enough_nodes, with_enough_nodes_while,
    },
    sorting::Ordered,
};

/// Whether a pod that fits no node stays Pending, or may be what an eviction waits for.
pub(super) fn lacks_nodes(step: &DrainStep) -> bool {
    let may_need_node = |result: &PodResult| match &result.outcome {
        PodOutcome::Blocked(EvictionBlock::Budget { waits_for, inaction, .. }) => {
            !waits_for.is_empty() || inaction.is_some()
        }
        outcome => matches!(outcome, PodOutcome::Blocked(_) | PodOutcome::Pending(_)),
    };
    step.results().any(may_need_node)
        && step.results().any(|result| result.outcome.stuck().is_some_and(|stuck| stuck.is_unschedulable()))
}

/// What is left of the effort that all the replays for one count of nodes share.
struct Effort {
    left: Cell<usize>,
    /// What one replay costs at least, if it plays all its steps.
    replay: usize,
}

impl Effort {
    fn to_replay<'a>(cluster: &Cluster, steps: impl IntoIterator<Item = &'a DrainStep>) -> Self {
        Self {
            left: cluster.limits.node_count_effort.into(),
            replay: steps.into_iter().map(|step| step.effort).sum(),
        }
    }

    fn spend(&self, effort: usize) {
        self.left.set(self.left.get().saturating_sub(effort));
    }

    fn allows_replay(&self) -> bool {
        self.left.get() >= self.replay
    }
}

fn effort_of(steps: &[DrainStep]) -> usize {
    steps.iter().map(|step| step.effort + step.search_effort).sum()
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
    let needs = parallel::flat_map(steps.iter_mut().filter(|step| lacks_nodes(step)), |step| {
        let grown = grow_alone(cluster, plan, supply, step)?;
        *step = grown.answer;
        Some((grown.nodes, grown.is_cut_short))
    });
    needs.into_iter().max_by_key(|(nodes, _)| (nodes.values().sum::<usize>(), nodes.clone()))
}

/// How many nodes like the existing ones it takes, where the steps still lack some.
pub(super) fn nodes_needed(cluster: &Cluster, plan: &Plan, steps: &[DrainStep]) -> Option<Count> {
    // Under `--autoscaled`, copies have already stood in wherever a node could come.
    if cluster.node_growth == NodeGrowth::Assumed || !steps.iter().any(lacks_nodes) {
        return None;
    }
    let supply = &NodeSupply::copies(cluster);
    let lacking = steps.iter().filter(|step| lacks_nodes(step));
    let can_replay =
        lacking.clone().map(|step| step.effort).sum::<usize>() <= cluster.limits.node_count_effort / 2;
    match &plan.pace {
        Pace::AtOnce | Pace::Each(_) if !can_replay => {
            let neediest_first = lacking.ordered_by_cached_key(|step| Reverse(pods_in_trouble(step)));
            let mut counts = neediest_first.map(|step| at_least(cluster, plan, supply, step));
            Some((counts.find(|nodes| !nodes.is_empty())?, true))
        }
        Pace::Each(_) => for_every_step(cluster, plan, supply, steps),
        _ => for_whole_plan(cluster, plan, supply, steps),
    }
}

/// The nodes onto which the pods that a step leaves without room can be packed. Only a replay would show them to be enough.
fn at_least(cluster: &Cluster, plan: &Plan, supply: &NodeSupply, step: &DrainStep) -> AddedNodes {
    let alone = Plan { nodes: step.nodes.clone(), pace: Pace::AtOnce, ..plan.clone() };
    let supply = surviving(cluster, &alone, &outside_domain(plan, supply, step));
    let mut simulation = Simulation::with(
        &step.after,
        Policy { first_fit: true, uses_visible_nodes: true, ..Policy::default() },
        Some(&supply),
    );
    for result in step.results() {
        match &result.outcome {
            PodOutcome::Pending(stuck) if stuck.is_unschedulable() => simulation.enqueue([&stuck.pod]),
            PodOutcome::Blocked(EvictionBlock::Budget { waits_for, .. }) if !waits_for.is_empty() => {
                simulation.end(&result.pod, Ending::Evicted);
            }
            _ => {}
        }
    }
    simulation.replace();
    simulation.add_nodes();
    simulation.added_nodes
}

/// Under `--each=LABEL`, a spare with the step's value would be drained along with its other nodes.
fn outside_domain(plan: &Plan, supply: &NodeSupply, step: &DrainStep) -> NodeSupply {
    match (&plan.pace, &step.domain) {
        (Pace::Each(Some(key)), Some(value)) => supply.without_label(key, value),
        _ => supply.clone(),
    }
}

fn for_whole_plan(cluster: &Cluster, plan: &Plan, supply: &NodeSupply, steps: &[DrainStep]) -> Option<Count> {
    let effort = Effort::to_replay(cluster, steps);
    let replay = |larger: &Cluster, supply: &NodeSupply| {
        let (steps, added) = play_with(larger, plan, supply);
        effort.spend(effort_of(&steps));
        (in_trouble(&steps), added)
    };
    let grown = with_enough_nodes_while(cluster, &surviving(cluster, plan, supply), replay, || {
        effort.allows_replay()
    })?;
    (grown.answer < in_trouble(steps)).then_some((grown.nodes, grown.is_cut_short))
}

/// One set of spare nodes for all the steps of `--each`. A spare is lost or drained with the domain that it is in.
fn for_every_step(cluster: &Cluster, plan: &Plan, supply: &NodeSupply, steps: &[DrainStep]) -> Option<Count> {
    let lacking = steps.iter().filter(|step| lacks_nodes(step));
    let lacking = lacking.ordered_by_key(|step| Reverse(pods_in_trouble(step))).collect_vec();
    let effort = Effort::to_replay(cluster, lacking.iter().copied());
    // Each round begins with the step that last lacked nodes, since those before it had enough.
    let first = Cell::new(0);
    let replay_all = |larger: &Cluster, supply: &NodeSupply| {
        let replay = |step: &&DrainStep| {
            let (mut nodes, supply) = (step.nodes.clone(), outside_domain(plan, supply, step));
            if let (Pace::Each(Some(key)), Some(value)) = (&plan.pace, &step.domain) {
                let spares = larger.all_nodes().clone().minus(cluster.all_nodes());
                nodes.extend(
                    spares.iter().filter(|spare| larger.node(*spare).metadata.labels.get(key) == Some(value)),
                );
            }
            let alone = Plan { nodes, pace: Pace::AtOnce, ..plan.clone() };
            let (steps, added) = play_with(larger, &alone, &surviving(larger, &alone, &supply));
            (in_trouble(&steps), added, effort_of(&steps))
        };
        // The nodes of the first step that still lacks some may serve the later steps too.
        let mut troubled = 0;
        let turns = (0..lacking.len()).map(|turn| (first.get() + turn) % lacking.len()).collect_vec();
        for (at, (pods, added, spent)) in
            parallel::map_lazily(turns.into_iter(), |at| (at, replay(&lacking[at])))
        {
            effort.spend(spent);
            troubled += pods;
            if !added.is_empty() {
                first.set(at);
                return (troubled, added);
            }
        }
        (troubled, AddedNodes::new())
    };
    let grown = with_enough_nodes_while(cluster, supply, replay_all, || effort.allows_replay())?;
    (grown.answer < lacking.iter().copied().map(pods_in_trouble).sum())
        .then_some((grown.nodes, grown.is_cut_short))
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

fn in_trouble(steps: &[DrainStep]) -> usize {
    steps.iter().map(pods_in_trouble).sum()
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
