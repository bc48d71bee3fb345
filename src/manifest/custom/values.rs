//! Holds a defaulted object to its schema's constraints.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde_json::Value as Json;

use super::{
    cel,
    constraints::{Constraints, Id, ListType, MAX_SCHEMA_DEPTH, Part, Size},
    definition::KIND,
    format,
};
use crate::{
    cel::{Budget, pattern},
    cluster::Behaviour,
    findings::Code,
    manifest::{At, Checker, Diagnostic, Node, Severity, Value, rules::labels_and_annotations},
};

/// Bounds `oneOf` and `anyOf` schemas that refer to each other. Real objects need thousands of steps.
const MAX_STEPS: usize = 2_000_000;

pub fn check(checker: &mut Checker, constraints: &Constraints, node: &Node) {
    let mut walk = Walk { constraints, steps: 0, depth: 0, budget: Budget::default() };
    walk.value(checker, Constraints::ROOT, node);
    if walk.steps > MAX_STEPS {
        let message = "the schema is too deep or has too many alternatives to be checked in full";
        checker.report(Severity::Note, At::new(node), Code::SchemaNotChecked, message);
    }
    if let Some(reference) = constraints.unresolved.first() {
        let message = format!("the schema refers to {reference}, which is not in its file");
        checker
            .report(Severity::Note, At::new(node), Code::SchemaNotChecked, message)
            .help("use a standalone schema");
    }
}

struct Walk<'a> {
    constraints: &'a Constraints,
    steps: usize,
    depth: usize,
    budget: Budget,
}

impl Walk<'_> {
    /// Says whether the value has the shape that CEL rules may take for granted.
    fn value(&mut self, checker: &mut Checker, id: Id, node: &Node) -> bool {
        self.steps = if self.depth > MAX_SCHEMA_DEPTH { MAX_STEPS + 1 } else { self.steps + 1 };
        let (part, at) = (&self.constraints[id], At::new(node));
        if self.steps > MAX_STEPS || at.is_invalid() {
            return false;
        }
        if part.nullable && !at.is_set() {
            return true;
        }
        if !part.types.is_empty() && !part.types.iter().any(|name| has_type(node, name)) {
            let wanted = part.types.iter().filter(|name| *name != "null").join(" or ");
            checker.field_error(
                at,
                Code::WrongType,
                format!("must be of type {wanted}, not {}", shown(node)),
            );
            return false;
        }
        self.depth += 1;
        let mut is_well_formed = enumeration(checker, part, node);
        is_well_formed &= match &node.value {
            Value::Text(text) => string(checker, part, at, text),
            Value::Int(value) => number(checker, part, at, *value as f64),
            Value::Float(value) => number(checker, part, at, *value),
            Value::List(items) => self.list(checker, part, at, items),
            Value::Map(_) => self.object(checker, part, node),
            Value::Null | Value::Bool(_) | Value::Invalid => true,
        };
        for id in &part.all_of {
            is_well_formed &= self.value(checker, *id, node);
        }
        if is_well_formed {
            self.alternatives(checker, part, node);
            cel::check(checker, self.constraints, id, node, &mut self.budget);
        }
        self.depth -= 1;
        is_well_formed
    }

    fn list(&mut self, checker: &mut Checker, part: &Part, at: At, items: &[Node]) -> bool {
        let mut is_well_formed = size(checker, at, part.item_count, items.len(), "item");
        if let Some(id) = part.items {
            for item in items {
                is_well_formed &= self.value(checker, id, item);
            }
        }
        duplicates(checker, &part.list_type, items);
        is_well_formed
    }

    fn object(&mut self, checker: &mut Checker, part: &Part, node: &Node) -> bool {
        let at = At::new(node);
        let mut is_well_formed = size(checker, at, part.property_count, node.entries().len(), "field");
        for key in part.required.iter().filter(|key| node.get(key).is_none()) {
            checker.field_error(at.get(key), Code::MissingField, "is required");
            is_well_formed = false;
        }
        for entry in node.entries() {
            let by_pattern = part.pattern_properties.iter();
            let by_pattern =
                by_pattern.filter(|(pattern, _)| pattern::matches(pattern, &entry.key) == Some(true));
            let named = part.properties.get(entry.key.as_str());
            let mut ids = named.into_iter().chain(by_pattern.map(|(_, id)| id)).peekable();
            let additional = part.additional.as_ref().filter(|_| ids.peek().is_none());
            if part.closed && ids.peek().is_none() {
                let message = format!("unknown field {:?}", entry.key);
                checker.key_error(At::new(&entry.value), Code::UnknownField, message);
            }
            for id in ids.chain(additional) {
                is_well_formed &= self.value(checker, *id, &entry.value);
            }
        }
        if part.embedded {
            embedded(checker, at);
        }
        is_well_formed
    }

    /// The first reason why the value does not fit a part.
    fn misfit(&mut self, checker: &Checker, id: Id, node: &Node) -> Option<Diagnostic> {
        let mut trial = Checker::new(node, checker.version);
        self.value(&mut trial, id, node);
        trial.finish().into_iter().find(|found| found.severity == Severity::Error)
    }

    fn alternatives(&mut self, checker: &mut Checker, part: &Part, node: &Node) {
        let at = At::new(node);
        for (ids, only_one) in [(&part.any_of, false), (&part.one_of, true)] {
            let misfits: Vec<_> = ids.iter().filter_map(|id| self.misfit(checker, *id, node)).collect();
            let fitting = ids.len() - misfits.len();
            if self.steps > MAX_STEPS {
                return;
            } else if fitting == 0 && !ids.is_empty() {
                let reasons = misfits.iter().map(|misfit| &misfit.message).unique().take(5).join("; or ");
                let message = format!("{} has none of the forms that the schema allows", shown(node));
                checker
                    .error(at, Code::SchemaAlternatives, message)
                    .help(format!("put one of these right: {reasons}"));
            } else if fitting > 1 && only_one {
                let message =
                    format!("{} has {fitting} of the schema's forms, and only one is allowed", shown(node));
                let error = checker.error(at, Code::SchemaAlternatives, message);
                let required = ids.iter().flat_map(|id| &self.constraints[*id].required);
                let rivals: Vec<_> = required.filter(|key| node.get(key).is_some()).unique().collect();
                if rivals.len() > 1 {
                    error.help(format!("keep one of {}", rivals.iter().join(", ")));
                }
            }
        }
        if part.not.is_some_and(|id| self.misfit(checker, id, node).is_none()) && self.steps <= MAX_STEPS {
            checker.error(
                at,
                Code::SchemaAlternatives,
                format!("{} has a form that the schema forbids", shown(node)),
            );
        }
        if let [Some(condition), then, otherwise] = part.condition
            && let Some(id) = if self.misfit(checker, condition, node).is_none() { then } else { otherwise }
        {
            self.value(checker, id, node);
        }
    }
}

fn has_type(node: &Node, name: &str) -> bool {
    match &node.value {
        Value::Null | Value::Invalid => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Int(_) => name == "integer" || name == "number",
        Value::Float(value) => name == "number" || (name == "integer" && value.fract() == 0.0),
        Value::Text(_) => name == "string",
        Value::List(_) => name == "array",
        Value::Map(_) => name == "object",
    }
}

fn shown(node: &Node) -> String {
    match &node.value {
        Value::List(_) => "this list".into(),
        Value::Map(_) => "this object".into(),
        Value::Text(text) => quoted(text),
        _ => node.to_json().to_string(),
    }
}

fn quoted(text: &str) -> String {
    text.char_indices()
        .nth(60)
        .map_or_else(|| format!("{text:?}"), |(end, _)| format!("{:?}...", &text[..end]))
}

fn enumeration(checker: &mut Checker, part: &Part, node: &Node) -> bool {
    let equals = |allowed: &Json| match &node.value {
        Value::Text(text) => allowed == text.as_str(),
        Value::Int(value) => allowed.as_f64() == Some(*value as f64),
        Value::Float(value) => allowed.as_f64() == Some(*value),
        _ => *allowed == node.to_json(),
    };
    if part.allowed.is_empty() || part.allowed.iter().any(equals) {
        return true;
    }
    let at = At::new(node);
    let words: Vec<_> = part.allowed.iter().filter_map(Json::as_str).collect();
    if at.text().is_some() && !words.is_empty() {
        checker.one_of_if_set(at, &words);
    } else {
        checker
            .field_error(at, Code::UnsupportedValue, format!("cannot be {}", shown(node)))
            .help(format!("use one of: {}", part.allowed.iter().join(", ")));
    }
    false
}

fn string(checker: &mut Checker, part: &Part, at: At, text: &str) -> bool {
    if let Some(pattern) = &part.pattern {
        match pattern::matches(pattern, text) {
            Some(true) => {}
            Some(false) => {
                checker.error(
                    at,
                    Code::PatternMismatch,
                    format!("{} does not match {pattern}", quoted(text)),
                );
            }
            None => {
                let message = format!("the pattern {pattern} cannot be checked offline");
                checker.report(Severity::Note, at, Code::SchemaNotChecked, message);
            }
        }
    }
    if let Some(name) = &part.format
        && format::accepts(name, text) == Some(false)
    {
        let error =
            checker.error(at, Code::InvalidFormat, format!("{} is not in the format {name}", quoted(text)));
        error.help = format::example(name).map(|example| format!("write it like {example}"));
        return false;
    }
    size(checker, at, part.length, text.chars().count(), "character")
}

fn number(checker: &mut Checker, part: &Part, at: At, value: f64) -> bool {
    for (bound, sign, words) in
        [(part.minimum, -1.0, ["at least", "more than"]), (part.maximum, 1.0, ["at most", "less than"])]
    {
        if let Some(bound) = bound
            && ((value - bound.value) * sign > 0.0 || (bound.exclusive && value == bound.value))
        {
            let words = words[usize::from(bound.exclusive)];
            checker.field_error(
                at,
                Code::OutOfRange,
                format!("is {value}, but must be {words} {}", bound.value),
            );
        }
    }
    let fits = match part.format.as_deref() {
        Some("int32") => (f64::from(i32::MIN)..=f64::from(i32::MAX)).contains(&value),
        Some("float") => value.abs() <= f64::from(f32::MAX),
        _ => true,
    };
    // Older servers store it, and the controller then fails to read it.
    if !fits {
        let severity =
            if checker.version.has(Behaviour::Int32Checked) { Severity::Error } else { Severity::Warning };
        checker.report(severity, at, Code::NumberTooLarge, format!("{value} does not fit in 32 bits"));
    }
    if let Some(factor) = part.multiple_of {
        let times = value / factor;
        let tolerance = if factor.fract() == 0.0 { 0.0 } else { 1e-9 * times.abs() };
        if (times - times.round()).abs() > tolerance {
            checker.field_error(
                at,
                Code::OutOfRange,
                format!("is {value}, but must be a multiple of {factor}"),
            );
        }
    }
    true
}

/// Says whether it is small enough for CEL rules, whose cost is bounded by these limits alone.
fn size(checker: &mut Checker, at: At, size: Size, count: usize, unit: &str) -> bool {
    let has = || format!("has {count} {unit}{}", if count == 1 { "" } else { "s" });
    if let Some(least) = size.least.filter(|least| (count as u64) < *least) {
        checker.field_error(at, Code::InvalidLength, format!("{}, but needs at least {least}", has()));
    }
    let exceeded = size.most.filter(|most| count as u64 > *most);
    if let Some(most) = exceeded {
        checker.field_error(at, Code::InvalidLength, format!("{}, but may have at most {most}", has()));
    }
    exceeded.is_none()
}

fn duplicates(checker: &mut Checker, list_type: &ListType, items: &[Node]) {
    let identity = |item: &Node| match list_type {
        ListType::Atomic => None,
        ListType::Set => (!At::new(item).is_invalid()).then(|| {
            let mut json = item.to_json();
            json.sort_all_objects();
            json.to_string()
        }),
        ListType::Map(keys) => {
            let fields =
                keys.iter().map(|key| Some(format!("{key} {}", At::new(item.get(key)?).node()?.to_json())));
            fields
                .collect::<Option<Vec<_>>>()
                .filter(|fields| !fields.is_empty())
                .map(|fields| fields.join(" and "))
        }
    };
    if items.len() < 2 {
        return;
    }
    let mut seen = FxHashMap::default();
    for (index, item) in items.iter().enumerate() {
        let Some(identity) = identity(item) else { continue };
        if let Some(first) = seen.get(&identity) {
            let what = if let ListType::Map(_) = list_type { identity } else { shown(item) };
            checker.error(
                At::new(item),
                Code::DuplicateValue,
                format!("{what} is already in the list, at index {first}"),
            );
        } else {
            seen.insert(identity, index);
        }
    }
}

fn embedded(checker: &mut Checker, at: At) {
    for key in ["apiVersion", "kind"] {
        if at.get(key).str().is_empty() {
            checker.error(at.get(key), Code::MissingField, format!("an embedded object needs {key}"));
        }
    }
    let (api_version, kind) = (at.get("apiVersion"), at.get("kind"));
    if api_version.str().matches('/').count() > 1 {
        checker.error(
            api_version,
            Code::InvalidFormat,
            format!("{} is not GROUP/VERSION", quoted(api_version.str())),
        );
    }
    checker.format(kind, KIND);
    labels_and_annotations(checker, at.get("metadata"));
}
