//! Which pods and workloads a question is about.

use std::sync::Arc;

use itertools::{Either, Itertools};

use crate::{
    cluster::Cluster,
    model::{Kind, LabelSelector, Labels, Pod, Table, Text, Workload},
};

#[derive(Clone)]
pub enum Subject {
    Pod(Arc<Pod>),
    Workload(Arc<Workload>),
}

#[derive(Clone, Default)]
pub struct Scope {
    /// None is every namespace.
    pub namespace: Option<Text>,
    pub selector: Option<LabelSelector>,
    /// With none, the scope is the whole namespace.
    pub subjects: Vec<Subject>,
}

impl Scope {
    fn within<'a, T>(&self, table: &'a Table<T>) -> impl Iterator<Item = &'a Arc<T>> + use<'a, T> {
        match &self.namespace {
            Some(namespace) => Either::Left(table.within(namespace)),
            None => Either::Right(table.iter()),
        }
    }

    fn selects(&self, labels: &Labels) -> bool {
        self.selector.as_ref().is_none_or(|selector| selector.matches(labels))
    }

    pub fn is_read(&self, cluster: &Cluster, kind: Kind) -> bool {
        match &self.namespace {
            Some(namespace) => cluster.coverage.knows(kind, namespace),
            None => cluster.coverage.knows_all(kind),
        }
    }

    /// Every pod in scope, in any phase.
    pub fn all_pods<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Arc<Pod>> {
        if self.subjects.is_empty() {
            return Either::Left(self.within(&cluster.pods).filter(|pod| self.selects(&pod.metadata.labels)));
        }
        let named = self.subjects.iter().flat_map(|subject| match subject {
            Subject::Pod(pod) => vec![pod],
            Subject::Workload(workload) => cluster.pods_of(workload).collect(),
        });
        Either::Right(named.sorted_by_key(|pod| pod.metadata.reference()).dedup_by(|a, b| a.is_same(b)))
    }

    /// The Pending pods, and any that was asked for by name.
    pub(super) fn pods<'a>(&'a self, cluster: &'a Cluster) -> Vec<&'a Arc<Pod>> {
        let is_named =
            |pod: &Pod| self.subjects.iter().any(|s| matches!(s, Subject::Pod(named) if named.is_same(pod)));
        // The scheduler has given up an unbound pod that is being deleted.
        let waits = |pod: &Pod| pod.is_pending() && (pod.is_bound() || pod.is_active());
        self.all_pods(cluster).filter(|pod| waits(pod) || is_named(pod)).collect()
    }

    /// The workloads that should be creating pods.
    pub(super) fn pod_owners<'a>(&'a self, cluster: &'a Cluster) -> Vec<&'a Arc<Workload>> {
        if self.subjects.is_empty() {
            let tables = Kind::WORKLOADS.into_iter().filter_map(|kind| cluster.workloads(kind));
            let selected = |workload: &&Arc<Workload>| {
                self.selects(&workload.metadata.labels)
                    || self.selects(&workload.spec.template.metadata.labels)
            };
            return tables.flat_map(|table| self.within(table)).filter(selected).collect();
        }
        let named = self.subjects.iter().flat_map(|subject| match subject {
            Subject::Pod(_) => Vec::new(),
            Subject::Workload(workload) => [cluster.pod_owners(workload), vec![workload]].concat(),
        });
        named.unique_by(|workload| workload.metadata.reference()).collect()
    }
}
