//! The ReplicaSet or Job that a controller has to create before there can be any pod.

use crate::{
    cluster::Cluster,
    model::{Kind, Meta, Object, Workload},
};

/// What `workload` creates once it is applied, as far as a quota reads it. `is_changed` is about its template.
pub fn next_child(cluster: &Cluster, workload: &Workload, is_changed: bool) -> Option<Object> {
    let (name, namespace) = (workload.metadata.reference(), workload.metadata.namespace.clone());
    let kind = workload.behaviour().child?;
    let is_due = match kind {
        Kind::ReplicaSet if !workload.spec.paused => cluster.workload(&name).is_none_or(|live| {
            live.replica_set_failure().is_some() || (is_changed && !is_rollback(cluster, live, workload))
        }),
        // A Job that still runs may leave, or push an older one out of the history, before the next is due.
        Kind::Job if !workload.spec.suspend => {
            let mut jobs = cluster.jobs.within(&namespace);
            !jobs.any(|job| job.metadata.controller_ref().as_ref() == Some(&name) && !job.has_ended())
        }
        _ => false,
    };
    if !is_due {
        return None;
    }
    Workload { metadata: Meta { kind, namespace, ..Meta::default() }, ..Workload::default() }.to_object()
}

/// Whether an old ReplicaSet has the template, and so is used again.
fn is_rollback(cluster: &Cluster, live: &Workload, applied: &Workload) -> bool {
    let wanted = applied.template_digest();
    wanted != live.template_digest()
        && cluster.replica_sets_of(live).any(|set| set.template_digest() == wanted)
}
