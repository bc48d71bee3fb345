//! Finds the objects in a stream of YAML, item by item.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use itertools::Itertools;
use serde_json::Value;

use crate::{
    manifest::{Part, Stream},
    source::{
        json::{Documents, Found, Items},
        window::ReadError,
    },
};

pub fn read(text: impl Read, documents: &mut Documents<impl FnMut(Found)>) -> Result<(), ReadError> {
    // A crash can leave a file full of zero bytes.
    let require_text = |line: String| match line.contains('\0') {
        true => Err(io::Error::new(ErrorKind::InvalidData, "it is not text")),
        false => Ok(line),
    };
    let lines = BufReader::new(text).lines().map(|line| line.and_then(require_text));
    // To the parser a failed read looks like the end of the text, so that failure comes first.
    lines.process_results(|lines| read_parts(Stream::new(lines), documents))?
}

fn read_parts(
    parts: impl Iterator<Item = (Result<Part, String>, usize)>,
    documents: &mut Documents<impl FnMut(Found)>,
) -> Result<(), ReadError> {
    // Items that state no kind wait for their list's, which kubectl prints last.
    let (mut items, mut undecided) = (Items::Mixed, Vec::new());
    for (part, line) in parts {
        let at_line = |error| match error {
            ReadError::Invalid(cause) => ReadError::Invalid(format!("{cause} at line {line}")),
            other => other,
        };
        match part.map_err(ReadError::Invalid).map_err(at_line)? {
            Part::Head(Value::Object(head)) => items = Items::of(&head),
            Part::Head(_) | Part::Document(Value::Null) => {}
            Part::Item(item) if matches!(items, Items::Mixed) && !item["kind"].is_string() => {
                undecided.push(item);
            }
            Part::Item(item) => documents.document(item, items).map_err(at_line)?,
            Part::Document(mut document) => {
                if let Some(Value::Array(list)) = document.get_mut("items") {
                    list.append(&mut undecided);
                }
                undecided.clear();
                documents.document(document, Items::Mixed)?;
            }
        }
    }
    Ok(())
}
