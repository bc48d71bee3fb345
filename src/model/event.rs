//! Events, in which controllers and kubelets say what went wrong.

use super::{Meta, Text, Timestamp};

api_structs! {
    pub struct Event {
        pub metadata: Meta,
        pub involved_object: InvolvedObject,
        pub r#type: Text,
        pub reason: Text,
        pub message: Text,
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

    /// Whether a rule could read it. Most events only report routine progress.
    pub fn matters(&self) -> bool {
        self.is_warning()
            || matches!(self.involved_object.kind.as_str(), "PersistentVolumeClaim")
            || matches!(self.reason.as_str(), "TriggeredScaleUp" | "NotTriggerScaleUp" | "Nominated")
    }
}
