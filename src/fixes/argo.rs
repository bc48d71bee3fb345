//! An Argo Rollout keeps its pod template where a Deployment does, so a typo that is mended in its ReplicaSet in
//! simulation is mended in the Rollout for real. Its steps are not simulated, so no other edit is offered.

use super::{Field, SpecEdit};
use crate::model::{Kind, Meta, Ref};

/// The Rollout that made this ReplicaSet.
pub fn rollout_above(set: &Meta) -> Option<Ref> {
    let is_rollout = |owner: &Ref| owner.kind == "Rollout" && owner.api_version.starts_with("argoproj.io/");
    set.controller_ref().filter(|owner| set.kind == Kind::ReplicaSet && is_rollout(owner))
}

pub(super) fn is_offered(edit: &SpecEdit) -> bool {
    matches!(edit, SpecEdit::Rename { field: Field::NodeLabelKey | Field::NodeLabelValue(_), .. })
}
