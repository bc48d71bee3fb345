//! What an audit has to tell: each workload's problems, less those that follow from another or that are known.

use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;

use super::{Audited, Domain, Loss, LossEffect, NoReturn, WhyNot};
use crate::{
    admission::EvictionBlock,
    analysis::rollout::StuckAt,
    cluster::Cluster,
    findings::{AuditBaseline, Code, OUTLOOK_CODES, Severity},
    model::{Kind, Pod, Ref, Text, annotation},
    simulation::Stuck,
    sorting::Ordered,
};

#[derive(Clone, Copy)]
pub enum Problem<'a> {
    NotComingBack(&'a NoReturn),
    NotEvictable(&'a Arc<Pod>, &'a EvictionBlock),
    RolloutStuck(&'a StuckAt),
    Loss(Domain, &'a Loss),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    New,
    /// The baseline has it.
    Known,
    /// By the annotation.
    Accepted,
    /// It is about work that runs once, and that was not asked for by name.
    #[serde(rename = "runs-once")]
    RunsOnce,
}

pub struct Issue<'a> {
    pub workload: &'a Audited,
    pub problem: Problem<'a>,
    pub standing: Standing,
}

impl<'a> Problem<'a> {
    /// The pod that does not run, and the cluster to describe it by. `audited` is the one that was asked about.
    pub fn stuck(self, audited: &'a Cluster) -> Option<(&'a Cluster, &'a Stuck)> {
        match self {
            Self::NotComingBack(NoReturn { why: WhyNot::Stuck(at, _), .. }) => Some((&at.cluster, &at.stuck)),
            Self::RolloutStuck(at) => Some((&at.cluster, &at.stuck)),
            Self::Loss(_, Loss { harm: LossEffect::Stranded(stuck), grown, .. }) => {
                Some((grown.as_deref().unwrap_or(audited), stuck))
            }
            _ => None,
        }
    }

    /// The gravest first.
    pub const CODES: [Code; 5] =
        [Code::NotComingBack, Code::NotEvictable, Code::NextRolloutStuck, Code::NodeLoss, Code::ZoneLoss];

    pub fn code(self) -> Code {
        match self {
            Self::NotComingBack(_) => Code::NotComingBack,
            Self::NotEvictable(..) => Code::NotEvictable,
            Self::RolloutStuck(_) => Code::NextRolloutStuck,
            Self::Loss(Domain::Node, _) => Code::NodeLoss,
            Self::Loss(Domain::Zone, _) => Code::ZoneLoss,
        }
    }

    /// Whether a loss leaves the workload a ready pod.
    pub fn keeps_serving(self) -> bool {
        matches!(self, Self::Loss(_, loss) if !matches!(loss.harm, LossEffect::GoesDown(_)))
    }

    /// What is said of this many workloads with this problem.
    pub fn predicate(self, workloads: usize) -> &'static str {
        match (self.code(), self.keeps_serving()) {
            (Code::NodeLoss, true) => "would keep serving, but could not replace the pods of a lost node",
            (Code::ZoneLoss, true) => "would keep serving, but could not replace the pods of a lost zone",
            (code, _) => predicate(code, workloads),
        }
    }
}

/// What is said of this many workloads with a finding.
pub fn predicate(code: Code, workloads: usize) -> &'static str {
    match (code, workloads) {
        (Code::NotComingBack, _) => "would not come back",
        (Code::NotEvictable, 1) => "blocks every drain of its node",
        (Code::NotEvictable, _) => "block every drain of their nodes",
        (Code::NodeLoss, _) => "would go down with one node",
        (Code::ZoneLoss, _) => "would go down with one zone",
        (_, 1) => "would hang in its next rollout",
        _ => "would hang in their next rollout",
    }
}

impl Issue<'_> {
    pub fn blocks(&self) -> bool {
        self.standing == Standing::New && self.severity() == Severity::Error
    }

    pub fn severity(&self) -> Severity {
        let is_grave = matches!(self.problem, Problem::NotComingBack(_) | Problem::NotEvictable(..));
        if is_grave && !self.workload.runs_once() { Severity::Error } else { Severity::Warning }
    }

    /// Whether the default text lists it. The others are counted.
    pub fn is_pressing(&self) -> bool {
        match self.problem {
            Problem::Loss(..) => !self.problem.keeps_serving() && self.workload.stake.is_high(),
            _ => true,
        }
    }
}

/// What does not come back survives no loss and finishes no rollout, and a zone is lost with its nodes.
fn problems(workload: &Audited) -> impl Iterator<Item = Problem<'_>> {
    let gone = workload.comes_back.failure().map(Problem::NotComingBack);
    let stuck = workload
        .next_rollout
        .as_ref()
        .and_then(|rollout| rollout.stuck_at.as_ref())
        .map(Problem::RolloutStuck);
    let losses = [(Domain::Node, &workload.node), (Domain::Zone, &workload.zone)];
    let loss = losses.into_iter().find_map(|(domain, check)| Some(Problem::Loss(domain, check.failure()?)));
    let held = workload.evictable.failure().map(|(pod, block)| Problem::NotEvictable(pod, block));
    [gone, held, stuck.filter(|_| gone.is_none()), loss.filter(|_| gone.is_none())].into_iter().flatten()
}

/// The words of the annotation on the workload, on its namespace, and on its pods, which serves for a kind that is not read.
fn accepted(cluster: &Cluster, owner: &Ref, pod: Option<&Pod>) -> Vec<Text> {
    let holders =
        [owner.clone(), Kind::Namespace.reference("", &owner.namespace)].map(|name| cluster.find(&name));
    let holders =
        holders.iter().flatten().map(|object| object.metadata()).chain(pod.map(|pod| &pod.metadata));
    let lists = holders.filter_map(|meta| meta.annotations.get(annotation::IGNORE));
    lists
        .flat_map(|list| list.split([',', ' ', '\n']))
        .filter(|word| !word.is_empty())
        .map(Text::from)
        .collect()
}

/// The words in those annotations that are no code of an audit, each with a workload that it would apply to.
pub fn unknown_codes<'a>(cluster: &Cluster, all: &'a [Audited]) -> Vec<(Text, &'a Ref)> {
    let words = all.iter().flat_map(|workload| {
        accepted(cluster, &workload.owner, Some(&workload.pods[0]))
            .into_iter()
            .map(|word| (word, &workload.owner))
    });
    words
        .filter(|(word, _)| acceptable_codes().all(|code| code.name() != word))
        .unique_by(|(word, _)| word.clone())
        .collect()
}

pub fn acceptable_codes() -> impl Iterator<Item = Code> {
    Problem::CODES.into_iter().chain(OUTLOOK_CODES)
}

/// `pod` is one of the subject's, if it has any.
pub fn standing(
    cluster: &Cluster,
    baseline: &AuditBaseline,
    code: Code,
    subject: &Ref,
    pod: Option<&Pod>,
) -> Standing {
    let Ref { kind, namespace, name, .. } = subject.clone();
    if accepted(cluster, subject, pod).iter().any(|word| word == code.name()) {
        Standing::Accepted
    } else if baseline.contains(&(code, [kind, namespace, name])) {
        Standing::Known
    } else {
        Standing::New
    }
}

/// By code, and then by what would be hurt. `are_named` says whether the workloads were asked for by name.
pub fn issues<'a>(
    cluster: &Cluster,
    all: &'a [Audited],
    baseline: &AuditBaseline,
    are_named: bool,
) -> Vec<Issue<'a>> {
    let issues = all.iter().flat_map(|workload| {
        problems(workload).map(move |problem| {
            let standing =
                match standing(cluster, baseline, problem.code(), &workload.owner, Some(&workload.pods[0])) {
                    // A budget that holds such a pod stops the drain of its node all the same.
                    Standing::New if matches!(problem, Problem::NotEvictable(..)) => Standing::New,
                    Standing::New if workload.runs_once() && !are_named => Standing::RunsOnce,
                    standing => standing,
                };
            Issue { workload, problem, standing }
        })
    });
    let rank = |issue: &Issue| Problem::CODES.iter().position(|code| *code == issue.problem.code());
    // That a bare pod is not replaced is seldom news.
    issues
        .ordered_by_key(|issue: &Issue<'a>| {
            (
                rank(issue),
                issue.problem.keeps_serving(),
                issue.workload.owner.kind == "Pod",
                &issue.workload.stake,
            )
        })
        .collect()
}
