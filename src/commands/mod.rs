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
    cli::Request,
    error::{Error, Result},
    report::{Findings, Mode, Origin, Report, View},
    source::Source,
};

/// The answer of a job that could be done.
pub enum Outcome {
    Clear,
    Blocked,
}

impl Outcome {
    /// A block stands whatever could not be seen, but its absence does not.
    fn of(blocks: bool, is_inconclusive: bool, gate_fails: bool) -> Result<Self> {
        if !blocks && is_inconclusive {
            return Err(Error::new(
                "no block was found, but too little could be checked to say that there is none",
                "see what the report lists as not checked",
            ));
        }
        Ok(if blocks || gate_fails { Self::Blocked } else { Self::Clear })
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
    match source.api().and_then(|api| api.outage()) {
        Some(error) if !blocks => Err(Error::new(
            format!("no verdict, because a request went unanswered: {error}"),
            format!("{}; --reads-only does without dry runs", error.hint()),
        )),
        _ => Ok(()),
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

/// Styles are dropped unless a terminal that wants them is reading.
fn print(report: &Report<impl Findings>, view: View) -> Result<()> {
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
