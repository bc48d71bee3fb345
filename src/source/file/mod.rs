//! Reads snapshot files. One thread stores objects while others decode the next.

mod folder;
mod overlap;
mod survey;
#[cfg(test)]
mod tests;
mod yaml;

use std::{
    fs::File,
    io::{self, Cursor, ErrorKind, Read},
    path::Path,
    sync::mpsc,
    thread,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use folder::Folder;
use itertools::Itertools;
use overlap::Listing;
use survey::Survey;

use super::{
    Contents,
    json::{Digests, Documents, Found, STEP},
    save::{Header, is_gzip},
    share::Shared,
    window::{ReadError, Window},
};
use crate::{
    cluster,
    error::{Error, Result},
    model::{CPU, MEMORY, Node, Object, Objects, PODS},
};

const SAVE: &str = "save a whole snapshot with `kubectl placement snapshot cluster.json.gz`";
/// A header holds the params of admission policies, each of which can have a mebibyte.
const MAX_HEADER_BYTES: u64 = 16 << 20;
/// Objects handed from thread to thread at once.
const BATCH: usize = 256;

pub struct Input {
    name: String,
    body: Body,
}

type Bytes = Box<dyn Read + Send>;

enum Body {
    Stream(Bytes),
    /// Its files are opened one at a time: a dump has seven for each namespace.
    Folder(Folder),
}

impl Input {
    pub fn demo() -> Self {
        Self { name: "demo".into(), body: Body::Stream(Box::new(&include_bytes!("../demo.yaml")[..])) }
    }

    pub fn open(path: &Path) -> Result<Self> {
        if path == "-" {
            return Ok(Self { name: "standard input".into(), body: Body::Stream(Box::new(io::stdin())) });
        }
        let body =
            if path.is_dir() { Body::Folder(Folder::list(path)?) } else { Body::Stream(open_file(path)?) };
        Ok(Self { name: path.display().to_string(), body })
    }
}

fn open_file(path: &Path) -> Result<Bytes> {
    let file = File::open(path).map_err(|error| unreadable(&path.display().to_string(), error.into()))?;
    Ok(if is_gzip(path) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}

pub fn names(inputs: &[Input]) -> String {
    inputs.iter().map(|input| &input.name).join(", ")
}

pub(super) fn load(inputs: Vec<Input>, digests: bool) -> Result<Contents> {
    let all_names = names(&inputs);
    let (mut objects, mut shared, mut survey) = (Objects::default(), Shared::default(), Survey::default());
    let mut documents = cluster::Documents::default();
    let mut load_one = |name: &str, bytes: Bytes| -> Result<Vec<Listing>> {
        let (mut saved, mut listings) = (false, vec![Listing::new(name)]);
        let store = |found| match found {
            Found::ConfigMap(whole) => {
                if !saved {
                    documents.has_dumped_config_maps = true;
                    documents.add_param(whole);
                }
            }
            Found::Header(mut header) => {
                // Two saved snapshots may have been joined in one stream.
                if std::mem::replace(&mut saved, true) {
                    listings.push(Listing::new(name));
                }
                listings.last_mut().into_iter().for_each(|listing| listing.note_header(&header));
                std::mem::take(&mut header.params).add_to(&mut documents);
                survey.note_header(header);
            }
            Found::Object(mut object) => {
                listings.last_mut().into_iter().for_each(|listing| listing.note_object(&object));
                if !saved {
                    survey.note_object(&object);
                }
                if !matches!(&object, Object::Event(event) if !event.is_read()) {
                    shared.share(&mut object);
                    objects.insert(object);
                }
            }
        };
        read_aside(bytes, digests, store).map_err(|error| unreadable(name, error))?;
        Ok(listings)
    };
    let (mut dumped, mut listings) = (Vec::new(), Vec::new());
    for Input { name, body } in inputs {
        match body {
            Body::Stream(bytes) => listings.extend(load_one(&name, bytes)?),
            Body::Folder(Folder { files, namespaces }) => {
                dumped.extend(namespaces);
                let mut in_folder = Vec::new();
                for path in files {
                    in_folder.extend(load_one(&path.display().to_string(), open_file(&path)?)?);
                }
                listings.push(overlap::join(&name, in_folder)?);
            }
        }
    }
    overlap::join(&all_names, listings)?;
    if objects.nodes.is_empty() && !survey.has_header() {
        return Err(Error::new(format!("there are no nodes in {all_names}"), SAVE));
    }
    let mut contents = Contents { documents: documents.into(), ..survey.describe(objects) };
    let saved = std::mem::take(&mut contents.coverage.dumped_namespaces);
    contents.coverage.dumped_namespaces = saved.into_iter().chain(dumped).unique().collect();
    Ok(contents)
}

/// None for a file that `snapshot` did not save. Only the start of the file is read, where the header stands.
pub(super) fn read_header(path: &Path) -> Result<Option<Header>> {
    let mut header = None;
    let keep = |found| {
        if let Found::Header(found) = found {
            header = Some(found);
        }
    };
    match read(open_file(path)?.take(MAX_HEADER_BYTES), false, keep) {
        Err(newer @ ReadError::NewerFormat(_)) => Err(unreadable(&path.display().to_string(), newer)),
        _ => Ok(header),
    }
}

/// The one Node in a file, as kubectl prints it or a person writes it.
pub fn read_node(path: &Path) -> Result<Node> {
    let refusal = |cause: String| {
        let cause = format!("could not read a Node from {}: {cause}", path.display());
        Error::new(
            cause,
            "give one Node with a name and status.allocatable, as `kubectl get node NAME -o yaml` prints it",
        )
    };
    let mut nodes = Vec::new();
    let keep = |found| {
        if let Found::Object(Object::Node(node)) = found {
            nodes.push(node);
        }
    };
    let file = File::open(path).map_err(ReadError::from);
    file.and_then(|file| read(file, false, keep)).map_err(|error| refusal(error.to_string()))?;
    match &nodes[..] {
        [node] if node.metadata.name.is_empty() => Err(refusal("it has no name".into())),
        [node] => {
            match [CPU, MEMORY, PODS].into_iter().find(|resource| !node.status.allocatable.has(resource)) {
                Some(resource) => Err(refusal(format!("it has no status.allocatable.{resource}"))),
                None => Ok(Node::clone(node)),
            }
        }
        others => Err(refusal(format!("it has {} nodes", others.len()))),
    }
}

fn read_aside(bytes: impl Read + Send, digests: bool, store: impl FnMut(Found)) -> Result<(), ReadError> {
    let (sender, batches) = mpsc::sync_channel(4);
    thread::scope(|scope| {
        let reader = scope.spawn(move || {
            let mut batch = Vec::new();
            // Sending fails only if the receiver has panicked, which ends the run anyway.
            let result = read(bytes, digests, |found| {
                batch.push(found);
                if batch.len() == BATCH {
                    let _ = sender.send(std::mem::take(&mut batch));
                }
            });
            let _ = sender.send(batch);
            result
        });
        batches.into_iter().flatten().for_each(store);
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn read(bytes: impl Read, digests: bool, found: impl FnMut(Found)) -> Result<(), ReadError> {
    let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let mut head = Vec::new();
    text.by_ref().take(4096).read_to_end(&mut head)?;
    if head.is_empty() {
        return Err(ReadError::Invalid("it is empty".into()));
    }
    // YAML may open with a brace too, but then rarely quotes its first key.
    let opening = head.trim_ascii_start().strip_prefix(b"{").map(<[u8]>::trim_ascii_start);
    let is_json = opening.is_some_and(|rest| rest.first().is_none_or(|first| *first == b'"'));
    let text = Cursor::new(head).chain(text);
    let mut documents = Documents::new(Digests::all_if(digests), found);
    if is_json { documents.stream(&mut Window::new(text, STEP)) } else { yaml::read(text, &mut documents) }
}

fn unreadable(name: &str, error: ReadError) -> Error {
    let next_step = match &error {
        ReadError::NewerFormat(_) => "upgrade kubectl-placement",
        ReadError::Io(error) => match error.kind() {
            ErrorKind::UnexpectedEof => SAVE,
            ErrorKind::InvalidData | ErrorKind::InvalidInput => {
                "give JSON or YAML, under a name that ends in .gz if, and only if, it is gzipped"
            }
            _ => "check the path given to --snapshot, and that it is a file that you may read",
        },
        ReadError::Truncated { .. } | ReadError::Invalid(_) => SAVE,
    };
    Error::new(format!("could not read the snapshot {name}: {error}"), next_step)
}
