//! The pods that spoil the verdict. Replicas with one cause are shown once.

use std::{cmp::Reverse, collections::BTreeMap};

use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use super::{DrainReport, closed, full_name, pod_name};
use crate::{
    admission::EvictionBlock,
    analysis::drain::{DrainStep, MissingFlag, Pace, PodOutcome, PodResult, Stay},
    cluster::{Cluster, NodeSet},
    escape::BREAK,
    model::ComesBack,
    parallel,
    simulation::{Stuck, StuckCause},
    sorting::Ordered,
    words::{self, count, intended_nodes, truncated_list},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rows {
    ByWorkload,
    /// Workloads that the same rules hold share a row.
    ByCause,
}

/// What pods of one workload must have in common to be shown once.
fn cause<'a>(outcome: &'a PodOutcome, closed: &NodeSet) -> Option<(u8, Vec<&'a str>)> {
    let rules = |stuck: &'a Stuck| -> Vec<&'a str> {
        match &stuck.cause {
            StuckCause::Refused(refusals) => refusals.iter().map(|refusal| refusal.rule()).collect(),
            // A row leads with the nearest of the nodes that stay.
            StuckCause::Unschedulable(barred, _) => intended_nodes::staying(&barred.groups(), closed)
                .take(1)
                .flat_map(|group| &group.reasons)
                .map(|reason| reason.rule())
                .unique()
                .ordered()
                .collect(),
            StuckCause::Gated
            | StuckCause::Queued(_)
            | StuckCause::NoScheduler
            | StuckCause::OldPodLingers(_)
            | StuckCause::NotEvicted(_)
            | StuckCause::NotStarting(_) => Vec::new(),
        }
    };
    Some(match outcome {
        PodOutcome::Blocked(EvictionBlock::Budget { budget, .. }) => (0, vec![&budget.metadata.name]),
        PodOutcome::Blocked(EvictionBlock::SeveralBudgets(_)) => (1, Vec::new()),
        PodOutcome::Blocked(EvictionBlock::Denied(denial)) => (2, vec![&denial.by]),
        PodOutcome::Blocked(EvictionBlock::Policy(denial)) => (2, vec![&denial.policy]),
        PodOutcome::Blocked(EvictionBlock::DeadWebhook(dead)) => (2, vec![&dead.name]),
        PodOutcome::Blocked(EvictionBlock::Operator(_)) => (2, Vec::new()),
        PodOutcome::Blocked(EvictionBlock::Overdue) => (3, Vec::new()),
        PodOutcome::Pending(stuck) => (4, rules(stuck)),
        PodOutcome::Lost => (5, Vec::new()),
        PodOutcome::Waits(_, stuck) => (6, rules(stuck)),
        PodOutcome::Moves(_) | PodOutcome::Stays(_) | PodOutcome::Removed => return None,
    })
}

/// The title of its table, and its cells.
pub(super) type Problem = (&'static str, [String; 2]);

pub(super) const LOST_FOR_GOOD: &str = "LOST FOR GOOD";

fn title(outcome: &PodOutcome) -> &'static str {
    match outcome {
        PodOutcome::Blocked(_) => "CANNOT BE EVICTED",
        PodOutcome::Lost => LOST_FOR_GOOD,
        PodOutcome::Waits(..) => "WAITS FOR ITS NODE",
        _ if outcome.is_never_evicted() => "NOT REPLACED",
        _ => "STAYS PENDING",
    }
}

impl DrainReport<'_> {
    pub(super) fn refusals(&self, wide: bool) -> impl Iterator<Item = [String; 2]> {
        self.missing_flags().into_iter().map(move |flag| {
            let pods = self.found.results().filter(|one| one.needs.contains(&flag)).map(|one| &*one.pod);
            let what = match flag {
                MissingFlag::IgnoreDaemonSets => "leaves DaemonSet pods where they are",
                MissingFlag::DeleteEmptyDirData => "gives up emptyDir data",
                MissingFlag::Force => "deletes pods that nothing recreates",
            };
            let workloads = pods.map(|pod| full_name(&self.workload(pod))).unique();
            [flag.name().into(), format!("{what}: {}", truncated_list(workloads, if wide { 3 } else { 1 }))]
        })
    }

    /// The worst first. A row is worded only when it is taken.
    pub(super) fn problems(&self, rows: Rows) -> impl ExactSizeIterator<Item = impl FnOnce() -> Problem> {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for step in &self.found.steps {
            let closed = closed(step);
            let troubled = step.results().filter(|one| !matches!(one.outcome, PodOutcome::Moves(_)));
            for (one, cause) in parallel::map(troubled, |one| (one, cause(&one.outcome, &closed))) {
                let Some((rank, mut cause)) = cause else { continue };
                if let (Rows::ByCause, PodOutcome::Blocked(EvictionBlock::Budget { waits_for, .. })) =
                    (rows, &one.outcome)
                {
                    // A budget that is shut for good is another matter than one that waits for a replacement.
                    cause = vec![if waits_for.is_empty() { "shut" } else { "waits" }];
                }
                let workload = (rows == Rows::ByWorkload).then(|| self.workload(&one.pod));
                alike.entry((rank, workload, cause)).or_default().push((step, one));
            }
        }
        let ranked = alike.into_iter().ordered_by_key(|((rank, ..), pods)| {
            // A pod that is never created may only be waiting for one that finds no node.
            let is_uncreated =
                matches!(&pods[0].1.outcome, PodOutcome::Pending(stuck) if !stuck.is_unschedulable());
            // A budget that waits is only the consequence of a pod that stays Pending.
            let only_waits = matches!(&pods[0].1.outcome, PodOutcome::Blocked(EvictionBlock::Budget { waits_for, .. }) if !waits_for.is_empty());
            (*rank, only_waits, Reverse(if rows == Rows::ByCause { pods.len() } else { 0 }), is_uncreated)
        });
        ranked.map(move |(_, pods)| {
            move || {
                let workloads = pods.iter().map(|(_, one)| self.workload(&one.pod)).collect_vec();
                let sizes = workloads.iter().counts_with_hasher(FxBuildHasher);
                // The workload with the most pods stands for the others.
                let at =
                    workloads.iter().position_min_by_key(|workload| Reverse(sizes[workload])).unwrap_or(0);
                let ((step, first), workload) = (pods[at], &workloads[at]);
                let because = self.outcome_text(step, first);
                let mut subject = match pods.len() {
                    _ if sizes.len() > 1 => full_name(workload),
                    1 if first.pod.ordinal().is_some() && !workload.behaviour().rolls_replica_sets() => {
                        pod_name(&first.pod)
                    }
                    // Such an owner is named by a long hash, which leaves the cause no room.
                    1 if workload.is_custom() && first.pod.comes_back() == Some(ComesBack::WithItsNode) => {
                        format!("{}{BREAK}on {}", workload.kind, first.pod.node)
                    }
                    1 => full_name(workload),
                    n => format!("{} ({})", full_name(workload), count(n, "pod")),
                };
                if self.plan.pace != Pace::AtOnce {
                    let home = |(step, one): &(&DrainStep, &PodResult)| {
                        step.domain.as_ref().unwrap_or(&one.pod.node).clone()
                    };
                    // The row counts all the workload's pods, but gives the cause of one.
                    let is_example = sizes.len() == 1 && !pods.iter().map(home).all_equal();
                    let lead = if is_example { "such as from" } else { "from" };
                    subject += &format!("{BREAK}{lead} {}", home(&pods[at]));
                }
                // This comes last, since the node and the cause are those of the one workload that is named.
                if sizes.len() > 1 {
                    subject += &format!("{BREAK}and {} like it", count(sizes.len() - 1, "workload"));
                }
                (title(&first.outcome), [subject, because])
            }
        })
    }

    pub(super) fn outcome_text(&self, step: &DrainStep, result: &PodResult) -> String {
        outcome_text(self.cluster, &step.after, &closed(step), result)
    }
}

/// Where a pod of the `closed` nodes goes, or why it does not.
pub fn outcome_text(
    before: &Cluster,
    after: &Cluster,
    closed: &NodeSet,
    PodResult { pod, outcome, .. }: &PodResult,
) -> String {
    match outcome {
        PodOutcome::Moves(new) => format!("to {}", new.node),
        PodOutcome::Pending(stuck) | PodOutcome::Waits(_, stuck) => words::stuck_text(after, stuck, closed),
        PodOutcome::Blocked(hold) => {
            words::Evicting { before, after, is_drain: true }.blocker(pod, hold).message
        }
        PodOutcome::Lost => match pod.metadata.controller_ref() {
            Some(owner) if pod.runs_once() && owner.is_custom() => {
                format!("the run of {} fails, unless it is set to retry", words::typed_name(&owner))
            }
            Some(owner) => format!("{} would not recreate it", words::typed_name(&owner)),
            None => "it has no controller, so nothing recreates it".into(),
        },
        PodOutcome::Stays(Stay::DaemonSet) => "a DaemonSet's pod".into(),
        PodOutcome::Stays(Stay::Mirror) => "a static pod".into(),
        PodOutcome::Stays(Stay::NotSelected) => "--pod-selector leaves it out".into(),
        PodOutcome::Stays(Stay::NotAwaited) => "terminating, and not waited for".into(),
        PodOutcome::Stays(Stay::Tolerates) => "the taint does not evict it".into(),
        PodOutcome::Removed if pod.is_finished() => "it had finished".into(),
        PodOutcome::Removed if pod.metadata.is_terminating() => "it was leaving anyway".into(),
        PodOutcome::Removed if pod.comes_back() == Some(ComesBack::WithItsNode) => {
            "it belongs to its node, and runs nowhere else".into()
        }
        PodOutcome::Removed => "its owner wants no replacement".into(),
    }
}
