//! The node controller's limits on evicting from a zone that has lost most of its nodes.

use serde_json::json;

use crate::support::*;

/// Loses the first nodes of a zone, each with a pod. Another zone has room for all of them.
fn outage(lost: usize, nodes: usize, change: impl Fn(Object) -> Object) -> Run {
    let names: Vec<_> = (0..nodes).map(|number| format!("a{number}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let mut world = World(names.iter().map(|name| change(node(name).label(ZONE, "a"))).collect());
    world.put(node("b0").label(ZONE, "b")).run(&deployment("web", lost as u32), &names[..lost]);
    world.drain(&format!("--outage {}", names[..lost].join(" ")))
}

#[test]
fn eviction_stops_once_three_nodes_and_55_percent_of_a_zone_are_lost() {
    for (lost, nodes, verdict) in [
        (2, 3, "completes"),
        (3, 5, "strands"),
        (3, 6, "completes"),
        (11, 20, "strands"),
        (5, 5, "completes"),
        (28, 50, "strands"),
    ] {
        let run = outage(lost, nodes, |node| node);
        assert_eq!(run.json()["verdict"], verdict, "{lost} of {nodes}: {run}");
    }
}

#[test]
fn nodes_without_a_zone_are_one_zone_and_excluded_nodes_are_in_none() {
    outage(3, 5, |node| node.with(json!({"metadata": {"labels": {ZONE: null}}})))
        .exits(1)
        .prints(&["3 of the 5 nodes without a zone", "out-of-service"]);
    outage(3, 5, |node| node.label("node.kubernetes.io/exclude-disruption", "")).exits(0);
}

#[test]
fn a_large_zone_is_evicted_slowly() {
    outage(30, 51, |node| node).exits(0).prints(&["slow-eviction", "30 of the 51 nodes in zone a"]);
}
