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

/// A webhook's or a policy's refusal of an eviction, in the API server's words.
#[derive(Clone, Debug, PartialEq)]
pub struct EvictionDenial {
    /// The admission plugin.
    pub rule: &'static str,
    /// The webhook's or policy's name.
    pub by: Text,
    pub message: Text,
}

impl Cluster {
    pub fn has_dry_run_of(&self, pod: &Meta) -> bool {
        !self.tried_in_dry_run.is_empty() && self.tried_in_dry_run.contains_key(&self.owner_or_self(pod))
    }

    /// The sample that was recorded for a pod's top owner.
    pub fn sample_for(&self, pod: &Meta) -> Option<&Sample> {
        if self.samples.is_empty() { None } else { self.samples.get(&self.owner_or_self(pod)) }
    }
}
