//! A builder's error never repeats a value that may be a Secret's.

use serde_json::json;

use crate::support::*;

const PASSWORD: &str = "tr0ub4dor_H0rse";

#[track_caller]
fn assert_hidden(sandbox: &Sandbox, line: &str, cause: &str) {
    let run = sandbox.shell(line);
    let said = format!("{}{}", run.stdout, run.stderr);
    // Builders also print the start of a value, and its bytes as numbers.
    assert!(run.code != 0 && said.contains(cause), "expected {cause:?} from {run}");
    assert!(!said.contains(&PASSWORD[..6]) && !said.contains("116 114 48"), "{run}");
}

#[test]
fn kustomize_does_not_show_a_generators_or_a_patchs_values() {
    let Some(sandbox) = Sandbox::with_real_kubectl() else { return };
    sandbox.write("repo/a/bytes.env", [format!("password={PASSWORD}").as_bytes(), b"\xff\n"].concat());
    sandbox.write("repo/a/secret.yaml", documents([object("v1", "Secret", "db")]));
    let patch = json!([{"op": "test", "path": "/stringData/password", "value": PASSWORD}]).to_string();
    for (kustomization, cause) in [
        (
            json!({"secretGenerator": [{"name": "db", "literals": [format!("password={PASSWORD}"), "user"]}]}),
            "literal",
        ),
        (json!({"secretGenerator": [{"name": "db", "literals": [PASSWORD]}]}), "expected key=value"),
        (json!({"secretGenerator": [{"name": "db", "envs": ["bytes.env"]}]}), "bytes.env"),
        (json!({"resources": ["secret.yaml"], "patches": [{"patch": patch}]}), "must specify a target"),
    ] {
        sandbox.write("repo/a/kustomization.yaml", kustomization.to_string());
        for input in ["--repo repo", "-k repo/a"] {
            assert_hidden(&sandbox, &format!("kubectl-placement check-manifest --offline {input}"), cause);
        }
    }
}

#[test]
fn helm_does_not_show_a_charts_values() {
    let Some(helm) = tool(HELM, "helm") else { return };
    let sandbox = Sandbox::offline();
    let check = format!("HELM_BIN={} kubectl-placement check-manifest --offline", quoted(helm));
    sandbox.write("repo/chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    sandbox.write("repo/chart/prod.yaml", format!("password: {PASSWORD}"));
    let options = [
        "valueFiles: [prod.yaml]".to_owned(),
        format!("parameters: [{{name: password, value: {PASSWORD}}}]"),
        format!("valuesObject: {{password: {PASSWORD}}}"),
    ];
    for (template, cause) in [
        (r#"{{ fail (printf "%s is too weak" .Values.password) }}"#, "is too weak"),
        ("{{ fail (printf \"%s is too loud\" (upper .Values.password)) }}", "(hidden) is too loud"),
        ("{{ fail (printf \"%q is too short\" (trunc 5 .Values.password)) }}", "\"(hidden)\" is too short"),
        ("kind: Secret\ndata: *{{ .Values.password }}", "unknown anchor"),
        ("kind: Secret\ndata: !!int {{ .Values.password }}", "cannot decode"),
    ] {
        sandbox.write("repo/chart/templates/a.yaml", template);
        for option in &options {
            let head = "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: shop}";
            sandbox.write(
                "repo/app.yaml",
                format!("{head}\nspec:\n  source:\n    helm: {{{option}}}\n    path: chart"),
            );
            assert_hidden(&sandbox, &format!("{check} --repo repo"), cause);
        }
        for given in ["-f repo/chart/prod.yaml".to_owned(), format!("--set a=b,password={PASSWORD}")] {
            let arguments = format!(" shop repo/chart {given}").replace(' ', " --helm-argument=");
            assert_hidden(&sandbox, &format!("{check}{arguments}"), cause);
        }
    }
}

#[test]
fn the_helm_plugin_puts_no_token_on_a_command_line() {
    let sandbox = Sandbox::offline();
    sandbox.write("bin/kubectl-placement", "#!/bin/sh\necho \"$@\"");
    let script = quoted(in_checkout("scripts/helm-placement"));
    let run = sandbox
        .shell(&format!("chmod +x bin/*; PATH=$PWD/bin:$PATH HELM_KUBETOKEN={PASSWORD} {script} chart"));
    assert_eq!(run.exits(0).stdout, "check-manifest --helm-argument=chart\n");
}
