//! JUnit XML: a suite per namespace, and a case per workload.

use itertools::Itertools;

use super::AuditReport;
use crate::{
    analysis::audit::Audited,
    escape::{escaped, xml},
    report::Report,
    words::typed_name,
};

struct Case {
    suite: String,
    name: String,
    /// Its element, such as `failure`, and the message.
    outcome: Option<(&'static str, String)>,
}

pub(super) fn render(report: &Report<AuditReport>) -> String {
    let audit = &report.answer;
    let failing = audit
        .new_issues()
        .filter(|(_, issue)| issue.blocks() || report.conclusion.failed_on.contains(&issue.problem.code()));
    let failing = failing.map(|(at, issue)| (&issue.workload.owner, audit.in_full(at))).into_group_map();
    let case = |one: &Audited| {
        let is_unknown = one.comes_back.is_unknown() || one.evictable.is_unknown();
        let skipped = is_unknown.then(|| ("skipped", "too little could be read".into()));
        let outcome = failing.get(&one.owner).map(|messages| ("failure", messages.join(" "))).or(skipped);
        Case { suite: escaped(&one.owner.namespace), name: escaped(&typed_name(&one.owner)), outcome }
    };
    // What is not about one workload is a case of its own, and fails only by `--fail-on`.
    let remarks = report
        .remarks()
        .filter(|(code, _)| audit.issues.iter().all(|issue| issue.problem.code() != *code))
        .map(|(code, sentence)| {
            let element = if report.conclusion.failed_on.contains(&code) { "failure" } else { "skipped" };
            Case {
                suite: "(audit)".into(),
                name: code.to_string(),
                outcome: Some((element, escaped(&sentence))),
            }
        });
    let cases = audit.workloads.iter().map(case).chain(remarks).collect_vec();
    let suites = cases.chunk_by(|a, b| a.suite == b.suite).map(|cases| {
        format!(
            "  <testsuite name=\"{}\" {}>\n{}  </testsuite>\n",
            xml(&cases[0].suite),
            totals(cases),
            cases.iter().map(element).join("")
        )
    });
    format!(
        "<testsuites name=\"kubectl-placement audit\" {}>\n{}</testsuites>\n",
        totals(&cases),
        suites.format("")
    )
}

fn totals(cases: &[Case]) -> String {
    let count = |wanted| {
        cases
            .iter()
            .filter(|case| case.outcome.as_ref().is_some_and(|(element, _)| *element == wanted))
            .count()
    };
    format!(r#"tests="{}" failures="{}" skipped="{}""#, cases.len(), count("failure"), count("skipped"))
}

fn element(Case { suite, name, outcome }: &Case) -> String {
    let inside =
        outcome.as_ref().map(|(element, message)| format!("<{element} message=\"{}\"/>", xml(message)));
    format!(
        "    <testcase name=\"{}\" classname=\"{}\">{}</testcase>\n",
        xml(name),
        xml(suite),
        inside.unwrap_or_default()
    )
}
