//! What Argo CD makes of a repository.

use serde_json::{Value, json};

use crate::support::{repository::*, *};

fn with_chart(helm: Value) -> Option<Repository> {
    let repo = Repository::of(&[])?;
    repo.chart("chart")
        .put("argo/shop.yaml", [argo_application("shop", json!({"path": "chart", "helm": helm}))]);
    Some(repo)
}

fn application_set(go_template: bool, generator: Value, name: &str, source: Value) -> Object {
    let template = json!({"metadata": {"name": name}, "spec": argo_application("", source).0["spec"]});
    object("argoproj.io/v1alpha1", "ApplicationSet", "all")
        .spec(json!({"goTemplate": go_template, "generators": [generator], "template": template}))
}

#[test]
fn helm_is_told_which_kinds_the_cluster_serves() {
    let Some(repo) = with_chart(json!({})) else { return };
    let asks = r#"{{ if not (.Capabilities.APIVersions.Has "policy/v1/PodDisruptionBudget") }}{{ fail "too old" }}{{ end }}
{{ if not (.Capabilities.APIVersions.Has "example.com/v1") }}{{ fail "install example.com/v1 first" }}{{ end }}"#;
    repo.write("chart/templates/needs.yaml", asks).check("--repo .").exits(2).prints(&["asks for an API"]);
    assert_eq!(repo.put("argo/kiln.yaml", [object("example.com/v1", "Kiln", "a")]).workloads(""), ["shop"]);
}

#[test]
fn values_files_are_patterns_with_variables_and_the_folder_overrides_them() {
    let Some(repo) = with_chart(json!({"valueFiles": ["$ARGOCD_APP_NAME/*.yaml"]})) else { return };
    repo.write("chart/shop/a.yaml", "port: 0\n").write("chart/shop/b.yaml", "port: 8080\n");
    repo.finds("chart/shop/b.yaml", "8080", "80800");
    assert_eq!(repo.write("chart/.argocd-source.yaml", "helm: {releaseName: any}").workloads(""), ["any"]);
    assert_eq!(
        repo.write("chart/.argocd-source-shop.yaml", "helm: {releaseName: own}").workloads(""),
        ["own"]
    );
}

#[test]
fn kustomize_runs_with_argo_cds_options() {
    let Some(repo) = Repository::of(&[
        ("app/kustomization.yaml", "resources: [../shared/web.yaml]\nnameSuffix: -draft"),
        ("shared/web.yaml", WEB),
    ]) else {
        return;
    };
    let kustomize = json!({"nameSuffix": "-west", "replicas": [{"name": "web", "count": "3"}]});
    repo.put("argo/shop.yaml", [argo_application("shop", json!({"path": "app", "kustomize": kustomize}))])
        .check("--repo .")
        .exits(1);
    let options = json!({"data": {"kustomize.buildOptions": "--load-restrictor LoadRestrictionsNone"}});
    let report = repo
        .put("argo/settings.yaml", [object("v1", "ConfigMap", "argocd-cm").with(options)])
        .check("--repo . -o json")
        .exits(0)
        .json();
    assert_eq!(named(&report["workloads"], "web-west")["replicas"], 3);
}

#[test]
fn a_directory_leaves_out_marked_files_and_takes_sync_options_from_annotations() {
    let Some(repo) = Repository::of(&[(
        ".k8s/skipped.yaml",
        &format!("# +argocd:skip-file-rendering\n{}", WEB.replace("80", "0")),
    )]) else {
        return;
    };
    repo.put("argo/shop.yaml", [argo_application("shop", json!({"path": ".k8s"}))]);
    let large = object("v1", "ConfigMap", "atlas").with(json!({"data": {"atlas": "x".repeat(300_000)}}));
    repo.put(".k8s/atlas.yaml", [large.clone()]).check("--repo . --fail-on too-large").exits(1);
    for option in ["ServerSideApply=true", "Prune=false, Replace=true"] {
        let annotated = large
            .clone()
            .with(json!({"metadata": {"annotations": {"argocd.argoproj.io/sync-options": option}}}));
        repo.put(".k8s/atlas.yaml", [annotated]).check("--repo . --fail-on too-large").exits(0);
    }
}

#[test]
fn application_sets_are_expanded() {
    let files = [
        ("sites/east/site.json", r#"{"tier": {"name": "gold"}}"#),
        ("sites/West_2/site.json", r#"{"tier": {"name": "tin"}}"#),
        ("sites/old/none", ""),
    ];
    let Some(repo) = Repository::of(&files) else { return };
    repo.chart("chart");
    let git =
        |field: &str, entries: Value| json!({"git": {"repoURL": "https://example.com/shop", field: entries}});
    let folders = || git("directories", json!([{"path": "sites/*"}, {"path": "sites/old", "exclude": true}]));
    let list = json!({"list": {"elements": [{"app": "a"}, {"app": "b"}]}});
    let mut chosen = list.clone();
    chosen["selector"] = json!({"matchLabels": {"app": "b"}});
    let cases = [
        (false, list.clone(), "{{app}}", &["a", "b"][..]),
        (true, chosen, "{{ .app }}", &["b"]),
        (false, folders(), "{{path[0]}}-{{path.basenameNormalized}}", &["sites-east", "sites-west-2"]),
        (
            true,
            git("files", json!([{"path": "sites/**/site.json"}])),
            "{{.tier.name}}-{{index .path.segments 0}}",
            &["gold-sites", "tin-sites"],
        ),
        (
            true,
            json!({"matrix": {"generators": [list, folders()]}}),
            r#"{{ if eq .app "a" }}one{{ else }}two{{ end }}-{{ .path.basename | normalize }}"#,
            &["one-east", "one-west-2", "two-east", "two-west-2"],
        ),
    ];
    for (go_template, generator, name, expected) in cases {
        repo.put("argo/all.yaml", [application_set(go_template, generator, name, json!({"path": "chart"}))]);
        assert_eq!(repo.workloads(""), expected, "{name}");
    }
    repo.put(
        "argo/all.yaml",
        [application_set(false, json!({"clusters": {}}), "{{name}}", json!({"path": "chart"}))],
    );
    repo.check("--repo .")
        .exits(0)
        .prints(&["applicationset/all: its clusters generator is not expanded", "Checked 1 workload"]);
}
