//! The cluster with every HorizontalPodAutoscaler at its maximum, all at once.

use std::sync::Arc;

use itertools::Itertools;

use super::unknowns::{self, about};
use crate::{
    admission::{QuotaExceeded, Refusal},
    cluster::Cluster,
    findings::{Bearing, Code, Finding},
    model::{Kind, Ref, Workload},
    simulation::{AddedNodes, AppliedWorkload, NodeSupply, Policy, Simulation, with_enough_nodes},
    sorting::{OrderSlice, Ordered},
    words::{truncated_list, typed_name},
};

pub struct Peak {
    /// How many autoscalers were below their maximum, and how many pods that adds.
    pub autoscalers: usize,
    pub added: usize,
    /// The pods that find no node, among them the replacements of any that the added pods preempt.
    pub pending: usize,
    /// The workloads whose pods the added ones preempt.
    pub preempted: Vec<Ref>,
    /// How many Pending pods would run on `nodes_needed`.
    pub helped: usize,
    pub nodes_needed: AddedNodes,
    /// Each quota that refuses pods, with the limit that it reaches first.
    pub quotas: Vec<QuotaExceeded>,
    pub not_checked: Vec<Finding>,
}

/// Scales the workloads up, and places the pods that this adds. Those left over stay Pending in `cluster`.
pub fn reach(cluster: &mut Cluster) -> Peak {
    let (scaled, unmodelled) = at_maximum(cluster);
    let mut simulation = Simulation::new(cluster);
    scaled.iter().for_each(|(applied, _)| simulation.apply(applied));
    simulation.settle();

    let refusals = scaled.iter().flat_map(|(applied, _)| simulation.refusals(&applied.name()));
    let quotas = refusals.filter_map(|refusal| match refusal {
        Refusal::QuotaExceeded(exceeded) => Some(exceeded.clone()),
        _ => None,
    });
    let quotas = quotas.unique_by(|exceeded| exceeded.quota.metadata.reference()).collect();
    let autoscalers = vec![((Kind::HorizontalPodAutoscaler, None), Bearing::Decisive)];
    let mut not_checked = unknowns::of(cluster, &simulation.assumptions, autoscalers);
    not_checked.extend(about(
        Code::UnreadOwner,
        truncated_list(unmodelled.iter().map(typed_name), 3),
        |names| {
            format!(
                "the peak of {names}, which an autoscaler scales but which is not a workload that was read"
            )
        },
    ));
    if cluster.pod_autoscalers.is_empty() {
        not_checked.push(Finding::not_checked(
            Code::AssumedEmpty,
            "the peak, since no HorizontalPodAutoscaler was found",
        ));
    }
    let is_cut_short = scaled.iter().any(|(applied, _)| applied.replicas > cluster.limits.pods);
    not_checked.extend(is_cut_short.then(|| {
        Finding::not_checked(Code::LimitReached, "the pods of a maximum that is past the limit of replicas")
    }));

    let preempted =
        simulation.ended.iter().map(|ended| cluster.owner_or_self(&ended.pod.metadata)).unique().collect();
    *cluster = simulation.cluster;
    let pending = cluster.pod_index.on_node("").iter().filter(|pod| pod.is_simulated()).collect_vec();
    let grown = (!pending.is_empty()).then(|| {
        with_enough_nodes(cluster, &NodeSupply::for_estimate(cluster), |larger, supply| {
            let mut simulation = Simulation::with(larger, Policy::default(), Some(supply));
            simulation.enqueue(pending.iter().copied());
            while simulation.schedule() || simulation.add_nodes() {}
            let placed = pending.iter().filter_map(|pod| simulation.pod(&pod.metadata.reference()));
            (placed.filter(|pod| pod.is_bound()).count(), simulation.added_nodes)
        })
    });
    let grown = grown.flatten();
    not_checked.extend(grown.as_ref().is_some_and(|grown| grown.is_cut_short).then(unknowns::more_nodes));
    let (helped, nodes_needed) = grown.map(|grown| (grown.answer, grown.nodes)).unwrap_or_default();
    let added = scaled.iter().map(|(_, added)| added).sum();
    Peak {
        autoscalers: scaled.len(),
        added,
        pending: pending.len(),
        preempted,
        helped,
        nodes_needed,
        quotas,
        not_checked,
    }
}

/// Each workload that grows, with the pods that it gains; and the targets of a kind that is not modelled.
pub(super) fn at_maximum(cluster: &Cluster) -> (Vec<(AppliedWorkload, usize)>, Vec<Ref>) {
    let (mut scaled, mut unmodelled) = (Vec::new(), Vec::new());
    for autoscaler in cluster.pod_autoscalers.iter() {
        let target = autoscaler.target();
        // An operator whose object was not read scales the largest of its ReplicaSets, and the others keep their pods.
        let is_own = |set: &&Arc<Workload>| set.metadata.controller_ref().as_ref() == Some(&target);
        let sets = cluster
            .replica_sets
            .within(&target.namespace)
            .filter(|set| cluster.workload(&target).is_none() && target.is_custom() && is_own(set));
        let mut sets = sets.ordered_by_key(|set| set.replicas()).collect_vec();
        let object = cluster.find(&target).or_else(|| sets.pop()?.to_object());
        let Some(applied) = object.and_then(|object| AppliedWorkload::unchanged(cluster, &object)) else {
            unmodelled.extend((!cluster.is_gone(&target)).then_some(target));
            continue;
        };
        let replicas = (autoscaler.spec.max_replicas.max(0) as usize)
            .saturating_sub(sets.iter().map(|set| set.replicas()).sum());
        // An autoscaler leaves alone a workload that was scaled to zero, unless that is its own or KEDA's doing.
        let is_kedas = autoscaler.metadata.controller().is_some_and(|owner| owner.kind == "ScaledObject");
        if applied.replicas == 0 && autoscaler.spec.min_replicas != Some(0) && !is_kedas {
            continue;
        }
        if let Some(added @ 1..) = replicas.checked_sub(applied.replicas) {
            scaled.push((AppliedWorkload { replicas, ..applied }, added));
        }
    }
    // Of two autoscalers on one workload, the higher maximum counts.
    scaled.order_by_key(|(applied, added)| (applied.name(), std::cmp::Reverse(*added)));
    scaled.dedup_by_key(|(applied, _)| applied.name());
    (scaled, unmodelled)
}
