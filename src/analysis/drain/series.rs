//! Steps that follow each other, each on the cluster that the last one left.

use std::sync::Arc;

use super::{
    DrainStep, Plan,
    play::contenders,
    worst_order::{Detail, OrderSearch},
};
use crate::{
    cluster::{Cluster, NodeId},
    model::Pod,
    simulation::{NodeSupply, Order},
};

#[derive(Clone)]
pub struct Series {
    pub cluster: Cluster,
    /// Pods that are Pending, and compete for what comes free.
    contenders: Vec<Arc<Pod>>,
}

impl Series {
    pub fn new(cluster: &Cluster, plan: &Plan) -> Self {
        Self { cluster: cluster.clone(), contenders: contenders(cluster, plan) }
    }

    fn search<'a>(&self, plan: &'a Plan, supply: Option<&'a NodeSupply>) -> OrderSearch<'a> {
        // An upgrade has many steps, and does not report whether another order would end better.
        let detail = if plan.wave.is_some() { Detail::Destinations } else { Detail::BetterOrders };
        OrderSearch { plan, supply, contenders: self.contenders.clone(), detail }
    }

    /// The next step in the worst order of evictions that is found.
    pub fn worst(&self, plan: &Plan, nodes: &[NodeId], supply: Option<&NodeSupply>) -> DrainStep {
        self.search(plan, supply).step(&self.cluster, nodes)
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
        let before = std::mem::replace(&mut self.cluster, step.after.clone());
        let contends = |pod: &&Arc<Pod>| {
            let was = before.pods.get(&pod.metadata.namespace, &pod.metadata.name);
            was.is_none_or(|was| was.is_bound())
                || self.contenders.iter().any(|known| Arc::ptr_eq(known, pod))
        };
        self.contenders = self.cluster.pod_index.on_node("").iter().filter(contends).cloned().collect();
    }
}
