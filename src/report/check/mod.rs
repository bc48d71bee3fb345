//! The report of `check-manifest`. Every format is made from `results`, which hides what must not be shown.

mod data;
mod github;
mod junit;
mod kubeconform;
mod place;
mod results;
mod sarif;
mod secrets;
#[cfg(test)]
mod tests;
mod text;

use results::Results;
use serde::Serialize;

use super::{Document, Findings, Format, Report, View, workloads::WorkloadData};
use crate::manifest::File;

pub struct Checked<'a> {
    pub files: &'a [File],
    pub workloads: &'a [WorkloadData],
    pub style: CheckStyle,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct CheckStyle {
    pub summary: bool,
    pub verbose: bool,
    /// The command line was in kubeconform's spelling.
    pub kubeconform: bool,
}

impl Findings for Checked<'_> {
    fn data(&self) -> impl Serialize {
        data::data(Results::of(self.files), self.workloads, self.style)
    }

    fn document(&self, _wide: bool) -> Document {
        text::document(&Results::of(self.files), self.workloads)
    }

    fn own_layout(report: &Report<Self>, view: View) -> Option<String> {
        let Self { files, style, .. } = report.findings;
        let results = || Results::of(files);
        Some(match view.format {
            Format::Json | Format::Yaml | Format::Markdown => return None,
            Format::Text | Format::Wide if style.kubeconform => kubeconform::text(&results(), style),
            Format::Text | Format::Wide => text::render(&results(), report, view),
            Format::Pretty => kubeconform::pretty(&results(), style),
            Format::Tap => kubeconform::tap(&results()),
            Format::Junit => junit::render(&results()),
            Format::Sarif => sarif::render(&results(), report),
            Format::Github => github::render(&results(), report),
        })
    }
}
