//! The report of `plan-upgrade`.

mod data;
mod runbook;
mod text;

use itertools::Itertools;
use serde::Serialize;
use text::Length;

use super::{
    Answer, Document, Figures, Format, Report, Shell, View,
    drain::outcome_text,
    fixes::FixData,
    html::{Colouring, NodeMap, Shade, Tone, Total},
};
use crate::{
    analysis::upgrade::{Hold, Obstacle, Pool, Upgrade, span},
    cluster::{Cluster, NodeSet},
    findings::{Code, Finding, Mark, Severity},
    fixes::{UpgradeFix, UpgradeFixes},
    words::{self, count, name_from},
};

pub struct UpgradeReport<'a> {
    pub cluster: &'a Cluster,
    pub found: &'a Upgrade,
    pub fixes: &'a UpgradeFixes,
    /// The codes that `--fail-on` matched, which it does against today's cluster.
    pub failed_on: &'a [Code],
    pub shell: &'a Shell,
    /// The words of the question, to ask it again.
    pub question: &'a [String],
}

impl Answer for UpgradeReport<'_> {
    const TITLE: &'static str = "Upgrade plan";

    fn data(&self) -> impl Serialize {
        data::of(self)
    }

    fn document(&self, warnings: &[&Finding], wide: bool) -> Document {
        text::of(self, warnings, if wide { Length::Whole } else { Length::Screen })
    }

    fn own_layout(report: &Report<Self>, view: View) -> Option<String> {
        let warnings = report.of_severity(Severity::Warning).collect_vec();
        (view.format == Format::Markdown)
            .then(|| report.framed(text::of(&report.answer, &warnings, Length::Ticket)).to_markdown())
    }

    fn figures(&self) -> Figures {
        let (cluster, upgrade) = self.once_fixed();
        let sets =
            upgrade.waves.iter().map(|wave| wave.nodes.iter().copied().collect::<NodeSet>()).collect_vec();
        let shade = |tone, meaning: String, nodes| Shade { tone, meaning, nodes };
        let all = sets.iter().enumerate().map(|(at, nodes)| {
            shade(Tone::Load(at * 2 / sets.len()), format!("wave {}", at + 1), nodes.clone())
        });
        let union = |sets: &[NodeSet]| sets.iter().fold(NodeSet::default(), NodeSet::or);
        let each = (0..sets.len() + 1).map(|number| {
            let (title, shades) = match number.checked_sub(1) {
                None => ("All waves".into(), all.clone().collect()),
                Some(at) => {
                    let shades = vec![
                        shade(Tone::Fits, "upgraded".into(), union(&sets[..at])),
                        shade(Tone::Drained, "being drained".into(), sets[at].clone()),
                        shade(Tone::Load(0), "still to come".into(), union(&sets[number..])),
                    ];
                    (format!("Wave {number}"), shades)
                }
            };
            Colouring { title, workload: None, cluster, shades }
        });
        let total =
            |count, [one, many]: [&str; 2], mark| Total::of(count, if count == 1 { one } else { many }, mark);
        let totals = vec![
            total(self.fixes.steps.len(), ["fix to make first", "fixes to make first"], Mark::Bad),
            total(
                upgrade.outages.len(),
                ["workload would still go down", "workloads would still go down"],
                Mark::Doubt,
            ),
            total(sets.len(), ["wave", "waves"], Mark::Good),
        ];
        Figures {
            totals,
            node_map: NodeMap::of("The waves", "it is not part of this upgrade", each),
            ..Figures::default()
        }
    }
}

impl UpgradeReport<'_> {
    /// The upgrade as it would then be run, and the cluster that it starts from.
    fn once_fixed(&self) -> (&Cluster, &Upgrade) {
        self.fixes.after.as_ref().map_or((self.cluster, self.found), |(cluster, upgrade)| (cluster, upgrade))
    }

    fn fix(&self, step: &UpgradeFix) -> FixData {
        FixData::of(&step.cluster, self.shell, &step.fix)
    }
}

fn cause(before: &Cluster, Obstacle { result, after, closed, .. }: &Obstacle) -> String {
    let text = outcome_text(before, after, closed, result);
    // A new node is named after the one that it copies, domain and all.
    let domain = before.all_nodes().first().and_then(|node| before.node_name(node).split_once('.'));
    domain.map_or(text.clone(), |(_, domain)| text.replace(&format!(".{domain}-new-"), "-new-"))
}

/// What is held, and why.
fn held(cluster: &Cluster, pool: &Pool, hold: &Hold) -> (String, String) {
    let (subject, who) = (format!("pool {}", pool.name), pool.upgrader.title);
    match hold {
        Hold::Paused => (subject, "its MachineConfigPool has spec.paused set, so no node is upgraded".into()),
        Hold::NoDisruptionAllowed => (subject, "its disruption budgets let no drifted node go".into()),
        Hold::OverLimit(resource) => {
            (subject, format!("it is past its limit on {resource}, so {who} launches no new node"))
        }
        Hold::NodesOut(nodes) => {
            let names = words::node_names(cluster, &nodes.iter().copied().collect(), false);
            let why = format!(
                "maxUnavailable is {}, and is used up by {} cordoned or not ready: {names}",
                pool.pace.max_unavailable,
                count(nodes.len(), "node") + if nodes.len() == 1 { " that is" } else { " that are" }
            );
            (subject, why)
        }
        Hold::DoNotDisrupt(object) => (
            name_from("", object),
            format!("{who} skips its node for as long as its karpenter.sh/do-not-disrupt is in force"),
        ),
        Hold::TooSlow(workload, least) => {
            let limit = span(pool.shut_budget.seconds().unwrap_or_default());
            let why = format!(
                "its budget makes a drain wait {} for new pods to turn ready, and a drain in {subject} fails after {limit}",
                span(*least)
            );
            (name_from("", workload), why)
        }
    }
}
