//! Whether a node would come for a pod, and what stops each pool.

use std::sync::Arc;

use serde::Serialize;

use super::{PlannedNode, Values};
use crate::{
    cluster::{Autoscaler, Cluster, NodeSet},
    model::{Pod, Quantity, Ref, Taint, Text},
    scheduler::{Filtered, Group, Reason},
    simulation::NodeTemplate,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ScaleUpVerdict {
    Yes,
    No,
    Unknown,
}

#[derive(Clone, Default)]
pub struct ScaleUp {
    /// The node that would come, and on which the scheduler would run the pod.
    pub node: Option<NodeTemplate>,
    /// That node has been asked for already.
    pub is_launching: bool,
    /// One for each pool that refuses, or one for all.
    pub blocks: Vec<PoolBlock>,
    /// Pools that might serve. Beside a `node`, those that would be tried before its own.
    pub doubts: Vec<(Option<Text>, UnknownInput)>,
    /// What else Karpenter could launch in its place.
    pub(in crate::simulation) planned: Option<PlannedNode>,
}

#[derive(Clone)]
pub struct PoolBlock {
    pub by: Autoscaler,
    /// None where the autoscaler refuses the pod outright.
    pub pool: Option<Text>,
    /// The NodePool, or cluster-autoscaler's status.
    pub object: Option<Ref>,
    pub cause: NoNode,
}

#[derive(Clone)]
pub enum NoNode {
    /// A DaemonSet's pod belongs to one node.
    DaemonPod,
    /// The pod selects by `matchFields`, the hostname, or another label that Karpenter reserves.
    ReservedSelector(Text),
    /// The pod demands a node that is in no NodePool.
    AvoidsPools,
    Claim(Reason),
    DeviceClaims,
    /// Its priority is below cluster-autoscaler's cutoff, which is this.
    Expendable(i32),
    /// It would fit a node if the pods below that cutoff were gone, and cluster-autoscaler leaves that to preemption.
    FitsWithoutExpendablePods(i32),
    /// The autoscaler runs in this workload, which has no ready pod.
    Stopped(Ref),
    /// One more node would pass this flag of cluster-autoscaler.
    ClusterLimit {
        flag: &'static str,
        most: i64,
    },
    /// cluster-autoscaler halts while too many nodes are unready.
    ClusterUnhealthy,
    /// With the condition's message, and the node class if that is to blame.
    NotReady {
        class: Option<Ref>,
        message: Text,
    },
    Static,
    Taint(Taint),
    HostPort {
        port: i32,
        daemon_set: Ref,
    },
    /// `offered` is none for a label that the pool's nodes do not get. `claim` is set if a volume asks.
    Label {
        key: Text,
        wanted: Values,
        offered: Option<Values>,
        claim: Option<Text>,
    },
    /// The pool has no domain of this key that the rule allows.
    Topology {
        key: Text,
        rule: DomainRuleKind,
    },
    /// No instance type has these labels together, or none is on offer in these zones and capacity types.
    NoType(Vec<(Text, Values)>),
    /// In thousandths. `wanted` includes DaemonSets, and `most` is what the largest type has.
    TooLarge {
        resource: Text,
        wanted: i128,
        daemons: i128,
        most: i128,
    },
    MinValues {
        key: Text,
        wanted: usize,
        found: usize,
    },
    /// In thousandths: what the pool has, and what it would have with the smallest node that serves.
    Limit {
        resource: Text,
        limit: Quantity,
        used: i128,
        needed: i128,
    },
    MaxSize(usize),
    /// With the cloud's error, which old releases leave out.
    Backoff(Text),
    GroupUnhealthy,
    /// The scheduler would not run the pod on the pool's node. Karpenter would launch it all the same.
    Unschedulable(Arc<Trial>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DomainRuleKind {
    Spread,
    Affinity,
    AntiAffinity,
}

/// A cluster with one more node, and what bars the pod from that node.
pub struct Trial {
    pub cluster: Cluster,
    pub group: Group,
}

/// What an answer hangs on that cannot be seen.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum UnknownInput {
    /// Its NodePools and NodeClaims, or its status ConfigMap.
    Unread(Autoscaler),
    /// No instance type that the cluster shows would serve, but another might.
    UnseenType,
    /// The pool may launch in a domain of this key that no node shows.
    UnseenDomain(Text),
    /// Which nodes get this label is the cloud's to say.
    UnseenLabel(Text),
    /// The scheduler would run the pod on only some of the nodes that the autoscaler picks among.
    ByChance,
    Prices,
    /// A group at zero nodes takes its labels, taints and size from the cloud.
    EmptyGroup,
    /// A group has nodes, but which they are cannot be told from their names and labels.
    UnmatchedNodes,
    /// The status is this many seconds old, so cluster-autoscaler may not be running.
    StaleStatus(i64),
    /// cluster-autoscaler's pod has this flag, but does not show its value.
    UnreadableFlag(&'static str),
    /// The pods or the budgets were not all read.
    UnseenPods,
    /// The PersistentVolumes were not read, and a node may hold the only copy of one.
    UnseenVolumes,
}

impl ScaleUp {
    pub fn verdict(&self) -> ScaleUpVerdict {
        match self.node {
            Some(_) => ScaleUpVerdict::Yes,
            None if self.doubts.is_empty() => ScaleUpVerdict::No,
            None => ScaleUpVerdict::Unknown,
        }
    }

    /// Whether nothing is known, but that an autoscaler runs.
    pub fn is_unread(&self) -> bool {
        self.node.is_none()
            && self.blocks.is_empty()
            && self.doubts.iter().all(|(_, doubt)| matches!(doubt, UnknownInput::Unread(_)))
    }

    /// The pool that the node would come from.
    pub fn pool(&self) -> Option<&Text> {
        self.node.as_ref()?.pool.as_ref()
    }
}

/// Asks the scheduler about each node that an autoscaler may pick. None where it would use only some of them.
pub(super) fn try_nodes(cluster: &Cluster, pod: &Pod, nodes: &[NodeTemplate]) -> Option<Result<(), NoNode>> {
    let refusal = |template: &NodeTemplate| {
        let mut cluster = cluster.clone();
        let node = NodeSet::from_iter(template.add_to(&mut cluster, 1));
        let group = Filtered::run(&cluster, pod).group(node);
        (!group.reasons.is_empty()).then(|| NoNode::Unschedulable(Arc::new(Trial { cluster, group })))
    };
    let mut refusals: Vec<_> = nodes.iter().filter_map(refusal).collect();
    match refusals.len() {
        0 => Some(Ok(())),
        count => (count == nodes.len()).then(|| Err(refusals.swap_remove(0))),
    }
}
