//! A drain and a manifest with many workloads in trouble still fit one screen.

use serde_json::json;

use crate::support::*;

const MAX_LINES: usize = 50;

#[test]
fn a_drain_tells_a_shared_cause_once() {
    let mut world = World::of_nodes(&["n1", "n2"]);
    world.put(pod("large").cpu("4").running_on("n2"));
    for at in 0..30 {
        world.run(&deployment(&format!("app{at}"), 1).cpu("100m"), &["n1"]);
    }
    let run = world.ask("drain-simulate n1", &[]).exits(1).prints(&["and 29 workloads like it", "-o wide"]);
    assert!(run.stdout.lines().count() <= MAX_LINES, "{run}");
    assert_eq!(run.stdout.matches("PENDING").count(), 1, "{run}");
    assert_eq!(world.ask("drain-simulate n1 -o wide", &[]).stdout.matches("needs 100m cpu").count(), 30);
}

#[test]
fn a_shared_row_gives_the_node_of_the_workload_that_it_names() {
    let mut world = World::of_nodes(&["n1", "n2"]);
    for at in 0..30 {
        let node = if at < 15 { "n1" } else { "n2" };
        world.run(&deployment(&format!("app{at}"), 1).cpu("260m"), &[node]);
    }
    let run = world.ask("drain-simulate --each", &[]).exits(1);
    let place_of = |text| run.stdout.find(text).unwrap_or_else(|| panic!("{run}"));
    assert!(place_of("from n1") < place_of("workloads like it"), "{run}");
}

#[test]
fn a_lost_pod_is_mentioned_where_other_problems_fill_the_screen() {
    let sandbox = Sandbox::offline();
    let drain = |saved: &serde_json::Value| {
        sandbox.write("saved.json", saved.to_string());
        let flags = "--ignore-daemonsets --delete-emptydir-data --force --snapshot saved.json";
        sandbox.placement(&format!("drain-simulate --rolling 1 {flags}")).exits(1)
    };
    let mut saved = sandbox.placement("snapshot --demo").json();
    drain(&saved).prints(&["problems are not shown. To see everything"]);
    saved["items"].as_array_mut().unwrap().push(pod("bare").running_on("web-1").0);
    drain(&saved).prints(&["problems are not shown, including 1 pod lost for good"]);
}

#[test]
fn check_manifest_counts_the_errors_that_it_leaves_out() {
    let sandbox = Sandbox::offline();
    sandbox.write("cluster.json", list([node("n1")]).to_string());
    sandbox.write("apps.yaml", documents((0..30).map(|at| deployment(&format!("app{at}"), 1).cpu("5"))));
    let check =
        |flags: &str| sandbox.placement(&format!("check-manifest apps.yaml --snapshot cluster.json {flags}"));
    let run = check("").exits(1).prints(&["30 errors", "29 more", "-o wide"]);
    assert!(run.stdout.lines().count() <= MAX_LINES, "{run}");
    assert_eq!(check("-o wide").stdout.matches("error[pods-pending]").count(), 30);
}

#[test]
fn a_shortage_is_one_cause_whatever_bars_the_other_nodes() {
    let mut world = World::of_nodes(&["n1", "n2"]);
    world.put(pod("large").cpu("4").running_on("n2")).put(node("n3").taint("dedicated", "db"));
    world
        .edit("Node", "n1", |node| node.label("pool", "web"))
        .edit("Node", "n2", |node| node.label("pool", "web"));
    for at in 0..30 {
        let selector = if at % 2 == 0 { json!({"pool": "web"}) } else { json!({}) };
        world.run(
            &deployment(&format!("app{at}"), 1).cpu("100m").pod_spec(json!({"nodeSelector": selector})),
            &["n1"],
        );
    }
    let run = world.ask("drain-simulate n1", &[]).exits(1);
    assert_eq!(run.stdout.matches("PENDING").count(), 1, "{run}");
}
