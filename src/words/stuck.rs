//! Sentences for a pod that a controller wants, but that does not run.

use std::{collections::HashMap, mem::discriminant};

use itertools::Itertools;

use super::{
    Blocker, ScaleUpData, blocker, count, gates, group_text,
    intended_nodes::{is_unmet_everywhere, staying},
    joined, node_names, place_of, refusal,
    resources::SCATTERED,
    scale_up_text, truncated_list, waiting,
};
use crate::{
    cluster::{Cluster, NodeSet},
    escape::{self, BREAK},
    model::{Kind, Pod, Workload, ZONE},
    scheduler::{Group, Reason},
    simulation::{PartialOutage, Stuck, StuckCause, WaitingCause},
    sorting::Ordered,
};

/// A large cluster can have a group for every node.
const MAX_PER_RULE: usize = 8;

/// The union over all nodes, nearest to fitting first. Every rule that objects is in it.
pub fn stuck_blockers(cluster: &Cluster, Stuck { pod, cause }: &Stuck) -> Vec<Blocker> {
    match cause {
        StuckCause::Refused(refusals) => refusals.iter().map(|one| refusal(cluster, pod, one)).collect(),
        StuckCause::NoScheduler => {
            vec![Blocker::new("SchedulerName", super::no_scheduler(cluster, pod)).at("spec.schedulerName")]
        }
        StuckCause::Queued(decision) => super::kueue::blockers(cluster, decision),
        StuckCause::Gated => gates(pod).into_iter().collect(),
        StuckCause::NotStarting(why) => {
            if let WaitingCause::Rejected(rejection) = &why.cause {
                return vec![super::rejection::rejection(cluster, pod, rejection)];
            }
            if let WaitingCause::Unsupported(lack) = &why.cause {
                return vec![super::unsupported::unsupported(cluster, pod, lack)];
            }
            let WaitingCause::DiskHeld { claim, holder, .. } = &why.cause else {
                return vec![
                    Blocker::new("Kubelet", waiting(cluster, pod, why)).blaming([pod.metadata.reference()]),
                ];
            };
            let message = format!(
                "claim {claim} is ReadWriteOnce: a pod on {} cannot start while another holds the disk on {}",
                pod.node, holder.node
            );
            let claim = Kind::PersistentVolumeClaim.reference(&pod.metadata.namespace, claim);
            vec![
                Blocker::new("VolumeRestrictions", message)
                    .blaming([claim, holder.metadata.reference()])
                    .at("spec.volumes"),
            ]
        }
        StuckCause::OldPodLingers(old) => {
            let why = match &*old.metadata.finalizers {
                finalizers if !finalizers.is_empty() && !cluster.is_on_failed_node(old) => {
                    format!("finalizer {} prevents", truncated_list(finalizers, 3))
                }
                _ => format!(
                    "its node {} cannot confirm{BREAK}\
                     once the machine is surely off, delete the Node or taint it node.kubernetes.io/out-of-service:NoExecute",
                    old.node
                ),
            };
            let message = format!("it is not replaced until the old pod is gone, which {why}");
            vec![Blocker::new("Terminating", message).blaming([old.metadata.reference()])]
        }
        StuckCause::NotEvicted(outage) => {
            let message = format!(
                "with {} down, the node controller stops evicting, so the pod is not replaced{BREAK}\
                 once the machines are surely off, delete the Nodes or taint them node.kubernetes.io/out-of-service:NoExecute",
                partial_outage(outage)
            );
            vec![Blocker::new("NodeLifecycle", message)]
        }
        StuckCause::Unschedulable(barred, _) => {
            let groups = barred.groups();
            let mut described = HashMap::<_, usize>::new();
            let reasons = groups.iter().flat_map(|group| group.reasons.iter().map(move |one| (group, one)));
            let kept = reasons.filter(|(_, reason)| {
                *described.entry(reason.rule()).and_modify(|times| *times += 1).or_insert(1) <= MAX_PER_RULE
            });
            kept.map(|(group, reason)| blocker(cluster, pod, &group.nodes, reason))
                .unique_by(|blocker| (blocker.rule, blocker.message.clone()))
                .collect()
        }
    }
}

pub fn partial_outage(PartialOutage { zone, unready, nodes }: &PartialOutage) -> String {
    let place = zone.as_ref().map_or_else(|| "without a zone".into(), |zone| format!("in zone {zone}"));
    format!("{unready} of the {nodes} nodes {place}")
}

pub fn stuck_scale_up(cluster: &Cluster, stuck: &Stuck) -> Option<ScaleUpData> {
    stuck.scale_up().map(|answer| ScaleUpData::of(cluster, &stuck.pod, answer))
}

fn with_scale_up(cluster: &Cluster, stuck: &Stuck, cause: String) -> String {
    let scale_up = stuck.scale_up().and_then(|answer| scale_up_text(cluster, &stuck.pod, answer, false));
    [cause].into_iter().chain(scale_up).join(BREAK.as_str())
}

/// The nearest cause in a few lines. `closed` are nodes of which the reader knows that they are out.
pub fn stuck_text(cluster: &Cluster, stuck: &Stuck, closed: &NodeSet) -> String {
    with_scale_up(cluster, stuck, nearest_cause(cluster, stuck, closed))
}

/// Names the `closed` nodes that alone meet an entry of the template's `nodeSelector`. An entry that admission added is
/// left to the usual wording, which says where it came from.
fn label_only_on(closed: &NodeSet, cluster: &Cluster, pod: &Pod, reason: &Reason) -> Option<String> {
    let Reason::NodeSelector(wanted) = reason else { return None };
    let template = &cluster.controller_of(&pod.metadata)?.spec.template.spec;
    let labelled = cluster.node_index.meeting(wanted);
    (template.node_selector.has(&wanted.key) && labelled.is_within(closed)).then(|| {
        let have =
            if labelled.len() == 1 { "has that label" } else { "have that label, and they are out together" };
        format!("nodeSelector wants {wanted}; only {} {have}", node_names(cluster, &labelled, false))
    })
}

fn nearest_cause(cluster: &Cluster, stuck: &Stuck, closed: &NodeSet) -> String {
    let StuckCause::Unschedulable(barred, _) = &stuck.cause else {
        return stuck_blockers(cluster, stuck).iter().map(Blocker::text).join(BREAK.as_str());
    };
    let groups = barred.groups();
    let open = staying(&groups, closed).map(|group| (group.nodes.clone().minus(closed), &group.reasons));
    let open = open.collect_vec();
    let Some(((nodes, reasons), further)) = open.split_first() else {
        return "there is no other node".into();
    };
    // Where storage or a selector rules out every node, whatever else bars them is beside the point.
    let is_root = |reason: &&Reason| {
        let has_it =
            |others: &[Reason]| others.iter().any(|other| discriminant(other) == discriminant(*reason));
        is_unmet_everywhere(cluster, reason)
            || ((reason.is_pod_wide() || matches!(reason, Reason::VolumeAffinity { .. }))
                && further.iter().all(|(_, others)| has_it(others)))
    };
    let described = |reasons| group_text(cluster, &stuck.pod, &Group { nodes: nodes.clone(), reasons });
    let roots = reasons.iter().filter(is_root).cloned().collect_vec();
    if !roots.is_empty() {
        return described(roots);
    }
    if let Some(text) = reasons.iter().find_map(|reason| label_only_on(closed, cluster, &stuck.pod, reason)) {
        return text;
    }
    let nearest = described(reasons.to_vec());
    let nearest = escape::lines(&nearest).filter(|line| !line.ends_with(SCATTERED)).join(BREAK.as_str());
    let is_of_disk =
        |reason: &Reason| matches!(reason, Reason::VolumeAffinity { .. } | Reason::VolumeZone { .. });
    let (elsewhere, others): (Vec<_>, Vec<_>) =
        further.iter().partition(|(_, reasons)| reasons.iter().any(is_of_disk));
    let zone_of = |node| cluster.node(node).metadata.labels.get(ZONE);
    let home = nodes.first().and_then(zone_of).filter(|zone| {
        !elsewhere.is_empty()
            && !reasons.iter().any(is_of_disk)
            && elsewhere.iter().flat_map(|(nodes, _)| nodes.iter()).all(|node| zone_of(node) != Some(zone))
    });
    let rest = if home.is_some() { others } else { further.iter().collect() };
    let rest = ruled_out(
        rest.iter().map(|(nodes, _)| nodes.len()).sum(),
        rest.iter().flat_map(|(_, reasons)| reasons.iter()),
    );
    // A brief report keeps only the first line, so that line has both the disk and the cause.
    let disk = home.map(|zone| format!("its disk ties it to zone {zone}; ")).unwrap_or_default();
    [format!("{disk}on {}: {nearest}", place_of(cluster, nodes))].into_iter().chain(rest).join(BREAK.as_str())
}

/// One line for the nodes that are far from fitting.
fn ruled_out<'a>(nodes: usize, reasons: impl Iterator<Item = &'a Reason>) -> Option<String> {
    let verb = if nodes == 1 { "is" } else { "are" };
    (nodes > 0).then(|| {
        format!("{} {verb} ruled out by {}", count(nodes, "other node"), rules_in_brief(reasons, "or"))
    })
}

/// What bars nodes, in a few words for each rule.
fn rules_in_brief<'a>(reasons: impl Iterator<Item = &'a Reason>, conjunction: &str) -> String {
    let brief = reasons.map(|reason| match reason.rule() {
        "NodeUnschedulable" => "a cordon",
        "TaintToleration" => "a taint",
        "NodeAffinity" | "NodeName" => "its choice of nodes",
        "NodeResourcesFit" => "lack of room",
        "NodePorts" => "a port in use",
        "PodTopologySpread" => "its spread constraint",
        "InterPodAffinity" => "pod affinity",
        "DynamicResources" => "its devices",
        "VolumeBinding" | "VolumeZone" | "VolumeRestrictions" | "NodeVolumeLimits" => "its volumes",
        other => other,
    });
    joined(brief.unique(), conjunction)
}

/// As `stuck_text`, but with the few nearest groups of nodes each in its own words.
pub fn stuck_detail(cluster: &Cluster, stuck: &Stuck) -> String {
    const NEAREST: usize = 3;
    let groups = stuck.groups();
    let mut reasons = groups.iter().flat_map(|group| &group.reasons);
    if !stuck.is_unschedulable()
        || reasons.any(|reason| reason.is_pod_wide() || is_unmet_everywhere(cluster, reason))
    {
        return stuck_text(cluster, stuck, &NodeSet::default());
    }
    // Nodes that the pod was never meant for are the least of the story.
    let is_foreign = |group: &&Group| {
        group.reasons.iter().any(|reason| matches!(reason.rule(), "TaintToleration" | "NodeAffinity"))
    };
    let groups = groups.iter().ordered_by_key(is_foreign).collect_vec();
    let described = groups.iter().take(NEAREST).map(|group| {
        let text = group_text(cluster, &stuck.pod, group).replace(BREAK.as_str(), &format!("{BREAK}  "));
        let pool = (group.nodes.len() > 2).then(|| cluster.pool_or_zone(&group.nodes)).flatten();
        format!("on {}: {text}", pool.unwrap_or_else(|| place_of(cluster, &group.nodes)))
    });
    let further = groups.get(NEAREST..).unwrap_or_default();
    let others = ruled_out(
        further.iter().map(|group| group.nodes.len()).sum(),
        further.iter().flat_map(|group| &group.reasons),
    );
    with_scale_up(cluster, stuck, described.chain(others).join(BREAK.as_str()))
}

/// What in a workload's strategy keeps its old pods from making room for new ones.
pub fn why_old_pods_stay(workload: &Workload, replicas: usize) -> Option<&'static str> {
    match workload.canary() {
        None if workload.switches_traffic() => {
            Some("a blue-green update keeps every old pod until all new ones are ready")
        }
        Some(canary) if workload.switches_traffic() => Some(match canary.dynamic_stable_scale {
            true => "each step keeps the old pods until its new ones are ready",
            false => {
                "a canary with trafficRouting keeps every old pod until all new ones are ready, unless it sets dynamicStableScale"
            }
        }),
        _ if matches!(workload.rolling_bounds(replicas), Some((_, 0))) => {
            Some("maxUnavailable comes to 0, so no old pod goes before a new one is ready")
        }
        Some(canary) if !canary.steps.is_empty() => Some(
            "a canary step removes old pods only down to its weight, and then waits for its new pods to be ready",
        ),
        _ => None,
    }
}
