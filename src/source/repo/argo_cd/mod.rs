//! What Argo CD's Applications point at.

mod generators;
mod helm_source;
mod templates;

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use itertools::Itertools;
use regex::Regex;
use serde_json::{Value as Json, json};

use super::{
    pointer::{Pointer, PointerKind},
    recipe::{Builder, Recipe, settings},
    tree::{Tree, from_top, has_manifests, within},
};
use crate::{
    manifest::{At, Manifest, Node, deploy::Deploy},
    simulation::Deployer,
    source::{
        build::{
            Failure,
            fetch::git,
            helm,
            kustomize::{self, Overlay, Rules},
            normal,
        },
        manifests::has_manifest_suffix,
    },
};

const BUILD_IT: &str = "build it yourself, and pipe that into `check-manifest --deployer argocd -`";
const SETTINGS: [(&str, &str); 6] = [
    ("/namePrefix", "namePrefix"),
    ("/nameSuffix", "nameSuffix"),
    ("/namespace", "namespace"),
    ("/commonAnnotations", "commonAnnotations"),
    ("/replicas", "replicas"),
    ("/patches", "patches"),
];

fn sources(spec: At<'_>) -> Vec<At<'_>> {
    // With `sources`, Argo CD ignores `source`.
    Some(spec.get("sources").items().collect_vec())
        .filter(|all| !all.is_empty())
        .unwrap_or(vec![spec.get("source")])
}

/// The addresses from which an Application takes a folder or a values file that is here.
pub fn addresses_found_here(tree: &Tree, manifest: &Manifest) -> Vec<String> {
    match PointerKind::of(manifest) {
        Some(PointerKind::Application) => found_here(tree, manifest.at().get("spec")),
        Some(PointerKind::ApplicationSet) => found_here(tree, manifest.at().path("spec.template.spec")),
        _ => Vec::new(),
    }
}

fn found_here(tree: &Tree, spec: At) -> Vec<String> {
    let all = sources(spec);
    let lends_file = |source: At| {
        let files = all.iter().flat_map(|other| other.path("helm.valueFiles").items());
        let lent = files.filter_map(|file| {
            file.str().strip_prefix('$')?.strip_prefix(source.get("ref").text()?)?.strip_prefix('/')
        });
        lent.map(|path| tree.path(path)).any(|path| tree.boundary.contains(&path) && path.is_file())
    };
    let found = all.iter().filter(|source| tree.has_folder(source.get("path").str()) || lends_file(**source));
    found.map(|source| git::identity(source.get("repoURL").str())).collect()
}

/// The top of the repository at an address, in which a source wants `path`.
fn top(pointer: &Pointer, address: &str, revision: &str, path: &str) -> Result<PathBuf, Failure> {
    let (tree, own_addresses) = (pointer.tree, &pointer.search.catalog.own_addresses);
    let (wanted, identity) = (tree.path(path), git::identity(address));
    let is_known = own_addresses.contains(&identity) || pointer.own_addresses.borrow().contains(&identity);
    // Once a pointer is seen to use the checkout's own remote, a folder of the same name proves nothing.
    let is_here = tree.remotes.contains(&identity)
        || !tree.boundary.contains(&wanted)
        || tree.remotes.iter().all(|remote| !own_addresses.contains(remote))
            && match wanted == tree.root {
                _ if is_known => true,
                true => {
                    own_addresses.is_empty()
                        && (helm::is_chart(&wanted) || kustomize::file_in(&wanted).is_some())
                }
                false => wanted.exists(),
            };
    if is_here { Ok(tree.root.clone()) } else { pointer.checkout(address, revision) }
}

/// The variables that Argo CD expands in a source's values files, parameters, images and labels.
struct Environment(Vec<(&'static str, String)>);

impl Environment {
    fn of(application: At, source: At) -> Self {
        // The commit is not known before the merge, so one that is like any other stands for it.
        let commit = "abcdef0123".repeat(4);
        let written = [
            ("ARGOCD_APP_NAME", application.path("metadata.name").str()),
            ("ARGOCD_APP_NAMESPACE", application.path("spec.destination.namespace").str()),
            ("ARGOCD_APP_PROJECT_NAME", application.path("spec.project").str()),
            ("ARGOCD_APP_REVISION", &commit),
            ("ARGOCD_APP_REVISION_SHORT", &commit[..7]),
            ("ARGOCD_APP_REVISION_SHORT_8", &commit[..8]),
            ("ARGOCD_APP_SOURCE_REPO_URL", source.get("repoURL").str()),
            ("ARGOCD_APP_SOURCE_PATH", source.get("path").str()),
            ("ARGOCD_APP_SOURCE_TARGET_REVISION", source.get("targetRevision").str()),
        ];
        Self(written.map(|(name, value)| (name, value.to_owned())).into())
    }

    /// `$$` is a dollar sign, and any other variable is empty.
    fn expand(&self, text: &str) -> String {
        static VARIABLE: std::sync::LazyLock<Regex> =
            std::sync::LazyLock::new(|| Regex::new(r"\$(?:\$|\{\w+\}|\w+)").expect("the pattern is valid"));
        let value = |found: &regex::Captures| match found[0][1..].trim_matches(['{', '}']) {
            "$" => "$".to_owned(),
            name => self
                .0
                .iter()
                .find(|(known, _)| *known == name)
                .map(|(_, value)| value.clone())
                .unwrap_or_default(),
        };
        VARIABLE.replace_all(text, value).into_owned()
    }
}

/// The recipes of all the Applications that it makes.
pub fn application_set(pointer: &Pointer) -> Vec<Recipe> {
    let (applications, mut failures) = generators::applications(pointer);
    let applications = applications.iter().map(Node::from).collect_vec();
    pointer
        .own_addresses
        .borrow_mut()
        .extend(applications.iter().flat_map(|one| found_here(pointer.tree, At::new(one).get("spec"))));
    let of_application = |generated| application(pointer, At::new(generated));
    if !failures.is_empty() {
        let _ = pointer.search.has_unexpanded_set.set(());
    } else if applications.is_empty() {
        failures.push(Failure::not_built(
            "its generators make no Application",
            "check their paths and selectors",
        ));
    }
    let of_failure = |failure| {
        Recipe::new(
            format!("applicationset/{}", pointer.manifest.name()),
            Builder::Fails(failure, None),
            Deploy::by(Deployer::ArgoCd),
        )
    };
    applications.iter().flat_map(of_application).chain(failures.into_iter().map(of_failure)).collect()
}

/// One recipe for each of its sources.
pub fn application(pointer: &Pointer, application: At) -> Vec<Recipe> {
    let spec = application.get("spec");
    let sync_options =
        spec.path("syncPolicy.syncOptions").items().map(|option| option.str().into()).collect_vec();
    let deploy = Deploy {
        namespace: spec.path("destination.namespace").text().map(Into::into),
        creates_namespace: sync_options.contains(&"CreateNamespace=true".into()),
        sync_options,
        ..Deploy::by(Deployer::ArgoCd)
    };
    // A source with only a `ref` lends its files to the others.
    let built =
        sources(spec).into_iter().filter(|source| names_content(*source) || !source.get("ref").is_set());
    let of_source = |source| {
        let builder =
            builder(pointer, application, source).unwrap_or_else(|failure| Builder::Fails(failure, None));
        Recipe::new(
            format!("application/{}", application.path("metadata.name").str()),
            builder,
            deploy.clone(),
        )
    };
    built.map(of_source).collect()
}

fn names_content(source: At) -> bool {
    source.get("path").is_set() || source.get("chart").is_set()
}

fn builder(pointer: &Pointer, application: At, source: At) -> Result<Builder, Failure> {
    let (tree, [address, revision, path]) =
        (pointer.tree, ["repoURL", "targetRevision", "path"].map(|field| source.get(field).str()));
    if application.path("spec.sourceHydrator").is_set() {
        return Err(Failure::not_built("a source hydrator builds it", BUILD_IT));
    } else if !names_content(source) && !source.get("plugin").is_set() {
        return Err(Failure::broken("its source has neither a path nor a chart"));
    } else if source.get("chart").is_set() || address.starts_with("oci://") {
        return helm_source::remote(pointer, application, source);
    }
    let top = top(pointer, address, revision, path)?;
    let folder = from_top(&top, path);
    if let Some(unusable) = Builder::unusable(&tree.boundary, &folder) {
        return Ok(unusable);
    }
    let overridden = with_overrides(pointer, application, source, &folder);
    let source = At::new(&overridden);
    let directory = source.get("directory");
    let depth = if directory.get("recurse").bool() == Some(true) { usize::MAX } else { 1 };
    let is_explicit = |tool| source.get(tool).is_set();
    Ok(if is_explicit("plugin") {
        Builder::Fails(Failure::not_built("an Argo CD plugin builds it", BUILD_IT), Some(folder))
    } else if helm::is_chart(&folder) && !is_explicit("directory") && !is_explicit("kustomize") {
        helm_source::local(pointer, application, source, &top, &folder)
            .unwrap_or_else(|failure| Builder::Fails(failure, Some(folder)))
    } else if kustomize::file_in(&folder).is_some() && depth == 1 {
        Builder::Kustomize(overlay(
            pointer,
            folder,
            source.get("kustomize"),
            &Environment::of(application, source),
        ))
    } else {
        let matches = |field, path: &Path| {
            glob(directory.get(field).text()?, false).map(|glob| glob.is_match(within(&folder, path)))
        };
        let mut paths = tree.walk(&folder, depth, |_| true);
        paths.retain(|path| {
            path.is_file()
                && matches("include", path) != Some(false)
                && matches("exclude", path) != Some(true)
        });
        if paths.iter().any(|path| path.extension().is_some_and(|suffix| suffix == "jsonnet")) {
            return Ok(Builder::Fails(Failure::not_built("it is jsonnet", BUILD_IT), Some(folder)));
        }
        let is_rendered = |file: &crate::manifest::File| {
            has_manifests(file) && !file.text.contains("+argocd:skip-file-rendering")
        };
        let (paths, skipped): (Vec<_>, Vec<_>) =
            paths.into_iter().filter(|path| has_manifest_suffix(path)).partition(|path| {
                tree.files.get(path).map_or_else(|| is_rendered(&tree.boundary.read(path)), is_rendered)
            });
        skipped.iter().for_each(|path| pointer.reads(path));
        Builder::Files(paths, Some(folder))
    })
}

/// A folder's own files override the source: first the one for any Application, and then the one for this.
fn with_overrides(pointer: &Pointer, application: At, source: At, folder: &Path) -> Node {
    let mut merged = source.node().map(Node::to_json).unwrap_or_default();
    for name in [
        ".argocd-source.yaml".into(),
        format!(".argocd-source-{}.yaml", application.path("metadata.name").str()),
    ] {
        let path = normal(&folder.join(name));
        pointer.reads(&path);
        Some(helm::read_json(&pointer.tree.boundary, &path))
            .filter(Json::is_object)
            .inspect(|patch| json_patch::merge(&mut merged, patch));
    }
    Node::from(&merged)
}

/// `{a,b}` is a choice. Unless it `stops_at_slashes`, a `*` crosses folders.
fn glob(pattern: &str, stops_at_slashes: bool) -> Option<GlobMatcher> {
    Some(GlobBuilder::new(pattern).literal_separator(stops_at_slashes).build().ok()?.compile_matcher())
}

fn overlay(pointer: &Pointer, folder: PathBuf, options: At, environment: &Environment) -> Overlay {
    let mut settings = settings(&options.node().map(Node::to_json).unwrap_or_default(), &SETTINGS);
    let is_on = |field| options.get(field).bool() == Some(true);
    let expanded = |field| {
        Json::from_iter(
            options.get(field).entries().map(|(key, value)| (key, environment.expand(value.str()))),
        )
    };
    if options.get("commonLabels").is_set() {
        let labels = json!({
            "pairs": expanded("commonLabels"),
            "includeSelectors": !is_on("labelWithoutSelector"),
            "includeTemplates": is_on("labelIncludeTemplates"),
        });
        settings.insert("labels".into(), json!([labels]));
    }
    if is_on("commonAnnotationsEnvsubst") {
        settings.insert("commonAnnotations".into(), expanded("commonAnnotations"));
    }
    // Argo CD takes a count as text too, and kustomize does not.
    for replica in settings.get_mut("replicas").and_then(Json::as_array_mut).into_iter().flatten() {
        if let Some(count) = replica["count"].as_str().and_then(|count| count.parse::<i64>().ok()) {
            replica["count"] = count.into();
        }
    }
    let images = options.get("images").items().map(|one| image(&environment.expand(one.str()))).collect_vec();
    let components = options
        .get("components")
        .items()
        .map(At::str)
        .inspect(|path| pointer.reads(&normal(&folder.join(path))));
    let components = components
        .filter(|path| !is_on("ignoreMissingComponents") || folder.join(path).exists())
        .map(Json::from)
        .collect_vec();
    settings.extend(
        [("images", images), ("components", components)]
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(field, list)| (field.into(), list.into())),
    );
    let loads_anywhere = *pointer.search.argo_cd_loads_anywhere.get_or_init(|| loads_anywhere(pointer.tree));
    Overlay { folder, settings, rules: Rules { loads_anywhere, ..Rules::of(Deployer::ArgoCd) } }
}

/// The setting may be in the ConfigMap, in a patch for it, or in the values of Argo CD's own chart.
fn loads_anywhere(tree: &Tree) -> bool {
    let pattern = Regex::new(r"(?m)^[^#\n]*kustomize\.buildOptions[^#]{0,200}LoadRestrictionsNone")
        .expect("the pattern is valid");
    let of_charts = tree.charts.iter().map(|chart| tree.boundary.read(&chart.join("values.yaml")));
    tree.files.values().any(|file| pattern.is_match(&file.text))
        || of_charts.into_iter().any(|file| pattern.is_match(&file.text))
}

/// From `[OLD=]NEW[:TAG][@DIGEST]`.
fn image(text: &str) -> Json {
    let (old, new) = text.split_once('=').map_or((None, text), |(old, new)| (Some(old), new));
    let (new, digest) = new.split_once('@').unwrap_or((new, ""));
    let (new, tag) = new.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((new, ""));
    json!({"name": old.unwrap_or(new), "newName": new, "newTag": tag, "digest": digest})
}
