//! What a namespace demands of the objects in it.

use super::{Behaviour, Cluster};
use crate::model::{Labels, PodSpec, Ref, Text, annotation};

pub const ADMIN_ACCESS: &str = "resource.kubernetes.io/admin-access";

pub struct NamespaceSelector {
    pub labels: Labels,
    /// The Namespace or OpenShift's Scheduler, and which of its settings has the selector.
    pub source: Ref,
    pub setting: String,
    /// False where nothing shows that admission heeds it.
    pub is_applied: bool,
}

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

    /// The node selector that new pods of a namespace get, or would get if the PodNodeSelector plugin were on.
    pub fn namespace_selector(&self, namespace: &str) -> Option<NamespaceSelector> {
        let annotated = |key: &str, is_applied| {
            let namespace = &self.namespaces.named(namespace)?.metadata;
            Some((namespace.annotations.get(key)?, namespace, format!("annotation {key}"), is_applied))
        };
        let of_cluster = || {
            let scheduler = self
                .openshift_schedulers
                .named("cluster")
                .filter(|scheduler| !scheduler.spec.default_node_selector.is_empty())?;
            Some((
                &scheduler.spec.default_node_selector,
                &scheduler.metadata,
                "spec.defaultNodeSelector".into(),
                true,
            ))
        };
        // Even an empty annotation sets OpenShift's default aside.
        let (written, source, setting, is_applied) = annotated(annotation::PROJECT_NODE_SELECTOR, true)
            .or_else(of_cluster)
            .or_else(|| annotated(annotation::NAMESPACE_NODE_SELECTOR, self.applies_namespace_selectors))?;
        let pairs = written.split(',').filter_map(|pair| pair.split_once('='));
        let labels: Labels =
            pairs.map(|(key, value)| (Text::from(key.trim()), Text::from(value.trim()))).collect();
        (!labels.is_empty()).then(|| NamespaceSelector {
            labels,
            source: source.reference(),
            setting,
            is_applied,
        })
    }

    pub fn applied_selector(&self, namespace: &str) -> Option<NamespaceSelector> {
        self.namespace_selector(namespace).filter(|selector| selector.is_applied)
    }

    /// The PodNodeSelector plugin is off by default, and no API says whether it is on. A pod shows that it is, if it
    /// has its namespace's selector and its template does not.
    pub(super) fn shows_namespace_selectors(&self) -> bool {
        self.namespaces.iter().map(|namespace| &namespace.metadata.name).any(|namespace| {
            let Some(selector) = self.namespace_selector(namespace).filter(|selector| !selector.is_applied)
            else {
                return false;
            };
            let has_it = |spec: &PodSpec| spec.selects_nodes_by(&selector.labels);
            self.pods.within(namespace).any(|pod| {
                has_it(&pod.spec)
                    && self
                        .controller_of(&pod.metadata)
                        .is_some_and(|owner| !has_it(&owner.spec.template.spec))
            })
        })
    }
}
