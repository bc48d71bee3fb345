//! Remedies for claims. None changes a claim that has a volume.

use itertools::Itertools;

use super::{Action, Draft, Field, SpecEdit, rename};
use crate::{
    cluster::spelling,
    model::{Event, PersistentVolume, StorageClass, Text},
    scheduler::{ClaimProblem, ClaimUse, Mismatch, NoVolume, Reason},
    sorting::Ordered,
};

const MAX_CLASSES: usize = 4;

/// Classes that make volumes, the likeliest choice first.
fn provisioning<'a>(draft: &'a Draft) -> impl Iterator<Item = &'a StorageClass> {
    let classes =
        draft.cluster.storage_classes.iter().map(|class| &**class).filter(|class| class.provisions());
    classes.ordered_by_key(|class| {
        (!class.is_default(), !class.waits_for_consumer(), !class.allowed_topologies.is_empty())
    })
}

/// Whether claims of the class are seen to get volumes, or would at least wait for the pod.
fn is_promising(draft: &Draft, class: &StorageClass) -> bool {
    let has_made_one = || draft.cluster.volumes.iter().any(|volume| volume.class() == class.metadata.name);
    class.waits_for_consumer() || class.is_default() || has_made_one()
}

pub(super) fn for_claim(
    draft: &Draft,
    ClaimUse { name, .. }: &ClaimUse,
    problem: &ClaimProblem,
) -> Vec<Action> {
    let claims = draft.cluster.claims.names_within(&draft.pod.metadata.namespace);
    match problem {
        ClaimProblem::Missing => {
            let renamed =
                spelling::closest_value(name, &claims).map(|meant| rename(Field::Claim, name, meant));
            let classes = provisioning(draft).filter(|class| is_promising(draft, class)).take(MAX_CLASSES);
            renamed
                .into_iter()
                .chain(classes.map(|class| Action::CreateClaim {
                    name: name.clone(),
                    class: class.metadata.name.clone(),
                }))
                .collect()
        }
        ClaimProblem::Unbound => reclass(draft, name),
        _ => Vec::new(),
    }
}

pub(super) fn for_no_volume(draft: &Draft, ClaimUse { name, .. }: &ClaimUse, why: &NoVolume) -> Vec<Action> {
    match why {
        NoVolume::SelectedNode(_) => vec![Action::UnpinClaim(name.clone())],
        NoVolume::NoneMatches => {
            let claim = draft.cluster.claims.get(&draft.pod.metadata.namespace, name);
            let is_released = |volume: &PersistentVolume| {
                claim.is_some_and(|claim| {
                    volume.class() == claim.class() && Mismatch::of(claim, volume) == Some(Mismatch::Released)
                })
            };
            let released = draft.cluster.volumes.iter().filter(|volume| is_released(volume)).take(2);
            released
                .map(|volume| Action::ReuseVolume(volume.metadata.name.clone()))
                .chain(reclass(draft, name))
                .collect()
        }
        NoVolume::Topology(_) | NoVolume::Capacity { .. } => reclass(draft, name),
    }
}

/// Ways for the pod to do without a claim that this reason is about. The claim and its data stay.
pub(in crate::fixes) fn drop_volumes(draft: &Draft, reason: &Reason) -> impl Iterator<Item = Action> + use<> {
    let claims = match reason {
        Reason::VolumeAffinity { claim, .. }
        | Reason::VolumeZone { claim, .. }
        | Reason::ClaimInUse { claim, .. }
        | Reason::Claim(claim, _) => vec![claim.name.clone()],
        Reason::AttachLimit { .. } => draft.pod.claim_names().collect(),
        _ => Vec::new(),
    };
    claims.into_iter().map(|claim| Action::Spec(SpecEdit::EmptyDir(claim)))
}

/// Ways to attach one volume fewer.
pub(super) fn without_unbound(draft: &Draft) -> impl Iterator<Item = Action> {
    let claims = draft
        .pod
        .claim_names()
        .filter_map(|name| draft.cluster.claims.get(&draft.pod.metadata.namespace, &name));
    claims
        .filter(|claim| claim.spec.volume_name.is_empty())
        .map(|claim| Action::Spec(SpecEdit::EmptyDir(claim.metadata.name.clone())))
}

fn reclass(draft: &Draft, name: &Text) -> Vec<Action> {
    let claim = draft.cluster.claims.get(&draft.pod.metadata.namespace, name);
    let is_untouched =
        !draft.actions().any(|done| matches!(done, Action::Reclass { claim, .. } if claim == name));
    let Some(claim) = claim.filter(|claim| is_untouched && claim.spec.volume_name.is_empty()) else {
        return Vec::new();
    };
    let (from, current) = (claim.class(), draft.cluster.storage_classes.named(claim.class()));
    let meant = spelling::closest(from, draft.cluster.storage_classes.names()).filter(|_| current.is_none());
    let to = |class: &StorageClass| Action::Reclass {
        claim: name.clone(),
        from: from.into(),
        to: class.metadata.name.clone(),
        is_typo: meant.as_ref() == Some(&class.metadata.name),
        same_provisioner: current
            .is_some_and(|current| !current.waits_for_consumer() && current.provisioner == class.provisioner),
    };
    let typo =
        meant.as_ref().and_then(|meant| draft.cluster.storage_classes.named(meant)).map(|class| to(class));
    // Another class on the provisioner that has failed this claim would fail it too.
    let has_failed = draft.cluster.latest_event(&claim.metadata, Event::is_warning).is_some();
    let is_hopeless = |class: &StorageClass| {
        has_failed && current.is_some_and(|current| current.provisioner == class.provisioner)
    };
    let others = provisioning(draft)
        .filter(|class| class.metadata.name != from && is_promising(draft, class) && !is_hopeless(class));
    // The filters tell whether one of these has a volume to spare.
    let static_classes = draft
        .cluster
        .storage_classes
        .iter()
        .map(|class| &**class)
        .filter(|class| !class.provisions() && class.metadata.name != from);
    typo.into_iter().chain(others.take(MAX_CLASSES).chain(static_classes.take(2)).map(to)).unique().collect()
}
