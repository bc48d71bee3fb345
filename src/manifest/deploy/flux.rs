//! What Flux does to an object between building and applying it: it decrypts, and it substitutes variables.

use super::{Deploy, Unknown};
use crate::{
    cluster::Version,
    findings::Code,
    manifest::{
        Diagnostic, Entry, File, Manifest, Node, Severity, Span, Standing, Value, Variables,
        custom::Definitions, schema, yaml,
    },
    model::Text,
    simulation::Deployer,
};

/// From the spec of a Kustomization.
#[derive(Clone, Copy, Debug)]
pub struct FluxSettings {
    pub decrypts: bool,
    pub forces: bool,
    pub unset_variables: UnsetVariables,
}

/// What becomes of a variable that has no known value and no default.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnsetVariables {
    /// A source that could not be read may have it.
    MayHaveValues,
    /// As before kustomize-controller 1.9. This is assumed where its version is unknown.
    AreEmpty,
    FailTheBuild,
}

impl Deploy {
    /// Only recognises what SOPS has encrypted, and leaves it unknown.
    pub(super) fn decrypt(&self, manifest: &mut Manifest) {
        let sops = manifest.at().get("sops");
        if !sops.get("version").is_set() && !sops.get("mac").is_set() {
            return;
        }
        let refusal = match self.flux {
            _ if self.deployer != Deployer::Flux => Some((
                "it is encrypted with SOPS, and would be sent as it is",
                "pass --deployer flux if Flux decrypts it, or else check what `sops decrypt` prints",
            )),
            Some(FluxSettings { decrypts: false, .. }) => Some((
                "it is encrypted with SOPS, and the Flux Kustomization that deploys it does not decrypt",
                "set spec.decryption in that Kustomization",
            )),
            _ => None,
        };
        if let Some((message, help)) = refusal {
            manifest.report(Severity::Error, "sops", Code::SopsEncrypted, message).help(help);
        }
        if let Value::Map(entries) = &mut manifest.root.value {
            entries.retain(|entry| entry.key != "sops");
        }
        manifest.root.visit_mut(&mut |node| {
            if matches!(&node.value, Value::Text(text) if text.starts_with("ENC[")) {
                manifest.unknown.push((node.span, Unknown::Encrypted));
            }
        });
    }

    pub(super) fn substitute(&self, manifest: &mut Manifest) {
        let is_exempt = ["labels", "annotations"].iter().any(|map| {
            manifest.at().get("metadata").get(map).get("kustomize.toolkit.fluxcd.io/substitute").str()
                == "disabled"
        });
        if let Some(variables) = self.variables.as_ref().filter(|_| !is_exempt) {
            substitute(
                manifest,
                variables,
                self.flux.map_or(UnsetVariables::MayHaveValues, |flux| flux.unset_variables),
            );
        }
    }

    /// Flux has no default namespace, so the API server refuses an object that needs one and names none.
    pub fn require_namespaces(&self, files: &mut [File], definitions: &Definitions, version: Version) {
        for manifest in files.iter_mut().flat_map(|file| &mut file.manifests).filter(|_| self.flux.is_some())
        {
            let (api_version, kind) = (manifest.api_version(), manifest.kind());
            let is_namespaced = schema::is_namespaced(api_version, kind, version)
                || manifest.group().ends_with(".toolkit.fluxcd.io")
                || definitions
                    .resource_or_discovered(api_version, kind)
                    .is_some_and(|(_, is_namespaced)| is_namespaced);
            let is_skipped = manifest.standing == Standing::Skipped && !manifest.lacks_schema;
            if is_namespaced && !is_skipped && !manifest.at().path("metadata.namespace").is_set() {
                manifest
                    .report(
                        Severity::Error,
                        "metadata.name",
                        Code::MissingField,
                        "it has no namespace, and Flux gives it none",
                    )
                    .help("set metadata.namespace, or targetNamespace in the Flux Kustomization");
            }
        }
    }
}

fn unset_variable(name: &str, span: Span, rule: UnsetVariables) -> Diagnostic {
    let (severity, outcome) = match rule {
        UnsetVariables::FailTheBuild => (Severity::Error, "so Flux fails the build"),
        _ => {
            (Severity::Warning, "so it becomes empty, and since kustomize-controller 1.9 it fails the build")
        }
    };
    let mut found =
        Diagnostic::new(severity, Code::NoValue, span, format!("the variable {name} is not set, {outcome}"));
    found.help(format!("set it under postBuild, or write $${{{name}}} if it is not meant for Flux"));
    found
}

/// Flux substitutes in YAML that kustomize has written, where `"${PORT}"` has lost its quotes.
fn substitute(
    Manifest { root, unknown, diagnostics, .. }: &mut Manifest,
    variables: &Variables,
    rule: UnsetVariables,
) {
    let mut expand = |text: &Text, span: Span| {
        let mut unset = Vec::new();
        let expanded = text.contains("${").then(|| variables.expand(text, &mut unset))?;
        let expanded = match unset.first() {
            Some(name) if rule == UnsetVariables::MayHaveValues => Err(name.clone()),
            Some(name) => {
                diagnostics.push(unset_variable(name, span, rule));
                expanded
            }
            None => expanded,
        };
        expanded.map_err(|name| unknown.push((span, Unknown::Variable(name)))).ok()
    };
    root.visit_mut(&mut |node| match &mut node.value {
        Value::Text(text) => {
            let Some(expanded) = expand(text, node.span) else { return };
            let is_plain = !text.contains(['\n', '#']) && !text.contains(": ");
            let is_whole = text.starts_with("${") && expanded.starts_with(['[', '{', '"', '\'']);
            let parsed = (is_plain && is_whole).then(|| yaml::fragment(&expanded, 0)).flatten();
            node.value = match parsed {
                Some(mut parsed) => {
                    // Only what lies below this node is visited next, so its own text needs no protection.
                    let mut is_below = false;
                    parsed.visit_mut(&mut |part| {
                        move_to(part, node.span, std::mem::replace(&mut is_below, true))
                    });
                    parsed.value
                }
                None if is_plain => yaml::plain_scalar(&expanded),
                None => Value::Text(expanded.into()),
            };
        }
        Value::Map(entries) => {
            for Entry { key, key_span, .. } in entries {
                *key = expand(key, *key_span).map_or_else(|| key.clone(), Text::from);
            }
        }
        _ => {}
    });
}

/// With `protects`, also keeps a value that was substituted from being substituted again.
fn move_to(node: &mut Node, span: Span, protects: bool) {
    let protected = |text: &Text| if protects { text.replace("${", "$${").into() } else { text.clone() };
    node.span = span;
    match &mut node.value {
        Value::Map(entries) => {
            entries.iter_mut().for_each(|entry| (entry.key_span, entry.key) = (span, protected(&entry.key)))
        }
        Value::Text(text) => *text = protected(text),
        _ => {}
    }
}
