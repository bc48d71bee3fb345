//! The PodNodeSelector plugin and its counterpart in OpenShift, which give every pod the node selector of its namespace.

use super::Refusal;
use crate::{cluster::Cluster, model::Pod};

pub fn admit(cluster: &Cluster, pod: &mut Pod) -> Vec<Refusal> {
    let Some(selector) = cluster.applied_selector(&pod.metadata.namespace).map(|selector| selector.labels)
    else {
        return Vec::new();
    };
    pod.spec_mut().node_selector.fill_from(&selector);
    let conflicts = selector.iter().filter_map(|(key, required)| {
        let own = pod.spec.node_selector.get(key).filter(|own| *own != required)?.clone();
        Some(Refusal::NamespaceSelectorConflict { key: key.clone(), required: required.clone(), own })
    });
    conflicts.collect()
}
