//! Expands an ApplicationSet whose generators need no cluster: `list`, `git` and `matrix`.

use std::path::Path;

use itertools::Itertools;
use serde_json::{Map, Value as Json, json};

use super::{
    glob,
    templates::{Templates, flattened, normalized},
    top,
};
use crate::{
    manifest::{Node, documents},
    model::{LabelSelector, Labels},
    source::{
        build::Failure,
        repo::{pointer::Pointer, tree::within},
    },
};

/// A matrix multiplies its generators.
const MAX_APPLICATIONS: usize = 10_000;
/// Argo CD lets a matrix hold one more, and no further.
const MAX_NESTING: usize = 2;

fn items(value: &Json) -> &[Json] {
    value.as_array().map_or(&[], Vec::as_slice)
}

struct Generators<'a> {
    pointer: &'a Pointer<'a>,
    templates: Templates<'a>,
}

/// The Applications that it makes, and why each other generator could not be expanded.
pub(super) fn applications(pointer: &Pointer) -> (Vec<Json>, Vec<Failure>) {
    let spec = pointer.spec().node().map(Node::to_json).unwrap_or_default();
    let generators = Generators { pointer, templates: Templates::of(&spec, pointer.search.programs) };
    let of_generator = |generator: &Json| {
        let mut template = spec["template"].clone();
        let overrides = generator
            .as_object()
            .into_iter()
            .flat_map(Map::values)
            .filter_map(|settings| settings.get("template"));
        overrides.filter(|patch| patch.is_object()).for_each(|patch| json_patch::merge(&mut template, patch));
        let rendered = generators
            .templates
            .render(&json!([template, spec["templatePatch"]]), &generators.parameters(generator, 0)?)?;
        let patched = rendered.into_iter().map(|mut pair| {
            let mut application = pair[0].take();
            let patch = documents(pair[1].as_str().unwrap_or_default())
                .flatten()
                .map(|(root, _)| root.to_json())
                .find(Json::is_object);
            patch.inspect(|patch| json_patch::merge(&mut application, patch));
            application
        });
        Ok(patched.collect_vec())
    };
    let (applications, failures): (Vec<_>, _) =
        items(&spec["generators"]).iter().map(of_generator).partition_result();
    (applications.concat(), failures)
}

impl Generators<'_> {
    /// One set of parameters for each Application.
    fn parameters(&self, generator: &Json, depth: usize) -> Result<Vec<Json>, Failure> {
        let mut kinds = generator.as_object().into_iter().flatten().filter(|(field, _)| *field != "selector");
        let mut sets = match kinds.next().map(|(kind, settings)| (kind.as_str(), settings)) {
            Some(("list", list)) => {
                let as_text = documents(list["elementsYaml"].as_str().unwrap_or_default())
                    .flatten()
                    .map(|(root, _)| root.to_json());
                items(&list["elements"])
                    .iter()
                    .cloned()
                    .chain(as_text.flat_map(|more| items(&more).to_vec()))
                    .filter(Json::is_object)
                    .collect()
            }
            Some(("git", git)) => self.of_git(git)?,
            Some(("matrix", matrix)) if depth < MAX_NESTING => {
                self.of_matrix(items(&matrix["generators"]), depth)?
            }
            other => {
                let cause =
                    format!("its {} generator is not expanded", other.map_or("empty", |(kind, _)| kind));
                return Err(Failure::not_built(
                    cause,
                    "save what `argocd appset generate -o yaml` prints in the checkout",
                ));
            }
        };
        if let Ok(selector) = serde_json::from_value::<LabelSelector>(generator["selector"].clone()) {
            let as_labels = |set: &Json| {
                flattened(set).into_iter().map(|(key, value)| (key.into(), value.into())).collect::<Labels>()
            };
            sets.retain(|set| selector.matches(&as_labels(set)));
        }
        Ok(sets)
    }

    /// The second generator may use the first one's parameters.
    fn of_matrix(&self, generators: &[Json], depth: usize) -> Result<Vec<Json>, Failure> {
        let [first, second] = generators else {
            return Err(Failure::broken("a matrix takes exactly two generators"));
        };
        let (outer, mut sets) = (self.parameters(first, depth + 1)?, Vec::new());
        for (outer_set, second) in outer.iter().zip(self.templates.render_generator(second, &outer)?) {
            for mut set in self.parameters(&second, depth + 1)? {
                json_patch::merge(&mut set, outer_set);
                sets.push(set);
            }
            if sets.len() > MAX_APPLICATIONS {
                return Err(Failure::broken(format!(
                    "its matrix makes more than {MAX_APPLICATIONS} Applications"
                )));
            }
        }
        Ok(sets)
    }

    fn of_git(&self, git: &Json) -> Result<Vec<Json>, Failure> {
        let (pointer, lists_files) = (self.pointer, !items(&git["files"]).is_empty());
        let [address, revision] =
            ["repoURL", "revision"].map(|field| git[field].as_str().unwrap_or_default());
        let entries = items(&git[if lists_files { "files" } else { "directories" }]);
        // A pattern for files is git's, whose `*` crosses folders.
        let patterns = entries.iter().filter_map(|entry| {
            Some((
                glob(entry["path"].as_str()?.trim_start_matches("./"), !lists_files)?,
                entry["exclude"] == true,
            ))
        });
        let patterns = patterns.collect_vec();
        let matches = |top: &Path| {
            let is_hidden =
                |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            let mut paths = pointer.tree.walk(top, usize::MAX, |folder| lists_files || !is_hidden(folder));
            paths.retain(|path| {
                let verdicts = patterns
                    .iter()
                    .filter(|(pattern, _)| pattern.is_match(within(top, path)))
                    .map(|(_, excludes)| *excludes);
                verdicts.max() == Some(false)
                    && if lists_files { path.is_file() } else { path.is_dir() && !is_hidden(path) }
            });
            paths
        };
        let (mut start, mut paths) = (pointer.tree.root.clone(), matches(&pointer.tree.root));
        if paths.is_empty() {
            start = top(pointer, address, revision, "")?;
            paths = matches(&start);
        }
        let mut sets = Vec::new();
        for path in paths {
            let relative = within(&start, &path);
            let place = self.path_parameters(relative, lists_files, git["pathParamPrefix"].as_str());
            let mut contents = vec![json!({})];
            if lists_files {
                pointer.reads(&path);
                let text = pointer.tree.boundary.read(&path).text;
                let first = documents(&text)
                    .next()
                    .transpose()
                    .map_err(|_| Failure::broken(format!("{} is not valid YAML", path.display())))?;
                contents = first
                    .map(|(root, _)| root.to_json())
                    .map_or(contents, |content| content.as_array().cloned().unwrap_or(vec![content]));
            }
            sets.extend(
                contents.into_iter().filter(Json::is_object).update(|set| json_patch::merge(set, &place)),
            );
        }
        let values = self.templates.render(&git["values"], &sets)?;
        Ok(sets
            .into_iter()
            .zip(values)
            .update(|(set, values)| json_patch::merge(set, &json!({"values": values})))
            .map(|(set, _)| set)
            .collect())
    }

    /// What a git generator says of a folder, or of a file and its folder.
    fn path_parameters(&self, path: &Path, is_file: bool, prefix: Option<&str>) -> Json {
        let mut segments = path.iter().map(|name| name.to_string_lossy().into_owned()).collect_vec();
        let filename = segments.pop_if(|_| is_file);
        if segments.is_empty() {
            segments.push(".".into());
        }
        let names = [("basename", segments.last().cloned()), ("filename", filename)]
            .into_iter()
            .filter_map(|(key, name)| Some((key, name?)));
        let names = names
            .flat_map(|(key, name)| [(format!("{key}Normalized"), normalized(&name)), (key.into(), name)]);
        let parameters = if self.templates.are_go_templates {
            let mut path = json!({"path": segments.join("/"), "segments": segments});
            names.for_each(|(key, name)| path[key] = name.into());
            json!({"path": path})
        } else {
            let numbered = segments
                .iter()
                .enumerate()
                .map(|(index, segment)| (format!("path[{index}]"), segment.clone()));
            names
                .map(|(key, name)| (format!("path.{key}"), name))
                .chain(numbered)
                .chain([("path".into(), segments.join("/"))])
                .collect()
        };
        prefix.map_or(parameters.clone(), |prefix| json!({prefix: parameters}))
    }
}
