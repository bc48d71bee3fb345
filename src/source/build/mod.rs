//! Runs the real `kustomize` and `helm`, and keeps what each built from.

mod chart;
mod complaint;
#[cfg(target_os = "linux")]
mod confine;
pub mod helm;
pub mod kustomize;
mod parts;
mod programs;
mod references;
pub mod release;

use std::{
    fmt::Display,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

pub use complaint::{Complaint, Secrets};
pub use parts::Parts;
pub use programs::Programs;

use crate::{
    findings::Finding,
    manifest::{
        File,
        deploy::Deploy,
        trace::{Origin, Written},
    },
};

/// Files that are applied together, and how.
pub struct Target {
    pub files: Vec<File>,
    pub deploy: Deploy,
    pub not_checked: Vec<Finding>,
}

#[derive(Clone)]
pub enum Failure {
    /// The build takes something that is not here: why, and what to do instead.
    NotBuilt(&'static str, &'static str),
    /// The same, where it is the builder that is missing.
    NoBuilder(&'static str, &'static str),
    /// The build names this path outside the repository, at this line if that is known.
    Outside(String, Option<Origin>),
    Broken(Complaint),
}

impl Failure {
    pub(super) fn broken(cause: impl Display) -> Self {
        Self::Broken(Complaint::new(cause))
    }
}

impl Target {
    pub fn new(mut files: Vec<File>, deploy: Deploy) -> Self {
        deploy.prepare(&mut files);
        Self { files, deploy, not_checked: Vec::new() }
    }
}

/// Without `.` and, as far as it can, `..`, so that a file has one name however it is reached.
pub(super) fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if normal.file_name().is_some() => _ = normal.pop(),
            other => normal.push(other),
        }
    }
    if normal.as_os_str().is_empty() { ".".into() } else { normal }
}

pub(super) fn written(file: &File) -> Arc<Written> {
    Arc::new(Written { name: file.name.clone(), text: file.text.clone() })
}
