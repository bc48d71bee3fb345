//! Sentences for a pod that its node's kubelet turns down.

use super::{Blocker, blockers, count, group_text, quoted};
use crate::{
    cluster::{Cluster, Rejections},
    escape::BREAK,
    model::{Kind, OS, Pod},
    simulation::Rejection,
};

pub(super) fn rejection(cluster: &Cluster, pod: &Pod, rejection: &Rejection) -> Blocker {
    let node = &pod.node;
    let (why, path) = match rejection {
        Rejection::Recorded(earlier) => return rejections(earlier),
        Rejection::Unfit(group) => (
            format!(
                "{}{BREAK}nodeName skips the scheduler: remove it, or name a node that fits",
                group_text(cluster, pod, group)
            ),
            blockers(cluster, pod, group).into_iter().find_map(|blocker| blocker.path),
        ),
        Rejection::System { wanted, actual, by_label } => {
            let (field, path) = match by_label {
                true => (format!("its label {OS}"), "metadata.labels"),
                false => ("spec.os".to_owned(), "spec.os"),
            };
            let next = match cluster.nodes.iter().any(|other| other.metadata.labels.get(OS) == Some(wanted)) {
                true => format!("the scheduler does not read that: add the nodeSelector {OS}={wanted}"),
                false => format!("no node runs {wanted}"),
            };
            (format!("{field} says {wanted}, and the node runs {actual}{BREAK}{next}"), Some(path.into()))
        }
        Rejection::SupplementalGroups => (
            "its container runtime does not support supplementalGroupsPolicy: Strict".into(),
            Some("spec.securityContext.supplementalGroupsPolicy".into()),
        ),
        Rejection::PodLevelResourcesOnWindows => (
            format!(
                "Windows does not support pod-level resources{BREAK}move them to the containers, or keep the pod on Linux nodes"
            ),
            Some("spec.resources".into()),
        ),
        Rejection::UndeclaredFeature(feature) => (
            format!("the node does not declare the feature {feature}, which the pod needs"),
            Some("spec.nodeName".into()),
        ),
        Rejection::Pressure(condition) => (format!("the node has {condition}"), None),
    };
    let message = format!("the kubelet of {node} rejects the pod with {}: {why}", rejection.reason());
    Blocker { path, ..Blocker::new("Kubelet", message).blaming([Kind::Node.reference("", node)]) }
}

pub(super) fn rejections(Rejections { node, count: pods, reason, message }: &Rejections) -> Blocker {
    let message = format!(
        "the kubelet of {node} has rejected {} with {reason}{}{BREAK}\
         a new pod can be sent there again: put that right on {node}, or keep the pods off it",
        count(*pods, "pod"),
        quoted(message.trim_start_matches("Pod was rejected: ")),
    );
    Blocker::new("Kubelet", message).blaming([Kind::Node.reference("", node)])
}
