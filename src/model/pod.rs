//! Pods and their status.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Condition, Effect, List, Meta, PodResourceClaim, PodSpec, Present, ResourceList, Resources, Taint, Text,
    Timestamp, annotation,
};

/// How the uid of a pod begins that was created in a simulation.
pub const SIMULATED_UID: &str = "simulated-";

open_enum!(Phase { Pending, Running, Succeeded, Failed });

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredPod", into = "StoredPod")]
pub struct Pod {
    pub metadata: Meta,
    /// Empty until the pod is bound.
    pub node: Text,
    pub spec: Arc<PodSpec>,
    pub status: PodStatus,
}

/// The kubelet's message for a failed lifecycle hook quotes the hook's command or address.
fn without_hook<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Text, D::Error> {
    let message: Text = serde::Deserialize::deserialize(deserializer)?;
    Ok(if message.contains(" lifecycle hook (") { "a lifecycle hook failed".into() } else { message })
}

api_structs! {
    /// A pod as the API holds it, with its node inside the spec.
    pub struct StoredPod {
        pub metadata: Meta,
        pub spec: PodSpec,
        pub status: PodStatus,
    }

    pub struct PodStatus {
        pub phase: Phase,
        /// Why it failed. Boxed, since few pods have one.
        pub reason: Option<Box<Text>>,
        pub message: Option<Box<Text>>,
        pub start_time: Option<Timestamp>,
        pub nominated_node_name: Text,
        pub conditions: List<Condition>,
        pub container_statuses: List<ContainerStatus>,
        pub init_container_statuses: List<ContainerStatus>,
        pub resource_claim_statuses: List<PodResourceClaim>,
        pub extended_resource_claim_status: Option<Arc<PodResourceClaim>>,
        /// This and the next are kept only for a pod with pod-level resources.
        pub resources: Option<Arc<Resources>>,
        pub allocated_resources: ResourceList,
        /// From its binding until it turned ready. None after a restart, which resets that time. Only a snapshot has it written.
        pub seconds_to_ready: Option<u32>,
        /// The cluster sets this on a pod that is being resized, in a version with `ResizeCountedByTotals`.
        #[serde(skip)]
        pub is_resize_counted_by_totals: bool,
    }

    pub struct ContainerStatus {
        pub name: Text,
        pub state: ContainerState,
        /// Boxed, since only a container that has restarted has one.
        #[serde(deserialize_with = "super::unless_empty")]
        pub last_state: Option<Box<ContainerState>>,
        pub restart_count: i32,
        pub ready: Option<bool>,
        pub started: Option<bool>,
        pub resources: Option<Resources>,
        pub allocated_resources: ResourceList,
    }

    pub struct ContainerState {
        pub waiting: Option<StateDetail>,
        pub running: Option<Present>,
        pub terminated: Option<Terminated>,
    }

    pub struct StateDetail {
        pub reason: Text,
        #[serde(deserialize_with = "without_hook")]
        pub message: Text,
    }

    pub struct Terminated {
        pub exit_code: i32,
        pub reason: Text,
        pub finished_at: Option<Timestamp>,
    }
}

impl From<StoredPod> for Pod {
    fn from(StoredPod { mut metadata, mut spec, mut status }: StoredPod) -> Self {
        super::autoscaler_flags::move_to_annotation(&mut metadata, &mut spec);
        status.seconds_to_ready = status.seconds_to_ready.or_else(|| status.measure_start());
        // A true condition drops its transition time, so that healthy replicas share one list.
        let kept = status.conditions.iter().filter_map(|condition| match condition.r#type.as_str() {
            "Ready" | "PodScheduled" if condition.status == "True" => {
                Some(Condition { last_transition_time: None, ..condition.clone() })
            }
            "Ready" | "PodScheduled" | "PodResizePending" | "DisruptionTarget" => Some(condition.clone()),
            "PodReadyToStartContainers" if status.phase == Phase::Pending => Some(condition.clone()),
            _ => None,
        });
        status.conditions = kept.collect();
        if spec.resources == Resources::default() {
            (status.resources, status.allocated_resources) = (None, ResourceList::default());
        }
        Self { metadata, node: std::mem::take(&mut spec.node_name), spec: Arc::new(spec), status }
    }
}

impl PodStatus {
    fn measure_start(&self) -> Option<u32> {
        let since = |name| {
            Condition::find(&self.conditions, name)
                .filter(|condition| condition.status == "True")?
                .last_transition_time
        };
        let seconds = since("Ready")?.as_second() - since("PodScheduled")?.as_second();
        // A pod that seems to have taken over an hour has more likely failed a probe since.
        let is_sound = (1..=3600).contains(&seconds)
            && self.container_statuses.iter().all(|status| status.restart_count == 0);
        seconds.try_into().ok().filter(|_| is_sound)
    }
}

impl From<Pod> for StoredPod {
    fn from(Pod { metadata, node, spec, status }: Pod) -> Self {
        Self { metadata, spec: PodSpec { node_name: node, ..Arc::unwrap_or_clone(spec) }, status }
    }
}

impl ContainerStatus {
    /// How it ended before its latest restart.
    pub fn last_end(&self) -> Option<&Terminated> {
        self.last_state.as_ref()?.terminated.as_ref()
    }
}

impl Terminated {
    pub fn is_out_of_memory(&self) -> bool {
        self.reason == "OOMKilled"
    }
}

impl Pod {
    pub fn is_simulated(&self) -> bool {
        self.metadata.uid.starts_with(SIMULATED_UID)
    }

    pub fn is_bound(&self) -> bool {
        !self.node.is_empty()
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.status.phase, Phase::Pending | Phase::Unset)
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether its kubelet failed it on admission. The reason alone does not tell: `Evicted` serves for both.
    pub fn is_rejected(&self) -> bool {
        let PodStatus { phase, reason, message, .. } = &self.status;
        let is_admission = |reason: &str| {
            reason.starts_with("OutOf")
                || reason.starts_with("PodOS")
                || matches!(reason, "UnexpectedAdmissionError" | "TopologyAffinityError" | "SysctlForbidden")
        };
        *phase == Phase::Failed
            && (message.as_ref().is_some_and(|message| message.starts_with("Pod was rejected"))
                || reason.as_ref().is_some_and(|reason| is_admission(reason)))
    }

    /// Whether its kubelet ended it to reclaim memory, disk or process ids.
    pub fn is_evicted_by_kubelet(&self) -> bool {
        self.status.reason.as_deref().is_some_and(|reason| reason == "Evicted")
            && self.is_finished()
            && !self.is_rejected()
    }

    /// Whether its controller counts it as a replica.
    pub fn is_active(&self) -> bool {
        !self.is_finished() && !self.metadata.is_terminating()
    }

    pub fn is_ready(&self) -> bool {
        Condition::holds(&self.status.conditions, "Ready")
    }

    /// Whether it only mirrors a static pod, which a kubelet runs from a file.
    pub fn is_mirror(&self) -> bool {
        self.metadata.annotations.has(annotation::MIRROR_POD)
    }

    /// Only the first toleration that matches is asked for how long.
    pub fn is_evicted_by(&self, taint: &Taint) -> bool {
        let toleration = self.spec.tolerations.iter().find(|toleration| toleration.tolerates(taint));
        taint.effect == Effect::NoExecute
            && toleration.is_none_or(|toleration| toleration.toleration_seconds.is_some())
    }

    pub fn is_same(&self, other: &Pod) -> bool {
        self.metadata.name == other.metadata.name && self.metadata.namespace == other.metadata.namespace
    }

    pub fn claim_names(&self) -> impl Iterator<Item = Text> {
        self.spec.volumes.iter().filter_map(|volume| volume.claim_name(&self.metadata.name))
    }

    /// The ordinal of a StatefulSet's pod.
    pub fn ordinal(&self) -> Option<usize> {
        self.metadata.name.rsplit('-').next()?.parse().ok()
    }

    /// The node that a DaemonSet made this pod for.
    pub fn daemon_node(&self) -> Option<&Text> {
        if self.is_bound() { Some(&self.node) } else { self.spec.named_nodes()?.first().copied() }
    }

    pub fn spec_mut(&mut self) -> &mut PodSpec {
        Arc::make_mut(&mut self.spec)
    }

    /// The same pod before it had a node.
    pub fn unscheduled(&self) -> Pod {
        let resource_claim_statuses = self.status.resource_claim_statuses.clone();
        let status = PodStatus { phase: Phase::Pending, resource_claim_statuses, ..PodStatus::default() };
        let metadata = Meta { deletion_timestamp: None, ..self.metadata.clone() };
        Pod { metadata, node: Text::default(), spec: self.spec.clone(), status }
    }
}
