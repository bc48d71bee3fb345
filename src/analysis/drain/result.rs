//! What becomes of the nodes' pods.

use std::sync::Arc;

use serde::Serialize;

use crate::{
    admission::{EvictionBlock, Intervention},
    cluster::{Cluster, NodeId},
    model::{Pod, Ref, Text},
    simulation::{AddedNodes, Assumptions, Stuck, StuckCause},
    words::truncated_list,
};

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Completes,
    Strands,
    Blocked,
    Refused,
}

pub struct DrainResult {
    /// One, unless the pace is `Each` or `Rolling`.
    pub steps: Vec<DrainStep>,
    /// How many more nodes, like which, would let every replacement run. For `Each`, they serve every step.
    pub nodes_needed: AddedNodes,
    /// A limit stopped the count of those nodes.
    pub may_need_more: bool,
    /// The nodes that an autoscaler is counted on to add. The steps were played with them.
    pub awaited_nodes: AddedNodes,
}

#[derive(Clone)]
pub struct DrainStep {
    pub nodes: Vec<NodeId>,
    /// The label's value, under `Pace::Each`.
    pub domain: Option<Text>,
    /// Every pod on the nodes, in the order of the nodes and then by name.
    pub pods: Vec<PodResult>,
    /// Pods elsewhere that a replacement preempts.
    pub preempted: Vec<PodResult>,
    /// Pods that an upgrader deleted, each with what blocked its eviction.
    pub forced: Vec<PodResult>,
    pub outages: Vec<Outage>,
    /// Another order of evictions or placements ended better.
    pub order_decides: bool,
    /// What this order cost, in the unit of `Simulation::effort`.
    pub effort: usize,
    /// What the other orders cost.
    pub search_effort: usize,
    /// The cluster afterwards, against which findings are worded. Nodes keep their ids, and may have been added.
    pub after: Cluster,
    /// There was nothing to word, so `after` is the cluster from before, which saves memory.
    pub is_after_dropped: bool,
    pub assumptions: Assumptions,
    pub(super) added_nodes: AddedNodes,
}

/// An upgrade keeps one for every pod that it moves, so what few pods have is boxed.
#[derive(Clone)]
pub struct PodResult {
    /// As it was before the step.
    pub pod: Arc<Pod>,
    /// What happens once kubectl has the flags that it demands.
    pub outcome: PodOutcome,
    pub needs: Box<[MissingFlag]>,
    /// Its owner is of a kind that is not modelled, or was not read, so a copy of the pod stood in.
    pub like_for_like: bool,
    /// What its operator did so that it could leave.
    pub intervention: Option<Box<Intervention>>,
}

#[derive(Clone)]
pub enum PodOutcome {
    /// The replacement, bound. Its node may be the old one, if it tolerates the cordon.
    Moves(Arc<Pod>),
    /// The replacement runs only once the batch is back; until then it is stuck.
    Waits(Arc<Pod>, Stuck),
    Pending(Stuck),
    /// Nothing recreates it.
    Lost,
    Blocked(EvictionBlock),
    Stays(Stay),
    /// It had finished, was leaving anyway, or is not wanted again: a DaemonSet's under a taint, a failed Job's.
    Removed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stay {
    DaemonSet,
    Mirror,
    /// `--pod-selector` leaves it out.
    NotSelected,
    /// By `--skip-wait-for-delete-timeout`.
    NotAwaited,
    /// It tolerates the taint, or the taint evicts nothing.
    Tolerates,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MissingFlag {
    IgnoreDaemonSets,
    DeleteEmptyDirData,
    Force,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outage {
    /// A top owner, and how many ready pods it had.
    NoneReady(Ref, usize),
    JobFails(Ref),
}

impl PodResult {
    /// Whether it was still active, and its owner wants no replacement.
    pub(super) fn ends_for_good(&self) -> bool {
        matches!(self.outcome, PodOutcome::Removed) && self.pod.is_active()
    }
}

impl PodOutcome {
    /// Its name in reports.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Moves(_) => "moves",
            Self::Waits(..) => "waits",
            Self::Pending(_) => "pending",
            Self::Lost => "lost",
            Self::Blocked(_) => "blocked",
            Self::Stays(_) => "stays",
            Self::Removed => "removed",
        }
    }

    pub(super) fn replacement(&self) -> Option<&Arc<Pod>> {
        match self {
            Self::Moves(new) | Self::Waits(new, _) | Self::Pending(Stuck { pod: new, .. }) => Some(new),
            _ => None,
        }
    }

    /// Whether the node controller leaves the pod on its lost node.
    pub fn is_never_evicted(&self) -> bool {
        self.stuck().is_some_and(|stuck| matches!(stuck.cause, StuckCause::NotEvicted(_)))
    }

    /// Why the replacement does not run, or did not at first.
    pub fn stuck(&self) -> Option<&Stuck> {
        match self {
            Self::Pending(stuck) | Self::Waits(_, stuck) => Some(stuck),
            _ => None,
        }
    }

    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Blocked(_) => Verdict::Blocked,
            Self::Pending(_) | Self::Lost => Verdict::Strands,
            Self::Moves(_) | Self::Waits(..) | Self::Stays(_) | Self::Removed => Verdict::Completes,
        }
    }
}

impl DrainStep {
    /// Whether a pod does not simply move, so that a report has something to word against `after`.
    pub fn is_eventful(&self) -> bool {
        self.results()
            .any(|result| result.outcome.stuck().is_some() || result.outcome.verdict() > Verdict::Completes)
    }

    pub fn without_after(self, before: &Cluster) -> Self {
        Self { after: before.clone(), is_after_dropped: true, ..self }
    }

    /// The label's value that it stands for, or else its nodes.
    pub fn name(&self, cluster: &Cluster) -> String {
        let nodes = self.nodes.iter().map(|node| cluster.node_name(*node));
        self.domain.as_ref().map_or_else(|| truncated_list(nodes, 2), Text::to_string)
    }

    pub fn results(&self) -> impl Iterator<Item = &PodResult> {
        self.pods.iter().chain(&self.preempted)
    }

    /// The verdict once kubectl has the flags that it demands.
    pub fn verdict_with_flags(&self) -> Verdict {
        self.results().map(|result| result.outcome.verdict()).max().unwrap_or(Verdict::Completes)
    }

    pub fn verdict(&self) -> Verdict {
        if self.pods.iter().any(|result| !result.needs.is_empty()) {
            Verdict::Refused
        } else {
            self.verdict_with_flags()
        }
    }
}

impl DrainResult {
    /// Whether it takes nodes that no autoscaler is counted on to add.
    pub fn is_short_of_nodes(&self) -> bool {
        self.nodes_needed != self.awaited_nodes
    }

    /// For steps that took nodes from a supply as they went.
    pub fn count_awaited_nodes(&mut self) {
        for (template, count) in self.steps.iter().flat_map(|step| &step.added_nodes) {
            *self.awaited_nodes.entry(template.clone()).or_default() += count;
        }
        self.nodes_needed = self.awaited_nodes.clone();
    }

    /// For steps that need no more nodes.
    pub fn of(steps: Vec<DrainStep>) -> Self {
        Self {
            steps,
            nodes_needed: AddedNodes::new(),
            may_need_more: false,
            awaited_nodes: AddedNodes::new(),
        }
    }

    pub fn verdict_with_flags(&self) -> Verdict {
        self.steps.iter().map(DrainStep::verdict_with_flags).max().unwrap_or(Verdict::Completes)
    }

    pub fn verdict(&self) -> Verdict {
        self.steps.iter().map(DrainStep::verdict).max().unwrap_or(Verdict::Completes)
    }
}

impl MissingFlag {
    pub fn name(self) -> &'static str {
        match self {
            Self::IgnoreDaemonSets => "--ignore-daemonsets",
            Self::DeleteEmptyDirData => "--delete-emptydir-data",
            Self::Force => "--force",
        }
    }
}
