//! Finds the objects in a stream of YAML, item by item.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use serde_json::Value;

use crate::{
    manifest::{Part, Stream},
    source::{
        json::{Documents, Found, Items},
        window::ReadError,
    },
};

pub fn read(text: impl Read, documents: &mut Documents<impl FnMut(Found)>) -> Result<(), ReadError> {
    let mut characters = Characters { reader: BufReader::new(text), line: String::new(), at: 0, error: None };
    let result = read_parts(Stream::new(&mut characters), documents);
    // To the parser, a failed read looks like the end of the text.
    characters.error.map_or(result, |error| Err(error.into()))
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

struct Characters<R> {
    reader: R,
    line: String,
    at: usize,
    error: Option<io::Error>,
}

impl<R: BufRead> Characters<R> {
    fn read_line(&mut self) -> io::Result<()> {
        self.line.clear();
        self.at = 0;
        self.reader.read_line(&mut self.line)?;
        // A crash can leave a file full of these, and the parser might stop at the first.
        if self.line.contains('\0') {
            return Err(io::Error::new(ErrorKind::InvalidData, "it is not text"));
        }
        Ok(())
    }
}

impl<R: BufRead> Iterator for Characters<R> {
    type Item = char;

    fn next(&mut self) -> Option<char> {
        if self.at == self.line.len() && self.error.is_none() {
            self.error = self.read_line().err();
        }
        let next = self.line[self.at..].chars().next().filter(|_| self.error.is_none())?;
        self.at += next.len_utf8();
        // kubectl writes YAML 1.1, in which these end a line too.
        Some(if matches!(next, '\u{85}' | '\u{2028}' | '\u{2029}') { '\n' } else { next })
    }
}
