//! What admission is known to make of a workload's pods. Webhooks cannot be simulated, but their work shows.

use std::sync::Arc;

use crate::model::{Pod, PodSpec, Text};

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
