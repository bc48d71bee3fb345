//! `shrink`, which asks of the chosen nodes whether they could be removed.

use super::driver::{self, Asked, Command};
use super::{drain::chosen_nodes, lookup};
use crate::{
    analysis::{
        drain::Pace,
        needs,
        shrink::{self, ShrinkQuestion, Shrinking},
    },
    cli::{Settings, ShrinkRequest},
    error::Result,
    findings::{Conclusion, Finding, Outcome},
    fixes::{self, Fixes},
    report::{Answer, ShrinkReport},
    source::Source,
};

pub fn run(request: ShrinkRequest) -> Result<Outcome> {
    let mut source = Source::open(&request.source)?;
    driver::fetch(&mut source, needs::to_drain())?;
    lookup::require_nodes(&mut source)?;
    let (cluster, _) = super::what_if::cluster(&mut source, &request.settings.what_if)?;
    let nodes = chosen_nodes(&cluster, &request.nodes, &Pace::AtOnce)?.unwrap_or_default();
    let question = ShrinkQuestion { nodes, arguments: request.question };
    driver::run(source, question, &request.settings)
}

impl Command for ShrinkQuestion {
    /// For the first of the causes.
    type Fixes = Vec<Fixes>;

    fn search_fixes(&self, asked: &Asked<Shrinking>, settings: &Settings) -> (Self::Fixes, Vec<Finding>) {
        let causes = shrink::causes(&asked.cluster, &asked.answer.nodes);
        let shown = if settings.view.format.is_whole() { causes.len() } else { ShrinkReport::MAX_CAUSES };
        fixes::for_shrink(&asked.cluster, &causes[..shown.min(causes.len())])
    }

    fn report<'a>(
        &'a self,
        asked: &'a Asked<Shrinking>,
        fixes: &'a Self::Fixes,
        _: &'a Conclusion,
        settings: &'a Settings,
    ) -> impl Answer + 'a {
        let Asked { cluster, answer: found, .. } = asked;
        let causes = shrink::causes(cluster, &found.nodes);
        ShrinkReport { cluster, found, causes, fixes, shell: &settings.shell, question: &self.arguments }
    }
}
