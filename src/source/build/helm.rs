//! Renders a chart.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Command,
};

use super::{Failure, normal, run, written};
use crate::{
    manifest::{
        File, document_starts,
        trace::{Chart, Sources, helm_template},
    },
    source::manifests::{read, read_path},
};

pub fn is_chart(folder: &Path) -> bool {
    folder.join("Chart.yaml").is_file()
}

/// What Helm prints. As a plugin, it is the Helm that called.
pub(super) fn helm(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String, Failure> {
    let output = run(Command::new(env::var_os("HELM_BIN").unwrap_or("helm".into())).args(arguments));
    let output = output
        .ok_or(Failure::NotBuilt("Helm is not installed", "put helm on PATH"))?
        .map_err(Failure::Broken)?;
    Ok(String::from_utf8_lossy(&output).into_owned())
}

/// `helm template` with its `crds/`, less what Helm says on standard output of the charts that it fetches.
pub(super) fn template<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Result<String, Failure> {
    let output = helm(["template", "--include-crds"].into_iter().chain(arguments))?;
    let first = document_starts(&output).into_iter().find(|start| output[*start..].starts_with("---"));
    Ok(output[first.filter(|start| !output[..*start].contains("apiVersion")).unwrap_or(0)..].into())
}

/// Rendered text, with the templates and values files that can be found on disk. `values` are in Helm's order.
pub(super) fn rendered(name: String, text: &str, folder: Option<&Path>, values: &[PathBuf]) -> File {
    let mut chart = Chart::default();
    let open = |path: &Path| path.is_file().then(|| written(&read_path(&normal(path))));
    for source in document_starts(text).iter().filter_map(|start| helm_template(&text[*start..])) {
        // Helm starts the path with the chart's name, which need not be its folder's.
        let within =
            source.split_once('/').filter(|(first, _)| *first != "crds").map_or(source, |(_, rest)| rest);
        if !chart.templates.contains_key(source)
            && let Some(template) = folder.and_then(|folder| open(&folder.join(within)))
        {
            chart.templates.insert(source.into(), template);
        }
    }
    chart.values = values
        .iter()
        .rev()
        .cloned()
        .chain(folder.map(|folder| folder.join("values.yaml")))
        .filter_map(|path| open(&path))
        .collect();
    File { sources: Sources::Chart(chart), ..read(name, Ok(text.as_bytes())) }
}

/// A chart of the repository, with a deployer's options.
#[derive(Debug, Default)]
pub struct Options {
    pub release: String,
    pub value_files: Vec<PathBuf>,
    /// YAML, which wins over the files.
    pub values: String,
    pub flags: Vec<String>,
}

pub fn build(folder: &Path, options: &Options, namespace: &str, version: &str) -> Result<File, Failure> {
    let inline =
        tempfile::NamedTempFile::new().and_then(|file| std::fs::write(&file, &options.values).map(|()| file));
    let inline = inline.map_err(|error| Failure::Broken(format!("could not write its values: {error}")))?;
    let files = options.value_files.iter().map(PathBuf::as_path).chain([inline.path()]);
    let own = [format!("--namespace={namespace}"), format!("--kube-version={version}")];
    let subject = ["--".into(), options.release.clone(), folder.display().to_string()];
    let arguments: Vec<_> = files
        .map(|file| format!("--values={}", file.display()))
        .chain(own)
        .chain(options.flags.clone())
        .chain(subject)
        .collect();
    match template(arguments.iter().map(String::as_str)) {
        Ok(text) => Ok(rendered(folder.display().to_string(), &text, Some(folder), &options.value_files)),
        Err(Failure::Broken(said)) if said.contains("missing in charts/") => Err(Failure::NotBuilt(
            "the chart's dependencies are not here",
            "run `helm dependency build` first",
        )),
        Err(failure) => Err(failure),
    }
}
