//! The files that go into a kustomization, in the order in which kustomize applies them.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use itertools::Itertools;

use super::{helm_charts, kustomize::file_in, normal, references::is_address, written};
use crate::{
    findings::Code,
    manifest::{
        At, Diagnostic, Node, Severity, Span,
        trace::{Layer, Origin, Role, Written},
    },
    source::Boundary,
};

/// All that goes into a build. It is found without running anything, so nothing is fetched.
pub struct Parts<'a> {
    boundary: &'a Boundary,
    reads_resources: bool,
    pub(super) layers: Vec<Layer>,
    /// Also those that are missing.
    pub paths: BTreeSet<PathBuf>,
    /// What in them would stop kustomize, at its own line.
    pub(super) mistakes: Vec<Diagnostic>,
}

impl<'a> Parts<'a> {
    pub fn new(boundary: &'a Boundary, reads_resources: bool) -> Self {
        Self { boundary, reads_resources, layers: Vec::new(), paths: BTreeSet::new(), mistakes: Vec::new() }
    }

    /// Adds a file of resources, or a folder with a kustomization.
    pub fn add(&mut self, path: &Path) {
        match file_in(path) {
            Some(kustomization) => {
                if let Some((file, roots)) = self.read(&kustomization) {
                    roots.iter().for_each(|root| self.add_settings(path, &file, root));
                }
            }
            None => self.add_file(path, Role::Resource),
        }
    }

    /// For a deployer's object as it is written. A parent may patch it, so what it names may well be missing.
    pub fn add_deployer_settings(&mut self, folder: &Path, file: &Arc<Written>, settings: &Node) {
        let known = self.mistakes.len();
        self.add_settings(folder, file, settings);
        self.mistakes.truncate(known);
    }

    /// `settings` has a kustomization's fields, whose paths start at `folder`.
    fn add_settings(&mut self, folder: &Path, file: &Arc<Written>, settings: &Node) {
        let kustomization = At::new(settings);
        for entry in ["resources", "bases", "components"]
            .into_iter()
            .flat_map(|field| kustomization.get(field).items())
        {
            if let Some(path) = self.local(folder, file, entry) {
                self.add(&path);
            }
        }
        let patches = ["patchesStrategicMerge", "patches", "patchesJson6902"]
            .into_iter()
            .flat_map(|field| kustomization.get(field).items());
        for patch in patches {
            let target = patch.get("target").is_set().then(|| patch.path("target.kind").str().into());
            let given =
                [patch, patch.get("path"), patch.get("patch")].into_iter().find(|one| one.text().is_some());
            match given {
                Some(text) if text.str().contains(['\n', '{', '[']) => {
                    self.layers
                        .extend(text.node().and_then(|node| Layer::inline(file, node, target.clone())));
                }
                Some(path) => self
                    .local(folder, file, path)
                    .iter()
                    .for_each(|path| self.add_file(path, Role::Patch(target.clone()))),
                None => {}
            }
        }
        let fields = |list, field| kustomization.get(list).items().map(move |one| one.get(field));
        let generators =
            ["configMapGenerator", "secretGenerator"].into_iter().cartesian_product(["files", "envs"]);
        let others = ["generators", "transformers", "validators", "configurations", "crds"]
            .into_iter()
            .flat_map(|list| kustomization.get(list).items());
        let others =
            others.chain(generators.flat_map(|(list, field)| fields(list, field).flat_map(At::items)));
        // None of these sets a field of its own, and none is a manifest.
        for text in others
            .chain(fields("replacements", "path"))
            .chain([kustomization.path("openapi.path")])
            .filter_map(At::text)
        {
            let path = normal(&folder.join(text.rsplit('=').next().unwrap_or(text)));
            if path.is_dir() {
                self.add(&path);
            } else {
                self.paths.insert(path);
            }
        }
        self.paths.extend(helm_charts::inputs(folder, kustomization));
        self.layers.push(Layer { file: file.clone(), root: settings.clone(), role: Role::Settings });
    }

    fn local(&mut self, folder: &Path, file: &Arc<Written>, entry: At) -> Option<PathBuf> {
        let (text, span) = (entry.text().filter(|text| !is_address(folder, text))?, entry.node()?.span);
        let path = normal(&folder.join(text));
        if path.exists() {
            return Some(path);
        }
        let message = format!("there is no {}", path.display());
        self.paths.insert(path);
        let missing = Diagnostic::new(Severity::Error, Code::BuildFailed, Span::default(), message);
        self.mistakes.push(Diagnostic { origin: Some(Origin { file: file.clone(), span }), ..missing });
        None
    }

    fn add_file(&mut self, path: &Path, role: Role) {
        if !self.reads_resources || !path.is_file() {
            self.paths.insert(path.into());
            return;
        }
        let Some((file, roots)) = self.read(path) else { return };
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
        let file = self.paths.insert(path.into()).then(|| self.boundary.read(path))?;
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
        Some((text, file.manifests.into_iter().map(|manifest| manifest.root.into()).collect()))
    }
}
