//! The ResourceQuota plugin.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use itertools::Itertools;

use super::{
    QuotaExceeded, Refusal, Side, Unset,
    usage::{self, IN_EVERY_NAMESPACE},
};
use crate::{
    cluster::{Cluster, Counting, pod_total},
    model::{
        CPU, Claim, Kind, MEMORY, Meta, Object, Operator, PODS, Pod, PodSpec, Quantity, Ref, Requirement,
        ResourceQuota, Resources, Text,
    },
    sorting::Ordered,
};

/// One object, in thousandths.
pub(super) const ONE: i128 = 1000;

/// Every quota that `copies` of an admitted pod, each with `claims`, would break.
///
/// Use is the quota's `status.used`, which a what-if keeps true with `charge`, or else the sum over the cluster's objects.
pub fn check(
    cluster: &Cluster,
    namespace: &Text,
    pod: Option<&Pod>,
    claims: &[Claim],
    copies: usize,
) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    for quota in &cluster.quotas_of(namespace).filter(|_| copies > 0).collect_vec() {
        let covered = pod.filter(|pod| covers_pod(quota, &pod.spec));
        let unset = covered.map(|pod| unset_values(quota, &pod.spec)).unwrap_or_default();
        if !unset.is_empty() {
            refusals.push(Refusal::QuotaNeedsValues { quota: quota.metadata.reference(), unset });
        }
        for (resource, hard) in quota.spec.hard.iter() {
            let by_claims: i128 = claims.iter().map(|claim| claim_charge(quota, resource, claim)).sum();
            let each = by_claims + covered.map_or(0, |pod| pod_charge(resource, pod));
            if each <= 0 {
                continue;
            }
            let exceeded = QuotaExceeded {
                quota: quota.clone(),
                resource: resource.clone(),
                hard: hard.clone(),
                used: used(cluster, quota, resource),
                each,
                copies,
                charged: if by_claims > 0 { Kind::PersistentVolumeClaim } else { Kind::Pod },
            };
            if exceeded.needed() > hard.milli() {
                refusals.push(Refusal::QuotaExceeded(exceeded));
            }
        }
    }
    refusals
}

/// Every quota that new objects of one kind and namespace would break together. Pods go to `check`.
pub fn check_objects(cluster: &Cluster, objects: &[Object]) -> Vec<QuotaExceeded> {
    let Some(first) = objects.first() else { return Vec::new() };
    let quotas = cluster.quotas_of(&first.metadata().namespace).collect_vec();
    let limits =
        quotas.iter().flat_map(|quota| quota.spec.hard.iter().map(move |(key, hard)| (quota, key, hard)));
    let charged = limits.filter_map(|(quota, key, hard)| {
        let each: i128 = objects.iter().map(|object| object_charge(cluster, quota, key, object)).sum();
        (each > 0).then(|| QuotaExceeded {
            quota: quota.clone(),
            resource: key.clone(),
            hard: hard.clone(),
            used: used(cluster, quota, key),
            each,
            copies: 1,
            charged: first.kind(),
        })
    });
    charged.filter(|exceeded| exceeded.needed() > exceeded.hard.milli()).collect()
}

/// Adds a pod and its claims to the quotas' `status.used` (`sign` 1), or subtracts them (-1). Call it before they
/// are added to the cluster or removed from it.
pub fn charge(cluster: &mut Cluster, namespace: &str, pod: Option<&Pod>, claims: &[Claim], sign: i128) {
    add_to_used(cluster, namespace, |_, quota, key| {
        let covered = pod.filter(|pod| covers_pod(quota, &pod.spec));
        let by_claims: i128 = claims.iter().map(|claim| claim_charge(quota, key, claim)).sum();
        sign * (by_claims + covered.map_or(0, |pod| pod_charge(key, pod)))
    });
}

/// As `charge`, for objects other than pods.
pub fn charge_objects(cluster: &mut Cluster, objects: &[Object], sign: i128) {
    for object in objects {
        let amount = |cluster: &Cluster, quota: &ResourceQuota, key: &str| {
            sign * object_charge(cluster, quota, key, object)
        };
        add_to_used(cluster, &object.metadata().namespace, amount);
    }
}

fn add_to_used(
    cluster: &mut Cluster,
    namespace: &str,
    amount: impl Fn(&Cluster, &ResourceQuota, &str) -> i128,
) {
    let quotas = cluster.quotas_of(namespace).map(Arc::unwrap_or_clone).collect_vec();
    for mut quota in quotas {
        let used = quota.spec.hard.iter().map(|(key, _)| {
            let total = used(cluster, &quota, key) + amount(cluster, &quota, key);
            (key.clone(), Quantity::from_milli(key, total.max(0)))
        });
        quota.status.used = used.collect();
        cluster.put_quota(quota);
    }
}

/// In thousandths, like all amounts here.
pub fn used(cluster: &Cluster, quota: &ResourceQuota, resource: &str) -> i128 {
    let summed = || {
        let unseen = IN_EVERY_NAMESPACE
            .iter()
            .filter(|(kind, name)| cluster.find(&kind.reference(&quota.metadata.namespace, name)).is_none());
        let unseen = unseen.map(|(kind, _)| count_charge(quota, resource, &kind.resource()));
        charges(cluster, quota, resource).map(|(_, amount)| amount).chain(unseen).sum()
    };
    quota.status.used.get(resource).map_or_else(summed, Quantity::milli)
}

/// What any one object of a resource, such as `ingresses.networking.k8s.io`, adds under a quota's key.
pub fn count_charge(quota: &ResourceQuota, key: &str, resource: &str) -> i128 {
    if usage::counted_resource(key) == Some(resource) && is_unscoped(quota) { ONE } else { 0 }
}

/// What an object other than a pod adds under a quota's key.
pub fn object_charge(cluster: &Cluster, quota: &ResourceQuota, key: &str, object: &Object) -> i128 {
    match object {
        Object::PersistentVolumeClaim(claim) => claim_charge(quota, key, claim),
        _ if usage::counted_resource(key).is_some() => count_charge(quota, key, &object.kind().resource()),
        _ if is_unscoped(quota) => usage::by_contents(cluster, key, object),
        _ => 0,
    }
}

/// Only pods and claims can be in a scope.
fn is_unscoped(quota: &ResourceQuota) -> bool {
    in_scope(quota, |_, _| false)
}

/// Who holds how much of a quota's resource, in thousandths.
pub struct QuotaUsers {
    /// Workloads, and objects that none owns, the largest first.
    pub owners: Vec<(Ref, i128)>,
    /// Objects on their way out, which count until they are gone.
    pub terminating: Vec<(Ref, i128)>,
}

pub fn quota_users(cluster: &Cluster, quota: &ResourceQuota, resource: &str) -> QuotaUsers {
    let (mut owners, mut terminating) = (BTreeMap::new(), Vec::new());
    for (user, amount) in charges(cluster, quota, resource) {
        if user.is_terminating() {
            terminating.push((user.reference(), amount));
        } else {
            // A claim that was made for a pod goes to that pod's workload.
            let pod = user.controller().filter(|owner| owner.kind == "Pod");
            let pod = pod.and_then(|owner| cluster.pods.get(&user.namespace, &owner.name));
            *owners.entry(cluster.owner_or_self(pod.map_or(user, |pod| &pod.metadata))).or_insert(0) +=
                amount;
        }
    }
    QuotaUsers {
        owners: owners.into_iter().ordered_by_key(|(_, amount)| Reverse(*amount)).collect(),
        terminating,
    }
}

fn charges<'a>(
    cluster: &'a Cluster,
    quota: &'a ResourceQuota,
    resource: &'a str,
) -> impl Iterator<Item = (&'a Meta, i128)> {
    cluster
        .namespaces_under(quota)
        .into_iter()
        .flat_map(move |namespace| charges_in(cluster, quota, namespace, resource))
}

fn charges_in<'a>(
    cluster: &'a Cluster,
    quota: &'a ResourceQuota,
    namespace: &'a str,
    resource: &'a str,
) -> impl Iterator<Item = (&'a Meta, i128)> {
    let counts = move |pod: &Pod| {
        let Meta { deletion_timestamp, deletion_grace_period_seconds: grace, .. } = &pod.metadata;
        let written_off = deletion_timestamp.is_some_and(|at| cluster.seconds_since(at) > i64::from(*grace));
        (resource == "count/pods" || !(pod.is_finished() || written_off)) && covers_pod(quota, &pod.spec)
    };
    let pods = cluster
        .pods
        .within(namespace)
        .filter(move |pod| counts(pod))
        .map(|pod| (&pod.metadata, pod_charge(resource, pod)));
    let claims =
        cluster.claims.within(namespace).map(|claim| (&claim.metadata, claim_charge(quota, resource, claim)));
    let others = usage::charged_kind(cluster, resource)
        .into_iter()
        .flat_map(move |kind| cluster.of_kind_within(kind, namespace))
        .map(move |object| (object.metadata(), object_charge(cluster, quota, resource, object)));
    pods.chain(claims).chain(others).filter(|(_, amount)| *amount > 0)
}

fn pod_charge(key: &str, pod: &Pod) -> i128 {
    let (side, resource) = Side::of_quota_key(key);
    let standard = matches!(resource, CPU | MEMORY | "ephemeral-storage");
    let counting = match side {
        _ if matches!(key, PODS | "count/pods") => return ONE,
        Side::Limit if standard => Counting::Limits,
        // An extended resource is limited only as `requests.NAME`.
        Side::Request if standard || resource.starts_with("hugepages-") || key != resource => {
            Counting::Requests
        }
        _ => return 0,
    };
    pod_total(pod, counting).get(resource).unwrap_or(0)
}

fn claim_charge(quota: &ResourceQuota, key: &str, claim: &Claim) -> i128 {
    let class = Some(&claim.spec.volume_attributes_class_name).filter(|name| !name.is_empty());
    if !in_scope(quota, |scope, wanted| scope == "VolumeAttributesClass" && wanted.accepts(class)) {
        return 0;
    }
    let measure = match key.split_once(".storageclass.storage.k8s.io/") {
        Some((class, measure)) if class == claim.class() => measure,
        _ => key,
    };
    match measure {
        "persistentvolumeclaims" | "count/persistentvolumeclaims" => ONE,
        "requests.storage" => claim.size().map_or(0, Quantity::milli),
        _ => 0,
    }
}

fn in_scope(quota: &ResourceQuota, meets: impl Fn(&str, &Requirement) -> bool) -> bool {
    let listed = quota.spec.scopes.iter().map(|scope| Requirement::new(scope, Operator::Exists, []));
    let selected = (quota.spec.scope_selector.match_expressions.iter())
        .map(|scope| Requirement::new(&scope.scope_name, scope.operator.clone(), scope.values.clone()));
    listed.chain(selected).all(|wanted| meets(&wanted.key, &wanted))
}

fn covers_pod(quota: &ResourceQuota, spec: &PodSpec) -> bool {
    in_scope(quota, |scope, wanted| match scope {
        "Terminating" => spec.active_deadline_seconds.is_some(),
        "NotTerminating" => spec.active_deadline_seconds.is_none(),
        "BestEffort" => is_best_effort(spec),
        "NotBestEffort" => !is_best_effort(spec),
        "PriorityClass" => wanted.accepts(Some(&spec.priority_class_name).filter(|name| !name.is_empty())),
        "CrossNamespacePodAffinity" => spec
            .affinity()
            .pod_terms()
            .any(|(_, term)| !term.namespaces.is_empty() || term.namespace_selector.is_some()),
        _ => false,
    })
}

fn is_best_effort(spec: &PodSpec) -> bool {
    let all = spec.all_containers().map(|(_, container)| &container.resources).chain([&spec.resources]);
    all.flat_map(|resources| resources.requests.iter().chain(resources.limits.iter()))
        .all(|(resource, amount)| !matches!(resource.as_str(), CPU | MEMORY) || amount.milli() == 0)
}

fn unset_values(quota: &ResourceQuota, spec: &PodSpec) -> Vec<Unset> {
    if spec.resources != Resources::default() {
        return Vec::new();
    }
    let keys = quota.spec.hard.iter().map(|(key, _)| Side::of_quota_key(key));
    keys.filter(|(_, resource)| matches!(*resource, CPU | MEMORY))
        .unique()
        .flat_map(|(side, resource)| {
            let lacking = spec
                .all_containers()
                .filter(move |(_, container)| !side.of(&container.resources).has(resource));
            lacking.map(move |(container, _)| Unset { container, side, resource: resource.into() })
        })
        .collect()
}
