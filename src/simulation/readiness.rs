//! Why a pod that has started does not serve.

use super::{
    START_SECONDS, Waiting, WaitingCause,
    kubelet::{container_trouble, node_trouble, statuses},
};
use crate::{
    cluster::Cluster,
    model::{Condition, ContainerStatus, Event, Pod, Text, Timestamp},
};

/// None for a pod that serves, is Pending, has done its work, or is leaving on time.
pub fn unready(cluster: &Cluster, pod: &Pod) -> Option<Waiting> {
    let certain = |cause| Some(Waiting::of(cluster, pod, cause));
    let is_overdue = cluster.is_overdue(pod);
    if !pod.is_bound() || (pod.is_pending() && !is_overdue) {
        return is_overdue.then(|| certain(("Terminating".into(), WaitingCause::Terminating))).flatten();
    }
    if pod.is_finished() && !is_overdue {
        return pod
            .is_evicted_by_kubelet()
            .then(|| certain(("Evicted".into(), WaitingCause::Evicted)))
            .flatten();
    }
    let ready = Condition::find(&pod.status.conditions, "Ready").filter(|ready| ready.status != "True");
    // A ready pod whose node is missing says more about the list of nodes than about the pod.
    let is_suspect = ready.is_some() || is_overdue || cluster.is_on_failed_node(pod);
    if let Some(cause) = (is_suspect && !pod.is_finished()).then(|| node_trouble(cluster, pod)).flatten() {
        return certain(cause);
    }
    if pod.metadata.is_terminating() {
        return is_overdue.then(|| certain(("Terminating".into(), WaitingCause::Terminating))).flatten();
    }
    let ready = ready?;
    if let Some(cause) =
        statuses(pod).find_map(|(init, status)| container_trouble(cluster, pod, init, status))
    {
        return certain(cause);
    }
    // Work that runs once is not meant to be ready, or is no longer once its first container has completed.
    if pod.metadata.controller().is_some_and(|owner| owner.kind == "Job")
        || pod.status.container_statuses.iter().any(|status| status.state.terminated.is_some())
    {
        return None;
    }
    let is_lasting = unready_since(pod).is_some_and(|time| cluster.seconds_since(time) > START_SECONDS);
    Some(Waiting { is_error: is_lasting, ..Waiting::of(cluster, pod, without_error(cluster, pod, ready)) })
}

pub fn unready_since(pod: &Pod) -> Option<Timestamp> {
    let ready = Condition::find(&pod.status.conditions, "Ready");
    ready
        .and_then(|ready| ready.last_transition_time)
        .or(pod.status.start_time)
        .or(pod.metadata.creation_timestamp)
}

fn without_error(cluster: &Cluster, pod: &Pod, ready: &Condition) -> (Text, WaitingCause) {
    let is_unready = |status: &ContainerStatus| status.ready == Some(false) && status.state.running.is_some();
    let all = &pod.status.container_statuses;
    if let Some((_, status)) = statuses(pod).find(|(_, status)| is_unready(status)) {
        let failure = cluster.latest_event(&pod.metadata, Event::is_probe_failure).cloned();
        let has_started = status.started != Some(false);
        ("Unhealthy".into(), WaitingCause::Probe { container: status.name.clone(), has_started, failure })
    } else if ready.reason == "ReadinessGatesNotReady" {
        (ready.reason.clone(), WaitingCause::ReadinessGate(ready.clone()))
    } else if cluster.nodes.named(&pod.node).is_none()
        && !all.is_empty()
        && all.iter().all(|own| own.ready == Some(true))
    {
        ("NodeNotReady".into(), WaitingCause::NodeSilent)
    } else {
        ("NotReady".into(), WaitingCause::Unready)
    }
}

impl WaitingCause {
    pub fn is_dead_node(&self) -> bool {
        matches!(self, Self::NodeDown(_) | Self::NodeGone | Self::NodeSilent)
    }
}
