//! Turns byte offsets into lines, columns and quotable source, in one pass over a file.

use itertools::Itertools;

use super::env::MASK;
use crate::{
    escape::escaped,
    manifest::{Span, secrets::HIDDEN},
};

/// Characters quoted before a span, of it, and after it.
const BEFORE: usize = 60;
const MARKED: usize = 60;
const AFTER: usize = 40;

/// Source text that is safe for a terminal.
pub struct Excerpt {
    /// The line above, which shows what a field is indented under.
    pub above: Option<String>,
    pub before: String,
    pub marked: String,
    pub after: String,
}

/// Only ever moves forward, so that many findings on one huge line cost no more than the line.
pub struct Cursor<'a> {
    text: &'a str,
    offset: usize,
    pub line: usize,
    pub column: usize,
    line_start: usize,
    above_start: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, offset: 0, line: 1, column: 1, line_start: 0, above_start: 0 }
    }

    pub fn advance(&mut self, to: usize) {
        for (at, c) in self.text[self.offset..to].char_indices() {
            if c == '\n' {
                (self.above_start, self.line_start) = (self.line_start, self.offset + at + 1);
                (self.line, self.column) = (self.line + 1, 1);
            } else {
                self.column += 1;
            }
        }
        self.offset = to;
    }

    /// Quotes `document`, which begins at offset `start`, and nothing outside it: the one before may be a Secret.
    pub fn excerpt(&self, span: Span, document: &str, start: usize) -> Excerpt {
        let within = |offset: usize| document.floor_char_boundary(offset.saturating_sub(start));
        let offset = within(self.offset);
        let before = &document[within(self.line_start)..offset];
        let before = match before.char_indices().nth_back(BEFORE) {
            Some((at, _)) => format!("…{}", shown(&before[at..])),
            None => shown(before),
        };
        let marked = head(&document[offset..within(span.end as usize).max(offset)], MARKED).trim_end();
        let has_above = self.line > 1 && self.above_start >= start && !before.starts_with('…');
        Excerpt {
            above: has_above
                .then(|| cut(&document[within(self.above_start)..], BEFORE + AFTER))
                .filter(|line| !matches!(line.trim(), "" | "---")),
            before,
            marked: shown(marked),
            after: cut(&document[offset + marked.len()..], AFTER),
        }
    }
}

/// The start of the first line.
fn head(text: &str, most: usize) -> &str {
    let end =
        text.char_indices().enumerate().find(|(count, (_, c))| *count == most || matches!(c, '\r' | '\n'));
    end.map_or(text, |(_, (at, _))| &text[..at])
}

fn cut(text: &str, most: usize) -> String {
    let kept = head(text, most);
    shown(kept) + if head(&text[kept.len()..], 1).is_empty() { "" } else { "…" }
}

/// A no-break space, pasted from a web page, looks like the space that YAML needs.
fn shown(text: &str) -> String {
    let text: String = text.chars().dedup_by(|a, b| *a == MASK && *b == MASK).collect();
    escaped(&text.replace(MASK, HIDDEN)).replace('\u{a0}', "\\u{a0}")
}
