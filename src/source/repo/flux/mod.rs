//! What Flux's Kustomizations point at.

mod installation;
mod release;
mod sources;
mod variables;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

pub use installation::Installation;
use itertools::Itertools;
pub use release::helm_release;
use serde_json::json;
pub use sources::source_found_here;

use super::{
    pointer::{Pointer, PointerKind},
    recipe::{Builder, Recipe, settings},
    search::Search,
    tree::within,
};
use crate::{
    findings::Code,
    manifest::{
        Manifest, Node, Severity,
        deploy::{Deploy, FluxSettings},
        validate,
    },
    simulation::Deployer,
    source::build::{
        Failure,
        kustomize::{self, Overlay, Rules},
        normal,
    },
};

const SETTINGS: [(&str, &str); 6] = [
    ("/targetNamespace", "namespace"),
    ("/patches", "patches"),
    ("/images", "images"),
    ("/namePrefix", "namePrefix"),
    ("/nameSuffix", "nameSuffix"),
    ("/commonMetadata/annotations", "commonAnnotations"),
];

pub fn kustomization(pointer: &Pointer) -> Recipe {
    let spec = pointer.spec();
    let builder = match sources::folder(pointer, spec.get("sourceRef"), spec.get("path").str()) {
        Ok(folder) => {
            Builder::unusable(&pointer.tree.boundary, &folder).unwrap_or_else(|| builder(pointer, folder))
        }
        Err(failure) => Builder::Fails(failure, None),
    };
    let (variables, unset_variables) = variables::of(pointer);
    let settings = FluxSettings {
        decrypts: spec.get("decryption").is_set(),
        forces: spec.get("force").bool() == Some(true),
        unset_variables,
    };
    let deploy = Deploy {
        variables,
        flux: (!pointer.lineage.lacks_parent).then_some(settings),
        ..Deploy::by(Deployer::Flux)
    };
    Recipe::new(format!("kustomization/{}", pointer.manifest.name()), builder, deploy)
}

fn builder(pointer: &Pointer, folder: PathBuf) -> Builder {
    let (spec, flux) = (pointer.spec(), &pointer.search.flux);
    let written = spec.node().map(Node::to_json).unwrap_or_default();
    let mut settings = settings(&written, &SETTINGS);
    settings.extend(
        written.pointer("/commonMetadata/labels").map(|pairs| ("labels".into(), json!([{"pairs": pairs}]))),
    );
    let skips_missing = spec.get("ignoreMissingComponents").bool() == Some(true);
    let components = spec.get("components").items().map(|path| path.str());
    let components = components.inspect(|path| pointer.reads(&normal(&folder.join(path))));
    let components = components
        .filter(|path| !skips_missing || path.contains("://") || folder.join(path).exists())
        .collect_vec();
    settings.extend((!components.is_empty()).then(|| ("components".into(), json!(components))));
    if kustomize::file_in(&folder).is_none() {
        let resources = resources(pointer, &folder);
        if resources.is_empty() || (settings.is_empty() && resources.iter().all(|path| path.is_file())) {
            return Builder::Files(resources, Some(folder));
        }
        // The `./` keeps a name from being taken for an address.
        let resources = resources.iter().map(|path| format!("./{}", within(&folder, path).display()));
        settings.insert("resources".into(), resources.collect());
    }
    let overlay = Overlay { folder, settings, rules: Rules::of(Deployer::Flux) };
    let parts = if flux.has_rules() {
        overlay.parts(&pointer.tree.boundary, false).paths
    } else {
        Default::default()
    };
    match parts.iter().find(|path| path.exists() && flux.leaves_out(path)) {
        Some(path) => {
            let cause = format!(
                "it needs {}, which .sourceignore or the source's spec.ignore keeps from Flux",
                path.display()
            );
            Builder::Fails(Failure::broken(cause), Some(overlay.folder))
        }
        None => Builder::Kustomize(overlay),
    }
}

/// For a folder without a kustomization, Flux writes one that lists every YAML file and kustomization below it.
fn resources(pointer: &Pointer, folder: &Path) -> Vec<PathBuf> {
    let is_kustomization = |path: &Path| kustomize::file_in(path).is_some();
    let is_yaml = |path: &Path| {
        path.is_file() && path.extension().is_some_and(|suffix| suffix == "yaml" || suffix == "yml")
    };
    let below = pointer.tree.walk(folder, usize::MAX, |path| !is_kustomization(path)).into_iter();
    below
        .filter(|path| (is_yaml(path) || is_kustomization(path)) && !pointer.search.flux.leaves_out(path))
        .collect()
}

/// Flux waits for ever for a dependency that nothing defines. Another repository may define it, so this only warns.
pub fn warn_of_missing_dependencies(search: &mut Search) {
    let identity = |manifest: &Manifest| {
        PointerKind::of(manifest).map(|_| (manifest.kind().to_owned(), manifest.name().to_owned()))
    };
    let built = search.catalog.built.iter().flat_map(|built| validate::manifests(&built.target.files));
    let mut known: HashSet<_> = built.filter_map(identity).collect();
    // What was not built may deploy any of the others.
    if search.unchanged > 0 || search.unbuilt.iter().any(|(_, name, _)| name.starts_with("kustomization/")) {
        known.extend(search.catalog.tree.manifests().filter_map(|(_, manifest)| identity(manifest)));
    }
    let files = search.catalog.built.iter_mut().flat_map(|built| &mut built.target.files);
    for manifest in
        files.flat_map(|file| &mut file.manifests).filter(|manifest| PointerKind::of(manifest).is_some())
    {
        let kind = manifest.kind().to_owned();
        let names = manifest.at().path("spec.dependsOn").items().map(|one| one.get("name").str().to_owned());
        let missing = names
            .enumerate()
            .filter(|(_, name)| !name.contains("${") && !known.contains(&(kind.clone(), name.clone())));
        for (index, name) in missing.collect_vec() {
            let message = format!("it depends on {name}, and nothing here deploys a {kind} of that name");
            manifest
                .report(
                    Severity::Warning,
                    &format!("spec.dependsOn[{index}].name"),
                    Code::MissingReference,
                    message,
                )
                .help("unless another repository does, Flux waits for it for ever");
        }
    }
}
