//! What the API server does to a new pod, a new claim or an eviction: fills it in, or refuses it.

mod budget;
mod classes;
mod defaults;
mod eviction;
mod fargate;
mod limit_ranger;
pub mod matching;
mod mutation;
mod node_selector;
mod operators;
pub mod pod_security;
pub mod policy;
mod quota;
mod refusal;
#[cfg(test)]
mod tests;
mod usage;
pub mod webhooks;

pub use budget::{BudgetState, budgets_of, has_no_scale, lacks_member, selected};
pub use classes::{
    SYSTEM_PRIORITIES, account_limiting_secrets, forget_class_values, names_unlisted,
    priority as apply_priority_class,
};
pub use eviction::{EvictionBlock, Evictions, Released, eviction_denials};
pub use fargate::{FARGATE_LABELS, FargateLimit, fargate_limit};
pub use limit_ranger::{admit as apply_limit_ranges, check_claim};
use mutation::mutate;
pub use operators::{Inaction, Intervention, stays_stopped};
pub use quota::{charge, charge_objects, check_objects, count_charge, object_charge, quota_users, used};
pub use refusal::*;
pub use usage::IN_EVERY_NAMESPACE;

use crate::{
    cluster::{Cluster, Sample},
    model::{Claim, Pod},
};

/// The pod as it would be stored, and every reason why this many copies of it, each with `claims`, would not be.
pub fn admit(cluster: &Cluster, pod: Pod, claims: &[Claim], copies: usize) -> (Pod, Vec<Refusal>) {
    let (pod, mut refusals) = mutate(cluster, pod);
    refusals.extend(pod_security::check(cluster, &pod));
    let denials = policy::of_pod(cluster, &pod).denials;
    refusals.extend(denials.into_iter().map(|denial| Refusal::Policy(denial.into())));
    if let Some(dead) = webhooks::dead(cluster, &matching::Request::create(&pod.metadata)) {
        refusals.push(Refusal::DeadWebhook(dead.into()));
    } else if let Some(Sample::Refused(message)) = cluster.sample_for(&pod.metadata) {
        refusals.push(Refusal::recorded(message, None, Standing::Confirmed));
    }
    refusals.extend(claims.iter().flat_map(|claim| limit_ranger::check_claim(cluster, claim)));
    refusals.extend(quota::check(cluster, &pod.metadata.namespace, Some(&pod), claims, copies));
    (pod, refusals)
}

/// Why the API server would not let the scheduler bind a pod.
pub fn admit_binding(cluster: &Cluster, pod: &Pod) -> Option<Refusal> {
    webhooks::dead(cluster, &matching::Request::bind(&pod.metadata))
        .map(|dead| Refusal::DeadWebhook(dead.into()))
}

/// The PodTopologyLabels plugin, for a pod that has just been given its node.
pub fn label_with_topology(cluster: &Cluster, pod: &mut Pod) {
    for &key in cluster.pod_topology_labels() {
        if let Some(value) = cluster.nodes.named(&pod.node).and_then(|node| node.metadata.labels.get(key)) {
            pod.metadata.labels.set(key, value.clone());
        }
    }
}

/// Why claims of one namespace, with no pod, would not be stored.
pub fn admit_claims(cluster: &Cluster, claims: &[Claim]) -> Vec<Refusal> {
    let Some(first) = claims.first() else { return Vec::new() };
    let out_of_range = claims.iter().flat_map(|claim| limit_ranger::check_claim(cluster, claim));
    out_of_range.chain(quota::check(cluster, &first.metadata.namespace, None, claims, 1)).collect()
}
