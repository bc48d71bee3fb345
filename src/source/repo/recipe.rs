//! How one target is built.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value as Json};

use super::Tree;
use crate::{
    findings::Code,
    manifest::{At, File, Manifest, Node, Span, deploy::Deploy, trace::Origin},
    simulation::Deployer,
    source::{
        build::{
            Failure, helm,
            kustomize::{self, Parts},
            written,
        },
        manifests::read_path,
    },
};

/// Why a target is not built, and what to do instead.
pub type Lacking = (&'static str, &'static str);

pub const ELSEWHERE: Lacking = ("the source is another repository", "run --repo on a checkout of that");
pub const REMOTE_CHART: Lacking = ("the chart is remote", "check it with `helm placement`");

pub struct Recipe {
    pub name: String,
    builder: Builder,
    pub deploy: Deploy,
    /// The field of the deployer's object that holds its kustomize settings.
    settings_at: &'static str,
    /// That object as it was written, and where.
    pointer: Option<(Origin, Node)>,
}

pub enum Builder {
    Files(Vec<PathBuf>),
    Kustomize(Overlay),
    Helm(PathBuf, helm::Options),
    /// Its folder, which is not there.
    Missing(PathBuf),
    /// With the folder that it would be built from, if that is here.
    Lacks(Lacking, Option<PathBuf>),
}

/// A deployer's own settings, over a folder.
#[derive(Default)]
pub struct Overlay {
    pub folder: PathBuf,
    /// The folder itself if it has a kustomization, and else what is in it.
    pub resources: Vec<PathBuf>,
    pub components: Vec<PathBuf>,
    /// Other fields of a kustomization.
    pub settings: Map<String, Json>,
}

impl Overlay {
    fn is_plain(&self) -> bool {
        self.components.is_empty() && self.settings.is_empty()
    }
}

impl Recipe {
    pub fn new(name: String, builder: Builder, deploy: Deploy, settings_at: &'static str) -> Self {
        let builder = match builder {
            Builder::Kustomize(overlay)
                if overlay.is_plain() && overlay.resources.iter().all(|path| path.is_file()) =>
            {
                Builder::Files(overlay.resources)
            }
            other => other,
        };
        Self { name, builder, deploy, settings_at, pointer: None }
    }

    pub fn of_files(paths: Vec<PathBuf>, deploy: &Deploy) -> Self {
        Self::new(String::new(), Builder::Files(paths), deploy.clone(), "")
    }

    pub fn of_kustomization(folder: &Path, deploy: &Deploy) -> Self {
        let overlay = Overlay { folder: folder.into(), resources: vec![folder.into()], ..Overlay::default() };
        Self::new(folder.display().to_string(), Builder::Kustomize(overlay), deploy.clone(), "")
    }

    pub fn of_chart(folder: &Path, deploy: &Deploy) -> Self {
        let own =
            Deploy { namespace: deploy.namespace.clone(), ..Deploy::by(Deployer::Helm { is_upgrade: None }) };
        let options = helm::Options { release: "release-name".into(), ..helm::Options::default() };
        Self::new(folder.display().to_string(), Builder::Helm(folder.into(), options), own, "")
    }

    /// Notes where its object was written, which may be in a source of `file`.
    pub fn written_in(mut self, tree: &Tree, file: &File, manifest: &Manifest) -> Self {
        let index = file.manifests.iter().position(|other| std::ptr::eq(other, manifest)).unwrap_or_default();
        let origin = file
            .origin_of(index, "kind")
            .unwrap_or_else(|| Origin { file: written(file), span: manifest.span_of("kind") });
        let own =
            tree.files.get(Path::new(&origin.file.name)).into_iter().flat_map(|source| &source.manifests);
        let root = own.map(|one| &one.root).rfind(|root| root.span.start <= origin.span.start);
        self.pointer = Some((origin, root.cloned().unwrap_or_default()));
        self
    }

    pub fn place(&self) -> (String, u32) {
        self.pointer.as_ref().map(|(at, _)| (at.file.name.clone(), at.span.start)).unwrap_or_default()
    }

    /// Recipes with one key give the same target.
    pub fn key(&self) -> String {
        let what = match &self.builder {
            Builder::Files(paths) => format!("{paths:?}"),
            Builder::Kustomize(Overlay { resources, components, settings, .. }) => {
                format!("{:?}", (resources, components, settings))
            }
            Builder::Helm(folder, options) => format!("{:?}", (folder, options)),
            Builder::Missing(_) | Builder::Lacks(..) => self.name.clone(),
        };
        format!("{what} {:?}", (&self.deploy.namespace, &self.deploy.variables))
    }

    /// The files that it reads, or its chart's folder.
    pub fn inputs(&self) -> BTreeSet<PathBuf> {
        match &self.builder {
            Builder::Files(paths) => paths.iter().cloned().collect(),
            Builder::Kustomize(overlay) => self.parts(overlay).paths,
            Builder::Helm(folder, options) => options.value_files.iter().chain([folder]).cloned().collect(),
            Builder::Lacks(_, Some(folder)) => walkdir::WalkDir::new(folder)
                .into_iter()
                .flatten()
                .map(walkdir::DirEntry::into_path)
                .collect(),
            Builder::Missing(_) | Builder::Lacks(_, None) => BTreeSet::new(),
        }
    }

    fn parts(&self, overlay: &Overlay) -> Parts {
        let mut parts = Parts::default();
        overlay.resources.iter().chain(&overlay.components).for_each(|path| parts.add(path));
        if let Some((at, root)) = &self.pointer
            && let Some(settings) = At::new(root).path(self.settings_at).node()
        {
            parts.add_settings(&overlay.folder, &at.file, settings);
        }
        parts
    }

    /// A broken build is a file with the error that says why.
    pub fn build(&self, version: &str) -> Result<Vec<File>, Lacking> {
        let is_flux = self.deploy.deployer == Deployer::Flux;
        let (built, folder) = match &self.builder {
            Builder::Files(paths) => return Ok(paths.iter().map(|path| read_path(path)).collect()),
            Builder::Lacks(lacking, _) => return Err(*lacking),
            Builder::Missing(folder) => {
                (Err(Failure::Broken(format!("there is no folder {}", folder.display()))), folder)
            }
            Builder::Helm(folder, options) => (
                helm::build(folder, options, self.deploy.namespace.as_deref().unwrap_or("default"), version),
                folder,
            ),
            Builder::Kustomize(own @ Overlay { folder, resources, components, settings }) => {
                let (name, parts) = (folder.display().to_string(), self.parts(own));
                let built = match own.is_plain() && resources[..] == [folder.clone()] {
                    true => parts.build(name, folder, is_flux),
                    false => kustomize::overlay(resources, components, settings.clone())
                        .map_err(|error| Failure::Broken(error.to_string()))
                        .and_then(|overlay| parts.build(name, overlay.path(), is_flux)),
                };
                (built, folder)
            }
        };
        match built {
            Ok(file) => Ok(vec![file]),
            Err(Failure::NotBuilt(what, how)) => Err((what, how)),
            Err(Failure::Broken(said)) => {
                let mut file = File::failed(
                    folder.display().to_string(),
                    Code::BuildFailed,
                    format!("{} cannot be built: {said}", self.name),
                    "mend it; the other targets were checked",
                );
                file.diagnostics[0].origin = self.blame(folder, &said);
                Ok(vec![file])
            }
        }
    }

    /// The line that Helm names, or else the object that points at the folder.
    fn blame(&self, folder: &Path, said: &str) -> Option<Origin> {
        let named = said.split([' ', '(', ')']).find_map(|word| {
            let mut parts = word.split_once('/')?.1.split(':');
            let file = Some(folder.join(parts.next()?))
                .filter(|path| path.is_file())
                .map(|path| written(&read_path(&path)))?;
            let line: usize = parts.next().and_then(|line| line.parse().ok()).unwrap_or(1);
            let start: usize =
                file.text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
            Some(Origin {
                span: Span { start: start as u32, end: (start + 1).min(file.text.len()) as u32 },
                file,
            })
        });
        named.or_else(|| {
            let (at, root) = self.pointer.as_ref()?;
            let own = At::new(root);
            let path = ["spec.path", "spec.source.path"].iter().find_map(|field| own.path(field).node());
            Some(Origin { span: path.map_or(at.span, |node| node.span), file: at.file.clone() })
        })
    }
}

/// Those of an object's fields that are set, under a kustomization's names for them.
pub fn settings(object: &Json, names: &[(&str, &str)]) -> Map<String, Json> {
    names
        .iter()
        .filter_map(|(own, kustomize)| {
            Some((kustomize.to_string(), object.pointer(own).filter(|value| !value.is_null())?.clone()))
        })
        .collect()
}
