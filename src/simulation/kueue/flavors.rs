//! Gives each resource group that a Workload touches one flavor, and finds the victims that this takes.

use std::{cmp::Reverse, collections::BTreeMap};

use itertools::Itertools;

use super::{
    Cause, Queues, Shortage,
    preemption::Preemptor,
    quota::{Ledger, Member, Slot},
    request::{Request, SetRequest},
};
use crate::model::{
    ClusterQueue, PODS, PodSetAssignment, PodSpec, Quantity, QueueAdmission, Requirement, ResourceFlavor,
    ResourceGroup, Text,
};

/// How a request could be met, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    RuledOut,
    /// It may preempt, but that would not be enough.
    LacksVictims,
    PreemptsOwnQueue,
    PreemptsOtherQueues,
    Fits,
}

#[derive(Clone, Copy)]
struct Rating {
    mode: Mode,
    /// How far up the tree of cohorts it borrows.
    borrowing: usize,
}

/// One resource of one pod set, with the flavor that it was given.
#[derive(Clone)]
struct Grant {
    set: usize,
    resource: Text,
    flavor: Text,
    slot: Slot,
    amount: i128,
    rating: Rating,
}

/// By pod set and resource group, the flavor at which a search starts, if that is not the first.
type Starts = BTreeMap<(usize, usize), usize>;

/// What Kueue proposes for a Workload in one attempt.
#[derive(Clone, Default)]
pub(super) struct Attempt {
    /// How many pods of each pod set it admits.
    counts: Vec<usize>,
    grants: Vec<Grant>,
    /// Some resource group has no flavor that could serve.
    pub is_ruled_out: bool,
    /// Indices into `Queues::holders`.
    pub victims: Vec<usize>,
    /// All that speaks against the flavors of the groups that do not fit.
    pub objections: Vec<Cause>,
    /// Where the following attempt resumes.
    next: Starts,
}

impl Attempt {
    pub fn fits(&self) -> bool {
        !self.is_ruled_out && self.grants.iter().all(|grant| grant.rating.mode == Mode::Fits)
    }

    pub fn succeeds(&self) -> bool {
        self.fits() || !self.victims.is_empty()
    }

    pub fn borrowing(&self) -> usize {
        self.grants.iter().map(|grant| grant.rating.borrowing).max().unwrap_or(0)
    }

    pub fn amounts(&self) -> Vec<(Slot, i128)> {
        sum(self.grants.iter())
    }

    pub fn admission(&self, queue: &ClusterQueue, request: &Request) -> QueueAdmission {
        let sets = request.sets.iter().enumerate().map(|(at, set)| {
            let grants_of_set = || self.grants.iter().filter(move |grant| grant.set == at);
            let used = |grant: &Grant| Quantity::from_milli(&grant.resource, grant.amount);
            PodSetAssignment {
                name: set.name.clone(),
                count: Some(self.counts[at]),
                flavors: grants_of_set()
                    .map(|grant| (grant.resource.clone(), grant.flavor.clone()))
                    .collect(),
                resource_usage: grants_of_set().map(|grant| (grant.resource.clone(), used(grant))).collect(),
            }
        });
        QueueAdmission { cluster_queue: queue.metadata.name.clone(), pod_set_assignments: sets.collect() }
    }
}

fn sum<'a>(grants: impl Iterator<Item = &'a Grant>) -> Vec<(Slot, i128)> {
    let mut total = BTreeMap::new();
    grants.for_each(|grant| *total.entry(grant.slot).or_insert(0) += grant.amount);
    total.into_iter().collect()
}

/// Assigns the flavors of one ClusterQueue to one Workload, given the usage in `ledger`.
#[derive(Clone, Copy)]
pub(super) struct Assigner<'a> {
    pub queues: &'a Queues<'a>,
    pub ledger: &'a Ledger<'a>,
    pub queue: Member,
    pub request: &'a Request,
}

impl Assigner<'_> {
    fn spec(&self) -> &ClusterQueue {
        &self.ledger.tree.queues[self.queue]
    }

    /// Each attempt that fails is followed by one that resumes after the flavors at which it stopped.
    /// The list is never empty, and ends at the first success or before the attempts would repeat.
    pub fn attempts(&self) -> Vec<Attempt> {
        let (mut attempts, mut tried) = (Vec::new(), vec![Starts::new()]);
        loop {
            let attempt = self.whole_or_in_part(&tried[tried.len() - 1]);
            let is_last = attempt.succeeds() || tried.contains(&attempt.next);
            tried.push(attempt.next.clone());
            attempts.push(attempt);
            if is_last {
                return attempts;
            }
        }
    }

    pub fn first_attempt(&self) -> Attempt {
        self.whole_or_in_part(&Starts::new())
    }

    /// Kueue cuts a Workload that allows it to the most pods that succeed, by bisection.
    fn whole_or_in_part(&self, starts: &Starts) -> Attempt {
        let mut best = self.attempt(self.request.counts_without(0), starts);
        let (mut least, mut most) = (0, self.request.optional_pods() + 1);
        if best.succeeds() || most == 1 {
            return best;
        }
        while least < most {
            let left_out = (least + most) / 2;
            match self.attempt(self.request.counts_without(left_out), starts) {
                smaller if smaller.succeeds() => (best, most) = (smaller, left_out),
                _ => least = left_out + 1,
            }
        }
        best
    }

    fn attempt(&self, counts: Vec<usize>, starts: &Starts) -> Attempt {
        let mut attempt = Attempt { counts, ..Attempt::default() };
        let ignores_uncovered = self.queues.settings.resources.quota_check_strategy == "IgnoreUndeclared";
        for (at, set) in self.request.sets.iter().enumerate() {
            let wanted = self.wanted(set, attempt.counts[at]);
            for (resource, wanted) in wanted.iter().cloned() {
                if wanted > 0 && !self.spec().covers(&resource) && !ignores_uncovered {
                    attempt.objections.push(Cause::NotCovered { resource, wanted });
                    attempt.is_ruled_out = true;
                }
            }
            for (index, group) in self.spec().spec.resource_groups.iter().enumerate() {
                let covered =
                    wanted.iter().filter(|(resource, _)| group.covers(resource)).cloned().collect_vec();
                if !covered.is_empty() {
                    let start = starts.get(&(at, index)).copied().unwrap_or(0);
                    let next = self.choose_flavor(&mut attempt, at, group, start, &covered);
                    attempt.next.extend(next.map(|next| ((at, index), next)));
                }
            }
        }
        if attempt.is_ruled_out {
            attempt.next.clear();
        } else if !attempt.fits() {
            attempt.victims = self.victims(&attempt);
        }
        attempt
    }

    fn wanted(&self, set: &SetRequest, count: usize) -> Vec<(Text, i128)> {
        let pods = self.spec().covers(PODS).then(|| (Text::new_static(PODS), 1000));
        let each = set.each.iter().filter(|(resource, _)| resource != PODS).cloned().chain(pods);
        // The cap keeps sums of absurd amounts from overflowing.
        each.map(|(resource, amount)| (resource, amount.saturating_mul(count as i128).min(1 << 100)))
            .collect()
    }

    /// Adds the best flavor's grants to the attempt. Returns the next flavor, if the search stopped before the last.
    fn choose_flavor(
        &self,
        attempt: &mut Attempt,
        set: usize,
        group: &ResourceGroup,
        start: usize,
        wanted: &[(Text, i128)],
    ) -> Option<usize> {
        let (mut best, mut next, mut objections) = (None::<(Rating, Vec<Grant>)>, None, Vec::new());
        for (index, listed) in group.flavors.iter().enumerate().skip(start) {
            let flavor = self.queues.cluster.flavors.named(&listed.name);
            let mismatches =
                flavor.map(|flavor| mismatches(flavor, &self.request.sets[set].spec)).unwrap_or_default();
            let is_usable = mismatches.is_empty();
            objections.extend(mismatches);
            let grants = wanted.iter().map(|(resource, amount)| {
                let slot = self.ledger.tree.slot(&listed.name, resource).unwrap_or(Slot::MAX);
                let earlier: i128 =
                    attempt.grants.iter().filter(|grant| grant.slot == slot).map(|grant| grant.amount).sum();
                let shortage = self.shortage(&listed.name, resource, slot, earlier + amount);
                let rating = match &shortage {
                    _ if !is_usable => Rating { mode: Mode::RuledOut, borrowing: 0 },
                    shortage => self.rate(slot, earlier + amount, shortage.as_ref()),
                };
                objections.extend(shortage.filter(|cause| is_usable || !cause.is_temporary()));
                Grant {
                    set,
                    resource: resource.clone(),
                    flavor: listed.name.clone(),
                    slot,
                    amount: *amount,
                    rating,
                }
            });
            let grants = grants.collect_vec();
            let worst = grants.iter().map(|grant| grant.rating).min_by_key(|rating| self.preference(*rating));
            let Some(rating) = worst.filter(|rating| rating.mode != Mode::RuledOut) else { continue };
            let looks_on = self.tries_next_flavor(rating);
            if !looks_on
                || best.as_ref().is_none_or(|(best, _)| self.preference(rating) > self.preference(*best))
            {
                best = Some((rating, grants));
            }
            if !looks_on {
                next = Some(index + 1).filter(|next| *next < group.flavors.len());
                break;
            }
        }
        if best.as_ref().is_none_or(|(rating, _)| rating.mode != Mode::Fits) {
            attempt.objections.extend(objections);
        }
        attempt.is_ruled_out |= best.is_none();
        attempt.grants.extend(best.into_iter().flat_map(|(_, grants)| grants));
        next
    }

    /// Whether the queue's `flavorFungibility` has the search go on past a flavor with this rating.
    fn tries_next_flavor(&self, Rating { mode, borrowing }: Rating) -> bool {
        let fungibility = &self.spec().spec.flavor_fungibility;
        let avoids_preempting = match mode {
            Mode::Fits => false,
            Mode::LacksVictims => true,
            _ => fungibility.when_can_preempt != "MayStopSearch",
        };
        avoids_preempting || (borrowing > 0 && fungibility.when_can_borrow == "TryNextFlavor")
    }

    /// The key by which flavors are compared. Higher is better.
    fn preference(&self, Rating { mode, borrowing }: Rating) -> impl Ord + use<> {
        let puts_lender_first = self.spec().spec.flavor_fungibility.preference == "PreemptionOverBorrowing";
        let lender_first = Reverse(if puts_lender_first { borrowing } else { 0 });
        (mode > Mode::RuledOut, mode > Mode::LacksVictims, lender_first, mode, Reverse(borrowing))
    }

    /// None where the amount is free now.
    fn shortage(&self, flavor: &Text, resource: &Text, slot: Slot, wanted: i128) -> Option<Cause> {
        let tree = self.ledger.tree;
        let within = |ledger: &Ledger| {
            let available = ledger.free(self.queue, slot);
            let below_ceiling =
                tree.ceiling(self.queue, slot).map(|most| most - ledger.used(self.queue, slot));
            let is_by_borrowing_limit = below_ceiling.is_some_and(|room| room <= available);
            let (flavor, resource) = (flavor.clone(), resource.clone());
            (wanted > available).then_some(Shortage {
                flavor,
                resource,
                wanted,
                available,
                is_by_borrowing_limit,
            })
        };
        let now = within(self.ledger)?;
        Some(within(&Ledger::idle(tree)).map(Cause::OverMaximum).unwrap_or_else(|| {
            let holder = if now.is_by_borrowing_limit { self.queue } else { tree.root(self.queue) };
            Cause::QuotaInUse(now, self.queues.holdings(holder, slot))
        }))
    }

    fn rate(&self, slot: Slot, amount: i128, shortage: Option<&Cause>) -> Rating {
        let (tree, queue) = (self.ledger.tree, self.queue);
        let rated =
            |mode, ledger: &Ledger| Rating { mode, borrowing: ledger.borrowing_height(queue, slot, amount) };
        let may_preempt = || {
            amount <= tree.quota(queue, slot)
                || tree.parent(self.ledger.lender(queue, slot, amount)).is_some()
                || self.spec().spec.preemption.borrow_within_cohort.policy.is_on()
        };
        match shortage {
            None => return rated(Mode::Fits, self.ledger),
            Some(Cause::QuotaInUse(..)) if may_preempt() => {}
            Some(_) => return rated(Mode::RuledOut, self.ledger),
        }
        let victims = self.preempt(&[(slot, amount)], &[slot]);
        let mode = match victims.iter().any(|at| self.queues.holders[*at].queue == queue) {
            _ if victims.is_empty() => Mode::LacksVictims,
            true => Mode::PreemptsOwnQueue,
            false => Mode::PreemptsOtherQueues,
        };
        rated(mode, &self.without(&victims))
    }

    fn preempt(&self, wanted: &[(Slot, i128)], short: &[Slot]) -> Vec<usize> {
        let Self { queues, ledger, queue, request } = *self;
        Preemptor { queues, ledger, queue, workload: &request.workload, wanted, short }.victims()
    }

    /// Kueue's search overlooks `pods`. If its victims would free too few of those, it preempts nobody.
    fn victims(&self, attempt: &Attempt) -> Vec<usize> {
        let short =
            attempt.grants.iter().filter(|grant| grant.rating.mode != Mode::Fits).map(|grant| grant.slot);
        let wanted = sum(attempt.grants.iter().filter(|grant| grant.resource != PODS));
        let victims = self.preempt(&wanted, &short.collect_vec());
        if self.without(&victims).fits(self.queue, &attempt.amounts()) { victims } else { Vec::new() }
    }

    /// The ledger once these holders have gone.
    pub fn without(&self, victims: &[usize]) -> Ledger<'_> {
        let mut ledger = self.ledger.clone();
        let holders = victims.iter().map(|at| &self.queues.holders[*at]);
        holders.for_each(|holder| ledger.charge(holder.queue, &holder.amounts, -1));
        ledger
    }
}

/// Why a pod may not use a flavor. Its selector and affinity count only on the flavor's own keys.
fn mismatches(ResourceFlavor { metadata, spec: flavor }: &ResourceFlavor, pod: &PodSpec) -> Vec<Cause> {
    let taints = flavor.node_taints.iter().filter(|taint| {
        taint.bars_scheduling()
            && !pod.tolerates(taint)
            && !flavor.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    });
    let is_unmet = |wanted: &Requirement| {
        flavor.node_labels.get(&wanted.key).is_some_and(|value| !wanted.accepts(Some(value)))
    };
    let selected =
        pod.node_selector.iter().map(|(key, value)| Requirement::equals(key, value)).find(is_unmet);
    let terms =
        pod.affinity().node_affinity.required.iter().flat_map(|selector| &selector.node_selector_terms);
    // One term that the flavor meets is enough.
    let unmet: Option<Vec<_>> =
        terms.map(|term| term.match_expressions.iter().find(|wanted| is_unmet(wanted))).collect();
    let required = unmet.and_then(|unmet| unmet.first().copied().cloned());
    let name = || metadata.name.clone();
    let affinity = [(selected, true), (required, false)].into_iter().filter_map(|(wanted, is_selector)| {
        Some(Cause::FlavorAffinity { flavor: name(), wanted: wanted?, is_selector })
    });
    taints.map(|taint| Cause::FlavorTaint { flavor: name(), taint: taint.clone() }).chain(affinity).collect()
}
