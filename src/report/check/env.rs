//! Keeps environment values out of quoted source, and out of the messages about it.
//!
//! The documents at issue are the broken ones, so this goes by their text. Inside an `env` list it hides all but
//! the fields that are known to hold no value, since a typo can turn a value into a key or an item.

use std::{ops::Range, sync::LazyLock};

use itertools::Itertools;
use regex::Regex;
use rustc_hash::FxHashSet;

use crate::manifest::secrets::{Values, resembles};

/// Stands for each hidden byte, so that offsets stay the same.
pub const MASK: char = '\0';

const PUBLIC_FIELDS: [&str; 16] = [
    "name",
    "valueFrom",
    "secretKeyRef",
    "configMapKeyRef",
    "fieldRef",
    "resourceFieldRef",
    "fileKeyRef",
    "key",
    "optional",
    "apiVersion",
    "fieldPath",
    "containerName",
    "resource",
    "divisor",
    "volumeName",
    "path",
];

const TOP_FIELDS: [&str; 5] = ["apiVersion:", "kind:", "metadata:", "spec:", "status:"];

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Quotes may be escaped, as in the JSON of an annotation.
static KEY: LazyLock<Regex> = LazyLock::new(|| regex(r#"([0-9A-Za-z_]+)[\\"']*[ \t]*:"#));
static NAME: LazyLock<Regex> = LazyLock::new(|| regex(r#"^[ \t]*[\\"']*[0-9A-Za-z_./-]*(\['[^'\n]*'\])?"#));
static FIELD_LINE: LazyLock<Regex> = LazyLock::new(|| regex(r#"^[ \t-]*"?[a-z][A-Za-z]*"?:([ \r\n]|$)"#));
static ANCHOR: LazyLock<Regex> = LazyLock::new(|| regex(r"[&*][0-9A-Za-z_.-]+"));

pub struct Environment {
    /// The document, with `MASK` for what is hidden.
    pub masked: String,
    pub values: Values,
    /// For each byte, whether it is in an `env` list or a variable's value.
    inside: Vec<bool>,
}

impl Environment {
    pub fn of(document: &str) -> Self {
        let (mut inside, mut hidden) = (vec![false; document.len()], vec![false; document.len()]);
        let keys = KEY.captures_iter(document).filter_map(|found| Some((found.get(1)?, found.get(0)?.end())));
        let keys = keys.collect_vec();
        let is_beside = |index: usize, field: &str| {
            let mut neighbours = [index.wrapping_sub(1), index + 1].into_iter().filter_map(|at| keys.get(at));
            neighbours.any(|(key, _)| resembles(key.as_str(), field, 1))
        };
        let (mut list_end, mut value_end) = (0, 0);
        for (index, &(key, colon)) in keys.iter().enumerate() {
            let (word, start) = (key.as_str(), key.start());
            let in_list = start < list_end;
            // A typo may have cut the list short. A toleration has a `value` too.
            let may_be_stray =
                || list_end > 0 && !["key", "operator", "effect"].iter().any(|it| is_beside(index, it));
            if start < value_end {
                continue;
            } else if resembles(word, "value", 1) && (in_list || is_beside(index, "name") || may_be_stray()) {
                // `values` belongs to a selector.
                if in_list || word != "values" {
                    value_end = end_of_value(document, start, colon);
                    hidden[start..colon].fill(false);
                    hidden[colon..value_end].fill(true);
                    inside[start..value_end].fill(true);
                }
            } else if in_list && PUBLIC_FIELDS.iter().any(|field| is_spelling_of(word, field)) {
                hidden[start..colon + NAME.find(&document[colon..]).map_or(0, |name| name.end())].fill(false);
            } else if !in_list && opens_list(word, &document[colon..]) {
                list_end = end_of_value(document, start, colon);
                hidden[colon..list_end].fill(true);
                inside[colon..list_end].fill(true);
            }
        }

        let marks = ANCHOR.find_iter(document).collect_vec();
        let aliases = marks.iter().filter(|mark| inside[mark.start()]);
        let aliases: FxHashSet<_> = aliases.filter_map(|mark| mark.as_str().strip_prefix('*')).collect();
        for mark in marks {
            if !inside[mark.start()]
                && mark.as_str().strip_prefix('&').is_some_and(|name| aliases.contains(name))
            {
                let key = keys[..keys.partition_point(|(_, colon)| *colon <= mark.start())].last();
                let start = key.filter(|(_, colon)| colon + 1 == mark.start()).map(|(key, _)| key.start());
                let value = mark.end()..end_of_value(document, start.unwrap_or(mark.start()), mark.end());
                hidden[value.clone()].fill(true);
                inside[value].fill(true);
            }
        }

        let (mut masked, mut values) = (document.to_owned(), Vec::new());
        for run in hidden_runs(document, &hidden) {
            let text = &document[run.clone()];
            let words = text.split(|c: char| c.is_whitespace() || "\"',:={}[]".contains(c));
            values
                .extend(words.chain([text]).flat_map(|part| [part.into(), part.escape_debug().to_string()]));
            masked.replace_range(run, &MASK.to_string().repeat(text.len()));
        }
        Self { masked, values: Values::new(values), inside }
    }

    pub fn covers(&self, offset: usize) -> bool {
        self.inside.get(offset) == Some(&true)
    }
}

fn is_spelling_of(word: &str, field: &str) -> bool {
    resembles(word, &field.to_ascii_lowercase(), field.len().min(8) / 4)
}

/// `env: prod` is a label.
fn opens_list(key: &str, rest: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let is_env = resembles(&key, "env", 1)
        || ["env", "envs", "envvars", "environment"].iter().any(|end| key.ends_with(end));
    let in_label = |c: char| c.is_ascii_alphanumeric() || "\\\"'_.-".contains(c);
    let rest = || rest.trim_start_matches([' ', '\t']);
    is_env
        && (!rest().starts_with(in_label)
            || rest().starts_with('-')
            || rest().trim_start_matches(in_label).starts_with('='))
}

/// Where the value that follows `from` ends, for a key at `key`. If in doubt, later.
fn end_of_value(document: &str, key: usize, from: usize) -> usize {
    let before = document[..key].trim_end_matches(['"', '\'']);
    let margin = before.trim_end_matches([' ', '\t', '-']);
    let flow_end = from + flow_length(&document[from..]);
    let starts_line = margin.is_empty() || margin.ends_with(['\n', '\r']);
    if !starts_line && !document[from..].trim_start_matches([' ', '\t']).starts_with(['|', '>']) {
        return flow_end;
    }
    let indent = before.len() - margin.len();
    let belongs = |(index, line): &(usize, &str)| {
        let text = line.trim_start_matches([' ', '\t']);
        let depth = line.len() - text.len() + usize::from(text.starts_with('-'));
        // A stray line end leaves the rest of its line at the margin.
        let is_stray = depth == 0 && indent > 0 && !TOP_FIELDS.iter().any(|field| text.starts_with(field));
        *index == 0 || depth > indent || is_stray || !FIELD_LINE.is_match(line)
    };
    let lines = document[from..].split_inclusive('\n').enumerate().take_while(belongs);
    flow_end.max(from + lines.map(|(_, line)| line.len()).sum::<usize>())
}

/// The length of the scalar or the bracketed collection that the text starts with.
fn flow_length(text: &str) -> usize {
    let (mut depth, mut quote, mut previous) = (0_usize, None, ' ');
    // Brackets or quotes may open on a later line.
    let opening = text.trim_start();
    let start = if opening.starts_with(['[', '{', '"', '\'']) { text.len() - opening.len() } else { 0 };
    for (at, c) in text.char_indices().skip_while(|(at, _)| *at < start) {
        match (quote, c) {
            (Some('"'), _) if previous == '\\' => {
                previous = ' ';
                continue;
            }
            (Some(open), _) => quote = Some(open).filter(|open| *open != c),
            (None, '"' | '\'') if !previous.is_alphanumeric() && previous != '\\' => quote = Some(c),
            (None, '[' | '{') => depth += 1,
            (None, ']' | '}') if depth > 0 => depth -= 1,
            (None, ']' | '}' | ',') if depth == 0 => return at,
            (None, '\n') if depth == 0 => return at,
            _ => {}
        }
        previous = c;
    }
    text.len()
}

/// Each line's hidden stretches, without the punctuation around them, which shows the structure.
fn hidden_runs(document: &str, hidden: &[bool]) -> Vec<Range<usize>> {
    let is_structure = |c: char| c.is_whitespace() || "-,\"'{}[]".contains(c);
    let chunks = document.char_indices().chunk_by(|(at, c)| hidden[*at] && *c != '\n');
    let runs = chunks.into_iter().filter(|(is_hidden, _)| *is_hidden).filter_map(|(_, chars)| {
        let mut telling = chars.filter(|(_, c)| !is_structure(*c));
        let first = telling.next()?;
        let (last, c) = telling.last().unwrap_or(first);
        Some(first.0..last + c.len_utf8())
    });
    runs.collect()
}
