//! Evictions race, and the scheduler draws lots between equal nodes. An `Order` is one way for that to go.

use std::{collections::BTreeSet, hash::BuildHasher};

use rustc_hash::FxBuildHasher;

use crate::{
    cluster::{Counting, NodeId, NodeSet, pod_total},
    model::{CPU, Pod, Ref},
};

#[derive(Clone, Default)]
pub struct Order {
    pub rank: Rank,
    /// Pods that win the race to be evicted.
    pub evicted_first: BTreeSet<Ref>,
    /// Evicted pods are still terminating when their replacements reach the scheduler, so pod affinity still counts them.
    pub evicted_pods_linger: bool,
}

#[derive(Clone, Default)]
pub enum Rank {
    #[default]
    ByPriority,
    /// Small pods scatter over the free room, and leave none for the large.
    SmallFirst(&'static str),
    LargeFirst,
    /// This owner's pods get what the others leave.
    Last(Ref),
    Shuffled(u64),
}

impl Order {
    /// Sorts pods by when they are evicted.
    pub fn eviction(&self, pod: &Pod) -> (bool, i64) {
        let is_later =
            self.evicted_first.is_empty() || !self.evicted_first.contains(&pod.metadata.reference());
        (is_later, self.placement(pod))
    }

    /// Sorts replacements by when they reach the scheduler.
    pub(super) fn placement(&self, pod: &Pod) -> i64 {
        match &self.rank {
            Rank::ByPriority => -i64::from(pod.spec.priority()),
            Rank::SmallFirst(resource) => pod_total(pod, Counting::Requests).units(resource),
            Rank::LargeFirst => -pod_total(pod, Counting::Requests).units(CPU),
            Rank::Last(owner) => (pod.metadata.controller_ref().as_ref() == Some(owner)).into(),
            Rank::Shuffled(seed) => lot(*seed, pod) as i64,
        }
    }

    pub(super) fn pick(&self, pod: &Pod, tied: &NodeSet) -> Option<NodeId> {
        match self.rank {
            Rank::Shuffled(seed) => tied.iter().nth(lot(!seed, pod) as usize % tied.len().max(1)),
            _ => tied.first(),
        }
    }
}

fn lot(seed: u64, pod: &Pod) -> u32 {
    FxBuildHasher.hash_one((&pod.metadata.name, seed, &pod.metadata.name, seed)) as u32
}
