//! CEL, as Kubernetes runs it, within a budget: compile a `Program`, then evaluate it on named values.
//!
//! The library parses, and supplies the operators and functions. Its own evaluator cannot be
//! interrupted and copies whatever it reads, so the walk over an expression is done here.

mod budget;
mod evaluate;
mod failure;
mod functions;
mod library;
mod parse;
pub mod pattern;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc};

pub use budget::{Budget, Limit};
pub use failure::Failure;
pub use kube::core::cel::cel::Value;
use kube::core::cel::cel::{IdedExpr, objects::OptionalValue};
use serde_json::Value as Json;

pub struct Program {
    tree: IdedExpr,
}

impl Program {
    pub fn compile(source: &str) -> Result<Self, Failure> {
        parse::parse(source).map(|tree| Self { tree })
    }

    pub fn evaluate(&self, variables: &[(&str, Value)], budget: &mut Budget) -> Result<Value, Failure> {
        budget.start_evaluation();
        evaluate::evaluate(&self.tree, variables, budget)
    }

    /// Each chain of fields that is read from a variable: `self.a.b` gives `[a, b]`.
    pub fn fields_of(&self, variable: &str) -> Vec<Vec<&str>> {
        parse::fields_of(&self.tree, variable)
    }
}

/// A value that has no schema to say more of its type.
pub fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(value) => Value::Bool(*value),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Value::Int),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Value::List(Arc::new(items.iter().map(from_json).collect())),
        Json::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.clone(), from_json(field)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}

/// What a function such as `quantity` or `timestamp` makes of the text, if it takes it.
pub fn from_text(function: &str, text: &str) -> Option<Value> {
    functions::call(function, None, vec![text.into()], &mut Budget::default()).ok()
}

pub fn optional(value: Option<Value>) -> Value {
    Value::Opaque(Arc::new(value.map_or_else(OptionalValue::none, OptionalValue::of)))
}

/// None if the value is not an optional one.
fn as_optional(value: &Value) -> Option<Option<&Value>> {
    let Value::Opaque(opaque) = value else { return None };
    opaque.downcast_ref::<OptionalValue>().map(OptionalValue::value)
}
