//! Pods by node, owner, label, port, claim and affinity term.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, Hash, Hasher},
    sync::Arc,
};

use itertools::{Either, Itertools};
use rustc_hash::FxBuildHasher;

use super::{
    Behaviour, Counting, NodeId, Version,
    multimap::{Column, Columns, LabelKey, Multimap},
    pod_total,
    requests::{requests_the_same, scored_on_node},
};
use crate::model::{
    Affinity, ContainerPort, ContainerSlot, LabelSelector, Labels, Meta, PODS, Pod, PodAffinityTerm, PodSpec,
    Ref, Text,
};

/// A pod, with the fields that the filters read most often copied beside the pointer.
#[derive(Clone)]
pub struct IndexedPod {
    pub pod: Arc<Pod>,
    /// Where the scheduler counts it: nowhere if it is unbound, finished, or its node is unknown.
    pub node: Option<NodeId>,
    pub terminating: bool,
}

/// Whether a term is required affinity, required anti-affinity or a preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stance {
    Requires,
    Forbids,
    /// Negative for an anti-affinity.
    Prefers(i32),
}

/// An affinity term of a bound pod. Replicas share one.
#[derive(PartialEq, Eq, Hash)]
pub struct BoundPodTerm {
    pub namespace: Text,
    pub stance: Stance,
    pub term: PodAffinityTerm,
}

/// The pods with the same namespace and labels, which a selector tests once.
#[derive(Clone, PartialEq, Eq)]
struct Cohort {
    /// Of the other fields, which are too long to hash for each look-up.
    hash: u64,
    namespace: Text,
    labels: Labels,
}

impl Cohort {
    fn of(pod: &Pod) -> Self {
        let Meta { namespace, labels, .. } = &pod.metadata;
        Self {
            hash: FxBuildHasher.hash_one((namespace, labels)),
            namespace: namespace.clone(),
            labels: labels.clone(),
        }
    }
}

impl Hash for Cohort {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

#[derive(Clone)]
pub struct PodIndex {
    version: Version,
    by_node: Multimap<Text, Arc<Pod>>,
    by_owner: Multimap<Ref, Arc<Pod>>,
    by_nominated_node: Multimap<(), Arc<Pod>>,
    rejected_by_node: Multimap<Text, Arc<Pod>>,
    cohorts: Multimap<Cohort, IndexedPod>,
    cohorts_by_namespace: Multimap<Text, Arc<Cohort>>,
    cohorts_by_label: Multimap<LabelKey, Arc<Cohort>>,
    by_host_port: Multimap<i32, IndexedPod>,
    by_claim: Multimap<(Text, Text), IndexedPod>,
    by_term: Multimap<Arc<BoundPodTerm>, IndexedPod>,
    /// Terms by a label that their selector requires, if any. The key has no namespace, since a term may span several.
    terms_by_label: Multimap<LabelKey, Arc<BoundPodTerm>>,
    requested: Columns,
    scored: Columns,
    /// How many claims and disks the pods on each node name, in one column.
    storage_volumes: Columns,
    /// How many bound pods have each priority, and what they request.
    priorities: BTreeMap<i32, (i64, Arc<Columns>)>,
}

/// The ports that a pod holds on its node.
pub fn host_ports(
    spec: &PodSpec,
    version: Version,
) -> impl Iterator<Item = (ContainerSlot, usize, &ContainerPort)> {
    let sidecars = version.has(Behaviour::SidecarHostPorts);
    let running = spec
        .all_containers()
        .filter(move |(slot, container)| !slot.init || (sidecars && container.is_sidecar()));
    running
        .flat_map(|(slot, container)| {
            container.ports.iter().enumerate().map(move |(index, port)| (slot, index, port))
        })
        .filter(|(_, _, port)| port.host_port > 0)
}

impl Affinity {
    /// Every term about other pods, required or preferred.
    pub fn pod_terms(&self) -> impl Iterator<Item = (Stance, &PodAffinityTerm)> {
        let sides =
            [(&self.pod_affinity, Stance::Requires, 1), (&self.pod_anti_affinity, Stance::Forbids, -1)];
        sides.into_iter().flat_map(|(side, stance, sign)| {
            let preferred = side
                .preferred
                .iter()
                .map(move |p| (Stance::Prefers(p.weight.saturating_mul(sign)), &p.pod_affinity_term));
            side.required.iter().map(move |term| (stance, term)).chain(preferred)
        })
    }
}

fn affinity_terms(pod: &Pod) -> impl Iterator<Item = Arc<BoundPodTerm>> {
    let namespace = &pod.metadata.namespace;
    let terms = pod.spec.affinity().pod_terms();
    terms.map(|(stance, term)| {
        Arc::new(BoundPodTerm { namespace: namespace.clone(), stance, term: term.clone() })
    })
}

impl PodIndex {
    pub(super) fn new(version: Version) -> Self {
        Self {
            version,
            by_node: Multimap::default(),
            by_owner: Multimap::default(),
            by_nominated_node: Multimap::default(),
            rejected_by_node: Multimap::default(),
            cohorts: Multimap::default(),
            cohorts_by_namespace: Multimap::default(),
            cohorts_by_label: Multimap::default(),
            by_host_port: Multimap::default(),
            by_claim: Multimap::default(),
            by_term: Multimap::default(),
            terms_by_label: Multimap::default(),
            requested: Columns::default(),
            scored: Columns::default(),
            storage_volumes: Columns::default(),
            priorities: BTreeMap::new(),
        }
    }

    pub(super) fn add(&mut self, pod: &Arc<Pod>, node: Option<NodeId>) {
        let Meta { namespace, labels, .. } = &pod.metadata;
        let node = node.filter(|_| !pod.is_finished());
        let member = IndexedPod { pod: pod.clone(), node, terminating: pod.metadata.is_terminating() };
        self.by_node.push(pod.node.clone(), pod.clone());
        if let Some(owner) = pod.metadata.controller_ref() {
            self.by_owner.push(owner, pod.clone());
        }
        if !pod.is_bound() && !pod.status.nominated_node_name.is_empty() && pod.is_active() {
            self.by_nominated_node.push((), pod.clone());
        }
        if pod.is_rejected() {
            self.rejected_by_node.push(pod.node.clone(), pod.clone());
        }
        if self.cohorts.push(Cohort::of(pod), member.clone()) {
            let cohort = Arc::new(Cohort::of(pod));
            self.cohorts_by_namespace.push(namespace.clone(), cohort.clone());
            for label in labels.iter() {
                self.cohorts_by_label.push(LabelKey::of(namespace, Some(label)), cohort.clone());
            }
        }
        for claim in pod.claim_names() {
            self.by_claim.push((namespace.clone(), claim), member.clone());
        }
        let Some(node) = node else { return };
        for (_, _, port) in host_ports(&pod.spec, self.version) {
            self.by_host_port.push(port.host_port, member.clone());
        }
        for held in affinity_terms(pod) {
            if self.by_term.push(held.clone(), member.clone()) {
                self.index_term(held);
            }
        }
        self.count_requests(pod, node, 1);
    }

    pub(super) fn remove(&mut self, pod: &Arc<Pod>, node: Option<NodeId>) {
        let namespace = &pod.metadata.namespace;
        let is_pod = |other: &Arc<Pod>| Arc::ptr_eq(other, pod);
        let is_member = |member: &IndexedPod| is_pod(&member.pod);
        let member = self.cohorts.remove(&Cohort::of(pod), is_member);
        // A pod that was indexed before its node existed was never counted on it.
        let node = node.and(member.and_then(|member| member.node));
        self.by_node.remove(&pod.node, is_pod);
        if let Some(owner) = pod.metadata.controller_ref() {
            self.by_owner.remove(&owner, is_pod);
        }
        if !pod.is_bound() {
            self.by_nominated_node.remove(&(), is_pod);
        }
        if pod.is_rejected() {
            self.rejected_by_node.remove(&pod.node, is_pod);
        }
        for claim in pod.claim_names() {
            self.by_claim.remove(&(namespace.clone(), claim), is_member);
        }
        let Some(node) = node else { return };
        for (_, _, port) in host_ports(&pod.spec, self.version) {
            self.by_host_port.remove(&port.host_port, is_member);
        }
        for held in affinity_terms(pod) {
            self.by_term.remove(&held, is_member);
        }
        self.count_requests(pod, node, -1);
    }

    /// Says whether it could: only for a bound pod that holds the same and is in the same lists, as when it starts.
    pub(super) fn update(&mut self, old: &Arc<Pod>, new: &Arc<Pod>) -> bool {
        let Meta { namespace, labels, owner_references, .. } = &new.metadata;
        let is_alike = new.is_bound()
            && old.node == new.node
            && Arc::ptr_eq(&old.spec, &new.spec)
            && old.metadata.labels == *labels
            && old.metadata.owner_references == *owner_references
            && !old.is_finished()
            && !new.is_finished()
            && requests_the_same(old, new);
        if !is_alike {
            return false;
        }
        let is_pod = |other: &Arc<Pod>| Arc::ptr_eq(other, old);
        let is_member = |member: &IndexedPod| is_pod(&member.pod);
        let renew = |pod: &mut Arc<Pod>| *pod = new.clone();
        let renew_member = |member: &mut IndexedPod| {
            (member.pod, member.terminating) = (new.clone(), new.metadata.is_terminating())
        };
        self.by_node.change(&new.node, is_pod, renew);
        if let Some(owner) = new.metadata.controller_ref() {
            self.by_owner.change(&owner, is_pod, renew);
        }
        self.cohorts.change(&Cohort::of(new), is_member, renew_member);
        for claim in new.claim_names() {
            self.by_claim.change(&(namespace.clone(), claim), is_member, renew_member);
        }
        for (_, _, port) in host_ports(&new.spec, self.version) {
            self.by_host_port.change(&port.host_port, is_member, renew_member);
        }
        for held in affinity_terms(new) {
            self.by_term.change(&held, is_member, renew_member);
        }
        true
    }

    /// Keeps changes cheap in a long series of what-ifs, each of which drops the one before.
    pub fn compact(&mut self) {
        self.by_node.compact();
        self.by_owner.compact();
        self.cohorts.compact();
        self.by_term.compact();
    }

    /// Indexes a term by the rarest label that its selector requires, which keeps every list short.
    fn index_term(&mut self, held: Arc<BoundPodTerm>) {
        let Some(selector) = &held.term.label_selector else { return };
        let choices = selector.required_labels().map(|(key, values)| {
            values.iter().unique().map(|value| LabelKey::of("", Some((key, value)))).collect_vec()
        });
        let crowd =
            |labels: &Vec<_>| labels.iter().map(|label| self.terms_by_label.get(label).len()).sum::<usize>();
        for label in choices.min_by_key(crowd).unwrap_or(vec![LabelKey::of("", None)]) {
            self.terms_by_label.push(label, held.clone());
        }
    }

    fn count_requests(&mut self, pod: &Pod, node: NodeId, sign: i64) {
        let (peers, by_peers) = self.priorities.entry(pod.spec.priority()).or_default();
        let (requests, by_peers) = (pod_total(pod, Counting::Requests), Arc::make_mut(by_peers));
        let amounts = requests.in_scheduler_units().map(|(resource, amount)| (resource.as_str(), amount));
        for (resource, amount) in [(PODS, 1)].into_iter().chain(amounts) {
            self.requested.add(resource, node, sign * amount);
            by_peers.add(resource, node, sign * amount);
        }
        let volumes = pod.spec.volumes.iter().filter(|volume| volume.is_storage()).count() as i64;
        if volumes > 0 {
            self.storage_volumes.add("", node, sign * volumes);
        }
        *peers += sign;
        if *peers == 0 {
            self.priorities.remove(&pod.spec.priority());
        }
        for (resource, amount) in scored_on_node(pod, self.version).in_scheduler_units() {
            self.scored.add(resource, node, sign * amount);
        }
    }

    pub fn requested(&self, resource: &str) -> Column<'_> {
        self.requested.get(resource)
    }

    /// The pods of no node request more.
    pub(super) fn requested_ceiling(&self, resource: &str) -> i64 {
        self.requested.ceiling(resource)
    }

    /// What the pods of each lower priority request.
    pub fn requested_below(&self, priority: i32, resource: &str) -> impl Iterator<Item = Column<'_>> {
        self.priorities.range(..priority).map(move |(_, (_, requested))| requested.get(resource))
    }

    /// Requests as `Counting::Scoring` has them.
    pub fn scored(&self, resource: &str) -> Column<'_> {
        self.scored.get(resource)
    }

    /// How many claims and disks the pods on a node name. No driver has more volumes than that in use there.
    pub fn storage_volumes(&self, node: NodeId) -> usize {
        self.storage_volumes.get("").at(node) as usize
    }

    /// Among the pods that hold resources on a node.
    pub fn lowest_priority(&self) -> Option<i32> {
        self.priorities.keys().next().copied()
    }

    /// The pods bound to a node, finished ones too. The empty name gives the unbound pods.
    pub fn on_node(&self, name: &str) -> &[Arc<Pod>] {
        self.by_node.get(name)
    }

    pub(super) fn rejected_on(&self, node: &str) -> &[Arc<Pod>] {
        self.rejected_by_node.get(node)
    }

    pub fn owned_by(&self, owner: &Ref) -> &[Arc<Pod>] {
        self.by_owner.get(owner)
    }

    /// Unbound pods for which the scheduler is keeping room on a node.
    pub fn nominated(&self) -> &[Arc<Pod>] {
        self.by_nominated_node.get(&())
    }

    pub fn holding_port(&self, port: i32) -> &[IndexedPod] {
        self.by_host_port.get(&port)
    }

    pub fn using_claim(&self, namespace: &Text, claim: &Text) -> &[IndexedPod] {
        self.by_claim.get(&(namespace.clone(), claim.clone()))
    }

    /// The pods of a namespace, in any phase, that a selector matches.
    pub fn select<'a>(
        &'a self,
        namespace: &'a Text,
        selector: &'a LabelSelector,
    ) -> impl Iterator<Item = &'a IndexedPod> {
        let with_label = move |key: &Text, value: &Text| {
            self.cohorts_by_label.get(&LabelKey::of(namespace, Some((key, value))))
        };
        // The cohorts with the rarest of the required labels are tested, or else all those of the namespace.
        let (mut rarest, mut fewest) = (None, usize::MAX);
        for (key, values) in selector.required_labels() {
            let (lists, count) = match values {
                [value] => {
                    let list = with_label(key, value);
                    (Either::Left(list.iter()), list.len())
                }
                _ => {
                    let lists = values.iter().unique().map(|value| with_label(key, value)).collect_vec();
                    let count = lists.iter().map(|list| list.len()).sum();
                    (Either::Right(lists.into_iter().flatten()), count)
                }
            };
            if count < fewest {
                (rarest, fewest) = (Some(lists), count);
            }
            if fewest <= 1 {
                break;
            }
        }
        let candidates =
            rarest.unwrap_or_else(|| Either::Left(self.cohorts_by_namespace.get(namespace).iter()));
        candidates
            .filter(move |cohort| cohort.namespace == *namespace && selector.matches(&cohort.labels))
            .flat_map(|cohort| self.cohorts.get(&**cohort))
    }

    /// The terms of bound pods that could select a pod with these labels, each with the pods that have it.
    pub fn terms_near<'a>(
        &'a self,
        labels: &'a Labels,
    ) -> impl Iterator<Item = (&'a BoundPodTerm, &'a [IndexedPod])> {
        let keys = labels.iter().map(Some).chain([None]).map(|label| LabelKey::of("", label));
        keys.flat_map(|key| self.terms_by_label.get(&key)).map(|held| (&**held, self.by_term.get(held)))
    }
}
