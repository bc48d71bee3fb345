//! What the API server demands of the schema inside a CustomResourceDefinition.

use super::{cel, constraints::Constraints, values};
use crate::{
    cel::pattern,
    findings::Code,
    manifest::{At, Checker, Severity, Value},
};

const CODE: Code = Code::InvalidSchema;
const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const EMBEDDED: &str = "x-kubernetes-embedded-resource";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const LIST_TYPE: &str = "x-kubernetes-list-type";
const MAP_KEYS: &str = "x-kubernetes-list-map-keys";
const MAP_TYPE: &str = "x-kubernetes-map-type";
const RULES: &str = "x-kubernetes-validations";

pub fn check(checker: &mut Checker, root: At) {
    if !matches!(root.get("type").str(), "" | "object") {
        checker.error(root.get("type"), CODE, "the type at a schema's root must be object");
    }
    for key in ["additionalProperties", "nullable"] {
        if is_used(root.get(key)) {
            checker.key_error(root.get(key), CODE, format!("{key} cannot be used at a schema's root"));
        }
    }
    let metadata = root.path("properties.metadata");
    let keywords = metadata.entries().filter(|(key, _)| !matches!(*key, "type" | "properties" | "example"));
    let fields =
        metadata.get("properties").entries().filter(|(key, _)| !matches!(*key, "name" | "generateName"));
    if keywords.chain(fields).any(|(_, at)| is_used(at)) {
        checker.error(metadata, CODE, "the schema of metadata may only restrict name and generateName");
    }
    resource_fields(checker, root);
    structure(checker, root);
}

/// Whether it differs from what the server holds for a keyword that is left out.
fn is_used(at: At) -> bool {
    at.node().is_some_and(|node| match &node.value {
        Value::Bool(value) => *value,
        Value::Text(text) => !text.is_empty(),
        Value::List(items) => !items.is_empty(),
        _ => true,
    })
}

fn resource_fields(checker: &mut Checker, schema: At) {
    for (key, wanted) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        let field = schema.get("properties").get(key);
        if field.is_set() && field.get("type").str() != wanted {
            checker.error(field.get("type"), CODE, format!("{key} must have type {wanted}"));
        }
    }
}

fn structure(checker: &mut Checker, schema: At) {
    let (kind, items) = (schema.get("type"), schema.get("items"));
    let (properties, additional) = (schema.get("properties"), schema.get("additionalProperties"));
    let has = |key| is_used(schema.get(key));
    checker.one_of(kind, &["array", "boolean", "integer", "number", "object", "string"]);
    if kind.str().is_empty() && !has(INT_OR_STRING) && !has(PRESERVE) {
        checker
            .error(kind, CODE, "this needs a type")
            .help(format!("to allow anything, set {PRESERVE}: true"));
    }
    if items.items().len() > 0 || (kind.str() == "array" && !items.is_set()) {
        checker.error(items, CODE, "an array needs one schema for its items");
    }
    if properties.entries().len() > 0 && additional.is_set() && additional.bool() != Some(true) {
        checker.key_error(additional, CODE, "additionalProperties and properties cannot be used together");
    }
    if schema.get(PRESERVE).bool() == Some(false) {
        checker.error(schema.get(PRESERVE), CODE, format!("{PRESERVE} must be true or left out"));
    }
    if has(INT_OR_STRING) && (has(PRESERVE) || has(EMBEDDED)) {
        checker.key_error(schema.get(INT_OR_STRING), CODE, "an integer or string cannot hold fields");
    }
    if has(EMBEDDED) {
        resource_fields(checker, schema);
        if kind.str() != "object" || (!has(PRESERVE) && properties.entries().len() == 0) {
            checker.error(
                kind,
                CODE,
                format!("an embedded resource needs type object, and properties or {PRESERVE}"),
            );
        }
    }
    keywords(checker, schema);
    list_and_map_types(checker, schema);
    rules(checker, schema);
    default(checker, schema);
    alternatives(checker, schema);
    let single = [items, additional]
        .into_iter()
        .filter(|at| at.node().is_some_and(|node| matches!(node.value, Value::Map(_))));
    for child in properties.entries().map(|(_, child)| child).chain(single) {
        structure(checker, child);
    }
}

fn keywords(checker: &mut Checker, schema: At) {
    for (key, at) in schema.entries() {
        let is_unsupported = match key {
            "$ref" | "$schema" | "id" | "additionalItems" | "dependencies" | "uniqueItems" => is_used(at),
            "definitions" | "patternProperties" => at.entries().len() > 0,
            _ => false,
        };
        if is_unsupported {
            let error = checker.key_error(at, CODE, format!("{key} is not supported in a definition"));
            error.help = (key == "uniqueItems").then(|| format!("use {LIST_TYPE}: set"));
        }
    }
    let at = schema.get("pattern");
    if let Some(why) = at.text().and_then(pattern::mistake) {
        checker.error(at, CODE, format!("this is not a regular expression that Go accepts: {why}"));
    }
}

fn alternatives(checker: &mut Checker, schema: At) {
    let types = schema.get("anyOf").items().map(|branch| branch.get("type").str());
    let is_int_or_string = types.eq(["integer", "string"]);
    let lists = ["allOf", "oneOf", "anyOf"].into_iter().filter(|key| *key != "anyOf" || !is_int_or_string);
    let not = Some(schema.get("not")).filter(|not| not.is_set());
    for branch in lists.flat_map(|key| schema.get(key).items()).chain(not) {
        alternative(checker, branch);
    }
}

fn alternative(checker: &mut Checker, branch: At) {
    for (key, at) in branch.entries() {
        let is_structure =
            matches!(key, "type" | "default" | "title" | "description" | "nullable" | "additionalProperties");
        if (is_structure || key.starts_with("x-kubernetes-")) && is_used(at) {
            checker.key_error(at, CODE, format!("{key} cannot be used inside allOf, anyOf, oneOf or not"));
        }
    }
    keywords(checker, branch);
    alternatives(checker, branch);
    for (_, child) in branch.get("properties").entries() {
        alternative(checker, child);
    }
    if branch.get("items").is_set() {
        alternative(checker, branch.get("items"));
    }
}

fn list_and_map_types(checker: &mut Checker, schema: At) {
    let (list_type, keys, items) = (schema.get(LIST_TYPE), schema.get(MAP_KEYS), schema.get("items"));
    checker.one_of(list_type, &["atomic", "set", "map"]);
    checker.one_of(schema.get(MAP_TYPE), &["atomic", "granular"]);
    for (key, wanted) in [(LIST_TYPE, "array"), (MAP_TYPE, "object")] {
        if schema.get(key).is_set() && schema.get("type").str() != wanted {
            checker.error(schema.get("type"), CODE, format!("{key} needs type {wanted}"));
        }
    }
    if (list_type.str() == "map") != is_used(keys) {
        checker.error(keys, CODE, format!("{MAP_KEYS} and {LIST_TYPE}: map need each other"));
    }
    if matches!(list_type.str(), "set" | "map") && is_used(items.get("nullable")) {
        checker.error(items.get("nullable"), CODE, "the items of a set or map cannot be nullable");
    }
    if list_type.str() == "set"
        && items.get("type").str() == "object"
        && items.get(MAP_TYPE).str() != "atomic"
    {
        checker.error(items.get(MAP_TYPE), CODE, format!("the objects in a set need {MAP_TYPE}: atomic"));
    }
    for key in keys.items() {
        let field = items.get("properties").get(key.str());
        let is_required = items.get("required").items().any(|name| name.str() == key.str());
        if !field.is_set() || matches!(field.get("type").str(), "array" | "object") {
            checker.error(key, CODE, format!("the key {:?} is not a scalar field of the items", key.str()));
        } else if is_used(field.get("nullable")) || !(is_required || field.get("default").is_set()) {
            checker.error(
                field,
                CODE,
                format!("the key {:?} must be required or have a default, and not be nullable", key.str()),
            );
        }
    }
}

fn rules(checker: &mut Checker, schema: At) {
    for rule in schema.get(RULES).items() {
        if rule.get("rule").str().trim().is_empty() {
            checker.error(rule.get("rule"), Code::MissingField, "rule is required");
        }
        if let Some(why) = cel::mistake(rule.get("rule").str().trim(), schema) {
            checker.error(rule.get("rule"), CODE, why);
        }
        if rule.get("message").str().trim().contains(['\n', '\r']) {
            checker.error(rule.get("message"), CODE, "a rule's message must be one line");
        }
        let reasons =
            ["FieldValueInvalid", "FieldValueForbidden", "FieldValueRequired", "FieldValueDuplicate"];
        checker.one_of(rule.get("reason"), &reasons);
    }
}

fn default(checker: &mut Checker, schema: At) {
    let (Some(whole), Some(default)) = (schema.node(), schema.get("default").node()) else { return };
    let mut trial = Checker::new(default, checker.version);
    values::check(&mut trial, &Constraints::new(&whole.to_json()), default);
    // Rules are written for defaulted values, and a default's own fields are not.
    let found = trial
        .finish()
        .into_iter()
        .find(|found| found.severity == Severity::Error && found.code != Code::CelRule);
    if let Some(found) = found {
        checker.error(
            schema.get("default"),
            CODE,
            format!("the default breaks its own schema: {}", found.message),
        );
    }
}
