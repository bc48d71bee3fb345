//! Fixes as every command reports them.

use itertools::Itertools;
use serde::Serialize;

use super::{
    document::{Document, Step},
    words::{self, Shell},
};
use crate::{
    cluster::Cluster,
    fixes::{Action, Change, Fix},
    model::*,
};

/// How many the text shows without `-o wide`.
const BEST: usize = 3;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FixData {
    pub kind: String,
    pub summary: String,
    pub opens_nodes: Vec<Text>,
    pub commands: Vec<String>,
    pub changes: Vec<Change>,
}

impl FixData {
    /// `home` is the namespace that the reader is looking at.
    pub fn of(cluster: &Cluster, shell: &Shell, home: &str, fix: &Fix) -> Self {
        let changes = fix.changes();
        let replaced = changes.iter().filter_map(|change| match change {
            Change::Patch { target, .. } if words::replaces(cluster, change) => Some(target.clone()),
            _ => None,
        });
        let existing = fix.opens.iter().map(|node| cluster.node_name(node));
        Self {
            kind: fix.actions.iter().map(Action::kind).join("+"),
            summary: words::fix_summary(cluster, home, fix, &replaced.collect_vec()),
            opens_nodes: existing.chain(&fix.opens_new).sorted().cloned().collect(),
            commands: words::commands(cluster, shell, &changes),
            changes,
        }
    }
}

pub fn tell(document: &mut Document, fixes: impl Iterator<Item = FixData>, wide: bool) {
    let steps = fixes
        .take(if wide { usize::MAX } else { BEST })
        .map(|fix| Step { text: fix.summary, commands: fix.commands });
    let steps = steps.collect_vec();
    document.steps(
        if steps.len() == 1 { "Fix, tried in simulation" } else { "Fixes, each tried in simulation" },
        steps,
    );
}
