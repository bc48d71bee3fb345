//! Fixes for `audit`: does the workload pass the same check once the fix has rolled out?

use std::collections::BTreeMap;

use super::{
    Action, Benefit, BlockedPods, FixStep, Fixes,
    ahead::{for_eviction, for_stranded},
    candidate::CandidateFix,
    cut_short, for_manifest, harm, limit_reached, pools,
    proof::{Goal, Proof, Remaining},
    propose::{BoundVolumes, propose},
    replicas::more_replicas,
    search::search,
};
use crate::{
    analysis::{
        audit::{self, Audit, Auditor, Check, Issue, LossEffect, NoReturn, Problem, WhyNot},
        drain::{self, Disruption},
        rollout::{self, StuckAt},
    },
    cluster::Cluster,
    findings::Finding,
    model::{Object, Pod},
    parallel,
    simulation::{AppliedWorkload, Simulation},
    sorting::Ordered,
    words::{count, typed_name},
};

/// What a search costs beyond the pods that its proofs end, in the unit of `Limits::audit_fix_effort`.
const SEARCH_COST: usize = 100;

/// `wanted` has the indexes of the issues whose fixes are shown.
pub fn for_audit(
    cluster: &Cluster,
    audit: &Audit,
    issues: &[Issue],
    mut wanted: Vec<usize>,
) -> (BTreeMap<usize, Fixes>, Vec<Finding>) {
    let (shown, mut effort) = (wanted.len(), 0);
    wanted.retain(|at| {
        if effort <= cluster.limits.audit_fix_effort {
            effort += search_cost(cluster, &issues[*at]);
        }
        effort <= cluster.limits.audit_fix_effort || audit.workloads.len() == 1
    });
    let unsearched = (shown > wanted.len()).then(|| {
        limit_reached(format!(
            "fixes for {}: name a workload to get its own",
            count(shown - wanted.len(), "more finding")
        ))
    });
    let fixes: BTreeMap<_, _> =
        parallel::map(wanted.iter(), |at| (*at, for_issue(cluster, &issues[*at]))).into_iter().collect();
    let stopped = cut_short(fixes.iter().map(|(at, fixes)| (typed_name(&issues[*at].workload.owner), fixes)));
    (fixes, unsearched.into_iter().chain(stopped).collect())
}

fn search_cost(cluster: &Cluster, issue: &Issue) -> usize {
    // A proof plays the workload's rollout, each step of which looks at all its pods.
    let base = SEARCH_COST + issue.workload.pods.len().pow(2) / 10;
    let Problem::Loss(domain, _) = issue.problem else { return base };
    let lost = domain.at_stake(cluster, issue.workload.pods.iter());
    base + lost.iter().map(|node| cluster.pod_index.on_node(cluster.node_name(node)).len()).sum::<usize>()
}

fn for_issue(cluster: &Cluster, issue: &Issue) -> Fixes {
    let owner = &issue.workload.owner;
    let candidates = match issue.problem {
        Problem::RolloutStuck(_) => return for_rollout(cluster, issue).unwrap_or_default(),
        Problem::NotComingBack(NoReturn { pod, why: WhyNot::Stuck(at, _) }) => {
            relabel(cluster, pod).into_iter().chain(for_replacement(at)).collect()
        }
        Problem::NotComingBack(_) => Vec::new(),
        Problem::NotEvictable(pod, block) => for_eviction(cluster, pod, block),
        Problem::Loss(_, loss) => match &loss.harm {
            LossEffect::GoesDown(_) => Vec::from_iter(more_replicas(cluster, owner, 1)),
            LossEffect::Stranded(stuck) => {
                let mut after = loss.grown.as_deref().unwrap_or(cluster).clone();
                loss.nodes.iter().for_each(|node| drain::disrupt_node(&mut after, node, &Disruption::Outage));
                after.put(Object::Pod(stuck.pod.clone()));
                for_stranded(&after, stuck)
            }
            LossEffect::Lost => Vec::new(),
        },
    };
    search(&CandidateFix::new(cluster), candidates, &Passes { issue })
}

/// What explain-pending would suggest for the replacement, short of touching the pods that run.
fn for_replacement(StuckAt { stuck, cluster }: &StuckAt) -> Vec<Vec<FixStep>> {
    let Some(blocked) = BlockedPods::of(stuck, 1) else { return Vec::new() };
    let lists = propose(cluster, &blocked, BoundVolumes::Keep)
        .lists
        .into_iter()
        .chain(pools::remedies_if_counted_on(cluster, stuck));
    let lists = lists
        .filter(|actions| !actions.iter().any(|action| action.touches_pods() || action.is_destructive()));
    let subject = blocked.subject(cluster);
    lists
        .ordered_by_key(|actions| harm::of_all(actions))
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

fn for_rollout(cluster: &Cluster, issue: &Issue) -> Option<Fixes> {
    let applied = AppliedWorkload::unchanged(cluster, &cluster.find(&issue.workload.owner)?)?;
    let (mut result, _) = rollout::judge(&rollout::manifest_simulation(cluster, None), &applied);
    result.next_rollout = issue.workload.next_rollout.as_deref().cloned();
    Some(for_manifest(&result))
}

/// The goal that the workload passes the check that it failed.
struct Passes<'a> {
    issue: &'a Issue<'a>,
}

impl Goal for Passes<'_> {
    fn ask_again(&self, _: &CandidateFix, Simulation { cluster, .. }: &Simulation) -> Proof {
        let Self { issue } = *self;
        let (owner, auditor) = (&issue.workload.owner, Auditor::new(cluster));
        let pods = audit::running_pods(cluster, owner);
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
                        further.extend(for_replacement(at).into_iter().take(1));
                    }
                    now.failure().is_none()
                }
            };
        Proof {
            benefit: passes.then_some(Benefit::Audit(issue.problem.code())),
            remaining: Remaining::problems((!passes).into()),
            preempts: Vec::new(),
            further,
        }
    }
}
