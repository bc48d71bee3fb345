//! The groups and queues in which batch schedulers hold pods.

use super::{Condition, Kind, Meta, Pod, Text, annotation};

api_structs! {
    /// Volcano's or KAI's.
    pub struct PodGroup {
        pub metadata: Meta,
        pub spec: PodGroupSpec,
        pub status: PodGroupStatus,
    }

    pub struct PodGroupSpec {
        pub queue: Text,
        pub min_member: i32,
    }

    pub struct PodGroupStatus {
        pub conditions: Vec<Condition>,
        pub scheduling_conditions: Vec<Condition>,
    }
}

impl PodGroup {
    /// The message of the group's latest condition, if that says that the group is unschedulable.
    pub fn refusal(&self) -> Option<&Text> {
        let all = self.status.conditions.iter().chain(&self.status.scheduling_conditions);
        let latest = all.max_by_key(|condition| condition.last_transition_time)?;
        (latest.r#type.starts_with("Unschedulable") && latest.status != "False").then_some(&latest.message)
    }
}

impl Pod {
    /// The name of its gang, with the kind of that object if it is one that is read.
    pub fn group(&self) -> Option<(&Text, Option<Kind>)> {
        let Meta { labels, annotations, .. } = &self.metadata;
        let names = [
            (annotations.get(annotation::VOLCANO_GROUP), Some(Kind::VolcanoPodGroup)),
            (annotations.get(annotation::KAI_GROUP), Some(Kind::KaiPodGroup)),
            (annotations.get(annotation::YUNIKORN_GROUP), None),
            (labels.get("scheduling.x-k8s.io/pod-group"), None),
            (self.spec.workload_ref.as_ref().map(|group| &group.name), None),
            (self.spec.scheduling_group.as_ref().map(|group| &group.pod_group_name), None),
        ];
        names.into_iter().find_map(|(name, kind)| Some((name?, kind)))
    }

    /// The queue that it names itself.
    pub fn batch_queue(&self) -> Option<&Text> {
        let Meta { labels, annotations, .. } = &self.metadata;
        let of_yunikorn = || labels.get("queue").filter(|_| self.spec.scheduler() == "yunikorn");
        (annotations.get(annotation::VOLCANO_QUEUE).or(annotations.get(annotation::YUNIKORN_QUEUE)))
            .or(labels.get("kai.scheduler/queue"))
            .or_else(of_yunikorn)
    }
}
