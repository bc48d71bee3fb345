//! Which Workloads Kueue evicts to free quota for another. Nodes play no part in it.

use itertools::Itertools;

use super::{
    Queues,
    quota::{Amounts, Ledger, Member, Slot},
};
use crate::{
    model::{KueueWorkload, PreemptionPolicy},
    sorting::OrderSlice,
};

/// What entitles the preemptor to a holder's quota. Holders are taken in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    /// The holder borrows quota that belongs to the preemptor's side of the tree.
    Owed,
    /// The holder borrows, but the preemptor would have to borrow too.
    OtherQueue,
    OwnQueue,
}

struct Candidate {
    /// An index into `Queues::holders`.
    holder: usize,
    claim: Claim,
    /// The lowest member above both queues.
    common: Member,
}

/// One Workload's need of quota that is in use.
pub(super) struct Preemptor<'a> {
    pub queues: &'a Queues<'a>,
    pub ledger: &'a Ledger<'a>,
    pub queue: Member,
    pub workload: &'a KueueWorkload,
    pub wanted: &'a Amounts,
    /// The slots of which too little is free.
    pub short: &'a [Slot],
}

impl Preemptor<'_> {
    /// Indices into `Queues::holders`. Empty where evicting all that it may evict would not be enough.
    pub fn victims(&self) -> Vec<usize> {
        let candidates = self.candidates();
        let has = |claim| candidates.iter().any(|one| one.claim == claim);
        let is_below_quota =
            |slot: &Slot| self.ledger.used(self.queue, *slot) < self.ledger.tree.quota(self.queue, *slot);
        // Each pass either lets the queue borrow, or holds it to its nominal quota.
        let passes: &[bool] = match self.preempts_to_borrow() {
            _ if !has(Claim::Owed) && !has(Claim::OtherQueue) => &[true],
            false if !self.short.iter().all(is_below_quota) => &[true],
            false if !has(Claim::Owed) => &[false, true],
            _ => &[true, false],
        };
        passes.iter().find_map(|may_borrow| self.fewest(&candidates, *may_borrow)).unwrap_or_default()
    }

    fn preempts_to_borrow(&self) -> bool {
        self.ledger.tree.queues[self.queue].spec.preemption.borrow_within_cohort.policy.is_on()
    }

    fn allows(&self, policy: &PreemptionPolicy, holder: &KueueWorkload) -> bool {
        let (priority, other) = (self.workload.spec.priority, holder.spec.priority);
        match policy {
            PreemptionPolicy::Any => true,
            PreemptionPolicy::LowerPriority => other < priority,
            PreemptionPolicy::LowerOrNewerEqualPriority => {
                other < priority
                    || (other == priority && holder.queued_since() > self.workload.queued_since())
            }
            _ => false,
        }
    }

    fn is_above_quota(&self, ledger: &Ledger, member: Member) -> bool {
        self.short.iter().any(|slot| ledger.would_borrow(member, *slot, 0))
    }

    fn candidates(&self) -> Vec<Candidate> {
        let (tree, mut found) = (self.ledger.tree, Vec::new());
        let rules = &tree.queues[self.queue].spec.preemption;
        let mut take = |queue: Member, policy: &PreemptionPolicy, claim, common| {
            let state = &self.queues.states[queue];
            let eligible = state.holders.iter().filter(|at| {
                let holder = &self.queues.holders[**at];
                self.allows(policy, &holder.workload)
                    && holder.amounts.iter().any(|(slot, _)| self.short.contains(slot))
            });
            if state.is_active && policy.is_on() {
                found.extend(eligible.map(|&holder| Candidate { holder, claim, common }));
            }
        };
        take(self.queue, &rules.within_cluster_queue, Claim::OwnQueue, self.queue);

        let mut has_room = vec![true; tree.up_from(self.queue).count()];
        for &(slot, amount) in self.wanted {
            let lenders = self.ledger.lenders(self.queue, slot, amount);
            has_room.iter_mut().zip(lenders).for_each(|(all, (_, for_slot))| *all &= for_slot);
        }
        let steps = tree.up_from(self.queue).tuple_windows().filter(|_| rules.reclaim_within_cohort.is_on());
        for (level, (below, common)) in steps.enumerate() {
            let claim = if has_room[..=level].contains(&true) { Claim::Owed } else { Claim::OtherQueue };
            let mut open = tree.children(common).iter().filter(|child| **child != below).collect_vec();
            while let Some(&member) = open.pop() {
                match self.is_above_quota(self.ledger, member) {
                    true if member < tree.queues.len() => {
                        take(member, &rules.reclaim_within_cohort, claim, common)
                    }
                    true => open.extend(tree.children(member)),
                    false => {}
                }
            }
        }
        found.order_by_key(|one| (!self.queues.holders[one.holder].is_evicted, one.claim, one.holder));
        found
    }

    fn may_evict(&self, ledger: &Ledger, candidate: &Candidate, may_borrow: bool) -> bool {
        let holder = &self.queues.holders[candidate.holder];
        let rule = &ledger.tree.queues[self.queue].spec.preemption.borrow_within_cohort;
        let yields_to_borrower = || {
            self.allows(&rule.policy, &holder.workload)
                && rule.max_priority_threshold.is_none_or(|most| holder.workload.spec.priority <= most)
        };
        let mut between = ledger.tree.up_from(holder.queue).take_while(|member| *member != candidate.common);
        (candidate.claim != Claim::OtherQueue || !may_borrow || yields_to_borrower())
            && between.all(|member| self.is_above_quota(ledger, member))
    }

    /// Takes candidates until the Workload fits, and then gives back, last first, each that is not needed.
    fn fewest(&self, candidates: &[Candidate], may_borrow: bool) -> Option<Vec<usize>> {
        let fits = |ledger: &Ledger| {
            let borrows = |&(slot, amount): &(Slot, i128)| ledger.would_borrow(self.queue, slot, amount);
            (may_borrow || !self.wanted.iter().any(borrows)) && ledger.fits(self.queue, self.wanted)
        };
        let charge = |ledger: &mut Ledger, at: usize, sign| {
            ledger.charge(self.queues.holders[at].queue, &self.queues.holders[at].amounts, sign)
        };
        let (mut ledger, mut taken) = (self.ledger.clone(), Vec::new());
        let last = candidates.iter().find(|candidate| {
            self.may_evict(&ledger, candidate, may_borrow) && {
                charge(&mut ledger, candidate.holder, -1);
                taken.push(candidate.holder);
                fits(&ledger)
            }
        })?;
        let mut victims = vec![last.holder];
        for &at in taken.iter().rev().skip(1) {
            charge(&mut ledger, at, 1);
            if !fits(&ledger) {
                charge(&mut ledger, at, -1);
                victims.push(at);
            }
        }
        Some(victims)
    }
}
