//! Environment variables, and the references to the pod's own fields that volumes share with them.

use super::{Pod, Volume, mounts, not_found};
use crate::{
    cluster::Behaviour,
    findings::Code,
    manifest::{
        At, Checker,
        rules::syntax::{CONFIG_KEY, DNS_SUBDOMAIN, Format, QUALIFIED_NAME},
    },
};

const NAME: Format = Format {
    code: Code::InvalidName,
    noun: "variable name",
    help: "use printable ASCII characters other than '='",
    longest: usize::MAX,
    shape: |text| text.bytes().all(|b| matches!(b, b' '..=b'~') && b != b'='),
};

const NAME_BEFORE_1_32: Format = Format {
    help: "before Kubernetes 1.32, use letters, digits, '-', '_' and '.', and do not start with a digit",
    shape: |text| (CONFIG_KEY.shape)(text) && !text.starts_with(|c: char| c.is_ascii_digit()),
    ..NAME
};

const FIELDS: &[&str] = &[
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];

const RESOURCES: &[&str] = &[
    "limits.cpu",
    "limits.memory",
    "limits.ephemeral-storage",
    "requests.cpu",
    "requests.memory",
    "requests.ephemeral-storage",
];

pub fn check(c: &mut Checker, pod: &Pod, container: At) {
    let name = if c.version.has(Behaviour::RelaxedEnvNames) { NAME } else { NAME_BEFORE_1_32 };
    for variable in container.get("env").items() {
        c.required_format(variable.get("name"), name);
        let source = variable.get("valueFrom");
        if source.is_set() {
            if variable.get("value").is_filled() {
                c.error(source, Code::ConflictingFields, "valueFrom cannot be set along with value")
                    .help("keep one of them");
            }
            value_from(c, pod, source);
        }
    }
    for source in container.get("envFrom").items() {
        c.format(source.get("prefix"), name);
        if let Some((_, reference)) = c.exactly_one(source, &["configMapRef", "secretRef"])
            && c.required(reference.get("name"))
        {
            c.name_prefix(reference.get("name"), DNS_SUBDOMAIN);
        }
    }
}

fn value_from(c: &mut Checker, pod: &Pod, source: At) {
    let sources = ["fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef"];
    match c.exactly_one(source, &sources[..if c.version.has(Behaviour::EnvFiles) { 5 } else { 4 }]) {
        // `spec.host`, the old name of `spec.nodeName`, still works.
        Some(("fieldRef", reference)) if reference.get("fieldPath").str() == "spec.host" => {}
        Some(("fieldRef", reference)) => field_ref(c, reference, FIELDS),
        Some(("resourceFieldRef", reference)) => resource_field_ref(c, reference),
        Some(("fileKeyRef", reference)) => file_key_ref(c, pod, reference),
        Some((_, reference)) => {
            c.required_format(reference.get("name"), DNS_SUBDOMAIN);
            c.required_format(reference.get("key"), CONFIG_KEY);
        }
        None => {}
    }
}

fn file_key_ref(c: &mut Checker, pod: &Pod, reference: At) {
    c.required_format(reference.get("key"), NAME);
    if c.required(reference.get("path")) {
        mounts::no_parent_segments(c, reference.get("path"));
    }
    let name = reference.get("volumeName");
    if c.required(name) {
        match pod.volumes.get(name.str()) {
            Some(Volume::Listed(volume)) if super::volume::is_empty_dir(*volume) => {}
            Some(_) => {
                _ = c.error(name, Code::InvalidValue, format!("volume {:?} is no emptyDir", name.str()))
            }
            None => not_found(c, name, Code::UnknownVolume, "volumes", pod.volumes.keys().copied()),
        }
    }
}

/// One label or annotation is always allowed, besides `fields`.
pub fn field_ref(c: &mut Checker, reference: At, fields: &[&str]) {
    c.one_of(reference.get("apiVersion"), &["v1"]);
    let path = reference.get("fieldPath");
    let is_valid = match path.str().strip_suffix("']").and_then(|path| path.split_once("['")) {
        Some(("metadata.labels", key)) => QUALIFIED_NAME.matches(key),
        Some(("metadata.annotations", key)) => QUALIFIED_NAME.matches(&key.to_lowercase()),
        _ if path.str().contains("labels") && !fields.contains(&path.str()) => false,
        _ => return c.required_one_of(path, fields),
    };
    if !is_valid {
        c.field_error(path, Code::UnsupportedValue, format!("cannot be {:?}", path.str()))
            .help("name one valid key, as in metadata.labels['app'] or metadata.annotations['team']");
    }
}

pub fn resource_field_ref(c: &mut Checker, reference: At) {
    let (resource, divisor) = (reference.get("resource"), reference.get("divisor"));
    if !["limits.hugepages-", "requests.hugepages-"].iter().any(|start| resource.str().starts_with(start)) {
        c.required_one_of(resource, RESOURCES);
    }
    let Some(amount) = divisor.quantity().filter(|amount| amount.milli() != 0) else { return };
    let is_unit = |base: i128| (0..=6).any(|power| amount.milli() == 1000 * base.pow(power));
    let (is_valid, units) = match resource.str().ends_with(".cpu") {
        true => (matches!(amount.milli(), 1 | 1000), "1m or 1"),
        false => (is_unit(1000) || is_unit(1024), "one of a unit, such as 1, 1M or 1Mi"),
    };
    if !is_valid {
        c.field_error(divisor, Code::UnsupportedValue, format!("is {amount}, but must be {units}"));
    }
}
