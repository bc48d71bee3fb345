//! What webhooks add to a pod. No template shows it, but a pod that was already admitted does.

use crate::model::{CONTROLLER_REVISION_HASH, Container, Pod, PodSpec, Resources, Toleration, annotation};

/// Labels that a controller sets pod by pod.
const OWN_LABELS: [&str; 5] = [
    CONTROLLER_REVISION_HASH,
    "pod-template-generation",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-completion-index",
];

/// Adds the containers that `sibling` has beyond the template that it was made from.
pub(super) fn with_sidecars(mut pod: Pod, sibling: &Pod, siblings_template: &PodSpec) -> Pod {
    for (slot, container) in sibling.spec.all_containers() {
        let has = |spec: &PodSpec| spec.all_containers().any(|(_, own)| own.name == container.name);
        if !has(siblings_template) && !has(&pod.spec) {
            let spec = pod.spec_mut();
            let list = if slot.init { &mut spec.init_containers } else { &mut spec.containers };
            let mut containers = std::mem::take(list).into_vec();
            // Order decides what an init container runs beside. Elsewhere, the template's indexes stay valid.
            let at = if slot.init { slot.index.min(containers.len()) } else { containers.len() };
            containers.insert(at, container.clone());
            *list = containers.into();
        }
    }
    pod
}

/// Adds all that `sibling` gained on admission: containers, resources, security contexts, tolerations, node
/// selector and labels.
pub(super) fn with_injected(pod: Pod, sibling: &Pod, siblings_template: &PodSpec) -> Pod {
    let mut pod = with_sidecars(pod, sibling, siblings_template);
    // Under another controller, an extra label may be one that the template has since dropped.
    if pod.metadata.controller() == sibling.metadata.controller() {
        let labels = sibling.metadata.labels.iter().filter(|(key, _)| !OWN_LABELS.contains(&key.as_str()));
        pod.metadata.labels.fill_from(&labels.map(|(key, value)| (key.clone(), value.clone())).collect());
    }
    if *sibling.spec == *siblings_template {
        return pod;
    }
    let spec = pod.spec_mut();
    // What came with a RuntimeClass goes with it.
    if spec.runtime_class_name == siblings_template.runtime_class_name {
        for (key, value) in sibling.spec.node_selector.iter() {
            if !siblings_template.node_selector.has(key) && !spec.node_selector.has(key) {
                spec.node_selector.set(key.clone(), value.clone());
            }
        }
        for added in &sibling.spec.tolerations {
            let has = |list: &[Toleration]| {
                list.iter().any(|own| own.key == added.key && own.effect == added.effect)
            };
            if !has(&siblings_template.tolerations) && !has(&spec.tolerations) {
                spec.tolerations.push(added.clone());
            }
        }
    }
    if spec.scheduler() == siblings_template.scheduler() {
        spec.scheduler_name = sibling.spec.scheduler_name.clone();
    }
    copy_security(spec, &sibling.spec, siblings_template);
    // A later generation was resized in place, which a new pod does not inherit.
    if sibling.metadata.generation <= 1 {
        spec.all_containers_mut().for_each(|own| copy_resources(own, sibling, siblings_template));
    }
    pod
}

/// A context that has not been edited since would be filled in as it was before.
fn copy_security(spec: &mut PodSpec, admitted: &PodSpec, template: &PodSpec) {
    if spec.security() == template.security() {
        spec.security_context.clone_from(&admitted.security_context);
    }
    for own in spec.all_containers_mut() {
        let [written, admitted] = [template, admitted]
            .map(|spec| spec.all_containers().map(|(_, other)| other).find(|other| other.name == own.name));
        if let Some(admitted) =
            admitted.filter(|_| written.is_some_and(|was| was.security() == own.security()))
        {
            own.security_context.clone_from(&admitted.security_context);
        }
    }
}

fn copy_resources(own: &mut Container, sibling: &Pod, template: &PodSpec) {
    let resources = |spec: &PodSpec| {
        spec.all_containers()
            .find(|(_, other)| other.name == own.name)
            .map(|(_, other)| other.resources.clone())
    };
    let (Some(written), Some(admitted)) = (resources(template), resources(&sibling.spec)) else { return };
    if written != own.resources {
        return;
    }
    // A LimitRange's defaults are applied afresh: they may have changed since.
    let defaulted = sibling.metadata.annotations.has(annotation::LIMIT_RANGER);
    let Resources { requests, limits } = &mut own.resources;
    for (list, admitted) in [(requests, admitted.requests), (limits, admitted.limits)] {
        for (resource, amount) in admitted.iter() {
            if list.get(resource).map_or(!defaulted, |own| own.milli() != amount.milli()) {
                list.set(resource.clone(), amount.clone());
            }
        }
    }
}
