//! The report for people: what is shown, and in which order.

use itertools::Itertools;

use super::AuditReport;
use crate::{
    analysis::audit::{Issue, Problem, Standing, predicate},
    findings::{Code, Finding, Mark},
    report::{
        brief,
        document::{Document, OnPage},
        fixes, render_warnings,
        subjects::the_rest,
        terminal,
    },
    words::{self, count, truncated_list, typed_name},
};

/// The rows of each table. Each costs a search for fixes.
const MAX_ROWS: usize = 8;
/// With more issues than this, the tables take their place.
const MAX_IN_FULL: usize = 2;

/// The indexes of issues that share a code and a cause. Never empty, and the first stands for the others.
type Row = Vec<usize>;

/// Those that the default text lists. The warnings of a workload that was not asked for by name are only counted.
fn listed(report: &AuditReport, wide: bool) -> Vec<usize> {
    let is_listed = |issue: &Issue| wide || issue.blocks() || !report.scope.subjects.is_empty();
    report.new_issues().filter(|(_, issue)| is_listed(issue)).map(|(at, _)| at).collect()
}

/// For each code that has some, the rows.
fn tables(report: &AuditReport, listed: &[usize]) -> Vec<(Code, Vec<Row>)> {
    let by_code =
        listed.chunk_by(|a, b| report.issues[*a].problem.code() == report.issues[*b].problem.code());
    let table = |issues: &[usize]| {
        let alike = issues.iter().copied().into_group_map_by(|at| {
            let issue = &report.issues[*at];
            report.cause(issue).key(&issue.workload.owner.namespace)
        });
        (report.issues[issues[0]].problem.code(), alike.into_values().sorted().collect())
    };
    by_code.map(table).collect()
}

pub(super) fn shown_with_fixes(report: &AuditReport) -> Vec<usize> {
    let listed = listed(report, false);
    if listed.len() <= MAX_IN_FULL {
        return listed;
    }
    tables(report, &listed)
        .iter()
        .flat_map(|(_, rows)| rows.iter().take(MAX_ROWS).map(|row| row[0]))
        .collect()
}

pub(super) fn of(report: &AuditReport, warnings: &[&Finding], wide: bool) -> Document {
    let listed = listed(report, wide);
    let (counted, others): (Vec<_>, Vec<_>) =
        warnings.iter().partition(|one| Problem::CODES.contains(&one.code));
    let compose = |body: &dyn Fn(&mut Document)| {
        let mut document = Document::default();
        lead(report, &mut document);
        body(&mut document);
        if !counted.is_empty() && !wide && report.scope.subjects.is_empty() {
            let counts = counted.iter().map(|one: &&Finding| {
                format!("{} {}", one.objects.len(), predicate(one.code, one.objects.len()))
            });
            document.headline(Mark::Doubt, format!("{}: -o wide", joined(counts)));
        }
        render_warnings(&mut document, &others);
        document
    };
    let sections =
        |document: &mut Document| listed.iter().for_each(|at| section(report, *at, wide, document));
    if wide {
        return compose(&|document| {
            let row = |at: &usize| {
                let ([name, cause, fix], code) = (cells(report, &[*at]), report.issues[*at].problem.code());
                [name, code.to_string(), cause, fix]
            };
            let workloads = listed.iter().map(|at| report.issues[*at].workload.owner.clone()).collect();
            document.table_with(
                OnPage::Linked(workloads),
                ["WORKLOAD", "FINDING", "CAUSE", "FIRST FIX"],
                listed.iter().map(row),
            );
            sections(document);
        });
    }
    let tables = tables(report, &listed);
    let in_full = (listed.len() <= MAX_IN_FULL).then(|| compose(&sections));
    let shorter = (1..=MAX_ROWS).rev().map(|most| {
        let mut document = compose(&|document| {
            tables.iter().for_each(|(code, rows)| table(report, *code, rows, most, document))
        });
        let worst = listed.first().map(|at| &report.issues[*at].workload.owner);
        document.steps("In full", the_rest(report.shell, "audit", report.scope, None, worst));
        document
    });
    terminal::first_that_fits(in_full.into_iter().chain(shorter))
}

/// `a`, `a and b`, or `a, b and c`.
fn joined(parts: impl Iterator<Item = String>) -> String {
    match &parts.collect_vec()[..] {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        only => only.concat(),
    }
}

/// The verdict, and what it leaves out.
fn lead(report: &AuditReport, document: &mut Document) {
    let (all, unknown) = (report.workloads.len(), report.unknown());
    let errors =
        [Code::NotComingBack, Code::NotEvictable].map(|code| (code, report.count(code, Standing::New)));
    let errors = joined(
        errors.into_iter().filter(|(_, n)| *n > 0).map(|(code, n)| format!("{n} {}", predicate(code, n))),
    );
    let set_aside = [(Standing::Known, "in the baseline"), (Standing::Accepted, "accepted by annotation")]
        .into_iter()
        .filter_map(|(standing, how)| {
            let n = report.issues.iter().filter(|issue| issue.standing == standing).count();
            (n > 0).then(|| format!("{} {how}", count(n, "finding")))
        });
    let (set_aside, running) = (joined(set_aside), count(all, "running workload"));
    let has_failed = report
        .workloads
        .iter()
        .any(|one| one.comes_back.failure().is_some() || one.evictable.failure().is_some());
    let (mark, text) = match report.workloads {
        [] if report.scope.selector.is_some() => (Mark::Good, "No running pod matches the selector.".into()),
        [] => match &report.scope.namespace {
            Some(own) => {
                (Mark::Good, format!("Nothing runs in namespace {own}. {}", words::OTHER_NAMESPACES))
            }
            None => (Mark::Good, "Nothing runs in any namespace.".into()),
        },
        // Its own section follows.
        [_] if !errors.is_empty() && set_aside.is_empty() => return,
        _ if !errors.is_empty() => (Mark::Bad, format!("Of {running}, {errors}.")),
        _ if unknown > 0 => (
            Mark::Doubt,
            format!("Nothing was found in {running}, but too little could be read to be sure of {unknown}."),
        ),
        _ if has_failed => (Mark::Good, format!("Nothing else was found in {running}.")),
        _ if report.workloads.iter().any(|workload| workload.held_pod.is_some()) => {
            (Mark::Good, format!("{running} would come back, but not every pod can be evicted."))
        }
        [one] => (Mark::Good, format!("{} would come back, and blocks no drain.", report.title(&one.owner))),
        _ => (Mark::Good, format!("All {running} would come back, and none blocks a drain.")),
    };
    document.headline(mark, text);
    if !set_aside.is_empty() {
        document.paragraph(format!("Not listed: {set_aside}."));
    }
}

fn table(report: &AuditReport, code: Code, rows: &[Row], most: usize, document: &mut Document) {
    let title = match code {
        Code::NotComingBack => "WOULD NOT COME BACK",
        Code::NotEvictable => "BLOCKS EVERY DRAIN",
        Code::NodeLoss => "HURT BY A LOST NODE",
        Code::ZoneLoss => "HURT BY A LOST ZONE",
        _ => "NEXT ROLLOUT HANGS",
    };
    let (shown, rest) = rows.split_at(most.min(rows.len()));
    document.table([title, "BECAUSE", "FIRST FIX"], shown.iter().map(|row| cells(report, row)));
    if !rest.is_empty() {
        document.paragraph(format!(
            "Also: {}.",
            truncated_list(rest.iter().flatten().map(|at| name(report, *at)), 2)
        ));
    }
}

fn name(report: &AuditReport, issue: usize) -> String {
    let owner = &report.issues[issue].workload.owner;
    if report.scope.namespace.is_some() { typed_name(owner) } else { words::name_from("", owner) }
}

fn cells(report: &AuditReport, row: &[usize]) -> [String; 3] {
    let (name, cause) = (name(report, row[0]), report.cause(&report.issues[row[0]]));
    let mut found = report.fixes.get(&row[0]).into_iter().flat_map(|fixes| &fixes.found);
    let fix = found.find(|fix| fix.risk.is_none()).map(brief::order);
    match row.len() {
        1 => [name, cause.text, fix.unwrap_or("-".into())],
        n => [
            format!("{name} +{} more", n - 1),
            cause.shared,
            fix.map_or("-".into(), |fix| format!("for the first, {fix}")),
        ],
    }
}

fn section(report: &AuditReport, at: usize, wide: bool, document: &mut Document) {
    let issue = &report.issues[at];
    let what = match issue.problem {
        Problem::NotComingBack(gone) if issue.workload.pods.len() > 1 => {
            format!("once deleted, pod {} would not come back", gone.pod.metadata.name)
        }
        other => format!("it {}", predicate(other.code(), 1)),
    };
    let mark = if issue.blocks() { Mark::Bad } else { Mark::Doubt };
    document.headline_about(
        &issue.workload.owner,
        mark,
        format!("{}: {what} ({}).", report.title(&issue.workload.owner), issue.problem.code()),
    );
    document.paragraph(report.detail(issue));
    fixes::render(document, report.fixes_for(at), wide);
}
