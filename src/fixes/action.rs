//! One thing that an operator could do to make a pod run or a drain finish.

use super::{PoolEdit, QueueEdit, SpecEdit, Why};
use crate::{
    admission::QuotaExceeded,
    analysis::drain::MissingFlag,
    model::{BudgetSpec, IntOrPercent, Labels, Quantity, Ref, ResourceList, Text},
};

/// An action, and the workload, bare pod or budget that it is for. Names in it are of that namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FixStep {
    pub subject: Ref,
    pub action: Action,
}

impl FixStep {
    pub(super) fn all(subject: &Ref, actions: impl IntoIterator<Item = Action>) -> Vec<Self> {
        actions.into_iter().map(|action| Self { subject: subject.clone(), action }).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Spec(SpecEdit),
    /// Deletes pods that are older than their template.
    Renew(Vec<Ref>),
    /// A StatefulSet replaces a broken pod only once it is deleted.
    DeleteUnready(Ref),
    Ungate {
        gates: Vec<Text>,
        pods: Vec<Ref>,
    },
    /// The rollout takes an old pod down first.
    OneUnavailable,
    /// A rollout that is under way frees an old pod's room before it makes each new pod.
    NoSurge {
        is_only_replica: bool,
    },
    Recreate,
    Scale {
        from: usize,
        to: usize,
    },
    /// Raises the minimum of the subject's HorizontalPodAutoscaler, and its maximum if that is lower.
    MinReplicas {
        autoscaler: Text,
        to: usize,
    },
    /// After a cordon, so that the new pod starts elsewhere before the old one goes.
    Restart,
    /// `kubectl rollout undo`. What it changes is not known in full, since no environment value or command is read.
    Undo {
        revision: Option<u64>,
    },
    /// Taints a dead node, so that the control plane deletes its pods and detaches their disks.
    OutOfService(Text),
    RemoveFinalizers(Ref),
    /// Deletes a pod, so that its controller starts it afresh.
    RestartPod(Ref),
    Budget(Loosen),
    DrainFlags(Vec<MissingFlag>),
    SkipOverdue,
    LabelNode {
        node: Text,
        key: Text,
        value: Text,
    },
    Uncordon(Text),
    /// Deletes pods that are in the way. Their controllers make new ones elsewhere.
    Move(Vec<Ref>),
    /// Deletes a pod that nothing recreates.
    DeleteBare(Ref),
    AddNodes(NewNodes),
    /// Lets a pod that is already terminating go.
    Await(Ref),
    CreateClaim {
        name: Text,
        class: Text,
    },
    Reclass {
        claim: Text,
        from: Text,
        to: Text,
        is_typo: bool,
        same_provisioner: bool,
    },
    /// Forgets the node that a claim was to be provisioned for.
    UnpinClaim(Text),
    /// Offers a Released volume again.
    ReuseVolume(Text),
    SetQuota {
        quota: Text,
        resource: Text,
        from: Quantity,
        to: Quantity,
        is_typo: bool,
    },
    CreateServiceAccount(Text),
    Pool(PoolEdit),
    Queue(QueueEdit),
    /// Sets or removes an annotation: of a node, of a pod, or of the pods that a workload makes.
    Annotate {
        key: &'static str,
        value: Option<&'static str>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NewNodes {
    pub like: Text,
    pub count: usize,
    /// What they have that the model does not.
    pub labels: Labels,
    pub resources: ResourceList,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Loosen {
    OneUnavailable,
    /// A plain number needs no owner's scale.
    MinAvailable(usize),
    UnhealthyMayGo,
    Delete,
}

impl Loosen {
    pub(super) fn apply_to(self, spec: &mut BudgetSpec) {
        let number = |count: usize| Some(IntOrPercent::Int(count as i64));
        match self {
            Self::OneUnavailable => (spec.min_available, spec.max_unavailable) = (None, number(1)),
            Self::MinAvailable(least) => (spec.min_available, spec.max_unavailable) = (number(least), None),
            Self::UnhealthyMayGo => spec.unhealthy_pod_eviction_policy = "AlwaysAllow".into(),
            Self::Delete => {}
        }
    }
}

impl NewNodes {
    pub fn is_plain_copy(&self) -> bool {
        self.labels.is_empty() && self.resources.is_empty()
    }
}

impl Action {
    /// To the least that admits every pod.
    pub(super) fn raise_quota(exceeded: &QuotaExceeded) -> Self {
        let QuotaExceeded { quota, resource, hard, .. } = exceeded;
        let (quota, to) = (quota.metadata.name.clone(), Quantity::from_milli(resource, exceeded.needed()));
        Self::SetQuota { quota, resource: resource.clone(), from: hard.clone(), to, is_typo: false }
    }

    /// Takes in a later action that is more of the same, and says whether it did.
    pub(super) fn absorb(&mut self, later: &Self) -> bool {
        match (self, later) {
            (Self::AddNodes(nodes), Self::AddNodes(more))
                if *nodes == (NewNodes { count: nodes.count, ..more.clone() }) =>
            {
                nodes.count += more.count;
            }
            (
                Self::SetQuota { quota, resource, to, .. },
                Self::SetQuota { quota: same, resource: key, to: higher, .. },
            ) if quota == same && resource == key => {
                *to = higher.clone();
            }
            (
                Self::Pool(PoolEdit::Limit { pool, resource, to, .. }),
                Self::Pool(PoolEdit::Limit { pool: same, resource: key, to: higher, .. }),
            ) if pool == same && resource == key => *to = higher.clone(),
            (Self::Queue(earlier), Self::Queue(later)) => return earlier.absorb(later),
            _ => return false,
        }
        true
    }

    /// Whether it deletes a pod for good, or takes a pod's device or claim away.
    pub(super) fn is_destructive(&self) -> bool {
        matches!(self, Self::DeleteBare(_) | Self::Spec(SpecEdit::DropResource(_) | SpecEdit::EmptyDir(_)))
    }

    /// Whether it is about pods that exist now, and so cannot be part of a change to files.
    pub(super) fn touches_pods(&self) -> bool {
        matches!(
            self,
            Self::Move(_) | Self::DeleteBare(_) | Self::Await(_) | Self::Renew(_) | Self::Ungate { .. }
        )
    }

    /// A name for scripts.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Spec(edit) => match edit {
                SpecEdit::Rename { .. } => "rename",
                SpecEdit::Tolerate { instead_of: Some(_), .. } => "correct-toleration",
                SpecEdit::Tolerate { .. } => "tolerate",
                SpecEdit::Amounts { why: Why::WrongUnit, .. } => "correct-unit",
                SpecEdit::Amounts { why: Why::Lowered(_), .. } => "lower-request",
                SpecEdit::Amounts { .. } => "set-resources",
                SpecEdit::DropSelector(_) => "drop-selector",
                SpecEdit::PreferNodes { .. } => "soften-node-affinity",
                SpecEdit::Secure(_) => "set-security-context",
                SpecEdit::DropHostPort(_) => "drop-host-port",
                SpecEdit::LeaveToClass(_) => "leave-to-class",
                SpecEdit::DropResource(_) => "drop-resource",
                SpecEdit::EmptyDir(_) => "empty-dir",
                SpecEdit::Spread { .. } => "relax-spread",
                SpecEdit::PreferPods { .. } => "soften-pod-affinity",
            },
            Self::Renew(_) | Self::DeleteUnready(_) | Self::RestartPod(_) => "renew-pod",
            Self::Undo { .. } => "undo-rollout",
            Self::OutOfService(_) => "out-of-service",
            Self::RemoveFinalizers(_) => "remove-finalizers",
            Self::OneUnavailable | Self::NoSurge { .. } | Self::Recreate => "change-strategy",
            Self::Scale { .. } => "scale",
            Self::MinReplicas { .. } => "raise-min-replicas",
            Self::Restart => "restart",
            Self::Budget(Loosen::Delete) => "delete-budget",
            Self::Budget(_) => "loosen-budget",
            Self::DrainFlags(_) | Self::SkipOverdue => "add-flag",
            Self::Ungate { .. } => "remove-gate",
            Self::LabelNode { .. } => "label-node",
            Self::Uncordon(_) => "uncordon",
            Self::Move(_) => "move-pods",
            Self::DeleteBare(_) => "delete-pod",
            Self::AddNodes(_) => "add-nodes",
            Self::Await(_) => "await-pod",
            Self::CreateClaim { .. } => "create-claim",
            Self::Reclass { .. } => "reclass-claim",
            Self::UnpinClaim(_) => "unpin-claim",
            Self::ReuseVolume(_) => "reuse-volume",
            Self::SetQuota { .. } => "set-quota",
            Self::CreateServiceAccount(_) => "create-service-account",
            Self::Pool(PoolEdit::Limit { .. }) => "raise-pool-limit",
            Self::Pool(PoolEdit::Allow { .. }) => "widen-pool",
            Self::Pool(_) => "allow-consolidation",
            Self::Queue(edit) => edit.kind(),
            Self::Annotate { .. } => "annotate",
        }
    }
}
