//! The maintenance that is to be played.

use crate::{
    admission::Released,
    cluster::NodeId,
    model::{LabelSelector, Taint, Text},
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
    /// `batch` is at least one.
    Rolling { batch: usize, surge: usize, replace: bool },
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
