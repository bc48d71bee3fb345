//! An audit as a question.

use std::sync::Arc;

use itertools::Itertools;

use super::{Audited, Auditor, Issue, Standing, issues, outlook, running_workloads};
use crate::{
    admission::{matching::Request, policy, webhooks},
    analysis::{
        Question,
        dry_runs::{DryRunPlan, DryRuns},
        explain::Scope,
        needs::{self, Need},
        unknowns,
    },
    cluster::{Cluster, spelling},
    error::Error,
    findings::{AuditBaseline, Bearing, Code, Finding, Findings, Gate},
    model::{Kind, Pod, annotation},
    simulation::Assumptions,
    words::{self, count},
};

pub struct AuditQuestion<'a> {
    pub scope: Scope,
    pub baseline: AuditBaseline,
    /// An issue that `--ignore` lists is neither shown nor searched a fix for.
    pub gate: &'a Gate,
}

pub struct Audit {
    pub workloads: Vec<Audited>,
    outlook: Vec<Finding>,
    assumptions: Assumptions,
}

impl AuditQuestion<'_> {
    /// The gravest first.
    pub fn issues<'a>(&self, cluster: &Cluster, audit: &'a Audit) -> Vec<Issue<'a>> {
        let mut issues =
            issues::issues(cluster, &audit.workloads, &self.baseline, !self.scope.subjects.is_empty());
        issues.retain(|issue| !self.gate.ignores(issue.problem.code()));
        issues
    }

    /// The warnings that are not answers about a running workload.
    pub fn outlook<'a>(&self, cluster: &Cluster, audit: &'a Audit) -> Vec<(&'a Finding, Standing)> {
        let standing = |warning: &Finding| {
            issues::standing(cluster, &self.baseline, warning.code, &warning.objects[0], None)
        };
        let heeded = audit.outlook.iter().filter(|warning| !self.gate.ignores(warning.code));
        heeded.map(|warning| (warning, standing(warning))).collect()
    }

    fn misspelt_codes(&self, cluster: &Cluster, audit: &Audit) -> Vec<Finding> {
        let misspelt = issues::unknown_codes(cluster, &audit.workloads).into_iter().map(|(word, owner)| {
            let meant = spelling::closest(&word, issues::acceptable_codes().map(Code::name));
            let hint = meant.map(|meant| format!(" (did you mean {meant}?)")).unwrap_or_default();
            let workload = words::title(self.scope.namespace.is_none(), owner);
            let message = format!("{} has no code {word:?}, for {workload}{hint}", annotation::IGNORE);
            Finding::warning(Code::UnknownIgnore, message, [owner.clone()])
        });
        misspelt.collect()
    }
}

impl Question for AuditQuestion<'_> {
    type Answer = Audit;

    /// A lost node takes other namespaces' pods with it, and they compete for what room is left.
    fn needs(&self, cluster: &Cluster) -> Vec<Need> {
        [needs::to_move_any(cluster), vec![(Kind::CronJob, self.scope.namespace.clone())]].concat()
    }

    /// Only for the workloads whose admission cannot be simulated.
    fn dry_runs(&self, cluster: &Cluster) -> Option<DryRunPlan> {
        let is_in_doubt = |pod: &&Arc<Pod>| {
            !webhooks::maybe_called(cluster, &Request::create(&pod.metadata)).is_empty()
                || !policy::of_pod(cluster, pod).gaps.is_empty()
        };
        let running = running_workloads(cluster, &self.scope);
        Some(DryRunPlan::of_replacements(
            cluster,
            running.iter().map(|(_, pods)| &pods[0]).filter(is_in_doubt),
        ))
    }

    fn ask(&mut self, cluster: &mut Cluster, _: &DryRuns) -> Audit {
        let auditor = Auditor::new(cluster);
        let workloads = auditor.audit(running_workloads(cluster, &self.scope));
        let mut outlook = auditor.outlook(&self.scope, &workloads);
        let assumptions = auditor.into_assumptions();
        outlook.extend(outlook::awaited_nodes(cluster, &assumptions));
        Audit { workloads, outlook, assumptions }
    }

    fn findings(&self, cluster: &Cluster, audit: &Audit) -> Findings {
        let issues = self.issues(cluster, audit);
        let minor = issues.iter().filter(|issue| issue.standing == Standing::New && !issue.blocks());
        let mut entries = Vec::new();
        for ((code, _), alike) in
            &minor.chunk_by(|issue| (issue.problem.code(), issue.problem.keeps_serving()))
        {
            let alike = alike.collect_vec();
            let message =
                format!("{} {}", count(alike.len(), "workload"), alike[0].problem.predicate(alike.len()));
            entries.push(Finding::warning(
                code,
                message,
                alike.iter().map(|issue| issue.workload.owner.clone()),
            ));
        }
        let outlook =
            self.outlook(cluster, audit).into_iter().filter(|(_, standing)| *standing == Standing::New);
        entries.extend(outlook.map(|(warning, _)| warning.clone()));
        let held = audit
            .workloads
            .iter()
            .filter(|workload| !workload.runs_once())
            .flat_map(|workload| &workload.held_pod)
            .map(|pod| pod.metadata.reference());
        let held = held.collect_vec();
        if !held.is_empty() {
            let names = words::truncated_list(held.iter().map(|pod| words::name_from("", pod)), 3);
            let message = format!(
                "other replicas may be evicted, but not {names}: drain-simulate on its node says why"
            );
            entries.push(Finding::warning(Code::PodNotEvictable, message, held));
        }
        entries.extend(self.misspelt_codes(cluster, audit));
        let in_scope = self.scope.linking_kinds().into_iter().chain([Kind::Pod]);
        let mut needs = in_scope.map(|kind| (kind, self.scope.namespace.clone())).collect_vec();
        if !audit.workloads.is_empty() {
            needs.extend([(Kind::Node, None), (Kind::Pod, None)]);
        }
        // These kinds only add warnings, and a dump that has none of them is taken at its word.
        let for_outlook = [Kind::CronJob, Kind::HorizontalPodAutoscaler]
            .into_iter()
            .filter(|kind| !cluster.coverage.knows_all(*kind))
            .map(|kind| ((kind, self.scope.namespace.clone()), Bearing::Detail));
        // Only a Rollout itself shows how its next rollout would go.
        let unread_owners = audit
            .workloads
            .iter()
            .map(|one| &one.owner)
            .filter(|owner| owner.is_custom() && cluster.workload(owner).is_none());
        let for_rollouts = unread_owners.filter_map(|owner| {
            let kind = owner.known_kind().filter(|kind| kind.is_workload())?;
            Some(((kind, Some(owner.namespace.clone())), Bearing::Caveat))
        });
        let needs = needs
            .into_iter()
            .map(|need| (need, Bearing::Decisive))
            .chain(for_outlook)
            .chain(for_rollouts)
            .collect();
        entries.extend(unknowns::of(cluster, &audit.assumptions, needs));
        let failure = self.scope.selector.as_ref().filter(|_| audit.workloads.is_empty()).map(|selector| {
            Error::new(
                format!("no running pod has {selector}, so nothing was checked"),
                "check the selector and the namespace",
            )
        });
        Findings { blocks: issues.iter().any(Issue::blocks), entries, failure, ..Findings::default() }
    }
}
