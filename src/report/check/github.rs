//! Workflow commands, which GitHub Actions shows as annotations on a pull request's lines.

use super::{
    Checked,
    results::{Located, Results},
    text::verdict,
};
use crate::{
    escape::{escaped, without_log_commands},
    manifest::Severity,
    report::Report,
};

pub fn render(results: &Results, report: &Report<Checked>) -> String {
    let remarks = report
        .remarks()
        .map(|(code, message)| format!("::warning title={code}::{}\n", data(&escaped(&message))));
    let failure = report.failure().map(|sentence| format!("::error title=fail-on::{sentence}\n"));
    let ending = format!("{} {}\n", verdict(results).1, data(&escaped(&report.source.sentence())));
    let coverage =
        report.answer.coverage.map(|coverage| format!("{}\n", data(&super::coverage::sentence(coverage))));
    // GitHub keeps only a step's first ten annotations of each level, and what was not checked must be among them.
    remarks
        .chain(failure)
        .chain(results.findings.iter().map(annotation))
        .chain([ending])
        .chain(coverage)
        .collect()
}

fn annotation(finding: &Located) -> String {
    let (code, (file, position)) = (finding.code, finding.anchor());
    let position = position.map(|(line, column)| format!(",line={line},col={column}")).unwrap_or_default();
    let level = if finding.severity == Severity::Note { "notice" } else { finding.level() };
    let file = data(file.trim_start_matches("./")).replace(':', "%3A").replace(',', "%2C");
    format!("::{level} file={file}{position},title={code}::{}\n", data(&finding.in_full()))
}

fn data(text: &str) -> String {
    let text = text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    // A runner reads this older form of a command anywhere in a line.
    without_log_commands(&text)
}
