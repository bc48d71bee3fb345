//! The commands that make a fix's changes, as an operator would type them.

mod idioms;
mod merge;
mod replace;
mod shell;
#[cfg(test)]
mod tests;

use itertools::Itertools;
use json_patch::PatchOperation;
use serde_json::{Value, json};
pub use shell::Shell;
use shell::{json, subject};

use crate::{
    cluster::Cluster,
    escape::shell_word,
    fixes::{Action, Change, Fix},
    model::Ref,
};

/// All of a fix's commands: any rollback, and then those for its changes.
pub fn of_fix(cluster: &Cluster, shell: &Shell, fix: &Fix, changes: &[Change]) -> Vec<String> {
    [rollbacks(shell, fix), commands(cluster, shell, changes)].concat()
}

/// The `rollout undo` commands of a fix. No `Change` stands for them.
pub fn rollbacks(shell: &Shell, fix: &Fix) -> Vec<String> {
    let undo = fix.steps.iter().filter_map(|step| {
        let Action::Undo { revision } = step.action else { return None };
        let (Ref { namespace, name, .. }, typed) = (&step.subject, subject(&step.subject));
        let to_revision = revision.map(|number| format!("--to-revision={number}"));
        let with_revision =
            |call: &[&str]| call.iter().map(|word| word.to_string()).chain(to_revision.clone()).collect_vec();
        match step.subject.is_custom() {
            true => shell.plugin(&with_revision(&["argo", "rollouts", "undo", name, "-n", namespace])),
            false => shell.kubectl(namespace, &with_revision(&["rollout", "undo", &typed])),
        }
    });
    undo.collect()
}

/// `cluster` is the state before the changes. Half a fix can do harm, so if one command cannot be
/// written there are none.
pub fn commands(cluster: &Cluster, shell: &Shell, changes: &[Change]) -> Vec<String> {
    let together = |a: &Change, b: &Change| match (a, b) {
        (Change::Delete { target: a }, Change::Delete { target: b }) => a.namespace == b.namespace,
        _ => false,
    };
    let lines = changes.chunk_by(together).map(|run| match &run[0] {
        Change::Patch { target, patch: operations } => patch(cluster, shell, target, operations),
        Change::Create { object } if object["kind"] == "Node" => Some(Vec::new()),
        Change::Create { object } => create(shell, object).map(|line| vec![line]),
        Change::Delete { target } => delete(shell, &target.namespace, run).map(|line| vec![line]),
    });
    lines.collect::<Option<Vec<_>>>().unwrap_or_default().concat()
}

/// Whether the change is to an immutable field, so that its command deletes the object and creates it anew.
pub fn replaces(cluster: &Cluster, change: &Change) -> bool {
    matches!(change, Change::Patch { target, patch } if replace::is_needed(cluster, target, patch))
}

fn patch(cluster: &Cluster, shell: &Shell, target: &Ref, patch: &[PatchOperation]) -> Option<Vec<String>> {
    if replace::is_needed(cluster, target, patch) {
        return Some(vec![replace::pipeline(cluster, shell, target, operations(patch))?]);
    }
    let calls = idioms::calls(cluster, target, patch).unwrap_or_else(|| {
        let operations = operations(patch);
        let (kind, body) = match merge::patch(cluster, target, &operations) {
            Some(merged) => ("--type=merge", json(&merged)),
            None => ("--type=json", json(&operations)),
        };
        let call = ["patch", &subject(target), kind, "-p", &body];
        vec![call.map(String::from).into()]
    });
    calls.iter().map(|call| shell.kubectl(&target.namespace, call)).collect()
}

fn operations(patch: &[PatchOperation]) -> Vec<Value> {
    // The server would restore the account's name from the deprecated field that mirrors it.
    let mirrors = patch.iter().filter_map(|operation| match operation {
        PatchOperation::Remove(removal) => removal.path.as_str().strip_suffix("/serviceAccountName"),
        _ => None,
    });
    let mirrors = mirrors.map(|spec| replace::unset(&format!("{spec}/serviceAccount")));
    patch.iter().map(|operation| json!(operation)).chain(mirrors).collect()
}

fn create(shell: &Shell, object: &Value) -> Option<String> {
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    if let Some(call) = idioms::create(object) {
        return shell.kubectl(namespace, &call);
    }
    // Some shells' `echo` would expand the backslashes of JSON.
    Some(format!(
        "printf %s {} | {}",
        shell_word(&json(object))?,
        shell.kubectl(namespace, &["create", "-f-"])?
    ))
}

fn delete(shell: &Shell, namespace: &str, changes: &[Change]) -> Option<String> {
    let subjects = changes.iter().filter_map(|change| match change {
        Change::Delete { target } => Some(subject(target)),
        _ => None,
    });
    shell.kubectl(namespace, &["delete".to_owned()].into_iter().chain(subjects).collect_vec())
}
