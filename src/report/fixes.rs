//! Fixes as every command reports them.

use itertools::Itertools;
use serde::Serialize;

use super::{
    Shell, commands,
    deployer::Undone,
    document::{Document, Instruction},
    fix_summary,
};
use crate::{
    cluster::Cluster,
    escape::BREAK,
    fixes::{Action, Benefit, Change, Fix},
    model::{Ref, Text},
};

/// How many the text shows without `-o wide`.
pub const MAX_SHOWN: usize = 3;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FixData {
    pub kind: String,
    pub summary: String,
    pub opens_nodes: Vec<Text>,
    pub commands: Vec<String>,
    pub changes: Vec<Change>,
    pub restarts: usize,
    pub preempts: Vec<Ref>,
    /// No simulation shows that it helps.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unproved: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_administrator: bool,
    /// Why the default text leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub risk: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployed_by: Option<Undone>,
}

impl FixData {
    pub fn of(cluster: &Cluster, shell: &Shell, fix: &Fix) -> Self {
        let changes = fix.changes();
        let replaced = changes.iter().filter_map(|change| match change {
            Change::Patch { target, .. }
                if matches!(
                    fix.benefit,
                    Benefit::Pods { .. } | Benefit::Queue { .. } | Benefit::Audit(_) | Benefit::Unproved
                ) && commands::replaces(cluster, change) =>
            {
                Some(target.clone())
            }
            _ => None,
        });
        let opens_nodes = match &fix.benefit {
            Benefit::Pods { opens, opens_new, .. } => {
                opens.iter().map(|node| cluster.node_name(node)).chain(opens_new).sorted().cloned().collect()
            }
            Benefit::Nodes(..) | Benefit::Unproved => Vec::new(),
            _ => fix
                .edits
                .iter()
                .filter(|_| !matches!(fix.steps[0].action, Action::OutOfService(_)))
                .map(|edit| edit.target())
                .filter(|one| one.kind == "Node")
                .map(|node| node.name)
                .collect(),
        };
        let kinds = fix.steps.iter().map(|step| step.action.kind());
        Self {
            kind: kinds.dedup_by(|a, b| a == b && *a == "add-nodes").join("+"),
            summary: fix_summary::fix_summary(cluster, fix, &replaced.collect_vec()),
            opens_nodes,
            commands: commands::of_fix(cluster, shell, fix, &changes),
            unproved: matches!(fix.benefit, Benefit::Unproved),
            needs_administrator: fix.needs_administrator(cluster),
            restarts: fix.restarts,
            preempts: fix.preempts.clone(),
            risk: fix.risk.as_ref().map(fix_summary::fix_risk),
            deployed_by: Undone::of(cluster, &changes).or_else(|| {
                let undo = fix.steps.iter().find(|step| matches!(step.action, Action::Undo { .. }))?;
                Undone::of_template(cluster, &undo.subject)
            }),
            changes,
        }
    }

    /// The summary and what the fix costs.
    pub fn text(&self) -> String {
        let restarts = match self.restarts {
            0 => String::new(),
            1 => " 1 running pod restarts.".into(),
            pods => format!(" {pods} running pods restart."),
        };
        let administrator =
            if self.needs_administrator { " This needs a cluster administrator." } else { "" };
        let risk = self.risk.as_ref().map(|risk| format!("Risk: {risk}."));
        let undone = self.deployed_by.as_ref().map(Undone::text);
        [format!("{}{restarts}{administrator}", self.summary)]
            .into_iter()
            .chain(risk)
            .chain(undone)
            .join(BREAK.as_str())
    }
}

/// Says which output has the risky fixes, if there are any.
pub fn held_back(fixes: usize) -> Option<String> {
    (fixes > 0).then(|| format!("-o wide has {fixes} riskier {}.", if fixes == 1 { "fix" } else { "fixes" }))
}

pub fn render(document: &mut Document, fixes: impl Iterator<Item = FixData>, wide: bool) {
    let (mut shown, risky): (Vec<_>, Vec<_>) = fixes.partition(|fix| wide || fix.risk.is_none());
    shown.truncate(if wide { usize::MAX } else { MAX_SHOWN });
    // The reader may be about to edit the workload anyway.
    let is_deployer_named = shown.iter().any(|fix| fix.deployed_by.is_some());
    let undone = risky.iter().find_map(|fix| fix.deployed_by.as_ref()).filter(|_| !is_deployer_named);
    let title = match shown.len() {
        _ if shown.iter().any(|fix| fix.unproved) => "What to try",
        1 => "Fix, tried in simulation",
        _ => "Fixes, each tried in simulation",
    };
    let steps =
        shown.into_iter().map(|fix| Instruction { text: fix.text(), commands: fix.commands }).collect_vec();
    document.steps(title, steps);
    if let Some(line) = held_back(risky.len()) {
        document.paragraph([line].into_iter().chain(undone.map(Undone::brief)).join(" "));
    }
}
