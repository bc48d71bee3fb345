//! What Argo CD's Applications point at.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobMatcher};
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::{
    Bearing, Tree,
    recipe::{Builder, ELSEWHERE, REMOTE_CHART, REMOTE_VALUES, Recipe, settings},
};
use crate::{
    manifest::{
        At, Manifest,
        deploy::{Deploy, Method},
    },
    simulation::Deployer,
    source::build::{
        helm,
        kustomize::{self, Overlay},
        normal,
    },
};

const BUILD_IT: &str = "build it yourself, and pipe that into `check-manifest --deployer argocd -`";
const SETTINGS: [(&str, &str); 7] = [
    ("/namePrefix", "namePrefix"),
    ("/nameSuffix", "nameSuffix"),
    ("/namespace", "namespace"),
    ("/commonLabels", "commonLabels"),
    ("/commonAnnotations", "commonAnnotations"),
    ("/replicas", "replicas"),
    ("/patches", "patches"),
];

/// One recipe for each of its sources.
pub fn application(tree: &Tree, manifest: &Manifest) -> Vec<Recipe> {
    let spec = manifest.at().get("spec");
    let has_option = |option| spec.path("syncPolicy.syncOptions").items().any(|own| own.str() == option);
    let deploy = Deploy {
        namespace: spec.path("destination.namespace").text().map(Into::into),
        creates_namespace: has_option("CreateNamespace=true"),
        method: if has_option("ServerSideApply=true") {
            Method::ServerSide { forces: true }
        } else {
            Method::ClientSide
        },
        ..Deploy::by(Deployer::ArgoCd)
    };
    // A source with neither only lends its files to the others.
    let sources = spec
        .get("sources")
        .items()
        .chain([spec.get("source")])
        .filter(|one| one.get("path").is_set() || one.get("chart").is_set());
    let name = format!("application/{}", manifest.name());
    sources
        .map(|source| {
            Recipe::new(
                name.clone(),
                builder(tree, manifest, source),
                deploy.clone(),
                "spec.source.kustomize",
            )
        })
        .collect()
}

fn builder(tree: &Tree, application: &Manifest, source: At) -> Builder {
    if source.get("chart").is_set() {
        return Builder::Lacks(REMOTE_CHART, None);
    }
    let folder = tree.path(source.get("path").str());
    let has_jsonnet = || {
        folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .any(|entry| entry.path().extension().is_some_and(|suffix| suffix == "jsonnet"))
    };
    if !tree.boundary.contains(&folder) {
        Builder::Outside(folder)
    } else if !folder.is_dir() {
        if is_this_repository(tree, source.get("repoURL").str()) {
            Builder::Missing(folder)
        } else {
            Builder::Lacks(ELSEWHERE, None)
        }
    } else if source.get("plugin").is_set() {
        Builder::Lacks(("an Argo CD plugin builds it", BUILD_IT, Bearing::Caveat), Some(folder))
    } else if source.path("helm.valueFiles").items().any(|file| file.str().contains("://")) {
        Builder::Lacks(REMOTE_VALUES, Some(folder))
    } else if helm::is_chart(&folder) {
        let options = helm_options(tree, &folder, application, source.get("helm"));
        Builder::Helm(folder, options)
    } else if kustomize::file_in(&folder).is_some() {
        Builder::Kustomize(overlay(folder, source.get("kustomize")))
    } else if has_jsonnet() {
        Builder::Lacks(("it is jsonnet", BUILD_IT, Bearing::Caveat), Some(folder))
    } else if tree.is_root(&folder) && !is_this_repository(tree, source.get("repoURL").str()) {
        Builder::Lacks(ELSEWHERE, None)
    } else {
        let directory = source.get("directory");
        let matches = |field, path: &Path| {
            glob(directory.get(field).text()?)
                .map(|glob| glob.is_match(path.strip_prefix(&folder).unwrap_or(path)))
        };
        let paths = tree.manifests_in(&folder, directory.get("recurse").bool() == Some(true));
        Builder::Files(
            paths
                .filter(|path| {
                    matches("include", path) != Some(false) && matches("exclude", path) != Some(true)
                })
                .cloned()
                .collect(),
        )
    }
}

/// Whether another Application from that address has its folder here.
fn is_this_repository(tree: &Tree, address: &str) -> bool {
    let sources = tree
        .manifests()
        .filter(|(_, one)| one.kind() == "Application")
        .map(|(_, one)| one.at().path("spec.source"));
    let mut folders = sources
        .filter(|source| source.get("repoURL").str() == address)
        .map(|source| tree.path(source.get("path").str()));
    folders.any(|folder| folder.is_dir() && !tree.is_root(&folder))
}

/// Argo CD's `*` crosses folders, and `{a,b}` is a choice.
fn glob(pattern: &str) -> Option<GlobMatcher> {
    Some(Glob::new(pattern).ok()?.compile_matcher())
}

fn helm_options(tree: &Tree, folder: &Path, application: &Manifest, own: At) -> helm::Options {
    let locate = |path: &str| match path.strip_prefix('$').and_then(|lent| lent.split_once('/')) {
        Some((_, from_root)) => tree.path(from_root),
        None if path.starts_with('/') => tree.path(path),
        None => normal(&folder.join(path)),
    };
    let is_needed = |path: &PathBuf| {
        !tree.boundary.contains(path)
            || path.exists()
            || own.get("ignoreMissingValueFiles").bool() != Some(true)
    };
    let parameters = own.get("parameters").items().map(|one| {
        let flag = if one.get("forceString").bool() == Some(true) { "--set-string" } else { "--set" };
        let value = one.get("value").str();
        format!(
            "{flag}={}={}",
            one.get("name").str(),
            if value.starts_with('{') { value.into() } else { value.replace(',', "\\,") }
        )
    });
    helm::Options {
        release: own.get("releaseName").text().unwrap_or(application.name()).into(),
        value_files: own.get("valueFiles").items().map(|path| locate(path.str())).filter(is_needed).collect(),
        values: own
            .get("valuesObject")
            .node()
            .map_or_else(|| own.get("values").str().into(), |values| values.to_json().to_string()),
        flags: parameters
            .chain((own.get("skipCrds").bool() == Some(true)).then(|| "--include-crds=false".into()))
            .collect(),
    }
}

fn overlay(folder: PathBuf, own: At) -> Overlay {
    let mut settings = settings(&own.node().map(|own| own.to_json()).unwrap_or_default(), &SETTINGS);
    let images = own.get("images").items().map(|one| image(one.str())).collect_vec();
    settings.extend((!images.is_empty()).then(|| ("images".into(), images.into())));
    let components = own.get("components").items().map(|path| normal(&folder.join(path.str()))).collect();
    Overlay { resources: vec![folder.clone()], components, settings, folder }
}

/// From `[OLD=]NEW[:TAG][@DIGEST]`.
fn image(text: &str) -> Json {
    let (old, new) = text.split_once('=').map_or((None, text), |(old, new)| (Some(old), new));
    let (new, digest) = new.split_once('@').unwrap_or((new, ""));
    let (new, tag) = new.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((new, ""));
    json!({"name": old.unwrap_or(new), "newName": new, "newTag": tag, "digest": digest})
}
