//! A whole command through a credential plugin.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn explain_runs_the_credential_plugin_once() {
    let Some(lab) = Lab::start() else { return };
    let waiting = pod("web");
    lab.create([waiting.clone()]);
    lab.wait_for_condition(&waiting, "PodScheduled", "False");
    let admin = lab.user(User::Admin);
    let mut kubeconfig: Value = serde_json::from_str(&admin.read("kubeconfig")).unwrap();
    let user = &mut kubeconfig["users"][0]["user"];
    let version = "client.authentication.k8s.io/v1beta1";
    admin.write(
        "credential",
        json!({"apiVersion": version, "kind": "ExecCredential", "status": user}).to_string(),
    );
    *user = json!({"exec": {"apiVersion": version, "command": "sh", "args": ["-c", "echo run >>runs; cat credential"]}});
    admin.write("kubeconfig", kubeconfig.to_string());

    admin.placement("explain -A").exits(1).prints(&["web"]);
    assert_eq!(admin.read("runs"), "run\n");
    assert!(lab.requests_by(User::Admin).len() > 5);
}
