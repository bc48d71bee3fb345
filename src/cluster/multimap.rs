//! Copy-on-write containers for the indexes.

use std::{
    borrow::Borrow,
    hash::{BuildHasher, Hash},
    sync::{Arc, OnceLock},
};

use imbl::shared_ptr::DefaultSharedPtr;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{NodeId, NodeSet};
use crate::model::Text;

pub type SharedMap<K, V> = imbl::GenericHashMap<K, V, FxBuildHasher, DefaultSharedPtr>;

/// A list per key. A change to a clone copies that one list.
///
/// A plain hash map is quicker to fill and to read than a persistent one, and most clones change few keys. So the lists
/// are in a plain map, and only those that change while it is shared go into a persistent one.
#[derive(Clone)]
pub struct Multimap<K, V> {
    base: Arc<FxHashMap<K, Arc<Vec<V>>>>,
    /// By the address of the list in `base` that each replaces, which spares hashing its key again.
    changed: SharedMap<usize, (K, Arc<Vec<V>>)>,
    /// The lists whose keys are not in `base`.
    added: SharedMap<K, Arc<Vec<V>>>,
}

impl<K, V> Default for Multimap<K, V> {
    fn default() -> Self {
        Self { base: Arc::default(), changed: SharedMap::default(), added: SharedMap::default() }
    }
}

impl<K: Hash + Eq + Clone, V: Clone> Multimap<K, V> {
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> &[V]
    where
        K: Borrow<Q>,
    {
        match self.base.get(key) {
            Some(list) => self.changed.get(&Arc::as_ptr(list).addr()).map_or(list, |(_, changed)| changed),
            None if self.added.is_empty() => &[],
            None => self.added.get(key).map_or(&[], |list| list),
        }
    }

    fn list_mut(&mut self, key: &K) -> Option<&mut Vec<V>> {
        let list = if self.is_unshared() {
            Arc::make_mut(&mut self.base).get_mut(key)?
        } else if let Some(list) = self.base.get(key) {
            &mut self.changed.entry(Arc::as_ptr(list).addr()).or_insert_with(|| (key.clone(), list.clone())).1
        } else if self.added.is_empty() {
            return None;
        } else {
            self.added.get_mut(key)?
        };
        Some(Arc::make_mut(list))
    }

    fn is_unshared(&self) -> bool {
        self.changed.is_empty() && self.added.is_empty() && Arc::strong_count(&self.base) == 1
    }

    /// Moves the changed lists into the plain map, if that is no longer shared or they are worth a copy of it.
    pub fn compact(&mut self) {
        if Arc::strong_count(&self.base) == 1 || self.changed.len() + self.added.len() > self.base.len() / 8 {
            let changed = std::mem::take(&mut self.changed).into_iter().map(|(_, entry)| entry);
            Arc::make_mut(&mut self.base).extend(changed.chain(std::mem::take(&mut self.added)));
        }
    }

    /// Returns whether the key is new. A key stays known after its list has been emptied.
    pub fn push(&mut self, key: K, value: V) -> bool {
        if let Some(list) = self.list_mut(&key) {
            list.push(value);
            return false;
        }
        let list = Arc::new(vec![value]);
        match self.is_unshared() {
            true => Arc::make_mut(&mut self.base).insert(key, list).is_none(),
            false => self.added.insert(key, list).is_none(),
        }
    }

    /// Like `push`, into a sorted list.
    pub fn insert_after(&mut self, key: K, value: V, is_earlier: impl Fn(&V) -> bool) -> bool {
        let Some(list) = self.list_mut(&key) else { return self.push(key, value) };
        list.insert(list.partition_point(is_earlier), value);
        false
    }

    pub fn change(&mut self, key: &K, is_it: impl Fn(&V) -> bool, change: impl FnOnce(&mut V)) {
        if let Some(item) = self.list_mut(key).and_then(|list| list.iter_mut().rfind(|item| is_it(item))) {
            change(item);
        }
    }

    pub fn remove(&mut self, key: &K, is_it: impl Fn(&V) -> bool) -> Option<V> {
        let list = self.list_mut(key)?;
        Some(list.remove(list.iter().rposition(is_it)?))
    }
}

/// The hash of a namespace and a label, which spares each look-up a copy of them. What it finds has to be checked.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LabelKey(u64);

impl LabelKey {
    #[inline]
    pub fn of(namespace: &str, label: Option<(&Text, &Text)>) -> Self {
        Self(FxBuildHasher.hash_one((namespace, label.map(|(key, value)| (key.as_str(), value.as_str())))))
    }
}

/// One amount per node, for each resource.
#[derive(Clone, Default)]
pub struct Columns(Vec<(Text, Arc<Amounts>)>);

#[derive(Clone, Default)]
struct Amounts {
    by_node: Vec<i64>,
    /// No amount has ever been higher.
    ceiling: i64,
    lowest: OnceLock<i64>,
}

#[derive(Clone, Copy)]
pub struct Column<'a>(&'a [i64]);

impl Columns {
    #[inline]
    pub fn get(&self, resource: &str) -> Column<'_> {
        Column(self.amounts(resource).map_or(&[], |amounts| &amounts.by_node))
    }

    #[inline]
    fn amounts(&self, resource: &str) -> Option<&Amounts> {
        self.0.iter().find(|(name, _)| name == resource).map(|(_, amounts)| &**amounts)
    }

    /// No node has a higher amount.
    pub fn ceiling(&self, resource: &str) -> i64 {
        self.amounts(resource).map_or(0, |amounts| amounts.ceiling)
    }

    /// No node whose id is below `slots` has a lower amount. After a change, this reads the whole column once.
    pub fn floor(&self, resource: &str, slots: usize) -> i64 {
        let Some(Amounts { by_node, lowest, .. }) = self.amounts(resource) else { return 0 };
        let lowest = *lowest.get_or_init(|| by_node.iter().copied().min().unwrap_or(0));
        if by_node.len() < slots { lowest.min(0) } else { lowest }
    }

    pub fn add(&mut self, resource: &str, node: NodeId, amount: i64) {
        let at = self.0.iter().position(|(name, _)| name == resource).unwrap_or_else(|| {
            self.0.push((resource.into(), Arc::default()));
            self.0.len() - 1
        });
        let Amounts { by_node, ceiling, lowest } = Arc::make_mut(&mut self.0[at].1);
        by_node.resize(by_node.len().max(node + 1), 0);
        by_node[node] = by_node[node].saturating_add(amount);
        (*ceiling, *lowest) = (by_node[node].max(*ceiling), OnceLock::new());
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bounds_of_a_column_follow_its_changes() {
        let mut columns = Columns::default();
        columns.add("cpu", 0, 8);
        columns.add("cpu", 1, 4);
        assert_eq!((columns.floor("cpu", 2), columns.ceiling("cpu")), (4, 8));
        assert_eq!((columns.floor("cpu", 3), columns.floor("gpu", 2)), (0, 0));
        columns.add("cpu", 0, -6);
        columns.add("cpu", 1, 5);
        assert_eq!((columns.floor("cpu", 2), columns.ceiling("cpu")), (2, 9));
    }

    #[test]
    fn a_clone_keeps_its_lists_whatever_happens_to_the_other() {
        let mut first = Multimap::default();
        assert!(first.push("a", 1) && first.push("b", 2));
        let mut second = first.clone();
        assert!(!second.push("a", 3) && second.push("c", 4));
        second.remove(&"b", |value| *value == 2);
        for _ in 0..2 {
            assert_eq!(["a", "b", "c"].map(|key| first.get(key)), [&[1][..], &[2], &[]]);
            assert_eq!(
                ["a", "b", "c"].map(|key| second.clone().get(key).to_vec()),
                [vec![1, 3], vec![], vec![4]]
            );
            second.compact();
        }
    }
}
