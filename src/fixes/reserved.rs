//! Tells whether a taint keeps GPU or spot nodes for pods that ask for them.

use crate::{
    cluster::{Cluster, NodeId, pod_request},
    model::{Pod, Taint},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reserved {
    Accelerators,
    Spot,
}

impl Reserved {
    /// Whether a taint's, a label's or a resource's name or value speaks of such nodes.
    fn is_named_in(self, text: &str) -> bool {
        let known: &[&str] = match self {
            Self::Accelerators => &["gpu", "gpus", "nvidia", "neuron", "tpu", "accelerator"],
            Self::Spot => &["spot", "spotinstance", "preemptible"],
        };
        let mut words = text.split(|letter: char| !letter.is_ascii_alphabetic());
        words.any(|word| known.iter().any(|known| word.eq_ignore_ascii_case(known)))
    }

    fn describes(self, cluster: &Cluster, node: NodeId) -> bool {
        let node = cluster.node(node);
        match self {
            Self::Accelerators => node
                .status
                .allocatable
                .iter()
                .any(|(name, amount)| self.is_named_in(name) && amount.milli() > 0),
            Self::Spot => (node.metadata.labels.iter())
                .any(|(key, value)| self.is_named_in(value) || (self.is_named_in(key) && value == "true")),
        }
    }

    /// What the taint's nodes are kept for, unless the pod asks for that or for these very nodes.
    pub(super) fn against(cluster: &Cluster, taint: &Taint, pod: &Pod) -> Option<Self> {
        let (_, tainted) = cluster.node_index.taints().find(|(known, _)| *known == taint)?;
        let selected = cluster.node_index.allowed_for(&pod.spec);
        let selects_them = !selected.is_empty() && selected.is_within(tainted);
        let is_kept_for = |kind: Self| {
            kind.is_named_in(&taint.key)
                || kind.is_named_in(&taint.value)
                || tainted.iter().all(|node| kind.describes(cluster, node))
        };
        let requests_accelerator = || {
            let mut offered = tainted.iter().flat_map(|node| cluster.node(node).status.allocatable.iter());
            cluster.may_use_devices(&pod.spec)
                || offered.any(|(name, _)| Self::Accelerators.is_named_in(name) && pod_request(pod, name) > 0)
        };
        // A GPU node that is also a spot node is kept for its GPUs, unless the taint itself says spot.
        let is_about_spot = Self::Spot.is_named_in(&taint.key) || Self::Spot.is_named_in(&taint.value);
        if selects_them {
            None
        } else if !is_about_spot && is_kept_for(Self::Accelerators) {
            (!requests_accelerator()).then_some(Self::Accelerators)
        } else {
            is_kept_for(Self::Spot).then_some(Self::Spot)
        }
    }
}
