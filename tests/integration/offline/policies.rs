//! ValidatingAdmissionPolicies, from a snapshot and from the input.

use serde_json::{Value, json};

use crate::support::*;

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const CEILING: &str = "object.spec.replicas <= int(params.data.most)";

/// A policy `rule` on these resources, and its binding. `spec` and `bound` are patches of the two.
fn policy(resources: &str, expression: &str, spec: Value, bound: Value) -> Vec<Object> {
    let resources: Vec<_> = resources.split(',').collect();
    let rule =
        json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": resources});
    vec![
        object(ADMISSION, "ValidatingAdmissionPolicy", "rule")
            .spec(json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]}))
            .spec(spec),
        object(ADMISSION, "ValidatingAdmissionPolicyBinding", "bound")
            .spec(json!({"policyName": "rule", "validationActions": ["Deny"]}))
            .spec(bound),
    ]
}

fn plain(resources: &str, expression: &str) -> Vec<Object> {
    policy(resources, expression, json!({}), json!({}))
}

fn with_params(expression: &str, reference: Value) -> Vec<Object> {
    let kind = json!({"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}});
    policy("deployments", expression, kind, json!({"paramRef": reference}))
}

fn config_map(name: &str, data: Value) -> Object {
    object("v1", "ConfigMap", name).namespace("default").with(json!({"data": data}))
}

fn sandbox(cluster: Vec<Object>, input: Vec<Object>) -> Sandbox {
    let sandbox = Sandbox::offline();
    let surroundings = [node("n1"), node("n2"), namespace("default").label("env", "prod")];
    sandbox.write("cluster.json", list(surroundings.into_iter().chain(cluster)).to_string());
    sandbox.write("app.yaml", documents(input));
    sandbox
}

/// Where the input is refused, or else `warned`, `not checked` or `passes`.
fn outcome(run: &Run) -> String {
    let report = run.json();
    let has = |list: &str, code: &str| items(&report[list]).iter().any(|found| found["code"] == code);
    match items(&report["diagnostics"]).iter().find(|found| found["severity"] == "error") {
        Some(found) => {
            assert_eq!(found["refusal"]["checks"], json!(["rule"]), "{run}");
            text(&found["refusal"]["at"]).into()
        }
        None if has("diagnostics", "admission-warning") => "warned".into(),
        None if has("notChecked", "admission-policy") => "not checked".into(),
        None => "passes".into(),
    }
}

fn check(cluster: Vec<Object>, input: Vec<Object>) -> String {
    outcome(&sandbox(cluster, input).placement("check-manifest app.yaml --snapshot cluster.json -o json"))
}

#[test]
fn each_level_is_judged_as_the_server_would_store_it() {
    let web = deployment("web", 2)
        .cpu("0.5")
        .container(json!({"tty": false, "image": "app", "ports": [{"containerPort": 80}]}));
    for (resources, expression, want) in [
        ("deployments", "object.spec.replicas < 2", "object"),
        ("replicasets", "!('pod-template-hash' in object.metadata.labels)", "controller"),
        ("pods", "object.spec.containers.all(c, c.imagePullPolicy != 'Always')", "pod"),
        ("pods/exec", "false", "passes"),
        ("deployments", "object.spec.strategy.rollingUpdate.maxSurge == '25%'", "passes"),
        ("deployments", "!has(object.spec.template.spec.tolerations)", "passes"),
        ("pods", "size(object.spec.tolerations) == 2 && size(object.spec.volumes) == 1", "passes"),
        (
            "pods",
            "object.spec.containers.all(c, !has(c.tty) && c.resources.requests.cpu == '500m')",
            "passes",
        ),
        ("pods", "object.spec.containers[0].ports[0].protocol == 'TCP'", "passes"),
        (
            "pods",
            "object.spec.terminationGracePeriodSeconds >= 0 && has(object.spec.securityContext)",
            "passes",
        ),
        ("pods", "object.metadata.annotations.owner != ''", "pod"),
        ("pods", "namespaceObject.metadata.labels.env != 'prod'", "pod"),
        (
            "pods",
            "cel.bind(all, object.spec.containers, all.all(i, c, type(c.name) == string && i == 0))",
            "passes",
        ),
        ("pods", "request.userInfo.username == 'ci'", "not checked"),
        ("pods", "object.metadata.name.startsWith('web')", "not checked"),
        ("deployments", "authorizer.group('').resource('pods').check('get').allowed()", "not checked"),
        ("deployments", "request.userInfo.username == 'ci' || object.spec.replicas == 2", "passes"),
    ] {
        assert_eq!(check(plain(resources, expression), vec![web.clone()]), want, "{expression}");
    }
}

#[test]
fn failures_conditions_and_actions_decide_what_a_validation_does() {
    let (errs, none) = ("object.spec.absent == 1", json!({}));
    let when = |expressions: &[&str]| {
        let conditions = expressions
            .iter()
            .enumerate()
            .map(|(at, one)| json!({"name": format!("c{at}"), "expression": one}));
        json!({"matchConditions": conditions.collect::<Vec<_>>()})
    };
    let (ignore, warn) = (json!({"failurePolicy": "Ignore"}), json!({"validationActions": ["Warn"]}));
    let within = |env: &str| json!({"matchResources": {"namespaceSelector": {"matchLabels": {"env": env}}}});
    let variables =
        json!({"variables": [{"name": "bad", "expression": errs}, {"name": "good", "expression": "true"}]});
    let annotated = json!({"auditAnnotations": [{"key": "a", "valueExpression": "object.absent"}]});
    for (expression, spec, bound, want) in [
        (errs, &none, &none, "object"),
        (errs, &ignore, &none, "passes"),
        ("false", &ignore, &none, "object"),
        ("false", &none, &warn, "warned"),
        ("false", &when(&[errs, "false"]), &none, "passes"),
        ("true", &when(&[errs]), &none, "object"),
        ("false", &when(&["request.userInfo.username != 'ci'"]), &none, "not checked"),
        ("true", &when(&["request.userInfo.username != 'ci'"]), &none, "passes"),
        ("false", &none, &within("dev"), "passes"),
        ("false", &none, &within("prod"), "object"),
        ("variables.good", &variables, &none, "passes"),
        ("variables.bad", &variables, &none, "object"),
        ("true", &annotated, &warn, "object"),
    ] {
        let cluster = policy("deployments", expression, spec.clone(), bound.clone());
        assert_eq!(check(cluster, vec![deployment("web", 1)]), want, "{expression} {spec} {bound}");
    }
}

#[test]
fn params_come_from_the_cluster_or_the_input() {
    let named =
        |action: &str| with_params(CEILING, json!({"name": "limits", "parameterNotFoundAction": action}));
    let limits = |most: &str| vec![config_map("limits", json!({"most": most}))];
    let other = vec![config_map("other", json!({"a": "b"}))];
    for (cluster, input, want) in [
        ([named("Deny"), limits("2")].concat(), vec![], "object"),
        ([named("Deny"), limits("2")].concat(), limits("3"), "passes"),
        ([named("Deny"), other.clone()].concat(), vec![], "object"),
        ([named("Allow"), other].concat(), vec![], "passes"),
        (named("Deny"), vec![], "not checked"),
    ] {
        assert_eq!(check(cluster, [input, vec![deployment("web", 3)]].concat()), want);
    }
}

#[test]
fn a_snapshot_keeps_only_the_data_that_a_policy_reads() {
    let maps =
        vec![config_map("limits", json!({"most": "2"})), config_map("other", json!({"password": "hunter2"}))];
    let reference = json!({"name": "limits", "namespace": "default", "parameterNotFoundAction": "Deny"});
    for (expression, keeps_data) in [(CEILING, true), ("params.metadata.name == ''", false)] {
        let cluster = [with_params(expression, reference.clone()), maps.clone()].concat();
        let sandbox = sandbox(cluster, vec![deployment("web", 3)]);
        sandbox.placement("snapshot saved.json --snapshot cluster.json").exits(0);
        let saved = sandbox.read("saved.json");
        assert_eq!((saved.contains(r#""most":"2""#), saved.contains("hunter2")), (keeps_data, false));
        assert_eq!(
            outcome(&sandbox.placement("check-manifest app.yaml --snapshot saved.json -o json")),
            "object"
        );
    }
}

#[test]
fn a_policy_of_the_input_needs_no_cluster() {
    let input =
        [plain("pods", "object.spec.containers.all(c, has(c.livenessProbe))"), vec![job("once")]].concat();
    let run = sandbox(vec![], input).placement("check-manifest app.yaml --offline").exits(1);
    run.prints(&["ValidatingAdmissionPolicy rule (binding bound) denies the pod", "has(c.livenessProbe)"]);
}

#[test]
fn a_message_never_quotes_a_secret() {
    let spec = json!({"validations": [{"expression": "false", "messageExpression": "object.data.key"}]});
    let secret = object("v1", "Secret", "keys").with(json!({"stringData": {"key": "hunter2"}}));
    let sandbox = sandbox(policy("secrets", "", spec, json!({})), vec![secret]);
    let run = sandbox.placement("check-manifest app.yaml --snapshot cluster.json").exits(1);
    assert!(!run.stdout.contains("aHVudGVyMg"), "{run}");
}

#[test]
fn a_mutating_policy_leaves_the_verdict_open() {
    let mutating = plain("pods", "").into_iter().map(|one| {
        let kind = text(&one.0["kind"]).replace("Validating", "Mutating");
        one.with(json!({"kind": kind}))
    });
    assert_eq!(
        check(mutating.chain(plain("pods", "false")).collect(), vec![deployment("web", 1)]),
        "not checked"
    );
}

#[test]
fn a_drain_judges_replacements_by_the_fields_that_it_has() {
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "controller": true});
    let running = pod("db-0").label("app", "db").on("n1").with(json!({
        "metadata": {"ownerReferences": [owner]},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    }));
    let drain = |expression: &str| {
        let workload = vec![stateful_set("db", 1).namespace("default"), running.clone()];
        sandbox([plain("pods", expression), workload].concat(), vec![])
            .placement("drain-simulate n1 --snapshot cluster.json")
    };
    drain("object.spec.containers.all(c, has(c.resources.limits))")
        .exits(1)
        .prints(&["rule (binding bound) denies the pod"]);
    drain("object.spec.containers.all(c, has(c.securityContext))").exits(1);
    drain("object.spec.containers.all(c, has(c.env))")
        .exits(0)
        .prints(&["reads env, which is not known here"]);
}

#[test]
fn a_crd_rule_fails_on_any_field_that_is_absent() {
    let spec = json!({
        "type": "object",
        "x-kubernetes-validations": [{"rule": "self.bulbs.all(b, b.watts > 0)"}],
        "properties": {"bulbs": {"type": "array", "maxItems": 4, "items": {"type": "object", "properties": {"watts": {"type": "integer"}}}}},
    });
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    let definition = crd("example.com/v1", "Lamp", "lamps", "Namespaced", schema);
    let lamp = object("example.com/v1", "Lamp", "hall").spec(json!({"bulbs": [{}]}));
    sandbox(vec![], vec![definition, lamp])
        .placement("check-manifest app.yaml --offline")
        .exits(1)
        .prints(&["watts is not set"]);
}
