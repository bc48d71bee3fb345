//! Without dry runs, holds each manifest against the object of its name that the cluster has.

use super::{
    CheckContext,
    admission::{is_submitted, kind_of, typed_name},
};
use crate::{
    analysis::{needs::Need, unknowns::about},
    cluster::{Cluster, KindCoverage},
    findings::Finding,
    manifest::{File, Manifest, Node, gates, immutable, schema, validate},
    model::{Kind, Object, Ref},
    source::decode_manifest,
    words::truncated_list,
};

impl CheckContext<'_> {
    /// The stored object that a manifest would update, if its kind has immutable fields.
    fn updated_by(&self, manifest: &Manifest) -> Option<(Kind, Ref)> {
        let kind = kind_of(manifest).filter(|kind| immutable::KINDS.contains(kind))?;
        // A namespace that is reported as invalid cannot be listed.
        let has_bad_namespace = manifest.diagnostics.iter().any(|found| found.path == "metadata.namespace");
        (self.compares_with_stored && may_update(manifest) && !has_bad_namespace)
            .then(|| (kind, kind.reference(manifest.namespace_or(self.namespace), manifest.name())))
    }

    fn is_in_new_namespace(&self, manifest: &Manifest, cluster: &Cluster) -> bool {
        schema::is_namespaced(manifest.api_version(), manifest.kind(), self.version)
            && *cluster.coverage.reach(Kind::Namespace) == KindCoverage::All
            && cluster.namespaces.named(manifest.namespace_or(self.namespace)).is_none()
    }

    pub(super) fn needs_for_updates(&self, files: &[File]) -> Vec<Need> {
        let updated = validate::manifests(files).filter_map(|manifest| self.updated_by(manifest));
        updated.map(|(kind, target)| (kind, kind.is_namespaced().then_some(target.namespace))).collect()
    }

    /// Returns what could not be checked.
    pub(super) fn compare_with_stored(&self, files: &mut [File], cluster: &Cluster) -> Vec<Finding> {
        if !self.compares_with_stored {
            return Vec::new();
        }
        let (mut unread, mut not_compared) = (Vec::new(), Vec::new());
        for manifest in files.iter_mut().flat_map(|file| &mut file.manifests) {
            let Some((kind, target)) = self.updated_by(manifest) else {
                let part = immutable::never_compared(manifest)
                    .filter(|_| may_update(manifest) && !self.is_in_new_namespace(manifest, cluster));
                not_compared.extend(part.map(|part| format!("{part} of {}", typed_name(manifest))));
                continue;
            };
            let live = cluster.find(&target);
            if let Some(live) = &live {
                gates::keep_used(manifest, || Node::from(&live.to_json()));
            }
            match (live, decode_manifest(manifest.root.to_json())) {
                (Some(Object::Service(live)), _) if live.is_selector_only() => {
                    unread.push(typed_name(manifest))
                }
                (Some(live), Some(new)) => {
                    let parts = immutable::check(manifest, &new, &live, self.version);
                    not_compared
                        .extend(parts.into_iter().map(|part| format!("{part} of {}", typed_name(manifest))));
                }
                _ if !cluster.coverage.knows(kind, &target.namespace) => unread.push(typed_name(manifest)),
                _ => {}
            }
        }
        let entries = [
            about(immutable::CODE, truncated_list(unread, 3), |names| {
                format!("immutable fields of {names}: the cluster's objects could not be read")
            }),
            about(immutable::CODE, truncated_list(not_compared, 3), |parts| {
                format!(
                    "whether this changes an immutable part of an existing object, which only a dry run shows: {parts}"
                )
            }),
        ];
        entries.into_iter().flatten().collect()
    }
}

fn may_update(manifest: &Manifest) -> bool {
    is_submitted(manifest) && !immutable::is_recreated(manifest)
}
