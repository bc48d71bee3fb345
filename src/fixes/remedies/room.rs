//! Remedies for a node that is too full: ask for less, or move what is there.

use std::{cmp::Reverse, sync::Arc};

use itertools::Itertools;

use super::{Action, Draft, Field, SpecEdit, rename};
use crate::{
    admission::{Evictions, Side},
    cluster::{Counting, NodeId, container_total, pod_request, pod_total, spelling},
    fixes::{Figure, Why},
    model::{CPU, Container, PODS, Pod, Quantity, is_bytes},
    scheduler::{Filtered, Shortage},
    sorting::Ordered,
};

const MAX_MOVED: usize = 3;

pub(super) fn for_shortage(draft: &Draft, node: NodeId, shortage: &Shortage) -> Vec<Action> {
    let resource = &shortage.resource;
    let offered = draft.cluster.node(node).status.allocatable.iter().map(|(name, _)| name).collect_vec();
    let nobody_has = || {
        draft
            .cluster
            .all_nodes()
            .iter()
            .all(|node| draft.cluster.node_index.allocatable(resource).at(node) == 0)
    };
    let meant =
        spelling::closest_label_key(resource, &offered).filter(|_| shortage.allocatable == 0 && nobody_has());
    let renamed = meant.map(|meant| rename(Field::Resource, resource, meant));
    let is_optional = resource.contains('/') || resource.starts_with("hugepages-");
    let dropped = is_optional.then(|| Action::Spec(SpecEdit::DropResource(resource.clone())));
    let moved = (!shortage.too_small).then(|| make_room(draft, node, shortage)).flatten();
    [renamed, wrong_unit(&draft.pod, resource), lower(&draft.pod, resource, shortage.free), moved, dropped]
        .into_iter()
        .flatten()
        .collect()
}

/// Corrects every figure for a resource whose suffix belongs to another.
pub(super) fn wrong_unit(pod: &Pod, resource: &str) -> Option<Action> {
    let written = pod.spec.all_containers().cartesian_product([Side::Request, Side::Limit]);
    let figures = written.filter_map(|((_, container), side)| {
        let from = side.of(&container.resources).get(resource)?;
        Some(figure(container, side, resource, from.probably_meant(resource)?))
    });
    let figures = figures.collect_vec();
    (!figures.is_empty()).then_some(Action::Spec(SpecEdit::Amounts { why: Why::WrongUnit, figures }))
}

pub(super) fn figure(container: &Container, side: Side, resource: &str, to: Quantity) -> Figure {
    let from = side.of(&container.resources).get(resource).cloned();
    Figure { container: Some(container.name.clone()), side, resource: resource.into(), from, to }
}

/// Rounds down to what a person would write: whole millicores, mebibytes or devices.
fn tidy(resource: &str, milli: i128) -> Option<Quantity> {
    let step = match resource {
        CPU => 1,
        _ if is_bytes(resource) => 1000 << 20,
        _ => 1000,
    };
    (milli >= step).then(|| Quantity::from_milli(resource, milli / step * step))
}

/// Brings the pod's request down to `most`, in the scheduler's units, through one container if that is enough.
pub(super) fn lower(pod: &Pod, resource: &str, most: i64) -> Option<Action> {
    if resource == PODS || resource.starts_with("hugepages-") {
        return None;
    }
    let overhead = pod.spec.overhead.get(resource).map_or(0, Quantity::milli);
    let total = pod_total(pod, Counting::Requests).get(resource)? - overhead;
    let most = Quantity::from_scheduler_units(resource, most).milli() - overhead;
    if most <= 0 || most >= total {
        return None;
    }
    let edit = |figures: Vec<Figure>| {
        // A device's request must equal its limit.
        let limits = figures
            .iter()
            .filter(|_| resource.contains('/'))
            .map(|request| Figure { side: Side::Limit, ..request.clone() });
        let figures = figures.iter().cloned().chain(limits).collect();
        SpecEdit::Amounts { why: Why::Lowered((most * 100 / total) as u8), figures }
    };
    if let Some(from) = pod.spec.resources.requests.get(resource) {
        let to = tidy(resource, most)
            .filter(|to| to.milli() >= container_total(pod, Counting::Requests).get(resource).unwrap_or(0))?;
        let whole = Figure {
            container: None,
            side: Side::Request,
            resource: resource.into(),
            from: Some(from.clone()),
            to,
        };
        return Some(Action::Spec(edit(vec![whole])));
    }
    let asking = pod
        .spec
        .all_containers()
        .filter_map(|(_, container)| Some((container, container.resources.requests.get(resource)?.milli())));
    let asking = asking.ordered_by_key(|(_, milli)| Reverse(*milli)).collect_vec();
    let set = |container: &Container, milli: i128| {
        Some(figure(container, Side::Request, resource, tidy(resource, milli)?))
    };
    let alone =
        asking.iter().filter_map(|(container, milli)| Some(vec![set(container, milli - (total - most))?]));
    let scaled = asking
        .iter()
        .filter_map(|(container, milli)| set(container, milli.checked_mul(most)? / total))
        .collect_vec();
    let fits = |edit: &SpecEdit| {
        let lowered = edit.applied_to(&pod.spec).map(|spec| Pod { spec: spec.into(), ..pod.clone() });
        lowered.is_some_and(|pod| {
            pod_total(&pod, Counting::Requests).get(resource).unwrap_or(0) - overhead <= most
        })
    };
    alone.chain([scaled]).map(edit).find(fits).map(Action::Spec)
}

fn make_room(draft: &Draft, node: NodeId, Shortage { resource, wanted, .. }: &Shortage) -> Option<Action> {
    let lack = wanted - draft.cluster.free(resource)(node);
    let held = |pod: &Pod| pod_request(pod, resource);
    // No few pods hold enough, and none is bare or leaving, so it is not worth asking which may be removed.
    let largest = draft.cluster.pods_on(node).map(|pod| held(pod)).k_largest(MAX_MOVED);
    let is_ordinary = |pod: &Arc<Pod>| pod.metadata.controller().is_some() && !pod.metadata.is_terminating();
    if largest.fold(0, i64::saturating_add) < lack && draft.cluster.pods_on(node).all(is_ordinary) {
        return None;
    }
    let (owned, bare): (Vec<&Pod>, Vec<&Pod>) = (draft.cluster.pods_on(node).map(|pod| &**pod))
        .filter(|pod| may_remove(draft, pod) && held(pod) > 0)
        .ordered_by_cached_key(|pod| held(pod))
        .partition(|pod| pod.metadata.controller().is_some());
    let one_of =
        |pods: &[&Pod]| pods.iter().find(|pod| held(pod) >= lack).and_then(|pod| clear_away(draft, &[pod]));
    let several = (2..=MAX_MOVED.min(owned.len()))
        .map(|n| &owned[owned.len() - n..])
        .find(|pods| pods.iter().map(|pod| held(pod)).sum::<i64>() >= lack);
    let leaving = draft
        .cluster
        .pods_on(node)
        .filter(|pod| pod.metadata.is_terminating() && held(pod) > 0)
        .collect_vec();
    if leaving.iter().map(|pod| held(pod)).sum::<i64>() >= lack {
        return clear_away(draft, &[leaving.into_iter().max_by_key(|pod| held(pod))?]);
    }
    one_of(&owned)
        .or_else(|| clear_away(draft, several?))
        .or_else(|| one_of(&bare))
        .or_else(|| clear_away(draft, &[bare.last()?]))
}

/// A fix leaves alone what belongs to its node, matters more, is a sibling, or is guarded.
fn may_remove(draft: &Draft, pod: &Pod) -> bool {
    let (cluster, meta) = (&draft.cluster, &pod.metadata);
    let owner = cluster.top_owner(meta);
    pod.is_bound()
        && pod.is_active()
        && pod.spec.priority() <= draft.pod.spec.priority()
        && !pod.is_mirror()
        && owner.as_ref().is_none_or(|owner| {
            owner.behaviour().has_replicas()
                && cluster.managed_by(owner).is_none()
                && cluster.top_owner(&draft.pod.metadata).as_ref() != Some(owner)
        })
        && Evictions::default().admit(cluster, pod).is_ok()
}

pub(super) fn clear_away(draft: &Draft, pods: &[&Pod]) -> Option<Action> {
    match pods {
        [leaving] if leaving.metadata.is_terminating() => Some(Action::Await(leaving.metadata.reference())),
        _ if !pods.iter().all(|pod| may_remove(draft, pod)) => None,
        [bare] if bare.metadata.controller().is_none() => Some(Action::DeleteBare(bare.metadata.reference())),
        _ => {
            let mut evictions = Evictions::default();
            // A replacement is scheduled while the old pod still holds its place.
            let has_other_node = |pod: &Pod| {
                let mut replacement = pod.unscheduled();
                replacement.metadata.name = format!("{}-moved", pod.metadata.name).into();
                !Filtered::run(&draft.cluster, &replacement).feasible.is_empty()
            };
            let may_move =
                pods.iter().all(|pod| evictions.admit(&draft.cluster, pod).is_ok() && has_other_node(pod));
            may_move.then(|| Action::Move(pods.iter().map(|pod| pod.metadata.reference()).collect()))
        }
    }
}
