//! Sentences for a pod for which a node was chosen, but that has not started or does not serve.

use super::{duration, quoted, truncated_list, typed_name};
use crate::{
    cluster::Cluster,
    escape::{BREAK, argument},
    model::{ARCH, Condition, Kind, MEMORY, Meta, OS, Pod, Terminated, Text, Timestamp},
    simulation::{Waiting, WaitingCause, unready_since},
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
            "its {}{}{}",
            node_trouble(cluster, node),
            quoted(&ready.message),
            if pod.metadata.is_terminating() {
                format!(
                    "{BREAK}the pod stays Terminating until that node confirms its end, or is marked out of service"
                )
            } else {
                String::new()
            }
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
        WaitingCause::Failing { container, init, ended, restarts, detail, .. } => {
            let times = match restarts {
                ..=0 => String::new(),
                1 => ", and has restarted once".into(),
                n => format!(", and has restarted {n} times"),
            };
            let liveness = cluster.latest_event(&pod.metadata, |event| {
                event.is_probe_failure() && !event.message.starts_with("Readiness")
            });
            let probe = liveness.filter(|_| !ended.as_ref().is_some_and(Terminated::is_out_of_memory));
            format!(
                "{}container {container} {}{times}{}{}{BREAK}{}{}",
                if *init { "init " } else { "" },
                how_it_ends(pod, container, ended.as_ref()),
                quoted(detail),
                probe
                    .map(|event| format!("{BREAK}the kubelet stops it after this: {}", event.message))
                    .unwrap_or_default(),
                logs(container),
                if *restarts > 0 { " --previous" } else { "" }
            )
        }
        WaitingCause::SiblingCannotPull(failure) => format!(
            "{node} would have to pull image {}, and pod {} shows that it cannot be pulled",
            failure.image, failure.pod.metadata.name
        ),
        WaitingCause::Probe { container, has_started, failure } => format!(
            "container {container} has not passed its {} probe{}{}{BREAK}{}",
            if *has_started { "readiness" } else { "startup" },
            since(unready_since(pod)),
            failure.as_ref().map(|event| format!(" ({})", event.message)).unwrap_or_default(),
            logs(container)
        ),
        WaitingCause::ReadinessGate(ready) => format!(
            "its containers are ready, but {} has been unmet{}{BREAK}{}",
            unmet_gate(ready).map_or("a readiness gate".into(), |gate| format!("readiness gate {gate}")),
            since(unready_since(pod)),
            if ready.message.contains("does not exist") {
                "no controller has reported on that gate: check that what it names still exists"
            } else {
                "the controller behind that gate reports the pod as not ready"
            }
        ),
        WaitingCause::NodeSilent => format!(
            "its containers were ready, but the pod has not been{}: its node {node} seems to have stopped answering",
            since(unready_since(pod))
        ),
        WaitingCause::Unready => format!(
            "pod {name} has not been ready{}{BREAK}see kubectl describe pod -n {} {}",
            since(unready_since(pod)),
            argument(namespace),
            argument(name)
        ),
        WaitingCause::Terminating => {
            let late = pod.metadata.deletion_timestamp.map_or(0, |due| cluster.seconds_since(due));
            let holder = match &*pod.metadata.finalizers {
                [] => format!("the kubelet on {node} has not confirmed its end"),
                finalizers => format!("finalizer {} holds it", truncated_list(finalizers, 3)),
            };
            format!("pod {name} should have been gone {} ago: {holder}", duration(late))
        }
        WaitingCause::Evicted => format!(
            "node {node} evicted pod {name}{}",
            quoted(pod.status.message.as_deref().map_or("", |message| message.as_str()))
        ),
        WaitingCause::DiskHeld { claim, holder, rollout } => {
            let next = match rollout {
                _ if holder.metadata.is_terminating() => {
                    "that pod is terminating, and the disk moves once it is gone".into()
                }
                Some(rollout) if rollout.is_custom() => format!(
                    "{} keeps that old pod until this one is ready: use a canary with maxSurge 0 and no trafficRouting",
                    typed_name(rollout)
                ),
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
    let may_be_mended = waiting.stale && waiting.is_error && pod.is_active() && !waiting.cause.is_dead_node();
    if let Some(owner) = cluster.top_owner(&pod.metadata).filter(|_| may_be_mended) {
        // A Deployment's old ReplicaSet would only make the same pod again.
        let next = match owner.behaviour().updates_pod_by_pod() {
            true => "delete the pod to get one from the new template",
            false => "its replacement may not have this problem",
        };
        text += &format!("{BREAK}the pod is older than the template of {}: {next}", typed_name(&owner));
    }
    text
}

/// What is wrong with a node that is down or under pressure.
pub fn node_trouble(cluster: &Cluster, name: &Text) -> String {
    let since = |condition: &Condition| {
        let seconds = condition.last_transition_time.map(|time| cluster.seconds_since(time));
        seconds.map(|seconds| format!(" for {}", duration(seconds))).unwrap_or_default()
    };
    let node = cluster.nodes.named(name);
    match (node.and_then(|node| node.failure()), node.and_then(|node| node.pressure())) {
        (Some(ready), _) => format!("node {name} has not been Ready{}", since(ready)),
        (None, Some(pressure)) => {
            format!("node {name} has been under {}{}", pressure.r#type, since(pressure))
        }
        (None, None) if cluster.coverage.knows_all(Kind::Node) => format!("node {name} does not exist"),
        (None, None) => format!("node {name} seems to have stopped answering"),
    }
}

/// The kubelet quotes the gate in its message.
fn unmet_gate(ready: &Condition) -> Option<&str> {
    ready.message.split('"').nth(1)
}

fn how_it_ends(pod: &Pod, container: &Text, ended: Option<&Terminated>) -> String {
    let own = pod.spec.all_containers().find(|(_, own)| own.name == *container);
    let limit =
        own.and_then(|(_, own)| own.resources.limits.get(MEMORY)).or(pod.spec.resources.limits.get(MEMORY));
    match (ended, limit) {
        (None, _) => "keeps failing".into(),
        (Some(ended), Some(limit)) if ended.is_out_of_memory() => {
            format!("is OOMKilled at its limit of {limit}")
        }
        (Some(ended), None) if ended.is_out_of_memory() => {
            "is OOMKilled by its node, having no memory limit".into()
        }
        (Some(Terminated { exit_code, reason, .. }), _) => match reason.as_str() {
            "" | "Error" | "Completed" => format!("exits with code {exit_code}"),
            _ => format!("exits with code {exit_code} ({reason})"),
        },
    }
}

/// The cause in a few words, which the pods that share it have in common.
pub fn waiting_in_brief(cluster: &Cluster, pod: &Pod, why: &Waiting) -> String {
    match &why.cause {
        WaitingCause::Image { image, .. } => format!("cannot pull {image}"),
        WaitingCause::Provisioning { provisioner: Some(name), .. } => {
            format!("no volume from provisioner {name}")
        }
        WaitingCause::NodeDown(_) | WaitingCause::NodeSilent => format!("its node {} is not Ready", pod.node),
        WaitingCause::Failing { container, ended: Some(ended), .. } => {
            format!("container {container} {}", how_it_ends(pod, container, Some(ended)))
        }
        WaitingCause::Probe { container, has_started, .. } => {
            format!(
                "container {container} fails its {} probe",
                if *has_started { "readiness" } else { "startup" }
            )
        }
        WaitingCause::ReadinessGate(ready) => {
            let gate = unmet_gate(ready).unwrap_or_default();
            format!("unmet readiness gate {}", gate.rsplit('/').next().unwrap_or(gate))
        }
        WaitingCause::Terminating if !pod.metadata.finalizers.is_empty() => {
            format!("finalizer {} holds pod {}", pod.metadata.finalizers[0], pod.metadata.name)
        }
        WaitingCause::Evicted => match cluster.nodes.named(&pod.node).and_then(|node| node.pressure()) {
            Some(pressure) => format!("evicted from {} for {}", pod.node, pressure.r#type),
            None => format!("evicted from {}", pod.node),
        },
        _ => super::first_line(&waiting(cluster, pod, why)),
    }
}
