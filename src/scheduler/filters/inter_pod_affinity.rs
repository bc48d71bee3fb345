//! InterPodAffinity: the pod's own required terms, and the anti-affinity of pods already placed.

use std::{rc::Rc, sync::Arc};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Check, Subject};
use crate::{
    cluster::{IndexedPod, NodeId, NodeSet, Stance, Topology},
    model::{Pod, PodAffinityTerm},
    scheduler::{Reason, check::Delta},
    sorting::Ordered,
};

/// Some pods, counted per domain of one label.
struct DomainCounts<'a> {
    topology: &'a Topology,
    counts: FxHashMap<usize, i64>,
}

impl<'a> DomainCounts<'a> {
    fn new<'m>(topology: &'a Topology, members: impl Iterator<Item = &'m IndexedPod>) -> Self {
        let mut counts = FxHashMap::default();
        members
            .filter_map(|member| topology.domain(member.node?))
            .for_each(|domain| *counts.entry(domain).or_default() += 1);
        Self { topology, counts }
    }

    /// The nodes whose domain has any of the pods.
    fn occupied(&self) -> NodeSet {
        self.topology.nodes_in(self.counts.keys().copied())
    }

    /// Whether the node's domain has any of the pods, once `change` more are on the node.
    #[inline]
    fn is_near(&self, node: NodeId, change: i64) -> bool {
        self.topology.domain(node).is_some_and(|domain| self.counts.get(&domain).unwrap_or(&0) + change > 0)
    }
}

/// One of `members` that shares a domain with the first of `nodes`.
fn neighbour<'m>(
    topology: &Topology,
    nodes: &NodeSet,
    mut members: impl Iterator<Item = &'m IndexedPod>,
) -> Option<Arc<Pod>> {
    let domain = topology.domain(nodes.first()?)?;
    let near = members.find(|member| member.node.and_then(|node| topology.domain(node)) == Some(domain));
    near.map(|member| member.pod.clone())
}

pub fn filter<'a>(subject: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    affinity(subject, checks);
    anti_affinity(subject, checks);
    others_anti_affinity(subject, checks);
}

fn affinity<'a>(Subject { cluster, pod, .. }: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    let (terms, home) = (&pod.spec.affinity().pod_affinity.required, &pod.metadata.namespace);
    let Some(first) = terms.first() else { return };
    // Only a pod that matches every term counts for any of them.
    let wanted = move |other: &Pod| terms.iter().all(|term| cluster.term_matches(term, home, other));
    let partners = cluster
        .selected_by(first, home)
        .filter(|member| member.node.is_some() && wanted(&member.pod))
        .collect_vec();
    let tally = |term: &PodAffinityTerm| {
        DomainCounts::new(cluster.node_index.topology(&term.topology_key), partners.iter().copied())
    };
    let tallies: Rc<[DomainCounts]> = terms.iter().map(tally).collect();
    let counted: i64 = tallies.iter().flat_map(|tally| tally.counts.values()).sum();
    let (matches, wants_itself) = (partners.len(), wanted(pod));
    for term in 0..terms.len() {
        let (labelled, tallies) = (&tallies[term].topology.labelled, tallies.clone());
        let reason = |has_key| move |_: &NodeSet| Reason::PodAffinity { term, has_key, matches };
        checks.push(Check::rejecting(cluster.all_nodes().clone().minus(labelled), reason(false)));
        let rejects = move |node, delta: Delta| {
            let change = delta.count(wanted);
            let keys =
                || tallies.iter().filter(|tally| tally.topology.labelled.contains(node)).count() as i64;
            // A pod that matches its own affinity terms may go anywhere while no other pod matches them.
            let is_first = wants_itself && counted + change * keys() == 0;
            labelled.contains(node) && !tallies[term].is_near(node, change) && !is_first
        };
        checks.push(Check::asking(labelled, rejects, reason(true)).unresolvable());
    }
}

fn anti_affinity<'a>(subject: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    let Subject { cluster, pod, .. } = subject;
    let home = &pod.metadata.namespace;
    for (index, term) in pod.spec.affinity().pod_anti_affinity.required.iter().enumerate() {
        let topology = cluster.node_index.topology(&term.topology_key);
        let tally = DomainCounts::new(topology, cluster.selected_by(term, home));
        let selects = move |other: &Pod| cluster.term_matches(term, home, other);
        checks.push(Check::knowing(
            tally.occupied(),
            move |node, delta| tally.is_near(node, delta.count(selects)),
            move |nodes| {
                let holder = neighbour(topology, nodes, cluster.selected_by(term, home));
                Reason::PodAntiAffinity {
                    term: index,
                    holder: holder.or_else(|| subject.occupant(nodes, selects)),
                }
            },
        ));
    }
}

/// The required anti-affinity terms of `other`, on one topology key, that select the pod.
fn repelling<'p>(
    subject: Subject<'p>,
    key: &'p str,
    other: &'p Pod,
) -> impl Iterator<Item = &'p PodAffinityTerm> {
    let terms = other.spec.affinity().pod_anti_affinity.required.iter();
    terms.filter(move |term| {
        term.topology_key == key && subject.cluster.term_matches(term, &other.metadata.namespace, subject.pod)
    })
}

fn others_anti_affinity<'a>(subject: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    let Subject { cluster, pod, .. } = subject;
    let held = (cluster.pod_index.terms_near(&pod.metadata.labels))
        .filter(|(held, _)| {
            held.stance == Stance::Forbids && cluster.term_matches(&held.term, &held.namespace, pod)
        })
        .map(|(held, members)| (&held.term.topology_key, members));
    let nominated = cluster
        .pod_index
        .nominated()
        .iter()
        .flat_map(|other| &other.spec.affinity().pod_anti_affinity.required);
    let by_key = held.chain(nominated.map(|term| (&term.topology_key, &[][..]))).into_group_map();
    for (key, holders) in by_key.into_iter().ordered_by_key(|(key, _)| *key) {
        let topology = cluster.node_index.topology(key);
        let tally = DomainCounts::new(topology, holders.iter().copied().flatten());
        let terms = move |other: &Pod| repelling(subject, key, other).count() as i64;
        checks.push(Check::knowing(
            tally.occupied(),
            move |node, delta| tally.is_near(node, delta.sum(terms)),
            move |nodes| {
                let holder = neighbour(topology, nodes, holders.iter().copied().flatten());
                let holder = holder.or_else(|| subject.occupant(nodes, |other| terms(other) > 0));
                Reason::Repelled(holder.and_then(|holder| {
                    let term = repelling(subject, key, &holder).next()?.clone();
                    Some((holder, term.into()))
                }))
            },
        ));
    }
}
