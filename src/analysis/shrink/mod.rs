//! Which nodes could go, and what keeps the others?

mod causes;
mod together;

pub use causes::{Cause, causes};
use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
pub use together::Together;

use super::drain::{self, DrainFlags, Plan, PodOutcome, Step};
use crate::{
    admission::{EvictionBlock, Evictions},
    cluster::{Cluster, NodeId},
    model::Kind,
    simulation::{Autoscalers, Doubt, Keeps, Removal},
};

pub struct NodeFinding {
    pub node: NodeId,
    pub removal: Removal,
}

pub struct Shrinking {
    pub nodes: Vec<NodeFinding>,
    pub together: Together,
}

pub fn shrink(cluster: &Cluster, nodes: &[NodeId]) -> Shrinking {
    let nodes = judge(cluster, nodes);
    Shrinking { together: together::find(cluster, &nodes), nodes }
}

/// Each node alone, in the order given: by its autoscaler's rules or, where there is none, by a drain.
pub fn judge(cluster: &Cluster, nodes: &[NodeId]) -> Vec<NodeFinding> {
    let mut findings: Vec<_> = match Autoscalers::of(cluster) {
        Some(all) => {
            nodes.par_iter().map(|&node| NodeFinding { node, removal: all.removal(cluster, node) }).collect()
        }
        None => {
            let mut found = drain::survey(cluster, &removal_plan(nodes), None, |step| drained(cluster, step));
            let places: FxHashMap<_, _> = nodes.iter().zip(0..).collect();
            found.sort_by_key(|one| places[&one.node]);
            found
        }
    };
    if !cluster.coverage.sees_placement() || !cluster.coverage.knows_all(Kind::PodDisruptionBudget) {
        findings.iter_mut().for_each(|one| _ = one.removal.doubt.get_or_insert(Doubt::UnseenPods));
    }
    findings
}

/// A drain that kubectl would start whatever is on the nodes.
fn removal_plan(nodes: &[NodeId]) -> Plan {
    let flags = DrainFlags {
        ignore_daemonsets: true,
        delete_emptydir_data: true,
        force: true,
        ..DrainFlags::default()
    };
    Plan { nodes: nodes.to_vec(), flags, removes_nodes: true, ..Plan::default() }
}

fn drained(cluster: &Cluster, step: Step) -> NodeFinding {
    let node = step.nodes[0];
    let strands = step.results().any(|one| one.outcome.stuck().is_some());
    let keeps = step.results().filter_map(|one| match &one.outcome {
        PodOutcome::Pending(stuck) => Some(Keeps::Stranded(stuck.clone())),
        PodOutcome::Lost => Some(Keeps::Unreplicated(one.pod.clone())),
        // A budget that only waits for a stranded replacement is doing its job.
        PodOutcome::Blocked(EvictionBlock::Budget { .. })
            if strands && Evictions::default().admit(cluster, &one.pod).is_ok() =>
        {
            None
        }
        PodOutcome::Blocked(block) => Some(Keeps::Eviction(one.pod.clone(), block.clone())),
        _ => None,
    });
    let own = cluster.node(node);
    let keeps = own.is_control_plane().then_some(Keeps::ControlPlane).into_iter().chain(keeps).collect_vec();
    NodeFinding { node, removal: Removal { pool: own.pool().cloned(), keeps, ..Removal::default() } }
}
