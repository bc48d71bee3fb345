//! One finding, at one place in a file.

use std::ops::{Deref, DerefMut};

use super::Span;
use crate::{
    findings::{Code, Finding, Severity},
    model::Quantity,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    /// Its message leaves out the object's name, which the report adds.
    pub finding: Finding,
    pub span: Span,
    /// As the API server writes it, from the object's root.
    pub path: String,
    pub detail: Option<Box<Detail>>,
    pub help: Option<String>,
}

/// Why a workload's pods would not run.
#[derive(Clone, Debug, PartialEq)]
pub struct Detail {
    pub text: String,
    /// What the text says was meant, where amounts have the wrong unit.
    pub meant: Vec<Quantity>,
}

impl Detail {
    pub fn of(text: String) -> Box<Self> {
        Box::new(Self { text, meant: Vec::new() })
    }
}

impl Deref for Diagnostic {
    type Target = Finding;

    fn deref(&self) -> &Finding {
        &self.finding
    }
}

impl DerefMut for Diagnostic {
    fn deref_mut(&mut self) -> &mut Finding {
        &mut self.finding
    }
}

impl Diagnostic {
    pub fn new(severity: Severity, code: Code, span: Span, message: impl Into<String>) -> Self {
        Self {
            finding: Finding::new(severity, code, message),
            span,
            path: String::new(),
            detail: None,
            help: None,
        }
    }

    pub fn help(&mut self, help: impl Into<String>) -> &mut Self {
        self.help = Some(help.into());
        self
    }
}
