//! Objects of which only some fields are known. What depends on any other field has no value here.

use kube::core::cel::cel::objects::{Key, Map};

use super::{Failure, Value, as_optional};

/// An object's field of this name lists the fields that it may have, but that are not known.
pub const UNKNOWN: &str = "kubectl-placement/unknown";
/// An object's field of this name lists the fields that are known. It may have any other.
pub const KNOWN: &str = "kubectl-placement/known";

fn listed<'a>(map: &'a Map, marker: &str) -> Option<&'a [Value]> {
    match map.map.get(&Key::from(marker))? {
        Value::List(names) => Some(names),
        _ => None,
    }
}

/// For a key that the map lacks: fails unless the real object lacks it too.
pub fn require_absent(map: &Map, key: &Value) -> Result<(), Failure> {
    let is_unknown = listed(map, UNKNOWN).is_some_and(|names| names.contains(key))
        || listed(map, KNOWN).is_some_and(|names| !names.contains(key));
    match key {
        Value::String(name) if is_unknown => Err(Failure::UnknownField(name.to_string())),
        _ => Ok(()),
    }
}

/// Fails for a value of which nothing is known but that it is there. It may be of any type.
pub fn require_content(value: &Value) -> Result<(), Failure> {
    match as_optional(value).flatten().unwrap_or(value) {
        Value::Map(map) if map.map.len() == 1 && listed(map, KNOWN).is_some() => Err(Failure::Unsupported),
        _ => Ok(()),
    }
}

pub fn require_keys(map: &Map) -> Result<(), Failure> {
    listed(map, UNKNOWN).or_else(|| listed(map, KNOWN)).map_or(Ok(()), |_| Err(Failure::Unsupported))
}

pub fn require_whole(value: &Value) -> Result<(), Failure> {
    match value {
        Value::Map(map) => require_keys(map).and_then(|()| map.map.values().try_for_each(require_whole)),
        Value::List(items) => items.iter().try_for_each(require_whole),
        _ => as_optional(value).flatten().map_or(Ok(()), require_whole),
    }
}
