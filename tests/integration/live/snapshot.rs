//! A snapshot stands in for the cluster that it was saved from.

use serde_json::{Value, json};

use crate::support::*;

/// Marks every value that must not leave the cluster.
const PRIVATE: &str = "hunter2";
const KINDS: &str = "namespaces,nodes,pods,pv,pvc,storageclasses,resourcequotas,serviceaccounts,\
                     deployments,replicasets,events";

#[test]
fn a_saved_snapshot_gives_the_live_findings_and_keeps_secrets() {
    let Some(mut lab) = Lab::start() else { return };
    lab.create([
        node("n1").label("disk", "hdd"),
        node("n2").taint("dedicated", "db"),
        claim("index", "absent"),
        quota("ceiling", json!({"requests.cpu": "1"})).namespace(TENANT_NAMESPACE),
        object("v1", "Secret", "password").with(json!({"stringData": {"password": PRIVATE}})),
        object("v1", "ConfigMap", "settings").with(json!({"data": {"password": PRIVATE}})),
    ]);
    lab.sync_scheduler();
    let refused = with_private_values(deployment("refused", 2)).namespace(TENANT_NAMESPACE).cpu("2");
    let starting = pod("starting").on("n1").stuck_waiting("ImagePullBackOff", "Back-off pulling image");
    let unscheduled = [
        with_private_values(pod("large")).cpu("5"),
        pod("picky").pod_spec(json!({"nodeSelector": {"disk": "ssd"}})),
        pod("search").mounts("index"),
    ];
    lab.create(unscheduled.iter().chain([&refused, &starting]).cloned());
    lab.wait_for_condition(&refused, "ReplicaFailure", "True");
    lab.wait_for_condition(&starting, "Ready", "False");
    for pod in &unscheduled {
        lab.wait_for_event(pod, "FailedScheduling");
        lab.wait_for_condition(pod, "PodScheduled", "False");
    }

    // Controllers keep retrying. Equal answers before and after show that the files hold that same state.
    let admin = lab.user(User::Admin);
    let explain = |flags: &str| admin.placement(&format!("explain -A -o json {flags}")).exits(1).json();
    let live = wait_for("the cluster to hold still", || {
        let before = explain("");
        admin.placement("snapshot saved.json").exits(0);
        admin.shell(&format!("kubectl get {KINDS} -A -o json > get.json")).exits(0);
        admin.shell(&format!("kubectl get {KINDS} -A -o yaml > get.yaml")).exits(0);
        let after = explain("");
        if findings(&before) == findings(&after) {
            Ok(after)
        } else {
            Err(format!("{before}\nbecame\n{after}"))
        }
    });
    assert_eq!(names(&live["pods"]), ["large", "picky", "search", "starting"]);
    assert_eq!(names(&live["workloads"]), ["refused"]);
    assert_eq!(live["source"]["context"], "lab");

    let requests = lab.requests_by(User::Admin).len();
    for file in ["saved.json", "get.json", "get.yaml"] {
        let saved = explain(&format!("--snapshot {file}"));
        assert_eq!(findings(&saved), findings(&live), "from {file}");
    }
    let saved = explain("--snapshot saved.json");
    assert_eq!(saved["source"]["kubernetesVersion"], live["source"]["kubernetesVersion"]);
    assert_eq!(lab.requests_by(User::Admin).len(), requests, "--snapshot contacted the cluster");

    assert!(admin.read("get.json").contains(PRIVATE));
    let saved = admin.read("saved.json");
    let leak = saved.lines().find(|line| line.contains(PRIVATE));
    assert_eq!(leak, None);
    assert_eq!(serde_json::from_str::<Value>(&saved).unwrap()["kind"], "List");
}

fn with_private_values(object: Object) -> Object {
    let exec = json!({"exec": {"command": ["login", PRIVATE]}});
    let header = json!({"name": "Authorization", "value": PRIVATE});
    object
        .with(json!({"metadata": {"annotations": {
            "kubectl.kubernetes.io/last-applied-configuration": json!({"password": PRIVATE}).to_string(),
            "example.com/token": PRIVATE,
        }}}))
        .container(json!({
            "command": ["serve", PRIVATE], "args": [PRIVATE], "env": [{"name": "PASSWORD", "value": PRIVATE}],
            "livenessProbe": exec, "lifecycle": {"preStop": exec},
            "readinessProbe": {"httpGet": {"port": 80, "httpHeaders": [header]}},
        }))
        .pod_spec(json!({"initContainers": [{
            "name": "init", "image": "example.com/init:1", "args": [PRIVATE],
            "env": [{"name": "PASSWORD", "value": PRIVATE}], "resources": {"requests": {"cpu": "100m"}},
        }]}))
}

#[test]
fn a_failed_or_forbidden_list_never_replaces_a_good_snapshot() {
    let Some(lab) = Lab::start() else { return };
    lab.create([node("n1"), budget("web", json!({"maxUnavailable": 0}))]);
    let (proxy, sandbox) = lab.behind_proxy();
    sandbox.placement("snapshot nightly.json").exits(0);
    let good = sandbox.read("nightly.json");
    for fault in [Fault::RetryAfter(500, 3600), Fault::Status(403)] {
        proxy.fail(fault, usize::MAX, |request| request.contains("/poddisruptionbudgets"));
        sandbox.placement("snapshot nightly.json").gives_up(&["left as it is", "poddisruptionbudgets"]);
        assert_eq!(sandbox.read("nightly.json"), good, "with {fault:?}");
        assert!(proxy.recover() > 0);
    }

    // A script could move a new file over the good one.
    proxy.fail(Fault::RetryAfter(500, 3600), usize::MAX, |request| request.contains("/poddisruptionbudgets"));
    sandbox.placement("snapshot new.json").gives_up(&["was saved, but it lacks"]);
    sandbox.placement("drain-simulate n1 --snapshot new.json").exits(2).prints(&["poddisruptionbudgets"]);
}
