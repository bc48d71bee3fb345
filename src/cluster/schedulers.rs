//! Decides whether any scheduler answers to the name that a pod asks for.

use std::collections::BTreeSet;

use super::{Cluster, spelling};
use crate::model::{Condition, DEFAULT_SCHEDULER, Kind, Pod, Text};

/// These are part of a control plane, so no pod has to show that they run.
const BUILT_IN: [&str; 2] = [DEFAULT_SCHEDULER, "gke.io/optimize-utilization-scheduler"];

impl Cluster {
    /// The names that a scheduler has answered to, by binding or refusing a pod.
    pub(super) fn find_custom_schedulers(&self) -> BTreeSet<Text> {
        let is_refused = |pod: &Pod| match Condition::find(&pod.status.conditions, "PodScheduled") {
            Some(condition) => condition.status == "False" && condition.reason != "SchedulingGated",
            None => self
                .latest_event(&pod.metadata, |event| {
                    event.reason == "FailedScheduling" && !event.is_karpenters()
                })
                .is_some(),
        };
        let custom = self.pods.iter().filter(|pod| !BUILT_IN.contains(&pod.spec.scheduler()));
        let answered = custom.filter(|pod| pod.is_active() && (pod.is_bound() || is_refused(pod)));
        answered.map(|pod| pod.spec.scheduler().into()).collect()
    }

    /// Whether a pod with this `schedulerName` would be scheduled. A scheduler that has no pod to its credit yet is
    /// recognised by a workload of its name, such as `volcano-scheduler` for `volcano`.
    pub fn has_scheduler(&self, name: &str) -> bool {
        if BUILT_IN.contains(&name) || self.custom_schedulers.contains(name) {
            return true;
        }
        let is_misspelt = spelling::closest(name, [DEFAULT_SCHEDULER]).is_some();
        let is_its_own = |pod: &Pod| {
            pod.is_ready() && pod.metadata.name.starts_with(name) && pod.metadata.name.contains("scheduler")
        };
        // Where pods are hidden, so may be the signs of a scheduler.
        self.pods.iter().any(|pod| is_its_own(pod)) || (!is_misspelt && !self.coverage.knows_all(Kind::Pod))
    }
}
