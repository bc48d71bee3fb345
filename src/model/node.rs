//! Nodes and their taints.

use std::{fmt, sync::Arc};

use super::*;

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";

pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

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
        pub images: Arc<[NodeImage]>,
        pub declared_features: Vec<Text>,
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
    /// The Ready condition, where it says that the kubelet is down or unhealthy.
    pub fn failure(&self) -> Option<&Condition> {
        Condition::find(&self.status.conditions, "Ready").filter(|ready| ready.status != "True")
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
