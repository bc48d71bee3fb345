//! Turns the arguments into targets.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::{
    cli::{CheckInput, CheckRequest},
    cluster::Version,
    error::Result,
    findings::RepositoryCoverage,
    manifest::{Variables, validate},
    model::Text,
    sorting::Ordered,
    source::{
        build::{Target, kustomize},
        read_manifests,
        repo::{self, Repository},
        variables,
    },
};

/// What Helm needs to know of the cluster that it renders for.
pub(super) struct Surroundings<'a> {
    pub is_live: bool,
    pub namespace: &'a str,
    pub version: Version,
}

pub(super) fn read(request: &CheckRequest, surroundings: &Surroundings) -> Result<Repository> {
    let mut deploy = request.deploy.clone();
    let from_files: Vec<_> =
        request.substitute_from.iter().map(|path| variables::read(path)).flatten_ok().try_collect()?;
    if !from_files.is_empty() {
        let given = deploy.variables.take().unwrap_or_default().0;
        deploy.variables = Some(Variables(from_files.into_iter().chain(given).collect()));
    }
    let Surroundings { is_live, namespace, version } = *surroundings;
    let rules = kustomize::Rules::of(deploy.deployer);
    let targets = match &request.input {
        CheckInput::Repository(repository) => {
            return repo::read(
                repository,
                &repo::Options { ignored: &request.ignored_files, deploy: &deploy, version },
            );
        }
        CheckInput::Release(upgrade) => vec![upgrade.target(is_live, namespace, version)?],
        CheckInput::Groups(groups) => {
            let targets = groups.iter().map(|(inputs, kustomizations)| {
                let built = kustomizations.iter().map(|folder| kustomize::of_folder(folder, rules));
                let files = read_manifests(inputs, &request.ignored_files)
                    .into_iter()
                    .map(Ok)
                    .chain(built)
                    .collect::<Result<_>>()?;
                Ok(Target::new(files, deploy.clone()))
            });
            targets.collect::<Result<_>>()?
        }
    };
    Ok(Repository { targets, ..Repository::default() })
}

/// The namespaces that a deployer makes, or one target makes for the others.
pub(super) fn namespaces_to_come(targets: &[Target], default: &Text, in_repository: bool) -> BTreeSet<Text> {
    let created = targets
        .iter()
        .filter(|target| target.deploy.creates_namespace)
        .map(|target| target.deploy.namespace.as_ref().unwrap_or(default).clone());
    let manifests =
        targets.iter().filter(|_| in_repository).flat_map(|target| validate::manifests(&target.files));
    created
        .chain(
            manifests
                .filter(|manifest| manifest.kind() == "Namespace")
                .map(|manifest| manifest.name().into()),
        )
        .collect()
}

/// The same question, with leave to fetch all that was not built for want of a host.
pub(super) fn fetching_command(request: &CheckRequest, coverage: &RepositoryCoverage) -> Option<String> {
    let CheckInput::Repository(repository) = &request.input else { return None };
    let lacking = coverage.not_built.iter().flat_map(|target| target.hosts.iter().cloned()).collect_vec();
    lacking.first()?;
    let mut hosts = repository.fetch_from.iter().map(ToString::to_string).chain(lacking).ordered().dedup();
    crate::cli::as_asked(&["--fetch-from".into(), hosts.join(",")])
}
