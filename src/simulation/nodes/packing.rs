//! Packs Pending pods onto new nodes.

use std::{cell::LazyCell, cmp::Reverse, sync::Arc};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{NodeSupply, NodeTemplate};
use crate::{
    cluster::{Counting, NodeId, pod_total},
    model::{CPU, MEMORY, Pod},
    scheduler::Shape,
    simulation::{ScaleUpVerdict, Simulation, autoscalers::PlannedNode, placing::Unschedulable},
    sorting::OrderSlice,
};

/// A new node is chosen to suit this many kinds of waiting pod besides its first.
const MAX_COMPANIONS: usize = 16;

/// A node that was added for a pod.
struct Launched {
    node: NodeId,
    template: NodeTemplate,
    /// What Karpenter could have launched instead.
    planned: Option<PlannedNode>,
}

impl Simulation {
    /// Packs the Pending pods, the largest first, onto as few new nodes as it can.
    pub fn add_nodes(&mut self) -> bool {
        let Some(supply) = self.supply.clone().filter(|_| !self.wants_too_many()) else { return false };
        let own = self.queue.iter().unique().filter(|name| !self.bystanders.contains(name));
        let mut pods =
            own.filter_map(|name| self.pod(name)).filter(|pod| !pod.is_bound()).cloned().collect_vec();
        if pods.is_empty() {
            return false;
        }
        pods.order_by_cached_key(|pod| {
            let requests = pod_total(pod, Counting::Requests);
            Reverse((pod.spec.priority(), requests.units(CPU), requests.units(MEMORY)))
        });
        let start = self.clone();
        let (moved, launched) = self.pack_onto_large_nodes(&supply, &pods);
        if launched.values().all(|one| one.planned.is_none()) {
            return moved;
        }
        // Karpenter fills the largest node that it may launch, and then buys the cheapest that holds those pods.
        let packed = std::mem::replace(self, start);
        let node_of = |pod: &Pod| packed.cluster.node_index.id(&packed.pod(&pod.metadata.reference())?.node);
        let by_node = pods.iter().into_group_map_by(|pod| node_of(pod));
        self.pack(&pods, |simulation, at| {
            let Some(Launched { node, template, planned }) = launched.get(&at) else { return false };
            let joined = by_node.get(&Some(*node)).into_iter().flatten().map(|pod| &***pod);
            let joined = joined.filter(|pod| !pod.is_same(&pods[at]));
            let trimmed =
                planned.as_ref().and_then(|plan| plan.trimmed(&simulation.cluster, template.node(), joined));
            trimmed
                .iter()
                .chain([template])
                .any(|template| simulation.bind_to_new(&pods[at], template).is_some())
        })
    }

    /// Also gives the nodes that it added, by the index of the pod that each came for.
    fn pack_onto_large_nodes(
        &mut self,
        supply: &NodeSupply,
        pods: &[Arc<Pod>],
    ) -> (bool, FxHashMap<usize, Launched>) {
        let (start, mut launched) = (self.cluster.clone(), FxHashMap::default());
        let copies = LazyCell::new(|| supply.offers(&start));
        let last_of_shape =
            LazyCell::new(|| (0..pods.len()).rev().unique_by(|at| Shape::of(&pods[*at])).collect_vec());
        let moved = self.pack(pods, |simulation, at| {
            let (cluster, pod) = (&simulation.cluster, &pods[at]);
            if simulation.added_nodes.values().sum::<usize>() >= supply.limit.min(cluster.limits.new_nodes) {
                return false;
            }
            let (templates, planned) = match supply
                .autoscalers
                .as_ref()
                .map(|all| (all, all.scale_up(cluster, pod)))
            {
                None => (copies(pod), None),
                Some((all, answer)) if answer.verdict() == ScaleUpVerdict::Unknown => (
                    copies(pod).into_iter().filter(|copy| all.may_copy(cluster, copy, &answer)).collect(),
                    None,
                ),
                Some((_, answer)) => {
                    let later = last_of_shape.iter().rev().filter(|other| **other > at).take(MAX_COMPANIONS);
                    let others = later.map(|other| &*pods[*other]);
                    let large =
                        answer.planned.as_ref().and_then(|planned| planned.roomiest(cluster, pod, others));
                    (large.into_iter().chain(answer.node).collect(), answer.planned)
                }
            };
            let added = templates
                .into_iter()
                .find_map(|template| Some((simulation.bind_to_new(pod, &template)?, template)));
            added.map(|(node, template)| launched.insert(at, Launched { node, template, planned })).is_some()
        });
        (moved, launched)
    }

    /// Gives each pod the first node that fits, or else calls `add_node` with its index.
    fn pack(&mut self, pods: &[Arc<Pod>], mut add_node: impl FnMut(&mut Self, usize) -> bool) -> bool {
        let was_first_fit = std::mem::replace(&mut self.policy.first_fit, true);
        let (mut refused, mut moved) = (Unschedulable::default(), false);
        for (at, pod) in pods.iter().enumerate() {
            let shape = Shape::of(pod);
            if refused.contains(&shape) {
                continue;
            }
            if self.bind(pod, &mut Unschedulable::default()) || add_node(self, at) {
                moved = true;
            } else {
                refused.insert(shape);
            }
        }
        self.policy.first_fit = was_first_fit;
        moved
    }

    fn bind_to_new(&mut self, pod: &Pod, template: &NodeTemplate) -> Option<NodeId> {
        let without = self.cluster.clone();
        let node = template.add_to(&mut self.cluster, 1)[0];
        if !self.bind(pod, &mut Unschedulable::default()) {
            self.cluster = without;
            return None;
        }
        *self.added_nodes.entry(template.clone()).or_default() += 1;
        self.assumptions.await_nodes(&self.added_nodes);
        Some(node)
    }
}
