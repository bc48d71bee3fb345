//! Fixes as every command reports them.

use itertools::Itertools;
use serde::Serialize;

use super::{
    document::{Document, Step},
    words::{self, Shell},
};
use crate::{
    cluster::Cluster,
    fixes::{Benefit, Change, Fix},
    model::Text,
};

/// How many the text shows without `-o wide`.
const MAX_SHOWN: usize = 3;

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
    pub fn of(cluster: &Cluster, shell: &Shell, fix: &Fix) -> Self {
        let changes = fix.changes();
        let replaced = changes.iter().filter_map(|change| match change {
            Change::Patch { target, .. }
                if matches!(fix.benefit, Benefit::Pods { .. }) && words::replaces(cluster, change) =>
            {
                Some(target.clone())
            }
            _ => None,
        });
        let opens_nodes = match &fix.benefit {
            Benefit::Pods { opens, opens_new, .. } => {
                opens.iter().map(|node| cluster.node_name(node)).chain(opens_new).sorted().cloned().collect()
            }
            _ => fix
                .edits
                .iter()
                .map(|edit| edit.target())
                .filter(|one| one.kind == "Node")
                .map(|node| node.name)
                .collect(),
        };
        let kinds = fix.steps.iter().map(|step| step.action.kind());
        Self {
            kind: kinds.dedup_by(|a, b| a == b && *a == "add-nodes").join("+"),
            summary: words::fix_summary(cluster, fix, &replaced.collect_vec()),
            opens_nodes,
            commands: words::commands(cluster, shell, &changes),
            changes,
        }
    }
}

pub fn render(document: &mut Document, fixes: impl Iterator<Item = FixData>, wide: bool) {
    let steps = fixes
        .take(if wide { usize::MAX } else { MAX_SHOWN })
        .map(|fix| Step { text: fix.summary, commands: fix.commands });
    let steps = steps.collect_vec();
    document.steps(
        if steps.len() == 1 { "Fix, tried in simulation" } else { "Fixes, each tried in simulation" },
        steps,
    );
}
