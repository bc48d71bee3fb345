//! What `--deployer`, `--substitute` and `--baseline` change, and files that were pasted.

use serde_json::{Value, json};

use crate::support::*;

const CONFIG_MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings\n";

#[track_caller]
fn check(text: &str, flags: &str) -> Run {
    let sandbox = Sandbox::offline();
    sandbox.write("in/app.yaml", text);
    sandbox.write("values.env", "\u{feff}# Production\r\nPORT=80\r\n");
    sandbox.write("values.yaml", format!("{CONFIG_MAP}data: {{PORT: '80'}}"));
    sandbox.write("kiln.json", json!({"properties": {"size": {"type": "integer"}}}).to_string());
    sandbox.placement(&format!("check-manifest in --offline {flags}"))
}

fn annotated(object: Object, annotations: Value) -> Object {
    object.with(json!({"metadata": {"annotations": annotations}}))
}

#[test]
fn a_variable_is_checked_once_it_has_a_value() {
    let service = |more: Value| {
        documents([object("v1", "Service", "${NAME:=web}")
            .spec(json!({"ports": [{"port": "${PORT}"}]}))
            .with(more)])
    };
    let plain = service(json!({}));
    check(&plain, "").exits(1);
    check(&plain, "--deployer flux").exits(0).prints(&["Not checked: service/web", "PORT"]);
    check(&service(json!({"spec": {"type": "Nodeport"}})), "--deployer flux").exits(1).prints(&["NodePort"]);
    for given in ["--substitute PORT=80", "--substitute-from values.env", "--substitute-from values.yaml"] {
        check(&plain, &format!("--deployer flux {given} --fail-on not-checked"))
            .exits(0)
            .prints(&["1 valid"]);
    }
    check(&plain, "--deployer flux --substitute-from values.env --substitute PORT=70000")
        .exits(1)
        .prints(&["70000"]);
    let exempt = json!({"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/substitute": "disabled"}}});
    check(&service(exempt), "--deployer flux --substitute PORT=80").exits(1);
    check(&plain, "--substitute PORT=80").gives_up(&["--deployer flux"]);
    check(&plain, "--deployer flux --substitute-from in/app.yaml").gives_up(&["is not NAME=VALUE"]);
}

#[test]
fn only_flux_takes_what_sops_has_encrypted() {
    let secret = documents([object("v1", "Secret", "token")
        .with(json!({"data": {"key": "ENC[AES256_GCM,data:hunter2]"}, "sops": {"version": "3.9.0"}}))]);
    check(&secret, "--deployer flux").exits(0).prints(&["what SOPS has encrypted in secret/token"]);
    let run = check(&secret, "--deployer argocd").exits(1).prints(&["SOPS", "--deployer flux", "1 error"]);
    assert!(!run.stdout.contains("hunter2"), "{run}");
}

#[test]
fn a_null_limit_is_zero_to_server_side_apply() {
    let text = documents([deployment("web", 1)
        .cpu("250m")
        .container(json!({"resources": {"limits": {"cpu": "none"}}}))])
    .replace("\"none\"", "null");
    check(&text, "").exits(0);
    check(&text, "--server-side").exits(1).prints(&["cpu"]);
    check(&text, "--deployer flux").exits(1);
}

#[test]
fn a_hook_runs_in_its_turn_or_not_at_all() {
    let world = World::of_nodes(&["n1"]);
    for (deployer, annotations, cpu, code) in [
        ("kubectl", json!({"helm.sh/hook": "pre-install"}), "3", 1),
        ("helm", json!({"helm.sh/hook": "pre-install"}), "3", 0),
        ("helm", json!({"helm.sh/hook": "post-upgrade"}), "3", 1),
        ("helm", json!({"helm.sh/hook": "pre-upgrade"}), "5", 1),
        ("helm", json!({"helm.sh/hook": "test"}), "5", 0),
        ("argocd", json!({"helm.sh/hook": "pre-install"}), "3", 0),
        ("argocd", json!({"argocd.argoproj.io/hook": "Sync", "argocd.argoproj.io/sync-wave": "-1"}), "3", 0),
        ("argocd", json!({"argocd.argoproj.io/hook": "Sync", "argocd.argoproj.io/sync-wave": "1"}), "3", 1),
        ("argocd", json!({"argocd.argoproj.io/hook": "SyncFail"}), "5", 0),
    ] {
        let input = [deployment("web", 1).cpu("3"), annotated(job("migrate").cpu(cpu), annotations)];
        world.ask(&format!("check-manifest app.yaml --deployer {deployer}"), &input).exits(code);
    }
}

#[test]
fn a_baseline_survives_moved_lines() {
    let sandbox = Sandbox::offline();
    let check = |text: &str, flags: &str| {
        sandbox.write("app.yaml", text);
        sandbox.placement(&format!("check-manifest --offline app.yaml {flags}"))
    };
    let known = format!("{CONFIG_MAP}imutable: true\n");
    sandbox.write("last.json", check(&known, "-o json").exits(1).stdout);
    check(&format!("# A comment\n---\n{known}"), "--baseline last.json")
        .exits(0)
        .prints(&["1 finding in the baseline"]);
    let run = check(&format!("{known}dta: {{}}\n"), "--baseline last.json")
        .exits(1)
        .prints(&["\"dta\"", "1 error"]);
    assert!(!run.stdout.contains("\"imutable\""), "{run}");
    check(&known, "--baseline app.yaml").gives_up(&["check-manifest -o json"]);
}

#[test]
fn what_comes_along_with_a_paste_is_named() {
    for (text, said) in [
        (format!("```yaml\n{CONFIG_MAP}```\n"), "Markdown fence"),
        (CONFIG_MAP.replace("  name", "\u{a0}\u{a0}name"), "no-break space"),
        (CONFIG_MAP.replace("kind: ", "kind:\u{a0}"), "no-break space"),
        ("- apiVersion: v1\n  kind: ConfigMap\n".into(), "bare list"),
    ] {
        check(&text, "").exits(1).prints(&[said, "1 error"]);
    }
    check(&format!("{CONFIG_MAP}data:\n  notes: |\n    ```\n    a:\u{a0}b\n"), "").exits(0);
}

#[test]
fn kubeconforms_gate_is_not_weakened() {
    let repeated = format!("{CONFIG_MAP}data: {{mode: safe, mode: fast}}\n");
    check(&repeated, "-summary").exits(0);
    check(&repeated, "-strict").exits(1).prints(&["mode is set twice"]);
    check(CONFIG_MAP, "-schema-location absent").gives_up(&["absent does not exist"]);
    check("metadata: {name: a}\n", "-strict").exits(1).prints(&["missing 'kind' key"]);
    check(&CONFIG_MAP.replace("name: settings", "generateName: a-"), "-verbose")
        .exits(0)
        .prints(&["a-{{ generateName }} is valid"]);
}

#[test]
fn a_modeline_names_a_local_schema() {
    let kiln = |schema: &str, size: &str| {
        format!(
            "# yaml-language-server: $schema={schema}\napiVersion: example.com/v1\nkind: Kiln\nmetadata: {{name: a}}\nsize: {size}\n"
        )
    };
    check(&kiln("../kiln.json", "2"), "").exits(0);
    check(&kiln("../kiln.json", "large"), "").exits(1).prints(&["wrong-type"]);
    let (_reserved, address) = crate::support::closed_port();
    check(&kiln(&format!("https://{address}/kiln.json"), "2"), "").exits(1).prints(&["no-schema"]);
}

#[test]
fn an_alias_counts_towards_the_size_of_an_object() {
    let copies: String = (0..15).map(|n| format!("  k{n}: *text\n")).collect();
    check(&format!("{CONFIG_MAP}data:\n  a: &text {}\n{copies}", "a".repeat(20_000)), "")
        .prints(&["too-large"]);
}

#[test]
fn the_items_of_a_typed_list_take_its_kind() {
    let list = |item: &str| format!("apiVersion: v1\nkind: ConfigMapList\nitems:\n- {item}\n");
    check(&list("metadata: {name: a}"), "").exits(0);
    check(&list("{metadata: {name: a}, date: {}}"), "").exits(1).prints(&["unknown-field"]);
}
