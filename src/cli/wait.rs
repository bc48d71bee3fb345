//! The arguments of `wait`.

use std::{path::PathBuf, time::Duration};

use clap::Args;

use super::{CommonFlags, Selection, Settings, check::manifest_input, subject};
use crate::{
    analysis::wait::KINDS,
    error::{Error, Result},
    model::{Kind, LabelSelector, parse_duration},
    report::Shell,
    source::{Location, ManifestInput, SourceOptions},
};

pub const EXAMPLES: &str = "\
Examples:
  kubectl placement wait deploy/web                     In place of kubectl rollout status
  kubectl placement wait -f app.yaml --timeout 5m       Every workload that was just applied
  helm get manifest shop | kubectl placement wait -f -  Every workload of a release

Exit status: 0 once all have rolled out, 1 if one will not or the time is up, 2 if that cannot be known.";

#[derive(Debug, Args)]
pub struct WaitArguments {
    /// Deployments, StatefulSets, DaemonSets or Jobs [default: all in the namespace, except Jobs]
    #[arg(value_name = "TYPE/NAME")]
    subjects: Vec<String>,
    /// Wait for the workloads with these labels, such as app=web
    #[arg(short = 'l', long)]
    selector: Option<LabelSelector>,
    /// Wait for the workloads in this file or folder, or - for stdin; may be repeated
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["subjects", "selector"])]
    filename: Vec<PathBuf>,
    /// Give up after this long; 0 means never
    #[arg(long, default_value = "10m", value_name = "DURATION", value_parser = parse_duration)]
    timeout: Duration,
    /// Give up once a cause has held this long, and nothing is under way that would lift it
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = parse_duration)]
    patience: Duration,
}

pub enum Awaited {
    Named(Selection),
    /// Those of these kinds in the namespace.
    Listed(Vec<Kind>, Option<LabelSelector>),
    InFiles(Vec<ManifestInput>),
}

pub struct WaitRequest {
    pub source: SourceOptions,
    pub awaited: Awaited,
    pub timeout: Option<Duration>,
    pub patience: Duration,
    pub settings: Settings,
}

impl WaitArguments {
    pub(super) fn check(
        self,
        common: CommonFlags,
        source: SourceOptions,
        shell: Shell,
    ) -> Result<WaitRequest> {
        if !matches!(source.location, Location::Live(_)) || common.peak || !common.add_node.is_empty() {
            return Err(Error::new(
                "wait follows a live cluster as it is, so it takes no --snapshot, --demo, --add-node or --peak",
                "leave the flag out, or ask `kubectl placement explain`",
            ));
        }
        let awaited = match &self.subjects[..] {
            [] if !self.filename.is_empty() => {
                Awaited::InFiles(self.filename.into_iter().map(manifest_input).collect())
            }
            // A namespace may keep failed Jobs as history.
            [] => {
                let kinds = KINDS.into_iter().filter(|kind| {
                    !kind.behaviour().runs_once
                        || self.selector.as_ref().is_some_and(|selector| !selector.is_empty())
                });
                Awaited::Listed(kinds.collect(), self.selector)
            }
            [word] if let Some(kind) = subject::kind_of(word) => Awaited::Listed(vec![kind], self.selector),
            _ if self.selector.is_some() => {
                return Err(Error::new(
                    "names and --selector each choose what to wait for",
                    "leave out one of them",
                ));
            }
            words => Awaited::Named(Selection {
                subjects: subject::parse(words)?,
                all_namespaces: false,
                selector: None,
            }),
        };
        Ok(WaitRequest {
            source,
            awaited,
            timeout: Some(self.timeout).filter(|timeout| !timeout.is_zero()),
            patience: self.patience,
            settings: common.settings(shell)?,
        })
    }
}
