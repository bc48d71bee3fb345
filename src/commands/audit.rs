//! `audit`: read the cluster, ask of each running workload, and search for the fixes that are shown.

use std::collections::BTreeMap;

use itertools::Itertools;
use rayon::prelude::*;

use super::{Outcome, fetch, fetch_owners, origin, print, replacements, require_answers, subjects, what_if};
use crate::{
    admission::{policy, webhooks},
    analysis::{
        audit::{self, Auditor, Issue, Problem},
        needs,
    },
    cli::AuditRequest,
    cluster::Cluster,
    error::Result,
    fixes,
    model::Pod,
    report::{AuditReport, AutoscalerState, Report},
    source::{Source, baseline, spinner},
};

/// The pods that the proofs of fixes may end, for a report on several workloads.
const MAX_EFFORT: usize = 20_000;
/// What a search costs beyond that, in the same unit.
const SEARCH_COST: usize = 100;

pub fn run(request: AuditRequest) -> Result<Outcome> {
    let baseline = request.baseline.as_deref().map(baseline::of_audit).transpose()?.unwrap_or_default();
    let mut source = Source::open(&request.source)?;
    fetch(&mut source, needs::to_drain())?;
    let scope = &subjects::scope(&mut source, &request.selection)?;
    // A lost node takes other namespaces' pods with it, and they compete for what room is left.
    let namespaces = source.objects().pods.namespaces().cloned().collect();
    fetch_owners(&mut source, &namespaces)?;
    let (mut cluster, pretended) = what_if::cluster(&mut source, &request.what_if)?;
    let running = audit::running_workloads(&cluster, scope);

    let in_doubt =
        running.iter().map(|(_, pods)| &*pods[0]).filter(|pod| takes_a_dry_run(&cluster, pod)).collect_vec();
    let api = source.api().filter(|_| !request.reads_only && !in_doubt.is_empty());
    let tried = api.map(|api| replacements::ask(api, &mut cluster, in_doubt.into_iter())).unwrap_or_default();

    let (cluster, autoscaled) = (&cluster, request.what_if.autoscaled);
    let workloads = &spinner::during("Auditing", || Auditor::new(cluster, autoscaled).audit(running));
    let mut issues = audit::issues(cluster, workloads, &baseline);
    issues.retain(|issue| !request.gate.ignores(issue.problem.code()));
    let unfixed = AuditReport {
        cluster,
        scope,
        workloads,
        issues: &issues,
        fixes: &BTreeMap::new(),
        shell: &request.shell,
    };

    let (mut wanted, mut effort) = (unfixed.shown_with_fixes(request.view.format), 0);
    let shown = wanted.len();
    wanted.retain(|at| {
        effort += cost(cluster, &issues[*at]);
        effort <= MAX_EFFORT || workloads.len() == 1
    });
    let fixes = spinner::during("Searching for fixes", || {
        wanted.par_iter().map(|at| (*at, fixes::for_issue(cluster, &issues[*at], autoscaled))).collect()
    });
    let answer = AuditReport { fixes: &fixes, ..unfixed };
    let mut report = Report {
        source: origin(&source, !cluster.samples.is_empty()),
        pretended,
        autoscaler: AutoscalerState::of(cluster, []),
        findings: [answer.warnings(), answer.not_checked(shown - wanted.len()), tried.not_checked].concat(),
        failed_on: Vec::new(),
        answer,
    };
    print(&mut report, Some(&source), &request.gate, request.view)?;
    let blocks = issues.iter().any(Issue::blocks);
    require_answers(&source, blocks)?;
    let is_inconclusive =
        workloads.iter().any(|one| one.evictable.is_unknown() || !cluster.coverage.sees_placement());
    Outcome::of(blocks, is_inconclusive, &report.findings, &report.failed_on)
}

/// Only the API server knows what its webhooks answer, and what some policies do.
fn takes_a_dry_run(cluster: &Cluster, pod: &Pod) -> bool {
    webhooks::maybe_called(cluster, pod).next().is_some() || !policy::of_pod(cluster, pod).gaps.is_empty()
}

fn cost(cluster: &Cluster, issue: &Issue) -> usize {
    // A proof plays the workload's rollout, each step of which looks at all its pods.
    let base = SEARCH_COST + issue.workload.pods.len().pow(2) / 10;
    let Problem::Loss(domain, _) = issue.problem else { return base };
    let lost = domain.around(cluster, issue.workload.pods.iter());
    base + lost.iter().map(|node| cluster.pod_index.on_node(cluster.node_name(node)).len()).sum::<usize>()
}
