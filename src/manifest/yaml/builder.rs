//! Builds a tree from the parser's events, with aliases expanded and merge keys applied.

use libyaml_safer::{EventData, MappingStyle, ScalarStyle, SequenceStyle};
use rustc_hash::FxHashMap;
use smol_str::ToSmolStr;

use crate::{
    findings::Code,
    manifest::{Diagnostic, Entry, Node, Severity, Span, Value},
};

/// Limits on one document. The deepest published CRDs have about 40 levels.
const MAX_DEPTH: usize = 200;
pub const MAX_ALIASED_NODES: usize = 500_000;
/// Up to here a repeated key is found faster without an index.
const MAX_UNINDEXED_KEYS: usize = 24;

const NO_ANCHOR: &str = "this alias has no finished anchor before it; quote a value that starts with *";

/// A list or a mapping whose end has not been read yet.
pub struct Open {
    pub node: Node,
    pub anchor: Option<String>,
    is_flow: bool,
    /// A key that waits for its value, and whether it is the merge key.
    pub key: Option<(Node, bool)>,
    index: FxHashMap<crate::model::Text, usize>,
    /// Entries that came by merging, which a later one replaces without a warning.
    merged: usize,
    size: usize,
    height: usize,
}

/// Gives a scalar its type.
type Typing = fn(&str, ScalarStyle, Option<&str>) -> Value;

pub struct Builder {
    pub open: Vec<Open>,
    /// Each with its size and height.
    anchors: FxHashMap<String, (Node, usize, usize)>,
    /// How many more values aliases may expand to.
    pub allowance: usize,
    typing: Typing,
    pub warnings: Vec<Diagnostic>,
}

pub fn refusal(code: Code, span: Span, message: impl Into<String>) -> Box<Diagnostic> {
    Box::new(Diagnostic::new(Severity::Error, code, span, message))
}

impl Builder {
    pub fn new(allowance: usize, typing: Typing) -> Self {
        Self { open: Vec::new(), anchors: FxHashMap::default(), allowance, typing, warnings: Vec::new() }
    }

    /// Whether the next scalar stands inside `[...]` or `{...}`.
    pub fn is_in_flow(&self) -> bool {
        self.open.last().is_some_and(|parent| parent.is_flow)
    }

    /// Returns the document once it is whole.
    pub fn take(&mut self, event: EventData, span: Span) -> Result<Option<Node>, Box<Diagnostic>> {
        let too_deep = || refusal(Code::TooDeep, span, format!("nested more than {MAX_DEPTH} levels deep"));
        let mut begin = |value, anchor, is_flow| {
            let node = Node { span, value };
            self.open.push(Open {
                node,
                anchor,
                is_flow,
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
            EventData::SequenceStart { anchor, style, .. } => {
                return begin(Value::List(Vec::new()), anchor, style == SequenceStyle::Flow);
            }
            EventData::MappingStart { anchor, style, .. } => {
                return begin(Value::Map(Vec::new()), anchor, style == MappingStyle::Flow);
            }
            EventData::Scalar { value: text, style, anchor, tag, .. } => {
                is_merge = style == ScalarStyle::Plain && text == "<<";
                (
                    Node { span, value: (self.typing)(&text, style, tag.as_deref()) },
                    anchor,
                    1 + text.len() / 256,
                    1,
                )
            }
            EventData::SequenceEnd | EventData::MappingEnd => {
                let Some(Open { mut node, anchor, size, height, .. }) = self.open.pop() else {
                    return Ok(None);
                };
                node.span.end = node.span.end.max(span.end);
                // `split_off(0)` makes a copy without spare capacity, and the next list or mapping reuses the old buffer.
                // With `shrink_to_fit`, mimalloc would keep a buffer that is at least half full.
                match &mut node.value {
                    Value::List(items) => *items = items.split_off(0),
                    Value::Map(entries) => *entries = entries.split_off(0),
                    _ => {}
                }
                (node, anchor, size, height)
            }
            EventData::Alias { anchor } => {
                let (node, size, height) =
                    self.anchors.get(&anchor).ok_or_else(|| refusal(Code::YamlSyntax, span, NO_ANCHOR))?;
                spend(&mut self.allowance, *size, span)?;
                if self.open.len() + height > MAX_DEPTH {
                    return Err(too_deep());
                }
                (node.clone(), None, *size, *height)
            }
            _ => return Ok(None),
        };
        if let Some(anchor) = anchor {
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
