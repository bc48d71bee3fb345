//! What may hold a rollout up, and whether anything is under way that would lift it.
//!
//! `suspects` needs only the workload's own namespace, which is watched. `is_hopeless` needs a whole explanation.

use std::sync::Arc;

use crate::{
    admission::{Refusal, Standing},
    analysis::explain::{Explanation, PodFinding, Queued, Shortfall, missing_pods},
    cluster::{Cluster, NodeId, Scaling},
    model::{Condition, Effect, Kind, Pod, Ref, Taint, Terminated, UNREACHABLE, Workload},
    scheduler::{self, ClaimProblem, Group, Reason},
    simulation::{self, ScaleUpVerdict, Waiting, WaitingCause},
    words, workloads,
};

/// A provisioner that has not failed gets this long to make a volume.
const PROVISIONING_SECONDS: i64 = 300;

pub struct Suspect {
    /// A pod, or the workload itself where pods are missing.
    pub object: Ref,
    pub cause: String,
    /// False while a container that has crashed runs again, and may stay up this time.
    pub is_certain: bool,
    /// Another rollout could lift it: by bringing up what a container needs, or by freeing room or quota.
    pub may_depend_on_others: bool,
    /// Of a container that crashes.
    pub restarts: Option<i32>,
}

pub fn suspects(cluster: &Cluster, workload: &Arc<Workload>) -> Vec<Suspect> {
    let pods = cluster.pods_of(workload).filter(|pod| !pod.is_finished() || cluster.is_overdue(pod));
    let pods: Vec<_> = pods.map(|pod| (pod, trouble(cluster, pod), cluster.is_stale(pod))).collect();
    // A pod that leaves frees room, quota and disks, and one that turns ready lets an old one leave.
    let is_moving = pods.iter().any(|(pod, why, is_stale)| match pod.is_active() {
        true => pod.is_bound() && !pod.is_ready() && !is_stale && why.is_none(),
        false => why.is_none(),
    }) || workload.status.ready_replicas > workload.status.available_replicas
        || (workload.behaviour().runs_to_completion()
            && pods.iter().any(|(pod, why, _)| pod.is_bound() && why.is_none()));
    let suspect = |object: Ref, cause: String| Suspect {
        object,
        cause,
        is_certain: true,
        may_depend_on_others: true,
        restarts: None,
    };

    let mut found = Vec::new();
    for (pod, why, is_stale) in &pods {
        // The other controllers replace an old pod whatever state it is in.
        let is_in_the_way =
            !pod.is_active() || !is_stale || (workload.behaviour().numbers_pods && !is_moving);
        let name = pod.metadata.reference();
        match why {
            _ if !is_in_the_way => {}
            Some(why)
                if is_moving
                    && matches!(why.cause, WaitingCause::DiskHeld { .. } | WaitingCause::SetUp(_)) => {}
            Some(why) => {
                let plain = suspect(name, words::waiting_in_brief(cluster, pod, why));
                found.push(match &why.cause {
                    WaitingCause::Failing { is_running, restarts, ended, .. } => Suspect {
                        // A Job's `backoffLimit` says how often it may crash.
                        is_certain: !is_running && !workload.behaviour().runs_to_completion(),
                        may_depend_on_others: !ended.as_ref().is_some_and(Terminated::is_out_of_memory),
                        restarts: Some(*restarts),
                        ..plain
                    },
                    WaitingCause::Image { .. } | WaitingCause::WrongPlatform { .. } => {
                        Suspect { may_depend_on_others: false, ..plain }
                    }
                    _ => plain,
                })
            }
            None if !pod.is_bound() && !is_moving => found.push(suspect(name, without_node(pod))),
            None => {}
        }
    }
    let is_short = cluster
        .pod_owners(workload)
        .into_iter()
        .chain([workload])
        .any(|owner| missing_pods(cluster, owner) > 0);
    let cause = match is_short {
        _ if workload.spec.paused => Some("it is paused"),
        _ if workload.spec.suspend => Some("it is suspended"),
        true => Some("a pod has not been created yet"),
        false => None,
    };
    found.extend(
        cause.filter(|_| !is_moving).map(|cause| suspect(workload.metadata.reference(), cause.into())),
    );
    found
}

fn trouble(cluster: &Cluster, pod: &Pod) -> Option<Waiting> {
    let starting = || (pod.is_bound() && pod.is_pending()).then(|| simulation::waiting(cluster, pod));
    // A slow start is no cause, and nor is a probe that has failed for long: the timeout is the user's word on that.
    simulation::unready(cluster, pod).or_else(starting).filter(|why| match why.cause {
        WaitingCause::NodeSilent => true,
        WaitingCause::Probe { .. } | WaitingCause::InitRunning { .. } | WaitingCause::Ordinary => false,
        _ => why.is_error,
    })
}

fn without_node(pod: &Pod) -> String {
    match Condition::find(&pod.status.conditions, "PodScheduled").filter(|own| !own.message.is_empty()) {
        Some(refusal) => format!("it has no node: {}", scheduler::without_frame(&refusal.message)),
        None => "it has no node yet".into(),
    }
}

/// Whether this suspect of the workload is confirmed, with nothing under way that would lift it.
pub fn is_hopeless(cluster: &Cluster, found: &Explanation, workload: &Workload, suspect: &Ref) -> bool {
    if *suspect == workload.metadata.reference() {
        let mut shortfalls = found
            .workloads
            .iter()
            .filter(|short| short.owner == *suspect || short.pod_owner.metadata.reference() == *suspect);
        let is_its = |one: &&Queued| one.decision.workload.owner() == *suspect;
        let never_runs = found
            .queued
            .iter()
            .filter(is_its)
            .any(|one| one.decision.is_never() || one.once_admitted.is_some());
        return workload.spec.paused
            || never_runs
            || shortfalls.any(|short| stays_refused(cluster, workload, short));
    }
    let is_it = |pod: &Pod| pod.metadata.reference() == *suspect;
    let is_never_admitted = |pod: &Pod| {
        found
            .queued
            .iter()
            .any(|one| one.decision.is_never() && one.owner == cluster.owner_or_self(&pod.metadata))
    };
    let mut started =
        found.failing().flat_map(|one| &one.pods).filter(|one| is_it(&one.pod) && one.is_at_fault());
    let mut pending = found.pods.iter().filter(|one| is_it(&one.pod) && one.blocks());
    started.any(|one| lasts(cluster, &one.pod, &one.why))
        || pending.any(|one| match &one.waiting {
            Some(why) => lasts(cluster, &one.pod, why),
            None => is_never_admitted(&one.pod) || !may_get_a_node(cluster, one),
        })
}

fn stays_refused(cluster: &Cluster, workload: &Workload, short: &Shortfall) -> bool {
    short.refusals.iter().any(|refusal| match refusal {
        Refusal::Recorded { standing, .. } => matches!(standing, Standing::Reported | Standing::Confirmed),
        // That pod is a suspect itself, if anything is wrong with it.
        Refusal::BehindUnreadyPod { .. } => false,
        Refusal::QuotaExceeded(_)
            if cluster.pods.within(&short.owner.namespace).any(|pod| is_leaving(cluster, pod)) =>
        {
            false
        }
        Refusal::Suspended(_) => true,
        _ => !workload.spec.suspend,
    })
}

fn is_leaving(cluster: &Cluster, pod: &Pod) -> bool {
    pod.metadata.is_terminating() && !cluster.is_overdue(pod)
}

fn lasts(cluster: &Cluster, pod: &Pod, why: &Waiting) -> bool {
    match &why.cause {
        WaitingCause::Failing { is_running, .. } => !is_running,
        // The garbage collector deletes the pods of a node that is gone.
        WaitingCause::NodeGone => false,
        cause if cause.is_dead_node() => {
            let is_replaced_on_eviction = cluster.controller_of(&pod.metadata).is_some()
                && !workloads::awaits_termination(cluster, pod);
            !(pod.is_active()
                && is_replaced_on_eviction
                && pod.is_evicted_by(&Taint::new(UNREACHABLE, Effect::NoExecute)))
        }
        _ => true,
    }
}

fn may_get_a_node(cluster: &Cluster, found: &PodFinding) -> bool {
    let pod = &found.pod;
    let is_node_coming = match cluster.scaling_for(pod) {
        Some(decision) => decision.scaling == Scaling::Provisioning,
        None => found.scale_up.as_ref().is_some_and(|answer| answer.verdict() == ScaleUpVerdict::Yes),
    };
    let is_volume_coming = |reason: &Reason| match reason {
        Reason::Claim(used, ClaimProblem::Unbound) => {
            cluster.claims.get(&pod.metadata.namespace, &used.name).is_some_and(|claim| {
                let class = cluster.storage_classes.named(claim.class());
                class.map_or(!cluster.coverage.knows_all(Kind::StorageClass), |class| class.provisions())
                    && cluster
                        .latest_event(&claim.metadata, |event| event.reason == "ProvisioningFailed")
                        .is_none()
                    && claim
                        .metadata
                        .creation_timestamp
                        .is_some_and(|time| cluster.seconds_since(time) <= PROVISIONING_SECONDS)
            })
        }
        _ => false,
    };
    let is_opening = |group: &Group, node: NodeId| {
        group.reasons.iter().all(|reason| match reason {
            Reason::Taint(taint) => {
                taint.is_passing()
                    && cluster.is_new(cluster.node(node))
                    && !cluster.node(node).spec.unschedulable
            }
            _ => {
                reason.yields_to_fewer_pods() && cluster.pods_on(node).any(|other| is_leaving(cluster, other))
            }
        })
    };
    let mut groups = found.fit.iter().flat_map(|fit| &fit.groups);
    is_node_coming
        || (!found.claim_problems.is_empty() && found.claim_problems.iter().all(is_volume_coming))
        || found.unprepared_node().is_some_and(|unprepared| cluster.is_new(cluster.node(unprepared.node)))
        || !pod.status.nominated_node_name.is_empty()
        // Kueue lifts its gate once the pod is admitted.
        || pod.kueue_gate().is_some()
        || groups.any(|group| group.nodes.iter().any(|node| is_opening(group, node)))
}
