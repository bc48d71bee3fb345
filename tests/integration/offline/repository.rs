//! `--repo` and `-k`, with the real kustomize and Helm.

use crate::support::{repository::*, *};

const PATCH: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      containers:
        - name: logs
          image: logs:1
";
const OVERLAY: &str = "\
resources: [../base]
namePrefix: prod-
images: [{name: app, newTag: '2'}]
patches:
  - path: logs.yaml
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/minReadySeconds
        value: 5
";
const FLUX: &str = "\
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: apps}
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./prod
  targetNamespace: shop
  postBuild: {substitute: {PORT: '80'}}
  patches:
    - target: {kind: Deployment}
      patch: |
        kind: Deployment
        metadata: {name: any}
        spec: {revisionHistoryLimit: 3}
";
const ARGO_CD: &str = "\
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: shop}
spec:
  destination: {namespace: shop}
  source:
    repoURL: https://example.com/shop
    path: chart
    helm: {valueFiles: [prod.yaml], parameters: [{name: port, value: '8080'}]}
";
const KILNS: &str = "\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kilns.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Kiln, plural: kilns}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}}
";

/// A base under the overlays `prod` and `staging`, and a chart.
fn overlays() -> Option<Repository> {
    let template = WEB.replace(": 80", ": {{ .Values.port }} ")
        + "          resources:\n            {{- toYaml .Values.resources | nindent 12 }}\n";
    Repository::of(&[
        ("base/kustomization.yaml", "resources: [web.yaml]\n"),
        ("base/web.yaml", WEB),
        ("prod/kustomization.yaml", OVERLAY),
        ("prod/logs.yaml", PATCH),
        ("staging/kustomization.yaml", "resources: [../base]\n"),
        ("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}"),
        ("chart/values.yaml", "port: 80\nresources: {}\n"),
        ("chart/prod.yaml", "resources:\n  limits:\n    memory: 1Gi\n"),
        ("chart/templates/web.yaml", &template),
    ])
}

#[test]
fn a_finding_is_shown_where_its_field_was_set() {
    let Some(repo) = overlays() else { return };
    repo.check("--repo . --fail-on not-checked").exits(0).prints(&["3 valid"]);
    assert_eq!(
        items(&repo.finds("base/web.yaml", "containerPort: 80", "containerPort: 80800")["targets"]),
        ["prod", "staging"]
    );
    repo.finds("prod/logs.yaml", "image: logs:1", "imagee: logs:1");
    repo.finds("prod/kustomization.yaml", "value: 5", "value: -5");
    repo.finds("prod/kustomization.yaml", "newTag: '2'", "newTag: '2 '");
    repo.finds("prod/kustomization.yaml", "logs.yaml", "log.yaml");
    repo.finds("base/web.yaml", "      containers:", "\tcontainers:");
    repo.finds("chart/templates/web.yaml", "image:", "imagee:");
    repo.finds("chart/templates/web.yaml", ".Values.port", "add 65536 .Values.port");
    repo.finds("chart/templates/web.yaml", "toYaml", "toYml");
    repo.write("base/web.yaml", &WEB.replace(": 80", ": 0"))
        .check("-k prod")
        .exits(1)
        .prints(&["--> base/web.yaml:12:"]);
}

#[test]
fn flux_says_what_is_built_and_how() {
    let Some(repo) = overlays() else { return };
    repo.write("cluster/apps.yaml", FLUX)
        .write("base/web.yaml", &WEB.replace(": 80", ": '${PORT}'"))
        .write("crds/kilns.yaml", KILNS);
    repo.write("cluster/kiln.yaml", "apiVersion: example.com/v1\nkind: Kiln\nmetadata: {name: a}\nsize: 1\n");
    let report = repo.check("--repo . -o json").exits(0).json();
    assert_eq!(named(&report["workloads"], "prod-web")["namespace"], "shop");
    repo.check("--repo .").prints(&["2 files that nothing here deploys: crds/kilns.yaml, chart"]);
    repo.finds("cluster/kiln.yaml", "size: 1", "size: large");
    repo.finds("cluster/apps.yaml", "revisionHistoryLimit: 3", "revisionHistoryLimit: -3");
    repo.finds("cluster/apps.yaml", "./prod", "./production");
    repo.check("--repo . --substitute PORT=0").exits(1).prints(&["base/web.yaml:12"]);
    repo.write("staging/kustomization.yaml", "resources: [../base/web.yaml]\n")
        .check("-k staging")
        .gives_up(&["could not build"]);
    repo.check("-k staging --deployer flux").exits(0);
}

#[test]
fn argo_cd_says_how_a_chart_is_rendered() {
    let Some(repo) = overlays() else { return };
    repo.write("apps/shop.yaml", ARGO_CD).check("--repo .").exits(0);
    repo.finds("chart/prod.yaml", "1Gi", "1GB");
    repo.write("apps/shop.yaml", &ARGO_CD.replace("8080", "80800"))
        .check("--repo .")
        .exits(1)
        .prints(&["80800"]);
    let kustomized = ARGO_CD
        .replace("path: chart", "path: staging\n    kustomize: {nameSuffix: -b, images: ['app=other:3']}");
    let report = repo.write("apps/shop.yaml", &kustomized).check("--repo . -o json").exits(0).json();
    assert_eq!(named(&report["workloads"], "web-b")["namespace"], "shop");
}

#[test]
fn what_is_not_here_is_named_and_never_fetched() {
    let Some(repo) = overlays() else { return };
    let (_held, address) = closed_port();
    repo.write("staging/kustomization.yaml", &format!("resources: ['http://{address}/base']\n"));
    repo.check("--repo .").exits(0).prints(&["staging: a base is remote"]);
    let bare = repo.sandbox.shell(
        r#"own=$(command -v kubectl-placement); PATH=/absent "$own" check-manifest --offline --repo repo"#,
    );
    bare.exits(2).prints(&["Helm is not installed", "kustomize is not installed"]);
}

#[test]
fn a_broken_build_is_not_taken_for_a_missing_plugin() {
    let Some(repo) = overlays() else { return };
    repo.write("staging/kustomization.yaml", "resources: [../base, device-plugin.yaml]\n");
    repo.check("--repo .").exits(1).prints(&["build-failed", "device-plugin.yaml"]);
}

#[test]
fn a_secret_is_not_quoted_from_its_source() {
    let Some(repo) = overlays() else { return };
    repo.write(
        "staging/kustomization.yaml",
        "kind: Kustomization\nsecretGenerator:\n  - {literals: [key=hunter2], name: Token}\n",
    );
    let run = repo.check("--repo .").exits(1).prints(&["staging/kustomization.yaml:3"]);
    assert!(!run.stdout.contains("hunter2"), "{run}");
}
