//! cluster-autoscaler with its default flags: it grows a node group by copying one of its nodes.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    NoNode, PoolBlock, Removal, RemovalBlocker, ScaleUp, UnknownInput,
    removal::{movable_pods, vacate},
    scale_up::try_nodes,
};
use crate::{
    admission,
    cluster::{Autoscaler, AutoscalerStatus, Cluster, Counting, NodeGroup, NodeId, NodeSet, pod_total},
    model::{CPU, Kind, MEMORY, Node, Pod, Text, ZONE, annotation},
    scheduler::{self, Filtered},
    simulation::NodeTemplate,
};

/// Pods of a lower priority neither add nor keep a node.
const MIN_PRIORITY: i32 = -10;
const MAX_UTILIZATION_PERCENT: i64 = 50;
const SCALE_DOWN_DELAY_SECONDS: i64 = 10 * 60;
/// A kube-system pod without a budget keeps its node for this long.
const SYSTEM_POD_SECONDS: i64 = 60 * 60;
/// The status is rewritten every ten seconds.
const MAX_STATUS_AGE_SECONDS: i64 = 10 * 60;
const GPU: &str = "nvidia.com/gpu";

#[derive(Clone)]
pub(super) struct ClusterAutoscaler {
    status: Arc<AutoscalerStatus>,
    groups: Vec<Group>,
    /// The nodes that the status counts.
    counted: NodeSet,
    stale: Option<UnknownInput>,
    has_just_grown: bool,
}

#[derive(Clone)]
struct Group {
    status: NodeGroup,
    nodes: NodeSet,
    /// One for each zone: the autoscaler copies any node, and the cloud picks the zone.
    templates: Vec<NodeTemplate>,
}

impl ClusterAutoscaler {
    pub fn of(cluster: &Cluster) -> Option<Self> {
        let status = cluster.autoscaler_status()?;
        let counted = cluster.all_nodes().clone().minus(&cluster.pretended);
        let groups = status.node_groups.iter().map(|group| {
            let nodes = counted.filter(|node| group.has(cluster.node(node)));
            let soundest = nodes.iter().sorted_by_key(|node| {
                let node = cluster.node(*node);
                node.failure().is_some() || node.spec.unschedulable
            });
            let models = soundest.unique_by(|node| cluster.node(*node).metadata.labels.get(ZONE));
            let templates = models.map(|like| NodeTemplate::of(cluster, like).in_pool(&group.name)).collect();
            Group { status: group.clone(), nodes, templates }
        });
        let groups = groups.collect_vec();
        let is_new = |node: NodeId| {
            let created = cluster.node(node).metadata.creation_timestamp;
            created.is_some_and(|time| cluster.seconds_since(time) < SCALE_DOWN_DELAY_SECONDS)
        };
        let has_just_grown =
            groups.iter().any(|group| group.status.is_scaling_up() || group.nodes.iter().any(is_new));
        let age = status.time().map(|time| cluster.seconds_since(time));
        let stale = age.filter(|age| *age > MAX_STATUS_AGE_SECONDS).map(UnknownInput::StaleStatus);
        Some(Self { status: status.into(), groups, counted, stale, has_just_grown })
    }

    pub fn has(&self, node: &Node) -> bool {
        self.groups.iter().any(|group| group.status.has(node))
    }

    pub fn has_unmatched_group(&self) -> bool {
        self.groups
            .iter()
            .any(|group| group.nodes.is_empty() && group.status.health.cloud_provider_target > 0)
    }

    pub fn without_zones(&self, zones: &[Text]) -> Self {
        let mut rest = self.clone();
        rest.groups.iter_mut().for_each(|group| group.templates.retain(|template| !template.is_in(zones)));
        rest.groups.retain(|group| group.nodes.is_empty() || !group.templates.is_empty());
        rest
    }

    /// The group's size in a what-if, and how many of those nodes are still to come.
    fn size(&self, cluster: &Cluster, group: &Group) -> (usize, usize) {
        let new = cluster.all_nodes().clone().minus(&self.counted);
        let added = new.iter().filter(|node| group.status.has(cluster.node(*node))).count();
        let removed = group.nodes.clone().minus(cluster.all_nodes()).len();
        let target = group.status.health.cloud_provider_target;
        let ready = group
            .nodes
            .iter()
            .filter(|node| !cluster.all_nodes().contains(*node) || cluster.node(*node).failure().is_none());
        let coming = if group.status.is_scaling_up() { target.saturating_sub(ready.count()) } else { 0 };
        ((target + added.saturating_sub(coming)).saturating_sub(removed), coming.saturating_sub(added))
    }

    pub fn scale_up(&self, cluster: &Cluster, pod: &Pod, answer: &mut ScaleUp) {
        let block = |pool: Option<&Text>, cause| PoolBlock {
            by: Autoscaler::ClusterAutoscaler,
            pool: pool.cloned(),
            object: Some(self.status.source.clone()),
            cause,
        };
        let claim_problem = scheduler::claim_problems(cluster, pod).into_iter().next();
        let outright = match claim_problem {
            Some(problem) => Some(NoNode::Claim(problem)),
            None if super::removal::is_daemon(pod) => Some(NoNode::DaemonPod),
            None if pod.spec.priority() < MIN_PRIORITY => Some(NoNode::Expendable),
            None if self.stale.is_some() => {
                return answer.doubts.extend(self.stale.clone().map(|doubt| (None, doubt)));
            }
            None => self.status.cluster_wide.is_unhealthy().then_some(NoNode::ClusterUnhealthy),
        };
        if let Some(cause) = outright {
            return answer.blocks.push(block(None, cause));
        }
        let mut serving = Vec::new();
        for group in &self.groups {
            let (size, coming) = self.size(cluster, group);
            let fit = try_nodes(cluster, pod, &group.templates);
            let name = &group.status.name;
            let refusal =
                fit.clone().and_then(Result::err).or_else(|| group.halt(size).filter(|_| coming == 0));
            let doubt = match (refusal, fit) {
                (Some(cause), _) => {
                    answer.blocks.push(block(Some(name), cause));
                    continue;
                }
                _ if group.nodes.is_empty() && (size == 0 || coming > 0) => UnknownInput::EmptyGroup,
                _ if group.nodes.is_empty() => UnknownInput::UnmatchedNodes,
                (None, None) => UnknownInput::ByChance,
                (None, Some(_)) => {
                    serving.push((coming > 0, &group.templates[0]));
                    continue;
                }
            };
            answer.doubts.push((Some(name.clone()), doubt));
        }
        let best =
            serving.into_iter().min_by_key(|(is_coming, template)| (!is_coming, waste(template.node(), pod)));
        if let Some((is_coming, template)) = best {
            (answer.node, answer.is_launching) = (Some(template.clone()), is_coming);
        }
    }

    /// None for a node that is in no group.
    pub fn removal(&self, cluster: &Cluster, id: NodeId) -> Option<Removal> {
        let (node, group) = (cluster.node(id), self.groups.iter().find(|group| group.nodes.contains(id))?);
        let min_size = group.status.health.min_size;
        let is_disabled =
            node.metadata.annotations.get(annotation::SCALE_DOWN_DISABLED).is_some_and(|on| on == "true");
        let mut keeps = Vec::from_iter(
            is_disabled.then_some(RemovalBlocker::NodeAnnotation(annotation::SCALE_DOWN_DISABLED)),
        );
        keeps.extend(self.status.cluster_wide.is_unhealthy().then_some(RemovalBlocker::ClusterUnhealthy));
        let spare = self.size(cluster, group).0.saturating_sub(min_size);
        keeps.extend((spare == 0).then_some(RemovalBlocker::MinSize(min_size)));
        keeps.extend(self.has_just_grown.then_some(RemovalBlocker::RecentScaleUp));
        keeps.extend(utilization(cluster, id));

        let moving = movable_pods(cluster, id).filter(|pod| {
            pod.spec.priority() >= MIN_PRIORITY
                && pod.metadata.annotations.get(annotation::DAEMON_SET_POD).is_none_or(|on| on != "true")
        });
        let moving = moving.collect_vec();
        keeps.extend(moving.iter().flat_map(|pod| holds(cluster, pod)));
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
        Some(Removal { by, pool, keeps, replacement: None, doubt: self.stale.clone(), spare: Some(spare) })
    }
}

impl Group {
    /// What keeps it from growing for any pod.
    fn halt(&self, size: usize) -> Option<NoNode> {
        let NodeGroup { health, scale_up, .. } = &self.status;
        if size >= health.max_size {
            Some(NoNode::MaxSize(health.max_size))
        } else if self.status.is_in_backoff() {
            let said = [&scale_up.backoff_info.error_code, &scale_up.backoff_info.error_message];
            Some(NoNode::Backoff(said.into_iter().filter(|text| !text.is_empty()).join(": ").into()))
        } else {
            self.status.is_unhealthy().then_some(NoNode::GroupUnhealthy)
        }
    }
}

/// What the `least-waste` expander minimises: the thousandths of cpu and of memory that the pod leaves idle.
fn waste(node: &Node, pod: &Pod) -> i128 {
    let requests = pod_total(pod, Counting::Requests);
    let idle = |resource| {
        let whole = node.status.allocatable.get(resource).map_or(0, |amount| amount.milli()).max(1);
        1000 - requests.get(resource).unwrap_or(0) * 1000 / whole
    };
    idle(CPU) + idle(MEMORY)
}

fn utilization(cluster: &Cluster, node: NodeId) -> Option<RemovalBlocker> {
    let whole = |resource| cluster.node_index.allocatable(resource).at(node);
    let resources: &[&str] = if whole(GPU) > 0 { &[GPU] } else { &[CPU, MEMORY] };
    let shares = resources.iter().map(|resource| {
        let requested = i128::from(cluster.pod_index.requested(resource).at(node));
        ((requested * 100 / i128::from(whole(resource).max(1))) as i64, *resource)
    });
    let (percent, resource) = shares.max()?;
    (percent >= MAX_UTILIZATION_PERCENT)
        .then(|| RemovalBlocker::Utilization { resource: resource.into(), percent })
}

/// All that forbids evicting a pod.
fn holds(cluster: &Cluster, pod: &Arc<Pod>) -> Vec<RemovalBlocker> {
    let annotations = &pod.metadata.annotations;
    let budgets = admission::budgets_of(cluster, pod).collect_vec();
    let closed = budgets.iter().filter(|budget| budget.status.disruptions_allowed < 1);
    let mut keeps = closed.map(|budget| RemovalBlocker::budget(cluster, pod, budget)).collect_vec();

    let owner = pod.metadata.controller_ref().filter(|owner| {
        // It goes by the name of the kind alone, whatever the API group.
        Kind::named(&owner.kind)
            .map(Kind::behaviour)
            .is_some_and(|own| own.leaves_updates_to_owner() || own.numbers_pods)
    });
    let is_gone = owner.as_ref().is_some_and(|owner| {
        let was_listed = |kind: Kind| cluster.coverage.was_listed(kind, &owner.namespace);
        owner.known_kind().is_some_and(was_listed) && cluster.workload(owner).is_none()
    });
    let safe_to_evict = annotations.get(annotation::SAFE_TO_EVICT).map(Text::as_str);
    if is_gone || (owner.is_none() && safe_to_evict != Some("true")) {
        keeps.push(RemovalBlocker::Unreplicated(pod.clone()));
    }
    match safe_to_evict {
        Some("true") => return keeps,
        Some("false" | "on-completion") => {
            keeps.push(RemovalBlocker::PodAnnotation(pod.clone(), annotation::SAFE_TO_EVICT))
        }
        _ => {}
    }
    let is_young =
        pod.metadata.creation_timestamp.is_none_or(|time| cluster.seconds_since(time) < SYSTEM_POD_SECONDS);
    if pod.metadata.namespace == "kube-system" && budgets.is_empty() && is_young {
        keeps.push(RemovalBlocker::SystemPod(pod.clone()));
    }
    let expendable = annotations.get(annotation::SAFE_TO_EVICT_VOLUMES).map_or("", Text::as_str);
    let local = pod.spec.volumes.iter().filter(|volume| {
        (volume.host_path.is_some() || volume.empty_dir.as_ref().is_some_and(|dir| dir.medium != "Memory"))
            && !expendable.split(',').contains(volume.name.as_str())
    });
    keeps.extend(
        local.map(|volume| RemovalBlocker::LocalStorage { pod: pod.clone(), volume: volume.name.clone() }),
    );
    keeps
}
