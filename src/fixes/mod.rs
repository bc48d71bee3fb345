//! The smallest changes that let a pod run. Each is proved by asking the engine again.

mod action;
mod change;
mod draft;
mod drain;
mod manifest;
mod remedies;
mod search;
mod spec_edit;
#[cfg(test)]
mod tests;

pub use action::{Action, NewNodes};
pub use change::{Change, Edit};
pub use draft::BlockedPods;
pub use drain::{DrainFix, Loosen, Remedy, for_drain};
pub use manifest::{Amendment, ManifestFix, for_manifest};
pub use search::search;
pub use spec_edit::{Field, Figure, Relax, SpecEdit, Why};

use crate::{cluster::NodeSet, model::Text};

#[derive(Clone, Debug)]
pub struct Fix {
    pub actions: Vec<Action>,
    pub edits: Vec<Edit>,
    /// The existing nodes that the pod then fits, and the new ones.
    pub opens: NodeSet,
    pub opens_new: Vec<Text>,
    /// None where it cannot be seen where pods fit.
    pub placed: Option<Placed>,
}

/// How many of the waiting replicas run with the fix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placed {
    pub count: usize,
    pub of: usize,
    /// The trial stopped while there was still room.
    pub at_least: bool,
}

impl Fix {
    pub fn changes(&self) -> Vec<Change> {
        self.edits.iter().filter_map(Edit::change).collect()
    }
}
