//! How each upgrader goes through a pool. None was run: docs/plan-upgrade.md says what is assumed.

use super::Seconds;

#[derive(Debug, PartialEq)]
pub struct Upgrader {
    /// As `--upgrader` and JSON have it.
    pub name: &'static str,
    pub title: &'static str,
    pub known_by: Sign,
    /// The defaults, as counts or percentages.
    pub surge: &'static str,
    pub max_unavailable: &'static str,
    /// Whether spare nodes add to those that are drained at once. The surge is then what sets the pace.
    pub is_paced_by_surge: bool,
    /// The most nodes that it can be set to drain at once.
    pub widest: usize,
    pub spares: Spares,
    pub at_start: AtStart,
    /// The key of the NoSchedule taint that it sets in place of a cordon.
    pub taint: Option<&'static str>,
    pub order: NodeOrder,
    pub machines: Machines,
    pub shut_budget: ShutBudget,
    /// What a wave is assumed to take besides its drain, to bring a node up or back.
    pub node_seconds: Seconds,
    /// What it is assumed to take once for each pool, besides its waves.
    pub pool_seconds: Seconds,
    /// Sets the pace. `{pool}`, `{nodes}` and `{budgets}` are filled in, and words in capitals are for the user.
    pub command: &'static str,
}

#[derive(Debug, PartialEq)]
pub enum Sign {
    /// Its value names the pool.
    Label(&'static str),
    MachineConfig,
    DaemonSet(&'static str),
    /// Only `--upgrader` chooses it. This label still names the pool.
    Unseen(&'static str),
    None,
}

#[derive(Debug, PartialEq)]
pub enum Spares {
    /// The upgrader brings none. Those that the user adds stay.
    AddedByUser,
    /// A new node in each zone comes first, and the last old ones get no successor.
    OnePerZone,
    /// A node's successor comes in its zone, before the drain.
    ForEachNode,
    WholePool,
    /// They land in any zone, and are drained last.
    InAnyZone,
}

#[derive(Debug, PartialEq)]
pub enum AtStart {
    Untouched,
    Cordoned,
    /// The old nodes get a PreferNoSchedule taint with this key.
    SoftlyTainted(&'static str),
}

#[derive(Debug, PartialEq)]
pub enum NodeOrder {
    Any,
    /// In any order within a zone. No wave spans two.
    ZoneByZone,
    ZoneThenOldest,
    /// The plugin chooses the waves, and each waits until all pods are ready.
    Planned,
}

#[derive(Debug, PartialEq)]
pub enum Machines {
    /// Names and local disks are lost.
    Replaced,
    /// Names stay, and local disks are wiped.
    Reimaged,
    Kept,
}

/// What it does about a pod that cannot be evicted. The times are in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ShutBudget {
    FailsAfter(i64),
    ForcesAfter(i64),
    Waits,
}

const NEW_NODE: Seconds = Seconds { least: 120, most: 300 };
const REBOOT: Seconds = Seconds { least: 120, most: 600 };
const EKS_GROUP: &str = "eks.amazonaws.com/nodegroup";
const GKE_POOL: &str = "cloud.google.com/gke-nodepool";

pub const MANUAL: Upgrader = Upgrader {
    name: "manual",
    title: "by hand",
    known_by: Sign::None,
    surge: "0",
    max_unavailable: "100%",
    is_paced_by_surge: false,
    widest: usize::MAX,
    spares: Spares::AddedByUser,
    at_start: AtStart::Untouched,
    taint: None,
    order: NodeOrder::Planned,
    machines: Machines::Kept,
    shut_budget: ShutBudget::Waits,
    node_seconds: REBOOT,
    pool_seconds: Seconds { least: 0, most: 0 },
    command: "",
};

const EKS: Upgrader = Upgrader {
    name: "eks",
    title: "EKS",
    known_by: Sign::Label(EKS_GROUP),
    max_unavailable: "1",
    widest: 100,
    spares: Spares::OnePerZone,
    at_start: AtStart::Cordoned,
    order: NodeOrder::Any,
    machines: Machines::Replaced,
    shut_budget: ShutBudget::FailsAfter(15 * 60),
    node_seconds: NEW_NODE,
    command: "aws eks update-nodegroup-config --cluster-name CLUSTER --nodegroup-name {pool} --update-config maxUnavailable={nodes}",
    ..MANUAL
};

const GKE: Upgrader = Upgrader {
    name: "gke",
    title: "GKE",
    known_by: Sign::Label(GKE_POOL),
    surge: "1",
    max_unavailable: "0",
    is_paced_by_surge: true,
    widest: 20,
    spares: Spares::ForEachNode,
    order: NodeOrder::ZoneByZone,
    machines: Machines::Replaced,
    shut_budget: ShutBudget::ForcesAfter(60 * 60),
    node_seconds: NEW_NODE,
    command: "gcloud container node-pools update {pool} --cluster=CLUSTER --max-surge-upgrade={nodes} --max-unavailable-upgrade=0",
    ..MANUAL
};

/// The first whose sign a node shows is taken to upgrade it.
pub static UPGRADERS: [Upgrader; 9] = [
    Upgrader {
        name: "karpenter",
        title: "Karpenter",
        known_by: Sign::Label(crate::model::NODE_POOL),
        max_unavailable: "10%",
        spares: Spares::ForEachNode,
        taint: Some(crate::model::KARPENTER_DISRUPTED),
        order: NodeOrder::Any,
        machines: Machines::Replaced,
        node_seconds: Seconds { least: 60, most: 180 },
        command: r#"kubectl patch nodepool/{pool} --type=merge -p {"spec":{"disruption":{"budgets":{budgets}}}}"#,
        ..MANUAL
    },
    EKS,
    Upgrader {
        name: "eks-minimal",
        title: "EKS minimal",
        known_by: Sign::Unseen(EKS_GROUP),
        spares: Spares::AddedByUser,
        command: "aws eks update-nodegroup-config --cluster-name CLUSTER --nodegroup-name {pool} --update-config maxUnavailable={nodes},updateStrategy=MINIMAL",
        ..EKS
    },
    GKE,
    Upgrader {
        name: "gke-blue-green",
        title: "GKE blue-green",
        known_by: Sign::Unseen(GKE_POOL),
        max_unavailable: "1",
        is_paced_by_surge: false,
        widest: usize::MAX,
        spares: Spares::WholePool,
        at_start: AtStart::Cordoned,
        order: NodeOrder::Any,
        node_seconds: Seconds { least: 5, most: 30 },
        // The second pool comes up, and the first is kept for an hour's soak.
        pool_seconds: Seconds { least: NEW_NODE.least + 60 * 60, most: NEW_NODE.most + 60 * 60 },
        command: "gcloud container node-pools update {pool} --cluster=CLUSTER --enable-blue-green-upgrade --standard-rollout-policy=batch-node-count={nodes}",
        ..GKE
    },
    Upgrader {
        name: "aks",
        title: "AKS",
        known_by: Sign::Label("kubernetes.azure.com/agentpool"),
        surge: "10%",
        max_unavailable: "0",
        is_paced_by_surge: true,
        spares: Spares::InAnyZone,
        order: NodeOrder::Any,
        machines: Machines::Reimaged,
        shut_budget: ShutBudget::FailsAfter(30 * 60),
        node_seconds: NEW_NODE,
        command: "az aks nodepool update --resource-group GROUP --cluster-name CLUSTER --name {pool} --max-surge {nodes}",
        ..MANUAL
    },
    Upgrader {
        name: "openshift",
        title: "OpenShift",
        known_by: Sign::MachineConfig,
        max_unavailable: "1",
        at_start: AtStart::SoftlyTainted("UpdateInProgress"),
        order: NodeOrder::ZoneThenOldest,
        command: r#"kubectl patch machineconfigpool/{pool} --type=merge -p {"spec":{"maxUnavailable":{nodes}}}"#,
        ..MANUAL
    },
    Upgrader {
        name: "kured",
        title: "kured",
        known_by: Sign::DaemonSet("kured"),
        max_unavailable: "1",
        order: NodeOrder::Any,
        // Each node tries for the lock once an hour.
        node_seconds: Seconds { least: REBOOT.least, most: REBOOT.most + 60 * 60 },
        ..MANUAL
    },
    MANUAL,
];

impl Upgrader {
    pub fn named(name: &str) -> Option<&'static Self> {
        UPGRADERS.iter().find(|own| own.name == name)
    }

    pub fn is_karpenter(&self) -> bool {
        self.known_by == Sign::Label(crate::model::NODE_POOL)
    }

    pub fn is_manual(&self) -> bool {
        self.order == NodeOrder::Planned
    }
}

impl ShutBudget {
    pub fn seconds(self) -> Option<i64> {
        match self {
            Self::FailsAfter(seconds) | Self::ForcesAfter(seconds) => Some(seconds),
            Self::Waits => None,
        }
    }
}
