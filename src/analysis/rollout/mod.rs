//! If these objects are applied, do their pods fit, and do their rollouts finish?

mod headroom;
mod judge;
mod roll;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use headroom::Headroom;
pub use judge::{apply, judge, manifest_policy, manifest_simulation, once_admitted};
pub use roll::{Frame, QuotaNeed, Rollout, Verdict, next_rollout};

use crate::{
    admission::policy::Judgement,
    cluster::Cluster,
    model::Pod,
    simulation::kueue::{Doubt, QueueVerdict, Queues},
    simulation::{
        AddedNodes, AppliedWorkload, Assumptions, Autoscalers, Simulation, Stuck, StuckCause, kueue::Decision,
    },
};

/// A pod that does not run, and the cluster at that moment.
#[derive(Clone)]
pub struct StuckAt {
    pub stuck: Stuck,
    pub cluster: Cluster,
}

impl StuckAt {
    pub fn of(simulation: &Simulation, stuck: Option<Stuck>) -> Option<Self> {
        stuck.map(|stuck| Self { stuck, cluster: simulation.cluster.clone() })
    }

    /// Records whether a node would come for the pod.
    pub fn ask(&mut self, autoscalers: Option<&Autoscalers>) {
        if let Some(autoscalers) = autoscalers {
            self.stuck.ask(|pod| autoscalers.scale_up(&self.cluster, pod).into());
        }
    }
}

pub struct WorkloadResult {
    pub applied: AppliedWorkload,
    /// The cluster to which it was applied.
    pub before: Cluster,
    pub replicas: usize,
    /// How many would run. Where nodes cannot be seen, only admission counts.
    pub placed: usize,
    /// Why the others would not.
    pub shortfall: Option<StuckAt>,
    /// What Kueue does with it, unless it leaves it alone.
    pub queue: Option<Arc<Decision>>,
    /// Not all of its pods were simulated, and nothing stopped those that were.
    pub is_cut_short: bool,
    pub rollout: Rollout,
    /// For a workload that does not roll now.
    pub next_rollout: Option<Rollout>,
    pub headroom: Option<Headroom>,
    pub preempted: Vec<Arc<Pod>>,
    /// One of its pods, as admission leaves it.
    pub pod: Pod,
    /// What admission policies say of that pod.
    pub policies: Judgement,
    pub assumptions: Assumptions,
    /// The new nodes for the whole input, if this workload counts on them.
    pub awaited_nodes: AddedNodes,
    /// How many pods run and how the rollout goes once those nodes have come, where that ends the block.
    pub once_grown: Option<(usize, Rollout)>,
}

impl WorkloadResult {
    /// What holds its pods, and what holds its rollout.
    pub fn stuck(&self) -> impl Iterator<Item = &StuckAt> {
        self.shortfall.iter().chain(&self.rollout.stuck_at)
    }

    /// A Job's pods can take turns.
    pub fn never_runs(&self) -> bool {
        let takes_turns = self.applied.workload.behaviour().runs_once && self.placed > 0;
        self.shortfall.is_some() && !takes_turns && !self.only_waits()
    }

    /// Whether its pods would run once Kueue has quota for them.
    pub fn only_waits(&self) -> bool {
        self.shortfall
            .as_ref()
            .is_some_and(|at| matches!(&at.stuck.cause, StuckCause::Queued(held) if !held.is_never()))
    }

    /// A Job that Kueue has long held, against all that is known, is not admitted for being applied again.
    pub fn doubt_overdue_admission(&mut self, cluster: &Cluster) {
        if let Some(decision) =
            self.queue.as_mut().filter(|decision| decision.verdict > QueueVerdict::Unknown)
            && let Some(held) =
                cluster.kueue_workload_of(&self.applied.name()).filter(|known| known.is_held())
            && Queues::of(cluster).explain(held).doubts.contains(&Doubt::Overdue)
        {
            Arc::make_mut(decision).doubt(Doubt::Overdue);
        }
    }

    /// Without more nodes.
    pub fn blocks(&self) -> bool {
        self.never_runs() || self.rollout.verdict == Verdict::Stuck
    }
}
