//! `--changed-since` checks what a change can reach, and nothing else.

use serde_json::json;

use crate::support::{repository::*, *};

/// Two overlays of one base, a plain folder, and a release of a chart with values from a ConfigMap.
fn committed() -> Option<Repository> {
    let overlay = |name: &str| format!("resources: [../base]\nnamePrefix: {name}-\n");
    let repo = Repository::of(&[
        ("base/kustomization.yaml", "resources: [web.yaml]\n"),
        ("base/web.yaml", WEB),
        ("east/kustomization.yaml", &overlay("east")),
        ("west/kustomization.yaml", &overlay("west")),
        ("plain/web.yaml", WEB),
        ("plain/spare.yaml", &documents([object("v1", "ServiceAccount", "spare")])),
        (
            "apps/kustomization.yaml",
            "resources: [east.yaml, west.yaml, plain.yaml, release.yaml, values.yaml]\n",
        ),
        ("README.md", ""),
    ])?;
    for name in ["east", "west", "plain", "release", "values"] {
        repo.put(&format!("apps/{name}.yaml"), [flux_kustomization(name, name)]);
    }
    let chart =
        json!({"spec": {"chart": "chart", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}});
    let spec = json!({"chart": chart, "valuesFrom": [{"kind": "ConfigMap", "name": "shop-values"}]});
    repo.put("release/release.yaml", [object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "shop").spec(spec)]);
    repo.put(
        "values/values.yaml",
        [object("v1", "ConfigMap", "shop-values").with(json!({"data": {"values.yaml": "port: 81"}}))],
    );
    repo.chart("chart").put("cluster/apps.yaml", [flux_kustomization("apps", "apps")]).commit("repo");
    Some(repo)
}

#[test]
fn a_change_reaches_the_targets_that_read_it_or_that_it_points_at() {
    let Some(repo) = committed() else { return };
    let everything = ["east-web", "shop", "web", "west-web"];
    assert_eq!(repo.workloads(""), everything);
    let cases: [(&str, &[&str]); 10] = [
        ("echo >>README.md", &[]),
        ("echo >>base/web.yaml", &["east-web", "west-web"]),
        ("echo >>west/kustomization.yaml", &["west-web"]),
        ("echo >>apps/east.yaml", &["east-web"]),
        ("rm plain/spare.yaml", &["web"]),
        ("sed s/spare/new/ plain/spare.yaml >plain/new.yaml", &["web"]),
        ("echo >>chart/values.yaml", &["shop"]),
        ("echo >>values/values.yaml", &["shop"]),
        ("echo >>apps/kustomization.yaml", &everything),
        ("echo >>cluster/apps.yaml", &everything),
    ];
    for (change, reached) in cases {
        repo.sandbox.shell(&format!("cd repo && git checkout -q . && git clean -fdq && {change}")).exits(0);
        assert_eq!(repo.workloads("--changed-since HEAD"), reached, "{change}");
    }
}

#[test]
fn a_deleted_base_breaks_its_users() {
    let Some(repo) = committed() else { return };
    repo.sandbox.shell("rm -r repo/base").exits(0);
    repo.commit("repo").check("--repo . --changed-since HEAD").exits(0).prints(&["that no change reaches"]);
    repo.check("--repo . --changed-since HEAD~")
        .exits(1)
        .prints(&["east/kustomization.yaml", "west/kustomization.yaml"]);
    repo.check("--repo . --changed-since=--output=x").gives_up(&["git cannot compare"]);
}

#[test]
fn a_change_reaches_through_a_generated_config_map_a_library_and_a_schema() {
    let Some(repo) = committed() else { return };
    let generator = "configMapGenerator: [{name: shop-values, files: [values.yaml], options: {disableNameSuffixHash: true}}]";
    repo.write("values/kustomization.yaml", generator).write("values/values.yaml", "port: 81");
    repo.write("common/Chart.yaml", "{apiVersion: v2, name: common, version: 1.0.0, type: library}")
        .write("common/templates/_a.tpl", "");
    let dependencies = json!([{"name": "common", "version": "1.0.0", "repository": "file://../common"}]);
    repo.write(
        "chart/Chart.yaml",
        &json!({"apiVersion": "v2", "name": "shop", "version": "1.0.0", "dependencies": dependencies})
            .to_string(),
    );
    repo.commit("repo");
    let changes = [
        ("echo >>values/values.yaml", 1),
        ("rm common/templates/_a.tpl", 1),
        ("echo '# a CustomResourceDefinition' >common/crds.yaml", 4),
    ];
    for (change, reached) in changes {
        repo.sandbox.shell(&format!("cd repo && git checkout -q . && {change}")).exits(0);
        assert_eq!(repo.workloads("--changed-since HEAD").len(), reached, "{change}");
    }
    repo.write("values/values.yaml", "port: 0").commit("repo").write("chart/values.yaml", "resources: {}");
    repo.check("--repo . --changed-since HEAD").exits(1);
}
