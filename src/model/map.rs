//! A small sorted map that replicas can share.

use std::{fmt, marker::PhantomData};

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{List, Text};
use crate::sorting::OrderSlice;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Map<V>(List<(Text, V)>);

pub type Labels = Map<Text>;

impl<V> Map<V> {
    #[inline]
    pub fn get(&self, key: &str) -> Option<&V> {
        self.0.iter().find(|(k, _)| k == key).map(|(_, value)| value)
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, &V)> + Clone {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<V: Clone> Map<V> {
    pub fn set(&mut self, key: impl Into<Text>, value: V) {
        *self = self.0.iter().cloned().chain([(key.into(), value)]).collect();
    }

    pub fn remove(&mut self, key: &str) {
        *self = self.0.iter().filter(|(k, _)| k != key).cloned().collect();
    }

    /// Adds the entries of `defaults` that this map lacks.
    pub fn fill_from(&mut self, defaults: &Self) {
        if defaults.iter().any(|(key, _)| self.0.binary_search_by(|(own, _)| own.cmp(key)).is_err()) {
            *self = defaults.0.iter().chain(self.0.iter()).cloned().collect();
        }
    }
}

impl<V> Default for Map<V> {
    fn default() -> Self {
        Self(List::default())
    }
}

/// The last value of a repeated key wins.
impl<V> FromIterator<(Text, V)> for Map<V> {
    fn from_iter<I: IntoIterator<Item = (Text, V)>>(entries: I) -> Self {
        Self::from(Vec::from_iter(entries))
    }
}

impl<V> From<Vec<(Text, V)>> for Map<V> {
    fn from(mut entries: Vec<(Text, V)>) -> Self {
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            entries.reverse();
            entries.order_by(|a, b| a.0.cmp(&b.0));
            entries.dedup_by(|a, b| a.0 == b.0);
        }
        Self(entries.into())
    }
}

impl<V: fmt::Display> fmt::Display for Map<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().format_with(",", |(key, value), f| f(&format_args!("{key}={value}"))).fmt(f)
    }
}

impl<V: Serialize> Serialize for Map<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Map<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize_keys(deserializer, |_| true)
    }
}

impl<'de, V: Deserialize<'de>> Map<V> {
    /// Decodes the entries whose key passes `keep`, and skips the others' values unread.
    pub(super) fn deserialize_keys<D: Deserializer<'de>>(
        deserializer: D,
        keep: fn(&str) -> bool,
    ) -> Result<Self, D::Error> {
        struct Entries<V>(fn(&str) -> bool, PhantomData<V>);

        impl<'de, V: Deserialize<'de>> de::Visitor<'de> for Entries<V> {
            type Value = Map<V>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Map<V>, A::Error> {
                let mut entries = Vec::new();
                while let Some(key) = map.next_key::<Text>()? {
                    if self.0(&key) {
                        entries.push((key, map.next_value()?));
                    } else {
                        map.next_value::<de::IgnoredAny>()?;
                    }
                }
                Ok(entries.into())
            }
        }

        deserializer.deserialize_map(Entries(keep, PhantomData))
    }
}
