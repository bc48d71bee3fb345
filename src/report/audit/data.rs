//! The report as JSON or YAML.

use itertools::Itertools;
use serde::Serialize;

use super::AuditReport;
use crate::{
    analysis::{
        audit::{Audited, Issue, Standing},
        rollout::Verdict,
    },
    findings::{Code, Finding, Severity},
    model::Text,
    report::{Lazily, fixes::FixData},
    words::{self, Blocker, ScaleUpData},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a, W> {
    workloads: W,
    /// The warnings that the baseline has, so that this report can be the next baseline.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    known_warnings: Vec<&'a Finding>,
    summary: Summary,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WorkloadData<'a> {
    kind: &'a Text,
    namespace: &'a Text,
    name: &'a Text,
    comes_back: Option<bool>,
    evictable: Option<bool>,
    survives: Survives,
    next_rollout: Option<RolloutData>,
    findings: Vec<FindingData>,
    blockers: Vec<Blocker>,
    scale_up: Option<ScaleUpData>,
    fixes: Vec<FixData>,
}

#[derive(Serialize)]
struct Survives {
    node: Option<bool>,
    zone: Option<bool>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RolloutData {
    verdict: Verdict,
    peak_pods: usize,
}

#[derive(Serialize)]
struct FindingData {
    code: Code,
    severity: Severity,
    state: Standing,
    message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    workloads: usize,
    not_coming_back: usize,
    not_evictable: usize,
    next_rollout_stuck: usize,
    node_loss: usize,
    zone_loss: usize,
    known: usize,
    accepted: usize,
    runs_once: usize,
    unknown: usize,
}

pub(super) fn of<'a>(report: &'a AuditReport) -> impl Serialize + 'a {
    let by_owner = report.issues.iter().enumerate().into_group_map_by(|(_, issue)| &issue.workload.owner);
    let new = |code| report.count(code, Standing::New);
    let all = |standing| report.with_standing(standing);
    let summary = Summary {
        workloads: report.workloads.len(),
        not_coming_back: new(Code::NotComingBack),
        not_evictable: new(Code::NotEvictable),
        next_rollout_stuck: new(Code::NextRolloutStuck),
        node_loss: new(Code::NodeLoss),
        zone_loss: new(Code::ZoneLoss),
        known: all(Standing::Known),
        accepted: all(Standing::Accepted),
        runs_once: all(Standing::RunsOnce),
        unknown: report.unknown(),
    };
    let issues = report.workloads.iter().map(|one| by_owner.get(&one.owner).cloned().unwrap_or_default());
    let issues = std::rc::Rc::new(issues.collect_vec());
    let workloads = Lazily(move || {
        let issues = issues.clone();
        report.workloads.iter().enumerate().map(move |(at, one)| workload(report, one, &issues[at]))
    });
    let known = report.outlook.iter().filter(|(_, standing)| *standing == Standing::Known);
    Data { workloads, known_warnings: known.map(|(warning, _)| *warning).collect(), summary }
}

fn workload<'a>(report: &AuditReport, one: &'a Audited, issues: &[(usize, &Issue)]) -> WorkloadData<'a> {
    let finding = |(_, issue): &(usize, &Issue)| FindingData {
        code: issue.problem.code(),
        severity: issue.severity(),
        state: issue.standing,
        message: report.detail(issue),
    };
    let mut stuck = issues.iter().filter_map(|(_, issue)| issue.problem.stuck(report.cluster));
    WorkloadData {
        kind: &one.owner.kind,
        namespace: &one.owner.namespace,
        name: &one.owner.name,
        comes_back: one.comes_back.answer(),
        evictable: one.evictable.answer(),
        survives: Survives { node: one.node.answer(), zone: one.zone.answer() },
        next_rollout: one
            .next_rollout
            .as_ref()
            .map(|rollout| RolloutData { verdict: rollout.verdict, peak_pods: rollout.peak_pods }),
        findings: issues.iter().map(finding).collect(),
        blockers: issues
            .iter()
            .flat_map(|(_, issue)| report.blockers(issue))
            .unique_by(|one| one.message.clone())
            .collect(),
        scale_up: stuck.find_map(|(cluster, stuck)| words::stuck_scale_up(cluster, stuck)),
        fixes: issues.iter().flat_map(|(at, _)| report.fixes_for(*at)).collect(),
    }
}
