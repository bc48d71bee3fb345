//! The one error that ends a run, and the one place where messages reach standard error.

use std::{fmt::Display, io::Write};

use anstyle::{AnsiColor, Style};

use crate::escape::{escaped, without_log_commands};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the job could not be done, and what to do next.
#[derive(Debug, PartialEq)]
pub struct Error {
    pub cause: String,
    pub next_step: String,
}

impl Error {
    pub fn new(cause: impl Display, next_step: impl Display) -> Self {
        Self { cause: cause.to_string(), next_step: next_step.to_string() }
    }

    pub fn print(&self) {
        say(AnsiColor::Red, "error", &self.cause);
        say(AnsiColor::Cyan, "help", &self.next_step);
    }
}

pub fn warn(message: &str) {
    say(AnsiColor::Yellow, "warning", message);
}

/// A line of progress.
pub fn tell(line: &str) {
    let _ = writeln!(anstream::stderr(), "{}", shown(line));
}

fn say(colour: AnsiColor, label: &str, message: &str) {
    let style = Style::new().bold().fg_color(Some(colour.into()));
    // There is nowhere left to report a failure to write here.
    let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", shown(message));
}

/// Text as standard error may show it.
pub fn shown(text: &str) -> String {
    without_log_commands(&escaped(text))
}
