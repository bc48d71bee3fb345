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
mod warnings;

use itertools::Itertools;
pub use menu::drain_menu;
use serde::Serialize;

use super::{Answer, AutoscalerState, Document, Shell, fixes::FixData, not_checked};
use crate::{
    admission::EvictionBlock,
    analysis::{
        drain::{DrainResult, DrainStep, MissingFlag, Plan, PodOutcome},
        needs,
    },
    cluster::{Cluster, NodeSet},
    findings::{Code, Finding},
    fixes::Fixes,
    model::{Kind, Pod, Ref, Text},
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
    fn figures(&self) -> super::Figures {
        super::Figures { node_map: node_map::of(self), ..Default::default() }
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

    pub fn autoscaler(&self) -> Option<AutoscalerState> {
        AutoscalerState::of(self.cluster, [])
    }

    pub fn not_checked(&self) -> Vec<Finding> {
        let Self { cluster, plan, found, .. } = *self;
        let mut entries = not_checked::unread(&cluster.coverage, needs::of_drain(cluster, plan, found));
        let replaced = found.replaced().collect_vec();
        entries.extend(not_checked::unmodelled(cluster, &replaced));
        entries.extend(not_checked::webhooks(cluster, &replaced));
        entries.extend(not_checked::admission(cluster, &replaced));
        entries.extend(not_checked::policies(cluster, found.replaced()));
        entries.extend(not_checked::more_fixes([("this maintenance".into(), self.fixes)]));
        if self.found.steps.iter().any(|step| step.has_untried_orders) {
            let message =
                "some orders of evictions, which could end worse: there are too many pods to try them all";
            entries.push(Finding::not_checked(Code::LimitReached, message));
        }
        entries.extend(not_checked::autoscalers(
            found.results().filter_map(|one| one.outcome.stuck()?.scale_up()),
        ));
        entries.extend(self.found.may_need_more.then(not_checked::more_nodes));
        entries
    }

    fn eviction_blocker(&self, step: &DrainStep, pod: &Pod, hold: &EvictionBlock) -> words::Blocker {
        words::Evicting { before: self.cluster, after: &step.after, is_drain: true }.blocker(pod, hold)
    }

    /// What a pod's replicas are summed under.
    fn workload(&self, pod: &Pod) -> Ref {
        let owner =
            self.cluster.top_owner(&pod.metadata).filter(|owner| owner.known_kind() != Some(Kind::Node));
        owner.unwrap_or_else(|| pod.metadata.reference())
    }

    /// A few pods by their workloads: `shop/web, shop/db +2 more`.
    fn workload_names<'p>(&self, pods: impl IntoIterator<Item = &'p Pod>) -> String {
        words::truncated_list(
            pods.into_iter().map(|pod| self.workload(pod)).unique().map(|owner| full_name(&owner)),
            3,
        )
    }

    fn missing_flags(&self) -> Vec<MissingFlag> {
        self.found.results().flat_map(|one| one.needs.iter().copied()).unique().sorted().collect()
    }

    /// The label's value that a step stands for, else its nodes.
    fn step_name(&self, step: &DrainStep) -> String {
        let nodes = step.nodes.iter().map(|node| self.cluster.node_name(*node));
        step.domain.as_ref().map_or_else(|| words::truncated_list(nodes, 2), Text::to_string)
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
