//! The page's form of each block of a document.

use horrorshow::{Render, owned_html};
use itertools::Itertools;

use super::sections::Sections;
use crate::{
    escape::{self, escaped},
    findings::Mark,
    model::Ref,
    report::document::{Block, Instruction, OnPage},
    words::{count, sentence},
};

/// A workload's table of nodes is cut to this, or the page would grow with workloads times nodes.
const MAX_ABRIDGED_ROWS: usize = 12;

pub(super) fn mark_class(mark: Mark) -> &'static str {
    match mark {
        Mark::Bad => "bad",
        Mark::Doubt | Mark::Undecided => "doubt",
        Mark::Good => "good",
    }
}

pub(super) fn block<'a>(one: &'a Block, sections: &'a Sections) -> Box<dyn Render + 'a> {
    match one {
        Block::Headline(_, words, _) => Box::new(owned_html! { h3 : text(words); }),
        Block::Paragraph(words) => Box::new(owned_html! { p : text(words); }),
        Block::Table { header, rows, on_page: OnPage::Abridged(first_cells) } => {
            let left_out = rows.len().saturating_sub(MAX_ABRIDGED_ROWS);
            let shown = rows.iter().zip(first_cells).take(MAX_ABRIDGED_ROWS);
            let rows =
                shown.map(|(row, first)| [std::slice::from_ref(first), &row[1..]].concat()).collect_vec();
            Box::new(owned_html! {
                : table(header, &rows);
                @ if left_out > 0 { p : format!("The map has the nodes of {}.", count(left_out, "more row")); }
            })
        }
        Block::Table { header, rows, on_page: OnPage::Linked(workloads) } => {
            Box::new(entries(header, rows, workloads, sections))
        }
        Block::Table { header, rows, on_page: OnPage::Folded(title) } => Box::new(owned_html! {
            details(class = "card") { summary { h3 : *title; small : rows.len(); } div(class = "body") : table(header, rows); }
        }),
        Block::Table { header, rows, .. } => Box::new(table(header, rows)),
        Block::Steps(title, steps) => {
            Box::new(owned_html! { h3 : *title; ol(class = "steps") { @ for one in steps { : step(one); } } })
        }
        Block::Code(lines) => Box::new(owned_html! { pre(class = "source") : lines.join("\n"); }),
        Block::Footer(lines) => Box::new(owned_html! { footer { @ for line in lines { p : text(line); } } }),
    }
}

fn step(step: &Instruction) -> impl Render {
    owned_html! {
        li {
            : text(&step.text);
            @ for command in &step.commands { div(class = "command") { pre : escaped(command); } }
        }
    }
}

/// A terminal's title in capitals, as a page writes it.
fn title(capitals: &str) -> String {
    sentence(&capitals.to_lowercase())
        .trim_end_matches('.')
        .replace("pending", "Pending")
        .replace("Cpu", "CPU")
}

/// What a table is about, where its first column's title does not say.
fn caption(header: &[&str]) -> Option<String> {
    match header {
        ["POOL", ..] => Some("Pools".into()),
        ["RESULT", ..] => Some("How each step ends".into()),
        ["WORKLOAD", ..] => Some("Workloads".into()),
        ["NODES" | "REFUSED BY", ..] => None,
        [first] | [first, _] if !first.is_empty() => Some(title(first)),
        _ => None,
    }
}

fn table<'a>(header: &'a [&str], rows: &'a [Vec<String>]) -> impl Render {
    let caption = caption(header);
    // Under a caption, two columns explain themselves.
    let has_titles = header.iter().any(|title| !title.is_empty()) && (caption.is_none() || header.len() > 2);
    let titles = header.iter().map(|column| has_titles.then(|| title(column))).collect_vec();
    owned_html! {
        table(class ?= (header.len() == 2).then_some("pairs")) {
            @ if let Some(words) = &caption { caption : words; }
            @ if has_titles { thead { tr { @ for title in &titles { th(scope = "col") : title; } } } }
            tbody { @ for cells in rows { tr { @ for (words, title) in cells.iter().zip(&titles) { td(data-title ?= title.as_deref()) : cell(words); } } } }
        }
    }
}

/// A table whose rows open in place, each on its own sections.
fn entries<'a>(
    header: &'a [&str],
    rows: &'a [Vec<String>],
    workloads: &'a [Ref],
    sections: &'a Sections,
) -> impl Render {
    let body = move |indices: &'a [usize]| {
        owned_html! {
            @ for section in indices.iter().map(|at| &sections.all[*at]) {
                @ if let Some((_, words)) = section.headline { h3 : text(words); }
                @ for one in section.blocks { : block(one, sections); }
            }
        }
    };
    let entry = move |row: usize| {
        let (indices, workload) = (sections.of_row(row), &workloads[row]);
        let mark = indices
            .iter()
            .filter_map(|at| sections.all[*at].headline)
            .map(|(mark, _)| mark)
            .min_by_key(|mark| *mark != Mark::Bad)
            .unwrap_or(Mark::Doubt);
        let (id, class) = (indices.first().map(|at| format!("s{at}")), format!("entry {}", mark_class(mark)));
        owned_html! {
            details(id ?= id.as_deref(), class = &class, data-namespace = escaped(&workload.namespace)) {
                summary {
                    span(class = "mark") : mark.symbol();
                    span { : text(&rows[row][0]); small : escaped(&workload.kind); }
                    @ for (words, column) in rows[row].iter().zip(header).skip(1) { span(data-title = title(column)) : text(words); }
                }
                div(class = "body") : body(indices);
            }
        }
    };
    owned_html! {
        h3 : "Workloads";
        div(class = "entries") {
            div(class = "titles") { span {} @ for column in header { span : title(column); } }
            @ for row in 0..rows.len() { : entry(row); }
        }
    }
}

/// The terminal draws a share as `███▓▓░░ 40% → 65%`, and the page as a bar.
fn cell(words: &str) -> impl Render {
    let shares = words.strip_prefix(['█', '▓', '░']).and_then(|bar| {
        let percent = |share: &str| share.trim_matches(['█', '▓', '░', ' ', '%']).parse::<i64>().ok();
        let (before, after) = bar.split_once('→')?;
        percent(before).zip(percent(after))
    });
    owned_html! {
        @ if let Some((before, after)) = shares {
            span(class = "meter", style = format!("--before:{}%;--after:{}%", before.min(after).min(100), after.min(100))) {}
            : format!("{before}% → {after}%");
        } else {
            : text(words);
        }
    }
}

pub(super) fn text(words: &str) -> impl Render {
    owned_html! {
        @ for (at, line) in escape::lines(words).enumerate() {
            @ if at > 0 { br; }
            : escaped(line);
        }
    }
}
