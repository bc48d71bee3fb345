//! Turns the arguments into targets, and says what they leave unchecked.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::{
    cli::{CheckInput, CheckRequest},
    error::Result,
    findings::{Code, Finding},
    manifest::{File, Severity, Variables, deploy::Unknown, validate},
    model::Text,
    source::{
        Boundary,
        build::{Target, kustomize},
        read_manifests,
        repo::{self, Repository},
        variables,
    },
    words::{count, truncated_list},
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

/// One entry for all the variables without a value, and one for all that is encrypted.
pub(super) fn unknown_values(files: &[File]) -> Vec<Finding> {
    let unknown = || {
        validate::manifests(files)
            .filter(|manifest| !manifest.diagnostics.iter().any(|found| found.code == Code::SopsEncrypted))
    };
    let objects = |is_it: fn(&Unknown) -> bool| {
        let own = unknown().filter(|manifest| manifest.unknown.iter().any(|(_, why)| is_it(why)));
        truncated_list(
            own.map(|manifest| format!("{}/{}", manifest.kind().to_lowercase(), manifest.name())).unique(),
            3,
        )
    };
    let names = unknown()
        .flat_map(|manifest| &manifest.unknown)
        .filter_map(|(_, why)| if let Unknown::Variable(name) = why { Some(name) } else { None });
    let (names, encrypted) =
        (truncated_list(names.unique().sorted(), 6), objects(|why| *why == Unknown::Encrypted));
    let variables = (!names.is_empty()).then(|| {
        let objects = objects(|why| *why != Unknown::Encrypted);
        Finding::not_checked(Code::NoValue, format!("{objects}, which got the offline checks only, and not where they use {names}; give values with --substitute"))
    });
    let encrypted = (!encrypted.is_empty()).then(|| {
        Finding::not_checked(Code::SopsEncrypted, format!("what SOPS has encrypted in {encrypted}"))
    });
    variables.into_iter().chain(encrypted).collect()
}

/// A repository's operators mostly come from remote charts, and their definitions with them.
pub(super) fn fold_missing_schemas(files: &mut [File]) -> Option<Finding> {
    let manifests = files.iter_mut().flat_map(|file| &mut file.manifests);
    let kinds = manifests.filter_map(|manifest| {
        let notes = manifest
            .diagnostics
            .extract_if(.., |found| found.code == Code::NoSchema && found.severity == Severity::Note);
        (notes.count() > 0).then(|| manifest.kind().to_owned())
    });
    let kinds = kinds.collect_vec();
    let message = format!(
        "{} without a schema ({}): give their CRDs with --crd or --schema-location",
        count(kinds.len(), "object"),
        truncated_list(kinds.iter().unique(), 4)
    );
    (!kinds.is_empty()).then(|| Finding::not_checked(Code::NoSchema, message))
}
