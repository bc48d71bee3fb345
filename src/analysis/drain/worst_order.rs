//! Plays one step in several orders of evictions and placements, and keeps the one that ends worst.

use std::{collections::BTreeSet, sync::Arc};

use itertools::Itertools;

use super::{Disruption, DrainStep, Pace, Plan, PodOutcome, Verdict, batch::Batch};
use crate::{
    cluster::{Cluster, NodeId, pod_request},
    model::{CPU, Condition, Effect, MEMORY, Node, Object, PODS, Pod, Taint, UNREACHABLE},
    simulation::{NodeSupply, Order, Policy, Rank, Simulation},
};

/// What all steps together may spend on other orders, in nodes looked at. Each tries at least one.
const MAX_EFFORT: usize = 20_000_000;
/// The cost of moving a pod, beyond looking at nodes, in the same unit.
const MOVE_COST: usize = 1000;
/// From this many pods on, a step is worth a second core.
const MANY_PODS: usize = 1000;
const SHUFFLES: u64 = 16;
const MAX_OWNERS_PLACED_LAST: usize = 8;
const BY_SIZE: [Rank; 3] = [Rank::SmallFirst(CPU), Rank::SmallFirst(MEMORY), Rank::LargeFirst];

pub(super) struct Player<'a> {
    pub plan: &'a Plan,
    pub supply: Option<&'a NodeSupply>,
    /// Pods that were Pending before, and compete for what comes free.
    pub contenders: Vec<Arc<Pod>>,
    /// How many steps share the effort.
    pub steps: usize,
    /// Nobody asks on which node a replacement lands, nor whether another order would end better.
    pub is_survey: bool,
}

impl Player<'_> {
    pub fn step(&self, before: &Cluster, nodes: &[NodeId]) -> DrainStep {
        let mut disrupted = before.clone();
        for &node in nodes {
            disrupt_node(&mut disrupted, node, &self.plan.event);
            if self.plan.removes_nodes {
                close(&mut disrupted, node);
            }
        }
        let play = |order: &Order, skips_scoring| {
            let policy =
                Policy { order: order.clone(), skips_scoring, uses_visible_nodes: true, ..Policy::default() };
            let mut simulation = Simulation::with(&disrupted, policy, self.supply);
            simulation.enqueue_bystanders(&self.contenders);
            let mut batch = Batch::play(self.plan, before, nodes, simulation);
            if let Pace::Rolling { replace, .. } = self.plan.pace {
                batch.bring_back(replace);
            }
            (batch.simulation.fewest_choices, batch.into_step())
        };
        let run = |order: &Order| play(order, false);
        let on_nodes: usize = nodes.iter().map(|node| before.pods_on(*node).count()).sum();
        let unscored =
            (self.is_survey && on_nodes < before.all_nodes().len()).then(|| play(&Order::default(), true));
        let roomy = unscored.filter(|(fewest_choices, step)| is_roomy(*fewest_choices, step));
        // With more nodes it should complete, and so be played in a second order too.
        let plays_ahead = self.supply.is_some() && self.steps == 1 && on_nodes >= MANY_PODS;
        let ((fewest_choices, mut worst), mut ahead) = match roomy {
            None if plays_ahead => {
                let second = Order { rank: BY_SIZE[0].clone(), ..Order::default() };
                rayon::join(|| run(&Order::default()), || Some(run(&second)))
            }
            _ => (roomy.unwrap_or_else(|| run(&Order::default())), None),
        };
        let is_roomy = is_roomy(fewest_choices, &worst);
        let cost = self.steps * leaving(&worst).count() * (before.all_nodes().len() + MOVE_COST);
        let affordable = (MAX_EFFORT / cost.max(1)).max(1);
        let ranks = if is_roomy { Vec::new() } else { other_ranks(&worst) };
        let has_untried_orders = ranks.len() > affordable;

        let mut others = ranks.into_iter().take(affordable).map(|rank| Order { rank, ..Order::default() });
        let (mut best, mut worst_order, mut has_led) = (worst.verdict_with_flags(), Order::default(), false);
        // Only an eviction can be blocked. Short of that, other orders would only show whether one ends better.
        let is_settled_by_stranding = self.plan.event != Disruption::Drain
            && (self.is_survey || cost > MAX_EFFORT || is_hopeless(&worst));
        let worst_possible = if is_settled_by_stranding { Verdict::Strands } else { Verdict::Blocked };
        // An order that takes new nodes is played again once they are there.
        while worst.verdict_with_flags() < worst_possible && worst.added_nodes.is_empty() {
            let lead = if has_led { None } else { stranded_first(&worst_order, &worst) };
            has_led |= lead.is_some();
            let played = ahead.take_if(|_| lead.is_none());
            let Some(order) = lead.or_else(|| others.next()) else { break };
            let (_, step) = played.unwrap_or_else(|| run(&order));
            best = best.min(step.verdict_with_flags());
            if step.verdict_with_flags() > worst.verdict_with_flags() || !step.added_nodes.is_empty() {
                (worst, worst_order, has_led) = (step, order, false);
            }
        }
        let verdict = worst.verdict_with_flags();
        DrainStep {
            order_decides: best < verdict,
            has_untried_orders: has_untried_orders && verdict == Verdict::Completes,
            ..worst
        }
    }
}

fn leaving(step: &DrainStep) -> impl Iterator<Item = &Pod> {
    let results =
        step.results().filter(|one| !matches!(one.outcome, PodOutcome::Stays(_) | PodOutcome::Removed));
    results.map(|one| &*one.pod)
}

/// Whether every replacement finds a node, wherever the others land.
fn is_roomy(fewest_choices: usize, step: &DrainStep) -> bool {
    fewest_choices >= leaving(step).count() && !leaving(step).any(|pod| pod.spec.reaches_beyond_node())
}

/// Whether the stranded pods ask for more than all nodes have free, which no other order can change.
fn is_hopeless(DrainStep { after, pods, .. }: &DrainStep) -> bool {
    let stranded = pods.iter().filter_map(|one| one.outcome.stuck()).filter(|stuck| stuck.is_unschedulable());
    let lowest = after.pod_index.lowest_priority().unwrap_or(i32::MAX);
    let is_short = |resource| {
        let (free, nodes) = (after.free(resource), after.all_nodes().iter());
        let wanted = stranded.clone().map(|stuck| i128::from(pod_request(&stuck.pod, resource)));
        wanted.sum::<i128>() > nodes.map(|node| i128::from(free(node).max(0))).sum()
    };
    pods.iter().all(|one| one.outcome.replacement().is_none_or(|new| new.spec.priority() <= lowest))
        && [CPU, MEMORY, PODS].into_iter().any(is_short)
}

/// The likeliest to end badly first.
fn other_ranks(plain: &DrainStep) -> Vec<Rank> {
    let moved =
        plain.pods.iter().filter(|one| matches!(one.outcome, PodOutcome::Moves(_) | PodOutcome::Waits(..)));
    let owners =
        moved.filter_map(|one| one.pod.metadata.controller_ref()).unique().take(MAX_OWNERS_PLACED_LAST);
    BY_SIZE.into_iter().chain(owners.map(Rank::Last)).chain((1..=SHUFFLES).map(Rank::Shuffled)).collect()
}

/// Evicts first the pods that will not come back. They use up their budget, and block the other replicas.
fn stranded_first(order: &Order, step: &DrainStep) -> Option<Order> {
    let stranded = (step.pods.iter()).filter(|one| {
        matches!(one.outcome, PodOutcome::Pending(_) | PodOutcome::Waits(..) | PodOutcome::Lost)
    });
    let evicted_first: BTreeSet<_> = stranded.map(|one| one.pod.metadata.reference()).collect();
    (!evicted_first.is_empty()).then(|| Order { evicted_first, ..order.clone() })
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::generated_clusters;

    #[test]
    fn a_hopeless_outage_strands_in_every_order() {
        let mut hopeless = 0;
        for ((cluster, yaml), lost) in generated_clusters().cartesian_product(1..4) {
            let plan = Plan { nodes: (0..lost).collect(), event: Disruption::Outage, ..Plan::default() };
            let mut disrupted = cluster.clone();
            plan.nodes.iter().for_each(|node| disrupt_node(&mut disrupted, *node, &plan.event));
            let run = |rank| {
                let policy = Policy { order: Order { rank, ..Order::default() }, ..Policy::default() };
                Batch::play(&plan, &cluster, &plan.nodes, Simulation::with(&disrupted, policy, None))
                    .into_step()
            };
            let plain = run(Rank::default());
            if is_hopeless(&plain) {
                hopeless += 1;
                for rank in other_ranks(&plain) {
                    assert_eq!(run(rank).verdict_with_flags(), Verdict::Strands, "{yaml}");
                }
            }
        }
        assert!(hopeless > 0);
    }
}
