//! A candidate fix as the filters see it: the cluster and one pod, before any rollout is played.

use std::sync::Arc;

use super::{Action, FixStep, candidate::CandidateFix};
use crate::{
    admission::Refusal,
    cluster::Cluster,
    model::{Object, Pod, Ref},
    simulation::{AppliedWorkload, Policy, Stuck, StuckCause},
    workloads::NewPod,
};

/// Pods that are kept from running by one cause.
pub struct BlockedPods {
    /// Never empty. The first stands for the others.
    pub pods: Vec<Arc<Pod>>,
    /// Above zero, this many copies of the one pod have yet to pass admission.
    pub uncreated: usize,
    pub lacks_scheduler: bool,
}

impl BlockedPods {
    /// None where neither admission nor the scheduler is in the way.
    pub(super) fn of(Stuck { pod, cause }: &Stuck, missing: usize) -> Option<Self> {
        let uncreated = match cause {
            StuckCause::Refused(_) => missing,
            StuckCause::Unschedulable(..) | StuckCause::NoScheduler => 0,
            _ => return None,
        };
        Some(Self {
            pods: vec![pod.clone()],
            uncreated,
            lacks_scheduler: matches!(cause, StuckCause::NoScheduler),
        })
    }

    /// What a person edits to change these pods. A CronJob's Job counts, since it is that Job that has to run.
    pub(super) fn subject(&self, cluster: &Cluster) -> Ref {
        let pod = &self.pods[0].metadata;
        let top = Some(cluster.owner_or_self(pod))
            .filter(|top| top.behaviour().rolls_replica_sets() && cluster.workload(top).is_some());
        top.or(pod.controller_ref()).unwrap_or_else(|| pod.reference())
    }

    /// No step is taken yet.
    pub(super) fn start(&self, cluster: &Cluster) -> CandidateFix {
        let mut start = CandidateFix::new(cluster);
        if self.uncreated > 0 && self.pods[0].metadata.controller().is_none() {
            start.workloads.extend(AppliedWorkload::unchanged(cluster, &Object::Pod(self.pods[0].clone())));
        } else if self.uncreated > 0 {
            start.applied(&self.subject(cluster));
        }
        start
    }
}

pub(super) struct Draft<'a> {
    pub blocked: &'a BlockedPods,
    pub fix: CandidateFix,
    /// The cluster in which the scheduler meets the pod.
    pub cluster: Cluster,
    pub pod: Pod,
    pub refusals: Vec<Refusal>,
}

impl<'a> Draft<'a> {
    pub fn new(blocked: &'a BlockedPods, fix: CandidateFix) -> Self {
        let (first, subject) = (&blocked.pods[0], blocked.subject(&fix.cluster));
        let mut simulation = fix.simulation(Policy::default());
        let existing = simulation.pod(&first.metadata.reference()).cloned();
        let applied = fix.workloads.iter().find(|applied| applied.name() == subject);
        let new = match (applied, &existing) {
            (Some(applied), existing) if applied.is_changed || existing.is_none() => {
                Some(simulation.next_pod(&subject, Some(first)))
            }
            (None, None) => Some(NewPod { owner: None, pod: Pod::clone(first) }),
            _ => None,
        };
        let (pod, mut refusals) = match new {
            Some(new) => {
                existing.iter().for_each(|old| simulation.remove(old));
                // Whether quota lets a rollout through shows only when it is played.
                simulation.preview(new, blocked.uncreated)
            }
            None => (Pod::clone(existing.as_ref().unwrap_or(first)), Vec::new()),
        };
        if applied.is_some() {
            refusals.extend_from_slice(simulation.child_refusals(&subject));
        }
        Self { blocked, fix, cluster: simulation.cluster, pod, refusals }
    }

    /// The draft after one more action; none if it cannot be taken.
    pub fn with(&self, action: Action) -> Option<Self> {
        let step = FixStep { subject: self.blocked.subject(&self.fix.cluster), action };
        Some(Self::new(self.blocked, self.fix.with_all(&[step])?))
    }

    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.fix.steps.iter().map(|step| &step.action)
    }
}
