//! `--fetch-from`: remote charts and bases come from the allowed hosts, and from no other.

use serde_json::json;

use crate::support::{repository::*, web::*, *};

const RELEASE: &str = "\
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: shop}
spec:
  chart:
    spec: {chart: web, version: 1.x, sourceRef: {kind: HelmRepository, name: charts}}
  values:
    password: hunter2
    port: 8080
    resources:
      limits:
        memory: 1Gi
";

fn chart(version: &str, template: &str) -> Vec<u8> {
    packed_chart("web", version, &[("values.yaml", WEB_VALUES), ("templates/web.yaml", template)])
}

/// Of its three versions, `1.x` means the second, and only that one is sound.
fn chart_repository() -> Web {
    let web = Web::start();
    let listed = ["2.0.0", "1.2.0", "1.0.0"]
        .map(|version| json!({"version": version, "urls": [format!("files/{version}.tgz")]}));
    web.serve("/charts/index.yaml", json!({"entries": {"web": listed}}).to_string());
    web.serve("/charts/files/1.2.0.tgz", chart("1.2.0", &web_template()));
    web
}

fn source(kind: &str, spec: serde_json::Value) -> Object {
    object("source.toolkit.fluxcd.io/v1", kind, "charts").spec(spec)
}

fn releasing_from(url: &str) -> Option<Repository> {
    let repo = Repository::of(&[("apps/release.yaml", RELEASE)])?;
    repo.put("cluster/apps.yaml", [flux_kustomization("apps", "./apps")]);
    repo.put("apps/source.yaml", [source("HelmRepository", json!({"url": url}))]);
    Some(repo)
}

#[test]
fn a_mistake_in_the_values_of_a_remote_chart_is_shown_at_its_line() {
    let web = chart_repository();
    let Some(repo) = releasing_from(&format!("http://{}/charts", web.host)) else { return };
    let flags = format!("--cache ../cache --fetch-from {}", web.host);
    let refused = repo.check("--repo . --cache ../cache").exits(2);
    assert!(
        refused.stdout.trim_end().ends_with(&format!("check-manifest --offline --repo . {flags}")),
        "{refused}"
    );
    assert_eq!(web.take_requests(), [""; 0]);

    assert_eq!(repo.workloads(&flags), ["shop"]);
    assert_eq!(web.take_requests(), ["/charts/index.yaml", "/charts/files/1.2.0.tgz"]);
    repo.finds_with(&flags, "apps/release.yaml", "memory: 1Gi", "memory: 1GB");
    repo.finds_with(&flags, "apps/release.yaml", "limits:", "limit:");
    repo.finds_with("--cache ../cache", "apps/release.yaml", "port: 8080", "port: 80800");
    let shown = repo
        .write("apps/release.yaml", &RELEASE.replace("8080", "80800"))
        .check(&format!("--repo . {flags}"))
        .exits(1);
    assert!(!shown.stdout.contains("hunter2"), "{shown}");
    let on_one_line =
        format!("{}  values: {{password: hunter2, port: 0}}", RELEASE.split_once("  values:").unwrap().0);
    let shown = repo.write("apps/release.yaml", &on_one_line).check(&format!("--repo . {flags}")).exits(1);
    assert!(shown.stdout.contains("port: 0") && !shown.stdout.contains("hunter2"), "{shown}");
    assert_eq!(web.take_requests(), [""; 0], "a warm cache needs no network");

    repo.write("apps/release.yaml", RELEASE);
    let missing = repo.finds_with(&flags, "apps/release.yaml", "version: 1.x", "version: 3.x");
    assert!(text(&missing["message"]).contains("has no version 3.x"), "{missing}");
}

#[test]
fn a_chart_comes_from_a_registry_by_range_or_by_tag() {
    let web = Web::start();
    web.push("team/web", "1.0.0", "web", &chart("1.0.0", &web_template()));
    let Some(repo) = releasing_from(&format!("oci://{}/team", web.host)) else { return };
    let flags = "--fetch-from 127.0.0.1";
    repo.finds_with(flags, "apps/release.yaml", "memory: 1Gi", "memory: 1GB");

    web.push("team/edge", "latest", "web", &chart("1.0.0", &web_template()));
    repo.put(
        "apps/source.yaml",
        [source("OCIRepository", json!({"url": format!("oci://{}/team/edge", web.host)}))],
    );
    let (before, after) = RELEASE.split_once("  chart:\n").unwrap();
    let by_reference = format!(
        "{before}  chartRef: {{kind: OCIRepository, name: charts}}\n{}",
        after.split_once('\n').unwrap().1
    );
    repo.write("apps/release.yaml", &by_reference).finds_with(
        flags,
        "apps/release.yaml",
        "port: 8080",
        "port: 80800",
    );
}

#[test]
fn an_index_may_list_a_chart_in_a_registry() {
    let web = Web::start();
    web.push("team/web", "1.0.0", "web", &chart("1.0.0", &web_template()));
    let listed = json!({"version": "1.0.0", "urls": [format!("oci://{}/team/web:1.0.0", web.host)]});
    web.serve("/index.yaml", json!({"entries": {"web": [listed]}}).to_string());
    let Some(repo) = releasing_from(&format!("http://{}", web.host)) else { return };
    assert_eq!(repo.workloads("--fetch-from 127.0.0.1"), ["shop"]);
}

#[test]
fn an_unlisted_host_is_never_asked() {
    let (web, other) = (chart_repository(), chart_repository());
    let archive = format!("http://{}/charts/files/1.2.0.tgz", other.host);
    web.redirect("/moved/index.yaml", &format!("http://{}/charts/index.yaml", other.host));
    web.redirect("/moved/files/1.2.0.tgz", &archive);
    web.serve(
        "/lists/index.yaml",
        json!({"entries": {"web": [{"version": "1.2.0", "urls": [archive]}]}}).to_string(),
    );
    web.redirect(&web.push("team/web", "1.2.0", "web", &chart("1.2.0", &web_template())), &archive);
    web.redirect("/base.yaml", &archive);
    web.redirect(
        "/team/base/info/refs",
        &format!("http://{}/team/base/info/refs?service=git-upload-pack", other.host),
    );
    let only_first = format!("--repo . -o json --fetch-from {}", web.host);

    for url in ["http://HOST/moved", "http://HOST/lists", "oci://HOST/team"] {
        let Some(repo) = releasing_from(&url.replace("HOST", &web.host)) else { return };
        let report = repo.check(&only_first).json();
        assert_eq!(report["coverage"]["notBuilt"][0]["hosts"], json!([other.host]), "{url}: {report}");
        assert_eq!(other.take_requests(), [""; 0], "{url}");
        assert_eq!(repo.workloads(&format!("--fetch-from {},{}", web.host, other.host)), ["shop"], "{url}");
        assert!(!other.take_requests().is_empty());
    }

    let dependency =
        json!({"name": "web", "version": "1.2.0", "repository": format!("http://{}/charts", other.host)});
    let parent =
        json!({"apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": [dependency]})
            .to_string();
    let bases =
        format!("resources: ['http://{0}/base.yaml', 'http://{0}/team/base//app?ref=main']", web.host);
    let Some(repo) = Repository::of(&[("parent/Chart.yaml", &parent), ("app/kustomization.yaml", &bases)])
    else {
        return;
    };
    assert_eq!(items(&repo.check(&only_first).json()["coverage"]["notBuilt"]).len(), 3);
    assert_eq!(other.take_requests(), [""; 0]);
    repo.write("app/kustomization.yaml", "resources: [web.yaml]").write("app/web.yaml", WEB);
    assert_eq!(repo.workloads(&format!("--fetch-from {}", other.host)), ["parent", "web"]);
}

#[test]
fn a_host_that_is_down_leaves_no_verdict() {
    let (_held, address) = closed_port();
    let Some(repo) = releasing_from(&format!("http://{address}")) else { return };
    repo.write("apps/web.yaml", WEB).check("--repo .").exits(0);
    repo.check("--repo . --fetch-from 127.0.0.1").exits(2).prints(&["could not be reached"]);
    repo.check("--repo . --fetch-from https://example.com/charts").gives_up(&["write one host"]);
}

#[test]
fn a_kustomization_gets_its_remote_bases_and_charts() {
    let web = chart_repository();
    web.serve("/plain.yaml", WEB.replace("{name: web}", "{name: plain}"));
    let kustomization = format!(
        "namePrefix: prod-
resources: [own.yaml, 'http://{0}/plain.yaml', 'http://{0}/base.git//app?ref=main']
helmCharts: [{{name: web, version: 1.2.0, repo: 'http://{0}/charts', releaseName: chart, valuesInline: {{port: 81}}}}]
",
        web.host
    );
    let Some(repo) = Repository::of(&[
        ("app/kustomization.yaml", &kustomization),
        ("app/own.yaml", &WEB.replace("{name: web}", "{name: own}")),
    ]) else {
        return;
    };
    repo.sandbox.write("base/app/kustomization.yaml", "resources: [web.yaml]");
    repo.sandbox.write("base/app/web.yaml", WEB);
    repo.commit("base");
    let git_folder = repo.sandbox.file("base/.git");
    for file in
        walkdir::WalkDir::new(&git_folder).into_iter().flatten().filter(|entry| entry.file_type().is_file())
    {
        let path = file.path().strip_prefix(&git_folder).unwrap().display();
        web.serve(&format!("/base.git/{path}"), std::fs::read(file.path()).unwrap());
    }
    assert_eq!(repo.workloads(""), ["prod-own"]);
    assert_eq!(
        repo.workloads("--fetch-from 127.0.0.1"),
        ["prod-chart", "prod-own", "prod-plain", "prod-web"]
    );
    repo.write("app/kustomization.yaml", &kustomization.replace("port: 81", "port: 0"));
    repo.check("--repo . -o github --fetch-from 127.0.0.1")
        .exits(1)
        .prints(&["::error file=app/kustomization.yaml,"]);

    let elsewhere =
        json!({"repoURL": format!("http://{}/base.git", web.host), "targetRevision": "main", "path": "app"});
    repo.sandbox.shell("rm -r repo/app").exits(0);
    repo.put("argo/app.yaml", [argo_application("shop", elsewhere)]);
    assert_eq!(repo.workloads("--fetch-from 127.0.0.1"), ["web"]);
}

#[test]
fn a_definition_in_a_remote_chart_is_a_schema() {
    let schema = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    let definition = crd("example.com/v1", "Kiln", "kilns", "Namespaced", schema);
    let web = chart_repository();
    web.serve(
        "/charts/files/1.2.0.tgz",
        packed_chart("web", "1.2.0", &[("crds/kilns.yaml", &documents([definition]))]),
    );
    let Some(repo) = releasing_from(&format!("http://{}/charts", web.host)) else { return };
    repo.write("apps/kiln.yaml", "apiVersion: example.com/v1\nkind: Kiln\nmetadata: {name: a}\nsize: 1\n");
    repo.check("--repo .").prints(&["CRDs-catalog"]);
    repo.finds_with("--fetch-from 127.0.0.1", "apps/kiln.yaml", "size: 1", "size: large");
}
