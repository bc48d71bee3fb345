//! Edits to a Karpenter NodePool, and those that would let it add a node for a pod.

use std::sync::Arc;

use itertools::Itertools;

use super::{Action, FixStep, candidate::CandidateFix};
use crate::{
    cluster::{Cluster, NodeGrowth},
    model::{ARCH, NodePool, OS, Object, Operator, Pod, Quantity, ResourceList, Text},
    simulation::{AddedNodes, Autoscalers, NoNode, NodeSupply, ScaleUpVerdict, Stuck, Values, is_type_label},
};

/// A pool that needs more rounds of edits was not meant for the pod.
const MAX_ROUNDS: usize = 3;

/// Each names its pool.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PoolEdit {
    Limit {
        pool: Text,
        resource: Text,
        from: Quantity,
        to: Quantity,
    },
    /// Lets its requirements have one more value for a label.
    Allow {
        pool: Text,
        key: Text,
        value: Text,
    },
    ConsolidateAfter {
        pool: Text,
        to: Text,
    },
    ConsolidateUnderutilized {
        pool: Text,
    },
    /// Gives the disruption budget at this index a number of nodes.
    Budget {
        pool: Text,
        index: usize,
        to: Text,
    },
}

impl PoolEdit {
    pub fn pool(&self) -> &Text {
        let (Self::Limit { pool, .. }
        | Self::Allow { pool, .. }
        | Self::ConsolidateAfter { pool, .. }
        | Self::ConsolidateUnderutilized { pool }
        | Self::Budget { pool, .. }) = self;
        pool
    }

    pub(super) fn adds_nodes(&self) -> bool {
        matches!(self, Self::Limit { .. } | Self::Allow { .. })
    }

    /// None if it changes nothing, or cannot be made.
    pub(super) fn apply_to(&self, pool: &mut NodePool) -> Option<()> {
        let (before, spec) = (pool.spec.clone(), &mut pool.spec);
        match self {
            Self::Limit { resource, to, .. } => spec.limits.set(resource.clone(), to.clone()),
            Self::Allow { key, value, .. } => {
                let stated = spec.template.spec.requirements.iter_mut();
                for rule in stated.filter(|rule| rule.key == *key && !rule.requirement().accepts(Some(value)))
                {
                    // A value that is ruled out by name, or by a bound, is ruled out on purpose.
                    (rule.operator == Operator::In).then(|| rule.values.push(value.clone()))?;
                }
            }
            Self::ConsolidateAfter { to, .. } => spec.disruption.consolidate_after = to.clone(),
            Self::ConsolidateUnderutilized { .. } => {
                spec.disruption.consolidation_policy = "WhenEmptyOrUnderutilized".into();
            }
            Self::Budget { index, to, .. } => {
                spec.disruption.budgets.as_mut()?.get_mut(*index)?.nodes = to.clone()
            }
        }
        (*spec != before).then_some(())
    }
}

fn with_pool(cluster: &Cluster, name: &str, change: impl FnOnce(&mut NodePool)) -> Option<Cluster> {
    let (mut pool, mut cluster) = (NodePool::clone(cluster.node_pools.named(name)?), cluster.clone());
    change(&mut pool);
    cluster.put(Object::NodePool(Arc::new(pool)));
    Some(cluster)
}

/// For a pod that fits no node and gets none: per pool, the edits after which it would.
pub(super) fn remedies(cluster: &Cluster, pod: &Pod) -> Vec<Vec<Action>> {
    let autoscalers = (!cluster.node_pools.is_empty()).then(|| Autoscalers::of(cluster)).flatten();
    let answer = autoscalers.map(|all| all.scale_up(cluster, pod));
    let blocks = answer
        .into_iter()
        .filter(|answer| answer.verdict() != ScaleUpVerdict::Yes)
        .flat_map(|answer| answer.blocks);
    blocks.filter_map(|block| open(cluster, pod, &block.pool?, block.cause)).collect()
}

/// For a question that gains from a pool's nodes only if it counts on new ones.
pub(super) fn remedies_if_counted_on(cluster: &Cluster, stuck: &Stuck) -> Vec<Vec<Action>> {
    let would_count = cluster.node_growth != NodeGrowth::Off && stuck.is_unschedulable();
    if would_count { remedies(cluster, &stuck.pod) } else { Vec::new() }
}

fn open(cluster: &Cluster, pod: &Pod, pool: &Text, mut cause: NoNode) -> Option<Vec<Action>> {
    let (mut fix, mut actions) = (CandidateFix::new(cluster), Vec::new());
    for _ in 0..MAX_ROUNDS {
        let more = edits(&fix.cluster, pod, pool, cause)?.into_iter().map(Action::Pool).collect_vec();
        fix = fix.with_all(&FixStep::all(&Default::default(), more.clone()))?;
        actions.extend(more);
        let answer = Autoscalers::of(&fix.cluster)?.scale_up(&fix.cluster, pod);
        if answer.pool() == Some(pool) {
            return Some(actions);
        }
        cause = answer.blocks.into_iter().find(|block| block.pool.as_ref() == Some(pool))?.cause;
    }
    None
}

fn edits(cluster: &Cluster, pod: &Pod, pool: &Text, cause: NoNode) -> Option<Vec<PoolEdit>> {
    let allow = |key: &Text, value: &Text| PoolEdit::Allow {
        pool: pool.clone(),
        key: key.clone(),
        value: value.clone(),
    };
    match cause {
        NoNode::Limit { resource, limit, needed, .. } => {
            let to = Quantity::from_milli(&resource, needed);
            Some(vec![PoolEdit::Limit { pool: pool.clone(), resource, from: limit, to }])
        }
        NoNode::Label { key, wanted: Values::Only(values), .. } => Some(vec![allow(&key, values.first()?)]),
        // The node that it would launch with a free choice of types shows what has to be allowed.
        NoNode::NoType(_) | NoNode::TooLarge { .. } => {
            let limits_type = |key: &str| is_type_label(key) && !matches!(key, ARCH | OS);
            let free = with_pool(cluster, pool, |node_pool| {
                node_pool.spec.limits = ResourceList::default();
                node_pool.spec.template.spec.requirements.retain(|stated| !limits_type(&stated.key));
            })?;
            let answer = Autoscalers::of(&free)?.scale_up(&free, pod);
            let labels =
                &answer.node.as_ref().filter(|_| answer.pool() == Some(pool))?.node().metadata.labels;
            let stated = cluster.node_pools.named(pool)?.spec.template.spec.requirements.iter();
            let unmet = stated.filter(|rule| !rule.requirement().accepts(labels.get(&rule.key)));
            unmet.map(|rule| Some(allow(&rule.key, labels.get(&rule.key)?))).collect()
        }
        _ => None,
    }
}

impl CandidateFix {
    /// The pool that this fix lets grow.
    pub(super) fn opened_pool(&self) -> Option<&Text> {
        self.steps.iter().find_map(|step| match &step.action {
            Action::Pool(edit) if edit.adds_nodes() => Some(edit.pool()),
            _ => None,
        })
    }

    /// The nodes that the fix counts on.
    pub(super) fn supply(&self) -> Option<NodeSupply> {
        self.opened_pool().map(|_| NodeSupply::certain(&self.cluster))
    }

    /// Lift the NodePool's limits, add nodes for all replicas, and propose the totals as the new limits.
    pub(super) fn higher_limits(&self, grow: impl FnOnce(NodeSupply) -> AddedNodes) -> Option<Vec<Action>> {
        let pool = self.opened_pool()?;
        let unlimited =
            with_pool(&self.cluster, pool, |node_pool| node_pool.spec.limits = ResourceList::default())?;
        let added = grow(NodeSupply::certain(&unlimited));
        let passed = Autoscalers::of(&self.cluster)?.limits_passed(&self.cluster, pool, &added);
        let raise = |(resource, to): (Text, Quantity)| {
            let from = self.cluster.node_pools.named(pool)?.spec.limits.get(&resource)?.clone();
            Some(Action::Pool(PoolEdit::Limit { pool: pool.clone(), resource, from, to }))
        };
        passed.into_iter().map(raise).collect()
    }
}
