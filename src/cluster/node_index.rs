//! Nodes by label, taint and size, so that a rule can answer for all of them at once.

use std::sync::{Arc, OnceLock};

use super::{
    NodeId, NodeSet,
    images::{self, Image, Images},
    multimap::{Column, Columns, SharedMap},
};
use crate::model::{
    LabelSelector, Node, NodeSelector, NodeSelectorTerm, Operator, PodSpec, Requirement, Taint, Text,
    scheduler_units,
};

/// For more domains than this, such as all the hostnames, testing each node is quicker than uniting their sets.
const MAX_UNITED_DOMAINS: usize = 128;

/// The domains of one label: a domain is the nodes that share a value.
#[derive(Clone, Default)]
pub struct Topology {
    /// Per node, its domain plus one, or zero without the label.
    of_node: Vec<u32>,
    values: imbl::Vector<Text>,
    by_value: SharedMap<Text, usize>,
    /// Per domain, its nodes.
    members: imbl::Vector<NodeSet>,
    /// The nodes that have the label.
    pub labelled: NodeSet,
}

impl Topology {
    #[inline]
    pub fn domain(&self, node: NodeId) -> Option<usize> {
        (*self.of_node.get(node)? as usize).checked_sub(1)
    }

    /// One more than the highest domain. Some may have lost their last node.
    pub fn domains(&self) -> usize {
        self.values.len()
    }

    pub fn value(&self, domain: usize) -> &Text {
        &self.values[domain]
    }

    pub fn value_of(&self, node: NodeId) -> Option<&Text> {
        self.domain(node).map(|domain| self.value(domain))
    }

    /// Whether one of these nodes has the value.
    pub fn has_among(&self, value: &str, nodes: &NodeSet) -> bool {
        self.by_value.get(value).is_some_and(|domain| self.members[*domain].overlaps(nodes))
    }

    pub fn nodes_in(&self, domains: impl IntoIterator<Item = usize>) -> NodeSet {
        let mut domains = domains.into_iter().peekable();
        let first = domains.by_ref().take(MAX_UNITED_DOMAINS);
        let nodes = first.fold(NodeSet::default(), |nodes, domain| nodes.or(&self.members[domain]));
        if domains.peek().is_none() {
            return nodes;
        }
        let mut is_wanted = vec![false; self.domains()];
        domains.for_each(|domain| is_wanted[domain] = true);
        nodes.or(&self.labelled.filter(|node| self.domain(node).is_some_and(|domain| is_wanted[domain])))
    }

    fn set(&mut self, node: NodeId, value: &Text) {
        let domain = *self.by_value.entry(value.clone()).or_insert_with(|| {
            self.values.push_back(value.clone());
            self.members.push_back(NodeSet::default());
            self.values.len() - 1
        });
        self.of_node.resize(self.of_node.len().max(node + 1), 0);
        self.of_node[node] = domain as u32 + 1;
        self.labelled.insert(node);
        self.members[domain].insert(node);
    }

    fn clear(&mut self, node: NodeId) {
        if let Some(domain) = self.domain(node) {
            self.members[domain].remove(node);
        }
        self.of_node[node] = 0;
        self.labelled.remove(node);
    }
}

#[derive(Clone, Default)]
pub struct NodeIndex {
    nodes: imbl::Vector<Arc<Node>>,
    slots: SharedMap<Text, NodeId>,
    all: NodeSet,
    cordoned: NodeSet,
    unready: NodeSet,
    labels: SharedMap<Text, Arc<Topology>>,
    no_label: Arc<Topology>,
    taints: imbl::OrdMap<Taint, NodeSet>,
    allocatable: Columns,
    /// Built on first use, and shared by what-ifs until one changes a node's images.
    images: Arc<OnceLock<Images>>,
}

impl NodeIndex {
    pub(super) fn add(&mut self, node: &Arc<Node>) {
        let id = *self.slots.entry(node.metadata.name.clone()).or_insert(self.nodes.len());
        if self.nodes.get(id).map_or(&[][..], |old| &old.status.images) != &*node.status.images {
            self.images = Arc::default();
        }
        if id == self.nodes.len() {
            self.nodes.push_back(node.clone());
        } else {
            self.nodes[id] = node.clone();
        }
        self.all.insert(id);
        for (key, value) in node.metadata.labels.iter() {
            Arc::make_mut(self.labels.entry(key.clone()).or_default()).set(id, value);
        }
        self.add_spec(node, id);
        self.count_allocatable(node, id, 1);
    }

    /// Says whether it could: only for a node that keeps its labels and its images, as when it is cordoned.
    pub(super) fn update(&mut self, old: &Node, new: &Arc<Node>) -> bool {
        let is_alike = old.metadata.labels == new.metadata.labels && old.status.images == new.status.images;
        let Some(id) = self.id(&old.metadata.name).filter(|_| is_alike) else { return false };
        self.remove_spec(old, id);
        self.add_spec(new, id);
        if old.status.allocatable != new.status.allocatable {
            self.count_allocatable(old, id, -1);
            self.count_allocatable(new, id, 1);
        }
        self.nodes[id] = new.clone();
        true
    }

    fn add_spec(&mut self, node: &Node, id: NodeId) {
        if node.spec.unschedulable {
            self.cordoned.insert(id);
        }
        if node.failure().is_some() {
            self.unready.insert(id);
        }
        for taint in &node.spec.taints {
            self.taints.entry(taint.clone()).or_default().insert(id);
        }
    }

    fn remove_spec(&mut self, node: &Node, id: NodeId) {
        self.cordoned.remove(id);
        self.unready.remove(id);
        for taint in &node.spec.taints {
            self.taints.entry(taint.clone()).or_default().remove(id);
        }
    }

    pub(super) fn remove(&mut self, node: &Node) {
        let Some(id) = self.id(&node.metadata.name) else { return };
        self.all.remove(id);
        for (key, _) in node.metadata.labels.iter() {
            Arc::make_mut(self.labels.entry(key.clone()).or_default()).clear(id);
        }
        self.remove_spec(node, id);
        self.count_allocatable(node, id, -1);
    }

    fn count_allocatable(&mut self, node: &Node, id: NodeId, sign: i64) {
        for (resource, amount) in node.status.allocatable.iter() {
            self.allocatable.add(resource, id, sign * scheduler_units(resource, amount.milli()));
        }
    }

    /// The id that a name has or had: a deleted node keeps its slot.
    pub(super) fn slot(&self, name: &str) -> Option<NodeId> {
        self.slots.get(name).copied()
    }

    pub fn id(&self, name: &str) -> Option<NodeId> {
        self.slot(name).filter(|id| self.all.contains(*id))
    }

    pub(super) fn get(&self, id: NodeId) -> &Arc<Node> {
        &self.nodes[id]
    }

    pub(super) fn all(&self) -> &NodeSet {
        &self.all
    }

    pub fn unready(&self) -> &NodeSet {
        &self.unready
    }

    pub fn cordoned(&self) -> &NodeSet {
        &self.cordoned
    }

    pub fn taints(&self) -> impl Iterator<Item = (&Taint, &NodeSet)> {
        self.taints.iter()
    }

    pub fn allocatable(&self, resource: &str) -> Column<'_> {
        self.allocatable.get(resource)
    }

    /// No node has less allocatable.
    pub(super) fn allocatable_floor(&self, resource: &str) -> i64 {
        self.allocatable.floor(resource, self.nodes.len())
    }

    pub fn image(&self, name: &str) -> Option<&Image> {
        self.images.get_or_init(|| images::by_name(self.nodes.iter().map(|node| &**node))).get(name)
    }

    pub fn topology(&self, key: &str) -> &Topology {
        self.labels.get(key).unwrap_or(&self.no_label)
    }

    /// The label keys that some node has, in no set order.
    pub fn label_keys(&self) -> impl Iterator<Item = &Text> {
        self.labels.iter().filter(|(_, topology)| !topology.labelled.is_empty()).map(|(key, _)| key)
    }

    pub fn meeting(&self, wanted: &Requirement) -> NodeSet {
        let topology = self.topology(&wanted.key);
        let listed = || {
            topology.nodes_in(wanted.values.iter().filter_map(|value| topology.by_value.get(value).copied()))
        };
        match wanted.operator {
            Operator::In => listed(),
            Operator::NotIn => self.all.clone().minus(&listed()),
            Operator::Exists => topology.labelled.clone(),
            Operator::DoesNotExist => self.all.clone().minus(&topology.labelled),
            _ => topology.labelled.filter(|node| wanted.accepts(topology.value_of(node))),
        }
    }

    /// The nodes that meet a requirement on `metadata.name`, the one field that a term can name.
    pub fn meeting_field(&self, wanted: &Requirement) -> NodeSet {
        let named: NodeSet = wanted.values.iter().filter_map(|name| self.id(name)).collect();
        if wanted.operator == Operator::In { named } else { self.all.clone().minus(&named) }
    }

    pub fn selected_by(&self, selector: &LabelSelector) -> NodeSet {
        selector.requirements().fold(self.all.clone(), |nodes, wanted| nodes.and(&self.meeting(&wanted)))
    }

    pub fn matching_term(&self, term: &NodeSelectorTerm) -> NodeSet {
        let labels = term.match_expressions.iter().map(|wanted| self.meeting(wanted));
        let fields = term.match_fields.iter().map(|wanted| self.meeting_field(wanted));
        labels.chain(fields).reduce(|nodes, more| nodes.and(&more)).unwrap_or_default()
    }

    pub fn matching(&self, selector: &NodeSelector) -> NodeSet {
        let terms = selector.node_selector_terms.iter();
        terms.fold(NodeSet::default(), |nodes, term| nodes.or(&self.matching_term(term)))
    }

    /// The nodes that a pod's `nodeSelector` and required node affinity allow.
    pub fn allowed_for(&self, spec: &PodSpec) -> NodeSet {
        let selected = self.selected_by(&LabelSelector::of(&spec.node_selector));
        spec.affinity()
            .node_affinity
            .required
            .iter()
            .fold(selected, |nodes, terms| nodes.and(&self.matching(terms)))
    }

    /// The nodes with a `NoSchedule` or `NoExecute` taint that the pod does not tolerate.
    pub fn tainted_against(&self, spec: &PodSpec) -> NodeSet {
        let barring = self.taints().filter(|(taint, _)| taint.bars_scheduling() && !spec.tolerates(taint));
        barring.fold(NodeSet::default(), |all, (_, nodes)| all.or(nodes))
    }
}

#[cfg(test)]
mod tests {
    use smol_str::ToSmolStr;

    use super::*;

    #[test]
    fn the_nodes_of_few_domains_and_of_many_are_found() {
        let mut topology = Topology::default();
        (0..1000).for_each(|node| topology.set(node, &(node / 2).to_smolstr()));
        for count in [1, MAX_UNITED_DOMAINS, MAX_UNITED_DOMAINS + 1, 400] {
            assert_eq!(topology.nodes_in(1..=count).to_vec(), Vec::from_iter(2..2 * count + 2));
        }
    }
}
