//! If these objects are applied, do their pods fit, and do their rollouts finish?

mod headroom;
mod input;
mod judge;
mod stage;
mod strategies;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use headroom::Headroom;
pub use input::{AppliedWorkload, Input, ReplicasFrom};
pub use judge::{apply, judge, next_rollout};
use serde::Serialize;

use crate::{cluster::Cluster, controllers::Stuck, model::*};

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The workload is new, or its template is unchanged.
    #[default]
    None,
    Completes,
    /// A new pod is refused or Pending until an old one is gone.
    Delayed,
    Stuck,
}

/// A pod that does not run, and the cluster at that moment.
#[derive(Clone)]
pub struct StuckAt {
    pub stuck: Stuck,
    pub cluster: Cluster,
}

/// The pods whenever the controller has to wait.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Frame {
    pub old: usize,
    pub terminating: usize,
    pub ready: usize,
    pub waiting: usize,
}

#[derive(Clone, Default)]
pub struct Rollout {
    pub verdict: Verdict,
    pub peak_pods: usize,
    pub frames: Vec<Frame>,
    /// What holds it up for good, or else first.
    pub stuck_at: Option<StuckAt>,
    /// The limits that would spare it any wait for quota.
    pub quota_needed: Vec<QuotaNeed>,
    /// A hard spread that the new pods end up breaking, since it counted the old ones.
    pub spread_violation: Option<SpreadViolation>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QuotaNeed {
    pub quota: Text,
    pub resource: Text,
    pub hard: Quantity,
    pub needed: Quantity,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SpreadViolation {
    pub constraint: usize,
    pub pods_by_domain: Vec<(Text, usize)>,
}

pub struct WorkloadResult {
    pub wanted: AppliedWorkload,
    /// The cluster to which it was applied.
    pub before: Cluster,
    pub replicas: usize,
    /// How many would run. Where nodes cannot be seen, only admission counts.
    pub placed: usize,
    /// Why the others would not.
    pub shortfall: Option<StuckAt>,
    pub rollout: Rollout,
    /// For a workload that does not roll now.
    pub next_rollout: Option<Rollout>,
    pub headroom: Option<Headroom>,
    pub preempted: Vec<Arc<Pod>>,
    /// One of its pods, as admission leaves it.
    pub pod: Pod,
}

impl WorkloadResult {
    /// A Job's pods can take turns.
    pub fn never_runs(&self) -> bool {
        let takes_turns = matches!(self.wanted.workload.kind(), Kind::Job | Kind::CronJob) && self.placed > 0;
        self.shortfall.is_some() && !takes_turns
    }

    pub fn blocks(&self) -> bool {
        self.never_runs() || self.rollout.verdict == Verdict::Stuck
    }
}
