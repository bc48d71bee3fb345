//! `--schema-location`, from folders and from a server on loopback.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::mpsc::{Receiver, channel},
    thread,
};

use crate::support::*;

const SCHEMA: &str = r#"{"type": "object", "properties": {"spec": {"type": "object",
    "additionalProperties": false, "properties": {"heat": {"type": ["integer", "null"]}}}}}"#;

/// Answers by the first folder of the path. Returns its URL, and each request's first line.
fn serve() -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (log, requests)) = (format!("http://{}", listener.local_addr().unwrap()), channel());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = match head[0].split('/').nth(1) {
                Some("good") => (200, SCHEMA),
                Some("page") => (200, "<html>"),
                Some("absent") => (404, ""),
                _ => (500, ""),
            };
            let _ = log.send(head[0].clone());
            let length = body.len();
            let _ = write!(
                stream,
                "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
            );
        }
    });
    (url, requests)
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::offline();
    for (name, spec) in [("good", "heat: 1"), ("bad", "haet: 1")] {
        let kiln = format!(
            "{{apiVersion: example.com/v1, kind: Kiln, metadata: {{name: {name}}}, spec: {{{spec}}}}}"
        );
        sandbox.write(&format!("{name}.yaml"), format!("---\n{kiln}"));
    }
    sandbox
}

#[test]
fn a_folder_supplies_schemas() {
    let sandbox = sandbox();
    sandbox.write("kiln_v1.json", SCHEMA);
    let flags =
        "-schema-location default -schema-location '{{.ResourceKind}}_{{ .ResourceAPIVersion }}.json'";
    sandbox.placement(&format!("check-manifest {flags} good.yaml")).exits(0);
    sandbox
        .placement(&format!("check-manifest {flags} bad.yaml"))
        .exits(1)
        .prints(&["haet", "unknown-field"]);
}

#[test]
fn locations_are_tried_in_order_and_what_is_found_is_cached() {
    let (sandbox, (url, requests)) = (sandbox(), serve());
    let flags = ["absent", "page", "good", "broken"]
        .map(|folder| format!("-schema-location {url}/{folder}"))
        .join(" ");
    let asked =
        |folder: &&str| format!("GET /{folder}/master-standalone-strict/kiln-example-v1.json HTTP/1.1");
    for folders in [&["absent", "page", "good"][..], &["absent", "page"]] {
        sandbox
            .placement(&format!("check-manifest -strict -cache kept {flags} good.yaml bad.yaml"))
            .exits(1)
            .prints(&["haet"]);
        assert_eq!(requests.try_iter().collect::<Vec<_>>(), folders.iter().map(asked).collect::<Vec<_>>());
    }
}

#[test]
fn a_missing_schema_can_be_ignored_but_a_failing_server_cannot() {
    let (sandbox, (url, _)) = (sandbox(), serve());
    let run = |flags: &str, folder: &str| {
        sandbox.placement(&format!("check-manifest {flags} -schema-location {url}/{folder} good.yaml"))
    };
    run("", "absent").exits(1).prints(&["no schema"]);
    run("-ignore-missing-schemas", "absent").exits(0);
    run("-ignore-missing-schemas", "broken").gives_up(&["answered 500", "--crd"]);
}

#[test]
fn https_goes_through_the_proxy() {
    let (sandbox, (proxy, requests)) = (sandbox(), serve());
    let command = "kubectl-placement check-manifest -schema-location https://schemas.invalid good.yaml";
    sandbox.shell(&format!("HTTPS_PROXY={proxy} {command}")).gives_up(&["cannot download"]);
    assert_eq!(requests.try_recv().unwrap(), "CONNECT schemas.invalid:443 HTTP/1.1");
}
