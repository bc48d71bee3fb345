//! What reaches a server, for each form of kubeconfig.

mod oidc;
mod plugins;
mod server;
mod tls;

use serde_json::{Value, json};

use crate::support::*;
use server::{Request, Server, own_authority, proxy};

const EXPLAIN: &str = "explain -A --reads-only";

/// `cluster` adds to, or replaces, the server's address and authority.
fn kubeconfig(server: &Server, cluster: Value, user: Value) -> Value {
    let mut all = json!({"server": format!("https://{}", server.address), "certificate-authority": "ca.crt"});
    all.as_object_mut().unwrap().extend(cluster.as_object().unwrap().clone());
    json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "me"}}],
        "clusters": [{"name": "c", "cluster": all}],
        "users": [{"name": "me", "user": user}],
    })
}

fn home(server: &Server, cluster: Value, user: Value) -> Sandbox {
    let sandbox = Sandbox::offline();
    sandbox.write("ca.crt", &server.pem);
    sandbox.write("kubeconfig", kubeconfig(server, cluster, user).to_string());
    sandbox
}

/// Runs a command that succeeds, and gives its last request.
#[track_caller]
fn last_request(server: &Server, sandbox: &Sandbox, flags: &str) -> Request {
    sandbox.placement(&format!("{EXPLAIN} {flags}")).exits(0);
    server.take_requests().pop().unwrap()
}

#[test]
fn a_kubeconfig_variable_that_names_only_missing_files_is_a_mistake() {
    let sandbox = Sandbox::offline();
    sandbox.write("app.json", list([deployment("web", 1)]).to_string());
    let run = |line: &str| sandbox.shell(&format!("KUBECONFIG=confg:other kubectl-placement {line}"));
    for command in
        ["explain", "drain-simulate n1", "check-manifest app.json", "snapshot", "explain --context c"]
    {
        run(command).gives_up(&["KUBECONFIG names no file that exists: confg, other"]);
    }
    run("check-manifest app.json --offline").exits(0);
    sandbox.shell("unset KUBECONFIG; kubectl-placement check-manifest app.json").exits(0);
}

#[test]
fn credentials_take_precedence_as_in_kubectl() {
    let server = Server::start();
    let never_run = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "false"});
    for (user, flags, expected) in [
        (json!({"token": "inline", "tokenFile": "token"}), "", "Bearer filed"),
        (json!({"token": "inline", "tokenFile": "absent"}), "", "Bearer inline"),
        (json!({"tokenFile": "token"}), "--token flag", "Bearer flag"),
        (json!({"exec": never_run}), "--token flag", "Bearer flag"),
        (json!({"username": "me", "password": "pw", "exec": never_run}), "", "Basic bWU6cHc="),
        (json!({"username": "me", "token": "", "client-certificate-data": ""}), "", "Basic bWU6"),
    ] {
        let sandbox = home(&server, json!({"tls-server-name": "", "proxy-url": null}), user);
        sandbox.write("token", "filed\n");
        assert_eq!(last_request(&server, &sandbox, flags).header("authorization"), [expected]);
    }
}

#[test]
fn impersonation_comes_from_the_kubeconfig_and_the_flags() {
    let server = Server::start();
    let sandbox = home(
        &server,
        json!({}),
        json!({"as": "jö", "as-groups": ["old"], "as-user-extra": {"a/b": ["1", "2"]}}),
    );
    let request = last_request(&server, &sandbox, "--as-group a --as-group b --as-uid 7 --as-user-extra k=v");
    let sent = ["user", "group", "uid", "extra-a%2fb", "extra-k"]
        .map(|name| request.header(&format!("impersonate-{name}")).join(" "));
    assert_eq!(sent, ["jö", "a b", "7", "1 2", "v"]);
}

#[test]
fn a_path_is_relative_to_the_file_that_holds_it() {
    let server = Server::start();
    let sandbox = home(&server, json!({}), json!({"token": "shadowed"}));
    sandbox.shell("mkdir -p a/b && echo mine > a/token").exits(0);
    sandbox.write("a/b/users", "users: [{name: me, user: {tokenFile: ../token}}]");
    sandbox.shell(&format!("KUBECONFIG=absent::a/b/users:kubeconfig kubectl-placement {EXPLAIN}")).exits(0);
    assert_eq!(server.take_requests()[0].header("authorization"), ["Bearer mine"]);
}

#[test]
fn proxies_get_their_own_login_and_never_the_token() {
    let server = Server::start();
    let (proxy, told) = proxy(server.address);
    let login = "Basic bWU6cEBzcw==";
    for (address, variable, scheme, expected) in [
        ("https://api.test", "HTTPS_PROXY", "", ["CONNECT api.test:443 ", login]),
        ("https://api.test", "https_proxy", "socks5://", ["api.test", "me\x04p@ss"]),
        ("api.test:8080", "HTTP_PROXY", "http://", ["GET http://api.test:8080/version ", login]),
    ] {
        let sandbox = home(&server, json!({"server": address}), json!({"token": "hunter2"}));
        sandbox
            .shell(&format!(
                "{variable}={scheme}me:p%40ss@{proxy} NO_PROXY=other.test, kubectl-placement {EXPLAIN}"
            ))
            .exits(0);
        let told = std::mem::take(&mut *told.lock().unwrap()).concat();
        assert!(expected.iter().all(|phrase| told.contains(phrase)) && !told.contains("hunter2"), "{told}");
    }
    let requests = server.take_requests();
    assert_eq!(requests[0].header("accept-encoding"), ["gzip"]);
    assert!(requests.iter().all(|request| request.header("proxy-authorization").is_empty()));
}

#[test]
fn requests_are_listed_from_level_six_without_credentials() {
    let server = Server::start();
    let sandbox = home(&server, json!({}), json!({"token": "hunter2"}));
    assert_eq!(sandbox.placement(&format!("{EXPLAIN} -v=2")).exits(0).stderr, "");
    let run = sandbox.placement(&format!("--v 9 {EXPLAIN}")).exits(0).complains(&["GET /version 200 OK"]);
    assert!(!run.stderr.contains("hunter2"), "{run}");
}
