//! `shrink`: ask of each node whether it could go, and then which can all go.

use itertools::Itertools;
use rayon::prelude::*;

use super::{
    Outcome, drain::chosen_nodes, fetch, fetch_owners, lookup, origin, print, require_answers, what_if,
};
use crate::{
    analysis::{drain::Pace, needs, shrink},
    cli::ShrinkRequest,
    error::Result,
    findings::{Code, Severity},
    fixes,
    report::{AutoscalerState, Report, ShrinkReport},
    source::{Source, spinner},
};

/// Each search asks again about all the nodes of its cause.
const MAX_SEARCHES: usize = 40;

pub fn run(request: ShrinkRequest) -> Result<Outcome> {
    let mut source = Source::open(&request.source)?;
    fetch(&mut source, needs::to_drain())?;
    lookup::require_nodes(&mut source)?;
    let nodes = chosen_nodes(&source.cluster(), &request.nodes, &Pace::AtOnce)?.unwrap_or_default();
    let namespaces = source.objects().pods.namespaces().cloned().collect();
    fetch_owners(&mut source, &namespaces)?;
    let (cluster, pretended) = what_if::cluster(&mut source, &request.what_if)?;
    let cluster = &cluster;

    let found = &spinner::during("Simulating", || shrink::shrink(cluster, &nodes));
    let causes = &shrink::causes(cluster, &found.nodes);
    let is_whole = request.view.format.is_whole();
    let searched = causes.par_iter().take(if is_whole { MAX_SEARCHES } else { ShrinkReport::MAX_CAUSES });
    let fixes: Vec<_> = spinner::during("Searching for fixes", || {
        searched.map(|cause| fixes::for_kept_nodes(cluster, cause)).collect()
    });

    let codes = causes.iter().filter_map(|cause| Code::named(cause.keeps().code()));
    let codes = codes.chain((!found.together.removable.is_empty()).then_some(Code::Removable));
    let answer = ShrinkReport {
        cluster,
        found,
        causes,
        fixes: &fixes,
        shell: &request.shell,
        question: &request.question,
    };
    let mut report = Report {
        source: origin(&source, false),
        pretended,
        autoscaler: AutoscalerState::of(cluster, []),
        findings: [answer.warnings(), answer.not_checked(is_whole)].concat(),
        failed_on: codes.unique().filter(|code| request.gate.fails_on(Severity::Note, *code)).collect(),
        answer,
    };
    print(&mut report, Some(&source), &request.gate, request.view)?;
    require_answers(&source, false)?;
    Outcome::of(false, false, &report.findings, &report.failed_on)
}
