//! The Pending pods placed one after another, since each may fit only while the others stay out.

use std::sync::Arc;

use itertools::Itertools;

use super::{PodFinding, Verdict};
use crate::{
    cluster::{Cluster, NodeGrowth},
    model::Pod,
    scheduler::{self, Reason},
    simulation::{AddedNodes, NodeSupply, Policy, Simulation, with_enough_nodes},
};

pub struct Together {
    pub placed: usize,
    pub pending: usize,
    /// Pods that fit alone, but not once the others are placed.
    pub crowded_out: Vec<Arc<Pod>>,
    /// What it takes to run the pods that are left, the blocked ones included.
    pub nodes_needed: AddedNodes,
    /// A limit stopped the count of those nodes.
    pub may_need_more: bool,
    /// How many of the Pending pods those nodes would place, and how many no node would.
    pub helped: usize,
    pub unhelped: usize,
    /// How many of them the user counts on an autoscaler for.
    pub awaiting_nodes: usize,
    /// The cluster with those nodes, before and after the pods are placed.
    pub(super) grown: Option<(Cluster, Cluster)>,
}

impl Together {
    /// Whether the pod has a node once the needed nodes are added.
    pub fn is_helped(&self, pod: &Pod) -> bool {
        self.grown.as_ref().is_some_and(|(_, after)| has_node(after, pod))
    }
}

fn has_node(cluster: &Cluster, pod: &Pod) -> bool {
    cluster.pods.get(&pod.metadata.namespace, &pod.metadata.name).is_some_and(|pod| pod.is_bound())
}

/// The pods that the victims' owners would create come too late to compete.
fn schedule<'a>(
    cluster: &Cluster,
    supply: Option<&NodeSupply>,
    pods: impl Iterator<Item = &'a PodFinding>,
) -> Simulation {
    let mut simulation = Simulation::with(cluster, Policy::default(), supply);
    simulation.enqueue(pods.map(|found| &found.pod));
    while simulation.schedule() || simulation.add_nodes() {}
    simulation
}

pub(super) fn place(cluster: &Cluster, findings: &[PodFinding]) -> Together {
    let autoscaled = cluster.node_growth == NodeGrowth::Assumed;
    let is_hopeful = |found: &&PodFinding| matches!(found.verdict, Verdict::Fits | Verdict::Preempts);
    let is_blocked = |found: &&PodFinding| found.verdict == Verdict::Blocked;
    let is_held = |found: &&PodFinding| matches!(found.verdict, Verdict::Gated | Verdict::NoScheduler);
    // A blocked pod's turn may come once others are placed, if it waits for their company or for a spread to even out.
    let may_follow = |found: &&PodFinding| {
        let mut groups = found.fit.iter().flat_map(|fit| &fit.groups);
        is_blocked(found) && groups.any(|group| group.reasons.iter().all(Reason::yields_to_more_pods))
    };
    let queue = findings.iter().filter(|found| is_hopeful(found) || may_follow(found));
    let after = schedule(cluster, None, queue.clone()).cluster;
    let placed = queue.filter(|found| has_node(&after, &found.pod)).count();

    let judged = findings.iter().filter(|found| {
        (is_hopeful(found) || is_blocked(found))
            && found.fit.is_some()
            && !(autoscaled && found.gets_no_node())
            && scheduler::volumes_known(cluster, &found.pod)
    });
    let left = judged.clone().filter(|found| !has_node(&after, &found.pod)).collect_vec();
    let grown = (!left.is_empty()).then(|| {
        let supply = NodeSupply::for_estimate(cluster);
        with_enough_nodes(cluster, &supply, |larger, supply| {
            let simulation = schedule(larger, Some(supply), judged.clone());
            (simulation.cluster, simulation.added_nodes)
        })
    });
    let grown = grown.flatten();
    let helped =
        left.iter().filter(|found| grown.as_ref().is_some_and(|grown| has_node(&grown.answer, &found.pod)));
    let helped = helped.count();
    let crowded_out =
        findings.iter().filter(is_hopeful).map(|found| &found.pod).filter(|pod| !has_node(&after, pod));
    Together {
        placed,
        pending: findings
            .iter()
            .filter(|found| is_hopeful(found) || is_blocked(found) || is_held(found))
            .count()
            - placed,
        crowded_out: crowded_out.cloned().collect(),
        nodes_needed: grown.as_ref().map(|grown| grown.nodes.clone()).unwrap_or_default(),
        may_need_more: grown.as_ref().is_some_and(|grown| grown.is_cut_short),
        helped,
        unhelped: left.len() - helped
            + findings.iter().filter(|found| autoscaled && is_blocked(found) && found.gets_no_node()).count(),
        awaiting_nodes: 0,
        grown: grown.map(|grown| (grown.cluster, grown.answer)),
    }
}
