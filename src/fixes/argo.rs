//! For an Argo Rollout that could not be read. It keeps its pod template where its ReplicaSet does, so a typo that is
//! mended there in simulation is mended in the Rollout for real. Its strategy is unknown, so no other edit is offered.

use super::{Field, SpecEdit};
use crate::model::{Meta, Ref};

/// The Rollout that made this ReplicaSet.
pub fn rollout_above(set: &Meta) -> Option<Ref> {
    let is_rollout = |owner: &Ref| owner.is_custom() && owner.behaviour().child == Some(set.kind);
    set.controller_ref().filter(is_rollout)
}

pub(super) fn is_offered(edit: &SpecEdit) -> bool {
    matches!(edit, SpecEdit::Rename { field: Field::NodeLabelKey | Field::NodeLabelValue(_), .. })
}
