//! Workloads whose pods have a node, and still do not serve.

use std::{collections::BTreeMap, sync::Arc};

use super::{Scope, shortfall::wanted_pods};
use crate::{
    cluster::Cluster,
    model::{Condition, Kind, Pod, Ref, Workload},
    simulation::{self, START_SECONDS, Waiting, WaitingCause},
    sorting::{OrderSlice, Ordered},
    words::workload_of,
    workloads,
};

pub struct UnreadyPod {
    pub pod: Arc<Pod>,
    pub why: Waiting,
    /// Its controller no longer counts it or waits for it.
    pub is_replaced: bool,
}

/// A top owner or a bare pod, with all its pods that do not serve.
pub struct Unready {
    pub owner: Ref,
    pub ready: usize,
    pub wanted: usize,
    /// Those that keep it from serving come first.
    pub pods: Vec<UnreadyPod>,
    /// The condition of a rollout that has passed its deadline, or of a failed Job that was asked for by name.
    pub failure: Option<Condition>,
    /// It belongs under `failing`. Otherwise it is worth a warning at most.
    pub is_failing: bool,
}

impl UnreadyPod {
    /// Whether it takes the place of a pod that would serve, for a cause that will not pass by itself.
    pub fn is_at_fault(&self) -> bool {
        self.why.is_error && !self.is_replaced
    }
}

/// How many of a top owner's pods are ready, and how many it wants.
pub fn readiness(cluster: &Cluster, owner: &Ref) -> (usize, usize) {
    let pods = match cluster.pods.get(&owner.namespace, &owner.name) {
        Some(pod) if owner.kind == "Pod" => vec![pod],
        _ => cluster.active_pods_under(owner),
    };
    // Only a hand-written pod runs without a Ready condition.
    let is_ready = |pod: &Pod| {
        pod.is_active()
            && !pod.is_pending()
            && Condition::find(&pod.status.conditions, "Ready").is_none_or(|ready| ready.status == "True")
            && !cluster.is_on_failed_node(pod)
    };
    let wanted = match cluster.workload(owner) {
        Some(cron_job) if cron_job.behaviour().runs_on_schedule() => {
            cluster.pod_owners(cron_job).iter().map(|job| job.job_pods()).sum::<usize>().max(pods.len())
        }
        Some(workload) => wanted_pods(cluster, workload),
        None => {
            pods.len()
                + cluster.pod_index.owned_by(owner).iter().filter(|pod| cluster.is_overdue(pod)).count()
        }
    };
    (pods.iter().filter(|pod| is_ready(pod)).count(), wanted)
}

fn is_replaced(cluster: &Cluster, pod: &Pod) -> bool {
    let Some(owner) = cluster.controller_of(&pod.metadata) else {
        // An operator may reuse its pod's name, and nothing takes the place of a bare pod.
        return pod.is_finished() && !pod.metadata.is_terminating();
    };
    let recreates = cluster.controller_of(&owner.metadata).is_some_and(|top| {
        top.behaviour().rolls_replica_sets()
            && top.rolling_bounds(1).is_none()
            && cluster.is_stale(pod)
            && !pod.is_finished()
    });
    let is_awaited = owner.behaviour().updates_pod_by_pod()
        || recreates
        || (workloads::awaits_termination(cluster, pod) && !pod.is_finished());
    !pod.is_active() && !is_awaited
}

/// An evicted pod stays for days, and is news only while its node is under pressure or the eviction is recent.
fn is_news(cluster: &Cluster, pod: &Pod) -> bool {
    let time =
        Condition::find(&pod.status.conditions, "DisruptionTarget").and_then(|own| own.last_transition_time);
    cluster.nodes.named(&pod.node).is_some_and(|node| node.pressure().is_some())
        || time
            .or(simulation::unready_since(pod))
            .is_some_and(|time| cluster.seconds_since(time) <= START_SECONDS)
}

/// Whether a Deployment's controller has made nothing of it, as while it is paused from the start.
fn has_no_replica_set(cluster: &Cluster, workload: &Workload) -> bool {
    workload.behaviour().rolls_replica_sets()
        && workload.replicas() > 0
        && cluster.coverage.was_listed(Kind::ReplicaSet, &workload.metadata.namespace)
        && cluster.replica_sets_of(workload).next().is_none()
}

pub fn find(cluster: &Cluster, scope: &Scope) -> Vec<Unready> {
    let mut by_owner = BTreeMap::<Ref, Vec<UnreadyPod>>::new();
    let all_nodes_answer = cluster.node_index.unready().is_empty();
    let is_plainly_well = |pod: &Pod| {
        let mut statuses = pod.status.container_statuses.iter().chain(&*pod.status.init_container_statuses);
        all_nodes_answer
            && pod.is_ready()
            && pod.is_active()
            && statuses.all(|status| status.last_state.is_none())
    };
    for pod in scope.all_pods(cluster).filter(|pod| !is_plainly_well(pod)) {
        let is_named = scope.names_pod(pod);
        let why = simulation::unready(cluster, pod);
        if let Some(why) =
            why.filter(|why| !matches!(why.cause, WaitingCause::Evicted) || is_named || is_news(cluster, pod))
        {
            let unready =
                UnreadyPod { pod: pod.clone(), why, is_replaced: !is_named && is_replaced(cluster, pod) };
            by_owner.entry(workload_of(cluster, pod)).or_default().push(unready);
        }
    }
    // A failed Job stays on as history.
    let failure = |workload: &Workload| {
        workload
            .failure()
            .filter(|_| {
                !workload.behaviour().runs_to_completion() || scope.names(&workload.metadata.reference())
            })
            .cloned()
    };
    let mut failures = BTreeMap::new();
    for workload in scope.pod_owners(cluster) {
        let failure = failure(workload);
        if failure.is_some() || has_no_replica_set(cluster, workload) {
            by_owner.entry(workload.metadata.reference()).or_default();
            failures.extend(failure.map(|failure| (workload.metadata.reference(), failure)));
        }
    }
    let found = by_owner.into_iter().map(|(owner, mut pods)| {
        pods.order_by_key(|one| (!one.is_at_fault(), one.why.stale, !one.why.cause.is_dead_node()));
        let ((ready, wanted), failure) = (readiness(cluster, &owner), failures.remove(&owner));
        let is_cause = |one: &UnreadyPod| match &one.why.cause {
            _ if !one.why.is_error => false,
            _ if scope.names_pod(&one.pod) => true,
            WaitingCause::Evicted => ready < wanted,
            // A DaemonSet stops counting a dead node, and a scaled-down workload its last pod.
            cause if cause.is_dead_node() || !one.pod.is_active() => !one.is_replaced && ready < wanted,
            _ => true,
        };
        let is_failing = failure.is_some() || pods.iter().any(is_cause);
        Unready { owner, ready, wanted, pods, failure, is_failing }
    });
    found
        .ordered_by(|a, b| (&a.owner.namespace, &a.owner.name).cmp(&(&b.owner.namespace, &b.owner.name)))
        .collect()
}
