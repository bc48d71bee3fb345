//! The arguments of `check-manifest`.

use std::{ffi::OsString, io::IsTerminal, path::PathBuf};

use clap::{Args, ValueEnum};
use regex::Regex;

use super::{CommonFlags, Settings};
use crate::{
    error::{Error, Result},
    manifest::{
        Policy, Variables,
        deploy::{Deploy, Method},
    },
    model::Text,
    report::{CheckStyle, Mode, Shell},
    simulation::Deployer,
    source::{
        Location, ManifestInput, SourceOptions,
        build::{fetch::AllowedHost, release::Upgrade},
        repo, variables,
    },
};

pub const EXAMPLES: &str = "\
Examples:
  kubectl placement check-manifest app.yaml                  Against the current cluster
  kubectl placement check-manifest --offline deploy/         The files alone
  helm template . | kubectl placement check-manifest -
  kubectl placement check-manifest -k overlays/prod --require server -o github
  kubectl placement check-manifest --offline --repo .        All that Flux or Argo CD deploys

kubeconform's flags work too, in their single-dash spelling, and imply --offline.";

const SCHEMAS: &str = "Schemas";
const APPLY: &str = "How it is deployed";

/// kubeconform's flags. Left alone, clap would read them as `-s trict` or `-o utput`.
pub(super) const SINGLE_DASH: [&str; 14] = [
    "cache",
    "debug",
    "exit-on-error",
    "ignore-filename-pattern",
    "ignore-missing-schemas",
    "insecure-skip-tls-verify",
    "kubernetes-version",
    "output",
    "reject",
    "schema-location",
    "skip",
    "strict",
    "summary",
    "verbose",
];

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum Require {
    Cluster,
    Server,
}

impl Require {
    pub(super) fn mode(given: Option<Self>) -> Mode {
        match given {
            None => Mode::Files,
            Some(Self::Cluster) => Mode::Cluster,
            Some(Self::Server) => Mode::Server,
        }
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Tool {
    Kubectl,
    Helm,
    Flux,
    Argocd,
}

#[derive(Debug, Args)]
pub struct CheckArguments {
    /// Files, folders, or - for standard input
    #[arg(value_name = "FILE | DIR | -")]
    paths: Vec<PathBuf>,
    /// The same, as kubectl spells it
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Check what `kubectl kustomize DIR` prints
    #[arg(short, long, value_name = "DIR")]
    kustomize: Vec<PathBuf>,
    /// Find what this repository deploys, build each target, and check each alone
    #[arg(long, value_name = "DIR", conflicts_with_all = ["paths", "filename", "kustomize"])]
    repo: Option<PathBuf>,
    /// Let --repo fetch charts and bases from this host, into --cache; may be repeated
    #[arg(long, value_name = "HOST", requires = "repo", value_delimiter = ',')]
    fetch_from: Vec<AllowedHost>,
    /// Check only the targets of --repo that a change since this git revision can reach
    #[arg(long, value_name = "REF", requires = "repo")]
    changed_since: Option<String>,
    /// Accepted because kubectl has it; folders are always read whole
    #[arg(short = 'R', long, hide = true)]
    recursive: bool,
    /// Contact no cluster
    #[arg(long)]
    offline: bool,
    /// Exit 2 unless a cluster was read, or its server answered dry runs
    #[arg(long, value_name = "MODE")]
    require: Option<Require>,
    /// Check each argument alone, instead of applying all together
    #[arg(long)]
    separately: bool,
    /// Ask what would happen with this many replicas of each workload
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=150_000))]
    replicas: Option<u32>,
    /// Let an input with no object pass
    #[arg(long)]
    allow_empty: bool,
    /// Leave out files whose path matches; may be repeated
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    ignore_filename_pattern: Vec<Regex>,
    /// Leave out these kinds, as KIND or APIVERSION/KIND
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    skip: Vec<String>,
    /// Fail on these kinds
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    reject: Vec<String>,
    /// Stop at the first object with an error
    #[arg(long)]
    exit_on_error: bool,
    /// Also list the objects that pass
    #[arg(long)]
    verbose: bool,
    /// Take CRDs from this file or folder, without checking them; may be repeated
    #[arg(long, help_heading = SCHEMAS, value_name = "FILE | DIR")]
    crd: Vec<PathBuf>,
    /// Look for other kinds' JSON schemas at this path or URL, a template as in kubeconform; may be repeated
    #[arg(long, help_heading = SCHEMAS, value_name = "LOCATION")]
    schema_location: Vec<String>,
    /// Keep downloaded schemas, charts and bases in this folder
    #[arg(long, help_heading = SCHEMAS, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// Skip a kind that has no schema, instead of failing
    #[arg(long, help_heading = SCHEMAS)]
    ignore_missing_schemas: bool,
    /// Whose way of applying to predict [default: kubectl, or under --repo the tool that points at the folder]
    #[arg(long, help_heading = APPLY, value_name = "TOOL")]
    deployer: Option<Tool>,
    /// A value for Flux's ${NAME}; may be repeated
    #[arg(long, help_heading = APPLY, value_name = "NAME=VALUE", value_parser = variables::assignment)]
    substitute: Vec<(Text, Text)>,
    /// The same from a ConfigMap, or a file of such lines; may be repeated
    #[arg(long, help_heading = APPLY, value_name = "FILE")]
    substitute_from: Vec<PathBuf>,
    /// Match `kubectl apply --server-side`
    #[arg(long, help_heading = APPLY)]
    server_side: bool,
    /// Take over the fields that another manager owns, as kubectl's flag does
    #[arg(long, requires = "server_side", help_heading = APPLY)]
    force_conflicts: bool,
    /// The field manager that you deploy with
    #[arg(long, help_heading = APPLY, value_name = "NAME")]
    field_manager: Option<String>,
    /// One argument of `helm upgrade`, from the Helm plugin.
    #[arg(long, hide = true, conflicts_with_all = ["paths", "filename", "kustomize", "repo"])]
    helm_argument: Vec<String>,
    #[arg(long, hide = true)]
    summary: bool,
    #[arg(long, hide = true)]
    strict: bool,
    #[arg(long, hide = true)]
    debug: bool,
    /// Added by `respell`.
    #[arg(long, hide = true)]
    as_kubeconform: bool,
}

pub enum CheckInput {
    /// Files, and folders for kustomize. Each group is checked by itself.
    Groups(Vec<(Vec<ManifestInput>, Vec<PathBuf>)>),
    Repository(repo::Request),
    Release(Upgrade),
}

pub struct CheckRequest {
    pub input: CheckInput,
    pub deploy: Deploy,
    pub substitute_from: Vec<PathBuf>,
    pub baseline: Option<PathBuf>,
    pub ignored_files: Vec<Regex>,
    pub crds: Vec<ManifestInput>,
    pub schemas: SchemaOptions,
    pub policy: Policy,
    pub exit_on_error: bool,
    pub source: SourceOptions,
    pub offline: bool,
    pub field_manager: Option<String>,
    pub replicas: Option<usize>,
    pub style: CheckStyle,
    pub settings: Settings,
}

pub struct SchemaOptions {
    pub locations: Vec<String>,
    pub cache: Option<PathBuf>,
    pub insecure: bool,
    /// Only chooses between a location's strict and lax files.
    pub strict: bool,
}

/// Gives kubeconform's flags their second dash. `words` are those after the subcommand.
pub fn respell(words: &mut Vec<OsString>) {
    let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
    let mut found = false;
    let respelt = words.drain(..end).filter_map(|word| {
        let Some(flag) = word.to_str().and_then(|word| word.strip_prefix('-')) else { return Some(word) };
        let (name, value) = flag.split_once('=').unwrap_or((flag, ""));
        if !SINGLE_DASH.contains(&name) {
            return Some(word);
        }
        found = true;
        match value {
            "false" => None,
            "true" => Some(format!("--{name}").into()),
            _ => Some(format!("--{flag}").into()),
        }
    });
    let respelt: Vec<_> = respelt.collect();
    words.splice(..0, found.then(|| "--as-kubeconform".into()).into_iter().chain(respelt));
}

pub(super) fn manifest_input(path: PathBuf) -> ManifestInput {
    if path == *"-" { ManifestInput::Stdin } else { ManifestInput::Path(path) }
}

impl CheckArguments {
    fn deploy(&self) -> Result<Deploy> {
        let deployer = match self.deployer {
            None | Some(Tool::Kubectl) => Deployer::Kubectl,
            Some(Tool::Helm) => Deployer::Helm { is_upgrade: None },
            Some(Tool::Flux) => Deployer::Flux,
            Some(Tool::Argocd) => Deployer::ArgoCd,
        };
        let mut deploy = Deploy::by(deployer);
        if self.server_side {
            let always_forces = matches!(deployer, Deployer::Flux | Deployer::ArgoCd);
            deploy.method = Method::ServerSide { forces: self.force_conflicts || always_forces };
        }
        let has_values = !self.substitute.is_empty() || !self.substitute_from.is_empty();
        if has_values && deployer != Deployer::Flux && self.repo.is_none() {
            return Err(Error::new("only Flux substitutes variables", "add --deployer flux"));
        }
        deploy.variables = (has_values || deployer == Deployer::Flux)
            .then(|| Variables(self.substitute.iter().cloned().collect()));
        Ok(deploy)
    }

    pub(super) fn check(
        self,
        common: CommonFlags,
        mut source: SourceOptions,
        shell: Shell,
        insecure: bool,
    ) -> Result<CheckRequest> {
        let deploy = self.deploy()?;
        // Where there is a cluster, the flag is about its API server.
        let insecure = insecure && (self.offline || self.as_kubeconform);
        let mut inputs: Vec<_> = self.paths.into_iter().chain(self.filename).map(manifest_input).collect();
        if inputs.is_empty()
            && self.kustomize.is_empty()
            && self.repo.is_none()
            && self.helm_argument.is_empty()
        {
            if !self.as_kubeconform || std::io::stdin().is_terminal() {
                return Err(Error::new(
                    "there is nothing to check",
                    "name a file or folder, or - for standard input",
                ));
            }
            inputs.push(ManifestInput::Stdin);
        }
        let crds: Vec<_> = self.crd.into_iter().map(manifest_input).collect();
        let from_stdin =
            inputs.iter().chain(&crds).filter(|input| matches!(input, ManifestInput::Stdin)).count();
        if from_stdin + common.snapshot.iter().filter(|file| *file == "-").count() > 1 {
            return Err(Error::new("standard input can be read only once", "give - once"));
        }
        if self.as_kubeconform {
            // To kubeconform, -n is a number of workers.
            source.namespace.take_if(|namespace| namespace.parse::<u32>().is_ok());
        }
        if let Location::Live(connection) = &mut source.location
            && !self.helm_argument.is_empty()
        {
            let helm_token = std::env::var("HELM_KUBETOKEN").ok().filter(|token| !token.is_empty());
            connection.token = connection.token.take().or(helm_token.map(Into::into));
        }
        let ignore_missing_schemas = self.ignore_missing_schemas || self.repo.is_some();
        let input = match self.repo {
            Some(root) => CheckInput::Repository(repo::Request {
                root,
                fetch_from: self.fetch_from,
                changed_since: self.changed_since,
                cache: self.cache.clone(),
            }),
            None if !self.helm_argument.is_empty() => CheckInput::Release(Upgrade(self.helm_argument)),
            None if self.separately => {
                let built = self.kustomize.into_iter().map(|folder| (Vec::new(), vec![folder]));
                CheckInput::Groups(
                    inputs.into_iter().map(|input| (vec![input], Vec::new())).chain(built).collect(),
                )
            }
            None => CheckInput::Groups(vec![(inputs, self.kustomize)]),
        };
        Ok(CheckRequest {
            input,
            deploy,
            substitute_from: self.substitute_from,
            baseline: common.baseline.clone(),
            ignored_files: self.ignore_filename_pattern,
            crds,
            schemas: SchemaOptions {
                locations: self.schema_location,
                cache: self.cache,
                insecure,
                strict: self.strict || !self.as_kubeconform,
            },
            policy: Policy {
                skip: self.skip,
                reject: self.reject,
                ignore_missing_schemas,
                refuses_repeated_keys: self.strict,
                allow_empty: self.allow_empty,
            },
            exit_on_error: self.exit_on_error,
            offline: (self.offline || self.as_kubeconform) && matches!(source.location, Location::Live(_)),
            source: SourceOptions { digests: true, ..source },
            field_manager: self.field_manager,
            replicas: self.replicas.map(|replicas| replicas as usize),
            style: CheckStyle {
                summary: self.summary,
                verbose: self.verbose,
                kubeconform: self.as_kubeconform,
            },
            settings: Settings { require: Require::mode(self.require), ..common.settings(shell)? },
        })
    }
}
