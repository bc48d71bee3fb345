//! Copy-on-write containers for the indexes.

use std::{borrow::Borrow, hash::Hash, sync::Arc};

use imbl::shared_ptr::DefaultSharedPtr;
use rustc_hash::FxBuildHasher;

use super::{NodeId, NodeSet};
use crate::model::Text;

pub type SharedMap<K, V> = imbl::GenericHashMap<K, V, FxBuildHasher, DefaultSharedPtr>;

/// A list per key. A change to a clone copies that one list.
#[derive(Clone)]
pub struct Multimap<K, V>(SharedMap<K, Arc<Vec<V>>>);

impl<K, V> Default for Multimap<K, V> {
    fn default() -> Self {
        Self(SharedMap::default())
    }
}

impl<K: Hash + Eq + Clone, V: Clone> Multimap<K, V> {
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> &[V]
    where
        K: Borrow<Q>,
    {
        self.0.get(key).map_or(&[], |list| list)
    }

    /// Returns whether the key is new. A key stays known after its list has been emptied.
    pub fn push(&mut self, key: K, value: V) -> bool {
        match self.0.get_mut(&key) {
            Some(list) => {
                Arc::make_mut(list).push(value);
                false
            }
            None => self.0.insert(key, Arc::new(vec![value])).is_none(),
        }
    }

    /// Like `push`, into a sorted list.
    pub fn insert_after(&mut self, key: K, value: V, is_earlier: impl Fn(&V) -> bool) -> bool {
        let Some(list) = self.0.get_mut(&key) else { return self.push(key, value) };
        let at = list.partition_point(is_earlier);
        Arc::make_mut(list).insert(at, value);
        false
    }

    pub fn change(&mut self, key: &K, is_it: impl Fn(&V) -> bool, change: impl FnOnce(&mut V)) {
        if let Some(list) = self.0.get_mut(key)
            && let Some(at) = list.iter().rposition(is_it)
        {
            change(&mut Arc::make_mut(list)[at]);
        }
    }

    pub fn remove(&mut self, key: &K, is_it: impl Fn(&V) -> bool) {
        if let Some(list) = self.0.get_mut(key)
            && let Some(at) = list.iter().rposition(is_it)
        {
            Arc::make_mut(list).remove(at);
        }
    }
}

/// One amount per node, for each resource.
#[derive(Clone, Default)]
pub struct Columns(Vec<(Text, Arc<Vec<i64>>)>);

#[derive(Clone, Copy)]
pub struct Column<'a>(&'a [i64]);

impl Columns {
    pub fn get(&self, resource: &str) -> Column<'_> {
        Column(self.0.iter().find(|(name, _)| name == resource).map_or(&[], |(_, column)| column))
    }

    pub fn add(&mut self, resource: &str, node: NodeId, amount: i64) {
        let at = self.0.iter().position(|(name, _)| name == resource).unwrap_or_else(|| {
            self.0.push((resource.into(), Arc::default()));
            self.0.len() - 1
        });
        let column = Arc::make_mut(&mut self.0[at].1);
        column.resize(column.len().max(node + 1), 0);
        column[node] = column[node].saturating_add(amount);
    }
}

impl Column<'_> {
    #[inline]
    pub fn at(self, node: NodeId) -> i64 {
        self.0.get(node).copied().unwrap_or(0)
    }

    /// Those of `nodes` on which this less `used` is below `wanted`.
    pub fn less_than(self, used: Column, wanted: i64, nodes: &NodeSet) -> NodeSet {
        nodes.sieve_blocks(|ids| match (self.0.get(ids.clone()), used.0.get(ids.clone())) {
            // Mostly all have room, which the signs show far faster than each node's bit does.
            (Some(whole), Some(used))
                if whole.iter().zip(used).fold(0, |signs, (whole, used)| {
                    signs | (whole - used).wrapping_sub(wanted) | (whole - used)
                }) >= 0 =>
            {
                0
            }
            (Some(whole), Some(used)) => {
                bits(whole.iter().zip(used).map(|(whole, used)| whole - used < wanted))
            }
            _ => bits(ids.map(|node| self.at(node) - used.at(node) < wanted)),
        })
    }
}

/// The first is the lowest bit.
#[inline]
fn bits(flags: impl DoubleEndedIterator<Item = bool>) -> usize {
    flags.rev().fold(0, |bits, flag| bits << 1 | usize::from(flag))
}
