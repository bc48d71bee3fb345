//! Finds the input's objects that a dead webhook would refuse. Pods meet theirs in simulation.

use itertools::Itertools;

use super::{Job, policies::makes_pods};
use crate::{
    admission::{matching::Request, webhooks},
    cluster::labels_of,
    commands::fetch,
    error::Result,
    escape::BREAK,
    findings::{Code, Finding},
    manifest::{File, Manifest, Refused, RefusedAt, Severity, Standing, custom::Definitions},
    model::Kind,
    report::{not_checked, words},
    source::Source,
};

impl Job<'_> {
    /// Returns what could not be read.
    pub(super) fn find_dead_webhooks(
        &self,
        files: &mut [File],
        definitions: &Definitions,
        source: &mut Source,
    ) -> Result<Vec<Finding>> {
        let has_pods = files.iter().flat_map(|file| &file.manifests).any(makes_pods);
        let is_due = |manifest: &&mut Manifest| {
            manifest.standing == Standing::Checked
                && !manifest.has_error()
                && !manifest.passed_dry_run
                && manifest.kind() != "Pod"
                // Webhooks are never called for the objects that configure admission.
                && !manifest.api_version().starts_with("admissionregistration.k8s.io/")
        };
        let due = files.iter_mut().flat_map(|file| &mut file.manifests).filter(is_due).collect_vec();
        if due.is_empty() {
            return Ok(Vec::new());
        }
        let needs =
            vec![(Kind::MutatingWebhookConfiguration, None), (Kind::ValidatingWebhookConfiguration, None)];
        fetch(source, needs.clone())?;
        if webhooks::all(source.objects()).any(|(_, webhook)| webhook.required_service().is_some()) {
            fetch(source, vec![(Kind::Namespace, None)])?;
            let cluster = source.cluster();
            for manifest in due {
                let (name, Some(resource)) = self.resource_of(manifest, definitions) else { continue };
                let request = Request {
                    operation: if cluster.find(&name).is_some() { "UPDATE" } else { "CREATE" },
                    api_version: &name.api_version,
                    kind: &name.kind,
                    resource: &resource,
                    subresource: "",
                    namespace: &name.namespace,
                    name: &name.name,
                    labels: &labels_of(&manifest.root.to_json()),
                    old_labels: None,
                };
                if let Some(dead) = webhooks::dead(&cluster, &request) {
                    let blocker = words::dead_webhook(&dead);
                    let (cause, help) = blocker.message.split_once(BREAK.as_str()).unwrap_or_default();
                    let found =
                        manifest.report(Severity::Error, "metadata.name", Code::AdmissionDenied, cause);
                    found.help = Some(help.to_owned());
                    found.objects = blocker.objects;
                    found.refusal = Some(Box::new(Refused {
                        object: name,
                        rule: blocker.rule,
                        at: RefusedAt::Object,
                        checks: Vec::new(),
                    }));
                }
            }
        }
        // With pods, the same is said of them.
        Ok(if has_pods { Vec::new() } else { not_checked::unread(source.coverage(), needs) })
    }
}
