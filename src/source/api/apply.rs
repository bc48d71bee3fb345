//! `kubectl apply --dry-run=server`, for many objects at once.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use super::{Answer, Api, ApiError, DryRun, batch, dry_run::Verb, patch, path};
use crate::{
    manifest::{deploy::Method, last_applied::ANNOTATION as LAST_APPLIED},
    model::{Ref, drop_nulls},
    source::spinner,
};

pub struct Apply {
    pub collection: String,
    /// The manifest, with the namespace that it goes to.
    pub object: Value,
    pub method: Method,
    /// Whatever deploys it makes it anew each time.
    pub is_recreated: bool,
    /// It is created even if it exists, as a hook is that Helm 3 does not delete first.
    pub must_be_new: bool,
    /// As the release before had it.
    pub deployed: Option<Value>,
}

pub struct Applied {
    /// The object that the server has, where it was read.
    pub live: Option<Value>,
    pub answer: Answer,
}

impl Api {
    /// One result per object, in order.
    pub fn apply(&self, objects: &[Apply], field_manager: &str) -> Vec<Result<Applied, ApiError>> {
        let done = AtomicUsize::new(0);
        let apply = |index: usize| {
            let applied = self.apply_one(&objects[index], field_manager);
            done.fetch_add(1, Relaxed);
            applied
        };
        let message = || format!("Server-side dry runs: {} of {} done", done.load(Relaxed), objects.len());
        spinner::show(message, || batch::run(objects.len(), apply))
    }

    fn apply_one(&self, apply: &Apply, field_manager: &str) -> Result<Applied, ApiError> {
        let (Apply { collection, object, is_recreated, must_be_new, deployed, .. }, method) =
            (apply, apply.method);
        let server_side = matches!(method, Method::ServerSide { .. });
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        // A Secret has no path to be read at, and nor has an object with an impossible name.
        let target = path::of_object(collection, name).ok().filter(|_| !is_recreated && !must_be_new);
        let live = match target.as_ref().map(|target| self.read_json::<Value>(target)) {
            None | Some(Err(ApiError::NotFound)) => None,
            Some(Err(ApiError::Forbidden { .. })) if server_side => None,
            Some(live) => Some(live?),
        };
        let (verb, body) = match (method, &live) {
            (Method::ServerSide { forces }, _) if target.is_some() => {
                (Verb::ServerSide { forces }, object.clone())
            }
            (Method::ClientSide, None) if !is_recreated => {
                (Verb::Create, as_new(with_last_applied(object, object.to_string())))
            }
            (_, None) => (Verb::Create, as_new(object.clone())),
            (Method::ClientSide, Some(live)) => client_side_patch(object, live),
            (_, Some(live)) => three_way_patch(deployed.as_ref().unwrap_or(&Value::Null), object, live),
        };
        let answer = if body == json!({}) {
            // kubectl sends nothing for an unchanged object, so nothing can refuse it.
            Answer::Accepted {
                object: live.as_ref().map(spec_only).unwrap_or_default(),
                warnings: Vec::new(),
            }
        } else {
            let (collection, name, field_manager) = (collection.clone(), name.into(), field_manager.into());
            let is_strict = method != Method::FromRelease { is_strict: false };
            match self.dry_run_one(&DryRun::Apply {
                collection,
                name,
                verb,
                body,
                field_manager,
                is_strict,
            })? {
                // Storage says this, after validation and admission have passed it.
                Answer::Refused { reason, warnings, .. } if reason == "AlreadyExists" && !must_be_new => {
                    Answer::Accepted { object: Value::Null, warnings }
                }
                Answer::Accepted { object, warnings } => {
                    Answer::Accepted { object: spec_only(&object), warnings }
                }
                other => other,
            }
        };
        let live = live.filter(|_| !matches!(answer, Answer::Accepted { .. }));
        Ok(Applied { live, answer })
    }
}

/// Enough of an accepted object to show which gated fields the server keeps.
fn spec_only(object: &Value) -> Value {
    json!({"spec": object["spec"], "template": object["template"]})
}

fn as_new(mut object: Value) -> Value {
    drop_nulls(&mut object);
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("resourceVersion");
    }
    object
}

/// With the annotation in which kubectl keeps a copy. It counts towards the limit on annotations.
fn with_last_applied(object: &Value, copy: String) -> Value {
    let mut object = object.clone();
    // Metadata of the wrong type is left for the server to refuse.
    if let Some(Value::Object(metadata)) = object.get_mut("metadata")
        && let annotations @ (Value::Null | Value::Object(_)) =
            metadata.entry("annotations").or_insert(Value::Null)
    {
        annotations[LAST_APPLIED] = copy.into();
    }
    object
}

fn client_side_patch(object: &Value, live: &Value) -> (Verb, Value) {
    let stored = live["metadata"]["annotations"][LAST_APPLIED].as_str().unwrap_or_default();
    let mut last: Value = serde_json::from_str(stored).unwrap_or_default();
    // kubectl's copy always has this field.
    if let Some(Value::Object(metadata)) = last.get_mut("metadata")
        && metadata.get("annotations") == Some(&json!({}))
    {
        metadata.remove("annotations");
    }
    let wanted = with_last_applied(object, if last == *object { stored.into() } else { object.to_string() });
    three_way_patch(&last, &wanted, live)
}

fn three_way_patch(last: &Value, object: &Value, live: &Value) -> (Verb, Value) {
    // A custom resource's group has a dot. Of the built-in groups with one, only this has lists that merge.
    let group = Ref::group_of(object["apiVersion"].as_str().unwrap_or_default());
    let strategic = !group.contains('.') || group == "admissionregistration.k8s.io";
    let verb = if strategic { Verb::StrategicMerge } else { Verb::Merge };
    (verb, patch::three_way(last, object, live, strategic))
}
