//! `check-manifest` on whether pods fit and rollouts finish, without a server.

use serde_json::{Value, json};

use crate::support::*;

/// Checks an input against a snapshot of `cluster`, or alone if that is empty.
#[track_caller]
pub(super) fn check(cluster: &[Object], input: &[Object], arguments: &str) -> Run {
    let sandbox = Sandbox::offline();
    sandbox.write("cluster.json", list(cluster.to_vec()).to_string());
    sandbox.write("app.yaml", documents(input.to_vec()));
    let source = if cluster.is_empty() { "--offline" } else { "--snapshot cluster.json" };
    sandbox.placement(&format!("check-manifest app.yaml {source} {arguments}"))
}

/// Checks some fields of the first workload, the diagnostics' codes and the exit code.
#[track_caller]
fn expect(run: Run, fields: Value, codes: &[&str], exit: i32) {
    let report = run.json();
    for (pointer, value) in fields.as_object().unwrap() {
        assert_eq!(report["workloads"][0].pointer(&format!("/{pointer}")), Some(value), "{pointer} in {run}");
    }
    let found: Vec<_> = items(&report["diagnostics"]).iter().map(|found| text(&found["code"])).collect();
    assert_eq!(found, codes, "{run}");
    run.exits(exit);
}

#[track_caller]
fn report(cluster: &[Object], input: &[Object]) -> Run {
    check(cluster, input, "-o json")
}

fn two_nodes() -> Vec<Object> {
    vec![node("a"), node("b")]
}

/// Two nodes, and a Deployment named `web` with a ready pod on each node that is listed.
pub(super) fn running(web: &Object, nodes: &[&str]) -> Vec<Object> {
    let owned = |object: Object, kind: &str, owner: &str| {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": owner, "controller": true});
        let uid = object.name().to_owned();
        object.namespace("default").with(json!({"metadata": {"uid": uid, "ownerReferences": [owner]}}))
    };
    let set = web.clone().with(json!({"kind": "ReplicaSet", "metadata": {"name": "web-1"}}));
    let pods = nodes.iter().enumerate().map(|(at, node)| {
        let pod =
            object("v1", "Pod", &format!("web-1-{at}")).with(web.0["spec"]["template"].clone()).on(node);
        owned(pod, "ReplicaSet", "web-1").with(
            json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}),
        )
    });
    let web = web.clone().namespace("default").with(json!({"metadata": {"uid": "web"}}));
    two_nodes().into_iter().chain([web, owned(set, "Deployment", "web")]).chain(pods).collect()
}

fn storage_class(name: &str) -> Object {
    object("storage.k8s.io/v1", "StorageClass", name)
        .with(json!({"provisioner": "ebs.csi.aws.com", "volumeBindingMode": "WaitForFirstConsumer"}))
}

#[test]
fn a_quota_in_the_input_delays_the_next_rollout_without_a_cluster() {
    let input = |cpu| [deployment("web", 3).cpu("500m"), quota("compute", json!({"requests.cpu": cpu}))];
    let delayed = json!({"placed": null, "nextRollout/verdict": "delayed", "fixes/0/edits/0/value": "3"});
    expect(report(&[], &input("2")), delayed, &["next-rollout-delayed"], 0);
    expect(report(&[], &input("3")), json!({"nextRollout/verdict": "completes"}), &[], 0);
    expect(report(&[], &input("1500m")), json!({"nextRollout/verdict": "stuck"}), &["next-rollout-stuck"], 0);
    expect(report(&[], &input("1")), json!({"blockers/0/rule": "ResourceQuota"}), &["pods-refused"], 1);
}

#[test]
fn replicas_come_from_the_first_source_that_has_them() {
    let web = deployment("web", 2);
    let silent = web.clone().spec(json!({"replicas": null}));
    let live = running(&deployment("web", 3), &["a", "a", "b"]);
    for (from, replicas, cluster, input, flag) in [
        ("flag", 7, &live, vec![web.clone()], "--replicas 7"),
        ("manifest", 2, &live, vec![web], ""),
        ("cluster", 3, &live, vec![silent.clone(), hpa("web", 2, 5)], ""),
        ("autoscaler", 4, &two_nodes(), vec![silent.clone(), hpa("web", 4, 5)], ""),
        ("autoscaler", 4, &Vec::new(), vec![silent.clone(), hpa("web", 4, 5)], ""),
        ("default", 1, &two_nodes(), vec![silent], ""),
    ] {
        let run = check(cluster, &input, &format!("-o json {flag}"));
        expect(run, json!({"replicasFrom": from, "replicas": replicas}), &[], 0);
    }
}

#[test]
fn a_shortage_is_an_error_until_nodes_are_added_or_expected() {
    let with =
        |flags: &str| check(&two_nodes(), &[deployment("web", 2).cpu("1")], &format!("-o json {flags}"));
    expect(with(""), json!({"placed": 2, "headroom": 6}), &[], 0);
    expect(with("--replicas 9"), json!({"placed": 8, "headroom": 0}), &["pods-pending"], 1);
    expect(with("--replicas 9 --add-node a=3"), json!({"placed": 9, "headroom": 11}), &[], 0);
    expect(with("--replicas 9 --autoscaled"), json!({"placed": 9}), &["needs-nodes"], 0);
    let too_big = check(&two_nodes(), &[deployment("web", 1).cpu("5")], "-o json --autoscaled");
    expect(too_big, json!({"placed": 0}), &["pods-pending"], 1);
}

#[test]
fn an_autoscalers_maximum_has_to_fit() {
    let input = |most| [deployment("web", 2).cpu("1").spec(json!({"replicas": null})), hpa("web", 2, most)];
    expect(report(&two_nodes(), &input(8)), json!({"placed": 2}), &[], 0);
    expect(report(&two_nodes(), &input(9)), json!({"placed": 2}), &["autoscaler-maximum"], 0);
    check(&two_nodes(), &input(9), "").prints(&["allows 9 replicas, but only 8 would run"]);
}

#[test]
fn an_unchanged_workload_is_not_counted_twice() {
    let web = deployment("web", 4).cpu("1500m");
    let run = report(&running(&web, &["a", "a", "b", "b"]), &[web]);
    expect(run, json!({"placed": 4, "headroom": 0, "rollout/verdict": "none"}), &["next-rollout-delayed"], 0);
}

#[test]
fn a_disk_for_one_node_holds_up_a_surge_but_not_a_recreate() {
    let web = deployment("web", 1).cpu("3").mounts("data");
    let disk = object("v1", "PersistentVolume", "disk").spec(json!({
        "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "storageClassName": "fast",
        "csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "disk"},
        "claimRef": {"namespace": "default", "name": "data"},
    }));
    let data = claim("data", "fast").namespace("default").spec(json!({"volumeName": "disk"})).with(json!({
        "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "status": {"phase": "Bound"},
    }));
    let cluster = [running(&web, &["a"]), vec![storage_class("fast"), disk, data]].concat();
    let new = [web.new_image()];
    expect(report(&cluster, &new), json!({"rollout/verdict": "stuck"}), &["rollout-stuck"], 1);
    check(&cluster, &new, "").prints(&["ReadWriteOnce", "Use the Recreate strategy"]);
    let recreated = new.map(|web| web.spec(json!({"strategy": {"type": "Recreate"}})));
    expect(report(&cluster, &recreated), json!({"rollout": {"verdict": "completes", "peakPods": 1}}), &[], 0);
}

#[test]
fn each_replica_of_a_stateful_set_needs_its_own_claim() {
    let db = stateful_set("db", 3).spec(json!({"volumeClaimTemplates": [claim("data", "local").0]}));
    let class = storage_class("local").with(json!({"provisioner": "kubernetes.io/no-provisioner"}));
    let volumes = [local_volume("one", "local", "a"), local_volume("two", "local", "b")];
    let run = report(&two_nodes(), &[vec![db.clone(), class], volumes.to_vec()].concat());
    expect(run, json!({"placed": 2, "blockers/0/rule": "VolumeBinding"}), &["pods-pending"], 1);

    let input = |claims| {
        [db.clone(), storage_class("local"), quota("disks", json!({"persistentvolumeclaims": claims}))]
    };
    expect(report(&two_nodes(), &input("3")), json!({"placed": 3}), &[], 0);
    expect(report(&two_nodes(), &input("2")), json!({"placed": 2}), &["pods-refused"], 1);
}

#[test]
fn the_pods_of_a_job_may_take_turns() {
    let nightly = |job: Object| {
        object("batch/v1", "CronJob", "nightly")
            .spec(json!({"schedule": "0 3 * * *", "jobTemplate": {"spec": job.0["spec"]}}))
    };
    for wrap in [|job| job, nightly] {
        let run = |cpu, parallelism: u32| {
            report(&two_nodes(), &[wrap(job("batch").cpu(cpu).spec(json!({"parallelism": parallelism})))])
        };
        expect(run("3", 2), json!({"replicas": 2, "placed": 2}), &[], 0);
        expect(run("3", 5), json!({"replicas": 5, "placed": 2}), &["pods-pending"], 0);
        expect(run("5", 1), json!({"placed": 0}), &["pods-pending"], 1);
    }
}

#[test]
fn what_the_input_brings_along_counts() {
    let web = deployment("web", 1).mounts("data").pod_spec(json!({"priorityClassName": "high"}));
    let defaults = json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]});
    let namespaced = [
        web.spec(json!({"strategy": {"type": "Recreate"}})),
        claim("data", "fast"),
        quota("compute", json!({"requests.cpu": "3"})),
        object("v1", "LimitRange", "defaults").spec(defaults),
    ];
    let shared = [namespace("shop"), storage_class("fast"), priority_class("high", 1000)];
    let input = [&namespaced.map(|object| object.namespace("shop"))[..], &shared].concat();
    expect(report(&two_nodes(), &input), json!({"namespace": "shop", "placed": 1, "headroom": 2}), &[], 0);
    for missing in ["PersistentVolumeClaim", "StorageClass", "PriorityClass"] {
        let rest: Vec<_> = input.iter().filter(|object| object.0["kind"] != missing).cloned().collect();
        assert_eq!(report(&two_nodes(), &rest).exits(1).json()["workloads"][0]["placed"], 0, "{missing}");
    }
}

#[test]
fn the_reports_are_as_reviewed() {
    let web = deployment("web", 2).container(json!({"ports": [{"containerPort": 80, "hostPort": 8080}]}));
    let new = web.clone().new_image();
    insta::assert_snapshot!("stuck", check(&running(&web, &["a", "b"]), &[new], "").exits(1).stdout);
    let input = [deployment("api", 3).cpu("1"), deployment("web", 3).cpu("2")];
    insta::assert_snapshot!("short", check(&two_nodes(), &input, "").exits(1).stdout);
}

#[test]
fn two_billion_replicas_of_any_kind_fill_the_cluster_and_no_more() {
    let count = 2_000_000_000;
    let parallel = json!({"podManagementPolicy": "Parallel"});
    let template = job("web").spec(json!({"parallelism": count})).0["spec"].clone();
    let workloads = [
        deployment("web", count),
        deployment("web", count).with(json!({"kind": "ReplicaSet"})),
        stateful_set("web", count),
        stateful_set("web", count).spec(parallel),
        job("web").spec(template.clone()),
        object("batch/v1", "CronJob", "web")
            .spec(json!({"schedule": "@daily", "jobTemplate": {"spec": template}})),
    ];
    for workload in workloads {
        let exit = if workload.0["apiVersion"] == "batch/v1" { 0 } else { 1 };
        let counts = json!({"replicas": count, "placed": 220});
        expect(report(&two_nodes(), &[workload]), counts, &["pods-pending"], exit);
    }
}
