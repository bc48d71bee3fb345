//! Whether the ExtendedResourceToleration plugin is on. It is off by default, and no API says so.

use super::Cluster;
use crate::model::{Effect, Pod, Taint, is_extended};

/// AKS always runs the plugin, and gives its nodes this label.
const AKS_CLUSTER: &str = "kubernetes.azure.com/cluster";

impl Cluster {
    /// The nodes' taints that the plugin would let a pod tolerate, if the pod asked for the resource of that name.
    pub fn extended_resource_taints(&self) -> impl Iterator<Item = &Taint> {
        let taints = self.node_index.taints().filter(|(_, nodes)| !nodes.is_empty()).map(|(taint, _)| taint);
        taints.filter(|taint| taint.effect == Effect::NoSchedule && is_extended(&taint.key))
    }

    /// A pod shows that the plugin is on if it has the toleration and its template does not, and off if it lacks it.
    pub(super) fn shows_extended_resource_tolerations(&self) -> Option<bool> {
        let shown_by = |pod: &Pod| {
            let taint = Taint::new(pod.spec.extended_resources().next()?, Effect::NoSchedule);
            if !pod.spec.tolerates(&taint) {
                return Some(false);
            }
            let template = &self.controller_of(&pod.metadata)?.spec.template.spec;
            (!template.tolerates(&taint) && !self.is_stale(pod)).then_some(true)
        };
        // Most clusters have no such taint, and then their pods need not be looked at.
        let pods = self.extended_resource_taints().next().into_iter().flat_map(|_| self.pods.iter());
        let signs = pods.filter_map(|pod| Some((pod.metadata.creation_timestamp, shown_by(pod)?)));
        let is_aks = || !self.node_index.topology(AKS_CLUSTER).labelled.is_empty();
        signs.max().map(|(_, is_on)| is_on).or_else(|| is_aks().then_some(true))
    }
}
