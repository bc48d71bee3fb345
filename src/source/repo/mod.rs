//! Finds what a repository deploys, and builds each target.

mod argo_cd;
mod flux;
mod recipe;
mod tree;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use itertools::Itertools;
use rayon::prelude::*;
use recipe::Recipe;
use regex::Regex;
use serde_json::Value as Json;
use tree::Tree;

use super::{
    Boundary,
    build::{Programs, Target, kustomize},
};
use crate::{
    error::{Error, Result},
    findings::{Bearing, Code, Finding},
    manifest::{File, Manifest, deploy::Deploy, validate},
    progress,
    source::spinner,
    words::{count, truncated_list},
};

/// How many targets may lead to one another, as an app of apps does.
const MAX_DEPTH: usize = 10;

pub struct Repository {
    pub targets: Vec<Target>,
    /// The CustomResourceDefinitions from anywhere in it.
    pub definitions: Vec<Json>,
    pub not_checked: Vec<Finding>,
    pub boundary: Boundary,
}

pub struct Options<'a> {
    pub ignored: &'a [Regex],
    /// For targets that no object points at, and the variables that the user gave.
    pub deploy: &'a Deploy,
    pub version: &'a str,
}

struct Search<'a> {
    tree: &'a Tree,
    programs: &'a Programs,
    options: &'a Options<'a>,
    targets: Vec<Target>,
    /// The files and chart folders that went into a target.
    used: BTreeSet<PathBuf>,
    seen: HashSet<String>,
    /// The objects that led to a target.
    followed: BTreeSet<(String, u32)>,
    /// By why, and what to do instead, the names of what was not built.
    unbuilt: BTreeMap<recipe::Lacking, BTreeSet<String>>,
}

pub fn read(root: &Path, options: &Options) -> Result<Repository> {
    let boundary = Boundary::around(root).ok().filter(|_| root.is_dir()).ok_or_else(|| {
        Error::new(format!("--repo {} is not a folder", root.display()), "name the top of the checkout")
    })?;
    let tree = &Tree::read(root, boundary.clone(), options.ignored);
    let programs = &Programs::within(boundary.clone());
    let (targets, used, seen, followed, unbuilt) = Default::default();
    let mut search = Search { tree, programs, options, targets, used, seen, followed, unbuilt };
    let has_pointers = search.follow_pointers();
    let mut not_checked = Vec::new();
    if has_pointers && !tree.manifests().any(|(_, manifest)| manifest.kind() == "ApplicationSet") {
        let left = search.unused_files().map(|(path, _)| path.display()).collect_vec();
        let message = format!(
            "{} that nothing here deploys: {}; name them to check them",
            count(left.len(), "file"),
            truncated_list(&left, 2)
        );
        not_checked.extend((!left.is_empty()).then(|| Finding::not_checked(Code::NotDeployed, message)));
    } else {
        search.take_the_rest();
    }
    not_checked.extend(search.unbuilt.iter().map(|((what, how, bearing), names)| {
        Finding::not_checked(Code::NotBuilt, format!("{}: {what}; {how}", truncated_list(names, 3)))
            .with_bearing(*bearing)
    }));
    let built = search.targets.iter().flat_map(|target| validate::manifests(&target.files));
    let all = tree.manifests().map(|(_, manifest)| manifest).chain(built);
    let definitions =
        all.filter(|manifest| validate::is_definition(manifest)).map(|manifest| manifest.root.to_json());
    Ok(Repository { definitions: definitions.collect(), targets: search.targets, not_checked, boundary })
}

impl Search<'_> {
    /// The targets that an object of Flux or Argo CD points at.
    fn recipes(&self, file: &File, manifest: &Manifest, siblings: &[File]) -> Vec<Recipe> {
        let given = self.options.deploy.variables.as_ref();
        match (manifest.group(), manifest.kind()) {
            ("kustomize.toolkit.fluxcd.io", "Kustomization") => {
                vec![flux::kustomization(self.tree, manifest, siblings, given)]
            }
            ("helm.toolkit.fluxcd.io", "HelmRelease") => vec![flux::helm_release(self.tree, manifest)],
            ("argoproj.io", "Application") => argo_cd::application(self.tree, manifest),
            _ => Vec::new(),
        }
        .into_iter()
        .map(|recipe| recipe.written_in(self.tree, file, manifest))
        .collect()
    }

    /// Starts from the objects that no other target deploys, since a parent may patch its children. Says whether
    /// there are any.
    fn follow_pointers(&mut self) -> bool {
        let tree = self.tree;
        let is_pointer = |manifest: &Manifest| matches!(manifest.kind(), "Kustomization" | "Application");
        let pointers =
            tree.manifests().filter(|(_, manifest)| is_pointer(manifest)).flat_map(|(path, manifest)| {
                let file = &tree.files[path];
                self.recipes(file, manifest, std::slice::from_ref(file))
                    .into_iter()
                    .map(move |recipe| (path, recipe))
            });
        let pointers = pointers.collect_vec();
        let inputs: Vec<_> = pointers.par_iter().map(|(_, recipe)| recipe.inputs(&tree.boundary)).collect();
        let deployers_of =
            |path: &PathBuf| inputs.iter().positions(|files| files.contains(path)).collect_vec();
        // A bootstrap deploys its own file.
        let (roots, others): (Vec<_>, Vec<_>) =
            pointers.into_iter().enumerate().partition(|(at, (path, _))| {
                let deployers = deployers_of(path);
                deployers.is_empty() || deployers.contains(at)
            });
        let has_any = !roots.is_empty() || !others.is_empty();
        let homes: BTreeSet<_> = roots.iter().map(|(_, (path, _))| path.parent()).collect();
        self.build(roots.into_iter().map(|(_, (_, recipe))| recipe).collect());
        // A parent that could not be built hides none of its children.
        let orphans = others
            .into_iter()
            .map(|(_, (_, recipe))| recipe)
            .filter(|recipe| !self.followed.contains(&recipe.place()));
        self.build(orphans.collect());
        // Whatever deploys the first objects deploys their folder.
        let beside = self.unused_files().map(|(path, _)| path).filter(|path| homes.contains(&path.parent()));
        self.take_files(beside.cloned().collect());
        has_any
    }

    fn unused_files(&self) -> impl Iterator<Item = (&PathBuf, &File)> {
        self.tree.files.iter().filter(|(path, file)| !self.used.contains(*path) && Tree::has_manifests(file))
    }

    /// Charts, top-level kustomizations and plain files. An app of apps goes first, as it says how to build others.
    fn take_the_rest(&mut self) {
        let (tree, deploy) = (self.tree, self.options.deploy);
        let (parents, charts): (Vec<_>, Vec<_>) =
            tree.charts.iter().partition(|chart| tree.makes_applications(chart));
        for charts in [parents, charts] {
            let unused = charts.into_iter().filter(|chart| !self.used.contains(*chart));
            self.build(unused.map(|chart| Recipe::of_chart(chart, deploy)).collect());
        }
        let kustomizations = tree
            .kustomizations
            .iter()
            .map(|folder| (folder, Recipe::of_kustomization(folder, deploy)))
            .collect_vec();
        let inputs: Vec<_> =
            kustomizations.par_iter().map(|(_, recipe)| recipe.inputs(&tree.boundary)).collect();
        let is_top = |folder: &Path| {
            kustomize::file_in(folder).is_some_and(|own| {
                !self.used.contains(&own) && inputs.iter().filter(|files| files.contains(&own)).count() <= 1
            })
        };
        let tops = kustomizations
            .into_iter()
            .filter(|(folder, _)| is_top(folder))
            .map(|(_, recipe)| recipe)
            .collect();
        self.build(tops);
        let is_plain = |path: &PathBuf| path.parent().and_then(kustomize::file_in).is_none();
        self.take_files(self.unused_files().map(|(path, _)| path.clone()).filter(is_plain).collect());
    }

    /// The files of each folder are applied together.
    fn take_files(&mut self, paths: Vec<PathBuf>) {
        let folders =
            paths.into_iter().into_group_map_by(|path| path.parent().map(PathBuf::from)).into_iter().sorted();
        self.build(folders.map(|(_, paths)| Recipe::of_files(paths, self.options.deploy)).collect());
    }

    /// Builds them in parallel, and then what they point at in turn.
    fn build(&mut self, mut recipes: Vec<Recipe>) {
        for _ in 0..MAX_DEPTH {
            self.followed.extend(recipes.iter().map(Recipe::place));
            recipes.retain(|recipe| self.seen.insert(recipe.key()));
            progress::expect(recipes.len());
            let built: Vec<_> = spinner::during("Building", || {
                recipes
                    .par_iter()
                    .map(|recipe| {
                        (
                            recipe.inputs(&self.tree.boundary),
                            recipe.build(self.programs, self.options.version),
                        )
                    })
                    .inspect(|_| progress::advance())
                    .collect()
            });
            let mut children = Vec::new();
            for (recipe, (inputs, built)) in recipes.into_iter().zip(built) {
                self.used.extend(inputs);
                match built {
                    Ok(files) => {
                        let target = Target::new(files, recipe.deploy);
                        let manifests = target
                            .files
                            .iter()
                            .flat_map(|file| file.manifests.iter().map(move |manifest| (file, manifest)));
                        children.extend(
                            manifests
                                .flat_map(|(file, manifest)| self.recipes(file, manifest, &target.files)),
                        );
                        self.targets.push(target);
                    }
                    Err(lacking) => _ = self.unbuilt.entry(lacking).or_default().insert(recipe.name),
                }
            }
            recipes = children;
        }
        let too_deep = (
            "too many targets lead to one another",
            "check them with a --repo of their own",
            Bearing::Caveat,
        );
        recipes
            .into_iter()
            .for_each(|recipe| _ = self.unbuilt.entry(too_deep).or_default().insert(recipe.name));
    }
}
