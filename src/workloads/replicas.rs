//! How many pods an applied workload is to have.

use serde::Serialize;

use crate::model::{Kind, PodCount};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ReplicasFrom {
    Flag,
    Manifest,
    Cluster,
    /// The HorizontalPodAutoscaler's `minReplicas`.
    Autoscaler,
    Default,
}

impl ReplicasFrom {
    /// The first source that has a count, raised to the autoscaler's minimum.
    /// `field` reads a number from the manifest's spec, or its Job template's.
    pub fn resolve(
        kind: Kind,
        flag: Option<usize>,
        field: impl Fn(&str) -> Option<i64>,
        live: Option<usize>,
        autoscaler_minimum: Option<i64>,
    ) -> (usize, Self) {
        let (written, live) = match kind.behaviour().count {
            PodCount::OnePerNode | PodCount::Unknown => return (1, Self::Default),
            PodCount::Parallelism => {
                (field("parallelism").map(|most| most.min(field("completions").unwrap_or(most))), None)
            }
            PodCount::Replicas => (field("replicas"), live),
        };
        let count = |figure: i64| figure.max(0) as usize;
        let sources = [
            (flag, Self::Flag),
            (written.map(count), Self::Manifest),
            (live, Self::Cluster),
            (autoscaler_minimum.map(count), Self::Autoscaler),
        ];
        let first = sources.into_iter().find_map(|(count, from)| Some((count?, from)));
        match (first.unwrap_or((1, Self::Default)), autoscaler_minimum.map(count)) {
            // An autoscaler leaves a workload at zero alone.
            ((replicas @ 1.., from), Some(least)) if replicas < least && from != Self::Flag => {
                (least, Self::Autoscaler)
            }
            (resolved, _) => resolved,
        }
    }
}
