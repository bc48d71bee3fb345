//! The one error that ends a run, and the one place where messages reach standard error.

use std::{fmt::Display, io::Write};

use anstyle::{AnsiColor, Style};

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

fn say(colour: AnsiColor, label: &str, message: &str) {
    let style = Style::new().bold().fg_color(Some(colour.into()));
    // There is nowhere left to report a failure to write here.
    let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", escaped(message));
}

/// Text from a file or a server can neither add lines, steer the terminal nor reorder what is shown.
fn escaped(text: &str) -> String {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_shown_rather_than_obeyed() {
        assert_eq!(super::escaped("é \"a\"\n\x1b[2J\u{202e}"), r#"é "a"\n\u{1b}[2J\u{202e}"#);
    }
}
