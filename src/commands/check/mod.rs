//! `check-manifest`: builds and validates each target, and asks it as a question of its own.

mod schemas;
mod server;
mod targets;

use std::collections::BTreeSet;

use schemas::Schemas;
use server::ApplyOptions;
use targets::Surroundings;

use super::driver;
use crate::{
    analysis::{
        Question,
        check::{self, CheckContext, CheckQuestion, Placement, Summary},
        dry_runs::DryRuns,
        objects::Basis,
    },
    cli::{CheckInput, CheckRequest, Settings},
    cluster::Version,
    error::{Error, Result},
    findings::{Code, Finding, Outcome, RepositoryCoverage, Severity},
    fixes::{self, Fixes},
    manifest::{File, validate},
    model::{Ref, Text},
    parallel,
    report::{
        Answer, AutoscalerState, Checked, Format, Mode, Origin, Report, View, WhatIfSummary,
        workloads::{WorkloadData, WorkloadReport},
    },
    source::{Source, baseline, build::Target, spinner},
    words,
};

/// It names a file to which the report is added as Markdown, so that one run gives annotations and a job summary.
const SUMMARY_VARIABLE: &str = "KUBECTL_PLACEMENT_SUMMARY";

/// What the targets of one run share, and what they have come to so far.
struct CheckRun<'a> {
    request: &'a CheckRequest,
    source: Option<Source>,
    version: Version,
    /// For the objects of a target that names none.
    namespace: Text,
    namespaces_to_come: BTreeSet<Text>,
    is_repository: bool,
    files: Vec<File>,
    workloads: Vec<WorkloadData>,
    not_checked: Vec<Finding>,
    pretended: WhatIfSummary,
    autoscaler: Option<AutoscalerState>,
    /// The least that any target reached.
    mode: Mode,
}

pub fn run(request: CheckRequest) -> Result<Outcome> {
    let baseline = request.baseline.as_deref().map(baseline::of_check).transpose()?;
    let mut schemas = Schemas::open(&request)?;
    let source = if request.offline { None } else { Source::open_if_configured(&request.source)? };
    let version = source.as_ref().map(Source::version).or(request.source.version).unwrap_or(Version::NEWEST);
    let namespace =
        source.as_ref().map(|source| source.namespace().clone()).or(request.source.namespace.clone());
    let namespace = namespace.unwrap_or("default".into());
    let is_live = source.as_ref().and_then(Source::api).is_some();
    let found = targets::read(&request, &Surroundings { is_live, namespace: &namespace, version })?;
    schemas.use_repository(found.definitions, found.boundary);
    let mut namespaces_to_come = found.namespaces;

    let is_repository = matches!(request.input, CheckInput::Repository(_));
    namespaces_to_come.extend(targets::namespaces_to_come(&found.targets, &namespace, is_repository));
    let settings = &request.settings;
    let mut run = CheckRun {
        request: &request,
        namespaces_to_come,
        mode: if source.is_some() { Mode::Server } else { Mode::Files },
        source,
        version,
        namespace,
        is_repository,
        files: Vec::new(),
        workloads: Vec::new(),
        not_checked: found.findings,
        pretended: WhatIfSummary::default(),
        autoscaler: None,
    };
    found.targets.into_iter().try_for_each(|target| run.check(target, &schemas))?;

    let CheckRun { source, mut files, workloads, not_checked, pretended, autoscaler, mode, .. } = run;
    let coverage = found.coverage.map(|coverage| RepositoryCoverage {
        workloads_checked: validate::manifests(&files)
            .filter(|one| one.makes_pods() && (one.was_checked() || !one.unknown.is_empty()))
            .count(),
        command: targets::fetching_command(&request, &coverage),
        ..coverage
    });
    let summary = Summary {
        checks_only_changes: coverage
            .as_ref()
            .is_some_and(|coverage| coverage.targets_unchanged.is_some_and(|targets| targets > 0)),
        gate: &request.settings.gate,
        policy: &request.policy,
        baseline,
        is_repository,
        has_cluster: source.is_some(),
        stops_at_first_error: request.exit_on_error,
    };
    let (mut findings, known) = summary.conclude(&mut files, not_checked);
    // A schema may be missing only because the request for it failed.
    if findings
        .in_answer
        .iter()
        .all(|found| found.severity != Severity::Error || found.code == Code::NoSchema)
    {
        findings.failure = findings.failure.or_else(|| driver::outage(source.as_ref()?));
    }
    let failing = request.settings.gate.matches(&findings.in_answer);
    let conclusion = driver::conclude(source.as_ref(), findings, mode, settings);
    let without_cluster = || Origin {
        mode,
        context: None,
        snapshot: None,
        time: None,
        kubernetes_version: version.to_string(),
        command: || crate::cli::as_asked(&[]),
    };
    let report = Report {
        source: source.as_ref().map_or_else(without_cluster, |source| driver::origin(source, mode)),
        pretended: &pretended,
        autoscaler,
        conclusion: &conclusion,
        answer: Checked {
            failing: &failing,
            files: &files,
            workloads: &workloads,
            style: request.style,
            known,
            coverage: coverage.as_ref(),
        },
    };
    append_job_summary(&report, request.settings.view)?;
    driver::print(report, request.settings.view)?;
    // The process is about to end, and need not free them first.
    std::mem::forget(files);
    conclusion.into_outcome()
}

/// Appends the report as Markdown to the file that `SUMMARY_VARIABLE` names, if it names one.
fn append_job_summary(report: &Report<impl Answer>, view: View) -> Result<()> {
    let Some(path) = std::env::var_os(SUMMARY_VARIABLE).filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    let view = View { format: Format::Markdown, ..view };
    let opened = std::fs::File::options().create(true).append(true).open(&path);
    opened.and_then(|mut file| report.write(view, &mut file)).map_err(|error| {
        Error::new(
            format!("cannot add the report to {}: {error}", path.display()),
            format!("check {SUMMARY_VARIABLE}"),
        )
    })
}

impl CheckRun<'_> {
    fn check(&mut self, Target { mut files, deploy, not_checked }: Target, schemas: &Schemas) -> Result<()> {
        let Self { request, version, .. } = *self;
        let namespace = &deploy.namespace.clone().unwrap_or(self.namespace.clone());
        files.iter_mut().for_each(|file| file.default_namespace = namespace.clone());
        self.not_checked.extend(not_checked);
        if !self.is_repository {
            validate::require_objects(&mut files, &request.policy);
        }
        let api = self.source.as_ref().and_then(Source::api);
        let definitions = schemas.validate(&mut files, api, version, &mut self.not_checked)?;
        validate::conclude(&mut files, &request.policy, namespace, version);
        deploy.require_namespaces(&mut files, &definitions, version);
        deploy.set_aside(&mut files);

        let (basis, compares_with_stored) = match (&self.source, api) {
            (None, _) => (Basis::Files, false),
            (_, Some(api)) if !request.settings.reads_only => {
                let options = ApplyOptions {
                    namespace,
                    deploy: &deploy,
                    field_manager: request.field_manager.as_deref(),
                    version,
                };
                let (basis, unjudged) = server::ask(api, &mut files, &options);
                self.not_checked.extend(unjudged);
                (basis, false)
            }
            _ => (Basis::Cluster, true),
        };
        if basis == Basis::Cluster {
            self.mode = Mode::Cluster;
        }
        let awaited = validate::drop_missing_namespaces(&mut files, namespace, &self.namespaces_to_come);
        if api.is_some() {
            self.not_checked.extend(awaited);
        }

        let context = CheckContext {
            definitions: &definitions,
            deploy: &deploy,
            namespace,
            namespaces_to_come: &self.namespaces_to_come,
            version,
            replicas: request.replicas,
            basis,
            compares_with_stored,
            gate: &request.settings.gate,
        };
        let mut question = CheckQuestion::new(context, &mut files);
        let (answer, findings) = match &mut self.source {
            Some(source) => {
                let asked = driver::ask(source, &mut question, &self.request.settings)?;
                if !asked.answer.placement.workloads.is_empty() {
                    (self.pretended, self.autoscaler) =
                        (asked.pretended, AutoscalerState::of(&asked.cluster, []));
                }
                (asked.answer, asked.findings)
            }
            None => {
                let mut cluster = check::no_cluster(version);
                let answer = question.ask(&mut cluster, &DryRuns::default());
                let findings = question.findings(&cluster, &answer);
                (answer, findings)
            }
        };
        self.not_checked.extend(findings.entries);
        self.describe(&mut files, &answer.placement);
        self.files.extend(files);
        Ok(())
    }

    /// Searches for each workload's fixes, and makes them the help of its worst diagnostic.
    fn describe(&mut self, files: &mut [File], Placement { workloads, positions, .. }: &Placement) {
        let Settings { ref shell, view, .. } = self.request.settings;
        let locate = |target: &Ref, path: &str| {
            let (file, index) = *positions.get(target)?;
            Some(files[file].place_of(index, path))
        };
        let describe = |workload: &check::CheckedWorkload| match &workload.result {
            Some(outcome) => {
                let fixes = fixes::for_manifest(outcome);
                (
                    WorkloadReport {
                        outcome,
                        fixes: &fixes,
                        shell,
                        locate: &locate,
                        wide: view.format.is_wide(),
                    }
                    .describe(),
                    fixes,
                )
            }
            None => {
                ((WorkloadData::unplaced(workload.name.clone(), workload.replicas), None), Fixes::default())
            }
        };
        // One simulated workload is not worth starting the thread pool.
        let described: Vec<_> = match workloads.iter().filter(|workload| workload.result.is_some()).count() {
            0 | 1 => workloads.iter().map(describe).collect(),
            _ => spinner::during("Searching for fixes", || parallel::map(workloads.iter(), describe)),
        };
        let searches = workloads.iter().zip(&described).filter(|(_, (_, fixes))| fixes.is_cut_short);
        self.not_checked.extend(fixes::cut_short(
            searches.map(|(workload, (_, fixes))| (words::typed_name(&workload.name), fixes)),
        ));
        for (workload, ((data, help), _)) in workloads.iter().zip(described) {
            let (file, index) = workload.at;
            let mut diagnostics = files[file].manifests[index].diagnostics.iter_mut();
            if let Some(worst) = diagnostics.find(|diagnostic| Some(diagnostic.code) == workload.worst) {
                worst.help = help;
            }
            self.workloads.push(data);
        }
    }
}
