//! The defaults that the API server gives a pod in any namespace, but does not give a pod template.

use crate::{
    cluster::{Behaviour, Cluster, Counting, container_total},
    model::{
        CPU, Effect, MEMORY, NOT_READY, Operator, Pod, PodSpec, Quantity, ResourceList, Resources, Text,
        Toleration, TolerationOperator, UNREACHABLE,
    },
};

pub fn apply(cluster: &Cluster, pod: &mut Pod) {
    let labels = pod.metadata.labels.clone();
    let spec = pod.spec_mut();
    let host_network = spec.host_network;
    for container in spec.all_containers_mut() {
        container.resources.requests.fill_from(&container.resources.limits);
        for port in container.ports.iter_mut().filter(|port| host_network && port.host_port == 0) {
            port.host_port = port.container_port;
        }
    }
    if let Some(affinity) =
        spec.affinity.as_mut().filter(|_| cluster.version.has(Behaviour::AffinityLabelKeys))
    {
        for side in [&mut affinity.pod_affinity, &mut affinity.pod_anti_affinity] {
            let preferred = side.preferred.iter_mut().map(|weighted| &mut weighted.pod_affinity_term);
            for term in side.required.iter_mut().chain(preferred) {
                if let Some(selector) = &mut term.label_selector {
                    selector.merge_label_keys(&term.match_label_keys, &Operator::In, &labels);
                    selector.merge_label_keys(&term.mismatch_label_keys, &Operator::NotIn, &labels);
                }
            }
        }
    }
    if !cluster.version.has(Behaviour::LatePodLevelDefaults) {
        pod_level_requests(pod);
    }
}

/// What newer versions fill in only once the containers have their LimitRange defaults.
pub fn apply_late(cluster: &Cluster, pod: &mut Pod) {
    if !cluster.version.has(Behaviour::LatePodLevelDefaults) || pod.spec.resources == Resources::default() {
        return;
    }
    pod_level_requests(pod);
    let total = container_total(pod, Counting::Limits);
    let limited = [CPU, MEMORY].into_iter().filter(|resource| {
        pod.spec.all_containers().all(|(_, container)| container.resources.limits.has(resource))
    });
    let implied = limited.filter_map(|resource| {
        let request = pod.spec.resources.requests.get(resource).map_or(0, Quantity::milli);
        Some((Text::from(resource), Quantity::from_milli(resource, total.get(resource)?.max(request))))
    });
    let implied: ResourceList = implied.collect();
    pod.spec_mut().resources.limits.fill_from(&implied);
}

/// A pod-level limit with no request asks for the containers' total, or failing that for the limit.
fn pod_level_requests(pod: &mut Pod) {
    if pod.spec.resources.limits.is_empty() {
        return;
    }
    let total = container_total(pod, Counting::Requests);
    let Resources { requests, limits } = &mut pod.spec_mut().resources;
    let implied = limits.iter().map(|(resource, limit)| {
        let summed = total.get(resource).filter(|_| !resource.starts_with("hugepages-"));
        (
            resource.clone(),
            summed.map_or_else(|| limit.clone(), |milli| Quantity::from_milli(resource, milli)),
        )
    });
    requests.fill_from(&implied.collect());
}

/// The DefaultTolerationSeconds plugin.
pub fn tolerate_node_failure(spec: &mut PodSpec) {
    for key in [NOT_READY, UNREACHABLE] {
        let covers = |toleration: &Toleration| {
            (toleration.key == key || toleration.key.is_empty())
                && matches!(toleration.effect, Effect::NoExecute | Effect::Unset)
        };
        if !spec.tolerations.iter().any(covers) {
            spec.tolerations.push(Toleration {
                key: key.into(),
                operator: TolerationOperator::Exists,
                value: Text::default(),
                effect: Effect::NoExecute,
                toleration_seconds: Some(300),
            });
        }
    }
}

/// The ExtendedResourceToleration plugin.
pub fn tolerate_extended_resources(cluster: &Cluster, spec: &mut PodSpec) {
    if cluster.tolerates_extended_resources != Some(true) {
        return;
    }
    for toleration in spec.extended_resources().map(Toleration::of_extended_resource).collect::<Vec<_>>() {
        if !spec.tolerations.contains(&toleration) {
            spec.tolerations.push(toleration);
        }
    }
}
