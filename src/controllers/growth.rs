//! How many more nodes would let pods run, found as an autoscaler finds it: by adding them one at a time.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{NodeTemplate, add_node_like, node_shapes};
use crate::{
    cluster::{Cluster, Counting, NodeId, pod_total},
    model::*,
    scheduler::{Filtered, Shape, bind},
};

pub struct NodesNeeded {
    /// An existing node, and how many more like it.
    pub nodes: Vec<(NodeId, usize)>,
    /// The pods that stay Pending however many nodes are added.
    pub unhelped: Vec<Arc<Pod>>,
    /// The what-if with the nodes added and the other pods bound.
    pub cluster: Cluster,
}

impl NodesNeeded {
    /// Whether the pod has a node once the nodes are added.
    pub fn places(&self, pod: &Pod) -> bool {
        self.cluster.pods.get(&pod.metadata.namespace, &pod.metadata.name).is_some_and(|pod| pod.is_bound())
    }
}

/// Packs unbound pods, the largest first, into the room that there is and then onto new nodes.
pub fn nodes_needed(cluster: &Cluster, pods: &[Arc<Pod>]) -> NodesNeeded {
    let prospects = prospects(cluster, pods);
    let (mut queue, mut unhelped) = (Vec::new(), Vec::new());
    for pod in pods {
        match prospects.get_key_value(&Shape::of(pod)) {
            Some((shape, models)) => queue.push((pod, shape, models)),
            None => unhelped.push(pod.clone()),
        }
    }
    queue.sort_by_cached_key(|(pod, ..)| {
        let requests = pod_total(pod, Counting::Requests);
        Reverse((pod.spec.priority(), requests.units(CPU), requests.units(MEMORY)))
    });

    let mut growing = Growing { cluster: cluster.clone(), pools: BTreeMap::new() };
    // A pod may be waiting for the company of one that comes after it.
    loop {
        let before = queue.len();
        let mut refused = FxHashSet::default();
        queue.retain(|(pod, shape, models)| {
            let stays = refused.contains(shape) || !growing.place(pod, models);
            if stays {
                refused.insert(*shape);
            }
            stays
        });
        if queue.len() == before {
            break;
        }
    }
    unhelped.extend(queue.into_iter().map(|(pod, ..)| pod.clone()));
    let nodes = growing.pools.into_iter().map(|(like, (_, added))| (like, added));
    NodesNeeded { nodes: nodes.filter(|(_, added)| *added > 0).collect(), unhelped, cluster: growing.cluster }
}

/// For each shape of pod that is not beyond hope, the nodes worth copying, best first.
fn prospects(cluster: &Cluster, pods: &[Arc<Pod>]) -> FxHashMap<Shape, Vec<NodeId>> {
    if pods.is_empty() {
        return FxHashMap::default();
    }
    let mut probed = cluster.clone();
    let probes = node_shapes(cluster).into_iter().map(|like| (like, add_node_like(&mut probed, like)));
    let probes = probes.collect_vec();
    let distinct = pods.iter().unique_by(|pod| Shape::of(pod)).collect_vec();
    let judged = distinct.par_iter().filter_map(|pod| {
        // These rules bar a node now and allow it later, as pods are placed.
        let mut relaxed = Pod::clone(pod);
        let spec = relaxed.spec_mut();
        spec.topology_spread_constraints.clear();
        spec.affinity.iter_mut().for_each(|affinity| affinity.pod_affinity.required.clear());
        let feasible = Filtered::run(&probed, &relaxed).feasible;

        // Fresh nodes in the same domains fare alike under those rules, so one of them is enough to try.
        let spreads = pod.spec.topology_spread_constraints.iter().map(|spread| spread.topology_key.as_str());
        let terms = pod.spec.affinity().pod_terms().map(|(_, term)| term.topology_key.as_str());
        let keys = spreads.chain(terms).chain([ZONE]).filter(|key| *key != HOSTNAME).unique();
        let topologies = keys.map(|key| probed.node_index.topology(key)).collect_vec();
        let models = (probes.iter().filter(|(_, probe)| feasible.contains(*probe)))
            .unique_by(|(_, probe)| topologies.iter().map(|topology| topology.domain(*probe)).collect_vec())
            .map(|(like, _)| *like);
        (!feasible.is_empty()).then(|| (Shape::of(pod), models.collect()))
    });
    judged.collect()
}

struct Growing {
    cluster: Cluster,
    /// By the node that is copied, with the number of copies so far.
    pools: BTreeMap<NodeId, (NodeTemplate, usize)>,
}

impl Growing {
    fn place(&mut self, pod: &Pod, models: &[NodeId]) -> bool {
        if bind_first(&mut self.cluster, pod) {
            return true;
        }
        models.iter().any(|like| {
            let mut grown = self.cluster.clone();
            let (template, added) =
                self.pools.entry(*like).or_insert_with(|| (NodeTemplate::of(&grown, *like), 0));
            let mut used = template.clone();
            used.add_to(&mut grown);
            let helps = bind_first(&mut grown, pod);
            if helps {
                (self.cluster, *template) = (grown, used);
                *added += 1;
            }
            helps
        })
    }
}

/// First fit, which fills a node before the next. Scoring would spread pods and so waste room.
fn bind_first(cluster: &mut Cluster, pod: &Pod) -> bool {
    let node = Filtered::run(cluster, pod).feasible.first();
    node.map(|node| bind(cluster, pod, node)).is_some()
}
