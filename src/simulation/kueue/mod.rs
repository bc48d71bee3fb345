//! Kueue, which holds a Job between its controller and its pods until a ClusterQueue has quota for all of them.
//!
//! `Queues` is Kueue's view of one cluster, and `Queues::decide` its answer for one Workload. `stage.rs` carries
//! that answer out in a simulation.

mod decide;
mod flavors;
mod line;
mod preemption;
mod queues;
mod quota;
mod request;
mod stage;
mod submit;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use queues::Queues;
pub use request::pod_as_read;
use serde::Serialize;
pub use stage::{admit_waiting, with_flavors};
pub use submit::{is_queued, min_parallelism, submission};

use crate::{
    admission::Refusal,
    model::{ContainerSlot, Kind, KueueWorkload, Quantity, QueueAdmission, Ref, Requirement, Taint, Text},
};

/// From worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum QueueVerdict {
    /// It is not admitted even with every queue empty and no hold.
    Never,
    Waits,
    Unknown,
    Preempts,
    Admitted,
}

/// What Kueue does with one Workload.
#[derive(Clone, Debug)]
pub struct Decision {
    pub verdict: QueueVerdict,
    pub workload: Arc<KueueWorkload>,
    pub cluster_queue: Option<Text>,
    /// The quota that it holds or would get now.
    pub admission: Option<QueueAdmission>,
    /// What it would get with every queue empty.
    pub if_idle: Option<QueueAdmission>,
    pub victims: Vec<Arc<KueueWorkload>>,
    pub causes: Vec<Cause>,
    /// Why the verdict is `Unknown`.
    pub doubts: Vec<Doubt>,
    /// Its place among those that wait for its ClusterQueue, counted from 1, and how many they are.
    pub place: Option<(usize, usize)>,
    /// How many more of its pods the same flavors have quota for, once it is admitted.
    pub spare_pods: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    NoPriorityClass(Text),
    /// The name is empty where the label is missing.
    NoLocalQueue(Text),
    NoClusterQueue(Text),
    NoFlavor(Text),
    CheckInactive(Text),
    NamespaceNotSelected,
    LimitRange(Refusal),
    /// Kueue takes a LimitRange's default request where the API server takes the container's limit.
    DefaultAboveLimit {
        range: Ref,
        container: ContainerSlot,
        resource: Text,
        request: Quantity,
        limit: Quantity,
    },
    NotCovered {
        resource: Text,
        wanted: i128,
    },
    FlavorTaint {
        flavor: Text,
        taint: Taint,
    },
    FlavorAffinity {
        flavor: Text,
        wanted: Requirement,
        is_selector: bool,
    },
    OverMaximum(Shortage),
    /// This queue has a `stopPolicy`, or this Workload is deactivated.
    Stopped(Ref),
    /// The owner of the Workload that its queue tries in its place.
    BehindHead {
        head: Ref,
        can_never_start: bool,
    },
    /// With the Workloads whose end would free that quota, the largest first.
    QuotaInUse(Shortage, Arc<[Holding]>),
    KeptForHead {
        head: Ref,
        queue: Text,
    },
    AdmissionCheck(Text),
}

/// Amounts are in thousandths.
#[derive(Clone, Debug, PartialEq)]
pub struct Shortage {
    pub flavor: Text,
    pub resource: Text,
    pub wanted: i128,
    /// What the queue could have: at most for `OverMaximum`, and now for `QuotaInUse`.
    pub available: i128,
    /// The queue's own `borrowingLimit` keeps it from quota that its cohort has.
    pub is_by_borrowing_limit: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Holding {
    pub owner: Ref,
    pub amount: i128,
}

/// What could change a decision, and was not read or is not modelled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Doubt {
    Unread(Kind),
    Topology,
    FairSharing,
    /// An admission check of MultiKueue or of a ProvisioningRequest, with its controller.
    Check {
        name: Text,
        controller: Text,
    },
    /// Kueue's settings turn its requests or its device claims into other amounts.
    ConvertedRequests,
    ElasticJob,
    /// Kueue admits the pods of this kind one by one or as a group, as they are created.
    GatedPods,
    /// Only Kueue's settings say whether it manages this kind.
    Integration,
    Backoff,
    CohortCycle,
    /// Kueue calls the ClusterQueue inactive, with this message, for a cause that is not modelled.
    InactiveQueue(Text),
    /// By all that is known it can be admitted, and yet it has long been held.
    Overdue,
    /// Kueue has had time to make a Workload for the Job, and has not.
    NoWorkload,
    /// Its pods fit only on nodes with a taint that they do not tolerate, and its flavors are unknown.
    NeedsToleration,
}

impl Cause {
    pub fn code(&self) -> &'static str {
        match self {
            Self::NoPriorityClass(_) => "no-priority-class",
            Self::NoLocalQueue(_) => "no-local-queue",
            Self::NoClusterQueue(_) => "no-cluster-queue",
            Self::NoFlavor(_) => "no-flavor",
            Self::CheckInactive(_) => "check-inactive",
            Self::NamespaceNotSelected => "namespace-not-selected",
            Self::LimitRange(_) | Self::DefaultAboveLimit { .. } => "limit-range",
            Self::NotCovered { .. } => "resource-not-covered",
            Self::FlavorTaint { .. } => "flavor-taint",
            Self::FlavorAffinity { .. } => "flavor-affinity",
            Self::OverMaximum(_) => "over-maximum",
            Self::Stopped(_) => "stopped",
            Self::BehindHead { .. } => "behind-head",
            Self::QuotaInUse(..) => "quota-in-use",
            Self::KeptForHead { .. } => "kept-for-head",
            Self::AdmissionCheck(_) => "admission-check",
        }
    }

    /// Whether it can end without a change to the Job or to the queues' quota.
    pub fn is_temporary(&self) -> bool {
        matches!(
            self,
            Self::Stopped(_)
                | Self::BehindHead { .. }
                | Self::QuotaInUse(..)
                | Self::KeptForHead { .. }
                | Self::AdmissionCheck(_)
        )
    }
}

impl Decision {
    /// Whether its pods are known not to be created now.
    pub fn holds(&self) -> bool {
        matches!(self.verdict, QueueVerdict::Never | QueueVerdict::Waits)
    }

    /// Gives up any verdict but `Never`, which holds whatever else is unknown.
    pub fn doubt(&mut self, doubt: Doubt) {
        if !self.is_never() {
            self.doubts.push(doubt);
            self.verdict = QueueVerdict::Unknown;
        }
    }

    /// Whether it is unknown which labels and tolerations its pods would get.
    pub fn lacks_flavors(&self) -> bool {
        self.admission.is_none() && self.if_idle.is_none()
    }

    pub fn is_never(&self) -> bool {
        self.verdict == QueueVerdict::Never
    }
}
