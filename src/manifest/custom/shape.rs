//! A schema's types and fields, in the form that built-in kinds have theirs.

use super::constraints::{Constraints, Id, MAX_SCHEMA_DEPTH};
use crate::manifest::schema::{Field, Object, Schema};

/// References can multiply a small file. What lies past this is checked without hints.
const MAX_PARTS: usize = 200_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// A field is unknown unless the schema names or preserves it.
    Structural { status_is_subresource: bool },
    /// Any field is allowed unless the schema says otherwise.
    JsonSchema,
}

pub fn of(constraints: &Constraints, dialect: Dialect) -> Schema {
    let mut builder = Builder { constraints, dialect, within: Vec::new(), parts: 0, is_typed: true };
    Schema::Object(builder.object(Constraints::ROOT, false).into_resource())
}

struct Builder<'a> {
    constraints: &'a Constraints,
    dialect: Dialect,
    within: Vec<Id>,
    parts: usize,
    /// The server looks for unknown fields in a status, and then drops it without a look at types.
    is_typed: bool,
}

impl Builder<'_> {
    fn schema(&mut self, id: Id, preserves: bool) -> Schema {
        self.parts += 1;
        if self.parts > MAX_PARTS || self.within.len() > MAX_SCHEMA_DEPTH || self.within.contains(&id) {
            return Schema::Any;
        }
        self.within.push(id);
        let part = &self.constraints[id];
        let mut choices = Vec::new();
        for name in &part.types {
            choices.push(match name.as_str() {
                "null" => continue,
                "boolean" => Schema::Bool,
                "integer" => Schema::Int64,
                "number" => Schema::Number,
                "string" => Schema::Text,
                "array" => {
                    let items = part.items.map(|items| self.schema(items, preserves || part.preserves));
                    Schema::List(Box::new(items.unwrap_or(Schema::Any)))
                }
                "object" if part.embedded => Schema::Object(self.object(id, preserves).into_resource()),
                "object" => Schema::Object(self.object(id, preserves)),
                _ => Schema::Any,
            });
        }
        self.within.pop();
        if choices.is_empty() || !self.is_typed {
            choices.push(Schema::Any);
        }
        if choices.len() == 1 { choices.remove(0) } else { Schema::Either(choices) }
    }

    fn object(&mut self, id: Id, preserves: bool) -> Object {
        let part = &self.constraints[id];
        let drops_status =
            id == Constraints::ROOT && self.dialect == Dialect::Structural { status_is_subresource: true };
        let mut fields = Vec::new();
        for (name, child) in &part.properties {
            let was_typed = self.is_typed;
            self.is_typed &= !(drops_status && name == "status");
            fields.push(Field::new(name, self.schema(*child, false)));
            self.is_typed = was_typed;
        }
        let is_open = preserves || part.preserves || (self.dialect == Dialect::JsonSchema && !part.closed);
        let others = match part.additional {
            _ if !part.pattern_properties.is_empty() => Some(Schema::Any),
            Some(additional) => Some(self.schema(additional, false)),
            None => is_open.then_some(Schema::Any),
        };
        Object::new(fields, others)
    }
}
