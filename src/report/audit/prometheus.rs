//! Prometheus' text format, for a textfile collector or a Pushgateway.

use itertools::Itertools;

use super::AuditReport;
use crate::{
    analysis::audit::{Problem, Standing},
    escape::{escaped, without_log_commands},
    findings::Severity,
    report::Report,
};

/// A sample's labels, and its value.
type Sample = (Vec<(&'static str, String)>, i64);

pub(super) fn render(report: &Report<AuditReport>) -> String {
    let audit = &report.answer;
    let state = |standing: Standing| ("state", format!("{standing:?}").to_lowercase());
    // Work that runs once has a new name each time, which would make series without end.
    let each = audit.issues.iter().filter(|issue| issue.standing != Standing::RunsOnce).map(|issue| {
        let owner = &issue.workload.owner;
        let names = [("kind", &owner.kind), ("namespace", &owner.namespace), ("workload", &owner.name)];
        let labels = [("code", issue.problem.code().to_string()), state(issue.standing)];
        (labels.into_iter().chain(names.map(|(label, value)| (label, value.to_string()))).collect(), 1)
    });
    let totals =
        Problem::CODES.into_iter().cartesian_product([Standing::New, Standing::Known, Standing::Accepted]);
    let totals = totals.map(|(code, standing)| {
        (vec![("code", code.to_string()), state(standing)], audit.count(code, standing) as i64)
    });
    let gaps = report
        .of_severity(Severity::NotChecked)
        .map(|gap| gap.code)
        .unique()
        .map(|code| (vec![("code", code.to_string())], 1));
    let one = |value: i64| vec![(Vec::new(), value)];
    let time = report.source.time.map(|time| one(time.as_second()));
    [
        gauge("workloads", "Running workloads that were audited.", one(audit.workloads.len() as i64)),
        gauge(
            "unknown_workloads",
            "Workloads of which too little could be read.",
            one(audit.unknown() as i64),
        ),
        gauge(
            "findings",
            "Findings, by code and by whether they are new, in the baseline or accepted.",
            totals.collect(),
        ),
        gauge("workload_finding", "1 for each finding of a workload.", each.collect()),
        gauge("not_checked", "1 for each sort of thing that was not checked.", gaps.collect()),
        gauge("timestamp_seconds", "When the cluster was read.", time.unwrap_or_default()),
    ]
    .concat()
}

fn gauge(name: &str, help: &str, samples: Vec<Sample>) -> String {
    let name = format!("placement_audit_{name}");
    // Owners that differ only in their apiVersion have the same labels, and one repeated series voids all gauges.
    let lines = samples.into_iter().unique().map(|(labels, value)| {
        match labels.iter().map(|(label, text)| format!("{label}=\"{}\"", quoted(text))).join(",") {
            labels if labels.is_empty() => format!("{name} {value}\n"),
            labels => format!("{name}{{{labels}}} {value}\n"),
        }
    });
    format!("# HELP {name} {help}\n# TYPE {name} gauge\n{}", lines.format(""))
}

/// The format knows no escapes but these, so the backslashes of any other are escaped in turn.
fn quoted(text: &str) -> String {
    without_log_commands(&escaped(text)).replace('\\', r"\\").replace('"', r#"\""#)
}
