//! A repository's files, kustomizations and charts.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use regex::Regex;
use walkdir::{DirEntry, WalkDir};

use crate::{
    cluster::Version,
    findings::Code,
    manifest::{File, Manifest, schema, validate},
    parallel,
    source::{
        Boundary,
        boundary::{is_git_folder, resolved},
        build::{fetch::git, helm::is_chart, kustomize, normal},
        manifests::{has_manifest_suffix, read_path},
    },
};

pub struct Tree {
    pub root: PathBuf,
    pub boundary: Boundary,
    ignored: Vec<Regex>,
    /// The addresses of its git remotes, as `git::identity` writes them.
    pub remotes: Vec<String>,
    /// The YAML and JSON outside charts.
    pub files: BTreeMap<PathBuf, File>,
    /// Their folders, those of Components too.
    pub kustomizations: Vec<PathBuf>,
    pub charts: Vec<PathBuf>,
}

/// The folder that holds a path, and each above it. For a relative path they end in `.`.
pub fn folders_above(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).map(|folder| if folder.as_os_str().is_empty() { Path::new(".") } else { folder })
}

/// A path from a folder that holds it.
pub fn within<'a>(folder: &Path, path: &'a Path) -> &'a Path {
    path.strip_prefix(folder).unwrap_or(path)
}

/// Nothing else is taken from `.git`, and the addresses are only compared.
fn remotes(root: &Path) -> Vec<String> {
    let path = root.join(".git/config");
    let settings = if path.is_file() { read_path(&path).text } else { String::new() };
    let sections = settings.split('[').filter(|section| section.starts_with("remote "));
    sections
        .flat_map(str::lines)
        .filter_map(|line| line.trim().strip_prefix("url = "))
        .map(git::identity)
        .collect()
}

impl Tree {
    pub fn read(root: &Path, boundary: Boundary, ignored: &[Regex]) -> Self {
        let (files, kustomizations, charts) = Default::default();
        let mut tree = Self {
            root: normal(root),
            boundary,
            ignored: ignored.to_vec(),
            remotes: remotes(root),
            files,
            kustomizations,
            charts,
        };
        let is_cache = |entry: &DirEntry| {
            entry.file_name() == "fetched" && tree.boundary.is_fetched(resolved(entry.path()))
        };
        let is_wanted = |entry: &DirEntry| {
            !is_git_folder(entry.file_name()) && !tree.is_ignored(entry.path()) && !is_cache(entry)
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
        drop(walk);
        tree.files =
            parallel::map(paths, |path| (path.clone(), tree.boundary.read(&path))).into_iter().collect();
        Self { kustomizations: folders, charts, ..tree }
    }

    pub fn is_ignored(&self, path: &Path) -> bool {
        self.ignored.iter().any(|pattern| pattern.is_match(&path.to_string_lossy()))
    }

    /// What lies in a hidden folder is built only if something points at it.
    pub fn is_hidden(&self, path: &Path) -> bool {
        path != self.root
            && within(&self.root, path).iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
    }

    pub fn manifests(&self) -> impl Iterator<Item = (&PathBuf, &Manifest)> {
        self.files.iter().flat_map(|(path, file)| file.manifests.iter().map(move |manifest| (path, manifest)))
    }

    /// The kustomization of a folder.
    pub fn kustomization(&self, folder: &Path) -> Option<&File> {
        ["kustomization.yaml", "kustomization.yml"]
            .iter()
            .find_map(|name| self.files.get(&normal(&folder.join(name))))
    }

    /// The API versions and kinds that it defines or uses, and that its cluster therefore serves.
    pub fn custom_kinds(&self) -> BTreeSet<(String, String)> {
        let mut kinds = BTreeSet::new();
        for (_, manifest) in self.manifests() {
            let spec = manifest.at().get("spec");
            if validate::is_definition(manifest) {
                let served =
                    spec.get("versions").items().filter(|version| version.get("served").bool() == Some(true));
                let api_versions = served
                    .map(|version| format!("{}/{}", spec.get("group").str(), version.get("name").str()));
                kinds.extend(
                    api_versions.map(|api_version| (api_version, spec.path("names.kind").str().into())),
                );
            } else if schema::is_custom(manifest.api_version(), manifest.kind()) {
                kinds.insert((manifest.api_version().into(), manifest.kind().into()));
            }
        }
        kinds
    }

    pub fn makes_pointers(&self, chart: &Path) -> bool {
        self.templates_mention(chart, &["kind: Application", "toolkit.fluxcd.io/"])
    }

    pub fn templates_mention(&self, chart: &Path, phrases: &[&str]) -> bool {
        let templates = WalkDir::new(chart.join("templates"))
            .into_iter()
            .filter_entry(|entry| self.boundary.contains(entry.path()))
            .flatten()
            .filter(|entry| entry.file_type().is_file());
        templates
            .map(|entry| self.boundary.read(entry.path()))
            .any(|file| phrases.iter().any(|phrase| file.text.contains(phrase)))
    }

    /// The path may lead out of the repository.
    pub fn path(&self, from_root: &str) -> PathBuf {
        from_top(&self.root, from_root)
    }

    /// Whether a path names a folder here. The top does not count, since any repository has one.
    pub fn has_folder(&self, from_root: &str) -> bool {
        Some(self.path(from_root))
            .is_some_and(|folder| folder != self.root && self.boundary.contains(&folder) && folder.is_dir())
    }

    /// All that lies below a folder of this or a fetched repository, down to a depth. Links to folders are not entered.
    pub fn walk(&self, folder: &Path, depth: usize, enters: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        let mut walk = WalkDir::new(folder).min_depth(1).max_depth(depth).sort_by_file_name().into_iter();
        let mut paths = Vec::new();
        while let Some(entry) = walk.next() {
            let path =
                normal(entry.as_ref().map_or_else(|error| error.path().unwrap_or(folder), DirEntry::path));
            let is_cache = || path.ends_with("fetched") && self.boundary.fetched() == Some(&resolved(&path));
            let is_wanted =
                !path.file_name().is_some_and(is_git_folder) && !self.is_ignored(&path) && !is_cache();
            if entry.is_ok_and(|entry| entry.file_type().is_dir()) && !(is_wanted && enters(&path)) {
                walk.skip_current_dir();
            }
            paths.extend(is_wanted.then_some(path));
        }
        paths
    }
}

/// A deployer's paths start at the top of their repository, with or without a slash.
pub fn from_top(top: &Path, path: &str) -> PathBuf {
    normal(&top.join(path.trim_start_matches('/')))
}

/// Whether a file is meant for a cluster, even if one of its first fields is misspelt or it cannot be read.
pub fn has_manifests(file: &File) -> bool {
    let is_object = |one: &Manifest| {
        let fields =
            ["apiVersion", "kind", "metadata", "spec"].iter().filter(|field| one.root.get(field).is_some());
        let is_named =
            one.root.get("metadata").is_some() && !(one.api_version().is_empty() && one.kind().is_empty());
        let is_built_in = schema::is_built_in(one.api_version(), one.kind(), Version::NEWEST);
        (is_named || is_built_in || fields.count() == 3) && one.group() != "kustomize.config.k8s.io"
    };
    let is_broken = |found: &crate::manifest::Diagnostic| match found.code {
        Code::Unreadable | Code::OutsideRepository => true,
        Code::UnrenderedTemplate => false,
        // An Ansible playbook is a list too.
        Code::NotAnObject => File::is_bare_list(found),
        _ => file.text.contains("apiVersion"),
    };
    file.manifests.iter().any(is_object) || file.diagnostics.iter().any(is_broken)
}
