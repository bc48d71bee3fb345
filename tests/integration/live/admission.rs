//! Workloads whose pods the API server refuses to create.

use serde_json::json;

use crate::support::*;

struct Refusal {
    workload: Object,
    missing: u32,
    rule: &'static str,
    /// What the text must name for the user to find the cause.
    phrases: &'static [&'static str],
}

#[test]
fn refused_workloads_are_listed_with_the_cause() {
    let Some(lab) = Lab::start() else { return };
    let (_held, dead_webhook) = closed_port();
    lab.create([
        node("n1"),
        node("n2"),
        namespace("capped"),
        quota("ceiling", json!({"requests.cpu": "1500m"})).namespace("capped"),
        namespace("bounded"),
        object("v1", "LimitRange", "bounds")
            .namespace("bounded")
            .spec(json!({"limits": [{"type": "Container", "min": {"cpu": "250m"}}]})),
        priority_class("business-critical", 1000),
        object("node.k8s.io/v1", "RuntimeClass", "sandboxed").with(json!({"handler": "runsc"})),
        namespace("hardened").label("pod-security.kubernetes.io/enforce", "baseline"),
        namespace("guarded"),
        object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "policy").with(json!({
            "webhooks": [{
                "name": "pods.policy.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
                "clientConfig": {"url": format!("https://{dead_webhook}/")},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "guarded"}},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
            }],
        })),
    ]);
    lab.wait_until_refused(&pod("probe").namespace("guarded"));
    lab.wait_until_refused(&pod("probe").namespace("bounded").cpu("100m"));

    let refusals = refusals();
    let healthy = deployment("healthy", 2);
    lab.create(refusals.iter().map(|refusal| refusal.workload.clone()).chain([healthy.clone()]));
    for Refusal { workload, .. } in &refusals {
        if workload.0["kind"] == "Deployment" {
            lab.wait_for_condition(workload, "ReplicaFailure", "True");
        } else {
            lab.wait_for_event(workload, "FailedCreate");
        }
    }
    lab.wait_until(&healthy, |healthy| healthy["status"]["readyReplicas"] == 2);

    // Only the admin's dry runs are answered. The others must manage with what the controllers recorded.
    let (admin, viewer) = (lab.user(User::Admin), lab.user(User::Viewer));
    viewer.placement("snapshot saved.json").exits(0);
    for (user, flags) in
        [(&admin, ""), (&admin, "--reads-only"), (&viewer, ""), (&viewer, "--snapshot saved.json")]
    {
        let run = user.placement(&format!("explain -A -o json {flags}")).exits(1);
        let workloads = &run.json()["workloads"];
        assert_eq!(items(workloads).len(), refusals.len(), "{run}");
        for Refusal { workload, missing, rule, .. } in &refusals {
            let found = named(workloads, workload.name());
            assert_eq!(found["kind"], workload.0["kind"], "{flags} {found:#}");
            assert_eq!(found["missing"], *missing, "{flags} {found:#}");
            assert_eq!(rules(found), [*rule], "{flags} {found:#}");
        }
    }
    for Refusal { workload, phrases, .. } in &refusals {
        let namespace = workload.0["metadata"]["namespace"].as_str().unwrap_or("default");
        let target = format!("{}/{}", text(&workload.0["kind"]).to_lowercase(), workload.name());
        admin.placement(&format!("explain -n {namespace} {target}")).exits(1).prints(phrases);
    }
    admin.placement("explain deployment/healthy").exits(0);
}

fn refusals() -> Vec<Refusal> {
    let refusal = |workload, missing, rule, phrases| Refusal { workload, missing, rule, phrases };
    vec![
        refusal(
            deployment("greedy", 3).namespace("capped").cpu("1"),
            2,
            "ResourceQuota",
            &["ceiling", "requests.cpu"],
        ),
        refusal(
            stateful_set("vague", 1).namespace("capped"),
            1,
            "ResourceQuota",
            &["ceiling", "requests.cpu"],
        ),
        refusal(
            deployment("tiny", 2).namespace("bounded").cpu("100m"),
            2,
            "LimitRanger",
            &["bounds", "250m"],
        ),
        refusal(
            job("migrate").pod_spec(json!({"serviceAccountName": "migrator"})),
            1,
            "ServiceAccount",
            &["migrator"],
        ),
        refusal(
            daemon_set("agent").pod_spec(json!({"priorityClassName": "urgent"})),
            2,
            "Priority",
            &["urgent", "business-critical"],
        ),
        refusal(
            deployment("untrusted", 1).pod_spec(json!({"runtimeClassName": "gvisor"})),
            1,
            "RuntimeClass",
            &["gvisor", "sandboxed"],
        ),
        refusal(
            deployment("sniffer", 1).namespace("hardened").pod_spec(json!({"hostNetwork": true})),
            1,
            "PodSecurity",
            &["baseline", "hostNetwork"],
        ),
        refusal(
            deployment("api", 2).namespace("guarded"),
            2,
            "AdmissionWebhook",
            &["pods.policy.example.com"],
        ),
    ]
}
