//! Nodes by what keeps them, so that one budget or annotation is told once.

use std::{cmp::Reverse, collections::BTreeMap};

use super::NodeFinding;
use crate::{
    admission::EvictionBlock,
    cluster::{Cluster, NodeId},
    model::{Kind, Pod, Ref},
    simulation::{Removal, RemovalBlocker},
    sorting::OrderSlice,
};

pub struct RemovalCause<'a> {
    /// The workload, budget or pool behind it. It is empty where the cause lies in each node itself.
    pub subject: Ref,
    /// Each time that it applies, by node. Never empty, and the first stands for the others.
    pub instances: Vec<(&'a NodeFinding, &'a RemovalBlocker)>,
    pub nodes: Vec<NodeId>,
}

fn subject(cluster: &Cluster, removal: &Removal, keeps: &RemovalBlocker) -> Ref {
    let owner = |pod: &Pod| cluster.owner_or_self(&pod.metadata);
    match keeps {
        RemovalBlocker::Eviction(_, EvictionBlock::Budget { budget, .. }) => budget.metadata.reference(),
        RemovalBlocker::Stranded(stuck) => owner(&stuck.pod),
        RemovalBlocker::JobFails(job) => job.clone(),
        RemovalBlocker::StaticPool
        | RemovalBlocker::ConsolidateNever
        | RemovalBlocker::WhenEmpty
        | RemovalBlocker::ConsolidateAfter(_)
        | RemovalBlocker::PoolBudget { .. }
        | RemovalBlocker::MinSize(_) => {
            Kind::NodePool.reference("", removal.pool.as_deref().unwrap_or_default())
        }
        _ => keeps.pod().map(|pod| owner(pod)).unwrap_or_default(),
    }
}

impl RemovalCause<'_> {
    pub fn keeps(&self) -> &RemovalBlocker {
        self.instances[0].1
    }

    /// Whether it still keeps this node.
    pub fn applies(&self, cluster: &Cluster, removal: &Removal) -> bool {
        removal
            .keeps
            .iter()
            .any(|own| own.code() == self.keeps().code() && subject(cluster, removal, own) == self.subject)
    }
}

/// The causes that a user can change come first, and then those that keep most nodes.
pub fn causes<'a>(cluster: &Cluster, findings: &'a [NodeFinding]) -> Vec<RemovalCause<'a>> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for finding in findings {
        for keeps in &finding.removal.keeps {
            alike
                .entry((keeps.code(), subject(cluster, &finding.removal, keeps)))
                .or_default()
                .push((finding, keeps));
        }
    }
    let causes = alike.into_iter().map(|((_, subject), instances)| {
        let mut nodes: Vec<_> = instances.iter().map(|(finding, _)| finding.node).collect();
        nodes.dedup();
        RemovalCause { subject, instances, nodes }
    });
    let mut causes: Vec<_> = causes.collect();
    causes.order_by_key(|cause| (!cause.keeps().is_a_setting(), Reverse(cause.nodes.len())));
    causes
}
