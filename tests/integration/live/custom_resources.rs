//! Custom resources and their definitions get the same verdict offline as from the server.

use serde_json::{Value, json};

use crate::support::*;

const DEFINITION: &str = include_str!("kilns.yaml");

/// The name, the error's code, and the spec.
const SPECS: &[(&str, &str, &str)] = &[
    ("nothing set", "", "{}"),
    ("unknown field", "unknown-field", "{fule: gas}"),
    ("unknown field that is null", "", "{fule: null}"),
    ("preserved field", "", "{extra: {any: [{thing: 1}]}}"),
    ("unknown field within a preserved one", "unknown-field", "{extra: {known: {other: 1}}}"),
    ("preserved items", "", "{loose: [{any: 1}]}"),
    ("wrong type", "wrong-type", "{heat: hot}"),
    ("fraction for an integer", "wrong-type", "{heat: 1.5}"),
    ("whole float for an integer", "", "{heat: 20.0}"),
    ("integer for a number", "", "{ratio: 1}"),
    ("integer or string", "", "{share: 10%}"),
    ("neither integer nor string", "wrong-type", "{share: true}"),
    ("wrong type in a map", "wrong-type", "{notes: {a: 1}}"),
    ("null field", "", "{heat: null, notes: {a: null}}"),
    ("null item", "wrong-type", "{glazes: [null]}"),
    ("missing", "missing-field", "{shelves: [{level: 1}]}"),
    ("null is missing", "missing-field", "{shelves: [{name: null}]}"),
    ("required with a default", "", "{shelves: [{name: a}]}"),
    ("null gets the default", "", "{shelves: [{name: a, level: null}]}"),
    ("enum", "unsupported-value", "{fuel: Gas}"),
    ("empty enum", "unsupported-value", "{fuel: ''}"),
    ("pattern", "pattern-mismatch", "{code: ab}"),
    ("pattern with other digits", "pattern-mismatch", "{code: k-١}"),
    ("at the bounds", "", "{heat: 1300, ratio: 0.1, code: k-1}"),
    ("above the maximum", "out-of-range", "{heat: 1310}"),
    ("at an exclusive minimum", "out-of-range", "{ratio: 0}"),
    ("not a multiple", "out-of-range", "{heat: 15}"),
    ("length in characters", "", "{title: ééé}"),
    ("too long", "invalid-length", "{title: abcd}"),
    ("too short", "invalid-length", "{title: ''}"),
    ("too many items", "invalid-length", "{glazes: [a, b, c, d]}"),
    ("too many fields", "invalid-length", "{notes: {a: x, b: x, c: x}}"),
    ("repeat in a set", "duplicate-value", "{glazes: [a, a]}"),
    ("repeat of a defaulted key", "duplicate-value", "{shelves: [{name: a}, {name: a, level: 0}]}"),
    ("keys that differ in part", "", "{shelves: [{name: a}, {name: a, level: 1}]}"),
    ("one of", "", "{door: {left: true}}"),
    ("none of one of", "schema-alternatives", "{door: {}}"),
    ("two of one of", "schema-alternatives", "{door: {left: true, right: true}}"),
    ("any of", "", "{address: '::1'}"),
    ("none of any of", "schema-alternatives", "{address: here}"),
    ("not", "schema-alternatives", "{owner: root}"),
    ("all of", "invalid-length", "{owner: a}"),
    ("embedded", "", "{job: {apiVersion: v1, kind: Pod, spec: {a: 1}}}"),
    ("embedded without a kind", "missing-field", "{job: {apiVersion: v1}}"),
    ("embedded metadata", "unknown-field", "{job: {apiVersion: v1, kind: Pod, metadata: {nmae: a}}}"),
    ("embedded label", "invalid-label", "{job: {apiVersion: v1, kind: Pod, metadata: {labels: {a: b c}}}}"),
    ("rule on a default", "cel-rule", "{range: {low: 11}}"),
    ("rule that holds", "", "{range: {low: 10}}"),
    ("rule on an escaped name", "cel-rule", "{range: {low: 1, step-size: 0}}"),
    ("rule on a reserved word", "cel-rule", "{range: {low: 1, namespace: system}}"),
    ("rule on an optional field", "cel-rule", "{range: {low: 1, unit: F}}"),
    ("rule on a duration", "cel-rule", "{soak: 25h}"),
    ("duration within its rule", "", "{soak: 90m}"),
    ("rule on a number written whole", "cel-rule", "{ratio: 4}"),
    ("transition rule", "", "{serial: a}"),
];

/// A format, a string in it, and one that is not.
const FORMATS: &[(&str, &str, &str)] = &[
    ("date", "2024-02-29", "2026-02-29"),
    ("date-time", "2026-01-31t08:00:00.5+01:00", "2026-01-31T08:00:00"),
    ("duration", "3 days", "30"),
    ("duration", "1h30m", "soon"),
    ("byte", "YQ==", "YQ"),
    ("ipv4", "010.0.0.1", "10.0.0.256"),
    ("ipv6", "::ffff:1.2.3.4", "1.2.3.4"),
    ("cidr", "10.0.0.1/8", "10.0.0.0/33"),
    ("mac", "00-1a-2B-3c-4d-5e", "00:1a:2b"),
    ("hostname", "a-b.example.com", "a_b.example.com"),
    ("uri", "/path", "example.com/path"),
    ("email", "A <a@example.com>", "a.example.com"),
    ("uuid", "123e4567e89b12d3a456426614174000", "123e4567"),
    ("uuid4", "123e4567-e89b-42d3-a456-426614174000", "123e4567-e89b-12d3-a456-426614174000"),
    ("hexcolor", "#fA0", "#fa"),
    ("rgbcolor", "rgb(0, 10, 255)", "rgb(0,0,256)"),
    ("isbn", "0-306-40615-2", "0-306-40615-3"),
    ("creditcard", "4111 1111 1111 1111", "4111 1111 1111 1112"),
];

/// The name, the error's code, and the schema of a field.
const SCHEMAS: &[(&str, &str, &str)] = &[
    ("plain", "", "{type: string, default: a, pattern: '^[\\w-.]{1,3}$'}"),
    ("no type", "invalid-schema", "{description: a}"),
    ("unknown type", "unsupported-value", "{type: text}"),
    ("no items", "invalid-schema", "{type: array}"),
    ("unique items", "invalid-schema", "{type: array, items: {type: string}, uniqueItems: true}"),
    (
        "closed",
        "invalid-schema",
        "{type: object, properties: {a: {type: string}}, additionalProperties: false}",
    ),
    ("reference", "invalid-schema", "{type: object, $ref: '#/a'}"),
    ("look-ahead", "invalid-schema", "{type: string, pattern: '(?!a)'}"),
    ("bad default", "invalid-schema", "{type: integer, minimum: 1, default: 0}"),
    ("type in an alternative", "invalid-schema", "{type: string, oneOf: [{type: string}]}"),
    (
        "map without keys",
        "invalid-schema",
        "{type: array, items: {type: object}, x-kubernetes-list-type: map}",
    ),
    ("set of objects", "invalid-schema", "{type: array, items: {type: object}, x-kubernetes-list-type: set}"),
    ("empty embedded", "invalid-schema", "{type: object, x-kubernetes-embedded-resource: true}"),
    (
        "rule that does not parse",
        "invalid-schema",
        "{type: string, x-kubernetes-validations: [{rule: 'self = 1'}]}",
    ),
    (
        "rule on no field",
        "invalid-schema",
        "{type: object, properties: {a: {type: integer}}, x-kubernetes-validations: [{rule: 'self.b > 1'}]}",
    ),
];

/// The name, the error's code, and what to merge into a valid definition.
const CHANGES: &[(&str, &str, &str)] = &[
    ("name", "invalid-definition", "metadata: {name: pot.example.com}"),
    ("group", "invalid-definition", "{metadata: {name: pots.example}, spec: {group: example}}"),
    ("protected group", "invalid-definition", "{metadata: {name: pots.a.k8s.io}, spec: {group: a.k8s.io}}"),
    ("scope", "unsupported-value", "spec: {scope: namespaced}"),
    ("short name", "invalid-name", "spec: {names: {shortNames: [P]}}"),
    ("no versions", "invalid-definition", "spec: {versions: []}"),
    ("no schema", "missing-field", "spec: {versions: [{name: v1, served: true, storage: true}]}"),
    ("unknown fields kept", "invalid-definition", "spec: {preserveUnknownFields: true}"),
    ("no webhook", "invalid-definition", "spec: {conversion: {strategy: Webhook}}"),
];

fn yaml(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap()
}

fn definition() -> Value {
    let mut definition = yaml(DEFINITION);
    let spec = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
    for (format, ..) in FORMATS {
        definition.pointer_mut(spec).unwrap()[format] = json!({"type": "string", "format": format});
    }
    definition
}

fn pots(field: &str) -> Value {
    let schema = json!({"type": "object", "properties": {"spec": yaml(field)}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "pots.example.com"},
        "spec": {
            "group": "example.com", "scope": "Cluster", "names": {"kind": "Pot", "plural": "pots"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

fn cases() -> Vec<Verdict> {
    let kiln = |name: &str, code, version: &str, body: &str| {
        Verdict::new(name, code, &format!("{{apiVersion: example.com/{version}, kind: Kiln, {body}}}"))
    };
    let mut cases = vec![
        kiln("deprecated version", "", "v1beta1", "spec: {}"),
        kiln("version that is not served", "unserved-version", "v1alpha1", "spec: {}"),
        kiln("no spec", "missing-field", "v1", "metadata: {}"),
        kiln(
            "name that the schema limits",
            "invalid-length",
            "v1",
            "metadata: {name: much-too-long}, spec: {}",
        ),
        kiln("status is dropped", "", "v1", "spec: {}, status: {phase: 1}"),
        kiln("unknown field in status", "unknown-field", "v1", "spec: {}, status: {other: 1}"),
    ];
    cases.extend(SPECS.iter().map(|(name, code, spec)| kiln(name, *code, "v1", &format!("spec: {spec}"))));
    for (format, good, bad) in FORMATS {
        for (text, code) in [(good, ""), (bad, "invalid-format")] {
            cases.push(kiln(
                &format!("{format} {text}"),
                code,
                "v1",
                &format!("spec: {{{format}: '{text}'}}"),
            ));
        }
    }
    cases
        .extend(SCHEMAS.iter().map(|(name, code, field)| Verdict::new(name, code, &pots(field).to_string())));
    cases.extend(CHANGES.iter().map(|(name, code, change)| {
        let mut definition = pots("{type: string}");
        json_patch::merge(&mut definition, &yaml(change));
        Verdict::new(name, code, &definition.to_string())
    }));
    cases.push(Verdict::new("the definition itself", "", &definition().to_string()));
    cases
}

#[test]
fn each_mistake_is_found_offline() {
    assert_offline_verdicts(&Sandbox::offline(), "", &cases());
}

#[test]
fn the_server_agrees() {
    let Some(lab) = Lab::start() else { return };
    let admin = lab.user(User::Admin);
    admin.write("kilns.json", definition().to_string());
    admin.shell("kubectl apply -f kilns.json").exits(0);
    wait_for("kilns to be served", || {
        let run = admin.shell("kubectl get kilns.v1.example.com,kilns.v1beta1.example.com");
        run.stderr.contains("No resources").then_some(()).ok_or(run.stderr)
    });
    assert_server_verdicts(&lab, &cases());
}
