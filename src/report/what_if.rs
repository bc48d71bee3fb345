//! What an answer assumes that is not so.

use itertools::Itertools;
use serde::Serialize;

use crate::{
    analysis::peak::Peak,
    cluster::{Cluster, NodeGrowth},
    findings::Finding,
    model::{Ref, Text},
    simulation::AddedNodes,
    words::{MoreNodes, count, more_nodes, more_nodes_by_pool, name_from, truncated_list},
};

const MAX_QUOTAS: usize = 8;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WhatIfSummary {
    added_nodes: Vec<MoreNodes>,
    autoscaled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    peak: Option<PeakData>,
    #[serde(skip)]
    pub(super) sentence: Option<String>,
    /// What the pretence itself rests on, and is not known.
    #[serde(skip)]
    pub not_checked: Vec<Finding>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PeakData {
    added_pods: usize,
    pending: usize,
    preempted: Vec<Ref>,
    nodes_needed: Vec<MoreNodes>,
    quotas: Vec<ReachedQuota>,
}

#[derive(Serialize)]
struct ReachedQuota {
    quota: Ref,
    resource: Text,
}

impl WhatIfSummary {
    pub fn new(cluster: &Cluster, added: &AddedNodes, peak: Option<Peak>) -> Self {
        let of_nodes = (!added.is_empty())
            .then(|| format!("Pretending that the cluster has {}.", more_nodes(cluster, added)));
        let sentence =
            of_nodes.into_iter().chain(peak.iter().flat_map(|peak| sentences(cluster, peak))).join(" ");
        let data = peak.as_ref().map(|peak| PeakData {
            added_pods: peak.added,
            pending: peak.pending,
            preempted: peak.preempted.clone(),
            nodes_needed: MoreNodes::list(cluster, &peak.nodes_needed),
            quotas: (peak.quotas.iter())
                .map(|one| ReachedQuota {
                    quota: one.quota.metadata.reference(),
                    resource: one.resource.clone(),
                })
                .collect(),
        });
        Self {
            added_nodes: MoreNodes::list(cluster, added),
            autoscaled: cluster.node_growth == NodeGrowth::Assumed,
            peak: data,
            sentence: (!sentence.is_empty()).then_some(sentence),
            not_checked: peak.map(|peak| peak.not_checked).unwrap_or_default(),
        }
    }

    pub(super) fn is_nothing(&self) -> bool {
        self.added_nodes.is_empty() && !self.autoscaled && self.peak.is_none()
    }
}

fn sentences(cluster: &Cluster, peak: &Peak) -> impl Iterator<Item = String> {
    let Peak { autoscalers, added, pending, helped, .. } = *peak;
    let pretence = format!(
        "Pretending that every HorizontalPodAutoscaler is at its maximum, which adds {} to {}.",
        count(added, "pod"),
        count(autoscalers, "workload")
    );
    let victims = truncated_list(peak.preempted.iter().map(|workload| name_from("", workload)), 4);
    let preempted = (!victims.is_empty()).then(|| format!("They preempt pods of {victims}."));
    let stay = format!("{} in the cluster would stay Pending", count(pending, "pod"));
    let nodes = || more_nodes_by_pool(cluster, &peak.nodes_needed);
    let room = match helped {
        _ if pending == 0 => None,
        0 => Some(format!("{stay}, and more nodes would not help.")),
        _ if helped == pending => Some(format!(
            "{stay} until there {} {}.",
            if peak.nodes_needed.values().sum::<usize>() == 1 { "is" } else { "are" },
            nodes()
        )),
        _ => Some(format!("{stay}. With {}, {helped} of them would run.", nodes())),
    };
    let quotas = peak.quotas.iter().map(|one| {
        format!("{} (at {} {})", name_from("", &one.quota.metadata.reference()), one.hard, one.resource)
    });
    let quotas = (!peak.quotas.is_empty()).then(|| {
        format!(
            "Some pods are not even created, since a quota is reached first: {}.",
            truncated_list(quotas, MAX_QUOTAS)
        )
    });
    [pretence].into_iter().chain(preempted).chain(room).chain(quotas)
}
