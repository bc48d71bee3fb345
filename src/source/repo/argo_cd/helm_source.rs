//! How Argo CD renders a source that is a chart.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{Environment, glob, sources, top};
use crate::{
    manifest::{At, Node},
    source::{
        boundary::resolved,
        build::{
            Failure,
            fetch::{RemoteChart, Version},
            helm, normal,
        },
        repo::{
            pointer::Pointer,
            recipe::{Builder, Release},
            tree::{from_top, within},
        },
    },
};

pub(super) fn remote(pointer: &Pointer, application: At, source: At) -> Result<Builder, Failure> {
    let [address, name, range] = ["repoURL", "chart", "targetRevision"].map(|field| source.get(field).str());
    // An address without a scheme is a registry.
    let repository = &if address.contains("://") { address.into() } else { format!("oci://{address}") };
    let version = if name.is_empty() && range.starts_with("sha256:") {
        Version::Pinned(range)
    } else {
        Version::Range(range)
    };
    let lent = source
        .path("helm.valueFiles")
        .items()
        .filter_map(|file| lent_file(pointer, application, source, file.str())?.ok());
    // A pattern may match any file of the folder before its first wildcard.
    lent.for_each(|path| pointer.reads(&fixed_part(&path)));
    let chart = pointer.pull(&RemoteChart { repository, name, version, is_plain_http: false })?;
    local(pointer, application, source, &chart, &chart)
}

/// `$NAME/PATH` is a file of the source whose `ref` is that name.
fn lent_file(
    pointer: &Pointer,
    application: At,
    source: At,
    written: &str,
) -> Option<Result<PathBuf, Failure>> {
    let (name, path) = written.strip_prefix('$')?.split_once('/')?;
    let lender = sources(application.get("spec")).into_iter().find(|other| other.get("ref").str() == name)?;
    let path = Environment::of(application, source).expand(path);
    let fixed = fixed_part(Path::new(&path));
    let top = top(
        pointer,
        lender.get("repoURL").str(),
        lender.get("targetRevision").str(),
        &fixed.to_string_lossy(),
    );
    Some(top.map(|top| from_top(&top, &path)))
}

fn fixed_part(pattern: &Path) -> PathBuf {
    normal(
        &pattern
            .iter()
            .take_while(|name| !name.to_string_lossy().contains(['*', '?', '[']))
            .collect::<PathBuf>(),
    )
}

pub(super) fn local(
    pointer: &Pointer,
    application: At,
    source: At,
    top: &Path,
    chart: &Path,
) -> Result<Builder, Failure> {
    let (settings, environment) = (source.get("helm"), Environment::of(application, source));
    let is_on = |field| settings.get(field).bool() == Some(true);
    let locate = |written: &str| match environment.expand(written) {
        _ if written.contains("://") => Err(helm::remote_values()),
        path => lent_file(pointer, application, source, written)
            .unwrap_or_else(|| Ok(from_top(if path.starts_with('/') { top } else { chart }, &path))),
    };
    let named: Vec<_> = settings.get("valueFiles").items().map(|file| locate(file.str())).try_collect()?;
    let value_files = value_files(pointer, &named, is_on("ignoreMissingValueFiles"));
    let mut flags = Vec::new();
    for parameter in settings.get("parameters").items() {
        let flag = if parameter.get("forceString").bool() == Some(true) { "--set-string" } else { "--set" };
        let value = environment.expand(parameter.get("value").str());
        let value =
            if value.starts_with('{') { value } else { value.replace("\\,", ",").replace(',', "\\,") };
        flags.push(format!("{flag}={}={value}", parameter.get("name").str()));
    }
    for parameter in settings.get("fileParameters").items() {
        let path = locate(parameter.get("path").str())?;
        pointer.reads(&path);
        if !pointer.tree.boundary.contains(&path) {
            return Err(Failure::outside(&path));
        }
        // The content goes as text, so that Helm is given no path that it could read in another way.
        let content = serde_json::Value::from(pointer.tree.boundary.read(&resolved(&path)).text);
        flags.push(format!("--set-json={}={content}", parameter.get("name").str()));
    }
    let switches = [
        ("skipCrds", "--include-crds=false"),
        ("skipTests", "--skip-tests"),
        ("skipSchemaValidation", "--skip-schema-validation"),
    ];
    flags.extend(switches.into_iter().filter(|(field, _)| is_on(field)).map(|(_, flag)| flag.into()));
    flags
        .extend(settings.get("apiVersions").items().map(|served| format!("--api-versions={}", served.str())));
    flags.extend(settings.get("kubeVersion").text().map(|version| format!("--kube-version={version}")));
    let options = helm::Options {
        release: settings.get("releaseName").text().unwrap_or(application.path("metadata.name").str()).into(),
        namespace: settings
            .get("namespace")
            .text()
            .unwrap_or(application.path("spec.destination.namespace").str())
            .into(),
        value_files,
        values: settings
            .get("valuesObject")
            .node()
            .map_or_else(|| settings.get("values").str().into(), |values| values.to_json().to_string()),
        flags,
    };
    let given = pointer.written_values(pointer.place, inline_values);
    Ok(Builder::Helm(Box::new(Release { chart: chart.into(), options, given, post_renderers: Vec::new() })))
}

/// In an Application or an ApplicationSet.
fn inline_values(root: At<'_>) -> Vec<&Node> {
    let all = [root.get("spec"), root.path("spec.template.spec")].into_iter().flat_map(sources);
    all.flat_map(|source| {
        ["parameters", "valuesObject", "values"].map(|field| source.get("helm").get(field).node())
    })
    .flatten()
    .collect()
}

/// A pattern stands for its matches in the order of their names, less those that are listed by name.
fn value_files(pointer: &Pointer, named: &[PathBuf], skips_missing: bool) -> Vec<PathBuf> {
    let boundary = &pointer.tree.boundary;
    let expand = |path: &PathBuf| {
        let start = fixed_part(path);
        pointer.reads(&start);
        let pattern = glob(&within(&start, path).to_string_lossy(), true)
            .filter(|_| start != *path && boundary.contains(&start));
        let mut matches = pattern.map_or(Vec::new(), |pattern| {
            let below = pointer.tree.walk(&start, usize::MAX, |_| true).into_iter();
            below.filter(|file| file.is_file() && pattern.is_match(within(&start, file))).collect()
        });
        if matches.is_empty() {
            return Vec::from_iter(
                (!skips_missing || path.exists() || !boundary.contains(path)).then(|| path.clone()),
            );
        }
        matches.retain(|file| !named.contains(file));
        matches
    };
    named.iter().flat_map(expand).unique().collect()
}
