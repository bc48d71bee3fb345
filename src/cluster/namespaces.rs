//! What a namespace demands of the objects in it.

use super::{Behaviour, Cluster};
use crate::model::{Labels, PodSpec, Text, annotation};

pub const ADMIN_ACCESS: &str = "resource.kubernetes.io/admin-access";

impl Cluster {
    pub fn is_namespace_terminating(&self, namespace: &str) -> bool {
        self.namespaces.named(namespace).is_some_and(|namespace| namespace.metadata.is_terminating())
    }

    /// Whether the namespace is known to lack the label that a claim with `adminAccess` needs.
    pub fn refuses_admin_access(&self, namespace: &str) -> bool {
        self.version.has(Behaviour::AdminAccessNeedsLabel)
            && self.namespaces.named(namespace).is_some_and(|namespace| {
                namespace.metadata.labels.get(ADMIN_ACCESS).is_none_or(|value| value != "true")
            })
    }

    /// None where the annotation is absent or empty.
    pub fn namespace_selector(&self, namespace: &str) -> Option<Labels> {
        let annotations = &self.namespaces.named(namespace)?.metadata.annotations;
        let pairs = annotations.get(annotation::NAMESPACE_NODE_SELECTOR)?.split(',');
        let pairs = pairs.filter_map(|pair| pair.split_once('='));
        let selector: Labels =
            pairs.map(|(key, value)| (Text::from(key.trim()), Text::from(value.trim()))).collect();
        (!selector.is_empty()).then_some(selector)
    }

    /// The PodNodeSelector plugin is off by default, and no API says whether it is on. A pod shows that it is, if it
    /// has its namespace's selector and its template does not.
    pub(super) fn shows_namespace_selectors(&self) -> bool {
        self.namespaces.iter().map(|namespace| &namespace.metadata.name).any(|namespace| {
            let Some(selector) = self.namespace_selector(namespace) else { return false };
            let has_it = |spec: &PodSpec| spec.selects_nodes_by(&selector);
            self.pods.within(namespace).any(|pod| {
                has_it(&pod.spec)
                    && self
                        .controller_of(&pod.metadata)
                        .is_some_and(|owner| !has_it(&owner.spec.template.spec))
            })
        })
    }
}
