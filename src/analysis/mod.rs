//! The questions that are asked of the simulation, and the findings that their answers amount to.

pub mod audit;
pub mod check;
pub mod drain;
pub mod dry_runs;
pub mod explain;
pub mod needs;
pub mod objects;
pub mod peak;
pub mod rollout;
pub mod shrink;
pub mod unknowns;
pub mod upgrade;
pub mod wait;

use dry_runs::{DryRunPlan, DryRuns};
use needs::Need;

use crate::{cluster::Cluster, findings::Findings};

/// What a command asks. `commands::driver` calls these methods in their order, and does all the I/O between them.
pub trait Question {
    type Answer;

    /// The kinds to read, given what has been read. It is called again until it names nothing new.
    fn needs(&self, cluster: &Cluster) -> Vec<Need>;

    /// What to ask of a live server. None for a question that the server cannot judge.
    fn dry_runs(&self, _cluster: &Cluster) -> Option<DryRunPlan> {
        None
    }

    /// The server's answers are already recorded in the cluster, so few questions need `dry_runs` themselves.
    fn ask(&mut self, cluster: &mut Cluster, dry_runs: &DryRuns) -> Self::Answer;

    /// Kinds that only the answer shows to matter. If one is new, the question is asked again.
    fn further_needs(&self, _cluster: &Cluster, _answer: &Self::Answer) -> Vec<Need> {
        Vec::new()
    }

    /// Whether the answer blocks, its warnings, and what it could not know.
    fn findings(&self, cluster: &Cluster, answer: &Self::Answer) -> Findings;
}
