//! Events, in which controllers and kubelets say what went wrong.

use super::{Meta, Text, Timestamp, probe};

/// The reasons under which the scheduler, a controller or an autoscaler says what became of a pod.
const DECISIONS: [&str; 9] = [
    "FailedBinding",
    "FailedCreate",
    "FailedResourceClaimCreation",
    "FailedScaleUp",
    "FailedScheduling",
    "Nominated",
    "NotTriggerScaleUp",
    "Preempted",
    "TriggeredScaleUp",
];

const SET_UP_FAILURES: [&str; 7] = [
    "FailedAttachVolume",
    "FailedMount",
    "FailedMapVolume",
    "FailedPrepareDynamicResources",
    "FailedCreatePodContainer",
    "FailedCreatePodSandBox",
    "NetworkNotReady",
];

/// The kubelet reports many things under the reason `Failed`, so this one is known by the start of its message.
pub const FAILED_PULL: &str = "Failed to pull image ";

api_structs! {
    pub struct Event {
        pub metadata: Meta,
        pub involved_object: InvolvedObject,
        pub r#type: Text,
        pub reason: Text,
        #[serde(deserialize_with = "probe::without_output")]
        pub message: Text,
        /// For a preemption, the pod that took the room.
        pub related: Option<Box<InvolvedObject>>,
        pub source: EventSource,
        pub reporting_component: Text,
        pub last_timestamp: Option<Timestamp>,
        pub event_time: Option<Timestamp>,
        pub series: Option<EventSeries>,
    }

    pub struct InvolvedObject {
        pub kind: Text,
        pub namespace: Text,
        pub name: Text,
        pub uid: Text,
    }

    pub struct EventSource {
        pub component: Text,
    }

    pub struct EventSeries {
        pub last_observed_time: Option<Timestamp>,
    }
}

impl Event {
    /// When it last happened.
    pub fn time(&self) -> Option<Timestamp> {
        let observed = self.series.as_ref().and_then(|series| series.last_observed_time);
        observed.or(self.last_timestamp).or(self.event_time).or(self.metadata.creation_timestamp)
    }

    pub fn reporter(&self) -> &str {
        if self.reporting_component.is_empty() { &self.source.component } else { &self.reporting_component }
    }

    /// Managed offerings run Karpenter under names of their own, so its wording counts too.
    pub fn is_karpenters(&self) -> bool {
        self.reporter().contains("karpenter")
            || ["Failed to schedule pod,", "Pod should schedule on"]
                .iter()
                .any(|start| self.message.starts_with(start))
    }

    pub fn is_warning(&self) -> bool {
        self.r#type == "Warning"
    }

    /// Whether it is a kubelet's warning from before any container starts.
    pub fn is_set_up_failure(&self) -> bool {
        self.is_warning() && SET_UP_FAILURES.contains(&self.reason.as_str())
    }

    pub fn is_probe_failure(&self) -> bool {
        self.reason == "Unhealthy" && probe::named_by(&self.message).is_some()
    }

    /// Whether a rule reads it. No other event is kept, since a message can hold anything.
    pub fn is_read(&self) -> bool {
        self.involved_object.kind == "PersistentVolumeClaim"
            || DECISIONS.contains(&self.reason.as_str())
            || self.is_set_up_failure()
            || self.is_probe_failure()
            || self.reason == "Pulling"
            || self.message.starts_with(FAILED_PULL)
    }
}
