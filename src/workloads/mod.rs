//! The controllers, one per workload kind. Each reads the cluster and says what it would do; none changes it.

mod child;
mod daemon_front;
mod daemon_set;
mod deployment;
mod injected;
mod job;
mod new_pod;
mod replica_set;
mod replicas;
mod rollout;
mod stateful_set;

use std::sync::Arc;

pub use child::next_child;
pub use daemon_front::DaemonFront;
pub use daemon_set::{daemon_nodes, unpinned_pod};
pub use job::fails_job;
pub use new_pod::{PodSlot, ephemeral_claims, next_pod, sample, stateful_claims, with_default_class};
pub use replica_set::Ties;
pub use replicas::ReplicasFrom;
pub use stateful_set::first_updated;

use crate::{
    admission,
    cluster::Cluster,
    model::{ComesBack, Kind, Meta, Pod, Ref, Updates, Workload},
};

pub trait Controller: Sync {
    fn desired_pods(&self, _cluster: &Cluster, workload: &Workload) -> usize {
        workload.replicas()
    }

    /// The slots that have no pod, in the order in which they are filled. There may be no end to them.
    fn free_slots(&self, _cluster: &Cluster, _workload: &Workload) -> Slots {
        Box::new(std::iter::repeat(PodSlot::Generated))
    }

    /// The pod that has to be ready before this slot is filled.
    fn awaited_pod(&self, _cluster: &Cluster, _workload: &Workload, _slot: &PodSlot) -> Option<Ref> {
        None
    }

    /// Whether it creates a pod in place of `old`, which is still in the cluster, once that has ended.
    fn replaces(&self, cluster: &Cluster, workload: &Workload, old: &Pod) -> bool;

    /// Whether its rollout has yet to replace this pod.
    fn is_outdated(&self, _cluster: &Cluster, _workload: &Workload, _pod: &Pod) -> bool {
        false
    }

    /// One pass of the controller.
    fn reconcile(&self, cluster: &Cluster, workload: &Arc<Workload>, ties: Ties) -> Operations;
}

pub type Slots = Box<dyn Iterator<Item = PodSlot>>;

/// What a controller does next. It deletes only in a pass in which it could create nothing.
#[derive(Default)]
pub struct Operations {
    pub create: Option<Slots>,
    pub delete: Vec<Arc<Pod>>,
    /// It has more to do once this pod is ready, or gone.
    pub waits_for: Option<Arc<Pod>>,
}

impl Operations {
    fn deleting(delete: Vec<Arc<Pod>>) -> Self {
        Self { delete, ..Self::default() }
    }
}

/// A bare pod, as a workload of kind `Pod`, is kept like the one replica of a ReplicaSet.
pub fn controller(workload: &Workload) -> &'static dyn Controller {
    match workload.kind() {
        Kind::Deployment => &deployment::Deployment,
        Kind::StatefulSet => &stateful_set::StatefulSet,
        Kind::DaemonSet => &daemon_set::DaemonSet,
        Kind::Job => &job::Job,
        Kind::Rollout => &rollout::Rollout,
        _ => &replica_set::ReplicaSet,
    }
}

/// Whether a changed template makes the controller replace its pods.
pub fn rolls(workload: &Workload) -> bool {
    match workload.behaviour().updates {
        Updates::ThroughReplicaSets => !workload.spec.paused,
        Updates::PodByPod => workload.rolling_bounds(1).is_some(),
        Updates::Never | Updates::ByRecreation => false,
    }
}

/// A workload's pods that have not finished. Terminating ones are among them.
pub fn pods(cluster: &Cluster, workload: &Arc<Workload>) -> Vec<Arc<Pod>> {
    let Meta { kind, namespace, name, .. } = &workload.metadata;
    let bare = if *kind == Kind::Pod { cluster.pods.get(namespace, name) } else { None };
    cluster.pods_of(workload).chain(bare).filter(|pod| !pod.is_finished()).cloned().collect()
}

/// What owns a workload's new pods: a Deployment's newest ReplicaSet, or else the workload itself.
pub fn pod_owner<'a>(cluster: &'a Cluster, workload: &'a Arc<Workload>) -> &'a Arc<Workload> {
    let owner = match workload.behaviour().rolls_replica_sets() {
        true => cluster.current_replica_set(workload),
        false => cluster.pod_owners(workload).pop(),
    };
    owner.unwrap_or(workload)
}

/// A pod as its controller sends it to the API server.
#[derive(Clone)]
pub struct NewPod {
    /// None where the owner's kind is not modelled or was not read, so that a copy of the old pod stands in.
    pub owner: Option<Arc<Workload>>,
    pub pod: Pod,
}

pub enum Replacement {
    /// It has the old pod's name, so that the two are reported as one.
    Wanted(Box<NewPod>),
    NotWanted,
    /// It has no owner, or one that never creates a pod twice.
    NoOwner,
}

/// What the owner of `old`, which must still be in the cluster, does once it has ended.
pub fn replacement(cluster: &Cluster, old: &Pod) -> Replacement {
    let reference = old.metadata.controller_ref();
    let owner = reference.as_ref().and_then(|reference| cluster.workload(reference)).cloned();
    if owner.is_none() && reference.is_none_or(|reference| cluster.is_gone(&reference)) {
        return if old.is_active() { Replacement::NoOwner } else { Replacement::NotWanted };
    }
    let pod = match &owner {
        Some(owner)
            if !owner.metadata.is_terminating() && controller(owner).replaces(cluster, owner, old) =>
        {
            next_pod(cluster, owner, &PodSlot::of(owner, old))
        }
        None if old.is_active() => match old.comes_back() {
            Some(ComesBack::WithItsNode) => return Replacement::NotWanted,
            Some(ComesBack::Never) => return Replacement::NoOwner,
            _ if admission::stays_stopped(cluster, old) => return Replacement::NoOwner,
            _ => copy_of(cluster, old),
        },
        _ => return Replacement::NotWanted,
    };
    Replacement::Wanted(NewPod { owner, pod }.into())
}

/// The pod as its owner presumably sent it, before admission and binding added to it.
pub fn copy_of(cluster: &Cluster, old: &Pod) -> Pod {
    let mut copy = old.unscheduled();
    admission::forget_class_values(cluster, copy.spec_mut());
    cluster.share_spec(&mut copy);
    cluster.pod_topology_labels().iter().for_each(|key| copy.metadata.labels.remove(key));
    copy
}

/// Whether a pod's owner creates no replacement until the kubelet has confirmed the pod's end.
pub fn awaits_termination(cluster: &Cluster, pod: &Pod) -> bool {
    pod.comes_back() == Some(ComesBack::SameName)
        || cluster.controller_of(&pod.metadata).is_some_and(|owner| {
            owner.spec.pod_replacement_policy == "Failed" || owner.spec.pod_failure_policy.is_some()
        })
}
