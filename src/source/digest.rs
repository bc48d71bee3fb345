//! Digests of pod templates and of immutable fields, each the same as a person writes it and as the API server stores it.
//!
//! Saved snapshots hold these digests, so a change to the canonical form needs a new format version.

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::model::{
    Kind, Objects, POD_TEMPLATE_HASH, QUEUE_NAME, Quantity, ROLLOUTS_POD_TEMPLATE_HASH, annotation,
    template_defaults::{self, default, is_resource_list, is_string_map, is_unset},
};

/// Labels that a controller or the server adds to a template.
const ADDED_LABELS: [&str; 6] = [
    POD_TEMPLATE_HASH,
    ROLLOUTS_POD_TEMPLATE_HASH,
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
];

/// These have an immutable part that the model does not hold in full.
pub const KINDS_WITH_IMMUTABLE_PART: [Kind; 3] =
    [Kind::ResourceClaim, Kind::ResourceClaimTemplate, Kind::StorageClass];

/// The object's digest, with the annotation that keeps it.
pub fn of(kind: Kind, object: &Value) -> Option<(&'static str, String)> {
    let mut part = match kind {
        Kind::StorageClass => {
            serde_json::json!({"parameters": object["parameters"].as_object().cloned().unwrap_or_default()})
        }
        // Other versions of the API give a request another shape.
        Kind::ResourceClaim | Kind::ResourceClaimTemplate => {
            if object["apiVersion"].as_str().is_some_and(|version| version != kind.api_version()) {
                return None;
            }
            let mut spec = object["spec"].clone();
            drop_request_defaults(&mut spec);
            reduce("claim", &mut spec);
            spec
        }
        _ => {
            return Some((
                annotation::TEMPLATE_DIGEST,
                of_template(object.pointer(&kind.template_pointer()?)?),
            ));
        }
    };
    part.sort_all_objects();
    Some((annotation::IMMUTABLE_DIGEST, sha256(&part)))
}

/// For a Job that names a queue: the digest of its template without the fields that Kueue adds to as it starts it.
pub fn before_admission(kind: Kind, job: &Value) -> Option<(&'static str, String)> {
    job["metadata"]["labels"].get(QUEUE_NAME).filter(|_| kind.behaviour().runs_to_completion())?;
    let mut template = job.pointer(&kind.template_pointer()?)?.clone();
    for field in ["nodeSelector", "tolerations", "schedulingGates"] {
        template.get_mut("spec")?.as_object_mut()?.remove(field);
    }
    for map in ["/metadata/labels", "/metadata/annotations"] {
        if let Some(Value::Object(entries)) = template.pointer_mut(map) {
            entries
                .retain(|key, _| !key.contains("kueue.x-k8s.io/") && !key.contains("autoscaling.x-k8s.io/"));
        }
    }
    Some((annotation::IMMUTABLE_DIGEST, of_template(&template)))
}

pub fn forget_immutable_parts(objects: &mut Objects) {
    let digested: Vec<_> = KINDS_WITH_IMMUTABLE_PART.iter().flat_map(|kind| objects.of_kind(*kind)).collect();
    for mut object in digested {
        object.metadata_mut().annotations.remove(annotation::IMMUTABLE_DIGEST);
        objects.insert(object);
    }
}

pub fn of_template(template: &Value) -> String {
    sha256(&canonical(template))
}

fn sha256(value: &Value) -> String {
    of_text(&value.to_string())
}

/// SHA-256, in hexadecimal.
pub fn of_text(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn drop_request_defaults(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_request_defaults),
        Value::Object(fields) => fields.retain(|key, field| {
            drop_request_defaults(field);
            match key.as_str() {
                "allocationMode" => field != "ExactCount",
                "count" => field != 1,
                "operator" => field != "Equal",
                _ => true,
            }
        }),
        _ => {}
    }
}

fn canonical(template: &Value) -> Value {
    let mut template = template.clone();
    if let Some(Value::Object(labels)) = template.pointer_mut("/metadata/labels") {
        labels.retain(|key, _| !ADDED_LABELS.contains(&key.as_str()));
    }
    // `kubectl rollout restart` sets this, and a later apply leaves it in place.
    if let Some(Value::Object(annotations)) = template.pointer_mut("/metadata/annotations") {
        annotations.remove("kubectl.kubernetes.io/restartedAt");
    }
    if let Some(Value::Object(spec)) = template.get_mut("spec")
        && let Some(alias) = spec.remove("serviceAccount")
        && spec.get("serviceAccountName").and_then(Value::as_str).is_none_or(str::is_empty)
    {
        spec.insert("serviceAccountName".into(), alias);
    }
    reduce("template", &mut template);
    template.sort_all_objects();
    template
}

/// Removes empty and default values from the field `name`.
fn reduce(name: &str, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| reduce(name, item)),
        Value::Object(amounts) if is_resource_list(name) => amounts.values_mut().for_each(by_value),
        // The server reads a null entry as an empty string.
        Value::Object(entries) if is_string_map(name) => {
            entries.values_mut().filter(|entry| entry.is_null()).for_each(|entry| *entry = "".into());
        }
        Value::Object(fields) => {
            let pull_policy = template_defaults::pull_policy(fields);
            fields.retain(|key, field| {
                reduce(key, field);
                let is_default = match key.as_str() {
                    "imagePullPolicy" | "pullPolicy" => field == pull_policy,
                    _ => default(name, key).is_some_and(|default| *field == default),
                };
                !is_default && !is_unset(name, key, field)
            });
        }
        _ if matches!(name, "sizeLimit" | "divisor") => by_value(value),
        _ => {}
    }
}

fn by_value(amount: &mut Value) {
    let written = amount.as_str().map_or_else(|| amount.to_string(), String::from);
    if let Ok(quantity) = written.parse::<Quantity>() {
        *amount = format!("{}m", quantity.milli()).into();
    }
}
