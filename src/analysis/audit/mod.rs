//! Which running workloads are one deleted pod, one drain, one lost node or one restart away from trouble?

mod comes_back;
mod issues;
mod outlook;
mod question;
mod stake;
mod survives;

use std::sync::{Arc, OnceLock};

pub use comes_back::{NoReturn, WhyNot};
pub use issues::{Issue, Problem, Standing, predicate};
use itertools::Itertools;
pub use question::{Audit, AuditQuestion};
pub use stake::Stake;
pub use survives::{Domain, Loss, LossEffect};

use super::{
    explain::Scope,
    needs,
    rollout::{self, Rollout, StuckAt, Verdict},
};
use crate::{
    admission::{self, EvictionBlock, Evictions, Inaction, pod_security},
    cluster::Cluster,
    model::{Kind, Phase, Pod, Ref},
    parallel, progress, scheduler,
    simulation::{AppliedWorkload, Assumptions, Autoscalers, NodeSupply, SharedAssumptions, Stage},
    sorting::Ordered,
    workloads,
};

pub enum Check<T> {
    Passes,
    Fails(Box<T>),
    /// Too little could be read.
    Unknown,
    /// The question makes no sense here, as of a zone where there is only one.
    NotAsked,
}

pub struct Audited {
    /// The top owner, or a bare pod.
    pub owner: Ref,
    /// Those that run. Never empty.
    pub pods: Vec<Arc<Pod>>,
    pub stake: Stake,
    pub comes_back: Check<NoReturn>,
    pub evictable: Check<(Arc<Pod>, EvictionBlock)>,
    /// A ready pod that may not be evicted, though another may.
    pub held_pod: Option<Arc<Pod>>,
    pub node: Check<Loss>,
    pub zone: Check<Loss>,
    /// None where it does not roll, or too little could be read.
    pub next_rollout: Option<Box<Rollout>>,
}

/// Asks the questions of one cluster.
pub struct Auditor<'a> {
    cluster: &'a Cluster,
    /// The new nodes that its answers count on.
    supply: Option<NodeSupply>,
    autoscalers: OnceLock<Option<Autoscalers>>,
    /// What its simulations have relied on so far.
    assumptions: SharedAssumptions,
    competing_pods: OnceLock<Vec<comes_back::CompetingPendingPod>>,
}

impl<T> Check<T> {
    pub fn answer(&self) -> Option<bool> {
        match self {
            Self::Passes => Some(true),
            Self::Fails(_) => Some(false),
            Self::Unknown | Self::NotAsked => None,
        }
    }

    pub fn failure(&self) -> Option<&T> {
        if let Self::Fails(why) = self { Some(why) } else { None }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown)
    }

    /// A failure stands whatever could not be read, but a pass does not.
    fn of(failure: Option<T>, is_known: bool) -> Self {
        failure.map_or(if is_known { Self::Passes } else { Self::Unknown }, |why| Self::Fails(why.into()))
    }
}

impl Audited {
    /// Whether it is work that nobody expects back, such as a CI job.
    pub fn runs_once(&self) -> bool {
        self.pods[0].runs_once()
    }
}

/// The order of audited workloads.
fn order(owner: &Ref) -> [&str; 3] {
    [&owner.namespace, &owner.name, &owner.kind]
}

fn is_running(pod: &Pod) -> bool {
    pod.status.phase == Phase::Running && pod.is_active() && pod.is_bound() && !pod.is_mirror()
}

/// The running pods of each top owner that has one in scope, by namespace and name.
pub fn running_workloads(cluster: &Cluster, scope: &Scope) -> Vec<(Ref, Vec<Arc<Pod>>)> {
    let pods = scope.all_pods(cluster).filter(|pod| is_running(pod));
    let direct = pods.dedup_by(|a, b| {
        a.metadata.controller().is_some() && a.metadata.controller_ref() == b.metadata.controller_ref()
    });
    let owners = direct.map(|pod| cluster.owner_or_self(&pod.metadata)).unique();
    let owners = owners.ordered_by(|a, b| order(a).cmp(&order(b)));
    owners
        .map(|owner| {
            let pods = running_pods(cluster, &owner);
            (owner, pods)
        })
        .filter(|(_, pods)| !pods.is_empty())
        .collect()
}

pub fn running_pods(cluster: &Cluster, owner: &Ref) -> Vec<Arc<Pod>> {
    let bare =
        cluster.pods.get(&owner.namespace, &owner.name).filter(|_| owner.known_kind() == Some(Kind::Pod));
    let pods = bare.map_or_else(|| cluster.active_pods_under(owner), |pod| vec![pod]);
    pods.into_iter().filter(|pod| is_running(pod)).cloned().collect()
}

impl<'a> Auditor<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            supply: NodeSupply::counted_on(cluster),
            autoscalers: OnceLock::new(),
            competing_pods: OnceLock::new(),
            assumptions: SharedAssumptions::default(),
        }
    }

    pub fn audit(&self, workloads: Vec<(Ref, Vec<Arc<Pod>>)>) -> Vec<Audited> {
        let alone = |(owner, pods): (Ref, Vec<Arc<Pod>>)| {
            let comes_back = self.comes_back(&pods);
            let next_rollout = self.next_rollout(&owner, &pods, &comes_back);
            let (evictable, node, zone) = (self.evictable(&owner, &pods), Check::NotAsked, Check::NotAsked);
            let held_pod = if evictable.answer() == Some(true) { self.held_pod(&pods) } else { None };
            let stake = Stake::of(self.cluster, &pods);
            Audited { owner, pods, stake, comes_back, evictable, held_pod, node, zone, next_rollout }
        };
        progress::expect(workloads.len());
        let subjects = workloads.iter().map(|(owner, pods)| (owner, &pods[..])).collect_vec();
        // The few zones take long, and the other questions keep the other cores busy meanwhile.
        let (zones, (nodes, mut all)) = rayon::join(
            || self.survive(&subjects, Domain::Zone),
            || {
                let counted = |workload| {
                    let audited = alone(workload);
                    progress::advance();
                    audited
                };
                (self.survive(&subjects, Domain::Node), parallel::map(workloads.iter().cloned(), counted))
            },
        );
        for ((workload, node), zone) in all.iter_mut().zip(nodes).zip(zones) {
            (workload.node, workload.zone) = (node, zone);
        }
        all
    }

    pub fn into_assumptions(self) -> Assumptions {
        self.assumptions.into_inner()
    }

    fn autoscalers(&self) -> Option<&Autoscalers> {
        self.autoscalers.get_or_init(|| Autoscalers::of(self.cluster)).as_ref()
    }

    /// Whether enough was read to say that the replacement of this pod runs.
    fn sees_replacement(&self, pod: &Pod) -> bool {
        let cluster = self.cluster;
        cluster.coverage.sees_placement()
            && !needs::is_replacement_withheld(cluster, pod)
            && !admission::names_unlisted(cluster, pod)
            && scheduler::volumes_known(cluster, pod)
            && scheduler::device_gap(cluster, pod).is_none()
            && !pod_security::is_unchecked(cluster, pod)
    }

    /// Where no pod is ready, the others are asked about.
    pub fn evictable(&self, owner: &Ref, pods: &[Arc<Pod>]) -> Check<(Arc<Pod>, EvictionBlock)> {
        // kubectl leaves a DaemonSet's pods where they are.
        if owner.is_built_in_daemon() {
            return Check::NotAsked;
        }
        let mut assumptions = Assumptions::default();
        pods.iter().for_each(|pod| assumptions.record(Stage::Eviction, pod));
        self.assumptions.add(&assumptions);
        let has_ready = pods.iter().any(|pod| pod.is_ready());
        let asked = pods.iter().filter(|pod| pod.is_ready() || !has_ready);
        let blocks: Option<Vec<_>> = asked.map(|pod| Some((pod.clone(), self.lasting_block(pod)?))).collect();
        let first =
            blocks.into_iter().flatten().next().map(|(pod, block)| (pod, block.with_cause(self.cluster, [])));
        Check::of(first, self.cluster.coverage.knows(Kind::PodDisruptionBudget, &owner.namespace))
    }

    /// Each pod is asked about as the first to go. Replicas with the same labels are under the same budgets.
    fn held_pod(&self, pods: &[Arc<Pod>]) -> Option<Arc<Pod>> {
        let mut ready = pods.iter().filter(|pod| pod.is_ready()).unique_by(|pod| &pod.metadata.labels);
        ready.find(|pod| self.lasting_block(pod).is_some()).cloned()
    }

    /// What would hold this pod for good, were it the first that a drain evicts.
    fn lasting_block(&self, pod: &Pod) -> Option<EvictionBlock> {
        let block = *Evictions::default()
            .admit_in_drain(self.cluster, pod, self.cluster.is_on_cordoned_node(pod))
            .err()?;
        (!block.inaction().is_some_and(Inaction::is_passing)).then_some(block)
    }

    fn next_rollout(
        &self,
        owner: &Ref,
        pods: &[Arc<Pod>],
        comes_back: &Check<NoReturn>,
    ) -> Option<Box<Rollout>> {
        let cluster = self.cluster;
        let applied = AppliedWorkload::unchanged(cluster, &cluster.find(owner)?)?;
        if !workloads::rolls(&applied.workload) || applied.replicas == 0 {
            return None;
        }
        // Such a DaemonSet deletes and replaces each pod in turn, which `comes_back` has just simulated.
        let replaces_pod_by_pod = applied.workload.behaviour().runs_on_each_node()
            && applied.workload.rolling_bounds(applied.replicas).is_some_and(|(surge, _)| surge == 0)
            && [pods.len(), workloads::pods(cluster, &applied.workload).len()] == [applied.replicas; 2]
            && pods.iter().all(|pod| !cluster.is_stale(pod) && !cluster.is_on_failed_node(pod));
        let completed =
            Rollout { verdict: Verdict::Completes, peak_pods: applied.replicas, ..Rollout::default() };
        let mut rollout = match comes_back.failure().map(|gone| &gone.why) {
            None if replaces_pod_by_pod && cluster.limits.uses_shortcuts => completed,
            // This is no shortcut: only `comes_back` lets a Pending pod take the room first.
            Some(WhyNot::Stuck(at, _)) if replaces_pod_by_pod => {
                Rollout { verdict: Verdict::Stuck, stuck_at: Some(StuckAt::clone(at)), ..completed }
            }
            _ => rollout::next_rollout(cluster, &applied, self.supply.as_ref()),
        };
        if rollout.verdict != Verdict::Stuck {
            rollout.stuck_at = None;
            let mut assumptions = Assumptions::default();
            assumptions.await_nodes(&rollout.added_nodes);
            self.assumptions.add(&assumptions);
        }
        rollout.stuck_at.iter_mut().for_each(|at| at.ask(self.autoscalers()));
        (rollout.verdict == Verdict::Stuck || self.sees_replacement(&pods[0])).then(|| rollout.into())
    }
}
