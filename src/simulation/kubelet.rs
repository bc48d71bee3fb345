//! The kubelet: starts a pod that has a node, or says what the pod is waiting for.

use std::sync::{Arc, LazyLock};

use super::{Rejection, Unsupported, rejection, unsupported};
use crate::{
    cluster::{Cluster, FailedPull},
    model::{
        AllocatedDevice, Condition, ContainerState, ContainerStatus, Event, FAILED_PULL, Kind, List, Node,
        Phase, Pod, PodStatus, Ref, StateDetail, Terminated, Text, Timestamp,
    },
};

#[derive(Clone, Debug)]
pub struct Waiting {
    /// Kubernetes' own word, where there is one.
    pub reason: Text,
    pub is_error: bool,
    /// Whether the pod's template has changed since it was made.
    pub stale: bool,
    pub cause: WaitingCause,
}

#[derive(Clone, Debug)]
pub enum WaitingCause {
    NodeGone,
    /// The node's Ready condition.
    NodeDown(Condition),
    /// The kubelet fails it on admission.
    Rejected(Box<Rejection>),
    /// The image has no build for the node's system or architecture.
    WrongPlatform {
        container: Text,
        image: Text,
        detail: Text,
    },
    Image {
        container: Text,
        image: Text,
        detail: Text,
    },
    Configuration {
        container: Text,
        detail: Text,
    },
    /// A container that exits or cannot be started.
    Failing {
        container: Text,
        init: bool,
        /// How it last ended.
        ended: Option<Terminated>,
        restarts: i32,
        /// It has been started again, and has not failed yet this time.
        is_running: bool,
        detail: Text,
    },
    /// The node does not have an image that a sibling of the pod cannot pull.
    SiblingCannotPull(Arc<FailedPull>),
    /// A container runs and is not ready, with the kubelet's last word on a probe.
    Probe {
        container: Text,
        has_started: bool,
        failure: Option<Arc<Event>>,
    },
    /// The pod's Ready condition, which names the gate.
    ReadinessGate(Condition),
    /// Its containers were ready when the node controller marked it otherwise. The node itself was not read.
    NodeSilent,
    /// It is not ready, and its status does not say why.
    Unready,
    /// It should have been gone by now.
    Terminating,
    /// Its kubelet has ended it, to reclaim a resource.
    Evicted,
    /// A single-node disk in use elsewhere. `rollout` is the Deployment whose old pod holds it.
    DiskHeld {
        claim: Text,
        holder: Arc<Pod>,
        rollout: Option<Ref>,
    },
    Unsupported(Unsupported),
    /// The scheduler has chosen `node`, and waits for the claim's volume before it binds the pod.
    Provisioning {
        claim: Text,
        node: Text,
        provisioner: Option<Text>,
        failure: Option<Arc<Event>>,
    },
    /// The scheduler has chosen a device, and waits for its driver before it binds the pod.
    BindingCondition {
        claim: Text,
        device: Box<AllocatedDevice>,
        condition: Text,
    },
    /// A warning about volumes or the sandbox.
    SetUp(Arc<Event>),
    InitRunning {
        container: Text,
    },
    Deleted,
    Ordinary,
}

/// A pod that has taken longer than this to turn ready is not merely starting. It is a Deployment's default deadline.
pub const START_SECONDS: i64 = 600;

/// How container runtimes say that an image is built for another platform.
const PLATFORM_ERRORS: [&str; 5] = [
    "no match for platform",
    "no matching manifest for",
    "no image found in",
    "cannot be used on this platform",
    "exec format error",
];

impl Waiting {
    pub(super) fn of(cluster: &Cluster, pod: &Pod, (reason, cause): (Text, WaitingCause)) -> Self {
        Self { reason, is_error: is_error(cluster, &cause), stale: cluster.is_stale(pod), cause }
    }

    pub(super) fn rejected(rejection: Rejection) -> Self {
        Self {
            reason: rejection.reason(),
            is_error: true,
            stale: false,
            cause: WaitingCause::Rejected(rejection.into()),
        }
    }
}

/// What keeps a pod from starting. A disk holds it back even if its holder is about to go.
pub(super) fn obstacle(cluster: &Cluster, pod: &Pod) -> Option<Waiting> {
    let (reason, cause) = cause(cluster, pod);
    (is_error(cluster, &cause) || matches!(cause, WaitingCause::DiskHeld { .. }))
        .then(|| Waiting::of(cluster, pod, (reason, cause)))
}

/// Whether the pod uses something that one kubelet supports and another may not, unseen by the scheduler.
pub fn may_depend_on_kubelet(cluster: &Cluster, pod: &Pod) -> bool {
    rejection::may_lack_support(cluster, pod)
        || cluster.failed_pull_for(pod).is_some()
        || unsupported::is_possible(cluster, pod)
}

pub fn cannot_run(cluster: &Cluster, node: &Node, pod: &Pod) -> bool {
    rejection::for_lack_of_support(cluster, node, pod).is_some()
        || unsupported::on(cluster, node, pod).is_some()
        || uncached_image(cluster, &node.metadata.name, pod).is_some()
}

fn uncached_image(cluster: &Cluster, node: &Text, pod: &Pod) -> Option<Arc<FailedPull>> {
    let failure = cluster.failed_pull_for(pod).filter(|failure| !failure.cached_on.contains(node))?;
    // Another node may well be of the image's platform.
    let mut causes = statuses(&failure.pod)
        .filter_map(|(init, status)| container_trouble(cluster, &failure.pod, init, status));
    causes.any(|(_, cause)| matches!(cause, WaitingCause::Image { .. })).then(|| failure.clone())
}

pub(super) fn started(pod: &Pod, now: Timestamp, is_ready: bool) -> Pod {
    static CONDITIONS: LazyLock<[List<Condition>; 2]> =
        LazyLock::new(|| ["False", "True"].map(|status| [Condition::ready(status)].into()));
    let conditions = CONDITIONS[usize::from(is_ready)].clone();
    let status = PodStatus { phase: Phase::Running, start_time: Some(now), conditions, ..pod.status.clone() };
    Pod { status, ..pod.clone() }
}

pub fn waiting(cluster: &Cluster, pod: &Pod) -> Waiting {
    let mut waiting = Waiting::of(cluster, pod, cause(cluster, pod));
    // A Job's init container may take as long as its work does.
    let is_of_job = pod.owner_behaviour().runs_to_completion();
    let should_be_brief = match waiting.cause {
        WaitingCause::Ordinary => true,
        WaitingCause::InitRunning { .. } => !is_of_job,
        _ => false,
    };
    waiting.is_error |= should_be_brief
        && pod.status.start_time.is_some_and(|time| cluster.seconds_since(time) > START_SECONDS);
    waiting
}

fn cause(cluster: &Cluster, pod: &Pod) -> (Text, WaitingCause) {
    node_trouble(cluster, pod)
        .or_else(|| pod.metadata.is_terminating().then(|| ("Terminating".into(), WaitingCause::Deleted)))
        .or_else(|| rejection::of(cluster, pod).map(|why| (why.reason(), WaitingCause::Rejected(why.into()))))
        .or_else(|| statuses(pod).find_map(|(init, status)| container_trouble(cluster, pod, init, status)))
        .or_else(|| set_up_trouble(cluster, pod))
        .or_else(|| {
            let failure =
                uncached_image(cluster, &pod.node, pod).filter(|_| pod.status.start_time.is_none())?;
            Some(("ErrImagePull".into(), WaitingCause::SiblingCannotPull(failure)))
        })
        .unwrap_or_else(|| progress(pod))
}

fn is_error(cluster: &Cluster, cause: &WaitingCause) -> bool {
    match cause {
        WaitingCause::InitRunning { .. } | WaitingCause::Deleted | WaitingCause::Ordinary => false,
        // A holder that is leaving on time lets go by itself.
        WaitingCause::DiskHeld { holder, .. } => {
            !holder.metadata.is_terminating() || cluster.is_overdue(holder)
        }
        _ => true,
    }
}

/// Init containers first, each marked as such.
pub(super) fn statuses(pod: &Pod) -> impl Iterator<Item = (bool, &ContainerStatus)> {
    let init = pod.status.init_container_statuses.iter().map(|status| (true, status));
    init.chain(pod.status.container_statuses.iter().map(|status| (false, status)))
}

pub(super) fn node_trouble(cluster: &Cluster, pod: &Pod) -> Option<(Text, WaitingCause)> {
    match cluster.nodes.named(&pod.node) {
        Some(node) => {
            // A node that has just joined reports that it is not Ready until its network is up.
            let is_joining = |ready: &Condition| ready.status == "False" && cluster.is_new(node);
            node.failure()
                .filter(|ready| !is_joining(ready))
                .map(|ready| ("NodeNotReady".into(), WaitingCause::NodeDown(ready.clone())))
        }
        None => {
            cluster.coverage.knows_all(Kind::Node).then(|| ("NodeNotFound".into(), WaitingCause::NodeGone))
        }
    }
}

pub(super) fn failing(
    init: bool,
    status: &ContainerStatus,
    ended: Option<&Terminated>,
    is_running: bool,
    detail: Text,
) -> WaitingCause {
    let (container, restarts) = (status.name.clone(), status.restart_count);
    WaitingCause::Failing { container, init, ended: ended.cloned(), restarts, is_running, detail }
}

/// Between two crashes, a container's state shows no more than that it runs.
pub(super) fn keeps_restarting(cluster: &Cluster, status: &ContainerStatus) -> bool {
    let ended = status.last_end().and_then(|ended| ended.finished_at);
    status.state.running.is_some()
        && status.restart_count > 1
        && ended.is_some_and(|time| cluster.seconds_since(time) <= START_SECONDS)
}

pub(super) fn container_trouble(
    cluster: &Cluster,
    pod: &Pod,
    init: bool,
    status: &ContainerStatus,
) -> Option<(Text, WaitingCause)> {
    let container = status.name.clone();
    let failing = |ended, is_running, detail| failing(init, status, ended, is_running, detail);
    if let Some(ended) = status.state.terminated.as_ref().filter(|ended| ended.exit_code != 0) {
        return Some(("Error".into(), failing(Some(ended), false, Text::default())));
    }
    let last = status.last_end();
    if keeps_restarting(cluster, status) && status.ready != Some(true) {
        return Some(("CrashLoopBackOff".into(), failing(last, true, Text::default())));
    }
    let StateDetail { reason, message: detail } = status.state.waiting.clone()?;
    let in_spec = pod.spec.all_containers().find(|(_, declared)| declared.name == container);
    let image = in_spec.map(|(_, declared)| declared.image.clone()).unwrap_or_default();
    let is_platform = |detail: &str| PLATFORM_ERRORS.iter().any(|words| detail.contains(words));
    let cause = match reason.as_str() {
        "" | "ContainerCreating" | "PodInitializing" => return None,
        "CreateContainerConfigError" => WaitingCause::Configuration { container, detail },
        _ if reason.contains("Image") || reason == "RegistryUnavailable" => {
            // While it backs off, only an event still has the registry's answer.
            let prefix = format!("{FAILED_PULL}\"{image}\": ");
            let failed = cluster.latest_event(&pod.metadata, |event| event.message.starts_with(&prefix));
            match failed.map_or(detail, |event| event.message[prefix.len()..].into()) {
                detail if is_platform(&detail) => WaitingCause::WrongPlatform { container, image, detail },
                detail => WaitingCause::Image { container, image, detail },
            }
        }
        _ if is_platform(&detail) => WaitingCause::WrongPlatform { container, image, detail },
        // That message only repeats the pod's name and the time of the back-off.
        "CrashLoopBackOff" => failing(last, false, Text::default()),
        _ => failing(None, false, detail),
    };
    Some((reason, cause))
}

fn set_up_trouble(cluster: &Cluster, pod: &Pod) -> Option<(Text, WaitingCause)> {
    let started = |state: &ContainerState| state.running.is_some() || state.terminated.is_some();
    if Condition::holds(&pod.status.conditions, "PodReadyToStartContainers")
        || statuses(pod).any(|(_, status)| started(&status.state))
    {
        return None;
    }
    if let Some(lack) = cluster.nodes.named(&pod.node).and_then(|node| unsupported::on(cluster, node, pod)) {
        return Some(("ContainerCreating".into(), WaitingCause::Unsupported(lack)));
    }
    if let Some(held) = held_disk(cluster, pod) {
        return Some(("FailedAttachVolume".into(), held));
    }
    // The kubelet's periodic time-out names no cause, and would hide the event that does.
    let specific = |event: &Event| {
        event.is_set_up_failure() && !event.message.starts_with("Unable to attach or mount volumes")
    };
    let event = cluster
        .latest_event(&pod.metadata, specific)
        .or_else(|| cluster.latest_event(&pod.metadata, Event::is_set_up_failure))?;
    // A kubelet pulls images only once the volumes and the sandbox are there.
    if cluster
        .latest_event(&pod.metadata, |later| later.reason == "Pulling" && later.time() > event.time())
        .is_some()
    {
        return None;
    }
    Some((event.reason.clone(), WaitingCause::SetUp(event.clone())))
}

fn held_disk(cluster: &Cluster, pod: &Pod) -> Option<WaitingCause> {
    let (claim, holder) = cluster.disk_holder(pod)?;
    let rollout = cluster.top_owner(&pod.metadata).filter(|owner| {
        owner.behaviour().rolls_replica_sets()
            && cluster.top_owner(&holder.metadata).as_ref() == Some(owner)
            && holder.metadata.controller() != pod.metadata.controller()
    });
    Some(WaitingCause::DiskHeld { claim, holder: holder.clone(), rollout })
}

fn progress(pod: &Pod) -> (Text, WaitingCause) {
    // Sidecars before it keep running, so the last one that runs is the one being waited for.
    match pod.status.init_container_statuses.iter().rfind(|status| status.state.running.is_some()) {
        Some(status) => {
            ("PodInitializing".into(), WaitingCause::InitRunning { container: status.name.clone() })
        }
        None => ("ContainerCreating".into(), WaitingCause::Ordinary),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        testing::{cluster, pod},
        words,
    };

    #[test]
    fn names_what_the_pod_waits_for() {
        let event = |reason: &str, message: &str| {
            let subject = "{kind: Pod, namespace: default, name: subject}";
            format!(
                "{{kind: Event, type: Warning, involvedObject: {subject}, reason: {reason}, message: '{message}'}}"
            )
        };
        let held = |source: &str| {
            format!(
                "{{kind: PersistentVolumeClaim, metadata: {{name: data}}, spec: {{volumeName: disk}}}},
                 {{kind: PersistentVolume, metadata: {{name: disk}}, spec: {{accessModes: [ReadWriteOnce], {source}}}}},
                 {{kind: Pod, metadata: {{name: old}}, status: {{phase: Running}},
                   spec: {{nodeName: b, volumes: [{{persistentVolumeClaim: {{claimName: data}}}}]}}}}"
            )
        };
        let state = |list: &str, state: &str| format!("{list}: [{{name: app, state: {{{state}}}}}]");
        let mount = event("FailedMount", "configmap \"settings\" not found");
        let down =
            "{kind: Node, metadata: {name: a}, status: {conditions: [{type: Ready, status: Unknown}]}}";
        for (name, objects, status, is_error, want) in [
            ("ordinary", String::new(), String::new(), false, "no error reported"),
            ("a dead node", down.into(), String::new(), true, "node a has not been Ready"),
            (
                "an image",
                event("Failed", "Failed to pull image \"web:2\": not found"),
                state("containerStatuses", "waiting: {reason: ImagePullBackOff}"),
                true,
                "its image web:2: not found",
            ),
            (
                "an init container",
                String::new(),
                state("initContainerStatuses", "terminated: {exitCode: 3}"),
                true,
                "code 3",
            ),
            ("a mount", mount.clone(), String::new(), true, "configmap \"settings\" not found"),
            (
                "a mount that has since worked",
                mount,
                state("initContainerStatuses", "running: {}"),
                false,
                "still running",
            ),
            (
                "a held disk",
                held("csi: {driver: disk.example.com}"),
                String::new(),
                true,
                "pod old still holds its disk on b",
            ),
            ("a volume that is never attached", held("nfs: {}"), String::new(), false, "no error reported"),
        ] {
            let cluster = cluster(&format!("[{{kind: Node, metadata: {{name: a}}}}, {objects}]"));
            let pod = pod(&format!(
                "spec: {{nodeName: a, containers: [{{name: app, image: 'web:2'}}],
                  volumes: [{{persistentVolumeClaim: {{claimName: data}}}}]}}, status: {{{status}}}"
            ));
            let found = waiting(&cluster, &pod);
            let text = words::waiting(&cluster, &pod, &found);
            assert!(text.contains(want) && found.is_error == is_error, "{name}: {text}");
        }
    }
}
