//! `explain-pending`, which reads a little, and the rest only if something is wrong.

use super::driver::{self, Asked, Command};
use super::{lookup, pick, subjects};
use crate::{
    analysis::explain::{ExplainQuestion, Explanation},
    cli::{ExplainRequest, Settings},
    error::Result,
    findings::{Code, Conclusion, Finding, Outcome, Severity},
    fixes::{self, ExplanationFixes, Wanted},
    report::{Answer, AutoscalerState, Explained, Format},
    source::Source,
};

pub fn run(request: ExplainRequest) -> Result<Outcome> {
    let mut source = Source::open(&request.source)?;
    let scope = subjects::scope(&mut source, &request.selection)?;
    let mut question = ExplainQuestion { scope, node: None };
    if let Some(name) = &request.node {
        lookup::require_nodes(&mut source)?;
        question.node =
            Some(lookup::node(&driver::read(&mut source, &question, &request.settings.what_if)?.0, name)?);
    }
    if let Some(prompt) = &request.prompt {
        let (cluster, _) = driver::read(&mut source, &question, &request.settings.what_if)?;
        let Some((scope, node)) = pick::narrow(prompt, &cluster, question.scope, question.node)? else {
            return Ok(Outcome::Clear);
        };
        question = ExplainQuestion { scope, node };
    }
    driver::run(source, question, &request.settings)
}

impl Command for ExplainQuestion {
    type Fixes = ExplanationFixes;

    /// Only the fixes that are shown are searched for, unless a search that is cut short would change the exit code.
    fn search_fixes(&self, asked: &Asked<Explanation>, settings: &Settings) -> (Self::Fixes, Vec<Finding>) {
        let (format, none) = (settings.view.format, ExplanationFixes::default());
        let wants_all = matches!(format, Format::Json | Format::Yaml)
            || settings.gate.fails_on(Severity::NotChecked, Code::LimitReached);
        let unfixed = report(self, asked, &none, &asked.findings.entries, settings);
        let wanted =
            if wants_all { Wanted::all(&asked.answer) } else { unfixed.shown_in_full(format.is_wide()) };
        let fixes = fixes::for_explanation(&asked.cluster, &asked.answer, wanted);
        let cut_short = fixes.cut_short(&asked.cluster, &self.scope, &asked.answer);
        (fixes, Vec::from_iter(cut_short))
    }

    fn report<'a>(
        &'a self,
        asked: &'a Asked<Explanation>,
        fixes: &'a Self::Fixes,
        conclusion: &'a Conclusion,
        settings: &'a Settings,
    ) -> impl Answer + 'a {
        report(self, asked, fixes, &conclusion.entries, settings)
    }

    fn autoscaler(&self, asked: &Asked<Explanation>) -> Option<AutoscalerState> {
        AutoscalerState::of(&asked.cluster, asked.answer.pods.iter().map(|finding| &*finding.pod))
    }
}

pub fn report<'a>(
    question: &'a ExplainQuestion,
    asked: &'a Asked<Explanation>,
    fixes: &'a ExplanationFixes,
    entries: &'a [Finding],
    settings: &'a Settings,
) -> Explained<'a> {
    Explained {
        fixes,
        cluster: &asked.cluster,
        scope: &question.scope,
        found: &asked.answer,
        shell: &settings.shell,
        entries,
        node: question.node,
        width: settings.view.width,
    }
}
