//! Keeps a Secret's values out of the report.
//!
//! The documents at issue are the broken ones, so this goes by their text and errs towards hiding. The unit is
//! the whole document, which is as far as an anchor reaches.

use itertools::Itertools;
use rustc_hash::FxHashSet;
use strsim::osa_distance;

use super::{At, File, Node, Value};

pub const HIDDEN: &str = "(hidden)";
/// Shorter values cannot be told from a message's own words and numbers.
const MIN_VALUE_BYTES: usize = 4;
/// This much of a value's start counts as the value, since messages cut long ones short.
const MIN_PREFIX_BYTES: usize = 12;

pub fn resembles(word: &str, wanted: &str, typos: usize) -> bool {
    word.len().abs_diff(wanted.len()) <= typos && osa_distance(&word.to_ascii_lowercase(), wanted) <= typos
}

fn is_secret(kind: &str) -> bool {
    resembles(kind, "secret", 2) || kind == "SecretList"
}

pub fn is_data(key: &str) -> bool {
    resembles(key, "data", 1) || resembles(key, "stringdata", 2)
}

/// False only for a document that says what else it is, and has no place for a Secret's values.
pub fn may_hold_secret(document: &str) -> bool {
    let is_quoting = |c: char| matches!(c, '"' | '\'' | '\\') || c.is_whitespace();
    let is_break = |c: char| !c.is_ascii_alphanumeric();
    let (mut has_kind, mut has_data, mut is_config_map) = (false, false, false);
    for (before, after) in document.split(':').tuple_windows() {
        let key = before.trim_end_matches(is_quoting).rsplit(is_break).next().unwrap_or_default();
        if resembles(key, "kind", 1) {
            let kind = after.trim_start_matches(is_quoting).split(is_break).next().unwrap_or_default();
            // An alias, a tag or a template could stand for anything.
            if is_secret(kind) || (kind.is_empty() && key == "kind") {
                return true;
            }
            has_kind |= key == "kind";
            is_config_map |= kind == "ConfigMap";
        } else if resembles(key, "stringdata", 2) {
            return true;
        } else {
            has_data |= is_data(key);
        }
    }
    !has_kind || (has_data && !is_config_map)
}

/// A document's secret values, line by line and sorted. Rules leave them out of their messages, but a server or a
/// webhook may not, and a typo can turn a value into a key.
pub struct Values(Vec<String>);

#[derive(Default)]
struct Gathered<'a> {
    values: Vec<String>,
    /// Keys and names. To hide a value that equals one would give it away.
    public: FxHashSet<&'a str>,
}

impl Values {
    /// Reads the document anew, since checking drops values that are misplaced or of the wrong type.
    pub fn of(document: &str) -> Self {
        let file = File::read(String::new(), document.into());
        let mut gathered = Gathered::default();
        for manifest in &file.manifests {
            gathered.public.extend([manifest.kind(), manifest.name(), manifest.namespace()]);
            gathered.add(&manifest.root, false, document);
        }
        let lines = gathered.values.iter().flat_map(|value| value.lines()).map(str::trim);
        Self::new(lines.filter(|line| !gathered.public.contains(line)).map(String::from))
    }

    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        Self(
            values
                .into_iter()
                .filter(|value| value.len() >= MIN_VALUE_BYTES)
                .sorted_unstable()
                .dedup()
                .collect(),
        )
    }

    pub fn hide(&self, text: &str) -> String {
        let (mut shown, mut rest) = (String::new(), text);
        while let Some(first) = rest.chars().next() {
            let is_inside_word = first.is_alphanumeric() && shown.ends_with(char::is_alphanumeric);
            let length = if is_inside_word { None } else { self.leading(rest) };
            match length {
                Some(_) => shown += HIDDEN,
                None => shown.push(first),
            }
            rest = &rest[length.unwrap_or(first.len_utf8())..];
        }
        shown
    }

    /// The length of the value that the text starts with.
    fn leading(&self, text: &str) -> Option<usize> {
        let shared = |value: &String| {
            text.floor_char_boundary(value.bytes().zip(text.bytes()).take_while(|(a, b)| a == b).count())
        };
        let at = self.0.partition_point(|value| value.as_str() < text);
        let longest = self.0[at.saturating_sub(1)..].iter().take(2).map(shared).max()?;
        let is_whole = |&length: &usize| {
            text.split_at_checked(length).is_some_and(|(start, rest)| {
                !rest.starts_with(char::is_alphanumeric)
                    && self.0.binary_search_by(|value| value.as_str().cmp(start)).is_ok()
            })
        };
        if longest >= MIN_PREFIX_BYTES {
            Some(longest)
        } else {
            (MIN_VALUE_BYTES..=longest).rev().find(is_whole)
        }
    }
}

impl<'a> Gathered<'a> {
    fn add(&mut self, node: &'a Node, is_hidden: bool, document: &str) {
        match &node.value {
            Value::List(items) => items.iter().for_each(|item| self.add(item, is_hidden, document)),
            Value::Map(entries) => {
                let kind = At::new(node).get("kind").str();
                for entry in entries {
                    let key = entry.key.as_str();
                    // `{password:hunter2}`, without its space, is a key.
                    if is_hidden && matches!(entry.value.value, Value::Null) {
                        self.values.push(key.into());
                    } else {
                        self.public.insert(key);
                    }
                    let is_open =
                        ["apiVersion", "kind", "metadata", "type", "name", "namespace"].contains(&key);
                    let hides = (is_data(key) && kind != "ConfigMap")
                        || (is_secret(kind) && !is_open)
                        || key.ends_with("last-applied-configuration");
                    self.add(&entry.value, is_hidden || hides, document);
                }
            }
            Value::Text(text) if is_hidden => {
                self.values.extend([text.to_string(), text.escape_debug().to_string()]);
            }
            Value::Int(_) | Value::Float(_) if is_hidden => {
                let written = document.get(node.span.start as usize..node.span.end as usize);
                self.values.extend([node.to_json().to_string(), written.unwrap_or_default().into()]);
            }
            _ => {}
        }
    }
}
