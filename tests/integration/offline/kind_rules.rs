//! The server's own rules for kinds that make no pods, judged without a cluster.

use crate::{kinds, support::*};

#[test]
fn each_mistake_gets_its_code_and_its_twin_passes() {
    assert_offline_verdicts(&Sandbox::offline(), "--kubernetes-version 1.34", &kinds::cases());
    assert_offline_verdicts(&Sandbox::offline(), "--kubernetes-version 1.37", &kinds::gated_cases("v1"));
}

#[test]
fn a_kind_without_rules_says_that_only_its_schema_was_checked() {
    let sandbox = Sandbox::offline();
    sandbox.write(
        "revision.yaml",
        "{apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: a}, revision: 1}",
    );
    sandbox
        .placement("check-manifest revision.yaml --offline")
        .exits(0)
        .prints(&["only the schema of this ControllerRevision"]);
}

#[test]
fn rules_follow_the_version() {
    for minor in 30..=37 {
        let flags = format!("--kubernetes-version 1.{minor}");
        assert_offline_verdicts(&Sandbox::offline(), &flags, &kinds::versioned_cases(minor));
    }
}

#[test]
fn a_config_map_or_secret_holds_one_mebibyte() {
    let sized = |code, kind: &str, field: &str, value: String| {
        Verdict::new(field, code, &format!("{{apiVersion: v1, kind: {kind}, {field}: {{a: {value}}}}}"))
    };
    let cases = [
        sized("", "ConfigMap", "data", "a".repeat(1 << 20)),
        sized("too-large", "ConfigMap", "data", "a".repeat((1 << 20) + 1)),
        sized("", "Secret", "data", "YWFh".repeat((1 << 20) / 3)),
        sized("too-large", "Secret", "data", "YWFh".repeat((1 << 20) / 3 + 1)),
    ];
    assert_offline_verdicts(&Sandbox::offline(), "", &cases);
}
