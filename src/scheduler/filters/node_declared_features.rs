//! NodeDeclaredFeatures: some pod settings need a kubelet that says it supports them.

use super::{Check, Subject};
use crate::{cluster::Behaviour, scheduler::Reason};

pub fn filter<'a>(Subject { cluster, pod }: Subject<'a>, checks: &mut Vec<Check<'a>>) {
    if !cluster.version.has(Behaviour::NodeDeclaredFeatures) {
        return;
    }
    let mut rules = pod.spec.all_containers().flat_map(|(_, container)| &container.restart_policy_rules);
    let needs = [
        ("RestartAllContainersOnContainerExits", rules.any(|rule| rule.action == "RestartAllContainers")),
        ("UserNamespacesHostNetworkSupport", pod.spec.host_network && pod.spec.host_users == Some(false)),
    ];
    for (feature, _) in needs.into_iter().filter(|(_, needed)| *needed) {
        let lacking = cluster
            .all_nodes()
            .filter(|node| !cluster.node(node).status.declared_features.iter().any(|f| f == feature));
        checks.push(Check::rejecting(lacking, move |_| Reason::UndeclaredFeature(feature)));
    }
}
