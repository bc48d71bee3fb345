//! The report for people: findings as a compiler shows them, then the verdict.

use anstyle::{AnsiColor, Style};
use itertools::Itertools;
use textwrap::core::display_width;

use super::{
    Checked, kubeconform,
    place::Excerpt,
    results::{Located, Results, Source, Summary},
};
use crate::{
    escape::BREAK,
    findings::Code,
    manifest::Severity,
    report::{
        Document, Format, Mark, Report, View,
        document::{Block, Instruction},
        terminal,
        workloads::WorkloadData,
    },
    sorting::{OrderSlice, Ordered},
    words::{count, truncated_list},
};

const BOLD: Style = Style::new().bold();
const GUTTER: Style = AnsiColor::Blue.on_default().bold();
/// Help stands beside the carets if the line is then no wider than this.
const WIDEST_LABEL: usize = 100;

/// The findings that one shortage gives to every workload in the input, the worst first.
const OF_PLACEMENT: [Code; 12] = [
    Code::QueueNever,
    Code::PodsRefused,
    Code::PodsPending,
    Code::RolloutStuck,
    Code::Preempts,
    Code::QueueWaits,
    Code::NeedsNodes,
    Code::RolloutDelayed,
    Code::NextRolloutStuck,
    Code::AutoscalerMaximum,
    Code::RolloutUneven,
    Code::NextRolloutDelayed,
];
/// The lines that the findings of `OF_PLACEMENT` may take before they are folded, and afterwards.
const MAX_PLACEMENT_LINES: usize = 34;
const MAX_LINES_WHEN_FOLDED: usize = 26;

/// Splits the findings into those shown in full and those only counted. What is wrong with a file itself is always
/// shown.
fn triage(findings: &[Located], all: bool) -> (Vec<&Located>, Vec<&Located>) {
    let rank = |found: &Located| OF_PLACEMENT.iter().position(|code| *code == found.code);
    let height = |found: &Located| finding(found).lines().count() + 1;
    let (mut placement, mut shown): (Vec<&Located>, Vec<&Located>) =
        findings.iter().partition(|found| rank(found).is_some());
    let lines: usize = placement.iter().take(MAX_PLACEMENT_LINES).map(|found| height(found)).sum();
    if all || placement.len() < 2 || lines <= MAX_PLACEMENT_LINES {
        return (findings.iter().collect(), Vec::new());
    }
    placement.order_by_key(|found| (found.severity, rank(found)));
    let (mut folded, mut used) = (Vec::new(), 0);
    for alike in placement.chunk_by(|one, next| one.code == next.code) {
        let is_first = used == 0;
        used += height(alike[0]);
        let (examples, rest) = alike.split_at(usize::from(is_first || used <= MAX_LINES_WHEN_FOLDED));
        shown.extend(examples);
        folded.extend(rest);
    }
    (shown, folded)
}

fn render_folded(document: &mut Document, folded: &[&Located]) {
    let rows = folded.chunk_by(|one, next| one.code == next.code).map(|alike| {
        let names = alike
            .iter()
            .map(|found| found.object.as_ref().map_or_else(|| found.place(), |it| it.name.clone()));
        [
            format!("{}[{}]", alike[0].level(), alike[0].code),
            alike.len().to_string(),
            truncated_list(names, 3),
        ]
    });
    document.table(["NOT SHOWN", "COUNT", "WHERE"], rows);
    document.paragraph(format!("To see the {} more in full: the same command with -o wide", folded.len()));
}

pub fn render(results: &Results, report: &Report<Checked>, View { width, format }: View) -> String {
    let (style, is_wide) = (report.answer.style, format == Format::Wide);
    let (shown, folded) = triage(&results.findings, is_wide || style.verbose);
    let mut text: String = shown.into_iter().map(|found| finding(found) + "\n\n").collect();
    if style.verbose {
        let passed = results.resources.iter().filter(|resource| !resource.status.fails());
        text.extend(passed.map(|resource| kubeconform::line(results, resource)));
    }
    let mut ending = Document::default();
    let (mark, verdict) = verdict(results);
    ending.headline(mark, verdict);
    if folded.is_empty() {
        placed(&mut ending, report.answer.workloads, is_wide || style.verbose);
    } else {
        render_folded(&mut ending, &folded);
    }
    crate::report::render_warnings(&mut ending, &report.of_severity(Severity::Warning).collect_vec());
    // Without blank lines, so that a healthy run takes two.
    text += &terminal::render(&report.framed(ending), width).replace("\n\n", "\n");
    if style.summary {
        text += &kubeconform::summary(results);
    }
    // It ends in a command, and so is never wrapped.
    text.extend(report.answer.coverage.map(|coverage| super::coverage::sentence(coverage) + "\n"));
    text
}

fn placed(document: &mut Document, workloads: &[WorkloadData], all: bool) {
    const MAX_LINES: usize = 10;
    const MAX_ADMISSIONS: usize = 3;
    let spans_namespaces = !workloads.iter().map(WorkloadData::namespace).all_equal();
    let row = |workload: &WorkloadData| {
        let mut row = workload.row()?;
        row[0].extend(spans_namespaces.then(|| format!(" in {}", workload.namespace())));
        Some(row)
    };
    let mut rows = workloads.iter().filter_map(row).collect_vec();
    if !all && rows.len() > MAX_LINES + 1 {
        let more = format!("and {} more with -o wide", rows.drain(MAX_LINES..).len());
        rows.push([more, String::new(), String::new(), String::new()]);
    }
    document.table(["WORKLOAD", "WOULD RUN", "ROOM FOR", "ROLLOUT"], rows);
    let admitted = workloads.iter().filter_map(WorkloadData::admission);
    admitted.take(if all { usize::MAX } else { MAX_ADMISSIONS }).for_each(|line| document.paragraph(line));
}

fn finding(finding: &Located) -> String {
    let colour = match finding.severity {
        Severity::Error => AnsiColor::Red,
        Severity::Warning => AnsiColor::Yellow,
        Severity::Note | Severity::NotChecked => AnsiColor::Cyan,
    };
    let (colour, digits) = (colour.on_default().bold(), finding.line.to_string().len());
    let margin = |sign: &str| format!("{:digits$} {GUTTER}{sign}{GUTTER:#}", "");
    let numbered =
        |number: usize, line: &str| format!("{GUTTER}{number:>digits$} |{GUTTER:#} {}", line.trim_end());
    let mut lines = vec![
        format!("{colour}{}[{}]{colour:#}{BOLD}: {}{BOLD:#}", finding.level(), finding.code, finding.title()),
        format!("{:digits$}{GUTTER}-->{GUTTER:#} {}", "", finding.place()),
    ];
    if finding.targets.len() > 1 {
        lines[1] += &format!(", in {}", truncated_list(&finding.targets, 2));
    }
    let mut help = finding.help.as_deref();
    match &finding.source {
        Source::Quoted(Excerpt { above, before, marked, after }) => {
            lines.push(margin("|"));
            lines.extend(above.iter().map(|above| numbered(finding.line - 1, above)));
            lines.push(numbered(finding.line, &format!("{before}{marked}{after}")));
            let (indent, carets) = (display_width(before), "^".repeat(display_width(marked).max(1)));
            // A cause is read before its fix.
            let fits = |help: &mut &str| {
                finding.detail.is_none()
                    && !help.contains('\n')
                    && indent + carets.len() + display_width(help) <= WIDEST_LABEL
            };
            let label = help.take_if(fits).map(|help| format!(" {help}")).unwrap_or_default();
            lines.push(format!("{} {:indent$}{colour}{carets}{label}{colour:#}", margin("|"), ""));
        }
        Source::Withheld => {
            let at = if finding.path.is_empty() { String::new() } else { format!("at {}; ", finding.path) };
            lines.push(format!("{} {at}the source is not shown, since it may hold a Secret", margin("=")));
        }
        Source::Nowhere => {}
    }
    for (label, text) in [("note", finding.detail.as_deref()), ("help", help)] {
        lines.extend(text.unwrap_or_default().lines().enumerate().map(|(at, line)| match at {
            0 => format!("{} {BOLD}{label}{BOLD:#}: {line}", margin("=")),
            _ => format!("{:digits$}         {}", "", line.trim_end()),
        }));
    }
    lines.join("\n")
}

pub fn verdict(results: &Results) -> (Mark, String) {
    let Summary { valid, skipped, .. } = Summary::of(&results.resources);
    let (errors, warnings) = (results.count(Severity::Error), results.count(Severity::Warning));
    let failed = results.resources.iter().filter(|it| it.status.fails() && it.is_object).count();
    let (objects, files) = (count(valid + failed + skipped, "object"), count(results.files.len(), "file"));
    let counts = [(valid, "valid"), (failed, "failed"), (skipped, "skipped")];
    let counts = counts.iter().filter(|(n, _)| *n > 0).map(|(n, word)| format!("{n} {word}")).join(", ");
    let found = [(errors, "error"), (warnings, "warning")];
    let found = found.iter().filter(|(n, _)| *n > 0).map(|(n, noun)| count(*n, noun)).join(" and ");
    let mark = match (errors, warnings) {
        (1.., _) => Mark::Bad,
        (0, 0) if valid > 0 => Mark::Good,
        _ => Mark::Doubt,
    };
    let found = if found.is_empty() { "No errors" } else { &found };
    let known = (results.known > 0)
        .then(|| format!(" Not listed: {} in the baseline.", count(results.known, "finding")));
    (
        mark,
        format!(
            "{found} in {files}. {objects}{}{counts}.{}",
            if counts.is_empty() { "" } else { ": " },
            known.unwrap_or_default()
        ),
    )
}

/// For Markdown, where the verdict comes first.
pub fn document(results: &Results, workloads: &[WorkloadData]) -> Document {
    let mut document = Document::default();
    let (mark, verdict) = verdict(results);
    document.headline(mark, verdict);
    let row = |found: &Located| {
        // A finding is escaped already, so its line ends are its own.
        [
            found.level().into(),
            found.code.to_string(),
            found.place(),
            found.in_full().replace('\n', BREAK.as_str()),
        ]
    };
    document.table(["Severity", "Code", "Where", "Finding"], results.findings.iter().map(row));
    placed(&mut document, workloads, true);
    document
}

/// For the page, where each finding has a section with its lines of the file.
pub fn page(results: &Results, workloads: &[WorkloadData]) -> Document {
    let mut document = Document::default();
    let (mark, verdict) = verdict(results);
    document.headline(mark, verdict);
    placed(&mut document, workloads, true);
    for found in results.findings.iter().ordered_by_key(|found| found.severity) {
        let mark = if found.severity == Severity::Error { Mark::Bad } else { Mark::Doubt };
        document.headline(mark, found.title());
        document.paragraph(format!("{}: {} {}", found.place(), found.level(), found.code));
        if let Source::Quoted(Excerpt { above, before, marked, after }) = &found.source {
            let digits = found.line.to_string().len();
            let numbered = |number: usize, line: &str| format!("{number:>digits$} | {}", line.trim_end());
            let carets = format!(
                "{:digits$} | {}{}",
                "",
                " ".repeat(display_width(before)),
                "^".repeat(display_width(marked).max(1))
            );
            let lines = above.iter().map(|above| numbered(found.line - 1, above));
            document.0.push(Block::Code(
                lines.chain([numbered(found.line, &format!("{before}{marked}{after}")), carets]).collect(),
            ));
        }
        found.detail.iter().for_each(|detail| document.paragraph(detail.replace('\n', BREAK.as_str())));
        // An indented line belongs to the fix above it, as a further sentence or as an edit or a command.
        let lines = found.help.iter().flat_map(|help| help.lines()).collect_vec();
        let fixes = lines.chunk_by(|_, next| next.starts_with(' ')).map(|fix| {
            let (sentences, commands): (Vec<_>, Vec<_>) =
                fix[1..].iter().map(|line| line.trim().to_owned()).partition(|line| line.ends_with('.'));
            Instruction {
                text: [fix[0].to_owned()].into_iter().chain(sentences).join(BREAK.as_str()),
                commands,
            }
        });
        let fixes = fixes.collect_vec();
        document.steps(if fixes.len() > 1 { "What to do: one of these" } else { "What to do" }, fixes);
    }
    document
}
