//! Adds, replaces and deletes objects, and keeps the indexes in step.

use std::sync::Arc;

use super::{Cluster, DeviceIndex, kueue, multimap::LabelKey};
use crate::model::{InvolvedObject, Object, Pod, Ref, Service};

fn service_key(service: &Service) -> Option<LabelKey> {
    let first = service.spec.selector.iter().next()?;
    Some(LabelKey::of(&service.metadata.namespace, Some(first)))
}

impl Cluster {
    /// Adds an object, or replaces the one of the same name.
    pub fn put(&mut self, object: Object) {
        let old = self.objects.insert(object.clone());
        self.changes.record(&self.node_index, old.as_ref(), Some(&object));
        let is_updated = match (&old, &object) {
            (Some(Object::Node(old)), Object::Node(new)) => self.node_index.update(old, new),
            (Some(Object::Pod(old)), Object::Pod(new)) => self.pod_index.update(old, new),
            _ => false,
        };
        if !is_updated {
            old.iter().for_each(|old| self.unindex(old));
            self.index(&object);
        }
    }

    /// Lets a new pod share its spec in memory with its newest sibling, if they are equal. `share_spec` remembers too
    /// few specs to do this for a large cluster.
    pub fn share_with_sibling(&self, pod: &mut Pod) {
        let newest = pod.metadata.controller_ref().and_then(|owner| self.pod_index.owned_by(&owner).last());
        if let Some(sibling) = newest.filter(|sibling| sibling.is_simulated() && sibling.spec == pod.spec) {
            pod.spec = sibling.spec.clone();
        }
    }

    pub fn put_pod(&mut self, pod: Pod) -> Arc<Pod> {
        let pod = Arc::new(pod);
        self.put(Object::Pod(pod.clone()));
        pod
    }

    pub fn delete(&mut self, target: &Ref) {
        if let Some(old) = self.objects.remove(target) {
            self.changes.record(&self.node_index, Some(&old), None);
            self.unindex(&old);
            if let Object::Pod(pod) = &old {
                self.release_devices(pod);
            }
        }
    }

    pub(super) fn index(&mut self, object: &Object) {
        match object {
            Object::Node(node) => self.node_index.add(node),
            Object::PodDisruptionBudget(budget) => self.budget_index.add(budget),
            Object::PersistentVolume(volume) => self.volume_index.add(volume),
            Object::CSINode(node) => self.volume_index.add_limits(node),
            Object::MutatingWebhookConfiguration(_) | Object::ValidatingWebhookConfiguration(_) => {
                self.webhook_configurations = self.objects.webhook_configurations().cloned().collect()
            }
            Object::ResourceClaim(claim) => self.device_index.hold(claim, true),
            Object::ResourceSlice(_) | Object::DeviceTaintRule(_) => {
                self.device_index = DeviceIndex::of(&self.objects)
            }
            Object::Pod(pod) => self.pod_index.add(pod, self.node_index.slot(&pod.node)),
            Object::KueueWorkload(workload) => {
                for key in kueue::owner_keys(workload) {
                    self.kueue_workloads_by_owner.push(key, workload.metadata.name.clone());
                }
            }
            Object::Service(service) => {
                if let Some(key) = service_key(service) {
                    self.services_by_label.push(key, service.clone());
                }
            }
            Object::VolumeAttachment(attachment) => {
                self.attachments_by_node.push(attachment.spec.node_name.clone(), attachment.clone());
            }
            Object::Event(event) => {
                let InvolvedObject { kind, namespace, name, .. } = event.involved_object.clone();
                self.events_by_subject.push((kind, namespace, name), event.clone());
            }
            Object::ReplicaSet(set) => {
                if let Some(owner) = set.metadata.controller_ref() {
                    self.replica_sets_by_owner.push(owner, set.metadata.name.clone());
                }
            }
            _ => {}
        }
    }

    fn unindex(&mut self, object: &Object) {
        match object {
            Object::Node(node) => self.node_index.remove(node),
            Object::PodDisruptionBudget(budget) => self.budget_index.remove(budget),
            Object::PersistentVolume(volume) => self.volume_index.remove(volume),
            Object::MutatingWebhookConfiguration(_) | Object::ValidatingWebhookConfiguration(_) => {
                self.webhook_configurations = self.objects.webhook_configurations().cloned().collect()
            }
            Object::ResourceClaim(claim) => self.device_index.hold(claim, false),
            Object::ResourceSlice(_) | Object::DeviceTaintRule(_) => {
                self.device_index = DeviceIndex::of(&self.objects)
            }
            Object::Pod(pod) => self.pod_index.remove(pod, self.node_index.slot(&pod.node)),
            Object::VolumeAttachment(attachment) => {
                self.attachments_by_node
                    .remove(&attachment.spec.node_name, |other| Arc::ptr_eq(other, attachment));
            }
            Object::KueueWorkload(workload) => {
                for key in kueue::owner_keys(workload) {
                    self.kueue_workloads_by_owner.remove(&key, |name| *name == workload.metadata.name);
                }
            }
            Object::Service(service) => {
                if let Some(key) = service_key(service) {
                    self.services_by_label.remove(&key, |other| Arc::ptr_eq(other, service));
                }
            }
            Object::ReplicaSet(set) => {
                if let Some(owner) = set.metadata.controller_ref() {
                    self.replica_sets_by_owner.remove(&owner, |name| *name == set.metadata.name);
                }
            }
            _ => {}
        }
    }
}
