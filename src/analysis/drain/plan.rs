//! The maintenance that is to be played.

use crate::{
    admission::Released,
    cluster::NodeId,
    model::{IntOrPercent, LabelSelector, Taint, Text},
};

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// In the order in which they are drained.
    pub nodes: Vec<NodeId>,
    pub event: Disruption,
    pub pace: Pace,
    pub flags: DrainFlags,
    pub released: Released,
    /// The nodes are deleted afterwards, so not even a pod that tolerates the cordon can return to one.
    pub removes_nodes: bool,
    /// Set for a wave of an upgrade, whose nodes are drained at the same time and then come back.
    pub wave: Option<WaveRules>,
    pub purpose: Purpose,
}

impl Plan {
    /// Whether its report says if another order of evictions would end better, and if an untried one could block a drain
    /// that strands a pod. The reports of an upgrade and of `shrink` say neither.
    pub(super) fn asks_for_better_order(&self) -> bool {
        self.purpose == Purpose::Answer && self.wave.is_none() && !self.removes_nodes
    }
}

/// Why a plan is played.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    #[default]
    Answer,
    /// To prove a fix.
    Proof,
    /// To rule a fix out cheaply. A series is played in the plain order alone, so this proves nothing in its favour.
    Screening,
}

/// How an upgrader treats the nodes of one wave.
#[derive(Clone, Debug, Default)]
pub struct WaveRules {
    /// It is set in place of a cordon.
    pub taint: Option<Taint>,
    /// The upgrader cordoned them when it began, so operators have seen a new cordon.
    pub is_closed_already: bool,
    /// Pods that cannot be evicted are deleted in the end.
    pub forces: bool,
    /// New nodes come in their place, without their names and local volumes.
    pub replaces: bool,
    /// These are deleted, and no further node comes for them.
    pub not_returning: Vec<NodeId>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Disruption {
    #[default]
    Drain,
    Taint(Taint),
    /// The nodes stop answering, all at once.
    Outage,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Pace {
    #[default]
    AtOnce,
    /// Each node alone, or each value of this label alone, and always from the cluster as it stands.
    Each(Option<Text>),
    /// A pool at a time. A percentage is of the pool's chosen nodes, rounded up.
    Rolling { batch: IntOrPercent, surge: IntOrPercent, replace: bool },
}

/// Those of kubectl drain's flags that bear on the outcome.
#[derive(Clone, Debug, Default)]
pub struct DrainFlags {
    pub ignore_daemonsets: bool,
    pub delete_emptydir_data: bool,
    pub force: bool,
    pub disable_eviction: bool,
    pub pod_selector: Option<LabelSelector>,
    /// In seconds, as are the next two.
    pub grace_period: Option<i64>,
    pub timeout: Option<i64>,
    pub skip_wait_for_delete_timeout: Option<i64>,
}
