//! Why a filter rejects nodes, with the values and objects involved.

use std::sync::Arc;

use super::DeviceBlock;
use crate::{
    cluster::NodeId,
    model::{
        ContainerPort, ContainerSlot, PersistentVolume, Pod, PodAffinityTerm, Quantity, Requirement,
        StorageClass, Taint, Text, UNSCHEDULABLE,
    },
};

#[derive(Clone, Debug)]
pub enum Reason {
    Cordoned,
    /// A template sets `nodeName` to another node.
    NodeName(Text),
    Taint(Taint),
    /// One entry of `nodeSelector`.
    NodeSelector(Requirement),
    /// Per term of the required node affinity, what the first node of the group fails.
    NodeAffinity(Vec<Vec<Unmet>>),
    /// The same for the affinity that the scheduler's profile adds.
    AddedAffinity(Vec<Vec<Unmet>>),
    Port {
        container: ContainerSlot,
        index: usize,
        port: ContainerPort,
        holder: Option<Arc<Pod>>,
    },
    Insufficient(Shortage),
    /// An in-tree disk that cannot be mounted twice on a node.
    DiskInUse {
        volume: usize,
        disk: Text,
        holder: Option<Arc<Pod>>,
    },
    ClaimInUse {
        claim: ClaimUse,
        holder: Option<Arc<Pod>>,
    },
    AttachLimit {
        driver: Text,
        node: NodeId,
        limit: usize,
        attached: usize,
        wanted: usize,
    },
    /// The node's CSINode lacks this driver.
    MissingDriver(Text),
    /// Bars every node.
    Claim(ClaimUse, ClaimProblem),
    VolumeAffinity {
        claim: ClaimUse,
        volume: Arc<PersistentVolume>,
    },
    /// A claim that waits for its pod cannot get a volume on these nodes.
    NoVolume(ClaimUse, NoVolume),
    VolumeZone {
        claim: ClaimUse,
        volume: Arc<PersistentVolume>,
        wanted: Requirement,
    },
    SpreadLabel {
        constraint: usize,
    },
    Skew(Skew),
    /// The nodes lack the term's topology key, or no selected pod is in their domain.
    PodAffinity {
        term: usize,
        has_key: bool,
        matches: usize,
    },
    PodAntiAffinity {
        term: usize,
        holder: Option<Arc<Pod>>,
    },
    /// Another pod's anti-affinity selects this one.
    Repelled(Option<(Arc<Pod>, Box<PodAffinityTerm>)>),
    Devices(Box<DeviceBlock>),
    UndeclaredFeature(&'static str),
}

#[derive(Clone, Debug)]
pub struct Unmet {
    pub requirement: Requirement,
    /// Its index in `matchExpressions`; none for a `matchFields` entry.
    pub expression: Option<usize>,
}

/// Amounts are in the scheduler's units.
#[derive(Clone, Debug)]
pub struct Shortage {
    pub resource: Text,
    pub wanted: i64,
    /// The nodes would be too small even if they were empty.
    pub too_small: bool,
    /// The node of the group that comes closest, and what it has.
    pub closest: NodeId,
    pub free: i64,
    pub allocatable: i64,
    pub free_in_group: i64,
}

/// A claim, and the index of the pod's volume that uses it.
#[derive(Clone, Debug)]
pub struct ClaimUse {
    pub volume: usize,
    pub name: Text,
}

/// In the order in which the scheduler checks them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClaimProblem {
    Missing,
    EphemeralMissing,
    Lost(Text),
    Deleting,
    /// An ephemeral volume's name is taken by somebody else's claim.
    NotOwned,
    /// It does not wait for a pod, and nothing has bound it.
    Unbound,
    VolumeMissing(Text),
}

#[derive(Clone, Debug)]
pub enum NoVolume {
    /// Provisioning has begun for this other node.
    SelectedNode(Text),
    /// The class provisions nothing, and no free volume matches.
    NoneMatches,
    Topology(Arc<StorageClass>),
    Capacity {
        largest: Option<Quantity>,
    },
}

#[derive(Clone, Debug)]
pub struct Skew {
    /// Its index in `Cluster::spread_constraints`.
    pub constraint: usize,
    /// The least crowded domain among the rejected nodes, and its pods.
    pub domain: Text,
    pub count: i64,
    /// What the skew is measured from.
    pub minimum: i64,
    pub floor: Floor,
}

/// Why a spread constraint's global minimum is as low as it is.
#[derive(Clone, Debug)]
pub enum Floor {
    /// There are only this many domains, fewer than `minDomains`.
    TooFewDomains(usize),
    Domain {
        value: Text,
        barred: Option<Barred>,
    },
}

/// Why the pod cannot use a domain that still counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Barred {
    ByTaints,
    ByNodeAffinity,
}

impl Reason {
    /// The scheduler plugin that objects.
    pub fn rule(&self) -> &'static str {
        match self {
            Self::Cordoned => "NodeUnschedulable",
            Self::NodeName(_) => "NodeName",
            Self::Taint(_) => "TaintToleration",
            Self::NodeSelector(_) | Self::NodeAffinity(_) | Self::AddedAffinity(_) => "NodeAffinity",
            Self::Port { .. } => "NodePorts",
            Self::Insufficient(_) => "NodeResourcesFit",
            Self::DiskInUse { .. } | Self::ClaimInUse { .. } => "VolumeRestrictions",
            Self::AttachLimit { .. } | Self::MissingDriver(_) => "NodeVolumeLimits",
            Self::Claim(..) | Self::VolumeAffinity { .. } | Self::NoVolume(..) => "VolumeBinding",
            Self::VolumeZone { .. } => "VolumeZone",
            Self::SpreadLabel { .. } | Self::Skew(_) => "PodTopologySpread",
            Self::PodAffinity { .. } | Self::PodAntiAffinity { .. } | Self::Repelled(_) => "InterPodAffinity",
            Self::Devices(block) if matches!(block.problem, super::DeviceProblem::OverQuota(_)) => {
                "ResourceQuota"
            }
            Self::Devices(_) => "DynamicResources",
            Self::UndeclaredFeature(_) => "NodeDeclaredFeatures",
        }
    }

    /// Whether its rule is the scheduler profile's, so that no field of the pod shows it.
    pub fn is_from_profile(&self, pod: &Pod) -> bool {
        match self {
            Self::AddedAffinity(_) => true,
            Self::SpreadLabel { .. } | Self::Skew(_) => pod.spec.topology_spread_constraints.is_empty(),
            _ => false,
        }
    }

    /// Whether it is about the pod, and so the same on every node.
    pub fn is_pod_wide(&self) -> bool {
        matches!(self, Self::Claim(..) | Self::ClaimInUse { .. })
            || matches!(self, Self::Devices(block) if block.problem.is_pod_wide())
    }

    /// Whether placing other pods could lift it.
    pub fn yields_to_more_pods(&self) -> bool {
        matches!(self, Self::Skew(_) | Self::PodAffinity { has_key: true, .. })
    }

    /// Whether a pod that leaves could lift it.
    pub fn yields_to_fewer_pods(&self) -> bool {
        match self {
            Self::Insufficient(shortage) => !shortage.too_small,
            Self::Port { .. }
            | Self::DiskInUse { .. }
            | Self::ClaimInUse { .. }
            | Self::AttachLimit { .. }
            | Self::Skew(_)
            | Self::PodAntiAffinity { .. }
            | Self::Repelled(_)
            | Self::Devices(_) => true,
            _ => false,
        }
    }

    /// How far the reason puts a node from fitting, to sort groups. A node meant for other pods is furthest.
    pub fn distance(&self) -> u32 {
        match self {
            // `Cordoned` already reports this taint.
            Self::Taint(taint) if taint.key == UNSCHEDULABLE => 0,
            Self::Taint(taint) if taint.key.starts_with("node-role.kubernetes.io/") => 9,
            Self::NodeName(_) => 100,
            Self::NodeAffinity(terms) if terms.iter().flatten().any(|unmet| unmet.expression.is_none()) => {
                100
            }
            Self::VolumeAffinity { .. } | Self::VolumeZone { .. } | Self::AddedAffinity(_) => 6,
            Self::NodeSelector(_) | Self::NodeAffinity(_) => 4,
            Self::Insufficient(shortage) if shortage.too_small => 4,
            Self::Taint(_) => 3,
            _ => 2,
        }
    }
}
