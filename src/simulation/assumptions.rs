//! What a simulation relied on. `analysis::unknowns` names the parts of it that were not read or are not modelled.

use std::{collections::BTreeMap, hash::BuildHasher, sync::Arc};

use rustc_hash::FxBuildHasher;

use crate::model::{Pod, Ref};

/// Something that the control plane was simulated doing to a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Eviction,
    /// `kubectl drain --disable-eviction` or a `NoExecute` taint deleted it.
    Deletion,
    /// It ended, and its owner was asked for a replacement.
    Replacement,
    Admission,
    Scheduling,
}

#[derive(Clone, Default)]
pub struct Assumptions {
    /// By stage, by controller, and by a hash of what else decides the webhooks and the kinds that a pod rests on.
    pods: BTreeMap<(Stage, Ref, u64), Arc<Pod>>,
    /// A limit stopped the search for an order of evictions that ends worse.
    pub has_untried_orders: bool,
}

impl Assumptions {
    pub fn record(&mut self, stage: Stage, pod: &Pod) {
        let owner = pod.metadata.controller_ref().unwrap_or_else(|| pod.metadata.reference());
        let traits = FxBuildHasher.hash_one((&pod.metadata.labels, pod.claim_names().next().is_some()));
        self.pods.entry((stage, owner, traits)).or_insert_with(|| pod.clone().into());
    }

    /// The result does not depend on the order of merging, which threads leave to chance.
    pub fn merge(&mut self, other: &Self) {
        for (key, pod) in &other.pods {
            match self.pods.get(key) {
                Some(known) if known.metadata.name <= pod.metadata.name => {}
                _ => _ = self.pods.insert(key.clone(), pod.clone()),
            }
        }
        self.has_untried_orders |= other.has_untried_orders;
    }

    pub fn pods_at(&self, stage: Stage) -> Vec<&Pod> {
        self.pods.iter().filter(|((at, ..), _)| *at == stage).map(|(_, pod)| &**pod).collect()
    }
}

impl<'a> FromIterator<&'a Assumptions> for Assumptions {
    fn from_iter<I: IntoIterator<Item = &'a Assumptions>>(parts: I) -> Self {
        let mut all = Self::default();
        parts.into_iter().for_each(|part| all.merge(part));
        all
    }
}
