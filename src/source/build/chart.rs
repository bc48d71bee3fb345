//! Checks what Helm would open for a chart, before Helm runs, and adds the dependencies that its folder lacks.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use flate2::read::MultiGzDecoder;
use ignore::gitignore::Gitignore;
use serde_json::Value as Json;
use walkdir::WalkDir;

use super::{
    Failure, Programs,
    fetch::{RemoteChart, Version},
    helm::{is_chart, read_json},
    normal,
};
use crate::source::{Boundary, boundary::is_git_folder, interrupt::ScratchFolder, manifests::MAX_FILE_BYTES};

/// Links between folders can multiply a chart's files without end.
const MAX_FILES: usize = 100_000;
/// Dependencies can name one another in a circle.
const MAX_DEPENDENCIES: usize = 200;
/// How many packed subcharts may lie within one another.
const MAX_ARCHIVE_DEPTH: usize = 8;

pub struct ChartFiles {
    /// Each file, with its path within the chart.
    paths: Vec<(PathBuf, PathBuf)>,
    /// Its own, and those of the dependencies that were added.
    pub folders: Vec<PathBuf>,
    /// The folder lacks a dependency. Or it has `.git`, or a link to outside that `.helmignore` lists: Helm must be
    /// given a copy without them, since templates can read every file of their chart.
    pub needs_copy: bool,
}

impl ChartFiles {
    /// Follows links, as Helm does, and refuses any that leads outside.
    pub fn list(folder: &Path, boundary: &Boundary) -> Result<Self, Failure> {
        let mut files = Self { paths: Vec::new(), folders: vec![folder.into()], needs_copy: false };
        let list = folder.join(".helmignore");
        let ignored = if boundary.contains(&list) && list.is_file() {
            Gitignore::new(list).0
        } else {
            Gitignore::empty()
        };
        let (mut walk, mut entries) =
            (WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter(), 0);
        while let Some(entry) = walk.next() {
            entries += 1;
            let entry = match entry {
                _ if entries > MAX_FILES => {
                    return Err(Failure::broken(format!("the chart has more than {MAX_FILES} files")));
                }
                Ok(entry) => entry,
                Err(error) if error.loop_ancestor().is_some() => return Err(Failure::broken(error)),
                // Helm reports what cannot be opened, unless .helmignore lists it.
                Err(_) => continue,
            };
            let leads_out =
                (entry.path_is_symlink() || entry.depth() == 0) && !boundary.contains(entry.path());
            let within = entry.path().strip_prefix(folder).unwrap_or(Path::new("")).to_owned();
            let is_ignored =
                || ignored.matched_path_or_any_parents(&within, entry.file_type().is_dir()).is_ignore();
            if is_git_folder(entry.file_name()) || (leads_out && entry.depth() > 0 && is_ignored()) {
                files.needs_copy = true;
                if entry.file_type().is_dir() {
                    walk.skip_current_dir();
                }
            } else if leads_out {
                return Err(Failure::outside(entry.path()));
            } else if entry.file_type().is_file() {
                files.paths.push((entry.into_path(), within));
            }
        }
        Ok(files)
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths.iter().map(|(path, _)| path)
    }

    /// As `helm dependency build` would leave the chart. Without `fetches`, remote dependencies are left out.
    pub fn with_dependencies(folder: &Path, programs: &Programs, fetches: bool) -> Result<Self, Failure> {
        Self::nested(folder, programs, fetches, &mut { MAX_DEPENDENCIES })
    }

    fn nested(
        folder: &Path,
        programs: &Programs,
        fetches: bool,
        allowance: &mut usize,
    ) -> Result<Self, Failure> {
        let boundary = &programs.boundary;
        let mut files = Self::list(folder, boundary)?;
        let listed_in = |names: [&str; 2]| {
            let lists =
                names.into_iter().map(|name| read_json(boundary, &folder.join(name))["dependencies"].take());
            lists.filter_map(|list| list.as_array().cloned()).next().unwrap_or_default()
        };
        let locked = listed_in(["Chart.lock", "requirements.lock"]);
        let mut failures = Vec::new();
        for dependency in listed_in(["Chart.yaml", "requirements.yaml"]) {
            let [name, repository] =
                ["name", "repository"].map(|field| dependency[field].as_str().unwrap_or_default());
            if repository.is_empty() || files.has_subchart(name) {
                continue;
            }
            *allowance = allowance
                .checked_sub(1)
                .ok_or_else(|| Failure::broken("the chart's dependencies lead on without end"))?;
            let lock = locked.iter().find(|lock| lock["name"] == name && lock["repository"] == repository);
            let version = lock.unwrap_or(&dependency)["version"].as_str().unwrap_or_default();
            let source = match repository.strip_prefix("file://").map(|path| normal(&folder.join(path))) {
                Some(local) if boundary.contains(&local) && !is_chart(&local) => {
                    Err(Failure::broken(format!("its dependency {} is no chart", local.display())))
                }
                Some(local) => Ok(local),
                None if fetches => {
                    RemoteChart { repository, name, version: Version::Range(version), is_plain_http: false }
                        .fetch(programs)
                }
                None => continue,
            };
            match source.and_then(|source| Ok((Self::nested(&source, programs, fetches, allowance)?, source)))
            {
                Ok((subchart, source)) => {
                    let place = Path::new("charts")
                        .join(Path::new(name).file_name().or(source.file_name()).unwrap_or_default());
                    files
                        .paths
                        .extend(subchart.paths.into_iter().map(|(path, within)| (path, place.join(within))));
                    files.folders.extend(subchart.folders);
                    files.needs_copy = true;
                }
                Err(Failure::NotBuilt(mut lacking)) => {
                    lacking.cause = lacking.cause.replace("the chart is", "a dependency of the chart is");
                    failures.push(lacking);
                }
                Err(mistake) => return Err(mistake),
            }
        }
        // The report can then name the hosts of all of them at once.
        let merged = failures.into_iter().reduce(|mut first, next| {
            first.hosts.extend(next.hosts);
            first.bearing = first.bearing.max(next.bearing);
            first
        });
        merged.map_or(Ok(files), |lacking| Err(Failure::NotBuilt(lacking)))
    }

    fn has_subchart(&self, name: &str) -> bool {
        let mut subcharts = self
            .paths
            .iter()
            .filter_map(|(_, within)| within.strip_prefix("charts").ok()?.iter().next()?.to_str());
        let is_version =
            |rest: &str| rest.trim_start_matches('v').starts_with(|first: char| first.is_ascii_digit());
        subcharts.any(|entry| {
            entry
                .strip_prefix(name)
                .is_some_and(|rest| rest.is_empty() || rest.strip_prefix('-').is_some_and(is_version))
        })
    }

    pub fn copy(&self) -> io::Result<ScratchFolder> {
        let copy = ScratchFolder::new()?;
        for (path, within) in &self.paths {
            let target = copy.path().join(within);
            fs::create_dir_all(target.parent().unwrap_or(copy.path()))?;
            fs::copy(path, target)?;
        }
        Ok(copy)
    }

    /// Whether Helm can apply the `values.schema.json` of the chart and its subcharts without loading another schema.
    pub fn has_only_local_schemas(&self) -> bool {
        let mut allowance = 4 * MAX_FILE_BYTES;
        self.paths().filter(|path| bears_on_schemas(path)).all(|path| {
            let checked = fs::File::open(path)
                .and_then(|mut file| is_self_contained(path, &mut file, 0, &mut allowance));
            checked.unwrap_or(false)
        })
    }
}

fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|suffix| suffix == "tgz")
}

fn bears_on_schemas(path: &Path) -> bool {
    is_archive(path) || path.to_string_lossy().ends_with("values.schema.json")
}

/// Whether a schema, or each schema in a packed chart, names no other.
/// `allowance` is how many more bytes may be unpacked.
fn is_self_contained(
    path: &Path,
    content: &mut dyn Read,
    depth: usize,
    allowance: &mut u64,
) -> io::Result<bool> {
    if !is_archive(path) {
        let schema = serde_json::from_reader(io::BufReader::new(content.take(MAX_FILE_BYTES)))?;
        return Ok(!names_another_schema(&schema));
    }
    let mut archive = tar::Archive::new(MultiGzDecoder::new(content).take(*allowance));
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        *allowance = allowance.checked_sub(entry.size()).ok_or(io::ErrorKind::FileTooLarge)?;
        if bears_on_schemas(&name)
            && (depth == MAX_ARCHIVE_DEPTH || !is_self_contained(&name, &mut entry, depth + 1, allowance)?)
        {
            return Ok(false);
        }
    }
    Ok(true)
}

fn names_another_schema(schema: &Json) -> bool {
    // Helm has these drafts built in.
    const DRAFTS: [&str; 6] = [
        "json-schema.org/schema",
        "json-schema.org/draft-04/schema",
        "json-schema.org/draft-06/schema",
        "json-schema.org/draft-07/schema",
        "json-schema.org/draft/2019-09/schema",
        "json-schema.org/draft/2020-12/schema",
    ];
    let is_draft = |address: &str| {
        let rest = address.strip_prefix("https://").or(address.strip_prefix("http://"));
        rest.is_some_and(|rest| DRAFTS.contains(&rest.trim_end_matches('#')))
    };
    match schema {
        Json::Array(items) => items.iter().any(names_another_schema),
        Json::Object(fields) => fields.iter().any(|(key, value)| match (key.as_str(), value) {
            ("$ref" | "$dynamicRef" | "$recursiveRef", Json::String(target)) => !target.starts_with('#'),
            ("$schema", Json::String(draft)) => !is_draft(draft),
            _ => names_another_schema(value),
        }),
        _ => false,
    }
}
