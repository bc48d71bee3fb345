//! `audit`, against what the controllers do once the pods are really deleted.

use serde_json::{Value, json};

use crate::support::*;

const WORKLOADS: [(&str, &str); 4] =
    [("default", "labelled"), ("default", "ranked"), (TENANT_NAMESPACE, "open"), ("default", "sound")];

fn wait_for_ready(lab: &Lab, (namespace, name): (&str, &str), count: Value) {
    lab.wait_until(&deployment(name, 1).namespace(namespace), |stored| {
        let status = &stored["status"];
        status["observedGeneration"] == stored["metadata"]["generation"]
            && status["readyReplicas"] == count
            && (count.is_null() || [&status["replicas"], &status["updatedReplicas"]] == [&count; 2])
    });
}

#[test]
fn what_has_drifted_does_not_come_back_until_it_is_mended() {
    let Some(mut lab) = Lab::start() else { return };
    lab.create([node("n1").label("disk", "ssd"), node("n2"), priority_class("high", 10)]);
    lab.sync_scheduler();
    lab.create([
        deployment("labelled", 1).pod_spec(json!({"nodeSelector": {"disk": "ssd"}})),
        deployment("ranked", 1).pod_spec(json!({"priorityClassName": "high"})),
        deployment("open", 1).namespace(TENANT_NAMESPACE),
        deployment("sound", 1),
    ]);
    WORKLOADS.into_iter().for_each(|workload| wait_for_ready(&lab, workload, json!(1)));
    let admin = lab.user(User::Admin);
    admin.placement("audit -A").exits(0);

    for drift in [
        "label node n1 disk-",
        "delete priorityclass high",
        "label namespace team pod-security.kubernetes.io/enforce=restricted",
    ] {
        admin.shell(&format!("kubectl {drift}")).exits(0);
    }
    lab.wait_until_refused(&pod("probe").namespace(TENANT_NAMESPACE));
    lab.wait_until_refused(&pod("probe").pod_spec(json!({"priorityClassName": "high"})));
    lab.sync_scheduler();
    let report = admin.placement("audit -A -o json").exits(1).json();
    let of = |name| named(&report["workloads"], name);
    assert_eq!(WORKLOADS.map(|(_, name)| &of(name)["comesBack"]), [false, false, false, true]);

    // One namespace is enough to see what admission refuses.
    let as_tenant = lab.user(User::Tenant).placement("audit -o json").json();
    assert_eq!(named(&as_tenant["workloads"], "open")["evictable"], true);
    assert_eq!(named(&as_tenant["workloads"], "open").get("comesBack"), Some(&Value::Null));
    assert!(items(&as_tenant["notChecked"]).iter().any(|gap| gap["code"] == "forbidden"), "{as_tenant}");

    admin.shell("kubectl delete pods -A -l app").exits(0);
    for (namespace, name) in &WORKLOADS[1..3] {
        lab.wait_for_condition(&deployment(name, 1).namespace(namespace), "ReplicaFailure", "True");
    }
    wait_for("the scheduler's refusal", || {
        let pods = Value::from(lab.list("pods", "default")).to_string();
        if pods.contains("Unschedulable") { Ok(()) } else { Err(pods) }
    });
    WORKLOADS[..3].iter().for_each(|workload| wait_for_ready(&lab, *workload, Value::Null));
    wait_for_ready(&lab, WORKLOADS[3], json!(1));

    for workload in &WORKLOADS[..3] {
        for command in items(&of(workload.1)["fixes"][0]["commands"]) {
            admin.shell(text(command)).exits(0);
        }
        wait_for_ready(&lab, *workload, json!(1));
    }
    admin.placement("audit -A").exits(0);
}

/// The container's script runs here, with the ServiceAccount's token and a function in place of curl.
#[test]
fn the_cron_job_reports_under_the_read_only_role() {
    let Some(lab) = Lab::start() else { return };
    lab.create([node("n1"), pod("bare").on("n1")]);
    lab.wait_for_condition(&pod("bare"), "Ready", "True");
    let admin = lab.user(User::Admin);
    let [role, recipe] =
        ["rbac/read.yaml", "docs/examples/audit-cronjob.yaml"].map(|path| quoted(in_checkout(path)));
    admin.shell(&format!("kubectl apply -f {role} -f {recipe}")).exits(0);
    admin.shell("kubectl -n placement create job now --from cronjob/audit").exits(0);
    let pod =
        wait_for("the Job's pod", || lab.list("pods", "placement").pop().ok_or_else(|| "none".to_owned()));
    let script = text(&pod["spec"]["containers"][0]["command"][2]);
    admin.write("job.sh", format!("curl() {{ echo \"$@\"; cat; }}\n{script}"));
    let token = "$(kubectl -n placement create token audit)";
    admin.shell(&format!("kubectl config set-credentials job --token {token} && kubectl config set-context --current --user job")).exits(0);
    let pushed = wait_for("the binding", || {
        let run = admin.shell("PUSHGATEWAY=gateway sh -e job.sh");
        if run.stdout.contains("workload=\"bare\"} 1") { Ok(run) } else { Err(run.to_string()) }
    });
    let pushed = pushed.exits(0).prints(&["gateway/metrics/job/", "placement_audit_unknown_workloads 0"]);
    assert!(!pushed.stdout.contains("forbidden"), "{pushed}");
}
