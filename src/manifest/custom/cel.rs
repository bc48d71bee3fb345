//! `x-kubernetes-validations`, as the API server runs them when an object is created.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use itertools::Itertools;
use serde_json::Value as Json;

use super::constraints::{Constraints, Id};
use crate::{
    cel::{self, Budget, Failure, Program, Value as Cel},
    findings::Code,
    manifest::{At, Checker, Node, Severity, Value},
};

/// The API server falls back on `message` if a `messageExpression` gives more.
const MAX_MESSAGE_BYTES: usize = 5 << 10;
const MAX_QUOTED_CHARACTERS: usize = 300;

pub struct Rule {
    source: String,
    message: String,
    message_expression: String,
    field_path: String,
    optional_old_self: bool,
    /// Parsing is slow, and an object meets few of its definition's rules.
    program: OnceLock<Result<Program, Failure>>,
    message_program: OnceLock<Result<Program, Failure>>,
}

impl Rule {
    pub fn new(rule: &Json) -> Self {
        let text = |key: &str| rule[key].as_str().unwrap_or_default().trim().to_owned();
        Self {
            source: text("rule"),
            message: text("message"),
            message_expression: text("messageExpression"),
            field_path: text("fieldPath")
                .replace("['", "[")
                .replace("']", "]")
                .trim_start_matches('.')
                .into(),
            optional_old_self: rule["optionalOldSelf"] == true,
            program: OnceLock::new(),
            message_program: OnceLock::new(),
        }
    }

    /// Whether it is a transition rule, which reads `oldSelf` and is skipped for a new object.
    fn is_transition(&self) -> bool {
        !self.optional_old_self
            && self.source.contains("oldSelf")
            && !self.program().as_ref().is_ok_and(|program| program.fields_of("oldSelf").is_empty())
    }

    fn program(&self) -> &Result<Program, Failure> {
        self.program.get_or_init(|| Program::compile(&self.source))
    }

    fn one_line(&self) -> String {
        let line = self.source.split_whitespace().join(" ");
        match line.char_indices().nth(MAX_QUOTED_CHARACTERS) {
            Some((end, _)) => format!("{}…", &line[..end]),
            None => line,
        }
    }

    fn explain(&self, this: &Cel, budget: &mut Budget) -> String {
        let program = self.message_program.get_or_init(|| Program::compile(&self.message_expression));
        match run(program, this, budget) {
            Ok(Cel::String(message)) if !message.trim().is_empty() && message.len() <= MAX_MESSAGE_BYTES => {
                message.to_string()
            }
            _ if !self.message.is_empty() => self.message.clone(),
            _ => format!("this breaks the rule {}", self.one_line()),
        }
    }
}

/// Whether a key that is missing here is missing on the server too, which fills in some metadata.
fn is_surely_unset(key: &str) -> bool {
    !key.contains("__")
        && !["metadata", "apiVersion", "kind", "name"].contains(&key)
        && !cel::RESERVED_WORDS.contains(&key)
}

/// As when an object is created, so that there is no `oldSelf`.
fn run(program: &Result<Program, Failure>, this: &Cel, budget: &mut Budget) -> Result<Cel, Failure> {
    let variables = [("self", this.clone()), ("oldSelf", cel::optional(None))];
    program.as_ref().map_err(Failure::clone)?.evaluate(&variables, budget)
}

pub fn check(checker: &mut Checker, constraints: &Constraints, id: Id, node: &Node, budget: &mut Budget) {
    let (at, mut this) = (At::new(node), None);
    for rule in constraints[id].rules.iter().filter(|rule| at.is_set() && !rule.is_transition()) {
        // The rule that spent the budget has been reported, as an error or as not checked.
        if budget.is_spent() {
            return;
        }
        let this = this.get_or_insert_with(|| convert(constraints, Some(id), node));
        let why = match run(rule.program(), this, budget) {
            Ok(Cel::Bool(true)) => continue,
            Ok(Cel::Bool(false)) => {
                checker.error(at.path(&rule.field_path), Code::CelRule, rule.explain(this, budget));
                continue;
            }
            Err(Failure::NoSuchKey(key)) if is_surely_unset(&key) => {
                let message =
                    format!("{}; the rule fails since {key} is not set", rule.explain(this, budget));
                checker.error(at.path(&rule.field_path), Code::CelRule, message);
                continue;
            }
            Ok(_) => "gives neither true nor false".into(),
            Err(failure) => failure.to_string(),
        };
        let message = format!("a rule was not checked, since it {why}: {}", rule.one_line());
        checker
            .report(Severity::Note, at, Code::CelNotChecked, message)
            .help("check against a cluster to have it run");
    }
}

/// Why the server would refuse to compile a rule on this schema, as far as that is plain.
pub fn mistake(source: &str, schema: At) -> Option<String> {
    let program = match Program::compile(source) {
        Ok(program) => program,
        Err(failure @ Failure::Syntax(_)) => return Some(format!("the rule {failure}")),
        Err(_) => return None,
    };
    program.fields_of("self").iter().find_map(|chain| {
        let mut at = schema;
        for name in chain.iter().take_while(|name| !["apiVersion", "kind", "metadata"].contains(name)) {
            let mut known = at.get("properties").entries();
            if known.len() == 0 || at.get("additionalProperties").is_set() {
                break;
            }
            match known.find(|(key, _)| escaped(key) == *name || format!("__{key}__") == *name) {
                Some((_, field)) => at = field,
                None => return Some(format!("the rule reads {name}, which the schema does not have")),
            }
        }
        None
    })
}

/// The schema decides a value's CEL type, and which keys are escaped.
fn convert(constraints: &Constraints, id: Option<Id>, node: &Node) -> Cel {
    let Some(part) = id.map(|id| &constraints[id]) else { return cel::from_json(&node.to_json()) };
    let is = |name: &str| part.types.iter().any(|declared| declared == name);
    match &node.value {
        Value::Null | Value::Invalid => Cel::Null,
        Value::Bool(value) => Cel::Bool(*value),
        Value::Int(value) if is("number") => Cel::Float(*value as f64),
        Value::Int(value) => Cel::Int(*value),
        Value::Float(value) if is("integer") => Cel::Int(*value as i64),
        Value::Float(value) => Cel::Float(*value),
        Value::Text(text) => formatted(part.format.as_deref(), text),
        Value::List(items) => {
            Cel::List(Arc::new(items.iter().map(|item| convert(constraints, part.items, item)).collect()))
        }
        Value::Map(entries) => {
            let mut fields = HashMap::with_capacity(entries.len());
            for entry in entries {
                let key = entry.key.as_str();
                let value = convert(constraints, part.child(key), &entry.value);
                if !part.properties.contains_key(key) {
                    fields.insert(key.to_owned(), value);
                } else if !matches!(value, Cel::Null) {
                    if cel::RESERVED_WORDS.contains(&key) {
                        fields.insert(format!("__{key}__"), value.clone());
                    }
                    fields.insert(escaped(key), value);
                }
            }
            fields.into()
        }
    }
}

fn escaped(key: &str) -> String {
    if !key.contains(['_', '.', '-', '/']) {
        return key.into();
    }
    key.replace("__", "__underscores__")
        .replace('.', "__dot__")
        .replace('-', "__dash__")
        .replace('/', "__slash__")
}

fn formatted(format: Option<&str>, text: &str) -> Cel {
    let parsed = match format {
        Some("date-time") => cel::from_text("timestamp", text),
        Some("date") => cel::from_text("timestamp", &format!("{text}T00:00:00Z")),
        Some("duration") => cel::from_text("duration", text),
        Some("byte") => cel::from_text("base64.decode", text),
        _ => None,
    };
    parsed.unwrap_or_else(|| text.into())
}
