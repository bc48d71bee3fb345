//! Jobs and CronJobs that have no pod by design: suspended ones, and those between two runs.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    Scope, Shortfall, queued,
    shortfall::{missing_pods, recorded},
};
use crate::{
    admission::{self, Refusal},
    cluster::Cluster,
    model::{Pod, Workload},
    simulation::{Policy, Simulation},
    workloads::{self, NewPod, PodSlot},
};

/// The cluster as each CronJob that was asked for by name meets it next: the present run is over, and the next
/// pod is Pending if admission lets it be. A run that is in trouble stays, and is explained instead.
pub fn with_next_runs(cluster: Cluster, scope: &Scope) -> Cluster {
    let named = scope.named_cron_jobs().collect_vec();
    if named.is_empty() {
        return cluster;
    }
    // Whatever else was named has to be judged as it stands.
    let may_end_runs =
        scope.subjects.iter().all(|subject| subject.reference().behaviour().runs_on_schedule());
    let mut simulation = Simulation::with(&cluster, Policy::default(), None);
    for cron_job in named.into_iter().filter(|cron_job| !is_in_trouble(&cluster, cron_job)) {
        for job in cluster.pod_owners(cron_job).into_iter().filter(|_| may_end_runs) {
            let running = workloads::pods(&cluster, job);
            running.iter().for_each(|pod| simulation.remove(pod));
            if !running.is_empty() {
                simulation.cluster.delete(&job.metadata.reference());
            }
        }
        if is_between_runs(&simulation.cluster, cron_job) {
            let mut trial = simulation.clone();
            let (pod, refusals) = trial.preview(NewPod { owner: None, pod: next_pod(&cluster, cron_job) }, 1);
            if refusals.is_empty() && refused_job(&simulation.cluster, cron_job).is_empty() {
                trial.cluster.put_pod(pod);
                simulation = trial;
            }
        }
    }
    simulation.cluster
}

/// Whether `with_next_runs` made this pod up: a real one belongs to a Job.
pub fn is_next_run(pod: &Pod) -> bool {
    pod.metadata.uid.is_empty() && pod.owner_behaviour().runs_on_schedule()
}

fn is_in_trouble(cluster: &Cluster, cron_job: &Arc<Workload>) -> bool {
    cluster.pods_of(cron_job).any(|pod| pod.is_pending())
        || cluster.pod_owners(cron_job).iter().any(|job| is_suspended(job) || missing_pods(cluster, job) > 0)
}

pub fn is_between_runs(cluster: &Cluster, cron_job: &Arc<Workload>) -> bool {
    !is_in_trouble(cluster, cron_job) && workloads::pods(cluster, cron_job).is_empty()
}

fn next_pod(cluster: &Cluster, workload: &Workload) -> Pod {
    let job = Workload { spec: workload.job_spec().clone(), ..workload.clone() };
    workloads::next_pod(cluster, &job, &PodSlot::Generated)
}

fn refused_job(cluster: &Cluster, workload: &Workload) -> Vec<Refusal> {
    let job = workloads::next_child(cluster, workload, false);
    admission::check_objects(cluster, job.as_slice()).into_iter().map(Refusal::QuotaExceeded).collect()
}

/// A CronJob's own word on a Job that it could not create, unless it has created one since.
fn last_refused_job(cluster: &Cluster, cron_job: &Arc<Workload>) -> Option<Refusal> {
    let newest = cluster.pod_owners(cron_job).iter().filter_map(|job| job.metadata.creation_timestamp).max();
    let refusal = cluster
        .latest_event(&cron_job.metadata, |event| event.reason == "FailedCreate" && event.time() > newest);
    // A quota's refusal was computed afresh, and a Job that "already exists" was not refused.
    refusal
        .and(recorded(cluster, cron_job))
        .filter(|said| matches!(said.rule(), "AdmissionWebhook" | "ValidatingAdmissionPolicy"))
}

pub(super) fn is_suspended(workload: &Workload) -> bool {
    workload.spec.suspend && !workload.metadata.is_terminating() && workload.pods_once_resumed() > 0
}

/// The Jobs in a scope without names that are suspended, but not by Kueue. They block nothing: somebody means them to wait.
pub fn suspended_jobs<'a>(cluster: &'a Cluster, scope: &'a Scope) -> Vec<&'a Arc<Workload>> {
    let owners = if scope.subjects.is_empty() { scope.pod_owners(cluster) } else { Vec::new() };
    owners
        .into_iter()
        .filter(|job| {
            job.behaviour().runs_to_completion() && is_suspended(job) && !queued::is_held(cluster, job)
        })
        .collect()
}

/// Whether it is a CronJob that is going to start a Job.
fn is_scheduled(workload: &Workload) -> bool {
    workload.behaviour().runs_on_schedule() && !workload.spec.suspend && !workload.metadata.is_terminating()
}

/// Whether the CronJob is going to start a Job, and has none now.
pub(super) fn is_due(cluster: &Cluster, workload: &Arc<Workload>) -> bool {
    is_scheduled(workload) && is_between_runs(cluster, workload)
}

/// The CronJobs in scope that are going to start a Job, whether or not one runs now.
pub fn scheduled_cron_jobs<'a>(cluster: &'a Cluster, scope: &'a Scope) -> Vec<&'a Arc<Workload>> {
    scope.pod_owners(cluster).into_iter().filter(|workload| is_scheduled(workload)).collect()
}

/// Pods that run once, or are leaving, will have given their quota back by the time of a later run.
pub fn without_passing_pods(cluster: &Cluster, namespace: &str) -> Cluster {
    let mut simulation = Simulation::new(cluster);
    let is_passing = |pod: &&Arc<Pod>| pod.metadata.is_terminating() || pod.runs_once();
    cluster.pods.within(namespace).filter(is_passing).for_each(|pod| simulation.remove(pod));
    simulation.cluster
}

/// What refuses a CronJob's next run, and what holds the Jobs and CronJobs that were asked for by name.
pub(super) fn shortfalls(cluster: &Cluster, scope: &Scope) -> Vec<Shortfall> {
    let mut owners = scope.pod_owners(cluster);
    owners.retain(|workload| !scope.subjects.is_empty() || is_due(cluster, workload));
    let found = owners.into_iter().filter_map(|workload| {
        let name = workload.metadata.reference();
        let is_refused = workload.behaviour().runs_on_schedule()
            && is_between_runs(cluster, workload)
            && cluster.pod_index.owned_by(&name).is_empty();
        if !is_refused && (!is_suspended(workload) || queued::is_held(cluster, workload)) {
            return None;
        }
        let wanted = workload.pods_once_resumed();
        let (pod, mut refusals) = admission::admit(cluster, next_pod(cluster, workload), &[], wanted);
        if scope.subjects.is_empty()
            && refusals.iter().any(|refusal| matches!(refusal, Refusal::QuotaExceeded(_)))
        {
            refusals = admission::admit(
                &without_passing_pods(cluster, &name.namespace),
                next_pod(cluster, workload),
                &[],
                wanted,
            )
            .1;
        }
        refusals.extend(refused_job(cluster, workload));
        if refusals.is_empty() {
            refusals.extend(last_refused_job(cluster, workload));
        }
        if workload.spec.suspend {
            refusals.insert(0, Refusal::Suspended(name));
        }
        let owner = cluster.owner_or_self(&pod.metadata);
        Some(Shortfall { owner, pod_owner: workload.clone(), wanted, missing: wanted, pod, refusals })
    });
    found.filter(Shortfall::is_explained).unique_by(|short| short.owner.clone()).collect()
}
