//! What kustomize-controller and helm-controller make of a repository.

use serde_json::json;

use crate::support::{repository::*, *};

fn deploying(spec: serde_json::Value) -> Option<Repository> {
    let repo = Repository::of(&[("apps/web.yaml", WEB)])?;
    repo.put("cluster/apps.yaml", [flux_kustomization("apps", "./apps").spec(spec)]);
    Some(repo)
}

fn release(spec: serde_json::Value) -> Object {
    let chart = json!({"chart": "./chart", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}});
    object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "shop")
        .spec(json!({"chart": {"spec": chart}}))
        .spec(spec)
}

#[test]
fn flux_refuses_what_has_no_namespace_or_is_not_decrypted() {
    let Some(repo) = deploying(json!({"targetNamespace": null})) else { return };
    repo.check("--repo .").exits(1).prints(&["no namespace"]);
    let secret = object("v1", "Secret", "token")
        .with(json!({"stringData": {"key": "ENC[AES256_GCM,data:AA]"}, "sops": {"version": "3.9.0"}}));
    for (decryption, code) in [(json!(null), 1), (json!({"provider": "sops"}), 0)] {
        let repo = deploying(json!({"decryption": decryption})).unwrap();
        repo.put("apps/token.yaml", [secret.clone()]).check("--repo .").exits(code);
    }
}

#[test]
fn a_folder_without_a_kustomization_gives_all_its_yaml_that_is_not_ignored() {
    let Some(repo) = deploying(json!({})) else { return };
    repo.write("apps/notes.json", "{}")
        .write("apps/.sops.yaml", "creation_rules: []")
        .check("--repo .")
        .exits(0);
    repo.write("apps/drafts/values.yaml", "port: 80").check("--repo .").exits(1);
    repo.write(".sourceignore", "drafts/\r\n").check("--repo .").exits(0);
    repo.write("apps/kustomization.yaml", "resources: [web.yaml]").write(".sourceignore", "web.yaml");
    repo.check("--repo .").exits(1).prints(&["keeps from Flux"]);
}

#[test]
fn settings_are_written_into_the_folders_kustomization() {
    let Some(repo) = deploying(
        json!({"nameSuffix": "-west", "components": ["../absent"], "ignoreMissingComponents": true}),
    ) else {
        return;
    };
    assert_eq!(
        repo.write("apps/kustomization.yaml", "resources: [web.yaml]\nnameSuffix: -draft").workloads(""),
        ["web-west"]
    );
}

#[test]
fn an_unset_variable_is_empty_or_fails_by_the_controllers_version() {
    let script = || object("v1", "ConfigMap", "script").with(json!({"data": {"run": "cd ${HOME}"}}));
    let Some(repo) = deploying(json!({"postBuild": {"substitute": {"PORT": "80"}}})) else { return };
    repo.put("apps/script.yaml", [script()])
        .check("--repo .")
        .exits(0)
        .prints(&["warning[no-value]", "HOME"]);
    let controller = WEB.replace("app:1", "example.com/fluxcd/kustomize-controller:v1.9.0");
    repo.write("cluster/flux.yaml", &controller).check("--repo .").exits(1).prints(&["error[no-value]"]);

    let from_secret =
        deploying(json!({"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "all"}]}})).unwrap();
    from_secret.put("apps/script.yaml", [script()]).write("cluster/flux.yaml", &controller);
    from_secret.check("--repo .").exits(0).prints(&["Not checked: configmap/script"]);

    for (strategy, code) in [(json!(null), 1), (json!("Always"), 0)] {
        let repo =
            deploying(json!({"postBuild": {"substitute": {}, "substituteStrategy": strategy}})).unwrap();
        repo.write("apps/web.yaml", &WEB.replace(": 80", ": '${PORT:=80}'")).check("--repo .").exits(code);
    }
}

#[test]
fn a_misspelt_dependency_or_path_is_found_under_any_source_name() {
    let Some(repo) = deploying(json!({"sourceRef": {"name": "fleet"}, "dependsOn": [{"name": "bsae"}]}))
    else {
        return;
    };
    repo.check("--repo .").exits(0).prints(&["depends on bsae"]);
    let misspelt = |kind: &str, path: &str| {
        flux_kustomization("more", path).spec(json!({"sourceRef": {"kind": kind, "name": "fleet"}}))
    };
    repo.put("cluster/more.yaml", [misspelt("GitRepository", "./mroe")])
        .check("--repo .")
        .exits(1)
        .prints(&["no folder mroe"]);
    repo.write("deploy/more/web.yaml", WEB).put("cluster/more.yaml", [misspelt("OCIRepository", "./more")]);
    repo.check("--repo .").exits(0).prints(&["start at the folder deploy"]);
}

#[test]
fn a_release_has_the_name_that_helm_controller_gives_it() {
    let Some(repo) = deploying(json!({})) else { return };
    repo.chart("chart").put("apps/release.yaml", [release(json!({"targetNamespace": "east"}))]);
    assert_eq!(repo.workloads(""), ["east-shop", "web"]);
    repo.put("apps/release.yaml", [release(json!({"targetNamespace": "e".repeat(50)}))]);
    let shortened = &repo.workloads("")[0];
    assert!(shortened.len() == 53 && shortened.starts_with(&format!("{}-", "e".repeat(40))), "{shortened}");
}

#[test]
fn a_release_takes_values_from_config_maps_and_is_post_rendered() {
    let Some(repo) = deploying(json!({})) else { return };
    let kustomization = "resources: [release.yaml]\nconfigMapGenerator: [{name: own, files: [values.yaml=prod.yaml], options: {disableNameSuffixHash: true}}]";
    repo.chart("chart")
        .write("apps/kustomization.yaml", kustomization)
        .write("apps/prod.yaml", "other: 1\nport: 8080\n");
    let from = json!([{"kind": "ConfigMap", "name": "own"}]);
    repo.put("apps/release.yaml", [release(json!({"valuesFrom": from}))]).finds(
        "apps/prod.yaml",
        "port: 8080",
        "port: 80800",
    );

    let patch =
        json!({"target": {"kind": "Deployment"}, "patch": "[{op: add, path: /spec/replicas, value: -1}]"});
    repo.put("apps/release.yaml", [release(json!({"postRenderers": [{"kustomize": {"patches": [patch]}}]}))]);
    repo.check("--repo .").exits(1).prints(&["replicas", "apps/release.yaml"]);

    repo.put("apps/release.yaml", [release(json!({"valuesFrom": [{"kind": "Secret", "name": "own"}]}))]);
    repo.check("--repo .").exits(0).prints(&["values are in a Secret", "Checked 1 workload"]);
}

#[test]
fn a_forced_kustomization_replaces_a_changed_job() {
    for (force, code) in [(false, 1), (true, 0)] {
        let Some(repo) = deploying(json!({"force": force, "targetNamespace": "default"})) else { return };
        let mut world = World::of_nodes(&["n1"]);
        world.put(job("seed"));
        repo.sandbox.write("cluster.json", world.snapshot().to_string());
        repo.put("apps/job.yaml", [job("seed").container(json!({"image": "seed:2"}))]);
        repo.check("--repo . --snapshot ../cluster.json").exits(code);
    }
}
