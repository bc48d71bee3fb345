//! Runs the real `kustomize` and `helm`, and keeps what each built from.

mod chart;
mod complaint;
#[cfg(target_os = "linux")]
mod confine;
pub mod fetch;
pub mod helm;
mod helm_charts;
pub mod kustomize;
mod parts;
mod programs;
mod references;
pub mod release;
mod stage;

use std::{
    collections::BTreeSet,
    fmt::Display,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

pub use chart::ChartFiles;
pub use complaint::{Complaint, Secrets};
pub use parts::Parts;
pub use programs::Programs;

use crate::{
    findings::{Bearing, Finding},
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

/// Why a target, or a part of it, is not built.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lacking {
    pub cause: String,
    pub remedy: &'static str,
    pub bearing: Bearing,
    /// The hosts that `--fetch-from` would have to name.
    pub hosts: BTreeSet<String>,
}

impl Lacking {
    pub(super) fn new(cause: impl Into<String>, remedy: &'static str) -> Self {
        Self { cause: cause.into(), remedy, bearing: Bearing::Caveat, hosts: BTreeSet::new() }
    }
}

#[derive(Clone)]
pub enum Failure {
    NotBuilt(Lacking),
    /// The build names this path outside the repository, at this line if that is known.
    Outside(String, Option<Origin>),
    Broken(Complaint),
}

impl Failure {
    pub(super) fn broken(cause: impl Display) -> Self {
        Self::Broken(Complaint::new(cause))
    }

    pub(super) fn not_built(cause: impl Into<String>, remedy: &'static str) -> Self {
        Self::NotBuilt(Lacking::new(cause, remedy))
    }

    /// For a builder or a server that the run counted on, so that it ends without a verdict.
    pub(super) fn unavailable(cause: impl Into<String>, remedy: &'static str) -> Self {
        Self::NotBuilt(Lacking { bearing: Bearing::Decisive, ..Lacking::new(cause, remedy) })
    }

    pub(super) fn outside(path: &Path) -> Self {
        Self::Outside(path.display().to_string(), None)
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
