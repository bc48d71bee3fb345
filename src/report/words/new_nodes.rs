//! Nodes that the cluster does not have yet.

use serde::Serialize;

use super::some;
use crate::{
    cluster::{Cluster, NodeId},
    model::Text,
};

#[derive(Serialize)]
pub struct MoreNodes {
    like: Text,
    count: usize,
}

impl MoreNodes {
    pub fn list(cluster: &Cluster, nodes: &[(NodeId, usize)]) -> Vec<Self> {
        nodes.iter().map(|&(like, count)| Self { like: cluster.node_name(like).clone(), count }).collect()
    }
}

/// `2 more nodes like web-1, 1 like gpu-1`.
pub fn more_nodes(cluster: &Cluster, nodes: &[(NodeId, usize)]) -> String {
    let parts = nodes.iter().enumerate().map(|(index, &(like, n))| {
        let how_many = if index == 0 { super::count(n, "more node") } else { n.to_string() };
        format!("{how_many} like {}", cluster.node_name(like))
    });
    some(parts, 3)
}
