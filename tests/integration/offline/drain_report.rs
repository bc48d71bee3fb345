//! The reports of `drain-simulate` on the built-in cluster.

use crate::support::*;

const FLAGS: &str = "--ignore-daemonsets --delete-emptydir-data";

fn drain_demo(arguments: &str) -> Run {
    Sandbox::offline().placement(&format!("drain-simulate --demo {arguments}"))
}

#[test]
fn every_format_is_as_reviewed() {
    for format in ["text", "wide", "markdown", "json"] {
        insta::assert_snapshot!(format, drain_demo(&format!("db-1 web-1 -o {format}")).exits(1).stdout);
    }
}

#[test]
fn every_kind_of_maintenance_is_as_reviewed() {
    for (name, arguments) in [
        ("no_schedule", "db-1 --taint maintenance:NoSchedule".into()),
        ("zones", "--outage --each=topology.kubernetes.io/zone".into()),
        ("rolling", format!("-l pool=web --rolling 2 {FLAGS}")),
        ("replace", format!("-l pool=db --rolling 1 --replace --disable-eviction {FLAGS}")),
    ] {
        insta::assert_snapshot!(name, drain_demo(&arguments).stdout);
    }
}

#[test]
fn a_warning_is_told_once_and_can_be_ignored() {
    let arguments = format!("web-1 web-2 web-3 {FLAGS}");
    let told = |run: Run| run.stdout.matches("shop/storefront loses").count();
    assert_eq!(told(drain_demo(&format!("{arguments} --disable-eviction -o wide"))), 1);
    assert_eq!(told(drain_demo(&format!("{arguments} --disable-eviction -o wide --ignore outage"))), 0);
}

#[test]
fn the_only_nodes_with_a_wanted_label_are_named_when_they_are_drained_together() {
    drain_demo(&format!("--add-node gpu-1=1 -l pool=gpu --rolling 2 {FLAGS}"))
        .prints(&["only gpu-1, gpu-1-new-1 have that label"]);
}
