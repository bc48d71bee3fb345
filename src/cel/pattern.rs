//! Go's regular expressions, which schemas and CEL rules are written in.

use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use regex::Regex;
use regex_syntax::{
    ast::{ErrorKind, parse::Parser},
    hir::{Class, Hir, HirKind},
};
use rustc_hash::FxHashMap;

/// None if the pattern cannot be compiled.
pub fn matches(pattern: &str, text: &str) -> Option<bool> {
    Some(compiled(pattern)?.is_match(text))
}

/// Each is compiled once, since definitions repeat them.
pub(super) fn compiled(pattern: &str) -> Option<Arc<Regex>> {
    static COMPILED: LazyLock<RwLock<FxHashMap<String, Option<Arc<Regex>>>>> = LazyLock::new(RwLock::default);
    let known = COMPILED.read().unwrap_or_else(PoisonError::into_inner).get(pattern).cloned();
    known.unwrap_or_else(|| {
        let regex = Regex::new(&translate(pattern)).ok().map(Arc::new);
        COMPILED.write().unwrap_or_else(PoisonError::into_inner).insert(pattern.into(), regex.clone());
        regex
    })
}

/// The characters and ranges in a pattern once its repetitions are written out, as compiling does.
pub(super) fn expanded_size(pattern: &str) -> usize {
    fn size(part: &Hir) -> usize {
        match part.kind() {
            HirKind::Literal(literal) => literal.0.len(),
            HirKind::Class(Class::Unicode(class)) => class.ranges().len(),
            HirKind::Repetition(repeated) => {
                size(&repeated.sub).saturating_mul(repeated.max.unwrap_or(repeated.min).max(1) as usize)
            }
            other => other.subs().iter().map(size).fold(1, usize::saturating_add),
        }
    }
    // A policy asks again for each object.
    static SIZES: LazyLock<RwLock<FxHashMap<String, usize>>> = LazyLock::new(RwLock::default);
    let known = SIZES.read().unwrap_or_else(PoisonError::into_inner).get(pattern).copied();
    known.unwrap_or_else(|| {
        let size = regex_syntax::parse(&translate(pattern)).map_or(0, |parsed| size(&parsed));
        SIZES.write().unwrap_or_else(PoisonError::into_inner).insert(pattern.into(), size);
        size
    })
}

/// Why Go would refuse the pattern. Says nothing where the two dialects may differ.
pub fn mistake(pattern: &str) -> Option<String> {
    use ErrorKind::*;
    let error = Parser::new().parse(&translate(pattern)).err()?;
    let is_shared = matches!(
        error.kind(),
        ClassRangeInvalid
            | ClassUnclosed
            | EscapeUnexpectedEof
            | GroupUnclosed
            | GroupUnopened
            | RepetitionCountInvalid
            | RepetitionMissing
            | UnsupportedBackreference
            | UnsupportedLookAround
    );
    is_shared.then(|| error.kind().to_string())
}

/// In Go, `\d`, `\w` and `\s` are ASCII, classes neither nest nor combine, and a stray brace is itself.
fn translate(pattern: &str) -> String {
    let (mut out, mut rest, mut in_class) = (String::new(), pattern, false);
    // Whether a hyphen here would make a range.
    let (mut after_single, mut in_range) = (false, false);
    while let Some(next) = take(&mut rest) {
        let mut is_single = true;
        match next {
            '\\' => is_single = escape(&mut rest, &mut out),
            '[' if !in_class => {
                out.push('[');
                if rest.starts_with('^') {
                    out.extend(take(&mut rest));
                }
                (in_class, is_single) = (true, rest.starts_with(']'));
                if is_single {
                    out.push('\\');
                    out.extend(take(&mut rest));
                }
            }
            '[' if rest.starts_with(':') && rest.contains(":]") => {
                out.push('[');
                copy_through(']', &mut rest, &mut out);
                is_single = false;
            }
            ']' if in_class => {
                out.push(']');
                in_class = false;
            }
            '-' if in_class && after_single && !rest.starts_with(']') => {
                out.push('-');
                (after_single, in_range) = (false, true);
                continue;
            }
            '[' | '&' | '~' | '-' if in_class => out.extend(['\\', next]),
            '{' if !in_class && !starts_with_count(rest) => out.push_str(r"\{"),
            _ => out.push(next),
        }
        (after_single, in_range) = (is_single && !in_range, false);
    }
    out
}

/// Translates what follows a backslash, and says whether it stands for one character.
fn escape(rest: &mut &str, out: &mut String) -> bool {
    let escaped = take(rest);
    match escaped {
        Some('d') => out.push_str("[0-9]"),
        Some('D') => out.push_str("[^0-9]"),
        Some('w') => out.push_str("[0-9A-Za-z_]"),
        Some('W') => out.push_str("[^0-9A-Za-z_]"),
        Some('s') => out.push_str(r"[\t\n\f\r ]"),
        Some('S') => out.push_str(r"[^\t\n\f\r ]"),
        Some('b') => out.push_str(r"(?-u:\b)"),
        Some('Q') => {
            let (quoted, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
            out.push_str(&regex::escape(quoted));
            *rest = after;
        }
        Some(first @ '0'..='7') if first == '0' || rest.starts_with(|c: char| c.is_digit(8)) => {
            let (digits, after) = rest.split_at(rest.chars().take(2).take_while(|c| c.is_digit(8)).count());
            let code = u32::from_str_radix(&format!("{first}{digits}"), 8).unwrap_or_default();
            out.push_str(&format!(r"\x{{{code:x}}}"));
            *rest = after;
        }
        Some(angle @ ('<' | '>')) => out.push(angle),
        _ => {
            out.push('\\');
            out.extend(escaped);
            if matches!(escaped, Some('p' | 'P' | 'x')) && rest.starts_with('{') {
                copy_through('}', rest, out);
            }
        }
    }
    !escaped.is_some_and(|letter| "dDwWsSpP".contains(letter))
}

fn take(rest: &mut &str) -> Option<char> {
    let next = rest.chars().next()?;
    *rest = &rest[next.len_utf8()..];
    Some(next)
}

fn copy_through(end: char, rest: &mut &str, out: &mut String) {
    let (copied, after) = rest.split_at(rest.find(end).map_or(rest.len(), |index| index + 1));
    out.push_str(copied);
    *rest = after;
}

fn starts_with_count(rest: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let after = rest.trim_start_matches(is_digit);
    rest.starts_with(is_digit)
        && after.strip_prefix(',').unwrap_or(after).trim_start_matches(is_digit).starts_with('}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_do_in_go() {
        for (name, pattern, yes, no) in [
            ("digits are ASCII", r"^\d+$", "12", "١٢"),
            ("a class inside a class", r"^[\w-.]+$", "a-b.c", "é"),
            ("no intersection", "^[a&&b]$", "&", "c"),
            ("no nesting", "^[[a]+$", "[a", "b"),
            ("a range that ends in a hyphen", "^[+--]$", ",", "a"),
            ("a hyphen after a range", "^[a-c-e]$", "-", "d"),
            ("a stray brace", "^{a}x{2}$", "{a}xx", "axx"),
            ("quoting", r"^\Qa.b\E$", "a.b", "axb"),
            ("angle brackets", r"^\<a\>$", "<a>", "a"),
            ("octal", r"^[^\000-\037]$", "a", "\t"),
            ("named classes", r"^[[:alpha:]]\p{L}$", "aé", "1é"),
        ] {
            assert_eq!((matches(pattern, yes), matches(pattern, no)), (Some(true), Some(false)), "{name}");
            assert_eq!(mistake(pattern), None, "{name}");
        }
        for broken in ["(a", "[a", "(?!a)", r"(a)\1", "*"] {
            assert!(mistake(broken).is_some(), "{broken}");
        }
    }
}
