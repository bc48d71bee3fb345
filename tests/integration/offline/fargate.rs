//! A pod on Fargate or on a virtual node has a machine of its own.

use serde_json::json;

use crate::support::*;

const COMPUTE_TYPE: &str = "eks.amazonaws.com/compute-type";

fn on_fargate(pod: Object) -> Object {
    pod.pod_spec(json!({"schedulerName": "fargate-scheduler"}))
}

fn app() -> Object {
    deployment("app", 2).cpu("1")
}

/// As on EKS, only the pods name Fargate's scheduler.
fn world() -> World {
    let mut world = World::default();
    world.run(&app(), &["fargate-0", "fargate-1"]);
    for at in 0..2 {
        let machine =
            node(&format!("fargate-{at}")).label(COMPUTE_TYPE, "fargate").taint(COMPUTE_TYPE, "fargate");
        world.put(machine.allocatable(json!({"cpu": "1", "pods": "1"}))).edit(
            "Pod",
            &format!("app-{at}"),
            on_fargate,
        );
    }
    world
}

#[test]
fn a_healthy_workload_comes_back_drains_and_rolls() {
    let audit = world().audit("").exits(0).json();
    let audited = named(&audit["workloads"], "app");
    assert_eq!(
        json!([audited["comesBack"], audited["survives"]["node"], audited["nextRollout"]["verdict"]]),
        json!([true, true, "completes"])
    );
    assert_eq!(world().drain("fargate-0").exits(0).json()["pods"][0]["outcome"], "moves");
    world().ask("drain-simulate --rolling 1", &[]).exits(0);
    let checked = world()
        .check(&app().spec(json!({"replicas": 30})).new_image(), "--fail-on custom-scheduler")
        .exits(0)
        .json();
    assert_eq!(checked["workloads"][0]["placed"], 30);
    assert_eq!(world().ask("shrink -o json", &[]).json()["together"]["removable"], json!([]));
}

#[test]
fn a_new_workload_is_taken_to_follow_its_namespace() {
    world()
        .check(&deployment("other", 1), "")
        .exits(0)
        .prints(&["whether a Fargate profile selects deployment/other"]);
    let elsewhere = world().check(&deployment("other", 1).namespace("shop"), "").exits(1).json();
    assert!(!elsewhere["workloads"][0]["fixes"].to_string().contains("tolerations"), "{elsewhere}");
}

#[test]
fn a_pod_that_fargate_does_not_run_is_blocked() {
    world().check(&app().cpu("17"), "").exits(1).prints(&["Fargate gives a pod at most 16"]);
    world()
        .check(&app().pod_spec(json!({"hostNetwork": true})), "")
        .exits(1)
        .prints(&["no pod with hostNetwork"]);
    let explained = world().put(on_fargate(pod("new").cpu("17"))).explain("").exits(1).json();
    assert_eq!(rules(&explained["pods"][0]), ["Fargate"]);
}

#[test]
fn a_node_selector_and_a_missing_claim_count_on_fargate_too() {
    let selecting = |key: &str, value: &str| app().pod_spec(json!({"nodeSelector": {key: value}}));
    world()
        .check(&selecting("kubernetes.io/arch", "arm64"), "")
        .exits(1)
        .prints(&["label kubernetes.io/arch"]);
    world().check(&selecting("kubernetes.io/os", "linux"), "").exits(0);
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "gone"}});
    let mut world = world();
    world.put(object("v1", "PersistentVolumeClaim", "other"));
    world.check(&app().pod_spec(json!({"volumes": [volume]})), "").exits(1).prints(&["gone"]);
}

#[test]
fn a_pending_pod_waits_for_its_node_until_fargate_refuses_it_or_is_late() {
    let mut world = world();
    world.put(on_fargate(pod("new"))).ask("explain", &[]).exits(0).prints(&["Fargate starts a node for it"]);
    world
        .clone()
        .put(namespace("later").ten_minutes_later())
        .ask("explain", &[])
        .exits(1)
        .prints(&["still not started"]);
    world.put(warning("new", "FailedScheduling", "Misconfigured Fargate Profile"));
    world.ask("explain", &[]).exits(1).prints(&["Misconfigured Fargate Profile"]);
}

#[test]
fn the_pods_of_a_virtual_node_are_not_lost_together() {
    let mut world = World::of_nodes(&["n1"]);
    let virtual_only =
        |workload: Object| workload.pod_spec(json!({"nodeSelector": {"type": "virtual-kubelet"}}));
    world.put(node("virtual").label("type", "virtual-kubelet"));
    world.run(&virtual_only(app()), &["virtual"; 2]).run(&virtual_only(deployment("lone", 1)), &["virtual"]);
    let report = world.audit("").exits(0).json();
    assert_eq!(
        ["app", "lone"].map(|name| named(&report["workloads"], name)["survives"]["node"].clone()),
        [true, false]
    );
}
