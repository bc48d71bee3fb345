//! The folder that `kubectl cluster-info dump --output-directory` writes: `nodes.json`, a folder of lists for
//! each namespace, and in that a folder of logs for each pod.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{SAVE, unreadable};
use crate::{
    error::{Error, Result},
    model::Text,
};

pub struct Folder {
    pub files: Vec<PathBuf>,
    /// The namespaces whose pods were dumped. None if the folder is not laid out as a dump.
    pub namespaces: Vec<Text>,
}

impl Folder {
    pub fn list(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let mut folder = Self { files: Vec::new(), namespaces: Vec::new() };
        let walk = WalkDir::new(path).min_depth(1).max_depth(2).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
            let entry = entry.map_err(|error| unreadable(&name, std::io::Error::from(error).into()))?;
            let file_name = entry.file_name().to_string_lossy();
            let Some((stem, "json" | "yaml" | "yml")) = file_name.trim_end_matches(".gz").rsplit_once('.')
            else {
                continue;
            };
            if !entry.path().is_file() {
                continue;
            }
            if stem == "pods" && entry.depth() == 2 {
                let namespace = entry.path().parent().and_then(Path::file_name);
                folder.namespaces.extend(namespace.map(|name| Text::from(&*name.to_string_lossy())));
            }
            folder.files.push(entry.path().to_owned());
        }
        if folder.files.is_empty() {
            let next_step = format!("name the folder that `kubectl cluster-info dump` wrote, or {SAVE}");
            return Err(Error::new(format!("the folder {name} has no JSON or YAML file"), next_step));
        }
        Ok(folder)
    }
}
