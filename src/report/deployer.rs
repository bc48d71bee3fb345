//! Where to make a change that Helm, Argo CD or Flux would undo in the cluster.

use itertools::Itertools;
use json_patch::PatchOperation;
use serde::Serialize;

use crate::words::{truncated_list, typed_name};
use crate::{
    cluster::Cluster,
    fixes::{Change, Deployer, Tool},
    model::Ref,
};

#[derive(Serialize)]
pub struct Undone {
    #[serde(flatten)]
    by: Deployer,
    #[serde(skip)]
    target: Ref,
    /// Empty where the object is deleted.
    #[serde(skip)]
    fields: Vec<String>,
}

impl Undone {
    /// The first of these changes that a deployer would undo.
    pub fn of(cluster: &Cluster, changes: &[Change]) -> Option<Self> {
        changes.iter().find_map(|change| {
            let (target, patch) = match change {
                Change::Patch { target, patch } => (target, &patch[..]),
                Change::Delete { target } => (target, &[][..]),
                Change::Create { .. } => return None,
            };
            let by = Deployer::of(cluster.find(target)?.metadata())?;
            let short = |path: String| path.rsplit("template.spec.").next().unwrap_or(&path).to_owned();
            let fields = patch.iter().map(field_path).map(short).unique().collect();
            Some(Self { by, target: target.clone(), fields })
        })
    }

    /// For a change to a workload's template as a whole.
    pub fn of_template(cluster: &Cluster, target: &Ref) -> Option<Self> {
        let by = Deployer::of(cluster.find(target)?.metadata())?;
        Some(Self { by, target: target.clone(), fields: vec!["the template".into()] })
    }

    /// The tool, and what it calls its source.
    fn names(&self) -> (&'static str, String) {
        let (tool, source) = match self.by.tool {
            Tool::Helm => ("Helm", "release"),
            Tool::ArgoCd => ("Argo CD", "Application"),
            Tool::FluxHelmRelease => ("Flux", "HelmRelease"),
            Tool::FluxKustomization => ("Flux", "Kustomization"),
        };
        (tool, format!("{source} {}", self.by.name))
    }

    pub fn text(&self) -> String {
        let ((tool, source), target) = (self.names(), typed_name(&self.target));
        if self.fields.is_empty() {
            format!("{tool} would undo this: remove {target} from {source} too.")
        } else {
            format!(
                "{tool} would undo this: change {} of {target} in {source} too.",
                truncated_list(&self.fields, 2)
            )
        }
    }

    /// For a fix that is not shown.
    pub fn brief(&self) -> String {
        let (tool, source) = self.names();
        format!("{tool} would undo a change to {}, which belongs to {source}.", typed_name(&self.target))
    }
}

/// The field that a patch operation changes, as the API server would write it.
pub fn field_path(step: &PatchOperation) -> String {
    let mut path = String::new();
    for token in step.path().tokens().map(|token| token.decoded().into_owned()).filter(|token| token != "-") {
        let is_field = token.starts_with(char::is_alphabetic) && token.chars().all(char::is_alphanumeric);
        path += &if is_field {
            format!("{}{token}", if path.is_empty() { "" } else { "." })
        } else {
            format!("[{token}]")
        };
    }
    path
}
