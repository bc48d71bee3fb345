//! How far a rollout has come, by the status that `kubectl rollout status` reads.

use crate::{
    model::{Condition, PodCount, Workload},
    workloads,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// Its controller has not seen its latest spec, so its status is about the one before.
    Unobserved,
    UnderWay,
    Finished,
    /// A Job has failed, or a Deployment has passed its deadline.
    Failed,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Progress {
    pub stage: Stage,
    /// The pods that the rollout is to replace, or the completions that a Job needs.
    pub wanted: i32,
    /// How many of those have been replaced, or have succeeded.
    pub done: i32,
    /// Of all its pods, old or new.
    pub available: i32,
    /// The pods that a Deployment has beyond its new ones.
    pub old: i32,
}

impl Progress {
    pub fn of(workload: &Workload) -> Self {
        let (status, replicas) = (&workload.status, workload.replicas() as i32);
        let behaviour = workload.behaviour();
        let (all, wanted, done, available) = match behaviour.count {
            PodCount::Parallelism => (0, workload.spec.completions.unwrap_or(1), status.succeeded, 0),
            PodCount::OnePerNode => {
                let all = status.desired_number_scheduled;
                (all, all, status.updated_number_scheduled, status.number_available)
            }
            _ if behaviour.numbers_pods => {
                let kept = (workloads::first_updated(workload) - workload.ordinals().start) as i32;
                (replicas, (replicas - kept).max(0), status.updated_replicas, status.ready_replicas)
            }
            _ => (replicas, replicas, status.updated_replicas, status.available_replicas),
        };
        let old = if behaviour.rolls_replica_sets() { status.replicas - done } else { 0 };
        // Under `OnDelete` no pod is replaced until somebody deletes it.
        let is_updated = done >= wanted || (behaviour.updates_pod_by_pod() && !workloads::rolls(workload));
        let stage = match behaviour.count {
            _ if workload.failure().is_some() => Stage::Failed,
            PodCount::Parallelism if Condition::holds(&status.conditions, "Complete") => Stage::Finished,
            PodCount::Parallelism => Stage::UnderWay,
            _ if status.observed_generation < workload.metadata.generation.max(1) => Stage::Unobserved,
            _ if is_updated && old <= 0 && available >= all => Stage::Finished,
            _ => Stage::UnderWay,
        };
        Self { stage, wanted, done, available, old }
    }
}
