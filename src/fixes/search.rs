//! The one search for fixes: proves candidates in turn, and adds the further steps that they turn out to need.

use itertools::Itertools;

use super::{
    Action, Fix, FixStep, Fixes, PoolEdit, Risk, SpecEdit,
    candidate::CandidateFix,
    proof::{Goal, Proof, Remaining, prove},
};
use crate::{parallel, sorting::Ordered};

/// `candidates` come least harmful first. The fixes that leave least undone come first, and risky ones last.
pub(super) fn search(
    start: &CandidateFix,
    candidates: impl IntoIterator<Item = Vec<FixStep>>,
    goal: &dyn Goal,
) -> Fixes {
    search_among(start, candidates.into_iter().map(|steps| (steps, None)).collect(), goal)
}

/// Like `search`, for proofs that are slow and leave cores idle. The candidates that no earlier one can make needless are
/// proved side by side.
pub(super) fn search_side_by_side(
    start: &CandidateFix,
    candidates: impl IntoIterator<Item = Vec<FixStep>>,
    goal: &(dyn Goal + Sync),
) -> Fixes {
    let candidates = candidates.into_iter().filter(|steps| !steps.is_empty()).collect_vec();
    let proofs = parallel::map(candidates.iter().enumerate(), |(at, steps)| {
        let may_be_needless = at >= start.cluster.limits.fixes
            || is_destructive(steps)
            || candidates[..at].iter().any(|earlier| contains_all(steps, earlier));
        if may_be_needless { None } else { Some(prove(goal, &start.with_all(steps)?)) }
    });
    search_among(start, candidates.into_iter().zip(proofs).collect(), goal)
}

/// Each candidate comes with its proof, if it has been proved already.
fn search_among(
    start: &CandidateFix,
    candidates: Vec<(Vec<FixStep>, Option<Proof>)>,
    goal: &dyn Goal,
) -> Fixes {
    let limits = &start.cluster.limits;
    let (mut search, mut kept) = (Search { goal, proofs: 0 }, Vec::<(Remaining, Fix)>::new());
    for (steps, proof) in candidates.into_iter().filter(|(steps, _)| !steps.is_empty()) {
        // A destructive fix is offered only where nothing else works.
        let is_needless =
            |(_, known): &(Remaining, Fix)| is_destructive(&steps) && !is_destructive(&known.steps);
        // A fix that contains every action of a less harmful one is skipped, even for another node.
        let is_risky = Risk::of(start, &steps).is_some();
        let is_repeat = |(_, known): &(Remaining, Fix)| {
            (is_risky || known.risk.is_none()) && contains_all(&steps, &known.steps)
        };
        if kept.len() < limits.fixes && !kept.iter().any(is_needless) && !kept.iter().any(is_repeat) {
            let found =
                start.with_all(&steps).and_then(|fix| search.complete(fix, proof, limits.fix_extensions));
            kept.extend(found.filter(|(_, fix)| kept.iter().all(|(_, known)| known.steps != fix.steps)));
        }
    }
    // Where more of its own nodes would do, a selector is no mistake, and dropping it comes after adding them.
    let only_adds = |fix: &Fix| {
        fix.steps.iter().all(|step| match &step.action {
            Action::AddNodes(new) => new.is_plain_copy(),
            other => matches!(other, Action::Pool(PoolEdit::Limit { .. })),
        })
    };
    let pool_is_full = kept.iter().any(|(_, fix)| fix.risk.is_none() && only_adds(fix));
    let leaves_pool = |fix: &Fix| {
        fix.steps.iter().any(|step| {
            matches!(step.action, Action::Spec(SpecEdit::DropSelector(_) | SpecEdit::PreferNodes { .. }))
        })
    };
    let found = kept
        .into_iter()
        .ordered_by_key(|(remaining, fix)| (fix.risk.is_some(), *remaining, pool_is_full && leaves_pool(fix)))
        .map(|(_, fix)| fix)
        .collect();
    Fixes { found, is_cut_short: search.proofs > limits.fix_proofs }
}

/// Whether the steps delete a pod for good, or take its device or claim away.
fn is_destructive(steps: &[FixStep]) -> bool {
    steps.iter().any(|step| step.action.is_destructive())
}

fn contains_all(steps: &[FixStep], others: &[FixStep]) -> bool {
    others.iter().all(|other| steps.iter().any(|step| is_alike(other, step)))
}

/// Whether two steps would read as the same advice, though they may name other nodes, pods or amounts.
fn is_alike(a: &FixStep, b: &FixStep) -> bool {
    let is_same_kind = || a.subject == b.subject && a.action.kind() == b.action.kind();
    match &a.action {
        Action::Spec(SpecEdit::Amounts { .. }) => is_same_kind(),
        Action::Spec(_)
        | Action::SetQuota { .. }
        | Action::Budget(..)
        | Action::Pool(_)
        | Action::Queue(_)
        | Action::OneUnavailable
        | Action::Recreate => a == b,
        _ => is_same_kind(),
    }
}

struct Search<'a> {
    goal: &'a dyn Goal,
    proofs: usize,
}

impl Search<'_> {
    /// The candidate, or the extension of it that leaves least undone.
    fn complete(
        &mut self,
        candidate: CandidateFix,
        proof: Option<Proof>,
        further_steps: usize,
    ) -> Option<(Remaining, Fix)> {
        self.proofs += 1;
        if self.proofs > candidate.cluster.limits.fix_proofs {
            return None;
        }
        let Proof { benefit, remaining, preempts, further } =
            proof.unwrap_or_else(|| prove(self.goal, &candidate));
        let mut best = benefit.map(|benefit| (remaining, candidate.to_fix(benefit, preempts)));
        for steps in further.iter().filter(|steps| further_steps > 0 && !steps.is_empty()) {
            let least = best.as_ref().map(|(remaining, _)| *remaining);
            // A partial fix that is safe is not traded for a whole one that is risky.
            let is_safe = best.as_ref().is_some_and(|(_, fix)| fix.risk.is_none());
            if least != Some(Remaining::default()) {
                let longer =
                    candidate.with_all(steps).and_then(|next| self.complete(next, None, further_steps - 1));
                best = longer
                    .filter(|(remaining, fix)| {
                        least.is_none_or(|least| *remaining < least) && (fix.risk.is_none() || !is_safe)
                    })
                    .or(best);
            }
        }
        best
    }
}
