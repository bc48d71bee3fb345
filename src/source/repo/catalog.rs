//! The targets that have been built, and an index of the objects that pointers refer to by name.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use super::{argo_cd, flux, tree::Tree};
use crate::{
    manifest::{
        File, Manifest,
        trace::{Origin, Written},
    },
    model::Text,
    source::build::{Target, written},
};

/// Which of a target's objects `--changed-since` reaches.
pub enum Reach {
    All,
    /// Those that are written in these files.
    Files(BTreeSet<PathBuf>),
}

/// What a target hands down to those that it leads to.
#[derive(Clone, Copy, Default)]
pub struct Lineage {
    /// Targets that come from one root are taken to be one cluster's.
    pub root: usize,
    pub depth: usize,
    /// Those of the chart at its root.
    pub values: RootValues,
    /// What deploys its pointer could not be built, and may patch that pointer.
    pub lacks_parent: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum RootValues {
    #[default]
    Complete,
    /// They are meant for the chart's tests, so those that it hands down may be incomplete.
    ForTests,
    /// Its defaults have blanks, and so may the paths and the values that it hands down.
    WithBlanks,
}

pub struct Built {
    pub target: Target,
    pub lineage: Lineage,
    pub reach: Reach,
    /// False for one that was built only to find its pointers.
    pub is_checked: bool,
    /// It was built without its own settings, only to learn them.
    pub is_trial: bool,
    /// The text of each of its files, shared by their pointers.
    pub texts: Vec<OnceLock<Arc<Written>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place<'a> {
    /// A file as it is written, and the object's index in it.
    Written(&'a Path, usize),
    /// The indices of a target, its file and the object.
    Built(usize, usize, usize),
}

pub struct Catalog<'a> {
    pub tree: &'a Tree,
    pub built: Vec<Built>,
    /// By kind and name.
    index: HashMap<(Text, Text), Vec<Place<'a>>>,
    texts: HashMap<&'a Path, OnceLock<Arc<Written>>>,
    /// The Flux sources, by name, from which a pointer takes a folder that is here.
    pub own_sources: HashSet<Text>,
    /// The same for Argo CD's addresses.
    pub own_addresses: HashSet<String>,
    /// The ConfigMaps that pointers take values or variables from.
    pub named_maps: HashSet<Text>,
}

/// Whether pointers refer to such an object.
pub fn is_looked_up(manifest: &Manifest) -> bool {
    manifest.kind() == "ConfigMap"
        || manifest.group().starts_with("source.") && manifest.group().ends_with(".fluxcd.io")
}

impl<'a> Catalog<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        let (built, index, own_sources, own_addresses, named_maps) = Default::default();
        let texts = tree.files.keys().map(|path| (path.as_path(), OnceLock::new())).collect();
        let mut catalog = Self { tree, built, index, texts, own_sources, own_addresses, named_maps };
        for (path, file) in &tree.files {
            file.manifests
                .iter()
                .enumerate()
                .for_each(|(index, manifest)| catalog.note(manifest, Place::Written(path, index)));
        }
        catalog
    }

    /// Returns the places of its objects.
    pub fn add(&mut self, built: Built) -> Vec<Place<'a>> {
        let mut places = Vec::new();
        for (number, file) in built.target.files.iter().enumerate() {
            for (index, manifest) in file.manifests.iter().enumerate() {
                let place = *places.push_mut(Place::Built(self.built.len(), number, index));
                self.note(manifest, place);
            }
        }
        self.built.push(built);
        places
    }

    fn note(&mut self, manifest: &Manifest, place: Place<'a>) {
        if is_looked_up(manifest) {
            self.index.entry((manifest.kind().into(), manifest.name().into())).or_default().push(place);
        }
        let sources = ["spec.valuesFrom", "spec.postBuild.substituteFrom"]
            .into_iter()
            .flat_map(|list| manifest.at().path(list).items());
        self.named_maps.extend(sources.map(|source| source.get("name").str().into()));
        self.own_sources.extend(flux::source_found_here(self.tree, manifest));
        self.own_addresses.extend(argo_cd::addresses_found_here(self.tree, manifest));
    }

    pub fn file(&self, place: Place) -> (&File, usize) {
        match place {
            Place::Written(path, index) => (&self.tree.files[path], index),
            Place::Built(target, file, index) => (&self.built[target].target.files[file], index),
        }
    }

    pub fn manifest(&self, place: Place) -> &Manifest {
        let (file, index) = self.file(place);
        &file.manifests[index]
    }

    pub fn target(&self, place: Place) -> Option<&Built> {
        if let Place::Built(target, ..) = place { Some(&self.built[target]) } else { None }
    }

    pub fn text(&self, place: Place) -> Arc<Written> {
        let shared = match place {
            Place::Written(path, _) => &self.texts[path],
            Place::Built(target, file, _) => &self.built[target].texts[file],
        };
        shared.get_or_init(|| written(self.file(place).0)).clone()
    }

    /// Where in the repository an object was written, or else what led to it.
    pub fn origin(&self, place: Place) -> Origin {
        let (file, index) = self.file(place);
        let as_it_stands = || Origin { file: self.text(place), span: file.manifests[index].span_of("kind") };
        file.origin_of(index, "kind").or_else(|| file.deployed_by.clone()).unwrap_or_else(as_it_stands)
    }

    pub fn named(&self, kind: &str, name: &str) -> &[Place<'a>] {
        self.index.get(&(kind.into(), name.into())).map_or(&[], Vec::as_slice)
    }

    pub fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Manifest> {
        self.index
            .iter()
            .filter(move |((indexed, _), _)| indexed == kind)
            .flat_map(|(_, places)| places)
            .map(|place| self.manifest(*place))
    }
}
