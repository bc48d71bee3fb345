//! Reads YAML of any size, by handing out the items of a top-level list as each is complete.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use libyaml_safer::{EventData, ScalarStyle};
use serde_json::Value as Json;

use super::{
    builder::{Builder, MAX_ALIASED_NODES, Open},
    dialect::{Respelt, Syntax},
    events::Events,
    scalar::scalar,
};
use crate::manifest::{Span, Value};

pub enum Part {
    /// The fields of a document that come before its `items`.
    Head(Json),
    Item(Json),
    /// A whole document, less the items that were handed out.
    Document(Json),
}

/// Yields each part, or what is wrong, with the line on which it starts.
pub struct Stream<L> {
    events: Events<BufReader<RespeltLines<L>>>,
    builder: Builder,
    /// Bytes that have been added to the allowance for aliases.
    credited: usize,
    item_line: usize,
    document_line: usize,
}

struct RespeltLines<L> {
    lines: L,
    current: Cursor<String>,
}

impl<L: Iterator<Item = String>> Read for RespeltLines<L> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.fill_buf()?.is_empty()
            && let Some(line) = self.lines.next()
        {
            self.current = Cursor::new(Respelt::new(&line, Syntax::Yaml).text.into_owned() + "\n");
        }
        self.current.read(buffer)
    }
}

impl<L: Iterator<Item = String>> Stream<L> {
    /// The lines come without their line ends.
    pub fn new(lines: L) -> Self {
        Self {
            events: Events::new(BufReader::new(RespeltLines { lines, current: Cursor::default() })),
            builder: Builder::new(MAX_ALIASED_NODES, dumped_scalar),
            credited: 0,
            item_line: 1,
            document_line: 1,
        }
    }

    fn take(&mut self, event: EventData, line: usize) -> Option<(Result<Part, String>, usize)> {
        match self.builder.open.len() {
            0 => self.document_line = line,
            2 => self.item_line = line,
            _ => {}
        }
        let opens_list = matches!(event, EventData::SequenceStart { .. });
        let document = self.builder.take(event, Span::default());
        self.builder.warnings.clear();
        match (document, self.builder.open.as_mut_slice()) {
            (Err(refusal), _) => Some((Err(refusal.finding.message), line)),
            (Ok(Some(root)), _) => Some((Ok(Part::Document(root.to_json())), self.document_line)),
            // An anchored list stays whole, for its aliases.
            (Ok(None), [root, list]) if awaits_items(root) && list.anchor.is_none() => {
                let Value::List(items) = &mut list.node.value else { return None };
                match items.pop() {
                    Some(item) => Some((Ok(Part::Item(item.to_json())), self.item_line)),
                    None => opens_list.then(|| (Ok(Part::Head(root.node.to_json())), line)),
                }
            }
            _ => None,
        }
    }
}

impl<L: Iterator<Item = String>> Iterator for Stream<L> {
    type Item = (Result<Part, String>, usize);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let event = match self.events.next()? {
                Ok(event) => event,
                Err(error) => return Some((Err(error.message), error.at.line as usize + 1)),
            };
            let read = (event.end_mark.index as usize).max(self.credited);
            self.builder.allowance += read - std::mem::replace(&mut self.credited, read);
            if let Some(part) = self.take(event.data, event.start_mark.line as usize + 1) {
                return Some(part);
            }
        }
    }
}

fn awaits_items(root: &Open) -> bool {
    matches!(&root.key, Some((key, _)) if matches!(&key.value, Value::Text(name) if name == "items"))
}

/// A dump may have passed through a YAML 1.2 tool, which leaves strings such as `on` and `007` unquoted.
fn dumped_scalar(text: &str, style: ScalarStyle, tag: Option<&str>) -> Value {
    let is_padded = || {
        let digits = text.trim_start_matches(['+', '-']);
        digits.len() > 1 && digits.starts_with('0') && digits.bytes().all(|byte| byte.is_ascii_digit())
    };
    match scalar(text, style, tag) {
        Value::Bool(_) if text.len() < "true".len() => Value::Text(text.into()),
        Value::Int(_) | Value::Float(_) if text.contains('_') || is_padded() => Value::Text(text.into()),
        value => value,
    }
}
