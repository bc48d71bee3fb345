//! The reports on the built-in cluster.

use serde_json::Value;

use crate::support::*;

fn explain_demo(arguments: &str) -> Run {
    Sandbox::offline().placement(&format!("explain --demo {arguments}"))
}

#[test]
fn every_format_is_as_reviewed() {
    for format in ["text", "wide", "markdown", "json"] {
        insta::assert_snapshot!(format, explain_demo(&format!("-A -o {format}")).exits(1).stdout);
    }
}

#[test]
fn each_problem_is_blamed_on_its_rule() {
    let report = explain_demo("-A -o json").exits(1).json();
    for (owner, rule) in [
        ("recommender", "NodeResourcesFit"),
        ("checkout", "NodeAffinity"),
        ("search", "VolumeBinding"),
        ("redis", "NodeUnschedulable"),
    ] {
        let pod = items(&report["pods"]).iter().find(|pod| pod["owner"]["name"] == owner).expect(owner);
        assert!(rules(pod).contains(&rule), "{pod:#}");
        assert_scheduler_message(pod, text(&pod["observed"]["message"]));
    }
    assert_eq!(names(&report["workloads"]), ["refunds", "reports"]);
    assert_eq!(rules(&report["workloads"][0]), ["ResourceQuota"]);
    assert_eq!(rules(&report["workloads"][1]), ["PodSecurity"]);
}

#[test]
fn the_demo_is_an_ordinary_snapshot() {
    let sandbox = Sandbox::offline();
    sandbox.write("demo.yaml", include_str!("../../../src/source/demo.yaml"));
    let from_file = sandbox.placement("explain -A -o json --snapshot demo.yaml").exits(1).json();
    assert_eq!(findings(&from_file), findings(&explain_demo("-A -o json").json()));
}

#[test]
fn yaml_says_what_json_says() {
    let yaml: Value = serde_yaml::from_str(&explain_demo("-A -o yaml").exits(1).stdout).unwrap();
    assert_eq!(yaml, explain_demo("-A -o json").json());
}

#[test]
fn piped_text_has_no_colour_and_its_prose_fits_100_columns() {
    let run = explain_demo("-A").exits(1);
    assert!(!run.stdout.contains('\x1b') && run.stderr.is_empty(), "{run}");
    // A command stays on one line, so that it can be pasted.
    for line in run.stdout.lines().filter(|line| !line.trim_start().starts_with("kubectl ")) {
        assert!(line.chars().count() <= 100, "too wide: {line}");
    }
}

#[test]
fn the_scope_decides_what_is_reported() {
    for (arguments, code, pods, workloads) in [
        ("-n shop", 1, 4, 0),
        ("-n analytics", 1, 0, 1),
        ("-n kube-system", 0, 0, 0),
        ("-n shop deployment/checkout", 1, 2, 0),
        ("-n shop deploy/checkout deploy/search", 1, 3, 0),
        ("-A -l 'app in (search, recommender)'", 1, 2, 0),
        ("-n shop postgres-0", 0, 1, 0),
    ] {
        let report = explain_demo(&format!("{arguments} -o json")).exits(code).json();
        let found = (items(&report["pods"]).len(), items(&report["workloads"]).len());
        assert_eq!(found, (pods, workloads), "for {arguments}");
    }
}

#[test]
fn commands_repeat_a_context_but_no_token() {
    let report = Sandbox::offline().placement("explain --demo --context 'a b' --token t0ken -o json").json();
    let fixes = items(&report["pods"]).iter().flat_map(|pod| items(&pod["fixes"]));
    let commands: Vec<_> = fixes.flat_map(|fix| items(&fix["commands"])).map(text).collect();
    assert!(!commands.is_empty());
    for command in commands {
        assert_eq!(command.matches("kubectl ").count(), command.matches("kubectl '--context=a b' ").count());
        assert!(!command.contains("t0ken"), "{command}");
    }
}
