//! What policies and webhooks share: reading their configuration, and reporting their answers.

use itertools::Itertools;

use crate::{
    commands::fetch,
    error::Result,
    escape::BREAK,
    findings::{Code, Finding},
    manifest::{Manifest, Refused, Severity},
    model::Kind,
    report::not_checked,
    source::Source,
    words::Blocker,
};

pub(super) fn kind_of(manifest: &Manifest) -> Option<Kind> {
    Kind::of(manifest.api_version(), manifest.kind())
}

pub(super) fn makes_pods(manifest: &Manifest) -> bool {
    kind_of(manifest).is_some_and(|kind| kind == Kind::Pod || Kind::WORKLOADS.contains(&kind))
}

/// Returns which of `kinds` could not be read, unless the input has pods to place: placement then says the same.
pub(super) fn read_configuration<'a>(
    source: &mut Source,
    kinds: &[Kind],
    mut input: impl Iterator<Item = &'a Manifest>,
) -> Result<Vec<Finding>> {
    let needs = kinds.iter().map(|kind| (*kind, None)).collect_vec();
    fetch(source, needs.clone())?;
    let is_placed = input.any(|manifest| makes_pods(manifest) && !manifest.has_error());
    Ok(if is_placed { Vec::new() } else { not_checked::unread(source.coverage(), needs) })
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
