//! Writes a snapshot: a `kind: List` with one more field, which says what was read and when.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufWriter, Write},
    path::Path,
};

use flate2::{Compression, write::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Source, params::SavedParams, publish::publish, window::ReadError};
use crate::{
    cluster::KindCoverage,
    escape::JsonWriter,
    model::{Kind, Timestamp},
};

/// Raised when a rule starts to read a field, whose absence from an older file then means nothing.
const FORMAT_VERSION: u64 = 2;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Header {
    pub format_version: u64,
    pub time: Option<Timestamp>,
    pub kubernetes_version: String,
    /// By the kind's name, so that a later release can add kinds.
    pub coverage: BTreeMap<String, KindCoverage>,
    #[serde(default, skip_serializing_if = "SavedParams::is_empty")]
    pub params: SavedParams,
}

impl Header {
    pub const FIELD: &str = "placementSnapshot";

    pub fn read(value: Value) -> Result<Self, ReadError> {
        match value["formatVersion"].as_u64() {
            Some(version) if version > FORMAT_VERSION => Err(ReadError::NewerFormat(version)),
            _ => Self::deserialize(value)
                .map_err(|error| ReadError::Invalid(format!("{}: {error}", Self::FIELD))),
        }
    }
}

pub(super) fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz")
}

/// One object a line, so that `grep` and `diff` work on it.
pub fn write(source: &Source, to: impl Write) -> io::Result<()> {
    let reach = |kind: &Kind| (kind.name().to_owned(), source.coverage().reach(*kind).clone());
    let header = serde_json::to_string(&Header {
        // Saving an old file again does not bring back what it left out.
        format_version: if source.coverage().is_format_1() { 1 } else { FORMAT_VERSION },
        time: source.time(),
        kubernetes_version: source.version().to_string(),
        coverage: Kind::ALL.iter().map(reach).collect(),
        params: SavedParams::of(source.objects(), &source.contents.documents),
    })?;
    let mut to = JsonWriter(BufWriter::with_capacity(1 << 16, to));
    write!(to, r#"{{"apiVersion":"v1","kind":"List","{}":{header},"items":["#, Header::FIELD)?;
    for (index, object) in Kind::ALL.iter().flat_map(|kind| source.objects().of_kind(*kind)).enumerate() {
        to.write_all(if index == 0 { b"\n" } else { b",\n" })?;
        serde_json::to_writer(&mut to, &object.to_json())?;
    }
    to.write_all(b"\n]}\n")?;
    to.flush()
}

/// A save that fails or is interrupted leaves the old file whole.
pub fn to_file(source: &Source, path: &Path) -> io::Result<()> {
    let fill = |file: &File| {
        if !is_gzip(path) {
            return write(source, file);
        }
        let mut gzip = GzEncoder::new(file, Compression::default());
        write(source, &mut gzip)?;
        gzip.try_finish()
    };
    // A pipe or a device is written to, and a link is followed: neither is to be replaced.
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return fill(&File::create(path)?);
    }
    let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    publish(&target, fill)
}
