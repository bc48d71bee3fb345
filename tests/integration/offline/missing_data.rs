//! A list that fails, or a kind that a file lacks, never passes for good news.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use serde_json::{Value, json};

use super::explain;
use crate::support::*;

const BUDGETS: &str = "/apis/policy/v1/poddisruptionbudgets";
const DRAIN: &str = "drain-simulate n1 --reads-only";

/// Points a sandbox at a server with one empty node. A path that ends like one of `answers` gets that answer.
fn served(answers: &[(&'static str, u16, &'static str)]) -> Sandbox {
    let (listener, sandbox) = (TcpListener::bind("127.0.0.1:0").unwrap(), Sandbox::offline());
    sandbox.point_at(listener.local_addr().unwrap());
    sandbox.write("app.json", deployment("web", 1).0.to_string());
    let answers = answers.to_vec();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
            let Some(path) = head.first().and_then(|line| line.split([' ', '?']).nth(1)) else { continue };
            let (code, body) = match answers.iter().find(|(end, ..)| path.ends_with(end)) {
                Some((_, code, body)) => (*code, body.to_string()),
                None => (200, healthy(path).to_string()),
            };
            // The long wait spares the test a round of retries.
            let _ =
                write!(client, "HTTP/1.1 {code} X\r\nconnection: close\r\nretry-after: 3600\r\n\r\n{body}");
        }
    });
    sandbox
}

fn healthy(path: &str) -> Value {
    let resources = |name: &str| {
        let resource = json!({"name": name, "singularName": "", "kind": "", "namespaced": true, "verbs": []});
        json!({"groupVersion": path, "resources": [resource]})
    };
    match path {
        "/version" => json!({"gitVersion": "v1.34.3"}),
        "/apis" => json!({"groups": [{"name": "policy", "versions": []}]}),
        "/apis/policy/v1" => resources("poddisruptionbudgets"),
        "/api/v1" => resources("resourcequotas"),
        "/api/v1/nodes" => list([node("n1")]),
        _ => list([]),
    }
}

#[track_caller]
fn assert_unread(run: Run, kind: &str) {
    let run = run.exits(2).complains(&[kind]);
    let entry = &run.json()["notChecked"][0];
    assert!(entry["code"] == "list-failed" && text(&entry["message"]).contains(kind), "{run}");
}

#[test]
fn a_failed_list_is_unread_now_and_in_a_snapshot() {
    let not_found = (BUDGETS, 404, "");
    for answers in [
        &[not_found][..],
        &[(BUDGETS, 503, "")],
        &[(BUDGETS, 200, "<html>")],
        &[(BUDGETS, 200, r#"{"kind": "Status"}"#)],
        &[(BUDGETS, 200, r#"{"items": "none"}"#)],
        &[(BUDGETS, 200, r#"{"items": [{"#)],
        &[not_found, ("/policy/v1", 404, "")],
        &[not_found, ("/policy/v1", 404, ""), ("/apis", 200, "{}")],
        &[not_found, ("/policy/v1", 500, "")],
        &[not_found, ("/policy/v1", 200, "{}")],
    ] {
        let sandbox = served(answers);
        sandbox.placement("snapshot saved.json").gives_up(&["was saved", "poddisruptionbudgets"]);
        for source in ["", "--snapshot saved.json"] {
            assert_unread(sandbox.placement(&format!("{DRAIN} -o json {source}")), "poddisruptionbudgets");
        }
        sandbox.placement(DRAIN).exits(2).prints(&["may or may not"]);
        // Nothing is Pending, so budgets do not bear on this.
        sandbox.placement("explain -A --snapshot saved.json").exits(0);
    }
}

#[test]
fn a_kind_that_discovery_lacks_is_absent() {
    let not_found = (BUDGETS, 404, "");
    for answers in [
        &[not_found, ("/policy/v1", 200, r#"{"groupVersion": "policy/v1", "resources": []}"#)][..],
        &[
            not_found,
            ("/policy/v1", 404, ""),
            ("/apis", 200, r#"{"groups": [{"name": "apps", "versions": []}]}"#),
        ],
    ] {
        let report = served(answers).placement(&format!("{DRAIN} -o json")).exits(0).json();
        assert_eq!(report["notChecked"], json!([]));
    }
}

#[test]
fn every_command_names_a_failed_list() {
    let check = "check-manifest app.json --reads-only";
    for (command, kind, code) in [
        ("explain", "deployments", 500),
        (check, "resourcequotas", 404),
        (check, "pods", 502),
        (DRAIN, "configmaps", 500),
    ] {
        assert_unread(served(&[(kind, code, "")]).placement(&format!("{command} -o json")), kind);
    }
}

#[test]
fn a_forbidden_list_takes_the_tick_off_the_verdict() {
    let run = served(&[("resourcequotas", 403, "")]).placement("check-manifest app.json --reads-only");
    run.exits(0).prints(&["! No errors", "no permission to list resourcequotas"]);
}

#[test]
fn a_refused_list_of_all_pods_is_told_from_a_refused_namespace() {
    let run = served(&[("pods", 403, "")]).placement("check-manifest app.json --reads-only");
    run.exits(0).prints(&["no permission to list pods across the cluster"]);
}

#[test]
fn a_dump_says_what_its_missing_kinds_could_hide() {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1", "uid": "1", "controller": true});
    let running = pod("web")
        .on("n1")
        .with(json!({"metadata": {"ownerReferences": [owner]}, "status": {"phase": "Running"}}));
    let dump = [node("n1"), node("n2"), running];
    let run = explain(dump.clone(), "").exits(0).prints(&["no replicasets", "could hide missing pods"]);
    assert!(!run.stdout.contains("budget"), "{run}");

    let sandbox = Sandbox::offline();
    sandbox.write("dump.json", list(dump).to_string());
    sandbox.write("app.json", deployment("web", 1).0.to_string());
    let ask = |command: &str| sandbox.placement(&format!("{command} --snapshot dump.json")).exits(0);
    ask("drain-simulate n1").prints(&["a budget that forbids an eviction", "namespace default only"]);
    ask("check-manifest app.json").prints(&[
        "resourcequotas",
        "a refusal to create pods",
        "changed templates",
    ]);
}

#[test]
fn every_format_shows_what_fail_on_matched() {
    let sandbox = Sandbox::offline();
    let slip = deployment("web", 1).container(json!({"resources": {"requests": {"memory": "256m"}}}));
    sandbox.write("app.json", slip.0.to_string());
    sandbox.write("dump.json", list([node("n1")]).to_string());
    let check = |flags: &str| sandbox.placement(&format!("check-manifest app.json {flags}")).exits(1);
    for format in ["text", "json", "yaml", "markdown", "html", "pretty", "junit", "tap", "sarif", "github"] {
        check(&format!("-o {format} --fail-on unit-slip")).prints(&["unit-slip", "256m"]);
        check(&format!("-o {format} --fail-on not-checked --snapshot dump.json"))
            .prints(&["assumed-empty", "resourcequotas"]);
    }
    for (format, failure) in
        [("text", "is invalid"), ("json", "statusInvalid"), ("junit", "<failure"), ("tap", "not ok 1")]
    {
        check(&format!("-strict -output {format} --fail-on warning")).prints(&[failure, "unit-slip"]);
    }
    for command in ["explain", "drain-simulate n1"] {
        let ask = |flags| {
            sandbox.placement(&format!("{command} --snapshot dump.json --fail-on not-checked {flags}"))
        };
        ask("").exits(1).prints(&["--fail-on matches assumed-empty"]);
        assert_eq!(ask("-o json").json()["failedOn"], json!(["assumed-empty"]));
    }
}

#[test]
fn a_refused_list_that_could_hide_a_block_leaves_a_drain_undecided() {
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Store", "name": "web", "controller": true});
    let with_claim = pod("web").namespace("default").mounts("data").running_on("n1");
    let pods = list([with_claim.with(json!({"metadata": {"ownerReferences": [owner]}}))]).to_string().leak();
    let nodes = list([node("n1"), node("n2")]).to_string().leak();
    let sandbox = served(&[
        ("/pods", 200, pods),
        ("/nodes", 200, nodes),
        ("/persistentvolumeclaims", 403, ""),
        ("/persistentvolumes", 403, ""),
    ]);
    let run = sandbox.placement(DRAIN).exits(2).prints(&["no permission to list persistentvolumeclaims"]);
    assert!(run.stdout.starts_with('?'), "{run}");
}

#[test]
fn no_eviction_is_sent_to_a_release_whose_dry_run_changes_the_pod() {
    let pods = list([pod("web").namespace("default").running_on("n1")]).to_string().leak();
    for (version, said) in [
        (r#"{"gitVersion": "v1.26.2"}"#, "even a dry run would change the pod"),
        (r#"{"gitVersion": "v1.26.3"}"#, "the API server answered 400"),
    ] {
        let sandbox = served(&[("/version", 200, version), ("/pods", 200, pods), ("/eviction", 400, "")]);
        sandbox.placement("drain-simulate n1 --force").prints(&[said]);
    }
}
