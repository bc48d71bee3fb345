//! The command line.

use super::explain;
use crate::support::*;

#[test]
fn help_names_the_plugin_as_kubectl_runs_it() {
    let sandbox = Sandbox::offline();
    sandbox.placement("--help").exits(0).prints(&["kubectl placement", "explain-pending", "snapshot"]);
    sandbox.placement("explain --help").exits(0).prints(&["kubectl placement explain-pending"]);
}

#[test]
fn flags_work_before_and_after_the_subcommand() {
    let sandbox = Sandbox::offline();
    let expected = sandbox.placement("explain-pending --demo -n shop -o json").exits(1).json();
    for line in [
        "--demo -n shop -o json explain-pending",
        "-n shop --demo explain --output=json",
        "-ojson explain --demo --namespace=shop",
    ] {
        assert_eq!(sandbox.placement(line).exits(1).json(), expected, "for {line}");
    }
}

#[test]
fn a_mistyped_name_gets_a_suggestion() {
    for (arguments, meant) in [
        ("-n shop postgers-0", "postgres-0"),
        ("-n shop deployment/chekout", "checkout"),
        ("-n shop --node gpu1", "gpu-1"),
        ("-n shpo", "shop"),
    ] {
        let run = Sandbox::offline().placement(&format!("explain --demo {arguments}")).gives_up(&[meant]);
        assert!(run.stderr.to_lowercase().contains("did you mean"), "{run}");
    }
}

#[test]
fn bad_usage_names_what_is_wrong() {
    for (arguments, culprit) in [
        ("--no-such-flag", "--no-such-flag"),
        ("-o xml", "xml"),
        ("-l 'app in (a'", "app in (a"),
        ("--kubernetes-version banana", "banana"),
        ("--request-timeout soon", "soon"),
        ("gadget/web", "gadget"),
    ] {
        Sandbox::offline().placement(&format!("explain --demo {arguments}")).gives_up(&[culprit]);
    }
}

#[test]
fn the_kubernetes_version_decides_the_schedulers_wording() {
    for (version, reason) in
        [("1.33", "taint {gpu: true}"), ("1.34.1", "taint {gpu: true}"), ("1.34.2", "taint(s)")]
    {
        let cluster = [node("n1").taint("gpu", "true"), pod("web")];
        let report = explain(cluster, &format!("-o json --kubernetes-version {version}")).exits(1).json();
        let expected = format!("0/1 nodes are available: 1 node(s) had untolerated {reason}.");
        assert_eq!(report["pods"][0]["schedulerMessage"], expected, "for {version}");
    }
}

#[test]
fn pods_that_fit_alone_but_not_together_fail() {
    let cluster = |count| (0..count).map(|index| pod(&format!("web-{index}")).cpu("2")).chain([node("n1")]);
    explain(cluster(2), "").exits(0);
    let report = explain(cluster(3), "-o json").exits(1).json();
    assert_eq!(named(&report["pods"], "web-2")["verdict"], "fits");
    assert_eq!(report["together"]["placed"], 2);
    assert_eq!(report["together"]["pending"], 1);
}

#[test]
fn what_was_not_checked_can_fail_the_run_or_be_ignored() {
    // The file has no ServiceAccounts or quotas, and pods of one namespace only.
    let cluster = || [node("n1"), pod("web")];
    let report = explain(cluster(), "-o json").exits(0).json();
    let codes: Vec<_> = items(&report["notChecked"]).iter().map(|entry| text(&entry["code"])).collect();
    assert!(!codes.is_empty(), "{report:#}");
    explain(cluster(), "--fail-on not-checked").exits(1);
    explain(cluster(), &format!("--fail-on {}", codes[0])).exits(1);
    explain(cluster(), &format!("--fail-on not-checked --ignore {}", codes.join(" --ignore "))).exits(0);
}

#[test]
fn a_misspelt_code_stops_a_gate_but_only_warns_in_ignore() {
    let healthy = |flags: &str| Sandbox::offline().placement(&format!("explain --demo -n default {flags}"));
    healthy("--fail-on warning,outgae").exits(2).complains(&["outgae", "did you mean outage?"]);
    healthy("--fail-on warnings").exits(2).complains(&["did you mean warning?"]);
    healthy("--fail-on ''").exits(0);
    healthy("--ignore unit-slips").exits(0).prints(&["unknown-code", "did you mean unit-slip?"]);
}

#[test]
fn a_check_that_a_limit_cuts_short_says_so() {
    let pod = |name: usize, resources: usize| {
        let limits: String = (0..resources).map(|n| format!("example.com/r{n}: 1, ")).collect();
        let spec = format!("{{containers: [{{name: a, image: a, resources: {{limits: {{{limits}}}}}}}]}}");
        format!("---\n{{apiVersion: v1, kind: Pod, metadata: {{name: p{name}}}, spec: {spec}}}\n")
    };
    let budget = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b}, \
                  spec: {minAvailable: 1, selector: {}}}\n";
    let covered = |pods: usize| budget.to_owned() + &(0..pods).map(|n| pod(n, 0)).collect::<String>();
    for (input, code) in [(pod(0, 1000), 0), (pod(0, 1001), 1), (covered(100), 0), (covered(101), 1)] {
        let sandbox = Sandbox::offline();
        sandbox.write("a.yaml", input);
        sandbox.placement("check-manifest --offline a.yaml --fail-on limit-reached").exits(code);
    }
}

#[test]
fn help_shows_a_commands_examples_before_the_shared_flags() {
    for (command, flag) in
        [("explain", "--node"), ("drain-simulate", "--force"), ("check-manifest", "--offline")]
    {
        let help = Sandbox::offline().placement(&format!("{command} --help")).exits(0).stdout;
        let at = |word: &str| help.find(word).unwrap_or_else(|| panic!("no {word} in {help}"));
        assert!(at(flag) < at("--kubeconfig") && at("Examples:") < at("--kubeconfig"), "{help}");
    }
}

#[test]
fn short_help_fits_a_screen_and_no_help_has_another_commands_flags() {
    let sandbox = Sandbox::offline();
    let commands = [
        "",
        "explain",
        "wait",
        "drain-simulate",
        "plan-upgrade",
        "check-manifest",
        "audit",
        "shrink",
        "snapshot",
        "completion",
    ];
    for command in commands {
        let run = sandbox.placement(&format!("{command} -h")).exits(0);
        assert!(run.stdout.lines().count() <= 50, "{run}");
    }
    let foreign_words = [
        ("wait", "--demo"),
        ("shrink", "--baseline"),
        ("explain", "sarif"),
        ("snapshot", "--peak"),
        ("completion install", "--context"),
    ];
    for (command, foreign_word) in foreign_words {
        let run = sandbox
            .placement(&format!("{command} --help"))
            .exits(0)
            .prints(&[&format!("Usage: kubectl placement {command}")]);
        assert!(!run.stdout.contains(foreign_word), "{run}");
    }
}
