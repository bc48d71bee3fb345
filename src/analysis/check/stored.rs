//! Without dry runs, holds each manifest against the object of its name that the cluster has.

use super::{
    CheckContext,
    admission::{is_submitted, kind_of, typed_name},
};
use crate::{
    analysis::{needs::Need, unknowns::about},
    cluster::Cluster,
    findings::Finding,
    manifest::{File, Manifest, Node, gates, immutable, validate},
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
        (self.compares_with_stored
            && is_submitted(manifest)
            && !immutable::is_recreated(manifest)
            && !has_bad_namespace)
            .then(|| (kind, kind.reference(manifest.namespace_or(self.namespace), manifest.name())))
    }

    pub(super) fn needs_for_updates(&self, files: &[File]) -> Vec<Need> {
        let updated = validate::manifests(files).filter_map(|manifest| self.updated_by(manifest));
        updated.map(|(kind, target)| (kind, kind.is_namespaced().then_some(target.namespace))).collect()
    }

    /// Returns what could not be checked.
    pub(super) fn compare_with_stored(&self, files: &mut [File], cluster: &Cluster) -> Option<Finding> {
        if !self.compares_with_stored {
            return None;
        }
        let mut unread = Vec::new();
        for manifest in files.iter_mut().flat_map(|file| &mut file.manifests) {
            let Some((kind, target)) = self.updated_by(manifest) else { continue };
            let live = cluster.find(&target);
            if let Some(live) = &live {
                gates::keep_used(manifest, || Node::from(&live.to_json()));
            }
            match (live, decode_manifest(manifest.root.to_json())) {
                (Some(Object::Service(live)), _) if live.is_selector_only() => {
                    unread.push(typed_name(manifest))
                }
                (Some(live), Some(new)) => immutable::check(manifest, &new, &live),
                _ if !cluster.coverage.knows(kind, &target.namespace) => unread.push(typed_name(manifest)),
                _ => {}
            }
        }
        about(immutable::CODE, truncated_list(unread, 3), |names| {
            format!("immutable fields of {names}: the cluster's objects could not be read")
        })
    }
}
