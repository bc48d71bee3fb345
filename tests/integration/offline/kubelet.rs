//! What a kubelet rejects, and a scheduler that has stopped.

use serde_json::{Value, json};

use super::{
    explain,
    placement::{check, running},
};
use crate::support::*;

fn created(object: Object, time: &str) -> Object {
    object.with(json!({"metadata": {"creationTimestamp": format!("2026-01-01T{time}:00Z")}}))
}

#[test]
fn a_named_node_applies_only_the_kubelets_rules() {
    let web = |replicas| deployment("web", replicas).on("a");
    let taint = |effect: &str| node("a").spec(json!({"taints": [{"key": "gpu", "effect": effect}]}));
    let status = |status: Value| node("a").with(json!({"status": status}));
    let under = |condition: &str| status(json!({"conditions": [{"type": condition, "status": "True"}]}));
    let port = json!({"ports": [{"containerPort": 80, "hostPort": 80}]});
    let strict = web(1).pod_spec(json!({"securityContext": {"supplementalGroupsPolicy": "Strict"}}));
    for (node, workload, placed, reason) in [
        (node("a").spec(json!({"unschedulable": true})), web(1), 1, ""),
        (taint("NoSchedule"), web(1), 1, ""),
        (taint("NoExecute"), web(1), 0, "TaintToleration"),
        (node("a"), web(3).cpu("2"), 2, "OutOfcpu"),
        (node("a"), web(2).container(port), 1, "NodePorts"),
        (node("a"), web(1).pod_spec(json!({"nodeSelector": {"pool": "db"}})), 0, "NodeAffinity"),
        (node("a"), web(1).container(json!({"resources": {"limits": {"example.com/licence": 1}}})), 1, ""),
        (under("DiskPressure"), web(1).cpu("1"), 0, "Evicted"),
        (under("MemoryPressure"), web(1).cpu("1"), 1, ""),
        (node("a"), strict.clone(), 0, "SupplementalGroupsPolicyNotSupported"),
        (status(json!({"features": {"supplementalGroupsPolicy": true}})), strict, 1, ""),
    ] {
        let run = check(&[node], &[workload], "-o json").exits((!reason.is_empty()).into()).prints(&[reason]);
        assert_eq!(run.json()["workloads"][0]["placed"], placed, "{run}");
    }
}

#[test]
fn the_scheduler_does_not_read_the_pods_system() {
    let web = deployment("web", 1).pod_spec(json!({"os": {"name": "windows"}}));
    let mixed = [node("a").label("kubernetes.io/os", "windows"), node("b")];
    let selecting = web.clone().pod_spec(json!({"nodeSelector": {"kubernetes.io/os": "windows"}}));
    let input = [web];
    check(&[node("b")], &input, "").exits(1).prints(&["PodOSNotSupported", "no node runs windows"]);
    check(&mixed, &input, "").exits(1).prints(&["add the nodeSelector kubernetes.io/os=windows"]);
    check(&mixed, &[selecting], "").exits(0);
}

#[test]
fn an_unsafe_sysctl_is_not_checked() {
    let sysctls = json!([{"name": "net.core.somaxconn", "value": "1024"}]);
    let web = deployment("web", 1).pod_spec(json!({"securityContext": {"sysctls": sysctls}}));
    check(&[node("a")], &[web], "").exits(0).prints(&["allow sysctl net.core.somaxconn"]);
}

#[test]
fn repeated_rejections_are_named_until_a_later_pod_runs() {
    let failed = json!({"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": "Pod was rejected: card 2"});
    // Two pods were rejected at 10:00. The third has this status, and was created at this time.
    let cluster = |last: &Value, time: &str| {
        let objects = running(&deployment("web", 1), &["a", "a", "a"]).into_iter().map(|one| {
            let (status, time) = match one.name() {
                "web-1-0" | "web-1-1" => (&failed, "10:00"),
                "web-1-2" => (last, time),
                _ => return one,
            };
            created(one, time).with(json!({"status": null})).with(json!({"status": status}))
        });
        objects.collect::<Vec<_>>()
    };
    let pending = json!({"phase": "Pending"});
    explain(cluster(&pending, "10:01"), "")
        .exits(1)
        .prints(&["a has rejected 2 pods with Unexpected", "card 2"]);
    explain(cluster(&failed, "10:01"), "").exits(1).prints(&["rejected by a kubelet", "rejected 3 pods"]);
    explain(cluster(&pending, "12:00"), "").exits(0);
    explain(cluster(&json!({"phase": "Running"}), "10:01"), "").exits(0);
    explain(cluster(&json!({"phase": "Running"}), "10:01"), "web-1-0")
        .exits(1)
        .prints(&["Failed.", "card 2"]);
}

#[test]
fn an_image_for_another_platform_is_named() {
    let waiting =
        json!({"reason": "ErrImagePull", "message": "no match for platform in manifest: not found"});
    let status = json!({"containerStatuses": [{"name": "app", "state": {"waiting": waiting}}]});
    let objects =
        [node("a").label("kubernetes.io/arch", "arm64"), pod("web").on("a").with(json!({"status": status}))];
    explain(objects, "").exits(1).prints(&["has no build for a, which is linux/arm64"]);
}

#[test]
fn the_scheduler_has_stopped_if_it_has_answered_no_pod_for_five_minutes() {
    let waiting = created(pod("web"), "10:00");
    let later = created(pod("api").on("a"), "10:01").with(json!({"status": {"phase": "Running"}}));
    for (now, other, verdict, exit) in
        [("10:04", None, "fits", 0), ("10:06", None, "no-scheduler", 1), ("10:06", Some(later), "fits", 0)]
    {
        let objects = [created(node("a"), now), waiting.clone()].into_iter().chain(other);
        let run = explain(objects, "-o json").exits(exit);
        assert_eq!(run.json()["pods"][0]["verdict"], verdict, "{run}");
        assert_eq!(run.json()["pods"][0]["fixes"], json!([]), "{run}");
    }
}

#[test]
fn a_pod_waiting_for_its_provisioner_is_not_blamed_on_the_scheduler() {
    let selected = json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "a"}}});
    // The wait cannot have begun before the node came.
    for (node_came, now, verdict, exit) in
        [("09:00", "10:04", "fits", 0), ("09:00", "10:06", "starting", 1), ("10:05", "10:06", "fits", 0)]
    {
        let mut world = World(vec![created(node("a"), node_came), created(node("b"), now)]);
        world
            .disk_class()
            .put(claim("data", "disks").with(selected.clone()))
            .put(created(pod("db").mounts("data"), "10:00"));
        let run = world.explain("").exits(exit);
        assert_eq!(run.json()["pods"][0]["verdict"], verdict, "{run}");
        assert_eq!(run.stdout.contains("provisioner disks.example.com has not made"), exit == 1, "{run}");
    }
}
