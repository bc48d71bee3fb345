//! The plugins that look up something a pod names: ServiceAccount, Priority and RuntimeClass.

use super::Refusal;
use crate::{
    cluster::{Cluster, KindCoverage},
    model::{Kind, Pod, PodSpec},
};

/// The API server creates these itself.
pub const SYSTEM_PRIORITIES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

pub fn service_account(cluster: &Cluster, pod: &Pod) -> Option<Refusal> {
    let (namespace, name) = (&pod.metadata.namespace, &pod.spec.service_account_name);
    // A controller gives every namespace its `default`.
    let missing = !matches!(name.as_str(), "" | "default")
        && cluster.coverage.knows(Kind::ServiceAccount, namespace)
        && *cluster.coverage.reach(Kind::ServiceAccount) != KindCoverage::AssumedEmpty
        && cluster.service_accounts.get(namespace, name).is_none();
    missing.then(|| Refusal::NoServiceAccount { name: name.clone() })
}

/// Many clusters have no RuntimeClass. A dump that has the other things that pods name is taken to have asked for it.
fn is_listed(cluster: &Cluster, kind: Kind) -> bool {
    let has = |kind| *cluster.coverage.reach(kind) == KindCoverage::All;
    let is_thorough = || has(Kind::PriorityClass) && !cluster.service_accounts.is_empty();
    has(kind) || (*cluster.coverage.reach(kind) == KindCoverage::AssumedEmpty && is_thorough())
}

/// Whether the pod names a ServiceAccount or a class of which it is not known that it still exists.
pub fn names_unlisted(cluster: &Cluster, pod: &Pod) -> bool {
    let PodSpec { service_account_name, priority_class_name, runtime_class_name, .. } = &*pod.spec;
    let is_system = SYSTEM_PRIORITIES.iter().any(|(name, _)| priority_class_name == name);
    (!matches!(service_account_name.as_str(), "" | "default")
        && !cluster.coverage.was_listed(Kind::ServiceAccount, &pod.metadata.namespace))
        || (!priority_class_name.is_empty() && !is_system && !is_listed(cluster, Kind::PriorityClass))
        || (!runtime_class_name.is_empty() && !is_listed(cluster, Kind::RuntimeClass))
}

/// Where classes were not listed, an admitted pod that names one shows what the class gives.
fn witness<'a>(
    cluster: &'a Cluster,
    kind: Kind,
    pod: &Pod,
    names_it: impl Fn(&PodSpec) -> bool,
) -> Option<&'a PodSpec> {
    if is_listed(cluster, kind) {
        return None;
    }
    cluster.pods.within(&pod.metadata.namespace).map(|other| &*other.spec).find(|spec| names_it(spec))
}

pub fn priority(cluster: &Cluster, pod: &mut Pod) -> Option<Refusal> {
    let name = pod.spec.priority_class_name.clone();
    let class = match name.as_str() {
        "" if pod.spec.priority.is_some() => return None,
        "" => cluster
            .priority_classes
            .iter()
            .filter(|class| class.global_default)
            .min_by_key(|class| class.value),
        name => cluster.priority_classes.named(name),
    };
    let (value, policy) = if let Some(class) = class {
        pod.spec_mut().priority_class_name = class.metadata.name.clone();
        (class.value, class.preemption_policy.clone())
    } else if let Some((_, value)) = SYSTEM_PRIORITIES.iter().find(|(system, _)| name == *system) {
        (*value, pod.spec.preemption_policy.clone())
    } else if name.is_empty() {
        (0, pod.spec.preemption_policy.clone())
    } else if let Some(other) = witness(cluster, Kind::PriorityClass, pod, |other| {
        other.priority_class_name == name && other.priority.is_some()
    }) {
        (other.priority(), other.preemption_policy.clone())
    } else {
        return cluster.coverage.knows_all(Kind::PriorityClass).then_some(Refusal::NoPriorityClass { name });
    };
    let spec = pod.spec_mut();
    (spec.priority, spec.preemption_policy) = (Some(value), policy);
    None
}

pub fn runtime_class(cluster: &Cluster, pod: &mut Pod) -> Vec<Refusal> {
    let name = pod.spec.runtime_class_name.clone();
    if name.is_empty() {
        return Vec::new();
    }
    let Some(class) = cluster.runtime_classes.named(&name) else {
        if let Some(other) =
            witness(cluster, Kind::RuntimeClass, pod, |other| other.runtime_class_name == name)
        {
            pod.spec_mut().overhead.fill_from(&other.overhead);
        } else if cluster.coverage.knows_all(Kind::RuntimeClass) {
            return vec![Refusal::NoRuntimeClass { name }];
        }
        return Vec::new();
    };
    let spec = pod.spec_mut();
    spec.overhead.fill_from(&class.overhead.pod_fixed);
    spec.node_selector.fill_from(&class.scheduling.node_selector);
    for toleration in &class.scheduling.tolerations {
        if !spec.tolerations.contains(toleration) {
            spec.tolerations.push(toleration.clone());
        }
    }
    let conflicts = class.scheduling.node_selector.iter().filter_map(|(key, required)| {
        let own = spec.node_selector.get(key).filter(|own| *own != required)?.clone();
        Some(Refusal::RuntimeSelectorConflict {
            class: name.clone(),
            key: key.clone(),
            required: required.clone(),
            own,
        })
    });
    conflicts.collect()
}
