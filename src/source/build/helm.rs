//! Renders a chart.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::Value as Json;

use super::{
    Failure, Programs, Secrets,
    chart::ChartFiles,
    complaint::Holding,
    normal,
    programs::{Call, Tool},
    written,
};
use crate::{
    cluster::Version,
    findings::Code,
    manifest::{
        Diagnostic, File, Severity, Span, document_starts, schema,
        trace::{Chart, GivenValues, Sources, helm_template},
    },
    source::{Boundary, boundary::resolved, manifests::read},
};

pub fn is_chart(folder: &Path) -> bool {
    folder.join("Chart.yaml").is_file()
}

/// The first document of a YAML file, or null.
pub fn read_json(boundary: &Boundary, path: &Path) -> Json {
    let file = path.is_file().then(|| boundary.read(path));
    file.and_then(|file| Some(file.manifests.first()?.root.to_json())).unwrap_or_default()
}

/// The flags that tell Helm what a cluster serves, as a deployer does. `custom` has API versions with their kinds.
pub fn capabilities<'a>(
    version: Version,
    custom: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Vec<String> {
    let is_name =
        |name: &String| name.chars().all(|letter| letter.is_ascii_alphanumeric() || "./-".contains(letter));
    let built_in =
        schema::served_by_default(version).map(|(api_version, kind)| (api_version as &str, kind as &str));
    let names = built_in
        .chain(custom)
        .flat_map(|(api_version, kind)| [api_version.into(), format!("{api_version}/{kind}")]);
    let served = names.filter(is_name).unique().map(|name| format!("--api-versions={name}"));
    [format!("--kube-version={version}")].into_iter().chain(served).collect()
}

pub(super) fn helm(programs: &Programs, call: Call) -> Result<String, Failure> {
    Ok(String::from_utf8_lossy(&programs.run(Tool::Helm, call)?).into_owned())
}

/// `helm template` with its `crds/`, less what Helm says on standard output of the charts that it fetches.
pub(super) fn template(programs: &Programs, mut call: Call) -> Result<String, Failure> {
    call.arguments.splice(..0, ["template".into(), "--include-crds".into()]);
    let output = helm(programs, call)?;
    let first = document_starts(&output).into_iter().find(|start| output[*start..].starts_with("---"));
    Ok(output[first.filter(|start| !output[..*start].contains("apiVersion")).unwrap_or(0)..].into())
}

/// Rendered text, with the templates and values files that can be found on disk. `values` are in Helm's order.
pub(super) fn rendered(
    name: String,
    text: &str,
    folder: Option<&Path>,
    values: &[PathBuf],
    boundary: &Boundary,
) -> File {
    let mut chart = Chart::default();
    // A template can print a `# Source:` comment of its own, with any path.
    let open = |path: &Path| path.is_file().then(|| written(&boundary.read(&normal(path))));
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
        .filter(|path| !boundary.is_fetched(path))
        .filter_map(|path| open(&path))
        .collect();
    chart.is_remote = folder.is_some_and(|folder| boundary.is_fetched(folder));
    for path in values.iter().rev().filter(|path| path.is_file() && !boundary.is_fetched(path)) {
        let file = boundary.read(&normal(path));
        let text = written(&file);
        chart.given.extend(
            file.manifests
                .into_iter()
                .map(|document| GivenValues { file: text.clone(), root: document.root.into() }),
        );
    }
    File { sources: Sources::Chart(chart), ..read(name, Ok(text.as_bytes())) }
}

/// What a deployer renders a chart with.
#[derive(Debug, Default)]
pub struct Options {
    pub release: String,
    pub namespace: String,
    pub value_files: Vec<PathBuf>,
    /// YAML, which wins over the files.
    pub values: String,
    /// Flags such as `--set=NAME=VALUE`. None names a file.
    pub flags: Vec<String>,
}

pub fn build(programs: &Programs, folder: &Path, options: &Options) -> Result<File, Failure> {
    let files = ChartFiles::with_dependencies(folder, programs, true)?;
    if let Some(outside) = options.value_files.iter().find(|file| !programs.boundary.contains(file)) {
        return Err(Failure::outside(outside));
    }
    let copy = files.needs_copy.then(|| files.copy()).transpose().map_err(Failure::broken)?;
    let scratch = copy.as_ref().map(|copy| copy.path());
    let applies_schemas = files.has_only_local_schemas();
    // Helm reads this flag as a line of CSV, so a comma would start the name of another file.
    let quoted = |file: &PathBuf| format!("\"{}\"", resolved(file).to_string_lossy().replace('"', "\"\""));
    // The inline values come on standard input, since they may hold passwords.
    let values = options.value_files.iter().map(quoted).chain(["-".into()]);
    let arguments = (values.map(|file| format!("--values={file}")))
        .chain((!options.namespace.is_empty()).then(|| format!("--namespace={}", options.namespace)))
        .chain(programs.capabilities.iter().cloned())
        .chain((!applies_schemas).then(|| "--skip-schema-validation".into()))
        .chain(options.flags.iter().cloned())
        .chain([
            "--".into(),
            options.release.clone(),
            resolved(scratch.unwrap_or(folder)).display().to_string(),
        ]);
    let text = match template(programs, Call { input: &options.values, scratch, ..Call::of(arguments) }) {
        Err(Failure::Broken(said)) if said.mentions("missing in charts/") => Err(Failure::not_built(
            "the chart's dependencies are not here",
            "run `helm dependency build` first",
        )),
        Err(Failure::Broken(said)) if said.mentions("unknown flag: --skip-schema-validation") => {
            Err(Failure::not_built("its values.schema.json names another schema", "use Helm 3.16 or later"))
        }
        other => other,
    }?;
    let mut file =
        rendered(folder.display().to_string(), &text, Some(folder), &options.value_files, &programs.boundary);
    if !applies_schemas {
        let message = "the chart's values against its values.schema.json, which cannot be read here, or names a \
                       schema that would have to be fetched";
        file.diagnostics.push(Diagnostic::new(
            Severity::NotChecked,
            Code::SchemaNotChecked,
            Span::default(),
            message,
        ));
    }
    Ok(file)
}

/// Renders a chart that this program has written into a temporary folder.
pub fn render_scratch(programs: &Programs, chart: &Path, values: &str) -> Result<String, Failure> {
    let arguments = ["--values=-".as_ref(), "--".as_ref(), chart.as_os_str()];
    template(programs, Call { input: values, scratch: Some(chart), ..Call::of(arguments) })
}

pub fn remote_values() -> Failure {
    Failure::not_built("a values file is remote", "keep that file in the repository")
}

/// Values as Helm merges them, the last winning. A null is kept, since it takes a default out.
pub fn merged(layers: impl IntoIterator<Item = Json>) -> String {
    fn merge(under: &mut Json, over: Json) {
        match (under, over) {
            (Json::Object(under), Json::Object(over)) => {
                over.into_iter()
                    .for_each(|(key, value)| merge(under.entry(key).or_insert(Json::Null), value));
            }
            (under, over) => *under = over,
        }
    }
    let mut all = Json::Object(Default::default());
    layers.into_iter().filter(Json::is_object).for_each(|layer| merge(&mut all, layer));
    all.to_string()
}

/// All the values that a chart is rendered with, since it may put any of them in a Secret.
pub fn secrets(boundary: &Boundary, folder: Option<&Path>, options: &Options) -> Secrets {
    let mut secrets = Secrets::default();
    let files = folder.and_then(|folder| ChartFiles::list(folder, boundary).ok());
    for path in files.iter().flat_map(ChartFiles::paths) {
        if path.ends_with("values.yaml") {
            secrets.add_file(path, Holding::ChartValues);
        }
        secrets.add_names(path);
    }
    for path in options.value_files.iter().filter(|path| boundary.contains(path)) {
        secrets.add_file(path, Holding::ChartValues);
    }
    secrets.add_text(&options.values, Holding::ChartValues);
    for assignments in
        options.flags.iter().filter_map(|flag| Some(flag.strip_prefix("--set")?.split_once('=')?.1))
    {
        secrets.add_line(&assignments.replace("\\,", ","));
        assignments.split([',', '{', '}']).for_each(|assignment| secrets.add_line(assignment));
    }
    secrets
}
