//! What the controllers and kubelets do, where a simpler model would answer otherwise.

use serde_json::{Value, json};

use crate::support::*;

#[track_caller]
fn rollout(run: Run) -> String {
    text(&run.json()["workloads"][0]["rollout"]["verdict"]).to_owned()
}

fn never_below_replicas(deployment: Object) -> Object {
    deployment.spec(json!({"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}))
}

/// The snapshot's clock stands at midnight.
fn deleted_at(time: &str) -> Value {
    json!({"metadata": {"deletionTimestamp": time, "deletionGracePeriodSeconds": 30}})
}
const ON_TIME: &str = "2026-01-01T00:00:30Z";
const LONG_AGO: &str = "2025-12-31T20:00:00Z";

#[test]
fn of_two_equal_old_pods_the_one_whose_room_is_no_use_goes_first() {
    let old = deployment("web", 2)
        .cpu("1")
        .spec(json!({"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}));
    let new = old.clone().pod_spec(json!({"nodeSelector": {"pool": "new"}}));
    let verdict = |nodes: &[&str], cost: Option<&str>| {
        // Two new pods fit the pool's node only in place of the old one there, and the first has to wait for it.
        let mut world = World::of_nodes(&["other"]);
        world.put(node("pooled").label("pool", "new").allocatable(json!({"cpu": "1500m"}))).run(&old, nodes);
        let annotations = json!({"controller.kubernetes.io/pod-deletion-cost": cost});
        world.edit("Pod", "web-0", |pod| pod.with(json!({"metadata": {"annotations": annotations}})));
        rollout(world.check(&new.clone().cpu("700m"), ""))
    };
    assert_eq!(verdict(&["pooled", "other"], None), "stuck");
    assert_eq!(verdict(&["other", "pooled"], None), "stuck");
    assert_eq!(verdict(&["pooled", "other"], Some("-1")), "delayed");
}

#[test]
fn a_dead_node_uses_up_a_daemon_sets_max_unavailable() {
    let agent = daemon_set("agent");
    let mut world = World::of_nodes(&["a", "b", "dead"]);
    assert_eq!(
        rollout(world.run(&agent, &["a", "b", "dead"]).check(&agent.clone().new_image(), "")),
        "completes"
    );
    let unready = |status| json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
    world.edit("Node", "dead", |node| {
        node.taint("node.kubernetes.io/unreachable", "").with(unready("Unknown"))
    });
    world.edit("Pod", "agent-2", |pod| pod.with(unready("False")));
    assert_eq!(rollout(world.check(&agent.clone().new_image(), "").exits(1).prints(&["dead"])), "stuck");
    let two = agent.new_image().spec(json!({"updateStrategy": {"rollingUpdate": {"maxUnavailable": 2}}}));
    assert_eq!(rollout(world.check(&two, "")), "completes");
}

#[test]
fn a_partition_counts_from_the_first_ordinal() {
    // Only the pod on the large node can grow.
    let db = stateful_set("db", 3).cpu("1").spec(json!({"ordinals": {"start": 5}}));
    let mut world = World::of_nodes(&["a"]);
    world.put(node("large").allocatable(json!({"cpu": "6"}))).run(&db, &["a", "a", "large"]);
    let verdict = |partition: u32| {
        let strategy = json!({"updateStrategy": {"rollingUpdate": {"partition": partition}}});
        rollout(world.check(&db.clone().cpu("5").spec(strategy), ""))
    };
    assert_eq!([verdict(2), verdict(1)], ["completes", "stuck"]);
}

#[test]
fn a_stateful_sets_max_unavailable_counts_only_in_some_versions() {
    // The first new pod fits only once both old ones have gone, and one of them takes the other's room.
    let both = json!({"podManagementPolicy": "Parallel", "updateStrategy": {"rollingUpdate": {"maxUnavailable": 2}}});
    let db = stateful_set("db", 2).cpu("3").spec(both);
    let mut world = World::default();
    world.put(node("pooled").label("pool", "new")).put(node("other")).run(&db, &["pooled", "other"]);
    let new = db.cpu("2").pod_spec(json!({"nodeSelector": {"pool": "new"}}));
    for (version, is_honoured) in [
        ("1.34.3", false),
        ("1.35.0", true),
        ("1.35.3", true),
        ("1.35.4", false),
        ("1.36.2", false),
        ("1.37.0", true),
    ] {
        let verdict = rollout(world.check(&new, &format!("--kubernetes-version {version}")));
        assert_eq!(verdict != "stuck", is_honoured, "{version}: {verdict}");
    }
}

#[test]
fn the_first_failure_rule_that_matches_decides_a_jobs_fate() {
    let exits = |code: u8| json!({"action": "FailJob", "onExitCodes": {"operator": "In", "values": [code]}});
    let ignore = || json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]});
    for (rules, fails) in [
        ([exits(137), ignore()], true),
        ([exits(143), ignore()], true),
        ([exits(42), ignore()], false),
        ([ignore(), exits(137)], false),
    ] {
        let batch = job("batch").spec(json!({"backoffLimit": 0, "podFailurePolicy": {"rules": rules}}));
        let run = World::of_nodes(&["a", "b"]).run(&batch, &["a"]).drain("a");
        assert_eq!(names(&run.json()["outages"]) == ["batch"], fails, "{rules:?}: {run}");
    }
}

/// `web` and the pod `holder` share a disk on node `a`.
fn shared_disk(web: &Object) -> World {
    let mut world = World::of_nodes(&["a", "b"]);
    world.disk("data", None).run(web, &["a"]).run(&deployment("holder", 1).mounts("data"), &["a"]);
    world
}

#[test]
fn a_disk_that_another_pod_holds_strands_a_replacement() {
    let mut world = shared_disk(&deployment("web", 1).mounts("data"));
    world.drain("a").exits(0);
    let report = world.put(budget("holder", json!({"maxUnavailable": 0}))).drain("a").exits(1).json();
    let web = named(&report["pods"], "web-0");
    assert_eq!((text(&web["outcome"]), rules(web)), ("pending", vec!["VolumeRestrictions"]));
    assert_eq!(names(&web["blockers"][0]["objects"]), ["data", "holder-0"]);
}

#[test]
fn a_disk_that_another_pod_holds_keeps_a_new_workload_from_starting() {
    let world = shared_disk(&deployment("web", 1).mounts("data"));
    let on = |node| deployment("new", 1).mounts("data").pod_spec(json!({"nodeSelector": {HOSTNAME: node}}));
    world.check(&on("a"), "").exits(0);
    world.check(&on("b"), "").exits(1).prints(&["claim data is ReadWriteOnce"]);
}

#[test]
fn scaling_up_is_no_fix_for_a_pod_with_a_disk() {
    let offers_scale = |web: Object| {
        let mut world = World::of_nodes(&["a", "b"]);
        world.disk("data", None).run(&web, &["a"]).put(budget("web", json!({"minAvailable": 1})));
        fix_kinds(&world.drain("a").exits(1).json()).iter().any(|kind| kind.contains("scale"))
    };
    assert!(offers_scale(deployment("web", 1)));
    assert!(!offers_scale(deployment("web", 1).mounts("data")));
}

#[test]
fn a_drain_names_the_finalizer_that_holds_a_pod() {
    let mut world = World::of_nodes(&["a", "b"]);
    world.run(&deployment("web", 1), &["a"]);
    world.edit("Pod", "web-0", |pod| pod.with(json!({"metadata": {"finalizers": ["example.com/backup"]}})));
    world.drain("a").exits(0).prints(&["example.com/backup"]);
    let report = world.edit("Pod", "web-0", |pod| pod.with(deleted_at(LONG_AGO))).drain("a").exits(1).json();
    assert!(text(&report["pods"][0]["blockers"][0]["message"]).contains("example.com/backup"), "{report}");
}

#[test]
fn a_stuck_rollout_shows_that_its_new_pod_cannot_pull_its_image() {
    let old = never_below_replicas(deployment("web", 1));
    let (mut world, new) = (World::of_nodes(&["a"]), old.clone().new_image());
    world.run(&old, &["a"]).put(new.clone());
    let revision = json!({"name": "web-next", "annotations": {"deployment.kubernetes.io/revision": "2"}});
    world.put(world.get("ReplicaSet", "web-set").new_image().with(json!({"metadata": revision})));
    let waiting = json!({"name": "app", "state": {"waiting": {"reason": "ImagePullBackOff"}}});
    let mut pod = world.get("Pod", "web-0").new_image().with(json!({
        "metadata": {"name": "web-next-0"},
        "status": {"phase": "Pending", "conditions": null, "containerStatuses": [waiting]},
    }));
    pod.0["metadata"]["ownerReferences"][0]["name"] = "web-next".into();
    world.put(pod).ask("explain deployment/web", &[]).exits(1).prints(&["ImagePullBackOff"]);
    world.ask("check-manifest app.yaml", &[new]).exits(1).prints(&["ImagePullBackOff"]);
}

#[test]
fn a_new_template_under_a_full_quota_comes_with_a_second_step() {
    let mut world = World::default();
    world.put(node("a").taint("team", "data")).run(&deployment("web", 1).cpu("1"), &[""]);
    assert_eq!(fix_kinds(&world.explain("").json()["pods"][0])[0], "tolerate");
    let report = world.cpu_quota(0).explain("").json();
    let kinds = fix_kinds(&report["pods"][0]);
    assert!(kinds.contains(&"tolerate+set-quota") && !kinds.contains(&"tolerate"), "{kinds:?}");
}

#[test]
fn a_pod_is_moved_out_of_the_way_only_if_it_runs_again() {
    let offers_move = |room_elsewhere: &str, spare_quota| {
        let mut world = World::of_nodes(&["a"]);
        world.put(node("small").allocatable(json!({"cpu": room_elsewhere})));
        world.run(&deployment("other", 1).cpu("2"), &["a"]).run(&deployment("web", 1).cpu("3"), &[""]);
        fix_kinds(&world.cpu_quota(spare_quota).explain("").json()["pods"][0]).contains(&"move-pods")
    };
    assert_eq!([offers_move("2", 0), offers_move("1", 0), offers_move("2", -1)], [true, false, false]);
}

#[test]
fn every_node_is_counted_though_a_budget_releases_one_pod_at_a_time() {
    let mut world = World::default();
    let names: Vec<_> = (0..16).map(|at| format!("n{at}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    world.0.extend(names.iter().map(|name| node(name)));
    world.run(&deployment("web", 16).cpu("3"), &names).put(budget("web", json!({"maxUnavailable": 1})));
    let report = world.drain(&names.join(" ")).exits(1).json();
    assert_eq!(
        items(&report["nodesNeeded"]).iter().filter_map(|more| more["count"].as_u64()).sum::<u64>(),
        16
    );
    world.drain(&format!("{} --autoscaled", names.join(" "))).exits(0);
}

#[test]
fn autoscaled_counts_the_nodes_for_hundreds_of_replicas() {
    let web = deployment("web", 300).cpu("1");
    World::of_nodes(&["a"]).check(&web, "--autoscaled").exits(0).prints(&["74 more nodes like a"]);
}

#[test]
fn a_quota_on_claims_leaves_a_pod_with_an_ephemeral_volume_pending() {
    let scratch = json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim("", "disks").0["spec"]}}});
    let web = deployment("web", 2).pod_spec(json!({"volumes": [scratch]}));
    let check = |claims: &str| {
        let mut world = World::of_nodes(&["a"]);
        world.disk_class().put(quota("claims", json!({"persistentvolumeclaims": claims}))).check(&web, "")
    };
    check("2").exits(0);
    let report = check("1").exits(1).json();
    assert_eq!(
        (&report["workloads"][0]["placed"], rules(&report["workloads"][0])),
        (&json!(1), vec!["ResourceQuota"])
    );
}

#[test]
fn an_ordered_stateful_set_waits_for_a_terminating_pod_though_it_is_ready() {
    let world = |policy: &str, deleted| {
        let mut world = World::of_nodes(&["a", "b"]);
        world.run(&stateful_set("db", 2).spec(json!({"podManagementPolicy": policy})), &["a", "b"]);
        world.edit("Pod", "db-0", |pod| pod.with(deleted_at(deleted))).clone()
    };
    world("Parallel", LONG_AGO).drain("b").exits(0);
    world("OrderedReady", ON_TIME).drain("b").exits(0);
    assert_eq!(
        rules(&world("OrderedReady", LONG_AGO).drain("b").exits(1).json()["pods"][0]),
        ["StatefulSet"]
    );

    world("OrderedReady", ON_TIME).remove("Pod", "db-1").explain("").exits(0);
    let report = world("OrderedReady", LONG_AGO).remove("Pod", "db-1").explain("").exits(1).json();
    assert_eq!(names(&report["workloads"][0]["blockers"][0]["objects"]), ["db-0"]);
}
