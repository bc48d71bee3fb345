//! Reads YAML and JSON the way kubectl does: YAML 1.1 scalars, merge keys, and the last of a repeated key.

mod builder;
mod dialect;
mod events;
mod scalar;
mod stream;
#[cfg(test)]
mod tests;

use std::io::{BufReader, Read};

use builder::{Builder, MAX_ALIASED_NODES, refusal};
use dialect::{Respelt, Syntax};
use events::Events;
use itertools::Itertools;
use libyaml_safer::{EventData, Mark, ScalarStyle};
use serde::de::IgnoredAny;
pub use stream::{Part, Stream};

use super::{Diagnostic, Node, Severity, Span, Value};
use crate::{findings::Code, parallel};

/// Below this, starting a thread pool takes longer than reading the file.
const MIN_PARALLEL_BYTES: usize = 256 << 10;

/// A document's tree with the warnings about it, or why it cannot be read.
pub type Document = Result<(Node, Vec<Diagnostic>), Box<Diagnostic>>;

/// The offset of each document, and then the end of the text.
pub fn document_starts(text: &str) -> Vec<usize> {
    let starts_line = |at: &usize| *at == 0 || text.as_bytes()[at - 1] == b'\n';
    let separators = memchr::memmem::find_iter(text.as_bytes(), "---").filter(starts_line);
    [0].into_iter().chain(separators).chain([text.len()]).dedup().collect()
}

/// The values of a text that is nothing but JSON objects, one after another, each with its offset.
fn json_values(text: &str) -> Option<Vec<(&str, usize)>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let (mut values, mut pieces) = (serde_json::Deserializer::from_str(text).into_iter(), Vec::new());
    loop {
        let start = text.len() - text[values.byte_offset()..].trim_start().len();
        match values.next() {
            Some(Ok(IgnoredAny)) => pieces.push((&text[start..values.byte_offset()], start)),
            Some(Err(_)) => return None,
            None => return Some(pieces),
        }
    }
}

/// Like kubectl, it splits the text first, so that each document is read, or fails, by itself.
pub fn documents(text: &str) -> impl Iterator<Item = Document> {
    let (pieces, syntax) = json_values(text).map(|values| (values, Syntax::Json)).unwrap_or_else(|| {
        let bounds = document_starts(text).into_iter().tuple_windows();
        (bounds.map(|(start, end)| (&text[start..end], start)).collect(), Syntax::Yaml)
    });
    // The limit on alias expansion covers the whole file, not each document.
    let mut allowance = MAX_ALIASED_NODES + text.len();
    // A document with an anchor draws on the allowance, and so waits its turn.
    let read_alone =
        |&(piece, start): &(&str, usize)| (!piece.contains('&')).then(|| read(piece, start, syntax, &mut 0));
    let mut ready =
        if text.len() < MIN_PARALLEL_BYTES { Vec::new() } else { parallel::map(&pieces, read_alone) }
            .into_iter();
    pieces.into_iter().filter_map(move |(piece, start)| {
        ready.next().flatten().unwrap_or_else(|| read(piece, start, syntax, &mut allowance))
    })
}

/// The document in a part of a file, such as a block scalar that holds YAML.
pub(super) fn fragment(text: &str, offset: usize) -> Option<Node> {
    Some(read(text, offset, Syntax::Yaml, &mut { MAX_ALIASED_NODES })?.ok()?.0)
}

/// What a text is where it stands unquoted.
pub(super) fn plain_scalar(text: &str) -> Value {
    scalar::scalar(text, ScalarStyle::Plain, None)
}

fn syntax_error(offset: usize, message: &str, help: &str) -> Box<Diagnostic> {
    let mut error = refusal(Code::YamlSyntax, Span { start: offset as u32, end: offset as u32 }, message);
    error.help(help);
    error
}

/// Reads one piece of a file, which starts at `offset`. None if it has only comments.
fn read(piece: &str, offset: usize, syntax: Syntax, allowance: &mut usize) -> Option<Document> {
    let mut text = piece;
    if let Some(rest) = piece.strip_prefix("---") {
        let (line, body) = rest.split_once('\n').unwrap_or((rest, ""));
        if !line.trim().is_empty() && !line.trim().starts_with('#') {
            let message = "kubectl accepts only a comment after --- on its line";
            return Some(Err(syntax_error(
                offset + "---".len(),
                message,
                "start the document on the next line",
            )));
        }
        text = body;
    }
    // Files that were joined with `cat` each keep their byte-order mark.
    text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let offset = offset + piece.len() - text.len();
    let is_control = |letter: char| letter.is_control() && !"\t\n\r\u{85}".contains(letter);
    let mut builder = Builder::new(*allowance, scalar::scalar);
    let document = build(text, offset, syntax, &mut builder);
    *allowance = builder.allowance;
    // The parser does not say where it met a control character.
    if matches!(document, Some(Err(_)))
        && let Some(at) = text.find(is_control).filter(|_| syntax == Syntax::Yaml)
    {
        let help = "delete it, or write it as an escape in double quotes";
        return Some(Err(syntax_error(offset + at, "YAML does not allow this control character", help)));
    }
    document
}

fn build(text: &str, offset: usize, syntax: Syntax, builder: &mut Builder) -> Option<Document> {
    let respelt = Respelt::new(text, syntax);
    let within = |mark: Mark| text.floor_char_boundary(respelt.original_offset(mark.index as usize));
    let span =
        |start, end| Span { start: (offset + within(start)) as u32, end: (offset + within(end)) as u32 };
    // kubectl ends the last line too, which a block scalar shows.
    let line_end: &[u8] = if text.ends_with('\n') { b"" } else { b"\n" };
    let mut events = Events::new(BufReader::new(respelt.text.as_bytes().chain(line_end)));
    let root = loop {
        let event = match events.next()? {
            Ok(event) => event,
            Err(error) => {
                return Some(Err(refusal(Code::YamlSyntax, span(error.at, error.at), error.message)));
            }
        };
        let span = span(event.start_mark, event.end_mark);
        if let (EventData::Scalar { style, .. }, Syntax::Yaml) = (&event.data, syntax) {
            let written = &text[span.start as usize - offset..span.end as usize - offset];
            if let Some((at, message, help)) = dialect::refusal(written, *style, builder.is_in_flow()) {
                return Some(Err(syntax_error(span.start as usize + at, message, help)));
            }
        }
        match builder.take(event.data, span) {
            Ok(Some(root)) => break root,
            Ok(None) => {}
            Err(error) => return Some(Err(error)),
        }
    };
    let mut warnings = std::mem::take(&mut builder.warnings);
    let ignored = match (events.next(), events.next()) {
        (Some(Err(error)), _) => {
            return Some(Err(refusal(Code::YamlSyntax, span(error.at, error.at), error.message)));
        }
        (_, Some(Err(error))) => Some(error.at),
        (_, Some(Ok(event))) if event.data != EventData::StreamEnd => Some(event.start_mark),
        _ => None,
    };
    if let Some(at) = ignored {
        let message = "the document ends before this, and kubectl ignores the rest up to the next ---";
        warnings
            .push_mut(Diagnostic::new(Severity::Warning, Code::YamlSyntax, span(at, at), message))
            .help("indent it like the document's first line, or put a line with --- before it; lines must end in LF or CRLF");
    }
    Some(Ok((root, warnings)))
}
