//! The report of `drain-simulate`.

mod capacity;
mod data;
mod fixes;
mod headline;

mod menu;
mod node_map;
mod problems;
#[cfg(test)]
mod tests;
mod text;

use itertools::Itertools;
pub use menu::drain_menu;
pub use problems::outcome_text;
use serde::Serialize;

use super::{Answer, Document, Shell, fixes::FixData, html::Total};
use crate::{
    admission::EvictionBlock,
    analysis::drain::{DrainResult, DrainStep, MissingFlag, Plan, PodOutcome},
    cluster::{Cluster, NodeSet},
    findings::{Finding, Mark},
    fixes::Fixes,
    model::{Pod, Ref, Text},
    sorting::Ordered,
    words,
};

pub struct DrainReport<'a> {
    /// As it stands before the maintenance.
    pub cluster: &'a Cluster,
    pub plan: &'a Plan,
    pub found: &'a DrainResult,
    pub fixes: &'a Fixes,
    /// Too little was read to say "all clear".
    pub is_inconclusive: bool,
    pub shell: &'a Shell,
}

impl Answer for DrainReport<'_> {
    const TITLE: &'static str = "Node maintenance";

    fn figures(&self) -> super::Figures {
        let of_pods = self.outcomes().into_iter().filter(|(_, outcome, _)| *outcome != "removed").map(
            |(pods, outcome, verb)| {
                let mark = match outcome {
                    "moves" => Mark::Good,
                    "waits" => Mark::Doubt,
                    _ => Mark::Bad,
                };
                Total::of(pods, format!("{} {verb}", if pods == 1 { "pod" } else { "pods" }), mark)
            },
        );
        let down = Total::of(
            self.outages(),
            if self.outages() == 1 { "workload would go down" } else { "workloads would go down" },
            Mark::Doubt,
        );
        super::Figures {
            // The steps of `--each` never happen together, so their sum would mean nothing.
            totals: of_pods.chain([down]).filter(|_| self.tally().is_some()).collect(),
            node_map: node_map::of(self),
            ..Default::default()
        }
    }

    fn data(&self) -> impl Serialize {
        data::of(self)
    }

    fn document(&self, warnings: &[&Finding], wide: bool) -> Document {
        let mut document = text::of(self, warnings, wide);
        document.shorten_node_names(self.cluster);
        document
    }
}

impl DrainReport<'_> {
    fn fixes(&self) -> Vec<FixData> {
        self.fixes.found.iter().map(|fix| fixes::worded(self.cluster, self.shell, fix)).collect()
    }

    fn eviction_blocker(&self, step: &DrainStep, pod: &Pod, hold: &EvictionBlock) -> words::Blocker {
        words::Evicting { before: self.cluster, after: &step.after, is_drain: true }.blocker(pod, hold)
    }

    fn workload(&self, pod: &Pod) -> Ref {
        words::workload_of(self.cluster, pod)
    }

    fn workload_names<'p>(&self, pods: impl IntoIterator<Item = &'p Pod>) -> String {
        words::workload_names(self.cluster, pods)
    }

    fn missing_flags(&self) -> Vec<MissingFlag> {
        self.found.results().flat_map(|one| one.needs.iter().copied()).unique().ordered().collect()
    }
}

fn full_name(object: &Ref) -> String {
    words::name_from("", object)
}

fn pod_name(pod: &Pod) -> String {
    full_name(&pod.metadata.reference())
}

fn closed(step: &DrainStep) -> NodeSet {
    step.nodes.iter().copied().collect()
}

fn destination(outcome: &PodOutcome) -> Option<&Text> {
    match outcome {
        PodOutcome::Moves(new) | PodOutcome::Waits(new, _) => Some(&new.node),
        _ => None,
    }
}
