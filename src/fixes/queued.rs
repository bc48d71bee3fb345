//! Fixes for a workload that Kueue holds: does Kueue admit it once they are applied, and do its pods then run?

use itertools::Itertools;

use super::{
    Action, Benefit, BlockedPods, FixStep, Fixes, QueueEdit,
    candidate::CandidateFix,
    harm,
    manifest::for_files,
    proof::{Goal, Proof, Remaining},
    propose::{BoundVolumes, propose},
    remedies::queues,
    search::search,
};
use crate::{
    analysis::rollout::{self, StuckAt},
    cluster::Cluster,
    model::Ref,
    simulation::{
        AppliedWorkload, NodeSupply, Policy, Simulation, StuckCause,
        kueue::{Cause, Decision, QueueVerdict, Queues},
    },
    sorting::OrderSlice,
};

/// A held workload. Without `applied`, as for a JobSet, only the queues are edited, and only Kueue is asked again.
pub struct Held<'a> {
    pub decision: &'a Decision,
    pub applied: Option<AppliedWorkload>,
    /// What would keep its pods from running once it is admitted.
    pub once_admitted: Option<&'a StuckAt>,
}

pub fn for_held(cluster: &Cluster, held: &Held) -> Fixes {
    if !held.decision.holds() && held.once_admitted.is_none() {
        return Fixes::default();
    }
    let mut start = CandidateFix::new(cluster);
    start.workloads.extend(held.applied.clone());
    let mut lists = held.remedies(cluster, held.decision, held.once_admitted);
    lists.extend(queues::other_queues(cluster, held.decision).into_iter().filter(|_| held.applied.is_some()));
    lists.order_by_key(|actions| harm::of_all(actions));
    search(&start, lists.into_iter().map(|actions| FixStep::all(&held.name(), actions)), held)
}

impl Held<'_> {
    fn name(&self) -> Ref {
        self.applied.as_ref().map_or_else(|| self.decision.workload.owner(), AppliedWorkload::name)
    }

    /// For what holds it in its queue or, if that is given, for what holds its pods.
    fn remedies(&self, cluster: &Cluster, decision: &Decision, stuck: Option<&StuckAt>) -> Vec<Vec<Action>> {
        let mut lists = match stuck.and_then(|at| Some((at, BlockedPods::of(&at.stuck, 1)?))) {
            Some((at, blocked)) => for_files(propose(&at.cluster, &blocked, BoundVolumes::Keep).lists),
            None => queues::for_decision(cluster, decision),
        };
        let edits_queues = |action: &Action| matches!(action, Action::Queue(edit) if edit.target().is_some());
        lists.retain(|actions| self.applied.is_some() || actions.iter().all(edits_queues));
        lists.order_by_key(|actions| harm::of_all(actions));
        lists
    }
}

impl Goal for Held<'_> {
    fn subject(&self) -> Option<Ref> {
        Some(self.name())
    }

    fn policy(&self) -> Policy {
        rollout::manifest_policy()
    }

    fn ask_again(&self, fix: &CandidateFix, _: &Simulation) -> Proof {
        let supply = fix.supply().or_else(|| NodeSupply::counted_on(&fix.cluster));
        let start = rollout::manifest_simulation(&fix.cluster, supply.as_ref());
        let result = fix
            .workloads
            .first()
            .filter(|_| self.applied.is_some())
            .map(|applied| rollout::judge(&start, applied).0);
        let decision = match &result {
            Some(result) => result.queue.clone(),
            None => Some(Queues::of(&fix.cluster).decide(self.decision.workload.clone().into()).into()),
        };
        let Some(decision) = decision else { return Proof::default() };
        let was_hopeless = self.decision.is_never() || self.once_admitted.is_some();
        let stuck =
            result.as_ref().filter(|result| result.never_runs()).and_then(|result| result.shortfall.as_ref());
        // Nodes that are only full are a lesser matter than a Job that could never have started.
        let stuck = stuck.filter(|at| {
            !(matches!(at.stuck.cause, StuckCause::Queued(_))
                || (was_hopeless && at.stuck.yields_to_fewer_pods()))
        });
        let is_stopped = |one: &Decision| one.causes.iter().any(|cause| matches!(cause, Cause::Stopped(_)));
        let is_better = match decision.verdict {
            QueueVerdict::Never => false,
            QueueVerdict::Waits | QueueVerdict::Unknown => {
                was_hopeless && (is_stopped(self.decision) || !is_stopped(&decision))
            }
            QueueVerdict::Preempts | QueueVerdict::Admitted => true,
        } && stuck.is_none();
        let placed = result
            .as_ref()
            .filter(|_| fix.cluster.coverage.sees_placement())
            .map(|result| (result.placed, result.replicas.max(decision.workload.pods())));
        let benefit = is_better.then_some(Benefit::Queue { verdict: decision.verdict, placed });
        let taken = fix.steps.iter().map(|step| step.action.clone()).collect_vec();
        let raises = |actions: &[Action]| {
            actions.iter().all(|one| matches!(one, Action::Queue(QueueEdit::Raise { .. })))
        };
        // Another team's queue is worth naming only if it takes the workload as it is.
        let has_moved =
            taken.iter().any(|one| matches!(one, Action::Queue(QueueEdit::Submit { is_typo: false, .. })));
        let mut further =
            if is_better || has_moved { Vec::new() } else { self.remedies(&fix.cluster, &decision, stuck) };
        // One that only waits gets no second change, but for more of the quota that those ahead of it have taken.
        further
            .retain(|actions| decision.is_never() || stuck.is_some() || (raises(&taken) && raises(actions)));
        let pods = result.iter().flat_map(|result| &result.preempted).map(|pod| pod.metadata.reference());
        Proof {
            benefit,
            // The mistake is what matters, so a fix after which it waits ranks with one after which it starts.
            remaining: Remaining::default(),
            preempts: decision.victims.iter().map(|victim| victim.owner()).chain(pods).collect(),
            further: further.into_iter().take(2).map(|actions| FixStep::all(&self.name(), actions)).collect(),
        }
    }
}
