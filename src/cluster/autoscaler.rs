//! Node autoscalers, recognised by the traces that they leave.

use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;

use super::Cluster;
use crate::{
    model::{
        AUTOSCALER_STATUS, Container, Event, Labels, NODE_POOL, Objects, Pod, Ref, annotation, parse_duration,
    },
    sorting::Ordered,
};

/// Both autoscalers give up on a node that has not registered after this long.
pub const PROVISIONING_SECONDS: i64 = 15 * 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Autoscaler {
    ClusterAutoscaler,
    Karpenter,
}

/// Which new nodes an answer counts on. `--autoscaled` chooses.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum NodeGrowth {
    Off,
    /// Those that an autoscaler is known to add.
    #[default]
    Known,
    /// Those, and copies of existing nodes where it cannot be known.
    Assumed,
}

/// In order of importance for the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scaling {
    Provisioning,
    Declined,
    /// A node was asked for so long ago that it is no longer expected.
    Lapsed,
}

/// What an autoscaler last said about a pod.
pub struct Decision<'a> {
    pub by: Autoscaler,
    pub scaling: Scaling,
    pub event: &'a Arc<Event>,
}

/// Who wrote an event, and what it announces, if it is an autoscaler's.
fn announced(event: &Event) -> Option<(Autoscaler, Option<Scaling>)> {
    Some(match event.reason.as_str() {
        "TriggeredScaleUp" => (Autoscaler::ClusterAutoscaler, Some(Scaling::Provisioning)),
        "NotTriggerScaleUp" | "FailedScaleUp" => (Autoscaler::ClusterAutoscaler, Some(Scaling::Declined)),
        "FailedScheduling" if event.is_karpenters() => (Autoscaler::Karpenter, Some(Scaling::Declined)),
        // Karpenter also nominates nodes that it did not have to make.
        "Nominated" if event.is_karpenters() => {
            let is_old_node = event.message.contains(" node/") && !event.message.contains("nodeclaim/");
            (Autoscaler::Karpenter, (!is_old_node).then_some(Scaling::Provisioning))
        }
        _ => return None,
    })
}

fn is_karpenter(labels: &Labels) -> bool {
    labels.get("app.kubernetes.io/name").is_some_and(|name| name == "karpenter")
}

/// The pods in which cluster-autoscaler runs. A hosted one has none.
pub fn cluster_autoscaler_pods(objects: &Objects) -> impl Iterator<Item = &Arc<Pod>> {
    let pods =
        objects.pods.iter().filter(|pod| pod.spec.containers.iter().any(Container::is_cluster_autoscaler));
    pods.filter(|pod| pod.is_active())
        .ordered_by_key(|pod| (!pod.is_ready(), std::cmp::Reverse(pod.metadata.creation_timestamp)))
}

/// The pods in which Karpenter or cluster-autoscaler runs.
pub(super) fn autoscaler_pods(objects: &Objects) -> Arc<[(Autoscaler, Arc<Pod>)]> {
    let runs_karpenter =
        |pod: &&Arc<Pod>| is_karpenter(&pod.metadata.labels) && pod.is_active() && !pod.runs_once();
    let karpenter =
        objects.pods.iter().filter(runs_karpenter).map(|pod| (Autoscaler::Karpenter, pod.clone()));
    let others = cluster_autoscaler_pods(objects).map(|pod| (Autoscaler::ClusterAutoscaler, pod.clone()));
    karpenter.chain(others).collect()
}

/// The value of a flag of cluster-autoscaler's pod. Of two, the last counts.
pub fn autoscaler_flag<'a>(pod: &'a Pod, name: &str) -> Option<&'a str> {
    let mut flags = pod.metadata.annotations.get(annotation::AUTOSCALER_FLAGS)?.rsplit(' ');
    flags.find_map(|flag| flag.strip_prefix("--")?.strip_prefix(name)?.strip_prefix('='))
}

impl Cluster {
    /// Whether a pod's `karpenter.sh/do-not-disrupt` is in force: it is `true`, or a duration longer than the pod has run.
    pub fn forbids_disruption(&self, pod: &Pod) -> bool {
        pod.metadata.annotations.get(annotation::DO_NOT_DISRUPT).is_some_and(|value| {
            let age = pod.status.start_time.map_or(0, |start| self.seconds_since(start));
            value == "true"
                || parse_duration(value).is_ok_and(|lasts| i128::from(age) < lasts.as_secs().into())
        })
    }

    /// The Deployments that run an autoscaler, even if they have no pod.
    pub(super) fn find_autoscaler_workloads(&self) -> Arc<[(Autoscaler, Ref)]> {
        let found = self.deployments.iter().filter_map(|deployment| {
            let template = &deployment.spec.template;
            let by = match template.spec.containers.iter().any(Container::is_cluster_autoscaler) {
                true => Autoscaler::ClusterAutoscaler,
                false => is_karpenter(&template.metadata.labels).then_some(Autoscaler::Karpenter)?,
            };
            Some((by, deployment.metadata.reference()))
        });
        found.collect()
    }

    /// An autoscaler's own pods, as the cluster was read.
    pub fn pods_of_autoscaler(&self, by: Autoscaler) -> impl Iterator<Item = &Arc<Pod>> {
        self.autoscaler_pods.iter().filter(move |(autoscaler, _)| *autoscaler == by).map(|(_, pod)| pod)
    }

    /// The workload of an autoscaler that runs in the cluster, if that has no ready pod, as when a drain strands it.
    pub fn stopped_autoscaler(&self, by: Autoscaler) -> Option<Ref> {
        let owners = self
            .pods_of_autoscaler(by)
            .filter_map(|pod| self.top_owner(&pod.metadata))
            .chain(
                self.autoscaler_workloads
                    .iter()
                    .filter(|(autoscaler, _)| *autoscaler == by)
                    .map(|(_, name)| name.clone()),
            )
            .unique()
            .collect_vec();
        let serves = |pod: &&Arc<Pod>| pod.is_ready() && !self.is_on_failed_node(pod);
        let runs = owners.iter().any(|owner| self.active_pods_under(owner).iter().any(serves));
        owners.into_iter().next().filter(|_| !runs)
    }

    pub fn autoscaler(&self) -> Option<Autoscaler> {
        self.autoscalers().next()
    }

    /// A cluster that is moving from one to the other has both.
    pub fn autoscalers(&self) -> impl Iterator<Item = Autoscaler> {
        let mut homes = self.config_maps.namespaces();
        let has_status = homes.any(|home| self.config_maps.get(home, AUTOSCALER_STATUS).is_some());
        let has_tainted = (self.node_index.taints())
            .any(|(taint, nodes)| taint.key.ends_with("ClusterAutoscaler") && !nodes.is_empty());
        let has_pools =
            !self.node_pools.is_empty() || !self.node_index.topology(NODE_POOL).labelled.is_empty();
        let signs = [
            (Autoscaler::Karpenter, has_pools),
            (
                Autoscaler::ClusterAutoscaler,
                has_status
                    || has_tainted
                    || self.pods_of_autoscaler(Autoscaler::ClusterAutoscaler).next().is_some(),
            ),
        ];
        let seen = signs.into_iter().filter_map(|(by, is_seen)| is_seen.then_some(by));
        seen.chain(self.events.iter().filter_map(|event| Some(announced(event)?.0))).unique()
    }

    /// None once the pod has a node.
    pub fn scaling_for(&self, pod: &Pod) -> Option<Decision<'_>> {
        let event =
            self.latest_event(&pod.metadata, |event| !pod.is_bound() && announced(event).is_some())?;
        let (by, scaling) = announced(event)?;
        let is_fresh = event.time().is_some_and(|time| self.seconds_since(time) <= PROVISIONING_SECONDS);
        let scaling = match scaling? {
            Scaling::Provisioning if !is_fresh => Scaling::Lapsed,
            scaling => scaling,
        };
        Some(Decision { by, scaling, event })
    }
}
