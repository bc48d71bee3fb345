//! `shrink`, and the fixes that edit a pool.

use serde_json::{Value, json};

use crate::support::*;

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const NODES: [&str; 3] = ["n1", "n2", "n3"];

/// Three nodes of the NodePool `main`, each with a small pod of `web`.
pub(super) fn karpenter(pool: Value, web: Object) -> World {
    let mut world = World::default();
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let defaults = json!({"template": {"spec": {"nodeClassRef": class}}, "disruption": {"budgets": [{"nodes": "100%"}]}});
    world.put(object("karpenter.sh/v1", "NodePool", "main").spec(defaults).spec(pool));
    for name in NODES {
        let labels = json!({
            "karpenter.sh/nodepool": "main", "karpenter.sh/initialized": "true", "karpenter.sh/capacity-type": "on-demand",
            "node.kubernetes.io/instance-type": "m4", ZONE: "a",
        });
        world.put(node(name).with(json!({"metadata": {"labels": labels}})));
        let status = json!({"nodeName": name, "conditions": [{"type": "Consolidatable", "status": "True"}]});
        world.put(object("karpenter.sh/v1", "NodeClaim", name).with(json!({"status": status})));
    }
    world.run(&web, &NODES).clone()
}

fn web() -> Object {
    deployment("web", 3).cpu("500m")
}

fn shrink(world: &World) -> Value {
    world.ask("shrink -o json", &[]).exits(0).json()
}

fn verdicts(report: &Value) -> Vec<&str> {
    items(&report["nodes"]).iter().map(|node| text(&node["verdict"])).collect()
}

#[test]
fn nodes_that_can_each_go_cannot_all_go() {
    let mut world = World::of_nodes(&NODES);
    let report = shrink(world.run(&deployment("web", 3).cpu("2"), &NODES));
    assert_eq!(verdicts(&report), ["delete"; 3]);
    let [gone] = items(&report["together"]["removable"]) else { panic!("{report}") };
    assert_eq!([&report["together"]["cpu"], &report["together"]["memory"]], ["4", "8Gi"]);
    world.drain(text(gone)).exits(0);
    world.ask("shrink --fail-on removable", &[]).exits(1);
    world.ask("shrink --fail-on pdb", &[]).exits(0);
}

#[test]
fn one_annotation_is_the_headline() {
    let annotated = web().spec(json!({"template": {"metadata": {"annotations": {DO_NOT_DISRUPT: "true"}}}}));
    let world = karpenter(json!({}), annotated);
    world.ask("shrink", &[]).exits(0).prints(&["One annotation keeps 3 nodes", "deployment/web"]);
    world.ask("shrink --fail-on pod-do-not-disrupt", &[]).exits(1);
    let fix = &shrink(&world)["causes"][0]["fixes"][0];
    assert_eq!((&fix["kind"], &fix["restarts"]), (&json!("annotate"), &json!(3)), "{fix}");
}

#[test]
fn a_fix_to_the_pool_frees_its_nodes() {
    for (disruption, cause) in [
        (json!({"consolidateAfter": "Never"}), "consolidate-never"),
        (json!({"consolidationPolicy": "WhenEmpty"}), "when-empty"),
        (json!({"budgets": [{"nodes": "0"}]}), "budget"),
    ] {
        let world = karpenter(json!({"disruption": disruption}), web());
        let report = shrink(&world);
        assert_eq!(report["nodes"][0]["causes"], json!([cause]));
        assert_eq!(
            verdicts(&shrink(&world.with_fix(&report["causes"][0]["fixes"][0]))),
            ["delete"; 3],
            "{cause}"
        );
    }
}

#[test]
fn cluster_autoscaler_keeps_a_node_for_its_own_reasons() {
    let names = [0, 1, 2].map(|at| format!("aks-web-12-vmss00000{at}"));
    let nodes = names.each_ref().map(String::as_str);
    let snapshot = |least: usize| {
        let old = json!({"metadata": {"creationTimestamp": "2025-01-01T00:00:00Z"}});
        let mut world = World(nodes.map(|name| node(name).with(old.clone())).into());
        world.run(&deployment("busy", 1).cpu("2100m"), &nodes[..1]);
        world.run(
            &deployment("cache", 1).pod_spec(json!({"volumes": [{"name": "data", "emptyDir": {}}]})),
            &nodes[1..2],
        );
        let status = format!(
            "nodeGroups: [{{name: aks-web-12-vmss, health: {{cloudProviderTarget: 3, minSize: {least}, maxSize: 5}}}}]"
        );
        world.0.push(
            object("v1", "ConfigMap", "cluster-autoscaler-status")
                .namespace("kube-system")
                .with(json!({"data": {"status": status}})),
        );
        Value::from_iter(items(&shrink(&world)["nodes"]).iter().map(|node| node["causes"].clone()))
    };
    assert_eq!(snapshot(1), json!([["utilization"], ["local-storage"], []]));
    assert_eq!(snapshot(3)[2], json!(["min-size"]));
}

#[test]
fn a_pool_at_its_limit_is_named_and_raised_in_every_command() {
    let mut world = karpenter(json!({"limits": {"cpu": 12}}), deployment("web", 3).cpu("3"));
    let drained = world.drain("n1").exits(1).json();
    assert_eq!(drained["pods"][0]["scaleUp"]["verdict"], "no");
    world.put(pod("more").cpu("3"));
    world.ask("explain", &[]).exits(1).prints(&["main", "limit of 12 cpu"]);
    let report = world.explain("--autoscaled").exits(1).json();
    let fix =
        items(&report["pods"][0]["fixes"]).iter().find(|fix| fix["kind"] == "raise-pool-limit").unwrap();
    let mut raised = world.with_fix(fix);
    raised.ask("explain --autoscaled", &[]).exits(0).prints(&["from pool main"]);
    raised.remove("Pod", "more").drain("n1 --autoscaled").exits(0);
}

#[test]
fn every_format_has_the_cause() {
    for format in ["text", "wide", "json", "yaml", "markdown", "html"] {
        Sandbox::offline()
            .placement(&format!("shrink --demo -o {format}"))
            .exits(0)
            .prints(&["can never allow"]);
    }
}

#[test]
fn a_cause_leads_with_the_nodes_that_the_pod_was_meant_for() {
    let term =
        json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "kafka"}}});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let kafka =
        stateful_set("kafka", 2).pod_spec(json!({"nodeSelector": {"pool": "data"}, "affinity": affinity}));
    let mut world = World::of_nodes(&["a", "b", "c"]);
    world.put(node("d1").label("pool", "data")).put(node("d2").label("pool", "data"));
    world.run(&kafka, &["d1", "d2"]);
    for question in ["shrink d1", "drain-simulate d1"] {
        world.ask(question, &[]).prints(&["on d2: its anti-affinity"]);
    }
}

#[test]
fn karpenters_balanced_policy_keeps_a_cheap_and_busy_node() {
    let offer = |name: &str, price: f64| {
        let offerings = json!([{"zone": "a", "capacityType": "on-demand", "price": price}]);
        json!({"name": name, "capacity": {"cpu": 4, "memory": "8Gi", "pods": 110}, "offerings": offerings})
    };
    let shrink = |policy: &str, price: f64| {
        let disruption = json!({"consolidationPolicy": policy, "budgets": [{"nodes": "100%"}]});
        let mut world = World::default();
        world.put(object("karpenter.sh/v1", "NodePool", "web").spec(json!({"disruption": disruption})));
        for name in ["web-1", "web-2"] {
            let labels = json!({"karpenter.sh/nodepool": "web", "karpenter.sh/initialized": "true", ZONE: "a",
                "karpenter.sh/capacity-type": "on-demand", "node.kubernetes.io/instance-type": name});
            world.put(node(name).with(json!({"metadata": {"labels": labels}})));
            world.put(
                object("karpenter.sh/v1", "NodeClaim", name).with(json!({"status": {"nodeName": name}})),
            );
        }
        let types = json!([offer("web-1", price), offer("web-2", 1.0)]).to_string();
        world.run(&deployment("app", 3), &["web-1"; 3]);
        world.ask_with("shrink web-1 -o json --instance-types types", &[], &[("types", &types)]).json()["nodes"][0]["causes"].clone()
    };
    // The node has 4 of the pool's 5 units of disruption, so it has to have 40% of its cost.
    assert_eq!(shrink("Balanced", 0.6), json!(["too-disruptive"]));
    assert_eq!(shrink("Balanced", 0.7), json!([]));
    assert_eq!(shrink("WhenEmptyOrUnderutilized", 0.1), json!([]));
}
