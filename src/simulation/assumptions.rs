//! What a simulation relied on. `analysis::unknowns` names the parts of it that were not read or are not modelled.

use std::{
    collections::BTreeMap,
    hash::BuildHasher,
    sync::{Arc, Mutex, PoisonError},
};

use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{AddedNodes, Simulation};
use crate::{
    cluster::Cluster,
    model::{Meta, Pod, Ref, Text},
    sorting::Ordered,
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

const STAGES: usize = Stage::Scheduling as usize + 1;

#[derive(Clone, Default)]
pub struct Assumptions {
    /// A pod for each stage, by controller and by a hash of what else decides the webhooks and the kinds that it rests on.
    pods: FxHashMap<(Ref, u64), [Option<Arc<Pod>>; STAGES]>,
    /// A limit stopped the search for an order of evictions that ends worse.
    pub has_untried_orders: bool,
    /// By pool, the most new nodes that any one simulation counted on.
    pub awaited_nodes: BTreeMap<Text, usize>,
}

impl Simulation {
    pub fn assume(&mut self, stage: Stage, pod: &Arc<Pod>) {
        if !self.policy.keeps_no_record {
            self.assumptions.record(stage, pod);
        }
    }

    pub(super) fn assume_of_new(&mut self, stage: Stage, pod: &Pod) {
        if !self.policy.keeps_no_record {
            self.assumptions.record_new(stage, pod);
        }
    }
}

impl Assumptions {
    pub fn record(&mut self, stage: Stage, pod: &Arc<Pod>) {
        self.stages_of(pod)[stage as usize].get_or_insert_with(|| pod.clone());
    }

    /// For a pod that is not stored yet. Its admission and its scheduling share one copy of it.
    pub fn record_new(&mut self, stage: Stage, pod: &Pod) {
        let stages = self.stages_of(pod);
        if stages[stage as usize].is_none() {
            let admitted = stages[Stage::Admission as usize].clone().filter(|admitted| {
                admitted.metadata.name == pod.metadata.name
                    && admitted.node == pod.node
                    && admitted.spec == pod.spec
            });
            stages[stage as usize] = Some(admitted.unwrap_or_else(|| pod.clone().into()));
        }
    }

    fn stages_of(&mut self, pod: &Pod) -> &mut [Option<Arc<Pod>>; STAGES] {
        let owner = pod.metadata.controller_ref().unwrap_or_else(|| pod.metadata.reference());
        let traits = FxBuildHasher.hash_one((&pod.metadata.labels, pod.claim_names().next().is_some()));
        self.pods.entry((owner, traits)).or_default()
    }

    /// The result does not depend on the order of merging, which threads leave to chance.
    pub fn merge(&mut self, other: &Self) {
        for (key, stages) in &other.pods {
            for (known, pod) in self.pods.entry(key.clone()).or_default().iter_mut().zip(stages) {
                if let Some(pod) = pod
                    && known.as_ref().is_none_or(|known| known.metadata.name > pod.metadata.name)
                {
                    *known = Some(pod.clone());
                }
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
            .flatten()
            .flatten()
            .filter(|pod| pod.is_simulated() || pod.metadata.uid.is_empty())
            .filter(|pod| is_below(pod))
        {
            Arc::make_mut(pod).metadata.owner_references = [workload.as_controller()].into();
        }
    }

    pub fn pods_at(&self, stage: Stage) -> Vec<&Pod> {
        let pods =
            self.pods.iter().filter_map(|(key, stages)| Some((key, stages[stage as usize].as_deref()?)));
        pods.ordered_by_key(|(key, _)| *key).map(|(_, pod)| pod).collect()
    }
}

impl<'a> FromIterator<&'a Assumptions> for Assumptions {
    fn from_iter<I: IntoIterator<Item = &'a Assumptions>>(parts: I) -> Self {
        let mut all = Self::default();
        parts.into_iter().for_each(|part| all.merge(part));
        all
    }
}

/// One record for simulations that run side by side. Most of them rest on the same workloads.
#[derive(Default)]
pub struct SharedAssumptions(Mutex<Assumptions>);

impl SharedAssumptions {
    pub fn add(&self, more: &Assumptions) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).merge(more);
    }

    pub fn into_inner(self) -> Assumptions {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}
