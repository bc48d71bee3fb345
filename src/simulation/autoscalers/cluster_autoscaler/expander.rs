//! Which of the groups that would serve a pod is grown.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    cel::pattern,
    cluster::{Cluster, Counting, pod_total},
    model::{AUTOSCALER_PRIORITIES, CPU, MEMORY, Node, Pod, Text},
    simulation::NodeTemplate,
};

/// By priority, the patterns of the groups' names.
pub(super) type Priorities = BTreeMap<i64, Vec<String>>;

/// Empty where the ConfigMap was not read or is not valid, which leaves every group in the running.
pub(super) fn priorities(cluster: &Cluster, namespace: &str) -> Priorities {
    let map = cluster.config_maps.get(namespace, AUTOSCALER_PRIORITIES);
    map.and_then(|map| serde_yaml::from_str(&map.data.priorities).ok()).unwrap_or_default()
}

/// Each expander breaks the ties of the one before. Where a lot is drawn, the group with least waste is named.
pub(super) fn choose<'a>(
    expanders: &[Text],
    priorities: &Priorities,
    mut groups: Vec<&'a NodeTemplate>,
    pod: &Pod,
) -> Option<&'a NodeTemplate> {
    let priority = |group: &&NodeTemplate| {
        let name = group.pool.as_deref().unwrap_or_default();
        let matches =
            |patterns: &[String]| patterns.iter().any(|own| pattern::matches(own, name) == Some(true));
        priorities.iter().rev().find(|(_, patterns)| matches(patterns)).map(|(priority, _)| *priority)
    };
    for expander in expanders.iter().map(Text::as_str).chain(["least-waste"]) {
        groups = match expander {
            "priority" => groups.into_iter().max_set_by_key(priority),
            "least-waste" => groups.into_iter().min_set_by_key(|group| waste(group.node(), pod)),
            // For one pod, `most-pods` and `least-nodes` tie every group, and the cloud's prices are not known.
            _ => groups,
        };
    }
    groups.first().copied()
}

/// The millionths of a node's cpu and of its memory that the pod leaves idle.
fn waste(node: &Node, pod: &Pod) -> i128 {
    const WHOLE: i128 = 1_000_000;
    let requests = pod_total(pod, Counting::Requests);
    let idle = |resource| {
        let capacity = node.capacity().get(resource).map_or(0, |amount| amount.milli()).max(1);
        WHOLE - requests.get(resource).unwrap_or(0).saturating_mul(WHOLE) / capacity
    };
    idle(CPU) + idle(MEMORY)
}
