//! Finds a rendered line in its template. Rendering keeps no line numbers, so this goes by the keys.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;

use super::{GivenValues, Origin, Written, values::Sought};
use crate::manifest::Span;

#[derive(Default)]
pub struct Chart {
    /// By the name that `# Source:` gives them.
    pub templates: BTreeMap<String, Arc<Written>>,
    /// The one that wins comes first.
    pub values: Vec<Arc<Written>>,
    /// The values that it was given beyond its own, likewise.
    pub given: Vec<GivenValues>,
    /// Its templates are not the repository's, so no finding is shown in them.
    pub is_remote: bool,
}

/// The template named in the comment with which `helm template` opens a document.
pub fn helm_template(document: &str) -> Option<&str> {
    let first = document.lines().map(str::trim_end).find(|line| !matches!(*line, "" | "---"))?;
    // People open their own files with such a comment too, to give credit.
    let is_in_chart = |path: &&str| {
        !path.contains("://") && ["/templates/", "crds/"].iter().any(|folder| path.contains(folder))
    };
    first.strip_prefix("# Source: ").filter(is_in_chart)
}

/// A line that has a key or an item, without its indentation and its dashes.
#[derive(Clone, Copy)]
struct Line<'a> {
    start: usize,
    indent: usize,
    text: &'a str,
}

impl<'a> Line<'a> {
    fn key(self) -> &'a str {
        self.text.split_inclusive(':').next().unwrap_or_default()
    }

    /// Whether this line of a template could render as that one.
    fn renders(self, rendered: Line) -> bool {
        self.text == rendered.text || (self.text.contains("{{") && self.key() == rendered.key())
    }
}

fn lines(text: &str) -> Vec<Line<'_>> {
    let lines = text.split_inclusive('\n').scan(0, |end, line| {
        let start = std::mem::replace(end, *end + line.len());
        let content = line.trim_start_matches([' ', '-']);
        let indent = line.len() - content.len();
        Some(Line { start: start + indent, indent, text: content.trim_end() })
    });
    lines.filter(|line| !line.text.is_empty() && !line.text.starts_with('#')).collect()
}

/// The line at `at`, then each that it is indented under.
fn ancestry<'a>(lines: &[Line<'a>], at: usize) -> Vec<Line<'a>> {
    let mut indent = usize::MAX;
    let is_parent = |line: &&Line| {
        line.indent < indent && !line.text.starts_with("{{") && {
            indent = line.indent;
            true
        }
    };
    lines[..=at].iter().rev().filter(is_parent).copied().collect()
}

/// The line of a file that renders as the first of `wanted`, under most of the same parents.
fn find<'a>(text: &'a str, wanted: &[Line], earlier: usize) -> Option<Line<'a>> {
    let source = lines(text);
    let shared = |at: &usize| {
        ancestry(&source, *at).iter().zip(wanted).take_while(|(a, b)| a.key() == b.key()).count()
    };
    let alike = source
        .iter()
        .positions(|line| line.renders(wanted[0]))
        .max_set_by_key(|at| (shared(at), source[*at].text == wanted[0].text));
    alike.get(earlier).or(alike.first()).map(|at| source[*at])
}

impl Chart {
    /// `document` starts at `offset` in the output.
    pub(super) fn origin(&self, document: &str, span: Span, offset: usize) -> Option<Origin> {
        let (template, rendered) =
            (helm_template(document).and_then(|name| self.templates.get(name)), lines(document));
        let position = span.start as usize - offset;
        let at = rendered.partition_point(|line| line.start - line.indent <= position).checked_sub(1)?;
        let wanted = ancestry(&rendered, at);
        let end = document.floor_char_boundary(span.end as usize - offset).max(position);
        let source = template.and_then(|template| find(&template.text, &wanted, 0)).map(|line| line.text);
        let sought = Sought {
            text: document.get(position..end)?,
            is_key: document[end..].starts_with(':'),
            keys: wanted.iter().map(|line| line.key().trim_end_matches(':')).collect(),
            template_line: source,
        };
        if let Some(given) = sought.among(&self.given) {
            return Some(given);
        }
        let template = template.filter(|_| !self.is_remote)?;
        let is_twin = |other: &usize| {
            rendered[*other].text == wanted[0].text
                && ancestry(&rendered, *other)
                    .iter()
                    .map(|line| line.key())
                    .eq(wanted.iter().map(|line| line.key()))
        };
        let earlier = (0..at).filter(is_twin).count();
        // What a template does not spell out came from the values, or from an `include` under one of its keys.
        let files = [template].into_iter().chain(&self.values).map(|file| (file, 0));
        files.chain((1..wanted.len()).map(|up| (template, up))).find_map(|(file, up)| {
            let line = find(&file.text, &wanted[up..], if up == 0 { earlier } else { 0 })?;
            let skipped = position.saturating_sub(wanted[0].start);
            let (from, length) = match (up, line.text == wanted[0].text) {
                (0, true) => (skipped, (span.end - span.start) as usize),
                (0, false) if skipped > 0 => {
                    (line.text.len() - line.text[line.key().len()..].trim_start().len(), line.text.len())
                }
                _ => (0, line.key().len()),
            };
            let [start, end] =
                [from, from + length].map(|at| (line.start + line.text.floor_char_boundary(at)) as u32);
            Some(Origin { file: file.clone(), span: Span { start, end } })
        })
    }
}
