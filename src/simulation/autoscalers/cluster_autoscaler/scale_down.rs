//! Whether cluster-autoscaler would remove one node.

use std::sync::Arc;

use itertools::Itertools;

use super::{ClusterAutoscaler, Settings};
use crate::{
    admission::{self, EvictionBlock},
    cluster::{Autoscaler, Behaviour, Cluster, NodeId, pod_request},
    model::{CPU, GPU, Kind, MEMORY, Pod, Text, annotation},
    scheduler::{self, Filtered},
    simulation::{
        Removal, RemovalBlocker, UnknownInput,
        autoscalers::removal::{movable_pods, vacate},
    },
};

impl ClusterAutoscaler {
    /// None for a node that is in no group. `cluster` must be the one from which the autoscaler was read.
    pub fn removal(&self, cluster: &Cluster, id: NodeId) -> Option<Removal> {
        let (node, group) = (cluster.node(id), self.groups.iter().find(|group| group.nodes.contains(id))?);
        let (cluster, settings) =
            (self.without_expendable.get_or_init(|| self.without_expendable_pods(cluster)), &self.settings);
        let min_size = group.status.health.min_size;
        let spare = self.size(cluster, group).0.saturating_sub(min_size);
        let is_disabled =
            node.metadata.annotations.get(annotation::SCALE_DOWN_DISABLED).is_some_and(|on| on == "true");
        let of_node = [
            (!settings.scales_down).then_some(RemovalBlocker::ScaleDownOff),
            is_disabled.then_some(RemovalBlocker::NodeAnnotation(annotation::SCALE_DOWN_DISABLED)),
            self.status.cluster_wide.is_unhealthy().then_some(RemovalBlocker::ClusterUnhealthy),
            (spare == 0).then_some(RemovalBlocker::MinSize(min_size)),
            self.has_just_grown.then_some(RemovalBlocker::RecentScaleUp(settings.seconds_after_scale_up)),
            utilization(cluster, settings, id),
        ];
        let mut keeps = of_node.into_iter().flatten().collect_vec();

        let moving = movable_pods(cluster, id).filter(|pod| !counts_as_daemon(pod)).collect_vec();
        keeps.extend(moving.iter().flat_map(|pod| holds(cluster, settings, pod)));
        let (mut rest, pods) = vacate(cluster, id, moving.into_iter());
        for pod in pods {
            let first = Filtered::run(&rest, &pod).feasible.first();
            let Some(node) = first else {
                keeps.push(RemovalBlocker::fits_nowhere(&rest, &pod, Vec::new()));
                break;
            };
            scheduler::bind(&mut rest, &pod, node);
        }
        let (by, pool) = (Some(Autoscaler::ClusterAutoscaler), Some(group.status.name.clone()));
        let doubt = self.doubt.clone().or(settings.unreadable_flag.map(UnknownInput::UnreadableFlag));
        Some(Removal { by, pool, keeps, replacement: None, doubt, spare: Some(spare) })
    }
}

/// It goes by the name of the owner's kind, whatever the API group.
fn owner_kind(pod: &Pod) -> Option<Kind> {
    Kind::named(&pod.metadata.controller()?.kind)
}

pub(super) fn counts_as_daemon(pod: &Pod) -> bool {
    owner_kind(pod).is_some_and(|kind| kind.behaviour().runs_on_each_node())
        || pod.metadata.annotations.get(annotation::DAEMON_SET_POD).is_some_and(|on| on == "true")
}

fn utilization(cluster: &Cluster, settings: &Settings, node: NodeId) -> Option<RemovalBlocker> {
    let allocatable = |resource| cluster.node_index.allocatable(resource).at(node);
    let (resources, threshold): (&[&str], _) = match allocatable(GPU) {
        0 => (&[CPU, MEMORY], settings.utilization_threshold),
        _ => (&[GPU], settings.gpu_utilization_threshold),
    };
    let is_ignored = |pod: &Pod| {
        (settings.ignores_daemon_pods && counts_as_daemon(pod))
            || (settings.ignores_mirror_pods && pod.is_mirror())
    };
    let shares = resources.iter().map(|resource| {
        let requested = |counts: &dyn Fn(&Pod) -> bool| {
            cluster
                .pods_on(node)
                .filter(|pod| counts(pod))
                .map(|pod| pod_request(pod, resource) as f64)
                .sum::<f64>()
        };
        // What it ignores comes off the node's size too.
        let size = allocatable(resource) as f64 - requested(&is_ignored);
        (requested(&|pod| !is_ignored(pod) && !cluster.is_overdue(pod)) / size.max(1.0), *resource)
    });
    let (share, resource) = shares.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (share > threshold).then(|| RemovalBlocker::Utilization {
        resource: resource.into(),
        percent: (share * 100.0).round() as i64,
        threshold: (threshold * 100.0).round() as i64,
    })
}

/// All that forbids evicting a pod. A rule that lets the pod go overrules the later ones.
fn holds(cluster: &Cluster, settings: &Settings, pod: &Arc<Pod>) -> Vec<RemovalBlocker> {
    let annotations = &pod.metadata.annotations;
    let budgets = admission::budgets_of(cluster, pod).collect_vec();
    let closed = budgets.iter().filter(|budget| budget.status.disruptions_allowed < 1);
    let mut keeps = closed.map(|budget| RemovalBlocker::budget(cluster, pod, budget)).collect_vec();
    // It starts to drain such a node, but the API server refuses the eviction.
    if budgets.len() > 1 {
        let budgets = budgets.iter().map(|budget| budget.metadata.reference()).collect();
        keeps.push(RemovalBlocker::Eviction(pod.clone(), EvictionBlock::SeveralBudgets(budgets)));
    }

    let is_known = owner_kind(pod)
        .map(Kind::behaviour)
        .is_some_and(|behaviour| behaviour.leaves_updates_to_owner() || behaviour.numbers_pods);
    let owner = pod.metadata.controller_ref().filter(|_| is_known || !settings.spares_custom_controllers);
    let is_gone = owner.as_ref().is_some_and(|owner| {
        let was_listed =
            |kind: Kind| kind.is_workload() && cluster.coverage.was_listed(kind, &owner.namespace);
        owner.known_kind().is_some_and(was_listed) && cluster.workload(owner).is_none()
    });
    let safe_to_evict = annotations.get(annotation::SAFE_TO_EVICT).map(Text::as_str);
    if is_gone || (owner.is_none() && safe_to_evict != Some("true")) {
        keeps.push(RemovalBlocker::Unreplicated(pod.clone()));
    }
    if safe_to_evict == Some("true") {
        return keeps;
    }
    if settings.spares_system_pods && pod.metadata.namespace == "kube-system" && budgets.is_empty() {
        let age = pod.metadata.creation_timestamp.map_or(0, |time| cluster.seconds_since(time));
        if settings.system_pod_seconds.is_some_and(|seconds| age > seconds) {
            return keeps;
        }
        keeps.push(RemovalBlocker::SystemPod(pod.clone(), settings.system_pod_seconds));
    }
    if safe_to_evict == Some("false")
        || (safe_to_evict == Some("on-completion") && settings.version.has(Behaviour::EvictedOnCompletion))
    {
        keeps.push(RemovalBlocker::PodAnnotation(pod.clone(), annotation::SAFE_TO_EVICT));
    }
    let expendable = annotations.get(annotation::SAFE_TO_EVICT_VOLUMES).map_or("", Text::as_str);
    let local = pod.spec.volumes.iter().filter(|volume| {
        settings.spares_local_storage
            && (volume.host_path.is_some()
                || volume.empty_dir.as_ref().is_some_and(|dir| dir.medium != "Memory"))
            && !expendable.split(',').contains(volume.name.as_str())
    });
    keeps.extend(
        local.map(|volume| RemovalBlocker::LocalStorage { pod: pod.clone(), volume: volume.name.clone() }),
    );
    keeps
}
