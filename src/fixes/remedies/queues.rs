//! Remedies for a workload that Kueue holds, and for a pod that a flavor sends to the wrong nodes.

use itertools::Itertools;

use super::{Action, Field, SpecEdit, for_refusal, room};
use crate::{
    admission::Side,
    cluster::{Cluster, spelling},
    fixes::{QueueEdit, QuotaField, Reserved, Why},
    model::{Pod, Quantity, is_bytes, scheduler_units},
    simulation::kueue::{Cause, Decision, Shortage, pod_as_read},
    sorting::OrderSlice,
};

/// How many other LocalQueues are tried.
const MAX_QUEUES: usize = 5;

/// Candidates for the first thing in the way. The search asks again for what each leaves.
pub(in crate::fixes) fn for_decision(cluster: &Cluster, decision: &Decision) -> Vec<Vec<Action>> {
    let workload = &decision.workload;
    let Some(set) = workload.spec.pod_sets.first() else { return Vec::new() };
    let (pod, _) = pod_as_read(cluster, &workload.metadata.namespace, set);
    let edit = |edit| vec![vec![Action::Queue(edit)]];
    let mut lists = Vec::new();
    for cause in &decision.causes {
        lists.extend(match cause {
            Cause::NoPriorityClass(from) => {
                let meant = spelling::closest(from, cluster.workload_priority_classes.names());
                meant.map(|to| edit(QueueEdit::PriorityClass { from: from.clone(), to })).unwrap_or_default()
            }
            Cause::LimitRange(refusal) => {
                for_refusal(cluster, &pod, refusal).into_iter().map(|one| vec![one]).collect()
            }
            Cause::NotCovered { resource, wanted } => {
                let groups =
                    cluster.cluster_queues.named(decision.cluster_queue.as_deref().unwrap_or_default());
                let group = groups.and_then(|queue| {
                    queue.spec.resource_groups.iter().position(|group| group.covers("cpu"))
                });
                let (queue, quota) = (
                    decision.cluster_queue.clone().unwrap_or_default(),
                    Quantity::from_milli(resource, *wanted),
                );
                edit(QueueEdit::Cover { queue, group: group.unwrap_or(0), resource: resource.clone(), quota })
            }
            Cause::FlavorAffinity { wanted, is_selector: true, .. } => {
                vec![vec![Action::Spec(SpecEdit::DropSelector(wanted.clone()))]]
            }
            _ => Vec::new(),
        });
    }
    lists.push(stated_requests(decision, &pod));
    lists.extend(by_flavor(cluster, decision, &pod));
    lists.into_iter().filter(|actions| !actions.is_empty()).unique().collect()
}

/// The other LocalQueues of its namespace, the one that was probably meant first.
pub(in crate::fixes) fn other_queues(cluster: &Cluster, decision: &Decision) -> Vec<Vec<Action>> {
    let (meta, current) = (&decision.workload.metadata, &decision.workload.spec.queue_name);
    let mut names = cluster.local_queues.names_within(&meta.namespace);
    let meant = spelling::closest(current, &names).filter(|_| !names.contains(current)).cloned();
    names.retain(|name| name != current);
    names.order_by_key(|name| Some(name) != meant.as_ref());
    let submit = |to| QueueEdit::Submit { is_typo: current.is_empty() || Some(&to) == meant.as_ref(), to };
    names.into_iter().take(MAX_QUEUES).map(|to| vec![Action::Queue(submit(to))]).collect()
}

/// States the requests that the API server would take from the limits, so that Kueue takes no default for them.
fn stated_requests(decision: &Decision, pod: &Pod) -> Vec<Action> {
    let figures = decision.causes.iter().filter_map(|cause| {
        let Cause::DefaultAboveLimit { container, resource, limit, .. } = cause else { return None };
        let (_, limited) = pod.spec.all_containers().find(|(slot, _)| slot == container)?;
        Some(crate::fixes::Figure {
            from: None,
            ..room::figure(limited, Side::Request, resource, limit.clone())
        })
    });
    let figures = figures.collect_vec();
    Vec::from_iter(
        (!figures.is_empty()).then_some(Action::Spec(SpecEdit::Amounts { why: Why::Bounded, figures })),
    )
}

/// For each flavor, the ways to lift all that rules it out at once.
fn by_flavor(cluster: &Cluster, decision: &Decision, pod: &Pod) -> Vec<Vec<Action>> {
    let (mut flavors, mut taints, mut shortages) = (Vec::new(), Vec::new(), Vec::new());
    for cause in &decision.causes {
        match cause {
            Cause::FlavorTaint { flavor, taint } => {
                flavors.push(flavor);
                taints.push((flavor, taint));
            }
            Cause::OverMaximum(shortage) | Cause::QuotaInUse(shortage, _) => {
                flavors.push(&shortage.flavor);
                shortages.push(shortage);
            }
            _ => {}
        }
    }
    let pods = decision.workload.pods().max(1);
    let is_plain = decision.workload.spec.pod_sets.len() == 1;
    let mut lists = Vec::new();
    for flavor in flavors.into_iter().unique() {
        let tolerations = taints.iter().filter(|(tainted, _)| *tainted == flavor).map(|(_, taint)| {
            let reserved = Reserved::against(cluster, taint, pod);
            Action::Spec(SpecEdit::Tolerate { taint: (*taint).clone(), instead_of: None, reserved })
        });
        let in_flavor = shortages.iter().copied().filter(|shortage| shortage.flavor == *flavor).collect_vec();
        let for_each = |remedy: &dyn Fn(&Shortage) -> Option<Action>| {
            in_flavor.iter().map(|one| remedy(one)).collect::<Option<Vec<_>>>()
        };
        let lowered = |Shortage { resource, available, .. }: &Shortage| {
            // Rounding down keeps all the pods within the quota.
            let most = scheduler_units(resource, available / pods as i128 / unit(resource) * unit(resource));
            room::wrong_unit(pod, resource).or_else(|| room::lower(pod, resource, most))
        };
        let fewer =
            in_flavor.iter().map(|one| (pods as i128 * one.available / one.wanted.max(1)) as usize).min();
        let fewer = fewer
            // Kueue itself cuts a Job that states a minimum, and refuses one with fewer pods than that.
            .filter(|to| *to > 0 && decision.workload.spec.pod_sets.iter().all(|set| set.min_count.is_none()))
            .map(|to| vec![Action::Queue(QueueEdit::Parallelism { from: pods, to })]);
        let ways = [
            for_each(&lowered).filter(|_| is_plain),
            fewer,
            for_each(&|one| raise(cluster, decision, one, one.is_by_borrowing_limit)),
            for_each(&|one| raise(cluster, decision, one, false)),
        ];
        lists.extend(ways.into_iter().flatten().map(|way| tolerations.clone().chain(way).collect()));
    }
    lists
}

/// The thousandths in the scheduler's unit of a resource.
fn unit(resource: &str) -> i128 {
    Quantity::from_scheduler_units(resource, 1).milli()
}

fn raise(cluster: &Cluster, decision: &Decision, shortage: &Shortage, borrows: bool) -> Option<Action> {
    let Shortage { flavor, resource, wanted, available, .. } = shortage.clone();
    let queue = decision.cluster_queue.clone()?;
    let quota = cluster.cluster_queues.named(&queue)?.quota(&flavor, &resource)?;
    let (field, from) = match borrows {
        true => (QuotaField::BorrowingLimit, quota.borrowing_limit.clone()?),
        false => (QuotaField::Nominal, quota.nominal_quota.clone()?),
    };
    // Quota is written in whole cores, devices or gibibytes.
    let step = if is_bytes(&resource) { 1000 << 30 } else { 1000 };
    let to = Quantity::from_milli(&resource, (from.milli() + wanted - available + step - 1) / step * step);
    Some(Action::Queue(QueueEdit::Raise { queue, flavor, resource, field, from, to }))
}

/// Keeps a pod's remedies off the selectors that a flavor added: a misspelt one is corrected in the flavor too, and
/// none is dropped, since Kueue would only add it again.
pub(in crate::fixes) fn with_flavors_blamed(
    cluster: &Cluster,
    pod: &Pod,
    actions: Vec<Action>,
) -> Option<Vec<Action>> {
    let mut blamed = Vec::new();
    for action in actions {
        let (key, to) = match &action {
            Action::Spec(SpecEdit::DropSelector(wanted))
                if cluster.flavor_behind(pod, &wanted.key).is_some() =>
            {
                return None;
            }
            Action::Spec(SpecEdit::Rename { field: Field::NodeLabelValue(key), to, .. }) => {
                (key, Some((key, to)))
            }
            Action::Spec(SpecEdit::Rename { field: Field::NodeLabelKey, from, to }) => {
                (from, pod.spec.node_selector.get(from).map(|value| (to, value)))
            }
            _ => {
                blamed.push(action);
                continue;
            }
        };
        if let Some((flavor, (new_key, new_value))) = cluster.flavor_behind(pod, key).zip(to) {
            let from = (key.clone(), flavor.spec.node_labels.get(key)?.clone());
            let (flavor, to) = (flavor.metadata.name.clone(), (new_key.clone(), new_value.clone()));
            blamed.push(Action::Queue(QueueEdit::Relabel { flavor, from, to }));
        }
        blamed.push(action);
    }
    Some(blamed)
}
