//! What is hurt when a workload goes down, by which findings are ranked.

use std::sync::Arc;

use crate::{
    admission::webhooks,
    cluster::Cluster,
    model::{ComesBack, Pod, Service, Text},
};

/// The least number of members that can vote.
const QUORUM: usize = 3;

/// The gravest first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stake {
    /// This webhook fails closed, so it refuses other workloads' pods while it has no backend.
    Webhook(Text),
    /// This Service takes traffic from outside the cluster.
    Exposed(Text),
    Quorum,
    Data,
    /// This Service selects it. An Ingress reaches a pod only through one.
    Service(Text),
    Nothing,
}

/// Nearly every controller has a Service for Prometheus, which nobody else calls.
fn is_for_metrics(service: &Service) -> bool {
    let ports = &service.spec.ports;
    service.metadata.name.ends_with("metrics")
        || (!ports.is_empty() && ports.iter().all(|port| port.name.contains("metrics")))
}

impl Stake {
    pub fn of(cluster: &Cluster, pods: &[Arc<Pod>]) -> Self {
        let Some(pod) = pods.first() else { return Self::Nothing };
        let services = cluster.services_of(pod).filter(|service| !is_for_metrics(service)).map(|service| {
            let name = service.metadata.name.clone();
            if service.has_node_ports() { Self::Exposed(name) } else { Self::Service(name) }
        });
        let has_quorum = pod.comes_back() == Some(ComesBack::SameName) && pods.len() >= QUORUM;
        let others = [
            webhooks::served_by(cluster, pod).map(|name| Self::Webhook(name.clone())),
            has_quorum.then_some(Self::Quorum),
            pod.spec
                .volumes
                .iter()
                .any(|volume| volume.persistent_volume_claim.is_some())
                .then_some(Self::Data),
        ];
        services.chain(others.into_iter().flatten()).min().unwrap_or(Self::Nothing)
    }

    /// Sorts by the kind of stake alone, the gravest first.
    pub fn rank(&self) -> u8 {
        match self {
            Self::Webhook(_) => 0,
            Self::Exposed(_) => 1,
            Self::Quorum => 2,
            Self::Data => 3,
            Self::Service(_) => 4,
            Self::Nothing => 5,
        }
    }

    /// Whether an outage reaches beyond the workload's own callers, or its data.
    pub fn is_high(&self) -> bool {
        !matches!(self, Self::Service(_) | Self::Nothing)
    }
}
