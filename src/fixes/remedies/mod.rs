//! What might lift each obstacle. These are only candidates: the search tries them.

pub(super) mod queues;
mod refusals;
mod room;
mod volumes;

use itertools::Itertools;
pub(super) use refusals::for_refusal;
pub(super) use volumes::drop_volumes;

use super::{Action, Field, NewNodes, Relax, Reserved, SpecEdit, draft::Draft};
use crate::{
    admission::QuotaExceeded,
    cluster::{Counting, NodeId, pod_total, spelling},
    model::{
        Meta, Operator, POD_TEMPLATE_HASH, Pod, Quantity, Requirement, Taint, Text, Toleration, UNSCHEDULABLE,
    },
    scheduler::{Barred, DeviceProblem, Floor, Reason, Skew, Unmet},
};

/// Rules out, cheaply, nodes that nothing safe can open.
pub(super) fn may_exist(reason: &Reason) -> bool {
    match reason {
        Reason::Taint(taint) => taint.key == UNSCHEDULABLE || !taint.is_system(),
        Reason::NodeName(_)
        | Reason::AddedAffinity(_)
        | Reason::VolumeAffinity { .. }
        | Reason::VolumeZone { .. } => false,
        _ => true,
    }
}

/// Whether an empty copy of the node could be free of it.
pub(super) fn yields_to_new_node(reason: &Reason) -> bool {
    match reason {
        Reason::Insufficient(shortage) => !shortage.too_small,
        Reason::Taint(taint) => taint.is_system(),
        Reason::Cordoned | Reason::Port { .. } | Reason::DiskInUse { .. } | Reason::AttachLimit { .. } => {
            true
        }
        Reason::Skew(_) | Reason::PodAntiAffinity { .. } | Reason::Repelled(_) => true,
        _ => false,
    }
}

/// A node like an existing one, but large enough, and where the pod's volumes are.
pub(super) fn node_to_measure(draft: &Draft, like: NodeId, reasons: &[Reason]) -> NewNodes {
    let mut new = NewNodes { like: draft.cluster.node_name(like).clone(), count: 1, ..NewNodes::default() };
    let node_labels = &draft.cluster.node(like).metadata.labels;
    for reason in reasons {
        let wanted = match reason {
            Reason::Insufficient(shortage) if shortage.too_small => {
                let resource = &shortage.resource;
                let daemons =
                    draft.cluster.pods_on(like).filter(|pod| pod.owner_behaviour().runs_on_each_node());
                let held: i64 = daemons.map(|pod| pod_total(pod, Counting::Requests).units(resource)).sum();
                new.resources
                    .set(resource.clone(), Quantity::from_scheduler_units(resource, shortage.wanted + held));
                continue;
            }
            Reason::VolumeZone { wanted, .. } => std::slice::from_ref(wanted),
            Reason::VolumeAffinity { volume, .. } => {
                let mut terms = volume
                    .spec
                    .node_affinity
                    .required
                    .iter()
                    .flat_map(|selector| &selector.node_selector_terms);
                terms.next().map_or(&[][..], |term| &term.match_expressions)
            }
            _ => continue,
        };
        // A disk that belongs to one machine does not follow its label.
        let is_place = |key: &str| key.ends_with("zone") || key.ends_with("region");
        for wanted in wanted
            .iter()
            .filter(|wanted| is_place(&wanted.key) && !wanted.accepts(node_labels.get(&wanted.key)))
        {
            wanted.values.iter().take(1).for_each(|value| new.labels.set(wanted.key.clone(), value.clone()));
        }
    }
    new
}

pub(super) fn for_reason(draft: &Draft, node: NodeId, reason: &Reason) -> Vec<Action> {
    let (spec, name) = (&draft.pod.spec, draft.cluster.node_name(node));
    let edit = |edit| vec![Action::Spec(edit)];
    let uncordon = || {
        Vec::from_iter(draft.cluster.node(node).spec.unschedulable.then(|| Action::Uncordon(name.clone())))
    };
    let clear =
        |holder: Option<&Pod>| Vec::from_iter(holder.and_then(|holder| room::clear_away(draft, &[holder])));
    match reason {
        _ if reason.is_from_profile(&draft.pod) => Vec::new(),
        Reason::Devices(block) if let DeviceProblem::OverQuota(exceeded) = &block.problem => {
            let copies = draft.blocked.pods.len().max(draft.blocked.uncreated);
            vec![Action::raise_quota(&QuotaExceeded { copies, ..(**exceeded).clone() })]
        }
        Reason::Cordoned => uncordon(),
        Reason::Taint(taint) if taint.key == UNSCHEDULABLE => uncordon(),
        Reason::Taint(taint) if taint.is_system() => Vec::new(),
        Reason::Taint(taint) => tolerate(draft, taint),
        Reason::NodeSelector(wanted) => {
            [meet(draft, node, wanted), edit(SpecEdit::DropSelector(wanted.clone()))].concat()
        }
        Reason::NodeAffinity(terms) => node_affinity(draft, node, terms),
        Reason::Port { port, holder, .. } => {
            let drop_port =
                if spec.host_network { Vec::new() } else { edit(SpecEdit::DropHostPort(port.host_port)) };
            [drop_port, clear(holder.as_deref())].concat()
        }
        Reason::Insufficient(shortage) => room::for_shortage(draft, node, shortage),
        Reason::DiskInUse { holder, .. } | Reason::ClaimInUse { holder, .. } => clear(holder.as_deref()),
        Reason::Repelled(by) => clear(by.as_ref().map(|(holder, _)| &**holder)),
        Reason::AttachLimit { .. } => {
            let attaching = draft.cluster.pods_on(node).filter(|pod| pod.claim_names().next().is_some());
            attaching
                .filter_map(|pod| room::clear_away(draft, &[pod]))
                .take(2)
                .chain(volumes::without_unbound(draft))
                .collect()
        }
        Reason::Claim(claim, problem) => volumes::for_claim(draft, claim, problem),
        Reason::NoVolume(claim, why) => [
            volumes::for_no_volume(draft, claim, why),
            vec![Action::Spec(SpecEdit::EmptyDir(claim.name.clone()))],
        ]
        .concat(),
        Reason::SpreadLabel { constraint: index } => {
            let key = spec.topology_spread_constraints[*index].topology_key.clone();
            let meant = meant_key(draft, Field::TopologyKey, &key);
            meant
                .into_iter()
                .chain(edit(SpecEdit::Spread { index: *index, key, relax: Relax::ScheduleAnyway }))
                .collect()
        }
        Reason::Skew(skew) => relax(draft, skew),
        Reason::PodAffinity { term, .. } => {
            let key = spec.affinity().pod_affinity.required[*term].topology_key.clone();
            let meant = meant_key(draft, Field::TopologyKey, &key);
            meant.into_iter().chain(edit(SpecEdit::PreferPods { anti: false, index: *term, key })).collect()
        }
        Reason::PodAntiAffinity { term, holder } => {
            let key = spec.affinity().pod_anti_affinity.required[*term].topology_key.clone();
            [edit(SpecEdit::PreferPods { anti: true, index: *term, key }), clear(holder.as_deref())].concat()
        }
        _ => Vec::new(),
    }
}

fn rename(field: Field, from: &Text, to: &str) -> Action {
    Action::Spec(SpecEdit::Rename { field, from: from.clone(), to: to.into() })
}

fn tolerate(draft: &Draft, taint: &Taint) -> Vec<Action> {
    let is_idle = |toleration: &&Toleration| {
        let mut taints = draft.cluster.node_index.taints();
        !taints.any(|(taint, nodes)| !nodes.is_empty() && toleration.tolerates(taint))
    };
    let is_near = |toleration: &&Toleration| match toleration.key == taint.key {
        true => {
            toleration.value == taint.value
                || toleration.value.is_empty()
                || spelling::closest_value(&toleration.value, [&taint.value]).is_some()
        }
        false => spelling::closest(&toleration.key, [&taint.key]).is_some(),
    };
    let typo = draft.pod.spec.tolerations.iter().filter(is_near).find(is_idle).cloned();
    let edit = |instead_of, reserved| {
        Action::Spec(SpecEdit::Tolerate { taint: taint.clone(), instead_of, reserved })
    };
    // A pod with a misspelt toleration has asked for these nodes.
    match typo {
        Some(typo) => vec![edit(Some(typo), None), edit(None, None)],
        None => vec![edit(None, Reserved::against(&draft.cluster, taint, &draft.pod))],
    }
}

/// The label that was probably meant, for one that no node has.
fn meant_key(draft: &Draft, field: Field, key: &Text) -> Option<Action> {
    let index = &draft.cluster.node_index;
    let is_unknown = index.topology(key).labelled.is_empty();
    let meant = is_unknown.then(|| spelling::closest_label_key(key, &index.label_keys().collect_vec()))??;
    Some(rename(field, key, meant))
}

/// Ways for a node to meet a requirement as it stands, or as it was meant.
fn meet(draft: &Draft, node: NodeId, wanted: &Requirement) -> Vec<Action> {
    let (key, labels) = (&wanted.key, &draft.cluster.node(node).metadata.labels);
    if !matches!(wanted.operator, Operator::In | Operator::Exists) {
        return Vec::new();
    }
    if let Some(on_node) = labels.get(key) {
        let nobody_has =
            |value: &&Text| draft.cluster.node_index.meeting(&Requirement::equals(key, value)).is_empty();
        let typos = wanted
            .values
            .iter()
            .filter(|value| spelling::closest_value(value, [on_node]).is_some())
            .filter(nobody_has);
        return typos.map(|value| rename(Field::NodeLabelValue(key.clone()), value, on_node)).collect();
    }
    let meant = meant_key(draft, Field::NodeLabelKey, key);
    // Kubernetes' own labels state facts, such as a zone or an architecture.
    let prefix = key.split_once('/').map_or("", |(prefix, _)| prefix);
    let is_ours = meant.is_none() && !prefix.ends_with("kubernetes.io") && !prefix.ends_with("k8s.io");
    let value = wanted.values.first().cloned().unwrap_or_default();
    let label = is_ours.then(|| Action::LabelNode {
        node: draft.cluster.node_name(node).clone(),
        key: key.clone(),
        value,
    });
    meant.into_iter().chain(label).collect()
}

fn node_affinity(draft: &Draft, node: NodeId, terms: &[Vec<Unmet>]) -> Vec<Action> {
    // Each pod of a DaemonSet is made for one node.
    if draft.pod.owner_behaviour().runs_on_each_node() {
        return Vec::new();
    }
    let on_labels = terms.iter().flatten().filter(|unmet| unmet.expression.is_some());
    let mut actions =
        on_labels.flat_map(|unmet| meet(draft, node, &unmet.requirement)).unique().collect_vec();
    // A term with nothing unmet is an empty one.
    let nearest = terms.iter().enumerate().min_by_key(|(_, unmet)| (unmet.is_empty(), unmet.len()));
    actions.extend(nearest.map(|(term, unmet)| {
        let requirements = unmet.iter().map(|unmet| unmet.requirement.clone()).collect();
        Action::Spec(SpecEdit::PreferNodes { term, requirements })
    }));
    actions
}

fn relax(draft: &Draft, skew: &Skew) -> Vec<Action> {
    let constraint = &draft.pod.spec.topology_spread_constraints[skew.constraint];
    let targeted = match skew.floor {
        Floor::TooFewDomains(_) => Some(Relax::NoMinDomains),
        Floor::Domain { barred: Some(Barred::ByTaints), .. } => Some(Relax::HonorTaints),
        Floor::Domain { barred: Some(Barred::ByNodeAffinity), .. } => Some(Relax::HonorAffinity),
        Floor::Domain { barred: None, .. } => None,
    };
    let Meta { labels, namespace, .. } = &draft.pod.metadata;
    let counts_old_revision = labels.get(POD_TEMPLATE_HASH).is_some_and(|revision| {
        let mut counted = constraint
            .label_selector
            .iter()
            .flat_map(|selector| draft.cluster.pod_index.select(namespace, selector));
        constraint.match_label_keys.is_empty()
            && counted.any(|member| {
                member.node.is_some() && member.pod.metadata.labels.get(POD_TEMPLATE_HASH) != Some(revision)
            })
    });
    let choices = [targeted, counts_old_revision.then_some(Relax::PerRevision), Some(Relax::ScheduleAnyway)];
    let edit = |relax| {
        Action::Spec(SpecEdit::Spread { index: skew.constraint, key: constraint.topology_key.clone(), relax })
    };
    choices.into_iter().flatten().map(edit).collect()
}
