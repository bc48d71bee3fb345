//! Why a pod cannot have its devices, or why that cannot be told.

use std::sync::Arc;

use crate::{
    admission::QuotaExceeded,
    model::{Kind, Ref, ResourceClaim, Taint, Text},
};

#[derive(Clone, Debug)]
pub struct DeviceBlock {
    /// The claim, its template, or the class behind an extended resource.
    pub origin: Ref,
    /// The index in `spec.resourceClaims`; none for an extended resource.
    pub entry: Option<usize>,
    pub problem: DeviceProblem,
}

#[derive(Clone, Debug)]
pub enum DeviceProblem {
    Missing,
    /// What the controller said when it failed to make the claim.
    NotCreated(Text),
    /// A quota has no room for the claims that the pod's templates ask for.
    OverQuota(Box<QuotaExceeded>),
    /// The template asks for `adminAccess`, which its namespace does not allow.
    AdminAccessRefused,
    Deleting,
    FullyReserved(usize),
    ClassMissing {
        request: Text,
        class: Text,
    },
    /// Other pods use the claim, with devices that these nodes cannot reach.
    Elsewhere(Arc<ResourceClaim>),
    SelectorFails {
        expression: Text,
        device: Text,
        key: Text,
    },
    /// Each alternative of one request, on the node that comes closest.
    TooFew(Vec<DeviceTally>),
    /// Each request could be met alone. `alike` are the attributes that must match.
    NoCombination {
        wanted: usize,
        free: usize,
        alike: Vec<Text>,
    },
}

impl DeviceProblem {
    pub fn is_pod_wide(&self) -> bool {
        !matches!(
            self,
            Self::Elsewhere(_) | Self::SelectorFails { .. } | Self::TooFew(_) | Self::NoCombination { .. }
        )
    }
}

/// A node's devices, as one request sees them.
#[derive(Clone, Debug, Default)]
pub struct DeviceTally {
    pub request: Text,
    pub class: Text,
    pub wanted: usize,
    /// It wants every device that matches.
    pub all: bool,
    pub of_class: usize,
    pub matching: usize,
    /// A selector of the request that ruled out a device of the class.
    pub unmet: Option<Text>,
    /// One for each matching device that is allocated.
    pub holders: Vec<Arc<ResourceClaim>>,
    /// One for each matching device that a taint bars.
    pub taints: Vec<Taint>,
    /// The DeviceTaintRules that some of those taints come from.
    pub taint_rules: Vec<Ref>,
}

impl DeviceTally {
    pub fn free(&self) -> usize {
        self.matching - self.holders.len() - self.taints.len()
    }
}

/// Why the filter's result is uncertain. No node is rejected for such a reason.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DeviceGap {
    Version,
    Unread(Kind),
    Request,
    Selector(Text),
    /// A selector fails on some device, which ends the scheduler's whole attempt if it gets that far.
    SelectorError,
    SharedCapacity,
    Partitions,
    IncompletePool,
    Search,
}
