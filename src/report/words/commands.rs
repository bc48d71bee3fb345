//! The kubectl commands that make a fix's changes.

use itertools::Itertools;

use crate::{cluster::Cluster, fixes::Change, model::*};

/// What a command must repeat of the user's own command line.
#[derive(Clone, Default)]
pub struct Shell {
    pub context: Option<String>,
}

/// Whether the field is immutable, so that the object has to be made anew.
pub fn replaces(_cluster: &Cluster, change: &Change) -> bool {
    matches!(change, Change::Patch { target, .. } if matches!(target.known_kind(), Some(Kind::Pod | Kind::Job | Kind::PersistentVolumeClaim)))
}

pub fn commands(cluster: &Cluster, shell: &Shell, changes: &[Change]) -> Vec<String> {
    let kubectl = |namespace: &str, words: &[&str]| {
        let context = shell.context.iter().flat_map(|context| ["--context", context]);
        let namespace = ["-n", namespace].into_iter().filter(|_| !namespace.is_empty());
        let words = ["kubectl"].into_iter().chain(context).chain(namespace).chain(words.iter().copied());
        words.map(|word| shlex::try_quote(word).unwrap_or_default()).join(" ")
    };
    let command = |change: &Change| match change {
        Change::Patch { target, patch } => {
            let (name, patch) = (super::typed_name(target), serde_json::json!(patch).to_string());
            let run = |words: &[&str]| kubectl(&target.namespace, words);
            Some(match replaces(cluster, change) {
                false => run(&["patch", &name, "--type", "json", "-p", &patch]),
                true => [
                    run(&["get", &name, "-o", "json"]),
                    run(&["patch", "--local", "-f", "-", "--type", "json", "-p", &patch, "-o", "json"]),
                    run(&["replace", "--force", "-f", "-"]),
                ]
                .join(" | "),
            })
        }
        Change::Create { object } if object["kind"] == "Node" => None,
        Change::Create { object } => Some(format!(
            "echo {} | {}",
            shlex::try_quote(&object.to_string()).ok()?,
            kubectl("", &["create", "-f", "-"])
        )),
        Change::Delete { target } => {
            Some(kubectl(&target.namespace, &["delete", &super::typed_name(target)]))
        }
    };
    changes.iter().filter_map(command).collect()
}
