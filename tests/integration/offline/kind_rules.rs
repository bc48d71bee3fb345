//! The server's own rules for kinds that make no pods, judged without a cluster.

use crate::{kinds, support::*};

#[test]
fn each_mistake_gets_its_code_and_its_twin_passes() {
    assert_offline_verdicts(&Sandbox::offline(), "--kubernetes-version 1.34", &kinds::cases());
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
