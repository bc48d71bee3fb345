//! Credential plugins, which are shell scripts here.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};

use super::*;

const V1: &str = "client.authentication.k8s.io/v1";

/// The plugin runs `script`, which may change `$status`, and by default gives the token `t1`, then `t2`.
fn with_plugin(server: &Server, script: &str, mut exec: Value) -> Sandbox {
    let script = format!(
        r#"echo "$KUBERNETES_EXEC_INFO" >>runs; status='"token": "t'$(grep -c . runs)'"'
        {script}
        printf '{{"apiVersion": "{V1}", "kind": "ExecCredential", "status": {{%s}}}}' "$status""#
    );
    let usual = json!({"apiVersion": V1, "command": "/bin/sh", "args": ["-c", script], "interactiveMode": "IfAvailable"});
    for (key, value) in usual.as_object().unwrap() {
        exec.as_object_mut().unwrap().entry(key).or_insert(value.clone());
    }
    let extension = json!({"name": "client.authentication.k8s.io/exec", "extension": {"audience": ""}});
    home(server, json!({"extensions": [extension]}), json!({"exec": exec}))
}

fn runs(sandbox: &Sandbox) -> usize {
    sandbox.read("runs").lines().count()
}

#[test]
fn a_plugin_runs_once_and_is_told_about_the_cluster() {
    let server = Server::start();
    let script = r#"echo "enter $CODE" >&2; status=$(cat status)"#;
    let exec = json!({"provideClusterInfo": true, "env": [{"name": "CODE", "value": "ABC-123"}]});
    let sandbox = with_plugin(&server, script, exec);
    let key = rcgen::KeyPair::generate().unwrap();
    let pem = own_authority().self_signed(&key).unwrap().pem() + &key.serialize_pem();
    let soon = Timestamp::now() + SignedDuration::from_mins(4);
    let status = json!({"token": "t", "clientCertificateData": pem, "clientKeyData": pem, "expirationTimestamp": soon});
    sandbox.write("status", status.to_string().trim_matches(['{', '}']));
    sandbox.placement(EXPLAIN).exits(0).complains(&["enter ABC-123"]);

    let request = server.take_requests().pop().unwrap();
    assert_eq!((request.header("authorization"), request.certificates.len()), (vec!["Bearer t"], 1));
    let cluster = json!({
        "server": format!("https://{}", server.address),
        "certificate-authority-data": BASE64_STANDARD.encode(&server.pem),
        "config": {"audience": ""},
    });
    let only_run: Value = serde_json::from_str(&sandbox.read("runs")).unwrap();
    assert_eq!(only_run["spec"], json!({"interactive": false, "cluster": cluster}));
}

#[test]
fn a_rejected_credential_is_replaced_once_for_all_requests() {
    for accepted in [0, 2] {
        let count = AtomicUsize::new(0);
        let server = Server::with(own_authority(), move |request| {
            let is_first = request.header("authorization") == ["Bearer t1"];
            (is_first && count.fetch_add(1, Ordering::Relaxed) >= accepted).then_some((401, json!({})))
        });
        let sandbox = with_plugin(&server, "", json!({}));
        sandbox.placement(EXPLAIN).exits(0);
        assert_eq!(runs(&sandbox), 2);
    }
    let server = Server::with(own_authority(), |_| Some((401, json!({}))));
    let sandbox = with_plugin(&server, "", json!({}));
    sandbox.placement(EXPLAIN).gives_up(&["rejected the credentials"]);
    assert_eq!(runs(&sandbox), 2);
}

#[test]
fn an_expired_credential_is_replaced() {
    // A longer life is tried only if the machine was so slow that the credential came expired.
    for seconds in [1, 4, 16, 64] {
        let expires = Timestamp::now() + SignedDuration::from_secs(seconds);
        let came_in_time = Arc::new(AtomicBool::new(false));
        let in_time = came_in_time.clone();
        let server = Server::with(own_authority(), move |_| {
            in_time.fetch_or(Timestamp::now() < expires, Ordering::Relaxed);
            wait_for("the expiry", || (Timestamp::now() > expires).then_some(None).ok_or(String::new()))
        });
        let script = format!(r#"status="$status"', "expirationTimestamp": "{expires}"'"#);
        let sandbox = with_plugin(&server, &script, json!({}));
        let last = last_request(&server, &sandbox, "--request-timeout 2m");
        if came_in_time.load(Ordering::Relaxed) {
            return assert_eq!((last.header("authorization"), runs(&sandbox)), (vec!["Bearer t2"], 2));
        }
    }
    panic!("no request came before the credential expired");
}

#[test]
fn a_plugins_failure_is_explained_without_its_output() {
    let server = Server::start();
    for (script, exec, complaints) in [
        ("echo hunter2; echo session expired >&2; exit 3", json!({}), ["session expired", "exit status: 3"]),
        ("echo hunter2; exit", json!({}), ["/bin/sh", "did not print an ExecCredential"]),
        ("exec yes hunter2", json!({}), ["/bin/sh", "failed"]),
        ("status=", json!({}), ["/bin/sh", "neither a token nor"]),
        ("", json!({"apiVersion": format!("{V1}beta1")}), ["did not answer in", "v1beta1"]),
        (
            "",
            json!({"command": "./gone", "installHint": "see the wiki"}),
            ["gone was not found", "see the wiki"],
        ),
        ("", json!({"interactiveMode": "Always"}), ["/bin/sh", "not a terminal"]),
    ] {
        let run = with_plugin(&server, script, exec).placement(EXPLAIN).gives_up(&complaints);
        assert!(!run.stderr.contains("hunter2"), "{run}");
    }
    let hung = with_plugin(&server, "exec sleep 600", json!({}));
    hung.placement("explain --request-timeout 1s").gives_up(&["did not finish within 1s"]);
    assert!(server.take_requests().is_empty());
}

#[test]
fn a_plugin_prompts_on_the_terminal_but_not_during_completion() {
    let server = Server::start();
    let script = r#"echo "Code?" >&2; read -r code; status='"token": "x'$code'"'"#;
    let sandbox = with_plugin(&server, script, json!({}));
    sandbox.in_terminal(EXPLAIN).shows("Code?").press("42\n").ends();
    assert_eq!(server.take_requests()[0].header("authorization"), ["Bearer x42"]);
    assert!(sandbox.read("runs").contains(r#""interactive":true"#));

    sandbox.placement("completion install .").exits(0);
    let run = sandbox.shell("./kubectl_complete-placement drain-simulate ''").exits(0);
    wait_for("the plugin", || (runs(&sandbox) == 2).then_some(()).ok_or(String::new()));
    assert_eq!(run.stderr, "");
}

#[test]
fn a_plugin_that_kuberc_forbids_is_not_run() {
    let server = Server::start();
    let sandbox = with_plugin(&server, "", json!({}));
    sandbox.shell("mkdir .kube").exits(0);
    let allowing =
        |name| format!("credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{{command: {name}}}]");
    for policy in ["credentialPluginPolicy: DenyAll".into(), allowing("other")] {
        sandbox.write(".kube/kuberc", policy);
        sandbox.placement(EXPLAIN).gives_up(&["does not allow the plugin /bin/sh"]);
    }
    sandbox.write(".kube/kuberc", allowing("/bin/sh"));
    sandbox.placement(EXPLAIN).exits(0);
    assert_eq!(runs(&sandbox), 1);
}
