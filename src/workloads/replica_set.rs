//! Keeps a number of interchangeable pods.

use std::{cmp::Reverse, sync::Arc};

use itertools::Itertools;

use super::{Controller, Operations, pods};
use crate::{
    cluster::Cluster,
    model::{Pod, Workload, annotation},
    sorting::OrderSlice,
};

pub struct ReplicaSet;

/// Which way to settle a ranking that the ReplicaSet controller leaves to chance.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Ties {
    #[default]
    LastName,
    FirstName,
}

impl Controller for ReplicaSet {
    fn replaces(&self, cluster: &Cluster, set: &Workload, old: &Pod) -> bool {
        let siblings = cluster.pod_index.owned_by(&set.metadata.reference()).iter();
        old.is_active() && siblings.filter(|pod| pod.is_active()).count() <= set.replicas()
    }

    fn reconcile(&self, cluster: &Cluster, set: &Arc<Workload>, ties: Ties) -> Operations {
        scale(self, cluster, set, ties)
    }
}

/// Creates or deletes pods until there are as many as the controller wants.
pub(super) fn scale(
    controller: &dyn Controller,
    cluster: &Cluster,
    set: &Arc<Workload>,
    ties: Ties,
) -> Operations {
    let active = pods(cluster, set).into_iter().filter(|pod| pod.is_active()).collect_vec();
    let desired = controller.desired_pods(cluster, set);
    match desired.checked_sub(active.len()) {
        Some(missing) => Operations {
            create: Some(Box::new(controller.free_slots(cluster, set).take(missing))),
            ..Operations::default()
        },
        None => Operations::deleting(keep_first(cluster, active, &[], ties).split_off(desired)),
    }
}

/// Sorts pods so that the first to be deleted comes last. `siblings` are those of the Deployment's other sets.
pub(super) fn keep_first(
    cluster: &Cluster,
    mut pods: Vec<Arc<Pod>>,
    siblings: &[Arc<Pod>],
    ties: Ties,
) -> Vec<Arc<Pod>> {
    let on_node = pods.iter().chain(siblings).map(|pod| pod.node.clone()).counts();
    pods.order_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
    if ties == Ties::FirstName {
        pods.reverse();
    }
    pods.order_by_cached_key(|pod| {
        let cost = pod.metadata.annotations.get(annotation::DELETION_COST);
        let cost: i32 = cost.and_then(|cost| cost.parse().ok()).unwrap_or(0);
        // Ages are compared by their order of magnitude only.
        let age = pod.metadata.creation_timestamp.and_then(|at| cluster.seconds_since(at).checked_ilog2());
        (!pod.is_bound(), pod.is_pending(), !pod.is_ready(), Reverse(cost), on_node[&pod.node], Reverse(age))
    });
    pods
}
