//! Pods that a kubelet has turned down. Each stays behind as Failed while its controller makes the next.

use std::sync::Arc;

use super::Cluster;
use crate::model::{Pod, Ref, Text};

/// A controller that is still trying has tried within this time: a DaemonSet backs off for 15 minutes at most.
const MAX_AGE_SECONDS: i64 = 20 * 60;

/// One kubelet's recent rejections of one controller's pods, in the words of the latest.
#[derive(Clone, Debug, PartialEq)]
pub struct Rejections {
    pub node: Text,
    pub count: usize,
    pub reason: Text,
    pub message: Text,
}

impl Rejections {
    pub fn of(pod: &Pod) -> Option<Self> {
        let text = |field: &Option<Box<Text>>| field.as_deref().cloned().unwrap_or_default();
        pod.is_rejected().then(|| Self {
            node: pod.node.clone(),
            count: 1,
            reason: text(&pod.status.reason),
            message: text(&pod.status.message),
        })
    }
}

impl Cluster {
    /// None once the kubelet has run a later pod of the same controller.
    pub fn rejections(&self, controller: &Ref, node: &str) -> Option<Rejections> {
        let is_controlled = |pod: &&Arc<Pod>| pod.metadata.controller_ref().as_ref() == Some(controller);
        let created = |pod: &Pod| pod.metadata.creation_timestamp;
        let rejected = self.pod_index.rejected_on(node).iter().filter(is_controlled);
        let recent = rejected
            .filter(|pod| created(pod).is_none_or(|time| self.seconds_since(time) <= MAX_AGE_SECONDS));
        let latest = recent.clone().max_by_key(|pod| created(pod))?;
        let pods = self.pod_index.on_node(node);
        let mut admitted =
            pods.iter().filter(|pod| !pod.is_pending() && !pod.is_rejected()).filter(is_controlled);
        if admitted.any(|pod| created(pod) > created(latest)) {
            return None;
        }
        Some(Rejections { count: recent.count(), ..Rejections::of(latest)? })
    }
}
