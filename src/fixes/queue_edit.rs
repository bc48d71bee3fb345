//! Edits that get a Job past Kueue: to its labels and its size, to a ClusterQueue, or to a flavor.

use std::sync::Arc;

use crate::model::{
    FlavorQuota, Kind, Object, QUEUE_NAME, QUEUE_PRIORITY_CLASS, Quantity, Ref, Text, Workload,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum QueueEdit {
    /// Names another LocalQueue. `is_typo` if the one that it names now does not exist.
    Submit {
        to: Text,
        is_typo: bool,
    },
    PriorityClass {
        from: Text,
        to: Text,
    },
    Parallelism {
        from: usize,
        to: usize,
    },
    /// Adds a resource to a resource group, with this quota in each of its flavors.
    Cover {
        queue: Text,
        group: usize,
        resource: Text,
        quota: Quantity,
    },
    Raise {
        queue: Text,
        flavor: Text,
        resource: Text,
        field: QuotaField,
        from: Quantity,
        to: Quantity,
    },
    /// Corrects one of a flavor's `nodeLabels`, each given as its key and its value.
    Relabel {
        flavor: Text,
        from: (Text, Text),
        to: (Text, Text),
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum QuotaField {
    Nominal,
    BorrowingLimit,
}

impl QuotaField {
    pub fn name(self) -> &'static str {
        if self == Self::Nominal { "nominalQuota" } else { "borrowingLimit" }
    }
}

impl QueueEdit {
    /// The ClusterQueue or flavor that it changes. None for an edit to the Job.
    pub(super) fn target(&self) -> Option<Ref> {
        match self {
            Self::Cover { queue, .. } | Self::Raise { queue, .. } => {
                Some(Kind::ClusterQueue.reference("", queue))
            }
            Self::Relabel { flavor, .. } => Some(Kind::ResourceFlavor.reference("", flavor)),
            _ => None,
        }
    }

    pub(super) fn apply_to_job(&self, job: &mut Workload) -> Option<()> {
        match self {
            Self::Submit { to, .. } => job.queue_labels_mut().set(QUEUE_NAME, to.clone()),
            Self::PriorityClass { to, .. } => job.queue_labels_mut().set(QUEUE_PRIORITY_CLASS, to.clone()),
            Self::Parallelism { to, .. } => {
                let spec = job
                    .spec
                    .job_template
                    .as_mut()
                    .map_or(&mut job.spec.parallelism, |template| &mut template.spec.parallelism);
                *spec.as_mut()? = (*to).try_into().ok()?;
            }
            _ => return None,
        }
        Some(())
    }

    pub(super) fn apply_to(&self, object: &mut Object) -> Option<()> {
        match (self, object) {
            (Self::Cover { group, resource, quota, .. }, Object::ClusterQueue(queue)) => {
                let group = Arc::make_mut(queue).spec.resource_groups.get_mut(*group)?;
                let added = FlavorQuota {
                    name: resource.clone(),
                    nominal_quota: Some(quota.clone()),
                    ..FlavorQuota::default()
                };
                group.covered_resources.push(resource.clone());
                group.flavors.iter_mut().for_each(|flavor| flavor.resources.push(added.clone()));
            }
            (Self::Raise { flavor, resource, field, to, .. }, Object::ClusterQueue(queue)) => {
                let mut flavors =
                    Arc::make_mut(queue).spec.resource_groups.iter_mut().flat_map(|group| &mut group.flavors);
                let quota = flavors
                    .find(|quotas| quotas.name == *flavor)?
                    .resources
                    .iter_mut()
                    .find(|quota| quota.name == *resource)?;
                match field {
                    QuotaField::Nominal => quota.nominal_quota = Some(to.clone()),
                    QuotaField::BorrowingLimit => quota.borrowing_limit = Some(to.clone()),
                }
            }
            // The labels of a flavor with a topology are immutable.
            (Self::Relabel { from, to, .. }, Object::ResourceFlavor(flavor))
                if flavor.spec.topology_name.is_empty() =>
            {
                let labels = &mut Arc::make_mut(flavor).spec.node_labels;
                labels.remove(&from.0);
                labels.set(to.0.clone(), to.1.clone());
            }
            _ => return None,
        }
        Some(())
    }

    /// Takes in a later raise of the same figure, and says whether it did.
    pub(super) fn absorb(&mut self, later: &Self) -> bool {
        let (
            Self::Raise { queue, flavor, resource, field, to, .. },
            Self::Raise { queue: a, flavor: b, resource: c, field: d, to: higher, .. },
        ) = (self, later)
        else {
            return false;
        };
        let is_same = (&*queue, &*flavor, &*resource, &*field) == (a, b, c, d);
        if is_same {
            *to = higher.clone();
        }
        is_same
    }

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Submit { .. } => "change-queue",
            Self::PriorityClass { .. } => "rename",
            Self::Parallelism { .. } => "lower-parallelism",
            Self::Cover { .. } => "cover-resource",
            Self::Raise { .. } => "raise-queue-quota",
            Self::Relabel { .. } => "correct-flavor",
        }
    }
}
