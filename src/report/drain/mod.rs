//! The report of `drain-simulate`.

mod capacity;
mod data;
mod fixes;
mod headline;
mod holds;
mod menu;
mod problems;
#[cfg(test)]
mod tests;
mod text;
mod warnings;

use itertools::Itertools;
pub use menu::drain_menu;
use serde::Serialize;

use super::{
    AutoscalerState, Document, Findings, NotChecked, Warning,
    fixes::FixData,
    not_checked,
    words::{self, Shell},
};
use crate::{
    analysis::drain::{Disruption, DrainResult, MissingFlag, Plan, PodOutcome, PodResult, Step},
    cluster::{Cluster, NodeSet},
    fixes::for_drain,
    model::*,
};

pub struct DrainReport<'a> {
    /// As it stands before the maintenance.
    pub cluster: &'a Cluster,
    pub plan: &'a Plan,
    pub found: &'a DrainResult,
    pub shell: &'a Shell,
}

impl Findings for DrainReport<'_> {
    fn data(&self) -> impl Serialize {
        data::of(self)
    }

    fn document(&self, wide: bool) -> Document {
        self.document_with(&self.warnings(), wide)
    }

    fn document_with(&self, warnings: &[Warning], wide: bool) -> Document {
        text::of(self, warnings, wide)
    }
}

impl DrainReport<'_> {
    fn fixes(&self) -> Vec<FixData> {
        let found = for_drain(self.cluster, self.plan, self.found);
        found.found.iter().map(|fix| fixes::worded(self.cluster, self.shell, fix)).collect()
    }

    pub fn autoscaler(&self) -> Option<AutoscalerState> {
        AutoscalerState::of(self.cluster, [])
    }

    /// Whether too little was seen to say "all clear".
    pub fn is_inconclusive(&self) -> bool {
        let coverage = &self.cluster.coverage;
        let is_seen = |(kind, namespace): (Kind, Option<&Text>)| match namespace {
            Some(namespace) => coverage.knows(kind, namespace),
            None => coverage.knows_all(kind),
        };
        coverage.has_failures() || !self.essentials().into_iter().all(is_seen)
    }

    fn essentials(&self) -> Vec<(Kind, Option<&Text>)> {
        let mut needed = vec![(Kind::Node, None), (Kind::Pod, None)];
        if self.plan.event == Disruption::Drain && !self.plan.flags.disable_eviction {
            let homes = self.found.results().map(|one| Some(&one.pod.metadata.namespace)).unique();
            needed.extend(homes.pad_using(1, |_| None).map(|home| (Kind::PodDisruptionBudget, home)));
        }
        needed
    }

    pub fn not_checked(&self) -> Vec<NotChecked> {
        let cluster = self.cluster;
        let is_replaced = |one: &&PodResult| {
            matches!(one.outcome, PodOutcome::Moves(_) | PodOutcome::Waits(..) | PodOutcome::Pending(_))
        };
        let replaced = self.found.results().filter(is_replaced).map(|one| &*one.pod).collect_vec();
        let to_run = replaced.iter().flat_map(|pod| [not_checked::to_place(pod), not_checked::to_admit(pod)]);
        // The old pod runs under its service account, so that is no open question.
        let to_run = to_run.flatten().filter(|(kind, _)| *kind != Kind::ServiceAccount);
        let owners = not_checked::unseen_owners(cluster, self.found.results().map(|one| &*one.pod));
        let mut entries =
            not_checked::unread(&cluster.coverage, self.essentials().into_iter().chain(to_run).chain(owners));
        entries.extend(not_checked::unmodelled(cluster, &replaced));
        if self.found.steps.iter().any(|step| step.has_untried_orders) {
            let message =
                "some orders of evictions, which could end worse: there are too many pods to try them all";
            entries.push(NotChecked::new("limit-reached", message));
        }
        entries.extend(self.found.may_need_more.then(not_checked::more_nodes));
        entries
    }

    /// What a pod's replicas are summed under.
    fn workload(&self, pod: &Pod) -> Ref {
        let owner =
            self.cluster.top_owner(&pod.metadata).filter(|owner| owner.known_kind() != Some(Kind::Node));
        owner.unwrap_or_else(|| pod.metadata.reference())
    }

    /// A few pods by their workloads: `shop/web, shop/db +2 more`.
    fn workload_names<'p>(&self, pods: impl IntoIterator<Item = &'p Pod>) -> String {
        words::some(pods.into_iter().map(|pod| self.workload(pod)).unique().map(|owner| full_name(&owner)), 3)
    }

    fn missing_flags(&self) -> Vec<MissingFlag> {
        self.found.results().flat_map(|one| one.needs.iter().copied()).unique().sorted().collect()
    }

    /// The label's value that a step stands for, else its nodes.
    fn step_name(&self, step: &Step) -> String {
        let nodes = step.nodes.iter().map(|node| self.cluster.node_name(*node));
        step.domain.as_ref().map_or_else(|| words::some(nodes, 2), Text::to_string)
    }
}

fn full_name(object: &Ref) -> String {
    words::name_from("", object)
}

fn pod_name(pod: &Pod) -> String {
    full_name(&pod.metadata.reference())
}

fn closed(step: &Step) -> NodeSet {
    step.nodes.iter().copied().collect()
}

fn destination(outcome: &PodOutcome) -> Option<&Text> {
    match outcome {
        PodOutcome::Moves(new) | PodOutcome::Waits(new, _) => Some(&new.node),
        _ => None,
    }
}
