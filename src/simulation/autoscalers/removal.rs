//! Whether an autoscaler would remove a node, and all that keeps it.

use std::{cmp::Reverse, sync::Arc};

use serde::Serialize;

use super::{PoolBlock, ScaleUp, UnknownInput};
use crate::{
    admission::{BudgetState, EvictionBlock},
    cluster::{Autoscaler, Cluster, Counting, NodeId, pod_total},
    model::{Budget, CPU, MEMORY, PersistentVolume, Pod, Ref, Text},
    simulation::{BarredNodes, Stuck, StuckCause},
    sorting::Ordered,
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
    pub keeps: Vec<RemovalBlocker>,
    /// The cheaper instance type that would take its place.
    pub replacement: Option<Text>,
    pub doubt: Option<UnknownInput>,
    /// How many nodes its group has above its minimum, where it has one.
    pub spare: Option<usize>,
}

#[derive(Clone)]
pub enum RemovalBlocker {
    /// It is in no pool or group.
    Unmanaged,
    ControlPlane,
    Uninitialized,
    /// With the annotation's key.
    NodeAnnotation(&'static str),
    PodAnnotation(Arc<Pod>, &'static str),
    Eviction(Arc<Pod>, EvictionBlock),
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
    /// The replacement of one of its pods would not run.
    Stranded(Stuck),
    SeveralNodes,
    NothingCheaper,
    SpotToSpot,
    MinSize(usize),
    Utilization {
        resource: Text,
        percent: i64,
        threshold: i64,
    },
    /// The cluster grew within this many seconds.
    RecentScaleUp(i64),
    /// cluster-autoscaler has `--scale-down-enabled=false`.
    ScaleDownOff,
    /// Under Karpenter's Balanced policy, the percentages of the pool's cost that it saves and of its pods that it disrupts.
    TooDisruptive {
        saved: i64,
        disrupted: i64,
    },
    /// It is a Fargate or virtual node, which holds no machine that is idle.
    Serverless,
    ClusterUnhealthy,
    /// Nothing would recreate it, or no controller that cluster-autoscaler knows.
    Unreplicated(Arc<Pod>),
    /// It is in kube-system, and has no budget. With the age in seconds from which it keeps nothing, if there is one.
    SystemPod(Arc<Pod>, Option<i64>),
    LocalStorage {
        pod: Arc<Pod>,
        volume: Text,
    },
    /// No other node can reach this volume.
    LastToReach(Arc<PersistentVolume>),
    /// Ending its pod would fail this Job for good.
    JobFails(Ref),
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

impl RemovalBlocker {
    /// The pod on the node that it is about.
    pub fn pod(&self) -> Option<&Arc<Pod>> {
        match self {
            Self::PodAnnotation(pod, _)
            | Self::Eviction(pod, _)
            | Self::Unreplicated(pod)
            | Self::SystemPod(pod, _)
            | Self::LocalStorage { pod, .. } => Some(pod),
            Self::Stranded(stuck) => Some(&stuck.pod),
            _ => None,
        }
    }

    /// Whether it passes by itself.
    pub fn is_a_wait(&self) -> bool {
        matches!(self, Self::ConsolidateAfter(_) | Self::RecentScaleUp(_) | Self::Uninitialized)
    }

    /// Whether somebody's setting keeps the node, rather than its use, its price or time.
    pub fn is_a_setting(&self) -> bool {
        match self {
            Self::Stranded(stuck) => stuck.merely_full().next().is_none(),
            Self::NodeAnnotation(_)
            | Self::ConsolidateNever
            | Self::ScaleDownOff
            | Self::WhenEmpty
            | Self::PoolBudget { .. }
            | Self::MinSize(_) => true,
            _ => self.pod().is_some(),
        }
    }

    /// Its name in reports.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unmanaged | Self::Serverless => "unmanaged",
            Self::Uninitialized => "uninitialized",
            Self::NodeAnnotation(_) => "node-do-not-disrupt",
            Self::PodAnnotation(..) => "pod-do-not-disrupt",
            Self::ControlPlane => "control-plane",
            Self::Eviction(_, EvictionBlock::Budget { .. }) => "pdb",
            Self::Eviction(_, EvictionBlock::SeveralBudgets(_)) => "several-pdbs",
            Self::Eviction(..) => "not-evictable",
            Self::StaticPool => "static-pool",
            Self::ConsolidateNever => "consolidate-never",
            Self::WhenEmpty => "when-empty",
            Self::ConsolidateAfter(_) => "consolidate-after",
            Self::PoolBudget { .. } => "budget",
            Self::Stranded(stuck) if stuck.is_unschedulable() => "pods-fit-nowhere",
            Self::Stranded(_) => "irreplaceable",
            Self::SeveralNodes => "needs-several-nodes",
            Self::NothingCheaper => "nothing-cheaper",
            Self::SpotToSpot => "spot-to-spot",
            Self::MinSize(_) => "min-size",
            Self::Utilization { .. } => "utilization",
            Self::ScaleDownOff => "scale-down-disabled",
            Self::TooDisruptive { .. } => "too-disruptive",
            Self::RecentScaleUp(_) => "recent-scale-up",
            Self::ClusterUnhealthy => "cluster-unhealthy",
            Self::Unreplicated(_) => "unreplicated-pod",
            Self::SystemPod(..) => "system-pod",
            Self::LocalStorage { .. } => "local-storage",
            Self::LastToReach(_) => "local-volume",
            Self::JobFails(_) => "job-fails",
        }
    }

    /// `pools` says why no new node would serve.
    pub(super) fn fits_nowhere(cluster: &Cluster, pod: &Pod, pools: Vec<PoolBlock>) -> Self {
        let scale_up = (!pools.is_empty()).then(|| ScaleUp { blocks: pools, ..ScaleUp::default() }.into());
        let pod = Arc::new(pod.clone());
        let cause = StuckCause::Unschedulable(BarredNodes::of(cluster, &pod, &Default::default()), scale_up);
        Self::Stranded(Stuck { pod, cause })
    }

    /// For a budget whose status allows nothing, which is what the autoscalers go by.
    pub(super) fn budget(cluster: &Cluster, pod: &Arc<Pod>, budget: &Arc<Budget>) -> Self {
        let (state, budget) = (BudgetState::of(cluster, budget), budget.clone());
        Self::Eviction(
            pod.clone(),
            EvictionBlock::Budget { budget, state, waits_for: Vec::new(), inaction: None }
                .with_cause(cluster, []),
        )
    }
}

pub(super) fn is_daemon(pod: &Pod) -> bool {
    pod.metadata.controller_ref().is_some_and(|owner| owner.is_built_in_daemon())
}

/// The pods that need another node once theirs is gone.
pub fn movable_pods(cluster: &Cluster, node: NodeId) -> impl Iterator<Item = &Arc<Pod>> {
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
    let pods = moving.map(|pod| pod.unscheduled()).ordered_by_cached_key(|pod| {
        let requests = pod_total(pod, Counting::Requests);
        (Reverse((requests.units(CPU), requests.units(MEMORY))), pod.metadata.creation_timestamp)
    });
    (rest, pods.collect())
}
