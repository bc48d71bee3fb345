//! Fixes for `shrink`: is the cause gone once the fix has rolled out, and could the nodes then go?

use std::sync::Arc;

use itertools::Itertools;

use super::{
    Action, Benefit, FixStep, Fixes, PoolEdit,
    ahead::{for_eviction, for_stranded},
    candidate::CandidateFix,
    cut_short, limit_reached,
    proof::{Goal, Proof, Remaining},
    search::search,
};
use crate::{
    admission::BudgetState,
    analysis::{
        drain::{self, Disruption},
        shrink::{self, RemovalCause},
    },
    cluster::Cluster,
    findings::Finding,
    model::{Budget, Object, annotation},
    parallel,
    simulation::{RemovalBlocker, Simulation},
    words::{count, typed_name},
    workloads,
};

/// For the first of the causes. Each search asks again about all the nodes of its cause.
pub fn for_shrink(cluster: &Cluster, causes: &[RemovalCause]) -> (Vec<Fixes>, Vec<Finding>) {
    let (searched, rest) = causes.split_at(causes.len().min(cluster.limits.shrink_fix_causes));
    let fixes = parallel::map(searched, |cause| {
        search(&CandidateFix::new(cluster), candidates(cluster, cause), cause)
    });
    let unsearched = rest.iter().filter(|cause| cause.keeps().is_a_setting()).count();
    let entry = (unsearched > 0).then(|| {
        limit_reached(format!(
            "fixes for {}: name their nodes to get them",
            count(unsearched, "smaller cause")
        ))
    });
    let stopped = cut_short(searched.iter().map(|cause| typed_name(&cause.subject)).zip(&fixes));
    (fixes, entry.into_iter().chain(stopped).collect())
}

fn candidates(cluster: &Cluster, cause: &RemovalCause) -> Vec<Vec<FixStep>> {
    let (subject, pool) = (&cause.subject, cause.subject.name.clone());
    let edit_pool = |edit| vec![FixStep::all(subject, [Action::Pool(edit)])];
    match cause.keeps() {
        RemovalBlocker::NodeAnnotation(key) => {
            let nodes = cause.nodes.iter().map(|node| cluster.node(*node).metadata.reference());
            vec![
                nodes.flat_map(|node| FixStep::all(&node, [Action::Annotate { key, value: None }])).collect(),
            ]
        }
        RemovalBlocker::PodAnnotation(_, key) => annotate_pods(cluster, cause, key, None),
        RemovalBlocker::SystemPod(..) | RemovalBlocker::LocalStorage { .. } => {
            annotate_pods(cluster, cause, annotation::SAFE_TO_EVICT, Some("true"))
        }
        RemovalBlocker::Eviction(pod, block) => for_eviction(cluster, pod, block),
        RemovalBlocker::ConsolidateNever => edit_pool(PoolEdit::ConsolidateAfter { pool, to: "5m".into() }),
        RemovalBlocker::WhenEmpty => edit_pool(PoolEdit::ConsolidateUnderutilized { pool }),
        // Nodes that are down or leaving use a budget up only for a while.
        RemovalBlocker::PoolBudget { index, disrupted: 0 } => {
            edit_pool(PoolEdit::Budget { pool, index: *index, to: "10%".into() })
        }
        RemovalBlocker::Stranded(stuck) if cause.keeps().is_a_setting() => {
            let mut after = cluster.clone();
            drain::disrupt_node(&mut after, cause.nodes[0], &Disruption::Drain);
            after.put(Object::Pod(stuck.pod.clone()));
            for_stranded(&after, stuck)
        }
        _ => Vec::new(),
    }
}

/// In the template, which lasts. Failing that on the pods themselves, as for a Job, whose template cannot change.
fn annotate_pods(
    cluster: &Cluster,
    cause: &RemovalCause,
    key: &'static str,
    value: Option<&'static str>,
) -> Vec<Vec<FixStep>> {
    let action = || [Action::Annotate { key, value }];
    let owner = cluster.workload(&cause.subject).filter(|owner| workloads::rolls(owner));
    if owner.is_some_and(|owner| value.is_some() || owner.template().metadata.annotations.has(key)) {
        return vec![FixStep::all(&cause.subject, action())];
    }
    let pods = cause.instances.iter().filter_map(|(_, keeps)| Some(keeps.pod()?.metadata.reference()));
    vec![pods.unique().flat_map(|pod| FixStep::all(&pod, action())).collect()]
}

/// The goal is that the cause keeps fewer nodes.
impl Goal for RemovalCause<'_> {
    fn ask_again(&self, _: &CandidateFix, settled: &Simulation) -> Proof {
        let (cause, mut cluster) = (self, settled.cluster.clone());
        // The autoscalers read a budget's status, which its controller would bring up to date.
        if let Some(Object::PodDisruptionBudget(budget)) = cluster.find(&cause.subject) {
            let mut budget = Budget::clone(&budget);
            budget.status.disruptions_allowed = BudgetState::of(&cluster, &budget).allowed() as i32;
            cluster.put(Object::PodDisruptionBudget(Arc::new(budget)));
        }
        let (now, _) = shrink::judge(&cluster, &cause.nodes);
        let left = now.iter().filter(|node| cause.applies(&cluster, &node.removal)).count();
        let freed = now.iter().filter(|node| {
            node.removal.doubt.is_none() && node.removal.keeps.iter().all(RemovalBlocker::is_a_wait)
        });
        let benefit = (left < now.len()).then(|| Benefit::Nodes(freed.count(), now.len()));
        Proof { benefit, remaining: Remaining::problems(left), ..Proof::default() }
    }
}
