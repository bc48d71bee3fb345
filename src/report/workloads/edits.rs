//! A fix as edits to the files. Only what the input does not hold gets a command.

use itertools::Itertools;
use json_patch::PatchOperation;
use serde::Serialize;
use serde_json::Value;

use super::WorkloadReport;
use crate::{
    analysis::rollout::Verdict,
    escape::BREAK,
    fixes::{Amendment, Change, Edit, ManifestFix},
    report::{fixes::FixData, words},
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
    pub fn of(report: &WorkloadReport, fix: &ManifestFix) -> Self {
        let (cluster, home) = (&report.outcome.before, &report.outcome.pod.metadata.namespace);
        let changes = fix.edits.iter().filter_map(Edit::change).collect_vec();
        let (mut edits, mut others) = (Vec::new(), Vec::new());
        for change in &changes {
            let in_files = match change {
                Change::Patch { target, patch } => patch
                    .iter()
                    .map(|step| FileEdit::of(step, |path| (report.locate)(target, path)))
                    .collect(),
                _ => None::<Vec<_>>,
            };
            match in_files {
                Some(own) => edits.extend(own),
                None => others.push(change.clone()),
            }
        }
        let (orders, costs): (Vec<_>, Vec<_>) =
            fix.amendments.iter().map(|amendment| told(home, amendment)).unzip();
        let result = match (report.outcome.shortfall.is_some(), fix.verdict) {
            (true, _) if fix.replicas == 1 => "the pod would run".into(),
            (true, _) if fix.replicas == 2 => "both pods would run".into(),
            (true, _) => format!("all {} pods would run", fix.replicas),
            (false, Verdict::Delayed) => {
                "the rollout then finishes, though it waits for old pods to go".into()
            }
            (false, _) => "the rollout then finishes without waiting".into(),
        };
        let fix = FixData {
            kind: fix.amendments.iter().map(Amendment::kind).join("+"),
            summary: words::sentences([
                orders.join(", and "),
                result,
                costs.into_iter().flatten().unique().join("; "),
            ]),
            opens_nodes: fix
                .edits
                .iter()
                .map(Edit::target)
                .filter(|target| target.kind == "Node")
                .map(|node| node.name)
                .collect(),
            commands: words::commands(cluster, report.shell, &others),
            changes,
        };
        Self { fix, edits }
    }

    pub fn text(&self) -> String {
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
        [self.fix.summary.clone()]
            .into_iter()
            .chain(edits)
            .chain(self.fix.commands.iter().map(|command| format!("  {command}")))
            .join(BREAK.as_str())
    }
}

impl FileEdit {
    fn of(step: &PatchOperation, locate: impl Fn(&str) -> Option<(String, usize)>) -> Option<Self> {
        let mut path = String::new();
        for token in
            step.path().tokens().map(|token| token.decoded().into_owned()).filter(|token| token != "-")
        {
            let is_field = token.starts_with(char::is_alphabetic) && token.chars().all(char::is_alphanumeric);
            path += &if is_field {
                format!("{}{token}", if path.is_empty() { "" } else { "." })
            } else {
                format!("[{token}]")
            };
        }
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

fn told(home: &str, amendment: &Amendment) -> (String, Option<String>) {
    match amendment {
        Amendment::Action(action) => words::action(home, action),
        Amendment::OneUnavailable => {
            ("set maxUnavailable: 1".into(), Some("one pod is then down while it rolls".into()))
        }
        Amendment::Recreate => {
            ("use the Recreate strategy".into(), Some("every rollout is then a short outage".into()))
        }
        Amendment::Replicas(replicas) => {
            (format!("scale down to {}", words::count(*replicas, "replica")), None)
        }
        Amendment::DeletePod(pod) => (format!("after applying, delete the broken pod {}", pod.name), None),
    }
}
