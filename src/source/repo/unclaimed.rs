//! What is built where no pointer says what is deployed: charts, top-level kustomizations and plain files.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use itertools::Itertools;
use serde_json::Value as Json;

use super::{
    catalog::RootValues,
    kustomizations::Kustomizations,
    recipe::{Builder, Recipe, Release},
    roots::Dormant,
    search::Search,
    tree::{Tree, folders_above},
};
use crate::{
    manifest::deploy::Deploy,
    simulation::Deployer,
    sorting::Ordered,
    source::build::{helm, kustomize},
};

pub fn is_library(tree: &Tree, chart: &Path) -> bool {
    helm::read_json(&tree.boundary, &chart.join("Chart.yaml"))["type"] == "library"
}

pub fn build(search: &mut Search, kustomizations: &Kustomizations, dormant: &Dormant) {
    let (tree, deploy) = (search.catalog.tree, search.deploy);
    let charts = tree.charts.iter().filter(|chart| !is_library(tree, chart) && !dormant.has(tree, chart));
    // An app of apps goes first, as it says how to build others.
    let (parents, others): (Vec<_>, Vec<_>) = charts.partition(|chart| tree.makes_pointers(chart));
    for charts in [parents, others] {
        let unused = charts.into_iter().filter(|chart| !search.used.contains(*chart));
        search.build_roots(unused.flat_map(|chart| of_chart(tree, chart, deploy)).collect());
    }
    let is_unused =
        |folder: &Path| kustomize::file_in(folder).is_some_and(|file| !search.used.contains(&file));
    let tops = tree
        .kustomizations
        .iter()
        .filter(|folder| kustomizations.is_top(folder) && is_unused(folder) && !dormant.has(tree, folder));
    search.build_roots(tops.map(|folder| Recipe::of_kustomization(folder, deploy)).collect());

    // A file below a kustomization that does not list it is an unused patch, or a part that is switched off.
    let kustomized: BTreeSet<_> = tree.kustomizations.iter().map(PathBuf::as_path).collect();
    let is_plain = |path: &&PathBuf| {
        tree.files.get(*path).is_some_and(|file| !is_template(path, &file.text))
            && !folders_above(path).any(|folder| kustomized.contains(folder))
            && !kustomizations.is_input(path)
            && !dormant.has(tree, path)
    };
    // The files of each folder are applied together.
    let folders = search
        .unused_files()
        .filter(is_plain)
        .cloned()
        .into_group_map_by(|path| path.parent().map(PathBuf::from));
    search.build_roots(
        folders.into_iter().ordered().map(|(_, paths)| Recipe::of_files(paths, deploy)).collect(),
    );
}

/// Whether Ansible or the like fills it in. Alert rules have such braces too, but not in a folder of templates.
fn is_template(path: &Path, text: &str) -> bool {
    text.lines().any(|line| line.trim_start().starts_with("{%"))
        || (text.contains("{{") && path.iter().any(|folder| folder == "templates"))
}

/// As chart-testing has it: once with each `ci/*-values.yaml`, or else with its defaults.
fn of_chart(tree: &Tree, chart: &Path, deploy: &Deploy) -> Vec<Recipe> {
    let in_ci = tree.walk(&chart.join("ci"), 1, |_| false).into_iter();
    let mut value_files =
        in_ci.filter(|path| path.to_string_lossy().ends_with("-values.yaml")).map(Some).collect_vec();
    if value_files.is_empty() {
        value_files.push(None);
    }
    // A release of the chart's own name gives its objects the shortest names.
    let metadata = helm::read_json(&tree.boundary, &chart.join("Chart.yaml"));
    let is_release_name =
        |name: &&str| name.len() <= 53 && crate::manifest::rules::syntax::DNS_LABEL.matches(name);
    let release = metadata["name"].as_str().filter(is_release_name).unwrap_or("app");
    let defaults = helm::read_json(&tree.boundary, &chart.join("values.yaml"));
    let has_no_defaults = defaults.as_object().is_none_or(|fields| fields.is_empty());
    let has_blanks =
        has_blanks(&defaults) || (has_no_defaults && tree.templates_mention(chart, &[".Values"]));
    let of_values = |file: Option<PathBuf>| {
        let (name, lacks_values) = (file.as_deref().unwrap_or(chart).display().to_string(), file.is_none());
        let namespace = deploy.namespace.clone();
        let options = helm::Options {
            release: release.into(),
            namespace: namespace.as_deref().unwrap_or_default().into(),
            value_files: Vec::from_iter(file),
            ..helm::Options::default()
        };
        let builder = Builder::Helm(Box::new(Release { chart: chart.into(), options, ..Release::default() }));
        let mut recipe = Recipe::new(
            name,
            builder,
            Deploy { namespace, lacks_values, ..Deploy::by(Deployer::Helm { is_upgrade: None }) },
        );
        recipe.lineage.values = match (lacks_values, has_blanks) {
            (false, _) => RootValues::ForTests,
            (true, true) => RootValues::WithBlanks,
            (true, false) => RootValues::Complete,
        };
        recipe
    };
    value_files.into_iter().map(of_values).collect()
}

fn has_blanks(values: &Json) -> bool {
    values.as_object().is_some_and(|fields| {
        fields.values().any(|value| value.is_null() || value == "" || has_blanks(value))
    })
}
