//! Karpenter's objects, which EKS Auto Mode and AKS serve too.

use super::{
    Condition, IntOrPercent, Labels, Meta, Operator, Requirement, ResourceList, Taint, Text, Timestamp,
};

pub const NODE_POOL: &str = "karpenter.sh/nodepool";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const INITIALIZED: &str = "karpenter.sh/initialized";

api_structs! {
    pub struct NodePool {
        pub metadata: Meta,
        pub spec: NodePoolSpec,
        pub status: NodePoolStatus,
    }

    pub struct NodePoolSpec {
        pub template: NodeClaimTemplate,
        pub limits: ResourceList,
        pub weight: i32,
        /// Set on a static pool, which keeps this many nodes whatever pods there are.
        pub replicas: Option<i64>,
        pub disruption: PoolDisruption,
    }

    pub struct NodePoolStatus {
        pub conditions: Vec<Condition>,
    }

    pub struct PoolDisruption {
        pub consolidation_policy: Text,
        pub consolidate_after: Text,
        pub budgets: Option<Vec<PoolBudget>>,
    }

    pub struct PoolBudget {
        pub nodes: Text,
        pub reasons: Vec<Text>,
        pub schedule: Text,
        pub duration: Text,
    }

    pub struct NodeClaimTemplate {
        pub metadata: LabelsOnly,
        pub spec: NodeClaimSpec,
    }

    pub struct LabelsOnly {
        pub labels: Labels,
    }

    pub struct NodeClaim {
        pub metadata: Meta,
        pub spec: NodeClaimSpec,
        pub status: NodeClaimStatus,
    }

    pub struct NodeClaimSpec {
        pub requirements: Vec<PoolRequirement>,
        pub taints: Vec<Taint>,
        pub startup_taints: Vec<Taint>,
        pub node_class_ref: NodeClassRef,
        pub termination_grace_period: Text,
    }

    pub struct PoolRequirement {
        pub key: Text,
        pub operator: Operator,
        pub values: Vec<Text>,
        /// How many different values the instance types that remain must have.
        pub min_values: usize,
    }

    pub struct NodeClassRef {
        pub group: Text,
        pub kind: Text,
        pub name: Text,
    }

    pub struct NodeClaimStatus {
        pub node_name: Text,
        pub capacity: ResourceList,
        pub allocatable: ResourceList,
        pub conditions: Vec<Condition>,
        pub last_pod_event_time: Option<Timestamp>,
    }

    /// An EC2NodeClass, an AKSNodeClass, or EKS Auto Mode's NodeClass.
    pub struct NodeClass {
        pub metadata: Meta,
        pub spec: NodeClassSpec,
        pub status: NodeClassStatus,
    }

    pub struct NodeClassSpec {
        pub kubelet: KubeletSettings,
        pub max_pods: Option<i64>,
    }

    pub struct KubeletSettings {
        pub max_pods: Option<i64>,
    }

    pub struct NodeClassStatus {
        pub subnets: Vec<Subnet>,
        pub amis: Vec<MachineImage>,
        pub images: Vec<MachineImage>,
        pub conditions: Vec<Condition>,
    }

    pub struct Subnet {
        pub zone: Text,
    }

    pub struct MachineImage {
        pub requirements: Vec<Requirement>,
    }
}

impl PoolRequirement {
    pub fn requirement(&self) -> Requirement {
        Requirement::new(&self.key, self.operator.clone(), self.values.clone())
    }
}

impl PoolDisruption {
    /// As the API server defaults them.
    pub fn budgets(&self) -> Vec<PoolBudget> {
        self.budgets.clone().unwrap_or_else(|| vec![PoolBudget::default()])
    }
}

impl PoolBudget {
    pub fn limits_drift(&self) -> bool {
        self.reasons.is_empty() || self.reasons.iter().any(|reason| reason == "Drifted")
    }

    pub fn nodes(&self) -> IntOrPercent {
        match self.nodes.parse() {
            Ok(count) => IntOrPercent::Int(count),
            Err(_) if self.nodes.is_empty() => IntOrPercent::Percent("10%".into()),
            Err(_) => IntOrPercent::Percent(self.nodes.clone()),
        }
    }
}
