//! Diagnostics for a workload that Kueue holds, cuts down, or admits at the cost of others.

use itertools::Itertools;

use crate::{
    analysis::rollout::WorkloadResult,
    escape::BREAK,
    findings::Code,
    manifest::{Detail, Diagnostic, Manifest, Severity},
    model::{QUEUE_NAME, QUEUE_PRIORITY_CLASS, annotation},
    simulation::kueue::{Cause, Decision, min_parallelism},
    words::{self, Blocker},
};

/// Where the manifest has the Job.
fn job_path(outcome: &WorkloadResult) -> &'static str {
    if outcome.applied.workload.behaviour().runs_on_schedule() { "spec.jobTemplate." } else { "" }
}

/// The path of one of the labels that Kueue reads, or of the name if the manifest lacks it.
fn label_path(outcome: &WorkloadResult, manifest: &Manifest, key: &str) -> String {
    Some(format!("{}metadata.labels[{key}]", job_path(outcome)))
        .filter(|path| manifest.at().path(path).is_set())
        .unwrap_or("metadata.name".into())
}

/// `in_template` turns a pod's field into a path in the manifest.
pub(super) fn held(
    outcome: &WorkloadResult,
    decision: &Decision,
    manifest: &Manifest,
    in_template: impl Fn(&str) -> String,
) -> Diagnostic {
    let (severity, code) = match decision.is_never() {
        true => (Severity::Error, Code::QueueNever),
        false => (Severity::Warning, Code::QueueWaits),
    };
    let blockers = words::kueue::blockers(&outcome.before, decision);
    let fields = blockers.iter().filter_map(|blocker| blocker.path.as_deref()).map(in_template);
    let is_about_class = matches!(decision.causes.first(), Some(Cause::NoPriorityClass(_)));
    let label = label_path(outcome, manifest, if is_about_class { QUEUE_PRIORITY_CLASS } else { QUEUE_NAME });
    let path = fields.into_iter().find(|path| manifest.at().path(path).is_set()).unwrap_or(label);
    let mut diagnostic = manifest.finding(severity, &path, code, words::kueue::forecast(decision));
    diagnostic.pods = Some(outcome.replicas);
    diagnostic.objects = blockers.iter().flat_map(|blocker| blocker.objects.clone()).collect();
    diagnostic.detail = Some(Detail::of(blockers.iter().map(Blocker::text).join(BREAK.as_str())));
    diagnostic
}

pub(super) fn remarks(outcome: &WorkloadResult, decision: &Decision, manifest: &Manifest) -> Vec<Diagnostic> {
    let warning = |key, code, message: String, pods| Diagnostic {
        pods: Some(pods),
        ..manifest.finding(Severity::Warning, &label_path(outcome, manifest, key), code, message)
    };
    let preempts = (!decision.victims.is_empty()).then(|| {
        let message = format!("Kueue admits it only by evicting {}", words::kueue::victims(decision));
        warning(
            QUEUE_PRIORITY_CLASS,
            Code::Preempts,
            message,
            decision.victims.iter().map(|own| own.pods()).sum(),
        )
    });
    let (wanted, admitted) = (decision.workload.pods(), decision.admission.as_ref().map(|own| own.pods()));
    let in_part = admitted.filter(|admitted| *admitted < wanted).map(|admitted| {
        let message = format!(
            "Kueue has quota for only {admitted} of its {wanted} pods, and lowers its parallelism to that"
        );
        warning(QUEUE_NAME, Code::QueueWaits, message, wanted - admitted)
    });
    preempts.into_iter().chain(in_part).chain(bad_minimum(outcome, wanted, manifest)).collect()
}

fn bad_minimum(outcome: &WorkloadResult, pods: usize, manifest: &Manifest) -> Option<Diagnostic> {
    let job = &outcome.applied.workload;
    // The webhook checks this only as a Job is created.
    let is_created =
        job.behaviour().runs_on_schedule() || outcome.before.workload(&outcome.applied.name()).is_none();
    min_parallelism(job, pods).filter(|_| is_created)?.err()?;
    let path = format!("{}metadata.annotations[{}]", job_path(outcome), annotation::MIN_PARALLELISM);
    let message = format!(
        "Kueue refuses the Job unless its minimum is at least 1, and below its {}",
        words::count(pods, "pod")
    );
    Some(manifest.finding(Severity::Error, &path, Code::InvalidValue, message))
}
