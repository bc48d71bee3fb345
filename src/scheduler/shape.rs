//! Which pods the scheduler cannot tell apart.

use std::sync::Arc;

use crate::model::{Labels, List, Meta, OwnerReference, Pod, PodSpec, Text};

/// All that the scheduler reads of a pod. Pods of one shape get one answer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shape {
    namespace: Text,
    labels: Labels,
    owners: List<OwnerReference>,
    spec: Arc<PodSpec>,
    /// Set where the pod's own place or claims bear on the answer.
    name: Option<Text>,
}

impl Shape {
    pub fn of(pod: &Pod) -> Self {
        let Meta { namespace, labels, owner_references, name, .. } = &pod.metadata;
        let is_particular =
            pod.is_bound() || !pod.status.nominated_node_name.is_empty() || pod.spec.has_own_claims();
        Self {
            namespace: namespace.clone(),
            labels: labels.clone(),
            owners: owner_references.clone(),
            spec: pod.spec.clone(),
            name: is_particular.then(|| name.clone()),
        }
    }
}
