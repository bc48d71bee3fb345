//! What the plugin asks of the API server, and what it says when it is refused.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_plugin_only_reads_and_does_what_it_can_with_few_permissions() {
    let Some(mut lab) = Lab::start() else { return };
    let ours = |object: Object| object.namespace(TENANT_NAMESPACE);
    lab.create([
        node("n1"),
        ours(object("v1", "Secret", "password")).with(json!({"stringData": {"password": "hunter2"}})),
        ours(quota("ceiling", json!({"requests.cpu": "10"}))),
        ours(claim("search-index", "absent")),
    ]);
    lab.sync_scheduler();
    let refused = ours(deployment("refused", 1)).cpu("11");
    let unscheduled = [ours(pod("large")).cpu("5"), ours(pod("search")).cpu("1").mounts("search-index")];
    // A pod that waits for a Secret is the one most likely to tempt the plugin into reading it.
    let needs_secret = ours(pod("needs-secret"))
        .cpu("1")
        .container(
            json!({"envFrom": [{"secretRef": {"name": "password"}}, {"secretRef": {"name": "absent"}}]}),
        )
        .stuck_waiting("CreateContainerConfigError", "secret \"absent\" not found");
    lab.create(unscheduled.iter().chain([&refused, &needs_secret]).cloned());
    lab.wait_for_condition(&refused, "ReplicaFailure", "True");
    lab.wait_for_condition(&needs_secret, "Ready", "False");
    for pod in &unscheduled {
        lab.wait_for_condition(pod, "PodScheduled", "False");
    }

    nothing_is_written_and_no_secret_is_read(&lab);
    connection_flags_choose_the_user(&lab);
    one_namespace_is_enough_for_quotas_claims_and_the_schedulers_words(&lab);
    a_forbidden_kind_is_named(&lab);
}

fn nothing_is_written_and_no_secret_is_read(lab: &Lab) {
    let is_read = |request: &Value| matches!(text(&request["verb"]), "get" | "list" | "watch");
    let is_review = |request: &Value| request["objectRef"]["apiGroup"] == "authorization.k8s.io";
    let is_dry_run = |request: &Value| text(&request["requestURI"]).contains("dryRun=All");
    for user in [User::Viewer, User::Admin] {
        let sandbox = lab.user(user);
        sandbox.placement("explain -A --reads-only").exits(1).prints(&["large", "refused", "needs-secret"]);
        sandbox.placement("snapshot saved.json").exits(0);
        for request in lab.requests_by(user) {
            assert!(is_read(&request) || is_review(&request), "{request:#}");
        }

        sandbox.placement("explain -A").exits(1).prints(&["large", "refused", "needs-secret"]);
        let requests = lab.requests_by(user);
        assert!(
            requests.iter().any(|request| request["objectRef"]["resource"] == "pods"),
            "nothing was audited"
        );
        for request in &requests {
            assert!(is_read(request) || is_review(request) || is_dry_run(request), "{request:#}");
            assert_ne!(request["objectRef"]["resource"], "secrets", "{request:#}");
        }
    }
}

fn connection_flags_choose_the_user(lab: &Lab) {
    let admin = lab.user(User::Admin);
    let feasible_nodes = |flags: &str| {
        let run = admin.placement(&format!("explain large -n {TENANT_NAMESPACE} -o json {flags}"));
        run.exits(1).json()["pods"][0]["feasibleNodes"].take()
    };
    assert_eq!(feasible_nodes("--context lab"), json!([]));
    assert_eq!(feasible_nodes("--as tenant"), Value::Null);
    assert_eq!(feasible_nodes("--token tenant-token"), Value::Null);
    admin.placement("explain --token expired").gives_up(&["credentials"]);
}

fn one_namespace_is_enough_for_quotas_claims_and_the_schedulers_words(lab: &Lab) {
    let tenant = lab.user(User::Tenant);
    let report = tenant.placement("explain -o json").exits(1).json();
    let large = named(&report["pods"], "large");
    assert_eq!(large["verdict"], "blocked");
    assert_eq!(large["feasibleNodes"], Value::Null);
    assert!(text(&large["observed"]["message"]).contains("1 Insufficient cpu"), "{large:#}");
    assert_eq!(rules(named(&report["workloads"], "refused")), ["ResourceQuota"]);
    assert!(report["notChecked"].to_string().contains("nodes"), "{report:#}");
    tenant.placement("explain -o wide").exits(1).prints(&["Insufficient cpu", "ceiling", "search-index"]);

    // Seeing no pod is not the same as there being none.
    let blind = tenant.placement("explain -n default").exits(2);
    assert!(format!("{}{}", blind.stdout, blind.stderr).contains("list pods"), "{blind}");
}

fn a_forbidden_kind_is_named(lab: &Lab) {
    lab.allow_reading(User::Tenant, &["nodes", "pods"], None);
    let report = lab.user(User::Tenant).placement("explain -o json").exits(1).json();
    assert_eq!(rules(named(&report["pods"], "large")), ["NodeResourcesFit"]);
    assert!(report["notChecked"].to_string().contains("storageclasses"), "{report:#}");
}
