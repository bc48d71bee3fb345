//! The node that a node pool adds when it grows.

use std::{cmp::Reverse, sync::Arc};

use itertools::Itertools;
use rustc_hash::FxHashMap;
use smol_str::format_smolstr;

use crate::{
    admission,
    cluster::{Cluster, Counting, KindCoverage, NodeId, pod_total},
    model::{
        CPU, Condition, CsiNode, HOSTNAME, Kind, Labels, MEMORY, Meta, Node, NodeSpec, NodeStatus, Object,
        Objects, Pod, ResourceList, Taint, Text, annotation, is_bytes,
    },
    simulation::kubelet,
    workloads::{self, PodSlot, daemon_nodes},
};

/// A node's name is also its hostname label, whose value has 63 characters at most.
const LONGEST_STEM: usize = 63 - "-new-999999".len();

/// A label that differs on this many nodes, and is shared by none, is taken for an identifier.
const MANY_NODES: usize = 32;

/// Makes any number of fresh nodes like an existing one.
#[derive(Clone)]
pub struct NodeTemplate {
    pub like: NodeId,
    node: Node,
    csi_node: Option<Arc<CsiNode>>,
    daemon_pods: Arc<[Pod]>,
    stem: String,
}

impl NodeTemplate {
    pub fn of(cluster: &Cluster, like: NodeId) -> Self {
        let model = cluster.node(like);

        let node = Node {
            metadata: Meta { kind: Kind::Node, labels: pool_labels(cluster, model), ..Meta::default() },
            spec: NodeSpec { unschedulable: false, taints: lasting_taints(model) },
            status: NodeStatus {
                conditions: vec![Condition::ready("True")],
                images: Arc::default(),
                ..model.status.clone()
            },
        };
        let stem: String = model.metadata.name.chars().take(LONGEST_STEM).collect();
        let mut template = Self {
            node,
            csi_node: cluster.csi_nodes.named(&model.metadata.name).cloned(),
            daemon_pods: Arc::default(),
            stem: stem.trim_end_matches(['.', '-']).into(),
            like,
        };
        let first = template.named(&template.name(1));
        template.daemon_pods = daemon_pods(cluster, like, first).into();
        template
    }

    /// The same with other labels, or more of some resources.
    pub fn with(mut self, labels: &Labels, resources: &ResourceList) -> Self {
        let Node { metadata, status, .. } = &mut self.node;
        labels.iter().for_each(|(key, value)| metadata.labels.set(key.clone(), value.clone()));
        for (resource, amount) in resources.iter() {
            status.allocatable.set(resource.clone(), amount.clone());
            status.capacity.set(resource.clone(), amount.clone());
        }
        self
    }

    /// Adds nodes that are empty but for their DaemonSet pods.
    pub fn add_to(&self, cluster: &mut Cluster, count: usize) -> Vec<NodeId> {
        // Pods can outlive their node, and a new node must not inherit them.
        let is_free =
            |name: &Text| cluster.nodes.named(name).is_none() && cluster.pod_index.on_node(name).is_empty();
        let names = (1..).map(|serial| self.name(serial)).filter(is_free).take(count).collect_vec();
        names.into_iter().map(|name| self.add(cluster, name)).collect()
    }

    fn add(&self, cluster: &mut Cluster, name: Text) -> NodeId {
        cluster.put(Object::Node(Arc::new(self.named(&name))));
        if let Some(model) = &self.csi_node {
            let metadata = Meta { kind: Kind::CSINode, name: name.clone(), ..Meta::default() };
            cluster.put(Object::CSINode(Arc::new(CsiNode { metadata, spec: model.spec.clone() })));
        }
        for pod in self.daemon_pods.iter() {
            let mut pod = Pod { node: name.clone(), ..pod.clone() };
            pod.metadata.name = format_smolstr!("{}-{name}", pod.metadata.name);
            cluster.put_pod(pod);
        }
        cluster.node_index.id(&name).expect("the node was just added")
    }

    fn name(&self, serial: usize) -> Text {
        format_smolstr!("{}-new-{serial}", self.stem)
    }

    fn named(&self, name: &Text) -> Node {
        let mut node = self.node.clone();
        node.metadata.name = name.clone();
        node.metadata.labels.set(HOSTNAME, name.clone());
        node
    }
}

/// One node of each kind that could be added. Untainted kinds come first, then the commonest, then the largest.
pub fn node_shapes(cluster: &Cluster) -> Vec<NodeId> {
    let mut shapes = FxHashMap::<_, Vec<NodeId>>::default();
    for id in cluster.all_nodes().iter().filter(|id| !cluster.node(*id).is_control_plane()) {
        let node = cluster.node(id);
        let shape = (pool_labels(cluster, node), lasting_taints(node), rough_size(node));
        shapes.entry(shape).or_default().push(id);
    }
    let (cpu, memory) = (cluster.node_index.allocatable(CPU), cluster.node_index.allocatable(MEMORY));
    let ranked = shapes.into_iter().filter_map(|((_, taints, _), nodes)| {
        let soundest = nodes.iter().copied().min_by_key(|id| {
            let node = cluster.node(*id);
            (node.failure().is_some() || node.spec.unschedulable, Reverse(memory.at(*id)))
        })?;
        Some((!taints.is_empty(), Reverse((nodes.len(), cpu.at(soundest), memory.at(soundest))), soundest))
    });
    ranked.sorted().map(|(.., node)| node).collect()
}

/// Machines of one type report slightly different amounts of memory and disk.
fn rough_size(node: &Node) -> Vec<(&Text, i128)> {
    let rough = |milli: i128| {
        let dropped = milli.checked_ilog2().unwrap_or(0).saturating_sub(6);
        milli >> dropped << dropped
    };
    let amounts = node.status.allocatable.iter().map(|(resource, amount)| (resource, amount.milli()));
    amounts
        .map(|(resource, milli)| (resource, if is_bytes(resource) { rough(milli) } else { milli }))
        .collect()
}

fn lasting_taints(node: &Node) -> Vec<Taint> {
    node.spec.taints.iter().filter(|taint| !taint.is_passing()).cloned().sorted().collect()
}

/// The labels that a node has from its pool, without those that identify the machine.
fn pool_labels(cluster: &Cluster, node: &Node) -> Labels {
    let Meta { name, labels, .. } = &node.metadata;
    let hostname = labels.get(HOSTNAME);
    let identifies = |key: &Text, value: &Text| {
        let topology = cluster.node_index.topology(key);
        let is_name = value == name || Some(value) == hostname;
        (is_name || topology.domains() >= MANY_NODES) && topology.domains() >= topology.labelled.len()
    };
    let kept = labels.iter().filter(|(key, value)| *key != HOSTNAME && !identifies(key, value));
    kept.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// The pods that would start on `fresh` by themselves, each under the start of its name.
fn daemon_pods(cluster: &Cluster, like: NodeId, fresh: Node) -> Vec<Pod> {
    // A cluster of this one node keeps the cost apart from the size of the real one.
    let mut alone = Cluster::new(Objects::default(), Default::default(), cluster.version, cluster.now);
    let name = fresh.metadata.name.clone();
    alone.put(Object::Node(Arc::new(fresh)));

    let on_model = || cluster.pods_on(like).filter(|pod| pod.is_active());
    let sets = (cluster.daemon_sets.iter())
        .filter(|set| !set.metadata.is_terminating() && !daemon_nodes(&alone, set).is_empty());
    let made = sets.filter_map(|set| {
        let pod = workloads::next_pod(cluster, set, &PodSlot::OnNode(name.clone()));
        // Quota is left out, since it is not charged for these pods.
        let (mut pod, refusals) = admission::admit(cluster, pod, &[], 0);
        pod.metadata.name = set.metadata.name.clone();
        refusals.is_empty().then_some(pod)
    });
    let copied = on_model().filter(|pod| match pod.metadata.controller_ref() {
        Some(owner) if owner.kind == "DaemonSet" => cluster.workload(&owner).is_none(),
        _ => {
            pod.metadata.annotations.has(annotation::MIRROR_POD)
                && *cluster.coverage.reach(Kind::DaemonSet) != KindCoverage::All
        }
    });

    let mut started = Vec::new();

    for mut pod in made.chain(copied.map(|pod| pod.unscheduled())).collect_vec() {
        let requests = pod_total(&pod, Counting::Requests);
        let has_room =
            |node| requests.in_scheduler_units().all(|(what, amount)| amount <= alone.free(what)(node));
        if alone.all_nodes().iter().all(has_room) {
            pod.metadata.uid = Text::default();
            pod.node = name.clone();
            pod = kubelet::started(&pod, cluster.now, true);
            alone.put_pod(pod.clone());
            started.push(pod);
        }
    }
    started
}
