//! What an operator does about a pod that a drain is after. Each function reads the cluster, and none changes it.

mod kubevirt;
mod longhorn;
mod rook;
mod strimzi;
mod switchover;

use std::sync::Arc;

pub use kubevirt::stays_stopped;

use super::{EvictionBlock, Evictions, eviction_denials};
use crate::{
    cluster::Cluster,
    model::{Kind, KnownOperator, Opens, Pod, Roles, Text},
};

/// What an operator does so that a pod can leave.
#[derive(Clone, Debug)]
pub enum Intervention {
    /// The pod and this standby swap their roles, and the pod is then evicted as a standby.
    SwitchesOver(Arc<Pod>, &'static Roles),
    /// It deletes this standby first, to have one on a node that is not cordoned.
    MovesStandby(Arc<Pod>),
    /// It deletes the pod, whatever its budget allows.
    Deletes,
    /// It deletes the budget, since the other pods that are down share this failure domain.
    FreesDomain(Text),
    /// It deletes the budget, since the node holds no volume's last replica.
    FreesNode,
    Migrates,
}

/// Why an operator does not let a pod leave.
#[derive(Clone, Debug, PartialEq)]
pub enum Inaction {
    NotRunning,
    /// The snapshot is a plain list without this kind.
    NotListed(Kind),
    UnreadyMember(Text),
    /// The budget wants more members than have a pod.
    MissingMember,
    /// The primary is the only member.
    Alone,
    /// Every standby is on a cordoned node, or is not ready.
    NoStandby,
    /// This member is on the primary's node too.
    SharesNode(Text),
    /// The operator acts on a new cordon only, and the node had one before.
    WasCordoned,
    /// The operator acts on a cordon only, and Karpenter taints the node instead.
    NotCordoned,
    /// This pod of another failure domain is down.
    OtherDomainDown(Text),
    /// This pod keeps a volume attached to the node.
    VolumeAttached(Text),
    /// This pod keeps a volume attached to the node, and no drain evicts it.
    VolumeOfDaemon(Text),
    /// The node has the last healthy replica of these volumes.
    LastReplica(Vec<Text>),
    /// The replicas of these volumes have to be copied first, and no node can take them.
    NowhereToCopy(Vec<Text>),
    /// This webhook denies with a status that kubectl does not retry. The operator moves the pod later.
    DeniesFirst(&'static str),
    /// With the reason of the machine's condition.
    NotMigratable(Text),
    LeftToExternalController,
    NoRoomToMigrate,
}

impl Inaction {
    /// Whether the obstacle goes away by itself during a drain, or between two tries of one.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::SharesNode(_) | Self::VolumeAttached(_) | Self::DeniesFirst(_))
    }
}

/// None where the operator has nothing to do with this eviction.
type Reaction = Option<Result<Intervention, Inaction>>;

impl Evictions {
    /// Like `admit`, in a drain that has cordoned the pod's node. With None the pod is evicted as any other.
    pub fn admit_in_drain(
        &mut self,
        cluster: &Cluster,
        pod: &Pod,
        was_cordoned: bool,
    ) -> Result<Option<Intervention>, Box<EvictionBlock>> {
        let Some(operator) = pod.known_operator().filter(|_| pod.is_active() && !pod.is_pending()) else {
            return self.admit(cluster, pod).map(|()| None);
        };
        let if_running = |reaction: Result<Intervention, Inaction>| {
            reaction.and_then(|act| is_running(cluster, operator).then_some(act).ok_or(Inaction::NotRunning))
        };
        let at_webhook = match operator.opens {
            Opens::Migrates { webhook } => kubevirt::react(cluster, pod).map(|reaction| (webhook, reaction)),
            Opens::Deletes { webhook } => strimzi::denies(cluster, pod, webhook).then(|| {
                let later = if_running(strimzi::restarts(cluster, pod));
                (webhook, later.and(Err(Inaction::DeniesFirst(webhook))))
            }),
            _ => None,
        };
        if let Some((webhook, reaction)) = at_webhook
            && (reaction.is_ok() || !self.is_released(webhook))
        {
            self.pass_admission(cluster, pod, Some(webhook))?;
            return if_running(reaction).map(Some).map_err(|why| EvictionBlock::Operator(why).into());
        }
        let Err(mut block) = self.admit(cluster, pod) else { return Ok(None) };
        let EvictionBlock::Budget { budget, state, inaction, .. } = &mut *block else { return Err(block) };
        let is_only_tainted = cluster.nodes.named(&pod.node).is_some_and(|node| {
            !node.spec.unschedulable && node.spec.taints.iter().any(|taint| taint.marks_for_removal())
        });
        let reaction = match &operator.opens {
            Opens::HandsOver(Roles { is_forceful: true, .. }) | Opens::WhenCopied if is_only_tainted => {
                Some(Err(Inaction::NotCordoned))
            }
            Opens::HandsOver(roles) => switchover::react(cluster, pod, roles, was_cordoned),
            Opens::Deletes { webhook } => strimzi::react(cluster, pod, webhook),
            Opens::OneDomain { budget: osd_budget, domain } if budget.metadata.name == *osd_budget => {
                rook::react(cluster, pod, budget, state, domain)
            }
            Opens::WhenCopied if budget.metadata.name == pod.metadata.name => {
                Some(longhorn::react(cluster, pod))
            }
            _ => None,
        };
        match reaction.map(if_running) {
            Some(Ok(intervention)) => Ok(Some(intervention)),
            refusal => {
                *inaction = refusal.and_then(Result::err);
                Err(block)
            }
        }
    }
}

/// Whether the operator has a ready pod. It is assumed to if some pods were not read, since the verdict is then in
/// doubt anyway.
fn is_running(cluster: &Cluster, operator: &KnownOperator) -> bool {
    let has_ready_pod = |namespace: &Text| {
        let mut operator_pods =
            operator.runs_as.iter().flat_map(|(key, value)| cluster.pods_labelled(namespace, key, value));
        operator_pods.any(|pod| pod.is_active() && pod.is_ready())
    };
    !cluster.coverage.knows_all(Kind::Pod) || cluster.pods.namespaces().any(has_ready_pod)
}

/// Fails for a plain list that has none of a kind. A list that was refused is "not checked", and makes the verdict unknown.
fn require_listed(cluster: &Cluster, kind: Kind, namespace: &str) -> Result<(), Inaction> {
    let is_left_out =
        cluster.coverage.knows(kind, namespace) && !cluster.coverage.was_listed(kind, namespace);
    if is_left_out { Err(Inaction::NotListed(kind)) } else { Ok(()) }
}

/// Whether a node exists, answers and is not cordoned.
fn is_open(cluster: &Cluster, node: &str) -> bool {
    cluster.nodes.named(node).is_some_and(|node| !node.spec.unschedulable && node.failure().is_none())
}

/// Whether a dry run of the pod's eviction was denied by this webhook. None if none was sent.
fn was_denied_by(cluster: &Cluster, pod: &Pod, webhook: &str) -> Option<bool> {
    let denies = |block: &EvictionBlock| block.denied_by().is_some_and(|name| name == webhook);
    let was_sent = cluster.eviction_answers.contains_key(&pod.metadata.reference());
    was_sent.then(|| eviction_denials(cluster, pod).iter().any(denies))
}
