//! What a pod asks for.

use std::fmt;

use serde::{Deserialize, Deserializer};

use super::{
    Attachment, Claim, Disk, Effect, Handler, LabelSelector, Labels, Lifecycle, NodeSelector,
    NodeSelectorTerm, Operator, Present, ResourceList, SecurityContext, Taint, Text,
};

pub const DEFAULT_SCHEDULER: &str = "default-scheduler";
/// GKE gives every new pod this name under its `optimize-utilization` autoscaling profile.
pub const GKE_PACKING_SCHEDULER: &str = "gke.io/optimize-utilization-scheduler";
/// EKS gives this name to a new pod that a Fargate profile selects.
pub const FARGATE_SCHEDULER: &str = "fargate-scheduler";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum RestartPolicy {
    Never,
    OnFailure,
    #[default]
    #[serde(other)]
    Always,
}

open_enum!(TolerationOperator { Equal, Exists, Gt, Lt });
open_enum!(WhenUnsatisfiable { DoNotSchedule, ScheduleAnyway });
open_enum!(InclusionPolicy { Honor, Ignore });

api_structs! {
    pub struct PodSpec {
        /// Set in templates only: a pod's node is in `Pod::node`, so that replicas can share a spec.
        pub node_name: Text,
        pub restart_policy: RestartPolicy,
        pub containers: Box<[Container]>,
        pub init_containers: Box<[Container]>,
        pub resources: Resources,
        pub overhead: ResourceList,
        pub node_selector: Labels,
        pub affinity: Option<Box<Affinity>>,
        pub tolerations: Vec<Toleration>,
        pub topology_spread_constraints: Vec<SpreadConstraint>,
        #[serde(deserialize_with = "without_token_volume")]
        pub volumes: Vec<Volume>,
        pub resource_claims: Vec<PodResourceClaim>,
        pub scheduling_gates: Vec<NameOnly>,
        pub scheduling_group: Option<Box<GroupRef>>,
        pub workload_ref: Option<Box<GroupRef>>,
        pub scheduler_name: Text,
        pub priority: Option<i32>,
        pub priority_class_name: Text,
        pub preemption_policy: Text,
        pub runtime_class_name: Text,
        pub service_account_name: Text,
        pub host_network: bool,
        #[serde(rename = "hostPID")]
        pub host_pid: bool,
        #[serde(rename = "hostIPC")]
        pub host_ipc: bool,
        pub host_users: Option<bool>,
        pub security_context: Option<Box<SecurityContext>>,
        pub os: Option<NameOnly>,
        pub active_deadline_seconds: Option<i64>,
        pub termination_grace_period_seconds: Option<i64>,
        /// Known only for a manifest: of a cluster's pods, the fields that name Secrets are not read.
        #[serde(skip)]
        pub secret_names: Option<Box<SecretNames>>,
    }

    /// The Secrets that a ServiceAccount can limit a pod to.
    pub struct SecretNames {
        /// In a `secret` volume or in the environment.
        pub mounted: Vec<Text>,
        pub image_pull: Vec<Text>,
    }

    /// A pod's gang, by `workloadRef.name` or by `schedulingGroup.podGroupName`.
    pub struct GroupRef {
        pub name: Text,
        pub pod_group_name: Text,
    }

    pub struct NameOnly {
        pub name: Text,
    }

    pub struct Container {
        pub name: Text,
        pub image: Text,
        pub image_pull_policy: Text,
        /// This and `args` hold only cluster-autoscaler's flags. They are emptied once the spec has been decoded.
        #[serde(deserialize_with = "super::autoscaler_flags::among_words", skip_serializing)]
        pub command: Option<Box<Text>>,
        #[serde(deserialize_with = "super::autoscaler_flags::among_words", skip_serializing)]
        pub args: Option<Box<Text>>,
        pub resources: Resources,
        pub ports: Box<[ContainerPort]>,
        pub restart_policy: Text,
        pub restart_policy_rules: Box<[RestartRule]>,
        pub security_context: Option<Box<SecurityContext>>,
        #[serde(deserialize_with = "super::unless_empty")]
        pub liveness_probe: Option<Box<Handler>>,
        #[serde(deserialize_with = "super::unless_empty")]
        pub readiness_probe: Option<Box<Handler>>,
        #[serde(deserialize_with = "super::unless_empty")]
        pub startup_probe: Option<Box<Handler>>,
        #[serde(deserialize_with = "super::unless_empty")]
        pub lifecycle: Option<Box<Lifecycle>>,
        /// Only the mounts with `recursiveReadOnly: Enabled`, which not every runtime supports.
        #[serde(deserialize_with = "recursive_mounts")]
        pub volume_mounts: Box<[VolumeMount]>,
        /// Set only in a cluster whose own containers were saved without the fields above.
        #[serde(skip)]
        pub is_from_manifest: bool,
    }

    pub struct VolumeMount {
        pub recursive_read_only: Option<Text>,
    }

    pub struct RestartRule {
        pub action: Text,
    }

    pub struct Resources {
        pub requests: ResourceList,
        pub limits: ResourceList,
    }

    pub struct ContainerPort {
        pub container_port: i32,
        pub host_port: i32,
        #[serde(rename = "hostIP")]
        pub host_ip: Text,
        pub protocol: Text,
    }

    pub struct Toleration {
        pub key: Text,
        pub operator: TolerationOperator,
        pub value: Text,
        pub effect: Effect,
        pub toleration_seconds: Option<i64>,
    }

    pub struct Affinity {
        pub node_affinity: NodeAffinity,
        pub pod_affinity: PodAffinity,
        pub pod_anti_affinity: PodAffinity,
    }

    pub struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Option<NodeSelector>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub preferred: Vec<PreferredNodeTerm>,
    }

    pub struct PreferredNodeTerm {
        pub weight: i32,
        pub preference: NodeSelectorTerm,
    }

    pub struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Vec<PodAffinityTerm>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub preferred: Vec<PreferredPodTerm>,
    }

    pub struct PreferredPodTerm {
        pub weight: i32,
        pub pod_affinity_term: PodAffinityTerm,
    }

    pub struct PodAffinityTerm {
        pub topology_key: Text,
        pub label_selector: Option<LabelSelector>,
        pub namespaces: Vec<Text>,
        pub namespace_selector: Option<LabelSelector>,
        pub match_label_keys: Vec<Text>,
        pub mismatch_label_keys: Vec<Text>,
    }

    pub struct SpreadConstraint {
        pub topology_key: Text,
        pub max_skew: i32,
        pub when_unsatisfiable: WhenUnsatisfiable,
        pub label_selector: Option<LabelSelector>,
        pub min_domains: Option<i32>,
        pub node_affinity_policy: InclusionPolicy,
        pub node_taints_policy: InclusionPolicy,
        pub match_label_keys: Vec<Text>,
    }

    pub struct Volume {
        pub name: Text,
        pub persistent_volume_claim: Option<ClaimSource>,
        pub ephemeral: Option<Box<EphemeralSource>>,
        pub empty_dir: Option<Box<EmptyDir>>,
        pub aws_elastic_block_store: Option<Box<Disk>>,
        pub gce_persistent_disk: Option<Box<Disk>>,
        pub azure_disk: Option<Box<Disk>>,
        pub cinder: Option<Box<Disk>>,
        pub iscsi: Option<Box<Disk>>,
        pub rbd: Option<Box<Disk>>,
        pub host_path: Option<Present>,
        pub git_repo: Option<Present>,
        pub nfs: Option<Present>,
        pub glusterfs: Option<Present>,
        pub flex_volume: Option<Present>,
        pub cephfs: Option<Present>,
        pub flocker: Option<Present>,
        pub fc: Option<Present>,
        pub azure_file: Option<Present>,
        pub vsphere_volume: Option<Present>,
        pub quobyte: Option<Present>,
        pub photon_persistent_disk: Option<Present>,
        pub portworx_volume: Option<Present>,
        #[serde(rename = "scaleIO")]
        pub scale_io: Option<Present>,
        pub storageos: Option<Present>,
    }

    pub struct EmptyDir {
        pub medium: Text,
    }

    pub struct ClaimSource {
        pub claim_name: Text,
    }

    pub struct EphemeralSource {
        pub volume_claim_template: Claim,
    }

    pub struct PodResourceClaim {
        pub name: Text,
        pub resource_claim_name: Text,
        pub resource_claim_template_name: Text,
    }
}

/// The service account's token volume has a random name, which would make every replica's spec unique.
fn without_token_volume<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Volume>, D::Error> {
    let mut volumes = Vec::<Volume>::deserialize(deserializer)?;
    // Any volume may have such a name, but the token's has no source that the model holds.
    let has_no_source =
        |volume: &Volume| *volume == Volume { name: volume.name.clone(), ..Volume::default() };
    volumes.retain(|volume| !(volume.name.starts_with("kube-api-access-") && has_no_source(volume)));
    volumes.shrink_to_fit();
    Ok(volumes)
}

fn recursive_mounts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Box<[VolumeMount]>, D::Error> {
    let mut mounts = Vec::<VolumeMount>::deserialize(deserializer)?;
    mounts.retain(|mount| mount.recursive_read_only.as_deref() == Some("Enabled"));
    Ok(mounts.into())
}

/// Whether a resource is one that Kubernetes does not define, which comes in whole units.
pub fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/") && !resource.starts_with("requests.")
}

/// Where a container sits in its pod's spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContainerSlot {
    pub init: bool,
    pub index: usize,
}

impl ContainerSlot {
    pub fn list(self) -> &'static str {
        if self.init { "initContainers" } else { "containers" }
    }
}

impl fmt::Display for ContainerSlot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "spec.{}[{}]", self.list(), self.index)
    }
}

impl PodSpec {
    pub fn all_containers(&self) -> impl Iterator<Item = (ContainerSlot, &Container)> {
        let lists = [(false, &self.containers), (true, &self.init_containers)];
        lists.into_iter().flat_map(|(init, list)| {
            list.iter().enumerate().map(move |(index, container)| (ContainerSlot { init, index }, container))
        })
    }

    /// The container or init container with this name.
    pub fn container_named(&self, name: &str) -> Option<&Container> {
        self.all_containers().map(|(_, container)| container).find(|container| container.name == name)
    }

    pub fn all_containers_mut(&mut self) -> impl Iterator<Item = &mut Container> {
        self.containers.iter_mut().chain(&mut self.init_containers)
    }

    pub fn affinity(&self) -> &Affinity {
        const NO_TERMS: PodAffinity = PodAffinity { required: Vec::new(), preferred: Vec::new() };
        static NONE: Affinity = Affinity {
            node_affinity: NodeAffinity { required: None, preferred: Vec::new() },
            pod_affinity: NO_TERMS,
            pod_anti_affinity: NO_TERMS,
        };
        self.affinity.as_deref().unwrap_or(&NONE)
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// Whether `nodeSelector` has all these labels.
    pub fn selects_nodes_by(&self, labels: &Labels) -> bool {
        labels.iter().all(|(key, value)| self.node_selector.get(key) == Some(value))
    }

    /// The extended resources that its containers request or are limited to.
    pub fn extended_resources(&self) -> impl Iterator<Item = &Text> {
        let amounts = self.all_containers().flat_map(|(_, Container { resources, .. })| {
            resources.requests.iter().chain(resources.limits.iter())
        });
        amounts.map(|(resource, _)| resource).filter(|resource| is_extended(resource))
    }

    pub fn priority(&self) -> i32 {
        self.priority.unwrap_or(0)
    }

    pub fn scheduler(&self) -> &str {
        if self.scheduler_name.is_empty() { DEFAULT_SCHEDULER } else { &self.scheduler_name }
    }

    /// Whether each replica gets volume or device claims of its own when it is placed.
    pub fn has_own_claims(&self) -> bool {
        !self.resource_claims.is_empty() || self.volumes.iter().any(|volume| volume.ephemeral.is_some())
    }

    pub fn is_for_fargate(&self) -> bool {
        self.scheduler_name == FARGATE_SCHEDULER
    }

    /// The only nodes that the affinity can match, where every term names some, as a DaemonSet pod's does.
    pub fn named_nodes(&self) -> Option<Vec<&Text>> {
        let terms = &self.affinity().node_affinity.required.as_ref()?.node_selector_terms;
        let mut names = Vec::new();
        for term in terms {
            let lists = term.match_fields.iter().filter(|field| field.operator == Operator::In);
            let first = lists.clone().next()?;
            names.extend(
                first.values.iter().filter(|name| lists.clone().all(|list| list.values.contains(name))),
            );
        }
        (!terms.is_empty()).then_some(names)
    }
}

impl Container {
    /// Whether an init container keeps running beside the others.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl ContainerPort {
    pub fn protocol(&self) -> &str {
        if self.protocol.is_empty() { "TCP" } else { &self.protocol }
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        let any_address = |port: &Self| matches!(port.host_ip.as_str(), "" | "0.0.0.0");
        self.host_port == other.host_port
            && self.protocol() == other.protocol()
            && (any_address(self) || any_address(other) || self.host_ip == other.host_ip)
    }
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let compared = || Some(taint.value.parse::<i64>().ok()?.cmp(&self.value.parse().ok()?));
        (self.effect == Effect::Unset || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && match self.operator {
                TolerationOperator::Unset | TolerationOperator::Equal => self.value == taint.value,
                TolerationOperator::Exists => true,
                TolerationOperator::Gt => compared().is_some_and(|order| order.is_gt()),
                TolerationOperator::Lt => compared().is_some_and(|order| order.is_lt()),
                TolerationOperator::Other(_) => false,
            }
    }
}

impl Volume {
    /// Whether it is a claim or a disk, for which pods may compete.
    pub fn is_storage(&self) -> bool {
        let disks = [
            &self.aws_elastic_block_store,
            &self.gce_persistent_disk,
            &self.azure_disk,
            &self.cinder,
            &self.iscsi,
            &self.rbd,
        ];
        self.persistent_volume_claim.is_some()
            || self.ephemeral.is_some()
            || disks.iter().any(|disk| disk.is_some())
    }

    /// The claim behind the volume. An ephemeral volume's is named after its pod.
    pub fn claim_name(&self, pod: &str) -> Option<Text> {
        match (&self.persistent_volume_claim, &self.ephemeral) {
            (Some(source), _) => Some(source.claim_name.clone()),
            (None, Some(_)) => Some(smol_str::format_smolstr!("{pod}-{}", self.name)),
            (None, None) => None,
        }
    }

    pub fn attachment(&self) -> Option<Attachment> {
        Attachment::in_tree([
            &self.aws_elastic_block_store,
            &self.gce_persistent_disk,
            &self.azure_disk,
            &self.cinder,
        ])
    }
}
