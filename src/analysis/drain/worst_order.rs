//! Plays one step in several orders of evictions and placements, and keeps the one that ends worst.

use std::{collections::BTreeSet, sync::Arc};

use itertools::Itertools;

use super::{Disruption, DrainStep, Pace, Plan, PodOutcome, PodResult, Verdict, batch::Batch};
use crate::{
    admission::{self, webhooks},
    cluster::{Cluster, NodeId, PodInteractions, pod_request},
    model::{CPU, Condition, Effect, HOSTNAME, MEMORY, Node, Object, PODS, Pod, Taint, UNREACHABLE},
    simulation::{self, NodeSupply, Order, Policy, Rank, Simulation},
};

/// The cost of moving a pod, beyond looking at nodes, in the unit of `Limits::order_search_effort`.
pub const MOVE_COST: usize = 1000;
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
}

/// A step as one order plays it.
struct Played {
    step: DrainStep,
    /// The fewest nodes that any pod had to choose from.
    fewest_choices: usize,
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
            match (&self.plan.pace, &self.plan.wave) {
                (_, Some(wave)) => batch.bring_back(wave.replaces),
                (Pace::Rolling { replace, .. }, _) => batch.bring_back(*replace),
                _ => {}
            }
            Played { fewest_choices: batch.simulation.fewest_choices, step: batch.into_step() }
        };
        let play = |order: &Order, skips_scoring| {
            let played = play_with(&self.contenders, order, skips_scoring);
            if played.step.preempted.is_empty() {
                return played;
            }
            // A victim can leave more room than its preemptor takes, and any Pending pod may get that.
            let pending = super::play::pending_pods(before)
                .cloned()
                .sorted_by_key(|pod| pod.metadata.reference())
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
        let is_settled =
            |played: &Played| before.limits.uses_shortcuts && self.order_cannot_matter(before, played);

        // Scoring only chooses among the nodes that fit, so it is skipped where any choice gives the same verdict.
        let on_nodes: usize = nodes.iter().map(|node| before.pods_on(*node).count()).sum();
        if self.detail == Detail::Verdict
            && before.limits.uses_shortcuts
            && on_nodes < before.all_nodes().len()
        {
            let unscored = play(&Order::default(), true);
            if is_settled(&unscored) {
                return unscored.step;
            }
        }
        let first = play(&Order::default(), false);
        if is_settled(&first) {
            return first.step;
        }
        self.search_orders(before, first.step, |order| play(order, false).step)
    }

    /// Whether every replacement finds a node wherever the others land: each has more nodes to choose from than the
    /// others can fill, and none of those can close a node at a distance.
    fn order_cannot_matter(&self, before: &Cluster, Played { step, fewest_choices }: &Played) -> bool {
        let leaving = leaving(step).collect_vec();
        if step.verdict_with_flags() > Verdict::Completes
            || *fewest_choices < leaving.len() + self.contenders.len()
            || leaving.iter().any(|result| webhooks::is_backend(before, &result.pod))
        {
            return false;
        }
        let replacements = leaving.iter().map(|result| result.outcome.replacement().unwrap_or(&result.pod));
        let moving = replacements.chain(&self.contenders).collect_vec();
        if moving.iter().any(|pod| simulation::may_depend_on_kubelet(before, pod))
            || leaving.iter().any(|result| has_budget_by_topology(before, &result.pod))
        {
            return false;
        }
        let may_be_affected =
            moving.iter().filter(|pod| !PodInteractions::of(before, pod).competes_only_for_room());
        !may_be_affected.into_iter().any(|pod| {
            let mut others = moving.iter().filter(|other| !Arc::ptr_eq(other, pod));
            others.any(|other| PodInteractions::of(before, pod).is_affected_at_a_distance(other))
        })
    }

    /// The verdict past which no order can go, or that is bad enough to end the search.
    fn worst_possible(&self, before: &Cluster, first: &DrainStep, is_affordable: bool) -> Verdict {
        // Only a budget, or a webhook that loses its backend, can block an eviction in one order and not in another.
        let can_block = self.plan.event == Disruption::Drain
            && leaving(first).any(|result| {
                admission::budgets_of(before, &result.pod).next().is_some()
                    || webhooks::is_backend(before, &result.pod)
            });
        let looks_for_better_order =
            self.detail == Detail::BetterOrders && is_affordable && !is_hopeless(first);
        if can_block || looks_for_better_order || !before.limits.uses_shortcuts {
            Verdict::Blocked
        } else {
            Verdict::Strands
        }
    }

    fn other_orders(&self, plain: &DrainStep) -> Vec<Order> {
        // A terminating pod on a closed node matters only through pod affinity that reaches beyond that node.
        let can_linger_matter = self.plan.event != Disruption::Outage
            && leaving(plain).any(|result| {
                result.pod.spec.affinity().pod_terms().any(|(_, term)| term.topology_key != HOSTNAME)
            });
        let ranked =
            other_ranks(plain).into_iter().map(|rank| Order { rank, ..Order::default() }).collect_vec();
        if !can_linger_matter {
            return ranked;
        }
        let lingering = |order: &Order| Order { evicted_pods_linger: true, ..order.clone() };
        let later = ranked
            .iter()
            .filter(|order| !matches!(order.rank, Rank::Shuffled(_)))
            .map(lingering)
            .collect_vec();
        [lingering(&Order::default())].into_iter().chain(ranked).chain(later).collect()
    }

    /// The effort depends on this step alone, so that `--each` agrees with a drain of the same nodes.
    fn search_orders(
        &self,
        before: &Cluster,
        first: DrainStep,
        play: impl Fn(&Order) -> DrainStep,
    ) -> DrainStep {
        let cost = leaving(&first).count() * (before.all_nodes().len() + MOVE_COST);
        let affordable = before.limits.order_search_effort / cost.max(1);
        let worst_possible = self.worst_possible(before, &first, affordable > 0);
        let mut orders = self.other_orders(&first);
        let untried = orders.split_off(orders.len().min(affordable.max(1)));
        let mut others = orders.into_iter();

        let (mut best, mut worst) = (first.verdict_with_flags(), first);
        let (mut worst_order, mut has_led_with_stranded) = (Order::default(), false);
        // An order that takes new nodes is played again once they are there.
        while worst.verdict_with_flags() < worst_possible && worst.added_nodes.is_empty() {
            let lead = if has_led_with_stranded { None } else { stranded_first(&worst_order, &worst) };
            has_led_with_stranded |= lead.is_some();
            let Some(order) = lead.or_else(|| others.next()) else { break };
            let step = play(&order);
            best = best.min(step.verdict_with_flags());
            if step.verdict_with_flags() > worst.verdict_with_flags() || !step.added_nodes.is_empty() {
                (worst, worst_order, has_led_with_stranded) = (step, order, false);
            }
        }
        let verdict = worst.verdict_with_flags();
        worst.order_decides = best < verdict;
        worst.assumptions.has_untried_orders = !untried.is_empty() && verdict == Verdict::Completes;
        worst
    }
}

/// Whether a budget of this pod counts its replacement only if that lands in certain zones or regions.
fn has_budget_by_topology(cluster: &Cluster, pod: &Pod) -> bool {
    let keys = cluster.pod_topology_labels();
    !keys.is_empty()
        && admission::budgets_of(cluster, pod).flat_map(|budget| &budget.spec.selector).any(|selector| {
            selector.requirements().any(|requirement| keys.contains(&requirement.key.as_str()))
        })
}

fn leaving(step: &DrainStep) -> impl Iterator<Item = &PodResult> {
    step.results().filter(|result| !matches!(result.outcome, PodOutcome::Stays(_) | PodOutcome::Removed))
}

/// Whether the stranded pods ask for more than all nodes have free, which no other order can change.
fn is_hopeless(DrainStep { after, pods, .. }: &DrainStep) -> bool {
    let stranded =
        pods.iter().filter_map(|result| result.outcome.stuck()).filter(|stuck| stuck.is_unschedulable());
    let lowest = after.pod_index.lowest_priority().unwrap_or(i32::MAX);
    let is_short = |resource| {
        let (free, nodes) = (after.free(resource), after.all_nodes().iter());
        let wanted = stranded.clone().map(|stuck| i128::from(pod_request(&stuck.pod, resource)));
        wanted.sum::<i128>() > nodes.map(|node| i128::from(free(node).max(0))).sum()
    };
    pods.iter().all(|result| result.outcome.replacement().is_none_or(|new| new.spec.priority() <= lowest))
        && [CPU, MEMORY, PODS].into_iter().any(is_short)
}

/// The orders to try after the plain one. Those that are likeliest to end badly come first.
fn other_ranks(plain: &DrainStep) -> Vec<Rank> {
    let moved = plain
        .pods
        .iter()
        .filter(|result| matches!(result.outcome, PodOutcome::Moves(_) | PodOutcome::Waits(..)));
    let owners = moved.filter_map(|result| result.pod.metadata.controller_ref()).unique();
    let shuffled = (1..=plain.after.limits.random_orders as u64).map(Rank::Shuffled);
    BY_SIZE.into_iter().chain(owners.map(Rank::Last)).chain(shuffled).collect()
}

/// Evicts first the pods that will not come back. They use up their budget, and block the other replicas.
fn stranded_first(order: &Order, step: &DrainStep) -> Option<Order> {
    let stranded = (step.pods.iter()).filter(|result| {
        matches!(result.outcome, PodOutcome::Pending(_) | PodOutcome::Waits(..) | PodOutcome::Lost)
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
