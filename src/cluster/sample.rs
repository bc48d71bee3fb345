//! What admission is known to make of a workload's pods. Webhooks cannot be simulated, but their work shows.

use std::sync::Arc;

use super::Cluster;
use crate::model::{Meta, Pod, PodSpec, Text};

#[derive(Clone)]
pub enum Sample {
    /// A running pod or the answer to a dry run, and the spec that it was made from.
    Admitted {
        pod: Arc<Pod>,
        template: Arc<PodSpec>,
    },
    /// A pod that is older than `template`. Only the containers that it has beyond that can be put down to a webhook.
    Stale {
        pod: Arc<Pod>,
        template: Arc<PodSpec>,
    },
    /// The server's answer to a dry run.
    Refused(Text),
    Unknown,
}

impl Cluster {
    /// The one that was recorded for a pod's top owner.
    pub fn sample_for(&self, pod: &Meta) -> Option<&Sample> {
        if self.samples.is_empty() { None } else { self.samples.get(&self.owner_or_self(pod)) }
    }
}
