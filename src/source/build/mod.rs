//! Runs the real `kustomize` and `helm`, and keeps what each built from.

pub mod helm;
pub mod kustomize;
pub mod release;

use std::{
    io::ErrorKind,
    path::{Component, Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
};

use crate::{
    findings::Finding,
    manifest::{File, deploy::Deploy, trace::Written},
};

/// What is left of a builder's complaint. Past it, one tends to print whole objects.
const MAX_COMPLAINT_BYTES: usize = 600;

/// Files that are applied together, and how.
pub struct Target {
    pub files: Vec<File>,
    pub deploy: Deploy,
    pub not_checked: Vec<Finding>,
}

pub enum Failure {
    /// It takes something that is not here: why, and what to do instead.
    NotBuilt(&'static str, &'static str),
    /// What the builder said.
    Broken(String),
}

impl Target {
    pub fn new(mut files: Vec<File>, deploy: Deploy) -> Self {
        deploy.prepare(&mut files);
        Self { files, deploy, not_checked: Vec::new() }
    }
}

/// Its output, or None if there is no such program.
fn run(command: &mut Command) -> Option<Result<Vec<u8>, String>> {
    match command.stdin(Stdio::null()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => Some(Err(error.to_string())),
        Ok(output) if output.status.success() => Some(Ok(output.stdout)),
        Ok(output) => Some(Err(complaint(&String::from_utf8_lossy(&output.stderr)))),
    }
}

/// Without the warnings before it, and cut where it starts to quote an object, which may be a Secret.
fn complaint(said: &str) -> String {
    let said = ["Error: ", "error: "]
        .iter()
        .find_map(|start| said.split_once(start))
        .map_or(said, |(_, error)| error);
    let end =
        ["{\"", "map[", "\napiVersion:", "\nUse --debug"].iter().filter_map(|quote| said.find(quote)).min();
    let end = said.floor_char_boundary(end.unwrap_or(usize::MAX).min(MAX_COMPLAINT_BYTES));
    itertools::join(said[..end].split_whitespace(), " ")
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
