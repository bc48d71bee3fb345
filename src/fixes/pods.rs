//! Fixes for `explain-pending`: do the blocked pods run once the fix has rolled out?

use itertools::Itertools;

use super::{
    Action, Benefit, BlockedPods, FixStep, Fixes, SpecEdit,
    candidate::CandidateFix,
    draft::Draft,
    harm, pools,
    proof::{Goal, Proof, Remaining},
    propose::{BoundVolumes, propose},
    search::search,
};
use crate::{
    admission::{self, Refusal},
    analysis::rollout::StuckAt,
    cluster::{Cluster, Mutation},
    model::{Pod, Ref, SpecSetting},
    scheduler::Filtered,
    simulation::{NodeSupply, Simulation, StuckCause, WaitingCause},
    sorting::Ordered,
    workloads,
};

pub fn for_pods(cluster: &Cluster, blocked: &BlockedPods) -> Fixes {
    let (subject, start) = (blocked.subject(cluster), blocked.start(cluster));
    let mutations = cluster.mutations(&blocked.pods[0]);
    let find = |volumes| {
        let proposals = propose(cluster, blocked, volumes);
        let is_unplaced = blocked.uncreated == 0 && !blocked.pods[0].is_bound() && !blocked.lacks_scheduler;
        let lists = (proposals.lists.into_iter())
            .chain(is_unplaced.then(|| pools::remedies(cluster, &blocked.pods[0])).into_iter().flatten())
            .chain([Vec::from_iter(no_surge(cluster, blocked)), admit_ephemeral_claims(cluster, blocked)])
            .filter(|actions| !actions.iter().any(|action| is_overridden(action, &mutations)))
            .ordered_by_key(|actions| harm::of_all(actions));
        let candidates = lists.map(|actions| FixStep::all(&subject, actions));
        let fixes = search(&start, candidates, &PodsRun { cluster, blocked });
        Fixes { is_cut_short: fixes.is_cut_short || proposals.is_cut_short, ..fixes }
    };
    let fixes = find(BoundVolumes::Keep);
    let is_tied = fixes.found.is_empty() && blocked.pods[0].claim_names().next().is_some();
    if is_tied { find(BoundVolumes::MayDrop) } else { fixes }
}

/// Whether it edits a request in the template that a webhook sets anyway.
fn is_overridden(action: &Action, mutations: &[Mutation]) -> bool {
    let Action::Spec(SpecEdit::Amounts { figures, .. }) = action else { return false };
    figures.iter().any(|figure| {
        let container = figure.container.clone().unwrap_or_default();
        let setting = SpecSetting::Request { container, resource: figure.resource.clone() };
        mutations.iter().any(|mutation| mutation.difference.setting == setting)
    })
}

/// For the new pod of a rollout that keeps every old pod until a new one is ready. They may hold what it needs.
fn no_surge(cluster: &Cluster, blocked: &BlockedPods) -> Option<Action> {
    let owner = cluster
        .workload(&blocked.subject(cluster))
        .filter(|workload| workload.behaviour().rolls_replica_sets())?;
    let (_, unavailable) = owner.rolling_bounds(owner.replicas())?;
    let has_old =
        || cluster.pods_of(owner).any(|pod| pod.is_bound() && pod.is_active() && cluster.is_stale(pod));
    (unavailable == 0 && workloads::rolls(owner) && !cluster.is_stale(&blocked.pods[0]) && has_old())
        .then(|| Action::NoSurge { is_only_replica: owner.replicas() == 1 })
}

/// An ephemeral volume's claim is made after its pod, so a quota can refuse the claim of a pod that it admitted.
fn admit_ephemeral_claims(cluster: &Cluster, blocked: &BlockedPods) -> Vec<Action> {
    let existing = blocked.pods.iter().filter(|_| blocked.uncreated == 0);
    let claims = existing.flat_map(|pod| workloads::ephemeral_claims(cluster, pod)).collect_vec();
    let raise = |refusal: &Refusal| match refusal {
        Refusal::QuotaExceeded(exceeded) => Some(Action::raise_quota(exceeded)),
        _ => None,
    };
    admission::admit_claims(cluster, &claims).iter().filter_map(raise).collect()
}

/// The goal that the blocked pods run.
struct PodsRun<'a> {
    cluster: &'a Cluster,
    blocked: &'a BlockedPods,
}

impl Goal for PodsRun<'_> {
    fn subject(&self) -> Option<Ref> {
        Some(self.blocked.subject(self.cluster))
    }

    /// An applied workload queues its own pods.
    fn prepare(&self, fix: &CandidateFix, simulation: &mut Simulation) {
        if fix.workloads.iter().all(|applied| Some(applied.name()) != self.subject()) {
            simulation.enqueue(&self.blocked.pods);
        }
    }

    fn ask_again(&self, fix: &CandidateFix, simulation: &Simulation) -> Proof {
        let Self { cluster, blocked } = *self;
        let (subject, wanted) = (blocked.subject(cluster), blocked.pods.len().max(blocked.uncreated));
        let applied = fix.workloads.iter().find(|applied| applied.name() == subject);
        let is_running = |pod: &Pod| pod.is_active() && !pod.is_pending();
        let (placed, stuck) = match applied {
            Some(applied) => {
                let running = |cluster| {
                    workloads::pods(cluster, &applied.workload).iter().filter(|pod| is_running(pod)).count()
                };
                let (gained, stuck) = (
                    running(&simulation.cluster).saturating_sub(running(cluster)),
                    simulation.stuck(&subject),
                );
                (if stuck.is_some() { gained.min(wanted) } else { wanted }, stuck)
            }
            None => {
                let names = blocked.pods.iter().map(|pod| pod.metadata.reference());
                let running =
                    names.clone().filter(|name| simulation.pod(name).is_some_and(|pod| is_running(pod)));
                (running.count(), names.into_iter().find_map(|name| simulation.outcome(&name)?.err()))
            }
        };
        let is_unfinished = stuck.is_some()
            && applied.is_some_and(|applied| applied.is_changed && workloads::rolls(&applied.workload));
        let left = wanted - placed + usize::from(is_unfinished);
        // Ending somebody else's pod is a decision, which the fix leaves to its reader.
        let awaits_disk = stuck.as_ref().filter(|_| placed == 0).and_then(|stuck| match &stuck.cause {
            StuckCause::NotStarting(waiting) => match &waiting.cause {
                WaitingCause::DiskHeld { claim, holder, rollout: None } => {
                    Some((holder.metadata.reference(), claim.clone()))
                }
                _ => None,
            },
            _ => None,
        });
        let grow = |supply: NodeSupply| {
            let mut growing = simulation.clone();
            growing.supply = Some(supply);
            growing.settle();
            growing.added_nodes
        };
        // Old pods are taken down only where that alone finishes the rollout.
        let is_in_vain =
            stuck.is_some() && fix.steps.iter().any(|step| matches!(step.action, Action::NoSurge { .. }));
        let stuck_at = if left > 0 && !is_in_vain { StuckAt::of(simulation, stuck) } else { None };
        let benefit = ((placed > 0 || awaits_disk.is_some()) && !is_in_vain).then(|| {
            let draft = Draft::new(blocked, fix.clone());
            let opens = Filtered::run(&draft.cluster, &draft.pod).feasible;
            let new = opens.clone().minus(cluster.all_nodes());
            Benefit::Pods {
                opens_new: new.iter().map(|node| draft.cluster.node_name(node).clone()).collect(),
                opens: opens.and(cluster.all_nodes()),
                placed: cluster.coverage.sees_placement().then_some((placed, wanted)),
                is_unfinished,
                awaits_disk,
            }
        });
        Proof {
            benefit,
            remaining: Remaining::problems(left),
            preempts: Vec::new(),
            further: stuck_at.map(|at| fix.further_steps(&at, &subject, grow)).unwrap_or_default(),
        }
    }
}
