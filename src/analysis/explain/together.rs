//! The Pending pods placed one after another, since each may fit only while the others stay out.

use std::sync::Arc;

use itertools::Itertools;

use super::{PodFinding, Verdict};
use crate::{
    cluster::Cluster,
    controllers::{NodesNeeded, nodes_needed},
    model::*,
    scheduler,
};

pub struct Together {
    pub placed: usize,
    pub pending: usize,
    /// Pods that fit alone, but not once the others are placed.
    pub crowded_out: Vec<Arc<Pod>>,
    /// What it takes to run the pods that are left, the blocked ones included.
    pub needed: NodesNeeded,
    /// How many of the Pending pods those nodes would place.
    pub helped: usize,
    /// How many of them the user counts on an autoscaler for.
    pub awaiting_nodes: usize,
}

/// The verdicts of pods that would get a node if they were alone.
const HOPEFUL: &[Verdict] = &[Verdict::Fits, Verdict::Preempts];

pub(super) fn place(cluster: &Cluster, findings: &[PodFinding]) -> Together {
    let with =
        |verdicts: &'static [Verdict]| findings.iter().filter(move |found| verdicts.contains(&found.verdict));
    let waiting =
        with(HOPEFUL).chain(with(&[Verdict::Blocked, Verdict::Gated, Verdict::NoScheduler])).count();
    // A blocked pod's turn may come once others are placed, if it waits for their company or for a spread to even out.
    let may_follow = |found: &&PodFinding| {
        let mut groups = found.fit.iter().flat_map(|fit| &fit.groups);
        groups.any(|group| group.reasons.iter().all(scheduler::Reason::yields_to_more_pods))
    };
    let queue = with(HOPEFUL).chain(with(&[Verdict::Blocked]).filter(may_follow));
    let queue = queue.map(|found| found.pod.clone()).collect_vec();

    let mut what_if = cluster.clone();
    let tried = queue.len();
    let placed = tried - scheduler::place_all(&mut what_if, queue).len();
    let is_unbound = |pod: &Pod| {
        what_if.pods.get(&pod.metadata.namespace, &pod.metadata.name).is_some_and(|pod| !pod.is_bound())
    };
    let crowded_out = with(HOPEFUL).map(|found| found.pod.clone()).filter(|pod| is_unbound(pod)).collect();
    let left = with(&[Verdict::Fits, Verdict::Preempts, Verdict::Blocked]).filter(|found| {
        found.fit.is_some() && scheduler::volumes_known(cluster, &found.pod) && is_unbound(&found.pod)
    });
    let left = left.map(|found| found.pod.clone()).collect_vec();
    let needed = nodes_needed(&what_if, &left);
    let helped = left.len() - needed.unhelped.len();
    Together { placed, pending: waiting - placed, crowded_out, needed, helped, awaiting_nodes: 0 }
}
