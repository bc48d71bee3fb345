//! A quick bound: whether a node could hold a pod's requests once all that the pod outranks has left.

use itertools::Itertools;

use super::may_preempt;
use crate::{
    cluster::{Cluster, Counting, NodeId, Plugin, pod_total},
    model::{CPU, MEMORY, PODS, Pod},
};

const RESOURCES: [&str; 3] = [CPU, MEMORY, PODS];

#[derive(Clone)]
pub struct Room {
    wanted: [i64; 3],
    /// Pods below this priority can be made to leave.
    outranks: i32,
}

impl Room {
    pub fn needed_by(cluster: &Cluster, pod: &Pod) -> Self {
        let requests = pod_total(pod, Counting::Requests);
        let has_to_fit = cluster.profile(&pod.spec).filters(Plugin::NodeResourcesFit);
        Self {
            wanted: if has_to_fit { [requests.units(CPU), requests.units(MEMORY), 1] } else { [0; 3] },
            outranks: if may_preempt(pod) { pod.spec.priority() } else { i32::MIN },
        }
    }

    /// False only for a node that cannot take the pod.
    pub fn may_be_on<'a>(&self, cluster: &'a Cluster) -> impl Fn(NodeId) -> bool + use<'a> {
        let wanted = self.wanted;
        let columns = RESOURCES.map(|resource| {
            (cluster.free(resource), cluster.pod_index.requested_below(self.outranks, resource).collect_vec())
        });
        move |node| {
            columns.iter().zip(wanted).all(|((free, lower), wanted)| {
                wanted <= 0
                    || lower.iter().fold(free(node), |sum, held| sum.saturating_add(held.at(node))) >= wanted
            })
        }
    }

    pub fn may_be_on_any(&self, cluster: &Cluster, nodes: impl Iterator<Item = NodeId>) -> bool {
        let mut nodes = nodes.peekable();
        nodes.peek().is_some() && nodes.any(self.may_be_on(cluster))
    }
}
