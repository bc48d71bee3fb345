//! What every object has: metadata, references and conditions.

use serde::{Deserialize, Deserializer, Serialize};

use super::{Kind, Labels, List, Text, Timestamp};

/// The annotations that a rule reads. All others are dropped unread: they are large, and can hold secrets.
pub mod annotation {
    macro_rules! kept {
        ($($name:ident = $key:literal,)+) => {
            $(pub const $name: &str = $key;)+
            pub(super) const KEPT: &[&str] = &[$($name),+];
        };
    }

    kept! {
        BIND_COMPLETED = "pv.kubernetes.io/bind-completed",
        SELECTED_NODE = "volume.kubernetes.io/selected-node",
        BETA_STORAGE_CLASS = "volume.beta.kubernetes.io/storage-class",
        DEFAULT_STORAGE_CLASS = "storageclass.kubernetes.io/is-default-class",
        BETA_DEFAULT_STORAGE_CLASS = "storageclass.beta.kubernetes.io/is-default-class",
        MIRROR_POD = "kubernetes.io/config.mirror",
        LIMIT_RANGER = "kubernetes.io/limit-ranger",
        REVISION = "deployment.kubernetes.io/revision",
        ROLLOUT_REVISION = "rollout.argoproj.io/revision",
        DELETION_COST = "controller.kubernetes.io/pod-deletion-cost",
        NAMESPACE_NODE_SELECTOR = "scheduler.alpha.kubernetes.io/node-selector",
        PROJECT_NODE_SELECTOR = "openshift.io/node-selector",
        PROJECT_REQUESTER = "openshift.io/requester",
        SECURITY_CONTEXT_CONSTRAINT = "openshift.io/scc",
        VOLCANO_GROUP = "scheduling.k8s.io/group-name",
        VOLCANO_QUEUE = "scheduling.volcano.sh/queue-name",
        KAI_GROUP = "pod-group-name",
        YUNIKORN_GROUP = "yunikorn.apache.org/task-group-name",
        YUNIKORN_QUEUE = "yunikorn.apache.org/queue",
        MIN_PARALLELISM = "kueue.x-k8s.io/job-min-parallelism",
        ELASTIC_JOB = "kueue.x-k8s.io/elastic-job",
        REQUIRED_TOPOLOGY = "kueue.x-k8s.io/podset-required-topology",
        PREFERRED_TOPOLOGY = "kueue.x-k8s.io/podset-preferred-topology",
        UNCONSTRAINED_TOPOLOGY = "kueue.x-k8s.io/podset-unconstrained-topology",
        AUTOSCALER_FLAGS = "kubectl-placement/autoscaler-flags",
        SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict",
        SAFE_TO_EVICT_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes",
        DAEMON_SET_POD = "cluster-autoscaler.kubernetes.io/daemonset-pod",
        SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled",
        DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt",
        MACHINE_CONFIG = "machineconfiguration.openshift.io/currentConfig",
        VPA_UPDATES = "vpaUpdates",
        HELM_RELEASE = "meta.helm.sh/release-name",
        ARGO_CD_TRACKING_ID = "argocd.argoproj.io/tracking-id",
        IGNORE = "kubectl-placement/ignore",
        ENFORCE_MOUNTABLE_SECRETS = "kubernetes.io/enforce-mountable-secrets",
        TEMPLATE_DIGEST = "kubectl-placement/template-digest",
        IMMUTABLE_DIGEST = "kubectl-placement/immutable-digest",
    }

    /// A container's name follows.
    pub const APP_ARMOR_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";

    pub fn is_seccomp(key: &str) -> bool {
        key == "seccomp.security.alpha.kubernetes.io/pod"
            || key.starts_with("container.seccomp.security.alpha.kubernetes.io/")
    }
}

pub(super) fn kept_annotations<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Labels, D::Error> {
    Labels::deserialize_keys(deserializer, |key| {
        annotation::KEPT.contains(&key)
            || key.starts_with(annotation::APP_ARMOR_PREFIX)
            || annotation::is_seccomp(key)
    })
}

/// Cuts a grace period to 68 years. With 32 bits for it, a pod fits a size class of the allocator that is an eighth smaller.
fn grace_period<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i32, D::Error> {
    let seconds: i64 = serde::Deserialize::deserialize(deserializer)?;
    Ok(seconds.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
}

api_structs! {
    pub struct Meta {
        /// Set when the object is decoded: items of a typed list do not state it.
        #[serde(skip)]
        pub kind: Kind,
        pub name: Text,
        pub namespace: Text,
        pub uid: Text,
        pub generation: i64,
        pub labels: Labels,
        #[serde(deserialize_with = "kept_annotations")]
        pub annotations: Labels,
        pub owner_references: List<OwnerReference>,
        pub finalizers: List<Text>,
        pub creation_timestamp: Option<Timestamp>,
        pub deletion_timestamp: Option<Timestamp>,
        #[serde(deserialize_with = "grace_period")]
        pub deletion_grace_period_seconds: i32,
    }

    pub struct OwnerReference {
        pub api_version: Text,
        pub kind: Text,
        pub name: Text,
        pub uid: Text,
        pub controller: bool,
    }

    /// Names one object of any kind.
    #[derive(PartialOrd, Ord)]
    pub struct Ref {
        pub api_version: Text,
        pub kind: Text,
        pub namespace: Text,
        pub name: Text,
    }

    pub struct Condition {
        pub r#type: Text,
        pub status: Text,
        pub reason: Text,
        pub message: Text,
        pub last_transition_time: Option<Timestamp>,
        pub last_heartbeat_time: Option<Timestamp>,
    }

    /// An object of which only the metadata matters.
    pub struct Named {
        pub metadata: Meta,
    }

    /// A field of which only the presence matters.
    pub struct Present {}
}

impl Meta {
    pub fn reference(&self) -> Ref {
        // A clone shares a long name, where `Kind::reference` would copy it.
        let namespace = if self.kind.is_namespaced() { self.namespace.clone() } else { Text::default() };
        let (api_version, kind) =
            (Text::new_static(self.kind.api_version()), Text::new_static(self.kind.name()));
        Ref { api_version, kind, namespace, name: self.name.clone() }
    }

    #[inline]
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    #[inline]
    pub fn controller_ref(&self) -> Option<Ref> {
        self.controller().map(|owner| owner.reference(&self.namespace))
    }

    #[inline]
    pub fn has_controller_of(&self, other: &Self) -> bool {
        self.namespace == other.namespace && self.controller() == other.controller()
    }

    /// The reference that this object's children carry.
    pub fn as_controller(&self) -> OwnerReference {
        let Ref { api_version, kind, name, .. } = self.reference();
        OwnerReference { api_version, kind, name, uid: self.uid.clone(), controller: true }
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }
}

impl OwnerReference {
    pub fn reference(&self, namespace: &Text) -> Ref {
        let known = Kind::of(&self.api_version, &self.kind);
        let namespace =
            if known.is_none_or(Kind::is_namespaced) { namespace.clone() } else { Text::default() };
        Ref {
            api_version: self.api_version.clone(),
            kind: self.kind.clone(),
            namespace,
            name: self.name.clone(),
        }
    }
}

impl Ref {
    /// The kind, if it is one that the model holds.
    pub fn known_kind(&self) -> Option<Kind> {
        Kind::of(&self.api_version, &self.kind)
    }

    /// Whether it is of an operator's kind, held by the model or not.
    pub fn is_custom(&self) -> bool {
        self.known_kind().is_none_or(Kind::is_custom)
    }

    /// The API group, which is empty for the core kinds.
    pub fn group_of(api_version: &str) -> &str {
        api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

impl Condition {
    pub fn ready(status: &str) -> Self {
        Self { r#type: "Ready".into(), status: status.into(), ..Self::default() }
    }

    pub fn find<'a>(conditions: &'a [Self], r#type: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.r#type == r#type)
    }

    pub fn holds(conditions: &[Self], r#type: &str) -> bool {
        Self::find(conditions, r#type).is_some_and(|condition| condition.status == "True")
    }
}

/// A count, or a percentage of some total.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum IntOrPercent {
    Int(i64),
    Percent(Text),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    Up,
    Down,
}

impl std::fmt::Display for IntOrPercent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Int(count) => count.fmt(f),
            Self::Percent(text) => text.fmt(f),
        }
    }
}

impl std::str::FromStr for IntOrPercent {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_suffix('%') {
            Some(figure) => figure.parse::<u32>().map(|_| Self::Percent(text.into())),
            None => text.parse().map(Self::Int),
        }
    }
}

impl IntOrPercent {
    pub fn of(&self, total: usize, rounding: Rounding) -> usize {
        match self {
            Self::Int(count) => (*count).max(0) as usize,
            Self::Percent(text) => {
                let hundredths = total.saturating_mul(text.trim_end_matches('%').parse().unwrap_or(0));
                if rounding == Rounding::Up { hundredths.div_ceil(100) } else { hundredths / 100 }
            }
        }
    }
}
