//! The plugins that look up something a pod names: ServiceAccount, Priority and RuntimeClass.

use itertools::Itertools;
use smol_str::ToSmolStr;

use super::{ClassField, Refusal};
use crate::{
    cluster::{Cluster, KindCoverage},
    model::{Kind, Pod, PodSpec, ResourceList, ServiceAccount, Text},
};

/// The API server creates these itself.
pub const SYSTEM_PRIORITIES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

pub fn service_account(cluster: &Cluster, pod: &Pod) -> Vec<Refusal> {
    let (namespace, name) = (&pod.metadata.namespace, &pod.spec.service_account_name);
    // A controller gives every namespace its `default`.
    let missing = !matches!(name.as_str(), "" | "default")
        && cluster.coverage.knows(Kind::ServiceAccount, namespace)
        && *cluster.coverage.reach(Kind::ServiceAccount) != KindCoverage::AssumedEmpty
        && cluster.service_accounts.get(namespace, name).is_none();
    if missing {
        return vec![Refusal::NoServiceAccount { name: name.clone() }];
    }
    let Some((named, account)) = pod
        .spec
        .secret_names
        .as_ref()
        .and_then(|named| Some((named, account_limiting_secrets(cluster, pod)?)))
    else {
        return Vec::new();
    };
    let lists = [
        ("secrets", &named.mounted, &account.secrets),
        ("imagePullSecrets", &named.image_pull, &account.image_pull_secrets),
    ];
    let unlisted = lists.into_iter().flat_map(|(list, named, allowed)| {
        let unlisted = named.iter().filter(|secret| allowed.iter().all(|allowed| allowed.name != **secret));
        unlisted.map(move |secret| Refusal::SecretNotListed {
            account: account.metadata.name.clone(),
            list,
            secret: secret.clone(),
        })
    });
    unlisted.collect()
}

/// The pod's ServiceAccount, if that lets the pod name only the Secrets that it lists.
pub fn account_limiting_secrets<'a>(cluster: &'a Cluster, pod: &Pod) -> Option<&'a ServiceAccount> {
    let name =
        if pod.spec.service_account_name.is_empty() { "default" } else { &pod.spec.service_account_name };
    let account = cluster.service_accounts.get(&pod.metadata.namespace, name)?;
    account.enforces_mountable_secrets().then_some(account)
}

/// Whether all the classes of a kind are known. Many clusters have no RuntimeClass, so a dump without any counts
/// as complete if it has PriorityClasses and ServiceAccounts.
fn is_listed(cluster: &Cluster, kind: Kind) -> bool {
    let has = |kind| *cluster.coverage.reach(kind) == KindCoverage::All;
    let is_thorough = || has(Kind::PriorityClass) && !cluster.service_accounts.is_empty();
    has(kind) || (*cluster.coverage.reach(kind) == KindCoverage::AssumedEmpty && is_thorough())
}

/// Whether the pod names a ServiceAccount or a class of which it is not known that it still exists.
pub fn names_unlisted(cluster: &Cluster, pod: &Pod) -> bool {
    (!matches!(pod.spec.service_account_name.as_str(), "" | "default")
        && !cluster.coverage.was_listed(Kind::ServiceAccount, &pod.metadata.namespace))
        || names_unlisted_class(cluster, &pod.spec)
}

/// Whether the pod names a class that was not listed. What the class gives is then taken from other pods.
pub fn names_unlisted_class(cluster: &Cluster, spec: &PodSpec) -> bool {
    let PodSpec { priority_class_name, runtime_class_name, .. } = spec;
    let is_system = SYSTEM_PRIORITIES.iter().any(|(name, _)| priority_class_name == name);
    (!priority_class_name.is_empty() && !is_system && !is_listed(cluster, Kind::PriorityClass))
        || (!runtime_class_name.is_empty() && !is_listed(cluster, Kind::RuntimeClass))
}

/// Where classes were not listed, an admitted pod that names one shows what the class gives.
fn spec_using_class<'a>(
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

/// Takes out of a copy of an admitted pod what admission filled in from a class, which may have changed since.
pub fn forget_class_values(cluster: &Cluster, spec: &mut PodSpec) {
    for field in [ClassField::Priority, ClassField::PreemptionPolicy, ClassField::Overhead] {
        if is_listed(cluster, field.class_kind()) {
            field.clear(spec);
        }
    }
}

pub fn priority(cluster: &Cluster, pod: &mut Pod) -> Vec<Refusal> {
    let name = pod.spec.priority_class_name.clone();
    let class = match name.as_str() {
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
        (*value, Text::default())
    } else if name.is_empty() && is_listed(cluster, Kind::PriorityClass) {
        (0, Text::default())
    } else if name.is_empty() {
        // A default class that was not read may agree with what the pod states.
        (pod.spec.priority(), pod.spec.preemption_policy.clone())
    } else if let Some(other) = spec_using_class(cluster, Kind::PriorityClass, pod, |other| {
        other.priority_class_name == name && other.priority.is_some()
    }) {
        (other.priority(), other.preemption_policy.clone())
    } else {
        return Vec::from_iter(
            cluster.coverage.knows_all(Kind::PriorityClass).then_some(Refusal::NoPriorityClass { name }),
        );
    };
    let spec = pod.spec_mut();
    let class = spec.priority_class_name.clone();
    let mut refusals = Vec::new();
    let mut refuse = |field, written, expected| {
        refusals.push(Refusal::DiffersFromClass { field, class: class.clone(), written, expected });
    };
    let written = *spec.priority.get_or_insert(value);
    if written != value {
        refuse(ClassField::Priority, written.to_smolstr(), value.to_smolstr());
    }
    let expected = if policy.is_empty() { "PreemptLowerPriority".into() } else { policy.clone() };
    if spec.preemption_policy.is_empty() {
        spec.preemption_policy = policy;
    } else if spec.preemption_policy != expected {
        refuse(ClassField::PreemptionPolicy, spec.preemption_policy.clone(), expected);
    }
    refusals
}

/// A written `overhead` must equal the class's, so it needs a class that has one.
fn overhead_refusal(spec: &PodSpec, expected: &ResourceList) -> Option<Refusal> {
    let amounts = |list: &ResourceList| {
        list.iter().map(|(resource, amount)| (resource.clone(), amount.milli())).collect_vec()
    };
    let text = |list: &ResourceList| {
        list.iter().map(|(resource, amount)| format!("{resource}={amount}")).join(",").into()
    };
    (!spec.overhead.is_empty() && amounts(&spec.overhead) != amounts(expected)).then(|| {
        Refusal::DiffersFromClass {
            field: ClassField::Overhead,
            class: spec.runtime_class_name.clone(),
            written: text(&spec.overhead),
            expected: text(expected),
        }
    })
}

pub fn runtime_class(cluster: &Cluster, pod: &mut Pod) -> Vec<Refusal> {
    let name = pod.spec.runtime_class_name.clone();
    if name.is_empty() {
        return Vec::from_iter(overhead_refusal(&pod.spec, &ResourceList::default()));
    }
    let Some(class) = cluster.runtime_classes.named(&name) else {
        if let Some(other) =
            spec_using_class(cluster, Kind::RuntimeClass, pod, |other| other.runtime_class_name == name)
        {
            pod.spec_mut().overhead.fill_from(&other.overhead);
        } else if cluster.coverage.knows_all(Kind::RuntimeClass) {
            return vec![Refusal::NoRuntimeClass { name }];
        }
        return Vec::new();
    };
    let spec = pod.spec_mut();
    let wrong_overhead = overhead_refusal(spec, &class.overhead.pod_fixed);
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
    wrong_overhead.into_iter().chain(conflicts).collect()
}
