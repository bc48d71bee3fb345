//! Checking a repository reads nothing outside it, contacts nothing, and runs nothing that it supplies.

use std::{io::ErrorKind, net::TcpListener, os::unix::fs::symlink};

use serde_json::{Value, json};

use crate::support::*;

const DECOY: &str = "Decoy_From_Outside";
const CHART: (&str, &str) = ("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
const FLUX: (&str, &str) = (
    "cluster/apps.yaml",
    "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps},
      spec: {path: ./app, sourceRef: {kind: GitRepository, name: flux-system}}}",
);

/// The folder `repo`, beside the folder `outside` with decoys, and a server that nothing may reach.
struct Checkout {
    sandbox: Sandbox,
    server: TcpListener,
}

impl Checkout {
    /// In the files, `ADDRESS` is the server's, `HOME` is the sandbox, and a text `-> PATH` makes a link.
    fn new(sandbox: Sandbox, files: &[(&str, &str)]) -> Self {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        server.set_nonblocking(true).unwrap();
        let decoy = documents([object("v1", "ConfigMap", DECOY)]);
        for name in ["outside/decoy.yaml", "repo/.git/config"] {
            sandbox.write(name, &decoy);
        }
        sandbox.write("outside/kustomization.yaml", "resources: [decoy.yaml]");
        sandbox.write("outside/schema.json", json!({"required": [DECOY]}).to_string());
        sandbox.write("repo/cluster/ns.yaml", documents([namespace("shop")]));
        for (name, text) in files {
            let name = format!("repo/{name}");
            let text = text.replace("ADDRESS", &server.local_addr().unwrap().to_string());
            sandbox.write(&name, text.replace("HOME", sandbox.file("").to_str().unwrap()));
            if let Some(target) = text.strip_prefix("-> ") {
                std::fs::remove_file(sandbox.file(&name)).unwrap();
                symlink(target, sandbox.file(&name)).unwrap();
            }
        }
        Self { sandbox, server }
    }

    /// Puts a script in place of both builders. It runs for anything but `version`.
    fn with_builders(self, script: &str) -> Self {
        for name in ["helm", "kustomize"] {
            self.sandbox
                .write(&format!("bin/{name}"), format!("#!/bin/sh\n[ $1 = version ] && exit\n{script}\n"));
        }
        self.sandbox.shell("chmod +x bin/*").exits(0);
        self
    }

    #[track_caller]
    fn check(&self, variables: &str) -> Run {
        let line = "kubectl-placement check-manifest --offline --repo repo -o json";
        let run = self.sandbox.shell(&format!("PATH=$PWD/bin:$PATH {variables} {line}"));
        assert!(!run.stdout.contains(DECOY) && !run.stderr.contains(DECOY), "{run}");
        assert!(
            self.server.accept().is_err_and(|error| error.kind() == ErrorKind::WouldBlock),
            "a request came: {run}"
        );
        run
    }
}

fn application(helm: Value) -> String {
    let source = json!({"repoURL": "this", "path": "chart", "helm": helm});
    documents([object("argoproj.io/v1alpha1", "Application", "shop").spec(json!({"source": source}))])
}

/// The builders are mocks that only leave a mark, so this shows what holds without the kernel's help.
#[track_caller]
fn assert_refused(files: &[(&str, &str)], code: &str) {
    let checkout = Checkout::new(Sandbox::offline(), files).with_builders(": > ran");
    let run = checkout.check("");
    let report = run.json();
    let found = [codes(&report["diagnostics"]), codes(&report["notChecked"])].concat();
    assert!(found.contains(&code), "{files:?} gives {run}");
    assert!(!checkout.sandbox.file("ran").exists(), "a builder ran for {files:?}");
}

#[test]
fn no_field_of_a_kustomization_leads_outside() {
    let plugin =
        "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: ../../outside/decoy.yaml}";
    for kustomization in [
        "resources: [../../outside/decoy.yaml]",
        "resources: [../../outside]",
        "resources: [HOME/outside/decoy.yaml]",
        "resources: [link.yaml]",
        "resources: [folder-link]",
        "resources: [../.git/config]",
        "Resources: [../../outside]",
        "resources: [!!binary Li4vLi4vb3V0c2lkZQ==]",
        "configMapGenerator: [{name: c, files: [key=../../outside/decoy.yaml]}]",
        "configMapGenerator: [{name: c, env: ../../outside/decoy.yaml}]",
        "aFieldOfALaterRelease: {from: ../../outside/decoy.yaml}",
        "transformers: [plugin.yaml]",
        &format!("transformers: ['{plugin}']"),
    ] {
        let files = [
            FLUX,
            ("app/kustomization.yaml", kustomization),
            ("app/link.yaml", "-> ../../outside/decoy.yaml"),
            ("app/folder-link", "-> ../../outside"),
            ("app/plugin.yaml", plugin),
        ];
        assert_refused(&files, "outside-repository");
    }
    // From the folder that the link names, `../..` is no longer in the repository.
    let deep = [
        FLUX,
        ("app/kustomization.yaml", "resources: [a/b/link]"),
        ("app/a/b/link", "-> ../../../base"),
        ("base/kustomization.yaml", "resources: [../../outside]"),
    ];
    assert_refused(&deep, "outside-repository");
}

#[test]
fn no_field_of_a_kustomization_leads_to_the_network() {
    for kustomization in [
        "resources: ['HTTP://ADDRESS/base']",
        "transformers: ['git@ADDRESS/team/shared//labels']",
        "components: ['git::ssh://ADDRESS/team/shared']",
        "configMapGenerator: [{name: c, files: ['key=http://ADDRESS/a']}]",
        "transformers: ['{apiVersion: builtin, kind: PatchTransformer, path: \"http://ADDRESS/a\"}']",
    ] {
        assert_refused(&[("app/kustomization.yaml", kustomization)], "not-built");
    }
}

#[test]
fn data_that_looks_like_a_path_or_an_address_is_built() {
    let Some(sandbox) = Sandbox::with_real_kubectl() else { return };
    let kustomization = "commonAnnotations: {docs: 'https://example.com/a'}
configMapGenerator: [{name: c, literals: [SHELL=/bin/sh, 'URL=http://ADDRESS'], files: [../common/a@b.txt]}]
patchesStrategicMerge: ['{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {flag: --config=/etc/app}}']";
    let checkout =
        Checkout::new(sandbox, &[FLUX, ("app/kustomization.yaml", kustomization), ("common/a@b.txt", "a")]);
    let run = checkout.check("").exits(1).prints(&["invalid-key"]);
    assert!(!run.stdout.contains("outside-repository") && !run.stdout.contains("not-built"), "{run}");
}

#[test]
fn a_path_that_another_kustomization_computes_is_checked_too() {
    let Some(sandbox) = Sandbox::with_real_kubectl() else { return };
    let patch = "resources: [plugin.yaml]
patches: [{target: {kind: PatchTransformer}, patch: '- {op: add, path: /path, value: ../../outside/decoy.yaml}'}]";
    let files = [
        FLUX,
        ("app/kustomization.yaml", "transformers: [plugins]"),
        ("app/plugins/kustomization.yaml", patch),
        ("app/plugins/plugin.yaml", "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: p}"),
    ];
    Checkout::new(sandbox, &files).check("").exits(1).prints(&["outside-repository"]);
}

#[test]
fn no_chart_or_deployer_leads_outside() {
    let with_values =
        |file: &str| application(json!({"valueFiles": [file], "ignoreMissingValueFiles": true}));
    for files in [
        [("chart/files/a", "-> ../../../outside/decoy.yaml"), ("a.txt", "")],
        [("chart/templates", "-> ../../outside"), ("a.txt", "")],
        [("chart/charts/sub", "-> ../../.git"), ("a.txt", "")],
        [("cluster/app.yaml", &with_values("../../outside/decoy.yaml")), ("a.txt", "")],
        [("cluster/app.yaml", &with_values("$values/../outside/decoy.yaml")), ("a.txt", "")],
        [("cluster/app.yaml", &with_values("link.yaml")), ("chart/link.yaml", "-> ../../outside/decoy.yaml")],
        [FLUX, ("app", "-> ../outside")],
    ] {
        assert_refused(&[&[CHART], &files[..]].concat(), "outside-repository");
    }
    assert_refused(&[CHART, ("cluster/app.yaml", &with_values("http://ADDRESS/values.yaml"))], "not-built");
}

#[test]
fn no_plain_file_leads_outside() {
    assert_refused(&[("cluster/link.yaml", "-> ../../outside/decoy.yaml")], "outside-repository");
    let kiln = "# yaml-language-server: $schema=../../outside/schema.json\n\
                apiVersion: example.com/v1\nkind: Kiln\nmetadata: {name: a}\n";
    assert_refused(&[("cluster/kiln.yaml", kiln)], "outside-repository");
}

#[test]
fn helm_is_not_tricked_into_showing_or_fetching_anything() {
    let Some(helm) = tool(HELM, "helm") else { return };
    let check = |files: &[(&str, &str)]| {
        Checkout::new(Sandbox::offline(), files).check(&format!("HELM_BIN={}", quoted(&helm)))
    };
    let config_map = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ";
    let named = |name: &str| format!("{config_map}{name}\n");
    let template = "chart/templates/a.yaml";

    let failing = (template, r#"{{ fail "in shop/../../outside/decoy.yaml:7" }}"#);
    let run = check(&[CHART, failing, ("cluster/app.yaml", &application(json!({})))]).exits(1);
    assert!(!text(&run.json()["diagnostics"][0]["file"]).contains("outside"), "{run}");
    let comma = application(json!({"valueFiles": ["a.yaml,outside/decoy.yaml"]}));
    let from_values = named("{{ .Values.metadata.name }}");
    check(&[CHART, (template, &from_values), ("chart/a.yaml", ""), ("cluster/app.yaml", &comma)])
        .prints(&["a.yaml,outside/decoy.yaml: no such file"]);
    let from_git = named(r#"{{ .Files.Get ".git/config" | default "none" | quote }}"#);
    check(&[("Chart.yaml", CHART.1), (".helmignore", "cluster"), ("templates/a.yaml", &from_git)])
        .exits(0)
        .prints(&[r#""name": "none""#]);
    for reference in ["http://ADDRESS/schema.json", "file://HOME/outside/schema.json"] {
        let schema = json!({"$ref": reference}).to_string();
        check(&[CHART, (template, &named("a")), ("chart/values.schema.json", &schema)])
            .exits(0)
            .prints(&["schema-not-checked"]);
    }
    let own_schema =
        json!({"$schema": "http://json-schema.org/draft-07/schema#", "required": ["port"]}).to_string();
    check(&[
        CHART,
        (template, &named("a")),
        ("chart/values.schema.json", &own_schema),
        ("cluster/app.yaml", &application(json!({}))),
    ])
    .exits(1)
    .prints(&["port"]);
}

#[test]
fn a_packed_subcharts_schema_is_not_fetched() {
    let files = [CHART, (".sub/values.schema.json", r#"{"$ref": "http://ADDRESS/schema.json"}"#)];
    let checkout = Checkout::new(Sandbox::offline(), &files).with_builders(r#"echo "$@" > arguments"#);
    checkout
        .sandbox
        .shell("cd repo && mkdir chart/charts && tar czf chart/charts/sub-1.0.0.tgz .sub")
        .exits(0);
    checkout.check("").prints(&["schema-not-checked"]);
    assert!(checkout.sandbox.read("arguments").contains("--skip-schema-validation"));
}

#[test]
fn a_builder_of_the_repository_is_not_run() {
    let checkout = Checkout::new(Sandbox::offline(), &[CHART, ("bin/helm", "#!/bin/sh\n: > HOME/ran")]);
    checkout.sandbox.shell("chmod +x repo/bin/helm").exits(0);
    checkout.check("HELM_BIN=$PWD/repo/bin/helm").prints(&["is in the repository"]);
    assert!(!checkout.sandbox.file("ran").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn the_kernel_holds_back_a_builder_that_tries_anyway() {
    use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};

    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    if strict.handle_access(AccessFs::ReadFile).is_err() {
        return announce("SKIPPED: this kernel has no Landlock");
    }
    let checkout =
        Checkout::new(Sandbox::offline(), &[CHART, ("run", "#!/bin/sh\necho $0"), ("link", "-> ../outside")]);
    checkout.sandbox.shell("chmod +x repo/run").exits(0);
    let port = checkout.server.local_addr().unwrap().port();
    let attempts = format!(
        "exec > got 2> refusals
         cat repo/chart/Chart.yaml outside/decoy.yaml repo/.git/config repo/link/decoy.yaml /proc/$PPID/environ
         repo/run
         bash -c 'echo > /dev/tcp/127.0.0.1/{port} && echo tcp; echo > /dev/udp/127.0.0.1/{port} && echo udp'
         printf %s $TOKEN"
    );
    let checkout = checkout.with_builders(&attempts);
    checkout.check("TOKEN=secret");
    assert_eq!(checkout.sandbox.read("got"), CHART.1);
    assert_eq!(checkout.sandbox.read("refusals").matches("socket: Permission denied").count(), 2);
}

#[test]
fn a_run_that_is_stopped_leaves_no_temporary_file() {
    let overlay = FLUX.1.replace("path:", "targetNamespace: shop, path:");
    let files = [(FLUX.0, overlay.as_str()), ("app/kustomization.yaml", "resources: []")];
    for signal in ["INT", "TERM", "HUP"] {
        let script = format!("echo \"$@\" > arguments; kill -{signal} $PPID; exec sleep 600");
        let Checkout { sandbox, .. } = Checkout::new(Sandbox::offline(), &files).with_builders(&script);
        let line =
            "PATH=$PWD/bin:$PATH TMPDIR=$PWD/tmp kubectl-placement check-manifest --offline --repo repo";
        sandbox.shell(&format!("mkdir tmp; {line}; test $? -gt 128")).exits(0);
        assert!(sandbox.read("arguments").contains("/tmp/placement-"), "the build used no temporary folder");
        assert_eq!(sandbox.shell("ls -A tmp").stdout, "", "SIG{signal}");
    }
}

#[test]
fn a_name_or_an_inline_patch_is_not_taken_for_a_path() {
    let Some(sandbox) = Sandbox::with_real_kubectl() else { return };
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "web"}});
    let mut patch = secret.clone();
    patch["stringData"] = json!({"password": DECOY, "start.sh": "cd ../../../../app"});
    let kustomization = json!({"namespace": "web", "resources": ["secret.json"], "patchesStrategicMerge": [patch.to_string()]});
    let (kustomization, secret) = (kustomization.to_string(), secret.to_string());
    let files = [
        FLUX,
        ("app/kustomization.yaml", &kustomization),
        ("app/secret.json", &secret),
        ("app/web/kustomization.yaml", "resources: ['http://ADDRESS/base']"),
    ];
    let report = Checkout::new(sandbox, &files).check("").exits(0).json();
    assert!(items(&report["resources"]).iter().any(|object| object["kind"] == "Secret"), "{report}");
}

#[test]
fn a_link_that_helm_ignores_does_not_fail_its_chart() {
    let Some(helm) = tool(HELM, "helm") else { return };
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: 'a{{ .Files.Get \"env/link\" }}'}}";
    let files = [
        CHART,
        ("chart/.helmignore", "env/"),
        ("chart/env/link", "-> ../../../outside/decoy.yaml"),
        ("chart/templates/a.yaml", template),
    ];
    let run = Checkout::new(Sandbox::offline(), &files).check(&format!("HELM_BIN={}", quoted(helm)));
    run.exits(0).prints(&["ConfigMap"]);
}
