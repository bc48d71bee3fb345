//! Has a rollout finished, and if not, is it still worth waiting for?

mod causes;
mod patience;
mod progress;

pub use causes::{Suspect, is_hopeless, suspects};
pub use patience::{Blamed, Patience};
pub use progress::{Progress, Stage};
use serde::Serialize;

use super::{
    Question,
    dry_runs::{DryRunPlan, DryRuns},
    explain::{ExplainQuestion, Explanation},
    needs::Need,
};
use crate::{
    cluster::Cluster,
    findings::Findings,
    model::{Kind, Ref},
};

/// The kinds that can be waited for.
pub const KINDS: [Kind; 4] = [Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet, Kind::Job];

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WaitOutcome {
    Finished,
    Failed,
    TimedOut,
}

pub type EachProgress = Vec<(Ref, Progress)>;

/// How a wait ends, with the explanation of the workloads that have not finished.
pub struct WaitQuestion {
    pub explain: ExplainQuestion,
    pub outcome: WaitOutcome,
    pub progress: EachProgress,
    /// The workloads that will not finish.
    pub hopeless: Vec<Ref>,
}

impl Question for WaitQuestion {
    type Answer = Explanation;

    fn needs(&self, cluster: &Cluster) -> Vec<Need> {
        if self.outcome == WaitOutcome::Finished { Vec::new() } else { self.explain.needs(cluster) }
    }

    fn dry_runs(&self, cluster: &Cluster) -> Option<DryRunPlan> {
        self.explain.dry_runs(cluster).filter(|_| self.outcome != WaitOutcome::Finished)
    }

    fn ask(&mut self, cluster: &mut Cluster, dry_runs: &DryRuns) -> Explanation {
        self.explain.ask(cluster, dry_runs)
    }

    /// That a rollout has finished is its controller's word, which nothing unread could change.
    fn findings(&self, cluster: &Cluster, found: &Explanation) -> Findings {
        match self.outcome {
            WaitOutcome::Finished => Findings::default(),
            _ => Findings { blocks: true, ..self.explain.findings(cluster, found) },
        }
    }
}
