//! What the API server refuses before any rule runs: a kind it does not serve, a field it does not know,
//! a value of the wrong type.
//!
//! Checking changes the tree, so that rules add nothing to what is reported here: a misplaced or misspelt
//! field is put right, and a value of the wrong type becomes `Invalid`. What goes to a server must be
//! taken from the tree before that.

mod bundled;
mod kinds;
mod misplaced;
mod place;
#[cfg(test)]
mod tests;
mod types;
mod values;
mod walk;

pub use kinds::{is_custom, served_by_default};
pub use types::{Field, Object, Schema};
pub use walk::walk;

use super::{Checker, Manifest, Value};
use crate::cluster::Version;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    Checked,
    /// The API group is not built in.
    Unknown,
}

/// Whether this version of Kubernetes has the kind, if only behind a flag.
pub fn is_built_in(api_version: &str, kind: &str, version: Version) -> bool {
    bundled::kind(api_version, kind, minor(version)).is_some()
}

pub fn is_namespaced(api_version: &str, kind: &str, version: Version) -> bool {
    bundled::kind(api_version, kind, minor(version)).is_some_and(|kind| kind.namespaced)
}

/// False for a kind that is not built in.
pub fn is_cluster_scoped(api_version: &str, kind: &str) -> bool {
    bundled::kind(api_version, kind, Version::NEWEST.minor).is_some_and(|kind| !kind.namespaced)
}

/// For a built-in kind.
pub fn plural(api_version: &str, kind: &str, version: Version) -> Option<&'static str> {
    bundled::kind(api_version, kind, minor(version)).map(|kind| kind.plural)
}

pub fn check(manifest: &mut Manifest, version: Version) -> Lookup {
    let (api_version, kind) = (manifest.api_version(), manifest.kind());
    let found = bundled::kind(api_version, kind, minor(version));
    if found.is_none() && kinds::is_custom(api_version, kind) {
        return Lookup::Unknown;
    }
    let mut checker = Checker::new(&manifest.root, version);
    match found {
        Some(kind) => kinds::warn(&mut checker, kind),
        None => kinds::refuse(&mut checker),
    }
    let diagnostics = checker.finish();
    manifest.diagnostics.extend(diagnostics);

    if let Some(kind) = found {
        walk(manifest, &kind.schema(), version);
    } else if let Value::Map(entries) = &mut manifest.root.value {
        // The body has the shape of another version, if any, which the kind's rules would misread.
        let body =
            entries.iter_mut().filter(|entry| !["apiVersion", "kind", "metadata"].contains(&&*entry.key));
        body.for_each(|entry| entry.value.value = Value::Invalid);
    }
    Lookup::Checked
}

/// The nearest version that has schemas.
fn minor(version: Version) -> u32 {
    version.minor.clamp(Version::OLDEST.minor, Version::NEWEST.minor)
}
