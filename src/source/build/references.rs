//! Checks that a kustomization names no address, and no file outside the repository, before kustomize runs.
//!
//! Many fields take a path, and new ones keep coming. So every string counts as one, unless its field is known to
//! hold plain data.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use super::{
    Failure, Programs,
    kustomize::{self, Restrictions},
    normal, written,
};
use crate::{
    findings::Code,
    manifest::{Diagnostic, File, Node, Severity, Value, trace::Origin},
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

const REMOTE: Failure = Failure::NotBuilt(
    "a base is remote",
    "vendor it with `kustomize localize`, or check the folder with -k, which fetches it",
);
const CHARTS: Failure =
    Failure::NotBuilt("it has helmCharts", "pipe `kustomize build --enable-helm` into `check-manifest -`");

/// A URL, or git's shorter spellings. Only the second group can also be the name of a local file.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^(?:git::|[a-z][a-z0-9+.-]*://|([a-z][a-z0-9-]*@.*[:/]|github\.com[:/]))")
        .expect("the pattern is valid")
});

pub struct References<'a> {
    programs: &'a Programs,
    restrictions: Restrictions,
    /// The files that the checked kustomizations name, and their own, without links.
    pub files: BTreeSet<PathBuf>,
    /// The folders of the kustomizations that have been checked, or are being checked.
    folders: BTreeSet<PathBuf>,
    /// The folders whose check has begun and not ended.
    open: Vec<PathBuf>,
}

impl<'a> References<'a> {
    pub fn new(programs: &'a Programs, restrictions: Restrictions) -> Self {
        Self { programs, restrictions, files: BTreeSet::new(), folders: BTreeSet::new(), open: Vec::new() }
    }

    /// Checks a file of resources, or a folder's kustomization with all that it leads to.
    pub fn check(&mut self, path: &Path) -> Result<(), Failure> {
        let (boundary, real) = (&self.programs.boundary, resolved(path));
        let own = kustomize::file_in(path);
        if let Some(outside) = [path].into_iter().chain(own.as_deref()).find(|path| !boundary.contains(path))
        {
            return Err(Failure::Outside(outside.display().to_string(), None));
        }
        self.files.insert(own.as_deref().map_or(real.clone(), resolved));
        let Some(own) = own.filter(|_| self.folders.insert(real.clone())) else { return Ok(()) };
        let file = boundary.read(&own);
        self.open.push(real.clone());
        for manifest in &parsed(&file)?.manifests {
            self.check_settings(path, &manifest.root, Some(&file))?;
        }
        self.open.pop();
        Ok(())
    }

    /// `settings` has a kustomization's fields, whose paths start at `folder`.
    pub fn check_settings(
        &mut self,
        folder: &Path,
        settings: &Node,
        file: Option<&File>,
    ) -> Result<(), Failure> {
        for entry in settings.entries().iter().filter(|entry| !DATA_FIELDS.contains(&entry.key.as_str())) {
            let field = entry.key.to_uppercase();
            if CHART_FIELDS.contains(&field.as_str()) && !entry.value.items().is_empty() {
                return Err(CHARTS);
            }
            for (text, node) in paths(&entry.key, &entry.value) {
                let mut checked = self.check_text(folder, text);
                if PLUGIN_FIELDS.contains(&field.as_str()) {
                    checked = checked.and_then(|()| self.check_plugins(folder, text));
                }
                checked.map_err(|failure| match failure {
                    Failure::Outside(path, None) => Failure::Outside(
                        path,
                        file.map(|file| Origin { file: written(file), span: node.span }),
                    ),
                    other => other,
                })?;
            }
        }
        Ok(())
    }

    fn check_text(&mut self, folder: &Path, text: &str) -> Result<(), Failure> {
        // kustomize resolves the links in the folder's path before it goes up with `..`.
        let start = resolved(folder);
        let real = normal(&start.join(text));
        if ADDRESS.captures(text).is_some_and(|found| found.get(1).is_none() || !real.is_file()) {
            return Err(REMOTE);
        }
        // Some fields take a path or an inline object, which may be a Secret and is never quoted.
        let may_be_inline = text.contains(['\n', '{']);
        // A deployer's settings lie in a folder outside the repository, and most of their strings name no file.
        let names_nothing = (may_be_inline || real.starts_with(start)) && !real.exists();
        if Path::new(text).has_root() || !(names_nothing || self.programs.boundary.contains(&real)) {
            return Err(Failure::Outside(if may_be_inline { "a path" } else { text }.into(), None));
        }
        if real.exists() {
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
        } else if path.is_dir() {
            read(text.into(), Ok(&kustomize::output(self.programs, &path, self.restrictions, None)?[..]))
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
                return Err(CHARTS);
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
