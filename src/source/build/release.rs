//! Asks Helm what an upgrade would send. Helm reads its own release, so the plugin reads no Secret.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Deserialize;

use super::{
    Failure, Programs, Target,
    helm::{self, helm, is_chart, rendered, template},
    programs::Call,
};
use crate::{
    cluster::Version,
    error::{Error, Result},
    findings::{Code, Finding},
    manifest::{
        File,
        deploy::{Deploy, Method, Release},
        document_starts,
        trace::helm_template,
    },
    model::Text,
    simulation::Deployer,
    source::Boundary,
};

/// The flags of `helm upgrade` that `helm template` lacks, or that would have it contact a cluster.
const UPGRADE_ONLY: [&str; 7] = [
    "--install",
    "-i",
    "--reuse-values",
    "--reset-values",
    "--reset-then-reuse-values",
    "--cleanup-on-fail",
    "--dry-run",
];
/// Flags of `helm template` that change nothing here.
const NEEDLESS: [&str; 2] = ["--skip-tests", "--include-crds"];
/// What Helm says where its dry run cannot be had, though the upgrade may be sound.
const NO_VERDICT: [&str; 6] = [
    "requires 2 arguments",
    "unknown flag",
    "unknown shorthand",
    "is forbidden",
    "unreachable",
    "no matches for kind",
];

/// What `helm upgrade -o json` prints.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Revision {
    name: Text,
    version: u64,
    manifest: String,
    hooks: Vec<Hook>,
    /// Only from Helm 4.
    apply_method: Option<Text>,
}

#[derive(Deserialize)]
struct Hook {
    path: String,
    manifest: String,
}

/// The arguments of `helm upgrade`.
pub struct Upgrade(pub Vec<String>);

impl Upgrade {
    fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|word| word.strip_prefix(flag).is_some_and(|rest| matches!(rest, "" | "=true")))
    }

    fn words(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().map(String::as_str).filter(|word| !NEEDLESS.contains(word))
    }

    /// The release's name and the chart, as far as they come before any flag.
    fn operands(&self) -> Vec<&str> {
        self.words().take(2).take_while(|word| !word.starts_with('-')).collect()
    }

    fn value_files(&self) -> Vec<PathBuf> {
        let apart = self
            .words()
            .tuple_windows()
            .filter(|(flag, _)| matches!(*flag, "-f" | "--values"))
            .map(|(_, file)| file);
        apart
            .chain(self.words().filter_map(|word| word.strip_prefix("--values=")))
            .flat_map(|files| files.split(','))
            .map(PathBuf::from)
            .collect()
    }

    /// Without a cluster, but for this Kubernetes version unless the arguments name another.
    fn template(&self, version: Version) -> Result<String> {
        // `--history-max` and its value become one word, which the filter below drops.
        let arguments =
            self.words().coalesce(|a, b| if a == "--history-max" { Ok("--install") } else { Err((a, b)) });
        let arguments = arguments.filter(|word| {
            !word.starts_with("--history-max")
                && !UPGRADE_ONLY.contains(&word.split('=').next().unwrap_or(word))
        });
        let call = Call::of(helm::capabilities(version, []).into_iter().chain(arguments.map(String::from)));
        template(&Programs::default(), call).map_err(|failure| match failure {
            Failure::NotBuilt(lacking) => Error::new("could not run Helm", lacking.remedy),
            other => Error::new(
                format!("Helm could not render the chart: {}", self.shown(other)),
                "mend it, and run `helm template` to see the result",
            ),
        })
    }

    fn chart_folder(&self) -> Option<&Path> {
        self.operands().into_iter().map(Path::new).rfind(|folder| is_chart(folder))
    }

    /// Helm's error, without the values that the arguments give.
    fn shown(&self, failure: Failure) -> String {
        let Failure::Broken(said) = failure else { return "Helm is unreachable".into() };
        let apart = self.words().tuple_windows().map(|(flag, value)| format!("{flag}={value}"));
        let flags = apart.chain(self.words().map(String::from)).collect();
        let options = helm::Options { value_files: self.value_files(), flags, ..helm::Options::default() };
        let mut secrets = helm::secrets(&Boundary::default(), self.chart_folder(), &options);
        self.operands().into_iter().for_each(|operand| secrets.add_names(Path::new(operand)));
        said.shown(secrets)
    }

    fn dry_run(&self) -> Result<Revision, String> {
        let output = run(["upgrade"].into_iter().chain(self.words()).chain([
            "--install",
            "--dry-run=server",
            "--output=json",
        ]))
        .map_err(|failure| self.shown(failure))?;
        serde_json::from_str(output.lines().rfind(|line| line.starts_with('{')).unwrap_or_default())
            .map_err(|_| "its output is unreadable".into())
    }

    pub fn target(&self, is_live: bool, namespace: &str, version: Version) -> Result<Target> {
        let (dry_run, operands) = (is_live.then(|| self.dry_run()), self.operands());
        let revision = dry_run.as_ref().and_then(|answer| answer.as_ref().ok());
        let name = revision
            .map(|revision| revision.name.as_str())
            .or(operands.first().copied().filter(|_| operands.len() == 2));
        let deployed = name
            .filter(|_| is_live && revision.is_none_or(|revision| revision.version > 1))
            .map(|name| run(["get", "manifest", "--", name]));
        let is_upgrade = match (revision, &deployed) {
            (Some(revision), _) => Some(revision.version > 1),
            (_, Some(Ok(_))) => Some(true),
            (_, Some(Err(Failure::Broken(said)))) if said.mentions("not found") => Some(false),
            _ => None,
        };
        let text = match revision {
            Some(revision) => {
                let hooks = revision
                    .hooks
                    .iter()
                    .map(|hook| format!("\n---\n# Source: {}\n{}", hook.path, hook.manifest));
                let definitions = (revision.version == 1).then(|| self.template(version).ok()).flatten();
                definitions.iter().flat_map(|text| documents(text).filter(|one| is_from_crds(one))).join("")
                    + &revision.manifest
                    + &hooks.collect::<String>()
            }
            None => self.template(version)?,
        };
        // An upgrade leaves `crds/` alone.
        let keeps_crds = is_upgrade != Some(true) && !self.has("--skip-crds");
        let text: String = documents(&text).filter(|one| keeps_crds || !is_from_crds(one)).collect();
        let mut files = vec![rendered(
            operands.last().unwrap_or(&"chart").to_string(),
            &text,
            self.chart_folder(),
            &self.value_files(),
            &Boundary::default(),
        )];

        let deployed = File::read(String::new(), deployed.and_then(Result::ok).unwrap_or_default()).manifests;
        let deployed = deployed
            .iter()
            .filter(|one| one.kind() != "Secret")
            .map(|one| (one.identity(namespace), one.root.to_json()));
        let deploy = Deploy {
            method: self.method(revision, is_live),
            creates_namespace: self.has("--create-namespace"),
            release: name.map(|name| Release { name: name.into(), deployed: deployed.collect() }),
            ..Deploy::by(Deployer::Helm { is_upgrade })
        };
        let refusal = dry_run.and_then(Result::err);
        let (gap, error) = refusal
            .into_iter()
            .partition::<Vec<_>, _>(|said| NO_VERDICT.iter().any(|words| said.contains(words)));
        files.extend(error.into_iter().map(refused_upgrade));
        let not_checked = gap.iter().map(|said| {
            Finding::not_checked(
                Code::DryRun,
                format!(
                    "the release's values, lookups and ownership, since Helm's own dry run failed: {said}"
                ),
            )
        });
        Ok(Target { not_checked: not_checked.collect(), ..Target::new(files, deploy) })
    }

    /// Helm 4 applies server-side, except to a release that Helm 3 made.
    fn method(&self, revision: Option<&Revision>, is_live: bool) -> Method {
        let is_helm_3 = is_live && run(["version", "--short"]).is_ok_and(|version| version.starts_with("v3"));
        let is_server_side = match revision.and_then(|revision| revision.apply_method.as_ref()) {
            Some(method) => method == "ssa",
            None => is_live && !is_helm_3 && !self.0.iter().any(|word| word == "--server-side=false"),
        };
        if is_server_side {
            Method::ServerSide { forces: self.has("--force-conflicts") }
        } else {
            Method::FromRelease { is_strict: !is_helm_3 }
        }
    }
}

/// A stand-in for a file, with the reason for which Helm's dry run refused the upgrade.
fn refused_upgrade(said: String) -> File {
    let help = if said.contains("ownership") {
        "rename the object, or adopt it with --take-ownership"
    } else {
        "`helm upgrade --dry-run=server` says the same"
    };
    File::failed("helm upgrade".into(), Code::HelmRefused, said, help)
}

fn run<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Result<String, Failure> {
    helm(&Programs::default(), Call::of(arguments))
}

fn documents(text: &str) -> impl Iterator<Item = &str> {
    document_starts(text).into_iter().tuple_windows().map(|(start, end)| &text[start..end])
}

fn is_from_crds(document: &str) -> bool {
    helm_template(document).is_some_and(|path| !path.contains("/templates/"))
}
