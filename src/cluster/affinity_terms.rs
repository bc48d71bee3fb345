//! Which pods a pod affinity term selects.

use super::{Cluster, IndexedPod};
use crate::model::{LabelSelector, Pod, PodAffinityTerm, Text};

impl Cluster {
    /// Whether an affinity term of a pod in `home` looks at pods in `namespace`.
    pub fn term_covers(&self, term: &PodAffinityTerm, home: &Text, namespace: &Text) -> bool {
        let selected = |selector: &LabelSelector| match self.namespaces.named(namespace) {
            Some(known) => selector.matches(&known.metadata.labels),
            None => selector
                .matches(&[("kubernetes.io/metadata.name".into(), namespace.clone())].into_iter().collect()),
        };
        match &term.namespace_selector {
            None if term.namespaces.is_empty() => home == namespace,
            selector => term.namespaces.contains(namespace) || selector.as_ref().is_some_and(selected),
        }
    }

    pub fn term_matches(&self, term: &PodAffinityTerm, home: &Text, pod: &Pod) -> bool {
        term.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels))
            && self.term_covers(term, home, &pod.metadata.namespace)
    }

    /// The pods, in any phase, that an affinity term of a pod in `home` selects.
    pub fn selected_by<'a>(
        &'a self,
        term: &'a PodAffinityTerm,
        home: &'a Text,
    ) -> impl Iterator<Item = &'a IndexedPod> {
        let namespaces: Vec<&Text> = if term.namespaces.is_empty() && term.namespace_selector.is_none() {
            vec![home]
        } else {
            self.pods.namespaces().filter(|namespace| self.term_covers(term, home, namespace)).collect()
        };
        namespaces.into_iter().flat_map(move |namespace| {
            term.label_selector.iter().flat_map(move |selector| self.pod_index.select(namespace, selector))
        })
    }
}
