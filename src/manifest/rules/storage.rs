//! PersistentVolumes, their classes and their drivers.

use itertools::Itertools;

use super::{
    claim,
    syntax::{DNS_LABEL, DNS_SUBDOMAIN, DRIVER_NAME, Format, LABEL_KEY, QUALIFIED_NAME},
};
use crate::{
    findings::Code,
    manifest::{At, Checker},
    sorting::Ordered,
};

const PROVISIONER: Format = Format {
    noun: "provisioner name",
    shape: |text| QUALIFIED_NAME.matches(&text.to_ascii_lowercase()),
    ..QUALIFIED_NAME
};

const SOURCES: &[&str] = &[
    "csi",
    "hostPath",
    "local",
    "nfs",
    "iscsi",
    "fc",
    "awsElasticBlockStore",
    "azureDisk",
    "azureFile",
    "cephfs",
    "cinder",
    "flexVolume",
    "flocker",
    "gcePersistentDisk",
    "glusterfs",
    "photonPersistentDisk",
    "portworxVolume",
    "quobyte",
    "rbd",
    "scaleIO",
    "storageos",
    "vsphereVolume",
];

pub fn volume(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    claim::volume_traits(c, spec);
    let capacity = spec.get("capacity");
    c.required(capacity.get("storage"));
    c.positive_quantity(capacity.get("storage"));
    for (name, other) in capacity.entries().filter(|(name, _)| *name != "storage") {
        c.key_error(
            other,
            Code::UnsupportedValue,
            format!("a volume's capacity is storage alone, not {name:?}"),
        );
    }
    let reclaim = spec.get("persistentVolumeReclaimPolicy");
    c.one_of(reclaim, &["Retain", "Delete", "Recycle"]);
    let host_path = spec.path("hostPath.path").str();
    let is_root = host_path.starts_with('/') && host_path.split('/').all(|step| matches!(step, "" | "."));
    if reclaim.str() == "Recycle" && is_root {
        c.error(reclaim, Code::ConflictingFields, "Recycle would erase the node's root directory");
    }
    let (affinity, attributes) = (spec.get("nodeAffinity"), spec.get("volumeAttributesClassName"));
    if affinity.is_set() && c.required(affinity.get("required")) {
        c.node_selector(affinity.get("required"));
    }
    c.format_if_set(attributes, DNS_SUBDOMAIN);
    if !spec.get("csi").is_set() {
        c.forbidden(attributes, "unless the volume is a csi one");
    }
    match c.at_most_one(spec, SOURCES) {
        Some(("csi", csi)) => csi_source(c, csi),
        Some(("local", local)) => {
            let path = local.get("path");
            if c.required(path) && path.str().split('/').contains(&"..") {
                c.error(path, Code::InvalidPath, format!("path {:?} cannot have '..' in it", path.str()));
            }
            if !affinity.is_set() {
                c.error(
                    affinity,
                    Code::MissingField,
                    "a local volume needs a nodeAffinity that names its node",
                );
            }
        }
        Some((kind, source)) => {
            super::pod::volume::source(c, kind, source);
            // A PersistentVolume has no namespace of its own for these to default to.
            if matches!(kind, "cinder" | "storageos") && source.get("secretRef").is_set() {
                c.required(source.get("secretRef").get("namespace"));
            }
            c.format_if_set(source.get("endpointsNamespace"), DNS_LABEL);
        }
        None => {
            c.error(spec, Code::MissingField, "a PersistentVolume needs a source, such as csi, nfs or local");
        }
    }
}

fn csi_source(c: &mut Checker, csi: At) {
    c.required_format(csi.get("driver"), DRIVER_NAME);
    c.required(csi.get("volumeHandle"));
    for field in [
        "controllerPublishSecretRef",
        "controllerExpandSecretRef",
        "nodePublishSecretRef",
        "nodeExpandSecretRef",
    ] {
        let secret = csi.get(field);
        if secret.is_set() {
            c.required_format(secret.get("name"), DNS_SUBDOMAIN);
            c.required_format(secret.get("namespace"), DNS_LABEL);
        }
    }
}

pub fn class(c: &mut Checker, root: At) {
    c.required_format(root.get("provisioner"), PROVISIONER);
    parameters(c, root.get("parameters"));
    c.one_of(root.get("reclaimPolicy"), &["Delete", "Retain"]);
    c.one_of_if_set(root.get("volumeBindingMode"), &["Immediate", "WaitForFirstConsumer"]);
    let terms = root.get("allowedTopologies");
    for term in terms.items() {
        let expressions = term.get("matchLabelExpressions");
        c.required(expressions);
        c.unique("key", expressions.items().map(|expression| expression.get("key")));
        for expression in expressions.items() {
            c.required_format(expression.get("key"), LABEL_KEY);
            c.required(expression.get("values"));
            c.unique("value", expression.get("values").items());
        }
    }
    c.unique_by("topology", terms.items().map(|term| (term.get("matchLabelExpressions"), topology(term))));
}

/// A term in a form that does not depend on the order it was written in.
fn topology(term: At<'_>) -> Vec<(&str, Vec<&str>)> {
    let expressions = term.get("matchLabelExpressions").items();
    expressions
        .map(|at| (at.get("key").str(), at.get("values").items().map(At::str).ordered().collect()))
        .ordered()
        .collect()
}

pub fn attributes_class(c: &mut Checker, root: At) {
    c.required_format(root.get("driverName"), PROVISIONER);
    let at = root.get("parameters");
    if at.entries().len() == 0 {
        c.error(at, Code::MissingField, "a VolumeAttributesClass needs at least one parameter");
    }
    parameters(c, at);
}

fn parameters(c: &mut Checker, at: At) {
    if at.entries().any(|(key, _)| key.is_empty()) {
        c.error(at, Code::InvalidKey, "a parameter's name cannot be empty");
    }
    let size: usize = at.entries().map(|(key, value)| key.len() + value.str().len()).sum();
    if at.entries().len() > 512 || size > 256 * 1024 {
        c.error(at, Code::TooLarge, "parameters are limited to 512 entries and 256 KiB");
    }
}

pub fn driver(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    c.one_of_if_set(spec.get("fsGroupPolicy"), &["ReadWriteOnceWithFSType", "File", "None"]);
    spec.get("volumeLifecycleModes")
        .items()
        .for_each(|mode| c.one_of_if_set(mode, &["Persistent", "Ephemeral"]));
    let tokens = spec.get("tokenRequests").items();
    c.unique_by("audience", tokens.clone().map(|token| (token.get("audience"), token.get("audience").str())));
    tokens.for_each(|token| c.in_range(token.get("expirationSeconds"), 600..=1 << 32));
    c.in_range(spec.get("nodeAllocatableUpdatePeriodSeconds"), 10..=i64::MAX);
}

pub fn node_drivers(c: &mut Checker, root: At) {
    let drivers = root.path("spec.drivers").items();
    c.unique("driver", drivers.clone().map(|driver| driver.get("name")));
    for driver in drivers {
        c.required_format(driver.get("name"), DRIVER_NAME);
        let id = driver.get("nodeID");
        if c.required(id) && id.str().len() > 256 {
            c.field_error(id, Code::TooLong, "has more than 256 characters");
        }
        c.non_negative(driver.path("allocatable.count"));
        c.unique("topology key", driver.get("topologyKeys").items());
        driver.get("topologyKeys").items().for_each(|key| c.format_if_set(key, LABEL_KEY));
    }
}

pub fn capacity(c: &mut Checker, root: At) {
    c.required_format(root.get("storageClassName"), DNS_SUBDOMAIN);
    c.label_selector(root.get("nodeTopology"));
    c.non_negative_quantity(root.get("capacity"));
}
