//! What an upgrade comes to.

use std::ops::Range;

use itertools::Itertools;

use super::{Pool, Seconds, UpgradePace};
use crate::{
    analysis::{
        audit::Stake,
        drain::{DrainResult, PodResult, Verdict},
    },
    cluster::{Cluster, NodeId, NodeSet},
    model::Ref,
};

pub struct Upgrade {
    pub pools: Vec<PoolOutcome>,
    pub waves: Vec<Wave>,
    /// The drains of all the waves.
    pub drains: DrainResult,
    /// The gravest first.
    pub outages: Vec<Downtime>,
    /// A limit left orders of nodes, tie-breaks or paces untried.
    pub is_cut_short: bool,
    /// How many of the workloads that move show nothing of how long they take to start.
    pub unmeasured: usize,
    pub(super) unpaced: Vec<super::Unpaced>,
}

pub struct PoolOutcome {
    pub pool: Pool,
    pub verdict: Verdict,
    /// From every order that was played, the gravest first.
    pub obstacles: Vec<Obstacle>,
    pub holds: Vec<Hold>,
    /// Workloads that may need longer to leave a node than the upgrader allows, and how long.
    pub slow: Vec<(Ref, i64)>,
    /// The fastest pace that costs no more than the slowest does, and the verdict at that pace.
    pub fastest: Option<(UpgradePace, Verdict)>,
    pub seconds: Seconds,
    /// Places in `Upgrade::waves`. Pools that are drained by hand share theirs.
    pub waves: Range<usize>,
}

#[derive(Clone)]
pub struct Wave {
    pub nodes: Vec<NodeId>,
    pub outages: Vec<Ref>,
    pub seconds: Seconds,
}

/// A pod that does not simply move. It stands for the others of its workload.
#[derive(Clone)]
pub struct Obstacle {
    pub kind: ObstacleKind,
    pub workload: Ref,
    pub result: PodResult,
    /// The nodes of its wave, and the cluster after that wave.
    pub closed: NodeSet,
    pub after: Cluster,
}

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ObstacleKind {
    Blocked,
    Stranded,
    Lost,
    /// The upgrader deletes it past its budget.
    Forced,
    /// Its replacement runs only once a node is back.
    Waits,
}

/// What stops a pool's upgrade, though no eviction is refused for good.
#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    Paused,
    NoDisruptionAllowed,
    /// The NodePool is past its limit on this resource, so Karpenter launches no node.
    OverLimit(crate::model::Text),
    /// Nodes that are cordoned or not ready use up `maxUnavailable`.
    NodesOut(Vec<NodeId>),
    DoNotDisrupt(Ref),
    /// Its pods take at least this many seconds to leave a node.
    TooSlow(Ref, i64),
}

#[derive(Clone)]
pub struct Downtime {
    pub workload: Ref,
    pub cause: DownCause,
    pub stake: Stake,
    pub ready_pods: usize,
    pub seconds: Seconds,
}

/// The surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DownCause {
    /// No new pod of it runs.
    Stranded,
    JobFails,
    Forced,
    /// One wave takes all its ready pods.
    AllAtOnce,
    /// The upgrader may take its last ready pod before a replacement has started.
    NotAwaited,
    /// Its replacements may land on the nodes of one later wave.
    Landing,
}

impl ObstacleKind {
    /// Whether a pod can neither leave its node nor run again.
    pub fn is_stuck(self) -> bool {
        matches!(self, Self::Blocked | Self::Stranded)
    }

    pub fn verdict(self) -> Verdict {
        match self {
            Self::Blocked => Verdict::Blocked,
            Self::Stranded | Self::Lost => Verdict::Strands,
            Self::Forced | Self::Waits => Verdict::Completes,
        }
    }
}

impl Upgrade {
    pub fn verdict(&self) -> Verdict {
        self.pools.iter().map(|pool| pool.verdict).max().unwrap_or(Verdict::Completes)
    }

    pub fn seconds(&self) -> Seconds {
        self.waves.iter().map(|wave| wave.seconds).sum()
    }

    pub fn obstacles(&self) -> impl Iterator<Item = &Obstacle> {
        self.pools.iter().flat_map(|pool| &pool.obstacles)
    }

    /// For each workload whose pod would be Pending until its wave's nodes are back, the first such obstacle.
    pub fn waits(&self) -> impl Iterator<Item = &Obstacle> {
        let waits = self.obstacles().filter(|obstacle| obstacle.kind == ObstacleKind::Waits);
        waits.unique_by(|obstacle| &obstacle.workload)
    }
}
