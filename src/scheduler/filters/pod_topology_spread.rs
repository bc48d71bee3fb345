//! PodTopologySpread: a `DoNotSchedule` constraint bars domains that are too far ahead of the emptiest.

use std::rc::Rc;

use itertools::Itertools;

use super::{Check, Subject};
use crate::{
    cluster::{Cluster, NodeId, NodeSet, Topology},
    model::{InclusionPolicy, LabelSelector, Operator, Pod, SpreadConstraint, Text, WhenUnsatisfiable},
    scheduler::{Barred, Floor, Reason, Skew, check::Delta},
};

/// A constraint as it applies to one pod.
pub struct AppliedSpread<'a> {
    /// Its place among the pod's constraints, or among the profile's.
    index: usize,
    pub constraint: &'a SpreadConstraint,
    selector: Option<LabelSelector>,
}

impl<'a> AppliedSpread<'a> {
    /// `siblings` is filled in for a profile's constraint, so that the next one need not look for them again.
    fn new(
        Subject { cluster, pod, .. }: Subject,
        (index, constraint): (usize, &'a SpreadConstraint),
        siblings: &mut Option<LabelSelector>,
    ) -> Self {
        let mut selector = constraint.label_selector.clone();
        if pod.spec.topology_spread_constraints.is_empty() {
            selector = Some(siblings.get_or_insert_with(|| cluster.siblings_of(pod)).clone());
        } else if let Some(selector) = &mut selector {
            selector.merge_label_keys(&constraint.match_label_keys, &Operator::In, &pod.metadata.labels);
        }
        Self { index, constraint, selector }
    }
}

/// The pods that one constraint counts, per domain.
pub struct Spread<'a> {
    subject: Subject<'a>,
    constraint: &'a SpreadConstraint,
    selector: Option<LabelSelector>,
    pub topology: &'a Topology,
    /// The nodes whose pods count, and whose domains exist.
    included: NodeSet,
    pub counts: Vec<i64>,
}

impl<'a> Spread<'a> {
    /// `nodes` are those that have the keys which the pod's constraints demand.
    pub fn count(subject: Subject<'a>, applied: AppliedSpread<'a>, nodes: &NodeSet) -> Self {
        let (Subject { cluster, pod, .. }, AppliedSpread { constraint, selector, .. }) = (subject, applied);
        let mut included = nodes.clone();
        if constraint.node_affinity_policy != InclusionPolicy::Ignore {
            included = included.and(&cluster.node_index.allowed_for(&pod.spec));
        }
        if constraint.node_taints_policy == InclusionPolicy::Honor {
            included = included.minus(&cluster.node_index.tainted_against(&pod.spec));
        }
        let topology = cluster.node_index.topology(&constraint.topology_key);
        let mut counts = vec![0; topology.domains()];
        // An empty selector matches the pod itself, yet counts no other.
        if let Some(selector) = selector.as_ref().filter(|selector| !selector.is_empty()) {
            for member in cluster
                .pod_index
                .select(&pod.metadata.namespace, selector)
                .filter(|member| !member.terminating)
            {
                let node = member.node.filter(|node| included.contains(*node));
                if let Some(domain) = node.and_then(|node| topology.domain(node)) {
                    counts[domain] += 1;
                }
            }
        }
        Self { subject, constraint, selector, topology, included, counts }
    }

    fn selects(&self, other: &Pod) -> bool {
        other.metadata.namespace == self.subject.pod.metadata.namespace
            && self.selector.as_ref().is_some_and(|selector| selector.matches(&other.metadata.labels))
    }
}

/// Each domain that a constraint looks at, with the pods that it counts there.
pub fn spread_counts(cluster: &Cluster, pod: &Pod, constraint: &SpreadConstraint) -> Vec<(Text, i64)> {
    let subject = Subject::of(cluster, pod);
    let applied = AppliedSpread::new(subject, (0, constraint), &mut None);
    let Spread { topology, included, counts, .. } = Spread::count(subject, applied, cluster.all_nodes());
    let domains = included.iter().filter_map(|node| topology.domain(node)).unique();
    domains.map(|domain| (topology.value(domain).clone(), counts[domain])).collect()
}

/// The hard or the soft constraints. A profile's apply to a pod that has siblings, and none of its own.
pub fn constraints(subject: Subject<'_>, when: WhenUnsatisfiable) -> Vec<AppliedSpread<'_>> {
    let (all, mut siblings) = (subject.cluster.spread_constraints(&subject.pod.spec), None);
    let wanted = all.iter().enumerate().filter(|(_, constraint)| constraint.when_unsatisfiable == when);
    let found = wanted.map(|one| AppliedSpread::new(subject, one, &mut siblings)).collect();
    if siblings.is_some_and(|siblings| siblings.is_empty()) { Vec::new() } else { found }
}

/// A hard constraint, ready to judge nodes.
struct Limit<'a> {
    spread: Spread<'a>,
    domains: usize,
    /// The two emptiest domains as (count, domain): enough to know the minimum after one domain changes.
    emptiest: [(i64, usize); 2],
    /// The highest skew that a domain may have before the pod joins it.
    allowed: i64,
}

impl<'a> Limit<'a> {
    fn new(spread: Spread<'a>) -> Self {
        let (mut seen, mut domains) = (vec![false; spread.counts.len()], 0);
        let mut emptiest = [(i64::MAX, usize::MAX); 2];
        for domain in spread.included.iter().filter_map(|node| spread.topology.domain(node)) {
            if !std::mem::replace(&mut seen[domain], true) {
                domains += 1;
                let entry = (spread.counts[domain], domain);
                emptiest = [entry.min(emptiest[0]), entry.max(emptiest[0]).min(emptiest[1])];
                if domains == seen.len() {
                    break;
                }
            }
        }
        let allowed = i64::from(spread.constraint.max_skew) - i64::from(spread.selects(spread.subject.pod));
        Self { spread, domains, emptiest, allowed }
    }

    fn has_too_few_domains(&self) -> bool {
        (self.domains as i64) < self.spread.constraint.min_domains.unwrap_or(1).into()
    }

    fn rejected(&self) -> NodeSet {
        let Spread { topology, counts, .. } = &self.spread;
        let minimum = if self.has_too_few_domains() { 0 } else { self.emptiest[0].0 };
        topology.nodes_in(counts.iter().positions(|count| count - minimum > self.allowed))
    }

    #[inline]
    fn rejects(&self, node: NodeId, delta: Delta) -> bool {
        let Some(domain) = self.spread.topology.domain(node) else { return false };
        let mut count = self.spread.counts[domain];
        let mut minimum = self.emptiest[0].0;
        let change = delta.count(|other| self.spread.selects(other));
        if change != 0 && self.spread.included.contains(node) {
            count += change;
            minimum = count.min(self.emptiest[usize::from(self.emptiest[0].1 == domain)].0);
        }
        count - if self.has_too_few_domains() { 0 } else { minimum } > self.allowed
    }

    fn reason(&self, constraint: usize, nodes: &NodeSet) -> Reason {
        let Spread { topology, counts, .. } = &self.spread;
        let domain =
            nodes.iter().filter_map(|node| topology.domain(node)).min_by_key(|domain| counts[*domain]);
        let (minimum, floor) = match self.emptiest[0] {
            _ if self.has_too_few_domains() || self.domains == 0 => (0, Floor::TooFewDomains(self.domains)),
            (count, domain) => {
                (count, Floor::Domain { value: topology.value(domain).clone(), barred: self.barred(domain) })
            }
        };
        let (domain, count) =
            domain.map(|domain| (topology.value(domain).clone(), counts[domain])).unwrap_or_default();
        Reason::Skew(Skew { constraint, domain, count, minimum, floor })
    }

    fn barred(&self, domain: usize) -> Option<Barred> {
        let Spread { subject: Subject { cluster, pod, .. }, topology, included, .. } = &self.spread;
        let nodes = included.filter(|node| topology.domain(node) == Some(domain));
        let allowed = nodes.and(&cluster.node_index.allowed_for(&pod.spec));
        if allowed.is_empty() {
            return Some(Barred::ByNodeAffinity);
        }
        allowed.minus(&cluster.node_index.tainted_against(&pod.spec)).is_empty().then_some(Barred::ByTaints)
    }
}

pub fn filter<'a>(subject: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    let cluster = subject.cluster;
    let hard = constraints(subject, WhenUnsatisfiable::DoNotSchedule);
    let labelled =
        |constraint: &SpreadConstraint| &cluster.node_index.topology(&constraint.topology_key).labelled;
    let with_every_key = hard
        .iter()
        .fold(cluster.all_nodes().clone(), |nodes, applied| nodes.and(labelled(applied.constraint)));
    for applied in hard {
        let AppliedSpread { index, constraint, .. } = applied;
        let unlabelled = cluster.all_nodes().clone().minus(labelled(constraint));
        checks.push(Check::rejecting(unlabelled, move |_| Reason::SpreadLabel { constraint: index }));
        let limit = Rc::new(Limit::new(Spread::count(subject, applied, &with_every_key)));
        let (for_reason, rejected) = (limit.clone(), limit.rejected());
        let rejects = move |node, delta: Delta| limit.rejects(node, delta);
        checks.push(Check::knowing(rejected, rejects, move |nodes| for_reason.reason(index, nodes)));
    }
}
