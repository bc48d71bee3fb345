//! Plays one step in several orders of evictions and placements, and keeps the one that ends worst.

use std::{collections::BTreeSet, sync::Arc};

use itertools::{Either, Itertools};
use rustc_hash::FxHashSet;

use super::{
    Disruption, DrainStep, Pace, Plan, PodOutcome, Verdict,
    any_order::{Bounds, Played, bounds, leaving},
    batch::Batch,
    series::Successors,
};
use crate::{
    admission::budgets_of,
    cluster::{Cluster, NodeId},
    model::{CPU, Condition, Effect, HOSTNAME, MEMORY, Node, Object, PODS, Pod, Ref, Taint, UNREACHABLE},
    parallel,
    simulation::{NodeSupply, Order, Policy, Rank, Simulation},
    sorting::Ordered,
};

const BY_SIZE: [Rank; 3] = [Rank::SmallFirst(CPU), Rank::SmallFirst(MEMORY), Rank::LargeFirst];

/// What the caller wants to know of a step. The verdict is the same for each.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Verdict,
    /// Also the nodes on which the replacements are likely to land.
    Destinations,
    /// Also whether another order would end better.
    BetterOrders,
}

pub(super) struct OrderSearch<'a> {
    pub plan: &'a Plan,
    pub supply: Option<&'a NodeSupply>,
    /// Pods that were Pending before, and compete for what comes free.
    pub contenders: Vec<Arc<Pod>>,
    pub detail: Detail,
    /// What other orders may cost. One is tried even if it costs more.
    pub effort: usize,
    /// Set for a step of a series, whose nodes come back.
    pub successors: Option<&'a Successors>,
}

impl OrderSearch<'_> {
    pub fn step(&self, before: &Cluster, nodes: &[NodeId]) -> DrainStep {
        self.step_in(before, nodes, None)
    }

    /// With an order, no other is tried.
    pub fn step_in(&self, before: &Cluster, nodes: &[NodeId], only: Option<&Order>) -> DrainStep {
        let mut disrupted = before.clone();
        let taint = self.plan.wave.as_ref().and_then(|wave| wave.taint.clone()).map(Disruption::Taint);
        for &node in nodes {
            disrupt_node(&mut disrupted, node, taint.as_ref().unwrap_or(&self.plan.event));
            if self.plan.removes_nodes {
                close(&mut disrupted, node);
            }
        }
        let play_with = |contenders: &[Arc<Pod>], order: &Order, skips_scoring| {
            let policy =
                Policy { order: order.clone(), skips_scoring, uses_visible_nodes: true, ..Policy::default() };
            let mut simulation = Simulation::with(&disrupted, policy, self.supply);
            simulation.enqueue_bystanders(contenders);
            let mut batch = Batch::play(self.plan, before, nodes, simulation);
            let replaces = match (&self.plan.pace, &self.plan.wave) {
                (_, Some(wave)) => Some(wave.replaces),
                (Pace::Rolling { replace, .. }, _) => Some(*replace),
                _ => None,
            };
            // The cluster from before the nodes return is kept only if some pod was short of nodes. Without it, a step
            // that `bounds` cannot settle by counting nodes is tried in other orders.
            let is_tight = batch.simulation.fewest_choices < batch.simulation.ended.len() + contenders.len()
                || !batch.simulation.is_at_rest();
            let while_out = (replaces.is_some() && only.is_none() && order.is_plain() && is_tight)
                .then(|| batch.simulation.cluster.clone());
            replaces.into_iter().for_each(|replaces| batch.bring_back(replaces, self.successors));
            Played {
                fewest_choices: batch.simulation.fewest_choices,
                while_out,
                has_nodes_back: replaces.is_some(),
                step: batch.into_step(),
            }
        };
        let play = |order: &Order, skips_scoring| {
            let played = play_with(&self.contenders, order, skips_scoring);
            if played.step.preempted.is_empty() {
                return played;
            }
            // A victim can leave more room than its preemptor takes, and any Pending pod may get that.
            let pending = super::play::pending_pods(before)
                .cloned()
                .ordered_by_key(|pod| pod.metadata.reference())
                .collect_vec();
            if pending.len() == self.contenders.len() {
                played
            } else {
                play_with(&pending, order, skips_scoring)
            }
        };
        if let Some(order) = only {
            return play(order, false).step;
        }
        // Scoring only chooses among the nodes that fit, so it is skipped where any choice gives the same verdict.
        let on_nodes: usize = nodes.iter().map(|node| before.pods_on(*node).count()).sum();
        if self.detail == Detail::Verdict
            && before.limits.uses_shortcuts
            && on_nodes < before.all_nodes().len()
        {
            let unscored = play(&Order::default(), true);
            if !unscored.step.is_eventful() && bounds(self, before, &unscored).worst == Verdict::Completes {
                return unscored.step;
            }
        }
        let first = play(&Order::default(), false);
        let bounds = bounds(self, before, &first);
        self.search_orders(first.step, &bounds, |order| play(order, false).step)
    }

    fn other_orders(&self, plain: &DrainStep, uninvolved: &FxHashSet<Ref>) -> Vec<Order> {
        // A terminating pod on a closed node matters only through pod affinity that reaches beyond that node.
        let follows_others =
            |pod: &Pod| pod.spec.affinity().pod_terms().any(|(_, term)| term.topology_key != HOSTNAME);
        let followers = leaving(plain).map(|result| &result.pod).filter(|pod| follows_others(pod));
        let followers = followers.map(|pod| pod.metadata.controller_ref()).collect_vec();
        let ranked = other_ranks(plain, uninvolved)
            .into_iter()
            .map(|rank| Order { rank, ..Order::default() })
            .collect_vec();
        if self.plan.event == Disruption::Outage || followers.is_empty() {
            return ranked;
        }
        let lingering = |order: &Order| Order { evicted_pods_linger: true, ..order.clone() };
        let is_worth_repeating = |order: &&Order| match &order.rank {
            Rank::Last(owner) => followers.iter().flatten().contains(owner),
            other => !matches!(other, Rank::Shuffled(_)),
        };
        let later = ranked.iter().filter(is_worth_repeating).map(lingering).collect_vec();
        [lingering(&Order::default())].into_iter().chain(ranked).chain(later).collect()
    }

    fn search_orders(
        &self,
        first: DrainStep,
        bounds: &Bounds,
        play: impl Fn(&Order) -> DrainStep + Sync,
    ) -> DrainStep {
        let (cost, mut best) = (first.effort, first.verdict_with_flags());
        let affordable = self.effort / cost.max(1);
        let looks_for_better = self.detail == Detail::BetterOrders && affordable > 0;
        let is_undecided = |best: Verdict, worst: &DrainStep| {
            let verdict = worst.verdict_with_flags();
            let may_find_better =
                looks_for_better && best == verdict && best > bounds.best && best < Verdict::Blocked;
            // An order that takes new nodes is played again once they are there.
            (verdict < bounds.worst || may_find_better) && worst.added_nodes.is_empty()
        };
        if !is_undecided(best, &first) {
            return first;
        }
        let mut orders = self.other_orders(&first, &bounds.uninvolved);
        let untried = orders.split_off(orders.len().min(affordable.max(1)));
        let played = |order: Order| (play(&order), order);
        // The steps of a survey keep the cores busy already.
        let mut others = match matches!(self.plan.pace, Pace::Each(_)) || self.detail == Detail::Verdict {
            true => Either::Left(orders.into_iter().map(played)),
            false => Either::Right(parallel::map_lazily(orders.into_iter(), played)),
        };
        let counts_new_nodes = self.supply.is_some_and(|supply| !supply.is_topping_up());
        let (mut worst, mut worst_order, mut has_led_with_stranded, mut effort) =
            (first, Order::default(), false, 0);
        while is_undecided(best, &worst) {
            let lead = if has_led_with_stranded { None } else { stranded_first(&worst_order, &worst) };
            has_led_with_stranded |= lead.is_some();
            let Some((step, order)) = lead.map(played).or_else(|| others.next()) else { break };
            (best, effort) = (best.min(step.verdict_with_flags()), effort + step.effort);
            if step.verdict_with_flags() > worst.verdict_with_flags()
                || (counts_new_nodes && !step.added_nodes.is_empty())
            {
                (worst, worst_order, has_led_with_stranded) = (step, order, false);
            }
        }
        let verdict = worst.verdict_with_flags();
        (worst.order_decides, worst.search_effort) = (best < verdict, effort);
        worst.assumptions.has_untried_orders = !untried.is_empty() && verdict == Verdict::Completes;
        worst
    }
}

/// The orders to try after the plain one. Those that are likeliest to end badly come first.
fn other_ranks(plain: &DrainStep, uninvolved: &FxHashSet<Ref>) -> Vec<Rank> {
    let moved = plain
        .pods
        .iter()
        .filter(|result| matches!(result.outcome, PodOutcome::Moves(_) | PodOutcome::Waits(..)));
    let owners = moved.filter_map(|result| result.pod.metadata.controller_ref());
    // It is all the same which of the uninvolved owners comes last.
    let owners = owners.unique_by(|owner| (!uninvolved.contains(owner)).then(|| owner.clone()));
    let shuffled = (1..=plain.after.limits.random_orders as u64).map(Rank::Shuffled);
    BY_SIZE.into_iter().chain(owners.map(Rank::Last)).chain(shuffled).collect()
}

/// Evicts first the pods that will not come back. They use up their budget, and block the other replicas.
fn stranded_first(order: &Order, step: &DrainStep) -> Option<Order> {
    let stranded = step.pods.iter().filter(|result| match result.outcome {
        PodOutcome::Pending(_) | PodOutcome::Waits(..) | PodOutcome::Lost => true,
        PodOutcome::Removed => result.pod.is_ready() && budgets_of(&step.after, &result.pod).next().is_some(),
        _ => false,
    });
    let evicted_first: BTreeSet<_> = stranded.map(|result| result.pod.metadata.reference()).collect();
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
            if super::super::any_order::is_hopeless(&plain) {
                hopeless += 1;
                for rank in other_ranks(&plain, &FxHashSet::default()) {
                    assert_eq!(run(rank).verdict_with_flags(), Verdict::Strands, "{yaml}");
                }
            }
        }
        assert!(hopeless > 0);
    }
}
