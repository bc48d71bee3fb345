//! `x-kubernetes-validations`, as the API server runs them when an object is created.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, OnceLock},
};

use itertools::Itertools;
use kube::core::cel::cel::{ExecutionError, Value as Cel};
use serde_json::Value as Json;

use super::{
    constraints::{Constraints, Id},
    expression::{Expression, Unparsed},
};
use crate::manifest::{At, Checker, Node, Severity, Value};

const RESERVED: [&str; 21] = [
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

pub struct Rule {
    source: String,
    message: String,
    message_expression: String,
    field_path: String,
    optional_old_self: bool,
    /// Parsing is slow, and an object meets few of its definition's rules.
    program: OnceLock<Option<Expression>>,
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
        }
    }

    /// Whether it judges a change, and so says nothing of a new object.
    fn is_transition(&self) -> bool {
        let outside_quotes = self.source.split(['\'', '"']).step_by(2);
        let mut words =
            outside_quotes.flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_'));
        !self.optional_old_self && words.any(|word| word == "oldSelf")
    }

    /// Whether it reads this field of `self` in a way that fails on the server too, if the field is unset.
    fn plainly_reads(&self, key: &str) -> bool {
        self.source.contains(&format!("self.{key}"))
            && !self.source.contains(".?")
            && !key.contains("__")
            && !["metadata", "apiVersion", "kind"].contains(&key)
            && !RESERVED.contains(&key)
    }

    fn one_line(&self) -> String {
        self.source.split_whitespace().join(" ")
    }

    fn explain(&self, this: &Cel) -> String {
        match compile(&self.message_expression).map(|program| program.run(this)) {
            Some(Ok(Cel::String(message))) if !message.trim().is_empty() => message.to_string(),
            _ if !self.message.is_empty() => self.message.clone(),
            _ => format!("this breaks the rule {}", self.one_line()),
        }
    }
}

pub fn check(checker: &mut Checker, constraints: &Constraints, id: Id, node: &Node) {
    let (at, mut this) = (At::new(node), None);
    for rule in constraints[id].rules.iter().filter(|rule| at.is_set() && !rule.is_transition()) {
        let this = this.get_or_insert_with(|| convert(constraints, Some(id), node));
        let program = rule.program.get_or_init(|| compile(&rule.source));
        let why = match program.as_ref().map(|program| program.run(this)) {
            Some(Ok(Cel::Bool(true))) => continue,
            Some(Ok(Cel::Bool(false))) => {
                checker.error(at.path(&rule.field_path), "cel-rule", rule.explain(this));
                continue;
            }
            Some(Err(ExecutionError::NoSuchKey(key)))
                if rule.plainly_reads(&key) && !at.get(&key).is_set() =>
            {
                let message = format!("{}; the rule fails since {key} is not set", rule.explain(this));
                checker.error(at.path(&rule.field_path), "cel-rule", message);
                continue;
            }
            Some(Err(ExecutionError::NoSuchKey(key))) => format!("reads {key}, which is not set"),
            Some(Err(ExecutionError::UndeclaredReference(name))) => format!("uses {name}"),
            _ => "cannot be evaluated here".into(),
        };
        let message = format!("a rule was not checked, since it {why}: {}", rule.one_line());
        checker
            .report(Severity::Note, at, "cel-not-checked", message)
            .help("check against a cluster to have it run");
    }
}

/// Why the server would refuse to compile a rule on this schema, as far as that is plain.
pub fn mistake(source: &str, schema: At) -> Option<String> {
    let expression = match Expression::parse(source) {
        Ok(expression) => expression,
        Err(Unparsed::Syntax(why)) => return Some(format!("the rule is not valid CEL: {why}")),
        Err(Unparsed::Unsupported) => return None,
    };
    expression.fields.iter().find_map(|chain| {
        let mut at = schema;
        for name in
            chain.iter().take_while(|name| !["apiVersion", "kind", "metadata"].contains(&name.as_str()))
        {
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

fn compile(source: &str) -> Option<Expression> {
    Expression::parse(source).ok()
}

/// The schema decides a value's CEL type, and which keys are escaped.
fn convert(constraints: &Constraints, id: Option<Id>, node: &Node) -> Cel {
    let part = id.map(|id| &constraints[id]);
    let is = |name: &str| part.is_some_and(|part| part.types.iter().any(|own| own == name));
    match &node.value {
        Value::Null | Value::Invalid => Cel::Null,
        Value::Bool(value) => Cel::Bool(*value),
        Value::Int(value) if is("number") => Cel::Float(*value as f64),
        Value::Int(value) => Cel::Int(*value),
        Value::Float(value) if is("integer") => Cel::Int(*value as i64),
        Value::Float(value) => Cel::Float(*value),
        Value::Text(text) => formatted(part.and_then(|part| part.format.as_deref()), text.as_str().into()),
        Value::List(items) => {
            let id = part.and_then(|part| part.items);
            Cel::List(Arc::new(items.iter().map(|item| convert(constraints, id, item)).collect()))
        }
        Value::Map(entries) => {
            let mut fields = HashMap::with_capacity(entries.len());
            for entry in entries {
                let key = entry.key.as_str();
                let value = convert(constraints, part.and_then(|part| part.child(key)), &entry.value);
                if !part.is_some_and(|part| part.properties.contains_key(key)) {
                    fields.insert(key.to_owned(), value);
                } else if !matches!(value, Cel::Null) {
                    if RESERVED.contains(&key) {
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

fn formatted(format: Option<&str>, text: Cel) -> Cel {
    static TIME: LazyLock<Option<Expression>> = LazyLock::new(|| compile("timestamp(self)"));
    static DATE: LazyLock<Option<Expression>> = LazyLock::new(|| compile("timestamp(self + 'T00:00:00Z')"));
    static DURATION: LazyLock<Option<Expression>> = LazyLock::new(|| compile("duration(self)"));
    static BYTES: LazyLock<Option<Expression>> = LazyLock::new(|| compile("base64.decode(self)"));
    let parser = match format {
        Some("date-time") => &TIME,
        Some("date") => &DATE,
        Some("duration") => &DURATION,
        Some("byte") => &BYTES,
        _ => return text,
    };
    parser.as_ref().and_then(|parser| parser.run(&text).ok()).unwrap_or(text)
}
