//! The quotas of a namespace: its own, and OpenShift's that span several.

use std::sync::Arc;

use itertools::Itertools;

use super::Cluster;
use crate::model::{ClusterQuota, Kind, LabelSelector, Meta, Object, ResourceQuota, Text};

impl Cluster {
    /// A ClusterResourceQuota comes in the shape of a ResourceQuota, but under its own kind.
    pub fn quotas_of<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = Arc<ResourceQuota>> + 'a {
        let whole = self.cluster_quotas.iter().filter(move |quota| self.spans(quota, namespace));
        let applied = self.applied_cluster_quotas.within(namespace);
        let applied = applied.filter(|quota| self.cluster_quotas.named(&quota.metadata.name).is_none());
        let shared = whole.chain(applied).map(move |quota| {
            let metadata = Meta {
                kind: Kind::ClusterResourceQuota,
                namespace: namespace.into(),
                ..quota.metadata.clone()
            };
            Arc::new(ResourceQuota {
                metadata,
                spec: quota.spec.quota.clone(),
                status: quota.status.total.clone(),
            })
        });
        self.quotas.within(namespace).cloned().chain(shared)
    }

    /// Its status names the namespaces that exist, and so covers the annotations that are not read.
    fn spans(&self, quota: &ClusterQuota, namespace: &str) -> bool {
        let selector = &quota.spec.selector;
        let selects = |meta: &Meta| {
            (selector.labels.is_some() || !selector.annotations.is_empty())
                && selector.labels.as_ref().is_none_or(|labels| labels.matches(&meta.labels))
                && LabelSelector::of(&selector.annotations).matches(&meta.annotations)
        };
        quota.status.namespaces.iter().any(|member| member.namespace == namespace)
            || self.namespaces.named(namespace).is_some_and(|known| selects(&known.metadata))
    }

    /// The namespaces whose objects count against one of `quotas_of`.
    pub fn namespaces_under<'a>(&'a self, quota: &'a ResourceQuota) -> Vec<&'a Text> {
        let shared = self
            .cluster_quotas
            .named(&quota.metadata.name)
            .filter(|_| quota.metadata.kind != Kind::ResourceQuota);
        let others = shared.into_iter().flat_map(|shared| {
            self.namespaces
                .iter()
                .map(|namespace| &namespace.metadata.name)
                .filter(|name| self.spans(shared, name))
        });
        [&quota.metadata.namespace].into_iter().chain(others).unique().collect()
    }

    /// Stores one of `quotas_of` with other limits or another use.
    pub fn put_quota(&mut self, quota: ResourceQuota) {
        if quota.metadata.kind == Kind::ResourceQuota {
            return self.put(Object::ResourceQuota(quota.into()));
        }
        let copies = self.cluster_quotas.iter().chain(self.applied_cluster_quotas.iter());
        for mut copy in copies.filter(|copy| copy.metadata.name == quota.metadata.name).cloned().collect_vec()
        {
            let changed = Arc::make_mut(&mut copy);
            (changed.spec.quota, changed.status.total) = (quota.spec.clone(), quota.status.clone());
            self.put(match copy.metadata.kind {
                Kind::ClusterResourceQuota => Object::ClusterResourceQuota(copy),
                _ => Object::AppliedClusterResourceQuota(copy),
            });
        }
    }
}
