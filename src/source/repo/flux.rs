//! What Flux's Kustomizations and HelmReleases point at.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::json;

use super::{
    Bearing, Tree,
    recipe::{Builder, ELSEWHERE, REMOTE_CHART, Recipe, settings},
};
use crate::{
    manifest::{At, File, Manifest, Variables, deploy::Deploy, validate},
    model::Text,
    simulation::Deployer,
    source::{
        build::{
            helm,
            kustomize::{self, Overlay},
            normal,
        },
        variables::of_config_map,
    },
};

/// The source that `flux bootstrap` makes for the repository itself.
const OWN_SOURCE: &str = "flux-system";
const SETTINGS: [(&str, &str); 6] = [
    ("/targetNamespace", "namespace"),
    ("/patches", "patches"),
    ("/images", "images"),
    ("/namePrefix", "namePrefix"),
    ("/nameSuffix", "nameSuffix"),
    ("/commonMetadata/annotations", "commonAnnotations"),
];

/// `siblings` are deployed along with it. `given` are the user's variables, which win.
pub fn kustomization(
    tree: &Tree,
    manifest: &Manifest,
    siblings: &[File],
    given: Option<&Variables>,
) -> Recipe {
    let spec = manifest.at().get("spec");
    let source = spec.path("sourceRef.name").str();
    let is_generated = spec.path("sourceRef.kind").str() == "ExternalArtifact";
    let path = if is_generated {
        copied_from(tree, source, spec.get("path").str())
    } else {
        Some(tree.path(spec.get("path").str()))
    };
    let builder = match path {
        Some(folder) if !tree.boundary.contains(&folder) => Builder::Outside(folder),
        // Any repository has a top.
        Some(folder) if folder.is_dir() && (source == OWN_SOURCE || !tree.is_root(&folder)) => {
            let own = spec.node().map(|spec| spec.to_json()).unwrap_or_default();
            let mut settings = settings(&own, &SETTINGS);
            settings.extend(
                own.pointer("/commonMetadata/labels")
                    .map(|pairs| ("labels".into(), json!([{"pairs": pairs}]))),
            );
            let components =
                spec.get("components").items().map(|path| normal(&folder.join(path.str()))).collect();
            Builder::Kustomize(Overlay { resources: resources(tree, &folder), components, settings, folder })
        }
        Some(folder) if (source == OWN_SOURCE || is_generated) && !spec.get("path").str().contains("${") => {
            Builder::Missing(folder)
        }
        _ => Builder::Lacks(ELSEWHERE, None),
    };
    let variables = spec.get("postBuild").is_set().then(|| {
        let mut all = variables(tree, spec.get("postBuild"), siblings);
        all.0.extend(given.into_iter().flat_map(|given| given.0.clone()));
        all
    });
    Recipe::new(
        format!("kustomization/{}", manifest.name()),
        builder,
        Deploy { variables, ..Deploy::by(Deployer::Flux) },
        "spec",
    )
}

/// For a folder without a kustomization, Flux writes one that has every manifest and kustomization below it.
fn resources(tree: &Tree, folder: &Path) -> Vec<PathBuf> {
    if kustomize::file_in(folder).is_some() {
        return vec![folder.into()];
    }
    let is_below = |own: &&PathBuf| own.starts_with(folder) || tree.is_root(folder);
    let nested = tree.kustomizations.iter().filter(is_below).collect_vec();
    let is_outermost = |path: &&PathBuf| !nested.iter().any(|outer| path.starts_with(outer) && path != outer);
    nested.iter().copied().chain(tree.manifests_in(folder, true)).filter(is_outermost).cloned().collect()
}

/// Where in the repository an ArtifactGenerator took a path of its artifact from.
fn copied_from(tree: &Tree, artifact: &str, path: &str) -> Option<PathBuf> {
    let generators = tree.manifests().map(|(_, one)| one).filter(|one| one.kind() == "ArtifactGenerator");
    let artifacts = generators
        .flat_map(|one| one.at().path("spec.artifacts").items())
        .filter(|one| one.get("name").str() == artifact);
    let sources = artifacts.flat_map(|one| one.get("copy").items()).flat_map(|copy| {
        let [from, to] = ["from", "to"].map(|end| {
            copy.get(end).str().split_once('/').map_or("", |(_, rest)| rest).trim_end_matches(['*', '/'])
        });
        let (here, within) = (Some(tree.path(from)).filter(|own| own.is_dir()), normal(Path::new(path)));
        // A path that is in none of its copies is missing from the artifact.
        here.map(|here| {
            within
                .strip_prefix(to)
                .map_or_else(|_| normal(&here.join("..").join(&within)), |rest| normal(&here.join(rest)))
        })
    });
    sources.min_by_key(|folder| !folder.is_dir())
}

/// A ConfigMap counts if it is deployed alongside, or if all of that name in the repository agree. No Secret does.
fn variables(tree: &Tree, post_build: At, siblings: &[File]) -> Variables {
    let from = post_build
        .get("substituteFrom")
        .items()
        .filter(|from| from.get("kind").str() == "ConfigMap")
        .flat_map(|from| {
            let is_it = |one: &&Manifest| one.kind() == "ConfigMap" && one.name() == from.get("name").str();
            let anywhere = || {
                tree.manifests().map(|(_, one)| one).filter(is_it).map(of_config_map).all_equal_value().ok()
            };
            validate::manifests(siblings).find(is_it).map(of_config_map).or_else(anywhere).unwrap_or_default()
        });
    let inline = post_build
        .get("substitute")
        .entries()
        .filter_map(|(name, value)| Some((Text::from(name), value.text()?.into())));
    Variables(
        from.chain(inline).filter(|(_, value)| !value.contains("${") && !value.starts_with("ENC[")).collect(),
    )
}

pub fn helm_release(tree: &Tree, manifest: &Manifest) -> Recipe {
    let spec = manifest.at().get("spec");
    let chart = spec.path("chart.spec");
    let folder = Some(tree.path(chart.get("chart").str()))
        .filter(|folder| chart.path("sourceRef.kind").str() == "GitRepository" && helm::is_chart(folder));
    let namespace = spec.get("targetNamespace").text().unwrap_or(manifest.namespace());
    let builder = match folder {
        Some(folder) if !tree.boundary.contains(&folder) => Builder::Outside(folder),
        Some(folder)
            if spec.get("valuesFrom").is_set()
                || spec.get("postRenderers").is_set()
                || !manifest.unknown.is_empty() =>
        {
            Builder::Lacks(
                (
                    "it has valuesFrom, postRenderers or unknown variables",
                    "check it with `helm placement`",
                    Bearing::Caveat,
                ),
                Some(folder),
            )
        }
        Some(folder) => {
            let options = helm::Options {
                release: spec.get("releaseName").text().unwrap_or(manifest.name()).into(),
                value_files: chart.get("valuesFiles").items().map(|path| tree.path(path.str())).collect(),
                values: spec
                    .get("values")
                    .node()
                    .map(|values| values.to_json().to_string())
                    .unwrap_or_default(),
                flags: Vec::new(),
            };
            Builder::Helm(folder, options)
        }
        None => Builder::Lacks(REMOTE_CHART, None),
    };
    let deploy = Deploy {
        namespace: (!namespace.is_empty()).then(|| namespace.into()),
        creates_namespace: spec.path("install.createNamespace").bool() == Some(true),
        ..Deploy::by(Deployer::Helm { is_upgrade: None })
    };
    Recipe::new(format!("helmrelease/{}", manifest.name()), builder, deploy, "")
}
