//! What policies and webhooks share: saying that their configuration is unread, and reporting their answers.

use crate::{
    analysis::unknowns,
    cluster::Cluster,
    escape::BREAK,
    findings::{Bearing, Code, Finding},
    manifest::{Manifest, Refused, Severity, Standing},
    model::Kind,
    words::Blocker,
};

pub(super) fn kind_of(manifest: &Manifest) -> Option<Kind> {
    Kind::of(manifest.api_version(), manifest.kind())
}

pub fn typed_name(manifest: &Manifest) -> String {
    format!("{}/{}", manifest.kind().to_lowercase(), manifest.name_or_prefix())
}

/// Whether the cluster has a say on it.
pub fn is_submitted(manifest: &Manifest) -> bool {
    !matches!(manifest.standing, Standing::Skipped | Standing::Rejected)
        && !manifest.api_version().is_empty()
        && !manifest.kind().is_empty()
}

/// Which of `kinds` could not be read, unless the input has pods to place: placement then says the same.
pub(super) fn unread_configuration<'a>(
    cluster: &Cluster,
    kinds: &[Kind],
    mut input: impl Iterator<Item = &'a Manifest>,
) -> Vec<Finding> {
    if input.any(|manifest| manifest.makes_pods() && !manifest.has_error()) {
        return Vec::new();
    }
    unknowns::unread(&cluster.coverage, kinds.iter().map(|kind| ((*kind, None), Bearing::Caveat)))
}

/// An error if there is a `refusal`, and else a warning. The blocker's first line is the message, and the rest is help.
pub(super) fn report_blocker(
    manifest: &mut Manifest,
    path: &str,
    blocker: &Blocker,
    refusal: Option<Refused>,
) {
    let (severity, code) = match refusal {
        Some(_) => (Severity::Error, Code::AdmissionDenied),
        None => (Severity::Warning, Code::AdmissionWarning),
    };
    let (message, help) = blocker.message.split_once(BREAK.as_str()).unwrap_or((&blocker.message, ""));
    let found = manifest.report(severity, path, code, message);
    found.help = (!help.is_empty()).then(|| help.to_owned());
    found.objects = blocker.objects.clone();
    found.refusal = refusal.map(Box::new);
}
