//! A YAML or JSON document that remembers where each part was written.

use serde::{Serialize, Serializer};
use serde_json::Value as Json;

use crate::model::Text;

/// Bytes of a file's text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub span: Span,
    pub value: Value,
}

/// Scalars have the type that kubectl gives them.
#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Text),
    List(Vec<Node>),
    /// No key occurs twice.
    Map(Vec<Entry>),
    /// Already reported as of the wrong type. Rules see that something is set, and nothing more.
    Invalid,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Text,
    pub key_span: Span,
    pub value: Node,
}

impl Node {
    /// Every key and value of the tree points at `span`.
    pub(super) fn from_json(json: &Json, span: Span) -> Self {
        let entry = |(key, value): (&String, &Json)| Entry {
            key: key.as_str().into(),
            key_span: span,
            value: Self::from_json(value, span),
        };
        let value = match json {
            Json::Null => Value::Null,
            Json::Bool(value) => Value::Bool(*value),
            Json::Number(number) => {
                number.as_i64().map_or(Value::Float(number.as_f64().unwrap_or_default()), Value::Int)
            }
            Json::String(text) => Value::Text(text.as_str().into()),
            Json::Array(items) => Value::List(items.iter().map(|item| Self::from_json(item, span)).collect()),
            Json::Object(fields) => Value::Map(fields.iter().map(entry).collect()),
        };
        Self { span, value }
    }

    #[inline]
    pub fn entries(&self) -> &[Entry] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    pub fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    /// Visits it and all below it, each before its own parts.
    pub fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Node)) {
        visit(self);
        match &mut self.value {
            Value::List(items) => items.iter_mut().for_each(|item| item.visit_mut(visit)),
            Value::Map(entries) => entries.iter_mut().for_each(|entry| entry.value.visit_mut(visit)),
            _ => {}
        }
    }

    /// For a decoder, to which a field that is null is one that is not set.
    pub fn to_json_text(&self) -> Vec<u8> {
        serde_json::to_vec(&WithoutNulls(self)).unwrap_or_default()
    }

    pub fn to_json(&self) -> Json {
        match &self.value {
            Value::Null | Value::Invalid => Json::Null,
            Value::Bool(value) => (*value).into(),
            Value::Int(value) => (*value).into(),
            Value::Float(value) => (*value).into(),
            Value::Text(text) => text.as_str().into(),
            Value::List(items) => items.iter().map(Node::to_json).collect(),
            Value::Map(entries) => {
                entries.iter().map(|entry| (entry.key.as_str(), entry.value.to_json())).collect()
            }
        }
    }
}

struct WithoutNulls<'a>(&'a Node);

impl Serialize for WithoutNulls<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_null = |node: &Node| match node.value {
            Value::Float(value) => !value.is_finite(),
            ref other => matches!(other, Value::Null | Value::Invalid),
        };
        match &self.0.value {
            Value::Text(text) => serializer.serialize_str(text),
            Value::List(items) => serializer.collect_seq(items.iter().map(WithoutNulls)),
            Value::Map(entries) => {
                let set = entries.iter().filter(|entry| !is_null(&entry.value));
                serializer.collect_map(set.map(|entry| (entry.key.as_str(), WithoutNulls(&entry.value))))
            }
            _ => self.0.to_json().serialize(serializer),
        }
    }
}

/// For JSON that no file of the user's holds, so its parts have no place.
impl From<&Json> for Node {
    fn from(json: &Json) -> Self {
        Self::from_json(json, Span::default())
    }
}
