//! SARIF 2.1.0, for code scanning.

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Answer, Report};
use crate::{escape::escaped, findings::Code, sorting::Ordered};

const NOT_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// The pages whose tables say what each code means.
const MANUAL: [&str; 2] = [include_str!("../../docs/diagnostics.md"), include_str!("../../docs/audit.md")];

pub struct Entry {
    pub code: Code,
    pub level: &'static str,
    /// Already escaped.
    pub message: String,
    pub file: String,
    /// Line and column.
    pub position: Option<(usize, usize)>,
    /// In characters.
    pub width: usize,
}

fn rule(code: Code) -> Value {
    let rows = MANUAL
        .iter()
        .flat_map(|page| page.lines())
        .filter_map(|row| row.trim().strip_prefix('|')?.split_once('|'));
    let of_code = rows.filter(|(codes, _)| codes.contains(&format!("`{code}`")));
    let mut meanings =
        of_code.filter_map(|(_, rest)| Some(rest.trim_end_matches('|').rsplit(" | ").next()?.trim()));
    // Code scanning requires all three texts.
    let meaning = json!({"text": meanings.next().map_or_else(|| code.to_string(), plain)});
    json!({"id": code, "shortDescription": {"text": code}, "fullDescription": meaning, "help": meaning})
}

pub fn render(report: &Report<impl Answer>, entries: &[Entry]) -> String {
    let rules = entries.iter().map(|entry| entry.code).unique().ordered().map(rule);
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
            "results": entries.iter().map(result).collect_vec(),
            "properties": {"source": report.source},
        }],
    });
    format!("{log:#}\n")
}

fn result(Entry { code, level, message, file, position, width }: &Entry) -> Value {
    // Code scanning wants a region even for a file as a whole.
    let (line, column) = position.unwrap_or((1, 1));
    let path = file.replace(std::path::MAIN_SEPARATOR, "/");
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(path.trim_start_matches("./"), NOT_IN_PATH));
    json!({
        "ruleId": code,
        "level": level,
        "message": {"text": plain(message)},
        "locations": [{"physicalLocation": {
            "artifactLocation": {"uri": uri},
            "region": {"startLine": line, "startColumn": column, "endLine": line, "endColumn": column + width},
        }}],
    })
}

/// In a SARIF message, `[text](target)` is a link.
fn plain(text: &str) -> String {
    text.replace("](", "] (")
}
