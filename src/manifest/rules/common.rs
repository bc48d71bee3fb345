//! Checks that many kinds share. Each passes over an unset field, unless it says otherwise.

use std::{fmt::Debug, hash::Hash, ops::RangeInclusive};

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::syntax::{self, Format, PORT_NAME};
use crate::{
    cluster::spelling::closest,
    findings::Code,
    manifest::{At, Checker, Diagnostic, Value},
    model::Quantity,
};

pub const PROTOCOLS: &[&str] = &["TCP", "UDP", "SCTP"];

impl At<'_> {
    /// Set, and not an empty string or list, which the API server cannot tell from unset.
    pub fn is_filled(self) -> bool {
        self.node().is_some_and(|node| match &node.value {
            Value::Text(text) => !text.is_empty(),
            Value::List(items) => !items.is_empty(),
            _ => true,
        })
    }

    pub fn is_true(self) -> bool {
        self.bool() == Some(true)
    }

    pub fn quantity(self) -> Option<Quantity> {
        match &self.node()?.value {
            Value::Text(text) => text.trim().parse().ok(),
            Value::Int(number) => smol_str::format_smolstr!("{number}").parse().ok(),
            Value::Float(number) => number.to_string().parse().ok(),
            _ => None,
        }
    }
}

impl Checker<'_> {
    /// An error whose message is the field's own name, then `predicate`.
    pub fn field_error(&mut self, at: At, code: Code, predicate: impl AsRef<str>) -> &mut Diagnostic {
        let diagnostic = self.error(at, code, "");
        let path = &diagnostic.path;
        let brackets = if path.ends_with(']') { path.rfind('[').unwrap_or(0) } else { path.len() };
        let field = &path[path[..brackets].rfind('.').map_or(0, |dot| dot + 1)..];
        diagnostic.message = format!("{field} {}", predicate.as_ref());
        diagnostic
    }

    /// Reports a field that is unset, or an empty string or list. Returns whether it is there.
    pub fn required(&mut self, at: At) -> bool {
        if !at.is_filled() {
            self.field_error(
                at,
                Code::MissingField,
                if at.is_set() { "cannot be empty" } else { "is required" },
            );
        }
        at.is_filled() && !at.is_invalid()
    }

    /// `when` completes "… cannot be set".
    pub fn forbidden(&mut self, at: At, when: &str) {
        if at.is_filled() {
            self.forbidden_if_set(at, when);
        }
    }

    /// For a field where an empty string or list is not the same as none.
    pub fn forbidden_if_set(&mut self, at: At, when: &str) {
        if at.is_set() {
            self.field_error(at, Code::ForbiddenField, format!("cannot be set {when}"));
        }
    }

    /// Passes over an empty string too, which gets the default.
    pub fn one_of(&mut self, at: At, allowed: &[&str]) {
        if at.is_filled() {
            self.one_of_if_set(at, allowed);
        }
    }

    /// For a field where an empty string is not the same as none.
    pub fn one_of_if_set(&mut self, at: At, allowed: &[&str]) {
        let Some(text) = at.text().filter(|text| !allowed.contains(text)) else { return };
        let all = allowed.iter().filter(|value| !value.is_empty()).join(", ");
        self.field_error(at, Code::UnsupportedValue, format!("cannot be {text:?}")).help(
            match closest(text, allowed) {
                Some(meant) => format!("did you mean {meant}?"),
                None => format!("use one of: {all}"),
            },
        );
    }

    pub fn required_one_of(&mut self, at: At, allowed: &[&str]) {
        if at.is_filled() {
            self.one_of(at, allowed);
        } else {
            self.field_error(at, Code::MissingField, "is required")
                .help(format!("use one of: {}", allowed.join(", ")));
        }
    }

    /// Passes over an empty string too.
    pub fn format(&mut self, at: At, format: Format) {
        if at.is_filled() {
            self.format_if_set(at, format);
        }
    }

    /// For a field where an empty string is not the same as none, such as an item of a list.
    pub fn format_if_set(&mut self, at: At, format: Format) {
        if let Some(message) = at.text().and_then(|text| mismatch(text, format)) {
            self.error(at, format.code, message).help(format.help);
        }
    }

    /// The start of a name, which may end in a dash.
    pub fn name_prefix(&mut self, at: At, format: Format) {
        if !at.str().strip_suffix('-').is_some_and(|start| format.matches(&format!("{start}a"))) {
            self.format(at, format);
        }
    }

    pub fn required_format(&mut self, at: At, format: Format) {
        if self.required(at) {
            self.format(at, format);
        }
    }

    /// Checks the key of the entry at `at`.
    pub fn key_format(&mut self, key: &str, at: At, format: Format) {
        if let Some(message) = mismatch(key, format) {
            self.key_error(at, format.code, message).help(format.help);
        }
    }

    pub fn in_range(&mut self, at: At, range: RangeInclusive<i64>) {
        let Some(value) = at.int().filter(|value| !range.contains(value)) else { return };
        let bounds = match range.into_inner() {
            (least, i64::MAX) => format!("{least} or more"),
            (least, most) => format!("from {least} to {most}"),
        };
        self.field_error(at, Code::OutOfRange, format!("is {value}, but must be {bounds}"));
    }

    pub fn required_in_range(&mut self, at: At, range: RangeInclusive<i64>) {
        if self.required(at) {
            self.in_range(at, range);
        }
    }

    /// Limits the length of a list.
    pub fn at_most(&mut self, list: At, most: usize) {
        let count = list.items().len();
        if count > most {
            self.field_error(list, Code::TooMany, format!("has {count} items, but {most} is the most"));
        }
    }

    pub fn positive_quantity(&mut self, at: At) {
        if let Some(quantity) = at.quantity().filter(|quantity| quantity.milli() <= 0) {
            self.field_error(at, Code::OutOfRange, format!("is {quantity}, but must be more than 0"));
        }
    }

    pub fn non_negative(&mut self, at: At) {
        self.in_range(at, 0..=i64::MAX);
    }

    pub fn positive(&mut self, at: At) {
        self.in_range(at, 1..=i64::MAX);
    }

    pub fn non_negative_quantity(&mut self, at: At) -> Option<Quantity> {
        let quantity = at.quantity()?;
        if quantity.milli() < 0 {
            self.field_error(at, Code::OutOfRange, format!("is {quantity}, but must be 0 or more"));
        }
        Some(quantity)
    }

    /// A number or a percentage of at most 100. Returns it as written, without the `%`.
    pub fn count_or_percent(&mut self, at: At) -> Option<i64> {
        self.non_negative(at);
        let Some(text) = at.text() else { return at.int() };
        let percent = syntax::percent(text);
        if percent.is_none_or(|percent| percent > 100) {
            self.field_error(at, Code::InvalidPercent, format!("cannot be {text:?}"))
                .help("write a whole number without quotes, or a percentage from 0% to 100%");
        }
        percent
    }

    /// A port number, or its name where the field takes one. Zero is an error.
    pub fn port(&mut self, at: At) {
        self.format_if_set(at, PORT_NAME);
        if let Some(port) = at.int().filter(|port| !(1..=65535).contains(port)) {
            self.field_error(at, Code::InvalidPort, format!("is {port}, but must be from 1 to 65535"));
        }
    }

    pub fn required_port(&mut self, at: At) {
        if self.required(at) {
            self.port(at);
        }
    }

    /// Reports each string that an earlier one repeats. `what` is, say, "container name".
    pub fn unique<'t>(&mut self, what: &str, fields: impl IntoIterator<Item = At<'t>>) {
        let filled = fields.into_iter().filter(|at| !at.str().is_empty());
        self.unique_by(what, filled.map(|at| (at, at.str())));
    }

    pub fn unique_by<'t, K: Hash + Eq + Debug>(
        &mut self,
        what: &str,
        keyed: impl IntoIterator<Item = (At<'t>, K)>,
    ) {
        let mut seen = FxHashSet::default();
        for (at, key) in keyed {
            if let Some(key) = seen.replace(key) {
                self.error(at, Code::DuplicateValue, format!("{what} {key:?} is used twice"));
            }
        }
    }

    /// Reports every one of `fields` that is set after the first, and returns the first.
    pub fn at_most_one<'t>(&mut self, at: At<'t>, fields: &[&str]) -> Option<(&'t str, At<'t>)> {
        let mut set = at.entries().filter(|(key, value)| value.is_set() && fields.contains(key));
        let first = set.next()?;
        for (key, value) in set {
            self.key_error(
                value,
                Code::ConflictingFields,
                format!("{key} cannot be set along with {}", first.0),
            )
            .help("keep one of them");
        }
        Some(first)
    }

    /// Like `at_most_one`, but none is an error too, even where `at` is unset.
    pub fn exactly_one<'t>(&mut self, at: At<'t>, fields: &[&str]) -> Option<(&'t str, At<'t>)> {
        let first = self.at_most_one(at, fields);
        if first.is_none() {
            self.field_error(at, Code::MissingField, format!("needs one of: {}", fields.join(", ")));
        }
        first
    }
}

fn mismatch(text: &str, format: Format) -> Option<String> {
    let Format { noun, longest, .. } = format;
    if text.len() > longest {
        let start = &text[..text.floor_char_boundary(40)];
        let cut = if start.len() < text.len() { "..." } else { "" };
        Some(format!("{noun} {start:?}{cut} has {} characters, but {longest} is the most", text.len()))
    } else {
        (!(format.shape)(text)).then(|| format!("{text:?} is not a valid {noun}"))
    }
}
