//! The patches for which kubectl has a verb of its own. Each function gives the arguments of its calls.

use itertools::Itertools;
use json_patch::{AddOperation, PatchOperation, ReplaceOperation};
use serde_json::Value;

use super::shell::subject;
use crate::{
    cluster::Cluster,
    model::{Kind, Node, Ref, Taint},
};

type Call = Vec<String>;

/// A field's path, and its new value unless it is removed.
type Edit<'a> = (Vec<String>, Option<&'a Value>);

/// None unless verbs can say the whole patch.
pub fn calls(cluster: &Cluster, target: &Ref, patch: &[PatchOperation]) -> Option<Vec<Call>> {
    let before = cluster.find(target)?.to_json();
    if let Some(call) = added_taint(target, patch) {
        return Some(vec![call]);
    }
    let mut edits = Vec::new();
    for operation in patch {
        let path = operation.path().tokens().map(|token| token.decoded().into_owned()).collect();
        match operation {
            PatchOperation::Add(AddOperation { value, .. })
            | PatchOperation::Replace(ReplaceOperation { value, .. }) => {
                // Verbs merge, so they cannot stand for a map that takes the place of another.
                let old = before.pointer(operation.path().as_str());
                if value.is_object() && old.is_some_and(has_leaves) {
                    return None;
                }
                leaves(path, value, &mut edits);
            }
            PatchOperation::Remove(_) => edits.push((path, None)),
            _ => return None,
        }
    }
    match target.known_kind()? {
        Kind::Node => node(cluster.nodes.named(&target.name)?, &edits),
        Kind::Pod => None,
        // `kubectl set` knows only the built-in kinds.
        kind if kind.is_custom() => scale(target, &edits).map(|call| vec![call]),
        _ => scale(target, &edits).or_else(|| set_resources(target, &before, &edits)).map(|call| vec![call]),
    }
}

pub fn has_leaves(value: &Value) -> bool {
    value.as_object().map_or(!value.is_null(), |fields| fields.values().any(has_leaves))
}

fn leaves<'a>(path: Vec<String>, value: &'a Value, edits: &mut Vec<Edit<'a>>) {
    let Some(fields) = value.as_object() else { return edits.push((path, Some(value))) };
    for (key, value) in fields {
        leaves([&path[..], std::slice::from_ref(key)].concat(), value, edits);
    }
}

fn steps(path: &[String]) -> Vec<&str> {
    path.iter().map(String::as_str).collect()
}

/// The word, if kubectl cannot read it as a flag, a pair, a list or a pattern.
fn plain(word: &str) -> Option<&str> {
    let inner = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    (inner && word.starts_with(|c: char| c.is_ascii_alphanumeric())).then_some(word)
}

fn call(words: &[&str]) -> Call {
    words.iter().map(|word| word.to_string()).collect()
}

fn node(node: &Node, edits: &[Edit]) -> Option<Vec<Call>> {
    let name = plain(&node.metadata.name)?;
    let mut taints = node.spec.taints.clone();
    let (mut calls, mut labels, mut overwrites) = (Vec::new(), Vec::new(), false);
    for (path, value) in edits {
        match (&steps(path)[..], value) {
            (["metadata", "labels", key], None) => labels.push(format!("{}-", plain(key)?)),
            (["metadata", "labels", key], Some(value)) => {
                overwrites |= node.metadata.labels.get(key).is_some();
                labels.push(format!("{}={}", plain(key)?, value.as_str()?));
            }
            (["spec", "unschedulable"], None | Some(Value::Bool(false))) => {
                calls.push(call(&["uncordon", name]));
            }
            (["spec", "taints", index], None) => {
                let taint = taints.remove(index.parse().ok().filter(|index| *index < taints.len())?);
                // The control plane lifts this one with the cordon, and kubectl fails on a taint that is gone.
                if taint != Taint::cordon() {
                    let removal = format!("{}:{}-", plain(&taint.key)?, taint.effect);
                    calls.push(call(&["taint", "node", name, &removal]));
                }
            }
            _ => return None,
        }
    }
    if !labels.is_empty() {
        labels.extend(overwrites.then(|| "--overwrite".into()));
        calls.insert(0, [call(&["label", "node", name]), labels].concat());
    }
    (!calls.is_empty()).then_some(calls)
}

fn added_taint(target: &Ref, patch: &[PatchOperation]) -> Option<Call> {
    let [PatchOperation::Add(AddOperation { path, value })] = patch else { return None };
    let taint = match (path.as_str(), value) {
        ("/spec/taints/-", taint) => taint,
        ("/spec/taints", Value::Array(taints)) => taints.iter().exactly_one().ok()?,
        _ => return None,
    };
    let [key, value, effect] = ["key", "value", "effect"].map(|field| plain(taint[field].as_str()?));
    Some(call(&["taint", "node", plain(&target.name)?, &format!("{}={}:{}", key?, value?, effect?)]))
}

fn scale(target: &Ref, edits: &[Edit]) -> Option<Call> {
    let [(path, Some(Value::Number(replicas)))] = edits else { return None };
    (steps(path) == ["spec", "replicas"])
        .then(|| call(&["scale", &subject(target), &format!("--replicas={replicas}")]))
}

/// New requests and limits for one container. kubectl's verb does not reach init containers.
fn set_resources(target: &Ref, before: &Value, edits: &[Edit]) -> Option<Call> {
    let (mut containers, mut requests, mut limits) = (Vec::new(), Vec::new(), Vec::new());
    for (path, value) in edits {
        let steps = steps(path);
        let [.., "template", "spec", "containers", _, "resources", side, resource] = steps[..] else {
            return None;
        };
        let list = match side {
            "requests" => &mut requests,
            "limits" => &mut limits,
            _ => return None,
        };
        list.push(format!("{}={}", plain(resource)?, plain((*value)?.as_str()?)?));
        containers.push(format!("/{}/name", steps[..steps.len() - 3].join("/")));
    }
    let container = before.pointer(containers.iter().all_equal_value().ok()?)?.as_str()?;
    let mut call = call(&["set", "resources", &subject(target), "-c", plain(container)?]);
    for (flag, list) in [("requests", requests), ("limits", limits)] {
        call.extend((!list.is_empty()).then(|| format!("--{flag}={}", list.join(","))));
    }
    Some(call)
}

/// A ServiceAccount that is no more than its name.
pub fn create(object: &Value) -> Option<Call> {
    let only = |value: &Value, keys: &[&str]| {
        value.as_object().is_some_and(|fields| fields.keys().all(|key| keys.contains(&key.as_str())))
    };
    let bare = only(object, &["apiVersion", "kind", "metadata"])
        && only(&object["metadata"], &["name", "namespace"]);
    let name = plain(object["metadata"]["name"].as_str()?)?;
    (bare && object["kind"] == "ServiceAccount").then(|| call(&["create", "serviceaccount", name]))
}
