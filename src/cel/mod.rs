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
mod partial;
pub mod pattern;
mod reads;
#[cfg(test)]
mod tests;
mod types;

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, PoisonError, RwLock},
};

pub use budget::{Budget, Limit};
pub use failure::Failure;
pub use kube::core::cel::cel::Value;
use kube::core::cel::cel::{IdedExpr, objects::OptionalValue};
pub use partial::{KNOWN, UNKNOWN};
pub use reads::Reads;
use serde_json::Value as Json;

/// The words that CEL does not allow as identifiers.
pub const RESERVED_WORDS: [&str; 21] = [
    "true",
    "false",
    "null",
    "in",
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "let",
    "loop",
    "package",
    "namespace",
    "return",
    "var",
    "void",
    "while",
];

pub struct Program {
    tree: IdedExpr,
}

impl Program {
    pub fn compile(source: &str) -> Result<Self, Failure> {
        parse::parse(source).map(|tree| Self { tree })
    }

    /// Compiles each text once in a run.
    pub fn shared(source: &str) -> Result<Arc<Self>, Failure> {
        type Compiled = HashMap<String, Result<Arc<Program>, Failure>>;
        static COMPILED: LazyLock<RwLock<Compiled>> = LazyLock::new(RwLock::default);
        if let Some(known) = COMPILED.read().unwrap_or_else(PoisonError::into_inner).get(source) {
            return known.clone();
        }
        let mut compiled = COMPILED.write().unwrap_or_else(PoisonError::into_inner);
        compiled.entry(source.into()).or_insert_with(|| Self::compile(source).map(Arc::new)).clone()
    }

    pub fn evaluate(&self, variables: &[(&str, Value)], budget: &mut Budget) -> Result<Value, Failure> {
        let variables: Vec<_> = variables.iter().map(|(name, value)| (*name, Ok(value.clone()))).collect();
        self.evaluate_on(&variables, budget)
    }

    /// A variable may hold a failure, and may have a name such as `variables.a`.
    pub fn evaluate_on(
        &self,
        variables: &[(&str, Result<Value, Failure>)],
        budget: &mut Budget,
    ) -> Result<Value, Failure> {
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
