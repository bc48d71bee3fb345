//! These tests send no request: they look at the configuration that would be used.

use std::fs;

use clap::Parser;
use secrecy::ExposeSecret;
use tempfile::{TempDir, tempdir};

use super::super::kubeconfig::{PodEnvironment, resolve};
use super::super::{ApiError, flags::parse_duration};
use super::*;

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
    (dir, Environment { kubeconfig: Some(std::env::join_paths(paths).unwrap()), ..Default::default() })
}

/// Context, server, namespace and token.
fn summary(args: &str, env: &Environment) -> String {
    match resolve(&flags(args), env) {
        Ok((context, config)) => {
            let token = config.auth_info.token.as_ref().map_or("-", |token| token.expose_secret());
            let context = context.as_deref().unwrap_or("-");
            format!("{context} {} {} {token}", config.cluster_url, config.default_namespace)
        }
        Err(error) => error.to_string(),
    }
}

#[test]
fn files_merge_and_flags_override_them() {
    let (_dir, env) = environment(&[FIRST, SECOND]);
    for (args, expected) in [
        ("", "prod https://first.example.com/ shop first-token"),
        ("-n web --token mine --cache-dir x", "prod https://first.example.com/ web mine"),
        ("--context dev", "dev https://127.0.0.1:6443/ default -"),
        ("--context dev --cluster main --user me", "dev https://first.example.com/ default first-token"),
        ("-s http://localhost:8001", "prod http://localhost:8001/ shop -"),
        ("--context prd", r#"the kubeconfig has no context named "prd""#),
        ("--user you", r#"the kubeconfig has no user named "you""#),
        ("-n a/b", r#""a/b" is not a valid namespace name"#),
        ("--as-group ops", "--as-group and --as-uid need a user to impersonate"),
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
    let config = |args| resolve(&flags(args), &env).unwrap().1;
    assert!(config("--insecure-skip-tls-verify").accept_invalid_certs);
    assert!(!config("--insecure-skip-tls-verify=false").accept_invalid_certs);
    assert_eq!(config("").tls_server_name.as_deref(), Some("inner"));
    assert_eq!(config("-s https://other.example.com").tls_server_name, None);
    assert!(!config("").disable_compression);
    assert!(config("--disable-compression").disable_compression);
    assert!(config("--context dev").disable_compression);
    let user = config("--as jo --as-group a --as-group b --as-uid 7").auth_info;
    assert_eq!(user.impersonate.as_deref(), Some("jo"));
    assert_eq!(user.impersonate_uid.as_deref(), Some("7"));
    assert_eq!(user.impersonate_groups.unwrap(), ["a", "b"]);
}

#[test]
fn a_pods_credentials_are_used_only_without_a_kubeconfig() {
    let account = tempdir().unwrap();
    fs::write(account.path().join("token"), "pod-token\n").unwrap();
    fs::write(account.path().join("namespace"), "ci").unwrap();
    let in_pod = |args, files: &[&str]| {
        let (_dir, env) = environment(files);
        let pod =
            PodEnvironment { host: "::1".into(), port: "443".into(), service_account: account.path().into() };
        summary(args, &Environment { pod: Some(pod), ..env })
    };
    assert_eq!(in_pod("", &[]), "- https://[::1]:443/ ci pod-token");
    assert_eq!(in_pod("", &[FIRST]), "the kubeconfig has no current context");
    assert_eq!(in_pod("-s https://a.example.com", &[]), "- https://a.example.com/ default -");
}

#[test]
fn flags_alone_need_no_kubeconfig() {
    let env = Environment::default();
    assert_eq!(resolve(&flags(""), &env).unwrap_err(), ApiError::NoKubeconfig);
    assert_eq!(summary("-s https://a.example.com --token t", &env), "- https://a.example.com/ default t");
}

#[test]
fn errors_do_not_quote_tokens() {
    let (_dir, env) = environment(&["users:\n- name: me\n  user: {token: hunter2, exec: [}\n"]);
    let error = summary("", &env);
    assert!(error.contains("line 3") && !error.contains("hunter2"), "{error}");
    assert!(!format!("{:?}", flags("--token hunter2")).contains("hunter2"));
}

#[cfg(unix)]
fn connect_with_plugin(script: &str) -> Result<Api, ApiError> {
    let exec = json!({"command": "/bin/sh", "args": ["-c", script], "interactiveMode": "Never"});
    let users = json!({"users": [{"name": "me", "user": {"exec": exec}}]}).to_string();
    let (_dir, env) = environment(&[&users, SECOND]);
    Api::connect_in(&flags("--cluster local --insecure-skip-tls-verify"), &env, PATIENT)
}

#[cfg(unix)]
#[test]
fn a_failing_plugin_is_reported_without_its_stdout() {
    let error = connect_with_plugin("echo hunter2; echo session expired >&2; exit 3").err().unwrap();
    let cause = "the credential plugin /bin/sh failed (exit status: 3): session expired".into();
    assert_eq!(error, ApiError::Credentials { cause });
    let error = connect_with_plugin("echo hunter2").err().unwrap();
    assert!(!error.to_string().contains("hunter2"), "{error}");
}

#[cfg(unix)]
#[test]
fn a_token_plugin_runs_once() {
    let dir = tempdir().unwrap();
    let runs = dir.path().join("runs");
    let script = format!(r#"echo run >> '{}'; echo '{{"status": {{"token": "t"}}}}'"#, runs.display());
    connect_with_plugin(&script).unwrap();
    assert_eq!(fs::read_to_string(runs).unwrap(), "run\n");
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
