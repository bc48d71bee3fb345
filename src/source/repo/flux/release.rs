//! How helm-controller renders a HelmRelease.

use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::sources;
use crate::{
    manifest::{
        At, File, Node, Variables,
        deploy::Deploy,
        trace::{GivenValues, Sources},
    },
    simulation::Deployer,
    source::{
        build::{Failure, Lacking, helm, normal, written},
        digest,
        repo::{
            catalog::Place,
            pointer::Pointer,
            recipe::{Builder, Recipe, Release, settings},
            tree::{folders_above, from_top},
        },
    },
};

const MAX_RELEASE_NAME: usize = 53;
/// A longer name is cut, and ends in so much of its digest.
const DIGEST_IN_NAME: usize = 12;

pub fn helm_release(pointer: &Pointer) -> Recipe {
    let (spec, manifest) = (pointer.spec(), pointer.manifest);
    let namespace = spec.get("targetNamespace").text().unwrap_or(manifest.namespace());
    let mut release = Release::default();
    (release.options.release, release.options.namespace) = (release_name(pointer), namespace.into());
    let values = add_values(pointer, &mut release);
    let has_all_values = !matches!(values, Ok(false));
    let post_renderers = spec.get("postRenderers").items().filter_map(|one| one.get("kustomize").node());
    // A patch with a `path` could name any file, and Flux has no such field.
    let without_paths = |mut kustomize: Json| {
        kustomize["patches"]
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter_map(Json::as_object_mut)
            .for_each(|patch| patch.retain(|field, _| field == "patch" || field == "target"));
        settings(&kustomize, &[("/patches", "patches"), ("/images", "images")])
    };
    release.post_renderers =
        post_renderers.map(Node::to_json).filter(Json::is_object).map(without_paths).collect();
    let is_named = !release.options.release.contains("${") && !namespace.contains("${");
    let builder = match values.and_then(|_| locate_chart(pointer, &mut release)) {
        Err(failure) => Builder::Fails(failure, None),
        Ok(()) if !is_named => Builder::Fails(
            Failure::not_built("its name has a variable without a value", "give that with --substitute"),
            None,
        ),
        Ok(()) => {
            Builder::unusable(&pointer.tree.boundary, &release.chart).unwrap_or(Builder::Helm(release.into()))
        }
    };
    let has_unknown = !manifest.unknown.is_empty();
    let deploy = Deploy {
        namespace: (!namespace.is_empty()).then(|| namespace.into()),
        creates_namespace: spec.path("install.createNamespace").bool() == Some(true),
        // A variable without a value goes through the chart as it is, and is then found in what the chart makes.
        variables: has_unknown.then(Variables::default),
        lacks_values: has_unknown || !has_all_values,
        ..Deploy::by(Deployer::Helm { is_upgrade: None })
    };
    let is_rendered = matches!(builder, Builder::Helm(_));
    let mut recipe = Recipe::new(format!("helmrelease/{}", manifest.name()), builder, deploy);
    recipe.left_out.extend((is_rendered && !has_all_values).then(|| {
        Lacking::new(
            "some of its values are in a Secret, or in a ConfigMap that is not here",
            "check it with `helm placement`",
        )
    }));
    recipe
}

fn release_name(pointer: &Pointer) -> String {
    let (spec, name) = (pointer.spec(), pointer.manifest.name());
    let name = match (spec.get("releaseName").text(), spec.get("targetNamespace").text()) {
        (Some(given), _) => given.into(),
        (None, Some(namespace)) => format!("{namespace}-{name}"),
        (None, None) => name.into(),
    };
    if name.len() <= MAX_RELEASE_NAME {
        return name;
    }
    let kept = &name[..name.floor_char_boundary(MAX_RELEASE_NAME - DIGEST_IN_NAME - 1)];
    format!("{kept}-{}", &digest::of_text(&name)[..DIGEST_IN_NAME])
}

/// Sets the chart's folder, and the values files that come with it.
fn locate_chart(pointer: &Pointer, release: &mut Release) -> Result<(), Failure> {
    let reference = pointer.spec().get("chartRef");
    let chart = match reference.get("kind").str() {
        "" => pointer.spec().path("chart.spec"),
        "HelmChart" => sources::helm_chart(pointer, reference)?,
        "OCIRepository" => {
            return sources::remote_chart(pointer, reference, "", "").map(|folder| release.chart = folder);
        }
        _ => return sources::folder(pointer, reference, "").map(|folder| release.chart = folder),
    };
    let (source, name) = (chart.get("sourceRef"), chart.get("chart").str());
    let start_of_values: PathBuf;
    if source.get("kind").str() == "HelmRepository" {
        release.chart = sources::remote_chart(pointer, source, name, chart.get("version").str())?;
        start_of_values = release.chart.clone();
    } else {
        release.chart = sources::folder(pointer, source, name)?;
        start_of_values = sources::top(pointer, source)?;
    }
    let skips_missing = chart.get("ignoreMissingValuesFiles").bool() == Some(true);
    let files = chart
        .get("valuesFiles")
        .items()
        .map(|path| from_top(&start_of_values, path.str()))
        .inspect(|path| pointer.reads(path));
    release.options.value_files = files.filter(|path| !skips_missing || path.exists()).collect();
    Ok(())
}

/// Merges `valuesFrom` in its order, and then `values`. Says whether all of them could be read.
fn add_values(pointer: &Pointer, release: &mut Release) -> Result<bool, Failure> {
    let (mut layers, mut has_all) = (Vec::new(), true);
    for source in pointer.spec().get("valuesFrom").items() {
        let key = source.get("valuesKey").text().unwrap_or("values.yaml");
        let is_config_map = source.get("kind").str() == "ConfigMap";
        let found = is_config_map
            .then(|| pointer.find("ConfigMap", source.get("name").str(), pointer.manifest.namespace()))
            .flatten();
        let text =
            found.and_then(|place| pointer.search.catalog.manifest(place).at().get("data").get(key).text());
        match (found.zip(text).filter(|(_, text)| !text.starts_with("ENC[")), source.get("targetPath").text())
        {
            (None, _) if found.is_some() && text.is_none() && source.get("optional").bool() != Some(true) => {
                return Err(Failure::broken(format!(
                    "ConfigMap {} has no key {key}",
                    source.get("name").str()
                )));
            }
            (None, _) => has_all = false,
            (Some((_, text)), Some(path)) => release.options.flags.push(format!("--set={path}={text}")),
            (Some((place, text)), None) => {
                let parsed = File::read(String::new(), text.into());
                has_all &= parsed.diagnostics.is_empty();
                layers.extend(parsed.manifests.first().map(|values| values.root.to_json()));
                release.given.splice(..0, values_of_config_map(pointer, place, key));
            }
        }
    }
    layers.extend(pointer.spec().get("values").node().map(Node::to_json));
    release.given.splice(
        ..0,
        pointer.written_values(pointer.place, |root| Vec::from_iter(root.path("spec.values").node())),
    );
    release.options.values = helm::merged(layers);
    Ok(has_all)
}

/// Where one key of a ConfigMap is written: in the ConfigMap, or in the file from which kustomize generates it.
fn values_of_config_map(pointer: &Pointer, place: Place, key: &str) -> Vec<GivenValues> {
    let mut values = pointer
        .written_values(place, |root| Vec::from_iter(root.get("data").node().and_then(|data| data.get(key))));
    let (file, index) = pointer.search.catalog.file(place);
    let Sources::Kustomize(layers) = &file.sources else { return values };
    for layer in layers {
        let generators = At::new(&layer.root).get("configMapGenerator").items();
        let matching =
            generators.filter(|generator| file.manifests[index].name().contains(generator.get("name").str()));
        for entry in matching.flat_map(|generator| generator.get("files").items()).map(At::str) {
            let (name, path) = entry.split_once('=').unwrap_or((entry, entry));
            let path =
                folders_above(Path::new(&layer.file.name)).next().map(|folder| normal(&folder.join(path)));
            let source = path
                .and_then(|path| pointer.tree.files.get(&path))
                .filter(|_| Path::new(name).ends_with(key));
            values.extend(source.and_then(|source| {
                Some(GivenValues { file: written(source), root: source.manifests.first()?.root.clone() })
            }));
        }
    }
    values
}
