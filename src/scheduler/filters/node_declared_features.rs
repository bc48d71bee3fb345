//! NodeDeclaredFeatures: some pod settings need a kubelet that says it supports them.

use super::{Check, Subject};
use crate::{cluster::Behaviour, model::Pod, scheduler::Reason};

/// The features that a pod needs its node to declare.
pub fn needed_features(pod: &Pod) -> impl Iterator<Item = &'static str> + use<> {
    let mut rules = pod.spec.all_containers().flat_map(|(_, container)| &container.restart_policy_rules);
    let needs = [
        ("RestartAllContainersOnContainerExits", rules.any(|rule| rule.action == "RestartAllContainers")),
        ("UserNamespacesHostNetworkSupport", pod.spec.host_network && pod.spec.host_users == Some(false)),
    ];
    needs.into_iter().filter(|(_, needed)| *needed).map(|(feature, _)| feature)
}

pub fn filter<'a>(Subject { cluster, pod, .. }: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    if !cluster.version.has(Behaviour::NodeDeclaredFeatures) {
        return;
    }
    for feature in needed_features(pod) {
        let lacking = cluster.all_nodes().filter(|node| !cluster.node(node).declares(feature));
        checks.push(Check::rejecting(lacking, move |_| Reason::UndeclaredFeature(feature)));
    }
}
