//! An Argo Rollout is placed and rolled as its controller's source says.

use serde_json::{Value, json};

use crate::support::*;

/// Each pod takes a quarter of a node.
fn rollout(replicas: u32, strategy: Value) -> Object {
    deployment("pay", replicas)
        .with(json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}))
        .spec(json!({"strategy": strategy}))
        .cpu("1")
}

/// Four pods of the Rollout fill one node, and a second has room for `spare` more.
fn running(rollout: &Object, spare: u32) -> World {
    let second = node("n2").allocatable(json!({"cpu": spare.to_string()}));
    World::of_nodes(&["n1"]).put(second).run(rollout, &["n1"; 4]).clone()
}

#[track_caller]
fn check(world: &World, input: &[Object], arguments: &str) -> Run {
    world.ask(&format!("check-manifest app.yaml --ignore-missing-schemas {arguments}"), input)
}

#[test]
fn a_rollout_whose_pods_fit_no_node_fails_the_gate() {
    let (world, pay) = (World::of_nodes(&["n1"]), rollout(3, json!({"canary": {}})));
    let report = check(&world, std::slice::from_ref(&pay), "-o json").exits(0).json();
    assert_eq!(named(&report["workloads"], "pay")["placed"], 3);
    check(&world, &[pay.clone().cpu("64")], "").exits(1).prints(&["all 3 of its pods would stay Pending"]);
    check(&world, &[pay.clone().cpu("64")], "--skip Rollout").exits(0);
    let misspelt = pay.clone().spec(json!({"strategy": {"canary": {"steps": [{"setWeight": "20"}]}}}));
    check(&world, &[misspelt], "--fail-on not-placed").exits(1).prints(&["one of its fields is not valid"]);
    let never = pay.clone().pod_spec(json!({"restartPolicy": "Never"}));
    check(&world, &[never], "").exits(1).prints(&["must be Always in a Rollout"]);
    check(&world, &[pay.spec(json!({"template": null}))], "").exits(1);
}

#[test]
fn each_strategy_needs_its_own_room() {
    let steps = json!([{"setWeight": 50}, {"pause": {}}]);
    let routed = json!({"steps": steps, "trafficRouting": {"istio": {}}});
    let shrinking = json!({"steps": steps, "trafficRouting": {"istio": {}}, "dynamicStableScale": true});
    // The strategy, and the fewest spare pod slots with which it finishes.
    let cases = [
        (json!({"canary": {}}), 0),
        (json!({"canary": {"maxUnavailable": 0}}), 1),
        (json!({"canary": {"steps": steps}}), 0),
        // One pod in five is closer to 20% than one in four, so all four old pods stay.
        (json!({"canary": {"steps": [{"setWeight": 20}]}}), 1),
        (json!({"canary": {"maxSurge": 0, "steps": [{"setWeight": 20}]}}), 0),
        (json!({"canary": shrinking}), 2),
        (json!({"canary": routed}), 4),
        (json!({"blueGreen": {"activeService": "pay"}}), 4),
    ];
    for (strategy, needed) in cases {
        let pay = rollout(4, strategy.clone());
        let verdict = |spare| {
            let report = check(&running(&pay, spare), &[pay.clone().new_image()], "-o json").json();
            named(&report["workloads"], "pay")["rollout"]["verdict"].clone()
        };
        assert!(matches!(text(&verdict(needed)), "completes" | "delayed"), "{strategy}");
        if needed > 0 {
            assert_eq!(verdict(needed - 1), "stuck", "{strategy}");
        }
    }
}

#[test]
fn anti_affinity_keeps_new_pods_off_the_nodes_of_old_ones() {
    let apart = json!({"requiredDuringSchedulingIgnoredDuringExecution": {}});
    for (strategy, exit) in [(json!({}), 0), (json!({"antiAffinity": apart}), 1)] {
        let pay = rollout(1, json!({"blueGreen": strategy}));
        check(World::of_nodes(&["n1"]).run(&pay, &["n1"]), &[pay.clone().new_image()], "").exits(exit);
    }
}

#[test]
fn a_stuck_canary_is_mended_in_its_own_fields() {
    let pay = rollout(4, json!({"canary": {"maxUnavailable": 0}}));
    let run = check(&running(&pay, 0), &[pay.new_image()], "-o json").exits(1);
    run.prints(&["spec.strategy.canary.maxUnavailable"]);

    let pay = rollout(4, json!({"blueGreen": {}}));
    let run = check(&running(&pay, 1), &[pay.new_image()], "-o wide").exits(1);
    assert!(!run.to_string().contains("maxUnavailable"), "{run}");
    run.prints(&["a blue-green update keeps every old pod"]);
}

#[test]
fn a_workload_ref_is_followed_from_either_end() {
    let holder = deployment("template", 0).cpu("1");
    let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "template"});
    let inline = rollout(4, json!({"canary": {}}));
    let pay = inline.clone().spec(json!({"template": null, "workloadRef": reference}));
    let huge = holder.clone().cpu("64");

    let empty = World::of_nodes(&["n1"]);
    check(&empty, &[pay.clone(), holder.clone()], "").exits(0).prints(&["4 of 4"]);
    check(&empty, &[pay.clone(), holder.clone()], "--replicas 3").exits(0).prints(&["3 of 3"]);
    check(&empty, &[pay.clone(), huge.clone()], "").exits(1);
    check(&empty, std::slice::from_ref(&pay), "--fail-on not-placed").exits(1).prints(&["was not found"]);

    let mut world = running(&inline, 1);
    world.put(pay).put(holder.clone());
    check(&world, &[holder], "").exits(0);
    check(&world, &[huge], "")
        .exits(1)
        .prints(&["rollout/pay: all 4 of its pods would stay Pending", "0 of 4"]);
}

#[test]
fn an_experiment_is_not_checked() {
    let pay = rollout(1, json!({"canary": {"steps": [{"experiment": {"templates": []}}]}}));
    check(&World::of_nodes(&["n1"]), &[pay], "--fail-on not-placed")
        .exits(1)
        .prints(&["beyond its replicas"]);
}

#[test]
fn a_rollout_that_was_not_read_is_still_known_to_run() {
    let pay = rollout(4, json!({"canary": {}}));
    let mut world = running(&pay, 0);
    world.remove("Rollout", "pay");
    check(&world, &[pay.cpu("64")], "").exits(1).prints(&["rollouts"]);
}

#[test]
fn an_audit_plays_the_next_rollout_unless_it_was_not_read() {
    let pay = rollout(4, json!({"blueGreen": {}})).with(json!({"status": {"observedGeneration": "7"}}));
    let mut world = running(&pay, 1);
    assert_eq!(named(&world.audit("").json()["workloads"], "pay")["nextRollout"]["verdict"], "stuck");
    world.remove("Rollout", "pay").audit("").prints(&["the snapshot has no", "rollouts"]);
}

#[test]
fn a_fix_for_a_rollout_uses_no_verb_that_kubectl_has_only_for_built_in_kinds() {
    let pay = rollout(1, json!({"canary": {}})).cpu("5");
    let report = World::of_nodes(&["n1"]).run(&pay, &[""]).explain("rollout/pay").exits(1).json();
    let commands = report["pods"][0]["fixes"].to_string();
    assert!(commands.contains("patch rollout/pay") && !commands.contains("set resources"), "{commands}");
}
