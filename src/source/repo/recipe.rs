//! How one target is built.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value as Json};

use super::Tree;
use crate::{
    findings::{Bearing, Code},
    manifest::{At, File, Manifest, Node, Span, deploy::Deploy, trace::Origin},
    simulation::Deployer,
    source::{
        Boundary,
        boundary::refusal,
        build::{
            Complaint, Failure, Parts, Programs, Secrets, helm,
            kustomize::{Overlay, Restrictions},
            written,
        },
    },
};

/// Why a target is not built, what to do instead, and how much that weighs on the verdict.
pub type Lacking = (&'static str, &'static str, Bearing);

pub const ELSEWHERE: Lacking =
    ("the source is another repository", "run --repo on a checkout of that", Bearing::Caveat);
pub const REMOTE_CHART: Lacking = ("the chart is remote", "check it with `helm placement`", Bearing::Caveat);
pub const REMOTE_VALUES: Lacking =
    ("a values file is remote", "keep that file in the repository", Bearing::Caveat);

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
    /// Its folder, which lies outside the repository.
    Outside(PathBuf),
    /// With the folder that it would be built from, if that is here.
    Lacks(Lacking, Option<PathBuf>),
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
            Builder::Missing(_) | Builder::Outside(_) | Builder::Lacks(..) => self.name.clone(),
        };
        format!("{what} {:?}", (&self.deploy.namespace, &self.deploy.variables))
    }

    /// The files that it reads, or its chart's folder.
    pub fn inputs(&self, boundary: &Boundary) -> BTreeSet<PathBuf> {
        match &self.builder {
            Builder::Files(paths) => paths.iter().cloned().collect(),
            Builder::Kustomize(overlay) => self.parts(overlay, boundary).paths,
            Builder::Helm(folder, options) => options.value_files.iter().chain([folder]).cloned().collect(),
            Builder::Lacks(_, Some(folder)) => walkdir::WalkDir::new(folder)
                .follow_root_links(false)
                .into_iter()
                .flatten()
                .map(walkdir::DirEntry::into_path)
                .collect(),
            Builder::Missing(_) | Builder::Outside(_) | Builder::Lacks(_, None) => BTreeSet::new(),
        }
    }

    fn parts<'a>(&self, overlay: &Overlay, boundary: &'a Boundary) -> Parts<'a> {
        let mut parts = Parts::new(boundary);
        overlay.resources.iter().chain(&overlay.components).for_each(|path| parts.add(path));
        if let Some((at, root)) = &self.pointer
            && let Some(settings) = At::new(root).path(self.settings_at).node()
        {
            parts.add_settings(&overlay.folder, &at.file, settings);
        }
        parts
    }

    /// A broken build is a file with the error that says why.
    pub fn build(&self, programs: &Programs, version: &str) -> Result<Vec<File>, Lacking> {
        let boundary = &programs.boundary;
        let (built, folder) = match &self.builder {
            Builder::Files(paths) => return Ok(paths.iter().map(|path| boundary.read(path)).collect()),
            Builder::Lacks(lacking, _) => return Err(*lacking),
            Builder::Missing(folder) => {
                (Err(Failure::broken(format!("there is no folder {}", folder.display()))), folder)
            }
            Builder::Outside(folder) => (Err(Failure::Outside(folder.display().to_string(), None)), folder),
            Builder::Helm(folder, options) => {
                let namespace = self.deploy.namespace.as_deref().unwrap_or("default");
                (helm::build(programs, folder, options, namespace, version), folder)
            }
            Builder::Kustomize(overlay) => {
                let restrictions = Restrictions::of(self.deploy.deployer);
                (overlay.build(programs, self.parts(overlay, boundary), restrictions), &overlay.folder)
            }
        };
        let name = folder.display().to_string();
        let (mut file, origin) = match built {
            Ok(file) => return Ok(vec![file]),
            Err(Failure::NotBuilt(what, how)) => return Err((what, how, Bearing::Caveat)),
            Err(Failure::NoBuilder(what, how)) => return Err((what, how, Bearing::Decisive)),
            Err(Failure::Outside(path, origin)) => (refusal(name, &path), origin),
            Err(Failure::Broken(said)) => {
                let secrets = match &self.builder {
                    Builder::Helm(folder, options) => helm::secrets(boundary, Some(folder), options),
                    _ => Secrets::default(),
                };
                let message = format!("{} cannot be built: {}", self.name, said.shown(secrets));
                let help = "mend it; the other targets were checked";
                (File::failed(name, Code::BuildFailed, message, help), line_named(&said, folder, boundary))
            }
        };
        file.diagnostics[0].origin = origin.or_else(|| self.path_field());
        Ok(vec![file])
    }

    /// Where the deployer's object points at the folder.
    fn path_field(&self) -> Option<Origin> {
        let (at, root) = self.pointer.as_ref()?;
        let path =
            ["spec.path", "spec.source.path"].iter().find_map(|field| At::new(root).path(field).node());
        Some(Origin { span: path.map_or(at.span, |node| node.span), file: at.file.clone() })
    }
}

/// The line of a chart's file that Helm's error names. A template can make Helm name any path.
fn line_named(said: &Complaint, folder: &Path, boundary: &Boundary) -> Option<Origin> {
    said.words().find_map(|word| {
        let mut parts = word.split_once('/')?.1.split(':');
        let path =
            Some(folder.join(parts.next()?)).filter(|path| boundary.contains(path) && path.is_file())?;
        let file = written(&boundary.read(&path));
        let line: usize = parts.next().and_then(|line| line.parse().ok()).unwrap_or(1);
        let start: usize = file.text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        Some(Origin {
            span: Span { start: start as u32, end: (start + 1).min(file.text.len()) as u32 },
            file,
        })
    })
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
