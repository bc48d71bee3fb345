//! One finding, at one place in a file.

use serde::Serialize;

use super::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub severity: Severity,
    /// Stable: people put it in `--ignore`.
    pub code: &'static str,
    pub span: Span,
    /// As the API server writes it, from the object's root.
    pub path: String,
    /// Without the object's name, which the report adds. Never holds a Secret's value.
    pub message: String,
    /// The cause, in several lines.
    pub detail: Option<Box<str>>,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn new(severity: Severity, code: &'static str, span: Span, message: impl Into<String>) -> Self {
        Self { severity, code, span, path: String::new(), message: message.into(), detail: None, help: None }
    }

    pub fn help(&mut self, help: impl Into<String>) -> &mut Self {
        self.help = Some(help.into());
        self
    }
}
