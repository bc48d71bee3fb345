//! Kinds with only a few rules each, mostly those that set up a cluster.

use super::syntax::{CONTAINER_RESOURCE, DNS_LABEL, DNS_SUBDOMAIN, QUALIFIED_NAME, SERVICE_NAME};
use crate::{
    admission::pod_security::pinned_minor,
    findings::Code,
    manifest::{At, Checker},
};

pub fn disruption_budget(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    c.at_most_one(spec, &["minAvailable", "maxUnavailable"]);
    c.count_or_percent(spec.get("minAvailable"));
    c.count_or_percent(spec.get("maxUnavailable"));
    c.label_selector(spec.get("selector"));
    c.one_of_if_set(spec.get("unhealthyPodEvictionPolicy"), &["IfHealthyBudget", "AlwaysAllow"]);
}

pub fn priority_class(c: &mut Checker, root: At) {
    let (name, value) = (root.path("metadata.name"), root.get("value"));
    match (name.str(), value.int()) {
        ("system-cluster-critical", Some(2_000_000_000)) | ("system-node-critical", Some(2_000_001_000)) => {
            if root.get("globalDefault").is_true() {
                c.forbidden(root.get("globalDefault"), "on a built-in class");
            }
        }
        (reserved, _) if reserved.starts_with("system-") => {
            c.error(
                name,
                Code::InvalidName,
                "names that start with system- are kept for the built-in classes",
            );
        }
        _ => c.in_range(value, i32::MIN.into()..=1_000_000_000),
    }
    c.one_of_if_set(root.get("preemptionPolicy"), &["PreemptLowerPriority", "Never"]);
}

pub fn runtime_class(c: &mut Checker, root: At) {
    c.required_format(root.get("handler"), DNS_LABEL);
    for (name, amount) in root.path("overhead.podFixed").entries() {
        c.key_format(name, amount, CONTAINER_RESOURCE);
        c.non_negative_quantity(amount);
    }
    c.labels(root.path("scheduling.nodeSelector"));
    let tolerations = root.path("scheduling.tolerations");
    c.tolerations(tolerations);
    let fields = ["key", "operator", "value", "effect"];
    c.unique_by("toleration", tolerations.items().map(|at| (at, fields.map(|field| at.get(field).str()))));
}

pub fn namespace(c: &mut Checker, root: At) {
    for mode in ["enforce", "warn", "audit"] {
        let (labels, key) = (root.path("metadata.labels"), format!("pod-security.kubernetes.io/{mode}"));
        c.one_of_if_set(labels.get(&key), &["privileged", "baseline", "restricted"]);
        let key = key + "-version";
        let version = labels.get(&key);
        if version.text().is_some_and(|text| text != "latest" && pinned_minor(text).is_none()) {
            c.field_error(version, Code::InvalidValue, "must be latest, or a version such as v1.34");
        }
    }
    for finalizer in root.path("spec.finalizers").items() {
        c.format_if_set(finalizer, QUALIFIED_NAME);
        if !finalizer.str().contains('/') {
            c.one_of(finalizer, &["kubernetes", "orphan", "foregroundDeletion"]);
        }
    }
}

pub fn lease(c: &mut Checker, root: At) {
    c.positive(root.path("spec.leaseDurationSeconds"));
    c.non_negative(root.path("spec.leaseTransitions"));
}

pub fn api_service(c: &mut Checker, root: At) {
    let (spec, name) = (root.get("spec"), root.path("metadata.name"));
    let (group, version, service) = (spec.get("group"), spec.get("version"), spec.get("service"));
    if version.str() != "v1" {
        c.required(group);
    }
    c.format(group, DNS_SUBDOMAIN);
    c.required_format(version, SERVICE_NAME);
    let expected = format!("{}.{}", version.str(), group.str());
    if name.is_filled() && name.str() != expected {
        c.error(name, Code::InvalidName, format!("the name must be the version and the group: {expected:?}"));
    }
    c.required_in_range(spec.get("groupPriorityMinimum"), 1..=20000);
    c.required_in_range(spec.get("versionPriority"), 1..=1000);
    let (bundle, insecure) = (spec.get("caBundle"), spec.get("insecureSkipTLSVerify"));
    if service.is_set() {
        c.required(service.get("name"));
        c.required(service.get("namespace"));
        c.port(service.get("port"));
    } else {
        c.forbidden(bundle, "without a service");
    }
    if insecure.is_true() && (bundle.is_filled() || !service.is_set()) {
        c.forbidden(insecure, "along with caBundle, or without a service");
    }
}
