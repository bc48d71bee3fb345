//! The objects of one kind, by namespace and name.

use std::{cmp::Ordering, sync::Arc};

use equivalent::{Comparable, Equivalent};
use imbl::OrdMap;

use super::{Object, Text};

/// Every kind has the same map type, because one per kind makes the build much slower.
pub(super) type Rows = OrdMap<Key<Text>, OrdMap<Key<Text>, Object>>;

/// A name, with its first bytes as a number that sorts as they do. Most comparisons end at that number.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key<T>(u64, T);

/// A `Key` to look for, which borrows its name.
pub(super) struct Sought<'a>(Key<&'a str>);

impl<T: AsRef<str>> Key<T> {
    #[inline]
    pub fn new(name: T) -> Self {
        let bytes = name.as_ref().as_bytes();
        let short =
            || (0..8).fold(0, |start, at| start << 8 | u64::from(bytes.get(at).copied().unwrap_or(0)));
        Self(bytes.first_chunk().map_or_else(short, |first| u64::from_be_bytes(*first)), name)
    }
}

#[inline]
pub(super) fn sought(name: &str) -> Sought<'_> {
    Sought(Key::new(name))
}

impl Equivalent<Key<Text>> for Sought<'_> {
    fn equivalent(&self, key: &Key<Text>) -> bool {
        self.compare(key).is_eq()
    }
}

impl Comparable<Key<Text>> for Sought<'_> {
    #[inline]
    fn compare(&self, Key(start, name): &Key<Text>) -> Ordering {
        let Self(Key(sought_start, sought_name)) = self;
        // `memcmp` is not called for a name that the number holds whole. On some processors it is very slow for "".
        let is_whole = || sought_name.len().min(name.len()) <= size_of::<u64>();
        let rest = || {
            if is_whole() { sought_name.len().cmp(&name.len()) } else { (*sought_name).cmp(name.as_str()) }
        };
        sought_start.cmp(start).then_with(rest)
    }
}

/// Cloning is O(1): copies share what neither has changed.
#[derive(Clone, Debug)]
pub struct Table<T> {
    pub(super) rows: Rows,
    /// Takes the model out of an object of this table's kind.
    model: fn(&Object) -> Option<&Arc<T>>,
}

impl<T> Table<T> {
    pub(super) fn new(model: fn(&Object) -> Option<&Arc<T>>) -> Self {
        Self { rows: Rows::new(), model }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<T>> {
        (self.model)(self.rows.get(&sought(namespace))?.get(&sought(name))?)
    }

    /// An object of a kind that has no namespace.
    pub fn named(&self, name: &str) -> Option<&Arc<T>> {
        self.get("", name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<T>> {
        all(&self.rows).filter_map(self.model)
    }

    pub fn within<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Arc<T>> + use<'a, T> {
        within(&self.rows, namespace).filter_map(self.model)
    }

    /// The names of the objects that have no namespace.
    pub fn names(&self) -> Vec<Text> {
        self.names_within("")
    }

    pub fn names_within(&self, namespace: &str) -> Vec<Text> {
        self.rows
            .get(&sought(namespace))
            .into_iter()
            .flat_map(OrdMap::keys)
            .map(|Key(_, name)| name.clone())
            .collect()
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Text> {
        self.rows.keys().map(|Key(_, name)| name)
    }

    pub fn is_empty(&self) -> bool {
        self.rows.values().all(OrdMap::is_empty)
    }
}

pub(super) fn all(rows: &Rows) -> impl Iterator<Item = &Object> {
    rows.values().flat_map(OrdMap::values)
}

pub(super) fn within<'a>(rows: &'a Rows, namespace: &str) -> impl Iterator<Item = &'a Object> + use<'a> {
    rows.get(&sought(namespace)).into_iter().flat_map(OrdMap::values)
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn keys_sort_as_their_names_do() {
        let names = ["", "a", "a-1", "ab", "payments", "payments-api", "payments-db", "paz", "é"];
        assert!(names.is_sorted() && names.map(Key::new).is_sorted());
        for (a, b) in names.into_iter().cartesian_product(names) {
            assert_eq!(sought(a).compare(&Key::new(b.into())), a.cmp(b), "{a} and {b}");
        }
    }
}
