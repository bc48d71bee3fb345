//! What becomes of a manifest's workloads: a summary of each, with its fixes.

mod edits;

use itertools::Itertools;
use serde::Serialize;

use edits::FileFix;

use super::{Shell, html::Timeline};
use crate::{
    analysis::rollout::{Frame, Rollout, Verdict, WorkloadResult},
    fixes::Fixes,
    model::{Ref, Text},
    words::{self, Blocker, count, short_names},
    workloads::ReplicasFrom,
};

const NO_ROLLOUT: &str = "nothing to replace";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadData {
    #[serde(skip)]
    can_scale: bool,
    kind: Text,
    namespace: Text,
    name: Text,
    /// None for a DaemonSet whose nodes cannot be seen.
    replicas: Option<usize>,
    replicas_from: ReplicasFrom,
    placed: Option<usize>,
    headroom: Option<usize>,
    /// There may be room for more than `headroom`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    headroom_at_least: bool,
    queue: Option<words::kueue::QueueData>,
    /// A sentence for the queue and the flavors that it would be admitted with.
    #[serde(skip)]
    admission: Option<String>,
    blockers: Vec<Blocker>,
    scale_up: Option<words::ScaleUpData>,
    fixes: Vec<FileFix>,
    /// The new nodes that the whole input counts on, if this workload does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    nodes_needed: Vec<words::MoreNodes>,
    rollout: RolloutData,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_rollout: Option<RolloutData>,
    /// Of the next rollout, if there is none now.
    #[serde(skip)]
    frames: Vec<Frame>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct RolloutData {
    verdict: Verdict,
    peak_pods: Option<usize>,
}

impl From<&Rollout> for RolloutData {
    fn from(rollout: &Rollout) -> Self {
        Self { verdict: rollout.verdict, peak_pods: Some(rollout.peak_pods) }
    }
}

impl WorkloadData {
    /// For a workload that nothing was simulated for.
    pub fn unplaced(workload: Ref, (replicas, replicas_from): (usize, ReplicasFrom)) -> Self {
        let (behaviour, Ref { kind, namespace, name, .. }) = (workload.behaviour(), workload);
        Self {
            can_scale: !behaviour.runs_on_each_node() && kind != "Pod",
            replicas: (!behaviour.runs_on_each_node()).then_some(replicas),
            kind,
            namespace,
            name,
            replicas_from,
            placed: None,
            headroom: None,
            headroom_at_least: false,
            queue: None,
            admission: None,
            blockers: Vec::new(),
            scale_up: None,
            fixes: Vec::new(),
            nodes_needed: Vec::new(),
            rollout: RolloutData::default(),
            next_rollout: None,
            frames: Vec::new(),
        }
    }

    pub(super) fn namespace(&self) -> &str {
        &self.namespace
    }

    pub(super) fn admission(&self) -> Option<&str> {
        self.admission.as_deref()
    }

    pub(super) fn timeline(&self) -> Option<Timeline> {
        let [name, .., rollout] = self.row().filter(|_| !self.frames.is_empty())?;
        let rollout = if rollout == NO_ROLLOUT {
            "nothing to replace now, so this is its next rollout"
        } else {
            &rollout
        };
        Some(Timeline {
            title: format!("{name} in {}: {rollout}", self.namespace),
            frames: self.frames.clone(),
        })
    }

    /// Its name, its pods and its rollout, if it was placed.
    pub(super) fn row(&self) -> Option<[String; 4]> {
        let name = format!("{}/{}", self.kind.to_lowercase(), self.name);
        let is_unsure = self.queue.as_ref().is_some_and(words::kueue::QueueData::is_unknown);
        let room = match (self.headroom?, self.can_scale && !is_unsure) {
            (_, false) => String::new(),
            (0, _) if !self.headroom_at_least => "no more pods".into(),
            (more, _) => format!("{more}{} more", if self.headroom_at_least { "+" } else { "" }),
        };
        let peak = count(self.rollout.peak_pods.unwrap_or(0), "pod");
        let rollout = match self.rollout.verdict {
            Verdict::None => match self.next_rollout.as_ref().map(|next| next.verdict) {
                Some(Verdict::Stuck) => "none now; the next is stuck".into(),
                Some(Verdict::Delayed) => "none now; the next is delayed".into(),
                _ => NO_ROLLOUT.into(),
            },
            Verdict::Completes => format!("completes, with {peak} at most"),
            Verdict::Delayed => format!("delayed, with {peak} at most"),
            Verdict::Stuck => "stuck".into(),
        };
        Some([
            name,
            format!("{} of {}{}", self.placed?, self.replicas?, if is_unsure { ", if admitted" } else { "" }),
            room,
            rollout,
        ])
    }
}

/// The file and line of a field, if its object is in the input.
type Locate<'a> = dyn Fn(&Ref, &str) -> Option<(String, usize)> + Sync + 'a;

/// One workload, and where it is written.
pub struct WorkloadReport<'a> {
    pub outcome: &'a WorkloadResult,
    pub fixes: &'a Fixes,
    pub shell: &'a Shell,
    pub locate: &'a Locate<'a>,
    /// Whether the help lists every fix, risky ones too.
    pub wide: bool,
}

impl WorkloadReport<'_> {
    /// Also returns the help that goes with its worst diagnostic.
    pub fn describe(&self) -> (WorkloadData, Option<String>) {
        let WorkloadResult { applied, before, replicas, placed, rollout, next_rollout, headroom, .. } =
            self.outcome;
        let troubled = next_rollout.as_ref().unwrap_or(rollout);
        let (placed, rollout) =
            self.outcome.once_grown.as_ref().map_or((placed, rollout), |(placed, rollout)| (placed, rollout));
        let awaited_nodes = &self.outcome.awaited_nodes;
        let worded = self.fixes.found.iter().map(|fix| FileFix::of(self, fix)).collect_vec();

        let help = short_names::shortened(before, &FileFix::help(&worded, self.wide));
        let sees = before.coverage.sees_placement();
        let blockers = self
            .outcome
            .stuck()
            .flat_map(|stuck_at| words::stuck_blockers(&stuck_at.cluster, &stuck_at.stuck));
        let queue = self.outcome.queue.as_deref();
        let blockers =
            queue.into_iter().flat_map(|decision| words::kueue::blockers(before, decision)).chain(blockers);
        let unplaced =
            WorkloadData::unplaced(applied.workload.metadata.reference(), (*replicas, applied.replicas_from));
        let data = WorkloadData {
            replicas: unplaced.replicas.or(sees.then_some(*replicas)),
            placed: sees.then_some(*placed),
            headroom: headroom.as_ref().map(|room| room.count),
            headroom_at_least: headroom.as_ref().is_some_and(|room| room.at_least),
            queue: queue.map(Into::into),
            admission: queue.and_then(|decision| words::kueue::admission(&applied.name(), decision)),
            blockers: blockers.unique_by(|blocker| blocker.message.clone()).collect(),
            scale_up: self.outcome.stuck().find_map(|at| words::stuck_scale_up(&at.cluster, &at.stuck)),
            fixes: worded,
            nodes_needed: words::MoreNodes::list(before, awaited_nodes),
            rollout: rollout.into(),
            next_rollout: next_rollout.as_ref().map(Into::into),
            frames: troubled.frames.clone(),
            ..unplaced
        };
        (data, (!help.is_empty()).then_some(help))
    }
}
