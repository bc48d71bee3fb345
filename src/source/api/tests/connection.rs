//! These tests send no request: they look at the configuration that would be used.

use std::fs;

use clap::Parser;
use secrecy::ExposeSecret;
use tempfile::{TempDir, tempdir};

use super::super::ApiError;
use super::super::connect::Target;
use super::*;
use crate::model::parse_duration;

const FIRST: &str = "
current-context: ''
clusters: [{name: main, cluster: {server: 'https://first.example.com', tls-server-name: inner}}]
users: [{name: me, user: {token: first-token}}]
";
const SECOND: &str = "
current-context: prod
clusters:
- {name: main, cluster: {server: 'https://second.example.com'}}
- {name: local, cluster: {server: 'https://127.0.0.1:6443'}}
contexts:
- {name: prod, context: {cluster: main, user: me, namespace: shop}}
- {name: dev, context: {cluster: local}}
";

fn flags(args: &str) -> ConnectionFlags {
    #[derive(Parser)]
    struct Cli {
        #[command(flatten)]
        flags: ConnectionFlags,
    }
    Cli::try_parse_from(["test"].into_iter().chain(args.split_whitespace())).unwrap().flags
}

/// A KUBECONFIG of a missing file followed by these.
fn environment(files: &[&str]) -> (TempDir, Environment) {
    let dir = tempdir().unwrap();
    let mut paths = vec![dir.path().join("missing")];
    for (number, text) in files.iter().enumerate() {
        paths.push(dir.path().join(number.to_string()));
        fs::write(&paths[number + 1], text).unwrap();
    }
    let variables = [("KUBECONFIG", std::env::join_paths(paths).unwrap())].into();
    (dir, Environment { variables, ..Default::default() })
}

/// Context, server, namespace and token.
fn summary(args: &str, env: &Environment) -> String {
    match Target::choose(&flags(args), env) {
        Ok(Target { context, cluster, namespace, user, .. }) => {
            let token = user.token.as_ref().map(|token| token.expose_secret());
            let token = token.or(user.token_file.as_ref().map(|_| "file")).unwrap_or("-");
            format!("{} {} {namespace} {token}", context.as_deref().unwrap_or("-"), cluster.server.unwrap())
        }
        Err(error) => error.to_string(),
    }
}

#[test]
fn files_merge_and_flags_override_them() {
    let (_dir, env) = environment(&[FIRST, SECOND]);
    for (args, expected) in [
        ("", "prod https://first.example.com shop first-token"),
        ("-n web --token mine --cache-dir x", "prod https://first.example.com web mine"),
        ("--context dev", "dev https://127.0.0.1:6443 default -"),
        ("--context dev --cluster main --user me", "dev https://first.example.com default first-token"),
        ("-s http://localhost:8001", "prod http://localhost:8001 shop first-token"),
        ("--kubeconfig=", "prod https://first.example.com shop first-token"),
        ("--username me", "a token and a username contradict each other"),
        ("--context prd", r#"the kubeconfig has no context named "prd""#),
        ("--user you", r#"the kubeconfig has no user named "you""#),
        ("-n a/b", r#""a/b" is not a valid namespace name"#),
        ("--as-group ops", "--as-group, --as-uid and --as-user-extra need a user to impersonate"),
    ] {
        assert_eq!(summary(args, &env), expected, "{args}");
    }
    assert!(
        summary("--kubeconfig no/such/file", &env).starts_with("could not read the kubeconfig no/such/file")
    );
}

#[test]
fn tls_impersonation_and_compression_follow_the_flags() {
    let (_dir, env) = environment(&[FIRST, SECOND]);
    let cluster = |args| Target::choose(&flags(args), &env).unwrap().cluster;
    assert_eq!(cluster("--insecure-skip-tls-verify").insecure_skip_tls_verify, Some(true));
    assert_eq!(cluster("").tls_server_name.as_deref(), Some("inner"));
    assert_eq!(cluster("-s https://other.example.com").tls_server_name, None);
    assert_eq!(cluster("--disable-compression").disable_compression, Some(true));
}

#[test]
fn files_are_read_as_loosely_as_kubectl_reads_them() {
    let loose = "\u{feff}current-context: old\r
current-context: prod\r
base: &base {server: 'https://a.example.com', disable-compression: yes, proxy-url: ''}\r
clusters: [{name: main, cluster: {<<: *base, extensions: [{name: bare}], unknown: 1}}, null]\r
users: [{name: me, user: {token: t, as: '', as-groups: null}}, {name: unused, user: {exec: 7}}]\r
contexts: [{name: prod, context: {cluster: main, user: me, namespace: null}}, {name: half}]\r
---\r
never read: [\r
";
    let (_dir, env) = environment(&["", "# empty", loose]);
    assert_eq!(summary("", &env), "prod https://a.example.com default t");
    assert!(summary("--user unused", &env).ends_with("has an invalid exec"));
    let (_dir, env) = environment(&["users: [{name: me}, {name: me}]", SECOND]);
    assert!(summary("", &env).ends_with(r#"it has two users named "me""#));
}

#[test]
fn a_pod_supplies_the_server_and_the_namespace_that_nothing_else_does() {
    let account = tempdir().unwrap();
    fs::write(account.path().join("token"), "pod-token\n").unwrap();
    fs::write(account.path().join("namespace"), "ci\n").unwrap();
    for (args, file, pod_namespace, expected) in [
        ("", "", "", "- https://[::1]:443 ci file"),
        ("", FIRST, "own", "- https://[::1]:443 own file"),
        ("--token t -n web", "", "own", "- https://[::1]:443 web t"),
        ("-s https://a.example.com", "", "", "- https://a.example.com ci -"),
        ("", SECOND, "own", "prod https://second.example.com shop -"),
        ("--context dev", SECOND, "own", "dev https://127.0.0.1:6443 own -"),
    ] {
        let (_dir, mut env) = environment(&[file]);
        env.service_account = account.path().into();
        env.variables.extend([
            ("KUBERNETES_SERVICE_HOST", "::1".into()),
            ("KUBERNETES_SERVICE_PORT", "443".into()),
            ("POD_NAMESPACE", pod_namespace.into()),
        ]);
        assert_eq!(summary(args, &env), expected, "{args}");
    }
}

#[test]
fn flags_alone_need_no_kubeconfig() {
    let env = Environment::default();
    assert_eq!(Target::choose(&flags(""), &env).err(), Some(ApiError::NoKubeconfig));
    assert_eq!(summary("-s https://a.example.com --token t", &env), "- https://a.example.com default t");
}

#[test]
fn errors_do_not_quote_tokens() {
    let (_dir, env) = environment(&["users:\n- name: me\n  user: {token: hunter2, exec: [}\n"]);
    let error = summary("", &env);
    assert!(error.contains("line 3") && !error.contains("hunter2"), "{error}");
    assert!(!format!("{:?}", flags("--token hunter2")).contains("hunter2"));
}

#[test]
fn durations_are_written_as_in_go() {
    assert_eq!(parse_duration("1h30m"), Ok(Duration::from_secs(5400)));
    assert_eq!(parse_duration("1.5s"), Ok(Duration::from_millis(1500)));
    for text in ["", "5", "-1s", "1d", "soon", "99999999999999999999h"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
    let limits = |args| Limits::new(flags(args).request_timeout);
    assert_eq!(limits("--request-timeout 5").request, Duration::from_secs(5));
    assert_eq!(limits("--request-timeout 0"), limits(""));
}
