//! Sets of nodes, as bits.

use std::ops::Range;

use fixedbitset::FixedBitSet;

/// A node's position in the index. It stays the same in every what-if of one cluster.
pub type NodeId = usize;

#[derive(Clone, Debug, Default)]
pub struct NodeSet(FixedBitSet);

impl NodeSet {
    #[inline]
    pub fn contains(&self, node: NodeId) -> bool {
        self.0.contains(node)
    }

    pub fn insert(&mut self, node: NodeId) {
        self.0.grow_and_insert(node);
    }

    pub fn remove(&mut self, node: NodeId) {
        if self.contains(node) {
            self.0.remove(node);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.0.ones()
    }

    /// Quicker than collecting `iter`.
    pub fn to_vec(&self) -> Vec<NodeId> {
        let mut nodes = Vec::with_capacity(self.len());
        for (index, block) in self.0.as_slice().iter().enumerate() {
            let mut left = *block;
            while left != 0 {
                nodes.push(index * usize::BITS as usize + left.trailing_zeros() as usize);
                left &= left - 1;
            }
        }
        nodes
    }

    /// So many of the nodes, evenly spaced among them all. Each `shift` gives other ones. `count` is at most `len`.
    pub fn evenly_spaced(&self, count: usize, shift: usize) -> Vec<NodeId> {
        const BITS: usize = usize::BITS as usize;
        let (all, mut nodes) = (self.len(), Vec::with_capacity(count));
        // The nth has the rank `(start + n * all) / count`, which is added up here to spare a division for each.
        let (start, stride, excess) = (shift % all, all / count, all % count);
        let (mut rank, mut remainder, mut passed) = (start / count, start % count, 0);
        for (index, block) in self.0.as_slice().iter().enumerate() {
            let (mut left, mut lowest, end) = (*block, passed, passed + block.count_ones() as usize);
            while rank < end {
                if *block == usize::MAX {
                    nodes.push(index * BITS + rank - passed);
                } else {
                    (lowest..rank).for_each(|_| left &= left - 1);
                    nodes.push(index * BITS + left.trailing_zeros() as usize);
                }
                let carry = usize::from(remainder + excess >= count);
                (lowest, rank, remainder) = (rank, rank + stride + carry, remainder + excess - carry * count);
            }
            passed = end;
        }
        nodes
    }

    pub fn first(&self) -> Option<NodeId> {
        self.0.minimum()
    }

    pub fn len(&self) -> usize {
        self.0.count_ones(..)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_clear()
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    #[inline]
    pub fn filter(&self, mut keep: impl FnMut(NodeId) -> bool) -> Self {
        let mut kept = self.clone();
        for (index, block) in kept.0.as_mut_slice().iter_mut().enumerate() {
            let mut left = *block;
            while left != 0 {
                let bit = left.trailing_zeros() as usize;
                left &= left - 1;
                *block &= !(usize::from(!keep(index * usize::BITS as usize + bit)) << bit);
            }
        }
        kept
    }

    /// Like `filter`, but faster for a cheap test: `keep` gives a bit for each of a word's ids, in the set or not.
    #[inline]
    pub(super) fn sieve_blocks(&self, keep: impl Fn(Range<NodeId>) -> usize) -> Self {
        const BITS: usize = usize::BITS as usize;
        let mut kept = self.clone();
        for (index, block) in kept.0.as_mut_slice().iter_mut().enumerate().filter(|(_, block)| **block != 0) {
            *block &= keep(index * BITS..(index + 1) * BITS);
        }
        kept
    }

    pub fn and(mut self, other: &Self) -> Self {
        self.0.intersect_with(&other.0);
        self
    }

    pub fn or(mut self, other: &Self) -> Self {
        self.0.union_with(&other.0);
        self
    }

    pub fn minus(mut self, other: &Self) -> Self {
        self.0.difference_with(&other.0);
        self
    }
}

impl FromIterator<NodeId> for NodeSet {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> Self {
        let mut set = Self::default();
        nodes.into_iter().for_each(|node| set.insert(node));
        set
    }
}

#[cfg(test)]
mod tests {
    use itertools::iproduct;

    use super::NodeSet;

    #[test]
    fn evenly_spaced_nodes_have_the_ranks_that_a_division_gives() {
        let set: NodeSet = (0..400).filter(|node| *node < 130 || node % 3 == 0).collect();
        let all = set.to_vec();
        for (count, shift) in iproduct!([1, 7, 100, all.len()], [0, 5, 7919]) {
            let expected = (0..count).map(|nth| all[(shift % all.len() + nth * all.len()) / count]);
            assert_eq!(set.evenly_spaced(count, shift), Vec::from_iter(expected), "{count} from {shift}");
        }
    }
}
