//! The string formats that the API server enforces in custom resources.

use crate::{cel::pattern, manifest::rules::syntax};

/// None for a format that the server ignores.
pub fn accepts(format: &str, text: &str) -> Option<bool> {
    let like = |pattern: &str| pattern::matches(pattern, text) == Some(true);
    let uuid = |version: &str, variant: &str| {
        let x = "[0-9a-f]";
        like(&format!("(?i)^{x}{{8}}-?{x}{{4}}-?{version}{x}{{3}}-?{variant}{x}{{3}}-?{x}{{12}}$"))
    };
    Some(match format {
        "date" => is_date(text),
        "date-time" | "datetime" => is_date_time(text),
        // The server also takes spelt-out units, and anything around them.
        "duration" => {
            text == "0"
                || like(r"(?i)\d\.?\s*(ns|nano|us|µs|μs|mi|[smhdw]\b|[smh]\d|ms|sec|hr|hour|day|wk|week)")
        }
        "byte" => like("^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"),
        "ipv4" => text.contains('.') && syntax::ip(text).is_some(),
        "ipv6" => text.contains(':') && syntax::ip(text).is_some(),
        "cidr" => syntax::cidr(text).is_some(),
        "mac" => {
            let groups = |separator, width, counts: [usize; 3]| {
                counts.contains(&text.split(separator).count())
                    && text.split(separator).all(|group| is_hex(group, width))
            };
            groups(':', 2, [6, 8, 20]) || groups('-', 2, [6, 8, 20]) || groups('.', 4, [3, 4, 10])
        }
        "hostname" => {
            let is_allowed = |c: char| c.is_alphanumeric() || !c.is_ascii() || "-$+<=>^`|~".contains(c);
            let is_label = |label: &str| {
                (1..=63).contains(&label.len()) && !label.starts_with('-') && label.chars().all(is_allowed)
            };
            text.len() <= 255 && text.split('.').all(is_label)
        }
        "uri" => like(r"^(\*$|/|[A-Za-z][A-Za-z0-9+.-]*:)") && !like(r"[[:cntrl:]]|^[^/]*://[^/?]* "),
        "email" => like(r"[^@\s]@[^@\s]"),
        "uuid" => uuid("[0-9a-f]", "[0-9a-f]"),
        "uuid3" => uuid("3", "[0-9a-f]"),
        "uuid4" => uuid("4", "[89ab]"),
        "uuid5" => uuid("5", "[89ab]"),
        "bsonobjectid" => is_hex(text, 24),
        "hexcolor" => like("^#?([0-9a-fA-F]{3}){1,2}$"),
        "rgbcolor" => {
            like(r"^rgb\((\s*(1?\d?\d|2[0-4]\d|25[0-5])\s*,){2}\s*(1?\d?\d|2[0-4]\d|25[0-5])\s*\)$")
        }
        "ssn" => like(r"^\d{3}[- ]\d{2}[- ]\d{4}$"),
        "isbn" => is_isbn(text, 10) || is_isbn(text, 13),
        "isbn10" => is_isbn(text, 10),
        "isbn13" => is_isbn(text, 13),
        "creditcard" => {
            let digits: Vec<u32> = text.chars().rev().filter_map(|c| c.to_digit(10)).collect();
            let weighed = digits.iter().zip([1, 2].iter().cycle()).map(|(digit, weight)| digit * weight);
            (13..=16).contains(&digits.len()) && weighed.map(|n| n / 10 + n % 10).sum::<u32>() % 10 == 0
        }
        _ => return None,
    })
}

pub fn example(format: &str) -> Option<&'static str> {
    Some(match format {
        "date" => "2026-01-31",
        "date-time" | "datetime" => "2026-01-31T08:00:00Z",
        "duration" => "1h30m",
        "ipv4" => "192.0.2.1",
        "ipv6" => "2001:db8::1",
        "cidr" => "192.0.2.0/24",
        "uri" => "https://example.com/path",
        _ => return None,
    })
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_date(text: &str) -> bool {
    text.len() == 10 && text.as_bytes()[4] == b'-' && text.parse::<jiff::civil::Date>().is_ok()
}

fn is_date_time(text: &str) -> bool {
    const TIME: &str = r"^([01]\d|2[0-3]):[0-5]\d:[0-5]\d(.\d+)?([zZ]|[+-]\d\d:\d\d)$";
    text.split_once(['T', 't'])
        .is_some_and(|(date, time)| is_date(date) && pattern::matches(TIME, time) == Some(true))
}

fn is_isbn(text: &str, length: usize) -> bool {
    let digit = |(index, c): (usize, char)| {
        if (length, index, c) == (10, 9, 'X') { Some(10) } else { c.to_digit(10) }
    };
    let digits: Option<Vec<u32>> =
        text.chars().filter(|c| *c != '-' && !c.is_whitespace()).enumerate().map(digit).collect();
    digits.filter(|digits| digits.len() == length).is_some_and(|digits| match length {
        10 => digits.iter().zip(1..).map(|(digit, weight)| digit * weight).sum::<u32>() % 11 == 0,
        _ => {
            digits.iter().zip([1, 3].iter().cycle()).map(|(digit, weight)| digit * weight).sum::<u32>() % 10
                == 0
        }
    })
}
