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

use super::{Source, file, params::SavedParams, publish::publish, window::ReadError};
use crate::{
    cluster::{KindCoverage, UnreadReason},
    error::{Error, Result},
    escape::JsonWriter,
    model::{Kind, Text, Timestamp},
};

/// Raised when a rule starts to read a field, whose absence from an older file then means nothing.
const FORMAT_VERSION: u64 = 3;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub format_version: u64,
    pub time: Option<Timestamp>,
    pub kubernetes_version: String,
    /// By the kind's name, so that a later release can add kinds.
    pub coverage: BTreeMap<String, KindCoverage>,
    #[serde(default, skip_serializing_if = "SavedParams::is_empty")]
    pub params: SavedParams,
    /// Where the source was a cluster-info dump, the namespaces that it had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dumped_namespaces: Vec<Text>,
}

impl Header {
    pub const FIELD: &str = "placementSnapshot";

    pub(super) fn read(value: Value) -> Result<Self, ReadError> {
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

/// A cluster, or the part of it that is not in other namespaces, as it is saved.
pub struct Snapshot<'a> {
    pub source: &'a Source,
    pub only: Option<&'a Text>,
}

impl Snapshot<'_> {
    pub fn reach(&self, kind: Kind) -> KindCoverage {
        let (coverage, reach) = (self.source.coverage(), self.source.coverage().reach(kind));
        match (self.only.filter(|_| kind.is_namespaced()), reach) {
            (None, _) | (_, KindCoverage::AssumedEmpty) => reach.clone(),
            (Some(namespace), _) if coverage.was_listed(kind, namespace) => {
                KindCoverage::Only { namespaces: vec![namespace.clone()], gap: UnreadReason::NotRead }
            }
            (_, KindCoverage::Only { gap, .. }) => {
                KindCoverage::Only { namespaces: Vec::new(), gap: gap.clone() }
            }
            _ => KindCoverage::Only { namespaces: Vec::new(), gap: UnreadReason::NotRead },
        }
    }

    /// The kinds of which an earlier snapshot has a part that this one could not read.
    pub fn lacks_of(&self, earlier: &Header) -> Vec<Kind> {
        let is_lost = |kind: &Kind| match (earlier.coverage.get(kind.unique_name()), self.reach(*kind)) {
            // No answer needs all ConfigMaps, and the role that lists them is optional.
            _ if *kind == Kind::ConfigMap => false,
            // Such a kind, unless it is pods, is one that this cluster or dump does without.
            (_, KindCoverage::Only { gap: UnreadReason::NotRead, .. }) if *kind != Kind::Pod => false,
            (Some(KindCoverage::Only { namespaces: had, .. }), KindCoverage::Only { namespaces, .. }) => {
                had.iter().any(|namespace| !namespaces.contains(namespace))
            }
            // A plain list that has none of a kind does not show that the cluster has none.
            (Some(had), KindCoverage::AssumedEmpty | KindCoverage::AssumedWhole(_)) => {
                *had == KindCoverage::All
            }
            (had, now) => had.is_some() && matches!(now, KindCoverage::Only { .. }),
        };
        Kind::ALL.iter().copied().filter(is_lost).collect()
    }

    /// One object a line, so that `grep` and `diff` work on it.
    pub fn write(&self, to: impl Write) -> io::Result<()> {
        let source = self.source;
        let header = serde_json::to_string(&Header {
            // Saving an old file again does not bring back what it left out.
            format_version: match source.coverage() {
                coverage if coverage.lacks_security_fields() => 1,
                coverage if coverage.lacks_volume_sources => 2,
                _ => FORMAT_VERSION,
            },
            dumped_namespaces: self.source.coverage().dumped_namespaces.clone(),
            time: source.time(),
            kubernetes_version: source.version().to_string(),
            coverage: Kind::ALL
                .iter()
                .map(|kind| (kind.unique_name().to_owned(), self.reach(*kind)))
                .collect(),
            params: SavedParams::of(source.objects(), &source.contents.documents, self.only),
        })?;
        let mut to = JsonWriter(BufWriter::with_capacity(1 << 16, to));
        write!(to, r#"{{"apiVersion":"v1","kind":"List","{}":{header},"items":["#, Header::FIELD)?;
        let objects = Kind::ALL.iter().flat_map(|kind| source.objects().of_kind(*kind)).filter(|object| {
            !object.kind().is_namespaced()
                || self.only.is_none_or(|only| object.metadata().namespace == *only)
        });
        for (index, object) in objects.enumerate() {
            to.write_all(if index == 0 { b"\n" } else { b",\n" })?;
            serde_json::to_writer(&mut to, &object.to_json())?;
        }
        to.write_all(b"\n]}\n")?;
        to.flush()
    }
}

/// The header of the snapshot that saving to this path would replace. Any other content is an error.
pub fn to_be_replaced(path: &Path) -> Result<Option<Header>> {
    // `mktemp` and a shell's `>` leave an empty file.
    if !path.metadata().is_ok_and(|existing| existing.is_file() && existing.len() > 0) {
        return Ok(None);
    }
    file::read_header(path)?.map(Some).ok_or_else(|| {
        Error::new(
            format!(
                "{} exists and is not a file that `snapshot` saved, so it was left as it is",
                path.display()
            ),
            "choose another name; to read a file, give it to --snapshot",
        )
    })
}

/// A save that fails or is interrupted leaves the old file whole.
pub fn to_file(snapshot: &Snapshot, path: &Path) -> io::Result<()> {
    let fill = |file: &File| {
        if !is_gzip(path) {
            return snapshot.write(file);
        }
        let mut gzip = GzEncoder::new(file, Compression::default());
        snapshot.write(&mut gzip)?;
        gzip.try_finish()
    };
    // A pipe or a device is written to, and a link is followed: neither is to be replaced.
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return fill(&File::create(path)?);
    }
    let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    publish(&target, fill)
}
