//! A digest of a pod template that is the same as a person writes it and as the API server stores it.
//!
//! Saved snapshots hold these digests, so a change to the canonical form needs a new format version.

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::model::{POD_TEMPLATE_HASH, Quantity};

/// Labels that a controller or the server adds to a template.
const ADDED_LABELS: [&str; 5] = [
    POD_TEMPLATE_HASH,
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
];

pub fn of_template(template: &Value) -> String {
    Sha256::digest(canonical(template).to_string()).iter().map(|byte| format!("{byte:02x}")).collect()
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
            let pull_policy = default_pull_policy(fields);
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

fn is_resource_list(name: &str) -> bool {
    matches!(name, "requests" | "limits" | "overhead")
}

fn is_string_map(name: &str) -> bool {
    matches!(name, "labels" | "annotations" | "nodeSelector" | "matchLabels" | "volumeAttributes")
}

fn by_value(amount: &mut Value) {
    let written = amount.as_str().map_or_else(|| amount.to_string(), String::from);
    if let Ok(quantity) = written.parse::<Quantity>() {
        *amount = format!("{}m", quantity.milli()).into();
    }
}

fn default_pull_policy(fields: &Map<String, Value>) -> &'static str {
    let image = fields.get("image").or(fields.get("reference")).and_then(Value::as_str).unwrap_or_default();
    let (name, pinned) = image.split_once('@').map_or((image, false), |(name, _)| (name, true));
    match name.rsplit('/').next().and_then(|last| last.split_once(':')) {
        Some((_, "latest")) => "Always",
        None if !pinned && !name.is_empty() => "Always",
        _ => "IfNotPresent",
    }
}

/// What the server fills in for the field `key` of `parent`. Templates get fewer defaults than pods.
fn default(parent: &str, key: &str) -> Option<Value> {
    let in_probe = parent.ends_with("Probe");
    Some(match (parent, key) {
        ("spec", "restartPolicy") => json!("Always"),
        ("spec", "dnsPolicy") => json!("ClusterFirst"),
        ("spec", "schedulerName") => json!("default-scheduler"),
        ("spec", "terminationGracePeriodSeconds") => json!(30),
        ("spec", "volumeMode") => json!("Filesystem"),
        ("spec", "securityContext") | ("volumes", "emptyDir") => json!({}),
        (_, "terminationMessagePath") => json!("/dev/termination-log"),
        (_, "terminationMessagePolicy") => json!("File"),
        ("ports", "protocol") => json!("TCP"),
        (_, "timeoutSeconds" | "successThreshold") if in_probe => json!(1),
        (_, "periodSeconds") if in_probe => json!(10),
        (_, "failureThreshold") if in_probe => json!(3),
        ("httpGet", "path") => json!("/"),
        ("httpGet", "scheme") => json!("HTTP"),
        ("fieldRef", "apiVersion") => json!("v1"),
        ("resourceFieldRef", "divisor") => json!("0m"),
        ("fileKeyRef", "optional") => json!(false),
        (_, "defaultMode") => json!(0o644),
        ("serviceAccountToken", "expirationSeconds") => json!(3600),
        ("iscsi", "iscsiInterface") => json!("default"),
        ("rbd", "pool") => json!("rbd"),
        ("rbd", "user") => json!("admin"),
        ("rbd", "keyring") => json!("/etc/ceph/keyring"),
        ("azureDisk", "cachingMode") => json!("ReadWrite"),
        ("azureDisk", "kind") => json!("Shared"),
        ("azureDisk", "fsType") => json!("ext4"),
        ("scaleIO", "storageMode") => json!("ThinProvisioned"),
        ("scaleIO", "fsType") => json!("xfs"),
        _ => return None,
    })
}

/// Whether the server takes this value for the field's absence.
fn is_unset(parent: &str, key: &str, value: &Value) -> bool {
    match value {
        _ if key == "creationTimestamp" => true,
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        // Most empty structs mean something: an empty selector matches everything.
        Value::Object(fields) => {
            let always_there = matches!(key, "metadata" | "resources" | "preference" | "options");
            fields.is_empty() && (always_there || is_resource_list(key) || is_string_map(key))
        }
        scalar => (scalar == "" || scalar == false || scalar == 0) && !keeps_zero(parent, key),
    }
}

/// The optional fields in which `false`, `0` or `""` is stored, and differs from leaving them out.
fn keeps_zero(parent: &str, key: &str) -> bool {
    matches!(parent, "securityContext" | "windowsOptions" | "options")
        || (parent, key) == ("csi", "readOnly")
        || matches!(
            key,
            "activeDeadlineSeconds"
                | "automountServiceAccountToken"
                | "defaultMode"
                | "enableServiceLinks"
                | "hostUsers"
                | "mode"
                | "optional"
                | "priority"
                | "setHostnameAsFQDN"
                | "shareProcessNamespace"
                | "storageClassName"
                | "terminationGracePeriodSeconds"
                | "tolerationSeconds"
                | "volumeAttributesClassName"
        )
}
