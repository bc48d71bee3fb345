//! Manifests at the edge of what the API server's decoder takes.

use crate::support::*;

pub fn cases() -> Vec<Verdict> {
    let of = |kind: &str, name, code, body: &str| {
        Verdict::new(name, code, &format!("{{apiVersion: v1, kind: {kind}, {body}}}"))
    };
    let config = |name, code, body| of("ConfigMap", name, code, body);
    let created = |name, code, time: &str| {
        of("ConfigMap", name, code, &format!("metadata: {{creationTimestamp: {time}}}"))
    };
    let secret = |name, code, value: &str| of("Secret", name, code, &format!("data: {{a: {value}}}"));
    let status = |name, code, status: &str| {
        of("Service", name, code, &format!("spec: {{ports: [{{port: 80}}]}}, status: {status}"))
    };
    let container = |name, code, fields: &str| {
        let body = format!("template: {{spec: {{containers: [{{name: a, image: a, {fields}}}]}}}}");
        of("PodTemplate", name, code, &body)
    };
    let cpu = |name, code, amount: &str| {
        container(name, code, &format!("resources: {{limits: {{cpu: {amount}}}}}"))
    };
    let property = |name, code, schema: &str| {
        let crd = format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, \
             metadata: {{name: things.example.com}}, spec: {{group: example.com, scope: Cluster, \
             names: {{plural: things, kind: Thing}}, versions: [{{name: v1, served: true, storage: true, \
             schema: {{openAPIV3Schema: {{type: object, properties: {{a: {schema}}}}}}}}}]}}}}"
        );
        Verdict::new(name, code, &crd)
    };
    vec![
        config("unknown field", "unknown-field", "other: {}"),
        config("unknown field that is null", "", "other: null"),
        config("status of a kind that has none", "unknown-field", "status: {}"),
        config("null in a map", "", "data: {a: null}"),
        config("number for a string", "wrong-type", "data: {a: 1}"),
        config("empty list for a map", "wrong-type", "data: []"),
        created("null time", "", "null"),
        created("time", "", "'2026-01-31T08:00:00.5+01:00'"),
        created("hour of one digit", "", "'2026-01-31T8:00:00Z'"),
        created("date alone", "invalid-time", "'2026-01-31'"),
        created("no such day", "invalid-time", "'2026-02-30T08:00:00Z'"),
        secret("base64 over two lines", "", r#""YW\nJj""#),
        secret("base64 with spare bits", "", "YR=="),
        secret("bytes as numbers", "", "[1, 2]"),
        secret("base64 without padding", "invalid-base64", "YQ"),
        secret("base64 with a space", "invalid-base64", "YW Jj"),
        status("status", "", "{loadBalancer: {}}"),
        status("unknown field in status", "unknown-field", "{other: 1}"),
        container("wrong case", "unknown-field", "Args: [a]"),
        container("null in a list", "", "args: [null]"),
        container("field one level too high", "unknown-field", "limits: {cpu: 1}"),
        container("string for a number", "wrong-type", "ports: [{containerPort: '80'}]"),
        container("beyond 32 bits", "number-too-large", "ports: [{containerPort: 3000000000}]"),
        cpu("number as a quantity", "", "0.5"),
        cpu("spaces around a quantity", "", "' 1 '"),
        cpu("empty quantity", "invalid-quantity", "''"),
        cpu("unknown suffix", "invalid-quantity", "1K"),
        property("unknown keyword", "unknown-field", "{type: string, other: 1}"),
        property("unknown keyword under items", "", "{type: array, items: {type: string, other: 1}}"),
        property(
            "wrong type under items",
            "wrong-type",
            "{type: array, items: {type: string, maxLength: a}}",
        ),
        of("Configmap", "misspelt kind", "unknown-kind", "data: {}"),
        of("Deployment", "wrong group", "unknown-api-version", "spec: {}"),
        Verdict::new("removed version", "removed-api", "{apiVersion: batch/v1beta1, kind: CronJob}"),
    ]
}
