//! One finding, at one place in a file.

use std::ops::{Deref, DerefMut};

use serde::Serialize;

use super::{Span, trace::Origin};
use crate::{
    admission::Refusal,
    findings::{Code, Finding, Severity},
    model::{Quantity, Ref},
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
    pub refusal: Option<Box<Refused>>,
    /// How many pods would not run, or would be preempted.
    pub pods: Option<usize>,
    /// For a finding in built output, where its field was written.
    pub origin: Option<Origin>,
}

/// A refusal by Pod Security or a policy, for scripts.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Refused {
    #[serde(skip)]
    pub object: Ref,
    pub rule: &'static str,
    pub at: RefusedAt,
    /// The checks that fail, or the policies that deny.
    pub checks: Vec<String>,
}

/// What gets refused: the object, one that its controller makes on the way, or its pods.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RefusedAt {
    Object,
    Controller,
    Pod,
}

impl Refused {
    /// None under a rule that has no checks to name.
    pub fn of(object: &Ref, at: RefusedAt, refusal: &Refusal) -> Option<Box<Self>> {
        let checks = refusal.checks()?;
        Some(Box::new(Self { object: object.clone(), rule: refusal.rule(), at, checks }))
    }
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
            refusal: None,
            pods: None,
            origin: None,
        }
    }

    pub fn help(&mut self, help: impl Into<String>) -> &mut Self {
        self.help = Some(help.into());
        self
    }
}
