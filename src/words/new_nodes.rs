//! Nodes that the cluster does not have yet.

use itertools::Itertools;
use serde::Serialize;

use super::{pool_name, truncated_list};
use crate::{
    cluster::Cluster,
    model::{INSTANCE_TYPE, Text, ZONE},
    simulation::{AddedNodes, NodeTemplate},
    sorting::Ordered,
};

/// Said wherever an answer counts on new nodes, since no object tells of a stock-out or of an account's quota.
pub const CLOUD_MAY_REFUSE: &str = "that fails if the cloud has run out of machines";

#[derive(Serialize)]
pub struct MoreNodes {
    /// A node's name, or else an instance type's.
    like: Text,
    count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pool: Option<Text>,
    #[serde(skip)]
    is_copy: bool,
}

impl MoreNodes {
    /// Nodes of one pool and type are counted together, whatever their zones.
    pub fn list(cluster: &Cluster, nodes: &AddedNodes) -> Vec<Self> {
        let origin = |template: &NodeTemplate| {
            let instance_type = || {
                template
                    .node()
                    .metadata
                    .labels
                    .get(INSTANCE_TYPE)
                    .filter(|_| template.pool.is_some())
                    .unwrap_or(&template.stem)
                    .clone()
            };
            let like = template.like.map_or_else(instance_type, |node| cluster.node_name(node).clone());
            (template.like, template.pool.clone(), like)
        };
        let counts =
            nodes.iter().map(|(template, count)| (origin(template), *count)).into_grouping_map().sum();
        let merged = counts.into_iter().ordered();
        merged
            .map(|((copied, pool, like), count)| Self { like, count, pool, is_copy: copied.is_some() })
            .collect()
    }
}

/// `2 m5.large nodes to pool general, in eu-west-1a`, as far as the node to be copied says that.
pub fn copies_of(cluster: &Cluster, model: &str, nodes: usize) -> String {
    let node = cluster.nodes.named(model);
    let label = |key| node.and_then(|node| node.metadata.labels.get(key));
    match node.and_then(|node| node.pool()).zip(label(INSTANCE_TYPE)) {
        Some((pool, instance_type)) => {
            let zone = label(ZONE).map(|zone| format!(", in {zone}")).unwrap_or_default();
            format!("{} to pool {pool}{zone}", super::count(nodes, &format!("{instance_type} node")))
        }
        None => format!("{} like {model}", super::count(nodes, "node")),
    }
}

/// `of pool general in eu-west-1a`, or else `like web-1`.
fn likeness(cluster: &Cluster, model: &str) -> String {
    let node = cluster.nodes.named(model);
    match node.and_then(|node| node.pool().zip(node.metadata.labels.get(ZONE))) {
        Some((pool, zone)) => format!("of pool {pool} in {zone}"),
        None => format!("like {model}"),
    }
}

/// `2 more nodes like web-1, 1 of type m5.large from pool general`.
pub fn more_nodes(cluster: &Cluster, nodes: &AddedNodes) -> String {
    let parts = MoreNodes::list(cluster, nodes).into_iter().enumerate().map(|(index, more)| {
        let how_many =
            if index == 0 { super::count(more.count, "more node") } else { more.count.to_string() };
        match more.pool {
            Some(pool) if more.is_copy => {
                format!("{how_many} like {} from pool {}", more.like, pool_name(&pool))
            }
            Some(pool) => format!("{how_many} of type {} from pool {pool}", more.like),
            None => format!("{how_many} {}", likeness(cluster, &more.like)),
        }
    });
    let total: usize = nodes.values().sum();
    // The list shows a fourth item in place of "and 1 more".
    if nodes.len() > 4 {
        format!("{total} more nodes ({})", more_nodes_by_pool(cluster, nodes))
    } else {
        truncated_list(parts, 3)
    }
}

/// `3 more nodes in pool general, 1 like web-1`. A node without a pool is named by its model.
pub fn more_nodes_by_pool(cluster: &Cluster, nodes: &AddedNodes) -> String {
    let places = MoreNodes::list(cluster, nodes).into_iter().map(|more| {
        let pool = more.pool.or_else(|| cluster.nodes.named(&more.like)?.pool().cloned());
        (pool.map_or_else(|| format!("like {}", more.like), |pool| format!("in pool {pool}")), more.count)
    });
    let parts =
        places.into_grouping_map().sum().into_iter().ordered().enumerate().map(|(index, (place, nodes))| {
            format!(
                "{} {place}",
                if index == 0 { super::count(nodes, "more node") } else { nodes.to_string() }
            )
        });
    truncated_list(parts, 6)
}
