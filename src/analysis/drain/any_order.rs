//! What can be proved, from one order of evictions and placements, about how a step ends in any other.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{
    Disruption, DrainStep, PodOutcome, PodResult, Verdict,
    fates::{Fate, Fates, chooses_volume_or_device, entangled},
    worst_order::OrderSearch,
};
use crate::{
    admission::{self, BudgetState, webhooks},
    cluster::{Cluster, NodeSet, pod_request},
    model::{Budget, CPU, MEMORY, PODS, Pod, Ref, Taint},
    simulation::{self, StuckCause},
};

/// Working out each pod's fate compares all pairs of pods, which for more than this costs more than it saves.
const MAX_COMPARED_PODS: usize = 1000;

/// A step as one order plays it.
pub(super) struct Played {
    pub step: DrainStep,
    /// The fewest nodes that any pod had to choose from.
    pub fewest_choices: usize,
    /// Whether the step's nodes, or their successors, are back in the cluster that it leaves.
    pub has_nodes_back: bool,
    /// The cluster as it was before that, if it was kept.
    pub while_out: Option<Cluster>,
}

/// The verdicts between which every order ends.
pub(super) struct Bounds {
    pub best: Verdict,
    pub worst: Verdict,
    /// The owners whose place in the order has no bearing on the verdict.
    pub uninvolved: FxHashSet<Ref>,
}

impl Bounds {
    fn between(best: Verdict, worst: Verdict) -> Self {
        Self { best, worst, uninvolved: FxHashSet::default() }
    }
}

/// The pods that give up their node, and that their owner wants again or has lost.
pub(super) fn leaving(step: &DrainStep) -> impl Iterator<Item = &PodResult> {
    step.results().filter(|result| !matches!(result.outcome, PodOutcome::Stays(_) | PodOutcome::Removed))
}

pub(super) fn bounds(search: &OrderSearch, before: &Cluster, played: &Played) -> Bounds {
    let verdict = played.step.verdict_with_flags();
    if !before.limits.uses_shortcuts || verdict == Verdict::Blocked || !played.step.added_nodes.is_empty() {
        return Bounds::between(Verdict::Completes, Verdict::Blocked);
    }
    let leaving = leaving(&played.step).collect_vec();
    if played.step.pods.iter().any(|result| spends_budget_for_good(before, result, &leaving)) {
        return Bounds::between(Verdict::Completes, Verdict::Blocked);
    }
    let replaced = leaving.iter().copied().filter(|result| needs_node(result)).collect_vec();
    let replacements = replaced.iter().filter_map(|result| result.outcome.replacement());
    let seekers = replacements.chain(&search.contenders).collect_vec();
    let nodes = played.step.nodes.iter().copied().collect();
    Proof { search, before, played, nodes, leaving, replaced, seekers }.bounds()
}

/// Whether the pod ends for good, though a budget counts the pod together with one of those `leaving`.
fn spends_budget_for_good(before: &Cluster, result: &PodResult, leaving: &[&PodResult]) -> bool {
    let is_leaving = |pod: &Arc<Pod>| leaving.iter().any(|other| Arc::ptr_eq(&other.pod, pod));
    result.ends_for_good()
        && admission::budgets_of(before, &result.pod)
            .any(|budget| admission::selected(before, budget).any(is_leaving))
}

/// Whether its replacement is created, and then asks the scheduler for a node.
fn needs_node(result: &PodResult) -> bool {
    result.outcome.replacement().is_some()
        && result.outcome.stuck().is_none_or(|stuck| stuck.is_unschedulable())
}

/// Whether nothing replaces it in any order.
fn is_never_replaced(result: &PodResult) -> bool {
    match &result.outcome {
        PodOutcome::Pending(stuck) => {
            matches!(stuck.cause, StuckCause::OldPodLingers(_) | StuckCause::NotEvicted(_))
        }
        other => matches!(other, PodOutcome::Lost),
    }
}

struct Proof<'a> {
    search: &'a OrderSearch<'a>,
    before: &'a Cluster,
    played: &'a Played,
    nodes: NodeSet,
    leaving: Vec<&'a PodResult>,
    /// Those of `leaving` whose replacements need a node.
    replaced: Vec<&'a PodResult>,
    /// Their replacements, and then the pods that were Pending before.
    seekers: Vec<&'a Arc<Pod>>,
}

impl Proof<'_> {
    fn bounds(&self) -> Bounds {
        let (step, verdict) = (&self.played.step, self.played.step.verdict_with_flags());
        let is_predictable = self.is_predictable();
        // One pod closes one node at most, which settles most steps in a large cluster.
        if is_predictable
            && !step.is_eventful()
            && self.played.fewest_choices >= self.seekers.len()
            && !entangled(self.before, &self.seekers).contains(&true)
            && self.seekers.iter().filter(|pod| chooses_volume_or_device(self.before, pod)).count() <= 1
        {
            return Bounds::between(verdict, verdict);
        }
        let is_doomed = step.pods.iter().any(is_never_replaced) || is_hopeless(step);
        let best = if is_doomed { Verdict::Strands } else { Verdict::Completes };
        let worst = |may_be_missing: &dyn Fn(&PodResult) -> bool, may_preempt| {
            if self.may_block(may_be_missing, may_preempt) { Verdict::Blocked } else { Verdict::Strands }
        };
        let rough = Bounds::between(best, worst(&|_| true, true));
        if rough.best == rough.worst || !is_predictable || self.seekers.len() > MAX_COMPARED_PODS {
            return rough;
        }
        let Some(while_out) =
            self.played.while_out.as_ref().or((!self.played.has_nodes_back).then_some(&step.after))
        else {
            return rough;
        };
        let Some(Fates { fates, is_involved }) =
            Fates::of(self.before, while_out, &self.seekers, &self.nodes, self.search.supply)
        else {
            return rough;
        };
        let placed = self.replaced.iter().zip(&fates).filter(|(_, fate)| **fate == Fate::Placed);
        let placed: FxHashSet<_> = placed.map(|(result, _)| Arc::as_ptr(&result.pod)).collect();
        let worst = worst(&|result| !placed.contains(&Arc::as_ptr(&result.pod)), false);
        let fates = &fates[..self.replaced.len()];
        if worst == Verdict::Blocked {
            Bounds::between(best, worst)
        } else if !fates.contains(&Fate::Open) && self.is_return_fixed(fates) {
            Bounds::between(verdict, verdict)
        } else {
            // A pod that is stuck, or that tolerates the cordon, may compete for a node that comes back.
            let may_return =
                |at: usize| fates[at] == Fate::Stuck || self.seekers[at].spec.tolerates(&Taint::cordon());
            Bounds { best, worst, uninvolved: self.owners_of(|at| !is_involved[at] && !may_return(at)) }
        }
    }

    /// The owners of which `holds` is true for every replacement, by its place in `replaced`.
    fn owners_of(&self, holds: impl Fn(usize) -> bool) -> FxHashSet<Ref> {
        let owner = |at: usize| self.replaced[at].pod.metadata.controller_ref();
        let (matching, others): (Vec<_>, Vec<_>) = (0..self.replaced.len()).partition(|at| holds(*at));
        let others: FxHashSet<_> = others.into_iter().filter_map(owner).collect();
        matching.into_iter().filter_map(owner).filter(|owner| !others.contains(owner)).collect()
    }

    /// Whether room on nodes is all that decides which pods run again.
    fn is_predictable(&self) -> bool {
        let step = &self.played.step;
        let is_plain = |result: &&PodResult| {
            (needs_node(result) || is_never_replaced(result))
                && !has_budget_by_topology(self.before, &result.pod)
                && !self.may_be_last_backend(result)
        };
        step.preempted.is_empty()
            && step.forced.is_empty()
            && self.leaving.iter().all(is_plain)
            && !self.seekers.iter().any(|pod| simulation::may_depend_on_kubelet(self.before, pod))
    }

    fn may_be_last_backend(&self, result: &PodResult) -> bool {
        let stays =
            |pod: &Pod| self.before.node_index.id(&pod.node).is_some_and(|node| !self.nodes.contains(node));
        webhooks::may_be_last_backend(self.before, &result.pod, stays)
    }

    /// Whether an eviction could be refused in one order, though it is not in another. Only a budget or an operator that
    /// misses another pod does that, or a webhook that has lost its backends.
    fn may_block(&self, may_be_missing: &dyn Fn(&PodResult) -> bool, may_preempt: bool) -> bool {
        let (before, plan) = (self.before, self.search.plan);
        if plan.event != Disruption::Drain {
            return false;
        }
        // A plain drain empties one node after another, so a replacement can preempt a pod before the last eviction.
        let is_staggered = plan.wave.is_none() && self.played.step.nodes.len() > 1;
        let highest = self.seekers.iter().map(|pod| pod.spec.priority()).max();
        let may_be_preempted = |pod: &Pod| may_preempt && is_staggered && Some(pod.spec.priority()) < highest;
        let missing = self.leaving.iter().filter(|result| may_be_missing(result));
        let missing: FxHashSet<_> = missing.map(|result| Arc::as_ptr(&result.pod)).collect();
        // A budget that is shut at first opens only when a replacement, or a pod that was Pending, gets a node.
        let may_stay_shut = !missing.is_empty() || !self.search.contenders.is_empty();
        self.leaving.iter().any(|result| {
            let is_at_risk = |other: &Arc<Pod>| {
                !Arc::ptr_eq(other, &result.pod)
                    && (missing.contains(&Arc::as_ptr(other)) || may_be_preempted(other))
            };
            let may_refuse = |budget: &Arc<Budget>| {
                (may_stay_shut && !BudgetState::of(before, budget).lets_go(budget, &result.pod))
                    || admission::selected(before, budget).any(is_at_risk)
            };
            admission::budgets_of(before, &result.pod).any(may_refuse)
                || self.may_be_last_backend(result)
                || (may_preempt && is_staggered && webhooks::is_backend(before, &result.pod))
        })
    }

    /// Whether the pods that had to wait fare the same in every order, once the nodes are back.
    fn is_return_fixed(&self, fates: &[Fate]) -> bool {
        let Some(while_out) = self.played.while_out.as_ref().filter(|_| fates.contains(&Fate::Stuck)) else {
            return true;
        };
        let (mut waiting, mut may_have_returned) = (Vec::new(), false);
        for (pod, fate) in self.seekers.iter().zip(fates) {
            waiting.extend((*fate == Fate::Stuck).then_some(*pod));
            may_have_returned |= *fate == Fate::Placed && pod.spec.tolerates(&Taint::cordon());
        }
        let seekers = waiting.iter().copied().chain(&self.search.contenders).collect_vec();
        let elsewhere = while_out.all_nodes().clone().minus(&self.nodes);
        !may_have_returned
            && Fates::of(self.before, &self.played.step.after, &seekers, &elsewhere, None)
                .is_some_and(|found| !found.fates[..waiting.len()].contains(&Fate::Open))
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

/// Whether the stranded pods ask for more than all nodes have free, which no other order can change.
pub(super) fn is_hopeless(DrainStep { after, pods, .. }: &DrainStep) -> bool {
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
