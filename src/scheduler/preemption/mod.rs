//! DefaultPreemption: which pods of lower priority the scheduler would delete to make room.

mod lack;
mod room;
#[cfg(test)]
mod tests;

use std::{cmp::Reverse, sync::Arc};

use itertools::Itertools;
use lack::Lack;
pub(super) use room::Room;

use super::{Filtered, check::Subject};
use crate::{
    cluster::{Cluster, NodeId},
    model::{Budget, LabelSelector, Meta, Pod, Timestamp},
    sorting::OrderSlice,
};

/// The search ends at this many candidates, or at a tenth of the nodes if that is more.
const MIN_CANDIDATES: usize = 100;

#[derive(Clone, Debug)]
pub struct Victim {
    pub pod: Arc<Pod>,
    /// A budget that allows no such disruption. The scheduler deletes the pod all the same.
    pub breaks: Option<Arc<Budget>>,
}

#[derive(Clone, Debug)]
pub struct Preemption {
    pub node: NodeId,
    /// The most important first. Never empty.
    pub victims: Vec<Victim>,
    /// The scheduler has chosen already, and the victims are terminating.
    pub under_way: bool,
}

#[derive(Clone, Debug)]
pub enum NoPreemption {
    /// No pod on any node has a lower priority.
    NoneLower,
    /// Its `preemptionPolicy` is `Never`.
    Never,
    /// Its scheduler's profile has no preemption.
    Disabled,
    /// Every node is barred by something that removing pods does not change.
    NotHelpful,
    /// The nodes on which preemption could help have no pod of lower priority.
    NoVictims,
    /// The pod does not fit even with every pod of lower priority removed.
    NotEnough,
    /// This victim should have gone by now, and the scheduler waits for it.
    Stuck(Arc<Pod>),
}

pub(super) fn may_preempt(pod: &Pod) -> bool {
    pod.spec.preemption_policy != "Never"
}

/// What the scheduler would do for a pod that fits nowhere.
pub fn preempt(cluster: &Cluster, pod: &Pod) -> Result<Preemption, NoPreemption> {
    check_possible(cluster, pod)?;
    Filtered::run(cluster, pod).preempt()
}

fn check_possible(cluster: &Cluster, pod: &Pod) -> Result<(), NoPreemption> {
    if cluster.pod_index.lowest_priority().is_none_or(|lowest| lowest >= pod.spec.priority()) {
        return Err(NoPreemption::NoneLower);
    }
    if !may_preempt(pod) {
        return Err(NoPreemption::Never);
    }
    if !cluster.profile(&pod.spec).preempts {
        return Err(NoPreemption::Disabled);
    }
    Ok(())
}

impl Filtered<'_> {
    /// Like the function `preempt`, for a caller that has run the filters already.
    pub fn preempt(self) -> Result<Preemption, NoPreemption> {
        let Subject { cluster, pod, .. } = self.subject;
        check_possible(cluster, pod)?;
        let search = Search { cluster, pod, filtered: self };
        let chosen = search.under_way().map_or_else(|| search.best(), Ok)?;
        match chosen.victims.iter().find(|victim| cluster.is_overdue(&victim.pod)) {
            Some(victim) => Err(NoPreemption::Stuck(victim.pod.clone())),
            None => Ok(chosen),
        }
    }
}

/// The scheduler's criteria for a node, in order: budgets broken, the highest priority among the victims, the sum
/// of their priorities, their number, and how long the most important has run. The lowest wins.
type Harm = (usize, i32, i64, usize, Reverse<Timestamp>);

/// Shifted to be positive, so that more victims never look cheaper.
fn weight(priority: i32) -> i64 {
    i64::from(priority) + (1 << 31)
}

struct Search<'a> {
    cluster: &'a Cluster,
    pod: &'a Pod,
    filtered: Filtered<'a>,
}

impl<'a> Search<'a> {
    /// Sorts the most important pod first. One that has not started counts as starting now.
    fn importance(&self, pod: &Pod) -> (Reverse<i32>, Timestamp) {
        (Reverse(pod.spec.priority()), pod.status.start_time.unwrap_or(self.cluster.now))
    }

    fn outranked_on(&self, node: NodeId) -> Vec<&'a Arc<Pod>> {
        let lower =
            self.cluster.pods_on(node).filter(|other| other.spec.priority() < self.pod.spec.priority());
        lower.collect()
    }

    fn under_way(&self) -> Option<Preemption> {
        let node = self.cluster.node_index.id(&self.pod.status.nominated_node_name)?;
        let leaving = self.outranked_on(node).into_iter().filter(|other| other.metadata.is_terminating());
        let mut leaving = leaving.cloned().collect_vec();
        leaving.order_by_key(|other| self.importance(other));
        let suffices = self.filtered.curable().contains(node) && self.filtered.fits_without(node, &leaving);
        let victims = leaving.into_iter().map(|pod| Victim { pod, breaks: None }).collect_vec();
        (suffices && !victims.is_empty()).then_some(Preemption { node, victims, under_way: true })
    }

    fn best(&self) -> Result<Preemption, NoPreemption> {
        let nodes = self.filtered.curable();
        let enough = MIN_CANDIDATES.max(nodes.len() / 10);
        let mut failure = if nodes.is_empty() { NoPreemption::NotHelpful } else { NoPreemption::NoVictims };
        let has_room = Room::needed_by(self.cluster, self.pod).may_be_on(self.cluster);
        let (mut best, mut candidates) = (None::<(Harm, Preemption)>, 0);
        for node in nodes.iter() {
            if matches!(failure, NoPreemption::NotEnough) && !has_room(node) {
                continue;
            }
            let mut lower = self.outranked_on(node);
            let Some(mut least) = lower.iter().map(|pod| self.least_harm(pod)).min() else { continue };
            failure = NoPreemption::NotEnough;
            let lack = self.filtered.lack(node).map(|amounts| Lack::new(amounts, &lower));
            match &lack {
                Some(lack) => {
                    let Some((priority, count)) = lack.least_victims() else { continue };
                    let sum = weight(priority) + (count as i64 - 1) * least.2;
                    least = least.max((0, priority, sum, count, Reverse(Timestamp::MAX)));
                }
                None if !self.filtered.fits_without(node, &lower.iter().copied().cloned().collect_vec()) => {
                    continue;
                }
                None => {}
            }
            if best.as_ref().is_none_or(|(harm, _)| least < *harm) {
                lower.order_by_cached_key(|other| self.importance(other));
                let Some(victims) = self.victims(node, lower, lack) else { continue };
                let harm = self.harm(&victims);
                if best.as_ref().is_none_or(|(known, _)| harm < *known) {
                    best = Some((harm, Preemption { node, victims, under_way: false }));
                }
            }
            candidates += 1;
            if candidates >= enough && best.as_ref().is_some_and(|((broken, ..), _)| *broken == 0) {
                break;
            }
        }
        best.map(|(_, preemption)| preemption).ok_or(failure)
    }

    /// Takes all of `lower` off the node, then puts back each that leaves room, those under a spent budget first.
    fn victims(&self, node: NodeId, lower: Vec<&'a Arc<Pod>>, mut lack: Option<Lack>) -> Option<Vec<Victim>> {
        let mut threatened = self.with_budgets(&lower);
        threatened.order_by_key(|(_, breaks)| breaks.is_none());
        let mut removed = if lack.is_some() { Vec::new() } else { lower.into_iter().cloned().collect() };
        let is_cured = self.filtered.cure(node);
        threatened.retain(|(pod, _)| {
            if let Some(lack) = &mut lack {
                return !lack.spare(pod);
            }
            removed.retain(|other| !Arc::ptr_eq(other, pod));
            let must_go = !is_cured(&removed);
            removed.extend(must_go.then(|| Arc::clone(pod)));
            must_go
        });
        threatened.order_by_key(|(pod, _)| self.importance(pod));
        let victims =
            threatened.into_iter().map(|(pod, breaks)| Victim { pod: pod.clone(), breaks: breaks.cloned() });
        Some(victims.collect_vec()).filter(|victims| !victims.is_empty())
    }

    /// Each pod with the budget that its removal would break. Each in turn uses up one of its budgets' disruptions, whether or not it ends up a victim.
    fn with_budgets(&self, pods: &[&'a Arc<Pod>]) -> Vec<(&'a Arc<Pod>, Option<&'a Arc<Budget>>)> {
        let mut used = Vec::<&Arc<Budget>>::new();
        let victims = pods.iter().map(|pod| {
            let Meta { name, labels, .. } = &pod.metadata;
            // Unlike an eviction, preemption takes an empty selector to match nothing.
            let selects = |selector: &LabelSelector| !selector.is_empty() && !labels.is_empty();
            let mut breaks = None;
            for budget in self.cluster.budget_index.selecting(pod) {
                if budget.spec.selector.as_ref().is_some_and(selects)
                    && !budget.status.disrupted_pods.has(name)
                {
                    used.push(budget);
                    let uses = used.iter().filter(|other| Arc::ptr_eq(other, budget)).count();
                    if uses as i64 > budget.status.disruptions_allowed.into() {
                        breaks.get_or_insert(budget);
                    }
                }
            }
            (*pod, breaks)
        });
        victims.collect()
    }

    /// No choice of victims whose most important is this pod does less harm.
    fn least_harm(&self, pod: &Pod) -> Harm {
        let (Reverse(priority), started) = self.importance(pod);
        (0, priority, weight(priority), 1, Reverse(started))
    }

    fn harm(&self, victims: &[Victim]) -> Harm {
        let broken = victims.iter().filter(|victim| victim.breaks.is_some()).count();
        let sum = victims.iter().map(|victim| weight(victim.pod.spec.priority())).sum();
        let (Reverse(highest), started) = self.importance(&victims[0].pod);
        (broken, highest, sum, victims.len(), Reverse(started))
    }
}
