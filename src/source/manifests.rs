//! Reads manifests from files, folders and standard input.

use std::{
    fs,
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use regex::Regex;
use walkdir::{DirEntry, WalkDir};

use crate::{findings::Code, manifest::File, parallel};

pub const MAX_FILE_BYTES: u64 = 64 << 20;

pub enum ManifestInput {
    Path(PathBuf),
    Stdin,
}

/// A file that cannot be read comes back with a diagnostic, so that it does not hide the others.
pub fn read_manifests(inputs: &[ManifestInput], ignored: &[Regex]) -> Vec<File> {
    let is_wanted = |path: &Path| !ignored.iter().any(|pattern| pattern.is_match(&path.to_string_lossy()));
    // Each with whether it was found in a folder, rather than named.
    let mut paths: Vec<(PathBuf, bool)> = Vec::new();
    let mut others = Vec::new();
    for input in inputs {
        match input {
            ManifestInput::Stdin => others.push(read("stdin".into(), Ok(io::stdin()))),
            ManifestInput::Path(path) if !path.is_dir() => {
                paths.extend(is_wanted(path).then(|| (path.clone(), false)))
            }
            ManifestInput::Path(folder) => {
                // Siblings sort by their whole paths as by their names, which are slower to get.
                let by_name =
                    |one: &DirEntry, other: &DirEntry| one.path().as_os_str().cmp(other.path().as_os_str());
                let walk = WalkDir::new(folder).follow_links(true).sort_by(by_name).into_iter();
                for entry in walk.filter_entry(|entry| entry.file_name() != ".git") {
                    match entry {
                        Ok(entry)
                            if entry.file_type().is_file()
                                && has_manifest_suffix(entry.path())
                                && is_wanted(entry.path()) =>
                        {
                            paths.push((entry.into_path(), true))
                        }
                        Err(error) if error.loop_ancestor().is_none() => {
                            // A dangling link is only a loss where it might have been a manifest.
                            let path = error.path().unwrap_or(folder).to_owned();
                            let matters = is_wanted(&path) && (path.is_dir() || has_manifest_suffix(&path));
                            others
                                .extend(matters.then(|| {
                                    read(path.display().to_string(), Err::<&[u8], _>(error.into()))
                                }));
                        }
                        _ => {}
                    }
                }
            }
        }
    }
    let open = |(path, is_found): &(PathBuf, bool)| {
        let file = read_path(path);
        if *is_found { file.unless_other_yaml() } else { file }
    };
    let mut files = parallel::map(&paths, open);
    files.append(&mut others);
    files
}

pub(super) fn has_manifest_suffix(path: &Path) -> bool {
    path.extension()
        .is_some_and(|suffix| ["yaml", "yml", "json"].iter().any(|known| suffix.eq_ignore_ascii_case(known)))
}

pub(super) fn read_path(path: &Path) -> File {
    read(path.display().to_string(), fs::File::open(path).map(io::BufReader::new))
}

pub(super) fn read(name: String, bytes: io::Result<impl Read>) -> File {
    let text = bytes.and_then(|bytes| {
        io::read_to_string(
            DecodeReaderBytesBuilder::new()
                .utf8_passthru(true)
                .strip_bom(true)
                .build(bytes)
                .take(MAX_FILE_BYTES + 1),
        )
    });
    let (code, message, help) = match text {
        Ok(text) if text.len() as u64 <= MAX_FILE_BYTES => return File::read(name, text),
        Ok(_) => (
            Code::Unreadable,
            format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20),
            "split it into several files",
        ),
        Err(error) if error.kind() == ErrorKind::InvalidData => (
            Code::BadEncoding,
            "the file is not valid UTF-8".into(),
            "save it as UTF-8, or as UTF-16 with a byte-order mark",
        ),
        Err(error) => (
            Code::Unreadable,
            format!("could not read the file: {error}"),
            "check the path, and that you may read it",
        ),
    };
    File::failed(name, code, message, help)
}
