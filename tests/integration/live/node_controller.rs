//! The real node controller stops evicting where the plugin says that it does.

use serde_json::json;

use crate::support::*;

#[test]
fn an_outage_of_most_of_a_zone_stops_eviction() {
    let controllers = "--node-monitor-period=1s --node-eviction-rate=1".into();
    let Some(mut lab) = Lab::start_with(&Flags { controllers, ..Flags::default() }) else { return };
    let nodes = |zone: &'static str, numbers: std::ops::Range<u32>| {
        numbers.map(move |number| node(&format!("{zone}{number}")).label(ZONE, zone))
    };
    // Zone a loses three of five nodes, and zone b three of six, which is below the controller's threshold.
    let lost = |zone| nodes(zone, 0..3);
    lab.create(lost("a").chain(lost("b")));
    lab.sync_scheduler();
    lab.create_ready(
        ["a", "b"].map(|zone| deployment(zone, 3).pod_spec(json!({"nodeSelector": {ZONE: zone}}))),
    );
    lab.create(nodes("a", 3..5).chain(nodes("b", 3..6)));

    let admin = lab.user(User::Admin);
    admin.placement("drain-simulate --outage a0 a1 a2").exits(1).prints(&["3 of the 5 nodes in zone a"]);
    admin.placement("drain-simulate --outage b0 b1 b2").exits(0);

    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    lost("a").chain(lost("b")).for_each(|node| lab.patch(&node.0, "/status", &unready));
    let evicting = |zone| {
        let stored = lost(zone).map(|node| lab.wait_until(&node, |_| true));
        stored
            .filter(|node| items(&node["spec"]["taints"]).iter().any(|taint| taint["effect"] == "NoExecute"))
            .count()
    };
    wait_for("eviction from zone b", || if evicting("b") == 3 { Ok(()) } else { Err("not yet".into()) });
    // The controller may have got to a node before it noticed the others.
    assert!(evicting("a") < 3);
}
