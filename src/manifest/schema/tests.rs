use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::*;
use crate::manifest::File;

fn checked(yaml: &str, minor: u32) -> (Manifest, Lookup) {
    let mut manifest = File::read("test.yaml".into(), format!("---\n{yaml}")).manifests.remove(0);
    let lookup = check(&mut manifest, Version { minor, patch: None });
    (manifest, lookup)
}

fn pod(spec: &str) -> Manifest {
    checked(&format!("{{apiVersion: v1, kind: Pod, spec: {spec}}}"), 34).0
}

fn advice(manifest: &Manifest) -> String {
    let lines = manifest.diagnostics.iter();
    lines.map(|found| format!("{}: {}", found.path, found.help.as_deref().unwrap_or("-"))).join("; ")
}

fn spec(manifest: &Manifest) -> Json {
    manifest.root.to_json()["spec"].take()
}

#[test]
fn a_stray_field_is_explained_and_put_right() {
    for (name, written, said, repaired) in [
        ("typo", "{hostnam: a}", "spec.hostnam: did you mean hostname?", json!({"hostname": "a"})),
        ("case", "{host_pid: true}", "spec.host_pid: did you mean hostPID?", json!({"hostPID": true})),
        (
            "one down",
            "{containers: [{limits: {cpu: 1}}]}",
            "spec.containers[0].limits: indent this under resources",
            json!({"containers": [{"resources": {"limits": {"cpu": 1}}}]}),
        ),
        (
            "into the last item",
            "{containers: [{name: a}, {name: b}], image: c}",
            "spec.image: indent this under containers",
            json!({"containers": [{"name": "a"}, {"name": "b", "image": "c"}]}),
        ),
        (
            "one up, with a typo inside",
            "{containers: [{name: a, volumes: [{nme: b}]}]}",
            "spec.containers[0].volumes: this belongs one level up, beside containers; \
             spec.containers[0].volumes[0].nme: did you mean name?",
            json!({"containers": [{"name": "a"}], "volumes": [{"name": "b"}]}),
        ),
        (
            "the handler that is written",
            "{containers: [{livenessProbe: {tcpSocket: null, port: 80}}]}",
            "spec.containers[0].livenessProbe.port: indent this under tcpSocket",
            json!({"containers": [{"livenessProbe": {"tcpSocket": {"port": 80}}}]}),
        ),
        (
            "keys beside their map",
            "{nodeSelector: null, disk: ssd, zone: a}",
            "spec.disk: indent this under nodeSelector; spec.zone: indent this under nodeSelector",
            json!({"nodeSelector": {"disk": "ssd", "zone": "a"}}),
        ),
        (
            "a field among keys",
            "{containers: [{resources: {limits: {requests: {cpu: 1}}}}]}",
            "spec.containers[0].resources.limits[requests]: this belongs one level up, beside limits",
            json!({"containers": [{"resources": {"limits": {}, "requests": {"cpu": 1}}}]}),
        ),
        (
            "set below too",
            "{containers: [{image: a}], image: b}",
            "spec.image: this belongs under containers, where image is already set",
            json!({"containers": [{"image": "a"}], "image": "b"}),
        ),
        (
            "nothing is displaced",
            "{hostname: a, hostnam: b}",
            "spec.hostnam: did you mean hostname?",
            json!({"hostname": "a", "hostnam": "b"}),
        ),
    ] {
        let manifest = pod(written);
        assert_eq!((advice(&manifest).as_str(), spec(&manifest)), (said, repaired), "{name}");
    }
}

#[test]
fn a_host_among_paths_shows_with_the_missing_http() {
    let yaml =
        "{apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {rules: [{host: a, paths: [{host: b}]}]}}";
    assert_eq!(
        advice(&checked(yaml, 34).0),
        "spec.rules[0].paths: indent this under http; \
         spec.rules[0].paths[0].host: this belongs one level up, in an item of rules of its own"
    );
}

#[test]
fn a_wrong_value_gets_its_remedy_and_is_hidden_from_rules() {
    for (written, path, help) in [
        ("{hostname: yes}", "spec.hostname", "quote it"),
        ("{priority: '1'}", "spec.priority", "remove the quotes"),
        ("{containers: {name: a}}", "spec.containers", "start each item"),
        ("{nodeSelector: [{a: b}]}", "spec.nodeSelector", "remove the \"- \""),
        ("{nodeSelector: {matchLabels: {a: b}}}", "spec.nodeSelector[matchLabels]", "this takes labels"),
        ("{overhead: {memory: 512MB}}", "spec.overhead[memory]", "did you mean 512Mi?"),
    ] {
        let manifest = pod(written);
        assert!(advice(&manifest).starts_with(&format!("{path}: {help}")), "{}", advice(&manifest));
        assert!(manifest.at().path(path).is_invalid(), "{written}");
    }
}

#[test]
fn a_secrets_values_are_not_quoted() {
    let yaml = "{apiVersion: v1, kind: Secret, data: {a: 'x-7431'}, stringData: {b: 7431}, immutable: x7431}";
    let (manifest, _) = checked(yaml, 34);
    assert_eq!(manifest.diagnostics.len(), 3);
    assert!(!format!("{:?}", manifest.diagnostics).contains("7431"));
}

#[test]
fn a_field_is_known_only_to_the_versions_that_have_it() {
    let yaml = "{apiVersion: v1, kind: Pod, spec: {hostnameOverride: a}}";
    assert_eq!(
        advice(&checked(yaml, 33).0),
        "spec.hostnameOverride: it needs Kubernetes 1.34, and this is 1.33"
    );
    for minor in [34, 99] {
        assert_eq!(advice(&checked(yaml, minor).0), "");
    }
}

#[test]
fn a_kind_that_is_not_served_names_what_to_write() {
    for (api_version, kind, minor, code, help) in [
        ("extensions/v1beta1", "Ingress", 34, "removed-api", "apiVersion: networking.k8s.io/v1"),
        ("autoscaling/v2beta2", "HorizontalPodAutoscaler", 34, "removed-api", "apiVersion: autoscaling/v2"),
        ("policy/v1beta1", "PodSecurityPolicy", 34, "removed-api", "Pod Security Admission"),
        ("flowcontrol.apiserver.k8s.io/v1beta3", "FlowSchema", 31, "deprecated-api", "k8s.io/v1"),
        ("flowcontrol.apiserver.k8s.io/v1beta3", "FlowSchema", 32, "removed-api", "k8s.io/v1"),
        ("resource.k8s.io/v1", "DeviceClass", 33, "unknown-api-version", "resource.k8s.io/v1beta2"),
        ("resource.k8s.io/v1beta1", "DeviceClass", 33, "api-off-by-default", "--runtime-config"),
        ("v1", "Endpoints", 33, "deprecated-api", "EndpointSlice"),
        ("v1", "Deployment", 34, "unknown-api-version", "apiVersion: apps/v1"),
        ("app/v1", "Deployment", 34, "unknown-api-version", "apiVersion: apps/v1"),
        ("networking.k8.io/v1", "Ingress", 34, "unknown-api-version", "networking.k8s.io/v1"),
        ("apps/v1", "deployment", 34, "unknown-kind", "did you mean Deployment?"),
        ("v1", "Secrets", 34, "unknown-kind", "did you mean Secret?"),
        ("null", "Job", 34, "missing-kind", "apiVersion: batch/v1"),
        ("1", "Pod", 34, "wrong-type", "apiVersion: v1"),
    ] {
        let (manifest, lookup) = checked(&format!("{{apiVersion: {api_version}, kind: {kind}}}"), minor);
        let codes = manifest.diagnostics.iter().map(|found| found.code.name()).collect_vec();
        assert_eq!((lookup, codes), (Lookup::Checked, vec![code]), "{api_version} {kind}");
        assert!(advice(&manifest).contains(help), "{api_version} {kind}: {}", advice(&manifest));
    }
}

#[test]
fn another_groups_kind_is_left_to_its_definition() {
    for (api_version, kind) in
        [("serving.knative.dev/v1", "Service"), ("scheduling.x-k8s.io/v1alpha1", "PodGroup")]
    {
        let (manifest, lookup) = checked(&format!("{{apiVersion: {api_version}, kind: {kind}}}"), 37);
        assert_eq!((lookup, manifest.diagnostics), (Lookup::Unknown, Vec::new()));
    }
}

#[test]
fn dropped_fields_do_not_crowd_out_an_error() {
    let manifest = pod(&format!("{{{}, last: 1}}", (0..1000).map(|n| format!("f{n}: null")).join(", ")));
    assert!(manifest.has_error() && manifest.diagnostics.len() < 500);
}
