//! The ReplicaSet or Job that a controller has to create before there can be any pod.

use crate::{
    cluster::Cluster,
    model::{Condition, Kind, Meta, Object, Workload, annotation},
};

/// What `workload` creates once it is applied, as far as a quota reads it. `is_changed` is about its template.
pub fn next_child(cluster: &Cluster, workload: &Workload, is_changed: bool) -> Option<Object> {
    let (name, namespace) = (workload.metadata.reference(), workload.metadata.namespace.clone());
    let kind = match workload.kind() {
        Kind::Deployment if !workload.spec.paused => {
            let is_due = cluster.workload(&name).is_none_or(|live| {
                live.replica_set_failure().is_some() || (is_changed && !is_rollback(cluster, live, workload))
            });
            is_due.then_some(Kind::ReplicaSet)?
        }
        // A Job that still runs may leave, or push an older one out of the history, before the next is due.
        Kind::CronJob if !workload.spec.suspend => {
            let mut jobs = cluster.jobs.within(&namespace);
            let runs =
                jobs.any(|job| job.metadata.controller_ref().as_ref() == Some(&name) && !has_ended(job));
            (!runs).then_some(Kind::Job)?
        }
        _ => return None,
    };
    Workload { metadata: Meta { kind, namespace, ..Meta::default() }, ..Workload::default() }.to_object()
}

/// Whether an old ReplicaSet has the template, and so is used again.
fn is_rollback(cluster: &Cluster, live: &Workload, applied: &Workload) -> bool {
    let digest =
        |workload: &Workload| workload.metadata.annotations.get(annotation::TEMPLATE_DIGEST).cloned();
    let wanted = digest(applied);
    wanted != digest(live) && cluster.replica_sets_of(live).any(|set| digest(set) == wanted)
}

fn has_ended(job: &Workload) -> bool {
    ["Complete", "Failed"].iter().any(|end| Condition::holds(&job.status.conditions, end))
}
