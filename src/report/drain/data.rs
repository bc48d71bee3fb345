//! The report as JSON or YAML.

use itertools::Itertools;
use serde::Serialize;

use super::{DrainReport, destination};
use crate::{
    analysis::drain::{DrainStep, Outage, Pace, PodOutcome, PodResult, Verdict},
    model::{Ref, Text},
    report::fixes::FixData,
    words::{self, Blocker, MoreNodes},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    conclusive: bool,
    missing_flags: Vec<&'static str>,
    pods: Vec<PodData<'a>>,
    nodes_needed: Vec<MoreNodes>,
    fixes: Vec<FixData>,
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<Vec<StepData<'a>>>,
}

/// What the whole has, and each step too.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary<'a> {
    verdict: Verdict,
    verdict_with_flags: Verdict,
    nodes: Vec<&'a Text>,
    outages: Vec<&'a Ref>,
    preempted: Vec<Ref>,
}

#[derive(Serialize)]
struct StepData<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    domain: Option<&'a Text>,
    #[serde(flatten)]
    summary: Summary<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PodData<'a> {
    namespace: &'a Text,
    name: &'a Text,
    owner: Option<Ref>,
    node: &'a Text,
    outcome: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    needs: Vec<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome_with_flags: Option<&'static str>,
    to: Option<&'a Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    operator_action: Option<String>,
    blockers: Vec<Blocker>,
    scale_up: Option<words::ScaleUpData>,
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<usize>,
}

pub(super) fn of<'a>(report: &'a DrainReport) -> impl Serialize + 'a {
    let DrainReport { cluster, plan, found, .. } = *report;
    let has_steps = plan.pace != Pace::AtOnce;
    let pods = found.steps.iter().enumerate().flat_map(|(index, step)| {
        step.pods.iter().map(move |one| pod(report, step, one, has_steps.then_some(index)))
    });
    let steps = found.steps.iter().map(|step| StepData {
        domain: step.domain.as_ref(),
        summary: summary(report, std::slice::from_ref(step)),
    });
    Data {
        summary: summary(report, &found.steps),
        conclusive: !report.is_inconclusive,
        missing_flags: report.missing_flags().into_iter().map(|flag| flag.name()).collect(),
        pods: pods.collect(),
        nodes_needed: MoreNodes::list(cluster, &found.nodes_needed),
        fixes: report.fixes(),
        steps: has_steps.then(|| steps.collect()),
    }
}

fn summary<'a>(report: &'a DrainReport, steps: &'a [DrainStep]) -> Summary<'a> {
    let worst =
        |verdict: fn(&DrainStep) -> Verdict| steps.iter().map(verdict).max().unwrap_or(Verdict::Completes);
    let outages = steps.iter().flat_map(|step| &step.outages);
    let victims = steps.iter().flat_map(|step| &step.preempted);
    Summary {
        verdict: worst(DrainStep::verdict),
        verdict_with_flags: worst(DrainStep::verdict_with_flags),
        nodes: steps
            .iter()
            .flat_map(|step| &step.nodes)
            .map(|node| report.cluster.node_name(*node))
            .collect(),
        outages: outages.map(Outage::workload).unique().collect(),
        preempted: victims.map(|one| one.pod.metadata.reference()).unique().collect(),
    }
}

fn pod<'a>(report: &DrainReport, step: &DrainStep, one: &'a PodResult, index: Option<usize>) -> PodData<'a> {
    let PodResult { pod, outcome, needs, .. } = one;
    let is_refused = !needs.is_empty();
    PodData {
        namespace: &pod.metadata.namespace,
        name: &pod.metadata.name,
        owner: report.cluster.top_owner(&pod.metadata),
        node: &pod.node,
        outcome: if is_refused { "refused" } else { outcome.name() },
        needs: needs.iter().copied().map(|flag| flag.name()).collect(),
        outcome_with_flags: is_refused.then(|| outcome.name()),
        to: destination(outcome),
        operator_action: one.intervention.as_ref().map(|what| words::intervention(pod, what)),
        blockers: match outcome {
            PodOutcome::Pending(stuck) | PodOutcome::Waits(_, stuck) => {
                words::stuck_blockers(&step.after, stuck)
            }
            PodOutcome::Blocked(hold) => vec![report.eviction_blocker(step, pod, hold)],
            _ => Vec::new(),
        },
        scale_up: outcome.stuck().and_then(|stuck| words::stuck_scale_up(&step.after, stuck)),
        step: index,
    }
}
