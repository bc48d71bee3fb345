//! One file per subcommand. Only this layer decides what to fetch next.

mod dry_run;
mod explain;
mod lookup;
mod snapshot;

use std::io::{self, ErrorKind, Write};

use crate::{
    cli::Request,
    error::{Error, Result},
};

/// The answer of a job that could be done.
pub enum Outcome {
    Clear,
    Blocked,
}

pub fn run(request: Request) -> Result<Outcome> {
    match request {
        Request::Explain(request) => explain::run(request),
        Request::Snapshot(request) => snapshot::run(request),
    }
}

/// Styles are dropped unless a terminal that wants them is reading.
fn print(report: &str) -> Result<()> {
    let mut stdout = anstream::stdout().lock();
    printed(stdout.write_all(report.as_bytes()).and_then(|()| stdout.flush()))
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
