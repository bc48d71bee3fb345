//! The `oidc` auth provider, against an identity provider whose refresh token works once.

use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::*;

fn id_token(expires: u64) -> String {
    format!("e30.{}.x", BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expires}).to_string()))
}

const FUTURE: u64 = 1 << 36;

/// The user `me` has an expired token, in the file `users`, which is merged after another.
fn logged_in() -> (Server, Sandbox) {
    let spent = AtomicBool::new(false);
    let server = Server::with(own_authority(), move |request| {
        if request.text.starts_with("GET /.well-known/openid-configuration ") {
            return Some((
                200,
                json!({"token_endpoint": format!("https://{}/token", request.header("host")[0])}),
            ));
        }
        let is_valid = request.text.contains("refresh_token=first&client_id=k");
        request.text.starts_with("POST /token ").then(|| {
            match is_valid && !spent.swap(true, Ordering::Relaxed) {
                true => (200, json!({"id_token": id_token(FUTURE), "refresh_token": "second"})),
                false => (400, json!({"error": "invalid_grant"})),
            }
        })
    });
    let sandbox = home(&server, json!({}), json!({}));
    sandbox.write("kubeconfig", sandbox.read("kubeconfig").replace("\"users\"", "\"unused\""));
    sandbox.write("users", users(&server, &id_token(1), "first"));
    (server, sandbox)
}

fn users(server: &Server, id_token: &str, refresh_token: &str) -> String {
    format!(
        r#"# Kept as it is.
users:
- {{name: other, user: {{auth-provider: {{name: oidc, config: {{refresh-token: first}}}}}}}}
- name: me
  user:
    auth-provider:
      name: oidc
      config:
        client-id: k
        id-token: "{id_token}"
        idp-certificate-authority: ca.crt
        idp-issuer-url: https://{}/
        refresh-token: "{refresh_token}" # works once
"#,
        server.address
    )
}

fn line() -> String {
    format!("KUBECONFIG=kubeconfig:users kubectl-placement {EXPLAIN}")
}

#[test]
fn runs_side_by_side_refresh_once_and_change_only_the_tokens() {
    let (server, sandbox) = logged_in();
    let first_file = sandbox.read("kubeconfig");
    sandbox.shell(&format!("{0} & {0} && wait $!", line())).exits(0);
    assert_eq!(sandbox.read("users"), users(&server, &id_token(FUTURE), "second"));
    assert_eq!(sandbox.read("kubeconfig"), first_file);
    assert!(!sandbox.file("users.lock").exists());
    let last = server.take_requests().pop().unwrap();
    assert_eq!(last.header("authorization"), [format!("Bearer {}", id_token(FUTURE))]);
}

#[test]
fn no_token_is_spent_whose_successor_cannot_be_stored() {
    let (server, sandbox) = logged_in();
    let piped = format!("cat users | KUBECONFIG=kubeconfig:/dev/stdin kubectl-placement {EXPLAIN}");
    sandbox.shell(&piped).gives_up(&["cannot be stored"]);
    sandbox.write("users.lock", "");
    sandbox.shell(&line()).gives_up(&["users.lock"]);
    assert!(sandbox.file("users.lock").exists() && server.take_requests().is_empty());
}

#[test]
fn a_refused_refresh_leaves_the_file_alone() {
    let (server, sandbox) = logged_in();
    let revoked = users(&server, &id_token(1), "revoked");
    sandbox.write("users", &revoked);
    sandbox.shell(&line()).gives_up(&["invalid_grant", "log in"]);
    assert_eq!(sandbox.read("users"), revoked);
}
