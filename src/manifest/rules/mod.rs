//! What the API server checks beyond the schema, on an object as it is after defaulting.
//!
//! To add a kind, write a function of the checker and the object's root, and name it in `rules_of`.

mod common;
mod metadata;
mod selector;
pub mod syntax;

use syntax::{DNS_LABEL, DNS_SUBDOMAIN, Format, PATH_SEGMENT, SERVICE_NAME};

use super::{At, Checker, Manifest};
use crate::cluster::Version;

type Rule = fn(&mut Checker, At);

fn rules_of(group: &str, kind: &str) -> Option<Rule> {
    Some(match (group, kind) {
        // Pods, and what makes them.

        // Everything else.
        ("apiextensions.k8s.io", "CustomResourceDefinition") => |c, _| super::custom::check_definition(c),
        _ => return None,
    })
}

fn name_format(group: &str, kind: &str, version: Version) -> Format {
    match (group, kind) {
        ("", "Service") if version.minor < 36 => SERVICE_NAME,
        ("", "Namespace" | "Service") | ("apps", "StatefulSet") => DNS_LABEL,
        ("rbac.authorization.k8s.io" | "certificates.k8s.io" | "apiregistration.k8s.io" | "policy", _)
        | ("", "Event")
        | ("networking.k8s.io", "IPAddress")
        | ("storage.k8s.io", "CSIDriver")
        | ("coordination.k8s.io", "LeaseCandidate") => PATH_SEGMENT,
        _ => DNS_SUBDOMAIN,
    }
}

pub fn check(manifest: &mut Manifest, version: Version) {
    let group = manifest.api_version().rsplit_once('/').map_or("", |(group, _)| group);
    let kind = manifest.kind();
    // Without these, it is reported as not being an object at all.
    if kind.is_empty() || manifest.api_version().is_empty() {
        return;
    }
    let mut checker = Checker::new(&manifest.root, version);
    let root = checker.root;
    metadata::object(&mut checker, group, kind, name_format(group, kind, version));
    if let Some(rule) = rules_of(group, kind) {
        rule(&mut checker, root);
    }
    let found = checker.finish();
    manifest.diagnostics.extend(found);
}
