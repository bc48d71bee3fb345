//! Renders a kustomization's `helmCharts`. kustomize would fetch them and start Helm itself, which it may not.

use std::path::{Path, PathBuf};

use super::{
    Failure, Programs,
    fetch::{RemoteChart, Version},
    helm, normal,
};
use crate::manifest::At;

/// The folder in which a kustomization keeps its charts.
fn chart_home(folder: &Path, kustomization: At) -> PathBuf {
    normal(&folder.join(kustomization.path("helmGlobals.chartHome").text().unwrap_or("charts")))
}

fn value_files(chart: At<'_>) -> impl Iterator<Item = &str> {
    [chart.get("valuesFile")]
        .into_iter()
        .chain(chart.get("additionalValuesFiles").items())
        .filter_map(At::text)
}

/// The files and folders that its charts are rendered from.
pub(super) fn inputs(folder: &Path, kustomization: At) -> Vec<PathBuf> {
    let of_chart = |chart| {
        value_files(chart).map(|file| normal(&folder.join(file))).chain([local_chart(
            folder,
            kustomization,
            chart,
        )])
    };
    kustomization.get("helmCharts").items().flat_map(of_chart).collect()
}

fn local_chart(folder: &Path, kustomization: At, chart: At) -> PathBuf {
    let [name, version, repository] = ["name", "version", "repo"].map(|field| chart.get(field).str());
    let versioned =
        if version.is_empty() || repository.is_empty() { String::new() } else { format!("{name}-{version}") };
    normal(&chart_home(folder, kustomization).join(versioned).join(name))
}

pub(super) fn render(
    programs: &Programs,
    folder: &Path,
    kustomization: At,
    chart: At,
) -> Result<String, Failure> {
    if value_files(chart).any(|file| file.contains("://")) {
        return Err(helm::remote_values());
    }
    let [name, version, repository] = ["name", "version", "repo"].map(|field| chart.get(field).str());
    let source = match local_chart(folder, kustomization, chart) {
        local if repository.is_empty() || helm::is_chart(&local) => local,
        _ => RemoteChart { repository, name, version: Version::Range(version), is_plain_http: false }
            .fetch(programs)?,
    };
    let mut files = value_files(chart).map(|file| normal(&folder.join(file))).collect::<Vec<_>>();
    if let Some(outside) = files.iter().find(|file| !programs.boundary.contains(file)) {
        return Err(Failure::outside(outside));
    }
    // The inline values are merged with `valuesFile`, and the additional files win over both.
    let mut layers = Vec::from_iter(chart.get("valuesInline").node().map(|values| values.to_json()));
    let additional = files.split_off(usize::from(chart.get("valuesFile").text().is_some()));
    match chart.get("valuesMerge").str() {
        "replace" => files.clear(),
        "merge" => layers.extend(files.iter().map(|file| helm::read_json(&programs.boundary, file))),
        _ => {}
    }
    layers.extend(additional.iter().map(|file| helm::read_json(&programs.boundary, file)));
    let switches = [("skipHooks", "--no-hooks"), ("skipTests", "--skip-tests")].into_iter();
    let flags =
        (switches.filter(|(field, _)| chart.get(field).bool() == Some(true)).map(|(_, flag)| flag.into()))
            .chain([format!("--include-crds={}", chart.get("includeCRDs").bool() == Some(true))])
            .chain(chart.get("apiVersions").items().map(|served| format!("--api-versions={}", served.str())));
    let options = helm::Options {
        release: chart.get("releaseName").text().unwrap_or("release-name").into(),
        namespace: chart.get("namespace").text().unwrap_or(kustomization.get("namespace").str()).into(),
        value_files: files.into_iter().chain(additional).collect(),
        values: helm::merged(layers),
        flags: flags.collect(),
    };
    helm::build(programs, &source, &options).map(|file| file.text).map_err(|failure| match failure {
        Failure::Broken(said) => {
            Failure::broken(said.shown(helm::secrets(&programs.boundary, Some(&source), &options)))
        }
        other => other,
    })
}
