//! Where the pods of workloads without a budget may be, as planned waves go by.
//!
//! The futures that are played are only a sample. So a pod is taken to land on any node that took any pod of its wave in
//! any of them, which errs towards naming an outage.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::exposure::{Exposed, nodes_of};
use crate::{
    analysis::drain::{DrainStep, PodOutcome},
    cluster::{Cluster, NodeId, NodeSet},
    model::{HOSTNAME, Pod, Ref},
};

pub(super) struct Landings(FxHashMap<Ref, Whereabouts>);

struct Whereabouts {
    /// The node of each pod that has not moved yet.
    unmoved: Vec<NodeId>,
    /// The nodes that each of the others may be on.
    moved: Vec<NodeSet>,
    /// Whether a pod that has moved may share a node with another of them.
    may_share_node: bool,
}

/// Each pod that the step moves, with its new node.
fn moves(step: &DrainStep) -> impl Iterator<Item = (&Pod, NodeId)> {
    step.results().filter_map(|result| match &result.outcome {
        PodOutcome::Moves(new) | PodOutcome::Waits(new, _) => {
            Some((&**new, step.after.node_index.id(&new.node)?))
        }
        _ => None,
    })
}

fn keeps_to_itself(pod: &Pod) -> bool {
    let required = &pod.spec.affinity().pod_anti_affinity.required;
    required.iter().any(|term| {
        term.topology_key == HOSTNAME
            && term.label_selector.as_ref().is_some_and(|own| own.matches(&pod.metadata.labels))
    })
}

impl Landings {
    pub fn new(exposed: Vec<Exposed>) -> Self {
        let all = exposed.into_iter().map(|Exposed { workload, nodes }| {
            (workload, Whereabouts { unmoved: nodes, moved: Vec::new(), may_share_node: false })
        });
        Self(all.collect())
    }

    /// How many pods on each node are of a workload that a good order keeps up.
    pub fn unmoved_by_node(&self) -> std::collections::HashMap<NodeId, usize> {
        let savable = self.0.values().filter(|own| own.unmoved.len() + own.moved.len() > 1);
        savable.flat_map(|own| own.unmoved.iter().copied()).counts()
    }

    /// Leaves out each node that, with those before it, has all the pods of a workload.
    pub fn keep_apart(&self, cluster: &Cluster, nodes: &[NodeId]) -> Vec<NodeId> {
        let places = self.0.keys().map(|workload| nodes_of(cluster, workload));
        let spread = places.filter(|own| !own.iter().all_equal()).collect_vec();
        let by_node = spread.iter().flat_map(|own| own.iter().map(move |node| (*node, own))).into_group_map();
        let mut kept = NodeSet::default();
        let keeps = |node: &NodeId| {
            let completes =
                |all: &&Vec<NodeId>| all.iter().all(|other| other == node || kept.contains(*other));
            let is_kept = !by_node.get(node).into_iter().flatten().any(completes);
            if is_kept {
                kept.insert(*node);
            }
            is_kept
        };
        nodes.iter().copied().filter(keeps).collect()
    }

    /// Whether the step brings all the pods of a workload onto one node that is still to be drained.
    pub fn gathers(&self, before: &Cluster, step: &DrainStep, to_come: &NodeSet) -> bool {
        let owners = moves(step)
            .filter(|(_, node)| to_come.contains(*node))
            .filter_map(|(pod, _)| before.top_owner(&pod.metadata));
        owners.unique().filter(|workload| self.0.contains_key(workload)).any(|workload| {
            nodes_of(&step.after, &workload).iter().all_equal()
                && !nodes_of(before, &workload).iter().all_equal()
        })
    }

    /// Takes in one wave as each future has played it, and returns the workloads all of whose pods it may have held.
    pub fn advance(&mut self, cluster: &Cluster, steps: &[DrainStep]) -> Vec<Ref> {
        let wave: NodeSet = steps[0].nodes.iter().copied().collect();
        let (mut receivers, mut is_crowded) = (NodeSet::default(), false);
        let (mut pools, mut apart) = (FxHashMap::<Ref, FxHashSet<_>>::default(), FxHashSet::default());
        let is_sample = steps.len() > 1;
        for step in steps.iter().filter(|_| is_sample) {
            for (pod, node) in moves(step) {
                receivers.insert(node);
                let Some(workload) = cluster.top_owner(&pod.metadata).filter(|own| self.0.contains_key(own))
                else {
                    continue;
                };
                let unmoved = &self.0[&workload].unmoved;
                let siblings =
                    nodes_of(&step.after, &workload).into_iter().filter(|own| *own == node).count();
                is_crowded |= siblings > 1 && unmoved.contains(&node);
                self.0.entry(workload.clone()).and_modify(|own| own.may_share_node |= siblings > 1);
                apart.extend(keeps_to_itself(pod).then(|| workload.clone()));
                pools.entry(workload).or_default().insert(step.after.node(node).pool().cloned());
            }
        }
        let receivers = receivers.and(cluster.all_nodes());
        let mut at_risk = Vec::new();
        for (workload, own) in &mut self.0 {
            let is_here = |node: &NodeId| wave.contains(*node);
            let nodes =
                if own.may_share_node { 1 } else { own.unmoved.iter().unique().count() + own.moved.len() };
            if is_sample
                && own.unmoved.iter().all(is_here)
                && own.moved.iter().all(|may| may.overlaps(&wave))
                && nodes <= wave.len()
            {
                at_risk.push(workload.clone());
            }
            let leaving = own.unmoved.extract_if(.., |node| is_here(node)).count();
            if leaving == 0 && !own.moved.iter().any(|may| may.overlaps(&wave)) {
                continue;
            }
            // Once the scheduler has put any two replicas together, room is short enough for it to do so with others.
            own.may_share_node |= is_crowded && !apart.contains(workload);
            let mut may_land = receivers.filter(|node| {
                pools.get(workload).is_none_or(|pools| pools.contains(&cluster.node(node).pool().cloned()))
            });
            if !own.may_share_node {
                own.unmoved.iter().for_each(|node| may_land.remove(*node));
            }
            for may in own.moved.iter_mut().filter(|may| may.overlaps(&wave)) {
                *may = std::mem::take(may).minus(&wave).or(&may_land);
            }
            own.moved.extend(std::iter::repeat_n(may_land, leaving));
        }
        at_risk
    }
}
