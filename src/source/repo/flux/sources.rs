//! Where a Flux source leads: to this repository, to another, or to a remote chart.

use std::path::{Path, PathBuf};

use crate::{
    manifest::{At, Manifest},
    model::Text,
    source::{
        build::{
            Failure,
            fetch::{RemoteChart, Version, git},
            normal,
        },
        repo::{
            pointer::{Pointer, PointerKind},
            tree::{Tree, folders_above, from_top},
        },
    },
};

/// The source that `flux bootstrap` makes for the repository itself.
pub(super) const OWN_SOURCE: &str = "flux-system";

/// The name of a pointer's source, if the folder that it takes from there is here.
pub fn source_found_here(tree: &Tree, manifest: &Manifest) -> Option<Text> {
    let spec = manifest.at().get("spec");
    let (reference, path) = match PointerKind::of(manifest)? {
        PointerKind::Kustomization => (spec.get("sourceRef"), spec.get("path")),
        PointerKind::HelmRelease => (spec.path("chart.spec.sourceRef"), spec.path("chart.spec.chart")),
        _ => return None,
    };
    (reference.get("kind").str() != "HelmRepository" && tree.has_folder(path.text()?))
        .then(|| reference.get("name").str().into())
}

/// The spec of the source that a reference names.
fn find<'a>(pointer: &Pointer<'a>, reference: At) -> Option<At<'a>> {
    let namespace = reference.get("namespace").text().unwrap_or(pointer.manifest.namespace());
    let place = pointer.find(reference.get("kind").str(), reference.get("name").str(), namespace)?;
    Some(pointer.search.catalog.manifest(place).at().get("spec"))
}

/// For a reference that matches no source, or several that differ.
fn undefined() -> Failure {
    Failure::not_built(
        "its source is not defined here, or in several ways",
        "run --repo on a checkout that has it",
    )
}

fn without_variables<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<(), Failure> {
    match texts.into_iter().any(|text| text.contains("${")) {
        true => Err(Failure::not_built(
            "its path or its source has a variable without a value",
            "give that with --substitute",
        )),
        false => Ok(()),
    }
}

/// The top of the repository that a source stands for.
pub(super) fn top(pointer: &Pointer, reference: At) -> Result<PathBuf, Failure> {
    let (catalog, name) = (&pointer.search.catalog, reference.get("name").str());
    let source = find(pointer, reference);
    let is_git = reference.get("kind").str() == "GitRepository";
    let address = |spec: At| git::identity(spec.get("url").str());
    let bootstrap = catalog
        .named("GitRepository", OWN_SOURCE)
        .first()
        .map(|place| catalog.manifest(*place).at().get("spec"));
    let is_own = match source.zip(bootstrap).filter(|_| is_git) {
        // A parent's patch gives it the source that it lacks.
        _ if name == OWN_SOURCE || name.is_empty() => true,
        _ if source.is_some_and(|source| pointer.tree.remotes.contains(&address(source))) => true,
        Some((source, bootstrap)) => address(source) == address(bootstrap),
        None => catalog.own_sources.contains(name),
    };
    if is_own {
        return Ok(pointer.tree.root.clone());
    } else if !is_git {
        return Err(Failure::not_built(
            "the source is an artifact of another repository",
            "run --repo on a checkout of that",
        ));
    }
    let source = source.ok_or_else(undefined)?;
    let wanted = ["commit", "name", "semver", "tag", "branch"]
        .into_iter()
        .find_map(|field| Some((field, source.get("ref").get(field).text()?)));
    let (field, revision) = wanted.unwrap_or(("branch", "master"));
    if field == "semver" {
        return Err(Failure::not_built(
            "the source is a range of another repository's tags",
            "run --repo on a checkout of that",
        ));
    }
    without_variables([source.get("url").str(), revision])?;
    pointer.checkout(source.get("url").str(), revision)
}

/// The folder that a path means within a source. It may be missing, or lie outside.
pub(super) fn folder(pointer: &Pointer, reference: At, path: &str) -> Result<PathBuf, Failure> {
    let (tree, kind) = (pointer.tree, reference.get("kind").str());
    without_variables([path])?;
    if kind == "ExternalArtifact" {
        return copied_from(pointer, reference.get("name").str(), path).ok_or_else(undefined);
    }
    if matches!(kind, "OCIRepository" | "Bucket") && !tree.path(path).is_dir() {
        let wanted = normal(Path::new(path.trim_start_matches('/')));
        if let Some(found) =
            tree.files.keys().flat_map(|file| folders_above(file)).find(|folder| folder.ends_with(&wanted))
        {
            let start = folders_above(found).nth(wanted.iter().count() - 1).unwrap_or(found).display();
            return Err(Failure::not_built(
                format!("its artifact seems to start at the folder {start}"),
                "point --repo there",
            ));
        }
    }
    match top(pointer, reference) {
        // A path that leads out is refused, whoever's it is.
        Err(_) if !tree.boundary.contains(&tree.path(path)) => Ok(tree.path(path)),
        top => Ok(from_top(&top?, path)),
    }
}

/// Where in the repository an ArtifactGenerator took a path of its artifact from.
fn copied_from(pointer: &Pointer, artifact: &str, path: &str) -> Option<PathBuf> {
    let (tree, generators) = (pointer.tree, pointer.search.catalog.of_kind("ArtifactGenerator"));
    let artifacts = generators
        .flat_map(|one| one.at().path("spec.artifacts").items())
        .filter(|one| one.get("name").str() == artifact);
    let sources = artifacts.flat_map(|one| one.get("copy").items()).flat_map(|copy| {
        let [from, to] = ["from", "to"].map(|end| {
            copy.get(end).str().split_once('/').map_or("", |(_, rest)| rest).trim_end_matches(['*', '/'])
        });
        let (here, within) =
            (Some(tree.path(from)).filter(|folder| folder.is_dir()), normal(Path::new(path)));
        // A path that is in none of its copies is missing from the artifact.
        here.map(|here| {
            within
                .strip_prefix(to)
                .map_or_else(|_| normal(&here.join("..").join(&within)), |rest| normal(&here.join(rest)))
        })
    });
    sources.min_by_key(|folder| !folder.is_dir())
}

/// The folder of a chart from a HelmRepository or an OCIRepository.
pub(super) fn remote_chart(
    pointer: &Pointer,
    reference: At,
    name: &str,
    range: &str,
) -> Result<PathBuf, Failure> {
    let source = find(pointer, reference).ok_or_else(undefined)?;
    let of_tag = |field| source.get("ref").get(field).text();
    let version = match (of_tag("digest"), of_tag("semver"), of_tag("tag")) {
        _ if reference.get("kind").str() == "HelmRepository" => Version::Range(range),
        (None, Some(range), _) => Version::Range(range),
        (digest, _, tag) => Version::Pinned(digest.or(tag).unwrap_or("latest")),
    };
    let (Version::Range(wanted) | Version::Pinned(wanted)) = version;
    let repository = source.get("url").str();
    without_variables([repository, name, wanted])?;
    pointer.pull(&RemoteChart {
        repository,
        name,
        version,
        is_plain_http: source.get("insecure").bool() == Some(true),
    })
}

/// The spec of the HelmChart that a `chartRef` names.
pub(super) fn helm_chart<'a>(pointer: &Pointer<'a>, reference: At) -> Result<At<'a>, Failure> {
    find(pointer, reference).ok_or_else(undefined)
}
