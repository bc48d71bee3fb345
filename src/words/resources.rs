//! Sentences for a node that lacks room, and for where a request comes from.

use itertools::Itertools;

use super::{Blocker, amount, container_name, wrong_unit};
use crate::{
    cluster::{Cluster, Counting, NodeId, NodeSet, pod_total, spelling},
    escape::BREAK,
    model::{CPU, Container, ContainerSlot, LimitRangeItem, MEMORY, PODS, Pod, Quantity, Ref, annotation},
    scheduler::Shortage,
};

/// Ends the line about room that is of no use to one pod.
pub(super) const SCATTERED: &str = "is free in all, but spread over these nodes";

/// An amount in the scheduler's units.
pub fn units(resource: &str, units: i64) -> String {
    amount(resource, Quantity::from_scheduler_units(resource, units).milli())
}

pub(super) fn shortage(
    cluster: &Cluster,
    pod: &Pod,
    nodes: &NodeSet,
    shortage: &Shortage,
    say: impl Fn(String) -> Blocker,
) -> Blocker {
    let Shortage { resource, wanted, too_small, closest, free, allocatable, free_in_group } = shortage;
    let (show, node, alone) = (|n: &i64| units(resource, *n), cluster.node(*closest), nodes.len() == 1);
    let name = &node.metadata.name;
    let about = |n: &i64| super::roughly(resource, Quantity::from_scheduler_units(resource, *n).milli());
    if resource == PODS {
        let example = if alone { String::new() } else { format!(" on {name}") };
        return say(format!("no room for another pod: the limit is {allocatable}{example}"))
            .blaming([node.metadata.reference()]);
    }
    let has = match (too_small, alone) {
        (true, _) if *allocatable == 0 => none_of(cluster, resource, alone),
        (true, true) => format!("even empty, it has only {}", show(allocatable)),
        (true, false) => format!("even empty, the largest has only {} ({name})", show(allocatable)),
        (false, true) => format!("{} of {} is free", about(free), about(allocatable)),
        (false, false) if *free == 0 => "none is free".into(),
        (false, false) => format!("no node has more than {} free", show(free)),
    };
    let mut lines = vec![format!("needs {} {resource}; {has}", show(wanted))];
    if !too_small && free_in_group >= wanted {
        lines.push(format!("{} {resource} {SCATTERED}", about(free_in_group)));
    }
    let origin = Origin::of(cluster, pod, resource);
    lines.extend(origin.words);
    let blocker = say(lines.join(BREAK.as_str())).blaming(origin.range).blaming([node.metadata.reference()]);
    Blocker { path: origin.path, meant: origin.meant, ..blocker }
}

fn none_of(cluster: &Cluster, resource: &str, alone: bool) -> String {
    let offered = cluster.nodes.iter().flat_map(|node| node.status.allocatable.iter());
    let offered =
        offered.filter(|(_, amount)| amount.milli() > 0).map(|(name, _)| name).unique().collect_vec();
    if offered.iter().any(|name| *name == resource) {
        return if alone { "it has none" } else { "these have none" }.into();
    }
    match spelling::closest_label_key(resource, &offered) {
        Some(meant) => format!("no node has any, but there is {meant}"),
        None if resource.contains('/') => "no node has any: is its device plugin running?".into(),
        None => "no node has any".into(),
    }
}

/// What makes a request as large as it is, where the pod's author may not expect it.
#[derive(Default)]
struct Origin {
    words: Option<String>,
    path: Option<String>,
    range: Option<Ref>,
    meant: Option<Quantity>,
}

impl Origin {
    fn of(cluster: &Cluster, pod: &Pod, resource: &str) -> Self {
        if pod.spec.resources.requests.has(resource) {
            let words = Some("that is the pod-level request in spec.resources".into());
            return Self {
                words,
                path: Some(format!("spec.resources.requests.{resource}")),
                ..Self::default()
            };
        }
        let asking = pod.spec.all_containers().filter_map(|(slot, container)| {
            Some((slot, container, container.resources.requests.get(resource)?))
        });
        let (running, starting): (Vec<_>, Vec<_>) =
            asking.partition(|(slot, container, _)| !slot.init || container.is_sidecar());
        let sum: i128 = running.iter().map(|(_, _, request)| request.milli()).sum();
        let overhead = pod.spec.overhead.get(resource);
        let total = pod_total(pod, Counting::Requests).get(resource).unwrap_or(0)
            - overhead.map_or(0, Quantity::milli);
        let deciding = if total > sum { &starting } else { &running };
        let Some(&(slot, container, request)) =
            deciding.iter().rev().max_by_key(|(_, _, request)| request.milli())
        else {
            return Self {
                words: overhead.map(|_| "that is the overhead of its RuntimeClass".into()),
                ..Self::default()
            };
        };

        let name = container_name(pod, slot);
        let range = defaulting_range(cluster, pod, slot, container, resource);
        let mut parts = Vec::new();
        if let Some(range) = &range {
            parts.push(format!("{name} sets no request, and gets {request} from LimitRange {}", range.name));
        } else if is_copied_from_limit(cluster, pod, container, resource) {
            parts.push(format!("{name} sets no request, so its limit of {request} counts as one"));
        } else if total > sum {
            parts.push(format!(
                "{name} asks for {request}; once started, the pod needs only {}",
                amount(resource, sum)
            ));
        } else if running.len() > 1 {
            let shares =
                running.iter().map(|(_, container, request)| format!("{} {request}", container.name));
            parts.push(format!("by container: {}", super::truncated_list(shares, 4)));
        }
        parts.extend(
            overhead.map(|overhead| format!("RuntimeClass {} adds {overhead}", pod.spec.runtime_class_name)),
        );
        parts.extend(wrong_unit(resource, request));
        Self {
            words: (!parts.is_empty()).then(|| parts.join("; ")),
            path: Some(format!("{slot}.resources.requests.{resource}")),
            range,
            meant: request.probably_meant(resource),
        }
    }
}

fn in_template<'a>(cluster: &'a Cluster, pod: &Pod, container: &Container) -> Option<&'a Container> {
    let template = &cluster.controller_of(&pod.metadata)?.spec.template.spec;
    template.all_containers().map(|(_, written)| written).find(|written| written.name == container.name)
}

fn is_copied_from_limit(cluster: &Cluster, pod: &Pod, container: &Container, resource: &str) -> bool {
    // An extended resource is normally written as a limit alone.
    !resource.contains('/')
        && in_template(cluster, pod, container).is_some_and(|written| {
            !written.resources.requests.has(resource) && written.resources.limits.has(resource)
        })
}

fn defaulting_range(
    cluster: &Cluster,
    pod: &Pod,
    slot: ContainerSlot,
    container: &Container,
    resource: &str,
) -> Option<Ref> {
    // The note reads `LimitRanger plugin set: cpu, memory request for container app; ...`.
    let ending = format!(" request for {}", container_name(pod, slot));
    let note = pod.metadata.annotations.get(annotation::LIMIT_RANGER);
    let noted = note.is_some_and(|note| {
        note.split("; ").any(|part| part.strip_suffix(&ending).is_some_and(|set| set.contains(resource)))
    });
    let unset = in_template(cluster, pod, container).is_some_and(|written| {
        !written.resources.requests.has(resource) && !written.resources.limits.has(resource)
    });
    let gives = |item: &LimitRangeItem| {
        [&item.default_request, &item.default, &item.max, &item.min].iter().any(|list| list.has(resource))
    };
    let mut ranges = cluster.limit_ranges.within(&pod.metadata.namespace).filter(|_| noted || unset);
    ranges.find(|range| range.spec.limits.iter().any(gives)).map(|range| range.metadata.reference())
}

/// Per resource that the pod asks for: its name, the request, what the node has free, and its allocatable.
pub fn room(cluster: &Cluster, pod: &Pod, node: NodeId) -> Vec<[String; 4]> {
    let requests = pod_total(pod, Counting::Requests);
    let names = [CPU, MEMORY]
        .into_iter()
        .chain(requests.iter().map(|(name, _)| name.as_str()))
        .chain([PODS])
        .unique();
    let row = |name: &str| {
        let wanted = if name == PODS { 1 } else { requests.units(name) };
        let (free, allocatable) =
            (cluster.free(name)(node).max(0), cluster.node_index.allocatable(name).at(node));
        [name.into(), units(name, wanted), units(name, free), units(name, allocatable)]
    };
    names.map(row).collect()
}
