//! SARIF 2.1.0, for code scanning.

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{
    Checked,
    results::{Located, Results},
};
use crate::{escape::escaped, report::Report};

const NOT_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn render(results: &Results, report: &Report<Checked>) -> String {
    let rules = results.findings.iter().map(|found| found.code).unique().sorted().map(|id| json!({"id": id}));
    let notifications = report.remarks().map(|(code, message)| {
        json!({"level": "warning", "descriptor": {"id": code}, "message": {"text": plain(&escaped(&message))}})
    });
    let failure = report
        .failure()
        .map(|text| json!({"level": "error", "descriptor": {"id": "fail-on"}, "message": {"text": text}}));
    let notifications = notifications.chain(failure);
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": env!("CARGO_PKG_NAME"),
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules.collect_vec(),
            }},
            "invocations": [{"executionSuccessful": true, "toolExecutionNotifications": notifications.collect_vec()}],
            "columnKind": "unicodeCodePoints",
            "results": results.findings.iter().map(result).collect_vec(),
            "properties": {"source": report.source},
        }],
    });
    format!("{log:#}\n")
}

fn result(finding: &Located) -> Value {
    let (file, position) = finding.anchor();
    // Code scanning wants a region even for a file as a whole.
    let (line, column) = position.unwrap_or((1, 1));
    let path = file.replace(std::path::MAIN_SEPARATOR, "/");
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(path.trim_start_matches("./"), NOT_IN_PATH));
    json!({
        "ruleId": finding.code,
        "level": finding.level(),
        "message": {"text": plain(&finding.in_full())},
        "locations": [{"physicalLocation": {
            "artifactLocation": {"uri": uri},
            "region": {"startLine": line, "startColumn": column},
        }}],
    })
}

/// In a SARIF message, `[text](target)` is a link.
fn plain(text: &str) -> String {
    text.replace("](", "] (")
}
