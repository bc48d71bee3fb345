//! DynamicResources: whether a node has devices for the pod's resource claims.

mod allocator;
mod claims;
mod finding;
mod inventory;
mod selector;
#[cfg(test)]
mod tests;

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use allocator::{Outcome, allocate};
use claims::{Claims, PodClaim};
pub use finding::*;
use inventory::{Answer, Inventory};
use itertools::Itertools;

use super::{Check, Subject};
use crate::{
    cluster::{Cluster, NodeId, NodeSet, PublishedDevice},
    model::{
        AllocatedDevice, AllocatedDevices, Allocation, Consumer, NodeSelector, NodeSelectorTerm, Object,
        Operator, Pod, PodResourceClaim, Requirement, ResourceClaim, ResourceSliceSpec, Text,
    },
    scheduler::Reason,
};

impl Claims {
    fn unallocated_on(&self, node: NodeId) -> Vec<&PodClaim> {
        self.wanted.iter().filter(|wanted| wanted.unallocated_on.contains(node)).collect()
    }

    /// Tries to allocate on every node where there is something to allocate.
    fn try_nodes(&self, cluster: &Cluster, each: impl FnMut(NodeId, &Answer)) {
        let nodes = self.wanted.iter().fold(NodeSet::default(), |all, wanted| all.or(&wanted.unallocated_on));
        if !nodes.is_empty() && self.blocks.is_empty() {
            Inventory::of(cluster).try_nodes(&self.wanted, &nodes, each);
        }
    }
}

/// How far the search for devices got on a node, and the request at which it stopped if there is a single one.
fn failed_stage(problem: &DeviceProblem) -> (u8, Option<Text>) {
    match problem {
        DeviceProblem::TooFew(tallies) => {
            let has_class = tallies.iter().any(|tally| tally.of_class > 0);
            let has_match = tallies.iter().any(|tally| tally.matching > 0);
            (u8::from(has_class) + u8::from(has_match), Some(tallies[0].request.clone()))
        }
        DeviceProblem::NoCombination { .. } => (1, None),
        _ => (0, None),
    }
}

pub fn filter<'a>(Subject { cluster, pod, .. }: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    if !cluster.may_use_devices(&pod.spec) {
        return;
    }
    let claims = Claims::of(cluster, pod);
    let mut bar = |nodes: &NodeSet, block: DeviceBlock| {
        checks.push(Check::rejecting(nodes.clone(), move |_| Reason::Devices(block.clone().into())));
    };
    claims.blocks.iter().for_each(|block| bar(cluster.all_nodes(), block.clone()));
    for wanted in &claims.wanted {
        bar(&wanted.unavailable_on, wanted.block(DeviceProblem::Elsewhere(wanted.claim.clone())));
    }
    // Nodes are reported together where the same request fails at the same stage.
    let mut refusals = BTreeMap::<_, Vec<(NodeId, Answer)>>::new();
    claims.try_nodes(cluster, |node, answer| {
        let Outcome::Refused(claim, problem) = &answer.0 else { return };
        let stage = failed_stage(problem);
        let blamed = claims
            .wanted
            .iter()
            .positions(|one| one.unallocated_on.contains(node))
            .nth(*claim)
            .unwrap_or_default();
        refusals
            .entry((claims.wanted[blamed].entry, stage, blamed))
            .or_default()
            .push((node, answer.clone()));
    });
    for ((entry, _, blamed), refused) in refusals {
        let origin = claims.wanted[blamed].origin.clone();
        checks.push(Check::rejecting(refused.iter().map(|(node, _)| *node).collect(), move |nodes| {
            let problems = refused.iter().filter_map(|(node, answer)| match &answer.0 {
                Outcome::Refused(_, problem) => Some((!nodes.contains(*node), problem)),
                _ => None,
            });
            let closest = problems.min_by_key(|(is_other, problem)| match problem {
                DeviceProblem::TooFew(tallies) => {
                    (*is_other, Reverse(tallies.iter().map(|one| (one.free(), one.matching)).max()))
                }
                _ => (*is_other, Reverse(None)),
            });
            let problem = closest.map_or(DeviceProblem::Missing, |(_, problem)| problem.clone());
            Reason::Devices(DeviceBlock { origin: origin.clone(), entry, problem }.into())
        }));
    }
}

/// Why a node that the filter lets pass may yet lack the pod's devices.
pub fn device_gap(cluster: &Cluster, pod: &Pod) -> Option<DeviceGap> {
    if pod.spec.resource_claims.is_empty() && !cluster.may_use_devices(&pod.spec) {
        return None;
    }
    let claims = Claims::of(cluster, pod);
    let (mut first, mut passes) = (None, false);
    claims.try_nodes(cluster, |_, answer| {
        passes |= !matches!(answer.0, Outcome::Refused(..));
        first = first.take().or_else(|| answer.1.clone());
    });
    claims.gap.or(first.filter(|_| passes))
}

/// For each node, the points for how early in each `firstAvailable` it can serve the pod. None if there is no choice.
pub fn device_choice_points(cluster: &Cluster, pod: &Pod, nodes: &[NodeId]) -> Option<Vec<i64>> {
    if pod.spec.resource_claims.is_empty() {
        return None;
    }
    let mut points = vec![0; nodes.len()];
    Claims::of(cluster, pod).try_nodes(cluster, |node, answer| {
        if let (Ok(at), Outcome::Allocated(_, earned)) = (nodes.binary_search(&node), &answer.0) {
            points[at] = *earned;
        }
    });
    points.iter().any(|earned| *earned > 0).then_some(points)
}

/// The claims that are still to be made for a pod from its templates.
pub fn unmade_device_claims(cluster: &Cluster, pod: &Pod) -> Vec<Object> {
    if pod.spec.resource_claims.is_empty() {
        return Vec::new();
    }
    Claims::of(cluster, pod).unmade().map(|wanted| Object::ResourceClaim(wanted.claim.clone())).collect()
}

/// Gives the pod's claims their devices on the node and reserves them, making any that are still to be made.
pub fn reserve_devices(cluster: &mut Cluster, pod: &mut Pod, node: NodeId) {
    if !cluster.may_use_devices(&pod.spec) {
        return;
    }
    let before = cluster.clone();
    let claims = Claims::of(&before, pod);
    let (unallocated, offers) = (claims.unallocated_on(node), Inventory::of(&before).on(node));
    let picks = match allocate(&unallocated, &offers, before.limits.device_steps).0 {
        Outcome::Allocated(picks, _) => picks,
        _ => Vec::new(),
    };
    for wanted in &claims.wanted {
        let mut claim = ResourceClaim::clone(&wanted.claim);
        let devices = picks.iter().filter(|pick| std::ptr::eq(unallocated[pick.claim], wanted));
        let devices = devices.map(|pick| (offers[pick.offer], pick.admin_access)).collect_vec();
        if !devices.is_empty() {
            claim.status.allocation = Some(allocation(&devices));
        }
        if claim.status.allocation.is_none() {
            continue;
        }
        if !claim.status.reserved_for.contains(&Consumer::of(pod)) {
            claim.status.reserved_for.push(Consumer::of(pod));
        }
        if let Some(name) = wanted.fresh.clone() {
            let others =
                pod.status.resource_claim_statuses.iter().filter(|status| status.name != name).cloned();
            let resource_claim_name = claim.metadata.name.clone();
            let made = PodResourceClaim { name: name.clone(), resource_claim_name, ..Default::default() };
            pod.status.resource_claim_statuses = others.chain([made]).collect();
        }
        cluster.put(Object::ResourceClaim(Arc::new(claim)));
    }
}

fn allocation(devices: &[(&PublishedDevice, bool)]) -> Allocation {
    let (mut term, mut results) = (NodeSelectorTerm::default(), Vec::new());
    for &(offer, admin_access) in devices {
        let (name, selector, _) = offer.reach();
        if !name.is_empty() {
            let values = vec![name.clone()];
            term.match_fields =
                vec![Requirement { key: "metadata.name".into(), operator: Operator::In, values }];
        }
        // The API allows a device's selector one term only.
        for device_term in selector.iter().flat_map(|selector| &selector.node_selector_terms) {
            term.match_expressions.extend(device_term.match_expressions.iter().cloned());
            term.match_fields.extend(device_term.match_fields.iter().cloned());
        }
        let ResourceSliceSpec { driver, pool, .. } = &offer.slice.spec;
        let (driver, pool, device) = (driver.clone(), pool.name.clone(), offer.device().name.clone());
        results.push(AllocatedDevice { driver, pool, device, admin_access, ..AllocatedDevice::default() });
    }
    let node_selector =
        (term != NodeSelectorTerm::default()).then(|| NodeSelector { node_selector_terms: vec![term] });
    Allocation { devices: AllocatedDevices { results }, node_selector, ..Allocation::default() }
}
