//! `explain-pending`: read a little, and the rest only if something is wrong.

use super::{Outcome, dry_run, fetch, lookup, origin, pick, print, require_answers, subjects, what_if};
use crate::{
    analysis::{explain, needs},
    cli::ExplainRequest,
    error::Result,
    findings::{Code, Severity},
    fixes::{self, Wanted},
    report::{Explained, Format, Report, subject_remarks},
    source::{Source, spinner},
};

pub fn run(request: ExplainRequest) -> Result<Outcome> {
    let mut source = Source::open(&request.source)?;
    let scope = subjects::scope(&mut source, &request.selection)?;
    let needs = needs::to_explain(&source.cluster(), &scope);
    fetch(&mut source, needs)?;
    if request.node.is_some() {
        lookup::require_nodes(&mut source)?;
    }
    let (cluster, pretended) = what_if::cluster(&mut source, &request.what_if)?;
    let node = request.node.map(|name| lookup::node(&cluster, &name)).transpose()?;
    let question = match &request.prompt {
        Some(prompt) => pick::narrow(prompt, &cluster, scope, node)?,
        None => Some((scope, node)),
    };
    let Some((scope, node)) = question else { return Ok(Outcome::Clear) };
    let cluster = explain::with_next_runs(cluster, &scope);
    let mut found =
        spinner::during("Simulating", || explain::explain(&cluster, &scope, request.what_if.autoscaled));

    let api = source.api().filter(|_| !request.reads_only);
    let asked = api.map(|api| dry_run::create_pods(api, &cluster, &mut found.workloads)).unwrap_or_default();
    let (cluster, scope, found) = (&cluster, &scope, &found);
    let unfixed = Explained {
        cluster,
        scope,
        found,
        fixes: &Default::default(),
        shell: &request.shell,
        node,
        width: request.view.width,
    };
    // Only the fixes that are shown are searched for, unless a search that is cut short would change the exit code.
    let wants_all = matches!(request.view.format, Format::Json | Format::Yaml)
        || request.gate.fails_on(Severity::NotChecked, Code::LimitReached);
    let wanted =
        if wants_all { Wanted::all(found) } else { unfixed.shown_in_full(request.view.format.is_wide()) };
    let answer = Explained {
        fixes: &spinner::during("Searching for fixes", || fixes::for_explanation(cluster, found, wanted)),
        ..unfixed
    };
    let mut report = Report {
        source: origin(&source, asked.answered),
        pretended,
        autoscaler: answer.autoscaler(),
        findings: [
            answer.warnings(),
            answer.not_checked(),
            subject_remarks(cluster, scope, found),
            asked.not_checked,
        ]
        .concat(),
        failed_on: Vec::new(),
        answer,
    };
    print(&mut report, Some(&source), &request.gate, request.view)?;
    require_answers(&source, found.blocks())?;
    Outcome::of(found.blocks(), found.is_inconclusive(), &report.findings, &report.failed_on)
}
