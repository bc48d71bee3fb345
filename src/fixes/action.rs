//! One thing that an operator could do, and how much it would hurt.

use super::{Field, Relax, SpecEdit, Why};
use crate::model::*;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Spec(SpecEdit),
    /// Deletes pods that are older than their template.
    Renew,
    Ungate(Vec<Text>),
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
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NewNodes {
    pub like: Text,
    pub count: usize,
    /// What they have that the model does not.
    pub labels: Labels,
    pub resources: ResourceList,
}

impl NewNodes {
    pub fn is_plain_copy(&self) -> bool {
        self.labels.is_empty() && self.resources.is_empty()
    }
}

impl Action {
    /// Under 10 for a typo, under 40 for what touches only this workload, and more for what touches others.
    pub fn harm(&self) -> u32 {
        match self {
            Self::Spec(edit) => match edit {
                SpecEdit::Rename { field: Field::Scheduler, to, .. } if to == DEFAULT_SCHEDULER => 25,
                SpecEdit::Rename { to, .. } if to.is_empty() => 25,
                SpecEdit::Rename { .. } => 2,
                SpecEdit::Tolerate { instead_of: Some(_), .. } => 3,
                SpecEdit::Amounts { why: Why::WrongUnit, .. } => 2,
                SpecEdit::Amounts { why: Why::Demanded | Why::Bounded, .. } => 12,
                SpecEdit::Amounts { why: Why::Lowered(50..), .. } => 20,
                // A pod with far less than it asked for may be placed only to starve.
                SpecEdit::Amounts { why: Why::Lowered(25..), .. } => 55,
                SpecEdit::Amounts { why: Why::Lowered(_), .. } => 80,
                SpecEdit::Spread { relax: Relax::ScheduleAnyway, .. } => 18,
                SpecEdit::Spread { .. } => 12,
                SpecEdit::PreferPods { .. } => 22,
                SpecEdit::PreferNodes { .. } => 26,
                SpecEdit::DropSelector(_) => 28,
                SpecEdit::Tolerate { .. } => 24,
                SpecEdit::DropHostPort(_) => 35,
                SpecEdit::DropResource(_) | SpecEdit::EmptyDir(_) => 150,
            },
            Self::Renew => 1,
            Self::Reclass { is_typo: true, .. } | Self::SetQuota { is_typo: true, .. } => 2,
            Self::CreateServiceAccount(_) => 12,
            Self::UnpinClaim(_) => 21,
            Self::CreateClaim { .. } => 20,
            Self::Reclass { same_provisioner, .. } => {
                if *same_provisioner {
                    30
                } else {
                    20
                }
            }
            Self::Ungate(_) => 38,
            Self::SetQuota { .. } => 40,
            Self::Uncordon(_) => 42,
            Self::LabelNode { .. } => 44,
            Self::Move(pods) => 44 + 3 * pods.len() as u32,
            Self::AddNodes(new) => {
                if new.is_plain_copy() {
                    50
                } else {
                    75
                }
            }
            Self::Await(_) => 10,
            Self::ReuseVolume(_) => 70,
            Self::DeleteBare(_) => 200,
        }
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
                SpecEdit::DropHostPort(_) => "drop-host-port",
                SpecEdit::DropResource(_) => "drop-resource",
                SpecEdit::EmptyDir(_) => "empty-dir",
                SpecEdit::Spread { .. } => "relax-spread",
                SpecEdit::PreferPods { .. } => "soften-pod-affinity",
            },
            Self::Renew => "renew-pod",
            Self::Ungate(_) => "remove-gate",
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
        }
    }
}
