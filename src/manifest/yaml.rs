//! Reads YAML, and so JSON, the way kubectl does: YAML 1.1 scalars, merge keys, and the last of a repeated key.

mod stream;

use granit_parser::{Event, Parser, ScalarStyle, Tag};
use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use smol_str::ToSmolStr;
pub use stream::{Part, Stream};

use super::{Diagnostic, Entry, Node, Severity, Span, Value};
use crate::findings::Code;

/// Limits on one document. The deepest published CRDs have about 40 levels.
pub const MAX_DEPTH: usize = 200;
pub const MAX_ALIASED_NODES: usize = 500_000;
/// Below this, starting a thread pool takes longer than reading the file.
const MIN_PARALLEL_BYTES: usize = 256 << 10;
/// Up to here a repeated key is found faster without an index.
const MAX_UNINDEXED_KEYS: usize = 24;

type Document = Result<(Node, Vec<Diagnostic>), Box<Diagnostic>>;

/// The offset of each document, and then the end of the text.
pub fn document_starts(text: &str) -> Vec<usize> {
    let is_separator = |at: &usize| {
        let rest = &text[at + 3..];
        (*at == 0 || text.as_bytes()[at - 1] == b'\n') && rest.chars().next().is_none_or(char::is_whitespace)
    };
    let mut starts: Vec<_> = [0]
        .into_iter()
        .chain(text.match_indices("---").map(|(at, _)| at).filter(is_separator))
        .chain([text.len()])
        .collect();
    starts.dedup();
    starts
}

/// Like kubectl, it splits at `---` first, so that each document is read, or fails, by itself.
pub fn documents(text: &str) -> impl Iterator<Item = Document> {
    let starts = document_starts(text);
    // The limit on alias expansion covers the whole file, not each document.
    let mut allowance = MAX_ALIASED_NODES + text.len();
    let pieces =
        starts.into_iter().tuple_windows().map(|(start, end)| (&text[start..end], start)).collect_vec();
    // One with an anchor draws on the allowance, and so waits its turn.
    let read_alone =
        |&(piece, start): &(&str, usize)| (!piece.contains('&')).then(|| Builder::read(piece, start, &mut 0));
    let mut ready = if text.len() < MIN_PARALLEL_BYTES {
        Vec::new()
    } else {
        pieces.par_iter().map(read_alone).collect()
    }
    .into_iter();
    pieces.into_iter().flat_map(move |(piece, start)| {
        ready.next().flatten().unwrap_or_else(|| Builder::read(piece, start, &mut allowance))
    })
}

/// The documents in a part of a file, such as a block scalar that holds YAML.
pub(super) fn fragment(text: &str, offset: usize) -> impl Iterator<Item = Node> {
    Builder::read(text, offset, &mut { MAX_ALIASED_NODES })
        .into_iter()
        .filter_map(|document| Some(document.ok()?.0))
}

/// What a text is where it stands unquoted.
pub(super) fn plain_scalar(text: &str) -> Value {
    scalar(text, ScalarStyle::Plain, None)
}

struct Open {
    node: Node,
    anchor: usize,
    /// A key that waits for its value, and whether it is the merge key.
    key: Option<(Node, bool)>,
    index: FxHashMap<crate::model::Text, usize>,
    /// Entries that came by merging, which a later one replaces without a warning.
    merged: usize,
    size: usize,
    height: usize,
}

/// Gives a scalar its type.
type Typing = fn(&str, ScalarStyle, Option<&Tag>) -> Value;

struct Builder {
    open: Vec<Open>,
    /// Each with its size and height.
    anchors: FxHashMap<usize, (Node, usize, usize)>,
    /// How many more values aliases may expand to.
    allowance: usize,
    typing: Typing,
    warnings: Vec<Diagnostic>,
}

fn refusal(code: Code, span: Span, message: impl Into<String>) -> Box<Diagnostic> {
    Box::new(Diagnostic::new(Severity::Error, code, span, message))
}

impl Builder {
    fn new(allowance: usize, typing: Typing) -> Self {
        Self { open: Vec::new(), anchors: FxHashMap::default(), allowance, typing, warnings: Vec::new() }
    }

    fn read(text: &str, offset: usize, allowance: &mut usize) -> Vec<Document> {
        let mut builder = Self::new(*allowance, scalar);
        let at = |marker: &granit_parser::Marker| {
            (offset + text.floor_char_boundary(marker.byte_offset().unwrap_or(0))) as u32
        };
        let mut documents = Vec::new();
        for event in Parser::new_from_str(text) {
            let built = match event {
                Ok((event, span)) => builder.take(event, Span { start: at(&span.start), end: at(&span.end) }),
                Err(error) => Err(refusal(
                    Code::YamlSyntax,
                    Span { start: at(error.marker()), end: at(error.marker()) },
                    error.info(),
                )),
            };
            match built {
                Ok(None) => {}
                Ok(Some(root)) => documents.push(Ok((root, std::mem::take(&mut builder.warnings)))),
                Err(diagnostic) => {
                    documents.push(Err(diagnostic));
                    break;
                }
            }
        }
        *allowance = builder.allowance;
        documents
    }

    /// Returns the document once it is whole.
    fn take(&mut self, event: Event, span: Span) -> Result<Option<Node>, Box<Diagnostic>> {
        let too_deep = || refusal(Code::TooDeep, span, format!("nested more than {MAX_DEPTH} levels deep"));
        let mut begin = |value, anchor| {
            let node = Node { span, value };
            self.open.push(Open {
                node,
                anchor,
                key: None,
                index: FxHashMap::default(),
                merged: 0,
                size: 1,
                height: 1,
            });
            if self.open.len() > MAX_DEPTH { Err(too_deep()) } else { Ok(None) }
        };
        let mut is_merge = false;
        let (node, anchor, size, height) = match event {
            Event::SequenceStart(_, anchor, _) => return begin(Value::List(Vec::new()), anchor),
            Event::MappingStart(_, anchor, _) => return begin(Value::Map(Vec::new()), anchor),
            Event::Scalar(text, style, anchor, tag) => {
                is_merge = style == ScalarStyle::Plain && text == "<<";
                (
                    Node { span, value: (self.typing)(&text, style, tag.as_deref()) },
                    anchor,
                    1 + text.len() / 256,
                    1,
                )
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(Open { mut node, anchor, size, height, .. }) = self.open.pop() else {
                    return Ok(None);
                };
                node.span.end = node.span.end.max(span.end);
                (node, anchor, size, height)
            }
            Event::Alias(anchor) => {
                let (node, size, height) = self
                    .anchors
                    .get(&anchor)
                    .ok_or_else(|| refusal(Code::YamlSyntax, span, "this alias refers to itself"))?;
                spend(&mut self.allowance, *size, span)?;
                if self.open.len() + height > MAX_DEPTH {
                    return Err(too_deep());
                }
                (node.clone(), 0, *size, *height)
            }
            _ => return Ok(None),
        };
        if anchor != 0 {
            spend(&mut self.allowance, size, span)?;
            self.anchors.insert(anchor, (node.clone(), size, height));
        }
        let Some(parent) = self.open.last_mut() else { return Ok(Some(node)) };
        (parent.size, parent.height) = (parent.size + size, parent.height.max(height + 1));
        match (&mut parent.node.value, parent.key.take()) {
            (Value::List(items), _) => items.push(node),
            (_, None) => parent.key = Some((node, is_merge)),
            (_, Some((key, true))) => parent.merge(node, key.span)?,
            (_, Some((key, false))) => self.warnings.extend(parent.set(entry(key, node)?)),
        }
        Ok(None)
    }
}

fn spend(allowance: &mut usize, nodes: usize, span: Span) -> Result<(), Box<Diagnostic>> {
    let too_many = || {
        refusal(Code::TooManyAliases, span, format!("aliases expand to more than {MAX_ALIASED_NODES} values"))
    };
    allowance.checked_sub(nodes).map(|left| *allowance = left).ok_or_else(too_many)
}

fn entry(key: Node, value: Node) -> Result<Entry, Box<Diagnostic>> {
    let name = match key.value {
        Value::Text(text) => text,
        Value::Bool(value) => value.to_smolstr(),
        Value::Int(value) => value.to_smolstr(),
        Value::Float(value) => value.to_smolstr(),
        _ => return Err(refusal(Code::YamlSyntax, key.span, "a key must be a string")),
    };
    Ok(Entry { key: name, key_span: key.span, value })
}

impl Open {
    /// Returns a warning if the key has been written before.
    fn set(&mut self, entry: Entry) -> Option<Diagnostic> {
        let Value::Map(entries) = &mut self.node.value else { return None };
        let earlier = if entries.len() < MAX_UNINDEXED_KEYS {
            entries.iter().position(|known| known.key == entry.key)
        } else {
            self.index.extend(
                entries.iter().enumerate().skip(self.index.len()).map(|(at, known)| (known.key.clone(), at)),
            );
            self.index.get(&entry.key).copied()
        };
        let Some(earlier) = earlier else {
            entries.push(entry);
            return None;
        };
        let message = format!("{} is set twice, and only this last one counts", entry.key);
        let warning = (earlier >= self.merged)
            .then(|| Diagnostic::new(Severity::Warning, Code::DuplicateKey, entry.key_span, message));
        entries[earlier] = entry;
        warning
    }

    /// In kubectl's parser a merge overrides the keys before it, and of several sources the first wins.
    fn merge(&mut self, source: Node, at: Span) -> Result<(), Box<Diagnostic>> {
        let sources = if let Value::List(items) = source.value { items } else { vec![source] };
        for source in sources.into_iter().rev() {
            let Value::Map(entries) = source.value else {
                return Err(refusal(Code::YamlSyntax, at, "only mappings can be merged with <<"));
            };
            entries.into_iter().for_each(|entry| _ = self.set(entry));
        }
        self.merged = self.node.entries().len();
        Ok(())
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Value {
    let tag = tag.map(Tag::to_string).unwrap_or_default();
    let is_typed = ["int", "float", "bool", "null"].iter().any(|name| tag.ends_with(name));
    if !is_typed && (style != ScalarStyle::Plain || !tag.is_empty()) {
        return Value::Text(text.into());
    }
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Value::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Value::Bool(false)
        }
        _ => number(text).unwrap_or_else(|| Value::Text(text.into())),
    }
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let plain = text.replace('_', "");
    let digits = plain.strip_prefix(['+', '-']).unwrap_or(&plain);
    let prefixes = [("0x", 16), ("0X", 16), ("0o", 8), ("0O", 8), ("0b", 2), ("0B", 2), ("0", 8)];
    let (body, radix) = prefixes
        .iter()
        .find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, *radix)))
        .unwrap_or((digits, 10));
    if let Some(size) = i64::from_str_radix(body, radix).ok().filter(|_| !body.starts_with(['+', '-'])) {
        return Some(Value::Int(if plain.starts_with('-') { -size } else { size }));
    }
    let float: f64 = plain.parse().ok().filter(|float: &f64| float.is_finite())?;
    // On its way through JSON, a whole number loses its point.
    Some(if float.fract() == 0.0 && float.abs() < 9e18 {
        Value::Int(float as i64)
    } else {
        Value::Float(float)
    })
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Vec<Result<serde_json::Value, &'static str>> {
        documents(text)
            .map(|document| document.map(|(root, _)| root.to_json()).map_err(|error| error.code.name()))
            .collect()
    }

    #[test]
    fn scalars_are_typed_as_kubectl_types_them() {
        let text =
            "[yes, 'yes', Off, 0644, 0x1F, 1_000, 08, 1e3, 1.5, 1.2.3, ~, !!str 1, 0, 12:30, 2026-01-01]";
        let typed = json!([
            true,
            "yes",
            false,
            420,
            31,
            1000,
            8,
            1000,
            1.5,
            "1.2.3",
            null,
            "1",
            0,
            "12:30",
            "2026-01-01"
        ]);
        assert_eq!(read(text), [Ok(typed)]);
    }

    #[test]
    fn merges_and_repeated_keys() {
        let text = "a: &a {x: 1, z: 1}\nb: {<<: *a, x: 2}\nc: 1\nc: 2";
        assert_eq!(read(text), [Ok(json!({"a": {"x": 1, "z": 1}, "b": {"x": 2, "z": 1}, "c": 2}))]);
        assert_eq!(
            documents(text)
                .next()
                .unwrap()
                .unwrap()
                .1
                .iter()
                .map(|warning| warning.code.name())
                .collect_vec(),
            ["duplicate-key"]
        );
    }

    #[test]
    fn a_bad_document_does_not_hide_the_next() {
        let bomb =
            (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).join("");
        for (bad, code) in [
            ("a: [".into(), "yaml-syntax"),
            (format!("a0: &a0 x\n{bomb}"), "too-many-aliases"),
            ("[".repeat(201) + &"]".repeat(201), "too-deep"),
        ] {
            assert_eq!(read(&format!("{bad}\n---\nb: 1")), [Err(code), Ok(json!({"b": 1}))]);
        }
    }

    fn assert_placed(node: &Node, text: &str) {
        let written = |span: Span| text.get(span.start as usize..span.end as usize).expect("a span is text");
        let is_word = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphabetic());
        if let (Value::Text(value), written) = (&node.value, written(node.span)) {
            assert!(!is_word(written) || written == value.trim(), "{value:?} is placed at {written:?}");
        }
        for entry in node.entries() {
            let key = written(entry.key_span);
            let is_kept = is_word(key) && !["true", "false"].contains(&entry.key.as_str());
            assert!(!is_kept || key == entry.key.trim(), "{:?} is placed at {key:?}", entry.key);
            assert_placed(&entry.value, text);
        }
        node.items().iter().for_each(|item| assert_placed(item, text));
    }

    #[test]
    fn fuzz_positions() {
        let samples = [
            "# é\nkind: Pod\nmetadata: &m\n  name: 'wéb'\n  labels: {a: b, \"c\": [d, 0x1F]}\nspec:\n  <<: *m\n  list:\n  - one\n  - two: |\n      😀\n    three: >-\n      x\n---\nkind: !!str Node\nkind: last\n",
            "{\"kind\": \"List\",\r\n\t\"items\": [{\"é\": \"\\u00e9\", \"b\": null}, -1.5e3]}\r\n",
            "%YAML 1.1\n---\n? key\n: value\nempty:\n...\n--- [a, {b: c}]\n",
        ];
        let words = [
            "{", "}", "[", "]", ",", ": ", "- ", "? ", "\"", "'", "\\", "#", "\n---\n", "&m ", "*m", "|",
            "<<: ", "!",
        ];
        crate::fuzz::text(&samples, &words, |text| {
            for document in documents(text) {
                let found = document.map_or_else(
                    |refusal| vec![*refusal],
                    |(root, warnings)| {
                        assert_placed(&root, text);
                        warnings
                    },
                );
                for Diagnostic { span, finding, .. } in found {
                    assert!(
                        text.get(span.start as usize..span.end as usize).is_some(),
                        "{finding:?}: {span:?}"
                    );
                }
            }
        });
    }
}
