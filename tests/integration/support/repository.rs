//! A checkout for `--repo`, with the real kustomize and Helm.

use serde_json::{Value, json};

use super::*;

pub const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: app
          image: app:1
          ports: [{containerPort: 80}]
";

/// A Kustomization that takes a folder from the repository's own source.
pub fn flux_kustomization(name: &str, path: &str) -> Object {
    let spec = json!({"path": path, "targetNamespace": "shop", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}});
    in_flux_system(object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name).spec(spec))
}

pub fn in_flux_system(object: Object) -> Object {
    object.with(json!({"metadata": {"namespace": "flux-system"}}))
}

pub fn argo_application(name: &str, source: Value) -> Object {
    let spec =
        json!({"destination": {"namespace": "shop"}, "source": {"repoURL": "https://example.com/shop"}});
    object("argoproj.io/v1alpha1", "Application", name).spec(spec).spec(json!({"source": source}))
}

/// A template whose Deployment has the release's name, and the port and the resources of the values.
pub fn web_template() -> String {
    WEB.replace(": 80", ": {{ .Values.port }} ").replace("{name: web}", "{name: {{ .Release.Name }} }")
        + "          resources:\n            {{- toYaml .Values.resources | nindent 12 }}\n"
}

pub const WEB_VALUES: &str = "port: 80\nresources: {}\n";

pub struct Repository {
    pub sandbox: Sandbox,
    helm: String,
}

impl Repository {
    pub fn of(files: &[(&str, &str)]) -> Option<Self> {
        let repository = Self { helm: quoted(tool(HELM, "helm")?), sandbox: Sandbox::with_real_kubectl()? };
        files.iter().for_each(|(name, text)| _ = repository.write(name, text));
        Some(repository)
    }

    pub fn put(&self, name: &str, objects: impl IntoIterator<Item = Object>) -> &Self {
        self.write(name, &documents(objects))
    }

    /// Adds a chart of `web_template`.
    pub fn chart(&self, folder: &str) -> &Self {
        self.write(&format!("{folder}/Chart.yaml"), "{apiVersion: v2, name: shop, version: 1.0.0}")
            .write(&format!("{folder}/values.yaml"), WEB_VALUES)
            .write(&format!("{folder}/templates/web.yaml"), &web_template())
    }

    /// Commits all that a folder of the sandbox has.
    pub fn commit(&self, folder: &str) -> &Self {
        let git = "git -c user.name=test -c user.email=test@example.com -c init.defaultBranch=main";
        self.sandbox.shell(&format!("cd {folder} && {git} init -q && {git} add -A && {git} commit -qm test && git update-server-info")).exits(0);
        self
    }

    /// The names of the workloads that a run checks.
    #[track_caller]
    pub fn workloads(&self, arguments: &str) -> Vec<String> {
        let report = self.check(&format!("--repo . -o json {arguments}")).exits(0).json();
        let mut names: Vec<String> =
            items(&report["workloads"]).iter().map(|one| text(&one["name"]).into()).collect();
        names.sort();
        names
    }

    pub fn write(&self, name: &str, text: &str) -> &Self {
        self.sandbox.write(&format!("repo/{name}"), text);
        self
    }

    #[track_caller]
    pub fn check(&self, arguments: &str) -> Run {
        self.sandbox.shell(&format!(
            "cd repo && HELM_BIN={} kubectl-placement check-manifest --offline {arguments}",
            self.helm
        ))
    }

    /// Replaces `right` with `wrong` in a file, and asserts that the only error is at that line.
    /// Restores the file, and returns the error.
    #[track_caller]
    pub fn finds(&self, name: &str, right: &str, wrong: &str) -> Value {
        self.finds_with("", name, right, wrong)
    }

    #[track_caller]
    pub fn finds_with(&self, arguments: &str, name: &str, right: &str, wrong: &str) -> Value {
        let text = self.sandbox.read(&format!("repo/{name}"));
        let line = text[..text.find(right).unwrap()].matches('\n').count() + 1;
        let run = self
            .write(name, &text.replacen(right, wrong, 1))
            .check(&format!("--repo . -o json {arguments}"))
            .exits(1);
        self.write(name, &text);
        let report = run.json();
        let errors: Vec<_> =
            items(&report["diagnostics"]).iter().filter(|found| found["severity"] == "error").collect();
        let places: Vec<_> = errors
            .iter()
            .map(|found| format!("{}:{}", found["file"].as_str().unwrap(), found["line"]))
            .collect();
        assert_eq!(places, [format!("{name}:{line}")], "{run}");
        errors[0].clone()
    }
}
