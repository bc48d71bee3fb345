//! The one rule that turns what a question found, and what it could not know, into a mark and an exit code.

use itertools::Itertools;

use super::{Bearing, Code, Finding, Gate, Severity};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    /// Nothing blocks, and nothing unknown could change that.
    Good,
    /// Nothing is known to block, but there is a warning or a caveat.
    Doubt,
    /// Something blocks, or `--fail-on` matches.
    Bad,
    /// The run reached no verdict.
    Undecided,
}

impl Mark {
    pub fn symbol(self) -> char {
        match self {
            Self::Good => '✓',
            Self::Doubt => '!',
            Self::Bad => '✗',
            Self::Undecided => '?',
        }
    }
}

/// The exit code of a run that reached a verdict. An `Error` is exit code 2.
pub enum Outcome {
    Clear = 0,
    Blocked = 1,
}

/// All that a question found, before `--ignore` and `--fail-on` are applied.
#[derive(Default)]
pub struct Findings {
    pub blocks: bool,
    /// The warnings and "not checked" entries.
    pub entries: Vec<Finding>,
    /// Findings that the answer lists in a place of its own, such as a manifest's diagnostics.
    pub in_answer: Vec<Finding>,
    /// No cluster was consulted.
    pub is_from_files_alone: bool,
    /// Why there is no verdict even if something blocks, such as a file that could not be read.
    pub failure: Option<Error>,
    /// Why there is no verdict unless something blocks: a request to the server went unanswered.
    pub outage: Option<Error>,
}

pub struct Conclusion {
    pub mark: Mark,
    /// The warnings and "not checked" entries that are shown.
    pub entries: Vec<Finding>,
    /// The codes that `--fail-on` matched.
    pub failed_on: Vec<Code>,
    /// The codes of the unknowns that could change the verdict, the weightiest first.
    pub unknowns: Vec<Code>,
    pub is_from_files_alone: bool,
    /// False if a decisive unknown remains, whether or not something blocks.
    pub is_conclusive: bool,
    error: Option<Error>,
}

impl Conclusion {
    /// A block stands whatever could not be seen, but the absence of one does not.
    pub fn of(findings: Findings, gate: &Gate) -> Self {
        let Findings { blocks, mut entries, in_answer, is_from_files_alone, failure, outage } = findings;
        entries = entries
            .into_iter()
            .unique_by(|entry| (entry.code, entry.message.clone(), entry.objects.clone()))
            .collect();
        // `--ignore` hides an entry, but it cannot supply what is missing.
        let decisive =
            entries.iter().filter(|entry| entry.bearing == Bearing::Decisive).cloned().collect_vec();
        gate.filter(&mut entries);

        let all = || in_answer.iter().chain(&entries);
        let caveats = all().filter(|finding| finding.bearing == Bearing::Caveat);
        let unknowns = decisive.iter().chain(caveats).map(|finding| finding.code).unique().collect_vec();
        let has_warning = all().any(|finding| finding.severity == Severity::Warning);
        let failed_on = gate.matches(all());
        let is_conclusive = decisive.is_empty() && outage.is_none();
        let error =
            if blocks { failure } else { failure.or(outage).or_else(|| too_little_checked(&decisive)) };
        let mark = if error.is_some() {
            Mark::Undecided
        } else if blocks || !failed_on.is_empty() {
            Mark::Bad
        } else if has_warning || !unknowns.is_empty() || is_from_files_alone {
            Mark::Doubt
        } else {
            Mark::Good
        };
        Self { mark, entries, failed_on, unknowns, is_from_files_alone, is_conclusive, error }
    }

    pub fn into_outcome(self) -> Result<Outcome> {
        match self.error {
            Some(error) => Err(error),
            None if self.mark == Mark::Bad => Ok(Outcome::Blocked),
            None => Ok(Outcome::Clear),
        }
    }
}

/// The error repeats the entries, since not every format has a place for them.
fn too_little_checked(decisive: &[Finding]) -> Option<Error> {
    let gaps = decisive.iter().map(|entry| &entry.message).join("; ");
    (!decisive.is_empty()).then(|| {
        Error::new(
            format!("there is no verdict, because too little could be checked: {gaps}"),
            "see what the report lists as not checked",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tick_has_to_be_earned() {
        let unknown = |bearing| vec![Finding::not_checked(Code::Forbidden, "a list").with_bearing(bearing)];
        let warning = || vec![Finding::warning(Code::Outage, "an outage", [])];
        for (case, blocks, entries, fail_on, ignore, mark) in [
            ("nothing", false, Vec::new(), "", "", Mark::Good),
            ("a detail", false, unknown(Bearing::Detail), "", "", Mark::Good),
            ("a caveat", false, unknown(Bearing::Caveat), "", "", Mark::Doubt),
            ("an accepted caveat", false, unknown(Bearing::Caveat), "", "forbidden", Mark::Good),
            ("a warning", false, warning(), "", "", Mark::Doubt),
            ("a strict gate", false, warning(), "warning", "", Mark::Bad),
            ("a refused list", false, unknown(Bearing::Decisive), "not-checked", "", Mark::Undecided),
            ("an ignored refusal", false, unknown(Bearing::Decisive), "", "forbidden", Mark::Undecided),
            ("a block beside it", true, unknown(Bearing::Decisive), "", "", Mark::Bad),
        ] {
            let gate = Gate::new(vec![fail_on.into()], vec![ignore.into()]).unwrap();
            let conclusion = Conclusion::of(Findings { blocks, entries, ..Findings::default() }, &gate);
            assert_eq!(conclusion.mark, mark, "{case}");
        }
    }
}
