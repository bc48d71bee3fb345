//! The control plane at work on a copy of a cluster, in steps and without a clock.
//!
//! Only this module creates, binds, starts and ends pods. Every question and every fix runs on it.

mod apply;
mod assumptions;
mod autoscalers;
mod barred_nodes;
mod controllers;
mod deployer;
mod draining;
mod ending;
mod fargate;
mod kubelet;
pub mod kueue;
mod node_controller;
mod node_setup;
mod nodes;
mod order;
mod placing;
mod pre_bind;
mod queue;
mod readiness;
mod rejection;
mod stuck;
mod unsupported;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub use apply::{AppliedWorkload, Input, as_workload};
pub use assumptions::{Assumptions, SharedAssumptions, Stage};
pub use autoscalers::{
    Autoscalers, DomainRuleKind, NoNode, PoolBlock, Removal, RemovalBlocker, RemovalVerdict, ScaleUp,
    ScaleUpVerdict, Trial, UnknownInput, Values, is_type_label, movable_pods,
};
pub use barred_nodes::BarredNodes;
use controllers::Controlled;
pub use deployer::{ARGO_CD_HOOK, Deployer, HELM_HOOK, Turn};
pub use ending::{Ended, Ending, Sequel};
pub use kubelet::{START_SECONDS, Waiting, WaitingCause, cannot_run, may_depend_on_kubelet, waiting};
pub use node_controller::PartialOutage;
pub use node_setup::{Daemon, DaemonState, Lack, UnpreparedNode, unprepared_node};
pub use nodes::{AddedNodes, Grown, NodeSupply, NodeTemplate, with_enough_nodes, with_enough_nodes_while};
pub use order::{Order, Rank};
pub use placing::MOVE_COST;
pub use pre_bind::awaited_before_binding;
use queue::Queue;
pub use readiness::{unready, unready_since};
pub use rejection::Rejection;
pub use stuck::{Stuck, StuckCause};
pub use unsupported::{RuntimeFeature, Unsupported, runtime_features};

use crate::{
    admission::Intervention,
    cluster::{Changes, Cluster},
    model::{Pod, Ref},
    workloads::{NewPod, Ties},
};

/// What the real control plane leaves to chance, and what a question takes for granted.
#[derive(Clone, Default)]
pub struct Policy {
    pub order: Order,
    pub ties: Ties,
    /// Pods take the first node that fits and never preempt, which measures room. Scoring would spread them.
    pub first_fit: bool,
    /// Any node that fits will do. The answer stands only if `fewest_choices` shows room to spare.
    pub skips_scoring: bool,
    /// Only the fate of each pod is asked for, so `assumptions` stays empty. A drain then notes no outages, and a pod that
    /// had to wait for its node counts as moved.
    pub keeps_no_record: bool,
    /// The controller that set a scheduling gate is assumed to remove it.
    pub assumes_gates_lifted: bool,
    /// A running pod that is not ready is assumed to become ready.
    pub assumes_pods_recover: bool,
    /// Where nodes or pods are hidden, pods are placed by what can be seen. Otherwise room is taken for granted.
    pub uses_visible_nodes: bool,
    pub queues: QueuePolicy,
}

/// What Kueue does with a workload that is applied.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum QueuePolicy {
    /// It decides by the quota that is free now.
    #[default]
    AsTheyStand,
    /// It admits one that only waits, with the flavors of an idle cohort.
    WaitsAreOver,
    /// It is not asked.
    Bypassed,
}

#[derive(Clone)]
pub struct Simulation {
    pub cluster: Cluster,
    pub policy: Policy,
    /// With one, nodes are added once nothing else can move.
    pub supply: Option<NodeSupply>,
    pub added_nodes: AddedNodes,
    /// The pods that were evicted, deleted or preempted, in order. Those of a rollout are not among them.
    pub ended: Vec<Ended>,
    /// The fewest nodes that a new or newly placed pod had to choose from.
    pub fewest_choices: usize,
    /// The work of the scheduler so far, counted in nodes looked at.
    pub effort: usize,
    pub assumptions: Assumptions,
    /// What operators did so that these pods could leave.
    pub interventions: BTreeMap<Ref, Intervention>,
    /// The workloads whose controllers run. Other owners only replace pods that end.
    controlled: Vec<Controlled>,
    /// Replacements that are not created yet, with the last refusal of each.
    replacements: Vec<(Box<NewPod>, Option<Stuck>)>,
    queue: Queue,
    /// Pods in the queue for which no node is added.
    bystanders: BTreeSet<Ref>,
    /// Pods that have a node, and are not running yet.
    starting: Vec<Ref>,
    /// Replacements for pods that were not ready, which will not be either.
    unhealthy: BTreeSet<Ref>,
    /// How many active pods of each Job have ended.
    job_failures: BTreeMap<Ref, usize>,
    /// Makes pods' names unique.
    serial: usize,
    /// Counts the times that the scheduler has chosen among nodes.
    turn: usize,
}

impl Simulation {
    pub fn new(cluster: &Cluster) -> Self {
        Self::with(cluster, Policy::default(), None)
    }

    pub fn with(cluster: &Cluster, policy: Policy, supply: Option<&NodeSupply>) -> Self {
        let mut cluster = cluster.clone();
        cluster.changes = Changes::default();
        Self {
            cluster,
            policy,
            supply: supply.cloned(),
            added_nodes: AddedNodes::new(),
            ended: Vec::new(),
            fewest_choices: usize::MAX,
            effort: 0,
            assumptions: Assumptions::default(),
            interventions: BTreeMap::new(),
            controlled: Vec::new(),
            replacements: Vec::new(),
            queue: Queue::default(),
            bystanders: BTreeSet::new(),
            starting: Vec::new(),
            unhealthy: BTreeSet::new(),
            job_failures: BTreeMap::new(),
            serial: 0,
            turn: 0,
        }
    }

    /// Runs until nothing moves. New pods turn ready at once, and terminating ones go as late as they can.
    pub fn settle(&mut self) {
        while self.advance() || self.reap() || self.add_nodes() {}
    }

    /// One pass of all that needs no waiting. Like the other steps, it says whether anything moved.
    pub fn advance(&mut self) -> bool {
        self.schedule() | self.start() | self.reconcile() || self.replace()
    }

    /// Whether every pod that it was to create, place or start is running.
    pub fn is_at_rest(&self) -> bool {
        self.replacements.is_empty() && self.starting.is_empty() && self.queue.iter().next().is_none()
    }

    pub fn pod(&self, name: &Ref) -> Option<&Arc<Pod>> {
        self.cluster.pods.get(&name.namespace, &name.name)
    }
}
