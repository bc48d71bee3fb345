//! `metadata`, which every kind has.

use super::syntax::{DNS_LABEL, Format, QUALIFIED_NAME};
use crate::{
    findings::Code,
    manifest::{At, Checker},
};

pub const MAX_ANNOTATION_BYTES: usize = 256 * 1024;

const ANNOTATION_KEY: Format = Format {
    code: Code::InvalidAnnotation,
    noun: "annotation key",
    shape: |key| QUALIFIED_NAME.matches(key) || QUALIFIED_NAME.matches(&key.to_lowercase()),
    ..QUALIFIED_NAME
};

/// Elsewhere a finalizer without a domain only earns a warning.
const GROUPS_WITH_STRICT_FINALIZERS: [&str; 10] = [
    "",
    "apps",
    "autoscaling",
    "batch",
    "discovery.k8s.io",
    "networking.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

pub fn object(c: &mut Checker, group: &str, kind: &str, name_format: Format) {
    let metadata = c.root.get("metadata");
    // Kinds such as TokenReview are never stored.
    if !matches!(group, "authentication.k8s.io" | "authorization.k8s.io") {
        name(c, metadata, name_format);
    }
    if !ignores_namespace(group, kind) {
        c.format(metadata.get("namespace"), Format { noun: "namespace", ..DNS_LABEL });
    }
    labels_and_annotations(c, metadata);
    finalizers(c, metadata.get("finalizers"), GROUPS_WITH_STRICT_FINALIZERS.contains(&group));
    owners(c, metadata.get("ownerReferences"));
}

/// The server drops the namespace of a cluster-scoped object unread.
fn ignores_namespace(group: &str, kind: &str) -> bool {
    kind.starts_with("Cluster")
        || matches!(
            group,
            "admissionregistration.k8s.io"
                | "apiextensions.k8s.io"
                | "apiregistration.k8s.io"
                | "flowcontrol.apiserver.k8s.io"
        )
        || matches!(
            (group, kind),
            ("", "Namespace" | "Node" | "PersistentVolume")
                | ("storage.k8s.io", "StorageClass" | "CSIDriver" | "CSINode")
                | ("resource.k8s.io", "DeviceClass" | "ResourceSlice")
                | ("certificates.k8s.io", "CertificateSigningRequest")
                | ("scheduling.k8s.io", "PriorityClass")
                | ("networking.k8s.io", "IngressClass" | "ServiceCIDR")
                | ("node.k8s.io", _)
        )
}

fn name(c: &mut Checker, metadata: At, format: Format) {
    let (name, prefix) = (metadata.get("name"), metadata.get("generateName"));
    if !prefix.is_filled() {
        c.required(name);
    }
    c.format(name, format);
    c.name_prefix(prefix, format);
}

/// All that is checked of a template's metadata.
pub fn labels_and_annotations(c: &mut Checker, metadata: At) {
    c.labels(metadata.get("labels"));
    let annotations = metadata.get("annotations");
    let mut bytes = 0;
    for (key, value) in annotations.entries() {
        c.key_format(key, value, ANNOTATION_KEY);
        bytes += key.len() + value.str().len();
    }
    if bytes > MAX_ANNOTATION_BYTES {
        let message = format!("annotations take {bytes} bytes, but {MAX_ANNOTATION_BYTES} is the most");
        c.error(annotations, Code::TooLong, message);
    }
}

fn finalizers(c: &mut Checker, finalizers: At, needs_domain: bool) {
    for finalizer in finalizers.items() {
        c.format_if_set(finalizer, Format { noun: "finalizer", ..QUALIFIED_NAME });
        let text = finalizer.str();
        let is_standard = matches!(text, "kubernetes" | "orphan" | "foregroundDeletion");
        if needs_domain && !is_standard && !text.contains('/') && QUALIFIED_NAME.matches(text) {
            c.error(finalizer, Code::InvalidName, format!("finalizer {text:?} has no domain"))
                .help(format!("write it like example.com/{text}"));
        }
    }
    let has = |name| finalizers.items().any(|finalizer| finalizer.str() == name);
    if has("orphan") && has("foregroundDeletion") {
        c.error(finalizers, Code::ConflictingFields, "orphan and foregroundDeletion exclude each other");
    }
}

fn owners(c: &mut Checker, owners: At) {
    for owner in owners.items() {
        for field in ["apiVersion", "kind", "name", "uid"] {
            c.required(owner.get(field));
        }
        let version = owner.get("apiVersion");
        if version.str().ends_with('/') || version.str().matches('/').count() > 1 {
            c.error(version, Code::InvalidValue, format!("{:?} is not an API version", version.str()));
        }
        if (version.str(), owner.get("kind").str()) == ("v1", "Event") {
            c.error(owner.get("kind"), Code::InvalidValue, "an Event cannot own anything");
        }
    }
    for second in owners.items().map(|owner| owner.get("controller")).filter(|it| it.is_true()).skip(1) {
        c.error(second, Code::ConflictingFields, "only one owner can be the controller");
    }
}

/// For the template of an object that a controller names itself.
pub fn of_unnamed_template(c: &mut Checker, metadata: At) {
    labels_and_annotations(c, metadata);
    for field in ["name", "generateName", "namespace", "finalizers", "ownerReferences"] {
        c.forbidden(metadata.get(field), "here: only labels and annotations reach the claim");
    }
}
