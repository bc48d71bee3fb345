//! The Jobs, pods and other objects that Kueue holds.

use std::sync::Arc;

use itertools::Itertools;

use super::{Scope, jobs::is_suspended};
use crate::{
    analysis::rollout::{self, StuckAt},
    cluster::{Cluster, RETRY_SECONDS},
    model::{Kind, KueueWorkload, Object, Ref, Workload},
    parallel,
    simulation::{
        AppliedWorkload,
        kueue::{self, Decision, Doubt, Queues},
    },
    sorting::{OrderSlice, Ordered},
};

pub struct Queued {
    /// The top owner.
    pub owner: Ref,
    /// The pods that wait, in all the Workloads under that owner.
    pub missing: usize,
    /// For the one of those Workloads that is worst off.
    pub decision: Arc<Decision>,
    /// It was asked for by name, or has Pending pods, so that even a wait is a block.
    pub is_wanted_now: bool,
    /// What would keep all its pods from running once its wait is over.
    pub once_admitted: Option<StuckAt>,
    /// Its pods were not tried on the nodes, since too many other Jobs wait.
    pub is_untried: bool,
}

impl Queued {
    pub fn blocks(&self) -> bool {
        self.is_wanted_now || self.decision.is_never() || self.once_admitted.is_some()
    }

    /// The Job or bare pod itself. None for a kind whose pods the simulation cannot make.
    fn job(&self, cluster: &Cluster) -> Option<Object> {
        let held = cluster.find(&self.decision.workload.owner())?;
        let is_job_or_bare_pod = held.kind().behaviour().runs_to_completion()
            || (held.kind() == Kind::Pod && held.metadata().controller().is_none());
        (is_job_or_bare_pod && self.decision.workload.metadata.owner_references.len() == 1).then_some(held)
    }

    pub fn applied(&self, cluster: &Cluster) -> Option<AppliedWorkload> {
        AppliedWorkload::unchanged(cluster, &self.job(cluster)?)
    }
}

/// The Workload that stands for a Job, or for the JobSet or other object above it.
fn workload_over<'a>(cluster: &'a Cluster, job: &Workload) -> Option<&'a Arc<KueueWorkload>> {
    let owners = [Some(job.metadata.reference()), job.metadata.controller_ref()];
    owners.iter().flatten().find_map(|owner| cluster.kueue_workload_of(owner))
}

/// Whether a Job is suspended by Kueue, and so is explained here.
pub(super) fn is_held(cluster: &Cluster, job: &Workload) -> bool {
    job.behaviour().runs_to_completion()
        && is_suspended(job)
        && match workload_over(cluster, job) {
            Some(workload) => workload.is_held(),
            None => kueue::is_queued(cluster, job),
        }
}

fn held_workloads<'a>(cluster: &'a Cluster, scope: &'a Scope) -> Vec<&'a Arc<KueueWorkload>> {
    if cluster.kueue_workloads.is_empty() {
        return Vec::new();
    }
    let is_selected = |workload: &&Arc<KueueWorkload>| {
        let templates = workload.spec.pod_sets.iter().map(|set| &set.template.metadata.labels);
        scope.subjects.is_empty()
            && templates.chain([&workload.metadata.labels]).any(|labels| scope.selects(labels))
    };
    let mut all = scope.within(&cluster.kueue_workloads).filter(is_selected).collect_vec();
    if !scope.subjects.is_empty() || scope.selector.is_some() {
        all.extend(
            scope.subjects.iter().filter_map(|subject| cluster.kueue_workload_of(&subject.reference())),
        );
        all.extend(scope.pod_owners(cluster).into_iter().filter_map(|job| workload_over(cluster, job)));
        all.extend(scope.pods(cluster).into_iter().filter_map(|pod| cluster.kueue_workload_above(pod)));
    }
    let held = all.into_iter().filter(|workload| workload.is_held() && !cluster.is_gone(&workload.owner()));
    held.unique_by(|workload| Arc::as_ptr(workload)).collect()
}

fn jobs_without_workload<'a>(
    cluster: &'a Cluster,
    scope: &'a Scope,
) -> impl Iterator<Item = &'a Arc<Workload>> {
    let jobs = scope.pod_owners(cluster).into_iter().filter(|job| job.spec.suspend);
    jobs.filter(|job| workload_over(cluster, job).is_none() && is_held(cluster, job))
}

/// Whether Kueue holds anything in scope, by what has been read so far.
pub fn has_queued(cluster: &Cluster, scope: &Scope) -> bool {
    !held_workloads(cluster, scope).is_empty() || jobs_without_workload(cluster, scope).next().is_some()
}

pub(super) fn find(cluster: &Cluster, scope: &Scope) -> Vec<Queued> {
    let (workloads, jobs) =
        (held_workloads(cluster, scope), jobs_without_workload(cluster, scope).collect_vec());
    if workloads.is_empty() && jobs.is_empty() {
        return Vec::new();
    }
    let queues = Queues::of(cluster);
    let of_jobs = parallel::flat_map(jobs, |job| {
        let mut decision = queues.decide(kueue::submission(cluster, job, job.pods_once_resumed())?);
        let is_old =
            job.metadata.creation_timestamp.is_some_and(|time| cluster.seconds_since(time) > RETRY_SECONDS);
        if is_old && cluster.coverage.was_listed(Kind::KueueWorkload, &job.metadata.namespace) {
            decision.doubt(Doubt::NoWorkload);
        }
        Some(decision)
    });
    let decisions = parallel::map(workloads, |workload| queues.explain(workload));
    let by_owner = decisions.into_iter().chain(of_jobs).into_group_map_by(|decision| {
        let held = decision.workload.owner();
        cluster.find(&held).map_or(held, |object| cluster.owner_or_self(object.metadata()))
    });
    let all = by_owner.into_iter().filter_map(|(owner, decisions)| {
        let missing = decisions.iter().map(|decision| decision.workload.pods()).sum();
        let decision = decisions.into_iter().min_by_key(|decision| (decision.verdict, decision.place))?;
        let is_wanted_now =
            !scope.subjects.is_empty() || decision.workload.owner().known_kind() == Some(Kind::Pod);
        Some(Queued {
            owner,
            missing,
            decision: decision.into(),
            is_wanted_now,
            once_admitted: None,
            is_untried: false,
        })
    });
    let mut all = all.collect_vec();
    all.order_by_cached_key(|one| {
        (one.decision.verdict, one.decision.place, one.owner.namespace.clone(), one.owner.clone())
    });
    // Those that are next to be admitted are tried first.
    let hopeful = all.iter_mut().filter(|one| !one.decision.is_never() && one.job(cluster).is_some());
    let mut tried = hopeful.ordered_by_key(|one| one.decision.place).collect_vec();
    tried.drain(tried.len().min(cluster.limits.queued_trials)..).for_each(|one| one.is_untried = true);
    parallel::map(tried, |one| {
        one.once_admitted = one.applied(cluster).and_then(|job| rollout::once_admitted(cluster, &job));
    });
    all
}
