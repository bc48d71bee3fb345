//! Sentences for one issue: in a few words, in full, and as blockers.

use itertools::Itertools;

use super::AuditReport;
use crate::{
    analysis::audit::{Domain, Issue, Loss, LossEffect, NoReturn, Problem, Stake, WhyNot},
    cluster::NodeSet,
    escape::{BREAK, escaped},
    report::brief::{self, BriefCause},
    words::{self, Blocker, Evicting, name_from, typed_name},
};

/// For a problem that no rule of the scheduler or of admission is behind.
fn plain_cause(problem: Problem) -> Option<Blocker> {
    let (rule, message) = match problem {
        Problem::NotComingBack(NoReturn { pod, why: WhyNot::NoOwner }) => match pod.metadata.controller_ref()
        {
            Some(owner) if owner.is_custom() => {
                ("Controller", format!("{} would not recreate it", typed_name(&owner)))
            }
            Some(owner) => {
                ("Controller", format!("its {} is gone, so nothing recreates it", typed_name(&owner)))
            }
            None => ("Controller", "it has no controller, so nothing recreates it".into()),
        },
        Problem::NotComingBack(NoReturn { why: WhyNot::JobFails(job), .. }) => {
            let message = "its Job has no retry left for a pod that is deleted";
            return Some(Blocker::new("Controller", message).blaming([job.clone()]));
        }
        Problem::NotComingBack(NoReturn { pod, why: WhyNot::Stuck(_, Some(rival)) }) => {
            let message = format!(
                "Pending pod {} would take its room first",
                name_from(&pod.metadata.namespace, rival)
            );
            return Some(Blocker::new("Priority", message).blaming([rival.clone()]));
        }
        Problem::Loss(domain, Loss { of, harm: LossEffect::GoesDown(ready), .. }) => {
            let place = if domain == Domain::Node { "on" } else { "in" };
            (
                "Replicas",
                match ready {
                    0 => "none of its pods is ready".into(),
                    1 => format!("its only ready pod is {place} {of}"),
                    _ => format!("its {ready} ready pods are all {place} {of}"),
                },
            )
        }
        Problem::Loss(_, Loss { of, harm: LossEffect::Lost, .. }) => {
            ("Controller", format!("a pod that is lost with {of} is not replaced"))
        }
        _ => return None,
    };
    Some(Blocker::new(rule, message))
}

/// What else is hurt while a workload is down.
fn at_stake(issue: &Issue) -> Option<String> {
    if !matches!(issue.problem, Problem::Loss(..)) || issue.problem.keeps_serving() {
        return None;
    }
    match &issue.workload.stake {
        Stake::Webhook(name) => Some(format!("webhook {name} fails closed without it")),
        Stake::Exposed(name) => Some(format!("Service {name} takes outside traffic")),
        Stake::Quorum => Some("all its members are lost at once".into()),
        Stake::Data => Some("it holds data".into()),
        Stake::Service(_) | Stake::Nothing => None,
    }
}

impl AuditReport<'_> {
    pub(super) fn cause(&self, issue: &Issue) -> BriefCause {
        match (plain_cause(issue.problem), issue.problem.stuck(self.cluster)) {
            (None, Some((cluster, stuck))) => {
                let Problem::Loss(_, loss) = issue.problem else {
                    return brief::of_stuck(cluster, stuck, &NodeSet::default());
                };
                let cause = brief::of_stuck(cluster, stuck, &loss.nodes);
                BriefCause { text: format!("without {}: {}", loss.of, cause.text), ..cause }
            }
            _ => {
                let cause = self.blockers(issue).into_iter().next().map(BriefCause::from).unwrap_or_default();
                // Workloads with different stakes do not share a row.
                let Some(stake) = at_stake(issue) else { return cause };
                let text = format!("{}, and {stake}", cause.text);
                BriefCause { text: text.clone(), shared: text, ..BriefCause::default() }
            }
        }
    }

    pub(super) fn blockers(&self, issue: &Issue) -> Vec<Blocker> {
        if let Problem::NotEvictable(pod, block) = issue.problem {
            return vec![
                Evicting { before: self.cluster, after: self.cluster, is_drain: false }.blocker(pod, block),
            ];
        }
        let of_pod =
            issue.problem.stuck(self.cluster).map(|(cluster, stuck)| words::stuck_blockers(cluster, stuck));
        plain_cause(issue.problem).into_iter().chain(of_pod.into_iter().flatten()).collect()
    }

    /// The root cause, in as many lines as it takes.
    pub(super) fn detail(&self, issue: &Issue) -> String {
        let Some((cluster, stuck)) = issue.problem.stuck(self.cluster) else {
            let causes = self.blockers(issue).into_iter().map(|blocker| blocker.message);
            return causes.chain(at_stake(issue)).join(BREAK.as_str());
        };
        let (setting, cause) = match issue.problem {
            Problem::Loss(_, loss) => {
                (Some(format!("once {} is lost:", loss.of)), words::stuck_text(cluster, stuck, &loss.nodes))
            }
            other => (
                plain_cause(other).map(|rival| format!("{}, and then:", rival.message)),
                words::stuck_detail(cluster, stuck),
            ),
        };
        setting.into_iter().chain([cause]).join(BREAK.as_str())
    }

    /// The finding, its cause and its first fix on one line, escaped.
    pub(super) fn in_full(&self, at: usize) -> String {
        let issue = &self.issues[at];
        let (owner, what) = (words::title(true, &issue.workload.owner), issue.problem.predicate(1));
        let fix =
            self.fixes_for(at).find(|fix| fix.risk.is_none()).map(|fix| format!(" Fix: {}", fix.text()));
        escaped(&format!("{owner} {what}: {}.{}", self.detail(issue), fix.unwrap_or_default()))
    }
}
