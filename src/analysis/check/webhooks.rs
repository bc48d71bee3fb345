//! Finds the input's objects that a dead webhook would refuse, or that a live one was not asked about. Pods meet their
//! webhooks in simulation.

use super::{
    CheckContext,
    admission::{kind_of, report_blocker, unread_configuration},
};
use crate::{
    admission::{matching::Request, webhooks},
    analysis::{needs::Need, objects::Basis, unknowns},
    cluster::{Cluster, labels_of},
    findings::Finding,
    manifest::{File, Manifest, Refused, RefusedAt, Standing, validate},
    model::{Kind, Text},
    words,
};

const KINDS: [Kind; 2] = [Kind::MutatingWebhookConfiguration, Kind::ValidatingWebhookConfiguration];

fn is_due(manifest: &Manifest) -> bool {
    manifest.standing == Standing::Checked
        && !manifest.has_error()
        && !manifest.passed_dry_run
        && manifest.kind() != "Pod"
        // Webhooks are never called for the objects that configure admission.
        && !manifest.api_version().starts_with("admissionregistration.k8s.io/")
}

impl CheckContext<'_> {
    pub(super) fn needs_for_webhooks(&self, cluster: &Cluster, files: &[File]) -> Vec<Need> {
        let due = || validate::manifests(files).filter(|manifest| is_due(manifest));
        if due().next().is_none() {
            return Vec::new();
        }
        let mut needs = Vec::from(KINDS.map(|kind| (kind, None)));
        if webhooks::all(cluster).any(|(_, webhook)| webhook.required_service().is_some()) {
            // The stored object decides the operation, and its labels may be the ones that a webhook selects.
            needs.extend(due().filter_map(|manifest| {
                let kind = kind_of(manifest)?;
                Some((kind, kind.is_namespaced().then(|| Text::from(manifest.namespace_or(self.namespace)))))
            }));
            needs.push((Kind::Namespace, None));
        }
        needs
    }

    /// Returns what could not be checked.
    pub(super) fn judge_by_webhooks(&self, files: &mut [File], cluster: &Cluster) -> Vec<Finding> {
        if self.basis == Basis::Files || !validate::manifests(files).any(is_due) {
            return Vec::new();
        }
        let mut not_checked = unread_configuration(cluster, &KINDS, validate::manifests(files));
        if webhooks::all(cluster).next().is_none() {
            return not_checked;
        }
        let mut unasked = Vec::new();
        for manifest in
            files.iter_mut().flat_map(|file| &mut file.manifests).filter(|manifest| is_due(manifest))
        {
            let (name, Some(resource)) = self.resource_of(manifest) else { continue };
            let (mut labels, stored) = (labels_of(&manifest.root.to_json()), cluster.find(&name));
            let request = Request::apply(&name, &resource, &mut labels, stored.as_ref());
            match webhooks::dead(cluster, &request) {
                Some(dead) => {
                    let blocker = words::dead_webhook(&dead);
                    let refusal = Refused {
                        object: name,
                        rule: blocker.rule,
                        at: RefusedAt::Object,
                        checks: Vec::new(),
                    };
                    report_blocker(manifest, "metadata.name", &blocker, Some(refusal));
                }
                None => unasked.extend(webhooks::maybe_called(cluster, &request)),
            }
        }
        not_checked.extend(unknowns::unasked_webhooks(unasked, "these objects"));
        not_checked
    }
}
