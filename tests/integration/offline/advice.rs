//! Advice that is safe to paste: it loses no data, stops no other pod in silence, and overrules no operator.

use serde_json::{Value, json};

use crate::support::*;

fn bound_local_volume(node: &str) -> Object {
    local_volume("disk", "local", node)
        .with(json!({"spec": {"claimRef": {"namespace": "default", "name": "ledger"}}, "status": {"phase": "Bound"}}))
}

fn shrink(world: &World) -> Value {
    world.ask("shrink -o json", &[]).exits(0).json()
}

fn causes(report: &Value, node: &str) -> Value {
    named(&report["nodes"], node)["causes"].clone()
}

/// n1 runs a Job that may not fail once, and n2 holds a volume.
fn with_losses(mut world: World) -> World {
    world.run(&job("train").spec(json!({"backoffLimit": 0})), &["n1"]).put(bound_local_volume("n2")).clone()
}

#[test]
fn shrink_keeps_a_node_that_holds_a_volume_or_a_job_that_would_fail() {
    let world = with_losses(World::of_nodes(&["n1", "n2", "n3"]));
    let report = shrink(&world);
    assert_eq!(
        [causes(&report, "n1"), causes(&report, "n2")],
        [json!(["job-fails"]), json!(["local-volume"])]
    );
    assert_eq!(report["together"]["removable"], json!(["n3"]));
    world.ask("shrink", &[]).prints(&["only copy of claim default/ledger", "job/train"]);
}

#[test]
fn a_host_path_volume_without_an_affinity_keeps_the_node_of_its_pod() {
    let volume = json!({"spec": {"local": null, "nodeAffinity": null, "hostPath": {"path": "/data"}}});
    let mut world = World::of_nodes(&["n1", "n2"]);
    world
        .put(bound_local_volume("n1").with(volume))
        .put(
            claim("ledger", "local")
                .with(json!({"spec": {"volumeName": "disk"}, "status": {"phase": "Bound"}})),
        )
        .run(&deployment("ledger", 1).mounts("ledger"), &["n2"]);
    let report = shrink(&world);
    assert_eq!([&causes(&report, "n1"), &causes(&report, "n2")[0]], [&json!([]), &json!("local-volume")]);
}

#[test]
fn shrink_warns_where_the_autoscaler_would_remove_such_a_node() {
    let world = with_losses(super::shrink::karpenter(json!({}), deployment("web", 3)));
    let report = shrink(&world);
    assert!(items(&report["nodes"]).iter().all(|node| node["verdict"] == "delete"), "{report}");
    assert_eq!(codes(&report["warnings"]), ["job-fails", "local-volume"]);
    assert_eq!(report["together"]["removable"], json!(["n3"]));
    world.ask("shrink n2", &[]).prints(&["the autoscaler would remove n2, though it holds the only copy"]);
}

#[test]
fn nodes_do_not_go_together_where_that_loses_a_volume_or_a_job() {
    let mut zonal = World(
        ["a", "a", "b"]
            .iter()
            .zip(["n1", "n2", "n3"])
            .map(|(zone, name)| node(name).label(ZONE, zone))
            .collect(),
    );
    zonal.disk("data", Some("a")).put(pod("bare").running_on("n3"));
    let mut retried = World::of_nodes(&["n1", "n2", "n3"]);
    retried
        .run(&job("train").spec(json!({"backoffLimit": 1, "parallelism": 2})), &["n1", "n2"])
        .put(pod("bare").running_on("n3"));
    for world in [zonal, retried] {
        let report = shrink(&world);
        assert_eq!([causes(&report, "n1"), causes(&report, "n2")], [json!([]), json!([])]);
        assert_eq!(items(&report["together"]["removable"]).len(), 1, "{report}");
    }
}

#[test]
fn shrink_shows_the_drains_warnings_and_the_order_that_was_proved() {
    let mut world = World::of_nodes(&["n1", "n2", "n3"]);
    let scratch = json!({"volumes": [{"name": "cache", "emptyDir": {}}]});
    world
        .run(&deployment("cache", 1).cpu("1").pod_spec(scratch), &["n1"])
        .run(&deployment("web", 1).cpu("2"), &["n3"]);
    let report = shrink(&world);
    assert_eq!(report["together"]["removable"], json!(["n2", "n1"]));
    assert_eq!(codes(&report["warnings"]), ["emptydir", "outage"]);
    world.ask("shrink", &[]).prints(&["in this order: n2, n1", "emptyDir data is lost"]);
}

/// `web` has one pod on the full node n1, and one that is Pending.
fn short_of_room(other: Object, web: Object) -> World {
    World(vec![node("n1"), other]).run(&web.cpu("3"), &["n1", ""]).clone()
}

fn fix_of_kind<'a>(report: &'a Value, kind: &str) -> &'a Value {
    let fixes = items(&named(&report["pods"], "web-1")["fixes"]);
    fixes
        .iter()
        .find(|fix| text(&fix["kind"]).starts_with(kind))
        .unwrap_or_else(|| panic!("no {kind} in {report}"))
}

#[test]
fn a_fix_that_preempts_names_its_victims_and_is_risky() {
    // One new pod fits beside the victim, and the second does not.
    let large = node("n2").taint("team", "render").allocatable(json!({"cpu": "8"}));
    let mut world = short_of_room(large, deployment("web", 2));
    assert!(fix_of_kind(&world.explain("").json(), "tolerate").get("risk").is_none());
    world.put(pod("render").cpu("4").pod_spec(json!({"priority": -5})).running_on("n2"));
    let report = world.explain("").json();
    let fix = fix_of_kind(&report, "tolerate");
    assert_eq!(names(&fix["preempts"]), ["render"]);
    assert!(fix["risk"].is_string() && text(&fix["summary"]).contains("preempts default/render"), "{fix}");
    assert_eq!(fix_of_kind(&report, "add-nodes")["preempts"], json!([]));
}

#[test]
fn more_nodes_come_before_a_gpu_or_spot_node_that_the_pod_did_not_ask_for() {
    let gpus = json!({"nvidia.com/gpu": "1"});
    for reserved in [
        node("n2").taint("nvidia.com/gpu", "true"),
        node("n2").taint("dedicated", "ml").allocatable(gpus.clone()),
        node("n2").taint("kubernetes.azure.com/scalesetpriority", "spot"),
        node("n2").taint("dedicated", "cheap").label("karpenter.sh/capacity-type", "spot"),
    ] {
        let report = short_of_room(reserved, deployment("web", 2)).explain("").json();
        assert!(fix_of_kind(&report, "tolerate")["risk"].is_string(), "{report}");
        assert_eq!(named(&report["pods"], "web-1")["fixes"][0]["kind"], "add-nodes");
    }
    let asks_for_gpu =
        deployment("web", 1).container(json!({"resources": {"limits": gpus, "requests": gpus}}));
    let selects_spot = deployment("web", 1).pod_spec(json!({"nodeSelector": {"pool": "spot"}}));
    for (reserved, web) in [
        (node("n2").taint("nvidia.com/gpu", "true").allocatable(gpus.clone()), asks_for_gpu),
        (node("n2").taint("spot", "true").label("pool", "spot"), selects_spot),
    ] {
        let report = World(vec![node("n1"), reserved]).run(&web, &[""]).explain("").json();
        let first = &report["pods"][0]["fixes"][0];
        assert!(first["kind"] == "tolerate" && first.get("risk").is_none(), "{report}");
    }
}

/// The StatefulSet `db`, whose pods have these labels, under a budget that allows no eviction.
fn guarded(labels: Value, nodes: &[&str], budget_metadata: Value) -> World {
    let db =
        stateful_set("db", nodes.len() as u32).spec(json!({"template": {"metadata": {"labels": labels}}}));
    let mut world = World::of_nodes(&["n1", "n2"]);
    world
        .run(&db, nodes)
        .put(budget("db", json!({"minAvailable": 2})).with(json!({"metadata": budget_metadata})));
    world
}

#[test]
fn no_fix_touches_a_budget_that_an_operator_keeps() {
    let questions = ["drain-simulate n1 -o json", "audit -o json", "shrink n1 -o json"];
    for question in questions {
        guarded(json!({}), &["n1", "n2"], json!({})).ask(question, &[]).prints(&["loosen-budget"]);
    }
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "controller": true});
    for (labels, metadata) in [
        (json!({"longhorn.io/component": "instance-manager"}), json!({})),
        (json!({"spilo-role": "master"}), json!({})),
        (json!({}), json!({"labels": {"app.kubernetes.io/managed-by": "redis-operator"}})),
        (json!({}), json!({"ownerReferences": [owner]})),
    ] {
        let world = guarded(labels, &["n1", "n2"], metadata);
        let mut doubled = world.clone();
        doubled.put(world.get("PodDisruptionBudget", "db").with(json!({"metadata": {"name": "db-2"}})));
        for (world, question) in itertools::iproduct!([&world, &doubled], questions) {
            let run = world.ask(question, &[]).prints(&["PodDisruptionBudget"]);
            assert!(
                !["loosen-budget", "delete-budget", "to lift it"].iter().any(|it| run.stdout.contains(it)),
                "{run}"
            );
        }
    }
}

#[test]
fn a_budget_over_a_custom_resources_stateful_set_is_left_alone_unless_a_deployer_labelled_it() {
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Broker", "name": "db", "controller": true});
    for (metadata, is_loosened) in
        [(json!({}), false), (json!({"labels": {"app.kubernetes.io/managed-by": "Helm"}}), true)]
    {
        let mut world = guarded(json!({}), &["n1", "n2"], metadata);
        world.edit("StatefulSet", "db", |set| set.with(json!({"metadata": {"ownerReferences": [owner]}})));
        let run = world.drain("n1").exits(1);
        assert_eq!(run.stdout.contains("loosen-budget"), is_loosened, "{run}");
        assert!(!run.stdout.contains("--assume-released"), "{run}");
    }
}

#[test]
fn nothing_invites_playing_past_a_budget_while_a_member_is_down() {
    let invites = |world: &World| world.drain("n1").exits(1).stdout.contains("--assume-released");
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "controller": true});
    let mut world = guarded(json!({}), &["n1", "n2"], json!({"ownerReferences": [owner]}));
    assert!(invites(&world));
    assert!(!invites(world.put(pod("db-2").label("app", "db").cpu("64"))));
    // The simulation has played what a known operator does.
    assert!(!invites(&guarded(json!({"strimzi.io/cluster": "bus"}), &["n1", "n2"], json!({}))));
}

#[test]
fn recreating_an_object_keeps_its_pods_and_data() {
    let with_size = |size: &str| {
        let template = claim("data", "disks").spec(json!({"resources": {"requests": {"storage": size}}}));
        stateful_set("db", 1).spec(json!({"volumeClaimTemplates": [template.0]}))
    };
    let mut world = World::of_nodes(&["n1"]);
    world.disk("data-db-0", None).run(&with_size("1Gi"), &["n1"]);
    world.check(&with_size("2Gi"), "").exits(1).prints(&["--cascade=orphan", "allowVolumeExpansion"]);
    let run = world.check(&claim("data-db-0", "fast"), "").exits(1).prints(&["copy the data"]);
    assert!(!run.stdout.contains("create it again"), "{run}");
}
