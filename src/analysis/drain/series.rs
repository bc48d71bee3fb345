//! Steps that follow each other, each on the cluster that the last one left.

use std::sync::{Arc, OnceLock};

use super::{
    DrainStep, Plan, Purpose,
    play::contenders,
    worst_order::{Detail, OrderSearch},
};
use crate::{
    cluster::{Cluster, NodeId},
    model::Pod,
    simulation::{NodeSupply, NodeTemplate, Order},
};

/// The new node that takes the place of each node, or joins it as a spare. Each is worked out once for all orders.
pub(super) struct Successors {
    start: Cluster,
    /// By node.
    templates: Vec<OnceLock<NodeTemplate>>,
}

impl Successors {
    fn new(start: &Cluster) -> Self {
        let slots = start.all_nodes().iter().last().map_or(0, |last| last + 1);
        Self { start: start.clone(), templates: vec![OnceLock::new(); slots] }
    }

    /// None for a node that the series has added.
    pub fn of(&self, node: NodeId) -> Option<NodeTemplate> {
        Some(self.templates.get(node)?.get_or_init(|| NodeTemplate::of(&self.start, node)).clone())
    }
}

#[derive(Clone)]
pub struct Series {
    pub cluster: Cluster,
    /// Pods that are Pending, and compete for what comes free.
    contenders: Vec<Arc<Pod>>,
    /// What the steps to come may spend on other orders, between them.
    effort_left: usize,
    successors: Arc<Successors>,
}

impl Series {
    pub fn new(cluster: &Cluster, plan: &Plan) -> Self {
        Self {
            cluster: cluster.clone(),
            contenders: contenders(cluster, plan),
            effort_left: cluster.limits.series_search_effort,
            successors: Successors::new(cluster).into(),
        }
    }

    fn search<'a>(&'a self, plan: &'a Plan, supply: Option<&'a NodeSupply>) -> OrderSearch<'a> {
        let detail = if plan.asks_for_better_order() { Detail::BetterOrders } else { Detail::Destinations };
        let effort = self.effort_left.min(self.cluster.limits.order_search_effort);
        OrderSearch {
            plan,
            supply,
            contenders: self.contenders.clone(),
            detail,
            effort,
            successors: Some(&self.successors),
        }
    }

    /// Adds a new node like each of these.
    pub fn add_spares(&mut self, models: &[NodeId]) -> Vec<NodeId> {
        let add = |like: &NodeId| {
            let template =
                self.successors.of(*like).unwrap_or_else(|| NodeTemplate::of(&self.cluster, *like));
            template.add_to(&mut self.cluster, 1)
        };
        models.iter().flat_map(add).collect()
    }

    /// The next step in the worst order of evictions that is found.
    pub fn worst(&self, plan: &Plan, nodes: &[NodeId], supply: Option<&NodeSupply>) -> DrainStep {
        let only = (plan.purpose == Purpose::Screening).then(Order::default);
        self.search(plan, supply).step_in(&self.cluster, nodes, only.as_ref())
    }

    pub fn in_order(
        &self,
        plan: &Plan,
        nodes: &[NodeId],
        supply: Option<&NodeSupply>,
        order: &Order,
    ) -> DrainStep {
        self.search(plan, supply).step_in(&self.cluster, nodes, Some(order))
    }

    /// Goes on from the cluster that this step leaves.
    pub fn advance(&mut self, step: &DrainStep) {
        self.effort_left = self.effort_left.saturating_sub(step.search_effort);
        let before = std::mem::replace(&mut self.cluster, step.after.clone());
        let contends = |pod: &&Arc<Pod>| {
            let was = before.pods.get(&pod.metadata.namespace, &pod.metadata.name);
            was.is_none_or(|was| was.is_bound())
                || self.contenders.iter().any(|known| Arc::ptr_eq(known, pod))
        };
        self.contenders = self.cluster.pod_index.on_node("").iter().filter(contends).cloned().collect();
    }
}
