//! Kueue's objects. One definition reads `v1beta1` and `v1beta2`, and a snapshot has them in the newer shape.

use serde::{Deserialize, Deserializer};

use super::{
    Condition, Kind, LabelSelector, Labels, Meta, NameOnly, Pod, PodTemplate, Present, Quantity, Ref,
    ResourceList, Taint, Text, Timestamp, Toleration, Workload,
};

pub const KUEUE_GROUP: &str = "kueue.x-k8s.io";
/// The label that names a LocalQueue.
pub const QUEUE_NAME: &str = "kueue.x-k8s.io/queue-name";
/// The label that names a WorkloadPriorityClass.
pub const QUEUE_PRIORITY_CLASS: &str = "kueue.x-k8s.io/priority-class";
/// The LocalQueue that takes whatever names no other.
pub const DEFAULT_QUEUE: &str = "default";
/// The ConfigMap with Kueue's settings, and the namespace that it is installed in by default.
pub const KUEUE_CONFIG: &str = "kueue-manager-config";
pub const KUEUE_NAMESPACE: &str = "kueue-system";

open_enum!(PreemptionPolicy { Never, LowerPriority, LowerOrNewerEqualPriority, Any });

api_structs! {
    pub struct ResourceFlavor {
        pub metadata: Meta,
        pub spec: FlavorSpec,
    }

    pub struct FlavorSpec {
        pub node_labels: Labels,
        pub node_taints: Vec<Taint>,
        pub tolerations: Vec<Toleration>,
        pub topology_name: Text,
    }

    /// A ClusterQueue or a Cohort, which has only a parent and resource groups.
    pub struct ClusterQueue {
        pub metadata: Meta,
        pub spec: ClusterQueueSpec,
        pub status: ClusterQueueStatus,
    }

    pub struct ClusterQueueSpec {
        #[serde(alias = "cohort")]
        pub cohort_name: Text,
        #[serde(alias = "parent")]
        pub parent_name: Text,
        pub resource_groups: Vec<ResourceGroup>,
        pub namespace_selector: Option<LabelSelector>,
        pub queueing_strategy: Text,
        pub stop_policy: Text,
        pub preemption: QueuePreemption,
        pub flavor_fungibility: FlavorFungibility,
        /// Only in `v1beta1`.
        pub admission_checks: Vec<Text>,
        pub admission_checks_strategy: AdmissionChecksStrategy,
        pub admission_scope: AdmissionScope,
    }

    pub struct ClusterQueueStatus {
        pub conditions: Vec<Condition>,
        pub reserving_workloads: usize,
        /// Kueue writes this only while fair sharing is on.
        pub fair_sharing: Option<Present>,
    }

    pub struct ResourceGroup {
        pub covered_resources: Vec<Text>,
        pub flavors: Vec<FlavorQuotas>,
    }

    pub struct FlavorQuotas {
        pub name: Text,
        pub resources: Vec<FlavorQuota>,
    }

    pub struct FlavorQuota {
        pub name: Text,
        pub nominal_quota: Option<Quantity>,
        pub borrowing_limit: Option<Quantity>,
        pub lending_limit: Option<Quantity>,
    }

    pub struct QueuePreemption {
        pub within_cluster_queue: PreemptionPolicy,
        pub reclaim_within_cohort: PreemptionPolicy,
        pub borrow_within_cohort: BorrowWithinCohort,
    }

    pub struct BorrowWithinCohort {
        pub policy: PreemptionPolicy,
        pub max_priority_threshold: Option<i32>,
    }

    pub struct FlavorFungibility {
        #[serde(deserialize_with = "in_newer_words")]
        pub when_can_borrow: Text,
        #[serde(deserialize_with = "in_newer_words")]
        pub when_can_preempt: Text,
        pub preference: Text,
    }

    pub struct AdmissionChecksStrategy {
        pub admission_checks: Vec<AdmissionCheckRule>,
    }

    pub struct AdmissionCheckRule {
        pub name: Text,
        pub on_flavors: Vec<Text>,
    }

    pub struct AdmissionScope {
        pub admission_mode: Text,
    }

    pub struct LocalQueue {
        pub metadata: Meta,
        pub spec: LocalQueueSpec,
    }

    pub struct LocalQueueSpec {
        pub cluster_queue: Text,
        pub stop_policy: Text,
    }

    pub struct AdmissionCheck {
        pub metadata: Meta,
        pub spec: AdmissionCheckSpec,
        pub status: AdmissionCheckStatus,
    }

    pub struct AdmissionCheckSpec {
        pub controller_name: Text,
    }

    pub struct AdmissionCheckStatus {
        pub conditions: Vec<Condition>,
    }

    pub struct WorkloadPriorityClass {
        pub metadata: Meta,
        pub value: i32,
    }

    /// Kueue's record of a Job, or of any other kind that it holds.
    pub struct KueueWorkload {
        pub metadata: Meta,
        pub spec: KueueWorkloadSpec,
        pub status: KueueWorkloadStatus,
    }

    pub struct KueueWorkloadSpec {
        pub queue_name: Text,
        pub priority: i32,
        pub active: Option<bool>,
        pub pod_sets: Vec<PodSet>,
    }

    pub struct PodSet {
        pub name: Text,
        pub count: Option<usize>,
        pub min_count: Option<usize>,
        pub template: PodTemplate,
    }

    pub struct KueueWorkloadStatus {
        pub admission: Option<QueueAdmission>,
        pub conditions: Vec<Condition>,
        pub admission_checks: Vec<AdmissionCheckState>,
        pub reclaimable_pods: Vec<ReclaimablePods>,
        pub resource_requests: Vec<PodSetRequest>,
        pub requeue_state: RequeueState,
    }

    pub struct QueueAdmission {
        pub cluster_queue: Text,
        pub pod_set_assignments: Vec<PodSetAssignment>,
    }

    pub struct PodSetAssignment {
        pub name: Text,
        pub count: Option<usize>,
        /// By resource.
        pub flavors: Labels,
        pub resource_usage: ResourceList,
    }

    pub struct AdmissionCheckState {
        pub name: Text,
        pub state: Text,
        pub message: Text,
    }

    pub struct ReclaimablePods {
        pub name: Text,
        pub count: usize,
    }

    /// Kueue's own sum for all the pods of a set.
    pub struct PodSetRequest {
        pub name: Text,
        pub resources: ResourceList,
    }

    pub struct RequeueState {
        pub requeue_at: Option<Timestamp>,
    }

    /// The part of Kueue's configuration that changes who is admitted.
    pub struct KueueSettings {
        pub manage_jobs_without_queue_name: bool,
        pub managed_jobs_namespace_selector: Option<LabelSelector>,
        pub integrations: KueueIntegrations,
        pub fair_sharing: Option<FairSharing>,
        pub resources: KueueResources,
    }

    pub struct KueueIntegrations {
        pub frameworks: Vec<Text>,
    }

    pub struct FairSharing {
        /// Only in `v1beta1`. Later, the section's presence turns it on.
        pub enable: Option<bool>,
    }

    pub struct KueueResources {
        pub quota_check_strategy: Text,
        pub exclude_resource_prefixes: Vec<Text>,
        pub transformations: Vec<ResourceTransformation>,
        pub device_class_mappings: Vec<NameOnly>,
    }

    pub struct ResourceTransformation {
        pub input: Text,
    }
}

/// Reads `v1beta1`'s `Borrow` and `Preempt` as `MayStopSearch`, which replaced both.
fn in_newer_words<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Text, D::Error> {
    let policy = Text::deserialize(deserializer)?;
    Ok(if matches!(policy.as_str(), "Borrow" | "Preempt") { "MayStopSearch".into() } else { policy })
}

impl Kind {
    pub const KUEUE: [Kind; 7] = [
        Kind::KueueWorkload,
        Kind::LocalQueue,
        Kind::ClusterQueue,
        Kind::Cohort,
        Kind::ResourceFlavor,
        Kind::AdmissionCheck,
        Kind::WorkloadPriorityClass,
    ];

    pub fn is_kueues(self) -> bool {
        Self::KUEUE.contains(&self)
    }
}

fn stops(policy: &Text) -> bool {
    !matches!(policy.as_str(), "" | "None")
}

impl PreemptionPolicy {
    pub fn is_on(&self) -> bool {
        !matches!(self, Self::Unset | Self::Never)
    }
}

impl LocalQueue {
    pub fn is_stopped(&self) -> bool {
        stops(&self.spec.stop_policy)
    }
}

impl ClusterQueue {
    pub fn is_stopped(&self) -> bool {
        stops(&self.spec.stop_policy)
    }

    pub fn is_strict(&self) -> bool {
        self.spec.queueing_strategy == "StrictFIFO"
    }

    /// The cohort above it, which is empty for none.
    pub fn parent(&self) -> &Text {
        if self.metadata.kind == Kind::Cohort { &self.spec.parent_name } else { &self.spec.cohort_name }
    }

    pub fn flavors(&self) -> impl Iterator<Item = &FlavorQuotas> {
        self.spec.resource_groups.iter().flat_map(|group| &group.flavors)
    }

    pub fn quota(&self, flavor: &str, resource: &str) -> Option<&FlavorQuota> {
        let quotas = self.flavors().find(|quotas| quotas.name == flavor)?;
        quotas.resources.iter().find(|quota| quota.name == resource)
    }

    pub fn covers(&self, resource: &str) -> bool {
        self.spec.resource_groups.iter().any(|group| group.covers(resource))
    }

    /// Each check with the flavors that it applies to. With none, it applies to all.
    pub fn checks(&self) -> impl Iterator<Item = (&Text, &[Text])> {
        let rules = &self.spec.admission_checks_strategy.admission_checks;
        let plain = self.spec.admission_checks.iter().map(|name| (name, &[][..]));
        plain.chain(rules.iter().map(|rule| (&rule.name, &rule.on_flavors[..])))
    }

    /// The condition in which Kueue says why the queue admits nothing.
    pub fn inactivity(&self) -> Option<&Condition> {
        Condition::find(&self.status.conditions, "Active").filter(|active| active.status == "False")
    }
}

impl ResourceGroup {
    pub fn covers(&self, resource: &str) -> bool {
        self.covered_resources.iter().any(|covered| covered == resource)
    }
}

impl FlavorQuota {
    pub fn nominal(&self) -> i128 {
        self.nominal_quota.as_ref().map_or(0, Quantity::milli)
    }
}

impl PodSet {
    pub fn count(&self) -> usize {
        self.count.unwrap_or(1).min(i32::MAX as usize)
    }
}

impl QueueAdmission {
    /// Each flavor once, in the order of the pod sets and their resources.
    pub fn flavors(&self) -> impl Iterator<Item = &Text> {
        let all = self.pod_set_assignments.iter().flat_map(|set| set.flavors.iter());
        itertools::Itertools::unique(all.map(|(_, flavor)| flavor))
    }

    pub fn pods(&self) -> usize {
        self.pod_set_assignments.iter().map(|set| set.count.unwrap_or(1)).sum()
    }
}

impl KueueWorkload {
    /// The Job or other object that it stands for. The pods of a group all own it, and the first stands for them.
    pub fn owner(&self) -> Ref {
        let meta = &self.metadata;
        let owner = meta.controller().or(meta.owner_references.first());
        owner.map_or_else(|| meta.reference(), |owner| owner.reference(&meta.namespace))
    }

    pub fn has(&self, condition: &str) -> bool {
        Condition::holds(&self.status.conditions, condition)
    }

    /// The quota that it holds now.
    pub fn reservation(&self) -> Option<&QueueAdmission> {
        self.status.admission.as_ref().filter(|_| !self.has("Finished"))
    }

    /// Whether its pods may not start yet.
    pub fn is_held(&self) -> bool {
        !self.has("Finished") && !self.has("Admitted") && !self.metadata.is_terminating()
    }

    pub fn is_active(&self) -> bool {
        self.spec.active != Some(false)
    }

    /// How many pods of a set still need quota.
    pub fn pods_left(&self, set: &PodSet) -> usize {
        let reclaimable = self.status.reclaimable_pods.iter().find(|pods| pods.name == set.name);
        set.count().saturating_sub(reclaimable.map_or(0, |pods| pods.count))
    }

    pub fn pods(&self) -> usize {
        self.spec.pod_sets.iter().map(|set| self.pods_left(set)).sum()
    }

    /// Since when it counts as waiting. Some evictions send it to the back of the line.
    pub fn queued_since(&self) -> Option<Timestamp> {
        let evicted = Condition::find(&self.status.conditions, "Evicted").filter(|evicted| {
            evicted.status == "True"
                && matches!(evicted.reason.as_str(), "PodsReadyTimeout" | "AdmissionCheck")
        });
        evicted.and_then(|evicted| evicted.last_transition_time).or(self.metadata.creation_timestamp)
    }

    /// Kueue's message on why it holds the Workload.
    pub fn objection(&self) -> Option<&Text> {
        let reserved = Condition::find(&self.status.conditions, "QuotaReserved");
        let checks = self.status.admission_checks.iter().filter(|check| check.state != "Ready");
        let refusal =
            reserved.filter(|reserved| reserved.status == "False").map(|reserved| &reserved.message);
        let eviction = Condition::find(&self.status.conditions, "Evicted").filter(|_| !self.is_active());
        eviction
            .map(|evicted| &evicted.message)
            .into_iter()
            .chain(refusal)
            .chain(checks.map(|check| &check.message))
            .find(|message| !message.is_empty())
    }
}

impl Workload {
    /// The labels that Kueue reads. Those of a CronJob's Jobs come from its `jobTemplate`.
    pub fn queue_labels(&self) -> &Labels {
        self.spec.job_template.as_ref().map_or(&self.metadata.labels, |job| &job.metadata.labels)
    }

    pub fn queue_labels_mut(&mut self) -> &mut Labels {
        self.spec.job_template.as_mut().map_or(&mut self.metadata.labels, |job| &mut job.metadata.labels)
    }

    pub fn queue_annotations(&self) -> &Labels {
        self.spec.job_template.as_ref().map_or(&self.metadata.annotations, |job| &job.metadata.annotations)
    }

    /// The LocalQueue that it names.
    pub fn queue(&self) -> Option<&Text> {
        self.queue_labels().get(QUEUE_NAME).filter(|name| !name.is_empty())
    }
}

impl Pod {
    /// The scheduling gate by which Kueue holds it.
    pub fn kueue_gate(&self) -> Option<&Text> {
        let mut names = self.spec.scheduling_gates.iter().map(|gate| &gate.name);
        names.find(|name| name.starts_with("kueue.x-k8s.io/"))
    }

    /// Whether Kueue admits it by itself, and not as part of a Job.
    pub fn is_admitted_alone(&self) -> bool {
        self.metadata.labels.has("kueue.x-k8s.io/managed")
    }
}
