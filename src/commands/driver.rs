//! The one way through a command: read, send dry runs, ask, search for fixes, conclude, and print.

use std::io::{self, BufWriter, Write};

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{RETRY, dry_runs, printed, what_if};
use crate::{
    analysis::{
        Question,
        needs::{self, Need},
        unknowns::failed_lists,
    },
    cli::{Settings, WhatIf},
    cluster::Cluster,
    error::{Error, Result},
    findings::{Conclusion, Finding, Findings, Outcome},
    model::Kind,
    report::{Answer, AutoscalerState, Format, Mode, Origin, Report, View, WhatIfSummary},
    source::{ListScope, Source, drop_in_background, spinner},
};

/// A question's answer, with the cluster that it is about.
pub struct Asked<A> {
    pub cluster: Cluster,
    pub answer: A,
    pub findings: Findings,
    pub pretended: WhatIfSummary,
    is_any_dry_run_answered: bool,
    is_every_dry_run_answered: bool,
}

/// What a subcommand adds to its question.
pub trait Command: Question<Answer: Send + 'static> {
    type Fixes;

    /// Also returns an entry for each search that a limit cut short.
    fn search_fixes(&self, asked: &Asked<Self::Answer>, settings: &Settings) -> (Self::Fixes, Vec<Finding>);

    fn report<'a>(
        &'a self,
        asked: &'a Asked<Self::Answer>,
        fixes: &'a Self::Fixes,
        conclusion: &'a Conclusion,
        settings: &'a Settings,
    ) -> impl Answer + 'a;

    fn autoscaler(&self, asked: &Asked<Self::Answer>) -> Option<AutoscalerState> {
        AutoscalerState::of(&asked.cluster, [])
    }
}

pub fn run(mut source: Source, mut command: impl Command, settings: &Settings) -> Result<Outcome> {
    let asked = ask(&mut source, &mut command, settings)?;
    report(source, command, asked, settings)
}

/// The steps that follow `ask`.
pub fn report<C: Command>(
    source: Source,
    command: C,
    mut asked: Asked<C::Answer>,
    settings: &Settings,
) -> Result<Outcome> {
    let (fixes, cut_short) =
        spinner::during("Searching for fixes", || command.search_fixes(&asked, settings));
    let mut findings = std::mem::take(&mut asked.findings);
    findings.entries.extend(cut_short);
    let mode = |is_answered| if is_answered { Mode::Server } else { Mode::Cluster };
    let conclusion = conclude(Some(&source), findings, mode(asked.is_every_dry_run_answered), settings);
    let report = Report {
        source: origin(&source, mode(asked.is_any_dry_run_answered)),
        pretended: &asked.pretended,
        autoscaler: command.autoscaler(&asked),
        conclusion: &conclusion,
        answer: command.report(&asked, &fixes, &conclusion, settings),
    };
    print(report, settings.view)?;
    drop_in_background((asked.cluster, asked.answer));
    conclusion.into_outcome()
}

/// Reads all that the question needs, and returns the cluster with what `--add-node` and `--peak` pretend.
pub fn read(
    source: &mut Source,
    question: &impl Question,
    what_if: &WhatIf,
) -> Result<(Cluster, WhatIfSummary)> {
    let mut requested = FxHashSet::default();
    loop {
        let (cluster, pretended) = what_if::cluster(source, what_if)?;
        let mut needs = question.needs(&cluster);
        needs.retain(|need| requested.insert(need.clone()));
        if needs.is_empty() {
            return Ok((cluster, pretended));
        }
        fetch(source, needs)?;
        // A snapshot was read whole, so its first round of needs is its last.
        if source.api().is_none() {
            return what_if::cluster(source, what_if);
        }
    }
}

pub fn ask<Q: Question>(
    source: &mut Source,
    question: &mut Q,
    settings: &Settings,
) -> Result<Asked<Q::Answer>> {
    let (mut cluster, pretended) = read(source, question, &settings.what_if)?;
    let sent = match source.api() {
        Some(api) if !settings.reads_only => {
            question.dry_runs(&cluster).map(|plan| (dry_runs::send(api, &plan, &cluster.limits), plan))
        }
        _ => None,
    };
    let mut requested = FxHashSet::default();
    loop {
        let dry_runs =
            sent.as_ref().map(|(replies, plan)| plan.record(replies, &mut cluster)).unwrap_or_default();
        let answer = spinner::during("Simulating", || question.ask(&mut cluster, &dry_runs));
        let mut needs = question.further_needs(&cluster, &answer);
        needs.retain(|need| requested.insert(need.clone()));
        let is_last = needs.is_empty() || source.api().is_none();
        fetch(source, needs)?;
        if is_last {
            let mut findings = question.findings(&cluster, &answer);
            let is_every_dry_run_answered = sent.is_some() && dry_runs.not_checked.is_empty();
            findings.entries.extend(dry_runs.not_checked);
            findings.entries.extend(pretended.not_checked.iter().cloned());
            let is_any_dry_run_answered = dry_runs.is_any_answered;
            return Ok(Asked {
                cluster,
                answer,
                findings,
                pretended,
                is_any_dry_run_answered,
                is_every_dry_run_answered,
            });
        }
        cluster = what_if::cluster(source, &settings.what_if)?.0;
    }
}

/// Reads what a question needs. With the nodes comes any sign of an autoscaler that could add some.
pub fn fetch(source: &mut Source, needs: Vec<Need>) -> Result<()> {
    let (cluster_wide, namespaced): (Vec<_>, Vec<_>) =
        needs.iter().cloned().unique().partition(|(_, home)| home.is_none());
    let cluster_wide = cluster_wide.into_iter().map(|(kind, _)| kind).collect_vec();
    let namespaced = namespaced.into_iter().filter(|(kind, _)| !cluster_wide.contains(kind));
    let namespaced = namespaced.filter_map(|(kind, home)| Some((kind, ListScope::Namespace(home?))));
    source.require(ListScope::Cluster.of(cluster_wide.iter().copied()).chain(namespaced))?;
    if cluster_wide.contains(&Kind::ValidatingAdmissionPolicy) {
        source.require_policies()?;
    }
    if cluster_wide.contains(&Kind::ValidatingWebhookConfiguration) {
        let backends = needs::webhook_backends(source.objects());
        fetch(source, backends)?;
    }
    if cluster_wide.contains(&Kind::ResourceFlavor) {
        source.require_kueue_settings()?;
    }
    fetch_for_vendor(source, &needs)?;
    if cluster_wide.contains(&Kind::Node) { source.require_autoscalers() } else { Ok(()) }
}

/// Only the nodes and pods that have been read tell whose cluster it is.
pub fn fetch_for_vendor(source: &mut Source, needs: &[Need]) -> Result<()> {
    let kinds = needs::of_vendor(source.objects(), needs).into_iter().map(|(kind, _)| kind).collect_vec();
    source.require(ListScope::Cluster.of(kinds.iter().copied()))?;
    if kinds.contains(&Kind::ClusterResourceQuota) && !source.coverage().knows_all(Kind::ClusterResourceQuota)
    {
        let homes = needs.iter().filter(|(kind, _)| *kind == Kind::ResourceQuota);
        let homes =
            homes.map(|(_, home)| home.as_ref().unwrap_or(source.namespace()).clone()).unique().collect_vec();
        source.require(
            homes.into_iter().map(|home| (Kind::AppliedClusterResourceQuota, ListScope::Namespace(home))),
        )?;
    }
    Ok(())
}

/// Adds what went wrong in reaching the server, and applies the rule. `reached` is held against `--require`.
pub fn conclude(
    source: Option<&Source>,
    mut findings: Findings,
    reached: Mode,
    settings: &Settings,
) -> Conclusion {
    if let Some(source) = source {
        findings.entries.splice(..0, failed_lists(source.coverage()));
        findings.outage = outage(source);
    }
    findings.failure = findings.failure.or_else(|| shortfall(settings.require, reached));
    Conclusion::of(findings, &settings.gate)
}

/// An answer that the server failed to give might have been a block.
pub fn outage(source: &Source) -> Option<Error> {
    if let Some(failed) = failed_lists(source.coverage()).next() {
        let next_step = if source.api().is_some() { RETRY } else { "save the snapshot again" };
        return Some(Error::new(format!("no verdict without {}", failed.message), next_step));
    }
    let error = source.api()?.outage()?;
    Some(Error::new(
        format!("no verdict, because a request went unanswered: {error}"),
        format!("{}; --reads-only does without dry runs", error.hint()),
    ))
}

fn shortfall(required: Mode, reached: Mode) -> Option<Error> {
    match reached {
        _ if reached >= required => None,
        Mode::Files => Some(Error::new(
            "--require was given, but no cluster was read",
            "give a kubeconfig or --snapshot, and leave out --offline",
        )),
        _ => Some(Error::new(
            "--require server was given, but the server did not answer every dry run",
            "use a live cluster without --reads-only, as a user who may send them; the report says which were not",
        )),
    }
}

pub fn origin(source: &Source, mode: Mode) -> Origin {
    Origin {
        mode,
        context: source.api().and_then(|api| api.context()).map(String::from),
        snapshot: source.file_names(),
        time: source.time(),
        kubernetes_version: source.version().to_string(),
        command: || crate::cli::as_asked(&[]),
    }
}

/// Styles are dropped unless a terminal that wants them is reading.
pub fn print(report: Report<impl Answer>, view: View) -> Result<()> {
    // JSON has no styles to drop, and can be large.
    let stdout: Box<dyn Write> = if view.format == Format::Json {
        Box::new(io::stdout().lock())
    } else {
        Box::new(anstream::stdout().lock())
    };
    let mut stdout = BufWriter::with_capacity(1 << 16, stdout);
    printed(report.write(view, &mut stdout).and_then(|()| stdout.flush()))
}
