//! libyaml's events, and its errors in words that say what to mend.

use std::io::BufRead;

use libyaml_safer::{Encoding, Event, EventData, Mark, Parser};

use super::dialect;
use crate::panics;

pub struct SyntaxError {
    pub at: Mark,
    pub message: String,
}

/// Reads text that has been respelt, and that ends with a line end. Nothing follows an error.
pub struct Events<R> {
    parser: Option<Parser<R>>,
    last_end: Mark,
}

impl<R: BufRead> Events<R> {
    pub fn new(text: R) -> Self {
        let mut parser = Parser::new();
        parser.set_input(text);
        parser.set_encoding(Encoding::Utf8);
        Self { parser: Some(parser), last_end: Mark::default() }
    }
}

impl<R: BufRead> Iterator for Events<R> {
    type Item = Result<Event, SyntaxError>;

    fn next(&mut self) -> Option<Self::Item> {
        let parser = self.parser.as_mut()?;
        let error = match panics::contained(|| parser.next()) {
            Some(None) => return None,
            Some(Some(Ok(mut event))) => {
                if let EventData::Scalar { value, style, .. } = &mut event.data {
                    dialect::restore(value, *style);
                }
                self.last_end = event.end_mark;
                return Some(Ok(event));
            }
            Some(Some(Err(error))) => described(&error, self.last_end),
            // The parser panics on a tag that a comma follows, as in `[!a, b]`.
            None => SyntaxError {
                at: self.last_end,
                message: "a value that starts with ! is a YAML tag, unless it is in quotes".into(),
            },
        };
        self.parser = None;
        Some(Err(error))
    }
}

fn described(error: &libyaml_safer::Error, last_end: Mark) -> SyntaxError {
    let (problem, context) = (error.problem(), error.context().unwrap_or_default());
    let noticed = error.problem_mark().unwrap_or(last_end);
    // The parser notices these mistakes only on a later line.
    let begun = error.context_mark().unwrap_or(noticed);
    let (at, message) = match problem {
        "could not find expected ':'" => (begun, "this line needs a colon and a space after its key"),
        "found unexpected end of stream" | "found unexpected document indicator" => {
            (begun, "this quote is never closed")
        }
        "mapping values are not allowed in this context" => (
            noticed,
            "a key cannot start here: check the line's indentation, or quote a value that has a colon and a space",
        ),
        "did not find expected key" | "did not find expected '-' indicator" => {
            (noticed, "this does not line up with the lines before it: check the indentation and the quotes")
        }
        "found character that cannot start any token" => {
            (noticed, "YAML cannot start with this character: indent with spaces, and quote such a value")
        }
        _ => return SyntaxError { at: noticed, message: format!("{problem} {context}").trim_end().into() },
    };
    SyntaxError { at, message: message.into() }
}
