//! Nodes and their taints.

use std::fmt;

use super::{Condition, List, Meta, ResourceList, Text};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const OS: &str = "kubernetes.io/os";
pub const ARCH: &str = "kubernetes.io/arch";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";

pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

/// The key of both the label and the taint that mark a Fargate node, with the value `fargate`.
pub const COMPUTE_TYPE: &str = "eks.amazonaws.com/compute-type";
const VIRTUAL_KUBELET: &str = "virtual-kubelet.io/provider";

/// The keys of both the label and the taint that mark a control-plane node.
const CONTROL_PLANE: [&str; 4] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/controlplane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/etcd",
];

/// The key of the taint that Karpenter sets before it drains a node.
pub const KARPENTER_DISRUPTED: &str = "karpenter.sh/disrupted";

/// Key prefixes of the taints that controllers put on a node that is starting, failing or leaving.
const TRANSIENT_TAINTS: [&str; 13] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cluster.x-k8s.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/disrupt",
    "karpenter.sh/unregistered",
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
    "weave.works/kured",
    "kubevirt.io/drain",
    "medik8s.io/",
];

open_enum!(Effect { NoSchedule, PreferNoSchedule, NoExecute });

api_structs! {
    pub struct Node {
        pub metadata: Meta,
        pub spec: NodeSpec,
        pub status: NodeStatus,
    }

    pub struct NodeSpec {
        pub unschedulable: bool,
        pub taints: Vec<Taint>,
        #[serde(rename = "providerID")]
        pub provider_id: Text,
    }

    #[derive(PartialOrd, Ord)]
    pub struct Taint {
        pub key: Text,
        pub value: Text,
        pub effect: Effect,
    }

    pub struct NodeStatus {
        pub capacity: ResourceList,
        pub allocatable: ResourceList,
        pub conditions: Vec<Condition>,
        pub node_info: NodeInfo,
        pub images: List<NodeImage>,
        pub declared_features: Vec<Text>,
        pub features: NodeFeatures,
        pub runtime_handlers: Vec<RuntimeHandler>,
    }

    pub struct RuntimeHandler {
        /// Empty for the default handler.
        pub name: Text,
        pub features: RuntimeHandlerFeatures,
    }

    pub struct RuntimeHandlerFeatures {
        pub recursive_read_only_mounts: bool,
        pub user_namespaces: bool,
    }

    pub struct NodeFeatures {
        pub supplemental_groups_policy: bool,
    }

    pub struct NodeInfo {
        pub kubelet_version: Text,
    }

    pub struct NodeImage {
        pub names: Box<[Text]>,
        pub size_bytes: i64,
    }
}

impl Node {
    /// As `kubectl cordon` and then the node controller leave it.
    pub fn cordon(&mut self) {
        self.spec.unschedulable = true;
        self.taint(Taint::cordon());
    }

    /// Adds a taint, in place of any with its key and effect.
    pub fn taint(&mut self, taint: Taint) {
        self.spec.taints.retain(|old| (&old.key, &old.effect) != (&taint.key, &taint.effect));
        self.spec.taints.push(taint);
    }

    /// What it can allocate stands in where a hand-written node states no capacity.
    pub fn capacity(&self) -> &ResourceList {
        if self.status.capacity.is_empty() { &self.status.allocatable } else { &self.status.capacity }
    }

    pub fn declares(&self, feature: &str) -> bool {
        self.status.declared_features.iter().any(|declared| declared == feature)
    }

    pub fn is_control_plane(&self) -> bool {
        CONTROL_PLANE.iter().any(|key| self.metadata.labels.has(key))
            || self.spec.taints.iter().any(|taint| CONTROL_PLANE.contains(&taint.key.as_str()))
    }

    pub fn is_fargate(&self) -> bool {
        self.metadata.labels.get(COMPUTE_TYPE).is_some_and(|compute| compute == "fargate")
    }

    /// Whether it only stands for a service that gives each of its pods a machine.
    pub fn is_virtual(&self) -> bool {
        self.metadata.labels.get("type").is_some_and(|value| value == "virtual-kubelet")
            || self.spec.taints.iter().any(|taint| taint.key == VIRTUAL_KUBELET)
    }

    pub fn is_serverless(&self) -> bool {
        self.is_fargate() || self.is_virtual()
    }

    /// The Ready condition, where it says that the kubelet is down or unhealthy.
    pub fn failure(&self) -> Option<&Condition> {
        Condition::find(&self.status.conditions, "Ready").filter(|ready| ready.status != "True")
    }

    /// The condition under which its kubelet evicts pods.
    pub fn pressure(&self) -> Option<&Condition> {
        let is_pressure = |kind: &str| matches!(kind, "MemoryPressure" | "DiskPressure" | "PIDPressure");
        self.status
            .conditions
            .iter()
            .find(|condition| condition.status == "True" && is_pressure(&condition.r#type))
    }
}

impl Taint {
    pub fn new(key: &str, effect: Effect) -> Self {
        Self { key: key.into(), value: Text::default(), effect }
    }

    /// The taint that a cordon brings.
    pub fn cordon() -> Self {
        Self::new(UNSCHEDULABLE, Effect::NoSchedule)
    }

    /// Whether Karpenter or cluster-autoscaler has set it to announce a drain.
    pub fn marks_for_removal(&self) -> bool {
        [KARPENTER_DISRUPTED, "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler"]
            .contains(&self.key.as_str())
    }

    /// Whether the taint reflects the node's current state, so that a new node of the same pool lacks it.
    pub fn is_passing(&self) -> bool {
        TRANSIENT_TAINTS.iter().any(|start| self.key.starts_with(start)) || self.is_startup()
    }

    /// Whether a new node is given it, for an agent on that node to lift.
    pub fn is_startup(&self) -> bool {
        ["/agent-not-ready", "cni.istio.io/not-ready"].iter().any(|end| self.key.ends_with(end))
            || ["startup-taint.cluster-autoscaler.", "ignore-taint.cluster-autoscaler.", "readiness.k8s.io/"]
                .iter()
                .any(|start| self.key.starts_with(start))
    }

    /// A control-plane, node-condition, autoscaler or Fargate taint, which nobody should be told to tolerate or remove.
    pub fn is_system(&self) -> bool {
        self.is_passing()
            || CONTROL_PLANE.contains(&self.key.as_str())
            || (self.key == COMPUTE_TYPE && self.value == "fargate")
    }

    pub fn bars_scheduling(&self) -> bool {
        matches!(self.effect, Effect::NoSchedule | Effect::NoExecute)
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}
