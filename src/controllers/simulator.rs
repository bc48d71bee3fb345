//! The control plane in a what-if: pods are admitted, scheduled, turn ready and go away, in steps and without a clock.

use std::sync::Arc;

use super::{PodSlot, new_claims, new_pod, with_injected};
use crate::{
    admission::{self, Refusal},
    cluster::Cluster,
    model::*,
    scheduler::{self, Filtered, Group},
};

/// Why a pod that a controller wants does not run.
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
    /// It has a node, but a pod on another holds its ReadWriteOnce disk.
    DiskHeld {
        claim: Text,
        holder: Arc<Pod>,
    },
    /// It is not replaced while the old pod is on a node that cannot confirm its end.
    OldPodLingers,
}

impl Stuck {
    pub fn unscheduled(cluster: &Cluster, pod: Arc<Pod>) -> Self {
        let cause = match pod.spec.scheduling_gates.is_empty() {
            true => StuckCause::Unschedulable(Filtered::run(cluster, &pod).groups()),
            false => StuckCause::Gated,
        };
        Self { pod, cause }
    }
}

/// The pod that `maker` would send, with what webhooks added to a live sibling.
pub fn next_pod(cluster: &Cluster, maker: &Workload, identity: &PodSlot, sibling: Option<&Pod>) -> Pod {
    let pod = new_pod(maker, identity);
    match sibling.and_then(|sibling| Some((sibling, cluster.controller_of(&sibling.metadata)?))) {
        Some((sibling, its_maker)) => with_injected(pod, sibling, &its_maker.spec.template.spec),
        None => pod,
    }
}

/// Admits a pod and stores it, unbound, with the claims that `maker` makes for it.
pub fn create_pod(cluster: &mut Cluster, maker: Option<&Workload>, pod: Pod) -> Result<Arc<Pod>, Stuck> {
    let (mut pod, mut refusals) = admission::mutate(cluster, pod);
    pod.metadata.creation_timestamp = Some(cluster.now);
    let claims = new_claims(cluster, maker.unwrap_or(&Workload::default()), &pod);
    refusals.extend(claims.iter().flat_map(|claim| admission::check_claim(cluster, claim)));
    refusals.extend(admission::check_quota(cluster, &pod.metadata.namespace, &pod, &claims, 1));
    if !refusals.is_empty() {
        return Err(Stuck { pod: pod.into(), cause: StuckCause::Refused(refusals) });
    }
    admission::charge(cluster, &pod.metadata.namespace, Some(&pod), &claims, 1);
    for claim in claims {
        cluster.put(Object::PersistentVolumeClaim(claim.clone().into()));
        scheduler::provision(cluster, &claim);
    }
    Ok(cluster.put_pod(pod))
}

/// Takes a pod away for good, with its ephemeral claims and its share of quota.
pub fn remove_pod(cluster: &mut Cluster, pod: &Pod) {
    let ephemeral = pod.spec.volumes.iter().filter(|volume| volume.ephemeral.is_some());
    let names = ephemeral.filter_map(|volume| volume.claim_name(&pod.metadata.name));
    let claims: Vec<Claim> = names
        .filter_map(|name| Some(Claim::clone(cluster.claims.get(&pod.metadata.namespace, &name)?)))
        .collect();
    if !pod.is_finished() {
        admission::charge(cluster, &pod.metadata.namespace, Some(pod), &claims, -1);
    }
    claims.iter().for_each(|claim| cluster.delete(&claim.metadata.reference()));
    cluster.delete(&pod.metadata.reference());
}

/// Stands in for the kubelet.
pub fn start_pod(cluster: &mut Cluster, pod: &Pod, ready: bool) -> Arc<Pod> {
    let condition = Condition {
        r#type: "Ready".into(),
        status: if ready { "True" } else { "False" }.into(),
        ..Condition::default()
    };
    let status = PodStatus {
        phase: Phase::Running,
        start_time: Some(cluster.now),
        conditions: [condition].into(),
        ..pod.status.clone()
    };
    cluster.put_pod(Pod { status, ..pod.clone() })
}
