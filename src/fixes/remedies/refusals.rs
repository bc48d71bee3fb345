//! Remedies for a pod that admission refuses.

use itertools::Itertools;

use super::{Action, Field, SpecEdit, rename, room};
use crate::{
    admission::{Bound, Bounded, OutOfRange, QuotaExceeded, Refusal, Side, Unset},
    cluster::{Cluster, spelling},
    fixes::{Figure, Why},
    model::{CPU, Container, ContainerSlot, Kind, MEMORY, Pod, Quantity, Requirement, Text, scheduler_units},
};

/// Where nothing hints at a figure. The summary says that they are a guess.
const STARTING_FIGURES: [(&str, &str); 2] = [(CPU, "100m"), (MEMORY, "128Mi")];

pub(in crate::fixes) fn for_refusal(cluster: &Cluster, pod: &Pod, refusal: &Refusal) -> Vec<Action> {
    let amounts = |why, figures: Option<Vec<Figure>>| {
        Vec::from_iter(figures.map(|figures| Action::Spec(SpecEdit::Amounts { why, figures })))
    };
    // The class that was meant, or none at all.
    let other_class = |field: Field, name: &Text, known: Vec<Text>| {
        let names = spelling::closest(name, known).into_iter().chain([Text::default()]);
        names.map(|to| rename(field.clone(), name, &to)).collect()
    };
    match refusal {
        Refusal::QuotaExceeded(exceeded) => quota(pod, exceeded),
        Refusal::QuotaNeedsValues { unset, .. } => {
            amounts(Why::Demanded, unset.iter().map(|unset| demanded(pod, unset)).collect())
        }
        Refusal::OutOfRange(out) => match room::wrong_unit(pod, &out.resource) {
            Some(typo) => vec![typo],
            None => amounts(Why::Bounded, bounded(pod, out)),
        },
        Refusal::DefaultLimitBelowRequest { container: slot, resource, request, limit, .. } => {
            let set = |side, to: &Quantity| {
                Some(vec![room::figure(container(pod, *slot)?, side, resource, to.clone())])
            };
            let share = (limit.milli() * 100 / request.milli().max(1)) as u8;
            [
                amounts(Why::Bounded, set(Side::Limit, request)),
                amounts(Why::Lowered(share), set(Side::Request, limit)),
            ]
            .concat()
        }
        Refusal::DefaultAbovePodLevel { container: Some(slot), resource, pod_level, .. } => {
            let limited = container(pod, *slot)
                .map(|container| room::figure(container, Side::Limit, resource, pod_level.clone()));
            amounts(Why::Bounded, limited.map(|figure| vec![figure]))
        }
        Refusal::DiffersFromClass { field, .. } => vec![Action::Spec(SpecEdit::LeaveToClass(*field))],
        // An expression does not say what would satisfy it.
        Refusal::Policy(_) => Vec::new(),
        Refusal::NoServiceAccount { name } => {
            let meant =
                spelling::closest(name, cluster.service_accounts.names_within(&pod.metadata.namespace));
            meant
                .map(|meant| rename(Field::ServiceAccount, name, &meant))
                .into_iter()
                .chain([Action::CreateServiceAccount(name.clone())])
                .collect()
        }
        Refusal::NoPriorityClass { name } => {
            other_class(Field::PriorityClass, name, cluster.priority_classes.names())
        }
        Refusal::NoRuntimeClass { name } => {
            // Running without a sandbox that was asked for is no safe default.
            Vec::from_iter(
                spelling::closest(name, cluster.runtime_classes.names())
                    .map(|meant| rename(Field::RuntimeClass, name, &meant)),
            )
        }
        Refusal::RuntimeSelectorConflict { key, own, .. }
        | Refusal::NamespaceSelectorConflict { key, own, .. } => {
            vec![Action::Spec(SpecEdit::DropSelector(Requirement::equals(key, own)))]
        }
        // A pod that asks for a privilege presumably needs it.
        Refusal::PodSecurity(found) => {
            let settings: Option<Vec<_>> = found.failed.iter().map(|violation| violation.cure).collect();
            Vec::from_iter(settings.map(|settings| Action::Spec(SpecEdit::Secure(settings))))
        }
        Refusal::Kubelet(_) | Refusal::Fargate(_) => Vec::new(),
        Refusal::DeadWebhook(_)
        | Refusal::DefaultAbovePodLevel { container: None, .. }
        | Refusal::NamespaceTerminating
        | Refusal::SecretNotListed { .. }
        | Refusal::Suspended(_)
        | Refusal::BehindUnreadyPod { .. }
        | Refusal::Recorded { .. } => Vec::new(),
    }
}

fn container(pod: &Pod, slot: ContainerSlot) -> Option<&Container> {
    pod.spec.all_containers().find(|(at, _)| *at == slot).map(|(_, container)| container)
}

fn quota(pod: &Pod, exceeded: &QuotaExceeded) -> Vec<Action> {
    let QuotaExceeded { quota, resource: key, hard, used, copies, .. } = exceeded;
    let (side, resource) = Side::of_quota_key(key);
    let correct = |to| Action::SetQuota {
        quota: quota.metadata.name.clone(),
        resource: key.clone(),
        from: hard.clone(),
        to,
        is_typo: true,
    };
    let meant = hard.probably_meant(resource).filter(|meant| meant.milli() >= exceeded.needed());
    let share = scheduler_units(resource, (hard.milli() - used).max(0) / *copies as i128);
    let lowered = (side == Side::Request && exceeded.charged == Kind::Pod)
        .then(|| room::lower(pod, resource, share))
        .flatten();
    let raised = Action::raise_quota(exceeded);
    [meant.map(correct), room::wrong_unit(pod, resource), lowered, Some(raised)]
        .into_iter()
        .flatten()
        .collect()
}

/// A missing limit takes the request's figure.
fn demanded(pod: &Pod, Unset { container: slot, side, resource }: &Unset) -> Option<Figure> {
    let lacking = container(pod, *slot)?;
    let guess = || STARTING_FIGURES.iter().find(|(name, _)| resource == name)?.1.parse().ok();
    let amount = lacking.resources.requests.get(resource).cloned().or_else(guess)?;
    Some(room::figure(lacking, *side, resource, amount))
}

fn bounded(pod: &Pod, out: &OutOfRange) -> Option<Vec<Figure>> {
    let Bounded::Container(slot) = out.subject else { return None };
    let (offender, OutOfRange { resource, allowed, request, limit, .. }) = (container(pod, slot)?, out);
    let set = |side, to: &Quantity| room::figure(offender, side, resource, to.clone());
    let sides = [(Side::Request, request), (Side::Limit, limit)].into_iter();
    let beyond = |is_beyond: fn(&i128, &i128) -> bool| {
        let wrong = sides.filter(|(side, value)| {
            value.as_ref().map_or(*side == out.side, |value| is_beyond(&value.milli(), &allowed.milli()))
        });
        wrong.map(|(side, _)| set(side, allowed)).collect_vec()
    };
    Some(match out.bound {
        Bound::Min => beyond(i128::lt),
        Bound::Max => beyond(i128::gt),
        Bound::Ratio => {
            let most = request.as_ref()?.milli().checked_mul(allowed.milli())? / 1000;
            vec![set(
                Side::Limit,
                &Quantity::from_milli(resource, if resource == CPU { most } else { most / 1000 * 1000 }),
            )]
        }
    })
}
