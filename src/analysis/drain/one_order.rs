//! Plays one step in a given order of evictions and placements.

use std::sync::{Arc, OnceLock};

use itertools::Itertools;

use super::{
    Disruption, Pace, any_order::Played, batch::Batch, play::pending_pods, worst_order::OrderSearch,
};
use crate::{
    cluster::{Cluster, NodeId},
    model::{Condition, Effect, Node, Object, PODS, Pod, Ref, Taint, UNREACHABLE},
    simulation::{Order, Policy, Rank, Simulation},
    sorting::Ordered,
};

/// Each is a copy of the cluster, so a drain of more nodes keeps them for its first nodes only.
const MAX_HEAD_STARTS: usize = 16;

/// How much of the work of playing an order is done.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Care {
    Full,
    /// Any node that fits will do.
    Unscored,
    /// Pods go where they would, but the step has no causes of waits, no outages and no assumptions.
    VerdictOnly,
}

/// What all the orders of one step start from.
pub(super) struct StepStart<'a> {
    search: &'a OrderSearch<'a>,
    before: &'a Cluster,
    nodes: &'a [NodeId],
    /// With the nodes cordoned, tainted or lost.
    disrupted: Cluster,
    /// The drain after its first node, its second, and so on, with no owner's pods put last. The other threads
    /// wait while one fills this in, so playing a batch must not hand work to them.
    head_starts: OnceLock<Vec<Batch<'a>>>,
}

impl<'a> StepStart<'a> {
    pub fn new(search: &'a OrderSearch<'a>, before: &'a Cluster, nodes: &'a [NodeId]) -> Self {
        let (plan, mut disrupted) = (search.plan, before.clone());
        let taint = plan.wave.as_ref().and_then(|wave| wave.taint.clone()).map(Disruption::Taint);
        for &node in nodes {
            disrupt_node(&mut disrupted, node, taint.as_ref().unwrap_or(&plan.event));
            if plan.removes_nodes {
                close(&mut disrupted, node);
            }
        }
        Self { search, before, nodes, disrupted, head_starts: OnceLock::new() }
    }

    /// With `is_for_proof`, the result has all that `any_order::bounds` needs.
    pub fn play(&self, order: &Order, care: Care, is_for_proof: bool) -> Played {
        let contenders = &self.search.contenders;
        let batch = self.head_start(order, care).unwrap_or_else(|| self.begin(contenders, order, care));
        let played = self.finish(batch, contenders, is_for_proof);
        if played.step.preempted.is_empty() {
            return played;
        }
        // A victim can leave more room than its preemptor takes, and any Pending pod may get that.
        let pending = pending_pods(self.before).cloned();
        let pending = pending.ordered_by_key(|pod| pod.metadata.reference()).collect_vec();
        if pending.len() == contenders.len() {
            played
        } else {
            self.finish(self.begin(&pending, order, care), &pending, is_for_proof)
        }
    }

    fn begin(&self, contenders: &[Arc<Pod>], order: &Order, care: Care) -> Batch<'a> {
        let policy = Policy {
            order: order.clone(),
            skips_scoring: care == Care::Unscored,
            keeps_no_record: care == Care::VerdictOnly,
            uses_visible_nodes: true,
            ..Policy::default()
        };
        let mut simulation = Simulation::with(&self.disrupted, policy, self.search.supply);
        simulation.enqueue_bystanders(contenders);
        Batch::new(self.search.plan, self.before, self.nodes, simulation)
    }

    /// Putting an owner's pods last changes nothing until the drain meets one of them, so those orders share a beginning.
    fn head_start(&self, order: &Order, care: Care) -> Option<Batch<'a>> {
        let Rank::Last(owner) = &order.rank else { return None };
        if care != Care::VerdictOnly || order.evicted_pods_linger || !order.evicted_first.is_empty() {
            return None;
        }
        let head_starts = self.head_starts.get_or_init(|| {
            // No pod has an owner without a name, so this is what `Rank::Last` does with everybody else's pods.
            let nobody_last = Order { rank: Rank::Last(Ref::default()), ..Order::default() };
            let (mut batch, mut kept) = (self.begin(&self.search.contenders, &nobody_last, care), Vec::new());
            while batch.turns_left() > 1 && kept.len() < MAX_HEAD_STARTS {
                batch.take_turn();
                kept.push(batch.clone());
            }
            kept
        });
        let mut batch = head_starts.iter().take_while(|batch| !batch.may_have_met(owner)).last()?.clone();
        batch.simulation.policy.order = order.clone();
        Some(batch)
    }

    fn finish(&self, mut batch: Batch, contenders: &[Arc<Pod>], is_for_proof: bool) -> Played {
        batch.play();
        let replaces = match (&self.search.plan.pace, &self.search.plan.wave) {
            (_, Some(wave)) => Some(wave.replaces),
            (Pace::Rolling { replace, .. }, _) => Some(*replace),
            _ => None,
        };
        // The cluster from before the nodes return is kept only if some pod was short of nodes. Without it, a step
        // that `bounds` cannot settle by counting nodes is tried in other orders.
        let is_tight = batch.simulation.fewest_choices < batch.simulation.ended.len() + contenders.len()
            || !batch.simulation.is_at_rest();
        let while_out =
            (replaces.is_some() && is_for_proof && is_tight).then(|| batch.simulation.cluster.clone());
        replaces.into_iter().for_each(|replaces| batch.bring_back(replaces, self.search.successors));
        Played {
            fewest_choices: batch.simulation.fewest_choices,
            while_out,
            has_nodes_back: replaces.is_some(),
            step: batch.into_step(),
        }
    }
}

/// Leaves the node no room for any pod.
fn close(cluster: &mut Cluster, id: NodeId) {
    let mut node = Node::clone(cluster.node(id));
    node.status.allocatable.remove(PODS);
    cluster.put(Object::Node(node.into()));
}

pub fn disrupt_node(cluster: &mut Cluster, id: NodeId, event: &Disruption) {
    let mut node = Node::clone(cluster.node(id));
    match event {
        Disruption::Drain => node.cordon(),
        Disruption::Taint(taint) => node.taint(taint.clone()),
        Disruption::Outage => {
            node.status.conditions = vec![Condition::ready("Unknown")];
            for effect in [Effect::NoSchedule, Effect::NoExecute] {
                node.taint(Taint::new(UNREACHABLE, effect));
            }
        }
    }
    cluster.put(Object::Node(node.into()));
}
