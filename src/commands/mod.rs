//! One file per subcommand. Only this layer decides what to fetch next.

mod check;
mod completion;
mod drain;
mod dry_run;
mod evictions;
mod explain;
mod lookup;
mod pick;
mod snapshot;
mod what_if;

use std::io::{self, BufWriter, ErrorKind, Write};

pub use completion::answer_tab;

use crate::{
    cli::{Gate, Request},
    error::{Error, Result},
    report::{Findings, Mode, Origin, Report, View, not_checked::failed_lists},
    source::Source,
};

/// The answer of a job that could be done.
pub enum Outcome {
    Clear,
    Blocked,
}

const RETRY: &str =
    "try again; if it lasts, check `kubectl get --raw '/readyz?verbose'`, the server's address and any proxy";

impl Outcome {
    /// A block stands whatever could not be seen, but its absence does not.
    fn of<F>(report: &Report<F>, blocks: bool, is_inconclusive: bool) -> Result<Self> {
        if !blocks && is_inconclusive {
            // Not every format has a place for these.
            let withheld = report.not_checked.iter().filter(|entry| entry.was_withheld());
            let gaps: String = withheld.map(|entry| format!("; {}", entry.message)).collect();
            return Err(Error::new(
                format!(
                    "no block was found, but too little could be checked to say that there is none{gaps}"
                ),
                "see what the report lists as not checked",
            ));
        }
        Ok(if blocks || !report.failed_on.is_empty() { Self::Blocked } else { Self::Clear })
    }
}

pub fn run(request: Request) -> Result<Outcome> {
    match request {
        Request::Explain(request) => explain::run(request),
        Request::Drain(request) => drain::run(*request),
        Request::Check(request) => check::run(*request),
        Request::Snapshot(request) => snapshot::run(request),
        Request::Completion(request) => completion::run(request),
    }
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
fn print(report: &mut Report<impl Findings>, source: Option<&Source>, gate: &Gate, view: View) -> Result<()> {
    report.not_checked.splice(..0, source.into_iter().flat_map(|source| failed_lists(source.coverage())));
    gate.apply(report);
    let mut stdout = BufWriter::with_capacity(1 << 16, anstream::stdout().lock());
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
