//! Makes equal parts of objects one allocation. Replicas differ in little but their names.

use std::{hash::Hash, sync::Arc};

use rustc_hash::FxHashSet;

use crate::model::{
    Condition, ContainerStatus, Labels, List, NodeImage, Object, OwnerReference, Pod, PodSpec, Text,
};

#[derive(Default)]
pub struct Shared {
    specs: FxHashSet<Arc<PodSpec>>,
    last_spec: Arc<PodSpec>,
    labels: FxHashSet<Labels>,
    owners: FxHashSet<List<OwnerReference>>,
    conditions: FxHashSet<List<Condition>>,
    statuses: FxHashSet<List<ContainerStatus>>,
    images: FxHashSet<List<NodeImage>>,
    texts: FxHashSet<Text>,
}

impl Shared {
    pub fn share(&mut self, object: &mut Object) {
        let meta = object.metadata_mut();
        share(&mut self.texts, &mut meta.namespace);
        share(&mut self.labels, &mut meta.labels);
        share(&mut self.labels, &mut meta.annotations);
        share(&mut self.owners, &mut meta.owner_references);
        if let Some(workload) = object.workload_mut() {
            let template = &mut Arc::make_mut(workload).spec.template;
            share(&mut self.labels, &mut template.metadata.labels);
            share(&mut self.specs, &mut template.spec);
        }
        match object {
            Object::Pod(pod) => {
                let Pod { node, spec, status, .. } = Arc::make_mut(pod);
                share(&mut self.texts, node);
                // Replicas are listed together, and comparing is quicker than hashing.
                if *spec != self.last_spec {
                    share(&mut self.specs, spec);
                    self.last_spec = spec.clone();
                }
                *spec = self.last_spec.clone();
                share(&mut self.conditions, &mut status.conditions);
                share(&mut self.statuses, &mut status.container_statuses);
                share(&mut self.statuses, &mut status.init_container_statuses);
            }
            Object::KueueWorkload(workload) => {
                let sets = Arc::make_mut(workload).spec.pod_sets.iter_mut();
                sets.for_each(|set| share(&mut self.specs, &mut set.template.spec));
            }
            Object::Node(node) => share(&mut self.images, &mut Arc::make_mut(node).status.images),
            _ => {}
        }
    }
}

fn share<T: Clone + Eq + Hash>(seen: &mut FxHashSet<T>, value: &mut T) {
    match seen.get(value) {
        Some(first) => *value = first.clone(),
        None => drop(seen.insert(value.clone())),
    }
}
