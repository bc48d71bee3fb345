//! A fix as edits to the files. Only what the input does not hold gets a command.

use itertools::Itertools;
use json_patch::PatchOperation;
use serde::Serialize;
use serde_json::Value;

use super::WorkloadReport;
use crate::{
    escape::BREAK,
    fixes::{Change, Fix},
    report::{
        commands,
        deployer::{self, Undone},
        fixes::{self, FixData},
    },
};

#[derive(Serialize)]
pub(super) struct FileFix {
    #[serde(flatten)]
    fix: FixData,
    edits: Vec<FileEdit>,
}

#[derive(Serialize)]
struct FileEdit {
    file: String,
    /// Of the field, or of its nearest parent.
    line: usize,
    op: &'static str,
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Value>,
}

impl FileFix {
    pub fn of(report: &WorkloadReport, fix: &Fix) -> Self {
        let cluster = &report.outcome.before;
        let data = FixData::of(cluster, report.shell, fix);
        let (mut edits, mut others) = (Vec::new(), Vec::new());
        for change in &data.changes {
            let in_files = match change {
                Change::Patch { target, patch } => patch
                    .iter()
                    .map(|step| FileEdit::of(step, |path| (report.locate)(target, path)))
                    .collect(),
                _ => None::<Vec<_>>,
            };
            match in_files {
                Some(located) => edits.extend(located),
                None => others.push(change.clone()),
            }
        }
        let commands = commands::commands(cluster, report.shell, &others);
        let fix = FixData { commands, deployed_by: Undone::of(cluster, &others), ..data };
        Self { fix, edits }
    }

    /// The best fixes that are not risky, and where the risky ones are. `wide` has them all.
    pub fn help(all: &[Self], wide: bool) -> String {
        let (safe, risky): (Vec<_>, Vec<_>) = all.iter().partition(|one| wide || one.fix.risk.is_none());
        let shown = safe.into_iter().take(if wide { usize::MAX } else { fixes::MAX_SHOWN }).map(Self::text);
        shown.chain(fixes::held_back(risky.len())).join(BREAK.as_str())
    }

    fn text(&self) -> String {
        let edits = self.edits.iter().map(|FileEdit { file, line, op, path, value }| {
            // The line says where; the last step of the path is enough to say what.
            let field = path
                .rsplit_once('.')
                .filter(|(_, last)| !last.ends_with(']') || last.contains('['))
                .map_or(path.as_str(), |(_, last)| last);
            match (*op, value) {
                ("append", Some(value)) => format!("  {file}:{line}: add to {field}: {value}"),
                (_, Some(value)) => format!("  {file}:{line}: {op} {field}: {value}"),
                (_, None) => format!("  {file}:{line}: {op} {field}"),
            }
        });
        [self.fix.text().replace(BREAK.as_str(), &format!("{}  ", BREAK.as_str()))]
            .into_iter()
            .chain(edits)
            .chain(self.fix.commands.iter().map(|command| format!("  {command}")))
            .join(BREAK.as_str())
    }
}

impl FileEdit {
    fn of(step: &PatchOperation, locate: impl Fn(&str) -> Option<(String, usize)>) -> Option<Self> {
        let path = deployer::field_path(step);
        let (op, value) = match step {
            PatchOperation::Add(add) if step.path().as_str().ends_with("/-") => {
                ("append", Some(add.value.clone()))
            }
            PatchOperation::Add(add) => ("add", Some(add.value.clone())),
            PatchOperation::Replace(replace) => ("set", Some(replace.value.clone())),
            _ => ("remove", None),
        };
        let (file, line) = locate(&path)?;
        Some(Self { file, line, op, path, value })
    }
}
