//! NodeResourcesFit: requests against what the node has left.

use super::{Check, Subject};
use crate::{
    cluster::{Counting, NodeSet, pod_request, pod_total},
    model::{PODS, Text},
    scheduler::{Reason, Shortage, check::Delta},
};

static SLOT: Text = Text::new_inline(PODS);

pub fn filter<'a>(subject: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    let Subject { cluster, pod, profile } = subject;
    let requests = pod_total(pod, Counting::Requests);
    let wanted =
        requests.in_scheduler_units().filter(|(resource, amount)| *amount > 0 && !profile.ignores(resource));
    for (resource, wanted) in [(&SLOT, 1)].into_iter().chain(wanted) {
        let allocatable = cluster.node_index.allocatable(resource);
        let (free, name) = (cluster.free(resource), resource.clone());
        let short = cluster.short_of(resource, wanted);
        let free_with = move |node, delta: Delta| free(node) - delta.sum(|other| pod_request(other, &name));
        let reason = |too_small: bool| {
            let (free_with, resource) = (free_with.clone(), resource.clone());
            move |nodes: &NodeSet| {
                let has_nominated = !cluster.pod_index.nominated().is_empty();
                let free = |node| {
                    let added = if has_nominated { subject.nominated_on(node) } else { Vec::new() };
                    free_with(node, Delta { added: &added, removed: &[] })
                };
                let (mut closest, mut most, mut free_in_group) = (0, i64::MIN, 0i64);
                for node in nodes.iter() {
                    let free = free(node);
                    let room = if too_small { allocatable.at(node) } else { free };
                    if room > most {
                        (closest, most) = (node, room);
                    }
                    free_in_group = free_in_group.saturating_add(free.max(0));
                }
                Reason::Insufficient(Shortage {
                    resource: resource.clone(),
                    wanted,
                    too_small,
                    closest,
                    free: free(closest).max(0),
                    allocatable: allocatable.at(closest),
                    free_in_group,
                })
            }
        };
        let too_small = short.filter(|node| allocatable.at(node) < wanted);
        let too_full = short.minus(&too_small);
        // Where a node does not advertise it, a class's devices can stand in.
        let too_small = match cluster.device_class_for(resource) {
            Some(_) => too_small.filter(|node| allocatable.at(node) > 0),
            None => too_small,
        };
        if !too_small.is_empty() {
            checks.push(Check::rejecting(too_small, reason(true)));
        }
        let crowded = reason(false);
        let rejects =
            move |node, delta: Delta| wanted > free_with(node, delta) && wanted <= allocatable.at(node);
        checks.push(Check::knowing(too_full, rejects, crowded).wanting(resource.clone(), wanted));
    }
}
