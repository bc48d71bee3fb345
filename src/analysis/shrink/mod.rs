//! Which nodes could go, and what keeps the others?

mod candidates;
mod causes;
mod question;
mod together;
mod volumes;

use std::sync::Arc;

pub use causes::{RemovalCause, causes};
use itertools::Itertools;
pub use question::ShrinkQuestion;
use rustc_hash::FxHashMap;
pub use together::Together;
use volumes::PinnedVolumes;

use super::drain::{self, DrainFlags, DrainStep, Outage, Plan, PodOutcome};
use crate::{
    admission::{EvictionBlock, Evictions},
    cluster::{Cluster, NodeId, NodeSet},
    model::{Kind, PersistentVolume},
    parallel,
    simulation::{
        Assumptions, Autoscalers, Removal, RemovalBlocker, SharedAssumptions, Stage, UnknownInput,
        movable_pods,
    },
    sorting::{OrderSlice, Ordered},
};

pub struct NodeFinding {
    pub node: NodeId,
    pub removal: Removal,
    /// What would be lost with a node that nothing keeps. An autoscaler does not look for these.
    pub losses: Vec<RemovalBlocker>,
}

pub struct Shrinking {
    pub nodes: Vec<NodeFinding>,
    /// What the findings of `nodes` rest on.
    pub assumptions: Assumptions,
    pub together: Together,
}

/// Each node alone, in the order given: by its autoscaler's rules or, where there is none, by a drain.
pub fn judge(cluster: &Cluster, nodes: &[NodeId]) -> (Vec<NodeFinding>, Assumptions) {
    let volumes = PinnedVolumes::of(cluster);
    let assumed = SharedAssumptions::default();
    let mut findings = match Autoscalers::of(cluster) {
        Some(autoscalers) => by_autoscalers(cluster, &autoscalers, &volumes, nodes, &assumed),
        None => {
            let mut found = drain::survey(cluster, &removal_plan(nodes), None, |step| {
                assumed.add(&step.assumptions);
                drained(cluster, &volumes, step)
            });
            let places: FxHashMap<_, _> = nodes.iter().zip(0..).collect();
            found.order_by_key(|finding| places[&finding.node]);
            found
        }
    };
    let coverage = &cluster.coverage;
    let doubt = if !coverage.sees_placement() || !coverage.knows_all(Kind::PodDisruptionBudget) {
        Some(UnknownInput::UnseenPods)
    } else {
        (!coverage.knows_all(Kind::PersistentVolume)).then_some(UnknownInput::UnseenVolumes)
    };
    for NodeFinding { node, removal, .. } in &mut findings {
        if cluster.node(*node).is_serverless() {
            *removal = Removal { keeps: vec![RemovalBlocker::Serverless], ..Removal::default() };
        }
        removal.doubt = removal.doubt.take().or(doubt.clone());
    }
    (findings, assumed.into_inner())
}

fn by_autoscalers(
    cluster: &Cluster,
    autoscalers: &Autoscalers,
    volumes: &PinnedVolumes,
    nodes: &[NodeId],
    assumed: &SharedAssumptions,
) -> Vec<NodeFinding> {
    let judge = |&node: &NodeId| {
        let (mut removal, mut losses) = (autoscalers.removal(cluster, node), Vec::new());
        // An autoscaler does not foresee a denied eviction, but it cannot empty the node.
        for pod in movable_pods(cluster, node) {
            let refusal = Evictions::default().admit_in_drain(cluster, pod, false).err().map(|block| *block);
            let denial = refusal.filter(|block| match block {
                // An autoscaler retries any error.
                EvictionBlock::Operator(why) => !why.is_passing(),
                _ => block.denied_by().is_some() || matches!(block, EvictionBlock::DeadWebhook(_)),
            });
            removal.keeps.extend(denial.map(|block| RemovalBlocker::Eviction(pod.clone(), block)));
        }
        if removal.keeps.is_empty() {
            // The autoscaler can add another node in the zone of a disk.
            losses.extend(
                volumes_only_on(volumes, node)
                    .filter(|own| own.is_node_local())
                    .map(RemovalBlocker::LastToReach),
            );
            if cluster.pods_on(node).any(|pod| pod.owner_behaviour().runs_to_completion()) {
                losses
                    .extend(drain::play(cluster, &removal_plan(&[node]), None).iter().flat_map(failing_jobs));
            }
        }
        // The autoscaler evicts these pods, and their controllers replace them.
        let mut assumptions = Assumptions::default();
        for pod in movable_pods(cluster, node) {
            for stage in [Stage::Eviction, Stage::Replacement, Stage::Admission, Stage::Scheduling] {
                assumptions.record(stage, pod);
            }
        }
        assumed.add(&assumptions);
        NodeFinding { node, removal, losses }
    };
    parallel::map(nodes, judge)
}

fn volumes_only_on(volumes: &PinnedVolumes, node: NodeId) -> impl Iterator<Item = Arc<PersistentVolume>> {
    let only = volumes.only_on(&NodeSet::from_iter([node])).map(|(_, volume)| volume.clone()).collect_vec();
    only.into_iter().ordered_by(|a, b| a.metadata.name.cmp(&b.metadata.name))
}

fn failing_jobs(step: &DrainStep) -> impl Iterator<Item = RemovalBlocker> {
    step.outages.iter().filter_map(|outage| match outage {
        Outage::JobFails(job) => Some(RemovalBlocker::JobFails(job.clone())),
        Outage::NoneReady(..) => None,
    })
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

fn drained(cluster: &Cluster, volumes: &PinnedVolumes, step: DrainStep) -> NodeFinding {
    let node = step.nodes[0];
    let strands = step.results().any(|result| result.outcome.stuck().is_some());
    let keeps = step.results().filter_map(|result| match &result.outcome {
        PodOutcome::Pending(stuck) => Some(RemovalBlocker::Stranded(stuck.clone())),
        PodOutcome::Lost => Some(RemovalBlocker::Unreplicated(result.pod.clone())),
        // A budget that only waits for a stranded replacement is doing its job.
        PodOutcome::Blocked(EvictionBlock::Budget { .. })
            if strands && Evictions::default().admit(cluster, &result.pod).is_ok() =>
        {
            None
        }
        PodOutcome::Blocked(block) => Some(RemovalBlocker::Eviction(result.pod.clone(), block.clone())),
        _ => None,
    });
    let own = cluster.node(node);
    // A volume without a claim keeps no node, but its data was retained for a reason.
    let (bound, released): (Vec<_>, Vec<_>) =
        volumes_only_on(volumes, node).partition(|volume| volume.is_bound());
    let keeps = (own.is_control_plane().then_some(RemovalBlocker::ControlPlane).into_iter())
        .chain(bound.into_iter().map(RemovalBlocker::LastToReach))
        .chain(failing_jobs(&step))
        .chain(keeps)
        .collect_vec();
    let retained = released.into_iter().filter(|volume| keeps.is_empty() && volume.is_node_local());
    NodeFinding {
        node,
        losses: retained.map(RemovalBlocker::LastToReach).collect(),
        removal: Removal { pool: own.pool().cloned(), keeps, ..Removal::default() },
    }
}
