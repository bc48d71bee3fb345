//! One file per scheduler plugin. A filter adds one `Check` for each thing that could bar a node.

mod dynamic_resources;
mod inter_pod_affinity;
mod node_affinity;
mod node_declared_features;
mod node_ports;
mod node_resources_fit;
mod pod_topology_spread;
mod taint_toleration;
#[cfg(test)]
mod tests;
mod volume_binding;
mod volume_limits;
mod volume_restrictions;
mod volume_zone;

use std::sync::Arc;

pub use dynamic_resources::{
    DeviceBlock, DeviceGap, DeviceProblem, DeviceTally, device_choice_points, device_gap, reserve_devices,
    unmade_device_claims,
};
pub use node_affinity::only_named_nodes;
pub use node_declared_features::needed_features;
pub use pod_topology_spread::{Spread, constraints as applied_spread_constraints, spread_counts};
pub use volume_binding::{
    Mismatch, claim_problems, matching_volumes, volume_reach, volumes_known, volumes_to_bind,
};

use super::{
    ClaimUse,
    check::{Check, Subject},
};
use crate::{
    cluster::Plugin,
    model::{Claim, Pod},
};

type Filter = for<'a> fn(Subject<'a>, &mut Vec<Check<'a>>);

/// In the scheduler's order, which decides the failure that its message reports.
pub const FILTERS: [(Plugin, Filter); 14] = [
    (Plugin::NodeUnschedulable, taint_toleration::node_unschedulable),
    (Plugin::NodeName, node_affinity::node_name),
    (Plugin::TaintToleration, taint_toleration::filter),
    (Plugin::NodeAffinity, node_affinity::filter),
    (Plugin::NodePorts, node_ports::filter),
    (Plugin::NodeResourcesFit, node_resources_fit::filter),
    (Plugin::VolumeRestrictions, volume_restrictions::filter),
    (Plugin::NodeVolumeLimits, volume_limits::filter),
    (Plugin::VolumeBinding, volume_binding::filter),
    (Plugin::VolumeZone, volume_zone::filter),
    (Plugin::PodTopologySpread, pod_topology_spread::filter),
    (Plugin::InterPodAffinity, inter_pod_affinity::filter),
    (Plugin::DynamicResources, dynamic_resources::filter),
    (Plugin::NodeDeclaredFeatures, node_declared_features::filter),
];

impl<'a> Subject<'a> {
    /// The claims that the pod names, each with the object if it exists.
    fn claims(self) -> impl Iterator<Item = (ClaimUse, Option<&'a Arc<Claim>>)> {
        self.pod.spec.volumes.iter().enumerate().filter_map(move |(volume, source)| {
            let name = source.claim_name(&self.pod.metadata.name)?;
            let claim = self.cluster.claims.get(&self.pod.metadata.namespace, &name);
            Some((ClaimUse { volume, name }, claim))
        })
    }

    /// A pod to name as the example, from the first of these nodes.
    fn occupant(self, nodes: &crate::cluster::NodeSet, is_it: impl Fn(&Pod) -> bool) -> Option<Arc<Pod>> {
        self.occupants(nodes.first()?).find(|pod| is_it(pod)).cloned()
    }
}
