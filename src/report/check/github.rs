//! Workflow commands, which GitHub Actions shows as annotations on a pull request's lines.

use super::{
    Checked,
    results::{Finding, Results},
    text::verdict,
};
use crate::{
    manifest::Severity,
    report::{Report, escaped},
};

pub fn render(results: &Results, report: &Report<Checked>) -> String {
    let remarks = report
        .remarks()
        .map(|(code, message)| format!("::warning title={code}::{}\n", data(&escaped(&message))));
    let ending = format!("{} {}\n", verdict(results).1, data(&escaped(&report.source.sentence())));
    results.findings.iter().map(annotation).chain(remarks).chain([ending]).collect()
}

fn annotation(finding: &Finding) -> String {
    let (code, (file, position)) = (finding.code, finding.anchor());
    let position = position.map(|(line, column)| format!(",line={line},col={column}")).unwrap_or_default();
    let level = if finding.severity == Severity::Note { "notice" } else { finding.level() };
    let file = data(file.trim_start_matches("./")).replace(':', "%3A").replace(',', "%2C");
    format!("::{level} file={file}{position},title={code}::{}\n", data(&finding.in_full()))
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}
