//! What admission would refuse is found by reading alone, and the real server then refuses it too.

use serde_json::json;

use crate::support::*;

#[test]
fn a_read_only_user_finds_pod_security_and_a_dead_webhook_in_every_command() {
    let Some(mut lab) = Lab::start() else { return };
    lab.create([node("n1"), namespace("locked"), namespace("hooked")]);
    lab.sync_scheduler();
    let web = |home: &str| deployment("web", 1).namespace(home);
    lab.create_ready([web("locked"), web("hooked")]);
    let webhook = json!({
        "name": "guard.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": "default", "name": "no-such-service"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "hooked"}},
    });
    let configuration = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "guard");
    lab.create([node("n2"), configuration.with(json!({"webhooks": [webhook]}))]);
    let (admin, viewer) = (lab.user(User::Admin), lab.user(User::Viewer));
    admin.shell("kubectl label namespace locked pod-security.kubernetes.io/enforce=restricted").exits(0);

    let cases =
        [("locked", "PodSecurity", "violates PodSecurity"), ("hooked", "AdmissionWebhook", "failed calling")];
    for (home, rule, said) in cases {
        wait_for(said, || {
            let run = admin.shell(&format!("kubectl run -n {home} probe --image app --dry-run=server"));
            if run.stderr.contains(said) { Ok(()) } else { Err(run.to_string()) }
        });
        let drain = viewer.placement("drain-simulate n1 --reads-only -o json").exits(1).json();
        let pod = items(&drain["pods"]).iter().find(|pod| pod["namespace"] == home).unwrap();
        assert_eq!((text(&pod["outcome"]), rules(pod)), ("pending", vec![rule]), "{drain:#}");

        viewer.write("app.json", deployment("api", 1).namespace(home).0.to_string());
        let check = viewer.placement("check-manifest app.json --reads-only -o json").exits(1).json();
        assert_eq!(rules(&check["workloads"][0]), [rule], "{check:#}");

        admin.shell(&format!("kubectl scale -n {home} deployment/web --replicas 2")).exits(0);
        lab.wait_for_condition(&web(home), "ReplicaFailure", "True");
        let explained = viewer.placement(&format!("explain -n {home} --reads-only -o json")).exits(1).json();
        assert_eq!(rules(&explained["workloads"][0]), [rule], "{explained:#}");
    }
}
