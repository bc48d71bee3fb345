//! An explanation as a question.

use itertools::Itertools;

use super::{Explanation, Scope, Subject, Verdict, explain, jobs, shortfalls};
use crate::{
    analysis::{
        Question,
        dry_runs::{DryRunPlan, DryRuns, PodTrial},
        needs::{self, Need},
        unknowns::{self, about},
    },
    cluster::{Cluster, NodeId},
    findings::{Bearing, Code, Finding, Findings},
    simulation::{Assumptions, Stage},
    words::{self, count, truncated_list, typed_name},
};

pub struct ExplainQuestion {
    pub scope: Scope,
    /// The one node to show in full.
    pub node: Option<NodeId>,
}

impl Question for ExplainQuestion {
    type Answer = Explanation;

    fn needs(&self, cluster: &Cluster) -> Vec<Need> {
        [needs::to_explain(cluster, &self.scope), needs::queues::to_explain(cluster, &self.scope)].concat()
    }

    fn dry_runs(&self, cluster: &Cluster) -> Option<DryRunPlan> {
        let trials = shortfalls(cluster, &self.scope).into_iter().map(|short| PodTrial {
            name: short.owner,
            owner: short.pod_owner,
            manifest: None,
            old_pod: None,
        });
        let max_pods = cluster.limits.missing_pod_dry_runs;
        Some(DryRunPlan {
            pods: trials.collect(),
            max_pods,
            takes_any_refusal: true,
            ..DryRunPlan::default()
        })
    }

    fn ask(&mut self, cluster: &mut Cluster, dry_runs: &DryRuns) -> Explanation {
        *cluster = jobs::with_next_runs(cluster.clone(), &self.scope);
        let mut found = explain(cluster, &self.scope);
        for short in &mut found.workloads {
            if let Some(refusal) = dry_runs.pods.get(&short.owner) {
                short.record_dry_run(cluster, refusal.clone());
            }
        }
        found
    }

    fn findings(&self, cluster: &Cluster, found: &Explanation) -> Findings {
        let mut entries = Vec::from_iter(self.awaited_nodes(cluster, found));
        entries.extend(super::warnings::of(cluster, &self.scope, found));
        entries.extend(suspended(cluster, &self.scope));
        entries.extend(self.about_queues(cluster, found));
        entries.extend(self.unknowns(cluster, found));
        entries.extend(unknowns::autoscalers(
            found.pods.iter().filter_map(|finding| finding.scale_up.as_deref()),
        ));
        entries.extend(found.together.may_need_more.then(unknowns::more_nodes));
        entries.extend(self.unexplained_subjects(cluster, found).into_iter().flatten());
        Findings { blocks: found.blocks(), entries, ..Findings::default() }
    }
}

impl ExplainQuestion {
    fn unknowns(&self, cluster: &Cluster, found: &Explanation) -> Vec<Finding> {
        let mut assumptions = Assumptions::default();
        for finding in found.pods.iter().filter(|finding| finding.verdict != Verdict::Starting) {
            assumptions.record(Stage::Scheduling, &finding.pod);
            if finding.is_next_run() {
                assumptions.record(Stage::Admission, &finding.pod);
            }
        }
        found.workloads.iter().for_each(|short| assumptions.record_new(Stage::Admission, &short.pod));
        let mut entries =
            unknowns::of(cluster, &assumptions, needs::of_explanation(cluster, &self.scope, found));

        // A pod that runs does so whatever is unknown about the other nodes that it could go to.
        let all_run = found.workloads.is_empty()
            && found.queued.is_empty()
            && found.unready.is_empty()
            && !found.pods.is_empty()
            && found.pods.iter().all(|finding| finding.verdict == Verdict::Placed)
            && self.scope.subjects.iter().all(|subject| matches!(subject, Subject::Pod(_)));
        for entry in entries.iter_mut().filter(|entry| entry.bearing > Bearing::Detail) {
            if found.is_inconclusive() {
                entry.bearing = Bearing::Decisive;
            } else if all_run {
                entry.bearing = Bearing::Detail;
            }
        }
        entries
    }

    fn about_queues(&self, cluster: &Cluster, found: &Explanation) -> Vec<Finding> {
        let decisions = found.queued.iter().map(|one| (one.owner.clone(), &*one.decision)).collect_vec();
        let mut entries = unknowns::of_queues(cluster, &decisions);
        if self.scope.subjects.iter().all(|subject| matches!(subject, Subject::Owner(_))) {
            entries.extend(unknowns::of_unread_workloads(cluster, self.scope.namespace.as_ref()));
        }
        let untried = found.queued.iter().filter(|one| one.is_untried).count();
        entries.extend((untried > 0).then(|| {
            let jobs = count(untried, "Job");
            Finding::not_checked(Code::Kueue, format!("whether the pods of {jobs} further back in line fit the nodes; name a Job to have its pods tried"))
        }));
        let waiting =
            found.queued.iter().filter(|one| !one.blocks()).map(|one| one.owner.clone()).collect_vec();
        let names = truncated_list(
            waiting.iter().map(|owner| words::title(self.scope.namespace.is_none(), owner)),
            2,
        );
        let message = format!(
            "no pod is created for {names} until Kueue admits {}",
            if waiting.len() == 1 { "it" } else { "them" }
        );
        entries.extend((!waiting.is_empty()).then(|| Finding::warning(Code::Suspended, message, waiting)));
        entries
    }

    fn awaited_nodes(&self, cluster: &Cluster, found: &Explanation) -> Option<Finding> {
        let waiting = found.pods.iter().filter(|finding| finding.awaits_node).collect_vec();
        let owners =
            waiting.iter().map(|finding| cluster.owner_or_self(&finding.pod.metadata)).unique().collect_vec();
        let message = format!(
            "{} of {} will run only once the autoscaler adds {}",
            count(waiting.len(), "pod"),
            truncated_list(owners.iter().map(|owner| words::title(self.scope.namespace.is_none(), owner)), 3),
            words::more_nodes(cluster, &found.together.nodes_needed),
        );
        (!waiting.is_empty()).then(|| Finding::warning(Code::NeedsNodes, message, owners))
    }

    fn unexplained_subjects(&self, cluster: &Cluster, found: &Explanation) -> [Option<Finding>; 3] {
        let unexplained = found.workloads.iter().filter(|short| !short.is_explained());
        let busy = self.scope.named_cron_jobs().filter(|cron_job| !jobs::is_between_runs(cluster, cron_job));
        let busy = truncated_list(busy.map(|cron_job| typed_name(&cron_job.metadata.reference())), 3);
        let is_held = |subject: &Subject| found.queued.iter().any(|one| one.owner == subject.reference());
        let unread = self
            .scope
            .subjects
            .iter()
            .filter(|subject| matches!(subject, Subject::Owner(_)) && !is_held(subject));
        [
            about(
                Code::MissingPods,
                truncated_list(unexplained.map(|short| typed_name(&short.owner)), 3),
                |names| {
                    format!(
                        "why pods of {names} are missing; nothing is known to refuse them, so their controller may be \
                     about to create them"
                    )
                },
            ),
            about(Code::NextRun, busy, |names| {
                format!("the next run of {names}; this is about the one under way")
            }),
            about(
                Code::UnreadOwner,
                truncated_list(unread.map(|owner| typed_name(&owner.reference())), 3),
                |names| format!("the spec and status of {names}, which is known only by what it owns"),
            ),
        ]
    }
}

fn suspended(cluster: &Cluster, scope: &Scope) -> Option<Finding> {
    let jobs = jobs::suspended_jobs(cluster, scope);
    let names = jobs.iter().map(|job| words::title(scope.namespace.is_none(), &job.metadata.reference()));
    let message = format!("no pod is created for {} while suspended", words::truncated_list(names, 2));
    let objects = jobs.iter().map(|job| job.metadata.reference());
    (!jobs.is_empty()).then(|| Finding::warning(Code::Suspended, message, objects))
}
