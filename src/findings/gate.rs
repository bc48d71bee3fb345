//! `--fail-on` and `--ignore`.

use itertools::Itertools;

use super::{Code, Finding, Severity};
use crate::{
    cluster::spelling,
    error::{Error, Result},
};

const CLASSES: [(&str, Severity); 2] =
    [("warning", Severity::Warning), ("not-checked", Severity::NotChecked)];

#[derive(Default)]
pub struct Gate {
    fail_on: Vec<String>,
    ignore: Vec<String>,
}

/// The words that are no code or class, each with a hint. An unset variable gives an empty word, which is skipped.
fn unknown_words(words: &[String], classes: &[(&str, Severity)]) -> Vec<(String, Option<String>)> {
    let known =
        Code::ALL.iter().map(|code| code.name()).chain(classes.iter().map(|class| class.0)).collect_vec();
    let hint = |word: &str| spelling::closest(word, &known).map(|meant| format!("did you mean {meant}?"));
    let unknown = words.iter().unique().filter(|word| !word.is_empty() && !known.contains(&word.as_str()));
    unknown.map(|word| (word.clone(), hint(word))).collect()
}

impl Gate {
    /// A misspelt code in `--fail-on` would let everything pass, so it is an error.
    pub fn new(fail_on: Vec<String>, ignore: Vec<String>) -> Result<Self> {
        if let Some((word, hint)) = unknown_words(&fail_on, &CLASSES).into_iter().next() {
            let usage = "give warning, not-checked, or a code as `-o json` shows it";
            return Err(Error::new(format!("--fail-on has no code {word:?}"), hint.unwrap_or(usage.into())));
        }
        Ok(Self { fail_on, ignore })
    }

    pub fn ignores(&self, code: Code) -> bool {
        self.ignore.iter().any(|word| word == code.name())
    }

    /// Whether `--fail-on` lists the code or its class. An error fails without being listed.
    pub fn fails_on(&self, severity: Severity, code: Code) -> bool {
        let is_listed = |word: &String| word == code.name() || CLASSES.contains(&(word.as_str(), severity));
        severity != Severity::Error && self.fail_on.iter().any(is_listed)
    }

    /// The codes among these findings that `--fail-on` matches.
    pub fn matches<'a>(&self, findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Code> {
        let failing = findings.into_iter().filter(|found| self.fails_on(found.severity, found.code));
        failing.map(|found| found.code).unique().collect()
    }

    /// Leaves out what `--ignore` lists, and warns of a word in it that is no code.
    pub fn filter(&self, findings: &mut Vec<Finding>) {
        findings.extend(unknown_words(&self.ignore, &[]).into_iter().map(|(word, hint)| {
            let hint = hint.map(|hint| format!(" ({hint})")).unwrap_or_default();
            Finding::warning(Code::UnknownIgnore, format!("--ignore has no code {word:?}{hint}"), [])
        }));
        findings.retain(|found| !self.ignores(found.code));
    }
}
