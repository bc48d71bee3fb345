//! What webhooks add to a pod. No template shows it, but a pod that was already admitted does.

use std::sync::Arc;

use by_address::ByAddress;
use itertools::Itertools;

use crate::{
    cluster::{Cluster, MAX_REMEMBERED_SPECS, Memo, remembered},
    model::{
        CONTROLLER_REVISION_HASH, Container, NodeAffinity, Pod, PodSpec, Resources, Text, Toleration, Volume,
        annotation,
    },
};

/// Labels that a controller sets pod by pod.
const PER_POD_LABELS: [&str; 5] = [
    CONTROLLER_REVISION_HASH,
    "pod-template-generation",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-completion-index",
];

/// All that decides what a new pod's spec takes over from a sibling.
#[derive(PartialEq, Eq, Hash)]
struct Injection {
    namespace: Text,
    new: ByAddress<Arc<PodSpec>>,
    admitted: ByAddress<Arc<PodSpec>>,
    /// The template that the sibling was made from.
    template: ByAddress<Arc<PodSpec>>,
    /// Whether a scheduler answers to the name that the new pod asks for.
    has_scheduler: bool,
    /// A sibling of a later generation was resized in place, which a new pod does not inherit.
    is_resized: bool,
    /// Whether a LimitRange gave the sibling defaults. They are not copied, since they may have changed.
    has_limit_range_defaults: bool,
}

thread_local! {
    static INJECTED: Memo<Injection, Arc<PodSpec>> = const { Memo::new(MAX_REMEMBERED_SPECS) };
}

/// Adds the containers that an admitted pod has beyond the template that it was made from.
pub(super) fn add_sidecars(new: &mut Arc<PodSpec>, admitted: &PodSpec, template: &PodSpec) {
    for (slot, container) in admitted.all_containers() {
        let has = |spec: &PodSpec| spec.container_named(&container.name).is_some();
        if !has(template) && !has(new) {
            let spec = Arc::make_mut(new);
            let list = if slot.init { &mut spec.init_containers } else { &mut spec.containers };
            let mut containers = std::mem::take(list).into_vec();
            // Order decides what an init container runs beside. Elsewhere, the template's indexes stay valid.
            let at = if slot.init { slot.index.min(containers.len()) } else { containers.len() };
            containers.insert(at, container.clone());
            *list = containers.into();
        }
    }
}

/// Adds all that `sibling` gained on admission and that bears on placement, apart from what is a single pod's own.
pub(super) fn with_injected(
    cluster: &Cluster,
    mut pod: Pod,
    sibling: &Pod,
    siblings_template: &Arc<PodSpec>,
) -> Pod {
    // Under another controller, an extra label may be one that the template has since dropped.
    if pod.metadata.labels != sibling.metadata.labels
        && pod.metadata.controller() == sibling.metadata.controller()
    {
        let is_shared =
            |key: &str| !PER_POD_LABELS.contains(&key) && !cluster.pod_topology_labels().contains(&key);
        let labels = sibling.metadata.labels.iter().filter(|(key, _)| is_shared(key));
        pod.metadata.labels.fill_from(&labels.map(|(key, value)| (key.clone(), value.clone())).collect());
    }
    let injection = Injection {
        namespace: pod.metadata.namespace.clone(),
        new: ByAddress(pod.spec.clone()),
        admitted: ByAddress(sibling.spec.clone()),
        template: ByAddress(siblings_template.clone()),
        has_scheduler: cluster.has_scheduler(pod.spec.scheduler()),
        is_resized: sibling.metadata.generation > 1,
        has_limit_range_defaults: sibling.metadata.annotations.has(annotation::LIMIT_RANGER),
    };
    pod.spec = remembered(&INJECTED, cluster, injection, |injection| injected_spec(cluster, injection));
    pod
}

fn injected_spec(cluster: &Cluster, injection: &Injection) -> Arc<PodSpec> {
    let (mut new, admitted, template) =
        (injection.new.0.clone(), &injection.admitted.0, &injection.template.0);
    if admitted == template {
        return new;
    }
    add_sidecars(&mut new, admitted, template);
    let of_namespace = cluster.applied_selector(&injection.namespace);
    let spec = Arc::make_mut(&mut new);
    // What came with a RuntimeClass goes with it.
    if spec.runtime_class_name == template.runtime_class_name {
        for (key, value) in admitted.node_selector.iter() {
            // Admission adds the namespace's selector afresh, which may have changed since.
            let is_from_namespace = of_namespace.as_ref().is_some_and(|selector| selector.labels.has(key));
            if !template.node_selector.has(key) && !spec.node_selector.has(key) && !is_from_namespace {
                spec.node_selector.set(key.clone(), value.clone());
            }
        }
        for added in &admitted.tolerations {
            let has = |list: &[Toleration]| {
                list.iter().any(|known| known.key == added.key && known.effect == added.effect)
            };
            if !has(&template.tolerations) && !has(&spec.tolerations) {
                spec.tolerations.push(added.clone());
            }
        }
    }
    // A name that nothing answers to is more likely a mistake than something that a webhook corrects.
    if spec.scheduler() == template.scheduler() && injection.has_scheduler {
        spec.scheduler_name = admitted.scheduler_name.clone();
    }
    copy_classes(cluster, spec, admitted, template);
    copy_topology(spec, admitted, template);
    copy_claims_and_ports(spec, admitted, template);
    copy_security(spec, admitted, template);
    if !injection.is_resized {
        spec.all_containers_mut().for_each(|container| copy_resources(container, injection));
    }
    // An equal spec is shared with the sibling, because a large drain holds many replacements in memory at once.
    if new == *admitted { admitted.clone() } else { new }
}

/// Takes a field as admission left it, unless the template has changed it since.
fn copy_field<T: Clone + PartialEq>(new: &mut T, admitted: &T, template: &T) {
    if new == template {
        new.clone_from(admitted);
    }
}

/// Appends the items that admission added. `key` tells an added item from one that admission only filled in.
fn copy_added<T: Clone, K: PartialEq>(
    new: &mut Vec<T>,
    admitted: &[T],
    template: &[T],
    key: impl Fn(&T) -> K,
) {
    let mut written = template.iter().map(&key).collect_vec();
    for item in admitted {
        match written.iter().position(|known| *known == key(item)) {
            Some(at) => _ = written.remove(at),
            None => new.push(item.clone()),
        }
    }
}

fn copy_classes(cluster: &Cluster, spec: &mut PodSpec, admitted: &PodSpec, template: &PodSpec) {
    // The API server names the default class in each pod, and does so afresh for a new one.
    if cluster
        .priority_classes
        .named(&admitted.priority_class_name)
        .is_some_and(|class| !class.global_default)
    {
        copy_field(
            &mut spec.priority_class_name,
            &admitted.priority_class_name,
            &template.priority_class_name,
        );
    }
    copy_field(&mut spec.runtime_class_name, &admitted.runtime_class_name, &template.runtime_class_name);
    copy_field(&mut spec.os, &admitted.os, &template.os);
}

/// The API server merges `matchLabelKeys` into a pod's selectors, so terms are told apart by their topology keys.
fn copy_topology(spec: &mut PodSpec, admitted: &PodSpec, template: &PodSpec) {
    copy_added(
        &mut spec.topology_spread_constraints,
        &admitted.topology_spread_constraints,
        &template.topology_spread_constraints,
        |spread| spread.topology_key.clone(),
    );
    let (admitted, written) = (admitted.affinity(), template.affinity());
    if admitted == written {
        return;
    }
    let new = spec.affinity.get_or_insert_default();
    for (new, admitted, written) in [
        (&mut new.pod_affinity, &admitted.pod_affinity, &written.pod_affinity),
        (&mut new.pod_anti_affinity, &admitted.pod_anti_affinity, &written.pod_anti_affinity),
    ] {
        copy_added(&mut new.required, &admitted.required, &written.required, |term| {
            term.topology_key.clone()
        });
        copy_added(&mut new.preferred, &admitted.preferred, &written.preferred, |term| {
            term.pod_affinity_term.topology_key.clone()
        });
    }
    let (new, admitted, written) = (&mut new.node_affinity, &admitted.node_affinity, &written.node_affinity);
    copy_added(&mut new.preferred, &admitted.preferred, &written.preferred, Clone::clone);
    if new.required == written.required {
        new.required.clone_from(&admitted.required);
        return;
    }
    // The template's node affinity has changed, so only the requirements that admission added are carried over.
    let first_term = |affinity: &NodeAffinity| {
        let term = affinity.required.iter().flat_map(|selector| &selector.node_selector_terms).next();
        term.map(|term| term.match_expressions.clone()).unwrap_or_default()
    };
    let mut added = Vec::new();
    copy_added(&mut added, &first_term(admitted), &first_term(written), Clone::clone);
    if !added.is_empty() {
        let terms = &mut new.required.get_or_insert_default().node_selector_terms;
        terms.resize_with(terms.len().max(1), Default::default);
        terms.iter_mut().for_each(|term| term.match_expressions.extend(added.iter().cloned()));
    }
}

fn copy_claims_and_ports(spec: &mut PodSpec, admitted: &PodSpec, template: &PodSpec) {
    // A StatefulSet's claims are in the new pod already, under its own ordinal.
    let is_added = |volume: &&Volume| {
        let is_storage = volume.persistent_volume_claim.is_some()
            || volume.ephemeral.is_some()
            || volume.attachment().is_some();
        is_storage && !template.volumes.iter().chain(&spec.volumes).any(|known| known.name == volume.name)
    };
    let volumes = admitted.volumes.iter().filter(is_added).cloned().collect_vec();
    spec.volumes.extend(volumes);
    copy_added(&mut spec.resource_claims, &admitted.resource_claims, &template.resource_claims, |claim| {
        claim.name.clone()
    });
    copy_field(&mut spec.host_network, &admitted.host_network, &template.host_network);
    // The API server gave the old pod its host ports only because it was on the host's network.
    if admitted.host_network && !spec.host_network {
        return;
    }
    for container in spec.all_containers_mut() {
        if let Some(admitted) = admitted.container_named(&container.name)
            && let Some(written) = template.container_named(&container.name)
        {
            copy_field(&mut container.ports, &admitted.ports, &written.ports);
        }
    }
}

/// A context that has not been edited since would be filled in as it was before.
fn copy_security(spec: &mut PodSpec, admitted: &PodSpec, template: &PodSpec) {
    if spec.security() == template.security() {
        spec.security_context.clone_from(&admitted.security_context);
    }
    for container in spec.all_containers_mut() {
        if let Some(admitted) = admitted.container_named(&container.name)
            && let Some(written) = template.container_named(&container.name)
            && written.security() == container.security()
        {
            container.security_context.clone_from(&admitted.security_context);
        }
    }
}

fn copy_resources(container: &mut Container, injection: &Injection) {
    let Injection { admitted, template, has_limit_range_defaults, .. } = injection;
    let resources = |spec: &PodSpec| Some(spec.container_named(&container.name)?.resources.clone());
    let (Some(written), Some(admitted)) = (resources(template), resources(admitted)) else { return };
    if written != container.resources {
        return;
    }
    let Resources { requests, limits } = &mut container.resources;
    for (list, admitted) in [(requests, admitted.requests), (limits, admitted.limits)] {
        for (resource, amount) in admitted.iter() {
            if list
                .get(resource)
                .map_or(!has_limit_range_defaults, |written| written.milli() != amount.milli())
            {
                list.set(resource.clone(), amount.clone());
            }
        }
    }
}
