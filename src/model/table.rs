//! The objects of one kind, by namespace and name.

use std::sync::Arc;

use super::{Meta, Text};

/// Cloning is O(1): copies share what neither has changed.
#[derive(Debug)]
pub struct Table<T>(imbl::OrdMap<Text, imbl::OrdMap<Text, Arc<T>>>);

impl<T> Table<T> {
    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<T>> {
        self.0.get(namespace)?.get(name)
    }

    /// An object of a kind that has no namespace.
    pub fn named(&self, name: &str) -> Option<&Arc<T>> {
        self.get("", name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<T>> {
        self.0.values().flat_map(imbl::OrdMap::values)
    }

    pub fn within<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Arc<T>> + use<'a, T> {
        self.0.get(namespace).into_iter().flat_map(imbl::OrdMap::values)
    }

    /// The names of the objects that have no namespace.
    pub fn names(&self) -> Vec<Text> {
        self.names_within("")
    }

    pub fn names_within(&self, namespace: &str) -> Vec<Text> {
        self.0.get(namespace).into_iter().flat_map(imbl::OrdMap::keys).cloned().collect()
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Text> {
        self.0.keys()
    }

    pub fn is_empty(&self) -> bool {
        self.0.values().all(imbl::OrdMap::is_empty)
    }

    pub(super) fn insert(&mut self, meta: &Meta, object: Arc<T>) -> Option<Arc<T>> {
        self.0.entry(meta.namespace.clone()).or_default().insert(meta.name.clone(), object)
    }

    pub(super) fn remove(&mut self, namespace: &str, name: &str) -> Option<Arc<T>> {
        self.0.get_mut(namespace)?.remove(name)
    }
}

impl<T> Clone for Table<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(imbl::OrdMap::new())
    }
}
