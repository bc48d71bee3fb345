//! Reads YAML of any size, by handing out the items of a top-level list as each is complete.

use granit_parser::{BufferedInput, Event, Parser, ScalarStyle, Tag};
use serde_json::Value as Json;

use super::{Builder, MAX_ALIASED_NODES, Open, Span, Value, scalar};

pub enum Part {
    /// The fields of a document that come before its `items`.
    Head(Json),
    Item(Json),
    /// A whole document, less the items that were handed out.
    Document(Json),
}

/// Yields each part, or what is wrong, with the line on which it starts.
pub struct Stream<C: Iterator<Item = char>> {
    parser: Parser<'static, BufferedInput<C>>,
    builder: Builder,
    /// Characters that have been added to the allowance for aliases.
    credited: usize,
    item_line: usize,
    document_line: usize,
}

impl<C: Iterator<Item = char>> Stream<C> {
    pub fn new(characters: C) -> Self {
        let builder = Builder::new(MAX_ALIASED_NODES, dumped_scalar);
        Self {
            parser: Parser::new_from_iter(characters),
            builder,
            credited: 0,
            item_line: 1,
            document_line: 1,
        }
    }

    fn take(&mut self, event: Event, line: usize) -> Option<(Result<Part, String>, usize)> {
        match self.builder.open.len() {
            0 => self.document_line = line,
            2 => self.item_line = line,
            _ => {}
        }
        let opens_list = matches!(event, Event::SequenceStart(..));
        let document = self.builder.take(event, Span::default());
        self.builder.warnings.clear();
        match (document, self.builder.open.as_mut_slice()) {
            (Err(refusal), _) => Some((Err(refusal.finding.message), line)),
            (Ok(Some(root)), _) => Some((Ok(Part::Document(root.to_json())), self.document_line)),
            // An anchored list stays whole, for its aliases.
            (Ok(None), [root, list]) if awaits_items(root) && list.anchor == 0 => {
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

impl<C: Iterator<Item = char>> Iterator for Stream<C> {
    type Item = (Result<Part, String>, usize);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (event, span) = match self.parser.next()? {
                Ok(parsed) => parsed,
                Err(error) => return Some((Err(error.info()), error.marker().line())),
            };
            let read = span.end.index().max(self.credited);
            self.builder.allowance += read - std::mem::replace(&mut self.credited, read);
            if let Some(part) = self.take(event, span.start.line()) {
                return Some(part);
            }
        }
    }
}

fn awaits_items(root: &Open) -> bool {
    matches!(&root.key, Some((key, _)) if matches!(&key.value, Value::Text(name) if name == "items"))
}

/// A dump may have passed through a YAML 1.2 tool, which leaves strings such as `on` and `007` unquoted.
fn dumped_scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Value {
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
