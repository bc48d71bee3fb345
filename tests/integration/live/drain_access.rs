//! What `drain-simulate` asks of the API server, and what it makes of being refused.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn evictions_are_only_ever_tried() {
    let Some(mut lab) = Lab::start() else { return };
    lab.create([node("n1")]);
    lab.sync_scheduler();
    let ledger = stateful_set("ledger", 1).namespace(TENANT_NAMESPACE);
    lab.create_ready([
        deployment("web", 2),
        budget("web", json!({"maxUnavailable": 1})),
        ledger,
        daemon_set("agent"),
    ]);
    lab.create([node("n2").label("spare", "true")]);
    lab.wait_until(&daemon_set("agent"), |agent| agent["status"]["numberReady"] == 2);
    lab.wait_until(&budget("web", json!({})), |budget| budget["status"]["disruptionsAllowed"] == 1);

    nothing_changes(&lab);
    a_user_who_may_not_evict_is_told_so(&lab);
    what_cannot_be_listed_is_never_all_clear(&lab);
    a_policy_or_a_webhook_blocks_the_drain(&lab);
}

const DRAIN: &str = "drain-simulate n1 --ignore-daemonsets -o json";

fn writes(lab: &Lab, user: User) -> Vec<Value> {
    let mut requests = lab.requests_by(user);
    requests.retain(|request| !matches!(text(&request["verb"]), "get" | "list" | "watch"));
    requests
}

fn nothing_changes(lab: &Lab) {
    let admin = lab.user(User::Admin);
    let versions = || {
        let columns = "custom-columns=:metadata.name,:metadata.resourceVersion";
        admin.shell(&format!("kubectl get pods,nodes,pdb -A -o {columns}")).exits(0).stdout
    };
    let before = versions();
    for flags in
        ["--reads-only", "--each", "--rolling 1", "--outage", "--taint a:NoExecute", "--disable-eviction"]
    {
        let report = admin.placement(&format!("{DRAIN} {flags}")).json();
        assert_eq!(report["source"]["mode"], "cluster", "{flags}");
        assert_eq!(writes(lab, User::Admin), [""; 0], "{flags}");
    }

    let report = admin.placement(&format!("{DRAIN} --dry-run=none")).exits(0).json();
    assert_eq!((&report["source"]["mode"], &report["notChecked"]), (&json!("server"), &json!([])));
    let (evictions, pods): (Vec<_>, Vec<_>) = writes(lab, User::Admin)
        .into_iter()
        .partition(|request| text(&request["requestURI"]).contains("/eviction"));
    assert_eq!(pods.len(), 2, "one replacement for each workload: {pods:#?}");
    assert!(pods.iter().all(|request| text(&request["requestURI"]).contains("dryRun=All")), "{pods:#?}");
    admin.placement(&format!("{DRAIN} --require server")).exits(0);
    assert_eq!(evictions.len(), 3, "one for each pod but the DaemonSet's: {evictions:#?}");
    for request in evictions {
        assert!(text(&request["requestURI"]).ends_with("/eviction?dryRun=All"), "{request:#}");
    }
    assert_eq!(versions(), before);
}

fn a_user_who_may_not_evict_is_told_so(lab: &Lab) {
    let report = lab.user(User::Viewer).placement(DRAIN).exits(0).json();
    assert_eq!(report["source"]["mode"], "cluster");
    assert!(report["notChecked"].to_string().contains("3 evictions: no permission"), "{report:#}");
    assert_eq!(
        writes(lab, User::Viewer).len(),
        4,
        "an eviction for each namespace, and a pod for each workload"
    );
    lab.user(User::Viewer).placement(&format!("{DRAIN} --require server")).exits(2);
}

fn what_cannot_be_listed_is_never_all_clear(lab: &Lab) {
    let tenant = lab.user(User::Tenant);
    tenant.placement(DRAIN).gives_up(&["may not list nodes"]);
    for (granted, missing) in
        [(&["nodes"][..], "pods"), (&["pods", "replicasets", "deployments"], "poddisruptionbudgets")]
    {
        lab.allow_reading(User::Tenant, granted, None);
        for flags in ["", "--ignore forbidden"] {
            tenant
                .placement(&format!("{DRAIN} {flags}"))
                .exits(2)
                .complains(&["too little could be checked"]);
        }
        let report = tenant.placement(DRAIN).json();
        assert!(report["notChecked"].to_string().contains(missing), "{report:#}");
    }
    // What is found stands, whatever else is hidden.
    assert_eq!(tenant.placement("drain-simulate n1 -o json").exits(1).json()["verdict"], "refused");
}

fn a_policy_or_a_webhook_blocks_the_drain(lab: &Lab) {
    let admission = |kind, name| object("admissionregistration.k8s.io/v1", kind, name);
    let evictions = json!([{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/eviction"], "operations": ["CREATE"]}]);
    let (_held, dead_webhook) = closed_port();
    lab.create([
        admission("ValidatingAdmissionPolicy", "keep-ledger").spec(json!({
            "matchConstraints": {"resourceRules": evictions},
            "validations": [{"expression": "request.name != 'ledger-0'", "message": "ask the ledger's operator"}],
        })),
        admission("ValidatingAdmissionPolicyBinding", "keep")
            .spec(json!({"policyName": "keep-ledger", "validationActions": ["Deny"]})),
        admission("ValidatingWebhookConfiguration", "guard").with(json!({"webhooks": [{
            "name": "evictions.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": format!("https://{dead_webhook}/")}, "rules": evictions,
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}},
        }]})),
    ]);
    let admin = lab.user(User::Admin);
    for (app, by) in [("ledger", "keep-ledger"), ("web", "evictions.example.com")] {
        wait_for(by, || {
            let line = format!("kubectl drain n1 --dry-run=server --pod-selector app={app}");
            let run = admin.shell(&line);
            if run.stderr.contains(by) { Ok(()) } else { Err(run.to_string()) }
        });
    }

    let report = admin.placement(DRAIN).exits(1).json();
    assert_eq!(report["verdict"], "blocked");
    for pod in items(&report["pods"]).iter().filter(|pod| pod["outcome"] != "stays") {
        let rule = if pod["name"] == "ledger-0" { "ValidatingAdmissionPolicy" } else { "AdmissionWebhook" };
        assert_eq!(rules(pod), [rule], "{pod:#}");
    }
    admin.shell("kubectl drain n1 --ignore-daemonsets").exits(1).complains(&["ask the ledger's operator"]);

    let line = "drain-simulate n1 --ignore-daemonsets --assume-released evictions.example.com";
    admin.placement(line).exits(1).prints(&["ask the ledger's operator"]);
    admin.placement(&format!("{line},keep-legder")).exits(1).prints(&["did you mean keep-ledger?"]);
    admin.placement(&format!("{line},keep-ledger")).exits(0).prints(&["keep-ledger denies", "assumed"]);
}
