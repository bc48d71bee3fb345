//! `--repo` fails only on what is deployed, and drops nothing in silence.

use serde_json::json;

use crate::support::{repository::*, *};

const UNFINISHED: &str =
    "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: draft}\nspec: {replicas: TODO}\n";

#[test]
fn an_app_that_is_commented_out_is_named_and_fails_nothing() {
    let files = [
        ("apps/kustomization.yaml", "resources:\n- web.yaml\n# - draft.yaml\n"),
        ("web/web.yaml", WEB),
        ("draft/app.yaml", UNFINISHED),
    ];
    let Some(repo) = Repository::of(&files) else { return };
    repo.put("apps/web.yaml", [flux_kustomization("web", "./web")]);
    repo.put(
        "apps/draft.yaml",
        [flux_kustomization("draft", "./draft"), flux_kustomization("gone", "./gone")],
    );
    for has_bootstrap in [false, true] {
        if has_bootstrap {
            repo.put(
                "cluster/sync.yaml",
                [flux_kustomization("flux-system", "./cluster"), flux_kustomization("apps", "./apps")],
            );
        }
        let report = repo.check("--repo . -o json").exits(0).json();
        assert_eq!(
            report["coverage"]["notDeployed"],
            json!(["apps/draft.yaml", "draft/app.yaml"]),
            "{report}"
        );
        assert!(text(&report["warnings"][0]["message"]).contains("kustomization/gone"), "{report}");
    }
    repo.write("apps/kustomization.yaml", "resources: [web.yaml, draft.yaml]").check("--repo .").exits(1);
}

#[test]
fn a_bootstrap_is_built_as_its_own_patch_leaves_it() {
    let files = [
        (
            "cluster/kustomization.yaml",
            "resources: [../base/sync.yaml, web.yaml]\npatches: [{path: ../patches/sync.yaml}]",
        ),
        ("cluster/web.yaml", &WEB.replace(": 80", ": '${PORT}'")),
    ];
    let Some(repo) = Repository::of(&files) else { return };
    repo.put("base/sync.yaml", [flux_kustomization("flux-system", "./${CLUSTER}")]);
    let patch = |port: &str| {
        let spec = json!({"path": "./cluster", "postBuild": {"substitute": {"PORT": port}}});
        in_flux_system(object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system").spec(spec))
    };
    assert_eq!(repo.put("patches/sync.yaml", [patch("80")]).workloads(""), ["web"]);
    repo.put("patches/sync.yaml", [patch("80800")])
        .check("--repo .")
        .exits(1)
        .prints(&["cluster/web.yaml:12"]);
}

#[test]
fn applications_that_deploy_each_other_are_still_built() {
    let Some(repo) = Repository::of(&[("web/web.yaml", WEB)]) else { return };
    repo.put("bootstrap/root.yaml", [argo_application("root", json!({"path": "apps"}))]);
    repo.put(
        "apps/all.yaml",
        [
            argo_application("self", json!({"path": "bootstrap"})),
            argo_application("web", json!({"path": "web"})),
        ],
    );
    assert_eq!(repo.workloads(""), ["web"]);
}

#[test]
fn what_nothing_applies_by_itself_is_no_error() {
    let files = [
        ("web/kustomization.yaml", "resources: [web.yaml]"),
        ("web/web.yaml", WEB),
        ("web/patches/unused.yaml", UNFINISHED),
        ("roles/shop/templates/app.yaml", &UNFINISHED.replace("TODO", "'{{ replicas }}'")),
        ("roles/shop/tasks/main.yaml", "- name: apply\n  k8s: {definition: {apiVersion: v1}}\n"),
        ("common/Chart.yaml", "{apiVersion: v2, name: common, version: 1.0.0, type: library}"),
        (".drafts/app.yaml", UNFINISHED),
    ];
    let Some(repo) = Repository::of(&files) else { return };
    let report = repo.check("--repo . -o json").exits(0).json();
    assert_eq!(
        report["coverage"]["notDeployed"],
        json!([".drafts/app.yaml", "roles/shop/templates/app.yaml", "web/patches/unused.yaml"])
    );
    repo.write("plain/app.yaml", &WEB.replacen("metadata", "metdata", 1))
        .check("--repo .")
        .exits(1)
        .prints(&["metdata"]);
}

#[test]
fn a_chart_that_needs_values_is_tried_with_those_of_its_tests() {
    let Some(repo) = Repository::of(&[("plain/web.yaml", WEB)]) else { return };
    let demanding = web_template().replace("app:1", r#"{{ required "give an image" .Values.image }}"#);
    repo.chart("chart").write("chart/templates/web.yaml", &demanding);
    repo.check("--repo .").exits(0).prints(&["chart: it needs values"]);
    repo.write("chart/templates/web.yaml", &web_template().replace("app:1", "'{{ .Values.image }}'"));
    repo.check("--repo .").exits(0).prints(&["warning[", "without some of its values"]);
    assert_eq!(
        repo.write("chart/ci/small-values.yaml", "image: app\nport: 81\n").workloads(""),
        ["shop", "web"]
    );
    repo.finds("chart/ci/small-values.yaml", "port: 81", "port: 81000");
}

#[test]
fn a_sample_application_hides_nothing() {
    let Some(repo) = Repository::of(&[("manifests/web.yaml", WEB)]) else { return };
    repo.put("samples/app.yaml", [argo_application("sample", json!({"path": "yours"}))]);
    let run = repo.check("--repo .").exits(0);
    let last = run.stdout.lines().last().unwrap();
    assert!(
        last.starts_with("Checked 1 workload in 2 targets. 1 target was not built")
            && last.ends_with("--fetch-from example.com"),
        "{run}"
    );
}

#[test]
fn code_hosts_get_a_file_and_a_whole_region_for_a_broken_build() {
    let files = [
        ("web/kustomization.yaml", "resources: [web.yaml]\npatches: [{path: other.yaml}]"),
        ("web/web.yaml", WEB),
        ("web/other.yaml", UNFINISHED),
    ];
    let Some(repo) = Repository::of(&files) else { return };
    repo.check("--repo . -o github").exits(1).prints(&["::error file=web/kustomization.yaml,line=1"]);
    let log = repo.check("--repo . -o sarif").exits(1).json();
    let region = &log["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["region"];
    assert_eq!(*region, json!({"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 2}));
    assert!(
        text(&log["runs"][0]["tool"]["driver"]["rules"][0]["fullDescription"]["text"])
            .contains("cannot build")
    );
}

#[test]
fn a_root_is_hidden_neither_by_a_comment_nor_by_its_own_mistake() {
    let files = [
        ("argo/kustomization.yaml", "resources:\n# apps\n# - apps/shop.yaml\n- apps/shop.yaml\n"),
        ("web/web.yaml", WEB),
    ];
    let Some(repo) = Repository::of(&files) else { return };
    assert_eq!(
        repo.put("argo/apps/shop.yaml", [argo_application("shop", json!({"path": "web"}))]).workloads(""),
        ["web"]
    );
    repo.write(
        "prod/root.yaml",
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\n metadata: {name: root}\n",
    );
    repo.check("--repo .").exits(1).prints(&["prod/root.yaml:3"]);
    repo.put("prod/root.yaml", [argo_application("root", json!({"paht": "web"}))]);
    repo.check("--repo .").exits(1).prints(&["neither a path nor a chart"]);
}

#[test]
fn the_checkouts_remote_says_which_address_is_this_repository() {
    let Some(repo) = Repository::of(&[("web/web.yaml", WEB)]) else { return };
    repo.put("argo/shop.yaml", [argo_application("shop", json!({"path": "renamed"}))])
        .check("--repo .")
        .exits(0);
    repo.write(".git/config", "[remote \"origin\"]\n\turl = git@example.com:shop.git\n");
    repo.check("--repo .").exits(1).prints(&["no folder renamed"]);
    let upstream =
        |path: &str| argo_application(path, json!({"path": path, "repoURL": "https://example.com/other"}));
    repo.put(
        "argo/shop.yaml",
        [argo_application("shop", json!({"path": "web"})), upstream("web"), upstream("absent")],
    );
    assert_eq!(repo.workloads(""), ["web"]);
}

#[test]
fn a_template_that_gives_broken_yaml_is_an_error_under_any_values() {
    let Some(repo) = Repository::of(&[]) else { return };
    repo.chart("chart").write("chart/templates/web.yaml", &web_template().replace(" image:", "  image:"));
    repo.check("--repo .").exits(1).prints(&["build-failed"]);
}
