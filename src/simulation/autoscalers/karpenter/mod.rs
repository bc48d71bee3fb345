//! Karpenter with its default settings: it launches whatever node a NodePool allows and the pods need.

mod balanced;
mod catalogue;
mod consolidation;
mod demands;
mod launch;
mod planned;
mod pool;
mod requirements;
mod topology;
mod types;

use std::{cmp::Reverse, iter, sync::Arc};

use catalogue::Catalogue;
pub use catalogue::is_type_label;
use demands::{Demands, relaxations};
use itertools::Itertools;
pub use planned::PlannedNode;
use pool::{Pool, node_class};
pub use requirements::Values;
use topology::DomainRule;

use super::{NoNode, PoolBlock, ScaleUp, UnknownInput, scale_up::try_nodes};
use crate::{
    cluster::{Autoscaler, Cluster, NodeId, PROVISIONING_SECONDS},
    model::{Condition, NODE_POOL, Node, NodeClaim, Pod, Quantity, Text, ZONE},
    simulation::{AddedNodes, NodeTemplate},
    sorting::Ordered,
};

#[derive(Clone)]
pub(super) struct Karpenter {
    /// In the order in which they are tried.
    pools: Vec<Arc<Pool>>,
    /// NodeClaims that are launched, as their nodes will be once they have started.
    launching: Vec<NodeTemplate>,
    /// The nodes that are not being deleted, in the order in which consolidation fills them.
    by_name: Arc<[NodeId]>,
}

impl Karpenter {
    /// None without a NodePool.
    pub fn of(cluster: &Cluster) -> Option<Self> {
        if cluster.node_pools.is_empty() {
            return None;
        }
        let classes = cluster.node_pools.iter().filter_map(|pool| node_class(cluster, pool));
        let zones = classes.flat_map(|class| class.status.subnets.clone()).map(|subnet| subnet.zone);
        let catalogue = Arc::new(Catalogue::of(cluster, zones.collect()));
        let pools =
            cluster.node_pools.iter().ordered_by_key(|pool| Reverse((pool.spec.weight, &pool.metadata.name)));
        let staying =
            cluster.all_nodes().iter().filter(|node| !cluster.node(*node).metadata.is_terminating());
        Some(Self {
            pools: pools.map(|pool| Pool::of(cluster, pool, &catalogue).into()).collect(),
            launching: cluster.node_claims.iter().filter_map(|claim| launching(cluster, claim)).collect(),
            by_name: staying.ordered_by_key(|node| cluster.node_name(*node)).collect(),
        })
    }

    pub fn without_zones(&self, zones: &[Text]) -> Self {
        let mut rest = self.clone();
        for pool in &mut rest.pools {
            Arc::make_mut(pool).requirements.narrow(ZONE, &Values::all_but(zones));
        }
        rest.launching.retain(|node| !node.is_in(zones));
        rest
    }

    fn pool_of(&self, node: &Node) -> Option<&Arc<Pool>> {
        self.pools.iter().find(|pool| node.metadata.labels.get(NODE_POOL) == Some(pool.name()))
    }

    /// The node's pool, and whether one more like it is within the limits.
    pub fn has_room_for(&self, cluster: &Cluster, node: &Node) -> Option<(&Text, bool)> {
        let pool = self.pool_of(node)?;
        let allowances = self.empty_node(cluster, pool).allowances;
        Some((pool.name(), allowances.iter().all(|allowance| allowance.refusal(node.capacity()).is_none())))
    }

    /// Whether each pool's limits leave room for so many more nodes of any of its types.
    pub fn can_add(&self, cluster: &Cluster, nodes: usize) -> bool {
        self.pools.iter().all(|pool| {
            self.empty_node(cluster, pool).allowances.iter().all(|allowance| {
                let sizes = pool.types.iter().map(|one| &one.capacity);
                let largest = sizes.max_by_key(|capacity| pool::charge(&allowance.resource, capacity));
                largest.is_some_and(|largest| allowance.passed_by(&vec![largest; nodes]).is_none())
            })
        })
    }

    pub fn limits_passed(&self, cluster: &Cluster, pool: &Text, added: &AddedNodes) -> Vec<(Text, Quantity)> {
        let own = added.iter().filter(|(template, _)| template.pool.as_ref() == Some(pool));
        let sizes = own
            .flat_map(|(template, count)| iter::repeat_n(template.node().capacity(), *count))
            .collect_vec();
        let pools = self.pools.iter().filter(|own| own.name() == pool);
        let allowances = pools.flat_map(|pool| self.empty_node(cluster, pool).allowances);
        allowances
            .filter_map(|allowance| Some((allowance.resource.clone(), allowance.passed_by(&sizes)?)))
            .collect()
    }

    fn empty_node(&self, cluster: &Cluster, pool: &Arc<Pool>) -> PlannedNode {
        let stand_ins = self.launching.iter().map(NodeTemplate::first_name).collect_vec();
        PlannedNode::new(pool, pool.allowances(cluster, &stand_ins))
    }

    /// Each pool's node for the pod, in turn.
    fn plans<'a>(
        &'a self,
        cluster: &'a Cluster,
        demands: &'a Demands,
        rules: &'a [DomainRule],
    ) -> impl Iterator<Item = Result<PlannedNode, PoolBlock>> {
        self.pools.iter().map(move |pool| {
            let planned = pool
                .halt
                .clone()
                .map_or_else(|| self.empty_node(cluster, pool).with(cluster, demands, rules), Err);
            planned.map_err(|cause| block(Some(pool), cause))
        })
    }

    pub fn scale_up(&self, cluster: &Cluster, pod: &Pod, answer: &mut ScaleUp) {
        let mut unused =
            self.launching.iter().filter(|node| cluster.nodes.named(&node.first_name()).is_none());
        let serves = |node: &&NodeTemplate| {
            matches!(try_nodes(cluster, pod, std::slice::from_ref(*node)), Some(Ok(())))
        };
        if let Some(node) = unused.find(serves) {
            (answer.node, answer.is_launching) = (Some(node.clone()), true);
            return;
        }
        let stopped = || cluster.stopped_autoscaler(Autoscaler::Karpenter).map(NoNode::Stopped);
        if let Some(cause) = demands::refusal(cluster, pod).or_else(stopped) {
            return answer.blocks.push(block(None, cause));
        }
        let (mut blocks, mut may_launch_in_vain) = (Vec::new(), false);
        'relaxing: for relaxed in relaxations(pod) {
            let demands = Demands::of(cluster, relaxed);
            let rules = topology::rules(cluster, &self.pools, &demands);
            blocks.clear();
            for plan in self.plans(cluster, &demands, &rules) {
                let planned = match plan {
                    Ok(planned) => planned,
                    Err(refusal) => {
                        blocks.push(refusal);
                        continue;
                    }
                };
                let pool = Some(planned.pool.name().clone());
                if let Some(doubt) = planned.doubt {
                    may_launch_in_vain |= demands.is_contradictory();
                    answer.doubts.push((pool, doubt));
                    continue;
                }
                let nodes = planned.cheapest(cluster);
                match try_nodes(cluster, pod, &nodes) {
                    Some(Ok(())) if may_launch_in_vain => {}
                    Some(Ok(())) => (answer.node, answer.planned) = (nodes.into_iter().next(), Some(planned)),
                    Some(Err(cause)) => blocks.push(block(Some(&planned.pool), cause)),
                    None => answer.doubts.push((pool, UnknownInput::ByChance)),
                }
                // Karpenter is content with the first node that it plans, whatever the scheduler makes of it.
                break 'relaxing;
            }
        }
        answer.doubts =
            std::mem::take(&mut answer.doubts).into_iter().unique_by(|(pool, _)| pool.clone()).collect();
        blocks.retain(|block| answer.doubts.iter().all(|(pool, _)| *pool != block.pool));
        answer.blocks.extend(blocks);
    }
}

fn block(pool: Option<&Arc<Pool>>, cause: NoNode) -> PoolBlock {
    let (name, object) = pool.map(|pool| (pool.name().clone(), pool.object.metadata.reference())).unzip();
    PoolBlock { by: Autoscaler::Karpenter, pool: name, object, cause }
}

fn launching(cluster: &Cluster, NodeClaim { metadata, spec, status }: &NodeClaim) -> Option<NodeTemplate> {
    let is_under_way = Condition::holds(&status.conditions, "Launched")
        && !Condition::holds(&status.conditions, "Initialized")
        && !metadata.is_terminating()
        && cluster.seconds_since(metadata.creation_timestamp?) <= PROVISIONING_SECONDS;
    let pool = metadata.labels.get(NODE_POOL).filter(|_| is_under_way)?;
    let node = NodeTemplate::launched(
        cluster,
        pool,
        metadata.labels.clone(),
        &spec.taints,
        &status.capacity,
        &status.allocatable,
    );
    Some(node.named_after(&metadata.name))
}
