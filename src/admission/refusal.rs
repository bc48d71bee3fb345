//! Why a pod is not created, with the figures that a fix needs.

use std::sync::Arc;

use super::pod_security::{self, Violations};
use crate::{
    cluster::Rejections,
    model::{
        ContainerSlot, Kind, PodSpec, Quantity, Ref, ResourceList, ResourceQuota, Resources, Text, Timestamp,
    },
};

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    QuotaExceeded(QuotaExceeded),
    /// A quota on cpu or memory makes every container state that figure.
    QuotaNeedsValues {
        quota: Ref,
        unset: Vec<Unset>,
    },
    OutOfRange(Box<OutOfRange>),
    DefaultLimitBelowRequest {
        range: Ref,
        container: ContainerSlot,
        resource: Text,
        request: Quantity,
        limit: Quantity,
    },
    /// A LimitRange's defaults take a container's limit, or the containers' requests, past the pod's own.
    DefaultAbovePodLevel {
        range: Ref,
        /// None for the sum of the requests.
        container: Option<ContainerSlot>,
        resource: Text,
        amount: Quantity,
        pod_level: Quantity,
    },
    Policy(Box<super::policy::Denial>),
    NamespaceTerminating,
    NoServiceAccount {
        name: Text,
    },
    /// The ServiceAccount enforces its lists of Secrets, and this one is not in `list`.
    SecretNotListed {
        account: Text,
        list: &'static str,
        secret: Text,
    },
    NoPriorityClass {
        name: Text,
    },
    /// The pod states a field that admission fills in from a class, and states it otherwise.
    DiffersFromClass {
        field: ClassField,
        /// Empty where no class applies.
        class: Text,
        written: Text,
        /// Empty where the class sets nothing.
        expected: Text,
    },
    NoRuntimeClass {
        name: Text,
    },
    RuntimeSelectorConflict {
        class: Text,
        key: Text,
        required: Text,
        own: Text,
    },
    NamespaceSelectorConflict {
        key: Text,
        required: Text,
        own: Text,
    },
    PodSecurity(Box<Violations>),
    Fargate(super::FargateLimit),
    /// The pods are created, but a kubelet fails each one.
    Kubelet(Box<Rejections>),
    DeadWebhook(Box<super::webhooks::DeadWebhook>),
    /// An OrderedReady StatefulSet waits for this running pod to turn ready.
    BehindUnreadyPod {
        pod: Ref,
    },
    /// This Job or CronJob has `spec.suspend` set.
    Suspended(Ref),
    /// Quoted from an event, a condition or a dry run.
    Recorded {
        rule: &'static str,
        message: Text,
        time: Option<Timestamp>,
        standing: Standing,
    },
}

/// A field of a pod's spec that admission takes from its PriorityClass or its RuntimeClass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ClassField {
    Priority,
    PreemptionPolicy,
    Overhead,
}

impl ClassField {
    pub fn name(self) -> &'static str {
        match self {
            Self::Priority => "priority",
            Self::PreemptionPolicy => "preemptionPolicy",
            Self::Overhead => "overhead",
        }
    }

    pub fn class_kind(self) -> Kind {
        if self == Self::Overhead { Kind::RuntimeClass } else { Kind::PriorityClass }
    }

    pub fn clear(self, spec: &mut PodSpec) {
        match self {
            Self::Priority => spec.priority = None,
            Self::PreemptionPolicy => spec.preemption_policy = Text::default(),
            Self::Overhead => spec.overhead = ResourceList::default(),
        }
    }
}

/// Whether a quoted refusal still holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// The controller's last word, with nothing against it.
    Reported,
    /// The answer to a dry run just now.
    Confirmed,
    /// The objects that caused it no longer do.
    LiftedInSimulation,
    LiftedInDryRun,
}

/// Amounts are in thousandths.
#[derive(Clone, Debug, PartialEq)]
pub struct QuotaExceeded {
    pub quota: Arc<ResourceQuota>,
    /// The key in `spec.hard`.
    pub resource: Text,
    pub hard: Quantity,
    pub used: i128,
    /// What one pod, with its claims, adds. Above zero.
    pub each: i128,
    pub copies: usize,
    /// What is refused: the pod, its claims of either kind, or the ReplicaSet or Job that would make it.
    pub charged: Kind,
}

impl QuotaExceeded {
    /// How many of the copies the quota still admits.
    pub fn admitted(&self) -> usize {
        ((self.hard.milli() - self.used).max(0) / self.each) as usize
    }

    /// The least `hard` that admits every copy.
    pub fn needed(&self) -> i128 {
        self.used.saturating_add(self.each.saturating_mul(self.copies as i128))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unset {
    pub container: ContainerSlot,
    pub side: Side,
    pub resource: Text,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OutOfRange {
    pub range: Ref,
    pub subject: Bounded,
    pub resource: Text,
    pub bound: Bound,
    pub allowed: Quantity,
    /// The figure at fault, which may be unset.
    pub side: Side,
    pub request: Option<Quantity>,
    pub limit: Option<Quantity>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Bounded {
    Container(ContainerSlot),
    Pod,
    Claim(Text),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    Min,
    Max,
    Ratio,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Request,
    Limit,
}

impl Side {
    pub fn of(self, resources: &Resources) -> &ResourceList {
        match self {
            Self::Request => &resources.requests,
            Self::Limit => &resources.limits,
        }
    }

    pub fn field(self) -> &'static str {
        match self {
            Self::Request => "requests",
            Self::Limit => "limits",
        }
    }

    /// What a quota's key measures: `cpu` and `requests.cpu` are both the request for cpu.
    pub fn of_quota_key(key: &str) -> (Self, &str) {
        match key.strip_prefix("limits.") {
            Some(resource) => (Self::Limit, resource),
            None => (Self::Request, key.strip_prefix("requests.").unwrap_or(key)),
        }
    }
}

/// The API server's words when it admits some pods only under a quota scoped to them.
pub const NEEDS_SCOPED_QUOTA: &str = "insufficient quota to match these scopes";

/// Webhooks and policies come first: their own text can say anything.
const WORDINGS: [(&str, &[&str]); 9] = [
    ("AdmissionWebhook", &["admission webhook \"", "failed calling webhook"]),
    ("ValidatingAdmissionPolicy", &["ValidatingAdmissionPolicy"]),
    ("PodSecurity", &["violates PodSecurity"]),
    ("ResourceQuota", &["exceeded quota", "failed quota", "status unknown for quota", "insufficient quota"]),
    (
        "LimitRanger",
        &[
            " usage per ",
            "limit to request ratio per ",
            "must be less than or equal to cpu limit",
            "must be less than or equal to memory limit",
            "must be less than or equal to ephemeral-storage limit",
            "must be less than or equal to pod limits of",
            "must be greater than or equal to aggregate container requests of",
        ],
    ),
    ("ServiceAccount", &["error looking up service account", "does not reference that"]),
    ("NamespaceLifecycle", &["because it is being terminated"]),
    ("Priority", &["no PriorityClass with name", "priority admission controller computed"]),
    ("RuntimeClass", &["RuntimeClass", "runtimeClass"]),
];

impl Refusal {
    /// A refusal in the server's words, under the plugin that words it so; `Admission` if none does.
    pub fn recorded(message: &str, time: Option<Timestamp>, standing: Standing) -> Self {
        let known =
            WORDINGS.iter().find(|(_, phrases)| phrases.iter().any(|phrase| message.contains(phrase)));
        let message = message
            .trim_start_matches("(combined from similar events): ")
            .trim_start_matches("Error creating: ");
        Self::Recorded {
            rule: known.map_or("Admission", |(rule, _)| rule),
            message: message.trim().into(),
            time,
            standing,
        }
    }

    fn quotes(&self, phrase: &str) -> bool {
        matches!(self, Self::Recorded { message, .. } if message.contains(phrase))
    }

    /// The kind from which the same answer is computed here, if it is.
    pub fn simulated_from(&self) -> Option<Kind> {
        match self.rule() {
            // A cluster's pods are read without the Secrets that they name.
            _ if self.quotes(NEEDS_SCOPED_QUOTA) || self.quotes("does not reference that") => None,
            "ResourceQuota" => Some(Kind::ResourceQuota),
            "LimitRanger" => Some(Kind::LimitRange),
            "ServiceAccount" => Some(Kind::ServiceAccount),
            "Priority" => Some(Kind::PriorityClass),
            "RuntimeClass" => Some(Kind::RuntimeClass),
            _ => None,
        }
    }

    /// The Pod Security checks that fail, or the policies that deny. None under any other rule.
    pub fn checks(&self) -> Option<Vec<String>> {
        match self {
            Self::PodSecurity(found) => Some(found.failed.iter().map(|one| one.check.to_owned()).collect()),
            Self::Policy(denial) => Some(vec![denial.policy.to_string()]),
            Self::Recorded { rule: "PodSecurity", message, .. } => Some(pod_security::quoted_checks(message)),
            Self::Recorded { rule: "ValidatingAdmissionPolicy", message, .. } => {
                let named = message.split("ValidatingAdmissionPolicy '").skip(1);
                Some(named.filter_map(|rest| rest.split('\'').next()).map(String::from).collect())
            }
            _ => None,
        }
    }

    pub fn rule(&self) -> &'static str {
        match self {
            Self::QuotaExceeded(_) | Self::QuotaNeedsValues { .. } => "ResourceQuota",
            Self::OutOfRange(_)
            | Self::DefaultLimitBelowRequest { .. }
            | Self::DefaultAbovePodLevel { .. } => "LimitRanger",
            Self::NamespaceTerminating => "NamespaceLifecycle",
            Self::Policy(_) => super::policy::RULE,
            Self::NoServiceAccount { .. } | Self::SecretNotListed { .. } => "ServiceAccount",
            Self::DiffersFromClass { field: ClassField::Overhead, .. } => "RuntimeClass",
            Self::NoPriorityClass { .. } | Self::DiffersFromClass { .. } => "Priority",
            Self::NoRuntimeClass { .. } | Self::RuntimeSelectorConflict { .. } => "RuntimeClass",
            Self::NamespaceSelectorConflict { .. } => "PodNodeSelector",
            Self::PodSecurity(_) => "PodSecurity",
            Self::Fargate(_) => "Fargate",
            Self::Kubelet(_) => "Kubelet",
            Self::DeadWebhook(_) => "AdmissionWebhook",
            Self::BehindUnreadyPod { .. } => "StatefulSet",
            Self::Suspended(_) => "Suspended",
            Self::Recorded { rule, .. } => rule,
        }
    }
}
