//! Finds what a repository deploys, and builds each target.
//!
//! A *pointer* is an object of Flux or Argo CD that points at something to build: a Kustomization, a HelmRelease, an
//! Application or an ApplicationSet. Its *recipes* say how that is built. `roots` finds where to start, and `search`
//! builds each recipe and follows the pointers in what it makes.

mod argo_cd;
mod catalog;
mod changes;
mod flux;
mod kustomizations;
mod pointer;
mod recipe;
mod roots;
mod search;
mod tree;
mod unclaimed;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use changes::Changes;
use itertools::Itertools;
use regex::Regex;
use search::Search;
use serde_json::Value as Json;
use tree::Tree;

use super::{
    Boundary,
    build::{
        Programs, Target,
        fetch::{AllowedHost, Fetcher},
        helm,
    },
};
use crate::{
    cluster::Version,
    error::{Error, Result},
    findings::{Code, Finding, NotBuilt, RepositoryCoverage},
    manifest::{deploy::Deploy, validate},
    model::Text,
    sorting::Ordered,
    words::{count, truncated_list},
};

/// What the user asks of `--repo`.
pub struct Request {
    pub root: PathBuf,
    pub fetch_from: Vec<AllowedHost>,
    pub changed_since: Option<String>,
    pub cache: Option<PathBuf>,
}

#[derive(Default)]
pub struct Repository {
    pub targets: Vec<Target>,
    /// The CustomResourceDefinitions from anywhere in it.
    pub definitions: Vec<Json>,
    /// The namespaces that any of its targets creates.
    pub namespaces: BTreeSet<Text>,
    pub findings: Vec<Finding>,
    pub coverage: Option<RepositoryCoverage>,
    pub boundary: Boundary,
}

pub struct Options<'a> {
    pub ignored: &'a [Regex],
    /// For targets that no object points at, and the variables that the user gave.
    pub deploy: &'a Deploy,
    pub version: Version,
}

pub fn read(request: &Request, options: &Options) -> Result<Repository> {
    let root: &Path = &request.root;
    let boundary = Boundary::around(root).ok().filter(|_| root.is_dir()).ok_or_else(|| {
        Error::new(format!("--repo {} is not a folder", root.display()), "name the top of the checkout")
    })?;
    let fetcher = Fetcher::open(&request.fetch_from, request.cache.as_deref())?;
    let tree = &Tree::read(root, boundary.clone().with_fetched(fetcher.folder()), options.ignored);
    let capabilities = helm::capabilities(
        options.version,
        tree.custom_kinds().iter().map(|(api_version, kind)| (&**api_version, &**kind)),
    );
    let programs = &Programs::within(tree.boundary.clone(), fetcher, capabilities);
    let changes = request
        .changed_since
        .as_deref()
        .map(|revision| Changes::since(revision, tree, programs))
        .transpose()?;

    let mut search = Search::new(
        tree,
        programs,
        options.deploy,
        changes.as_ref().filter(|changes| !changes.reach_everything),
    );
    let kustomizations = kustomizations::Kustomizations::of(tree);
    let dormant = roots::follow(&mut search, &kustomizations);
    if search.needs_guessing() {
        unclaimed::build(&mut search, &kustomizations, &dormant);
    }
    flux::warn_of_missing_dependencies(&mut search);

    let is_changed = |path: &&PathBuf| search.changes.is_none_or(|changes| changes.touch(path));
    let not_deployed =
        search.unused_files().filter(is_changed).map(|path| path.display().to_string()).collect_vec();
    let mut findings = findings(&search, &not_deployed);
    findings.extend(dormant.missing_folders(&search));
    let not_built = search.unbuilt.iter().map(|(lacking, name, file)| NotBuilt {
        target: name.clone(),
        file: file.clone(),
        reason: lacking.cause.clone(),
        hosts: lacking.hosts.clone(),
    });
    let not_built = not_built.collect();
    let Search { catalog, unchanged, mut namespaces, .. } = search;
    let all = || {
        tree.manifests()
            .map(|(_, manifest)| manifest)
            .chain(catalog.built.iter().flat_map(|built| validate::manifests(&built.target.files)))
    };
    let definitions = all().filter(|manifest| validate::is_definition(manifest)).collect_vec();
    // The last one of a name wins, and so one that was built over its source.
    let definitions = definitions
        .into_iter()
        .rev()
        .filter(|crd| crd.at().path("spec.names.kind").is_set())
        .unique_by(|crd| crd.name());
    let definitions = definitions.map(|crd| crd.root.to_json()).collect();
    if unchanged > 0 {
        namespaces.extend(
            all().filter(|manifest| manifest.kind() == "Namespace").map(|manifest| manifest.name().into()),
        );
    }
    let targets =
        catalog.built.into_iter().filter(|built| built.is_checked).map(|built| built.target).collect_vec();
    let coverage = RepositoryCoverage {
        targets_checked: targets.len(),
        targets_unchanged: changes.is_some().then_some(unchanged),
        not_built,
        not_deployed,
        ..RepositoryCoverage::default()
    };
    Ok(Repository { targets, definitions, namespaces, findings, coverage: Some(coverage), boundary })
}

/// One entry for each reason that something was left out.
fn findings(search: &Search, not_deployed: &[String]) -> Vec<Finding> {
    let by_reason = search
        .unbuilt
        .iter()
        .into_group_map_by(|(lacking, ..)| (&lacking.cause, lacking.remedy, lacking.bearing));
    let unbuilt = by_reason.into_iter().ordered().map(|((cause, remedy, bearing), entries)| {
        let names = truncated_list(entries.into_iter().map(|(_, name, _)| name).unique().ordered(), 3);
        Finding::not_checked(Code::NotBuilt, format!("{names}: {cause}; {remedy}")).with_bearing(bearing)
    });
    let message = format!(
        "{} that nothing here deploys: {}; to check one, pass its path in place of --repo",
        count(not_deployed.len(), "file"),
        truncated_list(not_deployed, 2)
    );
    (!not_deployed.is_empty())
        .then(|| Finding::not_checked(Code::NotDeployed, message))
        .into_iter()
        .chain(unbuilt)
        .collect()
}
