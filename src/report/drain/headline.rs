//! The verdict in a sentence or two.

use itertools::Itertools;

use super::DrainReport;
use crate::{
    analysis::drain::{Disruption, DrainStep, Outage, Pace, PodOutcome, Verdict},
    escape::BREAK,
    findings::Mark,
    model::ZONE,
    words::{count, joined, truncated_list},
};

const UNKNOWN_NODE: &str = "Whether the autoscaler would add a node is unknown.";

/// Each outcome that is counted, and what becomes of a pod in it. DaemonSet and static pods stay, and are left out.
const VERBS: [(&str, &str); 7] = [
    ("blocked", "could not be evicted"),
    ("pending", "would stay Pending"),
    ("not-evicted", "would not be replaced"),
    ("lost", "would be lost for good"),
    ("waits", "would wait for a drained node to return"),
    ("moves", "would move"),
    ("removed", "would end without need of a replacement"),
];

impl DrainReport<'_> {
    pub(super) fn headline(&self) -> (Mark, String) {
        let with_flags = self.found.verdict_with_flags();
        let mark = if self.found.verdict() == Verdict::Completes { Mark::Good } else { Mark::Bad };
        let answer = match &self.plan.pace {
            _ if self.is_inconclusive && with_flags == Verdict::Completes => {
                format!("{} may or may not go well: too little could be read.", self.action())
            }
            Pace::Each(label) => self.how_many_can_go(label.as_deref()),
            _ => format!("{} {}.", self.action(), self.ending(with_flags)),
        };
        let flags = self.missing_flags().into_iter().map(|flag| flag.name()).collect_vec();
        let refusal = (!flags.is_empty()).then(|| {
            format!(
                "kubectl would refuse to start without {}. With {}:",
                flags.join(" "),
                if flags.len() == 1 { "it" } else { "them" }
            )
        });
        let doubt = self.hangs_on_unknown_nodes().then(|| format!("{UNKNOWN_NODE} Without one:"));
        (mark, refusal.into_iter().chain(doubt).chain([answer]).join(BREAK.as_str()))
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
            n => self
                .cluster
                .pool_or_zone(&self.plan.nodes.iter().copied().collect())
                .map_or(count(n, "node"), |place| format!("the {n} nodes of {place}")),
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
            Verdict::Strands if is_drain => "would finish, but some pods would not run again",
            Verdict::Strands => "would leave pods that do not run again",
            Verdict::Completes if self.outages() > 0 => {
                let start = if is_drain { "would finish" } else { "would let every pod run again" };
                &format!("{start}, but take {} down for a while", count(self.outages(), "workload"))
            }
            Verdict::Completes if is_drain => "would finish",
            Verdict::Completes => "would leave every pod running",
        };
        match truncated_list(self.found.coming_back().into_iter().map(|pod| &pod.node).unique(), 2) {
            nodes if nodes.is_empty() => ending.into(),
            nodes => format!("{ending}, yet {nodes} would not be empty"),
        }
    }

    fn how_many_can_go(&self, label: Option<&str>) -> String {
        let steps = &self.found.steps;
        let is_fine = |step: &&DrainStep| step.verdict_with_flags() == Verdict::Completes;
        let fine = steps.iter().filter(is_fine).count();
        let all = match label {
            None => count(steps.len(), "node"),
            Some(label) if label == ZONE => count(steps.len(), "zone"),
            Some(label) => count(steps.len(), &format!("{label} value")),
        };
        let (doing, done) = match &self.plan.event {
            Disruption::Drain => ("Draining".into(), "drained".into()),
            Disruption::Taint(taint) => (format!("Putting {taint} on"), format!("tainted with {taint}")),
            Disruption::Outage => ("Losing".to_owned(), "lost".to_owned()),
        };
        let is_any_blocked = steps.iter().any(|step| step.verdict_with_flags() > Verdict::Strands);
        match fine {
            0 if is_any_blocked => format!(
                "{doing} any one of the {all} would not finish, or would leave pods that do not run again."
            ),
            0 => format!("{doing} any one of the {all} would leave pods that do not run again."),
            _ => {
                let with_outage =
                    steps.iter().filter(|step| is_fine(step) && !step.outages.is_empty()).count();
                let but = match with_outage {
                    0 => "",
                    some if some < fine => ", but not all without an outage",
                    _ => {
                        return format!(
                            "None of {all} can be {done} without harm: at best, with {fine} of them, a workload is down for a while."
                        );
                    }
                };
                format!("{fine} of {all} can be {done}, each by itself, with every pod running again{but}.")
            }
        }
    }

    /// How many pods have each outcome, the worst first.
    pub(super) fn outcomes(&self) -> Vec<(usize, &'static str, &'static str)> {
        let counts = self
            .found
            .results()
            .counts_by(|one| if one.outcome.is_never_evicted() { "not-evicted" } else { one.outcome.name() });
        VERBS.iter().filter_map(|(outcome, verb)| Some((*counts.get(outcome)?, *outcome, *verb))).collect()
    }

    pub(super) fn outages(&self) -> usize {
        self.found.steps.iter().flat_map(|step| &step.outages).map(Outage::workload).unique().count()
    }

    /// None under `--each`, whose steps never happen together.
    pub(super) fn tally(&self) -> Option<String> {
        let outcomes = self.outcomes();
        let parts = outcomes.iter().enumerate().map(|(index, (n, _, verb))| match index {
            0 => format!("{} {verb}", count(*n, "pod")),
            _ => format!("{n} {verb}"),
        });
        let pods = if outcomes.is_empty() {
            "No pod has to move.".into()
        } else {
            format!("{}.", joined(parts, "and"))
        };
        (!matches!(self.plan.pace, Pace::Each(_))).then_some(pods)
    }
}
