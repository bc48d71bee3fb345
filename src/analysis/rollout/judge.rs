//! Applies workloads one after another, each to the cluster that the others left.

use std::cell::LazyCell;

use super::{Rollout, StuckAt, Verdict, WorkloadResult, headroom, next_rollout, roll::roll};
use std::sync::Arc;

use crate::{
    admission,
    cluster::Cluster,
    model::Kind,
    model::Ref,
    simulation::kueue::Doubt,
    simulation::{
        AddedNodes, AppliedWorkload, Autoscalers, Ending, Input, NodeSupply, Policy, QueuePolicy, Simulation,
        Stage, Stuck, kueue::QueueVerdict, with_enough_nodes,
    },
    sorting::Ordered,
    workloads,
};

/// A manifest is not to blame for a gate that its operator lifts, or for a pod that is unready just now.
pub fn manifest_policy() -> Policy {
    Policy { assumes_gates_lifted: true, assumes_pods_recover: true, ..Policy::default() }
}

pub fn manifest_simulation(cluster: &Cluster, supply: Option<&NodeSupply>) -> Simulation {
    Simulation::with(cluster, manifest_policy(), supply)
}

/// In the input's order.
pub fn apply(cluster: &Cluster, input: &Input) -> Vec<WorkloadResult> {
    let (cluster, applied) = input.split(cluster);
    let supply = NodeSupply::counted_on(&cluster);
    let (mut results, after, _) = apply_all(&cluster, &applied, None);
    look_ahead(&after, &mut results, supply.as_ref());
    let grown = supply.as_ref().filter(|_| results.iter().any(WorkloadResult::blocks)).and_then(|supply| {
        with_enough_nodes(&cluster, supply, |larger, supply| {
            let (results, _, added) = apply_all(larger, &applied, Some(supply));
            (results, added)
        })
    });
    let (answers, nodes, is_cut_short) =
        grown.map(|grown| (grown.answer, grown.nodes, grown.is_cut_short)).unwrap_or_default();
    for (result, with_nodes) in results.iter_mut().zip(answers) {
        match (result.blocks(), with_nodes.blocks()) {
            (true, false) => {
                result.awaited_nodes = nodes.clone();
                result.once_grown = Some((with_nodes.placed, with_nodes.rollout));
            }
            // What still holds it once the nodes have come is the cause, such as a quota or a pool's limit.
            (true, true) if with_nodes.placed > result.placed => {
                let (headroom, awaited_nodes) = (result.headroom.take(), nodes.clone());
                let (before, is_cut_short) = (result.before.clone(), is_cut_short || with_nodes.is_cut_short);
                *result = WorkloadResult { headroom, awaited_nodes, before, is_cut_short, ..with_nodes };
            }
            (false, true) => *result = with_nodes,
            (true, true) => result.is_cut_short |= is_cut_short,
            (false, false) => {}
        }
    }
    let stuck = results.iter_mut().flat_map(|one| one.shortfall.iter_mut().chain(&mut one.rollout.stuck_at));
    let autoscalers = LazyCell::new(|| Autoscalers::of(&cluster));
    stuck.for_each(|at| at.ask(autoscalers.as_ref()));
    results
}

fn apply_all(
    cluster: &Cluster,
    applied: &[AppliedWorkload],
    supply: Option<&NodeSupply>,
) -> (Vec<WorkloadResult>, Cluster, AddedNodes) {
    let (mut cluster, mut added, mut results) = (cluster.clone(), AddedNodes::new(), Vec::new());
    let mut queue = std::collections::VecDeque::from_iter(
        applied.iter().enumerate().ordered_by_key(|(_, one)| one.turn).map(|one| (one, false)),
    );
    while let Some(((at, one), is_retry)) = queue.pop_front() {
        let mut start = manifest_simulation(&cluster, supply);
        start.added_nodes = added.clone();
        let (result, after) = judge(&start, one);
        // Blocked workloads are retried last in their turn. A later one may satisfy their pod affinity or free resources.
        let of_its_turn = queue.iter().take_while(|((_, next), _)| next.turn == one.turn).count();
        if result.blocks() && !is_retry && of_its_turn > 0 {
            queue.insert(of_its_turn, ((at, one), true));
            continue;
        }
        results.push((at, result));
        added = after.added_nodes;
        // A CronJob's or a hook's pods come and go, and keep nobody out for long.
        let has_ended = one.turn.is_hook
            && (one.workload.behaviour().runs_to_completion() || one.workload.kind() == Kind::Pod);
        if !one.workload.behaviour().runs_on_schedule() && !has_ended {
            cluster = after.cluster;
        }
    }
    (results.into_iter().ordered_by_key(|(at, _)| *at).map(|(_, result)| result).collect(), cluster, added)
}

/// How each workload could grow and roll, once the whole input runs.
fn look_ahead(cluster: &Cluster, results: &mut [WorkloadResult], supply: Option<&NodeSupply>) {
    let share = results.len();
    for result in results {
        result.headroom =
            cluster.coverage.sees_placement().then(|| headroom::of(cluster, result, share, supply));
        let is_at_rest = result.shortfall.is_none() && result.rollout.verdict == Verdict::None;
        if is_at_rest && workloads::rolls(&result.applied.workload) && result.replicas > 0 {
            result.next_rollout = Some(next_rollout(cluster, &result.applied, supply));
        }
    }
}

/// What becomes of one workload, and the simulation afterwards.
pub fn judge(start: &Simulation, applied: &AppliedWorkload) -> (WorkloadResult, Simulation) {
    let name = applied.name();
    let rolled = (applied.is_changed && workloads::rolls(&applied.workload)).then(|| roll(start, applied));
    let (rollout, simulation) = match rolled {
        Some((rollout, simulation)) if rollout.verdict != Verdict::Stuck => (rollout, simulation),
        // Would the new pods fit once the old ones are gone?
        rolled => {
            let mut simulation = start.clone();
            simulation.apply(applied);
            let existing = simulation.pods(&name);
            if applied.is_changed {
                existing.iter().for_each(|pod| simulation.remove(pod));
            }
            simulation.settle();
            let peak_pods = existing.len().max(simulation.pods(&name).len());
            (rolled.map_or(Rollout { peak_pods, ..Rollout::default() }, |(rollout, _)| rollout), simulation)
        }
    };
    let (mut queue, replicas) = (simulation.queue_decision(&name).cloned(), simulation.desired_pods(&name));
    let mut stuck = simulation.stuck(&name);
    if stuck.take_if(|stuck| may_get_toleration(&simulation, &name, stuck)).is_some() {
        queue.iter_mut().for_each(|decision| Arc::make_mut(decision).doubt(Doubt::NeedsToleration));
    }
    let running = simulation.current_pods(&name).iter().filter(|pod| !pod.is_pending()).count();
    let victims = simulation.ended.iter().filter(|one| one.ending == Ending::Preempted);
    let pod = admission::admit(&simulation.cluster, simulation.next_pod(&name, None).pod, &[], 0).0;
    // A workload whose pods all exist creates none now, but its headroom and next rollout rest on the same facts.
    let mut assumptions = simulation.assumptions.clone();
    [Stage::Admission, Stage::Scheduling].into_iter().for_each(|stage| assumptions.record_new(stage, &pod));
    assumptions.attribute_to(&applied.workload.metadata, &simulation.cluster);
    let is_cut_short = stuck.is_none() && simulation.is_cut_short(&name);
    let waits = queue.as_ref().is_some_and(|own| own.verdict == QueueVerdict::Waits);
    let shortfall = waits.then(|| once_admitted(&start.cluster, applied)).flatten();
    let result = WorkloadResult {
        assumptions,
        applied: applied.clone(),
        before: start.cluster.clone(),
        replicas,
        placed: running.min(replicas),
        is_cut_short,
        shortfall: shortfall.or_else(|| StuckAt::of(&simulation, stuck.filter(|_| running < replicas))),
        queue,
        rollout,
        next_rollout: None,
        headroom: None,
        preempted: victims.map(|one| one.pod.clone()).collect(),
        policies: admission::policy::of_pod(&simulation.cluster, &pod),
        pod,
        awaited_nodes: AddedNodes::new(),
        once_grown: None,
    };
    (result, simulation)
}

/// For a workload that waits for Kueue: what would keep all its pods from running, however many others had ended.
pub fn once_admitted(cluster: &Cluster, applied: &AppliedWorkload) -> Option<StuckAt> {
    let policy = Policy { queues: QueuePolicy::WaitsAreOver, ..manifest_policy() };
    let mut simulation = Simulation::with(cluster, policy, NodeSupply::counted_on(cluster).as_ref());
    simulation.apply(applied);
    simulation.settle();
    let name = applied.name();
    let none_runs = simulation.current_pods(&name).iter().all(|pod| pod.is_pending());
    StuckAt::of(
        &simulation,
        simulation.stuck(&name).filter(|stuck| {
            none_runs && !stuck.yields_to_fewer_pods() && !may_get_toleration(&simulation, &name, stuck)
        }),
    )
}

/// Whether only a taint is in the way, which a flavor that could not be read may tolerate.
fn may_get_toleration(simulation: &Simulation, workload: &Ref, stuck: &Stuck) -> bool {
    simulation.queue_decision(workload).is_some_and(|decision| decision.lacks_flavors())
        && stuck.is_only_tainted_out()
}
