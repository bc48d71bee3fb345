//! The report of `check-manifest`. Every format is made from `results`, which hides what must not be shown.

mod coverage;
mod data;
mod env;
mod github;
mod junit;
mod kubeconform;
mod place;
mod results;
#[cfg(test)]
mod tests;
mod text;

use results::Results;
use serde::Serialize;

use super::{
    Answer, Document, Format, Report, View, document::Block, html::Total, sarif, workloads::WorkloadData,
};
use crate::{
    escape::escaped,
    findings::{Code, Finding, Mark, RepositoryCoverage, Severity},
    manifest::File,
};

pub struct Checked<'a> {
    pub files: &'a [File],
    pub workloads: &'a [WorkloadData],
    pub style: CheckStyle,
    /// The codes of the warnings and notes that `--fail-on` matched.
    pub failing: &'a [Code],
    /// How many findings the baseline had, and which are left out.
    pub known: usize,
    /// Only for a repository.
    pub coverage: Option<&'a RepositoryCoverage>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct CheckStyle {
    pub summary: bool,
    pub verbose: bool,
    /// The command line was in kubeconform's spelling.
    pub kubeconform: bool,
}

impl Answer for Checked<'_> {
    const TITLE: &'static str = "Manifest check";

    fn figures(&self) -> super::Figures {
        let results = Results::of(self);
        let total = |number: usize, noun: &str, mark| {
            Total::of(number, format!("{noun}{}", if number == 1 { "" } else { "s" }), mark)
        };
        let totals = vec![
            total(results.count(Severity::Error), "error", Mark::Bad),
            total(results.count(Severity::Warning), "warning", Mark::Doubt),
        ];
        super::Figures {
            node_map: None,
            totals,
            timelines: self.workloads.iter().filter_map(WorkloadData::timeline).collect(),
        }
    }

    fn data(&self) -> impl Serialize {
        data::data(Results::of(self), self.workloads, self.style, self.coverage)
    }

    fn document(&self, warnings: &[&Finding], _wide: bool) -> Document {
        let mut document = text::document(&Results::of(self), self.workloads);
        self.coverage.into_iter().for_each(|coverage| document.paragraph(coverage::sentence(coverage)));
        super::render_warnings(&mut document, warnings);
        document
    }

    fn page(&self, warnings: &[&Finding]) -> Document {
        let mut document = text::page(&Results::of(self), self.workloads);
        let coverage = self.coverage.map(|coverage| Block::Paragraph(coverage::sentence(coverage)));
        document.0.splice(1..1, coverage);
        super::render_warnings(&mut document, warnings);
        document
    }

    fn own_layout(report: &Report<Self>, view: View) -> Option<String> {
        let style = report.answer.style;
        let results = || Results::of(&report.answer);
        // kubeconform's formats have no place for a remark, so one that fails the run is listed like a resource.
        let resources = || {
            let failing = report.remarks().filter(|(code, _)| report.conclusion.failed_on.contains(code));
            results()
                .with_failures(failing.map(|(code, sentence)| format!("{} [{code}]", escaped(&sentence))))
        };
        Some(match view.format {
            Format::Json | Format::Yaml | Format::Markdown | Format::Html | Format::Prometheus => {
                return None;
            }
            Format::Text | Format::Wide if style.kubeconform => kubeconform::text(&resources(), style),
            Format::Text | Format::Wide => text::render(&results(), report, view),
            Format::Pretty => kubeconform::pretty(&resources(), style),
            Format::Tap => kubeconform::tap(&resources()),
            Format::Junit => junit::render(&resources()),
            Format::Sarif => {
                let entry = |found: &results::Located| {
                    let (file, position) = found.anchor();
                    sarif::Entry {
                        code: found.code,
                        level: found.level(),
                        message: found.in_full(),
                        file: file.into(),
                        position,
                        width: found.width(),
                    }
                };
                sarif::render(report, &results().findings.iter().map(entry).collect::<Vec<_>>())
            }
            Format::Github => github::render(&results(), report),
        })
    }
}
