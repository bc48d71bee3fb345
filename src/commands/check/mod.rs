//! `check-manifest`: the files alone first, then with all that a cluster and its server can add.

mod admission;
mod objects;
mod placement;
mod policies;
mod server;
mod targets;
mod verdict;
mod webhooks;

use itertools::Itertools;
use placement::Placement;
use server::ApplyOptions;
use targets::Surroundings;

use super::{Outcome, dry_run::Asked, fetch, origin, print, require, require_answers};
use crate::{
    cli::{CheckInput, CheckRequest, SchemaOptions},
    cluster::{Cluster, Version},
    error::{Error, Result},
    findings::{Code, Finding},
    manifest::{File, Severity, advice, custom::Definitions, deploy::Deploy, validate},
    model::{Kind, Text},
    report::{Checked, Mode, Origin, Report, not_checked},
    source::{Boundary, SchemaLocations, Source, baseline, build::Target, modeline, read_manifests},
};

pub fn run(request: CheckRequest) -> Result<Outcome> {
    let baseline = request.baseline.as_deref().map(baseline::of_check).transpose()?;
    let crds = read_crds(&request)?;
    let SchemaOptions { locations, cache, insecure, strict } = &request.schemas;
    SchemaLocations::require_folders(locations)?;
    let named = request.source.version.filter(|version| *version != Version::NEWEST);
    let locations = SchemaLocations::new(locations, cache.clone(), *insecure, named, *strict)?;
    let mut source = if request.offline { None } else { Source::open_if_configured(&request.source)? };
    let version = source.as_ref().map(Source::version).or(request.source.version).unwrap_or(Version::NEWEST);
    let namespace =
        source.as_ref().map(|source| source.namespace().clone()).or(request.source.namespace.clone());
    let namespace = namespace.unwrap_or("default".into());
    let is_live = source.as_ref().and_then(Source::api).is_some();
    let found = targets::read(
        &request,
        &Surroundings { is_live, namespace: &namespace, version: &version.to_string() },
    )?;
    let in_repository = matches!(request.input, CheckInput::Repository(_));
    let namespaces_to_come = targets::namespaces_to_come(&found.targets, &namespace, in_repository);

    let (mut files, mut placement) = (Vec::new(), Placement::default());
    let mut asked = Asked { answered: true, not_checked: found.not_checked };
    for Target { files: mut input, deploy, not_checked } in found.targets {
        let namespace = deploy.namespace.clone().unwrap_or(namespace.clone());
        input.iter_mut().for_each(|file| file.default_namespace = namespace.clone());
        let job = Job {
            request: &request,
            crds: &crds,
            in_repository: &found.definitions,
            locations: &locations,
            boundary: &found.boundary,
            version,
            namespace,
            deploy,
        };
        asked.not_checked.extend(not_checked);
        if !in_repository {
            validate::require_objects(&mut input, &request.policy);
        }
        let definitions = job.check(&mut input, source.as_mut(), &mut asked)?;
        let await_namespaces = |input: &mut [File]| {
            validate::drop_missing_namespaces(input, &job.namespace, &namespaces_to_come)
        };
        asked.not_checked.extend(await_namespaces(&mut input).filter(|_| is_live));
        let documents =
            job.judge_by_policies(&mut input, &definitions, source.as_mut(), &mut asked.not_checked)?;
        if let Some(source) = source.as_mut() {
            asked.not_checked.extend(job.find_dead_webhooks(&mut input, &definitions, source)?);
        }
        let is_ignored = |code| code != Code::Unreadable && request.gate.ignores(code);
        validate::drop_ignored(&mut input, is_ignored);
        asked.not_checked.extend(job.admit_objects(
            &mut input,
            &definitions,
            source.as_mut(),
            asked.answered,
        )?);
        validate::drop_ignored(&mut input, is_ignored);
        asked.not_checked.extend(job.read_for_advice(&input, source.as_mut())?);
        let cluster = job.place(&mut input, source.as_mut(), documents, &mut placement)?;
        advice::advise(&mut input, job.setting(cluster.as_ref()));
        await_namespaces(&mut input);
        files.extend(input);
    }
    if in_repository {
        validate::require_objects(&mut files, &request.policy);
        asked.not_checked.extend(targets::fold_missing_schemas(&mut files));
    }
    asked.not_checked.extend(targets::unknown_values(&files));
    files.iter_mut().for_each(File::trace);
    let unreadable = files
        .iter()
        .flat_map(|file| &file.diagnostics)
        .filter(|found| found.code == Code::Unreadable)
        .count();
    validate::drop_ignored(&mut files, |code| request.gate.ignores(code));
    let known =
        baseline.map(|baseline| baseline.drop_known(&mut files, source.is_some())).unwrap_or_default();
    if request.exit_on_error {
        validate::stop_at_first_error(&mut files);
    }

    let mut findings = [asked.not_checked, placement.not_checked, known.not_checked].concat();
    for file in &mut files {
        let of_manifests = file.manifests.iter_mut().map(|manifest| &mut manifest.diagnostics);
        for diagnostics in of_manifests.chain([&mut file.diagnostics]) {
            let gaps = diagnostics.extract_if(.., |found| found.severity == Severity::NotChecked);
            findings.extend(
                gaps.map(|gap| Finding::not_checked(gap.code, format!("in {}, {}", file.name, gap.message))),
            );
        }
    }
    let diagnostics = || files.iter().flat_map(File::all_diagnostics).map(|found| &found.finding);
    let failing = request.gate.matches(diagnostics());

    let alone = || Origin {
        mode: Mode::Files,
        context: None,
        snapshot: None,
        time: None,
        kubernetes_version: version.to_string(),
    };
    let mut report = Report {
        source: source.as_ref().map_or_else(alone, |source| origin(source, asked.answered)),
        pretended: placement.pretended,
        autoscaler: placement.autoscaler,
        findings: findings.into_iter().unique().collect(),
        failed_on: failing.clone(),
        answer: Checked {
            failing: &failing,
            files: &files,
            workloads: &placement.workloads,
            style: request.style,
            known: known.count,
        },
    };
    print(&mut report, source.as_ref(), &request.gate, request.view)?;

    if unreadable > 0 {
        return Err(Error::new(
            "not every file could be read",
            "see the report; the other files were checked",
        ));
    }
    let errors = || diagnostics().filter(|found| found.severity == Severity::Error);
    // A schema may be missing only because the request for it failed.
    let has_mistake = errors().any(|found| found.code != Code::NoSchema);
    source.iter().try_for_each(|source| require_answers(source, has_mistake))?;
    require(request.require, report.source.mode)?;
    let blocks = !failing.is_empty() || errors().next().is_some();
    let is_blind = placement.is_blind
        && report.findings.iter().any(|found| matches!(found.code, Code::Forbidden | Code::NotRead));
    let outcome = Outcome::of(blocks, is_blind, &report.findings, &report.failed_on);
    // The process is about to end, and freeing every tree takes a good part of a large run.
    std::mem::forget(files);
    outcome
}

fn read_crds(request: &CheckRequest) -> Result<Vec<File>> {
    let files = read_manifests(&request.crds, &[]);
    let mut problems = files.iter().flat_map(|file| file.diagnostics.iter().map(move |found| (file, found)));
    match problems.find(|(_, found)| found.severity == Severity::Error) {
        Some((file, found)) => Err(Error::new(
            format!("--crd {}: {}", file.name, found.message),
            "give YAML or JSON files of CustomResourceDefinitions",
        )),
        None => Ok(files),
    }
}

struct Job<'a> {
    request: &'a CheckRequest,
    crds: &'a [File],
    /// The definitions from anywhere in the repository.
    in_repository: &'a [serde_json::Value],
    locations: &'a SchemaLocations,
    boundary: &'a Boundary,
    deploy: Deploy,
    version: Version,
    /// For objects that name none.
    namespace: Text,
}

impl Job<'_> {
    fn setting<'a>(&'a self, cluster: Option<&'a Cluster>) -> advice::Setting<'a> {
        advice::Setting {
            cluster,
            namespace: &self.namespace,
            replicas: self.request.replicas,
            version: self.version,
        }
    }

    fn read_for_advice(&self, files: &[File], source: Option<&mut Source>) -> Result<Vec<Finding>> {
        let Some(source) = source else { return Ok(Vec::new()) };
        let needs = advice::needs(files, self.setting(None)).into_iter();
        let needs = needs.map(|(kind, home)| (kind, kind.is_namespaced().then_some(home))).collect_vec();
        fetch(source, needs.clone())?;
        let (config_maps, others): (Vec<_>, Vec<_>) =
            needs.into_iter().partition(|(kind, _)| *kind == Kind::ConfigMap);
        // Advice is no verdict, so only a refusal is worth a remark. But nothing else looks for a ConfigMap.
        let withheld =
            not_checked::unread(source.coverage(), others).into_iter().filter(Finding::was_withheld);
        Ok(withheld.chain(not_checked::unread(source.coverage(), config_maps)).collect())
    }

    /// Checks files that are applied together.
    fn check(
        &self,
        files: &mut [File],
        source: Option<&mut Source>,
        asked: &mut Asked,
    ) -> Result<Definitions> {
        let Self { request, version, .. } = *self;
        let mut definitions = Definitions::default();
        let is_used = |crd: &&serde_json::Value| {
            validate::manifests(files).any(|one| crd["spec"]["names"]["kind"] == one.kind())
        };
        self.in_repository.iter().filter(is_used).for_each(|crd| definitions.add_crd(crd));
        validate::add_definitions(self.crds, &mut definitions);
        validate::add_definitions(files, &mut definitions);
        let unknown = validate::validate(files, &definitions, &request.policy, version, false);
        if !unknown.is_empty() {
            if let Some(api) = source.as_deref().and_then(Source::api) {
                server::fetch_definitions(api, &unknown, &mut definitions);
            }
            for (api_version, kind) in &unknown {
                if !definitions.knows(api_version, kind)
                    && let Some(schema) = self.locations.find(api_version, kind)?.or_else(|| {
                        modeline::schema(files, api_version, kind, self.boundary, &mut asked.not_checked)
                    })
                {
                    definitions.add_json_schema(api_version, kind, schema);
                }
            }
            validate::validate(files, &definitions, &request.policy, version, true);
        }
        validate::conclude(files, &request.policy, &self.namespace);
        self.deploy.set_aside(files);
        let namespace = self.namespace.as_str();
        let field_manager = request.field_manager.as_deref();
        let options = ApplyOptions { namespace, deploy: &self.deploy, field_manager };
        let own = match source {
            None => Asked::default(),
            Some(source) => match source.api().filter(|_| !request.reads_only) {
                Some(api) => server::ask(api, files, &options),
                None => server::compare(source, files, namespace)?,
            },
        };
        asked.answered &= own.answered;
        asked.not_checked.extend(own.not_checked);
        Ok(definitions)
    }
}
