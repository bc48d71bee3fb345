//! Finds the pointers from which a deployment starts, and tells them from those that are switched off.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
};

use itertools::Itertools;

use super::{
    catalog::{Lineage, Place, Reach},
    kustomizations::Kustomizations,
    pointer::{Pointer, PointerKind},
    recipe::{Builder, Recipe},
    search::Search,
    tree::{Tree, folders_above, has_manifests, within},
};
use crate::{
    findings::{Code, Finding},
    manifest::{File, Manifest, deploy::Deploy},
    parallel,
    simulation::Deployer,
    sorting::Ordered,
    source::build::Failure,
    words::{count, truncated_list},
};

/// A pointer as it is written, before any parent has patched it.
struct Candidate<'a> {
    path: &'a Path,
    place: Place<'a>,
    recipes: Vec<Recipe>,
    inputs: BTreeSet<PathBuf>,
}

/// What shows that a file or folder is left out on purpose.
#[derive(Default)]
pub struct Dormant {
    /// The folders that pointers build. What lies in one and is not in its build is switched off.
    claimed: HashSet<PathBuf>,
    /// The name and the file of each pointer whose folder does not exist.
    without_folder: Vec<(String, PathBuf)>,
}

/// Whether an object is a pointer to a folder, and not just a patch for one.
pub fn is_whole_pointer(manifest: &Manifest) -> bool {
    let spec = manifest.at().get("spec");
    match PointerKind::of(manifest) {
        Some(PointerKind::Kustomization) => spec.get("sourceRef").is_set(),
        Some(PointerKind::Application) => spec.get("destination").is_set(),
        Some(PointerKind::ApplicationSet) => spec.get("template").is_set(),
        _ => false,
    }
}

/// Such a Kustomization builds the whole repository, or is a patch.
pub fn lacks_path(manifest: &Manifest) -> bool {
    PointerKind::of(manifest) == Some(PointerKind::Kustomization) && !manifest.at().path("spec.path").is_set()
}

/// Whether a file that cannot be parsed may hold a pointer, and so hide all that this deploys.
fn is_broken_pointer(file: &File) -> bool {
    !file.diagnostics.is_empty()
        && ["kustomize.toolkit.fluxcd.io/", "kind: Application"].iter().any(|sign| file.text.contains(sign))
}

impl Dormant {
    /// Notes the folders that a pointer builds, and those that it names in vain.
    fn note_folders(&mut self, tree: &Tree, Candidate { path, recipes, .. }: &Candidate) {
        // A pointer often lies in the folder that it builds, and is applied by hand.
        let folders = recipes
            .iter()
            .filter(|recipe| !matches!(recipe.builder, Builder::Fails(..)))
            .filter_map(Recipe::folder);
        self.claimed.extend(
            folders
                .filter(|folder| folders_above(path).all(|above| above != *folder))
                .filter(|folder| *folder != tree.root)
                .map(Into::into),
        );
        let is_missing = |recipe: &&Recipe| match &recipe.builder {
            Builder::Fails(Failure::Broken(_), Some(folder)) => !folder.exists(),
            _ => false,
        };
        self.without_folder.extend(
            recipes.iter().filter(is_missing).map(|recipe| (recipe.name.clone(), path.to_path_buf())),
        );
    }

    /// Whether it lies in a folder that something else builds, or a kustomization above has commented it out.
    pub fn has(&self, tree: &Tree, path: &Path) -> bool {
        let is_commented_out = |folder: &Path| {
            let lists_it = |line: &str| {
                let entry = line
                    .trim()
                    .strip_prefix('-')
                    .map(|entry| entry.trim_matches([' ', '"', '\'']).trim_start_matches("./"));
                entry.is_some_and(|entry| !entry.is_empty() && within(folder, path).starts_with(entry))
            };
            let lines = || tree.kustomization(folder).into_iter().flat_map(|file| file.text.lines());
            lines().filter_map(|line| line.trim().strip_prefix('#')).any(lists_it) && !lines().any(lists_it)
        };
        tree.is_hidden(path)
            || folders_above(path).any(|folder| self.claimed.contains(folder) || is_commented_out(folder))
    }

    /// These would fail as soon as they were switched on.
    pub fn missing_folders(&self, search: &Search) -> Option<Finding> {
        let is_listed = |path: &PathBuf| {
            !search.used.contains(path) && search.changes.is_none_or(|changes| changes.touch(path))
        };
        let names = self
            .without_folder
            .iter()
            .filter(|(_, path)| is_listed(path))
            .map(|(name, _)| name)
            .unique()
            .collect_vec();
        let message = format!(
            "the folder is missing for {} that nothing here deploys: {}",
            count(names.len(), "target"),
            truncated_list(&names, 8)
        );
        (!names.is_empty()).then(|| Finding::warning(Code::NotDeployed, message, []))
    }
}

fn candidates<'a>(search: &Search<'a>, kustomizations: &Kustomizations) -> Vec<Candidate<'a>> {
    let tree = search.catalog.tree;
    let is_pointer =
        |manifest| PointerKind::of(manifest).is_some_and(|kind| kind != PointerKind::HelmRelease);
    let visible = tree.files.iter().filter(|(path, _)| !tree.is_hidden(path));
    let pointers = visible.flat_map(|(path, file)| {
        file.manifests.iter().positions(is_pointer).map(move |index| (path.as_path(), index))
    });
    let of_pointer = |(path, index)| {
        let place = Place::Written(path, index);
        let manifest = search.catalog.manifest(place);
        let may_be_patch =
            lacks_path(manifest) && (!is_whole_pointer(manifest) || kustomizations.is_input(path));
        let recipes = if may_be_patch {
            Vec::new()
        } else {
            Pointer::new(search, place, Lineage::default(), false).recipes()
        };
        let builds_files =
            |recipe: &&Recipe| matches!(recipe.builder, Builder::Files(..) | Builder::Kustomize(_));
        let inputs = recipes
            .iter()
            .filter(builds_files)
            .flat_map(|recipe| recipe.inputs(tree, search.programs))
            .collect();
        Candidate { path, place, recipes, inputs }
    };
    parallel::map(pointers, of_pointer).into_iter().collect()
}

/// The candidates that no other deploys, each with whether it deploys itself, directly or by way of others.
fn tops(candidates: &[Candidate], deployers: &HashMap<&Path, Vec<usize>>) -> BTreeSet<(usize, bool)> {
    let deployers_of = |at: usize| deployers.get(candidates[at].path).map_or(&[][..], Vec::as_slice);
    let mut visitor = vec![None; candidates.len()];
    let mut tops = BTreeSet::new();
    for start in 0..candidates.len() {
        let mut at = start;
        while visitor[at].is_none() {
            visitor[at] = Some(start);
            match deployers_of(at).iter().find(|other| **other != at) {
                Some(parent) if visitor[*parent] != Some(start) => at = *parent,
                parent => _ = tops.insert((at, parent.is_some() || !deployers_of(at).is_empty())),
            }
        }
    }
    tops
}

/// Builds all that the repository's pointers deploy.
pub fn follow(search: &mut Search, kustomizations: &Kustomizations) -> Dormant {
    let (tree, candidates) = (search.catalog.tree, candidates(search, kustomizations));
    if candidates.is_empty() {
        return Dormant::default();
    }
    let deployers = candidates
        .iter()
        .enumerate()
        .flat_map(|(at, one)| one.inputs.iter().map(move |path| (path.as_path(), at)))
        .into_group_map();
    let mut dormant = Dormant::default();
    for candidate in &candidates {
        dormant.note_folders(tree, candidate);
    }
    let is_in_circle = |at: usize| {
        deployers.get(candidates[at].path).is_some_and(|all| all.iter().any(|other| *other != at))
    };
    let tops = tops(&candidates, &deployers)
        .into_iter()
        .filter(|(at, _)| is_in_circle(*at) || !dormant.has(tree, candidates[*at].path));
    let (bootstraps, others): (Vec<_>, Vec<_>) = tops.partition(|(_, deploys_itself)| *deploys_itself);
    let bootstraps = bootstraps.into_iter().map(|(at, _)| &candidates[at]).collect_vec();
    dormant
        .claimed
        .extend(bootstraps.iter().flat_map(|one| &one.recipes).filter_map(Recipe::folder).map(PathBuf::from));
    let recipes = as_they_deploy_themselves(search, &bootstraps);
    search.build(recipes);

    let others = others
        .into_iter()
        .map(|(at, _)| &candidates[at])
        .filter(|one| !dormant.has(tree, one.path) && !search.used.contains(one.path));
    let others = others.collect_vec();
    let deploy_for = |one: &Candidate| match PointerKind::of(search.catalog.manifest(one.place)) {
        Some(PointerKind::Kustomization) if search.deploy.deployer == Deployer::Kubectl => {
            Deploy::by(Deployer::Flux)
        }
        _ => search.deploy.clone(),
    };
    let (listed, loose): (Vec<&Candidate>, Vec<_>) =
        others.into_iter().partition(|one| kustomizations.is_input(one.path));
    // Whatever applies the first pointers applies the kustomization that lists them, or else their folder.
    let parents = listed
        .iter()
        .flat_map(|one| kustomizations.tops_above(one.path).into_iter().map(move |folder| (folder, *one)));
    let parents = parents
        .unique_by(|(folder, _)| *folder)
        .filter(|(folder, _)| !dormant.has(tree, folder) && !dormant.claimed.contains(*folder));
    let mut recipes =
        parents.map(|(folder, one)| Recipe::of_kustomization(folder, &deploy_for(one))).collect_vec();
    let home = |one: &Candidate| folders_above(one.path).next().map(PathBuf::from).unwrap_or_default();
    let is_patch = |one: &Candidate| {
        !is_whole_pointer(search.catalog.manifest(one.place)) && tree.kustomization(&home(one)).is_some()
    };
    let pointer_files: HashSet<_> = candidates.iter().map(|one| one.path).collect();
    for (folder, roots) in loose
        .into_iter()
        .filter(|one| !is_patch(one))
        .into_group_map_by(|one| home(one))
        .into_iter()
        .ordered_by(|a, b| a.0.cmp(&b.0))
    {
        let is_free = |path: &PathBuf| {
            let is_taken = deployers.contains_key(&**path)
                || pointer_files.contains(&**path)
                || kustomizations.is_input(path);
            !is_taken && !tree.is_hidden(path) && tree.files.get(path).is_some_and(has_manifests)
        };
        let beside = tree
            .walk(&folder, 1, |_| false)
            .into_iter()
            .filter(is_free)
            .filter(|_| tree.kustomization(&folder).is_none());
        let paths = roots.iter().map(|one| one.path.to_owned()).chain(beside).ordered().dedup().collect();
        recipes.push(Recipe::of_files(paths, &deploy_for(roots[0])));
    }
    search.build_roots(recipes);

    let is_unread =
        |path: &&PathBuf| tree.files.get(*path).is_some_and(is_broken_pointer) && !dormant.has(tree, path);
    let unread = search
        .unused_files()
        .filter(is_unread)
        .map(|path| Recipe::of_files(vec![path.clone()], search.deploy));
    search.build_roots(unread.collect());
    dormant
}

/// A bootstrap's own kustomization may patch it, so that is built once to learn its settings.
fn as_they_deploy_themselves<'a>(search: &mut Search<'a>, bootstraps: &[&Candidate<'a>]) -> Vec<Recipe> {
    let programs = search.programs;
    let trial = |one: &&Candidate| {
        let recipe = one.recipes.iter().position(|recipe| matches!(recipe.builder, Builder::Kustomize(_)))?;
        one.inputs.contains(one.path).then(|| (recipe, one.recipes[recipe].build(programs).0))
    };
    let trials: Vec<_> = parallel::map(bootstraps.iter(), trial);
    let mut pointers = Vec::new();
    for (one, trial) in bootstraps.iter().zip(trials) {
        let (lineage, is_tried) = (search.new_lineage(), trial.is_some());
        let reach = match search.changes {
            Some(changes) if !changes.touch(one.path) => {
                Reach::Files(one.inputs.iter().filter(|path| changes.touch(path)).cloned().collect())
            }
            _ => Reach::All,
        };
        let built = trial
            .map(|(recipe, files)| search.keep(files, &one.recipes[recipe], reach, false, true))
            .unwrap_or_default();
        let identity =
            |place| Some(search.catalog.manifest(place)).map(|manifest| (manifest.kind(), manifest.name()));
        pointers.push(match built.into_iter().find(|place| identity(*place) == identity(one.place)) {
            Some(patched) => (patched, lineage),
            None => (one.place, Lineage { lacks_parent: is_tried, ..lineage }),
        });
    }
    search.recipes(&pointers)
}
