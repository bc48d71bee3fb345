//! What a run finds, and the exit code that it leads to.

mod code;
mod conclusion;
mod gate;
mod repository;

pub use code::Code;
pub use conclusion::{Conclusion, Findings, Mark, Outcome};
pub use gate::Gate;
pub use repository::{NotBuilt, RepositoryCoverage};
use serde::{Deserialize, Serialize};

use crate::model::{Ref, Text};

/// The problems of an earlier audit, each with its workload's kind, namespace and name.
pub type AuditBaseline = std::collections::BTreeSet<(Code, [Text; 3])>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Error,
    Warning,
    Note,
    /// It bears on the answer, but could not be read, is not modelled, or lies past a limit.
    NotChecked,
}

/// How much a "not checked" entry weighs on the verdict, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Bearing {
    /// It could change a detail, such as a likely node or the choice of fixes.
    Detail,
    /// It could change the verdict, and the user chose it or cannot mend it.
    Caveat,
    /// It could change the verdict, and the run cannot pass without it.
    Decisive,
}

/// A warning, a "not checked" entry, or what a manifest's diagnostic says.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Finding {
    #[serde(skip)]
    pub severity: Severity,
    /// Only a "not checked" entry has one above `Detail`.
    #[serde(skip)]
    pub bearing: Bearing,
    pub code: Code,
    /// Never holds a Secret's value.
    pub message: String,
    pub objects: Vec<Ref>,
}

impl Finding {
    pub fn new(severity: Severity, code: Code, message: impl Into<String>) -> Self {
        let bearing = if severity == Severity::NotChecked { Bearing::Caveat } else { Bearing::Detail };
        Self { severity, bearing, code, message: message.into(), objects: Vec::new() }
    }

    pub fn warning(code: Code, message: impl Into<String>, objects: impl IntoIterator<Item = Ref>) -> Self {
        Self { objects: objects.into_iter().collect(), ..Self::new(Severity::Warning, code, message) }
    }

    /// It takes the tick off a report, unless `with_bearing` says otherwise.
    pub fn not_checked(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::NotChecked, code, message)
    }

    pub fn with_bearing(self, bearing: Bearing) -> Self {
        Self { bearing, ..self }
    }

    /// Whether the server kept back something that was asked for.
    pub fn was_withheld(&self) -> bool {
        matches!(self.code, Code::Forbidden | Code::ListFailed)
    }
}

/// The warnings of an audit that are not answers about a running workload, so that a baseline has them in `warnings`.
pub const OUTLOOK_CODES: [Code; 5] =
    [Code::NeverRuns, Code::AutoscalerMaximum, Code::NoRoomToMove, Code::LoneReplicas, Code::NeedsNodes];
