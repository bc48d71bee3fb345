//! Whose turn it is. Each ClusterQueue offers its head, and the heads of one cohort compete for its spare quota.

use std::{cmp::Reverse, sync::Arc};

use super::{
    Cause, Queues,
    flavors::{Assigner, Attempt},
    quota::{Ledger, Member},
    request::Request,
};
use crate::model::{KueueWorkload, PreemptionPolicy, Text, Timestamp};

/// The order of a line: by priority, and then by age.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank(Reverse<i32>, Option<Timestamp>, Text, Text);

impl Rank {
    pub fn of(workload: &KueueWorkload) -> Self {
        let meta = &workload.metadata;
        Self(Reverse(workload.spec.priority), workload.queued_since(), meta.uid.clone(), meta.name.clone())
    }
}

/// The head of a StrictFIFO queue that cannot be admitted. Kueue tries it in every cycle.
pub(super) struct Head {
    workload: Arc<KueueWorkload>,
    queue: Member,
    /// Kueue makes one of these attempts in each cycle, and starts over after the last.
    attempts: Vec<Attempt>,
}

impl Head {
    /// An attempt that needs preemption and finds no victims has its request set aside for the cycle.
    fn set_aside(&self, attempt: &Attempt, ledger: &mut Ledger) {
        let (tree, queue) = (ledger.tree, self.queue);
        let mut amounts = attempt.amounts();
        for (slot, amount) in &mut amounts {
            let most = if attempt.borrowing() > 0 {
                tree.ceiling(queue, *slot)
            } else {
                Some(tree.quota(queue, *slot))
            };
            *amount = most.map_or(*amount, |most| (most - ledger.used(queue, *slot)).min(*amount).max(0));
        }
        ledger.charge(queue, &amounts, 1);
    }
}

impl Queues<'_> {
    /// How many in its queue's line come before a Workload, which need not be in it.
    pub(super) fn ahead_of(&self, queue: Member, workload: &KueueWorkload) -> usize {
        let rank = Rank::of(workload);
        self.states[queue].line.partition_point(|other| Rank::of(other) < rank)
    }

    /// The Workload that the queue tries in place of this one. Under BestEffortFIFO it passes over all but one
    /// that another queue's head keeps out, since that one is retried at once.
    pub(super) fn behind_head(&self, queue: Member, workload: &KueueWorkload) -> Option<Cause> {
        let state = &self.states[queue];
        let head = if self.tree.queues[queue].is_strict() {
            state.line.first()
        } else {
            let find = || {
                let mut line = state.line.iter().take_while(|_| !self.rivals(queue).is_empty());
                line.find(|other| self.is_kept_out(queue, other)).cloned()
            };
            state.kept_out.get_or_init(find).as_ref()
        };
        let head = head.filter(|head| Rank::of(head) < Rank::of(workload))?;
        let can_never_start =
            *state.is_stuck_for_good.get_or_init(|| self.decide(head.clone().into()).is_never());
        Some(Cause::BehindHead { head: head.owner(), can_never_start })
    }

    /// None for a Workload that is refused before it is given flavors.
    fn attempts_of(&self, queue: Member, workload: &Arc<KueueWorkload>) -> Option<Vec<Attempt>> {
        let request = &Request::of(self.cluster, &self.settings, workload);
        let assigner = Assigner { queues: self, ledger: &self.ledger(), queue, request };
        request.objections.is_empty().then(|| assigner.attempts())
    }

    fn is_kept_out(&self, queue: Member, workload: &Arc<KueueWorkload>) -> bool {
        let success =
            self.attempts_of(queue, workload).and_then(|mut all| all.pop()).filter(Attempt::succeeds);
        success.is_some_and(|attempt| self.kept_for_head(queue, workload, &attempt).is_some())
    }

    fn head(&self, queue: Member) -> Option<&Arc<Head>> {
        let (spec, state) = (&self.tree.queues[queue], &self.states[queue]);
        let find = || {
            // A queue that may reclaim any quota that it has lent needs none set aside.
            let sets_aside = state.is_active
                && spec.is_strict()
                && spec.spec.preemption.reclaim_within_cohort != PreemptionPolicy::Any;
            let workload = state.line.first().filter(|_| sets_aside)?.clone();
            let attempts = self.attempts_of(queue, &workload)?;
            let is_stuck = !attempts.iter().any(Attempt::succeeds)
                && !attempts.iter().all(|attempt| attempt.is_ruled_out);
            is_stuck.then(|| Arc::new(Head { workload, queue, attempts }))
        };
        state.head.get_or_init(find).as_ref()
    }

    fn rivals(&self, queue: Member) -> &[Arc<Head>] {
        self.states[queue].rivals.get_or_init(|| {
            let root = self.tree.root(queue);
            let others =
                (0..self.states.len()).filter(|other| *other != queue && self.tree.root(*other) == root);
            others.filter_map(|other| self.head(other).cloned()).collect()
        })
    }

    /// The head that keeps a successful attempt out in every cycle. Heads go by least borrowing, and then by rank.
    pub(super) fn kept_for_head(
        &self,
        queue: Member,
        workload: &KueueWorkload,
        attempt: &Attempt,
    ) -> Option<Cause> {
        let rivals = self.rivals(queue);
        let cycles = rivals.iter().map(|head| head.attempts.len()).max()?;
        let (turn, wanted) = ((attempt.borrowing(), Rank::of(workload)), attempt.amounts());
        let keeper = |cycle: usize| {
            let mut ledger = self.ledger();
            let victims = attempt.victims.iter().map(|at| &self.holders[*at]);
            victims.for_each(|victim| ledger.charge(victim.queue, &victim.amounts, -1));
            rivals.iter().find(|head| {
                let rival_attempt = &head.attempts[cycle % head.attempts.len()];
                !rival_attempt.is_ruled_out
                    && (rival_attempt.borrowing(), Rank::of(&head.workload)) < turn
                    && {
                        head.set_aside(rival_attempt, &mut ledger);
                        !ledger.fits(queue, &wanted)
                    }
            })
        };
        let head = (0..cycles).map(keeper).collect::<Option<Vec<_>>>()?[0];
        let queue = self.tree.queues[head.queue].metadata.name.clone();
        Some(Cause::KeptForHead { head: head.workload.owner(), queue })
    }
}
