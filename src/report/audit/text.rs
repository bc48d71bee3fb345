//! The report for people: what is shown, and in which order.

use itertools::Itertools;

use super::AuditReport;
use crate::{
    analysis::audit::{Issue, Problem, Standing, predicate},
    findings::{Code, Finding, Mark, OUTLOOK_CODES},
    report::{
        brief::{self, NO_FIX},
        document::{Document, OnPage},
        fixes, render_warnings,
        subjects::the_rest,
        terminal,
    },
    sorting::Ordered,
    words::{self, count, joined, truncated_list, typed_name},
};

/// The rows of each table. Each costs a search for fixes.
const MAX_ROWS: usize = 8;
/// With more issues than this, the tables take their place.
const MAX_IN_FULL: usize = 2;

/// The indexes of issues that share a code and a cause. Never empty, and the first stands for the others.
type Row = Vec<usize>;

/// Those that the text lists. What is not pressing is only counted, unless its workload was asked for by name.
fn listed(report: &AuditReport, wide: bool) -> Vec<usize> {
    let is_listed = |issue: &Issue| wide || issue.is_pressing() || !report.scope.subjects.is_empty();
    report.new_issues().filter(|(_, issue)| is_listed(issue)).map(|(at, _)| at).collect()
}

/// The title and the rows of each table.
fn tables(report: &AuditReport, listed: &[usize]) -> Vec<(&'static str, Vec<Row>)> {
    let by_code =
        listed.chunk_by(|a, b| title(report.issues[*a].problem) == title(report.issues[*b].problem));
    let table = |issues: &[usize]| {
        let alike = issues.iter().copied().into_group_map_by(|at| {
            let issue = &report.issues[*at];
            report.cause(issue).key(&issue.workload.owner.namespace)
        });
        (title(report.issues[issues[0]].problem), alike.into_values().ordered().collect())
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
        .flat_map(|(_, rows)| rows.iter().take(MAX_ROWS + 1).map(|row| row[0]))
        .collect()
}

pub(super) fn of(report: &AuditReport, warnings: &[&Finding], wide: bool) -> Document {
    let listed = listed(report, wide);
    let others = warnings.iter().copied().filter(|one| !Problem::CODES.contains(&one.code));
    let (outlook, others): (Vec<_>, Vec<_>) = others.partition(|one| OUTLOOK_CODES.contains(&one.code));
    let outlook = outlook_rows(&outlook, wide || listed.len() + outlook.len() <= MAX_IN_FULL);
    let counts = unlisted(report, &listed);
    let compose = |body: &dyn Fn(&mut Document)| {
        let mut document = Document::default();
        lead(report, &mut document);
        body(&mut document);
        document.table(["WARNINGS"], outlook.clone());
        if !counts.is_empty() {
            document.headline(Mark::Doubt, format!("Not shown above: {counts}. -o wide lists them."));
        }
        render_warnings(&mut document, &others);
        document
    };
    let sections =
        |document: &mut Document| listed.iter().for_each(|at| section(report, *at, wide, document));
    if wide {
        return compose(&|document| {
            let row = |at: &usize| {
                let [name, cause, fix] = cells(report, &[*at]);
                [name, title(report.issues[*at].problem).to_lowercase(), cause, fix]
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
            tables.iter().for_each(|(title, rows)| table(report, title, rows, most, document))
        });
        let worst = listed.first().map(|at| &report.issues[*at].workload.owner);
        document.steps(
            "For the causes in full, and the commands that fix them",
            the_rest(report.shell, "audit", report.scope, None, worst),
        );
        document
    });
    terminal::first_that_fits(in_full.into_iter().chain(shorter))
}

/// In full each warning has a row with its cause. Otherwise those of one code share a row.
fn outlook_rows(warnings: &[&Finding], is_in_full: bool) -> Vec<[String; 1]> {
    let rows = warnings.chunk_by(|a, b| !is_in_full && a.code == b.code).map(|alike| {
        let (first, others) = (alike[0], alike[1..].iter().map(|one| words::name_from("", &one.objects[0])));
        let message = match truncated_list(others, 2) {
            _ if is_in_full => first.message.clone(),
            names if names.is_empty() => words::first_line(&first.message),
            names => {
                format!("{}; the same holds for {names}", words::first_line(&first.message))
            }
        };
        [format!("{message} ({})", first.code)]
    });
    rows.collect()
}

/// Counts the new issues that are not listed.
fn unlisted(report: &AuditReport, listed: &[usize]) -> String {
    let unlisted = report.new_issues().filter(|(at, _)| listed.binary_search(at).is_err());
    let (short, down): (Vec<_>, Vec<_>) =
        unlisted.map(|(_, issue)| issue.problem).partition(|one| one.keeps_serving());
    let down = down
        .into_iter()
        .map(Problem::code)
        .dedup_with_count()
        .map(|(n, code)| format!("{} {}", count(n, "workload"), predicate(code, n)));
    let short = (!short.is_empty()).then(|| {
        format!("{} would keep serving but could not replace a lost pod", count(short.len(), "workload"))
    });
    joined(down.chain(short), "and")
}

/// The verdict, and what it leaves out.
fn lead(report: &AuditReport, document: &mut Document) {
    let (all, unknown) = (report.workloads.len(), report.unknown());
    let errors = [Code::NotComingBack, Code::NotEvictable].map(|code| {
        (code, report.issues.iter().filter(|issue| issue.blocks() && issue.problem.code() == code).count())
    });
    let errors = joined(
        errors.into_iter().filter(|(_, n)| *n > 0).map(|(code, n)| format!("{n} {}", predicate(code, n))),
        "and",
    );
    let set_aside = [
        (Standing::Known, "in the baseline"),
        (Standing::Accepted, "accepted by annotation"),
        (Standing::RunsOnce, "about Jobs, CI runners and other work that runs once"),
    ]
    .into_iter()
    .filter_map(|(standing, how)| {
        let n = report.with_standing(standing);
        (n > 0).then(|| format!("{} {how}", count(n, "finding")))
    });
    let (set_aside, running) = (joined(set_aside, "and"), count(all, "running workload"));
    let has_failed = report
        .workloads
        .iter()
        .any(|one| one.comes_back.failure().is_some() || one.evictable.failure().is_some());
    let (mark, text) = match report.workloads {
        [] if report.scope.selector.is_some() => (Mark::Good, "No running pod matches the selector.".into()),
        [] => match &report.scope.namespace {
            Some(namespace) => {
                (Mark::Good, format!("Nothing runs in namespace {namespace}. {}", words::OTHER_NAMESPACES))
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
        _ if has_failed => (Mark::Good, format!("Nothing in {running} fails the audit.")),
        _ if report.workloads.iter().any(|workload| workload.held_pod.is_some()) => {
            (Mark::Good, format!("{running} would come back, but not every pod can be evicted."))
        }
        [one] => (Mark::Good, format!("{} would come back, and can be evicted.", report.title(&one.owner))),
        _ => (Mark::Good, format!("All {running} would come back, and none blocks a drain.")),
    };
    document.headline(mark, text);
    if !set_aside.is_empty() {
        document.paragraph(format!("Not listed: {set_aside}."));
    }
}

fn title(problem: Problem) -> &'static str {
    match (problem.code(), problem.keeps_serving()) {
        (Code::NotComingBack, _) => "WOULD NOT COME BACK",
        (Code::NotEvictable, _) => "BLOCKS EVERY DRAIN",
        (Code::NodeLoss, false) => "GOES DOWN WITH A NODE",
        (Code::NodeLoss, true) => "NOT REPLACED IF A NODE IS LOST",
        (Code::ZoneLoss, false) => "GOES DOWN WITH A ZONE",
        (Code::ZoneLoss, true) => "NOT REPLACED IF A ZONE IS LOST",
        _ => "NEXT ROLLOUT HANGS",
    }
}

fn table(report: &AuditReport, title: &'static str, rows: &[Row], most: usize, document: &mut Document) {
    // One more row takes no more room than the line that would name it.
    let (shown, rest) = rows.split_at(if rows.len() > most + 1 { most } else { rows.len() });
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
    let fix = found.find(|fix| fix.risk.is_none()).map(|fix| brief::order(report.cluster, fix));
    match row.len() {
        1 => [name, cause.text, fix.unwrap_or(NO_FIX.into())],
        n => [
            format!("{name} and {} more", n - 1),
            cause.shared,
            fix.map_or(NO_FIX.into(), |fix| format!("for the first, {fix}")),
        ],
    }
}

fn section(report: &AuditReport, at: usize, wide: bool, document: &mut Document) {
    let issue = &report.issues[at];
    let what = match issue.problem {
        Problem::NotComingBack(gone) if issue.workload.pods.len() > 1 => {
            format!("once deleted, pod {} would not come back", gone.pod.metadata.name)
        }
        other => format!("it {}", other.predicate(1)),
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
