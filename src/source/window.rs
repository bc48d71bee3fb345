//! A moving window on a stream of JSON, so that the fast slice parser can read a file of any size.

use std::io::{self, Read};

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is cut short at line {line}, after {bytes} bytes")]
    Truncated { line: usize, bytes: usize },
    #[error("{0}")]
    Invalid(String),
    #[error("it has format version {0}, which is newer than this program")]
    NewerFormat(u64),
}

pub struct Window<R> {
    reader: R,
    /// How much is read at a time.
    step: usize,
    bytes: Vec<u8>,
    /// The first byte that has not been consumed.
    start: usize,
    /// How many bytes came before the window.
    passed: usize,
    passed_lines: usize,
}

impl<R: Read> Window<R> {
    pub fn new(reader: R, step: usize) -> Self {
        Self { reader, step, bytes: Vec::new(), start: 0, passed: 0, passed_lines: 0 }
    }

    /// Reads on, and says whether there was more. The window doubles for a value that does not fit.
    fn refill(&mut self) -> io::Result<bool> {
        self.passed_lines = self.line_at(self.start) - 1;
        self.bytes.drain(..self.start);
        self.passed += std::mem::take(&mut self.start);
        let more = self.step.max(self.bytes.len());
        self.bytes.reserve(more);
        Ok(self.reader.by_ref().take(more as u64).read_to_end(&mut self.bytes)? > 0)
    }

    /// The next byte that is not white space.
    pub fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            self.start = self.bytes.len() - after_white_space(&self.bytes[self.start..]).len();
            if self.start < self.bytes.len() || !self.refill()? {
                return Ok(self.bytes.get(self.start).copied());
            }
        }
    }

    /// What has been read but not consumed, from the next byte that is not white space.
    pub fn unconsumed(&mut self) -> io::Result<&[u8]> {
        self.peek()?;
        Ok(&self.bytes[self.start..])
    }

    /// How many bytes have been consumed.
    pub fn position(&self) -> usize {
        self.passed + self.start
    }

    pub fn consume(&mut self, length: usize) {
        self.start += length;
    }

    /// Consumes `byte` if it comes next.
    pub fn eat(&mut self, byte: u8) -> io::Result<bool> {
        let found = self.peek()? == Some(byte);
        self.start += usize::from(found);
        Ok(found)
    }

    pub fn expect(&mut self, byte: u8) -> Result<(), ReadError> {
        if self.eat(byte)? {
            Ok(())
        } else if self.peek()?.is_none() {
            Err(self.truncated())
        } else {
            Err(self.invalid(format_args!("expected `{}`", char::from(byte)), 0))
        }
    }

    /// Consumes one value. `decode` says how many bytes it took, and is tried again if it ran out of them.
    pub fn value<T>(
        &mut self,
        decode: impl Fn(&[u8]) -> serde_json::Result<(T, usize)>,
    ) -> Result<T, ReadError> {
        self.peek()?;
        loop {
            let rest = &self.bytes[self.start..];
            let result = decode(rest);
            // Half a number is either a smaller number or a syntax error, not an early end. Nor need `null` end there.
            let may_go_on = match &result {
                Ok((_, length)) => *length == rest.len(),
                Err(error) => {
                    error.is_eof() || rest.last().is_some_and(|last| b"+-.eE0123456789l".contains(last))
                }
            };
            if may_go_on && self.refill()? {
                continue;
            }
            return match result {
                Ok((value, length)) => {
                    self.start += length;
                    Ok(value)
                }
                Err(error) if error.is_eof() => Err(self.truncated()),
                Err(error) => {
                    let lines = self.bytes[self.start..].split_inclusive(|byte| *byte == b'\n');
                    let before: usize = lines.take(error.line().saturating_sub(1)).map(<[u8]>::len).sum();
                    Err(self.invalid(without_position(&error), (before + error.column()).saturating_sub(1)))
                }
            };
        }
    }

    /// The line of the file that a byte of the window is on.
    fn line_at(&self, index: usize) -> usize {
        self.passed_lines + memchr::memchr_iter(b'\n', &self.bytes[..index.min(self.bytes.len())]).count() + 1
    }

    fn truncated(&self) -> ReadError {
        ReadError::Truncated { line: self.line_at(self.bytes.len()), bytes: self.passed + self.bytes.len() }
    }

    /// The byte is for a file that is one long line.
    fn invalid(&self, cause: impl std::fmt::Display, ahead: usize) -> ReadError {
        let index = self.start + ahead;
        let (line, byte) = (self.line_at(index), self.passed + index + 1);
        ReadError::Invalid(format!("{cause} at line {line}, byte {byte} of the file"))
    }
}

/// Unlike `trim_ascii_start`, this keeps a form feed, which JSON does not allow.
pub fn after_white_space(json: &[u8]) -> &[u8] {
    &json[json.iter().take_while(|byte| b" \t\r\n".contains(byte)).count()..]
}

/// The parser counts lines from where it was started, which means nothing to a reader.
pub fn without_position(error: &serde_json::Error) -> String {
    let position = format!(" at line {} column {}", error.line(), error.column());
    error.to_string().trim_end_matches(&position).to_owned()
}
