//! Why a pod that a controller wants does not run.

use std::{cell::OnceCell, sync::Arc};

use super::{
    BarredNodes, PartialOutage, Policy, ScaleUp, ScaleUpVerdict, Waiting, WaitingCause, kubelet,
    kueue::Decision, placing::binding_refusals,
};
use crate::{
    admission::Refusal,
    cluster::{Cluster, NodeSet},
    model::Pod,
    scheduler::{Group, Reason},
};

#[derive(Clone)]
pub struct Stuck {
    /// As admission leaves it.
    pub pod: Arc<Pod>,
    pub cause: StuckCause,
}

#[derive(Clone)]
pub enum StuckCause {
    Refused(Vec<Refusal>),
    /// With whether a node would come, once `ask` has been called.
    Unschedulable(BarredNodes, Option<Arc<ScaleUp>>),
    /// Kueue holds its Job, so that it is not created.
    Queued(Arc<Decision>),
    /// Its template has scheduling gates, which only their owner removes.
    Gated,
    /// No scheduler answers to its `schedulerName`.
    NoScheduler,
    /// It has a node, whose kubelet cannot start it.
    NotStarting(Box<Waiting>),
    /// It is not created until this pod is gone, which a dead node or a finalizer prevents.
    OldPodLingers(Arc<Pod>),
    /// The node controller leaves the old pod on its lost node, so the owner sees no need for a new one.
    NotEvicted(PartialOutage),
}

impl Stuck {
    /// For a pod that exists. None if it runs, or is about to.
    pub(super) fn of(cluster: &Cluster, pod: &Arc<Pod>, policy: &Policy) -> Option<Self> {
        Self::among_others(cluster, pod, policy, &OnceCell::new())
    }

    /// `of`, for many pods of one cluster, which then share `copy`.
    pub(super) fn among_others(
        cluster: &Cluster,
        pod: &Arc<Pod>,
        policy: &Policy,
        copy: &OnceCell<Arc<Cluster>>,
    ) -> Option<Self> {
        let cause = if !pod.is_pending() {
            return None;
        } else if pod.is_bound() {
            StuckCause::NotStarting(kubelet::obstacle(cluster, pod)?.into())
        } else if !pod.spec.scheduling_gates.is_empty() && !policy.assumes_gates_lifted {
            StuckCause::Gated
        } else if !cluster.has_scheduler(pod.spec.scheduler()) {
            StuckCause::NoScheduler
        } else {
            match binding_refusals(cluster, pod) {
                refusals if refusals.is_empty() => {
                    StuckCause::Unschedulable(BarredNodes::of(cluster, pod, copy), None)
                }
                refusals => StuckCause::Refused(refusals),
            }
        };
        Some(Self { pod: pod.clone(), cause })
    }

    pub fn is_unschedulable(&self) -> bool {
        matches!(self.cause, StuckCause::Unschedulable(..))
    }

    /// Every node, nearest to fitting first, if the pod fits none.
    pub fn groups(&self) -> Arc<[Group]> {
        if let StuckCause::Unschedulable(barred, _) = &self.cause { barred.groups() } else { Arc::default() }
    }

    /// Whether some node would take the pod but for its taints.
    pub fn is_only_tainted_out(&self) -> bool {
        self.groups()
            .iter()
            .any(|group| group.reasons.iter().all(|reason| matches!(reason, Reason::Taint(_))))
    }

    /// Whether the pod could run once other pods have ended.
    pub fn yields_to_fewer_pods(&self) -> bool {
        match &self.cause {
            StuckCause::Unschedulable(..) => {
                self.groups().iter().any(|group| group.reasons.iter().all(Reason::yields_to_fewer_pods))
            }
            StuckCause::Refused(refusals) => refusals.iter().all(|refusal| {
                matches!(refusal, Refusal::QuotaExceeded(exceeded) if exceeded.each <= exceeded.hard.milli())
            }),
            StuckCause::NotStarting(waiting) => matches!(waiting.cause, WaitingCause::Rejected(_)),
            StuckCause::NoScheduler => false,
            _ => true,
        }
    }

    /// The nodes that would take the pod if they were emptier.
    pub fn merely_full(&self) -> impl Iterator<Item = NodeSet> + use<> {
        let is_full =
            |reason: &Reason| matches!(reason, Reason::Insufficient(shortage) if !shortage.too_small);
        let groups = self.groups();
        let full = groups.iter().filter(|group| group.reasons.iter().all(is_full));
        Vec::from_iter(full.map(|group| group.nodes.clone())).into_iter()
    }

    /// Records whether a node would come, if the pod fits none.
    pub fn ask(&mut self, autoscalers: impl FnOnce(&Pod) -> Arc<ScaleUp>) {
        if let StuckCause::Unschedulable(_, scale_up) = &mut self.cause {
            *scale_up = Some(autoscalers(&self.pod));
        }
    }

    /// Whether the autoscalers were asked, and it is unknown whether a node would come.
    pub fn is_scale_up_unknown(&self) -> bool {
        self.scale_up().is_some_and(|answer| answer.verdict() == ScaleUpVerdict::Unknown)
    }

    pub fn scale_up(&self) -> Option<&ScaleUp> {
        if let StuckCause::Unschedulable(_, scale_up) = &self.cause { scale_up.as_deref() } else { None }
    }
}
