//! cluster-autoscaler: it grows a node group by copying one of its nodes.

mod expander;
mod scale_down;
mod settings;

use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use settings::Settings;

use super::{NoNode, PoolBlock, ScaleUp, UnknownInput, scale_up::try_nodes};
use crate::{
    cluster::{Autoscaler, AutoscalerStatus, Cluster, NodeGroup, NodeId, NodeSet},
    model::{Node, Pod, Text, Timestamp, ZONE},
    scheduler::{self, Filtered},
    simulation::NodeTemplate,
    sorting::Ordered,
};

/// The status is rewritten every ten seconds.
const MAX_STATUS_AGE_SECONDS: i64 = 10 * 60;

#[derive(Clone)]
pub(super) struct ClusterAutoscaler {
    status: Arc<AutoscalerStatus>,
    settings: Settings,
    priorities: expander::Priorities,
    groups: Vec<Group>,
    /// The nodes that the status counts.
    counted: NodeSet,
    /// What puts every answer in doubt.
    doubt: Option<UnknownInput>,
    has_just_grown: bool,
    /// The cluster that it was read from, without the expendable pods.
    without_expendable: Arc<OnceLock<Cluster>>,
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
            let soundest = nodes.iter().ordered_by_key(|node| {
                let node = cluster.node(*node);
                node.failure().is_some() || node.spec.unschedulable
            });
            let models = soundest.unique_by(|node| cluster.node(*node).metadata.labels.get(ZONE));
            let templates = models
                .map(|like| NodeTemplate::of(cluster, like).with_static_pods(cluster).in_pool(&group.name))
                .collect();
            Group { status: group.clone(), nodes, templates }
        });
        let groups = groups.collect_vec();
        let settings = Settings::of(cluster);
        let is_recent = |time: Timestamp| cluster.seconds_since(time) < settings.seconds_after_scale_up;
        let is_new = |node: NodeId| cluster.node(node).metadata.creation_timestamp.is_some_and(is_recent);
        // A node that the cloud replaced is new too, and a restart of the autoscaler resets the status's time.
        let has_just_grown = groups.iter().any(|Group { status, nodes, .. }| {
            status.is_scaling_up()
                || (status.scale_up.last_transition_time.is_none_or(is_recent) && nodes.iter().any(is_new))
        });
        let age = status.time().map(|time| cluster.seconds_since(time));
        let stale = age.filter(|age| *age > MAX_STATUS_AGE_SECONDS).map(UnknownInput::StaleStatus);
        Some(Self {
            doubt: stale.or(settings.unreadable_scale_up_flag.map(UnknownInput::UnreadableFlag)),
            priorities: expander::priorities(cluster, &status.source.namespace),
            status: status.into(),
            settings,
            groups,
            counted,
            has_just_grown,
            without_expendable: Arc::default(),
        })
    }

    fn has_expendable_pods(&self, cluster: &Cluster) -> bool {
        cluster.pod_index.lowest_priority().is_some_and(|lowest| lowest < self.settings.priority_cutoff)
    }

    /// The cluster as the autoscaler sees it.
    fn without_expendable_pods(&self, cluster: &Cluster) -> Cluster {
        let mut rest = cluster.clone();
        if self.has_expendable_pods(cluster) {
            let expendable =
                cluster.pods.iter().filter(|pod| pod.is_bound() && self.settings.is_expendable(pod));
            expendable.for_each(|pod| rest.delete(&pod.metadata.reference()));
        }
        rest
    }

    /// The limit on the whole cluster that one more such node would pass.
    fn passed_limit(&self, cluster: &Cluster, template: &NodeTemplate) -> Option<NoNode> {
        let passed = self.settings.limits.iter().find(|limit| {
            let nodes = cluster.nodes.iter().map(|node| &**node).chain([template.node()]);
            nodes.map(|node| limit.share_of(node)).sum::<f64>() > limit.most as f64
        });
        passed.map(|limit| NoNode::ClusterLimit { flag: limit.flag, most: limit.most })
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
            None if scale_down::counts_as_daemon(pod) => Some(NoNode::DaemonPod),
            None if self.settings.is_expendable(pod) => {
                Some(NoNode::Expendable(self.settings.priority_cutoff))
            }
            None if self.has_expendable_pods(cluster)
                && !Filtered::run(&self.without_expendable_pods(cluster), pod).feasible.is_empty() =>
            {
                Some(NoNode::FitsWithoutExpendablePods(self.settings.priority_cutoff))
            }
            None if let Some(workload) = cluster.stopped_autoscaler(Autoscaler::ClusterAutoscaler) => {
                Some(NoNode::Stopped(workload))
            }
            None if self.doubt.is_some() => {
                return answer.doubts.extend(self.doubt.clone().map(|doubt| (None, doubt)));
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
            let halt = || group.halt(size).or_else(|| self.passed_limit(cluster, group.templates.first()?));
            let refusal = fit.clone().and_then(Result::err).or_else(|| halt().filter(|_| coming == 0));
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
        let is_coming = serving.iter().any(|(is_coming, _)| *is_coming);
        let choices = serving
            .into_iter()
            .filter(|(has_node_coming, _)| *has_node_coming == is_coming)
            .map(|(_, template)| template);
        if let Some(template) =
            expander::choose(&self.settings.expanders, &self.priorities, choices.collect(), pod)
        {
            (answer.node, answer.is_launching) = (Some(template.clone()), is_coming);
        }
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
