//! What a deployer makes of manifests before it sends them.

mod flux;

use std::collections::BTreeMap;

pub use flux::{FluxSettings, UnsetVariables};

use super::{File, Manifest, Node, Severity, Span, Standing, Value, Variables, path_steps};
use crate::{
    findings::Code,
    model::Text,
    parallel,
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
    /// None unless the Kustomization that deploys the files is in view.
    pub flux: Option<FluxSettings>,
    /// Those of the Argo CD Application, such as `Replace=true`.
    pub sync_options: Vec<Text>,
    /// A chart was rendered without some of the values that it is deployed with.
    pub lacks_values: bool,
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
    /// The object takes the place of the stored one, and no copy of it is kept.
    Replace,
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
        parallel::map_if_many(files.iter_mut().flat_map(|file| &mut file.manifests), |manifest| {
            self.decrypt(manifest);
            self.substitute(manifest);
            manifest.is_forced = self.forces(manifest);
            if matches!(self.method_of(manifest), Method::ServerSide { .. })
                && !manifest.group().contains('.')
            {
                manifest.root.visit_mut(&mut zero_null_amounts);
            }
        });
    }

    /// Whether an object that cannot be changed in place is deleted and created again.
    fn forces(&self, manifest: &Manifest) -> bool {
        self.flux.is_some_and(|flux| flux.forces)
            || (self.has_sync_option(manifest, "Force") && self.has_sync_option(manifest, "Replace"))
    }

    /// Argo CD takes a sync option from the object's annotation, and else from its Application.
    fn has_sync_option(&self, manifest: &Manifest, name: &str) -> bool {
        if self.deployer != Deployer::ArgoCd {
            return false;
        }
        let annotated = manifest.annotation("argocd.argoproj.io/sync-options").split(',');
        let mut options = annotated.chain(self.sync_options.iter().map(Text::as_str));
        options.find_map(|option| option.trim().strip_prefix(name)?.strip_prefix('=')) == Some("true")
    }

    pub fn method_of(&self, manifest: &Manifest) -> Method {
        if self.has_sync_option(manifest, "Replace") {
            Method::Replace
        } else if self.has_sync_option(manifest, "ServerSideApply") {
            Method::ServerSide { forces: true }
        } else {
            self.method
        }
    }

    /// Comes after the offline checks. What is not wholly known, or not applied now, goes no further.
    pub fn set_aside(&self, files: &mut [File]) {
        for manifest in files.iter_mut().flat_map(|file| &mut file.manifests) {
            let is_applied = self.turn(manifest).is_some();
            let Manifest { root, diagnostics, unknown, standing, .. } = manifest;
            if !unknown.is_empty() {
                let is_at_unknown =
                    |at: Span| unknown.iter().any(|(span, _)| (span.start..span.end).contains(&at.start));
                diagnostics.retain(|found| {
                    !is_at_unknown(found.span)
                        && !matches!(found.code, Code::CelRule | Code::SchemaAlternatives)
                        && !["${", "ENC["].iter().any(|sign| found.message.contains(sign))
                });
            }
            let mut lacks_value = false;
            for found in diagnostics.iter_mut().filter(|found| found.severity == Severity::Error) {
                let is_ignored_by_helm = found.code == Code::UnknownField
                    && self.method == Method::FromRelease { is_strict: false };
                if self.lacks_values && found.code != Code::UnknownField && has_blank(root, &found.path) {
                    found.help("the chart was rendered without some of its values, which may fill this in");
                    (found.severity, lacks_value) = (Severity::Warning, true);
                } else if !is_applied || is_ignored_by_helm {
                    found.severity = Severity::Warning;
                }
            }
            if (!unknown.is_empty() || !is_applied || lacks_value) && *standing != Standing::Rejected {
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

/// Whether a template has written a field, or one just below it, around a value that is not set.
fn has_blank(root: &Node, path: &str) -> bool {
    let is_blank = |node: &Node| match &node.value {
        Value::Null | Value::Invalid => true,
        Value::Text(text) => {
            text.is_empty() || text.starts_with(['-', '.', ':', '/']) || text.ends_with(['-', '.', ':', '/'])
        }
        _ => false,
    };
    let field = path_steps(path).try_fold(root, |node, step| {
        node.get(step).or_else(|| node.items().get(step.parse::<usize>().ok()?))
    });
    field.is_some_and(|node| is_blank(node) || node.entries().iter().any(|entry| is_blank(&entry.value)))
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
