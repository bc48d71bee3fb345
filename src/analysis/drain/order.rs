//! A node's evictions race, and the scheduler draws lots between equal nodes. An `Order` is one way for that to go.

use std::{collections::BTreeSet, hash::BuildHasher};

use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use super::{PodOutcome, Step};
use crate::{
    cluster::{Counting, NodeId, NodeSet, pod_total},
    model::*,
};

const SHUFFLES: u64 = 16;
const MAX_HELD_BACK: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Order {
    rank: Rank,
    /// Pods that win the race to be evicted.
    evicted_first: BTreeSet<Ref>,
}

#[derive(Clone, Default)]
enum Rank {
    #[default]
    ByName,
    /// Small pods scatter over the free room, and leave none for the large.
    SmallFirst(&'static str),
    LargeFirst,
    /// This owner's pods get what the others leave.
    Last(Ref),
    Shuffled(u64),
}

impl Order {
    /// The orders worth trying after the plain one, the likeliest to end badly first.
    pub fn others(plain: &Step) -> impl Iterator<Item = Self> + use<> {
        let moved = plain
            .pods
            .iter()
            .filter(|one| matches!(one.outcome, PodOutcome::Moves(_) | PodOutcome::Waits(..)));
        let owners = moved
            .filter_map(|one| one.pod.metadata.controller_ref())
            .unique()
            .take(MAX_HELD_BACK)
            .collect_vec();
        let ranks = [Rank::SmallFirst(CPU), Rank::SmallFirst(MEMORY), Rank::LargeFirst].into_iter();
        let ranks = ranks.chain(owners.into_iter().map(Rank::Last)).chain((1..=SHUFFLES).map(Rank::Shuffled));
        ranks.map(|rank| Self { rank, ..Self::default() })
    }

    /// A pod that strands does most harm by using up its budget before its siblings can.
    pub fn stranded_first(&self, step: &Step) -> Option<Self> {
        let stranded = step.pods.iter().filter(|one| {
            matches!(one.outcome, PodOutcome::Pending(_) | PodOutcome::Waits(..) | PodOutcome::Lost)
        });
        let evicted_first: BTreeSet<_> = stranded.map(|one| one.pod.metadata.reference()).collect();
        (!evicted_first.is_empty()).then(|| Self { evicted_first, ..self.clone() })
    }

    pub fn eviction(&self, pod: &Pod) -> (bool, i64) {
        (
            self.evicted_first.is_empty() || !self.evicted_first.contains(&pod.metadata.reference()),
            self.placement(pod),
        )
    }

    pub fn placement(&self, pod: &Pod) -> i64 {
        match &self.rank {
            Rank::ByName => -i64::from(pod.spec.priority()),
            Rank::SmallFirst(resource) => pod_total(pod, Counting::Requests).units(resource),
            Rank::LargeFirst => -pod_total(pod, Counting::Requests).units(CPU),
            Rank::Last(owner) => (pod.metadata.controller_ref().as_ref() == Some(owner)).into(),
            Rank::Shuffled(seed) => lot(*seed, pod) as i64,
        }
    }

    pub fn pick(&self, pod: &Pod, tied: &NodeSet) -> Option<NodeId> {
        match self.rank {
            Rank::Shuffled(seed) => tied.iter().nth(lot(!seed, pod) as usize % tied.len().max(1)),
            _ => tied.first(),
        }
    }
}

fn lot(seed: u64, pod: &Pod) -> u32 {
    FxBuildHasher.hash_one((&pod.metadata.name, seed, &pod.metadata.name, seed)) as u32
}
