//! Fargate, which starts a node for each of its pods.

use smol_str::format_smolstr;

use super::Simulation;
use crate::{
    admission::FARGATE_LABELS,
    cluster::{Counting, NodeId, pod_total},
    model::{
        COMPUTE_TYPE, Condition, Effect, HOSTNAME, Kind, Meta, Node, Object, PODS, Pod, Quantity, Taint,
    },
};

impl Simulation {
    /// Adds a node that has room for this pod alone. Which zone it gets is the cloud's to say.
    pub(super) fn add_fargate_node(&mut self, pod: &Pod) -> NodeId {
        let mut names =
            (self.cluster.all_nodes().len()..).map(|serial| format_smolstr!("fargate-new-{serial}"));
        let name = names.find(|name| self.cluster.nodes.named(name).is_none()).unwrap_or_default();
        let labels = FARGATE_LABELS.into_iter().chain([(HOSTNAME, name.as_str())]);
        let labels = labels.map(|(key, value)| (key.into(), value.into())).collect();
        let mut node = Node {
            metadata: Meta { kind: Kind::Node, name: name.clone(), labels, ..Meta::default() },
            ..Node::default()
        };
        node.taint(Taint { key: COMPUTE_TYPE.into(), value: "fargate".into(), effect: Effect::NoSchedule });
        node.status.conditions.push(Condition::ready("True"));
        let requests = pod_total(pod, Counting::Requests);
        for (resource, milli) in
            requests.iter().map(|(resource, milli)| (resource.as_str(), milli)).chain([(PODS, 1000)])
        {
            node.status.allocatable.set(resource, Quantity::from_milli(resource, milli));
        }
        self.cluster.put(Object::Node(node.into()));
        self.cluster.node_index.id(&name).expect("the node was just added")
    }
}
