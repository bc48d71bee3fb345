//! Turns arguments into a checked request.

mod audit;
mod check;
pub mod completion;
mod drain;
mod help;
mod nodes;
mod prompt;
mod repeat;
mod request;
mod shrink;
mod subject;
#[cfg(test)]
mod tests;
mod upgrade;
mod wait;
mod what_if;

use std::{ffi::OsString, path::PathBuf};

use audit::AuditArguments;
pub use audit::AuditRequest;
use check::CheckArguments;
pub use check::{CheckInput, CheckRequest, SchemaOptions};
use clap::{Args, CommandFactory, Parser, Subcommand};
use drain::DrainArguments;
pub use drain::{DrainRequest, Release};
pub use nodes::NodeChoice;
pub use prompt::Prompt;
pub use repeat::as_asked;
pub use request::{ExplainRequest, Request, Settings, SnapshotRequest};
use shrink::ShrinkArguments;
pub use shrink::ShrinkRequest;
pub use subject::{Selection, SubjectName};
use upgrade::UpgradeArguments;
pub use upgrade::UpgradeRequest;
use wait::WaitArguments;
pub use wait::{Awaited, WaitRequest};
pub use what_if::{AddNode, NodeModel, WhatIf};

use crate::{cluster::Version, report::Format, source::ConnectionFlags};

const EXAMPLES: &str = "\
Examples:
  kubectl placement explain --demo             Try it on a built-in cluster
  kubectl placement explain -A                 Why are pods not running?
  kubectl placement wait deploy/web            Will this rollout finish?
  kubectl placement drain-simulate worker-1    Would this drain finish?
  kubectl placement plan-upgrade               Would a node upgrade finish?
  kubectl placement check-manifest app.yaml    Would this fit and roll out?
  kubectl placement audit -A                   What would not come back?
  kubectl placement shrink                     Which nodes could go?
  kubectl placement snapshot cluster.json.gz   Save the cluster, to ask later

Exit status: 0 if nothing blocks, 1 if something does, 2 if the job could not be done.";

const EXPLAIN_EXAMPLES: &str = "\
Examples:
  kubectl placement explain -n shop                  All that is stuck there
  kubectl placement explain deploy/checkout          One workload
  kubectl placement explain web-0 --node worker-2    One pod against one node
  kubectl placement explain -A -o json --snapshot cluster.json.gz";

const SNAPSHOT_EXAMPLES: &str = "\
Environment values, commands, arguments and annotations that no rule reads are left out.
Secrets are never read. Every namespace is saved, unless -n names one.
An existing file is replaced only if it is a snapshot, and only by one that lacks nothing that it has.

Examples:
  kubectl placement snapshot cluster.json.gz
  kubectl placement explain -A --snapshot cluster.json.gz";

/// The examples come first: after kubectl's connection flags they would be two screens down.
const HELP: &str = "{about-with-newline}\n{usage-heading} {usage}\n\n{before-help}{all-args}";

const SOURCE: &str = "Source";
const REPORT: &str = "Report";

/// Explains where pods can run, and why not. Changes nothing in the cluster.
#[derive(Debug, Parser)]
#[command(name = "kubectl-placement", bin_name = "kubectl placement", version, after_help = EXAMPLES)]
#[command(args_override_self = true, max_term_width = 100)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    connection: ConnectionFlags,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Say why pods are Pending, were never created, or do not serve
    #[command(visible_alias = "explain", help_template = HELP, before_help = EXPLAIN_EXAMPLES)]
    ExplainPending(ExplainFlags),
    /// Wait for rollouts to finish, and give up early, with the reason, on one that will not
    #[command(help_template = HELP, before_help = wait::EXAMPLES)]
    Wait(WaitArguments),
    /// Play a drain, a taint or an outage to its end, without doing it
    #[command(help_template = HELP, before_help = drain::EXAMPLES)]
    DrainSimulate(Box<DrainArguments>),
    /// Plan a node upgrade: whether it finishes, what to fix first, how fast it can go, and what goes down
    #[command(help_template = HELP, before_help = upgrade::EXAMPLES)]
    PlanUpgrade(UpgradeArguments),
    /// Say whether manifests would be accepted, their pods fit, and their rollouts finish
    #[command(help_template = HELP, before_help = check::EXAMPLES)]
    CheckManifest(Box<CheckArguments>),
    /// Find running workloads that would not come back, or that block every drain
    #[command(help_template = HELP, before_help = audit::EXAMPLES)]
    Audit(AuditArguments),
    /// Say which nodes could be removed, and what keeps the others
    #[command(help_template = HELP, before_help = shrink::EXAMPLES)]
    Shrink(ShrinkArguments),
    /// Save what the other commands read, for use with --snapshot
    #[command(help_template = HELP, before_help = SNAPSHOT_EXAMPLES)]
    Snapshot {
        /// Where to save it; a name ending .gz is compressed [default: standard output]
        file: Option<PathBuf>,
    },
    /// Set up Tab completion
    #[command(subcommand, after_help = completion::EXAMPLES)]
    Completion(completion::CompletionRequest),
}

/// The flags of `check-manifest` alone. Building those of the other subcommands would take longer than checking a file does.
#[derive(Parser)]
#[command(args_override_self = true)]
struct CheckOnly {
    #[command(flatten)]
    check: Box<CheckArguments>,
    #[command(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    connection: ConnectionFlags,
}

#[derive(Debug, Args)]
struct ExplainFlags {
    /// Pods, workloads or their owners to explain [default: all in the namespace that do not serve]
    #[arg(value_name = "POD | TYPE/NAME")]
    subjects: Vec<String>,
    #[command(flatten)]
    selection: subject::SelectionFlags,
    /// Show everything that this one node has against the pods
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Choose the workload and the node from lists; needs a terminal
    #[arg(short, long)]
    interactive: bool,
}

#[derive(Debug, Args)]
struct CommonFlags {
    /// Read the cluster from a JSON or YAML file, or a cluster-info dump folder, and contact nothing; may be repeated, gzipped, or - for stdin
    #[arg(long, global = true, help_heading = SOURCE, value_name = "FILE")]
    snapshot: Vec<PathBuf>,
    /// Use the small cluster that is built in
    #[arg(long, global = true, help_heading = SOURCE)]
    demo: bool,
    /// Follow this version's behaviour and wording [default: the cluster's]
    #[arg(long, global = true, help_heading = SOURCE, value_name = "X.Y[.Z]")]
    kubernetes_version: Option<Version>,
    /// Pretend that there are more nodes like this one, or like the Node in @FILE, empty but for DaemonSet pods; a KEY sets an allocatable resource or else a label
    #[arg(long, global = true, help_heading = SOURCE, value_name = "NODE[=COUNT][,KEY=VALUE]...")]
    add_node: Vec<AddNode>,
    /// Also count on new nodes that are not known to come. With =false, count on no autoscaler [default: count on the nodes that are known to come]
    #[arg(long, global = true, help_heading = SOURCE, value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    autoscaled: Option<bool>,
    /// The cluster's KubeSchedulerConfiguration [default: what the cluster shows of it, else upstream's]
    #[arg(long, global = true, help_heading = SOURCE, value_name = "FILE")]
    scheduler_config: Option<PathBuf>,
    /// Pretend that every HorizontalPodAutoscaler is at its maximum, all at once
    #[arg(long, global = true, help_heading = SOURCE)]
    peak: bool,
    /// Take no shortcut, and try every known order of evictions however long that takes
    #[arg(long, global = true, help_heading = SOURCE)]
    exact: bool,
    /// What Karpenter may launch: a JSON or YAML list, or the output of `aws ec2 describe-instance-types` [default: the types seen in the cluster]
    #[arg(long, global = true, help_heading = SOURCE, value_name = "FILE")]
    instance_types: Option<PathBuf>,
    /// Send no dry run to the API server
    #[arg(long, global = true, help_heading = SOURCE)]
    reads_only: bool,
    /// Format of the report
    #[arg(short, long, global = true, help_heading = REPORT, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// An earlier `-o json` report of audit or check-manifest; what it had is counted, and does not fail
    #[arg(long, global = true, help_heading = REPORT, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Also exit 1 on `warning`, `not-checked`, or the codes listed
    #[arg(long, global = true, help_heading = REPORT, value_name = "LIST", value_delimiter = ',')]
    fail_on: Vec<String>,
    /// Leave out the diagnostics, warnings and not-checked entries with this code; may be repeated
    #[arg(long, global = true, help_heading = REPORT, value_name = "CODE", value_delimiter = ',')]
    ignore: Vec<String>,
}

pub fn parse(words: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Arguments, clap::Error> {
    let words = normalised(words.into_iter().map(Into::into).collect());
    // Help and errors are left to the whole parser.
    if words.get(1).is_some_and(|word| word == "check-manifest")
        && let Ok(CheckOnly { check, common, connection }) = CheckOnly::try_parse_from(&words[1..])
    {
        return Ok(Arguments { command: Command::CheckManifest(check), common, connection });
    }
    Arguments::try_parse_from(&words).map_err(|error| {
        if error.kind() != clap::error::ErrorKind::DisplayHelp {
            return error;
        }
        help::of(&words).unwrap_or(error)
    })
}

/// With the subcommand first, and kubeconform's flags as clap spells them.
fn normalised(mut words: Vec<OsString>) -> Vec<OsString> {
    // Of a repeated flag on both sides of the subcommand, clap would keep one side only.
    if let Some(at) = subcommand_position(&words) {
        words[1..=at].rotate_right(1);
        if words[1] == "check-manifest" {
            let mut rest = words.split_off(2);
            check::respell(&mut rest);
            words.extend(rest);
        }
    }
    words
}

fn subcommand_position(words: &[OsString]) -> Option<usize> {
    if words.get(1).is_some_and(|word| word.to_str().is_some_and(|word| !word.starts_with('-'))) {
        return Some(1);
    }
    let command = Arguments::command().ignore_errors(true);
    // A flag's value may also be spelled like a subcommand, and only the parser can tell.
    (1..words.len()).filter(|at| command.find_subcommand(&words[*at]).is_some()).find(|at| {
        let parsed = command.clone().try_get_matches_from(&words[..=*at]);
        parsed.is_ok_and(|matches| matches.subcommand().is_some())
    })
}
