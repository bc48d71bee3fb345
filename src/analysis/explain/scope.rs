//! Which pods and workloads a question is about.

use std::sync::Arc;

use itertools::{Either, Itertools};

use crate::{
    cluster::Cluster,
    model::{Kind, LabelSelector, Labels, Pod, Ref, Table, Text, Workload},
    sorting::Ordered,
};

#[derive(Clone)]
pub enum Subject {
    Pod(Arc<Pod>),
    Workload(Arc<Workload>),
    /// A controller that was not read itself, such as an operator's kind. It is known by what it owns.
    Owner(Ref),
}

impl Subject {
    pub fn reference(&self) -> Ref {
        match self {
            Self::Pod(pod) => pod.metadata.reference(),
            Self::Workload(workload) => workload.metadata.reference(),
            Self::Owner(owner) => owner.clone(),
        }
    }

    /// The workloads that it is, or is made of.
    fn workloads<'a>(&'a self, cluster: &'a Cluster) -> Vec<&'a Arc<Workload>> {
        let tops = match self {
            Self::Pod(_) => Vec::new(),
            Self::Workload(workload) => vec![workload],
            Self::Owner(owner) => {
                let tables = Kind::WORKLOADS.into_iter().filter_map(|kind| cluster.workloads(kind));
                let neighbours = tables.flat_map(|table| table.within(&owner.namespace));
                neighbours.filter(|one| one.metadata.controller_ref().as_ref() == Some(owner)).collect()
            }
        };
        tops.into_iter().flat_map(|top| [cluster.pod_owners(top), vec![top]].concat()).collect()
    }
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
    pub(super) fn within<'a, T>(&self, table: &'a Table<T>) -> impl Iterator<Item = &'a Arc<T>> + use<'a, T> {
        match &self.namespace {
            Some(namespace) => Either::Left(table.within(namespace)),
            None => Either::Right(table.iter()),
        }
    }

    pub(super) fn selects(&self, labels: &Labels) -> bool {
        self.selector.as_ref().is_none_or(|selector| selector.matches(labels))
    }

    pub fn is_read(&self, cluster: &Cluster, kind: Kind) -> bool {
        match &self.namespace {
            Some(namespace) => cluster.coverage.knows(kind, namespace),
            None => cluster.coverage.knows_all(kind),
        }
    }

    /// The kinds of workload through which a subject owns its pods.
    pub fn linking_kinds(&self) -> Vec<Kind> {
        let links = |kind: Kind, subject: &Subject| match subject {
            Subject::Pod(_) => false,
            Subject::Workload(top) => top.behaviour().child == Some(kind),
            Subject::Owner(_) => !kind.behaviour().runs_on_schedule(),
        };
        Kind::built_in_workloads()
            .filter(|kind| self.subjects.iter().any(|subject| links(*kind, subject)))
            .collect()
    }

    /// The kinds of workload that were not read, and that could hide a missing pod.
    pub(super) fn unread_owners(&self, cluster: &Cluster) -> Vec<Kind> {
        let mut kinds = if self.subjects.is_empty() {
            Kind::built_in_workloads().filter(|kind| !kind.behaviour().runs_on_schedule()).collect()
        } else {
            self.linking_kinds()
        };
        kinds.retain(|kind| !self.is_read(cluster, *kind));
        kinds
    }

    pub fn named_cron_jobs(&self) -> impl Iterator<Item = &Arc<Workload>> {
        self.subjects.iter().filter_map(|subject| match subject {
            Subject::Workload(workload) if workload.behaviour().runs_on_schedule() => Some(workload),
            _ => None,
        })
    }

    /// Every pod in scope, in any phase.
    pub fn all_pods<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Arc<Pod>> {
        if self.subjects.is_empty() {
            return Either::Left(self.within(&cluster.pods).filter(|pod| self.selects(&pod.metadata.labels)));
        }
        let named = self.subjects.iter().flat_map(|subject| match subject {
            Subject::Pod(pod) => vec![pod],
            _ => {
                let below = subject.workloads(cluster).into_iter().map(|one| one.metadata.reference());
                let owners = below.chain([subject.reference()]).unique();
                owners.flat_map(|owner| cluster.pod_index.owned_by(&owner)).collect()
            }
        });
        Either::Right(named.ordered_by_key(|pod| pod.metadata.reference()).dedup_by(|a, b| a.is_same(b)))
    }

    pub(super) fn names(&self, object: &Ref) -> bool {
        self.subjects.iter().any(|subject| subject.reference() == *object)
    }

    pub(super) fn names_pod(&self, pod: &Pod) -> bool {
        self.subjects.iter().any(|subject| matches!(subject, Subject::Pod(named) if named.is_same(pod)))
    }

    /// The Pending pods, and any that was asked for by name.
    pub fn pods<'a>(&'a self, cluster: &'a Cluster) -> Vec<&'a Arc<Pod>> {
        // The scheduler has given up an unbound pod that is being deleted.
        let waits = |pod: &Pod| pod.is_pending() && (pod.is_bound() || pod.is_active());
        self.all_pods(cluster).filter(|pod| waits(pod) || self.names_pod(pod)).collect()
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
        let named = self.subjects.iter().flat_map(|subject| subject.workloads(cluster));
        named.unique_by(|workload| workload.metadata.reference()).collect()
    }
}
