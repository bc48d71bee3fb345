//! The objects of one kind, by namespace and name.

use std::sync::Arc;

use imbl::OrdMap;

use super::{Object, Text};

/// Every kind has the same map type, because one per kind makes the build much slower.
pub(super) type Rows = OrdMap<Text, OrdMap<Text, Object>>;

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
        (self.model)(self.rows.get(namespace)?.get(name)?)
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
        self.rows.get(namespace).into_iter().flat_map(OrdMap::keys).cloned().collect()
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Text> {
        self.rows.keys()
    }

    /// Whether neither has changed since one was cloned from the other.
    pub fn is_clone_of(&self, other: &Self) -> bool {
        self.rows.ptr_eq(&other.rows)
    }

    pub fn is_empty(&self) -> bool {
        self.rows.values().all(OrdMap::is_empty)
    }
}

pub(super) fn all(rows: &Rows) -> impl Iterator<Item = &Object> {
    rows.values().flat_map(OrdMap::values)
}

pub(super) fn within<'a>(rows: &'a Rows, namespace: &str) -> impl Iterator<Item = &'a Object> + use<'a> {
    rows.get(namespace).into_iter().flat_map(OrdMap::values)
}
