//! PersistentVolumeClaims, and the templates for them.

use super::syntax::DNS_SUBDOMAIN;
use crate::{
    findings::Code,
    manifest::{At, Checker},
};

const CLAIM: (&str, &str) = ("", "PersistentVolumeClaim");
const SNAPSHOT: (&str, &str) = ("snapshot.storage.k8s.io", "VolumeSnapshot");

pub fn claim(c: &mut Checker, root: At) {
    let spec = root.get("spec");
    request(c, spec);
    // On a claim itself, the API server drops a lone dataSource of any other kind.
    if spec.get("dataSourceRef").is_set()
        || [CLAIM, SNAPSHOT].contains(&group_and_kind(spec.get("dataSource")))
    {
        data_sources(c, spec);
    }
}

/// The `spec` of a claim template.
pub fn claim_spec(c: &mut Checker, spec: At) {
    request(c, spec);
    data_sources(c, spec);
}

fn request(c: &mut Checker, spec: At) {
    volume_traits(c, spec);
    c.label_selector(spec.get("selector"));
    c.format(spec.get("volumeAttributesClassName"), DNS_SUBDOMAIN);
    let storage = spec.path("resources.requests.storage");
    let found = match storage.quantity() {
        Some(size) if size.milli() <= 0 => {
            c.error(storage, Code::OutOfRange, format!("storage is {size}, but must be more than 0"))
        }
        None if !storage.is_set() => c
            .error(storage, Code::MissingField, "a claim needs a size")
            .help("set resources.requests.storage, say to 1Gi"),
        _ => return,
    };
    // The API server leaves this step out of the path.
    found.path = found.path.replace(".requests[", "[");
}

/// What a claim asks for and a volume offers.
pub fn volume_traits(c: &mut Checker, spec: At) {
    const SHARED: [&str; 3] = ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany"];
    const EXCLUSIVE: &str = "ReadWriteOncePod";
    let modes = spec.get("accessModes");
    c.required(modes);
    modes.items().for_each(|mode| c.one_of_if_set(mode, &[SHARED[0], SHARED[1], SHARED[2], EXCLUSIVE]));
    if modes.items().any(|mode| mode.str() == EXCLUSIVE)
        && modes.items().any(|mode| SHARED.contains(&mode.str()))
    {
        c.error(
            modes,
            Code::ConflictingFields,
            "ReadWriteOncePod cannot be combined with another access mode",
        );
    }
    c.format(spec.get("storageClassName"), DNS_SUBDOMAIN);
    c.one_of_if_set(spec.get("volumeMode"), &["Filesystem", "Block"]);
}

fn group_and_kind(source: At<'_>) -> (&str, &str) {
    (source.get("apiGroup").str(), source.get("kind").str())
}

fn data_sources(c: &mut Checker, spec: At) {
    let (old, new) = (spec.get("dataSource"), spec.get("dataSourceRef"));
    for source in [old, new].into_iter().filter(|source| source.is_set()) {
        c.required(source.get("name"));
        c.format(source.get("apiGroup"), DNS_SUBDOMAIN);
        let (group, kind) = group_and_kind(source);
        if c.required(source.get("kind")) && group.is_empty() && kind != CLAIM.1 {
            c.error(source, Code::InvalidReference, format!("a source of kind {kind:?} needs its apiGroup"));
        }
    }
    let differs = |field| old.get(field).text() != new.get(field).text();
    if old.is_set()
        && new.is_set()
        && !new.get("namespace").is_filled()
        && ["apiGroup", "kind", "name"].into_iter().any(differs)
    {
        c.error(old, Code::ConflictingFields, "dataSource and dataSourceRef name different objects")
            .help("keep one of them");
    }
}
