//! Whether an autoscaler would remove a node, and all that keeps it.

use std::{cmp::Reverse, sync::Arc};

use itertools::Itertools;
use serde::Serialize;

use super::{Doubt, PoolBlock};
use crate::{
    cluster::{Autoscaler, Cluster, Counting, NodeId, pod_total},
    model::{CPU, Kind, MEMORY, Pod, Ref, Text},
    scheduler::{Filtered, Group},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RemovalVerdict {
    Delete,
    Replace,
    Keep,
    Unknown,
}

#[derive(Clone, Default)]
pub struct Removal {
    pub by: Option<Autoscaler>,
    pub pool: Option<Text>,
    pub keeps: Vec<Keeps>,
    /// The cheaper instance type that would take its place.
    pub replacement: Option<Text>,
    pub doubt: Option<Doubt>,
}

#[derive(Clone)]
pub enum Keeps {
    /// It is in no pool or group.
    Unmanaged,
    Uninitialized,
    /// With the annotation's key.
    NodeAnnotation(&'static str),
    PodAnnotation(Arc<Pod>, &'static str),
    Budget {
        budget: Ref,
        pod: Arc<Pod>,
    },
    SeveralBudgets {
        budgets: Vec<Ref>,
        pod: Arc<Pod>,
    },
    StaticPool,
    ConsolidateNever,
    WhenEmpty,
    /// The pool's `consolidateAfter`, which has not passed since a pod came or went.
    ConsolidateAfter(Text),
    /// The index of the pool's budget that allows no more, and how many nodes use it up.
    PoolBudget {
        index: usize,
        disrupted: usize,
    },
    /// `groups` are of the other nodes, and `pools` says why no new one would serve.
    FitsNowhere {
        pod: Arc<Pod>,
        groups: Vec<Group>,
        pools: Vec<PoolBlock>,
        cluster: Box<Cluster>,
    },
    SeveralNodes(usize),
    NothingCheaper,
    SpotToSpot,
    MinSize(usize),
    Utilization {
        resource: Text,
        percent: i64,
    },
    RecentScaleUp,
    ClusterUnhealthy,
    /// No controller that cluster-autoscaler knows would recreate it.
    Unreplicated(Arc<Pod>),
    /// It is in kube-system, and has no budget.
    SystemPod(Arc<Pod>),
    LocalStorage {
        pod: Arc<Pod>,
        volume: Text,
    },
}

impl Removal {
    pub fn verdict(&self) -> RemovalVerdict {
        match self {
            Self { keeps, .. } if !keeps.is_empty() => RemovalVerdict::Keep,
            Self { doubt: Some(_), .. } => RemovalVerdict::Unknown,
            Self { replacement: Some(_), .. } => RemovalVerdict::Replace,
            _ => RemovalVerdict::Delete,
        }
    }
}

impl Keeps {
    /// Its name in reports.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unmanaged => "unmanaged",
            Self::Uninitialized => "uninitialized",
            Self::NodeAnnotation(_) => "node-do-not-disrupt",
            Self::PodAnnotation(..) => "pod-do-not-disrupt",
            Self::Budget { .. } => "pdb",
            Self::SeveralBudgets { .. } => "several-pdbs",
            Self::StaticPool => "static-pool",
            Self::ConsolidateNever => "consolidate-never",
            Self::WhenEmpty => "when-empty",
            Self::ConsolidateAfter(_) => "consolidate-after",
            Self::PoolBudget { .. } => "budget",
            Self::FitsNowhere { .. } => "pods-fit-nowhere",
            Self::SeveralNodes(_) => "needs-several-nodes",
            Self::NothingCheaper => "nothing-cheaper",
            Self::SpotToSpot => "spot-to-spot",
            Self::MinSize(_) => "min-size",
            Self::Utilization { .. } => "utilization",
            Self::RecentScaleUp => "recent-scale-up",
            Self::ClusterUnhealthy => "cluster-unhealthy",
            Self::Unreplicated(_) => "unreplicated-pod",
            Self::SystemPod(_) => "system-pod",
            Self::LocalStorage { .. } => "local-storage",
        }
    }

    pub(super) fn fits_nowhere(cluster: &Cluster, pod: &Pod, pools: Vec<PoolBlock>) -> Self {
        let groups = Filtered::run(cluster, pod).groups();
        Self::FitsNowhere { pod: pod.clone().into(), groups, pools, cluster: cluster.clone().into() }
    }
}

pub(super) fn is_daemon(pod: &Pod) -> bool {
    pod.metadata.controller_ref().is_some_and(|owner| owner.known_kind() == Some(Kind::DaemonSet))
}

/// The pods that need another node once theirs is gone.
pub(super) fn movable_pods(cluster: &Cluster, node: NodeId) -> impl Iterator<Item = &Arc<Pod>> {
    cluster.pods_on(node).filter(|pod| pod.is_active() && !pod.is_mirror() && !is_daemon(pod))
}

/// The cluster without a node, and these of its pods without a node, the largest first.
pub(super) fn vacate<'a>(
    cluster: &Cluster,
    node: NodeId,
    moving: impl Iterator<Item = &'a Arc<Pod>>,
) -> (Cluster, Vec<Pod>) {
    let mut rest = cluster.clone();
    cluster.pods_on(node).for_each(|pod| rest.delete(&pod.metadata.reference()));
    rest.delete(&cluster.node(node).metadata.reference());
    let pods = moving.map(|pod| pod.unscheduled()).sorted_by_cached_key(|pod| {
        let requests = pod_total(pod, Counting::Requests);
        (Reverse((requests.units(CPU), requests.units(MEMORY))), pod.metadata.creation_timestamp)
    });
    (rest, pods.collect())
}
