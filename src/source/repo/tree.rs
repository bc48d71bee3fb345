//! A repository's files, kustomizations and charts.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use regex::Regex;
use walkdir::{DirEntry, WalkDir};

use crate::{
    findings::Code,
    manifest::{File, Manifest},
    source::{
        Boundary,
        build::{helm::is_chart, kustomize, normal},
        manifests::has_manifest_suffix,
    },
};

pub struct Tree {
    root: PathBuf,
    pub boundary: Boundary,
    /// The YAML and JSON outside charts and hidden folders.
    pub files: BTreeMap<PathBuf, File>,
    /// Their folders. A Component is left out, as it builds nothing by itself.
    pub kustomizations: Vec<PathBuf>,
    pub charts: Vec<PathBuf>,
}

fn is_hidden(entry: &DirEntry) -> bool {
    entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
}

impl Tree {
    pub fn read(root: &Path, boundary: Boundary, ignored: &[Regex]) -> Self {
        let is_wanted = |entry: &DirEntry| {
            !is_hidden(entry)
                && !ignored.iter().any(|pattern| pattern.is_match(&entry.path().to_string_lossy()))
        };
        let mut walk = WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_wanted);
        let (mut paths, mut folders, mut charts) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(entry) = walk.next() {
            // What cannot be listed is read all the same, and so reported.
            let path =
                normal(entry.as_ref().map_or_else(|error| error.path().unwrap_or(root), DirEntry::path));
            if entry.is_err() || (path.is_file() && has_manifest_suffix(&path)) {
                paths.push(path);
            } else if is_chart(&path) {
                charts.push(path);
                // For a link, this would skip the rest of the folder that holds it.
                if entry.is_ok_and(|entry| entry.file_type().is_dir() || entry.depth() == 0) {
                    walk.skip_current_dir();
                }
            } else if kustomize::file_in(&path).is_some() {
                folders.push(path);
            }
        }
        let files: BTreeMap<_, _> =
            paths.into_par_iter().map(|path| (path.clone(), boundary.read(&path))).collect();
        let is_component = |folder: &PathBuf| {
            let own = kustomize::file_in(folder).and_then(|path| files.get(&path));
            own.is_some_and(|file| file.manifests.iter().any(|manifest| manifest.kind() == "Component"))
        };
        let kustomizations = folders.into_iter().filter(|folder| !is_component(folder)).collect();
        Self { root: normal(root), boundary, files, kustomizations, charts }
    }

    pub fn manifests(&self) -> impl Iterator<Item = (&PathBuf, &Manifest)> {
        self.files.iter().flat_map(|(path, file)| file.manifests.iter().map(move |manifest| (path, manifest)))
    }

    /// Whether a file is meant for a cluster. One that cannot be read is, if it has the words.
    pub fn has_manifests(file: &File) -> bool {
        let is_object = |one: &Manifest| {
            !one.api_version().is_empty()
                && one.root.get("metadata").is_some()
                && one.group() != "kustomize.config.k8s.io"
        };
        let is_broken = |code| {
            matches!(code, Code::Unreadable | Code::OutsideRepository)
                || (file.text.contains("apiVersion") && code != Code::UnrenderedTemplate)
        };
        file.manifests.iter().any(is_object) || file.diagnostics.iter().any(|found| is_broken(found.code))
    }

    pub fn makes_applications(&self, chart: &Path) -> bool {
        let templates = WalkDir::new(chart.join("templates"))
            .into_iter()
            .filter_entry(|entry| self.boundary.contains(entry.path()))
            .flatten()
            .filter(|entry| entry.file_type().is_file());
        templates
            .map(|entry| self.boundary.read(entry.path()))
            .any(|file| file.text.contains("kind: Application"))
    }

    /// The path may lead out of the repository.
    pub fn path(&self, from_root: &str) -> PathBuf {
        normal(&self.root.join(from_root.trim_start_matches('/')))
    }

    pub fn is_root(&self, folder: &Path) -> bool {
        folder == self.root
    }

    /// The manifests in a folder or, with `deep`, below it too.
    pub fn manifests_in<'a>(&'a self, folder: &'a Path, deep: bool) -> impl Iterator<Item = &'a PathBuf> {
        let is_inside = move |path: &Path| match path.parent().map(normal) {
            Some(parent) if deep => parent.starts_with(folder) || self.is_root(folder),
            parent => parent.as_deref() == Some(folder),
        };
        self.files
            .iter()
            .filter(move |(path, file)| is_inside(path) && Self::has_manifests(file))
            .map(|(path, _)| path)
    }
}
