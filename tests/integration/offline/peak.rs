//! `--peak`: every HorizontalPodAutoscaler at its maximum together.

use serde_json::json;

use crate::support::*;

fn autoscaler(target: &Object, most: u32) -> Object {
    let reference =
        json!({"apiVersion": target.0["apiVersion"], "kind": target.kind(), "name": target.name()});
    object("autoscaling/v2", "HorizontalPodAutoscaler", target.name())
        .spec(json!({"scaleTargetRef": reference, "maxReplicas": most}))
}

/// Two workloads of 1 cpu a pod on 8 cpu.
fn world(most: u32) -> World {
    let mut world =
        World(["a", "b"].map(|name| node(name).label("eks.amazonaws.com/nodegroup", "general")).into());
    for workload in [
        deployment("cart", 1).cpu("1"),
        stateful_set("search", 1).cpu("1").spec(json!({"podManagementPolicy": "Parallel"})),
    ] {
        world.run(&workload, &["a"]).put(autoscaler(&workload, most));
    }
    world
}

#[test]
fn all_maxima_have_to_fit_together() {
    world(4).explain("--peak").exits(0);
    world(6).explain("").exits(0);
    let stopped = |workload: Object| workload.spec(json!({"replicas": 0}));
    world(6).edit("StatefulSet", "search", stopped).remove("Pod", "search-0").explain("--peak").exits(0);
    let run = world(6).explain("--peak").exits(1);
    let peak = &run.json()["whatIf"]["peak"];
    assert_eq!(
        json!([peak["addedPods"], peak["pending"], peak["nodesNeeded"][0]["count"]]),
        json!([10, 4, 1])
    );
    world(6)
        .ask("explain --peak", &[])
        .prints(&["4 pods in the cluster would stay Pending until there is 1 more node in pool general"]);
    world(6).explain("--peak --add-node a").exits(0);
}

#[test]
fn a_quota_that_is_reached_first_is_named() {
    world(4)
        .cpu_quota(3000)
        .ask("explain --peak", &[])
        .exits(1)
        .prints(&["a quota is reached first: default/cpu (at 5000m requests.cpu)"]);
}

#[test]
fn every_command_starts_from_the_peak() {
    let (world, more) = (world(4), deployment("more", 1).cpu("1"));
    for (flag, exit) in [("", 0), ("--peak", 1)] {
        world.drain(&format!("a {flag}")).exits(exit);
        world.check(&more, flag).exits(exit);
        assert_eq!(world.audit(flag).json()["whatIf"]["peak"].is_object(), exit == 1);
        assert_eq!(
            items(&world.ask(&format!("shrink -o json {flag}"), &[]).json()["together"]["removable"])
                .is_empty(),
            exit == 1
        );
    }
    world.ask("snapshot --peak", &[]).gives_up(&["--peak"]);
}

#[test]
fn a_target_that_cannot_be_scaled_is_not_checked() {
    let mut world = world(2);
    world.put(autoscaler(&object("example.com/v1", "Kiln", "oven"), 9));
    world.ask("explain --peak", &[]).exits(0).prints(&["! ", "the peak of kiln/oven"]);
}
