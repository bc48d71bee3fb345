//! What a node autoscaler is doing about pods that have no node.

use serde::Serialize;

use crate::{
    cluster::{Autoscaler, Cluster, Decision, Scaling},
    model::Pod,
    words::{ago, quoted},
};

#[derive(Serialize)]
pub struct AutoscalerState {
    name: Autoscaler,
    state: &'static str,
    message: String,
}

impl AutoscalerState {
    /// The most newsworthy decision about any of these pods, else the mere presence of an autoscaler.
    pub fn of<'a>(cluster: &Cluster, pods: impl IntoIterator<Item = &'a Pod>) -> Option<Self> {
        let decisions = pods.into_iter().filter_map(|pod| cluster.scaling_for(pod));
        let Some(decision) = decisions.min_by_key(|decision| decision.scaling) else {
            let by = cluster.autoscaler()?;
            return Some(Self {
                name: by,
                state: "present",
                message: format!("{} runs in this cluster", name(by)),
            });
        };
        let state = match decision.scaling {
            Scaling::Provisioning => "provisioning",
            Scaling::Declined => "declined",
            Scaling::Lapsed => "present",
        };
        Some(Self { name: decision.by, state, message: sentence(cluster, &decision) })
    }
}

pub(super) fn name(autoscaler: Autoscaler) -> &'static str {
    match autoscaler {
        Autoscaler::ClusterAutoscaler => "cluster-autoscaler",
        Autoscaler::Karpenter => "Karpenter",
    }
}

pub(super) fn sentence(cluster: &Cluster, Decision { by, scaling, event }: &Decision) -> String {
    let (name, age, said) = (name(*by), ago(cluster, event.time()), quoted(&event.message));
    match scaling {
        Scaling::Provisioning => format!("{name} asked for a node{age}{said}"),
        Scaling::Declined => format!("{name} declined to add a node{age}{said}"),
        Scaling::Lapsed => format!("{name} asked for a node{age}, too long ago to still expect it{said}"),
    }
}
