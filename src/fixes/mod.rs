//! The smallest changes that help. Each is proved by applying it, playing its rollout, and asking again.

mod action;
mod ahead;
pub mod argo;
mod audit;
mod candidate;
mod change;
mod cost;
mod draft;
mod drain;
mod explain;
mod failing;
mod harm;
mod manifest;
mod pods;
mod pools;
mod proof;
mod propose;
mod queue_edit;
mod queued;
mod remedies;
mod replicas;
mod reserved;
mod risk;
mod search;
mod shrink;
mod spec_edit;
#[cfg(test)]
mod tests;
mod upgrade;
mod zones;

pub use action::{Action, FixStep, Loosen, NewNodes};
pub use audit::for_audit;
pub use change::{Change, Edit};
pub use cost::{Deployer, Tool};
pub use draft::BlockedPods;
pub use drain::for_drain;
pub use explain::{ExplanationFixes, Wanted, for_explanation};
use itertools::Itertools;
pub use manifest::for_manifest;
pub use pods::for_pods;
pub use pools::PoolEdit;
pub use queue_edit::{QueueEdit, QuotaField};
pub use reserved::Reserved;
pub use risk::Risk;
pub use shrink::for_shrink;
pub use spec_edit::{Field, Figure, Relax, SpecEdit, Why};
pub use upgrade::{UpgradeFix, UpgradeFixes, for_upgrade};
pub use zones::EmptiedZones;

use crate::{
    analysis::{self, drain::Plan},
    cluster::NodeSet,
    findings::{Bearing, Code, Finding},
    model::{Ref, Text},
    simulation::kueue::QueueVerdict,
    sorting::Ordered,
    words::truncated_list,
};

#[derive(Clone, Default)]
pub struct Fixes {
    /// The best first, and the risky ones last.
    pub found: Vec<Fix>,
    /// A limit stopped the search, so there may be others.
    pub is_cut_short: bool,
}

#[derive(Clone)]
pub struct Fix {
    pub steps: Vec<FixStep>,
    pub edits: Vec<Edit>,
    pub benefit: Benefit,
    pub risk: Option<Risk>,
    /// How many running pods it replaces or deletes.
    pub restarts: usize,
    /// The other pods that the scheduler evicts to make room, and the Jobs that Kueue does, once the fix is applied.
    pub preempts: Vec<Ref>,
}

/// The answer to the same question once the fix is applied.
#[derive(Clone)]
pub enum Benefit {
    Pods {
        /// The existing nodes that the pod then fits, and the new ones.
        opens: NodeSet,
        opens_new: Vec<Text>,
        /// How many of the waiting replicas run, and of how many. None where it cannot be seen where pods fit.
        placed: Option<(usize, usize)>,
        /// The fix starts a rollout that does not finish.
        is_unfinished: bool,
        /// A pod gets its node, but starts only once this other pod has let go of this claim.
        awaits_disk: Option<(Ref, Text)>,
    },
    Drain {
        /// With the flags of the drain as it should then be run.
        plan: Box<Plan>,
        verdict: analysis::drain::Verdict,
        /// The workloads that are out of trouble.
        cured: Vec<Ref>,
        /// Those that are still stuck or, if none is, that still go down.
        uncured: Vec<Ref>,
    },
    /// These workloads no longer hold the upgrade up.
    Upgrade {
        cured: Vec<Ref>,
    },
    /// All these replicas run, where some did not.
    Replicas(usize),
    Rollout(analysis::rollout::Verdict),
    /// What Kueue then does with a workload that it held, and how many of how many pods run, where that was tried.
    Queue {
        verdict: QueueVerdict,
        placed: Option<(usize, usize)>,
    },
    /// How many of the nodes that one cause keeps could then go, and of how many.
    Nodes(usize, usize),
    /// The objects point to it, but no simulation can show that it helps: only running the container would.
    Unproved,
    /// The audit no longer finds this.
    Audit(Code),
}

/// A fix that was not found changes no verdict.
fn limit_reached(message: String) -> Finding {
    Finding::not_checked(Code::LimitReached, message).with_bearing(Bearing::Detail)
}

/// Names the searches that a limit stopped before they had a complete fix to show.
pub fn cut_short<'a>(searches: impl IntoIterator<Item = (String, &'a Fixes)>) -> Option<Finding> {
    let subjects = searches.into_iter().filter(|(_, fixes)| fixes.gave_up()).map(|(subject, _)| subject);
    let subjects = truncated_list(subjects.ordered().dedup(), 3);
    (!subjects.is_empty())
        .then(|| limit_reached(format!("further fixes for {subjects}: the search stopped at its limit")))
}

impl Fixes {
    /// A limit stopped the search before it found a fix that leaves nothing wrong.
    pub fn gave_up(&self) -> bool {
        let is_complete = |fix: &Fix| match fix.benefit {
            Benefit::Pods { placed, is_unfinished, .. } => {
                !is_unfinished && placed.is_none_or(|(placed, wanted)| placed == wanted)
            }
            Benefit::Drain { verdict, .. } => verdict == analysis::drain::Verdict::Completes,
            Benefit::Replicas(_)
            | Benefit::Rollout(_)
            | Benefit::Queue { .. }
            | Benefit::Nodes(..)
            | Benefit::Upgrade { .. }
            | Benefit::Audit(_)
            | Benefit::Unproved => true,
        };
        self.is_cut_short && !self.found.iter().any(is_complete)
    }
}

impl Fix {
    pub fn changes(&self) -> Vec<Change> {
        self.edits.iter().filter_map(Edit::change).collect()
    }
}
