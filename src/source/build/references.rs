//! Finds all that a kustomization names before kustomize runs, so that kustomize gets no address, and no file
//! outside the repository.
//!
//! Many fields take a path, and new ones keep coming. So every string counts as one, unless its field is known to
//! hold plain data.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;
use serde_json::{Map, Value as Json};

use super::{
    Failure, Lacking, Programs,
    fetch::git,
    helm_charts,
    kustomize::{self, Rules},
    normal,
    stage::{Edit, Stage},
    written,
};
use crate::{
    findings::Code,
    manifest::{At, Diagnostic, File, Node, Severity, Value, trace::Origin},
    source::{boundary::resolved, manifests::read},
};

/// Fields of a kustomization, or of a built-in plugin's configuration, below which nothing is ever loaded.
const DATA_FIELDS: [&str; 32] = [
    "annotations",
    "apiVersion",
    "behavior",
    "buildMetadata",
    "commonAnnotations",
    "commonLabels",
    "fieldSpecs",
    "generatorOptions",
    "imageTag",
    "images",
    "jsonOp",
    "kind",
    "labels",
    "literals",
    "metadata",
    "name",
    "namePrefix",
    "nameSuffix",
    "namespace",
    "options",
    "patch",
    "prefix",
    "replicas",
    "sortOptions",
    "source",
    "sourceValue",
    "suffix",
    "target",
    "targets",
    "type",
    "value",
    "vars",
];
/// These list plugins' configurations, which name files in turn. kustomize ignores the case of its field names.
const PLUGIN_FIELDS: [&str; 3] = ["GENERATORS", "TRANSFORMERS", "VALIDATORS"];
const CHART_FIELDS: [&str; 2] = ["HELMCHARTS", "HELMCHARTINFLATIONGENERATOR"];

fn build_it_yourself(cause: &str) -> Failure {
    Failure::not_built(cause, "build it yourself, and pipe that into `check-manifest -`")
}

fn remote_plugin() -> Failure {
    build_it_yourself("the configuration of a kustomize plugin is remote, or names something remote")
}

/// A URL, or git's shorter spellings. Only the second group can also be the name of a local file.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^(?:git::|[a-z][a-z0-9+.-]*://|([a-z][a-z0-9-]*@.*[:/]|github\.com[:/]))")
        .expect("the pattern is valid")
});

/// Whether kustomize would take a text for an address, in this folder.
pub(super) fn is_address(folder: &Path, text: &str) -> bool {
    ADDRESS.captures(text).is_some_and(|found| found.get(1).is_none() || !folder.join(text).is_file())
}

pub struct References<'a> {
    programs: &'a Programs,
    rules: Rules,
    pub(super) stage: Stage,
    /// Why each resource or chart is missing that the build has to do without.
    pub left_out: Vec<Lacking>,
    /// The folders of the kustomizations that have been checked, or are being checked.
    folders: BTreeSet<PathBuf>,
    /// Those that cannot be built in place, since they lead to an address or a chart.
    folders_to_edit: BTreeSet<PathBuf>,
    /// The folders whose check has begun and not ended.
    open: Vec<PathBuf>,
}

impl<'a> References<'a> {
    pub fn new(programs: &'a Programs, rules: Rules) -> Self {
        let (stage, left_out, folders, folders_to_edit, open) = Default::default();
        Self { programs, rules, stage, left_out, folders, folders_to_edit, open }
    }

    /// Checks a folder, with the settings that a deployer writes into its kustomization.
    pub fn check_with(&mut self, folder: &Path, settings: &Map<String, Json>) -> Result<(), Failure> {
        if !settings.is_empty() {
            // These come first, so that the later edits apply to them too.
            self.stage.edits.insert(resolved(folder), vec![Edit::Settings(settings.clone())]);
        }
        self.check(folder)?;
        self.check_settings(folder, &Node::from(&Json::from(settings.clone())), None)
    }

    /// Checks a file of resources, or a folder's kustomization with all that it leads to.
    fn check(&mut self, path: &Path) -> Result<(), Failure> {
        let (boundary, real) = (&self.programs.boundary, resolved(path));
        let kustomization = kustomize::file_in(path);
        if let Some(outside) =
            [path].into_iter().chain(kustomization.as_deref()).find(|path| !boundary.contains(path))
        {
            return Err(Failure::outside(outside));
        }
        self.stage.files.insert(real.clone());
        if self.folders_to_edit.contains(&real) {
            self.folders_to_edit.extend(self.open.iter().cloned());
        }
        let Some(kustomization) = kustomization.filter(|_| self.folders.insert(real.clone())) else {
            return Ok(());
        };
        self.stage_file(real.join(kustomization.file_name().unwrap_or_default()));
        let file = boundary.read(&kustomization);
        self.open.push(real.clone());
        for manifest in &parsed(&file)?.manifests {
            self.check_settings(path, &manifest.root, Some(&file))?;
        }
        self.open.pop();
        Ok(())
    }

    /// Notes a file for the copy, by the absolute path at which kustomize looks for it.
    fn stage_file(&mut self, named: PathBuf) {
        let real = resolved(&named);
        if real != named {
            self.stage.links.insert(named, real.clone());
        }
        self.stage.files.insert(real);
    }

    fn edit(&mut self, folder: &Path, edit: Edit) {
        self.folders_to_edit.extend(self.open.iter().cloned());
        self.stage.edits.entry(resolved(folder)).or_default().push(edit);
    }

    /// `settings` has a kustomization's fields, whose paths start at `folder`.
    fn check_settings(&mut self, folder: &Path, settings: &Node, file: Option<&File>) -> Result<(), Failure> {
        let at_its_line = |node: &Node, failure| match failure {
            Failure::Outside(path, None) => {
                Failure::Outside(path, file.map(|file| Origin { file: written(file), span: node.span }))
            }
            other => other,
        };
        for entry in settings.entries().iter().filter(|entry| !DATA_FIELDS.contains(&entry.key.as_str())) {
            let field = entry.key.to_uppercase();
            if entry.key == "helmCharts" {
                self.render_charts(folder, At::new(settings))
                    .map_err(|failure| at_its_line(&entry.value, failure))?;
                continue;
            } else if CHART_FIELDS.contains(&field.as_str()) && !entry.value.items().is_empty() {
                return Err(build_it_yourself("it names charts in another field than helmCharts"));
            }
            for (text, node) in paths(&entry.key, &entry.value) {
                let checked = if PLUGIN_FIELDS.contains(&field.as_str()) {
                    self.check_text(folder, text).and_then(|()| self.check_plugins(folder, text))
                } else if is_address(folder, text) {
                    self.fetch(folder, &field, text)
                } else {
                    self.check_text(folder, text)
                };
                checked.map_err(|failure| at_its_line(node, failure))?;
            }
        }
        Ok(())
    }

    /// The other resources can be built without one that is not fetched. A missing patch would change them.
    fn fetch(&mut self, folder: &Path, field: &str, address: &str) -> Result<(), Failure> {
        let is_resource = matches!(field, "RESOURCES" | "BASES");
        match git::base(self.programs, address, is_resource || field == "COMPONENTS") {
            Ok(path) => {
                self.edit(folder, Edit::Fetched(address.into(), path.clone()));
                self.check(&path)
            }
            Err(Failure::NotBuilt(lacking)) if is_resource => {
                self.left_out.push(lacking);
                self.edit(folder, Edit::LeaveOut(address.into()));
                Ok(())
            }
            Err(failure) => Err(failure),
        }
    }

    fn render_charts(&mut self, folder: &Path, kustomization: At) -> Result<(), Failure> {
        let mut outputs = Vec::new();
        for chart in kustomization.get("helmCharts").items() {
            if !self.rules.renders_charts {
                return Err(Failure::broken("Flux does not render helmCharts; a HelmRelease does that"));
            }
            match helm_charts::render(self.programs, folder, kustomization, chart) {
                Ok(output) => outputs.push(output),
                Err(Failure::NotBuilt(lacking)) => self.left_out.push(lacking),
                Err(failure) => return Err(failure),
            }
        }
        self.edit(folder, Edit::Rendered(outputs));
        Ok(())
    }

    fn check_text(&mut self, folder: &Path, text: &str) -> Result<(), Failure> {
        // kustomize resolves the links in the folder's path before it goes up with `..`.
        let start = resolved(folder);
        let real = normal(&start.join(text));
        if is_address(&start, text) {
            return Err(remote_plugin());
        }
        // Some fields take a path or an inline object, which may be a Secret and is never quoted.
        let may_be_inline = text.contains(['\n', '{']);
        let names_nothing = (may_be_inline || real.starts_with(start)) && !real.exists();
        if Path::new(text).has_root() || !(names_nothing || self.programs.boundary.contains(&real)) {
            return Err(Failure::Outside(if may_be_inline { "a path" } else { text }.into(), None));
        }
        if real.exists() {
            self.stage_file(real.clone());
            let named = normal(&folder.join(text));
            self.check(if resolved(&named) == resolved(&real) { &named } else { &real })?;
        }
        Ok(())
    }

    /// The configurations are inline, in a file, or the output of another kustomization, which may compute a path.
    fn check_plugins(&mut self, folder: &Path, text: &str) -> Result<(), Failure> {
        let path = resolved(&normal(&resolved(folder).join(text)));
        let configurations = if self.open.contains(&path) {
            return Err(Failure::broken("a kustomization is one of its own plugins"));
        } else if self.folders_to_edit.contains(&path) {
            return Err(remote_plugin());
        } else if path.is_dir() {
            read(text.into(), Ok(&kustomize::output(self.programs, &path, self.rules, None)?[..]))
        } else if path.is_file() {
            self.programs.boundary.read(&path)
        } else {
            File::read(String::new(), text.into())
        };
        // Other plugins are never run, and their fields mean nothing to kustomize.
        let built_in =
            parsed(&configurations)?.manifests.iter().filter(|one| one.api_version().ends_with("builtin"));
        for configuration in built_in {
            if configuration.kind() == "HelmChartInflationGenerator" {
                return Err(build_it_yourself("it names charts in another field than helmCharts"));
            }
            paths("", &configuration.root)
                .into_iter()
                .try_for_each(|(text, _)| self.check_text(folder, text))?;
        }
        Ok(())
    }
}

/// What cannot be read here cannot be checked, so kustomize does not get to try.
fn parsed(file: &File) -> Result<&File, Failure> {
    let is_syntax =
        |found: &&Diagnostic| found.severity == Severity::Error && found.code != Code::NotAnObject;
    match file.diagnostics.iter().find(is_syntax) {
        Some(error) => Err(Failure::broken(format!("in {}, {}", file.name, error.message))),
        None => Ok(file),
    }
}

/// The strings in and below a field that may be paths, each with its node.
fn paths<'a>(field: &str, node: &'a Node) -> Vec<(&'a str, &'a Node)> {
    match &node.value {
        // A generator's file may be given as `KEY=PATH`.
        Value::Text(text) if field.to_uppercase() == "FILES" => {
            vec![(text.split_once('=').map_or(text, |(_, path)| path), node)]
        }
        Value::Text(text) if !text.is_empty() => vec![(text, node)],
        Value::List(items) => items.iter().flat_map(|item| paths(field, item)).collect(),
        Value::Map(entries) => (entries.iter())
            .filter(|entry| !DATA_FIELDS.contains(&entry.key.as_str()))
            .flat_map(|entry| paths(&entry.key, &entry.value))
            .collect(),
        _ => Vec::new(),
    }
}
