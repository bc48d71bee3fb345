//! A namespace's node selector. The plugin that applies it is off by default, and no API says whether it is on.

use super::Cluster;
use crate::model::{Labels, PodSpec, Text, annotation};

impl Cluster {
    /// None where the annotation is absent or empty.
    pub fn namespace_selector(&self, namespace: &str) -> Option<Labels> {
        let annotations = &self.namespaces.named(namespace)?.metadata.annotations;
        let pairs = annotations.get(annotation::NAMESPACE_NODE_SELECTOR)?.split(',');
        let pairs = pairs.filter_map(|pair| pair.split_once('='));
        let selector: Labels =
            pairs.map(|(key, value)| (Text::from(key.trim()), Text::from(value.trim()))).collect();
        (!selector.is_empty()).then_some(selector)
    }

    /// Whether some pod has its namespace's selector, though its template does not.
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
