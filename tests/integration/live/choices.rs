//! The node that the real scheduler picks, and the pods that it preempts.

use serde_json::{Value, json};

use crate::support::*;

/// Explains a pod that no scheduler answers for, as if the default one did.
fn predicted(lab: &Lab, pod: &Object) -> Value {
    let admin = lab.user(User::Admin);
    let kinds = "nodes,pods,services,poddisruptionbudgets";
    lab.create([pod.clone().pod_spec(json!({"schedulerName": "nobody"}))]);
    let saved = admin.shell(&format!("kubectl get {kinds} -A -o json")).exits(0).json();
    admin.shell(&format!("kubectl delete pod {}", pod.name())).exits(0);
    admin.write("cluster.json", saved.to_string().replace("\"nobody\"", "\"default-scheduler\""));
    let command = format!("explain --snapshot cluster.json {} -o json", pod.name());
    admin.placement(&command).exits(0).json()["pods"][0].take()
}

#[test]
fn the_scheduler_picks_the_likely_node_and_the_named_victims() {
    let Some(mut lab) = Lab::start() else { return };
    let ranked = |name, class: &str, cpu| pod(name).cpu(cpu).pod_spec(json!({"priorityClassName": class}));
    let budget = object("policy/v1", "PodDisruptionBudget", "db")
        .spec(json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}));
    let spot = json!({"taints": [{"key": "spot", "effect": "PreferNoSchedule"}]});
    let running = [
        ranked("db", "low", "3").on("n1"),
        ranked("batch", "low", "1500m").on("n2"),
        ranked("cache", "mid", "1500m").on("n2"),
        ranked("agent", "mid", "250m").on("n2"),
        ranked("peer", "high", "2").on("n3"),
    ];
    lab.create([priority_class("low", 1), priority_class("mid", 10), priority_class("high", 100)]);
    lab.create([node("n1"), node("n2"), node("n3").spec(spot), budget.clone()]);
    for pod in &running {
        lab.create([pod.clone()]);
        lab.wait_for_condition(pod, "Ready", "True");
    }
    lab.wait_until(&budget, |budget| budget["status"]["currentHealthy"] == 1);
    for name in ["n1", "n2", "n3"] {
        lab.wait_until(&node(name), |node| {
            items(&node["spec"]["taints"]).iter().all(|taint| taint["key"] == "spot")
        });
    }
    lab.sync_scheduler();
    let landed = |pod: &Object| {
        lab.create([pod.clone()]);
        lab.wait_until(pod, |pod| pod["spec"]["nodeName"].is_string())["spec"]["nodeName"].take()
    };

    // The emptiest node loses to its taint.
    let small = ranked("small", "high", "100m");
    let said = predicted(&lab, &small);
    assert_eq!(said["feasibleNodes"], json!(["n1", "n2", "n3"]));
    assert_eq!(said["likelyNodes"], json!([landed(&small)]));

    // One victim of the lowest priority would do on n1, but its budget sends the scheduler to n2.
    let large = ranked("large", "high", "3");
    let said = predicted(&lab, &large);
    assert_eq!((&said["verdict"], &said["preemption"]["node"]), (&json!("preempts"), &json!("n2")));
    assert_eq!(said["preemption"]["node"], landed(&large));
    let left = lab.user(User::Admin).shell("kubectl get pods -o json").exits(0).json();
    let is_left = |name: &str| items(&left["items"]).iter().any(|pod| pod["metadata"]["name"] == name);
    let gone: Vec<_> = running.iter().map(Object::name).filter(|name| !is_left(name)).collect();
    assert_eq!(names(&said["preemption"]["victims"]), gone);
}
