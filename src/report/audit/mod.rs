//! The report of `audit`.

mod data;
mod junit;
mod prometheus;
mod sentences;
mod text;

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::{
    Answer, Document, Figures, Format, Report, Shell, View,
    fixes::FixData,
    html::{Colouring, NodeMap, Shade, Tone, Total},
    sarif,
};
use crate::{
    analysis::{
        audit::{Audited, Domain, Issue, Problem, Standing},
        explain::Scope,
    },
    cluster::{Cluster, NodeSet},
    escape::escaped,
    findings::{Code, Finding, Mark, Severity},
    fixes::Fixes,
    model::Ref,
    words::{self, typed_name},
};

pub struct AuditReport<'a> {
    pub cluster: &'a Cluster,
    pub scope: &'a Scope,
    pub workloads: &'a [Audited],
    pub issues: Vec<Issue<'a>>,
    /// Each warning that is not an issue of a running workload, with its standing.
    pub outlook: Vec<(&'a Finding, Standing)>,
    /// By the issue's index.
    pub fixes: &'a BTreeMap<usize, Fixes>,
    pub shell: &'a Shell,
}

impl Answer for AuditReport<'_> {
    const TITLE: &'static str = "Audit";

    fn data(&self) -> impl Serialize {
        data::of(self)
    }

    fn document(&self, warnings: &[&Finding], wide: bool) -> Document {
        let mut document = text::of(self, warnings, wide);
        document.shorten_node_names(self.cluster);
        document
    }

    fn figures(&self) -> Figures {
        let cluster = self.cluster;
        let colourings = self.new_issues().collect_vec().into_iter().map(|(_, issue)| {
            let occupied = Domain::Node.around(cluster, issue.workload.pods.iter());
            let (nodes, meaning) = match issue.problem {
                Problem::Loss(_, loss) => (loss.nodes.clone(), self.cause(issue).text),
                _ => (NodeSet::default(), String::new()),
            };
            let runs = Shade {
                tone: Tone::Fits,
                meaning: "its pods run here".into(),
                nodes: occupied.minus(&nodes),
            };
            let title = format!("{} {}", self.title(&issue.workload.owner), issue.problem.predicate(1));
            Colouring {
                title,
                workload: Some(issue.workload.owner.clone()),
                cluster,
                shades: vec![Shade { tone: Tone::Barred(0), meaning, nodes }, runs],
            }
        });
        let found = |code, label, mark| Total::of(self.count(code, Standing::New), label, mark);
        let totals = vec![
            found(Code::NotComingBack, "would not come back", Mark::Bad),
            found(Code::NotEvictable, "would block every drain", Mark::Bad),
            found(Code::NextRolloutStuck, "would hang in the next rollout", Mark::Doubt),
            found(Code::NodeLoss, "would suffer if a node is lost", Mark::Doubt),
            found(Code::ZoneLoss, "would suffer if a zone is lost", Mark::Doubt),
        ];
        Figures {
            totals,
            node_map: NodeMap::of("Where each workload runs", "none of its pods runs here", colourings),
            ..Figures::default()
        }
    }

    fn own_layout(report: &Report<Self>, view: View) -> Option<String> {
        let audit = &report.answer;
        match view.format {
            Format::Junit => Some(junit::render(report)),
            Format::Prometheus => Some(prometheus::render(report)),
            Format::Sarif => {
                let entry = |(at, issue): (usize, &Issue)| {
                    let owner = &issue.workload.owner;
                    let level = if issue.severity() == Severity::Error { "error" } else { "warning" };
                    let file = escaped(&format!("{}/{}", owner.namespace, typed_name(owner)));
                    sarif::Entry {
                        code: issue.problem.code(),
                        level,
                        message: audit.in_full(at),
                        file,
                        position: None,
                        width: 1,
                    }
                };
                Some(sarif::render(report, &audit.new_issues().map(entry).collect_vec()))
            }
            _ => None,
        }
    }
}

impl<'a> AuditReport<'a> {
    /// The issues whose standing is new, each with its index in `issues`.
    fn new_issues(&self) -> impl Iterator<Item = (usize, &Issue<'a>)> + Clone {
        self.issues.iter().enumerate().filter(|(_, issue)| issue.standing == Standing::New)
    }

    fn count(&self, code: Code, standing: Standing) -> usize {
        self.issues.iter().filter(|issue| issue.problem.code() == code && issue.standing == standing).count()
    }

    fn with_standing(&self, standing: Standing) -> usize {
        let all = self
            .issues
            .iter()
            .map(|issue| &issue.standing)
            .chain(self.outlook.iter().map(|(_, standing)| standing));
        all.filter(|other| **other == standing).count()
    }

    fn unknown(&self) -> usize {
        self.workloads.iter().filter(|one| one.comes_back.is_unknown() || one.evictable.is_unknown()).count()
    }

    fn fixes_for(&self, issue: usize) -> impl Iterator<Item = FixData> {
        let found = self.fixes.get(&issue).into_iter().flat_map(|fixes| &fixes.found);
        found.map(|fix| FixData::of(self.cluster, self.shell, fix))
    }

    fn title(&self, owner: &Ref) -> String {
        words::title(self.scope.namespace.is_none(), owner)
    }

    /// The issues that this format shows fixes for, by index.
    pub fn shown_with_fixes(&self, format: Format) -> Vec<usize> {
        match format {
            Format::Prometheus => Vec::new(),
            Format::Text => text::shown_with_fixes(self),
            _ => self.new_issues().map(|(at, _)| at).collect(),
        }
    }
}
