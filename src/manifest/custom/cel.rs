//! `x-kubernetes-validations`, as the API server runs them when an object is created.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, OnceLock},
};

use itertools::Itertools;
use kube::core::cel::{
    KubeCelExt,
    cel::{Context, ExecutionError, Program, Value as Cel, extractors::This, objects::OptionalValue},
};
use serde_json::Value as Json;

use super::{
    constraints::{Constraints, Id},
    pattern,
};
use crate::manifest::{At, Checker, Node, Severity, Value};

/// The library recurses over an expression, so a huge one could exhaust the stack.
const LONGEST: usize = 8192;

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
    program: OnceLock<Option<Program>>,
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

    fn one_line(&self) -> String {
        self.source.split_whitespace().join(" ")
    }

    fn explain(&self, this: &Cel) -> String {
        match compile(&self.message_expression).map(|program| execute(&program, this)) {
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
        let why = match program.as_ref().map(|program| execute(program, this)) {
            Some(Ok(Cel::Bool(true))) => continue,
            Some(Ok(Cel::Bool(false))) => {
                checker.error(at.path(&rule.field_path), "cel-rule", rule.explain(this));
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

fn compile(source: &str) -> Option<Program> {
    (1..=LONGEST).contains(&source.len()).then(|| Program::compile(source).ok()).flatten()
}

thread_local! {
    static FUNCTIONS: Context<'static> = {
        let mut context = Context::default().with_all();
        context.add_function("matches", matches);
        context.add_function("size", size);
        context
    };
}

/// The library's own compiles the pattern on each call, and not as Go does.
fn matches(This(text): This<Arc<String>>, pattern: Arc<String>) -> Result<bool, ExecutionError> {
    pattern::matches(&pattern, &text).ok_or(ExecutionError::NoSuchOverload)
}

/// The library's own counts a string's bytes.
fn size(This(this): This<Cel>) -> Result<i64, ExecutionError> {
    let size = match this {
        Cel::String(text) => text.chars().count(),
        Cel::Bytes(bytes) => bytes.len(),
        Cel::List(items) => items.len(),
        Cel::Map(map) => map.map.len(),
        _ => return Err(ExecutionError::NoSuchOverload),
    };
    Ok(size as i64)
}

fn execute(program: &Program, this: &Cel) -> Result<Cel, ExecutionError> {
    FUNCTIONS.with(|functions| {
        let mut scope = functions.new_inner_scope();
        scope.add_variable_from_value("self", this.clone());
        scope.add_variable_from_value("oldSelf", Cel::Opaque(Arc::new(OptionalValue::none())));
        program.execute(&scope)
    })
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
    static TIME: LazyLock<Option<Program>> = LazyLock::new(|| compile("timestamp(self)"));
    static DATE: LazyLock<Option<Program>> = LazyLock::new(|| compile("timestamp(self + 'T00:00:00Z')"));
    static DURATION: LazyLock<Option<Program>> = LazyLock::new(|| compile("duration(self)"));
    static BYTES: LazyLock<Option<Program>> = LazyLock::new(|| compile("base64.decode(self)"));
    let parser = match format {
        Some("date-time") => &TIME,
        Some("date") => &DATE,
        Some("duration") => &DURATION,
        Some("byte") => &BYTES,
        _ => return text,
    };
    parser.as_ref().and_then(|parser| execute(parser, &text).ok()).unwrap_or(text)
}
