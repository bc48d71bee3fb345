//! Fixes for pods that have a node and do not serve, and the steps for which only history speaks.

use itertools::Itertools;

use super::{
    Action, Benefit, Figure, Fix, FixStep, Fixes, SpecEdit, Why,
    candidate::CandidateFix,
    proof::{Goal, Proof},
    search::search,
};
use crate::{
    admission::Side,
    analysis::explain::{History, Unready, UnreadyPod, readiness},
    cluster::Cluster,
    model::{Kind, MEMORY, Pod, Quantity, Ref, Text},
    simulation::{DaemonState, Ending, Simulation, UnpreparedNode, WaitingCause},
};

/// How long a pod tolerates an unreachable node by default.
const EVICTION_SECONDS: i64 = 300;

pub(super) fn for_failing(cluster: &Cluster, failing: &Unready, history: Option<&History>) -> Fixes {
    let (start, owner) = (CandidateFix::new(cluster), &failing.owner);
    let at_fault = || failing.pods.iter().filter(|one| one.is_at_fault());
    let undone = || Vec::from_iter(history.and_then(|history| undo(cluster, owner, history)));
    let Some(UnreadyPod { pod, why, .. }) = at_fault().next() else {
        // The rollout has passed its deadline sooner than its pod counts as failing.
        let gated = failing.pods.iter().find(|one| matches!(one.why.cause, WaitingCause::ReadinessGate(_)));
        let restarted = gated.and_then(|one| restart(cluster, owner, &one.pod));
        return Fixes { found: restarted.into_iter().chain(undone()).collect(), is_cut_short: false };
    };
    let prove = |actions: Vec<Action>| {
        let mut fixes =
            search(&start, [FixStep::all(owner, actions.clone())], &Recovers { cluster, failing });
        // Letting the pod go is the first step even where its replacement has trouble of its own.
        if fixes.found.is_empty() && !matches!(actions[..], [] | [Action::Spec(_)]) {
            fixes.found.extend(unproved(cluster, owner, actions));
        }
        fixes.found
    };
    let found = match &why.cause {
        WaitingCause::NodeDown(_) => {
            // Until its pods are due for eviction, the node may well come back.
            let nodes = at_fault().filter(|one| match &one.why.cause {
                WaitingCause::NodeDown(ready) => {
                    !one.pod.is_active()
                        || ready
                            .last_transition_time
                            .is_none_or(|time| cluster.seconds_since(time) > EVICTION_SECONDS)
                }
                _ => false,
            });
            let is_replaceable =
                !owner.behaviour().runs_on_each_node() && owner.known_kind() != Some(Kind::Pod);
            let nodes = nodes.filter(|_| is_replaceable).map(|one| one.pod.node.clone()).unique();
            prove(nodes.map(Action::OutOfService).collect())
        }
        WaitingCause::Terminating => {
            let held = at_fault()
                .filter(|one| cluster.is_overdue(&one.pod) && !one.pod.metadata.finalizers.is_empty());
            prove(held.map(|one| Action::RemoveFinalizers(one.pod.metadata.reference())).collect())
        }
        WaitingCause::NodeGone | WaitingCause::NodeSilent | WaitingCause::Evicted => Vec::new(),
        _ if why.stale && owner.behaviour().updates_pod_by_pod() => {
            Vec::from_iter(restart(cluster, owner, pod))
        }
        _ if why.stale => Vec::new(),
        WaitingCause::ReadinessGate(_) => restart(cluster, owner, pod).into_iter().chain(undone()).collect(),
        WaitingCause::Failing { container, ended: Some(ended), .. } if ended.is_out_of_memory() => {
            [undone(), prove(Vec::from_iter(more_memory(cluster, pod, container)))].concat()
        }
        _ => undone(),
    };
    Fixes { found, is_cut_short: false }
}

fn unproved(cluster: &Cluster, subject: &Ref, actions: Vec<Action>) -> Option<Fix> {
    let fix = CandidateFix::new(cluster).with_all(&FixStep::all(subject, actions))?;
    Some(fix.to_fix(Benefit::Unproved, Vec::new()))
}

/// None for a pod that nothing would start again.
fn restart(cluster: &Cluster, subject: &Ref, pod: &Pod) -> Option<Fix> {
    cluster.controller_of(&pod.metadata)?;
    unproved(cluster, subject, vec![Action::RestartPod(pod.metadata.reference())])
}

pub(super) fn undo(cluster: &Cluster, owner: &Ref, history: &History) -> Option<Fix> {
    let revision = history.revision.as_ref().filter(|_| !cluster.is_managed(owner))?.previous;
    let workload = cluster.workload(owner).filter(|workload| !workload.spec.paused)?;
    // An ordered StatefulSet waits for its broken pod to turn ready, even to roll back.
    let broken = cluster
        .pods_of(workload)
        .filter(|pod| workload.is_ordered() && !pod.is_ready() && !cluster.is_stale(pod));
    let deletions = broken.map(|pod| Action::RestartPod(pod.metadata.reference()));
    unproved(cluster, owner, [Action::Undo { revision }].into_iter().chain(deletions).collect())
}

/// An agent lifts its taint, or registers its devices, when it starts.
pub(super) fn restart_daemon(cluster: &Cluster, unprepared: &UnpreparedNode) -> Option<Fix> {
    let daemon = unprepared.daemon.as_ref()?;
    let DaemonState::Covers(Some(pod)) = &daemon.state else { return None };
    restart(cluster, &daemon.set.metadata.reference(), pod).filter(|_| !pod.is_pending())
}

/// Doubles the limit, where it is the template that sets it.
fn more_memory(cluster: &Cluster, pod: &Pod, container: &Text) -> Option<Action> {
    let [written, admitted] =
        [&cluster.controller_of(&pod.metadata)?.spec.template.spec, &pod.spec].map(|spec| {
            let (_, found) = spec.all_containers().find(|(_, candidate)| candidate.name == *container)?;
            found.resources.limits.get(MEMORY)
        });
    let from = written.filter(|_| written == admitted)?;
    let figure = Figure {
        container: Some(container.clone()),
        side: Side::Limit,
        resource: MEMORY.into(),
        from: Some(from.clone()),
        to: Quantity::from_milli(MEMORY, from.milli().checked_mul(2)?),
    };
    Some(Action::Spec(SpecEdit::Amounts { why: Why::Demanded, figures: vec![figure] }))
}

/// The goal that the workload's pods are replaced by ones that are admitted and placed.
struct Recovers<'a> {
    cluster: &'a Cluster,
    failing: &'a Unready,
}

impl Goal for Recovers<'_> {
    fn prepare(&self, fix: &CandidateFix, simulation: &mut Simulation) {
        let pods = fix.steps.iter().flat_map(|step| match &step.action {
            Action::OutOfService(node) => self.cluster.pod_index.on_node(node).to_vec(),
            Action::RemoveFinalizers(pod) => Vec::from_iter(simulation.pod(pod).cloned()),
            _ => Vec::new(),
        });
        pods.collect_vec().iter().for_each(|pod| simulation.end(pod, Ending::Evicted));
    }

    fn ask_again(&self, fix: &CandidateFix, settled: &Simulation) -> Proof {
        let Unready { owner, ready: before, wanted, .. } = self.failing;
        let benefit = if fix.workloads.is_empty() {
            let (ready, _) = readiness(&settled.cluster, owner);
            (ready > *before && ready >= *wanted && self.cluster.coverage.sees_placement())
                .then(|| Benefit::Replicas(ready - before))
        } else {
            // The rollout is known to finish, but not that the new limit is enough.
            Some(Benefit::Unproved)
        };
        Proof { benefit, ..Proof::default() }
    }
}
