//! A drain past a budget that an operator opens, with a small controller in the operator's place.

use serde_json::json;

use crate::support::*;

/// Waits until the master's node is cordoned, and then hands the role to the standby.
fn switch_over_on_cordon(admin: &Sandbox) {
    wait_for("a cordon of n1", || {
        let node = admin.shell("kubectl get node n1 -o json").exits(0).json();
        if node["spec"]["unschedulable"] == true { Ok(()) } else { Err(node.to_string()) }
    });
    admin.shell("kubectl label pod db-1 spilo-role=master --overwrite").exits(0);
    admin.shell("kubectl label pod db-0 spilo-role=replica --overwrite").exits(0);
}

#[test]
fn a_drain_passes_a_primarys_budget_only_while_its_operator_runs() {
    let Some(mut lab) = Lab::start() else { return };
    let with_labels =
        |object: Object, labels| object.spec(json!({"template": {"metadata": {"labels": labels}}}));
    let database = |replicas| {
        with_labels(stateful_set("db", replicas), json!({"application": "spilo", "cluster-name": "db"}))
    };
    lab.create([node("n1")]);
    lab.sync_scheduler();
    lab.create_ready([database(1)]);
    lab.create([node("n2")]);
    lab.sync_scheduler();
    let admin = lab.user(User::Admin);
    admin.shell("kubectl label pod db-0 spilo-role=master").exits(0);
    admin.shell("kubectl cordon n1").exits(0);
    lab.sync_scheduler();
    admin.shell("kubectl scale statefulset db --replicas=2").exits(0);
    lab.wait_until(&database(2), |set| set["status"]["readyReplicas"] == 2);
    lab.create_ready([budget(
        "db",
        json!({"minAvailable": 1, "selector": {"matchLabels": {"spilo-role": "master"}}}),
    )]);
    let predict = || admin.placement("drain-simulate n1 -o json");

    admin.shell("kubectl uncordon n1").exits(0);
    predict().exits(1).prints(&["blocked", "bring the operator back first"]);
    admin.shell("kubectl drain n1 --timeout=3s").exits(1).complains(&["disruption budget"]);

    lab.create_ready([with_labels(deployment("operator", 1), json!({"name": "postgres-operator"}))]);
    admin.shell("kubectl uncordon n1").exits(0);
    let report = predict().exits(0).prints(&["makes db-1 the primary"]).json();
    assert_eq!([&report["pods"][0]["to"], &report["outages"]], [&json!("n2"), &json!([])]);
    std::thread::scope(|scope| {
        scope.spawn(|| switch_over_on_cordon(&admin));
        admin.shell("kubectl drain n1 --timeout=60s").exits(0);
    });
    lab.wait_until(&pod("db-0"), |pod| {
        pod["spec"]["nodeName"] == "n2" && pod["status"]["phase"] == "Running"
    });
    let masters = admin.shell("kubectl get pods -l spilo-role=master -o name").exits(0);
    assert_eq!(masters.stdout.trim(), "pod/db-1");
}
