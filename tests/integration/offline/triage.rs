//! The text of `explain` when much is wrong, and on nodes with long names.

use serde_json::json;

use crate::support::{Run, World, deployment, node, pod};

const DOMAIN: &str = ".eu-west-1.compute.internal";

/// Three nodes in pool web, and three tainted ones in a pool each.
fn cloud() -> World {
    let mut world = World::default();
    for (at, pool) in ["web", "web", "web", "db", "gpu", "spot"].into_iter().enumerate() {
        let node =
            node(&format!("ip-10-0-0-{at}{DOMAIN}")).label("pool", pool).allocatable(json!({"cpu": "4"}));
        world.put(if pool == "web" { node } else { node.taint("dedicated", pool) });
    }
    world
}

fn explain(world: &World, arguments: &str) -> Run {
    world.ask(&format!("explain {arguments}"), &[]).exits(1)
}

#[test]
fn the_table_leads_with_what_has_nothing_running() {
    let mut world = cloud();
    let typo = json!({"nodeSelector": {"pool": "wbe"}});
    for name in ["a", "b", "c"] {
        world.run(&deployment(name, 2).cpu("9"), &[&format!("ip-10-0-0-3{DOMAIN}"), ""]);
    }
    world.run(&deployment("z", 2).pod_spec(typo), &["", ""]);
    let run = explain(&world, "-A").prints(&[
        "4 workloads are short of pods, and 1 has no ready pod at all.",
        "FIRST FIX default/z 0/2 no node has pool=wbe drop the selector default/a 1/2",
        "kubectl placement explain -n default deployment/z --snapshot=cluster.json",
        "kubectl placement explain -A -o wide --snapshot=cluster.json",
    ]);
    assert!(!run.stdout.contains("BLOCKED BY"), "{run}");
    let wide = explain(&world, "-A -o wide").prints(&["FIRST FIX"]);
    assert_eq!(wide.stdout.matches("BLOCKED BY").count(), 4, "{wide}");
}

#[test]
fn a_shared_cause_is_told_once() {
    let mut world = cloud();
    for at in 0..60 {
        world.put(pod(&format!("large-{at}")).cpu(&format!("{}m", 5000 + at)));
    }
    let run = explain(&world, "").prints(&["60 workloads", "and 59 more 0/60"]);
    assert_eq!(run.stdout.matches("more cpu than").count(), 1, "{run}");
}

#[test]
fn many_causes_fit_50_lines_of_80_columns() {
    let mut world = cloud();
    for at in 0..60 {
        let selector = json!({"nodeSelector": {"example.com/rack": format!("a-rather-long-name-{at}")}});
        world.put(pod(&format!("picky-{at}")).pod_spec(selector));
    }
    let sandbox = crate::support::Sandbox::offline();
    sandbox.write("cluster.json", world.snapshot().to_string());
    let run = sandbox.shell("COLUMNS=80 kubectl-placement explain --snapshot cluster.json");
    let run = run.exits(1).prints(&["60 workloads", "Not listed:"]);
    assert!(run.stdout.lines().count() <= 50, "{run}");
    assert!(run.stdout.lines().all(|line| line.chars().count() <= 80), "{run}");
}

#[test]
fn nodes_that_the_pod_never_could_use_get_one_line() {
    let mut world = cloud();
    world.put(pod("large").cpu("5").pod_spec(json!({"nodeSelector": {"pool": "web"}})));
    let run = explain(&world, "")
        .prints(&["3 pool web needs 5 cpu", "3 others ruled out by nodeSelector pool=web"]);
    assert!(!run.stdout.contains("is not tolerated"), "{run}");
    explain(&world, "-o wide").prints(&["taint dedicated=gpu:NoSchedule is not tolerated"]);
}

#[test]
fn short_node_names_are_printed_and_accepted_but_commands_keep_the_full_one() {
    let (mut world, full) = (cloud(), format!("ip-10-0-0-0{DOMAIN}"));
    world.edit("Node", &full, |node| node.label("disk", "ssd").spec(json!({"unschedulable": true})));
    world.put(pod("db").pod_spec(json!({"nodeSelector": {"disk": "ssd"}})));
    explain(&world, "").prints(&["1 ip-10-0-0-0 cordoned", &format!("kubectl uncordon {full}")]);
    explain(&world, "--node ip-10-0-0-1").prints(&["does not fit ip-10-0-0-1:"]);
    assert_eq!(world.explain("--add-node ip-10-0-0-0").json()["pods"][0]["verdict"], "fits");
    let both = world.drain(&format!("ip-10-0-0-0 {full}"));
    assert_eq!(both.json(), world.drain(&full).json());
}

#[test]
fn the_scheduler_disagrees_by_its_reasons_not_its_wording() {
    for (reasons, differs) in [
        ("3 Insufficient cpu, 3 node(s) had untolerated taint(s)", false),
        ("3 Insufficient cpu, 3 node(s) had taint {a: b}, that the pod didn't tolerate", false),
        ("3 Insufficient memory, 3 node(s) had untolerated taint(s)", true),
    ] {
        let message = format!("0/6 nodes are available: {reasons}.");
        let said =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
        let mut world = cloud();
        world.put(pod("large").cpu("5").with(json!({"status": {"conditions": [said]}})));
        let run = explain(&world, "");
        assert_eq!(run.stdout.contains("That differs"), differs, "{run}");
    }
}

#[test]
fn a_selector_that_no_node_meets_is_told_once() {
    let mut world = cloud();
    world.put(pod("web").pod_spec(json!({"nodeSelector": {"pool": "genral"}})));
    let run = explain(&world, "");
    assert_eq!(run.stdout.matches("nodeSelector wants").count(), 1, "{run}");
}

#[test]
fn one_node_against_many_workloads_fits_50_lines() {
    let mut world = cloud();
    for at in 0..8 {
        world.put(pod(&format!("large-{at}")).cpu("5"));
    }
    let run = explain(&world, "--node ip-10-0-0-0").prints(&["more not shown", "-o wide"]);
    assert!(run.stdout.lines().count() <= 50, "{run}");
}
