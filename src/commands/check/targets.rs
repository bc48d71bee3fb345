//! Turns the arguments into targets.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::{
    cli::{CheckInput, CheckRequest},
    error::Result,
    manifest::{Variables, validate},
    model::Text,
    source::{
        Boundary,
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
    pub version: &'a str,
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
    let restrictions = kustomize::Restrictions::of(deploy.deployer);
    let targets = match &request.input {
        CheckInput::Repository(root) => {
            return repo::read(
                root,
                &repo::Options { ignored: &request.ignored_files, deploy: &deploy, version },
            );
        }
        CheckInput::Release(upgrade) => vec![upgrade.target(is_live, namespace, version)?],
        CheckInput::Groups(groups) => {
            let targets = groups.iter().map(|(inputs, kustomizations)| {
                let built = kustomizations.iter().map(|folder| kustomize::of_folder(folder, restrictions));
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
    Ok(Repository {
        targets,
        definitions: Vec::new(),
        not_checked: Vec::new(),
        boundary: Boundary::default(),
    })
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
