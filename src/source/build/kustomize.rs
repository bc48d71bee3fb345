//! What a kustomization is made of, and its build.

use std::{
    collections::BTreeSet,
    fs,
    path::{Component, Path, PathBuf},
    process::Command,
    sync::Arc,
};

use itertools::Itertools;
use serde_json::{Map, Value as Json};

use super::{Failure, normal, run, written};
use crate::{
    error::{Error, Result},
    findings::Code,
    manifest::{
        At, Diagnostic, File, Node, Severity, Span,
        trace::{Layer, Origin, Role, Sources, Written},
    },
    source::manifests::{read, read_path},
};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

const REMOTE: Failure = Failure::NotBuilt(
    "a base is remote",
    "vendor it with `kustomize localize`, or check the folder with -k, which fetches it",
);

pub fn file_in(folder: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| normal(&folder.join(name))).find(|path| path.is_file())
}

/// All that goes into a build. It is found without running anything, so nothing is fetched.
#[derive(Default)]
pub struct Parts {
    layers: Vec<Layer>,
    pub paths: BTreeSet<PathBuf>,
    /// What in them would stop kustomize, at its own line.
    mistakes: Vec<Diagnostic>,
    pub obstacle: Option<Failure>,
}

impl Parts {
    /// Adds a file of resources, or a folder with a kustomization.
    pub fn add(&mut self, path: &Path) {
        match file_in(path) {
            Some(own) => {
                if let Some((file, roots)) = self.read(&own) {
                    roots.iter().for_each(|root| self.add_settings(path, &file, root));
                }
            }
            None => self.add_file(path, Role::Resource),
        }
    }

    /// `settings` has a kustomization's fields, whose paths start at `folder`.
    pub fn add_settings(&mut self, folder: &Path, file: &Arc<Written>, settings: &Node) {
        let own = At::new(settings);
        for entry in ["resources", "bases", "components"].into_iter().flat_map(|field| own.get(field).items())
        {
            if let Some(path) = self.local(folder, file, entry) {
                self.add(&path);
            }
        }
        let patches = ["patchesStrategicMerge", "patches", "patchesJson6902"]
            .into_iter()
            .flat_map(|field| own.get(field).items());
        for patch in patches {
            let target = patch.get("target").is_set().then(|| patch.path("target.kind").str().into());
            let given =
                [patch, patch.get("path"), patch.get("patch")].into_iter().find(|one| one.text().is_some());
            match given {
                Some(text) if text.str().contains(['\n', '{', '[']) => {
                    self.layers.extend(
                        text.node().into_iter().flat_map(|node| Layer::inline(file, node, target.clone())),
                    );
                }
                Some(path) => self
                    .local(folder, file, path)
                    .iter()
                    .for_each(|path| self.add_file(path, Role::Patch(target.clone()))),
                None => {}
            }
        }
        let fields = |list, field| own.get(list).items().map(move |one| one.get(field));
        let generators =
            ["configMapGenerator", "secretGenerator"].into_iter().cartesian_product(["files", "envs"]);
        let others = ["generators", "transformers", "validators", "configurations", "crds"]
            .into_iter()
            .flat_map(|list| own.get(list).items());
        let others =
            others.chain(generators.flat_map(|(list, field)| fields(list, field).flat_map(At::items)));
        // None of these sets a field of its own, but each may be remote, and none is a manifest.
        for text in others
            .chain(fields("replacements", "path"))
            .chain([own.path("openapi.path")])
            .filter_map(At::text)
        {
            let path = normal(&folder.join(text.rsplit('=').next().unwrap_or(text)));
            if text.contains("://") && !text.contains('\n') {
                self.obstacle = Some(REMOTE);
            } else if path.is_dir() {
                self.add(&path);
            } else {
                self.paths.insert(path);
            }
        }
        if own.get("helmCharts").is_set() {
            self.obstacle = Some(Failure::NotBuilt(
                "it has helmCharts",
                "pipe `kustomize build --enable-helm` into `check-manifest -`",
            ));
        }
        self.layers.push(Layer { file: file.clone(), root: settings.clone(), role: Role::Settings });
    }

    fn local(&mut self, folder: &Path, file: &Arc<Written>, entry: At) -> Option<PathBuf> {
        let (text, span) = (entry.text()?, entry.node()?.span);
        let path = normal(&folder.join(text));
        let has_host = || {
            text.split_once('/').is_some_and(|(first, _)| {
                first.contains('.') && !first.starts_with('.') && !folder.join(first).exists()
            })
        };
        if path.exists() {
            return Some(path);
        } else if text.contains("://") || text.starts_with("git@") || has_host() {
            self.obstacle = Some(REMOTE);
        } else {
            let missing = Diagnostic::new(
                Severity::Error,
                Code::BuildFailed,
                Span::default(),
                format!("there is no {}", path.display()),
            );
            self.mistakes.push(Diagnostic { origin: Some(Origin { file: file.clone(), span }), ..missing });
        }
        None
    }

    fn add_file(&mut self, path: &Path, role: Role) {
        let Some((file, roots)) = path.is_file().then(|| self.read(path)).flatten() else { return };
        let whole = Node { span: Span { start: 0, end: file.text.len() as u32 }, ..Node::default() };
        match role {
            // A JSON patch is a list, and so no manifest.
            Role::Patch(target) if roots.is_empty() => {
                self.layers.extend(Layer::inline(&file, &whole, target))
            }
            _ => self.layers.extend(roots.into_iter().map(|root| Layer {
                file: file.clone(),
                root,
                role: role.clone(),
            })),
        }
    }

    /// None for a file that has been read before.
    fn read(&mut self, path: &Path) -> Option<(Arc<Written>, Vec<Node>)> {
        let file = self.paths.insert(path.into()).then(|| read_path(path))?;
        let text = written(&file);
        let fatal = file.all_diagnostics().filter(|found| found.code != Code::NotAnObject).map(|found| {
            let mut found = Diagnostic {
                origin: Some(Origin { file: text.clone(), span: found.span }),
                span: Span::default(),
                ..found.clone()
            };
            found.severity = Severity::Error;
            found
        });
        self.mistakes.extend(fatal);
        Some((text, file.manifests.into_iter().map(|manifest| manifest.root).collect()))
    }

    /// The build of `folder` under this name. One that is broken comes back as a file with the errors that say why.
    pub fn build(self, name: String, folder: &Path, is_unrestricted: bool) -> Result<File, Failure> {
        let said = match self
            .obstacle
            .map_or_else(|| output(folder, is_unrestricted, ["kustomize", "kubectl"]), Err)
        {
            Ok(built) => {
                return Ok(File { sources: Sources::Kustomize(self.layers), ..read(name, Ok(&built[..])) });
            }
            Err(Failure::Broken(said)) if !said.contains("external plugins disabled") => said,
            Err(Failure::Broken(_)) => {
                return Err(Failure::NotBuilt(
                    "it needs a kustomize plugin",
                    "build it yourself, and pipe that into `check-manifest -`",
                ));
            }
            Err(missing) => return Err(missing),
        };
        let mut file = File::failed(
            name,
            Code::BuildFailed,
            format!("kustomize cannot build it: {said}"),
            "mend it, and run `kustomize build` to see the result",
        );
        if !self.mistakes.is_empty() {
            file.diagnostics = self.mistakes;
        }
        Ok(file)
    }
}

/// With the first of these programs that is installed.
fn output(folder: &Path, is_unrestricted: bool, programs: [&str; 2]) -> Result<Vec<u8>, Failure> {
    let restrictions = is_unrestricted.then_some("--load-restrictor=LoadRestrictionsNone");
    let build = |program| {
        run(Command::new(program)
            .arg(if program == "kubectl" { "kustomize" } else { "build" })
            .args(restrictions)
            .arg("--")
            .arg(folder))
    };
    let missing = Failure::NotBuilt("kustomize is not installed", "put kustomize or kubectl on PATH");
    programs.into_iter().find_map(build).ok_or(missing)?.map_err(Failure::Broken)
}

/// For `-k`, which fetches what kubectl would.
pub fn of_folder(folder: &Path, is_unrestricted: bool) -> Result<File> {
    let built =
        output(folder, is_unrestricted, ["kubectl", "kustomize"]).map_err(|failure| match failure {
            Failure::NotBuilt(..) => Error::new(
                "could not run `kubectl kustomize`",
                "put kubectl on PATH, or pipe `kustomize build` into `check-manifest -`",
            ),
            Failure::Broken(said) => Error::new(
                format!("kustomize could not build {}: {said}", folder.display()),
                "mend the kustomization, and run `kubectl kustomize` on it to see the result",
            ),
        })?;
    let mut parts = Parts::default();
    parts.add(folder);
    Ok(File {
        sources: Sources::Kustomize(parts.layers),
        ..read(folder.display().to_string(), Ok(&built[..]))
    })
}

/// A kustomization outside the repository, which applies a deployer's own settings to these resources and components.
pub fn overlay(
    resources: &[PathBuf],
    components: &[PathBuf],
    mut settings: Map<String, Json>,
) -> std::io::Result<tempfile::TempDir> {
    let folder = tempfile::tempdir()?;
    let is_name = |part: &Component| matches!(part, Component::Normal(_));
    // Kustomize takes no absolute path.
    let up: PathBuf =
        folder.path().canonicalize()?.components().filter(is_name).map(|_| Component::ParentDir).collect();
    for (field, paths) in [("resources", resources), ("components", components)] {
        let relative = |path: &PathBuf| -> std::io::Result<Json> {
            let below: PathBuf = std::path::absolute(path)?.components().filter(is_name).collect();
            Ok(up.join(below).to_string_lossy().into())
        };
        settings.insert(
            field.into(),
            Json::Array(
                paths
                    .iter()
                    .map(|path| relative(&path.canonicalize().unwrap_or(path.clone())))
                    .try_collect()?,
            ),
        );
    }
    fs::write(folder.path().join(FILE_NAMES[0]), Json::from(settings).to_string())?;
    Ok(folder)
}
