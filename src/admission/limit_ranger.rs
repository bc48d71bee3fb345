//! The LimitRanger plugin: defaults for containers, and bounds on containers, pods and claims.

use itertools::Itertools;

use super::{Bound, Bounded, OutOfRange, Refusal, Side};
use crate::{
    cluster::{Cluster, Counting, container_total},
    model::{
        Claim, ContainerSlot, LimitRangeItem, Meta, Pod, PodSpec, Quantity, ResourceList, Resources, Text,
        annotation,
    },
};

fn items<'a>(
    cluster: &'a Cluster,
    namespace: &str,
    r#type: &'a str,
) -> impl Iterator<Item = (&'a Meta, &'a LimitRangeItem)> + use<'a> {
    let all = cluster
        .limit_ranges
        .within(namespace)
        .flat_map(|range| range.spec.limits.iter().map(|item| (&range.metadata, item)));
    all.filter(move |(_, item)| item.r#type == r#type)
}

/// A stored LimitRange has these fallbacks filled in; one from a manifest does not.
fn defaults(item: &LimitRangeItem) -> Resources {
    let (mut limits, mut requests) = (item.default.clone(), item.default_request.clone());
    limits.fill_from(&item.max);
    requests.fill_from(&limits);
    requests.fill_from(&item.min);
    Resources { requests, limits }
}

pub fn admit(cluster: &Cluster, pod: &mut Pod) -> Vec<Refusal> {
    let (namespace, written) = (pod.metadata.namespace.clone(), pod.spec.clone());
    let defaults =
        items(cluster, &namespace, "Container").map(|(range, item)| (range, defaults(item))).collect_vec();
    for (_, default) in &defaults {
        for container in pod.spec_mut().all_containers_mut() {
            container.resources.limits.fill_from(&default.limits);
            container.resources.requests.fill_from(&default.requests);
        }
    }
    annotate(pod, &written);
    super::defaults::apply_late(cluster, pod);

    let mut refusals = Vec::new();
    for ((slot, container), (_, before)) in pod.spec.all_containers().zip(written.all_containers()) {
        let Resources { requests, limits } = &container.resources;
        for (resource, limit) in limits.iter().filter(|(resource, _)| !before.resources.limits.has(resource))
        {
            if let Some(request) = requests.get(resource).filter(|request| request.milli() > limit.milli())
                && let Some((range, _)) = defaults.iter().find(|(_, default)| default.limits.has(resource))
            {
                refusals.push(Refusal::DefaultLimitBelowRequest {
                    range: range.reference(),
                    container: slot,
                    resource: resource.clone(),
                    request: request.clone(),
                    limit: limit.clone(),
                });
            }
        }
        for (range, item) in items(cluster, &namespace, "Container") {
            refusals.extend(check(range, item, &Bounded::Container(slot), &container.resources));
        }
    }
    refusals.extend(above_pod_level(pod, &written, &defaults));
    for (range, item) in items(cluster, &namespace, "Pod") {
        refusals.extend(check(range, item, &Bounded::Pod, &pod_totals(pod)));
    }
    refusals
}

/// What a limit of type `Pod` bounds: the pod-level amount of each resource, or else the containers' total.
fn pod_totals(pod: &Pod) -> Resources {
    let total = |counting: Counting, pod_level: &ResourceList| {
        let summed = container_total(pod, counting);
        let summed: ResourceList =
            summed.iter().map(|(name, milli)| (name.clone(), Quantity::from_milli(name, milli))).collect();
        let mut list = pod_level.clone();
        list.fill_from(&summed);
        list
    };
    Resources {
        requests: total(Counting::Requests, &pod.spec.resources.requests),
        limits: total(Counting::Limits, &pod.spec.resources.limits),
    }
}

/// The API server validates a pod once it has these defaults, against its pod-level resources too.
fn above_pod_level(pod: &Pod, written: &PodSpec, defaults: &[(&Meta, Resources)]) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    let mut check = |side: Side,
                     container: Option<ContainerSlot>,
                     resource: &Text,
                     amount: i128,
                     pod_level: &Quantity| {
        let mut concerned =
            written.all_containers().filter(|(slot, _)| container.is_none_or(|only| only == *slot));
        if amount > pod_level.milli()
            && concerned.any(|(_, container)| !side.of(&container.resources).has(resource))
            && let Some((range, _)) = defaults.iter().find(|(_, default)| side.of(default).has(resource))
        {
            refusals.push(Refusal::DefaultAbovePodLevel {
                range: range.reference(),
                container,
                resource: resource.clone(),
                amount: Quantity::from_milli(resource, amount),
                pod_level: pod_level.clone(),
            });
        }
    };
    for (resource, pod_level) in pod.spec.resources.limits.iter() {
        for (slot, container) in pod.spec.all_containers().filter(|(slot, _)| !slot.init) {
            let limit = container.resources.limits.get(resource).map_or(0, Quantity::milli);
            check(Side::Limit, Some(slot), resource, limit, pod_level);
        }
    }
    for (resource, pod_level) in pod.spec.resources.requests.iter() {
        let total = container_total(pod, Counting::Requests).get(resource).unwrap_or(0);
        check(Side::Request, None, resource, total, pod_level);
    }
    refusals
}

/// Records what was defaulted in the plugin's own annotation, so that a simulated pod reads like a real one.
fn annotate(pod: &mut Pod, written: &PodSpec) {
    let mut notes = Vec::new();
    for ((slot, now), (_, before)) in pod.spec.all_containers().zip(written.all_containers()) {
        for (side, word) in [(Side::Request, "request"), (Side::Limit, "limit")] {
            let names = side.of(&now.resources).iter().map(|(name, _)| name);
            let added = names.filter(|name| !side.of(&before.resources).has(name)).join(", ");
            if !added.is_empty() {
                notes.push(format!(
                    "{added} {word} for {}container {}",
                    if slot.init { "init " } else { "" },
                    now.name
                ));
            }
        }
    }
    if !notes.is_empty() {
        let note = format!("LimitRanger plugin set: {}", notes.join("; "));
        pod.metadata.annotations.set(annotation::LIMIT_RANGER, note.into());
    }
}

pub fn check_claim(cluster: &Cluster, claim: &Claim) -> Vec<Refusal> {
    let subject = Bounded::Claim(claim.metadata.name.clone());
    items(cluster, &claim.metadata.namespace, "PersistentVolumeClaim")
        .flat_map(|(range, item)| check(range, item, &subject, &claim.spec.resources))
        .collect()
}

fn check(range: &Meta, item: &LimitRangeItem, subject: &Bounded, resources: &Resources) -> Vec<Refusal> {
    use Side::{Limit, Request};
    let is_claim = matches!(subject, Bounded::Claim(_));
    let mut refusals = Vec::new();
    for (bound, list) in
        [(Bound::Min, &item.min), (Bound::Max, &item.max), (Bound::Ratio, &item.max_limit_request_ratio)]
    {
        for (resource, allowed) in list.iter() {
            let value = |side: Side| side.of(resources).get(resource).map(Quantity::milli);
            let (request, limit, edge) = (value(Request), value(Limit), allowed.milli());
            let side = match bound {
                Bound::Min if request.is_none_or(|request| request < edge) => Request,
                Bound::Min if !is_claim && limit.is_some_and(|limit| limit < edge) => Limit,
                Bound::Max if !is_claim && limit.is_none_or(|limit| limit > edge) => Limit,
                Bound::Max if request.is_some_and(|request| request > edge) => Request,
                Bound::Ratio if !is_claim => match (request.unwrap_or(0), limit.unwrap_or(0)) {
                    (0, _) => Request,
                    (request, limit)
                        if limit == 0 || limit.saturating_mul(1000) > request.saturating_mul(edge) =>
                    {
                        Limit
                    }
                    _ => continue,
                },
                _ => continue,
            };
            refusals.push(Refusal::OutOfRange(Box::new(OutOfRange {
                range: range.reference(),
                subject: subject.clone(),
                resource: resource.clone(),
                bound,
                allowed: allowed.clone(),
                side,
                request: resources.requests.get(resource).cloned(),
                limit: resources.limits.get(resource).cloned(),
            })));
        }
    }
    refusals
}
