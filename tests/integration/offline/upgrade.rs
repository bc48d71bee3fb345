//! `plan-upgrade` under each upgrader.

use serde_json::{Value, json};

use crate::support::*;

const EKS: &str = "eks.amazonaws.com/nodegroup";
const GKE: &str = "cloud.google.com/gke-nodepool";
const AKS: &str = "kubernetes.azure.com/agentpool";
const KARPENTER: &str = "karpenter.sh/nodepool";

/// Each node is in the zone of its first letter.
fn pool(label: &str, nodes: &[&str]) -> World {
    World(nodes.iter().map(|name| node(name).label(label, "main").label(ZONE, &name[..1])).collect())
}

#[track_caller]
fn plan(world: &World, arguments: &str, verdict: &str) -> Value {
    let run = world.ask(&format!("plan-upgrade -o json {arguments}"), &[]);
    assert_eq!(run.json()["verdict"], verdict, "{run}");
    run.exits(i32::from(verdict != "completes")).json()
}

fn waves(plan: &Value) -> Vec<Vec<&str>> {
    items(&plan["waves"]).iter().map(|wave| items(&wave["nodes"]).iter().map(text).collect()).collect()
}

fn guarded(world: &mut World, workload: Object, nodes: &[&str]) -> World {
    world.run(&workload, nodes).put(budget(workload.name(), json!({"maxUnavailable": 1}))).clone()
}

fn in_zone(zone: &str, workload: Object) -> Object {
    workload.pod_spec(json!({"nodeSelector": {ZONE: zone}}))
}

fn openshift(settings: Value) -> World {
    let mut world = pool("role", &["b1", "a1", "a2"]);
    for name in ["b1", "a1", "a2"] {
        world.edit("Node", name, |node| {
            node.annotation("machineconfiguration.openshift.io/currentConfig", "rendered-worker-1f")
        });
    }
    world
        .put(object("machineconfiguration.openshift.io/v1", "MachineConfigPool", "worker").spec(settings))
        .clone()
}

#[test]
fn each_upgrader_is_recognised_and_has_its_own_pace_and_command() {
    let nodes = ["a1", "a2", "b1"];
    let kured = pool("role", &nodes).run(&daemon_set("kured"), &nodes).clone();
    for (world, upgrader, surge, unavailable, command) in [
        (pool(EKS, &nodes), "eks", 2, 1, "--nodegroup-name main --update-config maxUnavailable=3"),
        (pool(GKE, &nodes), "gke", 1, 0, "--max-surge-upgrade=2"),
        (pool(AKS, &nodes), "aks", 1, 0, "--name main --max-surge 3"),
        (pool(KARPENTER, &nodes), "karpenter", 1, 1, "patch nodepool/main"),
        (openshift(json!({"maxUnavailable": "70%"})), "openshift", 0, 2, "patch machineconfigpool/worker"),
        (kured, "kured", 0, 1, ""),
        (pool("role", &nodes), "manual", 0, 3, ""),
    ] {
        let plan = plan(&world, "", "completes");
        let planned_pool = &plan["pools"][0];
        assert_eq!(
            json!([planned_pool["upgrader"], planned_pool["pace"]]),
            json!([upgrader, {"surge": surge, "maxUnavailable": unavailable}])
        );
        assert!(planned_pool["commands"].to_string().contains(command), "{planned_pool}");
        let mut all = waves(&plan).concat();
        all.sort();
        assert_eq!(all, nodes);
    }
}

#[test]
fn a_shut_budget_fails_one_upgrader_and_is_forced_by_another_until_it_is_fixed() {
    let held = |label| {
        pool(label, &["a1", "a2"])
            .run(&deployment("lone", 1), &["a1"])
            .put(budget("lone", json!({"minAvailable": 1})))
            .clone()
    };
    let report = plan(&held(EKS), "", "blocked");
    assert_eq!(
        json!([report["pools"][0]["bestPace"], report["fixes"][0]["kind"], report["afterFixes"]["verdict"]]),
        json!([null, "scale", "completes"])
    );
    held(EKS).ask("plan-upgrade", &[]).prints(&["fails after 15m", "After 1 fix it takes", "--replicas=2"]);
    let report = plan(&held(GKE), "", "completes");
    assert_eq!(
        json!([report["outages"][0]["cause"], report["fixes"][0]["kind"]]),
        json!(["forced", "scale"])
    );
    assert!(report["seconds"]["least"].as_i64() > Some(3600));
}

#[test]
fn each_outage_that_fails_the_plan_is_shown_though_the_fixes_cure_it() {
    let mut world = pool(GKE, &["a1", "a2"]);
    for name in ["lone", "other"] {
        world.run(&deployment(name, 1), &["a1"]).put(budget(name, json!({"minAvailable": 1})));
    }
    world.run(&deployment("uncured", 1), &["a2"]);
    let cured = |arguments: &str, status| {
        let run = world.ask(&format!("plan-upgrade -o wide {arguments}"), &[]).exits(status);
        run.prints(&["STILL GOES DOWN", "uncured"]).stdout.matches("(outage): without the fixes,").count()
    };
    assert_eq!([cured("", 0), cured("--fail-on outage", 1)], [0, 2]);
}

#[test]
fn each_code_that_fails_the_plan_has_a_warning_shown_however_full_the_screen_is() {
    let mut world = pool(GKE, &["a1", "a2"]);
    // So many fixes leave room on the screen for one warning.
    for name in ["one", "two", "three", "four", "five", "six", "seven"] {
        world.run(&deployment(name, 1), &["a1"]).put(budget(name, json!({"minAvailable": 1})));
    }
    let scratch = json!({"volumes": [{"name": "scratch", "emptyDir": {}}]});
    world.run(&deployment("cache", 2).pod_spec(scratch), &["a1", "a2"]);
    let run = world.ask("plan-upgrade --fail-on outage,emptydir", &[]).exits(1);
    run.prints(&["Warning (outage)", "Warning (emptydir)"]);
}

#[test]
fn a_job_that_fails_with_or_without_the_fixes_is_not_called_cured() {
    let mut world = pool(GKE, &["a1", "a2"]);
    world.run(&deployment("lone", 1), &["a1"]).put(budget("lone", json!({"minAvailable": 1})));
    world.run(&job("train").spec(json!({"backoffLimit": 0})), &["a2"]);
    let run = world.ask("plan-upgrade --fail-on job-fails", &[]).exits(1);
    let run = run.prints(&["Fix first", "STILL GOES DOWN", "backoffLimit", "--fail-on matches job-fails"]);
    assert!(!run.stdout.contains("without the fixes"), "{run}");
}

#[test]
fn a_wait_that_fails_the_plan_is_shown_though_a_fix_cures_it() {
    let mut world = pool("role", &["a1", "b1"]);
    let large = deployment("large", 2).cpu("3");
    world.run(&large, &["a1", "b1"]).put(budget("large", json!({"maxUnavailable": 1})));
    world.run(&in_zone("a", deployment("zonal", 1)), &["a1"]);
    world.ask("plan-upgrade --fail-on waits", &[]).exits(1).prints(&["(waits): without the fixes,", "zonal"]);
}

#[test]
fn a_fix_for_a_pod_whose_disk_is_in_a_full_zone_names_both_causes() {
    let mut world = pool(EKS, &["a1", "a2", "b1"]);
    world.disk("data", Some("a")).run(&stateful_set("db", 1).mounts("data").cpu("3"), &["a1"]);
    world.run(&in_zone("a", deployment("filler", 1).cpu("3")), &["a2"]);
    world
        .ask("plan-upgrade --surge 0 --max-unavailable 1", &[])
        .prints(&["its disk ties it to zone a; on", "needs 3"]);
}

#[test]
fn where_the_spare_lands_decides_for_pods_that_are_tied_to_a_zone() {
    let world = |label| {
        guarded(&mut pool(label, &["a1", "b1", "c1"]), in_zone("b", deployment("store", 2)), &["b1", "b1"])
    };
    for (label, arguments) in
        [(EKS, ""), (GKE, ""), (KARPENTER, ""), (AKS, "--surge 100%"), (GKE, "--upgrader gke-blue-green")]
    {
        assert_eq!(plan(&world(label), arguments, "completes")["outages"], json!([]));
    }
    plan(&world(EKS), "--upgrader eks-minimal", "blocked");
    assert_eq!(plan(&world(AKS), "", "blocked")["pools"][0]["bestPace"]["surge"], 3);
}

#[test]
fn only_a_budget_keeps_the_next_node_from_taking_the_last_ready_pod() {
    let mut world = pool(EKS, &["a1", "a2", "a3", "a4"]);
    world
        .run(&deployment("pair", 2), &["a1", "a2"])
        .run(&deployment("trio", 3).one_per_node(), &["a1", "a2", "a3"]);
    let world = guarded(&mut world, deployment("safe", 2), &["a1", "a2"]);
    let report = plan(&world, "", "completes");
    assert_eq!(
        json!([names(&report["outages"]), report["pools"][0]["bestPace"]["maxUnavailable"]]),
        json!([["pair"], 1])
    );
    assert_eq!(names(&plan(&world, "--max-unavailable 2", "completes")["outages"]), ["pair", "trio"]);
    assert_eq!(plan(&world, "--upgrader manual", "completes")["outages"], json!([]));
}

#[test]
fn a_slow_start_is_held_against_the_timeout_and_survives_a_snapshot() {
    let mut world = guarded(&mut pool(EKS, &["a1", "a2"]), deployment("slow", 3), &["a1"; 3]);
    let since = |name: &str, time: &str| json!({"type": name, "status": "True", "lastTransitionTime": format!("2026-01-01T00:{time}:00Z")});
    let status = json!({"status": {"conditions": [since("PodScheduled", "00"), since("Ready", "10")]}});
    world.edit("Pod", "slow-0", |pod| pod.with(status));
    plan(&world, "--drain-timeout 1h", "completes");
    let mut spread = pool(EKS, &["a1", "a2", "a3"]);
    spread.run(&deployment("slow", 3), &["a1", "a2", "a3"]).put(budget("slow", json!({"maxUnavailable": 2})));
    let status = json!({"status": {"conditions": [since("PodScheduled", "00"), since("Ready", "40")]}});
    plan(spread.edit("Pod", "slow-0", |pod| pod.with(status)), "", "blocked");
    let sandbox = Sandbox::offline();
    sandbox.write("saved.json", world.ask("snapshot", &[]).exits(0).stdout);
    sandbox.placement("plan-upgrade --snapshot saved.json").exits(1).prints(&["default/slow", "wait 20m"]);
}

#[test]
fn local_volumes_stay_are_wiped_or_strand_their_pods() {
    let world = |label| {
        let mut world = pool(label, &["a1", "a2"]);
        world.disk("data", None).remove("PersistentVolume", "data").put(local_volume("data", "disks", "a1"));
        world.run(&stateful_set("db", 1).mounts("data"), &["a1"]).clone()
    };
    plan(&world(EKS), "", "strands");
    assert!(plan(&world(AKS), "", "completes")["warnings"].to_string().contains("local-volume"));
    assert!(!plan(&world("role"), "", "completes")["warnings"].to_string().contains("local-volume"));
}

#[test]
fn what_the_cluster_shows_of_its_upgrader_can_stop_it() {
    assert_eq!(waves(&plan(&openshift(json!({})), "", "completes")), [["a1"], ["a2"], ["b1"]]);
    openshift(json!({"paused": true})).ask("plan-upgrade", &[]).exits(1).prints(&["spec.paused"]);
    let mut cordoned = openshift(json!({}));
    cordoned.edit("Node", "a2", |node| node.spec(json!({"unschedulable": true})));
    cordoned.ask("plan-upgrade", &[]).exits(1).prints(&["used up by 1 node"]);

    let with = |spec: Value| {
        pool(KARPENTER, &["a1", "a2"]).put(object("karpenter.sh/v1", "NodePool", "main").spec(spec)).clone()
    };
    plan(&with(json!({"disruption": {"budgets": [{"nodes": "0", "reasons": ["Drifted"]}]}})), "", "blocked");
    let shy = |mut world: World| {
        world
            .run(&deployment("shy", 1), &["a1"])
            .edit("Pod", "shy-0", |pod| pod.annotation("karpenter.sh/do-not-disrupt", "true"))
            .clone()
    };
    plan(&shy(with(json!({}))), "", "blocked");
    let for_a_day = |pod: Object| pod.annotation("karpenter.sh/do-not-disrupt", "24h");
    plan(shy(with(json!({}))).edit("Pod", "shy-0", for_a_day), "", "blocked");
    plan(&shy(with(json!({"template": {"spec": {"terminationGracePeriod": "1h"}}}))), "", "completes");
}

#[test]
fn waves_by_hand_begin_with_the_control_plane_and_keep_replicas_apart() {
    let mut world = World::of_nodes(&["n1", "n2", "n3", "n4"]);
    for name in ["x1", "x2"] {
        let role = "node-role.kubernetes.io/control-plane";
        world.put(node(name).label(role, "").taint(role, ""));
    }
    world.run(&deployment("web", 2).cpu("1"), &["n1", "n2"]);
    let report = plan(&world, "", "completes");
    assert_eq!(waves(&report)[..2], [["x1"], ["x2"]]);
    assert!(
        waves(&report).len() < 6
            && waves(&report).iter().all(|wave| !(wave.contains(&"n1") && wave.contains(&"n2"))),
        "{report}"
    );
    assert_eq!(report["outages"], json!([]));
    assert_eq!(waves(&plan(&world, "--max-unavailable 1", "completes")).len(), 6);
    world
        .ask("plan-upgrade -o markdown", &[])
        .prints(&["kubectl drain x1 --ignore-daemonsets", "kubectl uncordon x2"]);
    world.ask("plan-upgrade -o html", &[]).prints(&["The waves", "Wave 3"]);
}

#[test]
fn a_faster_pace_is_not_safe_if_it_takes_a_workload_down_at_once() {
    let world =
        pool(EKS, &["a1", "a2", "a3"]).run(&deployment("pair", 2).one_per_node(), &["a1", "a2"]).clone();
    assert_eq!(plan(&world, "", "completes")["pools"][0]["bestPace"]["maxUnavailable"], 1);
    assert!(plan(&world, "a3", "completes")["notChecked"].to_string().contains("2 other nodes of pool main"));
}

#[test]
fn karpenter_keeps_its_other_budgets_and_takes_tolerant_pods_with_their_node() {
    let budgets = json!([{"nodes": "1"}, {"nodes": "0", "schedule": "0 9 * * *", "duration": "8h"}]);
    let mut world = pool(KARPENTER, &["a1", "a2"]);
    world
        .put(object("karpenter.sh/v1", "NodePool", "main").spec(json!({"disruption": {"budgets": budgets}})));
    let tolerant = deployment("tolerant", 2).pod_spec(json!({"tolerations": [{"operator": "Exists"}]}));
    let report = plan(&guarded(&mut world, tolerant, &["a1", "a1"]), "", "completes");
    assert_eq!(names(&report["outages"]), ["tolerant"]);
    let command = text(&report["pools"][0]["commands"][0]);
    assert!(["0 9 * * *", "Underutilized", "Drifted"].iter().all(|kept| command.contains(kept)), "{command}");
    assert!(report["notChecked"].to_string().contains("that have a schedule"));
}

#[test]
fn a_plan_by_hand_keeps_each_pools_cap_and_names_its_spares() {
    let mut world = pool("pool", &["a1", "a2", "a3", "a4"]);
    world.put(node("s1").label("pool", "small")).put(node("s2").label("pool", "small"));
    let report = plan(&world, "--max-unavailable 50%", "completes");
    assert!(
        waves(&report).iter().all(|wave| wave.len() == 3 && wave.contains(&"s1") != wave.contains(&"s2")),
        "{report}"
    );
    world
        .ask("plan-upgrade --surge 1 -o wide", &[])
        .prints(&["Add 1 spare node to pool small", "xargs -n 1 -P 6 kubectl drain"]);
}

#[test]
fn bad_arguments_are_refused_with_their_cause() {
    for (arguments, cause) in [
        ("--surge 0 --max-unavailable 0%", "no node could be drained"),
        ("--surge 120%", "a percentage such as 25%"),
        ("--upgrader ekss", "eks"),
        ("n1 -l a=b", "leave out one"),
    ] {
        World::of_nodes(&["n1"]).ask(&format!("plan-upgrade {arguments}"), &[]).exits(2).complains(&[cause]);
    }
}

#[test]
fn a_rolling_drain_takes_a_pool_at_a_time_with_its_own_spares_in_the_worst_zone() {
    let mut world = pool("pool", &["a1", "b1", "c1", "c2"]);
    world.put(node("a2").label("pool", "other"));
    let report = world.drain("--rolling 50%").exits(0).json();
    let steps: Vec<_> = items(&report["steps"]).iter().map(|step| &step["nodes"]).collect();
    assert_eq!(json!(steps), json!([["a1", "b1"], ["c1", "c2"], ["a2"]]));
    world.run(&in_zone("a", deployment("store", 1)), &["a1"]);
    let outcome = |arguments| world.drain(arguments).json()["pods"][0]["outcome"].clone();
    assert_eq!([outcome("--rolling 1 --surge 1"), outcome("--rolling 1 --surge 3")], ["waits", "moves"]);
}
