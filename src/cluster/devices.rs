//! What the cluster knows of devices, and what becomes of a claim when its pod goes.

use std::sync::Arc;

use itertools::Itertools;

use super::{Behaviour, Cluster, KindCoverage};
use crate::model::{Consumer, DeviceClass, Kind, Object, Pod, PodSpec, ResourceClaim, Text};

/// Every class can be requested as an extended resource under this prefix.
const IMPLICIT_RESOURCE: &str = "deviceclass.resource.kubernetes.io/";

impl Kind {
    pub const DEVICES: [Kind; 5] = [
        Kind::ResourceClaim,
        Kind::ResourceClaimTemplate,
        Kind::DeviceClass,
        Kind::ResourceSlice,
        Kind::DeviceTaintRule,
    ];
}

impl Cluster {
    /// Whether dynamic resource allocation may have a say in where such a pod goes.
    pub fn may_use_devices(&self, spec: &PodSpec) -> bool {
        self.version.has(Behaviour::DynamicResources)
            && (!spec.resource_claims.is_empty() || self.mappable_resources(spec).next().is_some())
    }

    /// The extended resources of a pod, in a release that lets a DeviceClass stand behind them.
    pub fn mappable_resources<'a>(&self, spec: &'a PodSpec) -> impl Iterator<Item = &'a Text> + use<'a> {
        let mappable = self.version.has(Behaviour::DeviceClassResources);
        let containers = spec.all_containers().take_while(move |_| mappable);
        let amounts = containers.flat_map(|(_, container)| {
            container.resources.requests.iter().chain(container.resources.limits.iter())
        });
        amounts.map(|(resource, _)| resource).filter(|resource| resource.contains('/'))
    }

    /// The class whose devices serve an extended resource on nodes that do not advertise it. The newest wins.
    pub fn device_class_for(&self, resource: &str) -> Option<&Arc<DeviceClass>> {
        if !resource.contains('/') || !self.version.has(Behaviour::DeviceClassResources) {
            return None;
        }
        if let Some(name) = resource.strip_prefix(IMPLICIT_RESOURCE) {
            return self.device_classes.named(name);
        }
        let mapping =
            self.device_classes.iter().filter(|class| class.spec.extended_resource_name == resource);
        mapping.min_by_key(|class| std::cmp::Reverse(class.metadata.creation_timestamp))
    }

    /// Whether a device kind was read. Dumps commonly leave these out, so their absence from a file
    /// is believed only where it has both classes and slices.
    pub fn knows_device_kind(&self, kind: Kind, namespace: &str) -> bool {
        let is_listed = |kind| *self.coverage.reach(kind) == KindCoverage::All;
        match self.coverage.reach(kind) {
            KindCoverage::AssumedEmpty => is_listed(Kind::DeviceClass) && is_listed(Kind::ResourceSlice),
            _ => self.coverage.knows(kind, namespace),
        }
    }

    /// A claim gives its devices back when the last pod that reserved it is gone.
    pub(super) fn release_devices(&mut self, pod: &Pod) {
        for name in pod.resource_claim_names().unique() {
            let Some(claim) = self.resource_claims.get(&pod.metadata.namespace, name) else { continue };
            let (mut claim, gone) = (ResourceClaim::clone(claim), Consumer::of(pod));
            claim.status.reserved_for.retain(|consumer| *consumer != gone);
            if claim.status.reserved_for.is_empty() {
                claim.status.allocation = None;
            }
            self.put(Object::ResourceClaim(Arc::new(claim)));
        }
    }
}
