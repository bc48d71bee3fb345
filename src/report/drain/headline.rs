//! The verdict in a sentence or two.

use itertools::Itertools;

use super::DrainReport;
use crate::{
    analysis::drain::{Disruption, Outage, Pace, PodOutcome, Verdict},
    escape::BREAK,
    findings::Mark,
    words::{count, truncated_list},
};

const UNKNOWN_NODE: &str = "Whether the autoscaler would add a node is unknown.";

/// Each outcome, and what one pod and what several do in it.
const VERBS: [(&str, &str, &str); 8] = [
    ("moves", "moves", "move"),
    ("waits", "waits for its node", "wait for their nodes"),
    ("pending", "stays Pending", "stay Pending"),
    ("not-evicted", "is not replaced", "are not replaced"),
    ("lost", "is lost", "are lost"),
    ("blocked", "cannot be evicted", "cannot be evicted"),
    ("removed", "is removed", "are removed"),
    ("stays", "stays put", "stay put"),
];

impl DrainReport<'_> {
    pub(super) fn headline(&self) -> (Mark, String) {
        let with_flags = self.found.verdict_with_flags();
        let is_unsure = self.is_inconclusive;
        let outages =
            self.found.steps.iter().flat_map(|step| &step.outages).map(Outage::workload).unique().count();
        let mark = if self.found.verdict() == Verdict::Completes { Mark::Good } else { Mark::Bad };
        let answer = match &self.plan.pace {
            _ if is_unsure && with_flags == Verdict::Completes => {
                format!("{} may or may not go well: too little could be read.", self.action())
            }
            Pace::Each(label) if self.hangs_on_unknown_nodes() => {
                format!("{UNKNOWN_NODE} Without one, {}", self.how_many_can_go(label.as_deref()))
            }
            Pace::Each(label) => self.how_many_can_go(label.as_deref()),
            _ if self.hangs_on_unknown_nodes() => {
                let action = self.action();
                let (first, rest) = action.split_at(1);
                let (first, ending) = (first.to_lowercase(), self.ending(with_flags));
                format!("{UNKNOWN_NODE} Without one, {first}{rest} {ending}. {}", self.tally())
            }
            _ => format!("{} {}. {}", self.action(), self.ending(with_flags), self.tally()),
        };
        let answer = match outages {
            0 => answer,
            1 => format!("{answer} 1 workload becomes unavailable."),
            n => format!("{answer} {n} workloads become unavailable."),
        };
        let flags = self.missing_flags().into_iter().map(|flag| flag.name()).collect_vec();
        let text = match flags.len() {
            0 => answer,
            n => {
                let them = if n == 1 { "it" } else { "them" };
                format!(
                    "kubectl would refuse to start without {}. With {them}:{BREAK}{answer}",
                    flags.join(" ")
                )
            }
        };
        (mark, text)
    }

    /// Whether pods stay Pending, and each only for want of a node that may or may not come.
    fn hangs_on_unknown_nodes(&self) -> bool {
        let pending = self.found.results().filter_map(|one| match &one.outcome {
            PodOutcome::Pending(stuck) => Some(stuck.is_scale_up_unknown()),
            PodOutcome::Lost => Some(false),
            _ => None,
        });
        self.found.is_short_of_nodes() && pending.reduce(|all, may| all && may) == Some(true)
    }

    fn action(&self) -> String {
        let nodes = match self.plan.nodes.len() {
            1..=3 => truncated_list(self.plan.nodes.iter().map(|node| self.cluster.node_name(*node)), 3),
            n => count(n, "node"),
        };
        let pace = match &self.plan.pace {
            Pace::Rolling { batch, surge: crate::model::IntOrPercent::Int(0), .. } => {
                format!(", {batch} at a time,")
            }
            Pace::Rolling { batch, surge, .. } => format!(", {batch} at a time with {surge} spare,"),
            _ => String::new(),
        };
        match &self.plan.event {
            Disruption::Drain if matches!(self.plan.pace, Pace::Rolling { replace: true, .. }) => {
                format!("Replacing {nodes}{pace}")
            }
            Disruption::Drain => format!("Draining {nodes}{pace}"),
            Disruption::Taint(taint) => format!("Tainting {nodes} with {taint}{pace}"),
            Disruption::Outage => format!("Losing {nodes}{pace}"),
        }
    }

    fn ending(&self, verdict: Verdict) -> String {
        let is_drain = self.plan.event == Disruption::Drain;
        let ending = match verdict {
            Verdict::Blocked | Verdict::Refused => return "would not finish".into(),
            Verdict::Strands if is_drain => "would finish, but strand pods",
            Verdict::Strands => "would strand pods",
            Verdict::Completes if is_drain => "would finish",
            Verdict::Completes => "would strand no pod",
        };
        match truncated_list(self.found.coming_back().into_iter().map(|pod| &pod.node).unique(), 2) {
            nodes if nodes.is_empty() => ending.into(),
            nodes => format!("{ending}, yet {nodes} would not be empty"),
        }
    }

    fn how_many_can_go(&self, label: Option<&str>) -> String {
        let steps = &self.found.steps;
        let fine = steps.iter().filter(|step| step.verdict_with_flags() == Verdict::Completes).count();
        let all = match label {
            Some(label) => format!("{} of {label}", count(steps.len(), "value")),
            None => count(steps.len(), "node"),
        };
        let done = match &self.plan.event {
            Disruption::Drain => "drained".into(),
            Disruption::Taint(taint) => format!("tainted with {taint}"),
            Disruption::Outage => "lost".into(),
        };
        format!("{fine} of {all} can be {done}, each by itself, without a block or a stranded pod.")
    }

    fn tally(&self) -> String {
        let counts = self
            .found
            .results()
            .counts_by(|one| if one.outcome.is_never_evicted() { "not-evicted" } else { one.outcome.name() });
        let present = VERBS.iter().filter_map(|(outcome, one, many)| {
            counts.get(outcome).map(|&n| (n, if n == 1 { one } else { many }))
        });
        let mut parts = present.enumerate().map(|(index, (n, verb))| match index {
            0 => format!("{} {verb}", count(n, "pod")),
            _ => format!("{n} {verb}"),
        });
        if counts.is_empty() { "No pod is there.".into() } else { format!("{}.", parts.join(", ")) }
    }
}
