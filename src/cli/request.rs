//! What was asked for, with every contradiction between flags ruled out.

use std::path::PathBuf;

use itertools::Itertools;

use super::{
    Arguments, AuditRequest, CheckRequest, Command, CommonFlags, DrainRequest, ExplainFlags, Prompt,
    Selection, ShrinkRequest, UpgradeRequest, WaitRequest, WhatIf, completion::CompletionRequest,
};
use crate::{
    error::{Error, Result},
    findings::Gate,
    report::{Format, Mode, Shell, View},
    source::{ConnectionFlags, Location, SourceOptions},
};

const MAX_WIDTH: usize = 100;

pub enum Request {
    Explain(Box<ExplainRequest>),
    Wait(Box<WaitRequest>),
    Drain(Box<DrainRequest>),
    Check(Box<CheckRequest>),
    Audit(Box<AuditRequest>),
    Shrink(Box<ShrinkRequest>),
    Upgrade(Box<UpgradeRequest>),
    Snapshot(SnapshotRequest),
    Completion(CompletionRequest),
}

/// The flags that every question takes.
pub struct Settings {
    pub what_if: WhatIf,
    pub reads_only: bool,
    pub require: Mode,
    pub view: View,
    pub shell: Shell,
    pub gate: Gate,
}

pub struct ExplainRequest {
    pub source: SourceOptions,
    pub selection: Selection,
    pub node: Option<String>,
    /// Present with `--interactive`.
    pub prompt: Option<Prompt>,
    pub settings: Settings,
}

pub struct SnapshotRequest {
    pub source: SourceOptions,
    /// None is standard output.
    pub file: Option<PathBuf>,
}

impl Arguments {
    pub fn check(self) -> Result<Request> {
        let shell = shell(&self.common, &self.connection);
        let insecure = self.connection.insecure_skip_tls_verify == Some(true);
        let source = source(&self.common, self.connection)?;
        self.command.check_format(self.common.output)?;
        if self.common.baseline.is_some()
            && !matches!(self.command, Command::Audit(_) | Command::CheckManifest(_))
        {
            return Err(Error::new("only audit and check-manifest take --baseline", "leave it out"));
        }
        match self.command {
            Command::Audit(flags) => Ok(Request::Audit(flags.check(self.common, source, shell)?.into())),
            Command::Shrink(flags) => Ok(Request::Shrink(flags.check(self.common, source, shell)?.into())),
            Command::PlanUpgrade(flags) => {
                Ok(Request::Upgrade(flags.check(self.common, source, shell)?.into()))
            }
            Command::Wait(flags) => Ok(Request::Wait(flags.check(self.common, source, shell)?.into())),
            Command::ExplainPending(flags) => {
                explain(flags, self.common, source, shell).map(|request| Request::Explain(request.into()))
            }
            Command::DrainSimulate(flags) => {
                Ok(Request::Drain(flags.check(self.common, source, shell)?.into()))
            }
            Command::CheckManifest(flags) => {
                Ok(Request::Check(flags.check(self.common, source, shell, insecure)?.into()))
            }
            Command::Completion(request) => Ok(Request::Completion(request)),
            Command::Snapshot { .. } if !matches!(self.common.output, Format::Text | Format::Json) => {
                Err(Error::new("a snapshot is saved as JSON only", "leave out -o; YAML tools read JSON too"))
            }
            Command::Snapshot { .. } if !self.common.add_node.is_empty() || self.common.peak => {
                Err(Error::new(
                    "a snapshot saves the cluster as it is, without pretended nodes or pods",
                    "give --add-node or --peak to the command that reads the snapshot",
                ))
            }
            Command::Snapshot { file } => Ok(Request::Snapshot(SnapshotRequest {
                source: SourceOptions { digests: true, ..source },
                file: file.filter(|file| file != "-"),
            })),
        }
    }
}

impl Command {
    fn check_format(&self, format: Format) -> Result<()> {
        let offered = super::help::formats(match self {
            Self::CheckManifest(_) => "check-manifest",
            Self::Audit(_) => "audit",
            Self::Snapshot { .. } | Self::Completion(_) => return Ok(()),
            _ => "",
        });
        if offered.clone().contains(&format) {
            return Ok(());
        }
        let name = |format: &Format| format!("{format:?}").to_lowercase();
        Err(Error::new(
            format!("this command has no output format {}", name(&format)),
            format!("use -o with one of {}", offered.map(name).join(", ")),
        ))
    }
}

/// With a snapshot nothing connects, so only a context can still say where a command should run.
fn shell(flags: &CommonFlags, connection: &ConnectionFlags) -> Shell {
    let is_live = !flags.demo && flags.snapshot.is_empty();
    Shell::new(connection.repeatable().into_iter().filter(|(name, _)| is_live || *name == "context"))
        .with_own_flags(own_flags(flags))
}

/// The flags that say which cluster is meant, beyond kubectl's.
fn own_flags(flags: &CommonFlags) -> Vec<String> {
    let switches = [
        (flags.demo, "--demo"),
        (flags.autoscaled == Some(true), "--autoscaled"),
        (flags.autoscaled == Some(false), "--autoscaled=false"),
        (flags.peak, "--peak"),
        (flags.reads_only, "--reads-only"),
    ];
    (flags.snapshot.iter().map(|file| format!("--snapshot={}", file.display())))
        .chain(switches.into_iter().filter(|(is_on, _)| *is_on).map(|(_, name)| name.to_owned()))
        .chain(flags.add_node.iter().map(|added| format!("--add-node={}", added.text)))
        .chain(flags.instance_types.iter().map(|file| format!("--instance-types={}", file.display())))
        .chain(flags.scheduler_config.iter().map(|file| format!("--scheduler-config={}", file.display())))
        .chain(flags.kubernetes_version.map(|version| format!("--kubernetes-version={version}")))
        .collect()
}

fn source(flags: &CommonFlags, mut connection: ConnectionFlags) -> Result<SourceOptions> {
    // As with kubectl, `-n ''` is no choice at all.
    connection.namespace.take_if(|namespace| namespace.is_empty());
    let namespace = connection.namespace.as_deref().map(Into::into);
    if flags.snapshot.iter().filter(|file| *file == "-").count() > 1 {
        return Err(Error::new("standard input can be read only once", "give `--snapshot -` once"));
    }
    let location = match (flags.demo, flags.snapshot.is_empty()) {
        (true, false) => {
            return Err(Error::new("--demo and --snapshot each name a cluster", "leave out one of them"));
        }
        (true, true) => Location::Demo,
        (false, false) => Location::Files(flags.snapshot.clone()),
        (false, true) => Location::Live(Box::new(connection)),
    };
    Ok(SourceOptions {
        location,
        namespace,
        version: flags.kubernetes_version,
        digests: false,
        instance_types: flags.instance_types.clone(),
        scheduler_config: flags.scheduler_config.clone(),
    })
}

fn explain(
    flags: ExplainFlags,
    common: CommonFlags,
    source: SourceOptions,
    shell: Shell,
) -> Result<ExplainRequest> {
    let no_terminal = Error::new(
        "--interactive needs a terminal",
        "leave out -i, and name a workload and a --node instead",
    );
    Ok(ExplainRequest {
        selection: Selection::new(&flags.subjects, flags.selection, &source)?,
        source,
        node: flags.node.map(|node| node.strip_prefix("node/").unwrap_or(&node).to_owned()),
        prompt: flags.interactive.then(|| Prompt::open(no_terminal)).transpose()?,
        settings: common.settings(shell)?,
    })
}

impl CommonFlags {
    pub(super) fn settings(self, shell: Shell) -> Result<Settings> {
        let terminal = terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| width.0.into());
        let width = width(std::env::var("COLUMNS").ok().as_deref(), terminal);
        Ok(Settings {
            what_if: WhatIf::new(&self)?,
            reads_only: self.reads_only,
            require: Mode::Cluster,
            view: View { format: self.output, width },
            shell,
            gate: Gate::new(self.fail_on, self.ignore)?,
        })
    }
}

pub(super) fn width(columns: Option<&str>, terminal: Option<usize>) -> usize {
    let chosen = columns.and_then(|text| text.parse::<u16>().ok()).filter(|width| *width > 0);
    chosen.map_or(terminal.unwrap_or(MAX_WIDTH).min(MAX_WIDTH), usize::from)
}
