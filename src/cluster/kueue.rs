//! What a cluster shows of Kueue: whether it runs, its settings, and what it added to a pod.

use std::sync::Arc;

use super::Cluster;
use crate::model::{
    KUEUE_CONFIG, KUEUE_NAMESPACE, Kind, KueueSettings, KueueWorkload, Objects, Pod, Ref, ResourceFlavor,
    Text,
};

/// Whether anything that was read shows that Kueue is installed.
pub fn has_kueue(objects: &Objects) -> bool {
    !objects.local_queues.is_empty()
        || !objects.cluster_queues.is_empty()
        || !objects.kueue_workloads.is_empty()
        || objects.mutating_webhooks.iter().any(|webhooks| webhooks.metadata.name.contains("kueue"))
}

/// The namespace of Kueue's controller.
pub fn kueue_namespace(objects: &Objects) -> Text {
    let webhooks = objects
        .mutating_webhooks
        .iter()
        .filter(|configuration| configuration.metadata.name.contains("kueue"));
    let mut services = webhooks
        .flat_map(|configuration| &configuration.webhooks)
        .filter_map(|webhook| webhook.required_service());
    services.next().map_or(KUEUE_NAMESPACE.into(), |service| service.namespace.clone())
}

impl Cluster {
    /// None where Kueue's ConfigMap was not read, or could not be understood.
    pub fn kueue_settings(&self) -> Option<KueueSettings> {
        self.config_maps.get(&kueue_namespace(self), KUEUE_CONFIG)?.kueue_settings()
    }

    /// The Workload that stands for a Job, a pod or any other object, unless that has finished.
    pub fn kueue_workload_of(&self, owner: &Ref) -> Option<&Arc<KueueWorkload>> {
        let key = (owner.kind.clone(), owner.namespace.clone(), owner.name.clone());
        let names = self.kueue_workloads_by_owner.get(&key).iter();
        let workloads = names.filter_map(|name| self.kueue_workloads.get(&owner.namespace, name));
        workloads
            .filter(|workload| !workload.has("Finished") && !workload.metadata.is_terminating())
            .max_by_key(|workload| workload.metadata.creation_timestamp)
    }

    /// The Workload of the pod itself, or of an owner above it.
    pub fn kueue_workload_above(&self, pod: &Pod) -> Option<&Arc<KueueWorkload>> {
        if self.kueue_workloads.is_empty() {
            return None;
        }
        let meta = &pod.metadata;
        let owners = [Some(meta.reference()), meta.controller_ref(), self.top_owner(meta)];
        owners.iter().flatten().find_map(|owner| self.kueue_workload_of(owner))
    }

    /// The flavors with which a pod was admitted.
    pub fn flavors_of<'a>(&'a self, pod: &Pod) -> impl Iterator<Item = &'a Arc<ResourceFlavor>> + use<'a> {
        let admission = self.kueue_workload_above(pod).and_then(|workload| workload.reservation());
        admission
            .into_iter()
            .flat_map(|admission| admission.flavors())
            .filter_map(|name| self.flavors.named(name))
    }

    /// The flavor that put this key into a pod's `nodeSelector`.
    pub fn flavor_behind(&self, pod: &Pod, key: &str) -> Option<&Arc<ResourceFlavor>> {
        let sets = &self.kueue_workload_above(pod)?.spec.pod_sets;
        let is_written = sets.iter().all(|set| set.template.spec.node_selector.has(key));
        let selected = pod.spec.node_selector.get(key).filter(|_| !is_written)?;
        self.flavors_of(pod).find(|flavor| flavor.spec.node_labels.get(key) == Some(selected))
    }

    /// Whether the objects of one of Kueue's kinds were listed, so that one which is not here does not exist.
    pub fn has_listed_all(&self, kind: Kind) -> bool {
        *self.coverage.reach(kind) == super::KindCoverage::All
    }
}

/// The keys under which a Workload is found by its owners.
pub(super) fn owner_keys(workload: &KueueWorkload) -> impl Iterator<Item = (Text, Text, Text)> {
    let meta = &workload.metadata;
    meta.owner_references.iter().map(|owner| (owner.kind.clone(), meta.namespace.clone(), owner.name.clone()))
}
