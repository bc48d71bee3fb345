//! A temporary copy of all that a kustomization reads, with the edits that a deployer or a fetch calls for.
//!
//! The copy keeps each file's absolute path below its own top, so that every relative path still holds.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Component, Path, PathBuf},
};

use serde_json::{Map, Value as Json, json};

use super::{helm::read_json, kustomize};
use crate::source::{Boundary, boundary::resolved, interrupt::ScratchFolder};

/// A change to one kustomization.
pub(super) enum Edit {
    /// A deployer's own settings, under a kustomization's names for them.
    Settings(Map<String, Json>),
    /// An address, with what was fetched from it.
    Fetched(String, PathBuf),
    /// A resource's address that could not be fetched.
    LeaveOut(String),
    /// The output of `helmCharts`, in place of that field.
    Rendered(Vec<String>),
}

/// All paths are absolute.
#[derive(Default)]
pub(super) struct Stage {
    /// Files and folders, without links.
    pub files: BTreeSet<PathBuf>,
    /// Each link on the way to one of those, with what it leads to.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// By the kustomization's folder.
    pub edits: BTreeMap<PathBuf, Vec<Edit>>,
}

fn names(path: &Path) -> PathBuf {
    path.components().filter(|part| matches!(part, Component::Normal(_))).collect()
}

/// Where the copy has a file or folder.
pub(super) fn place(copy: &ScratchFolder, path: &Path) -> PathBuf {
    resolved(copy.path()).join(names(path))
}

impl Stage {
    pub fn write(&self, boundary: &Boundary) -> io::Result<ScratchFolder> {
        let copy = ScratchFolder::new()?;
        let make_parent = |path: &Path| fs::create_dir_all(path.parent().unwrap_or(path));
        for path in &self.files {
            let target = place(&copy, path);
            if path.is_dir() {
                fs::create_dir_all(target)?;
            } else if path.is_file() {
                make_parent(&target)?;
                io::copy(&mut fs::File::open(path)?, &mut fs::File::create(target)?)?;
            }
        }
        #[cfg(unix)]
        for (link, real) in &self.links {
            let target = place(&copy, link);
            if target.symlink_metadata().is_err() {
                make_parent(&target)?;
                std::os::unix::fs::symlink(place(&copy, real), target)?;
            }
        }
        for (folder, edits) in &self.edits {
            let (original, target) = (kustomize::file_in(folder), place(&copy, folder));
            let mut kustomization = original
                .as_ref()
                .and_then(|original| read_json(boundary, original).as_object().cloned())
                .unwrap_or_default();
            fs::create_dir_all(&target)?;
            for (number, edit) in edits.iter().enumerate() {
                edit.apply(&mut kustomization, folder, &target, &format!("placement-{number}"))?;
            }
            let name = original.as_deref().and_then(Path::file_name).unwrap_or("kustomization.yaml".as_ref());
            // It may be a link to a file that other folders share.
            let _ = fs::remove_file(target.join(name));
            fs::write(target.join(name), Json::from(kustomization).to_string())?;
        }
        Ok(copy)
    }
}

impl Edit {
    /// `target` is the copy of `folder`. New files there have names that start with `stem`.
    fn apply(
        &self,
        kustomization: &mut Map<String, Json>,
        folder: &Path,
        target: &Path,
        stem: &str,
    ) -> io::Result<()> {
        let add_file = |name: String, content: &[u8]| {
            fs::File::create_new(target.join(&name))
                .and_then(|mut file| io::Write::write_all(&mut file, content))
                .map(|()| name)
        };
        match self {
            Self::Settings(settings) => {
                settings.iter().for_each(|(field, value)| set(kustomization, field, value))
            }
            Self::Fetched(address, path) => {
                // kustomize takes no absolute path, and no file from outside the folder.
                let local = match path.is_dir() {
                    true => {
                        let up: PathBuf = names(folder).iter().map(|_| Component::ParentDir).collect();
                        up.join(names(path)).to_string_lossy().into_owned()
                    }
                    false => add_file(format!("{stem}.yaml"), &fs::read(path)?)?,
                };
                kustomization.values_mut().for_each(|value| replace(value, address, &local));
            }
            Self::LeaveOut(address) => {
                kustomization
                    .values_mut()
                    .filter_map(Json::as_array_mut)
                    .for_each(|list| list.retain(|entry| entry != address));
            }
            Self::Rendered(outputs) => {
                kustomization.retain(|field, _| !matches!(field.as_str(), "helmCharts" | "helmGlobals"));
                for (number, output) in outputs.iter().enumerate() {
                    set(
                        kustomization,
                        "resources",
                        &json!([add_file(format!("{stem}-{number}.yaml"), output.as_bytes())?]),
                    );
                }
            }
        }
        Ok(())
    }
}

/// As Flux and `kustomize edit` have it: lists and maps grow, and a name affix or an item of the same name is replaced.
fn set(kustomization: &mut Map<String, Json>, field: &str, value: &Json) {
    match (kustomization.entry(field).or_insert(Json::Null), value) {
        (Json::Array(items), Json::Array(more)) => {
            items.retain(|item| item["name"].is_null() || more.iter().all(|new| new["name"] != item["name"]));
            items.extend(more.iter().cloned());
        }
        (Json::Object(entries), Json::Object(more)) => entries.extend(more.clone()),
        (old, new) => *old = new.clone(),
    }
}

fn replace(value: &mut Json, address: &str, local: &str) {
    match value {
        // A generator's file may be given as `KEY=ADDRESS`.
        Json::String(text) => {
            if let Some(key) = text.strip_suffix(address).filter(|key| key.is_empty() || key.ends_with('=')) {
                *text = format!("{key}{local}");
            }
        }
        Json::Array(items) => items.iter_mut().for_each(|item| replace(item, address, local)),
        Json::Object(fields) => fields.values_mut().for_each(|field| replace(field, address, local)),
        _ => {}
    }
}
