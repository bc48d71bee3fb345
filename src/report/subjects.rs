//! Remarks on what was asked for by name, and on Jobs that wait by design.

use itertools::Itertools;

use super::{Shell, document::Instruction, not_checked};
use crate::{
    analysis::explain::{self, Explanation, Scope, Subject},
    cluster::Cluster,
    findings::{Code, Finding},
    model::{Ref, Text},
    words::{self, typed_name},
};

pub fn subject_remarks(cluster: &Cluster, scope: &Scope, found: &Explanation) -> Vec<Finding> {
    let mut remarks = Vec::from_iter(suspended(cluster, scope));
    let next = found.pods.iter().map(|one| &*one.pod).filter(|pod| explain::is_next_run(pod)).collect_vec();
    remarks.extend(not_checked::webhooks(cluster, &next));
    remarks.extend(not_checked::admission(cluster, &next));
    remarks.extend(not_checked::policies(cluster, next.iter().copied()));

    let busy = scope.named_cron_jobs().filter(|cron_job| !explain::is_between_runs(cluster, cron_job));
    let busy = words::truncated_list(busy.map(|cron_job| typed_name(&cron_job.metadata.reference())), 3);
    if !busy.is_empty() {
        let message = format!("the next run of {busy}; this is about the one under way");
        remarks.push(Finding::not_checked(Code::NextRun, message));
    }
    let unread = scope.subjects.iter().filter(|subject| matches!(subject, Subject::Owner(_)));
    let unread = words::truncated_list(unread.map(|owner| typed_name(&owner.reference())), 3);
    if !unread.is_empty() {
        let message = format!("the spec and status of {unread}, which is known only by what it owns");
        remarks.push(Finding::not_checked(Code::UnreadOwner, message));
    }
    remarks
}

fn suspended(cluster: &Cluster, scope: &Scope) -> Option<Finding> {
    let jobs = explain::suspended_jobs(cluster, scope);
    let names = jobs.iter().map(|job| {
        let name = typed_name(&job.metadata.reference());
        let place = scope.namespace.is_none().then(|| format!(" in {}", job.metadata.namespace));
        let queue = job.queue().map(|queue| format!(" (queue {queue})"));
        format!("{name}{}{}", place.unwrap_or_default(), queue.unwrap_or_default())
    });
    let message = format!("no pod is created for {} while suspended", words::truncated_list(names, 2));
    let objects = jobs.iter().map(|job| job.metadata.reference());
    (!jobs.is_empty()).then(|| Finding::warning(Code::Suspended, message, objects))
}

/// The commands that show what was left out.
pub(super) fn the_rest(
    shell: &Shell,
    command: &str,
    scope: &Scope,
    node: Option<&Text>,
    worst: Option<&Ref>,
) -> Vec<Instruction> {
    let step = |text: &str, arguments: &[&str]| {
        let command = shell.placement(&[&[command][..], arguments].concat())?;
        Some(Instruction { text: text.into(), commands: vec![command] })
    };
    let one = worst.and_then(|worst| {
        step(
            "The worst one, with the commands that fix it:",
            &["-n", worst.namespace.as_str(), typed_name(worst).as_str()],
        )
    });
    let mut question = match &scope.namespace {
        Some(namespace) => vec!["-n".to_owned(), namespace.to_string()],
        None => vec!["-A".to_owned()],
    };
    question.extend(named(scope).unique());
    question.extend(scope.selector.iter().map(|selector| format!("--selector={selector}")));
    question.extend(node.map(|node| format!("--node={node}")));
    let all = step("Everything:", &question.iter().map(String::as_str).chain(["-o", "wide"]).collect_vec());
    one.into_iter().chain(all).collect()
}

pub(super) fn named(scope: &Scope) -> impl Iterator<Item = String> {
    scope.subjects.iter().map(|subject| typed_name(&subject.reference()))
}
