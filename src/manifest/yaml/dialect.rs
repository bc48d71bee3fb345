//! Bridges the few differences between libyaml and kubectl.
//!
//! kubectl reads YAML with a port of an older libyaml, which accepts `"\'"` and `[a:]`, and refuses `"\/"` and
//! `[a?b]`. It reads JSON with a JSON parser, whose strings may hold more than YAML's.

use std::borrow::Cow;

use libyaml_safer::ScalarStyle;

/// Unicode reserves these two for a program's internal use. To libyaml they are ordinary letters.
const BACKSLASH_STAND_IN: &str = "\u{fdd0}";
const COLON_STAND_IN: &str = "\u{fdd1}";

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Yaml,
    Json,
}

/// Text that libyaml reads as kubectl reads the original.
pub struct Respelt<'a> {
    pub text: Cow<'a, str>,
    /// The offset after each replacement, in `text` and in the original.
    offsets: Vec<(usize, usize)>,
}

/// An offset, the number of bytes to replace there, and their replacement.
type Replacement = (usize, usize, Cow<'static, str>);

impl<'a> Respelt<'a> {
    pub fn new(original: &'a str, syntax: Syntax) -> Self {
        let replacements = match syntax {
            Syntax::Yaml => yaml_replacements(original.as_bytes()),
            Syntax::Json => json_replacements(original),
        };
        if replacements.is_empty() {
            return Self { text: original.into(), offsets: Vec::new() };
        }
        let (mut text, mut offsets, mut copied) = (String::new(), Vec::new(), 0);
        for (at, length, replacement) in replacements {
            text.extend([&original[copied..at], &replacement]);
            copied = at + length;
            offsets.push((text.len(), copied));
        }
        Self { text: (text + &original[copied..]).into(), offsets }
    }

    pub fn original_offset(&self, offset: usize) -> usize {
        let earlier = &self.offsets[..self.offsets.partition_point(|(respelt, _)| *respelt <= offset)];
        earlier.last().map_or(offset, |(respelt, original)| original + (offset - respelt))
    }
}

/// The offset of each backslash that starts an escape, if the text were in double quotes.
fn escapes(text: &[u8]) -> impl Iterator<Item = usize> {
    let mut escaped = usize::MAX;
    memchr::memchr_iter(b'\\', text).filter(move |at| {
        let starts_escape = *at != escaped;
        if starts_escape {
            escaped = at + 1;
        }
        starts_escape
    })
}

fn yaml_replacements(text: &[u8]) -> Vec<Replacement> {
    let apostrophes = escapes(text).filter(|at| text.get(at + 1) == Some(&b'\''));
    // After a space, a quote or a bracket, a colon is a mapping's, and no part of a plain scalar.
    let colons = memchr::memchr_iter(b':', text).filter(|&at| {
        matches!(text.get(at + 1), Some(b',' | b']' | b'}'))
            && text[..at].last().is_some_and(|before| !b" \t\r\n\"'[]{},".contains(before))
    });
    let mut replacements: Vec<Replacement> = (apostrophes.map(|at| (at, 1, BACKSLASH_STAND_IN.into())))
        .chain(colons.map(|at| (at, 1, COLON_STAND_IN.into())))
        .collect();
    replacements.sort_unstable();
    replacements
}

/// YAML has no surrogate pairs, and takes some raw characters for line ends or refuses them.
fn json_replacements(text: &str) -> Vec<Replacement> {
    let escape = |letter: char| Cow::from(format!("\\U{:08x}", u32::from(letter)));
    let code_unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut replacements, mut replaced_up_to) = (Vec::new(), 0);
    for at in escapes(text.as_bytes()) {
        if at >= replaced_up_to
            && let Some(first @ 0xd800..=0xdfff) = code_unit(at)
        {
            let pair = char::decode_utf16([first].into_iter().chain(code_unit(at + 6))).next();
            let (letter, length) =
                pair.and_then(Result::ok).map_or((char::REPLACEMENT_CHARACTER, 6), |letter| (letter, 12));
            replacements.push((at, length, escape(letter)));
            replaced_up_to = at + length;
        }
    }
    let is_special =
        |letter| matches!(letter, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}');
    let special = text.char_indices().filter(|(_, letter)| is_special(*letter));
    replacements.extend(special.map(|(at, letter)| (at, letter.len_utf8(), escape(letter))));
    replacements.sort_unstable();
    replacements
}

/// Takes the stand-ins out of a scalar that libyaml has read from respelt text.
pub fn restore(scalar: &mut String, style: ScalarStyle) {
    if !scalar.is_ascii() {
        let backslash = if style == ScalarStyle::DoubleQuoted { "" } else { "\\" };
        *scalar = scalar.replace(BACKSLASH_STAND_IN, backslash).replace(COLON_STAND_IN, ":");
    }
}

/// What kubectl refuses in a scalar that libyaml accepts: the offset in `written`, the cause, and what to do.
pub fn refusal(
    written: &str,
    style: ScalarStyle,
    in_flow: bool,
) -> Option<(usize, &'static str, &'static str)> {
    match style {
        ScalarStyle::Plain if in_flow => written.find('?').map(|at| {
            (at, "kubectl does not accept an unquoted ? inside [...] or {...}", "put the value in quotes")
        }),
        ScalarStyle::DoubleQuoted => escapes(written.as_bytes())
            .find(|at| written[at + 1..].starts_with('/'))
            .map(|at| (at, "kubectl does not accept the escape \\/ in YAML", "leave out the backslash")),
        _ => None,
    }
}
