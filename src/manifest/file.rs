//! A file's text, and the objects in it.

use super::{
    At, Checker, Diagnostic, Node, Severity, Span, Value,
    deploy::Unknown,
    gates::Dropped,
    pasted,
    root::Root,
    schema,
    trace::{Origin, Sources},
    yaml,
};
use crate::{
    cluster::Version,
    findings::Code,
    model::{Kind, Ref, Text},
};

const BARE_LIST: &str = "this is a bare list of objects, which kubectl refuses";

pub struct File {
    /// As the user named it.
    pub name: String,
    pub text: String,
    pub manifests: Vec<Manifest>,
    /// Those that belong to no object, such as a syntax error.
    pub diagnostics: Vec<Diagnostic>,
    /// What it was built from, if it was.
    pub sources: Sources,
    /// Where a finding is shown that cannot be traced to a file of the repository.
    pub deployed_by: Option<Origin>,
    /// Where its objects go that name no namespace.
    pub default_namespace: Text,
}

/// One document, or one item of a `List`. It may yet lack a kind.
pub struct Manifest {
    pub root: Root,
    pub diagnostics: Vec<Diagnostic>,
    pub standing: Standing,
    /// Set once fields behind a closed feature gate have been taken out of `root`.
    pub dropped: Option<Box<Dropped>>,
    /// The API server has accepted it.
    pub passed_dry_run: bool,
    /// No schema was found for it, and `--ignore-missing-schemas` let that pass.
    pub lacks_schema: bool,
    /// Its deployer deletes it and creates it again, where it cannot be changed.
    pub is_forced: bool,
    /// The values that are known only when it is deployed.
    pub unknown: Vec<(Span, Unknown)>,
}

/// Whether an object was checked, or why not.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Standing {
    #[default]
    Checked,
    Skipped,
    NoSchema,
    /// Its kind is listed in `--reject`.
    Rejected,
}

impl File {
    /// A document that cannot be read does not hide the others.
    pub fn read(name: String, text: String) -> Self {
        let mut file = Self {
            name,
            text: String::new(),
            // Most files hold one, and a `Vec` would grow room for four.
            manifests: Vec::with_capacity(1),
            diagnostics: Vec::new(),
            sources: Sources::None,
            deployed_by: None,
            default_namespace: Text::default(),
        };
        for document in yaml::documents(&text) {
            match document {
                Ok((root, diagnostics)) => file.add(root, diagnostics),
                Err(diagnostic) => file.diagnostics.push(*diagnostic),
            }
        }
        let is_template = |found: &Diagnostic| found.code == Code::YamlSyntax && has_template_action(&text);
        if let Some(first) = file.diagnostics.iter().find(|found| is_template(found)) {
            let mut unrendered = Diagnostic::new(
                Severity::Error,
                Code::UnrenderedTemplate,
                first.span,
                "this is a template, not yet YAML",
            );
            unrendered.help("render it first: helm template CHART | kubectl placement check-manifest -");
            (file.manifests, file.diagnostics) = (Vec::new(), vec![unrendered]);
        }
        pasted::explain(&mut file, &text);
        Self { text, ..file }
    }

    /// One that stands for something which has no text, with the error that says why.
    pub fn failed(name: String, code: Code, message: String, help: &str) -> Self {
        let mut file = Self::read(name, String::new());
        file.diagnostics
            .push_mut(Diagnostic::new(Severity::Error, code, Span::default(), message))
            .help(help);
        file
    }

    /// For a file found in a folder: a note in place of errors, if it is plainly not meant for the cluster.
    pub fn unless_other_yaml(mut self) -> Self {
        let is_other = |manifest: &Manifest| match (manifest.api_version(), manifest.kind()) {
            // The last two are Helm's Chart.yaml.
            ("" | "v1" | "v2", "") => {
                !["metadata", "kind"].iter().any(|key| manifest.root.get(key).is_some())
            }
            _ => manifest.group() == "kustomize.config.k8s.io",
        };
        let has_content = !self.manifests.is_empty() || !self.diagnostics.is_empty();
        if has_content
            && self.manifests.iter().all(is_other)
            && self
                .diagnostics
                .iter()
                .all(|found| found.code == Code::NotAnObject && !Self::is_bare_list(found))
        {
            let note = Diagnostic::new(
                Severity::Note,
                Code::NotAManifest,
                Span::default(),
                "skipped: this is not a Kubernetes manifest",
            );
            (self.manifests, self.diagnostics) = (Vec::new(), vec![note]);
        }
        self
    }

    /// Whether a diagnostic is about objects that are written as a list.
    pub fn is_bare_list(found: &Diagnostic) -> bool {
        found.message == BARE_LIST
    }

    /// The file and line at which a manifest's field was written.
    pub fn place_of(&self, index: usize, path: &str) -> (String, usize) {
        let (span, origin) = (self.manifests[index].span_of(path), self.origin_of(index, path));
        let (name, text, span) = origin
            .as_ref()
            .map_or((&self.name, &self.text, span), |at| (&at.file.name, &at.file.text, at.span));
        (
            name.clone(),
            text.as_bytes()[..span.start as usize].iter().filter(|byte| **byte == b'\n').count() + 1,
        )
    }

    /// The namespace that one of its objects is deployed to. It is empty for a built-in kind that has none.
    pub fn namespace_of<'a>(&'a self, manifest: &'a Manifest) -> &'a str {
        match schema::is_cluster_scoped(manifest.api_version(), manifest.kind()) {
            true => "",
            false => manifest.namespace_or(&self.default_namespace),
        }
    }

    pub fn all_diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics.iter().chain(self.manifests.iter().flat_map(|manifest| &manifest.diagnostics))
    }

    fn add(&mut self, mut root: Node, diagnostics: Vec<Diagnostic>) {
        let is_list = At::new(&root).get("kind").str().ends_with("List") && root.get("items").is_some();
        if is_list {
            give_items_their_kind(&mut root);
        }
        match &mut root.value {
            Value::Null => {}
            Value::Map(entries) if is_list => {
                let items = entries
                    .iter_mut()
                    .find(|entry| entry.key == "items")
                    .map(|entry| std::mem::take(&mut entry.value));
                self.add_items(items.unwrap_or_default(), diagnostics);
            }
            Value::Map(_) => self.manifests.push(Manifest {
                root: root.into(),
                diagnostics,
                standing: Standing::default(),
                dropped: None,
                passed_dry_run: false,
                lacks_schema: false,
                is_forced: false,
                unknown: Vec::new(),
            }),
            Value::List(items)
                if items
                    .iter()
                    .any(|item| item.get("apiVersion").is_some() && item.get("kind").is_some()) =>
            {
                let wrong = Diagnostic::new(Severity::Error, Code::NotAnObject, root.span, BARE_LIST);
                self.diagnostics
                    .push_mut(wrong)
                    .help("separate them with ---, or put them under the items of a kind: List");
            }
            _ => {
                let mut wrong = Diagnostic::new(
                    Severity::Error,
                    Code::NotAnObject,
                    root.span,
                    "this is not a Kubernetes object",
                );
                wrong.help("a document is a mapping with apiVersion and kind; separate several with ---");
                self.diagnostics.push(wrong);
            }
        }
    }

    /// Adds the `items` of a List, each with the diagnostics that lie within it.
    fn add_items(&mut self, items: Node, mut diagnostics: Vec<Diagnostic>) {
        match items.value {
            Value::List(list) => {
                for item in list {
                    let within = item.span.start..item.span.end;
                    let of_item =
                        diagnostics.extract_if(.., |found| within.contains(&found.span.start)).collect();
                    self.add(item, of_item);
                }
            }
            Value::Null => {}
            _ => {
                let message = "a List's items must be a list";
                diagnostics.push(Diagnostic::new(Severity::Error, Code::WrongType, items.span, message));
            }
        }
        self.diagnostics.extend(diagnostics);
    }
}

/// The API server leaves `apiVersion` and `kind` out of the items of a typed list, such as a PodList.
fn give_items_their_kind(list: &mut Node) {
    let [api_version, kind] = ["apiVersion", "kind"].map(|key| At::new(list).get(key).str().to_owned());
    let Some(kind) = kind.strip_suffix("List").filter(|kind| !kind.is_empty()) else { return };
    let Value::Map(entries) = &mut list.value else { return };
    let Some(Value::List(items)) =
        entries.iter_mut().find(|entry| entry.key == "items").map(|entry| &mut entry.value.value)
    else {
        return;
    };
    for item in items.iter_mut().filter(|item| item.get("apiVersion").or(item.get("kind")).is_none()) {
        let implied =
            Node::from_json(&serde_json::json!({"apiVersion": api_version, "kind": kind}), item.span);
        if let Value::Map(fields) = &mut item.value {
            fields.extend_from_slice(implied.entries());
        }
    }
}

/// Whether it has what only Helm writes between braces. Alert rules have `{{ $labels }}` in good manifests.
fn has_template_action(text: &str) -> bool {
    let actions = text.split("{{").skip(1).map(|action| action.trim_start_matches(['-', ' ']));
    let starts = [".Values", ".Release", ".Chart", "$.Values", "include ", "template ", "toYaml ", "tpl "];
    actions.into_iter().any(|action| {
        starts
            .iter()
            .any(|start| action.trim_start_matches("if ").trim_start_matches("with ").starts_with(start))
    })
}

impl Manifest {
    /// Whether it is a pod, or a workload of a kind that the simulation runs.
    pub fn makes_pods(&self) -> bool {
        Kind::of(self.api_version(), self.kind()).is_some_and(|kind| kind.makes_pods())
    }

    /// Whether it is one of Kueue's objects, which count in the simulation with or without a schema.
    pub fn is_for_kueue(&self) -> bool {
        Kind::of(self.api_version(), self.kind()).is_some_and(Kind::is_kueues)
    }

    /// A workload without a schema is still held to the rules for its pods.
    pub fn was_checked(&self) -> bool {
        self.standing == Standing::Checked || (self.lacks_schema && self.makes_pods())
    }

    pub fn at(&self) -> At<'_> {
        At::new(&self.root)
    }

    pub fn api_version(&self) -> &str {
        &self.root.heading().api_version
    }

    pub fn kind(&self) -> &str {
        &self.root.heading().kind
    }

    pub fn name(&self) -> &str {
        &self.root.heading().name
    }

    /// Its name, or else its `generateName`.
    pub fn name_or_prefix(&self) -> &str {
        if self.name().is_empty() { self.at().path("metadata.generateName").str() } else { self.name() }
    }

    /// Empty where the manifest leaves it to `-n`.
    pub fn namespace(&self) -> &str {
        &self.root.heading().namespace
    }

    pub fn namespace_or<'a>(&'a self, default: &'a str) -> &'a str {
        Some(self.namespace()).filter(|namespace| !namespace.is_empty()).unwrap_or(default)
    }

    /// Empty where it is not set.
    pub fn annotation<'a>(&'a self, key: &'a str) -> &'a str {
        if self.root.heading().has_annotations {
            self.at().get("metadata").get("annotations").get(key).str()
        } else {
            ""
        }
    }

    pub fn group(&self) -> &str {
        Ref::group_of(self.api_version())
    }

    /// A diagnostic at a path such as `spec.replicas`.
    pub fn finding(
        &self,
        severity: Severity,
        path: &str,
        code: Code,
        message: impl Into<String>,
    ) -> Diagnostic {
        let mut checker = Checker::new(&self.root, Version::NEWEST);
        checker.report(severity, checker.root.path(path), code, message).clone()
    }

    pub fn report(
        &mut self,
        severity: Severity,
        path: &str,
        code: Code,
        message: impl Into<String>,
    ) -> &mut Diagnostic {
        self.diagnostics.push_mut(self.finding(severity, path, code, message))
    }

    /// Where a field is written, or else its nearest parent.
    pub fn span_of(&self, path: &str) -> Span {
        self.finding(Severity::Note, path, Code::InvalidValue, "").span
    }

    pub fn has_error(&self) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }
}
