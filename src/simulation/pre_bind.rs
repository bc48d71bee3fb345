//! The scheduler's wait between choosing a node and binding the pod, during which it writes nothing on the pod.

use super::{Waiting, WaitingCause};
use crate::{
    cluster::Cluster,
    model::{AllocatedDevice, Consumer, Pod, ResourceClaim, Text, Timestamp, annotation},
};

/// A provisioner or a driver that has taken longer than this is not going to answer by itself.
const PATIENCE_SECONDS: i64 = 300;

/// A reason, its cause, and the earliest that the wait can have begun, if anything but the pod's age shows that.
type Wait = (Text, WaitingCause, Option<Timestamp>);

/// What a pod without a node waits for, if the scheduler has already chosen one.
pub fn awaited_before_binding(cluster: &Cluster, pod: &Pod) -> Option<Waiting> {
    let (reason, cause, since) =
        unprovisioned_volume(cluster, pod).or_else(|| unprepared_device(cluster, pod))?;
    let is_error = matches!(cause, WaitingCause::Provisioning { failure: Some(_), .. })
        || since
            .max(pod.metadata.creation_timestamp)
            .is_some_and(|time| cluster.seconds_since(time) > PATIENCE_SECONDS);
    Some(Waiting { reason, is_error, stale: false, cause })
}

fn unprovisioned_volume(cluster: &Cluster, pod: &Pod) -> Option<Wait> {
    pod.claim_names().find_map(|name| {
        let claim = cluster.claims.get(&pod.metadata.namespace, &name).filter(|claim| !claim.is_bound())?;
        let node = claim.metadata.annotations.get(annotation::SELECTED_NODE)?.clone();
        let provisioner = cluster.storage_classes.named(claim.class()).map(|class| class.provisioner.clone());
        let failure =
            cluster.latest_event(&claim.metadata, |event| event.reason == "ProvisioningFailed").cloned();
        let reason = if failure.is_some() { "ProvisioningFailed" } else { "ExternalProvisioning" };
        let request = cluster.latest_event(&claim.metadata, |event| event.reason == "ExternalProvisioning");
        let asked = request.and_then(|event| event.metadata.creation_timestamp);
        let since = asked.max(cluster.nodes.named(&node).and_then(|node| node.metadata.creation_timestamp));
        Some((reason.into(), WaitingCause::Provisioning { claim: name, node, provisioner, failure }, since))
    })
}

fn unprepared_device(cluster: &Cluster, pod: &Pod) -> Option<Wait> {
    let claims = pod
        .resource_claim_names()
        .filter_map(|name| cluster.resource_claims.get(&pod.metadata.namespace, name));
    claims.filter(|claim| claim.status.reserved_for.contains(&Consumer::of(pod))).find_map(|claim| {
        let allocation = claim.status.allocation.as_ref()?;
        allocation.devices.results.iter().find_map(|device| {
            let condition =
                device.binding_conditions.iter().find(|name| !is_reported(claim, device, name))?;
            let cause = WaitingCause::BindingCondition {
                claim: claim.metadata.name.clone(),
                device: device.clone().into(),
                condition: condition.clone(),
            };
            Some(("BindingConditionsPending".into(), cause, allocation.allocation_timestamp))
        })
    })
}

fn is_reported(claim: &ResourceClaim, device: &AllocatedDevice, condition: &str) -> bool {
    let statuses = claim.status.devices.iter().filter(|status| {
        (&status.driver, &status.pool, &status.device) == (&device.driver, &device.pool, &device.device)
    });
    statuses
        .flat_map(|status| &status.conditions)
        .any(|reported| reported.r#type == condition && reported.status == "True")
}
