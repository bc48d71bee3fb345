//! Carries out Kueue's decision in a simulation, before the workload's controller creates any pod.

use std::sync::Arc;

use itertools::Itertools;

use super::{Decision, QueueVerdict, Queues, line::Rank, submission, submit::Submission};
use crate::{
    cluster::Cluster,
    model::{Condition, Kind, KueueWorkload, KueueWorkloadStatus, Object, QueueAdmission, Ref, Workload},
    simulation::{AppliedWorkload, QueuePolicy, Simulation},
};

/// The workload as Kueue starts it: the flavors' labels join its `nodeSelector`, and their tolerations its own.
pub fn with_flavors(cluster: &Cluster, workload: &Workload, admission: &QueueAdmission) -> Arc<Workload> {
    let mut started = workload.clone();
    let spec = Arc::make_mut(&mut started.template_mut().spec);
    for flavor in admission.flavors().filter_map(|name| cluster.flavors.named(name)) {
        spec.node_selector.fill_from(&flavor.spec.node_labels);
        let new = flavor.spec.tolerations.iter().filter(|toleration| !spec.tolerations.contains(toleration));
        spec.tolerations.extend(new.cloned().collect_vec());
    }
    started.into()
}

/// The cluster once Kueue has admitted the waiting Workloads that a change to its queues lets in.
/// Those that come after the Workload of `until` are left waiting.
pub fn admit_waiting(cluster: &Cluster, until: Option<&Ref>) -> Cluster {
    let mut simulation = Simulation::new(cluster);
    let end = until.and_then(|owner| cluster.kueue_workload_of(owner)).map(|workload| Rank::of(workload));
    let waiting = Queues::of(cluster).waiting();
    let mut waiting =
        waiting.into_iter().take_while(|workload| end.as_ref().is_none_or(|end| Rank::of(workload) < *end));
    loop {
        let next = {
            let queues = Queues::of(&simulation.cluster);
            waiting
                .by_ref()
                .map(|workload| queues.decide(workload.into()))
                .find(|decision| decision.admission.is_some())
        };
        let Some(decision) = next else { break };
        simulation.record(&decision);
        let job = cluster.find(&decision.workload.owner()).filter(|_| !decision.holds());
        job.and_then(|job| AppliedWorkload::unchanged(cluster, &job)).inspect(|job| simulation.apply(job));
    }
    simulation.settle();
    simulation.cluster
}

impl Simulation {
    /// Kueue's decision on a workload that it manages, and the workload as its controller then sees it.
    pub(in crate::simulation) fn submit(
        &mut self,
        applied: &AppliedWorkload,
    ) -> Option<(Decision, AppliedWorkload)> {
        if self.policy.queues == QueuePolicy::Bypassed {
            return None;
        }
        let (mut started, live) = (applied.clone(), self.cluster.workload(&applied.name()).cloned());
        if let Some(job) =
            live.as_ref().filter(|job| job.behaviour().runs_to_completion() && job.spec.suspend)
        {
            started.replicas =
                Workload { spec: applied.workload.spec.clone(), ..Workload::clone(job) }.pods_once_resumed();
        }
        let mut submission = submission(&self.cluster, &applied.workload, started.replicas)
            .filter(|_| started.replicas > 0)?;
        if let Some(known) = self.cluster.kueue_workload_of(&applied.name()).cloned() {
            if keeps_workload(&known, &submission, applied, live.as_deref()) {
                // The template of a Job that runs differs from its manifest by what Kueue has added.
                started.is_changed &= known.is_held();
                submission.workload = known;
            } else {
                self.cluster.delete(&known.metadata.reference());
            }
        }
        let is_running = submission.workload.reservation().is_some() && !submission.workload.is_held();
        let mut decision = Queues::of(&self.cluster).decide(submission);
        if is_running {
            (decision.verdict, decision.causes, decision.doubts) =
                (QueueVerdict::Admitted, Vec::new(), Vec::new());
        } else if self.policy.queues == QueuePolicy::WaitsAreOver && decision.verdict == QueueVerdict::Waits {
            decision.admission = decision.admission.or(decision.if_idle.clone());
            decision.verdict = QueueVerdict::Admitted;
        }
        self.record(&decision);
        if let Some(admission) =
            decision.admission.as_ref().or(decision.if_idle.as_ref()).filter(|_| !decision.holds())
        {
            started.workload = with_flavors(&self.cluster, &applied.workload, admission);
            if applied.workload.behaviour().runs_once {
                started.replicas = started.replicas.min(admission.pods());
            }
            // Kueue adds the flavors to a gated pod, which comes to the same as a new pod that has them.
            started.is_changed |= applied.workload.kind() == Kind::Pod && !is_running;
        }
        Some((decision, started))
    }

    /// Stores a decision's Workload with the quota that it gets, and evicts its victims.
    fn record(&mut self, decision: &Decision) {
        decision.victims.iter().for_each(|victim| self.evict_from_queue(victim));
        let mut workload = KueueWorkload::clone(&decision.workload);
        if decision.admission.is_some() && workload.is_held() {
            let reached = ["QuotaReserved"].into_iter().chain((!decision.holds()).then_some("Admitted"));
            let (status, last_transition_time) = ("True".into(), Some(self.cluster.now));
            let condition = Condition { status, last_transition_time, ..Condition::default() };
            workload.status.conditions =
                reached.map(|name| Condition { r#type: name.into(), ..condition.clone() }).collect();
            workload.status.admission = decision.admission.clone();
        }
        // Kueue makes no Workload for a Job whose priority class is missing.
        if !decision.causes.iter().any(|cause| matches!(cause, super::Cause::NoPriorityClass(_))) {
            self.cluster.put(Object::KueueWorkload(workload.into()));
        }
    }

    /// A victim's pods end, and it waits in its queue again.
    fn evict_from_queue(&mut self, victim: &Arc<KueueWorkload>) {
        let cluster = &self.cluster;
        let is_victim = |workload: &Arc<KueueWorkload>| workload.metadata.name == victim.metadata.name;
        let pods = cluster.pods.within(&victim.metadata.namespace);
        let pods = pods
            .filter(|pod| cluster.kueue_workload_above(pod).is_some_and(is_victim))
            .cloned()
            .collect_vec();
        let queue = victim
            .reservation()
            .and_then(|admission| cluster.cluster_queues.named(&admission.cluster_queue))
            .cloned();
        pods.iter().for_each(|pod| self.remove(pod));
        if let Some(mut queue) = queue {
            let holders = &mut Arc::make_mut(&mut queue).status.reserving_workloads;
            *holders = holders.saturating_sub(1);
            self.cluster.put(Object::ClusterQueue(queue));
        }
        let requeued =
            KueueWorkload { status: KueueWorkloadStatus::default(), ..KueueWorkload::clone(victim) };
        self.cluster.put(Object::KueueWorkload(requeued.into()));
    }
}

/// Whether Kueue keeps a Job's Workload, with its quota or its place in line, when the Job is applied like this.
fn keeps_workload(
    known: &KueueWorkload,
    new: &Submission,
    applied: &AppliedWorkload,
    live: Option<&Workload>,
) -> bool {
    let (old, new) = (&known.spec, &new.workload.spec);
    let ([set], [new_set]) = (&old.pod_sets[..], &new.pod_sets[..]) else { return !applied.is_changed };
    let has_same_count = live.is_none_or(|live| {
        [live.spec.parallelism.map(|count| count as usize), set.count]
            .contains(&applied.workload.spec.parallelism.map(|count| count as usize))
            || applied.workload.spec.parallelism.is_none()
    });
    old.queue_name == new.queue_name
        && (old.priority == new.priority || known.reservation().is_some())
        && has_same_count
        && (!applied.is_changed || set.template.spec.differences(&new_set.template.spec).is_empty())
}
