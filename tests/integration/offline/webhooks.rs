//! Webhooks that fail closed, and whose backends are gone or are taken away.

use serde_json::{Value, json};

use crate::support::*;

/// A workload's ReplicaSet, and a ready pod on each of `nodes`.
fn running(name: &str, nodes: &[&str]) -> Vec<Object> {
    let workload = deployment(name, nodes.len() as u32).namespace("default");
    let owned = |object: Object, kind: &str| {
        let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true});
        object.namespace("default").with(json!({"metadata": {"ownerReferences": [owner]}}))
    };
    let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    let pods = nodes.iter().enumerate().map(|(at, node)| {
        let pod = object("v1", "Pod", &format!("{name}-{at}")).with(workload.0["spec"]["template"].clone());
        owned(pod.on(node), "ReplicaSet").with(ready.clone())
    });
    let set = owned(workload.clone().with(json!({"kind": "ReplicaSet"})), "Deployment");
    pods.chain([set, workload.clone()]).collect()
}

/// Two nodes, and a webhook on `resource` that the pods of `guard` serve.
fn guarded(resource: &str, fields: Value, backends: &[&str]) -> Vec<Object> {
    let webhook = Object(json!({
        "name": "guard.example.com",
        "clientConfig": {"service": {"namespace": "default", "name": "guard"}},
        "rules": [{"operations": ["CREATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource]}],
    }));
    let configuration = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "rules")
        .with(json!({"webhooks": [webhook.with(fields).0]}));
    let service =
        object("v1", "Service", "guard").namespace("default").spec(json!({"selector": {"app": "guard"}}));
    [
        vec![node("a"), node("b"), configuration, service],
        running("guard", backends),
        running("web", &["a", "b"]),
    ]
    .concat()
}

fn ask(cluster: Vec<Object>, arguments: &str) -> Run {
    let sandbox = Sandbox::offline();
    sandbox.write("cluster.json", list(cluster).to_string());
    sandbox.write("app.yaml", documents([deployment("api", 1)]));
    sandbox.write("settings.yaml", documents([object("v1", "ConfigMap", "settings")]));
    sandbox.placement(&format!("{arguments} --snapshot cluster.json"))
}

#[test]
fn a_drain_can_take_a_webhooks_only_backend() {
    let condition = |expression: &str| json!({"matchConditions": [{"name": "c", "expression": expression}]});
    let spares_itself = json!({"objectSelector": {"matchLabels": {"app": "web"}}});
    for (case, fields, backends, verdict) in [
        ("it must approve its own replacement", json!({}), &["a"][..], "strands"),
        ("another backend stays", json!({}), &["a", "b"], "completes"),
        ("it fails open", json!({"failurePolicy": "Ignore"}), &["a"], "completes"),
        ("it comes back, and then lets the others in", spares_itself, &["a"], "completes"),
        ("a false condition", condition("request.namespace != 'default'"), &["a"], "completes"),
        ("a true condition", condition("object.metadata.labels.app != 'x'"), &["a"], "strands"),
    ] {
        let run = ask(guarded("pods", fields, backends), "drain-simulate a -o json");
        assert_eq!(run.json()["verdict"], verdict, "{case}: {run}");
    }
    let cluster = || guarded("pods", json!({}), &["a"]);
    ask(cluster(), "drain-simulate a").exits(1).prints(&[
        "guard.example.com",
        "rules",
        "restart deployment/guard",
    ]);
    ask(cluster(), "drain-simulate a --outage").exits(1).prints(&["guard.example.com"]);
}

#[test]
fn a_condition_that_cannot_be_known_is_not_checked() {
    let fields =
        json!({"matchConditions": [{"name": "c", "expression": "request.userInfo.username != 'x'"}]});
    let report = ask(guarded("pods", fields, &["a"]), "drain-simulate a -o json").exits(0).json();
    assert!(report["notChecked"].to_string().contains("guard.example.com"), "{report:#}");
}

#[test]
fn a_dead_webhook_refuses_in_every_command() {
    let dead = |resource| guarded(resource, json!({}), &[]);
    let short = dead("pods").into_iter().filter(|object| object.name() != "web-1").collect();
    ask(short, "explain").exits(1).prints(&["AdmissionWebhook", "no ready pod"]);
    ask(dead("pods"), "check-manifest app.yaml").exits(1).prints(&["pods-refused", "guard.example.com"]);
    ask(dead("configmaps"), "check-manifest settings.yaml").exits(1).prints(&["guard.example.com"]);
    ask(dead("configmaps"), "check-manifest app.yaml").exits(0);
    for (resource, verdict) in [("pods/eviction", "blocked"), ("pods/binding", "strands")] {
        let run = ask(dead(resource), "drain-simulate a -o json").prints(&["guard.example.com"]);
        assert_eq!(run.json()["verdict"], verdict, "{run}");
    }
}

#[test]
fn a_dead_webhook_is_called_for_the_labels_that_an_update_takes_away() {
    let rule =
        json!({"operations": ["UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["*"]});
    let fields = json!({"rules": [rule], "objectSelector": {"matchLabels": {"guarded": "yes"}}});
    let namespace = || object("v1", "Namespace", "team");
    for (stored, written, code) in
        [("yes", namespace(), 1), ("yes", namespace().label("guarded", "no"), 1), ("no", namespace(), 0)]
    {
        let sandbox = Sandbox::offline();
        let cluster =
            guarded("*", fields.clone(), &[]).into_iter().chain([namespace().label("guarded", stored)]);
        sandbox.write("cluster.json", list(cluster).to_string());
        sandbox.write("team.yaml", documents([written]));
        let run = sandbox.placement("check-manifest team.yaml --snapshot cluster.json").exits(code);
        assert_eq!(run.stdout.contains("guard.example.com"), code == 1, "{run}");
    }
}

#[test]
fn a_drain_can_require_the_servers_answer() {
    ask(guarded("secrets", json!({}), &["b"]), "drain-simulate a --require server")
        .exits(2)
        .complains(&["--require server"]);
    ask(guarded("secrets", json!({}), &["b"]), "drain-simulate a --require cluster").exits(0);
}
