//! One file per scoring plugin. Each gives every feasible node 0 to 100, or has nothing to say.

mod balanced_allocation;
mod dynamic_resources;
mod image_locality;
mod inter_pod_affinity;
mod node_affinity;
mod node_resources_fit;
mod pod_topology_spread;
mod taint_toleration;
#[cfg(test)]
mod tests;

use super::check::Subject;
use crate::{
    cluster::{Cluster, NodeId, NodeSet, Plugin},
    model::{CPU, MEMORY, Pod},
};

/// The scheduler stops looking for more feasible nodes at some number, which is never below this.
pub const ALWAYS_SCORED: usize = 100;

const MAX_SCORE: i64 = 100;

/// Takes nodes in rising order, and answers in the same order.
type Scorer = fn(Subject, &[NodeId]) -> Option<Vec<i64>>;

const PLUGINS: [(Plugin, Scorer); 8] = [
    (Plugin::TaintToleration, taint_toleration::score),
    (Plugin::NodeAffinity, node_affinity::score),
    (Plugin::PodTopologySpread, pod_topology_spread::score),
    (Plugin::InterPodAffinity, inter_pod_affinity::score),
    (Plugin::DynamicResources, dynamic_resources::score),
    (Plugin::NodeResourcesFit, node_resources_fit::score),
    (Plugin::NodeResourcesBalancedAllocation, balanced_allocation::score),
    (Plugin::ImageLocality, image_locality::score),
];

/// Weighted scores. Every list runs parallel to `nodes`.
pub struct Scores {
    pub nodes: Vec<NodeId>,
    /// Only the plugins that score this pod.
    pub by_plugin: Vec<(Plugin, Vec<i64>)>,
    pub totals: Vec<i64>,
}

impl Scores {
    pub fn of(cluster: &Cluster, pod: &Pod, feasible: &NodeSet) -> Self {
        Self::of_all(Subject::of(cluster, pod), feasible.to_vec())
    }

    fn of_all(subject: Subject, nodes: Vec<NodeId>) -> Self {
        let mut scores = Self::zero(nodes);
        PLUGINS.into_iter().for_each(|(plugin, scorer)| scores.add(subject, plugin, scorer));
        scores
    }

    fn zero(nodes: Vec<NodeId>) -> Self {
        Self { totals: vec![0; nodes.len()], by_plugin: Vec::new(), nodes }
    }

    fn add(&mut self, subject: Subject, plugin: Plugin, scorer: Scorer) {
        let weight = subject.profile.weight(plugin);
        let Some(mut scores) = (weight > 0).then(|| scorer(subject, &self.nodes)).flatten() else { return };
        for (score, total) in scores.iter_mut().zip(&mut self.totals) {
            *score *= weight;
            *total += *score;
        }
        self.by_plugin.push((plugin, scores));
    }

    /// `of`, for only those nodes that may be the best, and without `by_plugin`. A node's balance does not depend on the
    /// other nodes, so it is not worked out where even the highest would not catch up with the leader.
    fn of_leaders(subject: Subject, nodes: Vec<NodeId>) -> Self {
        const BALANCE: Plugin = Plugin::NodeResourcesBalancedAllocation;
        let mut all = Self::zero(nodes);
        let others = PLUGINS.into_iter().filter(|(plugin, _)| *plugin != BALANCE);
        others.for_each(|(plugin, scorer)| all.add(subject, plugin, scorer));
        let with_balance = |nodes, totals| {
            let mut kept = Self { nodes, by_plugin: Vec::new(), totals };
            kept.add(subject, BALANCE, balanced_allocation::score);
            kept
        };
        let highest = all.highest();
        let leader = all.totals.iter().position(|total| *total == highest).unwrap_or_default();
        let to_beat = with_balance(vec![all.nodes[leader]], vec![highest]).highest();
        let least = to_beat - MAX_SCORE * subject.profile.weight(BALANCE);
        let (Self { mut nodes, mut totals, .. }, mut count) = (all, 0);
        // Each node is written and only a kept one is counted, since no branch could predict which those are.
        for at in 0..nodes.len() {
            let total = totals[at];
            (nodes[count], totals[count]) = (nodes[at], total);
            count += usize::from(total >= least);
        }
        nodes.truncate(count);
        totals.truncate(count);
        with_balance(nodes, totals)
    }

    fn highest(&self) -> i64 {
        self.totals.iter().fold(i64::MIN, |highest, total| highest.max(*total))
    }

    /// The nodes tied for the highest total.
    pub fn best(&self) -> NodeSet {
        let highest = self.highest();
        let scored = self.nodes.iter().zip(&self.totals);
        scored.filter(|(_, total)| **total == highest).map(|(node, _)| *node).collect()
    }
}

/// In a large cluster the scheduler scores only so many of the feasible nodes, and others on each turn.
fn sample(Subject { cluster, pod, profile }: Subject, feasible: &NodeSet, turn: usize) -> Vec<NodeId> {
    let nodes = cluster.all_nodes().len();
    let percent = match profile.percentage_to_score {
        0 => 50usize.saturating_sub(nodes / 125).max(5),
        stated => stated,
    };
    let wanted = (nodes * percent / 100).max(ALWAYS_SCORED);
    if feasible.len() <= wanted || !pod.status.nominated_node_name.is_empty() {
        return feasible.to_vec();
    }
    // It goes round the zones, so its sample has them all, as a run of neighbours by name might not.
    feasible.evenly_spaced(wanted, turn.wrapping_mul(7919))
}

/// The feasible nodes among which the scheduler picks at random. A nominated node wins without scoring.
/// With a `turn`, only the nodes that the scheduler samples on that turn are scored.
pub fn likely_nodes(cluster: &Cluster, pod: &Pod, feasible: &NodeSet, turn: Option<usize>) -> NodeSet {
    let nominated = cluster.node_index.id(&pod.status.nominated_node_name);
    if let Some(nominated) = nominated.filter(|node| feasible.contains(*node)) {
        return [nominated].into_iter().collect();
    }
    let subject = Subject::of(cluster, pod);
    let scored = turn.map_or_else(|| feasible.to_vec(), |turn| sample(subject, feasible, turn));
    match scored.len() {
        0 | 1 => feasible.clone(),
        ALWAYS_SCORED.. if cluster.limits.uses_shortcuts => Scores::of_leaders(subject, scored).best(),
        _ => Scores::of_all(subject, scored).best(),
    }
}

/// Whether a resource has a part in a score. An extended one or huge pages do only for a pod that requests them.
fn is_scored(resource: &str, wanted: i64) -> bool {
    wanted > 0 || matches!(resource, CPU | MEMORY | "ephemeral-storage")
}

/// `100 * part / whole`, truncated. Floats divide faster, cannot overflow, and are exact up to 80Ti.
#[inline]
fn percent(part: i64, whole: i64) -> i64 {
    (part as f64 * MAX_SCORE as f64 / whole as f64) as i64
}

/// Per node, the weights of the sets that hold it, as a share of the highest such sum. None if that is zero.
fn share_of_highest<S: std::borrow::Borrow<NodeSet>>(
    nodes: &[NodeId],
    weighted: impl Iterator<Item = (i64, S)>,
) -> Option<Vec<i64>> {
    let mut sums = Vec::new();
    for (weight, set) in weighted {
        sums.resize(nodes.len(), 0);
        for (sum, node) in sums.iter_mut().zip(nodes) {
            *sum += weight * i64::from(set.borrow().contains(*node));
        }
    }
    let highest = sums.iter().copied().max().filter(|highest| *highest > 0)?;
    sums.iter_mut().for_each(|sum| *sum = percent(*sum, highest));
    Some(sums)
}
