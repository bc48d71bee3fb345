//! One file per subcommand. Only this layer decides what to fetch next.

mod audit;
mod check;
mod completion;
mod drain;
mod dry_run;
mod evictions;
mod explain;
mod lookup;
mod pick;
mod replacements;
mod shrink;
mod snapshot;
mod subjects;
mod what_if;

use std::{
    collections::BTreeSet,
    io::{self, BufWriter, ErrorKind, Write},
};

pub use completion::answer_tab;
use itertools::Itertools;

use crate::{
    analysis::needs::{self, Need},
    cli::Request,
    error::{Error, Result},
    findings::{Gate, Outcome},
    model::{Kind, Text},
    report::{Answer, Format, Mode, Origin, Report, View, not_checked::failed_lists},
    source::{ListScope, Source},
};

const RETRY: &str =
    "try again; if it lasts, check `kubectl get --raw '/readyz?verbose'`, the server's address and any proxy";

pub fn run(request: Request) -> Result<Outcome> {
    match request {
        Request::Explain(request) => explain::run(*request),
        Request::Drain(request) => drain::run(*request),
        Request::Check(request) => check::run(*request),
        Request::Audit(request) => audit::run(*request),
        Request::Shrink(request) => shrink::run(*request),
        Request::Snapshot(request) => snapshot::run(request),
        Request::Completion(request) => completion::run(request),
    }
}

/// Reads what a question needs. With the nodes comes any sign of an autoscaler that could add some.
fn fetch(source: &mut Source, needs: Vec<Need>) -> Result<()> {
    let (whole, own): (Vec<_>, Vec<_>) = needs.into_iter().unique().partition(|(_, home)| home.is_none());
    let whole = whole.into_iter().map(|(kind, _)| kind).collect_vec();
    let own = own.into_iter().filter(|(kind, _)| !whole.contains(kind));
    let own = own.filter_map(|(kind, home)| Some((kind, ListScope::Namespace(home?))));
    source.require(ListScope::Cluster.of(whole.iter().copied()).chain(own))?;
    if whole.contains(&Kind::ValidatingAdmissionPolicy) {
        source.require_policies()?;
    }
    if whole.contains(&Kind::ValidatingWebhookConfiguration) {
        let backends = needs::webhook_backends(source.objects());
        fetch(source, backends)?;
    }
    if whole.contains(&Kind::Node) { source.require_autoscalers() } else { Ok(()) }
}

/// Reads what it takes to replace the pods of these namespaces.
fn fetch_owners(source: &mut Source, namespaces: &BTreeSet<Text>) -> Result<()> {
    // The second round reads the devices that the owners' templates ask for.
    for _ in 0..1 + usize::from(source.api().is_some()) {
        let needs = needs::to_replace(&source.cluster(), namespaces);
        fetch(source, needs)?;
    }
    Ok(())
}

/// An answer that the server failed to give might have been a block. One that permissions withhold is
/// different: it is the same on every run, and only listed as not checked.
fn require_answers(source: &Source, blocks: bool) -> Result<()> {
    if blocks {
        return Ok(());
    }
    if let Some(failed) = failed_lists(source.coverage()).next() {
        let next_step = if source.api().is_some() { RETRY } else { "save the snapshot again" };
        return Err(Error::new(format!("no verdict without {}", failed.message), next_step));
    }
    match source.api().and_then(|api| api.outage()) {
        Some(error) => Err(Error::new(
            format!("no verdict, because a request went unanswered: {error}"),
            format!("{}; --reads-only does without dry runs", error.hint()),
        )),
        None => Ok(()),
    }
}

fn require(wanted: Mode, reached: Mode) -> Result<()> {
    match reached {
        _ if reached >= wanted => Ok(()),
        Mode::Files => Err(Error::new(
            "--require was given, but no cluster was read",
            "give a kubeconfig or --snapshot, and leave out --offline",
        )),
        _ => Err(Error::new(
            "--require server was given, but the server did not answer every dry run",
            "use a live cluster without --reads-only, as a user who may send them; the report says which were not",
        )),
    }
}

fn origin(source: &Source, dry_runs_answered: bool) -> Origin {
    Origin {
        mode: if dry_runs_answered { Mode::Server } else { Mode::Cluster },
        context: source.api().and_then(|api| api.context()).map(String::from),
        snapshot: source.file_names(),
        time: source.time(),
        kubernetes_version: source.version().to_string(),
    }
}

/// Completes the report and prints it. Styles are dropped unless a terminal that wants them is reading.
fn print(report: &mut Report<impl Answer>, source: Option<&Source>, gate: &Gate, view: View) -> Result<()> {
    report.findings.splice(..0, source.into_iter().flat_map(|source| failed_lists(source.coverage())));
    gate.filter(&mut report.findings);
    report.failed_on =
        report.failed_on.iter().copied().chain(gate.matches(&report.findings)).unique().collect();
    // JSON has no styles to drop, and can be large.
    let stdout: Box<dyn Write> = if view.format == Format::Json {
        Box::new(io::stdout().lock())
    } else {
        Box::new(anstream::stdout().lock())
    };
    let mut stdout = BufWriter::with_capacity(1 << 16, stdout);
    printed(report.write(view, &mut stdout).and_then(|()| stdout.flush()))
}

/// A reader that has seen enough, such as `head`, is no failure.
fn printed(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Error::new(
            format!("could not write to standard output: {error}"),
            "check where the output is sent, and that there is room for it",
        )),
        _ => Ok(()),
    }
}
