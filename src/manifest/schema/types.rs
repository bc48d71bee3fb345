//! The shape that a value must have for the API server to decode it.

use std::ops::RangeInclusive;

use super::bundled;
use crate::{manifest::Value, model::Text, sorting::OrderSlice};

/// Null fits every schema, as it does for the server's decoder.
#[derive(Clone, Debug)]
pub enum Schema {
    Any,
    Bool,
    Int32,
    Int64,
    Number,
    Text,
    /// A string or a 32-bit integer.
    IntOrString,
    Quantity,
    Time,
    /// A time with exactly six decimals.
    MicroTime,
    /// Base64.
    Bytes,
    List(Box<Schema>),
    Map(Box<Schema>),
    Object(Object),
    /// The first of these that has the value's shape.
    Either(Vec<Schema>),
    /// Within it the server drops an unknown field rather than refuse it.
    Lax(Box<Schema>),
    /// A built-in object type, read on first use.
    Bundled(bundled::Id),
}

#[derive(Clone, Debug, Default)]
pub struct Object {
    /// Sorted by name.
    fields: Vec<Field>,
    /// The schema of any other field: `Any` where unknown fields are preserved. Without it they are errors.
    pub others: Option<Box<Schema>>,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: Text,
    pub schema: Schema,
    /// The minor versions of Kubernetes that have it.
    pub minors: RangeInclusive<u32>,
}

impl Field {
    pub fn new(name: impl Into<Text>, schema: Schema) -> Self {
        Self { name: name.into(), schema, minors: 0..=u32::MAX }
    }
}

impl Object {
    pub fn new(fields: impl IntoIterator<Item = Field>, others: Option<Schema>) -> Self {
        let mut fields: Vec<_> = fields.into_iter().collect();
        fields.order_by(|a, b| a.name.cmp(&b.name));
        Self { fields, others: others.map(Box::new) }
    }

    /// With the apiVersion, kind and metadata that a resource has, embedded or not, whatever its schema says.
    pub fn into_resource(mut self) -> Self {
        let standard =
            [("apiVersion", Schema::Text), ("kind", Schema::Text), ("metadata", bundled::metadata())];
        self.fields.retain(|field| standard.iter().all(|(name, _)| field.name != *name));
        self.fields.extend(standard.map(|(name, schema)| Field::new(name, schema)));
        Self::new(self.fields, self.others.map(|others| *others))
    }

    pub(super) fn fields(&self, minor: u32) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(move |field| field.minors.contains(&minor))
    }

    /// In any version.
    pub(super) fn named(&self, name: &str) -> impl Iterator<Item = &Field> {
        let first = self.fields.partition_point(|field| field.name.as_str() < name);
        self.fields[first..].iter().take_while(move |field| field.name == name)
    }

    pub(super) fn field(&self, name: &str, minor: u32) -> Option<&Schema> {
        self.named(name).find(|field| field.minors.contains(&minor)).map(|field| &field.schema)
    }
}

impl Schema {
    pub(super) fn object(&self) -> Option<&Object> {
        match self {
            Self::Object(object) => Some(object),
            Self::Bundled(id) => Some(id.object()),
            _ => None,
        }
    }

    /// Whether the value is of the right type, whatever it holds.
    pub(super) fn fits(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Any, _) | (_, Value::Null | Value::Invalid) => true,
            (Self::Either(choices), _) => choices.iter().any(|choice| choice.fits(value)),
            (Self::Lax(inner), _) => inner.fits(value),
            (_, Value::Bool(_)) => matches!(self, Self::Bool),
            (_, Value::Int(_)) => {
                matches!(self, Self::Int32 | Self::Int64 | Self::Number | Self::IntOrString | Self::Quantity)
            }
            (_, Value::Float(_)) => matches!(self, Self::Number | Self::Quantity),
            (_, Value::Text(_)) => matches!(
                self,
                Self::Text | Self::IntOrString | Self::Quantity | Self::Time | Self::MicroTime | Self::Bytes
            ),
            // Go also reads bytes from a list of their numbers.
            (Self::Bytes, Value::List(items)) => {
                items.iter().all(|item| matches!(item.value, Value::Int(0..=255)))
            }
            (_, Value::List(_)) => matches!(self, Self::List(_)),
            (_, Value::Map(_)) => matches!(self, Self::Map(_) | Self::Object(_) | Self::Bundled(_)),
        }
    }
}
