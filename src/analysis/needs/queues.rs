//! The kinds that Kueue's decisions rest on. Most of them are read only where it holds something at issue.

use itertools::Itertools;

use super::Need;
use crate::{
    analysis::explain::{self, Scope},
    cluster::{Cluster, has_kueue},
    model::{Kind, Object},
    simulation::{as_workload, kueue},
};

/// The Workloads of every namespace count, since a cohort spans them, and each is read with its own LimitRanges.
fn to_decide() -> impl Iterator<Item = Need> {
    let others = [Kind::Namespace, Kind::LimitRange, Kind::RuntimeClass, Kind::PriorityClass];
    Kind::KUEUE.into_iter().chain(others).map(|kind| (kind, None))
}

pub fn to_explain(cluster: &Cluster, scope: &Scope) -> Vec<Need> {
    let mut needs = vec![(Kind::KueueWorkload, scope.namespace.clone())];
    let has_flavors = || scope.pods(cluster).iter().any(|pod| cluster.kueue_workload_above(pod).is_some());
    if explain::has_queued(cluster, scope) || (!cluster.kueue_workloads.is_empty() && has_flavors()) {
        needs.extend(to_decide().chain(scope.namespace.clone().map(|own| (Kind::LocalQueue, Some(own)))));
    }
    needs
}

/// For an input with these workloads and bare pods.
pub fn to_submit(cluster: &Cluster, objects: &[Object], changes_queues: bool) -> Vec<Need> {
    let workloads = objects.iter().filter_map(as_workload).collect_vec();
    let homes = workloads.iter().map(|workload| workload.metadata.namespace.clone()).unique().collect_vec();
    let in_namespaces = |kind| homes.iter().map(move |home| (kind, Some(home.clone())));
    let mut needs = in_namespaces(Kind::LocalQueue).collect_vec();
    if homes.is_empty() {
        return needs;
    }
    // With the flavors come Kueue's settings, which say what else it manages.
    needs.extend(has_kueue(cluster).then_some((Kind::ResourceFlavor, None)));
    if changes_queues || workloads.iter().any(|workload| kueue::is_queued(cluster, workload)) {
        needs.extend(to_decide().chain(in_namespaces(Kind::KueueWorkload)));
    }
    needs
}
