//! Spread and pod affinity for a node that does not exist yet. A domain counts as soon as a pool could launch in it.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;

use super::{
    demands::Demands,
    pool::Pool,
    requirements::{Values, canonical},
};
use crate::{
    cluster::{Cluster, IndexedPod, Stance},
    model::{HOSTNAME, InclusionPolicy, Pod, PodAffinityTerm, SpreadConstraint, Text},
    scheduler,
    simulation::DomainRuleKind,
};

/// One spread constraint or affinity term, preferred ones too.
pub struct DomainRule {
    pub key: Text,
    pub kind: DomainRuleKind,
    /// None for another pod's anti-affinity.
    term: Option<PodAffinityTerm>,
    spread: SpreadConstraint,
    selects_itself: bool,
    /// The pods that it counts, in each domain that is known.
    counts: BTreeMap<Text, i64>,
    /// A pool may launch in a domain that nothing shows.
    is_open: bool,
}

/// The domains that a rule leaves a new node.
pub enum Domains {
    Known(Values),
    /// That depends on domains that nothing shows.
    Unseen,
    None,
}

pub fn rules(cluster: &Cluster, pools: &[Arc<Pool>], Demands { pod, .. }: &Demands) -> Vec<DomainRule> {
    let home = &pod.metadata.namespace;
    let rule = |key: &Text,
                kind,
                term: Option<&PodAffinityTerm>,
                spread: SpreadConstraint,
                counted: Vec<(Text, i64)>| {
        let key = Text::from(canonical(key));
        let is_usable = |pool: &&Arc<Pool>| {
            let mut taints = pool.object.spec.template.spec.taints.iter();
            pool.halt.is_none()
                && (spread.node_taints_policy != InclusionPolicy::Honor
                    || taints.all(|taint| pod.spec.tolerates(taint)))
        };
        let (mut counts, mut is_open) = (BTreeMap::new(), false);
        for pool in pools.iter().filter(is_usable) {
            let domains = match pool.requirements.values(&key) {
                Values::Only(listed) => listed.iter().collect_vec(),
                others => {
                    is_open |= !pool.catalogue.is_complete && pool.is_well_known(&key);
                    pool.catalogue.values(&key).filter(|value| others.has(value)).collect()
                }
            };
            counts.extend(domains.into_iter().map(|domain| (domain.clone(), 0)));
        }
        counted.into_iter().for_each(|(domain, count)| *counts.entry(domain).or_default() += count);
        let selects_itself = term.is_some_and(|term| cluster.term_matches(term, home, pod));
        DomainRule { key, kind, term: term.cloned(), spread, selects_itself, counts, is_open }
    };
    let tally = |key: &Text, members: &mut dyn Iterator<Item = &IndexedPod>| {
        let topology = cluster.node_index.topology(key);
        members.filter_map(|member| Some((topology.value_of(member.node?)?.clone(), 1))).collect_vec()
    };

    let spreads = pod.spec.topology_spread_constraints.iter().map(|spread| {
        let term =
            PodAffinityTerm { label_selector: spread.label_selector.clone(), ..PodAffinityTerm::default() };
        // Every new node is a domain of its own, so other nodes' pods do not matter.
        let counted = if spread.topology_key == HOSTNAME {
            Vec::new()
        } else {
            scheduler::spread_counts(cluster, pod, spread)
        };
        rule(&spread.topology_key, DomainRuleKind::Spread, Some(&term), spread.clone(), counted)
    });
    let own = pod.spec.affinity().pod_terms().map(|(stance, term)| {
        let is_attracted = matches!(stance, Stance::Requires | Stance::Prefers(0..));
        let kind = if is_attracted { DomainRuleKind::Affinity } else { DomainRuleKind::AntiAffinity };
        let counted = tally(&term.topology_key, &mut cluster.selected_by(term, home));
        rule(&term.topology_key, kind, Some(term), SpreadConstraint::default(), counted)
    });
    let repelling = cluster.pod_index.terms_near(&pod.metadata.labels).filter(|(held, _)| {
        held.stance == Stance::Forbids && cluster.term_matches(&held.term, &held.namespace, pod)
    });
    let others = repelling.map(|(held, members)| {
        let (key, kind) = (&held.term.topology_key, DomainRuleKind::AntiAffinity);
        rule(key, kind, None, SpreadConstraint::default(), tally(key, &mut members.iter()))
    });
    spreads.chain(own).chain(others).collect()
}

impl DomainRule {
    /// For a rule on the hostname: whether the pod may join these others on one new node.
    pub fn allows_company(&self, cluster: &Cluster, pod: &Pod, others: &[Pod]) -> bool {
        let selects = |other: &&Pod| {
            self.term.as_ref().is_some_and(|term| cluster.term_matches(term, &pod.metadata.namespace, other))
        };
        let present = others.iter().filter(selects).count() as i64;
        match self.kind {
            DomainRuleKind::Spread => present + i64::from(self.selects_itself) <= self.spread.max_skew.into(),
            DomainRuleKind::Affinity => {
                present > 0 || (self.selects_itself && self.occupied().next().is_none())
            }
            DomainRuleKind::AntiAffinity => present == 0,
        }
    }

    fn occupied(&self) -> impl Iterator<Item = &Text> + Clone {
        self.counts.iter().filter(|(_, count)| **count > 0).map(|(domain, _)| domain)
    }

    /// `required` is what the pod's own selectors leave of the key, and `possible` what the new node could have.
    pub fn domains(&self, required: &Values, possible: &Values) -> Domains {
        let known =
            if self.is_open { possible.clone() } else { Values::only(self.counts.keys()).and(possible) };
        let left = match self.kind {
            DomainRuleKind::Spread => return self.emptiest(required, possible),
            DomainRuleKind::AntiAffinity => known.and(&Values::all_but(self.occupied())),
            DomainRuleKind::Affinity => {
                let near = Values::only(self.occupied()).and(required);
                if near.is_empty() && self.selects_itself { known } else { near.and(possible) }
            }
        };
        if left.is_empty() { Domains::None } else { Domains::Known(left) }
    }

    /// Karpenter picks one of the emptiest by chance, and tries again until one serves.
    fn emptiest(&self, required: &Values, possible: &Values) -> Domains {
        let counts = self.counts.iter().filter(|(domain, _)| required.has(domain)).map(|(_, count)| *count);
        let has_too_few = (counts.clone().count() as i64) < self.spread.min_domains.unwrap_or(0).into();
        let floor = if has_too_few { 0 } else { counts.min().unwrap_or(0) };
        let most = i64::from(self.spread.max_skew) - i64::from(self.selects_itself);
        let allowed =
            self.counts.iter().filter(|(domain, count)| possible.has(domain) && **count - floor <= most);
        let emptiest = allowed.min_set_by_key(|(_, count)| **count);

        let hides_domain = |values: &Values| {
            self.is_open
                && !matches!(values, Values::Only(listed) if listed.iter().all(|one| self.counts.contains_key(one)))
        };
        // A domain that nothing shows has no pods, so it would be the emptiest.
        let is_sure = |count: i64| {
            !hides_domain(required) || (count <= most && (count == 0 || !hides_domain(possible)))
        };
        match emptiest.first() {
            Some((_, count)) if is_sure(**count) => {
                Domains::Known(Values::only(emptiest.iter().map(|(domain, _)| *domain)))
            }
            None if !hides_domain(possible) => Domains::None,
            _ => Domains::Unseen,
        }
    }
}
