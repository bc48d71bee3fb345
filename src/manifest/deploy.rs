//! What a deployer makes of manifests before it sends them.

use std::collections::BTreeMap;

use super::{Entry, File, Manifest, Node, Severity, Span, Standing, Value, Variables, yaml};
use crate::{
    findings::Code,
    model::Text,
    simulation::{Deployer, Turn},
};

/// How some files get to the cluster.
#[derive(Clone, Default)]
pub struct Deploy {
    pub deployer: Deployer,
    pub method: Method,
    /// For objects that name none.
    pub namespace: Option<Text>,
    pub creates_namespace: bool,
    /// None where nothing is substituted.
    pub variables: Option<Variables>,
    pub release: Option<Release>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Method {
    /// A three-way patch, from the copy that is kept in an annotation.
    #[default]
    ClientSide,
    /// Helm's three-way patch, from the release before. Helm 3 only warns of an unknown field.
    FromRelease {
        is_strict: bool,
    },
    ServerSide {
        forces: bool,
    },
}

/// A Helm release, as far as Helm has told of it.
#[derive(Clone, Default)]
pub struct Release {
    pub name: Text,
    /// The objects of the revision that is deployed, without its Secrets.
    pub deployed: BTreeMap<Identity, serde_json::Value>,
}

/// An object's group, kind, namespace and name.
pub type Identity = [Text; 4];

/// Why a value is not known.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Unknown {
    Variable(Text),
    Encrypted,
}

impl Deploy {
    /// With the tool's own way of applying.
    pub fn by(deployer: Deployer) -> Self {
        let method = match deployer {
            Deployer::Kubectl | Deployer::ArgoCd => Method::ClientSide,
            Deployer::Helm { .. } => Method::FromRelease { is_strict: true },
            Deployer::Flux => Method::ServerSide { forces: true },
        };
        Self { deployer, method, ..Self::default() }
    }

    pub fn field_manager(&self) -> &'static str {
        match (self.deployer, self.method) {
            (Deployer::Kubectl, Method::ClientSide) => "kubectl-client-side-apply",
            (Deployer::Kubectl, _) => "kubectl",
            (Deployer::Helm { .. }, _) => "helm",
            (Deployer::Flux, _) => "kustomize-controller",
            (Deployer::ArgoCd, _) => "argocd-controller",
        }
    }

    pub fn turn(&self, manifest: &Manifest) -> Option<Turn> {
        self.deployer.turn(|key| manifest.annotation(key))
    }

    /// Comes before any check.
    pub fn prepare(&self, files: &mut [File]) {
        for manifest in files.iter_mut().flat_map(|file| &mut file.manifests) {
            self.decrypt(manifest);
            let is_exempt = ["labels", "annotations"].iter().any(|map| {
                manifest.at().get("metadata").get(map).get("kustomize.toolkit.fluxcd.io/substitute").str()
                    == "disabled"
            });
            if let Some(variables) = self.variables.as_ref().filter(|_| !is_exempt) {
                substitute(manifest, variables);
            }
            if matches!(self.method, Method::ServerSide { .. }) && !manifest.group().contains('.') {
                manifest.root.visit_mut(&mut zero_null_amounts);
            }
        }
    }

    /// Only recognises what SOPS has encrypted, and leaves it unknown.
    fn decrypt(&self, manifest: &mut Manifest) {
        let sops = manifest.at().get("sops");
        if !sops.get("version").is_set() && !sops.get("mac").is_set() {
            return;
        }
        if self.deployer != Deployer::Flux {
            let message = "it is encrypted with SOPS, and would be sent as it is";
            let help = "pass --deployer flux if Flux decrypts it, or else check what `sops decrypt` prints";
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

    /// Comes after the offline checks. What is not wholly known, or not applied now, goes no further.
    pub fn set_aside(&self, files: &mut [File]) {
        for manifest in files.iter_mut().flat_map(|file| &mut file.manifests) {
            let is_applied = self.turn(manifest).is_some();
            let Manifest { diagnostics, unknown, standing, .. } = manifest;
            if !unknown.is_empty() {
                let is_at_unknown =
                    |at: Span| unknown.iter().any(|(span, _)| (span.start..span.end).contains(&at.start));
                diagnostics.retain(|found| {
                    !is_at_unknown(found.span)
                        && !matches!(found.code, Code::CelRule | Code::SchemaAlternatives)
                        && !["${", "ENC["].iter().any(|sign| found.message.contains(sign))
                });
            }
            let is_lenient = |code| {
                !is_applied
                    || (code == Code::UnknownField && self.method == Method::FromRelease { is_strict: false })
            };
            for found in diagnostics
                .iter_mut()
                .filter(|found| found.severity == Severity::Error && is_lenient(found.code))
            {
                found.severity = Severity::Warning;
            }
            if (!unknown.is_empty() || !is_applied) && *standing != Standing::Rejected {
                *standing = Standing::Skipped;
            }
        }
    }
}

impl Manifest {
    pub fn identity(&self, default_namespace: &str) -> Identity {
        [self.group(), self.kind(), self.namespace_or(default_namespace), self.name()].map(Text::from)
    }
}

/// Flux substitutes in YAML that kustomize has written, where `"${PORT}"` has lost its quotes.
fn substitute(Manifest { root, unknown, .. }: &mut Manifest, variables: &Variables) {
    let mut expand = |text: &Text, span: Span| {
        let expanded = text.contains("${").then(|| variables.expand(text))?;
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
                    parsed.visit_mut(&mut |part| move_to(part, node.span));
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

/// Also keeps a value that was substituted from being substituted again.
fn move_to(node: &mut Node, span: Span) {
    node.span = span;
    match &mut node.value {
        Value::Map(entries) => entries
            .iter_mut()
            .for_each(|entry| (entry.key_span, entry.key) = (span, entry.key.replace("${", "$${").into())),
        Value::Text(text) => *text = text.replace("${", "$${").into(),
        _ => {}
    }
}

/// kubectl leaves a null out. Sent to server-side apply, it is an amount of zero.
fn zero_null_amounts(node: &mut Node) {
    let Value::Map(fields) = &mut node.value else { return };
    for field in fields.iter_mut().filter(|field| matches!(field.key.as_str(), "limits" | "requests")) {
        let Value::Map(amounts) = &mut field.value.value else { continue };
        for amount in amounts.iter_mut().filter(|amount| matches!(amount.value.value, Value::Null)) {
            amount.value = Node { span: amount.key_span, value: Value::Text("0".into()) };
        }
    }
}
