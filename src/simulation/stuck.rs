//! Why a pod that a controller wants does not run.

use std::sync::Arc;

use super::{Policy, Waiting, kubelet, placing::binding_refusals};
use crate::{
    admission::Refusal,
    cluster::Cluster,
    model::Pod,
    scheduler::{Filtered, Group},
};

#[derive(Clone, Debug)]
pub struct Stuck {
    /// As admission leaves it.
    pub pod: Arc<Pod>,
    pub cause: StuckCause,
}

#[derive(Clone, Debug)]
pub enum StuckCause {
    Refused(Vec<Refusal>),
    /// Every node, nearest to fitting first.
    Unschedulable(Vec<Group>),
    /// Its template has scheduling gates, which only their owner removes.
    Gated,
    /// It has a node, whose kubelet cannot start it.
    NotStarting(Box<Waiting>),
    /// It is not created until this pod is gone, which a dead node or a finalizer prevents.
    OldPodLingers(Arc<Pod>),
}

impl Stuck {
    /// For a pod that exists. None if it runs, or is about to.
    pub(super) fn of(cluster: &Cluster, pod: &Arc<Pod>, policy: &Policy) -> Option<Self> {
        let cause = if !pod.is_pending() {
            return None;
        } else if pod.is_bound() {
            StuckCause::NotStarting(kubelet::obstacle(cluster, pod)?.into())
        } else if !pod.spec.scheduling_gates.is_empty() && !policy.is_patient {
            StuckCause::Gated
        } else {
            match binding_refusals(cluster, pod) {
                refusals if refusals.is_empty() => {
                    StuckCause::Unschedulable(Filtered::run(cluster, pod).groups())
                }
                refusals => StuckCause::Refused(refusals),
            }
        };
        Some(Self { pod: pod.clone(), cause })
    }

    pub fn is_unschedulable(&self) -> bool {
        matches!(self.cause, StuckCause::Unschedulable(_))
    }
}
