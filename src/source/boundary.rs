//! The files that checking a repository may read: those below its root, apart from git's own.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::{build::normal, manifests::read_path};
use crate::{findings::Code, manifest::File};

/// The default has no root and allows every file. It serves for input that the user named file by file.
#[derive(Clone, Default)]
pub struct Boundary {
    /// Without links.
    root: Option<PathBuf>,
    /// The folder with the charts and bases that were fetched for it, without links.
    fetched: Option<PathBuf>,
}

/// A checkout's `.git` is no part of what the repository deploys, and in CI it often holds a token.
pub(super) fn is_git_folder(name: &std::ffi::OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

/// The absolute path without links, as far as the path exists.
pub(super) fn resolved(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or(path.into());
    let existing = absolute
        .ancestors()
        .find_map(|start| Some(normal(&start.canonicalize().ok()?.join(absolute.strip_prefix(start).ok()?))));
    existing.unwrap_or(absolute)
}

impl Boundary {
    pub fn around(root: &Path) -> io::Result<Self> {
        Ok(Self { root: Some(root.canonicalize()?), fetched: None })
    }

    pub(super) fn with_fetched(self, folder: Option<&Path>) -> Self {
        Self { fetched: folder.map(Into::into), ..self }
    }

    pub(super) fn fetched(&self) -> Option<&Path> {
        self.fetched.as_deref()
    }

    /// Fetched files are always named by their absolute paths.
    pub(super) fn is_fetched(&self, path: impl AsRef<Path>) -> bool {
        self.fetched().is_some_and(|folder| path.as_ref().starts_with(folder))
    }

    pub(super) fn root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.root.as_ref().is_none_or(|root| {
            let real = resolved(path);
            self.is_fetched(&real)
                || real.strip_prefix(root).is_ok_and(|within| !within.iter().any(is_git_folder))
        })
    }

    /// A file that lies outside is not opened, and comes back with an error that says so.
    pub(super) fn read(&self, path: &Path) -> File {
        let name = path.display().to_string();
        if self.contains(path) { read_path(path) } else { refusal(name.clone(), &name) }
    }
}

/// A stand-in for the file or target `name`, which needs a path that lies outside.
pub(super) fn refusal(name: String, path: &str) -> File {
    File::failed(
        name,
        Code::OutsideRepository,
        format!("{path} leads out of the repository's own files, so it was not read"),
        "copy what it names into the repository, or give --repo a folder that holds both",
    )
}
