//! Clusters that cannot be reached, and files that are broken, from the future, or hold control characters.

use std::net::{SocketAddr, TcpListener};

use serde_json::json;

use super::explain;
use crate::support::*;

fn pointed_at(server: SocketAddr) -> Sandbox {
    let sandbox = Sandbox::offline();
    let cluster = json!({"server": format!("https://{server}"), "insecure-skip-tls-verify": true});
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "staging",
        "clusters": [{"name": "staging", "cluster": cluster}],
        "users": [{"name": "dev", "user": {"token": "token"}}],
        "contexts": [{"name": "staging", "context": {"cluster": "staging", "user": "dev"}}],
    });
    sandbox.write("kubeconfig", kubeconfig.to_string());
    sandbox
}

#[test]
fn without_a_kubeconfig_the_other_sources_are_offered() {
    Sandbox::offline().placement("explain").gives_up(&["kubeconfig", "--demo"]);
}

#[test]
fn a_broken_kubeconfig_is_named() {
    let sandbox = Sandbox::offline();
    sandbox.write("broken.conf", "clusters: [");
    sandbox.placement("explain --kubeconfig broken.conf").gives_up(&["broken.conf"]);
    sandbox.placement("explain --kubeconfig absent.conf").gives_up(&["absent.conf"]);
}

#[test]
fn an_unknown_context_is_told_apart_from_the_known_ones() {
    let (_held, server) = closed_port();
    pointed_at(server).placement("explain --context stagign").gives_up(&["stagign", "staging"]);
}

#[test]
fn a_refused_connection_is_reported_once() {
    let (_held, server) = closed_port();
    let run = pointed_at(server).placement("explain").gives_up(&[&server.to_string(), "refused"]);
    assert_eq!(run.stderr.matches("error:").count(), 1, "{run}");
}

#[test]
fn a_server_that_never_answers_times_out() {
    // The kernel completes the handshake for a listener that never accepts.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = silent.local_addr().unwrap();
    for flags in [String::new(), format!("--server http://{server}")] {
        let run = pointed_at(server).placement(&format!("explain --request-timeout 1s {flags}"));
        run.gives_up(&[&server.to_string(), "--request-timeout"]);
    }
}

#[test]
fn an_unusable_snapshot_is_named() {
    let whole = list([node("n1"), pod("web"), pod("api")]).to_string();
    let sandbox = Sandbox::offline();
    for (file, contents) in [
        ("cut.json", &whole.as_bytes()[..whole.len() - 40]),
        ("unclosed.json", &whole.as_bytes()[..whole.len() - 1]),
        ("cut.yaml", b"kind: List\nitems:\n- {kind: Node, metadata: {name: n"),
        ("empty.json", b""),
        ("table.txt", b"NAME   STATUS\nn1     Ready\n"),
        ("binary.json", b"\x00\x9f\x92\x96\xff"),
        ("plain.json.gz", b"not gzip"),
    ] {
        sandbox.write(file, contents);
        sandbox.placement(&format!("explain --snapshot {file}")).gives_up(&[file]);
    }
    sandbox.placement("explain --snapshot absent.json").gives_up(&["absent.json"]);
}

#[test]
fn a_snapshot_without_nodes_says_how_to_save_a_whole_one() {
    explain([pod("web")], "").gives_up(&["kubectl placement snapshot"]);
}

#[test]
fn fields_values_and_kinds_of_a_newer_kubernetes_are_tolerated() {
    let cluster = [
        node("n1").spec(json!({"warpDrive": {"enabled": true}, "taints": [{"key": "a", "effect": "NoTeleport"}]})),
        object("example.com/v9", "Wormhole", "w").spec(json!({"containers": 7})),
        object("example.com/v9", "Node", "not-a-node").spec(json!({"taints": "none"})),
        pod("old").on("n1").with(json!({"status": {"phase": "Hibernating"}})),
        pod("web").cpu("64").container(json!({"ports": [{"containerPort": 1, "hostPort": 1, "protocol": "QUIC"}]})).pod_spec(json!({
            "gravity": 9.8, "restartPolicy": "Sometimes", "preemptionPolicy": "Politely",
            "tolerations": [{"key": "a", "operator": "Resembles", "effect": "NoTeleport"}],
            "volumes": [{"name": "v", "hologram": {}}],
            "topologySpreadConstraints": [
                {"maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "Improvise", "nodeTaintsPolicy": "Ponder"},
            ],
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
                {"matchExpressions": [{"key": HOSTNAME, "operator": "Matches", "values": ["n.*"]}]},
            ]}}},
        })),
    ];
    let report = explain(cluster, "-o json").exits(1).json();
    let web = named(&report["pods"], "web");
    assert!(rules(web).contains(&"NodeResourcesFit"), "{web:#}");
    assert!(text(&web["schedulerMessage"]).starts_with("0/1 nodes"), "{web:#}");
}

#[test]
fn escape_sequences_from_the_cluster_are_shown_as_text() {
    let message = "before \x1b[2J\x1b]0;title\x07 \u{9b}31m\r after";
    let waiting = json!({"name": "app", "state": {"waiting": {"reason": "ContainerCreating"}}});
    let cluster = [
        node("n1"),
        pod("web").on("n1").with(json!({"status": {"containerStatuses": [waiting]}})),
        warning("web", "FailedMount", message),
    ];
    for format in ["text", "wide", "markdown"] {
        let run = explain(cluster.clone(), &format!("-o {format}"))
            .exits(1)
            .prints(&["before", "2J", "title", "after"]);
        assert!(!run.stdout.chars().any(|c| c.is_control() && c != '\n'), "{:?}", run.stdout);
    }
}
