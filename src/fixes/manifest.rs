//! Fixes for `check-manifest`: do all the pods run, and does the rollout finish, once the files are edited?

use itertools::Itertools;

use super::{
    Action, Benefit, BlockedPods, FixStep, Fixes, QueueEdit, Relax, SpecEdit,
    candidate::CandidateFix,
    harm, pools,
    proof::{Goal, Proof, Remaining},
    propose::{BoundVolumes, propose},
    queued::{Held, for_held},
    search::search,
};
use crate::{
    analysis::rollout::{self, QuotaNeed, StuckAt, Verdict, WorkloadResult},
    model::Ref,
    simulation::{AddedNodes, Ending, NodeSupply, Policy, Simulation, StuckCause},
    sorting::OrderSlice,
};

/// For the worst that is wrong with a workload, its next rollout included.
pub fn for_manifest(result: &WorkloadResult) -> Fixes {
    let rollout = result.next_rollout.as_ref().unwrap_or(&result.rollout);
    let Some(at) = result.shortfall.as_ref().or(rollout.stuck_at.as_ref()) else { return Fixes::default() };
    if let Some(decision) = result.queue.as_ref().filter(|decision| decision.holds()) {
        let once_admitted = Some(at).filter(|at| !matches!(at.stuck.cause, StuckCause::Queued(_)));
        return for_held(
            &result.before,
            &Held { decision, applied: Some(result.applied.clone()), once_admitted },
        );
    }
    let (name, mut start) = (result.applied.name(), CandidateFix::new(&result.before));
    start.workloads.push(result.applied.clone());

    let raises = rollout.quota_needed.iter().cloned().map(|QuotaNeed { quota, resource, hard, needed }| {
        Action::SetQuota { quota: quota.name, resource, from: hard, to: needed, is_typo: false }
    });
    let (mut lists, mut is_cut_short) = (vec![raises.collect_vec()], false);
    let waits_for_quota = result.shortfall.is_none() && !rollout.quota_needed.is_empty();
    let missing = result.replicas.saturating_sub(result.placed).max(1);
    if let Some(blocked) = BlockedPods::of(&at.stuck, missing).filter(|_| !waits_for_quota) {
        let proposals = propose(&at.cluster, &blocked, BoundVolumes::Keep);
        is_cut_short = proposals.is_cut_short;
        lists.extend(for_files(proposals.lists));
        lists.extend(
            at.stuck
                .is_unschedulable()
                .then(|| pools::remedies(&at.cluster, &at.stuck.pod))
                .into_iter()
                .flatten(),
        );
        lists.extend(softened(at).map(|edit| vec![Action::Spec(edit)]));
    }
    if result.shortfall.is_some() && result.placed > 0 && result.applied.workload.spec.replicas.is_some() {
        lists.push(vec![Action::Scale { from: result.replicas, to: result.placed }]);
    }
    let mut candidates = lists.into_iter().map(|actions| FixStep::all(&name, actions)).collect_vec();
    if rollout.verdict == Verdict::Stuck || !at.stuck.is_unschedulable() && !waits_for_quota {
        // The quota that spares the whole rollout a wait is a candidate already.
        let raises_quota =
            |steps: &Vec<FixStep>| steps.iter().any(|step| matches!(step.action, Action::SetQuota { .. }));
        let further = start.further_steps(at, &name, |_| AddedNodes::new()).into_iter();
        candidates.extend(further.filter(|steps| !waits_for_quota || !raises_quota(steps)));
    }
    if rollout.verdict == Verdict::None {
        // No strategy helps where nothing rolls.
        let is_strategy = |step: &FixStep| matches!(step.action, Action::OneUnavailable | Action::Recreate);
        candidates.retain(|steps| !steps.iter().any(is_strategy));
    }
    // At equal harm the strategy comes first, since an edit to the template may need it as well.
    candidates.order_by_key(|steps| {
        let actions = || steps.iter().map(|step| &step.action);
        (harm::of_all(actions()), !actions().any(|action| *action == Action::OneUnavailable))
    });
    let fixes = search(&start, candidates, &Deploys { was: result, was_verdict: rollout.verdict });
    Fixes { is_cut_short: fixes.is_cut_short || is_cut_short, ..fixes }
}

/// The proposals that suit a template as it is written. It has no pods yet, and no selector of a flavor.
pub(super) fn for_files(lists: Vec<Vec<Action>>) -> Vec<Vec<Action>> {
    let lists = lists.into_iter().filter(|actions| !actions.iter().any(Action::touches_pods));
    // A flavor's correction is followed by the same correction to the pod.
    let corrects_flavor = |action: &Action| matches!(action, Action::Queue(QueueEdit::Relabel { .. }));
    let without_renames = |actions: Vec<Action>| {
        let pairs = actions.iter().enumerate();
        pairs
            .filter(|(at, _)| *at == 0 || !corrects_flavor(&actions[at - 1]))
            .map(|(_, action)| action.clone())
            .collect()
    };
    lists.map(without_renames).collect()
}

/// Rules about a pod's own siblings. One pod's best remedy may not hold for the whole rollout, where these always do.
fn softened(StuckAt { stuck, .. }: &StuckAt) -> impl Iterator<Item = SpecEdit> {
    let spreads = stuck.pod.spec.topology_spread_constraints.iter().enumerate().map(|(index, spread)| {
        SpecEdit::Spread { index, key: spread.topology_key.clone(), relax: Relax::ScheduleAnyway }
    });
    let terms = stuck.pod.spec.affinity().pod_anti_affinity.required.iter().enumerate();
    let terms =
        terms.map(|(index, term)| SpecEdit::PreferPods { anti: true, index, key: term.topology_key.clone() });
    stuck.is_unschedulable().then(|| spreads.chain(terms)).into_iter().flatten()
}

/// The goal that all of a workload's pods run, and that its rollout goes better than it did.
struct Deploys<'a> {
    was: &'a WorkloadResult,
    was_verdict: Verdict,
}

impl Goal for Deploys<'_> {
    fn subject(&self) -> Option<Ref> {
        Some(self.was.applied.name())
    }

    fn policy(&self) -> Policy {
        rollout::manifest_policy()
    }

    /// The rollout is played again step by step, since its end does not show whether it had to wait.
    fn ask_again(&self, fix: &CandidateFix, _: &Simulation) -> Proof {
        let Self { was, was_verdict } = *self;
        let applied = &fix.workloads[0];
        let judge = |supply: Option<&NodeSupply>| {
            let mut start = rollout::manifest_simulation(&fix.cluster, supply);
            for pod in fix.deleted.iter().filter_map(|name| fix.cluster.pods.get(&name.namespace, &name.name))
            {
                start.end(pod, Ending::Deleted);
            }
            rollout::judge(&start, applied)
        };
        // A workload that only lacks new nodes gets the fixes that do without them.
        let counted_on = || was.once_grown.is_none().then(|| NodeSupply::counted_on(&fix.cluster)).flatten();
        let supply = fix.supply().or_else(counted_on);
        let (now, after) = judge(supply.as_ref());
        let rollout = match (&was.next_rollout, &now.shortfall) {
            // The rollout that the fix starts comes first, and the old pods' rules still hold for it.
            (Some(_), None) if now.rollout.verdict != Verdict::Stuck => {
                rollout::next_rollout(&after.cluster, applied, supply.as_ref())
            }
            _ => now.rollout,
        };
        let stuck_at = now.shortfall.or(rollout.stuck_at.filter(|_| rollout.verdict == Verdict::Stuck));
        let benefit = match &stuck_at {
            Some(_) => None,
            None if was.shortfall.is_some() => Some(Benefit::Replicas(now.replicas)),
            None => (rollout.verdict < was_verdict).then_some(Benefit::Rollout(rollout.verdict)),
        };
        let grow = |supply| judge(Some(&supply)).1.added_nodes;
        let further = stuck_at.map(|at| fix.further_steps(&at, &applied.name(), grow));
        let victims = now.queue.iter().flat_map(|decision| &decision.victims).map(|victim| victim.owner());
        let preempts = now.preempted.iter().map(|pod| pod.metadata.reference()).chain(victims).collect();
        Proof { benefit, remaining: Remaining::default(), preempts, further: further.unwrap_or_default() }
    }
}
