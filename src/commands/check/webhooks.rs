//! Finds the input's objects that a dead webhook would refuse. Pods meet theirs in simulation.

use super::{
    Job,
    admission::{kind_of, read_configuration, report_blocker},
};
use crate::{
    admission::{matching::Request, webhooks},
    cluster::labels_of,
    commands::fetch,
    error::Result,
    findings::Finding,
    manifest::{File, Manifest, Refused, RefusedAt, Standing, custom::Definitions},
    model::{Kind, Text},
    source::Source,
    words,
};

impl Job<'_> {
    /// Returns what could not be read.
    pub(super) fn find_dead_webhooks(
        &self,
        files: &mut [File],
        definitions: &Definitions,
        source: &mut Source,
    ) -> Result<Vec<Finding>> {
        let is_due = |manifest: &Manifest| {
            manifest.standing == Standing::Checked
                && !manifest.has_error()
                && !manifest.passed_dry_run
                && manifest.kind() != "Pod"
                // Webhooks are never called for the objects that configure admission.
                && !manifest.api_version().starts_with("admissionregistration.k8s.io/")
        };
        let input = || files.iter().flat_map(|file| &file.manifests);
        if !input().any(is_due) {
            return Ok(Vec::new());
        }
        let kinds = [Kind::MutatingWebhookConfiguration, Kind::ValidatingWebhookConfiguration];
        let unread = read_configuration(source, &kinds, input())?;
        if !webhooks::all(source.objects()).any(|(_, webhook)| webhook.required_service().is_some()) {
            return Ok(unread);
        }
        // The stored object decides the operation, and its labels may be the ones that a webhook selects.
        let stored = input().filter(|manifest| is_due(manifest)).filter_map(|manifest| {
            let kind = kind_of(manifest)?;
            Some((kind, kind.is_namespaced().then(|| Text::from(manifest.namespace_or(&self.namespace)))))
        });
        fetch(source, stored.chain([(Kind::Namespace, None)]).collect())?;
        let cluster = source.cluster();
        for manifest in files.iter_mut().flat_map(|file| &mut file.manifests).filter(|one| is_due(one)) {
            let (name, Some(resource)) = self.resource_of(manifest, definitions) else { continue };
            let (mut labels, stored) = (labels_of(&manifest.root.to_json()), cluster.find(&name));
            let request = Request::apply(&name, &resource, &mut labels, stored.as_ref());
            if let Some(dead) = webhooks::dead(&cluster, &request) {
                let blocker = words::dead_webhook(&dead);
                let refusal =
                    Refused { object: name, rule: blocker.rule, at: RefusedAt::Object, checks: Vec::new() };
                report_blocker(manifest, "metadata.name", &blocker, Some(refusal));
            }
        }
        Ok(unread)
    }
}
