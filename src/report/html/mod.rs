//! Lays a document out as one page that needs no network. It can be read without its script.

mod node_map;
mod sections;
mod timeline;

use base64::{Engine, engine::general_purpose::STANDARD};
use horrorshow::{Raw, Render, helper::doctype, html, owned_html};
pub use node_map::{Colouring, NodeMap, Shade, Tone};
use sections::{Section, Sections};
use sha2::{Digest, Sha256};
pub use timeline::Timeline;

use super::document::{Block, Document, Instruction, OnPage};
use crate::{
    escape::{self, escaped},
    findings::Mark,
    model::Ref,
    words::count,
};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// With more sections than this, all but the first start closed.
const MAX_OPEN: usize = 3;
/// A workload's table of nodes is cut to this, or the page would grow with workloads times nodes.
const MAX_ABRIDGED_ROWS: usize = 12;

/// What a page draws beside the document.
#[derive(Default)]
pub struct Figures {
    pub node_map: Option<NodeMap>,
    pub timelines: Vec<Timeline>,
    /// Fixes that the document has only within a sentence, where they cannot be copied.
    pub commands: Vec<Instruction>,
}

pub fn render(document: &Document, figures: &Figures) -> String {
    let sections = &Sections::of(document);
    // A browser hashes the script with its line ends normalised.
    let script = SCRIPT.replace('\r', "");
    let policy = format!(
        "default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'unsafe-inline'; script-src 'sha256-{}'",
        STANDARD.encode(Sha256::digest(script.as_bytes()))
    );
    let title = sections.all.iter().find_map(|section| section.headline).map_or("", |(_, words)| words);
    let lead = sections.all.iter().position(|section| !section.blocks.is_empty()).unwrap_or(0);
    let content = html! {
        @ for (at, one) in sections.all.iter().enumerate() {
            : section(one, at, at == lead || sections.all.len() <= MAX_OPEN, sections);
            @ if at == lead {
                : figures.node_map.as_ref().map(|map| map.figure(sections));
                : timeline::figures(&figures.timelines);
                @ if !figures.commands.is_empty() {
                    section { h3 : "Fixes outside the files"; ul { @ for one in &figures.commands { : step(one); } } }
                }
            }
        }
    };
    let head = html! {
        meta(charset = "utf-8");
        meta(http-equiv = "Content-Security-Policy", content = &policy);
        meta(name = "viewport", content = "width=device-width, initial-scale=1");
        title : escaped(title);
        style : Raw(STYLE);
    };
    let page = html! {
        : doctype::HTML;
        html(lang = "en") {
            head : &head;
            body {
                header : "kubectl placement";
                main : &content;
                script : Raw(&script);
            }
        }
    };
    format!("{page}\n")
}

fn section<'a>(one: &'a Section, at: usize, is_open: bool, sections: &'a Sections) -> impl Render {
    let body = owned_html! { @ for one in one.blocks { : block(one, sections); } };
    owned_html! {
        @ if let Some((mark, words)) = one.headline {
            @ if one.blocks.is_empty() {
                div(id = format!("s{at}"), class = "verdict") : headline(mark, words);
            } else {
                details(id = format!("s{at}"), open ?= is_open) {
                    summary : headline(mark, words);
                    div(class = "body") : &body;
                }
            }
        } else {
            : &body;
        }
    }
}

fn headline(mark: Mark, words: &str) -> impl Render {
    let class = match mark {
        Mark::Bad => "mark bad",
        Mark::Doubt | Mark::Undecided => "mark doubt",
        Mark::Good => "mark good",
    };
    owned_html! { span(class = class) : mark.symbol(); h2 : text(words); }
}

fn block<'a>(block: &'a Block, sections: &'a Sections) -> Box<dyn Render + 'a> {
    match block {
        Block::Headline(mark, words, _) => Box::new(headline(*mark, words)),
        Block::Paragraph(words) => Box::new(owned_html! { p : text(words); }),
        Block::Table { header, rows, on_page: OnPage::Abridged(first_cells) } => {
            let left_out = rows.len().saturating_sub(MAX_ABRIDGED_ROWS);
            let shown = rows.iter().zip(first_cells).take(MAX_ABRIDGED_ROWS);
            let rows: Vec<_> =
                shown.map(|(row, first)| [std::slice::from_ref(first), &row[1..]].concat()).collect();
            Box::new(owned_html! {
                : table(header, &rows, &[], sections);
                @ if left_out > 0 { p : format!("{} left out; -o wide has them.", count(left_out, "more row")); }
            })
        }
        Block::Table { header, rows, on_page: OnPage::Linked(workloads) } => {
            Box::new(table(header, rows, workloads, sections))
        }
        Block::Table { header, rows, .. } => Box::new(table(header, rows, &[], sections)),
        Block::Steps(title, steps) => {
            Box::new(owned_html! { h3 : *title; ol { @ for one in steps { : step(one); } } })
        }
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

fn table<'a>(
    header: &'a [&str],
    rows: &'a [Vec<String>],
    links: &'a [Ref],
    sections: &'a Sections,
) -> impl Render {
    let row = move |cells: &'a [String], link: Option<&Ref>| {
        let section = link.and_then(|workload| sections.about(workload));
        owned_html! {
            @ for (at, words) in cells.iter().enumerate() {
                : cell(header[at], words, if at == 0 { section } else { None });
            }
        }
    };
    owned_html! {
        div(class = "table") {
            table {
                @ if header.iter().any(|title| !title.is_empty()) {
                    thead { tr { @ for title in header { th(scope = "col") : *title; } } }
                }
                tbody { @ for (at, cells) in rows.iter().enumerate() { tr : row(cells, links.get(at)); } }
            }
        }
    }
}

/// On a phone a row is a card, in which each cell shows its column's title.
fn cell(title: &str, words: &str, section: Option<usize>) -> impl Render {
    let drawn = words.contains(['█', '▓', '▒', '░']).then_some("drawn");
    owned_html! {
        td(data-title = title, class ?= drawn) {
            @ if let Some(at) = section {
                a(href = format!("#s{at}")) : text(words);
            } else {
                : text(words);
            }
        }
    }
}

fn text(words: &str) -> impl Render {
    owned_html! {
        @ for (at, line) in escape::lines(words).enumerate() {
            @ if at > 0 { br; }
            : escaped(line);
        }
    }
}
