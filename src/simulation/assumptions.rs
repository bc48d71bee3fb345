//! What a simulation relied on. `analysis::unknowns` names the parts of it that were not read or are not modelled.

use std::{collections::BTreeMap, hash::BuildHasher, sync::Arc};

use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use super::AddedNodes;
use crate::{
    cluster::Cluster,
    model::{Meta, Pod, Ref, Text},
};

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
    /// By pool, the most new nodes that any one simulation counted on.
    pub awaited_nodes: BTreeMap<Text, usize>,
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
        other.awaited_nodes.iter().for_each(|(pool, count)| self.await_from(pool, *count));
    }

    /// A copy that only stands in for a pool's node goes by the name of its model.
    pub fn await_nodes(&mut self, nodes: &AddedNodes) {
        let counts =
            nodes.iter().map(|(template, count)| (template.pool.as_ref().unwrap_or(&template.stem), *count));
        counts.into_grouping_map().sum().into_iter().for_each(|(pool, count)| self.await_from(pool, count));
    }

    fn await_from(&mut self, pool: &Text, count: usize) {
        let most = self.awaited_nodes.entry(pool.clone()).or_default();
        *most = count.max(*most);
    }

    /// Gives a workload's pods that workload for a controller, in place of a ReplicaSet or Job that only the simulation has.
    pub fn attribute_to(&mut self, workload: &Meta, simulated: &Cluster) {
        let name = workload.reference();
        let is_below = |pod: &Pod| {
            simulated
                .controller_of(&pod.metadata)
                .is_some_and(|own| own.metadata.controller_ref().as_ref() == Some(&name))
        };
        for pod in self
            .pods
            .values_mut()
            .filter(|pod| pod.is_simulated() || pod.metadata.uid.is_empty())
            .filter(|pod| is_below(pod))
        {
            Arc::make_mut(pod).metadata.owner_references = [workload.as_controller()].into();
        }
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
