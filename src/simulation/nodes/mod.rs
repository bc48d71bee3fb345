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
    cluster::{Cluster, NodeGrowth, NodeSet},
    model::{HOSTNAME, Pod, SpreadConstraint, Text, ZONE},
    scheduler::Filtered,
};

pub type AddedNodes = BTreeMap<NodeTemplate, usize>;

/// The kinds of node that can be added, the preferred first.
#[derive(Clone)]
pub struct NodeSupply {
    templates: Arc<[NodeTemplate]>,
    /// With these, a template serves only where their answer is in doubt.
    autoscalers: Option<Arc<Autoscalers>>,
    /// How many more nodes may be added, if that is fewer than the cluster's limit.
    limit: usize,
    /// The cluster that is asked has some of its nodes already.
    has_delivered: bool,
}

impl NodeSupply {
    /// More nodes like those that exist.
    pub fn copies(cluster: &Cluster) -> Self {
        Self::of(template::node_shapes(cluster).into_iter().map(|like| NodeTemplate::of(cluster, like)))
    }

    /// The nodes that an answer about this cluster counts on, if any.
    pub fn counted_on(cluster: &Cluster) -> Option<Self> {
        match cluster.node_growth {
            _ if !cluster.coverage.sees_placement() => None,
            NodeGrowth::Off => None,
            NodeGrowth::Known => Some(Self::certain(cluster)).filter(|supply| supply.autoscalers.is_some()),
            NodeGrowth::Assumed => Some(Self::assumed(cluster)),
        }
    }

    /// The nodes by which a lack of room is measured.
    pub fn for_estimate(cluster: &Cluster) -> Self {
        if cluster.node_growth == NodeGrowth::Assumed {
            Self::assumed(cluster)
        } else {
            Self::copies(cluster)
        }
    }

    /// The nodes that the cluster's autoscalers would add or, where that cannot be known, copies.
    fn assumed(cluster: &Cluster) -> Self {
        Self { autoscalers: Autoscalers::of(cluster).map(Arc::new), ..Self::copies(cluster) }
    }

    /// Only the nodes that the autoscalers are sure to add.
    pub fn certain(cluster: &Cluster) -> Self {
        Self { autoscalers: Autoscalers::of(cluster).map(Arc::new), ..Self::of([]) }
    }

    pub fn of(templates: impl IntoIterator<Item = NodeTemplate>) -> Self {
        Self {
            templates: templates.into_iter().collect(),
            autoscalers: None,
            limit: usize::MAX,
            has_delivered: false,
        }
    }

    /// No node comes up in a zone all of whose nodes are lost.
    pub fn without_lost_zones(&self, cluster: &Cluster, lost: &NodeSet) -> Self {
        let down = cluster.zones_within(lost);
        Self {
            templates: self.templates.iter().filter(|template| !template.is_in(&down)).cloned().collect(),
            autoscalers: self.autoscalers.as_ref().map(|all| Arc::new(all.without_zones(&down))),
            ..*self
        }
    }

    /// Leaves out the copies that would have this label, and would be drained along with its other nodes.
    pub fn without_label(&self, key: &str, value: &Text) -> Self {
        let lacks_label = |template: &&NodeTemplate| template.node().metadata.labels.get(key) != Some(value);
        Self { templates: self.templates.iter().filter(lacks_label).cloned().collect(), ..self.clone() }
    }

    /// Whether an autoscaler is counted on already. It adds any further node that an unlucky order of evictions takes,
    /// so such an order does not raise the count.
    pub fn is_topping_up(&self) -> bool {
        self.has_delivered && self.autoscalers.is_some()
    }

    /// Tells of a pod whether it is sure to be topped up with a node, though each of so many pods may take one.
    pub fn sure_to_serve<'a>(&'a self, cluster: &'a Cluster, pods: usize) -> impl Fn(&Pod) -> bool {
        let autoscalers = self.autoscalers.as_ref().filter(|all| {
            self.is_topping_up()
                && pods <= self.limit.min(cluster.limits.new_nodes)
                && all.can_add(cluster, pods)
        });
        move |pod| autoscalers.is_some_and(|all| all.always_serves(cluster, pod))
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
            // A constraint that does nothing keeps the profile's away.
            spec.topology_spread_constraints = vec![SpreadConstraint::default()];
            spec.affinity.iter_mut().for_each(|affinity| affinity.pod_affinity.required.clear());
            let feasible = Filtered::run(&probed, &relaxed).feasible;

            // Fresh nodes in the same domains fare alike under those rules, so one of them is enough to try.
            let spreads =
                probed.spread_constraints(&pod.spec).iter().map(|spread| spread.topology_key.as_str());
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

/// The one search for a count of nodes. `ask` answers a question on a cluster, and says which nodes it had to take
/// from the supply. The search adds those nodes from the start and asks again, until the question takes none. So the
/// answer is the one that `--add-node` gives with those nodes. None if no node helps.
pub fn with_enough_nodes<T>(
    cluster: &Cluster,
    supply: &NodeSupply,
    ask: impl Fn(&Cluster, &NodeSupply) -> (T, AddedNodes),
) -> Option<Grown<T>> {
    with_enough_nodes_while(cluster, supply, ask, || true)
}

/// Asks once, and then only while `may_ask_again`. If that cuts the count short, the answer is the last one, for which
/// some of the nodes came only as they were needed.
pub fn with_enough_nodes_while<T>(
    cluster: &Cluster,
    supply: &NodeSupply,
    ask: impl Fn(&Cluster, &NodeSupply) -> (T, AddedNodes),
    may_ask_again: impl Fn() -> bool,
) -> Option<Grown<T>> {
    let limits = &cluster.limits;
    let room_after = |nodes: &AddedNodes| limits.new_nodes.saturating_sub(nodes.values().sum());
    let ask_with = |nodes: &AddedNodes, limit: usize| {
        let mut larger = cluster.clone();
        for (template, count) in nodes {
            larger.pretended = NodeSet::from_iter(template.add_to(&mut larger, *count)).or(&larger.pretended);
        }
        let (answer, lacking) =
            ask(&larger, &NodeSupply { limit, has_delivered: !nodes.is_empty(), ..supply.clone() });
        (Grown { answer, cluster: larger, nodes: nodes.clone(), is_cut_short: limit == 0 }, lacking)
    };

    // For each template, the count that was last too few, and how often it has been too few.
    let (mut nodes, mut too_few) = (AddedNodes::new(), BTreeMap::<NodeTemplate, (usize, u32)>::new());
    let mut round = 0;
    let mut enough = loop {
        let (grown, lacking) =
            ask_with(&nodes, if round < limits.node_count_rounds { room_after(&nodes) } else { 0 });
        if lacking.is_empty() {
            break grown;
        }
        for (template, count) in lacking {
            let (last, times) = too_few.entry(template.clone()).or_default();
            // The scheduler leaves gaps that packing does not, so a count that keeps falling short grows ever faster.
            // An autoscaler's nodes come one by one, since its pools have limits.
            let factor = if supply.autoscalers.is_some() { 1 } else { 1 << times.saturating_sub(1).min(10) };
            let more = (count * factor).min(room_after(&nodes));
            let total = nodes.entry(template).or_default();
            (*last, *times) = (*total, *times + 1);
            *total += more;
        }
        round += 1;
        if !may_ask_again() {
            break Grown { nodes, is_cut_short: true, ..grown };
        }
    };
    if enough.is_cut_short || supply.autoscalers.is_some() {
        return (round > 0).then_some(enough);
    }

    // A first count comes from packing, and is not lowered. A later one is bisected back to the least that is enough.
    for (template, (mut low, _)) in too_few.into_iter().filter(|(_, (_, times))| *times > 1) {
        while low + 1 < enough.nodes[&template] && may_ask_again() {
            let mut fewer = enough.nodes.clone();
            let middle = low.midpoint(fewer[&template]);
            fewer.insert(template.clone(), middle);
            match ask_with(&fewer, room_after(&fewer)) {
                (grown, lacking) if lacking.is_empty() => enough = grown,
                _ => low = middle,
            }
        }
    }
    (round > 0).then_some(enough)
}
