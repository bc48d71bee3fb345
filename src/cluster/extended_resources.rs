//! Whether the ExtendedResourceToleration plugin is on. It is off by default, and no API says so.

use super::Cluster;
use crate::model::{Effect, Pod, Taint, Text, Toleration, TolerationOperator, is_extended};

/// AKS always runs the plugin, and gives its nodes this label.
const AKS_CLUSTER: &str = "kubernetes.azure.com/cluster";

impl Toleration {
    /// What the plugin adds to a pod that asks for this resource.
    pub fn of_extended_resource(resource: &Text) -> Self {
        Self {
            key: resource.clone(),
            operator: TolerationOperator::Exists,
            effect: Effect::NoSchedule,
            ..Self::default()
        }
    }
}

impl Cluster {
    /// The nodes' taints that the plugin would let a pod tolerate, if the pod asked for the resource of that name.
    pub fn extended_resource_taints(&self) -> impl Iterator<Item = &Taint> {
        let taints = self.node_index.taints().filter(|(_, nodes)| !nodes.is_empty()).map(|(taint, _)| taint);
        taints.filter(|taint| taint.effect == Effect::NoSchedule && is_extended(&taint.key))
    }

    /// A pod shows that the plugin is on if it has the very toleration and neither its template nor its RuntimeClass
    /// does. It shows that the plugin is off if it does not tolerate that taint at all.
    pub(super) fn shows_extended_resource_tolerations(&self) -> Option<bool> {
        let shown_by = |pod: &Pod| {
            let added = Toleration::of_extended_resource(pod.spec.extended_resources().next()?);
            if !pod.spec.tolerations.contains(&added) {
                // A RuntimeClass's merge drops it where a wider toleration covers it.
                return (!pod.spec.tolerates(&Taint::new(&added.key, Effect::NoSchedule))).then_some(false);
            }
            let template = &self.controller_of(&pod.metadata)?.spec.template.spec;
            let is_from_class = !pod.spec.runtime_class_name.is_empty()
                && self
                    .runtime_classes
                    .named(&pod.spec.runtime_class_name)
                    .is_none_or(|class| class.scheduling.tolerations.contains(&added));
            (!template.tolerations.contains(&added) && !is_from_class && !self.is_stale(pod)).then_some(true)
        };
        // Most clusters have no such taint, and then their pods need not be looked at.
        let pods = self.extended_resource_taints().next().into_iter().flat_map(|_| self.pods.iter());
        let signs = pods.filter_map(|pod| Some((pod.metadata.creation_timestamp, shown_by(pod)?)));
        let is_aks = || !self.node_index.topology(AKS_CLUSTER).labelled.is_empty();
        signs.max().map(|(_, is_on)| is_on).or_else(|| is_aks().then_some(true))
    }
}
