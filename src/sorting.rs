//! Stable sorts that share one copy of the standard library's algorithm.
//!
//! `sort_by_key` and its kin compile that algorithm anew for each caller. With two hundred callers, that would be a tenth
//! of all the plugin's code, and of the time that it takes to install.

use std::{cmp::Ordering, vec};

/// The swaps that sort so many items. `compare` is given their places before any swap.
fn swaps(length: usize, compare: &mut dyn FnMut(usize, usize) -> Ordering) -> Vec<(usize, usize)> {
    let mut sources: Vec<usize> = (0..if length < 2 { 0 } else { length }).collect();
    sources.sort_by(|a, b| compare(*a, *b));
    let mut swaps = Vec::new();
    // Each cycle of the permutation is followed once, and its places are marked as done by pointing at themselves.
    for start in 0..sources.len() {
        let mut place = start;
        while sources[place] != place {
            let source = std::mem::replace(&mut sources[place], place);
            if source == start {
                break;
            }
            swaps.push((place, source));
            place = source;
        }
    }
    swaps
}

fn rearrange<T>(items: &mut [T], swaps: Vec<(usize, usize)>) {
    for (a, b) in swaps {
        items.swap(a, b);
    }
}

pub trait OrderSlice<T> {
    fn order_by(&mut self, compare: impl FnMut(&T, &T) -> Ordering);

    fn order_by_key<K: Ord>(&mut self, mut key: impl FnMut(&T) -> K) {
        self.order_by(|a, b| key(a).cmp(&key(b)));
    }

    /// Works out each key only once.
    fn order_by_cached_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K);
}

impl<T> OrderSlice<T> for [T] {
    fn order_by(&mut self, mut compare: impl FnMut(&T, &T) -> Ordering) {
        let swaps = swaps(self.len(), &mut |a, b| compare(&self[a], &self[b]));
        rearrange(self, swaps);
    }

    fn order_by_cached_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K) {
        if self.len() > 1 {
            let keys: Vec<K> = self.iter().map(key).collect();
            rearrange(self, swaps(keys.len(), &mut |a, b| keys[a].cmp(&keys[b])));
        }
    }
}

pub trait Ordered: Iterator + Sized {
    fn ordered(self) -> vec::IntoIter<Self::Item>
    where
        Self::Item: Ord,
    {
        self.ordered_by(Ord::cmp)
    }

    fn ordered_by(
        self,
        compare: impl FnMut(&Self::Item, &Self::Item) -> Ordering,
    ) -> vec::IntoIter<Self::Item> {
        let mut items = Vec::from_iter(self);
        items.order_by(compare);
        items.into_iter()
    }

    fn ordered_by_key<K: Ord>(self, mut key: impl FnMut(&Self::Item) -> K) -> vec::IntoIter<Self::Item> {
        self.ordered_by(|a, b| key(a).cmp(&key(b)))
    }

    /// Works out each key only once.
    fn ordered_by_cached_key<K: Ord>(self, key: impl FnMut(&Self::Item) -> K) -> vec::IntoIter<Self::Item> {
        let mut items = Vec::from_iter(self);
        items.order_by_cached_key(key);
        items.into_iter()
    }
}

impl<I: Iterator> Ordered for I {}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn items_end_up_as_in_a_stable_sort(items in prop::collection::vec((0..8, any::<u8>()), 0..60)) {
            let mut expected = items.clone();
            expected.sort_by_key(|(key, _)| *key);
            prop_assert_eq!(&Vec::from_iter(items.iter().copied().ordered_by_key(|(key, _)| *key)), &expected);
            prop_assert_eq!(Vec::from_iter(items.into_iter().ordered_by_cached_key(|(key, _)| *key)), expected);
        }
    }
}
