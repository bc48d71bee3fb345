//! Builds recipes, and then those of the pointers in what they make.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use itertools::Itertools;

use super::{
    catalog::{Built, Catalog, Lineage, Place, Reach, RootValues},
    changes::Changes,
    flux::Installation,
    pointer::{Pointer, PointerKind},
    recipe::{Builder, Recipe},
    roots::{is_whole_pointer, lacks_path},
    tree::{Tree, has_manifests},
};
use crate::{
    findings::Code,
    manifest::{
        File,
        deploy::Deploy,
        trace::{Role, Sources},
    },
    model::Text,
    parallel, progress,
    sorting::Ordered,
    source::{
        build::{Failure, Lacking, Programs, Target},
        spinner,
    },
};

/// How many targets may lead to one another, as an app of apps does.
const MAX_DEPTH: usize = 10;

pub struct Search<'a> {
    pub catalog: Catalog<'a>,
    pub programs: &'a Programs,
    /// For targets that no object points at, and the variables that the user gave.
    pub deploy: &'a Deploy,
    /// None where every target is checked.
    pub changes: Option<&'a Changes>,
    pub flux: Installation,
    /// The files and chart folders that went into a target.
    pub used: HashSet<PathBuf>,
    /// Why a target was not built in full, its name, and the file that has its pointer.
    pub unbuilt: BTreeSet<(Lacking, String, String)>,
    /// How many targets no change reaches.
    pub unchanged: usize,
    /// The namespaces that deployers create.
    pub namespaces: BTreeSet<Text>,
    /// Each recipe's key, with whether a change reaches it.
    seen: HashSet<(String, bool)>,
    roots: usize,
    points_at_own_files: bool,
    /// Set once an ApplicationSet has made Applications that are unknown.
    pub has_unexpanded_set: OnceLock<()>,
    /// Whether Argo CD's settings lift kustomize's load restrictions.
    pub argo_cd_loads_anywhere: OnceLock<bool>,
}

impl<'a> Search<'a> {
    pub fn new(
        tree: &'a Tree,
        programs: &'a Programs,
        deploy: &'a Deploy,
        changes: Option<&'a Changes>,
    ) -> Self {
        let (used, unbuilt, namespaces, seen, has_unexpanded_set, argo_cd_loads_anywhere) =
            Default::default();
        let (catalog, flux) = (Catalog::new(tree), Installation::of(tree));
        Self {
            catalog,
            programs,
            deploy,
            changes,
            flux,
            used,
            unbuilt,
            unchanged: 0,
            namespaces,
            seen,
            roots: 0,
            points_at_own_files: false,
            has_unexpanded_set,
            argo_cd_loads_anywhere,
        }
    }

    /// Whether the pointers fail to say what is deployed: there are none, or only samples, or some are not understood.
    pub fn needs_guessing(&self) -> bool {
        !self.points_at_own_files || self.has_unexpanded_set.get().is_some()
    }

    pub fn unused_files(&self) -> impl Iterator<Item = &'a PathBuf> {
        let tree = self.catalog.tree;
        let files = tree.files.iter().filter(|(_, file)| has_manifests(file)).map(|(path, _)| path);
        let charts = tree.charts.iter().filter(|chart| !super::unclaimed::is_library(tree, chart));
        files.chain(charts).filter(|path| !self.used.contains(*path))
    }

    pub fn new_lineage(&mut self) -> Lineage {
        self.roots += 1;
        Lineage { root: self.roots, ..Lineage::default() }
    }

    /// Each of these starts a lineage of its own.
    pub fn build_roots(&mut self, mut recipes: Vec<Recipe>) {
        recipes.iter_mut().for_each(|recipe| recipe.lineage.root = self.new_lineage().root);
        self.build(recipes);
    }

    pub fn recipes(&self, pointers: &[(Place<'a>, Lineage)]) -> Vec<Recipe> {
        let of_pointer =
            |(place, lineage): &(Place, Lineage)| Pointer::new(self, *place, *lineage, true).recipes();
        spinner::during("Finding targets", || parallel::flat_map(pointers.iter(), of_pointer))
    }

    /// Builds them in parallel, and then what they point at in turn.
    pub fn build(&mut self, mut recipes: Vec<Recipe>) {
        let mut waiting = Vec::new();
        loop {
            waiting.extend(self.build_wave(recipes));
            // HelmReleases come last, since any Kustomization may bring their sources and their values.
            let is_release = |place: Place| {
                PointerKind::of(self.catalog.manifest(place)) == Some(PointerKind::HelmRelease)
            };
            let only_releases = waiting.iter().all(|(place, _)| is_release(*place));
            let next =
                waiting.extract_if(.., |(place, _)| only_releases || !is_release(*place)).collect_vec();
            if next.is_empty() {
                return;
            }
            recipes = self.recipes(&next);
        }
    }

    /// Returns the pointers in what they make.
    fn build_wave(&mut self, recipes: Vec<Recipe>) -> Vec<(Place<'a>, Lineage)> {
        let tree = self.catalog.tree;
        let recipes = recipes.into_iter().ordered_by_key(|recipe| !recipe.is_changed).filter(|recipe| {
            let key = recipe.key();
            !self.seen.contains(&(key.clone(), true)) && self.seen.insert((key, recipe.is_changed))
        });
        let recipes = recipes.collect_vec();
        progress::expect(recipes.len());
        let build = |recipe: &Recipe| {
            let inputs = recipe.inputs(tree, self.programs);
            let changed = self.changed_inputs(recipe, &inputs);
            let is_reached = changed.as_ref().is_none_or(|files| !files.is_empty());
            let built = if recipe.lineage.depth > MAX_DEPTH {
                Some((
                    Vec::new(),
                    vec![Lacking::new(
                        "too many targets lead to one another",
                        "check them with a --repo of their own",
                    )],
                ))
            } else {
                (is_reached || self.may_lead_on(recipe, &inputs)).then(|| recipe.build(self.programs))
            };
            progress::advance();
            (inputs, changed, is_reached, built)
        };
        let outcomes: Vec<_> = spinner::during("Building", || parallel::map(recipes.iter(), build));
        let mut pointers = Vec::new();
        for (recipe, (inputs, changed, is_reached, built)) in recipes.into_iter().zip(outcomes) {
            self.record(&recipe, is_reached);
            let lineage = Lineage { depth: recipe.lineage.depth + 1, lacks_parent: false, ..recipe.lineage };
            if let Some((files, left_out)) = built {
                if is_reached {
                    self.unbuilt.extend(
                        left_out.into_iter().map(|lacking| (lacking, recipe.name.clone(), recipe.file())),
                    );
                }
                let has_failed = files.iter().all(|file| file.manifests.is_empty())
                    && matches!(recipe.builder, Builder::Kustomize(_));
                if has_failed && recipe.lineage.depth <= MAX_DEPTH {
                    pointers.extend(
                        self.orphans(&inputs).map(|place| (place, Lineage { lacks_parent: true, ..lineage })),
                    );
                }
                if !files.is_empty() {
                    let reach = changed
                        .filter(|changed| are_only_resources(changed, &files))
                        .map_or(Reach::All, Reach::Files);
                    let places = self.keep(files, &recipe, reach, is_reached, false);
                    pointers.extend(places.into_iter().map(|place| (place, lineage)));
                }
            }
            // A chart that was given blanks is still worth trying with its own values.
            if !(recipe.lineage.values == RootValues::WithBlanks && recipe.pointer.is_some()) {
                self.used.extend(inputs);
            }
        }
        pointers
    }

    /// Records what a recipe shows about the repository, whether or not it is built.
    fn record(&mut self, recipe: &Recipe, is_reached: bool) {
        self.unchanged += usize::from(!is_reached);
        self.namespaces.extend(recipe.deploy.namespace.clone().filter(|_| recipe.deploy.creates_namespace));
        let is_here = recipe.folder().is_some_and(|folder| !self.programs.boundary.is_fetched(folder));
        self.points_at_own_files |= recipe.pointer.is_some()
            && match &recipe.builder {
                Builder::Files(paths, _) => is_here && !paths.is_empty(),
                Builder::Fails(Failure::NotBuilt(_), _) => false,
                Builder::Fails(Failure::Outside(..), _) => true,
                _ => is_here,
            };
    }

    /// Adds a target to the catalog, and returns its pointers.
    pub fn keep(
        &mut self,
        files: Vec<File>,
        recipe: &Recipe,
        reach: Reach,
        is_checked: bool,
        is_trial: bool,
    ) -> Vec<Place<'a>> {
        let texts = files.iter().map(|_| OnceLock::new()).collect();
        let target = Target::new(files, recipe.deploy.clone());
        let mut places =
            self.catalog.add(Built { target, lineage: recipe.lineage, reach, is_checked, is_trial, texts });
        places.retain(|place| PointerKind::of(self.catalog.manifest(*place)).is_some());
        places
    }

    /// A parent that could not be built hides none of its children.
    fn orphans(&self, inputs: &BTreeSet<PathBuf>) -> impl Iterator<Item = Place<'a>> {
        let files = inputs.iter().filter_map(|path| self.catalog.tree.files.get_key_value(path));
        files.flat_map(|(path, file)| {
            file.manifests
                .iter()
                .positions(|one| is_whole_pointer(one) && !lacks_path(one))
                .map(|index| Place::Written(path, index))
        })
    }

    /// None where a change reaches all of the target.
    fn changed_inputs(&self, recipe: &Recipe, inputs: &BTreeSet<PathBuf>) -> Option<BTreeSet<PathBuf>> {
        let changes = self.changes.filter(|_| !recipe.is_changed)?;
        let has_lost_file = recipe.folder().is_some_and(|folder| changes.has_deletion_in(folder));
        (!has_lost_file).then(|| inputs.iter().filter(|path| changes.touch(path)).cloned().collect())
    }

    /// Whether a target that no change reaches must be built, since it may point at one that a change does.
    fn may_lead_on(&self, recipe: &Recipe, inputs: &BTreeSet<PathBuf>) -> bool {
        let tree = self.catalog.tree;
        let leads_on = |file: &File| {
            let mut kinds =
                file.manifests.iter().filter_map(|manifest| Some((PointerKind::of(manifest)?, manifest)));
            kinds.any(|(kind, _)| {
                kind != PointerKind::HelmRelease
                    || self.changes.is_some_and(|changes| changes.may_concern(&file.text))
            })
        };
        // A pointer that a change reaches may take its source or its values from here.
        let has_source = |file: &File| {
            file.manifests.iter().any(|one| {
                let generated =
                    one.at().get("configMapGenerator").items().map(|generator| generator.get("name").str());
                let mut maps = generated.chain((one.kind() == "ConfigMap").then(|| one.name()));
                matches!(one.kind(), "HelmRepository" | "GitRepository")
                    || maps.any(|name| self.catalog.named_maps.contains(name))
            })
        };
        match &recipe.builder {
            Builder::Helm(release) => tree.makes_pointers(&release.chart),
            Builder::Fails(..) => false,
            _ => inputs.iter().any(|path| {
                tree.boundary.is_fetched(path)
                    || tree.files.get(path).is_some_and(|file| leads_on(file) || has_source(file))
            }),
        }
    }
}

/// Whether the changed files bear only on the objects that are written in them.
fn are_only_resources(changed: &BTreeSet<PathBuf>, files: &[File]) -> bool {
    changed.is_empty()
        || files.iter().all(|file| match &file.sources {
            Sources::None => file.diagnostics.iter().all(|found| found.code != Code::BuildFailed),
            Sources::Chart(_) => false,
            Sources::Kustomize(layers) => {
                let roles = |path: &PathBuf| {
                    layers
                        .iter()
                        .filter(|layer| Path::new(&layer.file.name) == path)
                        .map(|layer| matches!(layer.role, Role::Resource))
                        .collect_vec()
                };
                let copies_fields = layers.iter().any(|layer| {
                    ["replacements", "vars", "transformers"]
                        .iter()
                        .any(|field| layer.root.get(field).is_some())
                });
                !copies_fields
                    && changed.iter().all(|path| roles(path).into_iter().all_equal_value() == Ok(true))
            }
        })
}
