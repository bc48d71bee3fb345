//! What Kueue's decisions rest on, and was not read or is not modelled.

use itertools::Itertools;

use super::about;
use crate::{
    cluster::{Cluster, KindCoverage, UnreadReason, kueue_namespace},
    findings::{Code, Finding},
    model::{KUEUE_CONFIG, Kind, Pod, Ref, Text},
    simulation::kueue::{Decision, QueueVerdict},
    sorting::Ordered,
    words::{self, truncated_list, typed_name},
};

/// Each decision comes with the workload that it is about.
pub fn of_queues(cluster: &Cluster, decisions: &[(Ref, &Decision)]) -> Vec<Finding> {
    let unknown = decisions.iter().filter(|(_, decision)| !decision.doubts.is_empty());
    let by_doubts = unknown.map(|(owner, decision)| (&decision.doubts, owner)).into_group_map();
    let messages = by_doubts.into_iter().map(|(doubts, owners)| {
        let names = truncated_list(owners.into_iter().map(typed_name), 2);
        format!("whether Kueue admits {names}: {}", words::kueue::doubts(cluster, doubts))
    });
    let mut entries =
        messages.ordered().map(|message| Finding::not_checked(Code::Kueue, message)).collect_vec();
    let is_decided = decisions.iter().any(|(_, decision)| decision.verdict != QueueVerdict::Unknown);
    if is_decided && cluster.kueue_settings().is_none() {
        let home = kueue_namespace(cluster);
        let message = format!(
            "Kueue's settings, since ConfigMap {home}/{KUEUE_CONFIG} was not read; its defaults were assumed"
        );
        entries.push(Finding::not_checked(Code::Kueue, message));
    }
    entries
}

/// Whether the server serves one of Kueue's kinds, and refused to list it in a namespace or in all.
fn is_withheld(cluster: &Cluster, kind: Kind, namespace: Option<&Text>) -> bool {
    matches!(cluster.coverage.reach(kind), KindCoverage::Only { gap: UnreadReason::Forbidden, .. })
        && namespace.is_none_or(|own| !cluster.coverage.knows(kind, own))
}

/// For the namespaces of workloads that name no queue.
pub fn of_default_queues<'a>(cluster: &Cluster, homes: impl Iterator<Item = &'a Text>) -> Option<Finding> {
    let unread = homes.unique().filter(|home| is_withheld(cluster, Kind::LocalQueue, Some(home)));
    about(Code::Kueue, truncated_list(unread, 3), |names| {
        format!(
            "whether Kueue has a default queue in namespace {names}: no permission to list {}",
            Kind::LocalQueue.resource()
        )
    })
}

/// Only its Workload shows that Kueue holds a JobSet or a Ray job.
pub fn of_unread_workloads(cluster: &Cluster, namespace: Option<&Text>) -> Option<Finding> {
    let message = format!("what Kueue holds: no permission to list {}", Kind::KueueWorkload.resource());
    is_withheld(cluster, Kind::KueueWorkload, namespace).then(|| Finding::not_checked(Code::Kueue, message))
}

/// A pod that Kueue admitted by itself gives its quota back as it ends, and its replacement has to queue.
pub(super) fn of_replacements(cluster: &Cluster, pods: &[&Pod]) -> Option<Finding> {
    let owners =
        pods.iter().filter(|pod| pod.is_admitted_alone()).map(|pod| cluster.owner_or_self(&pod.metadata));
    about(Code::Kueue, truncated_list(owners.unique().map(|owner| typed_name(&owner)), 3), |names| {
        format!("whether Kueue admits the new pods of {names}, which queue for quota like any other")
    })
}
