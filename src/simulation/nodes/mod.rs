//! Nodes that the cluster does not have yet, added as an autoscaler adds them: one at a time, for Pending pods.

mod packing;
mod template;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
pub use template::NodeTemplate;
pub(super) use template::next_daemon_pod;

use super::Autoscalers;
use crate::{
    cluster::{Cluster, NodeSet},
    model::{HOSTNAME, Pod, ZONE},
    scheduler::Filtered,
};

/// Kubernetes supports no more nodes in one cluster.
const MAX_NEW_NODES: usize = 5_000;
/// Pods spread over nodes that are there from the start, so each replay may find that it needs a few more.
const MAX_REPLAYS: usize = 32;

/// From this many copies on, a count that fell short gets a margin for what the scheduler leaves unused.
/// That takes the place of replay after replay.
const MANY_NEW_NODES: usize = 50;
const MARGIN_PERCENT: usize = 5;

pub type AddedNodes = BTreeMap<NodeTemplate, usize>;

/// The kinds of node that can be added, the preferred first.
#[derive(Clone)]
pub struct NodeSupply {
    templates: Arc<[NodeTemplate]>,
    /// With these, a template serves only where their answer is in doubt.
    autoscalers: Option<Arc<Autoscalers>>,
    limit: usize,
}

impl NodeSupply {
    /// More nodes like those that exist.
    pub fn copies(cluster: &Cluster) -> Self {
        Self::of(template::node_shapes(cluster).into_iter().map(|like| NodeTemplate::of(cluster, like)))
    }

    /// The nodes that the cluster's autoscalers would add or, where that cannot be known, copies.
    pub fn autoscaled(cluster: &Cluster) -> Self {
        Self { autoscalers: Autoscalers::of(cluster).map(Arc::new), ..Self::copies(cluster) }
    }

    /// Only the nodes that the autoscalers are sure to add.
    pub fn certain(cluster: &Cluster) -> Self {
        Self { autoscalers: Autoscalers::of(cluster).map(Arc::new), ..Self::of([]) }
    }

    pub fn of(templates: impl IntoIterator<Item = NodeTemplate>) -> Self {
        Self { templates: templates.into_iter().collect(), autoscalers: None, limit: MAX_NEW_NODES }
    }

    /// No node comes up in a zone all of whose nodes are lost.
    pub fn without_lost_zones(&self, cluster: &Cluster, lost: &NodeSet) -> Self {
        let down = cluster.zones_within(lost);
        Self {
            templates: self.templates.iter().filter(|template| !template.is_in(&down)).cloned().collect(),
            autoscalers: self.autoscalers.as_ref().map(|all| Arc::new(all.without_zones(&down))),
            limit: self.limit,
        }
    }

    /// Tells for a pod the templates worth trying.
    fn offers<'a>(&'a self, cluster: &Cluster) -> impl Fn(&Pod) -> Vec<NodeTemplate> + use<'a> {
        let mut probed = cluster.clone();
        let probes = self.templates.iter().map(|template| (template, template.add_to(&mut probed, 1)[0]));
        let probes = probes.collect_vec();
        move |pod| {
            // These rules bar a node now and allow it later, as pods are placed.
            let mut relaxed = pod.clone();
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
            (probes.iter().filter(|(_, probe)| feasible.contains(*probe)))
                .unique_by(|(_, probe)| {
                    topologies.iter().map(|topology| topology.domain(*probe)).collect_vec()
                })
                .map(|(template, _)| (*template).clone())
                .collect()
        }
    }
}

/// An answer on a cluster that has more nodes.
pub struct Grown<T> {
    pub answer: T,
    /// The cluster that was asked, with the nodes.
    pub cluster: Cluster,
    pub nodes: AddedNodes,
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
    with_enough_nodes_from(cluster, supply, AddedNodes::new(), ask)
}

/// `guess` stands in for the first answer's nodes, unless it is empty.
pub fn with_enough_nodes_from<T>(
    cluster: &Cluster,
    supply: &NodeSupply,
    mut guess: AddedNodes,
    ask: impl Fn(&Cluster, &NodeSupply) -> (T, AddedNodes),
) -> Option<Grown<T>> {
    let (mut larger, mut nodes, mut replays) = (cluster.clone(), AddedNodes::new(), 0);
    loop {
        let limit = if replays < MAX_REPLAYS { supply.limit - nodes.values().sum::<usize>() } else { 0 };
        let mut added = std::mem::take(&mut guess);
        if added.is_empty() {
            let answer;
            (answer, added) = ask(&larger, &NodeSupply { limit, ..supply.clone() });
            if added.is_empty() {
                return (replays > 0).then(|| Grown {
                    answer,
                    cluster: larger,
                    nodes,
                    is_cut_short: limit == 0,
                });
            }
        }
        let mut room = limit;
        for (template, count) in added {
            let so_far = count + nodes.get(&template).unwrap_or(&0);
            let margin = if supply.autoscalers.is_none() && replays > 0 && so_far >= MANY_NEW_NODES {
                so_far * MARGIN_PERCENT / 100
            } else {
                0
            };
            let count = (count + margin).min(room);
            *nodes.entry(template).or_default() += count;
            room -= count;
        }
        larger = cluster.clone();
        for (template, count) in &nodes {
            larger.pretended = NodeSet::from_iter(template.add_to(&mut larger, *count)).or(&larger.pretended);
        }
        replays += 1;
    }
}
