//! What a mutating webhook made of a Pending pod's template. An edit to the template would not undo it.

use std::sync::Arc;

use super::Cluster;
use crate::model::{Difference, NODE_AFFINITY, Pod, Ref, SpecSetting, annotation};

pub struct Mutation {
    /// From the template to the pod.
    pub difference: Difference,
    /// None where nothing shows which webhook it was.
    pub vertical_autoscaler: Option<Ref>,
}

impl Cluster {
    /// Leaves out what the API server's own plugins may have done.
    pub fn mutations(&self, pod: &Pod) -> Vec<Mutation> {
        let is_real = self.pods.get(&pod.metadata.namespace, &pod.metadata.name).is_some_and(|stored| {
            Arc::ptr_eq(&stored.spec, &pod.spec) && !stored.is_bound() && !stored.is_simulated()
        });
        let Some(owner) = self.controller_of(&pod.metadata).filter(|_| is_real) else { return Vec::new() };
        let (template, autoscaler) = (&owner.spec.template.spec, vertical_autoscaler(pod));
        // Only these are known to have made the pod from the template that they have now.
        let is_its_template = match owner.behaviour() {
            behaviour if behaviour.only_keeps_replicas() => owner.metadata.controller().is_some(),
            behaviour if behaviour.numbers_pods => {
                !owner.status.update_revision.is_empty() && !self.is_stale(pod)
            }
            behaviour => behaviour.runs_to_completion(),
        };
        let mutations = template.differences(&pod.spec).into_iter().filter_map(|difference| {
            let is_request = matches!(difference.setting, SpecSetting::Request { .. });
            let vertical_autoscaler = autoscaler.clone().filter(|_| is_request);
            let is_by_webhook = match &difference.setting {
                SpecSetting::Request { container, .. } => {
                    difference.from.is_some() || template.container_named(container).is_none()
                }
                SpecSetting::NodeSelector(key) => {
                    pod.spec.runtime_class_name.is_empty()
                        && self
                            .namespace_selector(&pod.metadata.namespace)
                            .is_none_or(|added| !added.labels.has(key))
                }
                SpecSetting::Field(name) => *name == NODE_AFFINITY,
                _ => false,
            };
            (difference.to.is_some() && (vertical_autoscaler.is_some() || (is_by_webhook && is_its_template)))
                .then_some(Mutation { difference, vertical_autoscaler })
        });
        mutations.collect()
    }
}

/// Its webhook notes `Pod resources updated by NAME: container 0: cpu request`.
fn vertical_autoscaler(pod: &Pod) -> Option<Ref> {
    let note = pod.metadata.annotations.get(annotation::VPA_UPDATES)?;
    let (name, _) = note.strip_prefix("Pod resources updated by ")?.split_once(':')?;
    Some(Ref {
        api_version: "autoscaling.k8s.io/v1".into(),
        kind: "VerticalPodAutoscaler".into(),
        namespace: pod.metadata.namespace.clone(),
        name: name.into(),
    })
}
