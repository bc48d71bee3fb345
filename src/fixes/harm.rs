//! How much an action costs whoever takes it. Fixes are tried and offered in this order.

use super::{Action, Field, QueueEdit, Relax, SpecEdit, Why, risk::keeps_system_nodes};
use crate::{model::DEFAULT_SCHEDULER, sorting::Ordered};

/// From least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    /// It corrects a slip, such as a misspelt name or a wrong unit.
    CorrectsMistake,
    UndoesCause,
    /// It gives up nothing: it waits, restarts, or states what admission demands.
    GivesUpNothing,
    /// The workload makes do with a little less, but runs where it was meant to.
    ChangesThisWorkload,
    /// The workload may then run on nodes that it was kept from.
    WidensPlacement,
    /// The workload loses a setting that it may depend on.
    DropsSetting,
    /// It changes a quota, a budget, a pool or a node, which others rely on too.
    AffectsOthers,
    MovesOtherPods,
    AddsNodes,
    /// A workload may starve, lose replicas or take nodes that are kept for other work, or many pods restart.
    EndangersWorkload,
    /// It takes hardware that the cluster lacks, a volume with old data, or the nodes of the cluster's own components.
    LastResort,
    LosesDataOrDevice,
    DeletesPodForGood,
}

/// A sort key for a list of actions. The worst one decides, and then the next.
pub(super) fn of_all<'a>(actions: impl IntoIterator<Item = &'a Action>) -> Vec<Harm> {
    actions.into_iter().map(Action::harm).ordered().rev().collect()
}

impl Action {
    /// Whether it gives something up, rather than undoing a cause or stating what admission demands.
    pub(super) fn is_concession(&self) -> bool {
        self.harm() > Harm::GivesUpNothing
    }

    pub fn harm(&self) -> Harm {
        match self {
            Self::Spec(edit) => of_spec_edit(edit),
            Self::Queue(edit) => match edit {
                QueueEdit::Submit { is_typo: true, .. }
                | QueueEdit::PriorityClass { .. }
                | QueueEdit::Relabel { .. } => Harm::CorrectsMistake,
                QueueEdit::Parallelism { from, to } if to * 2 < *from => Harm::EndangersWorkload,
                QueueEdit::Parallelism { .. } => Harm::ChangesThisWorkload,
                QueueEdit::Submit { .. } => Harm::WidensPlacement,
                QueueEdit::Cover { .. } | QueueEdit::Raise { .. } => Harm::AffectsOthers,
            },
            Self::Renew(_)
            | Self::DrainFlags(_)
            | Self::Reclass { is_typo: true, .. }
            | Self::SetQuota { is_typo: true, .. } => Harm::CorrectsMistake,
            Self::Uncordon(_)
            | Self::Undo { .. }
            | Self::RestartPod(_)
            | Self::DeleteUnready(_)
            | Self::NoSurge { is_only_replica: false } => Harm::UndoesCause,
            Self::MinReplicas { .. } => Harm::GivesUpNothing,
            Self::Scale { from, to } if to > from => Harm::GivesUpNothing,
            Self::Await(_) | Self::Restart | Self::SkipOverdue | Self::CreateServiceAccount(_) => {
                Harm::GivesUpNothing
            }
            Self::OneUnavailable
            | Self::UnpinClaim(_)
            | Self::CreateClaim { .. }
            | Self::Reclass { same_provisioner: false, .. } => Harm::ChangesThisWorkload,
            Self::Reclass { .. } | Self::Annotate { .. } | Self::Ungate { .. } => Harm::DropsSetting,
            Self::SetQuota { .. }
            | Self::Pool(_)
            | Self::LabelNode { .. }
            | Self::Budget(_)
            | Self::Recreate
            | Self::NoSurge { is_only_replica: true } => Harm::AffectsOthers,
            Self::Move(pods) if pods.len() <= 2 => Harm::MovesOtherPods,
            Self::AddNodes(new) if new.is_plain_copy() => Harm::AddsNodes,
            Self::Move(_) | Self::Scale { .. } => Harm::EndangersWorkload,
            Self::AddNodes(_) | Self::OutOfService(_) | Self::RemoveFinalizers(_) | Self::ReuseVolume(_) => {
                Harm::LastResort
            }
            Self::DeleteBare(_) => Harm::DeletesPodForGood,
        }
    }
}

fn of_spec_edit(edit: &SpecEdit) -> Harm {
    match edit {
        SpecEdit::Rename { field: Field::Scheduler, to, .. } if to == DEFAULT_SCHEDULER => {
            Harm::WidensPlacement
        }
        SpecEdit::Rename { to, .. } if to.is_empty() => Harm::WidensPlacement,
        SpecEdit::Rename { .. }
        | SpecEdit::Tolerate { instead_of: Some(_), .. }
        | SpecEdit::Amounts { why: Why::WrongUnit, .. } => Harm::CorrectsMistake,
        SpecEdit::Spread { relax: Relax::ScheduleAnyway, .. }
        | SpecEdit::Amounts { why: Why::Lowered(50..), .. }
        | SpecEdit::PreferPods { .. } => Harm::ChangesThisWorkload,
        SpecEdit::Amounts { why: Why::Demanded | Why::Bounded, .. }
        | SpecEdit::Spread { .. }
        | SpecEdit::LeaveToClass(_)
        | SpecEdit::Secure(_) => Harm::GivesUpNothing,
        SpecEdit::Tolerate { taint, .. } if keeps_system_nodes(taint) => Harm::LastResort,
        SpecEdit::Tolerate { reserved: Some(_), .. } | SpecEdit::Amounts { why: Why::Lowered(25..), .. } => {
            Harm::EndangersWorkload
        }
        SpecEdit::Amounts { why: Why::Lowered(_), .. } => Harm::LastResort,
        SpecEdit::Tolerate { .. } | SpecEdit::PreferNodes { .. } => Harm::WidensPlacement,
        SpecEdit::DropSelector(_) | SpecEdit::DropHostPort(_) => Harm::DropsSetting,
        SpecEdit::DropResource(_) | SpecEdit::EmptyDir(_) => Harm::LosesDataOrDevice,
    }
}
