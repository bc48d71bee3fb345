//! One file per subcommand. Each builds its question, and hands it to the one driver.

mod audit;
mod awaited;
mod check;
mod completion;
mod drain;
mod driver;
mod dry_runs;
mod explain;
mod lookup;
mod pick;
mod shrink;
mod snapshot;
mod subjects;
mod upgrade;
mod wait;
mod what_if;

use std::io::{self, ErrorKind};

pub use completion::answer_tab;

use crate::{
    cli::Request,
    error::{Error, Result},
    findings::Outcome,
};

const RETRY: &str =
    "try again; if it lasts, check `kubectl get --raw '/readyz?verbose'`, the server's address and any proxy";

pub fn run(request: Request) -> Result<Outcome> {
    match request {
        Request::Explain(request) => explain::run(*request),
        Request::Wait(request) => wait::run(*request),
        Request::Drain(request) => drain::run(*request),
        Request::Check(request) => check::run(*request),
        Request::Audit(request) => audit::run(*request),
        Request::Shrink(request) => shrink::run(*request),
        Request::Upgrade(request) => upgrade::run(*request),
        Request::Snapshot(request) => snapshot::run(request),
        Request::Completion(request) => completion::run(request),
    }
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
