//! Sentences for a pod for which a node was chosen, but that has not started.

use super::{duration, quoted, typed_name};
use crate::{
    cluster::Cluster,
    escape::{BREAK, argument},
    model::{ARCH, Kind, Meta, OS, Pod, Text, Timestamp},
    simulation::{Waiting, WaitingCause},
};

pub fn waiting(cluster: &Cluster, pod: &Pod, waiting: &Waiting) -> String {
    let Meta { name, namespace, creation_timestamp, .. } = &pod.metadata;
    let node = &pod.node;
    let since = |time: Option<Timestamp>| {
        time.map_or_else(String::new, |time| format!(" for {}", duration(cluster.seconds_since(time))))
    };
    let logs = |container: &Text| {
        let [namespace, name, container] = [namespace, name, container].map(|word| argument(word));
        format!("see kubectl logs -n {namespace} {name} -c {container}")
    };
    let mut text = match &waiting.cause {
        WaitingCause::NodeGone => format!("its node {node} does not exist, and a pod never moves to another"),
        WaitingCause::NodeDown(ready) => format!(
            "its node {node} has not been Ready{}{}",
            since(ready.last_transition_time),
            quoted(&ready.message)
        ),
        WaitingCause::Rejected(rejection) => super::rejection::rejection(cluster, pod, rejection).message,
        WaitingCause::WrongPlatform { container, image, detail } => {
            let labels = cluster.nodes.named(node).map(|node| &node.metadata.labels);
            let platform = labels.and_then(|labels| labels.get(OS).zip(labels.get(ARCH)));
            format!(
                "image {image} of container {container} has no build for {node}{}{}{BREAK}\
                 publish one, or add a nodeSelector on {ARCH} or {OS} for a platform that it has",
                platform.map_or_else(String::new, |(os, arch)| format!(", which is {os}/{arch}")),
                quoted(detail)
            )
        }
        WaitingCause::Image { container, image, detail } => {
            format!(
                "container {container} is in {}: it cannot get its image {image}{}",
                waiting.reason,
                quoted(detail)
            )
        }
        WaitingCause::Configuration { container, detail } => {
            format!("container {container} cannot be configured{}", quoted(detail))
        }
        WaitingCause::Failing { container, init, exit_code, detail } => {
            let how =
                exit_code.map_or_else(|| "keeps failing".into(), |code| format!("exited with code {code}"));
            format!(
                "{}container {container} {how}{}{BREAK}{}",
                if *init { "init " } else { "" },
                quoted(detail),
                logs(container)
            )
        }
        WaitingCause::DiskHeld { claim, holder, rollout } => {
            let next = match rollout {
                _ if holder.metadata.is_terminating() => {
                    "that pod is terminating, and the disk moves once it is gone".into()
                }
                Some(deployment) => format!(
                    "{} keeps that old pod until this one is ready: set spec.strategy.type to Recreate",
                    typed_name(deployment)
                ),
                None => {
                    "run both pods on one node, give each its own claim, or use ReadWriteMany storage".into()
                }
            };
            format!(
                "claim {claim} is ReadWriteOnce, and pod {} still holds its disk on {}{BREAK}{next}",
                holder.metadata.name, holder.node
            )
        }
        WaitingCause::Unsupported(lack) => super::unsupported::unsupported(cluster, pod, lack).message,
        WaitingCause::Provisioning { claim, node, provisioner, failure } => {
            let provisioner = provisioner
                .as_ref()
                .map_or_else(|| "its provisioner".into(), |name| format!("provisioner {name}"));
            let [namespace, claim_argument] = [namespace, claim].map(|word| argument(word));
            let (what, next) = match failure {
                Some(event) => {
                    (format!("fails to make the volume of claim {claim}{}", quoted(&event.message)), "")
                }
                None => {
                    (format!("has not made the volume of claim {claim}"), "; check that the provisioner runs")
                }
            };
            format!(
                "{provisioner} {what}{BREAK}the pod goes to {node} once the volume exists{next}{BREAK}\
                 kubectl describe pvc -n {namespace} {claim_argument}"
            )
        }
        WaitingCause::BindingCondition { claim, device, condition } => format!(
            "driver {} has not reported {condition} for device {} of resource claim {claim}{BREAK}\
             the pod gets its node only after that; check that the driver's controller runs",
            device.driver, device.device
        ),
        WaitingCause::SetUp(event) => {
            let what = match event.reason.as_str() {
                "FailedAttachVolume" => "attach a volume",
                "FailedMount" | "FailedMapVolume" => "mount a volume",
                "FailedPrepareDynamicResources" => "prepare a device",
                _ => "set up the pod's sandbox",
            };
            format!("{node} cannot {what}{}", quoted(&event.message))
        }
        WaitingCause::InitRunning { container } => format!(
            "init container {container} is still running; the pod has waited{}{BREAK}{}",
            since(pod.status.start_time.or(*creation_timestamp)),
            logs(container)
        ),
        WaitingCause::Deleted => "it was deleted before it started".into(),
        WaitingCause::Ordinary => format!(
            "it has been starting on {node}{}, with no error reported",
            since(pod.status.start_time.or(*creation_timestamp))
        ),
    };
    if let Some(owner) = cluster.top_owner(&pod.metadata).filter(|_| waiting.stale && waiting.is_error) {
        // A Deployment's old ReplicaSet would only make the same pod again.
        let next = match owner.known_kind() {
            Some(Kind::StatefulSet | Kind::DaemonSet) => "delete the pod to get one from the new template",
            _ => "its replacement may not have this problem",
        };
        text += &format!("{BREAK}the pod is older than the template of {}: {next}", typed_name(&owner));
    }
    text
}
