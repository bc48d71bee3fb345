//! A set of nodes that can all go. Each may be removable only while the others stay.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{NodeFinding, PinnedVolumes, removal_plan};
use crate::{
    analysis::drain::{self, DrainResult, DrainStep, Outage, Plan, Verdict},
    cluster::{Cluster, NodeId, NodeSet, pod_request},
    model::{CPU, MEMORY, PODS, Text, ZONE},
    simulation::{MOVE_COST, RemovalVerdict, movable_pods},
    sorting::Ordered,
};

const RESOURCES: [&str; 3] = [CPU, MEMORY, PODS];
/// How full the first guess leaves the nodes that stay. Pods do not pack perfectly.
const FIRST_GUESS_PERCENT: i64 = 85;
/// From this many nodes on, a set that fails loses about a tenth at least.
const LARGE_SET: usize = 50;

#[derive(Default)]
pub struct Together {
    /// In the order in which they were drained.
    pub removable: Vec<NodeId>,
    /// A limit stopped the search, so more nodes may be able to join them.
    pub is_cut_short: bool,
    /// The drain that proved the set, unless the set is empty.
    pub drain: Option<(Plan, DrainResult)>,
}

type Amounts = [i64; RESOURCES.len()];

struct Candidate<'a> {
    node: NodeId,
    /// What its pods need on other nodes.
    load: Amounts,
    /// Its group, and how many nodes that may lose.
    spare: Option<(&'a Text, usize)>,
}

pub(super) fn find(cluster: &Cluster, findings: &[NodeFinding]) -> Together {
    let removable = findings
        .iter()
        .filter(|one| one.removal.verdict() == RemovalVerdict::Delete && one.losses.is_empty());
    let candidates = removable.map(|NodeFinding { node, removal, .. }| Candidate {
        node: *node,
        load: load(cluster, *node),
        spare: removal.pool.as_ref().zip(removal.spare),
    });
    let candidates = candidates.ordered_by_key(|one| (one.load, cluster.node_name(one.node))).collect_vec();
    let mut search = Search {
        cluster,
        volumes: PinnedVolumes::of(cluster),
        set: first_guess(cluster, &candidates),
        proof: None,
        evictions: 0,
        is_cut_short: false,
    };
    // Most sets that fail do so in the plain order of evictions, so other orders are first tried on the largest that holds.
    let mut has_lost_nodes = true;
    if 2 * search.pods() <= cluster.limits.shrink_evictions {
        search.shrink_until_proved(Orders::Plain);
        let guessed = search.set.len();
        search.grow(&candidates, Orders::Plain);
        let grown = search.set.len();
        while search.set.len() > guessed && search.prove(Orders::Worst).is_err() {
            search.set.pop();
        }
        if search.set.len() == guessed {
            search.shrink_until_proved(Orders::Worst);
        }
        has_lost_nodes = search.set.len() < grown;
    } else {
        search.shrink_until_proved(Orders::Worst);
    }
    if has_lost_nodes {
        search.grow(&candidates, Orders::Worst);
    }
    let removable = search.set.iter().map(|one| one.node).collect_vec();
    let drain = search.proof.map(|step| (removal_plan(&removable), DrainResult::of(vec![step])));
    Together { removable, is_cut_short: search.is_cut_short, drain }
}

#[derive(Clone, Copy)]
enum Orders {
    Plain,
    /// The worst order of evictions that a drain's search finds.
    Worst,
}

struct Search<'a> {
    cluster: &'a Cluster,
    volumes: PinnedVolumes,
    set: Vec<&'a Candidate<'a>>,
    /// The drain of the last set that held, unless that was empty.
    proof: Option<DrainStep>,
    /// How many have been spent on enlarging the set, in all orders.
    evictions: usize,
    is_cut_short: bool,
}

impl<'a> Search<'a> {
    fn pods(&self) -> usize {
        self.set.iter().map(|one| one.load[2] as usize).sum()
    }

    fn shrink_until_proved(&mut self, orders: Orders) {
        while let Err(troubled) = self.prove(orders) {
            let before = self.set.len();
            self.set.retain(|one| !troubled.contains(one.node));
            // The trouble is with a pod elsewhere, which one of theirs preempts.
            if self.set.len() == before {
                self.set.truncate(before / 2);
            }
            // A large proof is slow, so the next gets room to spare.
            self.set.truncate(before - before / LARGE_SET * LARGE_SET / 10);
        }
    }

    /// Adds each candidate with which the set still holds.
    fn grow(&mut self, candidates: &'a [Candidate], orders: Orders) {
        let proved: NodeSet = self.set.iter().map(|one| one.node).collect();
        for next in candidates.iter().filter(|one| !proved.contains(one.node)) {
            if self.is_cut_short || !may_join(self.cluster, &self.set, next) {
                continue;
            }
            self.set.push(next);
            self.evictions += self.pods();
            self.is_cut_short = self.evictions > self.cluster.limits.shrink_evictions;
            if self.is_cut_short || self.prove(orders).is_err() {
                self.set.pop();
            } else if let Some(step) = &self.proof {
                self.evictions += step.search_effort / (self.cluster.all_nodes().len() + MOVE_COST);
            }
        }
    }

    fn prove(&mut self, orders: Orders) -> Result<(), NodeSet> {
        self.proof = drain_all(self.cluster, &self.volumes, &self.set, orders)?;
        Ok(())
    }
}

fn load(cluster: &Cluster, node: NodeId) -> Amounts {
    RESOURCES.map(|resource| {
        movable_pods(cluster, node).map(|pod| pod_request(pod, resource)).fold(0, i64::saturating_add)
    })
}

/// No group falls below its minimum, and the cluster keeps a node.
fn may_join(cluster: &Cluster, set: &[&Candidate], next: &Candidate) -> bool {
    let is_spare = |(pool, spare)| {
        set.iter().filter(|one| one.spare.is_some_and(|(own, _)| own == pool)).count() < spare
    };
    next.spare.is_none_or(is_spare) && set.len() + 1 < cluster.all_nodes().len()
}

/// The emptiest nodes, for as long as those of the same zone and taints have room for their pods.
fn first_guess<'a>(cluster: &Cluster, candidates: &'a [Candidate]) -> Vec<&'a Candidate<'a>> {
    let kind = |node: NodeId| (cluster.node(node).metadata.labels.get(ZONE), &cluster.node(node).spec.taints);
    let room_on = |node: NodeId| {
        RESOURCES.map(|resource| {
            let margin =
                cluster.node_index.allocatable(resource).at(node) / 100 * (100 - FIRST_GUESS_PERCENT);
            i128::from((cluster.free(resource)(node) - margin).max(0))
        })
    };
    let mut room = FxHashMap::<_, [i128; RESOURCES.len()]>::default();
    for node in cluster.all_nodes().iter() {
        room.entry(kind(node)).or_default().iter_mut().zip(room_on(node)).for_each(|(all, own)| *all += own);
    }
    let mut set = Vec::new();
    for next in candidates {
        let (room, own) = (room.entry(kind(next.node)).or_default(), room_on(next.node));
        let left = std::array::from_fn(|at| room[at] - own[at] - i128::from(next.load[at]));
        if left.iter().all(|amount| *amount >= 0) && may_join(cluster, &set, next) {
            *room = left;
            set.push(next);
        }
    }
    set
}

/// Drains them together. The error has the nodes whose pods are blocked or stranded, or whose removal loses a Job or
/// a volume.
fn drain_all(
    cluster: &Cluster,
    volumes: &PinnedVolumes,
    set: &[&Candidate],
    orders: Orders,
) -> Result<Option<DrainStep>, NodeSet> {
    let nodes = set.iter().map(|one| one.node).collect_vec();
    let gone = nodes.iter().copied().collect();
    let out_of_reach = volumes.only_on(&gone).filter(|(_, volume)| volume.is_bound());
    let has_autoscaler = cluster.autoscaler().is_some();
    let last: NodeSet = out_of_reach
        .filter(|(_, volume)| !has_autoscaler || volume.is_node_local())
        .map(|(node, _)| node)
        .collect();
    if !last.is_empty() {
        return Err(last);
    }
    let step = match orders {
        _ if nodes.is_empty() => None,
        Orders::Plain => Some(drain::play_in_one_order(cluster, &removal_plan(&nodes))),
        Orders::Worst => drain::play(cluster, &removal_plan(&nodes), None).pop(),
    };
    let Some(step) = step else { return Ok(None) };
    let fails_job = |job| step.outages.contains(&Outage::JobFails(job));
    if step.verdict() == Verdict::Completes
        && !step.outages.iter().any(|own| matches!(own, Outage::JobFails(_)))
    {
        return Ok(Some(step));
    }
    let troubled = step.pods.iter().filter(|one| {
        one.outcome.verdict() > Verdict::Completes || one.pod.metadata.controller_ref().is_some_and(fails_job)
    });
    Err(troubled.filter_map(|one| cluster.node_index.id(&one.pod.node)).collect())
}
