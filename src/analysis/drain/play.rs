//! Splits the maintenance into steps, and plays them.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{
    Disruption, DrainResult, DrainStep, Pace, Plan, PodOutcome, Verdict,
    growth::{self, lacks_nodes},
    worst_order::{Detail, OrderSearch},
};
use crate::{
    cluster::{Cluster, NodeId, NodeSet},
    model::{Pod, Taint, Text},
    parallel, progress,
    scheduler::{Filtered, Reason, Shape},
    simulation::{Autoscalers, NodeSupply, Order},
    sorting::{OrderSlice, Ordered},
};

pub fn simulate(cluster: &Cluster, plan: &Plan) -> DrainResult {
    let mut steps = play(cluster, plan, None);
    let awaited = growth::await_nodes(cluster, plan, &mut steps).unwrap_or_default();
    let (nodes_needed, may_need_more) =
        growth::nodes_needed(cluster, plan, &steps).unwrap_or_else(|| awaited.clone());
    DrainResult { steps, nodes_needed, may_need_more, awaited_nodes: awaited.0 }
}

/// Records for each pod that is stranded for want of a node whether one would come.
pub fn ask_autoscalers(cluster: &Cluster, plan: &Plan, found: &mut DrainResult) {
    let Some(all) = found.steps.iter().any(lacks_nodes).then(|| Autoscalers::of(cluster)).flatten() else {
        return;
    };
    parallel::map(found.steps.iter_mut().filter(|step| lacks_nodes(step)), |step| {
        let lost = if plan.event == Disruption::Outage {
            step.nodes.iter().copied().collect()
        } else {
            NodeSet::default()
        };
        let (autoscalers, mut answers) = (all.without_lost_zones(cluster, &lost), FxHashMap::default());
        for result in step.pods.iter_mut().chain(&mut step.preempted) {
            if let PodOutcome::Pending(stuck) = &mut result.outcome {
                stuck.ask(|pod| {
                    let answer = answers.entry(Shape::of(pod));
                    answer.or_insert_with(|| Arc::new(autoscalers.scale_up(&step.after, pod))).clone()
                });
            }
        }
    });
}

/// Only the steps, without the count of nodes that they lack.
pub fn play(cluster: &Cluster, plan: &Plan, supply: Option<&NodeSupply>) -> Vec<DrainStep> {
    let search = |detail| OrderSearch { supply, ..search(cluster, plan, detail) };
    match &plan.pace {
        Pace::AtOnce => {
            // Whoever counts nodes does not ask whether another order would end better.
            let is_reported = plan.asks_for_better_order() && supply.is_none();
            vec![
                search(if is_reported { Detail::BetterOrders } else { Detail::Destinations })
                    .step(cluster, &plan.nodes),
            ]
        }
        Pace::Each(label) => each(cluster, label.as_ref(), search(Detail::Destinations), |step| {
            // Nothing is reported against the cluster after a step that completes, so its copy is dropped.
            let is_shown = label.is_some() || step.verdict_with_flags() > Verdict::Completes;
            if is_shown { step } else { step.without_after(cluster) }
        }),
        Pace::Rolling { batch, surge, .. } => super::rolling::play(cluster, plan, batch, surge, supply),
    }
}

/// The plan's nodes at once, in the plain order alone. Another order may end worse.
pub fn play_in_one_order(cluster: &Cluster, plan: &Plan) -> DrainStep {
    search(cluster, plan, Detail::Destinations).step_in(cluster, &plan.nodes, Some(&Order::default()))
}

pub(super) fn search<'a>(cluster: &Cluster, plan: &'a Plan, detail: Detail) -> OrderSearch<'a> {
    OrderSearch {
        plan,
        supply: None,
        contenders: contenders(cluster, plan),
        detail,
        effort: cluster.limits.order_search_effort,
        successors: None,
    }
}

/// Plays each node, or each value of a label, alone, and keeps of each step only what `keep` makes of it.
pub fn survey<T: Send>(
    cluster: &Cluster,
    plan: &Plan,
    label: Option<&Text>,
    keep: impl Fn(DrainStep) -> T + Sync,
) -> Vec<T> {
    let supply = growth::supply(cluster, plan);
    each(cluster, label, search(cluster, plan, Detail::Verdict), |step| match &supply {
        Some(supply) if lacks_nodes(&step) => {
            keep(growth::grow_alone(cluster, plan, supply, &step).map_or(step, |grown| grown.answer))
        }
        _ => keep(step),
    })
}

fn each<T: Send>(
    cluster: &Cluster,
    label: Option<&Text>,
    search: OrderSearch,
    keep: impl Fn(DrainStep) -> T + Sync,
) -> Vec<T> {
    let batches = alone(cluster, &search.plan.nodes, label);
    // The steps share one budget. Each still gets enough for all the orders of an ordinary node, so that it is judged as
    // a drain of that node alone is.
    let share =
        (cluster.limits.series_search_effort / batches.len().max(1)).max(cluster.limits.least_search_effort);
    let search = OrderSearch { effort: search.effort.min(share), ..search };
    progress::expect(batches.len());
    parallel::map(batches, |(domain, nodes)| {
        let kept = keep(DrainStep { domain, ..search.step(cluster, &nodes) });
        progress::advance();
        kept
    })
}

/// The batches of `--each`. A node without the label is a batch of its own.
fn alone(cluster: &Cluster, nodes: &[NodeId], label: Option<&Text>) -> Vec<(Option<Text>, Vec<NodeId>)> {
    let value = |node: NodeId| cluster.node(node).metadata.labels.get(label?).cloned();
    let batches = nodes.iter().copied().into_group_map_by(|node| value(*node).ok_or(*node));
    batches.into_iter().ordered().map(|(value, nodes)| (value.ok(), nodes)).collect()
}

/// The pods that some scheduler is trying to place.
pub(super) fn pending_pods(cluster: &Cluster) -> impl Iterator<Item = &Arc<Pod>> {
    let unbound = cluster.pod_index.on_node("").iter();
    unbound.filter(|pod| pod.is_active() && cluster.has_scheduler(pod.spec.scheduler()))
}

/// The Pending pods that this maintenance could let in, unless it leads to a preemption. Most are barred by what it does not change.
pub(super) fn contenders(cluster: &Cluster, plan: &Plan) -> Vec<Arc<Pod>> {
    let nodes_come_back = matches!(plan.pace, Pace::Rolling { .. }) || plan.wave.is_some();
    let may_lift = |pod: &Pod, reason: &Reason| match reason {
        Reason::Skew(_) | Reason::PodAffinity { has_key: true, .. } | Reason::ClaimInUse { .. } => true,
        Reason::PodAntiAffinity { holder: Some(holder), .. }
        | Reason::Repelled(Some((holder, _)))
        | Reason::Port { holder: Some(holder), .. } => !holder.owner_behaviour().runs_on_each_node(),
        Reason::Insufficient(shortage) => {
            let may_preempt =
                cluster.pod_index.lowest_priority().is_some_and(|lowest| lowest < pod.spec.priority());
            !shortage.too_small && (nodes_come_back || may_preempt || pod.spec.tolerates(&Taint::cordon()))
        }
        _ => false,
    };
    let alike = pending_pods(cluster).into_group_map_by(|pod| Shape::of(pod)).into_values().collect_vec();
    let is_hopeful = |pods: &Vec<&Arc<Pod>>| {
        if !cluster.limits.uses_shortcuts {
            return true;
        }
        let filtered = Filtered::run(cluster, pods[0]);
        !filtered.feasible.is_empty()
            || filtered
                .groups()
                .iter()
                .any(|group| group.reasons.iter().all(|reason| may_lift(pods[0], reason)))
    };
    let hopeful = parallel::flat_map(alike, |pods| if is_hopeful(&pods) { pods } else { Vec::new() });
    let mut pods = hopeful.into_iter().cloned().collect_vec();
    pods.order_by_cached_key(|pod| pod.metadata.reference());
    pods
}
