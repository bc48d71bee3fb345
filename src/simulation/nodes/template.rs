//! The node that a node pool adds when it grows.

use std::{
    cmp::{Ordering, Reverse},
    sync::Arc,
};

use itertools::Itertools;
use rustc_hash::FxHashMap;
use smol_str::format_smolstr;

use crate::{
    admission,
    cluster::{Cluster, Counting, KindCoverage, NodeId, pod_total},
    model::{
        CPU, Condition, CsiNode, HOSTNAME, Kind, Labels, MEMORY, Meta, NODE_POOL, Node, NodeSpec, NodeStatus,
        Object, Objects, Pod, ResourceList, Taint, Text, Workload, ZONE, annotation, is_bytes,
    },
    simulation::kubelet,
    sorting::Ordered,
    workloads::{self, PodSlot, daemon_nodes},
};

/// A node's name is also its hostname label, whose value has 63 characters at most.
const LONGEST_STEM: usize = 63 - "-new-999999".len();

/// A label that differs on this many nodes, and is shared by none, is taken for an identifier.
const MANY_NODES: usize = 32;

/// Makes any number of fresh nodes of one kind. Templates are equal if their nodes would be.
#[derive(Clone)]
pub struct NodeTemplate {
    /// The node that they copy. Karpenter's are made from an instance type instead.
    pub like: Option<NodeId>,
    /// The autoscaler's pool or group that they come from.
    pub pool: Option<Text>,
    node: Arc<Node>,
    csi_node: Option<Arc<CsiNode>>,
    daemon_pods: Arc<[Pod]>,
    /// How their names begin.
    pub stem: Text,
}

impl Ord for NodeTemplate {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_origin = (self.like, &self.pool, &self.stem).cmp(&(other.like, &other.pool, &other.stem));
        let [own, others] = [self, other].map(|template| {
            let sizes =
                template.node.status.allocatable.iter().map(|(resource, amount)| (resource, amount.milli()));
            (template.node.metadata.labels.iter(), sizes)
        });
        by_origin.then_with(|| own.0.cmp(others.0)).then_with(|| own.1.cmp(others.1))
    }
}

impl PartialOrd for NodeTemplate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for NodeTemplate {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for NodeTemplate {}

impl NodeTemplate {
    pub fn of(cluster: &Cluster, like: NodeId) -> Self {
        let model = cluster.node(like);
        let metadata = Meta { labels: pool_labels(cluster, model), ..model.metadata.clone() };
        Self {
            like: Some(like),
            ..Self::from_node(cluster, &Node { metadata, ..Node::clone(model) }, Some(like))
        }
    }

    /// Like a node that need not be in the cluster. The existing `sibling` shows its storage drivers and static pods.
    pub fn from_node(cluster: &Cluster, model: &Node, sibling: Option<NodeId>) -> Self {
        let node = Node {
            metadata: Meta { kind: Kind::Node, labels: model.metadata.labels.clone(), ..Meta::default() },
            spec: NodeSpec { unschedulable: false, taints: lasting_taints(model), ..model.spec.clone() },
            status: NodeStatus {
                conditions: vec![Condition::ready("True")],
                images: Default::default(),
                ..model.status.clone()
            },
        };
        let template = Self {
            like: None,
            pool: None,
            node: node.into(),
            csi_node: sibling.and_then(|node| cluster.csi_nodes.named(cluster.node_name(node))).cloned(),
            daemon_pods: Arc::default(),
            stem: Text::default(),
        }
        .named_after(&model.metadata.name);
        template.with_daemon_pods(cluster, sibling)
    }

    fn with_daemon_pods(&self, cluster: &Cluster, sibling: Option<NodeId>) -> Self {
        Self {
            daemon_pods: daemon_pods(cluster, sibling, self.named(&self.first_name())).into(),
            ..self.clone()
        }
    }

    /// Adds the static pods of the node that it copies, which a node of the same group runs too.
    pub(in crate::simulation) fn with_static_pods(self, cluster: &Cluster) -> Self {
        let lacks = |pod: &Pod| self.daemon_pods.iter().all(|own| !own.is_same(pod));
        let on_model = self.like.into_iter().flat_map(|node| cluster.pods_on(node));
        let copies = on_model.filter(|pod| pod.is_mirror() && pod.is_active() && lacks(pod)).map(|pod| {
            let mut copy = Pod::clone(pod);
            copy.metadata.uid = Text::default();
            copy
        });
        Self { daemon_pods: self.daemon_pods.iter().cloned().chain(copies).collect(), ..self.clone() }
    }

    /// A node of one of Karpenter's pools.
    pub(in crate::simulation) fn launched(
        cluster: &Cluster,
        pool: &Text,
        labels: Labels,
        taints: &[Taint],
        capacity: &ResourceList,
        allocatable: &ResourceList,
    ) -> Self {
        let pools = cluster.node_index.topology(NODE_POOL);
        let siblings = || pools.labelled.iter().filter(|node| cluster.all_nodes().contains(*node));
        let sibling =
            siblings().find(|node| pools.value_of(*node) == Some(pool)).or_else(|| siblings().next());
        let like_sibling = sibling.map(|node| cluster.node(node).status.clone()).unwrap_or_default();
        let node = Node {
            metadata: Meta { name: pool.clone(), labels, ..Meta::default() },
            spec: NodeSpec { taints: taints.to_vec(), ..NodeSpec::default() },
            status: NodeStatus {
                capacity: capacity.clone(),
                allocatable: allocatable.clone(),
                ..like_sibling
            },
        };
        Self::from_node(cluster, &node, sibling).in_pool(pool)
    }

    pub(in crate::simulation) fn in_pool(self, pool: &Text) -> Self {
        Self { pool: Some(pool.clone()), ..self }
    }

    pub(in crate::simulation) fn named_after(self, name: &str) -> Self {
        let stem: String = name.chars().take(LONGEST_STEM).collect();
        Self { stem: stem.trim_end_matches(['.', '-']).into(), ..self }
    }

    pub(in crate::simulation) fn first_name(&self) -> Text {
        self.name(1)
    }

    pub(in crate::simulation) fn is_in(&self, zones: &[Text]) -> bool {
        self.node.metadata.labels.get(ZONE).is_some_and(|zone| zones.contains(zone))
    }

    /// As yet without a name.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// The same with other labels, or more of some resources.
    pub fn with(mut self, cluster: &Cluster, labels: &Labels, resources: &ResourceList) -> Self {
        let Node { metadata, status, .. } = Arc::make_mut(&mut self.node);
        labels.iter().for_each(|(key, value)| metadata.labels.set(key.clone(), value.clone()));
        for (resource, amount) in resources.iter() {
            status.allocatable.set(resource.clone(), amount.clone());
            status.capacity.set(resource.clone(), amount.clone());
        }
        if labels.is_empty() && resources.is_empty() {
            self
        } else {
            self.with_daemon_pods(cluster, self.like)
        }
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
        let mut node = Node::clone(&self.node);
        node.metadata.name = name.clone();
        node.metadata.labels.set(HOSTNAME, name.clone());
        node
    }
}

/// One node of each kind that could be added. Untainted kinds come first, then the commonest, then the largest.
pub fn node_shapes(cluster: &Cluster) -> Vec<NodeId> {
    let mut shapes = FxHashMap::<_, Vec<NodeId>>::default();
    for id in cluster
        .all_nodes()
        .iter()
        .filter(|id| !cluster.node(*id).is_control_plane() && !cluster.node(*id).is_serverless())
    {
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
    ranked.ordered().map(|(.., node)| node).collect()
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
    node.spec.taints.iter().filter(|taint| !taint.is_passing()).cloned().ordered().collect()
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

/// As admission leaves it, under its DaemonSet's name. None if it would not be created.
pub fn next_daemon_pod(cluster: &Cluster, set: &Workload, slot: PodSlot) -> Option<Pod> {
    // Quota is left out, since it is not charged for these pods.
    let (mut pod, refusals) = admission::admit(cluster, workloads::next_pod(cluster, set, &slot), &[], 0);
    pod.metadata.name = set.metadata.name.clone();
    (refusals.is_empty() && !set.metadata.is_terminating()).then_some(pod)
}

/// The pods that would start on `fresh` by themselves, each under the start of its name.
fn daemon_pods(cluster: &Cluster, sibling: Option<NodeId>, fresh: Node) -> Vec<Pod> {
    // A cluster of this one node keeps the cost apart from the size of the real one.
    let mut alone = Cluster::new(Objects::default(), Default::default(), cluster.version, cluster.now);
    let name = fresh.metadata.name.clone();
    alone.put(Object::Node(Arc::new(fresh)));

    let on_model =
        || sibling.into_iter().flat_map(|node| cluster.pods_on(node)).filter(|pod| pod.is_active());
    let sets = cluster.daemon_sets.iter().filter(|set| !daemon_nodes(&alone, set).is_empty());
    let made = sets.filter_map(|set| next_daemon_pod(cluster, set, PodSlot::OnNode(name.clone())));
    let copied = on_model().filter(|pod| match pod.metadata.controller_ref() {
        Some(owner) if owner.behaviour().runs_on_each_node() => cluster.workload(&owner).is_none(),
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
