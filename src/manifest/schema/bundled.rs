//! The built-in kinds and their types, from generated text. A type is parsed when an input first uses it.

use std::{
    ops::RangeInclusive,
    sync::{LazyLock, OnceLock},
};

use itertools::Itertools;

use super::{Field, Object, Schema};

pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
    pub minors: RangeInclusive<u32>,
    type_name: &'static str,
}

struct Type {
    name: &'static str,
    text: &'static str,
    /// It is boxed, since most types are never parsed.
    object: OnceLock<Box<Object>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Id(usize);

/// Sorted by apiVersion.
pub static KINDS: LazyLock<Vec<Kind>> =
    LazyLock::new(|| include_str!("kinds.txt").lines().skip(1).filter_map(read_kind).collect());

/// Sorted by name.
static TYPES: LazyLock<Vec<Type>> = LazyLock::new(|| {
    let all = include_str!("types.txt");
    let starts = memchr::memchr_iter(b'[', all.as_bytes()).chain([all.len()]);
    let sections = starts.tuple_windows().filter_map(|(start, end)| all[start + 1..end].split_once(']'));
    sections.map(|(name, text)| Type { name, text, object: OnceLock::new() }).collect()
});

pub fn kind(api_version: &str, name: &str, minor: u32) -> Option<&'static Kind> {
    let api_version = if api_version == "/v1" { "v1" } else { api_version };
    KINDS
        .iter()
        .find(|kind| kind.name == name && kind.api_version == api_version && kind.minors.contains(&minor))
}

pub fn metadata() -> Schema {
    schema("meta.v1.ObjectMeta")
}

impl Kind {
    pub fn schema(&self) -> Schema {
        schema(self.type_name)
    }
}

impl Id {
    pub fn object(self) -> &'static Object {
        let Type { text, object, .. } = &TYPES[self.0];
        object.get_or_init(|| Object::new(text.lines().filter_map(read_field), None).into())
    }
}

fn read_kind(line: &'static str) -> Option<Kind> {
    let (api_version, name, plural, scope, type_name, range) =
        line.split_ascii_whitespace().collect_tuple()?;
    Some(Kind {
        api_version,
        name,
        plural,
        namespaced: scope == "namespaced",
        minors: minors(range)?,
        type_name,
    })
}

fn read_field(line: &str) -> Option<Field> {
    let (name, rest) = line.split_once(' ')?;
    Some(match rest.split_once('@') {
        Some((text, range)) => Field { minors: minors(range)?, ..Field::new(name, schema(text.trim_end())) },
        None => Field::new(name, schema(rest)),
    })
}

fn minors(range: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = range.split_once('-')?;
    Some(first.parse().ok()?..=last.parse().ok()?)
}

fn schema(text: &str) -> Schema {
    // These parts of a CRD have decoders of their own, which strict validation does not reach.
    let json_schema_or = |other| {
        Schema::Lax(Box::new(Schema::Either(vec![schema("apiextensions.v1.JSONSchemaProps"), other])))
    };
    let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
    match word {
        "list" => Schema::List(Box::new(schema(rest))),
        "map" => Schema::Map(Box::new(schema(rest))),
        "any" => Schema::Any,
        "boolean" => Schema::Bool,
        "int32" => Schema::Int32,
        "int64" => Schema::Int64,
        "number" => Schema::Number,
        "string" => Schema::Text,
        "int-or-string" => Schema::IntOrString,
        "quantity" => Schema::Quantity,
        "time" => Schema::Time,
        "micro-time" => Schema::MicroTime,
        "bytes" => Schema::Bytes,
        "schema-or-list" => json_schema_or(Schema::Any),
        "schema-or-boolean" => json_schema_or(Schema::Bool),
        name => Schema::Bundled(Id(TYPES
            .binary_search_by_key(&name, |known| known.name)
            .expect("the generator writes every type that it names"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Version;

    #[test]
    fn every_line_of_the_data_is_understood() {
        assert_eq!(KINDS.len(), include_str!("kinds.txt").lines().count() - 1);
        assert!(KINDS.iter().all(|kind| kind.schema().object().is_some()));
        for Type { name, text, .. } in TYPES.iter() {
            assert!(text.trim().lines().all(|line| read_field(line).is_some()), "{name}");
        }
    }

    #[test]
    fn the_data_covers_the_modelled_versions() {
        let pod = kind("v1", "Pod", Version::NEWEST.minor).unwrap();
        assert_eq!(pod.minors, Version::OLDEST.minor..=Version::NEWEST.minor);
    }
}
