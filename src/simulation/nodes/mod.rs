//! Nodes that the cluster does not have yet, added as an autoscaler adds them: one at a time, for Pending pods.

mod template;
#[cfg(test)]
mod tests;

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
pub use template::NodeTemplate;

use super::{Simulation, placing::Unschedulable};
use crate::{
    cluster::{Cluster, Counting, NodeId, NodeSet, pod_total},
    model::{CPU, HOSTNAME, MEMORY, Pod, ZONE},
    scheduler::{Filtered, Shape},
};

/// Kubernetes supports no more nodes in one cluster.
const MAX_NEW_NODES: usize = 5_000;
/// Pods spread over nodes that are there from the start, so each replay may find that it needs a few more.
const MAX_REPLAYS: usize = 32;

/// By the existing node that they are like.
pub type AddedNodes = BTreeMap<NodeId, usize>;

/// The kinds of node that can be added, the preferred first.
#[derive(Clone)]
pub struct NodeSupply {
    templates: Arc<[NodeTemplate]>,
    limit: usize,
}

impl NodeSupply {
    /// More nodes like those that exist.
    pub fn copies(cluster: &Cluster) -> Self {
        Self::of(template::node_shapes(cluster).into_iter().map(|like| NodeTemplate::of(cluster, like)))
    }

    pub fn of(templates: impl IntoIterator<Item = NodeTemplate>) -> Self {
        Self { templates: templates.into_iter().collect(), limit: MAX_NEW_NODES }
    }

    /// No node comes up in a zone all of whose nodes are lost.
    pub fn despite_losing(&self, cluster: &Cluster, lost: &NodeSet) -> Self {
        let zones = cluster.node_index.topology(ZONE);
        let alive =
            cluster.all_nodes().clone().minus(lost).iter().filter_map(|node| zones.domain(node)).counts();
        let is_up = |template: &&NodeTemplate| {
            zones.domain(template.like).is_none_or(|zone| alive.contains_key(&zone))
        };
        Self { templates: self.templates.iter().filter(is_up).cloned().collect(), limit: self.limit }
    }

    /// For each shape of pod that a new node could help, the templates worth trying.
    fn offers(&self, cluster: &Cluster, pods: &[Arc<Pod>]) -> FxHashMap<Shape, Vec<&NodeTemplate>> {
        let mut probed = cluster.clone();
        let probes = self.templates.iter().map(|template| (template, template.add_to(&mut probed, 1)[0]));
        let probes = probes.collect_vec();
        let distinct = pods.iter().unique_by(|pod| Shape::of(pod)).collect_vec();
        let offers = distinct.par_iter().filter_map(|pod| {
            // These rules bar a node now and allow it later, as pods are placed.
            let mut relaxed = Pod::clone(pod);
            let spec = relaxed.spec_mut();
            spec.topology_spread_constraints.clear();
            spec.affinity.iter_mut().for_each(|affinity| affinity.pod_affinity.required.clear());
            let feasible = Filtered::run(&probed, &relaxed).feasible;

            // Fresh nodes in the same domains fare alike under those rules, so one of them is enough to try.
            let spreads =
                pod.spec.topology_spread_constraints.iter().map(|spread| spread.topology_key.as_str());
            let terms = pod.spec.affinity().pod_terms().map(|(_, term)| term.topology_key.as_str());
            let keys = spreads.chain(terms).chain([ZONE]).filter(|key| *key != HOSTNAME).unique();
            let topologies = keys.map(|key| probed.node_index.topology(key)).collect_vec();
            let templates = (probes.iter().filter(|(_, probe)| feasible.contains(*probe)))
                .unique_by(|(_, probe)| {
                    topologies.iter().map(|topology| topology.domain(*probe)).collect_vec()
                })
                .map(|(template, _)| *template);
            (!feasible.is_empty()).then(|| (Shape::of(pod), templates.collect()))
        });
        offers.collect()
    }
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
        let offers = supply.offers(&self.cluster, &pods);
        pods.sort_by_cached_key(|pod| {
            let requests = pod_total(pod, Counting::Requests);
            Reverse((pod.spec.priority(), requests.units(CPU), requests.units(MEMORY)))
        });
        let was_first_fit = std::mem::replace(&mut self.policy.first_fit, true);
        let (mut refused, mut moved) = (Unschedulable::default(), false);
        for pod in pods {
            let shape = Shape::of(&pod);
            let Some(templates) = offers.get(&shape).filter(|_| !refused.contains(&shape)) else { continue };
            let has_room = self.added_nodes.values().sum::<usize>() < supply.limit;
            if self.bind(&pod, &mut Unschedulable::default())
                || (has_room && templates.iter().any(|template| self.bind_to_new(&pod, template)))
            {
                moved = true;
            } else {
                refused.insert(shape);
            }
        }
        self.policy.first_fit = was_first_fit;
        moved
    }

    fn bind_to_new(&mut self, pod: &Pod, template: &NodeTemplate) -> bool {
        let without = self.cluster.clone();
        template.add_to(&mut self.cluster, 1);
        let helps = self.bind(pod, &mut Unschedulable::default());
        if helps {
            *self.added_nodes.entry(template.like).or_default() += 1;
        } else {
            self.cluster = without;
        }
        helps
    }
}

/// An answer on a cluster that has more nodes.
pub struct Grown<T> {
    pub answer: T,
    /// The cluster that was asked, with the nodes.
    pub cluster: Cluster,
    pub nodes: Vec<(NodeId, usize)>,
    /// A limit stopped the growth: more nodes may be needed.
    pub is_cut_short: bool,
}

/// Asks with a supply, then again with the nodes that this added there from the start, until it adds none.
/// So the answer is the one that `--add-node` gives with those nodes. None if no node helps.
pub fn with_enough_nodes<T>(
    cluster: &Cluster,
    supply: &NodeSupply,
    ask: impl Fn(&Cluster, &NodeSupply) -> (T, AddedNodes),
) -> Option<Grown<T>> {
    let (mut larger, mut nodes, mut replays) = (cluster.clone(), AddedNodes::new(), 0);
    loop {
        let limit = if replays < MAX_REPLAYS { supply.limit - nodes.values().sum::<usize>() } else { 0 };
        let (answer, added) = ask(&larger, &NodeSupply { limit, ..supply.clone() });
        if added.is_empty() {
            let nodes = Vec::from_iter(nodes);
            return (replays > 0).then(|| Grown { answer, cluster: larger, nodes, is_cut_short: limit == 0 });
        }
        let mut room = limit;
        for (like, count) in added {
            let count = count.min(room);
            *nodes.entry(like).or_default() += count;
            room -= count;
        }
        larger = cluster.clone();
        for (like, count) in &nodes {
            let template = supply.templates.iter().find(|template| template.like == *like)?;
            larger.pretended = NodeSet::from_iter(template.add_to(&mut larger, *count)).or(&larger.pretended);
        }
        replays += 1;
    }
}
