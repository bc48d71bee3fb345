//! Which fixes come first, which are held back as risky, and what each says that it costs.

use serde_json::{Value, json};

use crate::support::*;

fn fixes(world: &World) -> Vec<Value> {
    items(&world.explain("").json()["pods"][0]["fixes"]).to_vec()
}

/// The kinds in order, each risky one with a `!`.
fn kinds(fixes: &[Value]) -> String {
    let kind =
        |fix: &Value| format!("{}{}", text(&fix["kind"]), if fix["risk"].is_null() { "" } else { "!" });
    fixes.iter().map(kind).collect::<Vec<_>>().join(" ")
}

#[test]
fn undoing_a_cordon_comes_before_changing_the_pod() {
    let mut world = World::default();
    world.put(node("a").spec(json!({"unschedulable": true}))).put(node("b").taint("team", "data"));
    world.run(&deployment("web", 1), &[""]);
    assert_eq!(kinds(&fixes(&world)), "uncordon tolerate add-nodes");
}

#[test]
fn a_risky_fix_comes_last_and_only_in_wide_text() {
    let mut world = World::of_nodes(&["a"]);
    world.put(node("system").taint("CriticalAddonsOnly", "true"));
    world
        .put(pod("filler").cpu("1").with(json!({"spec": {"nodeName": "a"}, "status": {"phase": "Running"}})));
    world.run(&deployment("web", 1).cpu("4"), &[""]);
    assert_eq!(kinds(&fixes(&world)), "lower-request add-nodes tolerate!");
    let plain = world.ask("explain", &[]).prints(&["-o wide has 1 riskier fix"]);
    assert!(!plain.stdout.contains("Tolerate"), "{plain}");
    world.ask("explain -o wide", &[]).prints(&["Tolerate CriticalAddonsOnly", "Risk: those nodes"]);
}

#[test]
fn a_request_may_be_halved_but_no_more() {
    let offered = |cpu| kinds(&fixes(World::of_nodes(&["a"]).run(&deployment("web", 1).cpu(cpu), &[""])));
    assert_eq!([offered("8"), offered("8100m")], ["lower-request", "lower-request!"]);
}

#[test]
fn lifting_a_gate_and_three_concessions_at_once_are_risky() {
    let gated = pod("bare").pod_spec(json!({"schedulingGates": [{"name": "example.com/wait"}]}));
    assert_eq!(kinds(&fixes(World::of_nodes(&["a"]).put(gated))), "remove-gate!");

    let mut world = World::default();
    world.put(node("a").taint("team", "data").label("pool", "data"));
    world.run(&deployment("web", 1).cpu("5").pod_spec(json!({"nodeSelector": {"pool": "shop"}})), &[""]);
    assert!(text(&fixes(&world)[0]["risk"]).contains("many changes"));
}

#[test]
fn scaling_what_an_autoscaler_owns_is_risky() {
    let (mut world, web) = (World::of_nodes(&["a"]), deployment("web", 5).cpu("1"));
    let scale = |world: &World| {
        let report = world.check(&web, "").json();
        let offered = kinds(items(&report["workloads"][0]["fixes"]));
        offered.split(' ').find(|kind| kind.starts_with("scale")).map(String::from)
    };
    assert_eq!(scale(&world).unwrap(), "scale");
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "web");
    world.put(autoscaler.spec(json!({"scaleTargetRef": target, "maxReplicas": 5})));
    assert_eq!(scale(&world).unwrap(), "scale!");
    let run =
        world.ask("check-manifest app.yaml", std::slice::from_ref(&web)).prints(&["-o wide has 1 riskier"]);
    assert!(!run.stdout.contains("Scale down"), "{run}");
    world.ask("check-manifest app.yaml -o wide", &[web]).prints(&["Scale down", "Risk:"]);
}

#[test]
fn nodes_are_added_outside_the_zone_being_emptied() {
    let mut world = World::default();
    world.put(node("a1").label(ZONE, "a")).put(node("b1").label(ZONE, "b"));
    world.run(&deployment("web", 2).cpu("3"), &["a1", "b1"]);
    let report = world.drain("a1").json();
    let first = &report["fixes"][0];
    assert!(text(&first["summary"]).starts_with("Add 1 node like b1") && first["risk"].is_null(), "{report}");

    world.run(&deployment("web", 1).pod_spec(json!({"nodeSelector": {ZONE: "a"}})), &["a1"]);
    let report = world.remove("Pod", "web-1").drain("a1").json();
    assert_eq!(kinds(items(&report["fixes"])), "drop-selector add-nodes!");
}

#[test]
fn each_pool_grows_outside_the_zone_being_emptied() {
    let mut world = World::default();
    for pool in ["web", "db"] {
        let nodes = ["a", "b"].map(|zone| format!("{pool}-{zone}"));
        world.put(node(&nodes[0]).label(ZONE, "a").label("pool", pool));
        world.put(node(&nodes[1]).label(ZONE, "b").label("pool", pool));
        let workload = deployment(pool, 2).cpu("3").pod_spec(json!({"nodeSelector": {"pool": pool}}));
        world.run(&workload, &[nodes[0].as_str(), nodes[1].as_str()]);
    }
    let run = world.ask("drain-simulate web-a db-a", &[]).prints(&["1 node like db-b", "1 node like web-b"]);
    assert!(!run.stdout.contains("like web-a") && !run.stdout.contains("like db-a"), "{run}");
}

#[test]
fn a_full_pool_grows_before_its_pods_leave_it() {
    let mut world = World::of_nodes(&["other"]);
    world.put(node("own").label("pool", "web"));
    world
        .run(&deployment("web", 2).cpu("4").pod_spec(json!({"nodeSelector": {"pool": "web"}})), &["own", ""]);
    let offered = kinds(items(&world.explain("").json()["pods"][0]["fixes"]));
    assert!(offered.find("add-nodes").unwrap() < offered.find("drop-selector").unwrap(), "{offered}");
}

#[test]
fn a_rollout_may_free_its_own_room() {
    let old = deployment("web", 2).cpu("3");
    let mut world = World::of_nodes(&["a", "b"]);
    world.run(&old, &["a", "b"]).put(old.new_image());
    let revision = json!({"name": "web-next", "annotations": {"deployment.kubernetes.io/revision": "2"}});
    world.put(world.get("ReplicaSet", "web-set").new_image().with(json!({
        "metadata": revision, "spec": {"replicas": 1},
    })));
    let mut pod = world.get("Pod", "web-0").new_image().with(json!({
        "metadata": {"name": "web-next-0"},
        "spec": {"nodeName": null},
        "status": {"phase": "Pending", "conditions": null},
    }));
    pod.0["metadata"]["ownerReferences"][0]["name"] = "web-next".into();
    let first = &fixes(world.put(pod))[0];
    let patch = r#"{"spec":{"strategy":{"rollingUpdate":{"maxSurge":0,"maxUnavailable":1}}}}"#;
    assert_eq!(
        first["commands"][0],
        format!("kubectl -n default patch deployment/web --type=merge -p '{patch}'")
    );
    assert_eq!(first["restarts"], 2);

    // Taking old pods down is no use to a new pod that fits no node anyway.
    for (kind, name) in [("Deployment", "web"), ("ReplicaSet", "web-next"), ("Pod", "web-next-0")] {
        world.edit(kind, name, |object| object.cpu("5"));
    }
    assert!(fixes(&world).iter().all(|fix| fix["kind"] != "change-strategy"));
}

#[test]
fn a_fix_counts_its_restarts_and_names_what_would_undo_it() {
    let helm = json!({"meta.helm.sh/release-name": "shop"});
    let argo = json!({"argocd.argoproj.io/tracking-id": "store:apps/Deployment:default/web"});
    let flux = json!({"helm.toolkit.fluxcd.io/name": "mall"});
    let cases = [
        (json!({"annotations": helm}), json!({"tool": "helm", "name": "shop"})),
        (json!({"annotations": argo}), json!({"tool": "argocd", "name": "store"})),
        (json!({"annotations": helm, "labels": flux}), json!({"tool": "flux", "name": "mall"})),
        (json!({}), Value::Null),
    ];
    for (metadata, expected) in cases {
        let mut world = World::of_nodes(&["a"]);
        world.put(node("b").taint("team", "data").allocatable(json!({"cpu": "16"})));
        world.run(&deployment("web", 3).cpu("2").with(json!({"metadata": metadata})), &["a", "a", ""]);
        let sandbox = Sandbox::offline();
        sandbox.write("cluster.json", world.snapshot().to_string());
        sandbox.placement("snapshot saved.json --snapshot cluster.json").exits(0);
        let report = sandbox.placement("explain --snapshot saved.json -o json").json();
        let [tolerate, add_nodes, ..] = items(&report["pods"][0]["fixes"]) else { panic!("{report}") };
        assert_eq!((&tolerate["restarts"], &tolerate["deployedBy"]), (&json!(2), &expected));
        assert_eq!((&add_nodes["restarts"], &add_nodes["deployedBy"]), (&json!(0), &Value::Null));
        let run = world.ask("explain", &[]).prints(&["2 running pods restart"]);
        if expected["tool"] == "helm" {
            run.prints(&["Helm would undo this: change tolerations of deployment/web in release shop"]);
        }
    }
}

#[test]
fn a_quota_that_refuses_an_ephemeral_claim_is_raised() {
    let spec = claim("scratch", "disks").0["spec"].take();
    let volume = json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}});
    let mut world = World::of_nodes(&["a"]);
    world.disk_class().put(quota("claims", json!({"persistentvolumeclaims": "0"})));
    world.run(&deployment("web", 1).pod_spec(json!({"volumes": [volume]})), &[""]);
    let summary = &fixes(&world)[0]["summary"];
    assert!(
        text(summary).starts_with("Raise persistentvolumeclaims of quota claims from 0 to 1"),
        "{summary}"
    );
}
