//! What a comparison with the server's verdict cannot show: places, notes, and plain JSON schemas.

use serde_json::json;

use super::*;
use crate::manifest::File;

/// Each finding as `code path`, for a `spec` that is held to `schema`.
fn findings(schema: &Json, spec: &str) -> Vec<String> {
    let mut definitions = Definitions::default();
    definitions.add_json_schema(
        "a.io/v1",
        "Thing",
        json!({"type": "object", "properties": {"spec": schema}}),
    );
    let mut file = File::read("a.yaml".into(), format!("apiVersion: a.io/v1\nkind: Thing\nspec: {spec}\n"));
    assert_eq!(definitions.check(&mut file.manifests[0], Version::NEWEST), Lookup::Checked);
    let said = |found: &Diagnostic| format!("{} {}", found.code, found.path).trim().to_owned();
    file.manifests[0].diagnostics.iter().map(said).collect()
}

#[test]
fn json_schemas_are_followed() {
    let itself = json!({"$ref": "#/properties/spec"});
    let tree = json!({"type": "object", "additionalProperties": false, "properties": {"size": {"type": ["integer", "null"]}, "next": itself}});
    let either = json!({"oneOf": [{"type": "string"}, {"type": "integer"}]});
    let cases: [(&str, &Json, &str, &[&str]); 11] = [
        ("past 32 bits", &json!({"format": "int32"}), "3000000000", &["number-too-large spec"]),
        ("recursion", &tree, "{size: null, next: {next: {size: 1}}}", &[]),
        (
            "a type behind a reference",
            &tree,
            "{next: {next: {size: a}}}",
            &["wrong-type spec.next.next.size"],
        ),
        ("a field behind a reference", &tree, "{next: {other: 1}}", &["unknown-field spec.next.other"]),
        ("an unknown field is told once", &tree, "{size: 1, zzz: 1}", &["unknown-field spec.zzz"]),
        ("open by default", &json!({"type": "object"}), "{a: 1}", &[]),
        ("one of two types", &either, "1", &[]),
        ("neither type", &either, "true", &["schema-alternatives spec"]),
        ("another file", &json!({"$ref": "other.json"}), "1", &["schema-not-checked"]),
        ("a cycle", &json!({"anyOf": [itself, itself]}), "1", &["schema-not-checked"]),
        (
            "a default that holds itself",
            &json!({"default": {"a": null}, "properties": {"a": itself}}),
            "null",
            &[],
        ),
    ];
    for (name, schema, spec, expected) in cases {
        assert_eq!(findings(schema, spec), expected, "{name}");
    }
}

#[test]
fn only_a_rule_that_is_false_is_a_violation() {
    let cases: [(Json, &[&str]); 12] = [
        (json!({"rule": "self.name == 'b'", "fieldPath": ".name"}), &["cel-rule spec.name"]),
        (json!({"rule": "self.name.size() == 1 && size(self.name) == 1"}), &[]),
        (json!({"rule": "!self.name.matches('^\\\\w$')"}), &[]),
        (json!({"rule": "self != oldSelf"}), &[]),
        (json!({"rule": "self.name == 'oldSelf'"}), &["cel-rule spec"]),
        (json!({"rule": "oldSelf.hasValue()", "optionalOldSelf": true}), &["cel-rule spec"]),
        (json!({"rule": "self.unset == 1"}), &["cel-rule spec"]),
        (json!({"rule": "cel.bind(a, 1, a == 2)"}), &["cel-rule spec"]),
        (json!({"rule": "self.?name.orValue('') == ''"}), &["cel-rule spec"]),
        (json!({"rule": "self.?a.?b.orValue(1) == 1 && self[?'name'].hasValue()"}), &[]),
        (json!({"rule": "self.?a.b == optional.none()"}), &[]),
        (json!({"rule": "self.name == ( && '"}), &["cel-not-checked spec"]),
    ];
    for (rule, expected) in cases {
        assert_eq!(findings(&json!({"x-kubernetes-validations": [rule]}), "{name: é}"), expected, "{rule}");
    }
}

#[test]
fn a_rule_that_is_cut_short_is_not_checked() {
    let doubling = format!("[self.name]{}[0]", ".map(s, s + s)".repeat(40));
    let nested = format!("{}1{}", "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9].map(n, ".repeat(9), ")".repeat(9));
    for runaway in [&doubling, &nested, &format!("1{}", "+1".repeat(4000))] {
        let rules = json!([
            {"rule": format!("{runaway} == 0")},
            {"rule": "false", "messageExpression": runaway, "fieldPath": ".name"},
        ]);
        let found = findings(&json!({"x-kubernetes-validations": rules}), "{name: ab}");
        assert_eq!(found, ["cel-not-checked spec", "cel-rule spec.name"], "{runaway:.40}");
    }
}

#[test]
fn a_later_definition_replaces_an_earlier_one() {
    let mut definitions = Definitions::default();
    for version in ["v1", "v2"] {
        definitions.add_crd(&json!({"spec": {
            "group": "a.io", "scope": "Cluster", "names": {"kind": "Thing", "plural": "things"},
            "versions": [{"name": version, "served": true}],
        }}));
    }
    let crd = definitions.crd("a.io/v1", "Thing").unwrap();
    assert!(crd.version("a.io/v1").is_none() && crd.version("a.io/v2").is_some());
    assert!(definitions.knows("a.io/v1", "Thing") && !definitions.knows("a.io/v2", "Other"));
}

#[test]
fn defaults_within_defaults_stop_at_a_limit() {
    let nested = (0..5).fold(json!({"type": "object"}), |inner, _| {
        json!({"type": "object", "properties": {"a": {"type": "array", "default": vec![json!({}); 100], "items": inner}}})
    });
    assert_eq!(findings(&nested, "{}"), ["schema-not-checked kind"]);
}
