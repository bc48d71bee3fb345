//! The arguments of `audit`.

use std::path::PathBuf;

use clap::Args;

use super::{CommonFlags, Selection, Settings, subject::SelectionFlags};
use crate::{error::Result, report::Shell, source::SourceOptions};

pub const EXAMPLES: &str = "\
Examples:
  kubectl placement audit -A                           Every running workload
  kubectl placement audit -n shop deploy/web           One, with its warnings and fixes
  kubectl placement audit -A --baseline last.json      Fail only on what is new
  kubectl placement audit -A -o prometheus

Exit status: 1 if a workload would not come back or blocks every drain, 2 if that is unknown.";

#[derive(Debug, Args)]
pub struct AuditArguments {
    /// Workloads or their pods [default: all that run in the namespace]
    #[arg(value_name = "POD | TYPE/NAME")]
    subjects: Vec<String>,
    #[command(flatten)]
    selection: SelectionFlags,
}

pub struct AuditRequest {
    pub source: SourceOptions,
    pub selection: Selection,
    pub baseline: Option<PathBuf>,
    pub settings: Settings,
}

impl AuditArguments {
    pub(super) fn check(
        self,
        common: CommonFlags,
        source: SourceOptions,
        shell: Shell,
    ) -> Result<AuditRequest> {
        Ok(AuditRequest {
            selection: Selection::new(&self.subjects, self.selection, &source)?,
            source,
            baseline: common.baseline.clone(),
            settings: common.settings(shell)?,
        })
    }
}
