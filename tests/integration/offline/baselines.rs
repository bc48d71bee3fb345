//! A baseline of `check-manifest` hides only what it had.

use serde_json::json;

use crate::support::*;

/// Two nodes of 4 cpu.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::offline();
    sandbox.write("cluster.json", list([node("n1"), node("n2")]).to_string());
    sandbox
}

#[track_caller]
fn check(sandbox: &Sandbox, objects: &[Object], flags: &str) -> Run {
    sandbox.write("app.yaml", documents(objects.to_vec()));
    sandbox.placement(&format!("check-manifest app.yaml --snapshot cluster.json {flags}"))
}

/// The baseline of `before` hides all of `before`, and this returns its run on `after`.
#[track_caller]
fn after_baseline(before: &[Object], after: &[Object]) -> Run {
    let sandbox = sandbox();
    sandbox.write("baseline.json", check(&sandbox, before, "-o json").stdout);
    check(&sandbox, before, "--baseline baseline.json --fail-on warning")
        .exits(0)
        .prints(&["in the baseline"]);
    check(&sandbox, after, "--baseline baseline.json")
}

fn report_job(cpu: &str) -> Object {
    job("report").cpu(cpu).spec(json!({"parallelism": 9}))
}

fn web(replicas: u32) -> Object {
    deployment("web", replicas).cpu("3").namespace("large")
}

fn cart(namespace: &str) -> Object {
    deployment("cart", 1).namespace(namespace)
}

fn misspelt(workload: Object) -> Object {
    workload.container(json!({"imagePullPolcy": "Always"}))
}

#[test]
fn a_warning_that_became_an_error_fails() {
    after_baseline(&[report_job("1")], &[report_job("30")]).exits(1);
}

#[test]
fn a_shortage_fails_once_it_has_grown() {
    after_baseline(&[web(4)], &[web(5)]).exits(1).prints(&["3 of its 5 pods"]);
    after_baseline(&[web(4)], &[web(3)]).exits(0);
}

#[test]
fn the_same_mistake_in_another_namespace_fails() {
    after_baseline(&[misspelt(cart("dev")), cart("prod")], &[cart("dev"), misspelt(cart("prod"))]).exits(1);
    let (sandbox, unplaced) = (sandbox(), [misspelt(deployment("cart", 1))]);
    sandbox.write("baseline.json", check(&sandbox, &unplaced, "-n dev -o json").stdout);
    check(&sandbox, &unplaced, "-n dev --baseline baseline.json").exits(0);
    check(&sandbox, &unplaced, "-n prod --baseline baseline.json").exits(1);
}

#[test]
fn another_failed_pod_security_check_fails() {
    let strict = namespace("dev").label("pod-security.kubernetes.io/enforce", "baseline");
    let before = cart("dev").pod_spec(json!({"hostPID": true}));
    let after = before.clone().container(json!({"securityContext": {"privileged": true}}));
    after_baseline(&[strict.clone(), before], &[strict, after]).exits(1);
}

#[test]
fn what_lies_behind_a_known_error_is_not_checked() {
    let run = after_baseline(&[misspelt(cart("dev"))], &[misspelt(cart("dev").cpu("64"))]);
    run.exits(0).prints(&["! No errors", "whether the pods of Deployment cart would run"]);

    let Some(sandbox) = Sandbox::with_real_kubectl() else { return };
    sandbox.write("repo/other/app.yaml", documents([cart("dev")]));
    sandbox.write("repo/a/kustomization.yaml", "resources: [generated.yaml]");
    let line = "check-manifest --offline --repo repo";
    sandbox.write("baseline.json", sandbox.placement(&format!("{line} -o json")).exits(1).stdout);
    let run = sandbox.placement(&format!("{line} --baseline baseline.json"));
    run.exits(0).prints(&["! No errors", "Not checked: the objects of repo/a"]);
}

#[test]
fn a_mistake_in_a_base_fails_in_a_new_overlay() {
    let Some(sandbox) = Sandbox::with_real_kubectl() else { return };
    sandbox.write("repo/base/app.yaml", documents([misspelt(deployment("cart", 1))]));
    sandbox.write("repo/base/kustomization.yaml", "resources: [app.yaml]");
    let add = |name: &str| {
        sandbox.write(
            &format!("repo/{name}/kustomization.yaml"),
            format!("namespace: {name}\nresources: [../base]"),
        );
    };
    let check = |flags: &str| sandbox.placement(&format!("check-manifest --offline --repo repo {flags}"));
    ["dev", "staging"].into_iter().for_each(add);
    sandbox.write("baseline.json", check("-o json").exits(1).stdout);
    sandbox.write("released.json", include_str!("formats/baseline-of-overlays.json"));
    for code in [0, 1] {
        check("--baseline baseline.json").exits(code);
        check("--baseline released.json").exits(code);
        add("test");
    }
}

/// The file has no `namespaces` and no `pods` in its diagnostics.
#[test]
fn a_released_baseline_still_opens_and_hides_no_more_than_it_had() {
    let sandbox = sandbox();
    sandbox.write("released.json", include_str!("formats/baseline.json"));
    let with = |objects: &[Object]| check(&sandbox, objects, "--baseline released.json --fail-on warning");
    with(&[web(4), misspelt(cart("dev")), report_job("1")]).exits(0).prints(&["3 findings in the baseline"]);
    with(&[web(5), report_job("1")]).exits(1).prints(&["all 5 of its pods"]);
    with(&[misspelt(cart("prod"))]).exits(1);
    with(&[report_job("30")]).exits(1);
}
