//! The text for a workload that Kueue holds.

use itertools::Itertools;

use super::Explained;
use crate::{
    analysis::explain::Queued,
    findings::Mark,
    report::{Document, fixes},
    simulation::kueue::QueueVerdict,
    words::{self, Blocker, count},
};

/// A ClusterQueue with many flavors has an objection for each.
const MAX_CAUSES: usize = 6;

pub(super) fn mark(one: &Queued) -> Mark {
    if one.blocks() { Mark::Bad } else { Mark::Doubt }
}

impl Explained<'_> {
    /// All that holds it, and what would hold its pods afterwards.
    pub(super) fn queued_blockers(&self, one: &Queued) -> Vec<Blocker> {
        let later = one.once_admitted.iter().flat_map(|at| words::stuck_blockers(&at.cluster, &at.stuck));
        words::kueue::blockers(self.cluster, &one.decision).into_iter().chain(later).collect()
    }

    pub(super) fn render_queued(&self, at: usize, document: &mut Document, wide: bool) {
        let one = &self.found.queued[at];
        let decision = &*one.decision;
        let state = match decision.verdict {
            QueueVerdict::Never => {
                "can never start: Kueue would not admit it even with every queue empty".into()
            }
            _ if one.once_admitted.is_some() => {
                "is held by Kueue, and could not run even once it is admitted".into()
            }
            QueueVerdict::Waits => ["waits for Kueue to admit it".into()]
                .into_iter()
                .chain(words::kueue::place(decision))
                .join(", "),
            QueueVerdict::Unknown => "is held by Kueue, and whether it will start is unknown".into(),
            QueueVerdict::Preempts => {
                format!("starts once Kueue has evicted {}", words::kueue::victims(decision))
            }
            QueueVerdict::Admitted => "is about to be admitted by Kueue".into(),
        };
        document.headline_about(&one.owner, mark(one), format!("{} {state}.", self.title(&one.owner)));
        document.paragraph(self.how_held(one));
        let blockers = words::kueue::blockers(self.cluster, decision);
        let shown = if wide { blockers.len() } else { blockers.len().min(MAX_CAUSES) };
        let rest = (shown < blockers.len())
            .then(|| format!("-o wide has {}", count(blockers.len() - shown, "more cause")));
        let heading = if decision.is_never() { "WHY IT CAN NEVER START" } else { "WHY IT WAITS" };
        document.table([heading], blockers[..shown].iter().map(Blocker::text).chain(rest).map(|text| [text]));
        if let Some(said) =
            decision.workload.objection().filter(|_| decision.verdict != QueueVerdict::Unknown)
        {
            document.paragraph(format!("Kueue says{}.", words::quoted(said)));
        }
        if let Some(later) = &one.once_admitted {
            let when = words::kueue::once_admitted(decision).unwrap_or("once Kueue has admitted it".into());
            let why = words::stuck_detail(&later.cluster, &later.stuck);
            document.paragraph(words::sentence(&format!(
                "{when}, none of its pods would run:{}{why}",
                crate::escape::BREAK
            )));
        }
        fixes::render(document, self.worded(self.fixes.queued.get(&at)), wide);
    }

    fn how_held(&self, one: &Queued) -> String {
        let (workload, pods) =
            (&one.decision.workload, if one.missing == 1 { "pod".into() } else { count(one.missing, "pod") });
        let held = workload.owner();
        let pod = self.cluster.pods.get(&held.namespace, &held.name).filter(|_| held.kind == "Pod");
        let means = match pod.and_then(|pod| pod.kueue_gate()) {
            Some(gate) => format!("Scheduling gate {gate} holds its {pods}."),
            None => format!(
                "It is suspended, and its {pods} {} not been created.",
                if one.missing == 1 { "has" } else { "have" }
            ),
        };
        match (workload.spec.queue_name.as_str(), &one.decision.cluster_queue) {
            ("", _) => means,
            (local, None) => format!("{means} It names LocalQueue {local}."),
            (local, Some(queue)) => {
                format!("{means} It names LocalQueue {local}, which leads to ClusterQueue {queue}.")
            }
        }
    }

    /// How many of the workloads that Kueue holds can never start, and how many only wait.
    pub(super) fn queue_totals(&self) -> Option<String> {
        let counts = self.found.queued.iter().counts_by(|one| match one.once_admitted {
            Some(_) => QueueVerdict::Never,
            None => one.decision.verdict.min(QueueVerdict::Preempts),
        });
        let states = [
            (QueueVerdict::Never, "can never start", "can never start"),
            (QueueVerdict::Waits, "only waits", "only wait"),
            (QueueVerdict::Unknown, "may or may not start", "may or may not start"),
            (QueueVerdict::Preempts, "is about to start", "are about to start"),
        ];
        let mut told = states.into_iter().filter_map(|(verdict, one, many)| {
            counts.get(&verdict).map(|n| format!("{n} {}", if *n == 1 { one } else { many }))
        });
        let held = count(self.found.queued.len(), "workload");
        (!counts.is_empty()).then(|| format!("Kueue holds {held} in its queues: {}.", told.join(", ")))
    }
}
