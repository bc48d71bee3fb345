//! Fixes for `audit`: does the workload pass the same check once the fix has rolled out?

use itertools::Itertools;

use super::{
    Action, Benefit, BlockedPods, FixStep, Fixes,
    ahead::{for_eviction, for_stranded},
    candidate::CandidateFix,
    cost, for_manifest, pools,
    propose::{BoundVolumes, propose},
    search::{Proof, search},
};
use crate::{
    analysis::{
        audit::{self, Auditor, Check, Harm, Issue, NoReturn, Problem, WhyNot},
        drain::{self, Disruption},
        rollout::{self, StuckAt},
    },
    cluster::Cluster,
    model::{Kind, Object, Pod, Ref},
    simulation::{AppliedWorkload, Policy},
};

pub fn for_issue(cluster: &Cluster, issue: &Issue, autoscaled: bool) -> Fixes {
    let owner = &issue.workload.owner;
    let candidates = match issue.problem {
        Problem::RolloutStuck(_) => return for_rollout(cluster, issue).unwrap_or_default(),
        Problem::NotComingBack(NoReturn { pod, why: WhyNot::Stuck(at, _) }) => {
            relabel(cluster, pod).into_iter().chain(for_replacement(at, autoscaled)).collect()
        }
        Problem::NotComingBack(_) => Vec::new(),
        Problem::NotEvictable(pod, block) => for_eviction(cluster, pod, block),
        Problem::Loss(_, loss) => match &loss.harm {
            Harm::GoesDown(_) => Vec::from_iter(one_more_replica(cluster, owner)),
            Harm::Stranded(stuck) => {
                let mut after = loss.grown.as_deref().unwrap_or(cluster).clone();
                loss.nodes.iter().for_each(|node| drain::disrupt_node(&mut after, node, &Disruption::Outage));
                after.put(Object::Pod(stuck.pod.clone()));
                for_stranded(&after, stuck)
            }
            Harm::Lost => Vec::new(),
        },
    };
    search(&CandidateFix::new(cluster), candidates, |fix| prove(issue, fix, autoscaled))
}

/// What explain-pending would suggest for the replacement, short of touching the pods that run.
fn for_replacement(StuckAt { stuck, cluster }: &StuckAt, autoscaled: bool) -> Vec<Vec<FixStep>> {
    let Some(blocked) = BlockedPods::of(stuck, 1) else { return Vec::new() };
    let of_pools = (autoscaled && stuck.is_unschedulable()).then(|| pools::remedies(cluster, &stuck.pod));
    let lists = propose(cluster, &blocked, BoundVolumes::Keep)
        .lists
        .into_iter()
        .chain(of_pools.into_iter().flatten());
    let lists = lists
        .filter(|actions| !actions.iter().any(|action| action.touches_pods() || action.is_destructive()));
    let subject = blocked.subject(cluster);
    lists
        .sorted_by_key(|actions| actions.iter().map(Action::harm).sum::<u32>())
        .map(|actions| FixStep::all(&subject, actions))
        .collect()
}

/// Gives the pod's node back the labels that it selects, where the node has none of that key.
fn relabel(cluster: &Cluster, pod: &Pod) -> Option<Vec<FixStep>> {
    let node = cluster.nodes.named(&pod.node)?;
    let lost = pod.spec.node_selector.iter().filter(|(key, _)| {
        !node.metadata.labels.has(key) && !key.contains("kubernetes.io/") && !key.contains("k8s.io/")
    });
    let labels = lost.map(|(key, value)| Action::LabelNode {
        node: pod.node.clone(),
        key: key.clone(),
        value: value.clone(),
    });
    Some(FixStep::all(&cluster.owner_or_self(&pod.metadata), labels))
}

fn one_more_replica(cluster: &Cluster, name: &Ref) -> Option<Vec<FixStep>> {
    let from = cluster
        .workload(name)
        .filter(|owner| !matches!(owner.kind(), Kind::Job | Kind::CronJob | Kind::DaemonSet))?
        .replicas();
    Some(FixStep::all(name, [Action::Scale { from, to: from + 1 }]))
}

fn for_rollout(cluster: &Cluster, issue: &Issue) -> Option<Fixes> {
    let applied = AppliedWorkload::unchanged(cluster, &cluster.find(&issue.workload.owner)?)?;
    let (mut result, _) = rollout::judge(&rollout::manifest_simulation(cluster, None), &applied);
    result.next_rollout = issue.workload.next_rollout.as_deref().cloned();
    Some(for_manifest(&result))
}

fn prove(issue: &Issue, fix: &CandidateFix, autoscaled: bool) -> Proof {
    let (preempts, cluster) = match fix.rolled_out(fix.simulation(Policy::default())) {
        Ok(rolled_out) => (cost::preempted(&rolled_out), rolled_out.cluster),
        Err(unfinished) => return unfinished,
    };
    let (owner, auditor) = (&issue.workload.owner, Auditor::new(&cluster, autoscaled));
    let pods = audit::running_pods(&cluster, owner);
    let mut further = Vec::new();
    let passes = !pods.is_empty()
        && match issue.problem {
            Problem::NotEvictable(..) => auditor.evictable(owner, &pods).failure().is_none(),
            Problem::Loss(domain, _) => {
                matches!(auditor.survive(&[(owner, &pods)], domain)[..], [Check::Passes])
            }
            _ => {
                let now = auditor.comes_back(&pods);
                if let Some(NoReturn { why: WhyNot::Stuck(at, _), .. }) = now.failure() {
                    further.extend(for_replacement(at, autoscaled).into_iter().take(1));
                }
                now.failure().is_none()
            }
        };
    Proof {
        benefit: passes.then_some(Benefit::Audit(issue.problem.code())),
        left: (!passes).into(),
        preempts,
        further,
    }
}
