//! What the API server fills in, and what it takes for unset, in the JSON of a pod template.
//!
//! The digests in saved snapshots rest on this, so a change needs a new format version.

use serde_json::{Map, Value, json};

pub fn is_resource_list(name: &str) -> bool {
    matches!(name, "requests" | "limits" | "overhead")
}

pub fn is_string_map(name: &str) -> bool {
    matches!(name, "labels" | "annotations" | "nodeSelector" | "matchLabels" | "volumeAttributes")
}

pub fn pull_policy(fields: &Map<String, Value>) -> &'static str {
    let image = fields.get("image").or(fields.get("reference")).and_then(Value::as_str).unwrap_or_default();
    let (name, pinned) = image.split_once('@').map_or((image, false), |(name, _)| (name, true));
    match name.rsplit('/').next().and_then(|last| last.split_once(':')) {
        Some((_, "latest")) => "Always",
        None if !pinned && !name.is_empty() => "Always",
        _ => "IfNotPresent",
    }
}

/// What the server fills in for the field `key` of `parent`. Templates get fewer defaults than pods.
pub fn default(parent: &str, key: &str) -> Option<Value> {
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
pub fn is_unset(parent: &str, key: &str, value: &Value) -> bool {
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
