//! Adds the input's objects up under their namespaces' quotas.

use std::collections::{BTreeMap, BTreeSet};

use super::{Basis, Findings, Gap, Problem, Submitted};
use crate::{
    admission::{self, IN_EVERY_NAMESPACE},
    cluster::Cluster,
    model::{Kind, Object, Quantity, Ref, ResourceQuota, Text},
};

/// Amounts are in thousandths.
pub struct OverQuota {
    pub quota: Ref,
    pub key: Text,
    pub hard: Quantity,
    pub used: i128,
    /// What the objects before it in the input add.
    pub earlier: i128,
    /// What the object itself adds.
    pub own: i128,
    /// The least `hard` that admits the whole input.
    pub needed: i128,
    /// The quota is new, and further on in the input.
    pub comes_later: bool,
}

/// One key of one quota.
#[derive(Default)]
struct Account {
    used: i128,
    added: i128,
    refused: i128,
    /// The part of `used` that is taken to be the input's own, where it is unknown which objects exist.
    assumed_own: i128,
}

pub(super) struct Ledger<'a> {
    cluster: &'a Cluster,
    /// With the input's quotas.
    rules: &'a Cluster,
    input: &'a [Submitted],
    basis: Basis,
    accounts: BTreeMap<(Ref, Text), Account>,
    /// Where in the input each new quota is.
    new_quotas: BTreeMap<&'a Ref, usize>,
    /// Those of all the input's kinds.
    resources: BTreeSet<&'a str>,
}

fn charge(
    rules: &Cluster,
    quota: &ResourceQuota,
    key: &str,
    one: &Submitted,
    object: Option<&Object>,
) -> i128 {
    match object {
        Some(object) => admission::object_charge(rules, quota, key, object),
        None => admission::count_charge(quota, key, &one.resource),
    }
}

/// Whether any quota charges for the object.
pub fn charges(rules: &Cluster, one: &Submitted) -> bool {
    rules.quotas_of(&one.target.namespace).any(|quota| {
        quota.spec.hard.iter().any(|(key, _)| charge(rules, &quota, key, one, one.object.as_ref()) > 0)
    })
}

impl<'a> Ledger<'a> {
    pub fn new(cluster: &'a Cluster, rules: &'a Cluster, input: &'a [Submitted], basis: Basis) -> Self {
        let new_quotas = input.iter().enumerate().filter(|(_, one)| {
            matches!(one.object, Some(Object::ResourceQuota(_))) && cluster.find(&one.target).is_none()
        });
        let new_quotas = new_quotas.map(|(at, one)| (&one.target, at)).collect();
        let resources = input.iter().map(|one| one.resource.as_str()).collect();
        Self { cluster, rules, input, basis, accounts: BTreeMap::new(), new_quotas, resources }
    }

    /// Whether `key` may count the object under a plural other than the guessed one.
    fn may_count(&self, quota: &ResourceQuota, key: &str, one: &Submitted) -> bool {
        let Some(counted) = key.strip_prefix("count/").filter(|_| one.is_plural_guessed) else {
            return false;
        };
        let group = |resource: &str| resource.split_once('.').map(|(_, group)| group.to_owned());
        // A quota that names the guessed plural confirms it.
        group(counted) == group(&one.resource)
            && admission::count_charge(quota, key, counted) > 0
            && !self.resources.contains(counted)
            && !quota.spec.hard.has(&format!("count/{}", one.resource))
    }

    /// Whether it is known what the object of this name is charged now, if there is one.
    fn knows(&self, Submitted { target, .. }: &Submitted, key: &str, live: Option<&Object>) -> bool {
        match live {
            Some(Object::Service(live)) => !(live.is_selector_only() && key.starts_with("services.")),
            Some(_) => true,
            None if self.basis == Basis::Files || target.name.is_empty() => true,
            None => target
                .known_kind()
                .is_some_and(|kind| self.cluster.coverage.was_listed(kind, &target.namespace)),
        }
    }

    /// Books the object at `at`, which is to be `object` and is `live` now, unless a quota refuses it.
    pub fn admit(&mut self, at: usize, object: Option<&Object>, live: Option<&Object>, found: &mut Findings) {
        let (cluster, rules, one) = (self.cluster, self.rules, &self.input[at]);
        let is_given =
            |(kind, name): &(Kind, &str)| one.target.name == *name && one.target.kind == kind.name();
        if IN_EVERY_NAMESPACE.iter().any(is_given) {
            return;
        }
        let (mut bookings, mut is_refused) = (Vec::new(), false);
        for quota in &rules.quotas_of(&one.target.namespace).collect::<Vec<_>>() {
            for (key, hard) in quota.spec.hard.iter() {
                if self.may_count(quota, key, one) {
                    found.gap(Gap::Plural { quota: quota.metadata.name.clone(), key: key.clone() }, at);
                }
                let held = live.map_or(0, |live| charge(rules, quota, key, one, Some(live)));
                let change = charge(rules, quota, key, one, object) - held;
                if change == 0 {
                    continue;
                }
                let (name, is_known) = (quota.metadata.reference(), self.knows(one, key, live));
                let account = self.accounts.entry((name.clone(), key.clone())).or_insert_with(|| Account {
                    used: admission::used(cluster, quota, key),
                    ..Account::default()
                });
                let assumed = if is_known { 0 } else { change.min(account.used - account.assumed_own) };
                let (own, before) = (change - assumed, account.used + account.added);
                account.assumed_own += assumed;
                if own > 0 && before + own > hard.milli() {
                    let comes_later = self.new_quotas.get(&name).is_some_and(|place| *place >= at);
                    is_refused |= !comes_later;
                    let over = OverQuota {
                        quota: name.clone(),
                        key: key.clone(),
                        hard: hard.clone(),
                        used: account.used,
                        earlier: account.added,
                        own,
                        needed: 0,
                        comes_later,
                    };
                    found.problems.push((at, Problem::OverQuota(over)));
                } else if !is_known
                    && (before + own + account.assumed_own > hard.milli() || !quota.status.used.has(key))
                {
                    found.gap(Gap::Quota { quota: name.name.clone(), key: key.clone() }, at);
                }
                bookings.push(((name, key.clone()), own));
            }
        }
        for (name, own) in bookings {
            let account = self.accounts.entry(name).or_default();
            *(if is_refused { &mut account.refused } else { &mut account.added }) += own;
        }
    }

    /// Once the whole input is booked.
    pub fn fill_in_totals(&self, found: &mut Findings) {
        for (_, problem) in &mut found.problems {
            if let Problem::OverQuota(over) = problem {
                let Account { used, added, refused, .. } =
                    &self.accounts[&(over.quota.clone(), over.key.clone())];
                over.needed = (used + added + refused).max(over.used + over.earlier + over.own);
            }
        }
    }
}
