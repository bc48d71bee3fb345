//! Keeps text from a cluster, a server or a file from acting on a terminal, a CI log or a shell.

use std::{
    fmt,
    hash::{BuildHasher, RandomState},
    io::{self, Write},
    sync::LazyLock,
};

/// GitHub Actions and Azure Pipelines obey these anywhere in a line.
const LOG_COMMANDS: [&str; 2] = ["##[", "##vso["];

/// A line break that a message means to have. A `\n` in a message came from outside, and is shown as an escape.
pub const BREAK: Break = Break;

pub struct Break;

/// Private-use characters. Like a MIME boundary they are random, so that no input can hold them.
static BOUNDARY: LazyLock<String> = LazyLock::new(|| {
    let random = RandomState::new().hash_one(()).to_le_bytes();
    random.into_iter().filter_map(|byte| char::from_u32(0xf0000 + u32::from(byte))).collect()
});

impl Break {
    pub fn as_str(&self) -> &'static str {
        &BOUNDARY
    }
}

impl fmt::Display for Break {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

/// A message's own lines.
pub fn lines(message: &str) -> impl Iterator<Item = &str> {
    message.split_terminator(BREAK.as_str())
}

/// Whether a terminal obeys the character instead of showing it: controls, line separators and bidirectional marks.
pub fn is_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Whether the text can be shown as it is, anywhere but at the start of a line.
pub fn is_plain(text: &str) -> bool {
    !text.contains(is_control) && !LOG_COMMANDS.iter().any(|command| text.contains(command))
}

/// One line, which can neither steer a terminal nor reorder what is shown.
pub fn escaped(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.replace(BREAK.as_str(), "; ").chars() {
        if is_control(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// For text without control characters. XML has no way to write the two non-characters.
pub fn xml(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// One word for a POSIX shell. None if it could not be shown as it is.
pub fn shell_word(word: &str) -> Option<String> {
    // The library would also quote `=` and `,`, which are plain in an argument.
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=,@".contains(c);
    if !is_plain(word) {
        None
    } else if word.chars().all(plain) && !word.is_empty() && !word.starts_with('=') {
        Some(word.into())
    } else {
        shlex::try_quote(word).ok().map(String::from)
    }
}

/// A name as one word of a command that a sentence suggests.
pub fn argument(name: &str) -> String {
    shell_word(name).unwrap_or_else(|| "NAME".into())
}

/// Laid-out text in which no line is a workflow command. A runner obeys a leading `::` even if it is indented.
pub fn without_log_commands(text: &str) -> String {
    let line = |line: &str| {
        let unstyled = || anstream::adapter::strip_str(line).to_string();
        let is_command = line.contains("::") && unstyled().trim_start().starts_with("::");
        if is_command { line.replacen("::", r"\::", 1) } else { line.into() }
    };
    replace_second_hash(text.split_inclusive('\n').map(line).collect(), r"\#")
}

fn replace_second_hash(text: String, escape: &str) -> String {
    LOG_COMMANDS
        .iter()
        .fold(text, |text, command| text.replace(command, &format!("#{escape}{}", &command[2..])))
}

/// Serialized JSON, or YAML that double-quotes what is not plain, with the same values in escapes that both have.
pub fn serialized(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace(BREAK.as_str(), r"\n").chars() {
        if is_control(c) && c != '\n' { shown += &format!("\\u{:04x}", u32::from(c)) } else { shown.push(c) }
    }
    replace_second_hash(shown, r"\u0023")
}

/// Applies `serialized` to what serde_json writes, which is never part of a character or of an unescaped run.
pub struct JsonWriter<W>(pub W);

impl<W: Write> Write for JsonWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.is_ascii() && memchr::memchr2(0x7f, b'#', bytes).is_none() {
            self.0.write_all(bytes)?;
        } else {
            self.0.write_all(serialized(&String::from_utf8_lossy(bytes)).as_bytes())?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_rather_than_obeyed() {
        assert_eq!(escaped("é \"a\"\n\x1b[2J\u{202e}\u{200f}"), r#"é "a"\n\u{1b}[2J\u{202e}\u{200f}"#);
    }

    #[test]
    fn only_a_messages_own_breaks_end_a_line() {
        assert_eq!(lines(&format!("a\nb{BREAK}c")).collect::<Vec<_>>(), ["a\nb", "c"]);
    }

    #[test]
    fn no_line_is_a_workflow_command() {
        let shown = without_log_commands("at ::1\n  \x1b[1m::error::a ###[group]\n");
        assert_eq!(shown, "at ::1\n  \x1b[1m\\::error::a ##\\#[group]\n");
    }

    #[test]
    fn json_keeps_its_values() {
        let (value, mut written) = ("é\n\u{85}\u{2028}\u{202e}##[a]", Vec::new());
        serde_json::to_writer(JsonWriter(&mut written), &format!("{value}{BREAK}")).unwrap();
        assert!(is_plain(str::from_utf8(&written).unwrap()));
        assert_eq!(serde_json::from_slice::<String>(&written).unwrap(), format!("{value}\n"));
    }
}
