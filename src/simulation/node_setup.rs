//! A node that would take a pod if the DaemonSet that prepares it had done its part.

use std::{cell::LazyCell, sync::Arc};

use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::{
    cluster::{Cluster, NodeId, NodeSet, pod_request},
    model::{GPU, INSTANCE_TYPE, Node, Pod, Taint, Text, Workload, is_extended},
    scheduler::{Filtered, Group, Reason},
    workloads::{self, PodSlot},
};

/// Labels by which clouds and node discovery say that a node has an NVIDIA GPU.
const GPU_LABELS: [&str; 7] = [
    "nvidia.com/gpu.present",
    "feature.node.kubernetes.io/pci-10de.present",
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-count",
    "eks.amazonaws.com/instance-gpu-count",
    "kubernetes.azure.com/accelerator",
];

/// Words of a taint's key or a resource's name that do not tell one DaemonSet from another.
const COMMON_WORDS: [&str; 15] = [
    "node",
    "agent",
    "not",
    "ready",
    "io",
    "com",
    "k8s",
    "kubernetes",
    "cluster",
    "autoscaler",
    "startup",
    "taint",
    "readiness",
    "aws",
    "csi",
];

pub struct UnpreparedNode {
    pub node: NodeId,
    pub lack: Lack,
    /// The device plugin, or what should lift the taint, if one was found.
    pub daemon: Option<Daemon>,
    /// Other DaemonSets that miss the node only since they tolerate its taint with another value or effect.
    pub near_misses: Vec<Daemon>,
}

#[derive(Clone, PartialEq)]
pub enum Lack {
    /// The node has more of this resource than it can allocate.
    UnhealthyDevice(Text),
    /// The node should have this resource, and advertises none.
    UnadvertisedDevice(Text),
    StartupTaint(Taint),
}

pub struct Daemon {
    pub set: Arc<Workload>,
    pub state: DaemonState,
}

pub enum DaemonState {
    /// The DaemonSet creates no pod on the node: this is the one that it would create, and what bars it.
    Misses(Box<Pod>, Group),
    /// Its pod for the node, if it has one.
    Covers(Option<Arc<Pod>>),
}

/// The first node that nothing but such a lack keeps from the pod.
pub fn unprepared_node(cluster: &Cluster, pod: &Pod, groups: &[Group]) -> Option<UnpreparedNode> {
    let (node, lack) = groups.iter().find_map(|group| {
        let finders: Vec<_> =
            group.reasons.iter().map(|reason| lack_finder(cluster, pod, reason)).collect::<Option<_>>()?;
        group.nodes.iter().filter(|node| !cluster.pretended.contains(*node)).find_map(|node| {
            let lacks: Option<Vec<_>> = finders.iter().map(|lack_on| lack_on(node)).collect();
            Some((node, lacks?.into_iter().next()?))
        })
    })?;
    let daemon = |set: &Arc<Workload>| Daemon { set: set.clone(), state: state(cluster, set, node) };
    let responsible = responsible(cluster, &lack);
    let taints = &cluster.node(node).spec.taints;
    let others = cluster.daemon_sets.iter().filter(|set| {
        let spec = &set.spec.template.spec;
        responsible.is_none_or(|known| !Arc::ptr_eq(known, set))
            && taints.iter().any(|taint| {
                !spec.tolerates(taint)
                    && spec.tolerations.iter().any(|toleration| toleration.key == taint.key)
            })
    });
    let is_only_tainted = |daemon: &Daemon| matches!(&daemon.state, DaemonState::Misses(_, group) if matches!(group.reasons[..], [Reason::Taint(_)]));
    let near_misses = others.map(daemon).filter(is_only_tainted).collect();
    Some(UnpreparedNode { node, daemon: responsible.map(daemon), lack, near_misses })
}

/// Says what a node lacks, if that is why the scheduler refuses the pod there.
type LackFinder<'a> = Box<dyn Fn(NodeId) -> Option<Lack> + 'a>;

/// None if this reason can never come from an unprepared node, so that no node has to be visited.
fn lack_finder<'a>(cluster: &'a Cluster, pod: &'a Pod, reason: &'a Reason) -> Option<LackFinder<'a>> {
    match reason {
        Reason::Taint(taint) if is_startup_taint(cluster, taint) => {
            Some(Box::new(|_| Some(Lack::StartupTaint(taint.clone()))))
        }
        Reason::Insufficient(shortage) if is_extended(&shortage.resource) => {
            Some(device_lack_finder(cluster, pod, &shortage.resource))
        }
        _ => None,
    }
}

fn device_lack_finder<'a>(cluster: &'a Cluster, pod: &'a Pod, resource: &'a Text) -> LackFinder<'a> {
    let equipped_types = LazyCell::new(|| {
        let equipped = cluster.nodes.iter().filter(|node| capacity(node, resource) > 0);
        equipped.filter_map(|node| node.metadata.labels.get(INSTANCE_TYPE)).collect::<FxHashSet<_>>()
    });
    Box::new(move |id| {
        let node = cluster.node(id);
        let unhealthy = capacity(node, resource) - cluster.node_index.allocatable(resource).at(id);
        if capacity(node, resource) == 0 {
            should_have(node, resource, |instance_type| equipped_types.contains(instance_type))
                .then(|| Lack::UnadvertisedDevice(resource.clone()))
        } else {
            (cluster.free(resource)(id) + unhealthy >= pod_request(pod, resource) && unhealthy > 0)
                .then(|| Lack::UnhealthyDevice(resource.clone()))
        }
    })
}

fn capacity(node: &Node, resource: &str) -> i64 {
    node.capacity().get(resource).map_or(0, |amount| (amount.milli() / 1000) as i64)
}

fn is_startup_taint(cluster: &Cluster, taint: &Taint) -> bool {
    let mut of_pools = cluster.node_pools.iter().flat_map(|pool| &pool.spec.template.spec.startup_taints);
    taint.is_startup() || of_pools.any(|known| known.key == taint.key)
}

/// `is_equipped` says whether some node of an instance type has the resource.
fn should_have(node: &Node, resource: &str, is_equipped: impl Fn(&Text) -> bool) -> bool {
    let labels = &node.metadata.labels;
    // Under MIG or time-slicing, a GPU is advertised by another name.
    let vendor = resource.split_inclusive('/').next().unwrap_or(resource);
    if node.capacity().iter().any(|(name, amount)| name.starts_with(vendor) && amount.milli() > 0) {
        return false;
    }
    node.spec.taints.iter().any(|taint| taint.key == resource)
        || node.capacity().has(resource)
        || (resource == GPU
            && GPU_LABELS.iter().any(|key| labels.get(key).is_some_and(|value| value != "false")))
        || labels.get(INSTANCE_TYPE).is_some_and(is_equipped)
}

/// Nothing links a DaemonSet to a taint or a resource but their names, so this goes by the words that they share.
fn responsible<'a>(cluster: &'a Cluster, lack: &Lack) -> Option<&'a Arc<Workload>> {
    let words = |text: &str| text.split(|c: char| !c.is_ascii_alphanumeric()).map(String::from).collect_vec();
    let (name, is_device) = match lack {
        Lack::StartupTaint(taint) => (&taint.key, false),
        Lack::UnhealthyDevice(resource) | Lack::UnadvertisedDevice(resource) => (resource, true),
    };
    let mut wanted = words(name);
    wanted.retain(|word| !COMMON_WORDS.contains(&word.as_str()));
    let scored = cluster.daemon_sets.iter().filter_map(|set| {
        let images = set
            .spec
            .template
            .spec
            .containers
            .iter()
            .filter_map(|container| container.image.rsplit('/').next());
        let described = images.chain([set.metadata.name.as_str()]).join(" ");
        let its_words = words(&described);
        let shared = wanted.iter().filter(|word| its_words.contains(word)).count();
        // Of a plugin's variants, the one that runs somewhere is meant.
        let is_used = set.status.desired_number_scheduled > 0;
        (shared > 0 && (!is_device || described.contains("device-plugin")))
            .then_some(((shared, is_used, std::cmp::Reverse(set.metadata.name.len())), set))
    });
    scored.max_by_key(|(score, _)| *score).map(|(_, set)| set)
}

fn state(cluster: &Cluster, set: &Arc<Workload>, node: NodeId) -> DaemonState {
    let name = cluster.node_name(node);
    if workloads::daemon_nodes(cluster, set).contains(node) {
        let mut active = cluster.pods_of(set).filter(|pod| pod.is_active());
        return DaemonState::Covers(active.find(|pod| pod.daemon_node() == Some(name)).cloned());
    }
    let pod =
        workloads::unpinned_pod(set, &workloads::next_pod(cluster, set, &PodSlot::OnNode(name.clone())));
    let mut group = Filtered::run(cluster, &pod).group(NodeSet::from_iter([node]));
    group.reasons.retain(|reason| matches!(reason.rule(), "TaintToleration" | "NodeAffinity" | "NodeName"));
    DaemonState::Misses(pod.into(), group)
}
