//! Runs pods to completion, and counts those that are disrupted as failures.

use std::sync::Arc;

use super::{Controller, Operations, Ties, replica_set::scale};
use crate::{
    cluster::Cluster,
    model::{Condition, Operator, Pod, PodFailureRule, Workload},
};

/// What a container exits with when it is killed, or ends on SIGTERM.
const DISRUPTED_EXIT_CODES: [i32; 2] = [137, 143];

pub struct Job;

impl Controller for Job {
    fn desired_pods(&self, _: &Cluster, job: &Workload) -> usize {
        job.job_pods()
    }

    fn replaces(&self, _: &Cluster, job: &Workload, old: &Pod) -> bool {
        old.is_active() && job.job_pods() > 0
    }

    fn reconcile(&self, cluster: &Cluster, job: &Arc<Workload>, ties: Ties) -> Operations {
        scale(self, cluster, job, ties)
    }
}

/// Whether a Job can fail for good once this many of its pods have been disrupted. The first rule that
/// matches decides, so one on exit codes can come before one that ignores `DisruptionTarget`.
pub fn fails_job(job: &Workload, disrupted: usize, is_disruption_target: bool) -> bool {
    DISRUPTED_EXIT_CODES.iter().any(|code| {
        let matches = |rule: &&PodFailureRule| match &rule.on_exit_codes {
            Some(codes) => codes.values.contains(code) == (codes.operator == Operator::In),
            None => Condition::find(&rule.on_pod_conditions, "DisruptionTarget")
                .is_some_and(|wanted| is_disruption_target && matches!(wanted.status.as_str(), "" | "True")),
        };
        let rule = job.spec.pod_failure_policy.iter().flat_map(|policy| &policy.rules).find(matches);
        match (rule.map(|rule| rule.action.as_str()), job.spec.backoff_limit_per_index) {
            (Some("Ignore"), _) => false,
            (Some("FailJob" | "FailIndex"), _) | (_, Some(0)) => true,
            (_, Some(_)) => false,
            (_, None) => {
                i64::from(job.status.failed) + disrupted as i64 > job.spec.backoff_limit.unwrap_or(6).into()
            }
        }
    })
}
