//! Why a pod that has started does not serve.

use super::{
    START_SECONDS, Waiting, WaitingCause,
    kubelet::{container_trouble, failing, keeps_restarting, node_trouble, statuses},
};
use crate::{
    cluster::Cluster,
    model::{Condition, ContainerStatus, Event, Pod, Text, Timestamp},
};

/// None for a pod that serves, is Pending, has done its work, or is leaving on time.
pub fn unready(cluster: &Cluster, pod: &Pod) -> Option<Waiting> {
    let certain = |cause| Waiting::of(cluster, pod, cause);
    let ready = Condition::find(&pod.status.conditions, "Ready").filter(|ready| ready.status != "True");
    let is_overdue = cluster.is_overdue(pod);
    // A ready pod whose node is missing says more about the list of nodes than about the pod.
    let is_suspect = is_overdue || (!pod.is_pending() && (ready.is_some() || cluster.is_on_failed_node(pod)));
    if let Some(cause) =
        (is_suspect && pod.is_bound() && !pod.is_finished()).then(|| node_trouble(cluster, pod)).flatten()
    {
        return Some(certain(cause));
    }
    if is_overdue {
        return Some(certain(("Terminating".into(), WaitingCause::Terminating)));
    }
    if pod.is_pending() || !pod.is_active() {
        return pod.is_evicted_by_kubelet().then(|| certain(("Evicted".into(), WaitingCause::Evicted)));
    }
    let Some(ready) = ready else {
        let (init, status) = statuses(pod).find(|(_, status)| keeps_restarting(cluster, status))?;
        let cause = failing(init, status, status.last_end(), true, Text::default());
        return Some(Waiting { is_error: false, ..certain(("Restarting".into(), cause)) });
    };
    if let Some(cause) =
        statuses(pod).find_map(|(init, status)| container_trouble(cluster, pod, init, status))
    {
        return Some(certain(cause));
    }
    let owner = pod.metadata.controller_ref().and_then(|owner| owner.known_kind());
    let completed = pod.status.container_statuses.iter().find(|status| status.state.terminated.is_some());
    match completed {
        // Work that runs once is not meant to be ready, or is no longer once its first container has completed.
        _ if pod.owner_behaviour().runs_to_completion() => return None,
        Some(status) if status.restart_count == 0 && owner.is_none() => return None,
        Some(status) if status.restart_count > 1 => {
            let cause = failing(false, status, status.state.terminated.as_ref(), false, Text::default());
            return Some(certain(("CrashLoopBackOff".into(), cause)));
        }
        _ => {}
    }
    let is_lasting = unready_since(pod).is_some_and(|time| cluster.seconds_since(time) > START_SECONDS);
    Some(Waiting { is_error: is_lasting, ..certain(without_error(cluster, pod, ready)) })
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
