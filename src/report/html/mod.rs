//! Lays a document out as one page that needs no network. It can be read without its script.

mod blocks;
mod node_map;
mod sections;
mod timeline;

use base64::{Engine, engine::general_purpose::STANDARD};
use blocks::{block, mark_class, text};
use horrorshow::{Raw, Render, helper::doctype, html, owned_html};
use itertools::Itertools;
pub use node_map::{Colouring, NodeMap, Shade, Tone};
use sections::{Section, Sections};
use sha2::{Digest, Sha256};
pub use timeline::Timeline;

use super::{
    Origin,
    document::{Block, Document, OnPage},
};
use crate::{
    escape::{self, escaped},
    findings::Mark,
    sorting::Ordered,
};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// With more sections than this, they start closed.
const MAX_OPEN: usize = 3;

/// What a page draws beside the document.
#[derive(Default)]
pub struct Figures {
    pub totals: Vec<Total>,
    pub node_map: Option<NodeMap>,
    pub timelines: Vec<Timeline>,
}

/// A count under the verdict.
pub struct Total {
    count: usize,
    label: String,
    /// How it is coloured, unless it is zero.
    mark: Mark,
}

impl Total {
    pub fn of(count: usize, label: impl Into<String>, mark: Mark) -> Self {
        Self { count, label: label.into(), mark }
    }
}

pub struct Header<'a> {
    pub title: &'static str,
    pub source: &'a Origin,
}

pub fn render(document: &Document, figures: &Figures, header: &Header) -> String {
    let sections = &Sections::of(document);
    // A browser hashes the script with its line ends normalised.
    let script = SCRIPT.replace('\r', "");
    let policy = format!(
        "default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'unsafe-inline'; script-src 'sha256-{}'",
        STANDARD.encode(Sha256::digest(script.as_bytes()))
    );
    let verdict = sections.all.iter().find_map(|section| section.headline).map_or("", |(_, words)| words);
    let head = html! {
        meta(charset = "utf-8");
        meta(http-equiv = "Content-Security-Policy", content = &policy);
        meta(name = "viewport", content = "width=device-width, initial-scale=1");
        title : escaped(&escape::lines(verdict).join(" "));
        style : Raw(STYLE);
    };
    let page = html! {
        : doctype::HTML;
        html(lang = "en") {
            head : &head;
            body {
                : masthead(header);
                main : content(sections, figures);
                script : Raw(&script);
            }
        }
    };
    format!("{page}\n")
}

fn masthead(Header { title, source }: &Header) -> impl Render {
    let facts = [
        source.context.as_ref().map(|context| format!("Context {context}")),
        source.snapshot.as_ref().map(|snapshot| format!("From {snapshot}")),
        source.time.map(|time| time.strftime("%Y-%m-%d %H:%M UTC").to_string()),
        Some(format!("Kubernetes {}", source.kubernetes_version)),
    ];
    let facts = facts.into_iter().flatten().map(|fact| escaped(&fact)).join(" · ");
    owned_html! {
        header {
            div { h1 : *title; span : &facts; }
            @ if let Some(command) = (source.command)() { code : escaped(&command); }
        }
    }
}

/// The verdict, what to do, what is wrong, the map, and last what is folded away.
fn content<'a>(sections: &'a Sections, figures: &'a Figures) -> impl Render {
    let lead = &sections.all[0];
    let (summary, rest) =
        lead.blocks.split_at(lead.blocks.iter().take_while(|one| matches!(one, Block::Paragraph(_))).count());
    // A paragraph after a list of steps says what they achieve.
    let cards = rest.chunk_by(|_, next| matches!(next, Block::Paragraph(_)));
    let is_about_one = lead.workload.is_some();
    let rank = |card: &&[Block]| match &card[0] {
        Block::Table { on_page: OnPage::Folded(_), .. } => 3,
        _ if is_about_one => 2,
        Block::Table { header, .. }
            if matches!(header[0], "OUTAGES" | "POOL" | "GOES DOWN" | "STILL GOES DOWN") =>
        {
            1
        }
        Block::Steps(title, _) if title.starts_with("Fix") => 0,
        _ => 2,
    };
    let (folded, cards): (Vec<_>, Vec<_>) = cards.ordered_by_key(rank).partition(|card| rank(card) == 3);
    let others = (1..sections.all.len()).filter(|at| !sections.is_in_row(*at)).collect_vec();
    let (footers, others): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|at| sections.all[*at].headline.is_none());
    let are_open = others.len() <= MAX_OPEN;
    let blocks = move |blocks: &'a [Block]| owned_html! { @ for one in blocks { : block(one, sections); } };
    owned_html! {
        @ if let Some((mark, words)) = lead.headline {
            div(id = "s0", class = format!("verdict {}", mark_class(mark))) {
                span(class = "mark") : mark.symbol();
                div { h2 : text(words); : blocks(summary); }
            }
        }
        : totals(&figures.totals);
        @ for card in &cards { section : blocks(card); }
        @ for at in &others { : section(&sections.all[*at], *at, are_open, sections); }
        : figures.node_map.as_ref().map(|map| map.figure(sections));
        : timeline::figures(&figures.timelines);
        @ for card in &folded { : blocks(card); }
        @ for at in &footers { : blocks(sections.all[*at].blocks); }
    }
}

fn totals(totals: &[Total]) -> impl Render {
    owned_html! {
        @ if !totals.is_empty() {
            ul(class = "totals") {
                @ for total in totals {
                    li(class ?= (total.count > 0).then(|| mark_class(total.mark))) { b : total.count; : escaped(&total.label); }
                }
            }
        }
    }
}

fn section<'a>(one: &'a Section, at: usize, is_open: bool, sections: &'a Sections) -> impl Render {
    let namespace = one.workload.map(|workload| escaped(&workload.namespace));
    owned_html! {
        @ if let Some((mark, words)) = one.headline {
            @ if one.blocks.is_empty() {
                div(class = format!("remark {}", mark_class(mark))) { span(class = "mark") : mark.symbol(); p : text(words); }
            } else {
                details(id = format!("s{at}"), class = format!("card entry {}", mark_class(mark)), data-namespace ?= namespace.as_deref(), open ?= is_open) {
                    summary { span(class = "mark") : mark.symbol(); h3 : text(words); }
                    div(class = "body") { @ for one in one.blocks { : block(one, sections); } }
                }
            }
        }
    }
}
