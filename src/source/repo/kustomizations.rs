//! Which kustomization uses which file.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use itertools::Itertools;

use super::tree::Tree;
use crate::{
    parallel,
    source::build::{Parts, kustomize},
};

pub struct Kustomizations<'a> {
    tree: &'a Tree,
    /// By file, the folders whose builds read it.
    users: HashMap<PathBuf, Vec<&'a Path>>,
}

impl<'a> Kustomizations<'a> {
    pub fn of(tree: &'a Tree) -> Self {
        let inputs = |folder: &'a PathBuf| {
            let mut parts = Parts::new(&tree.boundary, false);
            parts.add(folder);
            parts.paths.into_iter().map(move |path| (path, folder.as_path()))
        };
        let pairs: Vec<_> = parallel::flat_map(&tree.kustomizations, inputs);
        Self { tree, users: pairs.into_iter().into_group_map() }
    }

    /// Whether any kustomization reads this file.
    pub fn is_input(&self, path: &Path) -> bool {
        self.users.contains_key(path)
    }

    /// Whether no other kustomization uses it. A Component builds nothing by itself.
    pub fn is_top(&self, folder: &Path) -> bool {
        let is_component = self
            .tree
            .kustomization(folder)
            .is_some_and(|file| file.manifests.iter().any(|one| one.kind() == "Component"));
        !is_component
            && kustomize::file_in(folder)
                .and_then(|file| self.users.get(&file))
                .is_some_and(|users| users.len() == 1)
    }

    pub fn tops_above(&self, path: &Path) -> Vec<&'a Path> {
        self.users.get(path).into_iter().flatten().copied().filter(|folder| self.is_top(folder)).collect()
    }
}
