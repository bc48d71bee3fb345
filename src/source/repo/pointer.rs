//! One object of Flux or Argo CD, with what it can look up as its recipes are made.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
    path::{Path, PathBuf},
};

use itertools::Itertools;

use super::{
    argo_cd,
    catalog::{Lineage, Place, Reach, RootValues},
    flux,
    recipe::{Pointed, Recipe},
    search::Search,
    tree::Tree,
};
use crate::{
    manifest::{
        At, Manifest, Node,
        trace::{GivenValues, Layer, Origin, Sources},
    },
    source::build::{
        Failure,
        fetch::{RemoteChart, git},
    },
};

#[derive(Clone, Copy, PartialEq)]
pub enum PointerKind {
    Kustomization,
    HelmRelease,
    Application,
    ApplicationSet,
}

impl PointerKind {
    pub fn of(manifest: &Manifest) -> Option<Self> {
        Some(match (manifest.group(), manifest.kind()) {
            ("kustomize.toolkit.fluxcd.io", "Kustomization") => Self::Kustomization,
            ("helm.toolkit.fluxcd.io", "HelmRelease") => Self::HelmRelease,
            ("argoproj.io", "Application") => Self::Application,
            ("argoproj.io", "ApplicationSet") => Self::ApplicationSet,
            _ => return None,
        })
    }
}

pub struct Pointer<'a> {
    pub search: &'a Search<'a>,
    pub tree: &'a Tree,
    pub manifest: &'a Manifest,
    pub place: Place<'a>,
    pub lineage: Lineage,
    /// False while it is not known to be deployed.
    may_fetch: bool,
    /// Whether `--changed-since` reaches it, or anything that it has looked up so far.
    is_changed: Cell<bool>,
    /// The addresses from which the Applications of an ApplicationSet take a folder that is here.
    pub own_addresses: RefCell<HashSet<String>>,
}

impl<'a> Pointer<'a> {
    pub fn new(search: &'a Search<'a>, place: Place<'a>, lineage: Lineage, may_fetch: bool) -> Self {
        let (tree, manifest) = (search.catalog.tree, search.catalog.manifest(place));
        let pointer = Self {
            search,
            tree,
            manifest,
            place,
            lineage,
            may_fetch,
            own_addresses: RefCell::default(),
            is_changed: Cell::new(search.changes.is_none()),
        };
        pointer.uses(place);
        pointer
    }

    pub fn recipes(&self) -> Vec<Recipe> {
        let mut recipes = match PointerKind::of(self.manifest) {
            Some(PointerKind::Kustomization) => vec![flux::kustomization(self)],
            Some(PointerKind::HelmRelease) => vec![flux::helm_release(self)],
            Some(PointerKind::Application) => argo_cd::application(self, self.manifest.at()),
            Some(PointerKind::ApplicationSet) => argo_cd::application_set(self),
            None => Vec::new(),
        };
        let origin = self.search.catalog.origin(self.place);
        let pointed = Pointed { as_written: self.document_at(&origin).cloned().unwrap_or_default(), origin };
        for recipe in &mut recipes {
            recipe.deploy.lacks_values |= self.lineage.values != RootValues::Complete;
            (recipe.pointer, recipe.lineage, recipe.is_changed) =
                (Some(pointed.clone()), self.lineage, self.is_changed.get());
        }
        recipes
    }

    fn document_at(&self, origin: &Origin) -> Option<&Node> {
        let documents = &self.tree.files.get(Path::new(&origin.file.name))?.manifests;
        let next = documents.partition_point(|document| document.root.span.start <= origin.span.start);
        Some(&documents[next.checked_sub(1)?].root)
    }

    pub fn spec(&self) -> At<'a> {
        self.manifest.at().get("spec")
    }

    fn uses(&self, place: Place) {
        let catalog = &self.search.catalog;
        let is_reached = || match (place, catalog.target(place).map(|built| &built.reach)) {
            (Place::Written(path, _), _) => self.search.changes.is_some_and(|changes| changes.touch(path)),
            (_, Some(Reach::Files(files))) if files.is_empty() => false,
            (_, Some(Reach::Files(files))) => {
                let origin = catalog.origin(place);
                files.contains(Path::new(&origin.file.name)) || self.document_at(&origin).is_none()
            }
            _ => true,
        };
        self.is_changed.set(self.is_changed.get() || is_reached());
    }

    /// Notes a file or folder that its recipes depend on.
    pub fn reads(&self, path: &Path) {
        self.is_changed
            .set(self.is_changed.get() || self.search.changes.is_some_and(|changes| changes.touch(path)));
    }

    /// The object that it means by a name: one that is deployed alongside, or else in the same cluster, or else any,
    /// as long as all of those say the same.
    pub fn find(&self, kind: &str, name: &str, namespace: &str) -> Option<Place<'a>> {
        let catalog = &self.search.catalog;
        let distance = |place: &Place| match (*place, self.place, catalog.target(*place)) {
            (Place::Built(theirs, ..), Place::Built(ours, ..), _) if theirs == ours => Some(0),
            (Place::Written(theirs, _), Place::Written(ours, _), _) if theirs == ours => Some(0),
            (.., Some(built)) => {
                (!built.is_trial).then_some(if built.lineage.root == self.lineage.root { 1 } else { 3 })
            }
            _ => Some(2),
        };
        let is_in_namespace = |place: &&Place| {
            let theirs = catalog.manifest(**place).namespace();
            theirs == namespace || theirs.is_empty() || namespace.is_empty()
        };
        let candidates = catalog
            .named(kind, name)
            .iter()
            .filter(is_in_namespace)
            .filter_map(|place| Some((distance(place)?, *place)));
        let nearest = candidates.min_set_by_key(|(distance, _)| *distance);
        nearest.iter().for_each(|(_, place)| self.uses(*place));
        let content =
            |place| ["data", "spec"].map(|field| catalog.manifest(place).root.get(field).map(Node::to_json));
        (nearest.len() == 1 || nearest.iter().map(|(_, place)| content(*place)).all_equal())
            .then(|| Some(nearest.first()?.1))?
    }

    /// The top of another repository.
    pub fn checkout(&self, address: &str, revision: &str) -> Result<PathBuf, Failure> {
        if self.may_fetch { git::checkout(self.search.programs, address, revision) } else { not_fetched() }
    }

    /// Call this after all lookups, since no chart is fetched for a release that no change reaches.
    pub fn pull(&self, chart: &RemoteChart) -> Result<PathBuf, Failure> {
        if self.may_fetch && self.is_changed.get() {
            chart.fetch(self.search.programs)
        } else {
            not_fetched()
        }
    }

    /// The values that the sources of an object have in these fields, a patch before what it patches.
    pub fn written_values(
        &self,
        place: Place,
        pick: impl for<'n> Fn(At<'n>) -> Vec<&'n Node>,
    ) -> Vec<GivenValues> {
        let (file, index) = self.search.catalog.file(place);
        let whole = (matches!(file.sources, Sources::None) && file.deployed_by.is_none())
            .then(|| (self.search.catalog.text(place), &*file.manifests[index].root));
        let documents = file.layers_of(index).map(|layer| (layer.file.clone(), &layer.root)).chain(whole);
        let values = documents.flat_map(|(file, root)| {
            pick(At::new(root)).into_iter().filter_map(move |node| {
                // Values may be YAML within a string.
                let root = if At::new(node).text().is_some() {
                    Layer::inline(&file, node, None)?.root
                } else {
                    node.clone()
                };
                Some(GivenValues { file: file.clone(), root })
            })
        });
        values.collect()
    }
}

fn not_fetched() -> Result<PathBuf, Failure> {
    Err(Failure::not_built("it is remote", "allow its host with --fetch-from"))
}
