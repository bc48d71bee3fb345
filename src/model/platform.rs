//! Which vendor's cluster the objects are from.

use super::{Objects, annotation};

impl Objects {
    /// A vendor labels all its nodes, but for a few virtual ones.
    fn has_node_label(&self, key: &str) -> bool {
        self.nodes
            .iter()
            .filter(|node| !node.is_serverless())
            .take(SAMPLE)
            .any(|node| node.metadata.labels.has(key))
    }

    pub fn has_provider(&self, prefix: &str) -> bool {
        self.nodes.iter().take(SAMPLE).any(|node| node.spec.provider_id.starts_with(prefix))
    }

    pub fn is_gke(&self) -> bool {
        self.has_node_label("cloud.google.com/gke-nodepool")
    }

    pub fn is_aks(&self) -> bool {
        ["kubernetes.azure.com/cluster", "kubernetes.azure.com/agentpool"]
            .iter()
            .any(|key| self.has_node_label(key))
            || (self.has_provider("azure:") && self.has_node_label("agentpool"))
    }

    pub fn has_machine_configs(&self) -> bool {
        self.nodes.iter().take(SAMPLE).any(|node| node.metadata.annotations.has(annotation::MACHINE_CONFIG))
    }

    /// A user of one project sees no node, but OpenShift marks each pod.
    pub fn is_openshift(&self) -> bool {
        self.has_node_label("node.openshift.io/os_id")
            || self
                .pods
                .iter()
                .take(SAMPLE)
                .any(|pod| pod.metadata.annotations.has(annotation::SECURITY_CONTEXT_CONSTRAINT))
    }
}

/// How many objects are looked at, so that the cost does not grow with the cluster.
const SAMPLE: usize = 50;
