//! What a pod's claims ask for, before any node is looked at.

use std::sync::Arc;

use itertools::Itertools;

use super::{DeviceBlock, DeviceGap, DeviceProblem, selector::Selector};
use crate::{
    admission,
    cluster::{Behaviour, Cluster, Counting, NodeSet, pod_total},
    model::{
        AllocationMode, Consumer, DeviceClaim, DeviceRequest, Event, ExactDeviceRequest, Kind, Meta, Object,
        Pod, PodResourceClaim, Ref, ResourceClaim, ResourceClaimSpec, ResourceClaimStatus, Text,
    },
};

const MAX_CONSUMERS: usize = 256;

/// One claim of a pod: an existing one, or one that would be made for it.
pub struct PodClaim {
    pub claim: Arc<ResourceClaim>,
    /// What a person edits: the claim, its template, or the class behind an extended resource.
    pub origin: Ref,
    /// Its index in `spec.resourceClaims`; none for an extended resource.
    pub entry: Option<usize>,
    /// Set if the claim has yet to be made: its name within the pod.
    pub fresh: Option<Text>,
    /// The nodes on which it needs devices that it does not have yet.
    pub unallocated_on: NodeSet,
    /// The nodes that cannot reach the claim's devices, while other pods keep those allocated.
    pub unavailable_on: NodeSet,
    /// Per request and alternative, the class's selectors and then its own.
    pub selectors: Vec<Vec<Vec<Arc<Selector>>>>,
}

impl PodClaim {
    pub fn block(&self, problem: DeviceProblem) -> DeviceBlock {
        DeviceBlock { origin: self.origin.clone(), entry: self.entry, problem }
    }
}

#[derive(Default)]
pub struct Claims {
    pub wanted: Vec<PodClaim>,
    /// What bars every node.
    pub blocks: Vec<DeviceBlock>,
    pub gap: Option<DeviceGap>,
}

impl Claims {
    pub fn of(cluster: &Cluster, pod: &Pod) -> Self {
        let mut claims = Self::default();
        if !cluster.version.has(Behaviour::DynamicResources) {
            claims.gap = (!pod.spec.resource_claims.is_empty()).then_some(DeviceGap::Version);
            return claims;
        }
        for (index, entry) in pod.spec.resource_claims.iter().enumerate() {
            claims.add_entry(cluster, pod, index, entry);
        }
        claims.check_quotas(cluster);
        for resource in cluster.mappable_resources(&pod.spec).unique() {
            claims.add_resource(cluster, pod, resource);
        }
        claims
    }

    /// The claims that are still to be made from templates.
    pub fn unmade(&self) -> impl Iterator<Item = &PodClaim> {
        self.wanted.iter().filter(|wanted| wanted.fresh.is_some() && wanted.entry.is_some())
    }

    fn check_quotas(&mut self, cluster: &Cluster) {
        let claims = self.unmade().map(|wanted| Object::ResourceClaim(wanted.claim.clone())).collect_vec();
        let blocks = admission::check_objects(cluster, &claims).into_iter().filter_map(|exceeded| {
            Some(self.unmade().next()?.block(DeviceProblem::OverQuota(exceeded.into())))
        });
        let blocks = blocks.collect_vec();
        self.blocks.extend(blocks);
    }

    fn knows(&mut self, cluster: &Cluster, kind: Kind, namespace: &str) -> bool {
        let known = cluster.knows_device_kind(kind, namespace);
        if !known {
            self.gap = Some(DeviceGap::Unread(kind));
        }
        known
    }

    fn add_entry(&mut self, cluster: &Cluster, pod: &Pod, index: usize, entry: &PodResourceClaim) {
        let namespace = &pod.metadata.namespace;
        let made = pod.status.resource_claim_statuses.iter().find(|status| status.name == entry.name);
        let name = &made.unwrap_or(entry).resource_claim_name;
        let claim = cluster.resource_claims.get(namespace, name);
        // A copy of a pod carries the status of the original, but gets claims of its own.
        let owner = claim.filter(|_| made.is_some()).and_then(|claim| claim.metadata.controller());
        let from_template =
            (made.is_none() && name.is_empty()) || owner.is_some_and(|owner| owner.name != pod.metadata.name);
        let template = &entry.resource_claim_template_name;
        let (kind, name) =
            if from_template { (Kind::ResourceClaimTemplate, template) } else { (Kind::ResourceClaim, name) };
        // A status without a name says that no claim was needed.
        if name.is_empty() || !self.knows(cluster, kind, namespace) {
            return;
        }
        let origin = kind.reference(namespace, name);
        let found = if from_template {
            claim_from_template(cluster, pod, entry)
        } else {
            claim.cloned().ok_or(DeviceProblem::Missing)
        };
        match found {
            Ok(claim) => {
                let fresh = from_template.then(|| entry.name.clone());
                let wanted = pod_claim(claim, origin, Some(index), fresh, cluster.all_nodes().clone());
                self.add(cluster, pod, wanted);
            }
            Err(problem) => self.blocks.push(DeviceBlock { origin, entry: Some(index), problem }),
        }
    }

    fn add_resource(&mut self, cluster: &Cluster, pod: &Pod, resource: &Text) {
        let Some(class) = cluster.device_class_for(resource) else { return };
        let Ok(count @ 1..) = pod_total(pod, Counting::Requests).units(resource).try_into() else { return };
        let device_class_name = class.metadata.name.clone();
        let exactly = Some(ExactDeviceRequest { device_class_name, count, ..Default::default() });
        let requests = vec![DeviceRequest { name: resource.clone(), exactly, ..Default::default() }];
        let spec = ResourceClaimSpec { devices: DeviceClaim { requests, ..Default::default() } };
        let advertised = cluster.node_index.allocatable(resource);
        let nodes = cluster.all_nodes().filter(|node| advertised.at(node) == 0);
        let claim = fresh_claim(pod, resource, spec);
        let wanted = pod_claim(claim, class.metadata.reference(), None, Some(resource.clone()), nodes);
        self.add(cluster, pod, wanted);
    }

    fn add(&mut self, cluster: &Cluster, pod: &Pod, mut wanted: PodClaim) {
        let (claim, this_pod) = (wanted.claim.clone(), Consumer::of(pod));
        if self.wanted.iter().any(|other| Arc::ptr_eq(&other.claim, &claim)) {
            return;
        }
        let others = claim.status.reserved_for.iter().filter(|consumer| **consumer != this_pod).count();
        if claim.metadata.is_terminating() {
            return self.blocks.push(wanted.block(DeviceProblem::Deleting));
        }
        if others >= MAX_CONSUMERS {
            return self.blocks.push(wanted.block(DeviceProblem::FullyReserved(others)));
        }
        if let Some(allocation) = &claim.status.allocation {
            let reached = allocation.node_selector.as_ref().map(|nodes| cluster.node_index.matching(nodes));
            wanted.unallocated_on =
                cluster.all_nodes().clone().minus(reached.as_ref().unwrap_or(cluster.all_nodes()));
            // The scheduler gives up an allocation that is in the way, unless another pod uses it.
            if others > 0 {
                wanted.unavailable_on = std::mem::take(&mut wanted.unallocated_on);
            }
        }
        if !wanted.unallocated_on.is_empty() && !self.prepare(cluster, &mut wanted) {
            wanted.unallocated_on = NodeSet::default();
        }
        self.wanted.push(wanted);
    }

    /// Compiles the selectors, and says whether devices can be searched for.
    fn prepare(&mut self, cluster: &Cluster, wanted: &mut PodClaim) -> bool {
        if !self.knows(cluster, Kind::DeviceClass, "") {
            return false;
        }
        let claim = wanted.claim.clone();
        let DeviceClaim { requests, constraints } = &claim.spec.devices;
        for request in requests {
            let mut alternatives = Vec::new();
            for one in request.alternatives() {
                let Some(class) = cluster.device_classes.named(&one.device_class_name) else {
                    let (request, class) = (request.name_of(one), one.device_class_name.clone());
                    if claim.status.allocation.is_some() {
                        wanted.unavailable_on = wanted.unallocated_on.clone();
                    } else {
                        self.blocks.push(wanted.block(DeviceProblem::ClassMissing { request, class }));
                    }
                    return false;
                };
                let selectors = class.spec.selectors.iter().chain(&one.selectors);
                alternatives.push(selectors.map(|selector| Selector::of(&selector.cel.expression)).collect());
            }
            wanted.selectors.push(alternatives);
        }
        let is_unmodelled = |one: &ExactDeviceRequest| {
            one.capacity.is_some() || matches!(one.allocation_mode, AllocationMode::Other(_))
        };
        if wanted.selectors.iter().any(Vec::is_empty)
            || requests.iter().flat_map(DeviceRequest::alternatives).any(is_unmodelled)
            || constraints.iter().any(|constraint| constraint.match_attribute.is_empty())
        {
            self.gap = Some(DeviceGap::Request);
            return false;
        }
        // An unread rule can only take devices away, so a node without any is still ruled out.
        if cluster.version.has(Behaviour::DeviceTaintRules) {
            self.knows(cluster, Kind::DeviceTaintRule, "");
        }
        // Claims of any namespace may hold a device.
        self.knows(cluster, Kind::ResourceSlice, "") && self.knows(cluster, Kind::ResourceClaim, "")
    }
}

/// The claim that the resource claim controller would create for an entry of `spec.resourceClaims`, or why it cannot.
fn claim_from_template(
    cluster: &Cluster,
    pod: &Pod,
    entry: &PodResourceClaim,
) -> Result<Arc<ResourceClaim>, DeviceProblem> {
    let namespace = &pod.metadata.namespace;
    let Some(template) = cluster.resource_claim_templates.get(namespace, &entry.resource_claim_template_name)
    else {
        return Err(DeviceProblem::Missing);
    };
    if template.spec.spec.admin_request().is_some() && cluster.refuses_admin_access(namespace) {
        return Err(DeviceProblem::AdminAccessRefused);
    }
    // A quota that was read is judged as it stands now.
    let is_simulated = |event: &Event| {
        let mut quotas = cluster.quotas_of(namespace);
        quotas.any(|quota| event.message.contains(&format!("exceeded quota: {},", quota.metadata.name)))
    };
    let is_refusal = |event: &Event| event.reason == "FailedResourceClaimCreation";
    match cluster.latest_event(&pod.metadata, is_refusal) {
        // An event about a template that has since been created is out of date.
        Some(event) if !is_simulated(event) && !event.message.contains("not found") => {
            Err(DeviceProblem::NotCreated(event.message.clone()))
        }
        _ => Ok(fresh_claim(pod, &entry.name, template.spec.spec.clone())),
    }
}

fn pod_claim(
    claim: Arc<ResourceClaim>,
    origin: Ref,
    entry: Option<usize>,
    fresh: Option<Text>,
    nodes: NodeSet,
) -> PodClaim {
    let (unavailable_on, selectors) = Default::default();
    PodClaim { claim, origin, entry, fresh, unallocated_on: nodes, unavailable_on, selectors }
}

fn fresh_claim(pod: &Pod, entry: &str, spec: ResourceClaimSpec) -> Arc<ResourceClaim> {
    let metadata = Meta {
        kind: Kind::ResourceClaim,
        name: smol_str::format_smolstr!("{}-{entry}-(new)", pod.metadata.name),
        namespace: pod.metadata.namespace.clone(),
        owner_references: [pod.metadata.as_controller()].into(),
        ..Meta::default()
    };
    Arc::new(ResourceClaim { metadata, spec, status: ResourceClaimStatus::default() })
}
