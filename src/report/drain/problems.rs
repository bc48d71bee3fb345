//! The pods that spoil the verdict. Replicas with one cause are told once.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{DrainReport, closed, flag_name, full_name, pod_name};
use crate::{
    controllers::{Stuck, StuckCause},
    drain::{Fate, Hold, MissingFlag, Pace, PodFate, Stay, Step},
    escape::BREAK,
    report::words::{self, count, some},
};

/// What pods of one workload must have in common to be told once.
fn cause(fate: &Fate) -> Option<(u8, Vec<&str>)> {
    fn rules(stuck: &Stuck) -> Vec<&str> {
        match &stuck.cause {
            StuckCause::Refused(refusals) => refusals.iter().map(|refusal| refusal.rule()).collect(),
            StuckCause::Unschedulable(groups) => groups
                .iter()
                .flat_map(|group| &group.reasons)
                .map(|reason| reason.rule())
                .unique()
                .sorted()
                .collect(),
            StuckCause::Gated | StuckCause::OldPodLingers | StuckCause::DiskHeld { .. } => Vec::new(),
        }
    }
    Some(match fate {
        Fate::Blocked(Hold::Budget { budget, .. }) => (0, vec![&budget.metadata.name]),
        Fate::Blocked(Hold::SeveralBudgets(_)) => (1, Vec::new()),
        Fate::Blocked(Hold::Denied(denial)) => (2, vec![&denial.by]),
        Fate::Blocked(Hold::Overdue) => (3, Vec::new()),
        Fate::Pending(stuck) => (4, rules(stuck)),
        Fate::Lost => (5, Vec::new()),
        Fate::Waits(_, stuck) => (6, rules(stuck)),
        Fate::Moves(_) | Fate::Stays(_) | Fate::Removed => return None,
    })
}

impl DrainReport<'_> {
    pub(super) fn refusals(&self) -> impl Iterator<Item = [String; 3]> {
        self.missing_flags().into_iter().map(|flag| {
            let pods = self.found.fates().filter(|one| one.needs.contains(&flag)).map(|one| &*one.pod);
            let what = match flag {
                MissingFlag::IgnoreDaemonSets => "leaves DaemonSet pods where they are",
                MissingFlag::DeleteEmptyDirData => "gives up emptyDir data",
                MissingFlag::Force => "deletes pods that nothing recreates",
            };
            ["NEEDS".into(), flag_name(flag).into(), format!("{what}: {}", self.workload_names(pods))]
        })
    }

    /// The worst first. A row is worded only when it is taken.
    pub(super) fn problems(&self) -> impl ExactSizeIterator<Item = impl FnOnce() -> [String; 3]> {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for step in &self.found.steps {
            for one in step.fates() {
                if let Some((rank, cause)) = cause(&one.fate) {
                    alike.entry((rank, self.workload(&one.pod), cause)).or_default().push((step, one));
                }
            }
        }
        alike.into_iter().map(move |((_, workload, _), pods)| {
            move || {
                let (step, first) = pods[0];
                let mut subject = match pods.len() {
                    1 if first.pod.ordinal().is_some() && workload.kind != "Deployment" => {
                        pod_name(&first.pod)
                    }
                    1 => full_name(&workload),
                    n => format!("{} ({})", full_name(&workload), count(n, "pod")),
                };
                if self.plan.pace != Pace::AtOnce {
                    let steps = pods.iter().map(|(step, _)| self.step_name(step)).dedup();
                    subject += &format!("{BREAK}from {}", some(steps, 1));
                }
                [first.fate.outcome().to_uppercase(), subject, self.fate_text(step, first)]
            }
        })
    }

    pub(super) fn fate_text(&self, step: &Step, PodFate { pod, fate, .. }: &PodFate) -> String {
        match fate {
            Fate::Moves(new) => format!("to {}", new.node),
            Fate::Pending(stuck) | Fate::Waits(_, stuck) => {
                words::stuck_text(&step.after, stuck, &closed(step))
            }
            Fate::Blocked(hold) => self.hold_blocker(step, pod, hold).message,
            Fate::Lost => match pod.metadata.controller_ref() {
                Some(owner) => format!("{} would not recreate it", words::typed_name(&owner)),
                None => "it has no controller, so nothing recreates it".into(),
            },
            Fate::Stays(Stay::DaemonSet) => "a DaemonSet's pod".into(),
            Fate::Stays(Stay::Mirror) => "a static pod".into(),
            Fate::Stays(Stay::NotSelected) => "--pod-selector leaves it out".into(),
            Fate::Stays(Stay::NotAwaited) => "terminating, and not waited for".into(),
            Fate::Stays(Stay::Tolerates) => "the taint does not evict it".into(),
            Fate::Removed if pod.is_finished() => "it had finished".into(),
            Fate::Removed if pod.metadata.is_terminating() => "it was leaving anyway".into(),
            Fate::Removed => "its owner wants no replacement".into(),
        }
    }
}
