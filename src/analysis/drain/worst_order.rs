//! Plays one step in several orders of evictions and placements, and keeps the one that ends worst.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{
    Disruption, DrainStep, Plan, PodOutcome, Verdict,
    any_order::{Bounds, bounds, leaving},
    one_order::{Care, StepStart},
    series::Successors,
};
use crate::{
    admission::budgets_of,
    cluster::{Cluster, NodeId},
    model::{CPU, HOSTNAME, MEMORY, Pod, Ref},
    parallel,
    simulation::{NodeSupply, Order, Rank},
};

const BY_SIZE: [Rank; 3] = [Rank::SmallFirst(CPU), Rank::SmallFirst(MEMORY), Rank::LargeFirst];
/// An order that ends worse is usually among the first few, so this many are played in full from the start.
const LIKELY_ORDERS: usize = 2;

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

/// How one of the other orders has ended.
struct Trial {
    verdict: Verdict,
    effort: usize,
    /// The step, if it takes the place of the worst so far.
    if_worse: Option<DrainStep>,
}

impl OrderSearch<'_> {
    pub fn step(&self, before: &Cluster, nodes: &[NodeId]) -> DrainStep {
        self.step_in(before, nodes, None)
    }

    /// With an order, no other is tried.
    pub fn step_in(&self, before: &Cluster, nodes: &[NodeId], only: Option<&Order>) -> DrainStep {
        let start = StepStart::new(self, before, nodes);
        if let Some(order) = only {
            return start.play(order, Care::Full, false).step;
        }
        // Scoring only chooses among the nodes that fit, so it is skipped where any choice gives the same verdict.
        let on_nodes: usize = nodes.iter().map(|node| before.pods_on(*node).count()).sum();
        if self.detail == Detail::Verdict
            && before.limits.uses_shortcuts
            && on_nodes < before.all_nodes().len()
        {
            let unscored = start.play(&Order::default(), Care::Unscored, true);
            if !unscored.step.is_eventful() && bounds(self, before, &unscored).worst == Verdict::Completes {
                return unscored.step;
            }
        }
        let first = start.play(&Order::default(), Care::Full, true);
        let bounds = bounds(self, before, &first);
        self.search_orders(first.step, &bounds, |order, care| start.play(order, care, false).step)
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
        play: impl Fn(&Order, Care) -> DrainStep + Sync,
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
        let (mut due, mut effort) = (VecDeque::from(orders), 0);
        let counts_new_nodes = self.supply.is_some_and(|supply| !supply.is_topping_up());
        stranded_first(&Order::default(), &first).into_iter().for_each(|lead| due.push_front(lead));
        let (uses_shortcuts, mut worst) = (first.after.limits.uses_shortcuts, first);
        while is_undecided(best, &worst) && !due.is_empty() {
            let worst_so_far = worst.verdict_with_flags();
            let try_order = |at: usize| {
                // The later orders seldom end worse. They are played for their verdict, and again in full if they do.
                let care = if uses_shortcuts && at >= LIKELY_ORDERS { Care::VerdictOnly } else { Care::Full };
                let step = play(&due[at], care);
                let (verdict, effort) = (step.verdict_with_flags(), step.effort);
                let is_worse = verdict > worst_so_far || (counts_new_nodes && !step.added_nodes.is_empty());
                let in_full = || if care == Care::Full { step } else { play(&due[at], Care::Full) };
                Trial { verdict, effort, if_worse: is_worse.then(in_full) }
            };
            let is_news = |trial: &Trial| trial.if_worse.is_some() || trial.verdict < best;
            for trial in parallel::map_until(due.len(), try_order, is_news) {
                let order = due.pop_front().unwrap_or_default();
                (best, effort) = (best.min(trial.verdict), effort + trial.effort);
                if let Some(step) = trial.if_worse {
                    stranded_first(&order, &step).into_iter().for_each(|lead| due.push_front(lead));
                    worst = step;
                }
            }
        }
        let verdict = worst.verdict_with_flags();
        (worst.order_decides, worst.search_effort) = (best < verdict, effort);
        // Only a drain's own report tells a step that strands a pod from one that is blocked.
        let is_open = verdict == Verdict::Completes
            || (verdict < bounds.worst
                && self.plan.asks_for_better_order()
                && self.detail != Detail::Verdict);
        worst.assumptions.has_untried_orders = !untried.is_empty() && is_open;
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
        _ => result.ends_for_good() && budgets_of(&step.after, &result.pod).next().is_some(),
    });
    let evicted_first: BTreeSet<_> = stranded.map(|result| result.pod.metadata.reference()).collect();
    (!evicted_first.is_empty()).then(|| Order { evicted_first, ..order.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        analysis::drain::play::search,
        testing::{generated_clusters, placements},
    };

    #[test]
    fn an_order_ends_alike_with_a_head_start_and_without() {
        let mut compared = 0;
        for ((cluster, yaml), drained) in generated_clusters().cartesian_product(2..4) {
            let plan = Plan { nodes: (0..drained).collect(), ..Plan::default() };
            let search = search(&cluster, &plan, Detail::Destinations);
            let start = StepStart::new(&search, &cluster, &plan.nodes);
            let ending = |step: DrainStep| (step.verdict_with_flags(), step.effort, placements(&step.after));
            let plain = start.play(&Order::default(), Care::Full, false).step;
            for order in search.other_orders(&plain, &FxHashSet::default()) {
                let [quick, full] =
                    [Care::VerdictOnly, Care::Full].map(|care| ending(start.play(&order, care, false).step));
                assert_eq!(quick, full, "{yaml}");
                compared += usize::from(matches!(order.rank, Rank::Last(_)));
            }
        }
        assert!(compared > 0);
    }

    #[test]
    fn a_hopeless_outage_strands_in_every_order() {
        let mut hopeless = 0;
        for ((cluster, yaml), lost) in generated_clusters().cartesian_product(1..4) {
            let plan = Plan { nodes: (0..lost).collect(), event: Disruption::Outage, ..Plan::default() };
            let search = search(&cluster, &plan, Detail::Destinations);
            let run = |rank| search.step_in(&cluster, &plan.nodes, Some(&Order { rank, ..Order::default() }));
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
