//! The list from which nodes are chosen for a drain.

use itertools::Itertools;

use crate::{
    cluster::{Cluster, NodeId},
    escape::escaped,
    model::ZONE,
    sorting::Ordered,
    words::count,
};

pub fn drain_menu(cluster: &Cluster) -> Vec<(NodeId, String)> {
    let names = cluster.all_nodes().iter().map(|id| (escaped(cluster.node_name(id)).to_string(), id));
    let names = names.ordered().collect_vec();
    let width = names.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    let line = |(name, id)| {
        let node = cluster.node(id);
        let facts = [
            Some(count(cluster.pods_on(id).count(), "pod")),
            node.metadata.labels.get(ZONE).map(|zone| escaped(zone).to_string()),
            node.is_control_plane().then(|| "control plane".into()),
            node.spec.unschedulable.then(|| "cordoned".into()),
            node.failure().map(|_| "not ready".into()),
        ];
        (id, format!("{name:width$}  {}", facts.into_iter().flatten().join(", ")))
    };
    names.into_iter().map(line).collect()
}
