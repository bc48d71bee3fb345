//! What a pod's owner does once the pod is gone.

use std::sync::Arc;

use super::filters::is_gone;
use crate::{
    cluster::Cluster,
    controllers::{self, PodSlot},
    model::*,
};

pub(super) enum Replacement {
    /// `maker` is none where a copy of the old pod has to stand in.
    Wanted {
        maker: Option<Arc<Workload>>,
        pod: Box<Pod>,
    },
    NotWanted,
    NoOwner,
}

/// `old` must still be in the cluster. The replacement keeps its name, so that the two are told as one.
pub(super) fn of(cluster: &Cluster, old: &Pod) -> Replacement {
    let is_leaving = !old.is_active();
    let Some(owner) = old.metadata.controller_ref().filter(|owner| !is_gone(cluster, owner)) else {
        return if is_leaving { Replacement::NotWanted } else { Replacement::NoOwner };
    };
    let copy = || {
        let mut pod = old.unscheduled();
        pod.metadata.deletion_timestamp = None;
        pod
    };
    let Some(maker) = cluster.workload(&owner) else {
        let is_wanted = !is_leaving && owner.known_kind() != Some(Kind::DaemonSet);
        return if is_wanted {
            Replacement::Wanted { maker: None, pod: copy().into() }
        } else {
            Replacement::NotWanted
        };
    };
    let active = || cluster.pod_index.owned_by(&owner).iter().filter(|pod| pod.is_active()).count();
    let is_wanted = match maker.kind() {
        _ if maker.metadata.is_terminating() => false,
        Kind::DaemonSet => false,
        Kind::StatefulSet => old.ordinal().is_some_and(|ordinal| maker.ordinals().contains(&ordinal)),
        Kind::Job => !is_leaving && maker.job_pods() > 0,
        _ => !is_leaving && active() <= maker.replicas(),
    };
    if !is_wanted {
        return Replacement::NotWanted;
    }
    // Below its partition, a StatefulSet keeps making pods of the old revision.
    let partition =
        maker.spec.update_strategy.as_ref().map_or(0, |strategy| strategy.rolling_update.partition);
    let identity = PodSlot::of(maker, old);
    let mut pod = match identity {
        PodSlot::Ordinal(ordinal) if (ordinal as i64) < partition.into() => copy(),
        PodSlot::Ordinal(_) if cluster.is_stale(old) => {
            controllers::with_sidecars(controllers::new_pod(maker, &identity), old, &maker.spec.template.spec)
        }
        _ => controllers::next_pod(cluster, maker, &identity, Some(old)),
    };
    pod.metadata.name = old.metadata.name.clone();
    Replacement::Wanted { maker: Some(maker.clone()), pod: pod.into() }
}

/// Whether a Job fails for good once this many of its pods have been disrupted.
pub(super) fn job_fails(job: &Workload, disrupted: usize, by_eviction: bool) -> bool {
    let mut rules =
        job.spec.pod_failure_policy.iter().flat_map(|policy| &policy.rules).filter(|_| by_eviction);
    let rule = rules.find(|rule| Condition::find(&rule.on_pod_conditions, "DisruptionTarget").is_some());
    match (rule.map(|rule| rule.action.as_str()), job.spec.backoff_limit_per_index) {
        (Some("Ignore"), _) => false,
        (Some("FailJob" | "FailIndex"), _) | (_, Some(0)) => true,
        (_, Some(_)) => false,
        (_, None) => {
            i64::from(job.status.failed) + disrupted as i64 > job.spec.backoff_limit.unwrap_or(6).into()
        }
    }
}

/// Whether the owner makes no new pod until the kubelet has confirmed the old one's end.
pub(super) fn awaits_the_end(maker: &Workload) -> bool {
    maker.kind() == Kind::StatefulSet
        || maker.spec.pod_replacement_policy == "Failed"
        || maker.spec.pod_failure_policy.is_some()
}
