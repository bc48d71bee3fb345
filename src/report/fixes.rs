//! Fixes as every command reports them.

use itertools::Itertools;
use serde::Serialize;

use super::{
    Shell, commands,
    deployer::Undone,
    document::{Document, Instruction},
    fix_summary::{self, FixWords},
};
use crate::{
    cluster::Cluster,
    escape::BREAK,
    fixes::{Action, Benefit, Change, Fix},
    model::{Ref, Text},
    sorting::Ordered,
};

/// How many fixes the text shows without `-o wide`.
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
    /// Empty for a fix that reads well as one sentence.
    #[serde(skip)]
    pub steps: Vec<(Action, Instruction)>,
    #[serde(skip)]
    pub after_steps: String,
    /// Whether something still blocks after it.
    #[serde(skip)]
    pub is_partial: bool,
}

/// Each step with its commands. Empty for a fix that is told as one sentence: one with a single order, with orders
/// that were merged, with only edits to one object, or with a rollback, whose command belongs to no change.
fn steps(
    cluster: &Cluster,
    shell: &Shell,
    fix: &Fix,
    words: &FixWords,
    changes: &[Change],
) -> Vec<(Action, Instruction)> {
    let orders = &words.orders;
    let is_one_edit = fix
        .steps
        .iter()
        .all(|step| matches!(step.action, Action::Spec(_)) && step.subject == fix.steps[0].subject);
    let has_rollback = !commands::rollbacks(shell, fix).is_empty();
    if orders.len() < 2 || orders.len() != fix.steps.len() || is_one_edit || has_rollback {
        return Vec::new();
    }
    let mut changes_by_step = vec![Vec::new(); orders.len()];
    for change in changes {
        changes_by_step[step_behind(change, fix, orders)].push(change.clone());
    }
    let steps = fix.steps.iter().zip(changes_by_step).enumerate().map(|(at, (step, changes))| {
        (
            step.action.clone(),
            Instruction { text: words.step(at), commands: commands::commands(cluster, shell, &changes) },
        )
    });
    steps.collect()
}

/// The index of the step under which a change's command is shown. `orders` has one entry for each step.
///
/// A change does not record its step, so this takes the step whose subject it patches, or else one whose order names
/// its object. One command makes all the edits to an object, so among equal steps it stands under the last.
fn step_behind(change: &Change, fix: &Fix, orders: &[String]) -> usize {
    let name = match change {
        Change::Patch { target, .. } | Change::Delete { target } => target.name.as_str(),
        Change::Create { object } => object["metadata"]["name"].as_str().unwrap_or_default(),
    };
    let changes_object = |at: &usize| {
        !matches!(
            fix.steps[*at].action,
            Action::AddNodes(_) | Action::DrainFlags(_) | Action::SkipOverdue | Action::Restart
        )
    };
    let closeness = |at: &usize| {
        let step = &fix.steps[*at];
        let patches_subject = matches!(change, Change::Patch { target, .. } if *target == step.subject);
        // A step that changes a quota has the workload as its subject, too.
        let scales_subject = patches_subject && matches!(step.action, Action::Scale { .. });
        let names_object = orders[*at].split([' ', '/', ',']).any(|word| word == name);
        (patches_subject, scales_subject, names_object)
    };
    (0..orders.len()).filter(changes_object).max_by_key(closeness).unwrap_or(0)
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
                opens.iter().map(|node| cluster.node_name(node)).chain(opens_new).ordered().cloned().collect()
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
        let (words, commands) = (
            fix_summary::fix_words(cluster, fix, &replaced.collect_vec()),
            commands::of_fix(cluster, shell, fix, &changes),
        );
        let mut steps = steps(cluster, shell, fix, &words, &changes);
        // Half a fix can do harm.
        steps.iter_mut().filter(|_| commands.is_empty()).for_each(|(_, step)| step.commands.clear());
        Self {
            steps,
            kind: kinds.dedup_by(|a, b| a == b && *a == "add-nodes").join("+"),
            summary: words.summary(),
            after_steps: words.after_steps(),
            is_partial: match &fix.benefit {
                Benefit::Drain { verdict, .. } => *verdict != crate::analysis::drain::Verdict::Completes,
                benefit => matches!(benefit, Benefit::Nodes(0, _)),
            },
            opens_nodes,
            commands,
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
        self.with_costs(&self.summary)
    }

    fn with_costs(&self, lead: &str) -> String {
        let restarts = match self.restarts {
            0 => String::new(),
            1 => " 1 running pod restarts.".into(),
            pods => format!(" {pods} running pods restart."),
        };
        let administrator =
            if self.needs_administrator { " This needs a cluster administrator." } else { "" };
        let risk = self.risk.as_ref().map(|risk| format!("Risk: {risk}."));
        let undone = self.deployed_by.as_ref().map(Undone::text);
        [format!("{lead}{restarts}{administrator}")]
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
    let several = shown.len() > 1;
    for (at, (has_steps, run)) in
        shown.into_iter().chunk_by(|fix| !fix.steps.is_empty()).into_iter().enumerate()
    {
        let run = run.collect_vec();
        if has_steps {
            for (number, mut fix) in run.into_iter().enumerate() {
                let title = if fix.unproved {
                    "What to try: take all these steps"
                } else if fix.is_partial {
                    "Fix for a part only, tried in simulation: take all these steps"
                } else if at + number == 0 {
                    "Fix, tried in simulation: take all these steps"
                } else {
                    "Another fix: take all these steps"
                };
                document.steps(title, fix.steps.drain(..).map(|(_, step)| step).collect());
                document.paragraph(fix.with_costs(&fix.after_steps).trim_start());
            }
            continue;
        }
        let title = match at {
            _ if run.iter().any(|fix| fix.unproved) => "What to try",
            0 if !several && run[0].is_partial => "Fix for a part only, tried in simulation",
            0 if several => "Fixes to choose from, each tried in simulation",
            0 => "Fix, tried in simulation",
            _ => "Other fixes, each tried by itself",
        };
        document.steps(
            title,
            run.into_iter().map(|fix| Instruction { text: fix.text(), commands: fix.commands }).collect(),
        );
    }
    if let Some(line) = held_back(risky.len()) {
        document.paragraph([line].into_iter().chain(undone.map(Undone::brief)).join(" "));
    }
}
