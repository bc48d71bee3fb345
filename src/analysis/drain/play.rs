//! Splits the maintenance into steps, and plays each in the order that ends worst.

use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::{Disruption, Pace, Plan, PodOutcome, Step, Verdict, batch::Batch, order::Order};
use crate::{
    cluster::{Cluster, NodeId, Stance},
    controllers::{self, NodeTemplate},
    model::*,
    scheduler::{Filtered, Reason, Shape},
};

/// What may go into trying other orders, in nodes looked at. One other order is always tried.
const EFFORT: usize = 20_000_000;
/// The cost of moving a pod, beyond looking at nodes, in the same unit.
const MOVE_COST: usize = 1000;
/// Where every pod had this many nodes to choose from, only the few harshest orders are tried.
const AMPLE_CHOICE: usize = 6;

pub fn play(cluster: &Cluster, plan: &Plan) -> Vec<Step> {
    let player = Player { plan, contenders: contenders(cluster, plan), effort: EFFORT };
    match &plan.pace {
        Pace::AtOnce => vec![player.step(cluster, &plan.nodes)],
        Pace::Each(label) => {
            let batches = alone(cluster, &plan.nodes, label.as_ref());
            let player = Player { effort: EFFORT / batches.len().max(1), ..player };
            let steps = batches
                .into_par_iter()
                .map(|(domain, nodes)| Step { domain, ..player.step(cluster, &nodes) });
            steps.map(|step| if label.is_none() { slimmed(step, cluster) } else { step }).collect()
        }
        Pace::Rolling { batch, surge, .. } => {
            let mut player = Player { effort: EFFORT / plan.nodes.len().div_ceil(*batch).max(1), ..player };
            let mut cluster = cluster.clone();
            let workers = plan
                .nodes
                .iter()
                .filter(|node| !cluster.node(**node).is_control_plane())
                .copied()
                .collect_vec();
            workers
                .iter()
                .cycle()
                .take(*surge)
                .for_each(|like| _ = controllers::add_node_like(&mut cluster, *like));
            let steps = plan.nodes.chunks(*batch).map(|nodes| {
                let step = player.step(&cluster, nodes);
                let before = std::mem::replace(&mut cluster, step.after.clone());
                let unbound = cluster.pod_index.on_node("").iter();
                let is_new = |pod: &Pod| {
                    before
                        .pods
                        .get(&pod.metadata.namespace, &pod.metadata.name)
                        .is_none_or(|was| was.is_bound())
                };
                let contends = |pod: &&Arc<Pod>| {
                    is_new(pod) || player.contenders.iter().any(|known| Arc::ptr_eq(known, pod))
                };
                player.contenders = unbound.filter(contends).cloned().collect();
                step
            });
            steps.collect()
        }
    }
}

/// The batches of `--each`. A node without the label is a batch of its own.
fn alone(cluster: &Cluster, nodes: &[NodeId], label: Option<&Text>) -> Vec<(Option<Text>, Vec<NodeId>)> {
    let value = |node: NodeId| cluster.node(node).metadata.labels.get(label?).cloned();
    let batches = nodes.iter().copied().into_group_map_by(|node| value(*node).ok_or(*node));
    batches.into_iter().sorted().map(|(value, nodes)| (value.ok(), nodes)).collect()
}

/// Lets go of a what-if that nothing will be worded against.
fn slimmed(step: Step, base: &Cluster) -> Step {
    if step.verdict_with_flags() == Verdict::Completes { Step { after: base.clone(), ..step } } else { step }
}

/// The Pending pods that this maintenance could let in. Most are barred by what it does not change.
fn contenders(cluster: &Cluster, plan: &Plan) -> Vec<Arc<Pod>> {
    let nodes_come_back = matches!(plan.pace, Pace::Rolling { .. });
    let may_lift = |pod: &Pod, reason: &Reason| match reason {
        Reason::Skew(_) | Reason::PodAffinity { has_key: true, .. } | Reason::ClaimInUse { .. } => true,
        Reason::PodAntiAffinity { holder: Some(holder), .. }
        | Reason::Repelled(Some((holder, _)))
        | Reason::Port { holder: Some(holder), .. } => {
            holder.metadata.controller().is_none_or(|owner| owner.kind != "DaemonSet")
        }
        Reason::Insufficient(shortage) => {
            let may_preempt =
                cluster.pod_index.lowest_priority().is_some_and(|lowest| lowest < pod.spec.priority());
            !shortage.too_small && (nodes_come_back || may_preempt || pod.spec.tolerates(&Taint::cordon()))
        }
        _ => false,
    };
    let pending = cluster
        .pod_index
        .on_node("")
        .iter()
        .filter(|pod| pod.is_active() && pod.spec.scheduler() == DEFAULT_SCHEDULER);
    let alike = pending.into_group_map_by(|pod| Shape::of(pod)).into_values().collect_vec();
    let hopeful = alike.into_par_iter().filter(|pods| {
        let filtered = Filtered::run(cluster, pods[0]);
        !filtered.feasible.is_empty()
            || filtered
                .groups()
                .iter()
                .any(|group| group.reasons.iter().all(|reason| may_lift(pods[0], reason)))
    });
    let mut pods: Vec<_> = hopeful.flatten().cloned().collect();
    pods.sort_by_cached_key(|pod| {
        (-i64::from(pod.spec.priority()), pod.metadata.creation_timestamp, pod.metadata.reference())
    });
    pods
}

struct Player<'a> {
    plan: &'a Plan,
    contenders: Vec<Arc<Pod>>,
    effort: usize,
}

impl Player<'_> {
    fn step(&self, before: &Cluster, nodes: &[NodeId]) -> Step {
        let mut struck = before.clone();
        nodes.iter().for_each(|node| change_node(&mut struck, *node, |node| strike(node, &self.plan.event)));
        let run = |order: &Order| self.run(order, before, &struck, nodes);
        let (mut worst, slack) = run(&Order::default());
        let leaving = worst
            .results()
            .filter(|one| !matches!(one.outcome, PodOutcome::Stays(_) | PodOutcome::Removed))
            .collect_vec();
        // Each pod can close one node to another, unless it repels it from a whole domain.
        let reaches_far = |pod: &Pod| {
            pod.spec
                .affinity()
                .pod_terms()
                .any(|(stance, term)| !matches!(stance, Stance::Prefers(_)) && term.topology_key != HOSTNAME)
        };
        let is_roomy = slack >= leaving.len() && !leaving.iter().any(|one| reaches_far(&one.pod));
        if is_roomy && worst.verdict_with_flags() != Verdict::Strands {
            return worst;
        }
        let affordable = self.effort / (leaving.len() * (before.all_nodes().len() + MOVE_COST)).max(1);
        let affordable = if slack >= AMPLE_CHOICE { affordable.min(2) } else { affordable };
        let (mut best, mut worst_order) = (worst.verdict_with_flags(), Order::default());
        let mut others = Order::others(&worst).take(if is_roomy { 0 } else { affordable.max(1) });
        let mut has_led_with_stranded = false;
        while worst.verdict_with_flags() < Verdict::Blocked {
            let lead = worst_order.stranded_first(&worst).filter(|_| !has_led_with_stranded);
            has_led_with_stranded |= lead.is_some();
            let Some(order) = lead.or_else(|| others.next()) else { break };
            let (step, _) = run(&order);
            best = best.min(step.verdict_with_flags());
            if step.verdict_with_flags() > worst.verdict_with_flags() {
                (worst, worst_order, has_led_with_stranded) = (step, order, false);
            }
        }
        Step { order_decides: best < worst.verdict_with_flags(), ..worst }
    }

    fn run(&self, order: &Order, before: &Cluster, struck: &Cluster, nodes: &[NodeId]) -> (Step, usize) {
        let mut batch = Batch::play(self.plan, order, before, struck.clone(), nodes, &self.contenders);
        let unscheduled = batch.unscheduled();
        let shortage = (!unscheduled.is_empty()).then(|| (batch.cluster.clone(), unscheduled));
        if let Pace::Rolling { replace, .. } = self.plan.pace {
            batch.resume(|cluster, is_blocked| {
                for &node in nodes {
                    let was = before.node(node);
                    if replace && !is_blocked(&was.metadata.name) {
                        renew(cluster, before, node);
                    } else {
                        cluster.put(Object::Node(was.clone()));
                    }
                }
            });
        }
        let slack = batch.slack;
        let step = batch.into_step(nodes);
        (
            Step { shortage: shortage.filter(|_| step.verdict_with_flags() > Verdict::Completes), ..step },
            slack,
        )
    }
}

fn change_node(cluster: &mut Cluster, id: NodeId, change: impl FnOnce(&mut Node)) {
    let mut node = Node::clone(cluster.node(id));
    change(&mut node);
    cluster.put(Object::Node(node.into()));
}

fn strike(node: &mut Node, event: &Disruption) {
    match event {
        Disruption::Drain => node.cordon(),
        Disruption::Taint(taint) => node.taint(taint.clone()),
        Disruption::Outage => {
            node.status.conditions =
                vec![Condition { r#type: "Ready".into(), status: "Unknown".into(), ..Condition::default() }];
            [Effect::NoSchedule, Effect::NoExecute]
                .into_iter()
                .for_each(|effect| node.taint(Taint::new(UNREACHABLE, effect)));
        }
    }
}

/// A new machine comes in place of an old one, whose local volumes go with it.
fn renew(cluster: &mut Cluster, before: &Cluster, node: NodeId) {
    let mut template = NodeTemplate::of(before, node);
    let left = cluster.pod_index.on_node(before.node_name(node)).to_vec();
    left.iter().for_each(|pod| controllers::remove_pod(cluster, pod));
    cluster.delete(&before.node(node).metadata.reference());
    template.add_to(cluster);
}
