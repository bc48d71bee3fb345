//! The controllers that own pods. One struct serves all their kinds, each of which sets its own fields.

use std::sync::Arc;

use super::{
    Claim, Condition, IntOrPercent, Kind, LabelSelector, Labels, Meta, Object, Operator, Pod, PodSpec, Ref,
    RolloutStrategy, Rounding, Text, annotation, argo_rollout, meta,
};

pub const POD_TEMPLATE_HASH: &str = "pod-template-hash";
pub const CONTROLLER_REVISION_HASH: &str = "controller-revision-hash";

api_structs! {
    pub struct Workload {
        pub metadata: Meta,
        pub spec: WorkloadSpec,
        pub status: WorkloadStatus,
    }

    pub struct WorkloadSpec {
        pub replicas: Option<i32>,
        pub selector: Option<LabelSelector>,
        pub template: PodTemplate,
        pub paused: bool,
        pub strategy: Option<Box<Strategy>>,
        pub update_strategy: Option<Box<Strategy>>,
        pub progress_deadline_seconds: Option<i32>,
        pub service_name: Text,
        pub pod_management_policy: Text,
        pub ordinals: Ordinals,
        pub volume_claim_templates: Vec<Claim>,
        pub parallelism: Option<i32>,
        pub completions: Option<i32>,
        pub completion_mode: Text,
        pub backoff_limit: Option<i32>,
        pub backoff_limit_per_index: Option<i32>,
        pub pod_failure_policy: Option<PodFailurePolicy>,
        pub pod_replacement_policy: Text,
        pub suspend: bool,
        pub job_template: Option<Box<JobTemplate>>,
        pub workload_ref: Option<Box<Ref>>,
    }

    pub struct PodTemplate {
        pub metadata: TemplateMeta,
        #[serde(deserialize_with = "super::autoscaler_flags::without_flags")]
        pub spec: Arc<PodSpec>,
    }

    pub struct TemplateMeta {
        pub labels: Labels,
        #[serde(deserialize_with = "meta::kept_annotations")]
        pub annotations: Labels,
    }

    pub struct JobTemplate {
        pub metadata: TemplateMeta,
        pub spec: WorkloadSpec,
    }

    pub struct Strategy {
        pub r#type: Text,
        pub rolling_update: RollingUpdate,
        pub canary: Option<RolloutStrategy>,
        pub blue_green: Option<RolloutStrategy>,
    }

    pub struct RollingUpdate {
        pub max_surge: Option<IntOrPercent>,
        pub max_unavailable: Option<IntOrPercent>,
        pub partition: i32,
    }

    pub struct Ordinals {
        pub start: i32,
    }

    pub struct PodFailurePolicy {
        pub rules: Vec<PodFailureRule>,
    }

    pub struct PodFailureRule {
        pub action: Text,
        pub on_pod_conditions: Vec<Condition>,
        pub on_exit_codes: Option<ExitCodes>,
    }

    pub struct ExitCodes {
        pub operator: Operator,
        pub values: Vec<i32>,
    }

    pub struct WorkloadStatus {
        #[serde(deserialize_with = "argo_rollout::generation")]
        pub observed_generation: i64,
        pub replicas: i32,
        pub updated_replicas: i32,
        pub ready_replicas: i32,
        pub available_replicas: i32,
        pub updated_number_scheduled: i32,
        pub number_available: i32,
        pub current_revision: Text,
        pub desired_number_scheduled: i32,
        pub current_number_scheduled: i32,
        pub update_revision: Text,
        pub succeeded: i32,
        pub failed: i32,
        pub conditions: Box<[Condition]>,
        pub abort: bool,
        #[serde(rename = "stableRS")]
        pub stable_rs: Text,
    }

    pub struct HorizontalPodAutoscaler {
        pub metadata: Meta,
        pub spec: AutoscalerSpec,
    }

    pub struct AutoscalerSpec {
        pub scale_target_ref: Ref,
        pub min_replicas: Option<i32>,
        pub max_replicas: i32,
    }
}

impl HorizontalPodAutoscaler {
    /// The workload that it scales, under the API version that the model has for its kind.
    pub fn target(&self) -> Ref {
        let (target, namespace) = (&self.spec.scale_target_ref, &self.metadata.namespace);
        let kind =
            if target.api_version.is_empty() { Kind::named(&target.kind) } else { target.known_kind() };
        kind.map_or_else(
            || Ref { namespace: namespace.clone(), ..target.clone() },
            |kind| kind.reference(namespace, &target.name),
        )
    }
}

impl TemplateMeta {
    pub fn of(pod: &Meta) -> Self {
        Self { labels: pod.labels.clone(), annotations: pod.annotations.clone() }
    }
}

impl Workload {
    pub fn kind(&self) -> Kind {
        self.metadata.kind
    }

    /// A workload of kind `Pod` stands for the pod that is its template.
    pub fn to_object(&self) -> Option<Object> {
        let workload = Arc::new(self.clone());
        Some(match self.kind() {
            Kind::Deployment => Object::Deployment(workload),
            Kind::ReplicaSet => Object::ReplicaSet(workload),
            Kind::StatefulSet => Object::StatefulSet(workload),
            Kind::DaemonSet => Object::DaemonSet(workload),
            Kind::Job => Object::Job(workload),
            Kind::CronJob => Object::CronJob(workload),
            Kind::ReplicationController => Object::ReplicationController(workload),
            Kind::Rollout => Object::Rollout(workload),
            Kind::Pod => Object::Pod(
                Pod {
                    metadata: self.metadata.clone(),
                    spec: self.spec.template.spec.clone(),
                    ..Pod::default()
                }
                .into(),
            ),
            _ => return None,
        })
    }

    /// The spec of a CronJob's Jobs, and otherwise its own.
    pub fn job_spec(&self) -> &WorkloadSpec {
        self.spec.job_template.as_ref().map_or(&self.spec, |job| &job.spec)
    }

    pub fn template(&self) -> &PodTemplate {
        &self.job_spec().template
    }

    pub fn template_mut(&mut self) -> &mut PodTemplate {
        self.spec.job_template.as_mut().map_or(&mut self.spec.template, |job| &mut job.spec.template)
    }

    pub fn replicas(&self) -> usize {
        self.spec.replicas.unwrap_or(1).max(0) as usize
    }

    /// `maxSurge` and `maxUnavailable` as pod counts, for a rolling update of this many pods.
    pub fn rolling_bounds(&self, total: usize) -> Option<(usize, usize)> {
        if self.switches_traffic() {
            return Some((total, 0));
        }
        let strategy = self.spec.strategy.as_deref().or(self.spec.update_strategy.as_deref());
        let written = match self.canary() {
            Some(canary) => Some((&canary.max_surge, &canary.max_unavailable)),
            None => strategy.map(|strategy| {
                (&strategy.rolling_update.max_surge, &strategy.rolling_update.max_unavailable)
            }),
        };
        let (surge, unavailable) = written.unwrap_or((&None, &None));
        let behaviour = self.behaviour();
        let defaults = match behaviour.rolls_replica_sets() {
            true => ["25%", "25%"].map(|share| IntOrPercent::Percent(share.into())),
            false => [0, 1].map(IntOrPercent::Int),
        };
        let rounding = if behaviour.runs_on_each_node() { Rounding::Up } else { Rounding::Down };
        let surge = surge.as_ref().unwrap_or(&defaults[0]).of(total, Rounding::Up);
        let unavailable = unavailable.as_ref().unwrap_or(&defaults[1]).of(total, rounding);
        strategy
            .is_none_or(|strategy| matches!(strategy.r#type.as_str(), "" | "RollingUpdate"))
            .then_some((surge, if surge == 0 { unavailable.max(1) } else { unavailable }))
    }

    /// Its `maxSurge` and `maxUnavailable`, where it has both.
    pub fn rolling_bounds_mut(&mut self) -> Option<[&mut Option<IntOrPercent>; 2]> {
        let strategy = match self.kind() {
            Kind::Deployment => &mut self.spec.strategy,
            Kind::DaemonSet => &mut self.spec.update_strategy,
            Kind::Rollout if !self.switches_traffic() => {
                let canary = self.spec.strategy.as_mut()?.canary.as_mut()?;
                return Some([&mut canary.max_surge, &mut canary.max_unavailable]);
            }
            _ => return None,
        };
        let bounds = &mut strategy.get_or_insert_default().rolling_update;
        Some([&mut bounds.max_surge, &mut bounds.max_unavailable])
    }

    /// Whether it is a Deployment, which alone has the Recreate strategy and whose restart starts new pods first.
    pub fn has_deployment_strategy(&self) -> bool {
        self.kind() == Kind::Deployment
    }

    /// Whether a StatefulSet creates a pod only once those before it are ready.
    pub fn is_ordered(&self) -> bool {
        self.behaviour().numbers_pods && self.spec.pod_management_policy != "Parallel"
    }

    pub fn ordinals(&self) -> std::ops::Range<usize> {
        let start = self.spec.ordinals.start.max(0) as usize;
        start..start + self.replicas()
    }

    pub fn pod_name(&self, ordinal: usize) -> Text {
        smol_str::format_smolstr!("{}-{ordinal}", self.metadata.name)
    }

    /// Whether a Job has completed or failed.
    pub fn has_ended(&self) -> bool {
        ["Complete", "Failed"].iter().any(|end| Condition::holds(&self.status.conditions, end))
    }

    /// How many pods a Job runs at once from here on.
    pub fn job_pods(&self) -> usize {
        if self.spec.suspend { 0 } else { self.pods_once_resumed() }
    }

    /// How many pods a Job would start if it were not suspended.
    pub fn pods_once_resumed(&self) -> usize {
        let is_ending = ["FailureTarget", "SuccessCriteriaMet"]
            .iter()
            .any(|end| Condition::holds(&self.status.conditions, end));
        if is_ending || self.has_ended() {
            return 0;
        }
        let left = match self.spec.completions {
            Some(completions) => completions.saturating_sub(self.status.succeeded),
            None if self.status.succeeded > 0 => 0,
            None => i32::MAX,
        };
        left.min(self.spec.parallelism.unwrap_or(1)).max(0) as usize
    }

    /// A Deployment's record of a ReplicaSet that it could not create.
    pub fn replica_set_failure(&self) -> Option<&Condition> {
        Condition::find(&self.status.conditions, "Progressing")
            .filter(|progress| progress.reason == "ReplicaSetCreateError")
    }

    /// The condition which says that a Deployment's rollout has passed its deadline, or that a Job has failed.
    pub fn failure(&self) -> Option<&Condition> {
        let is_current = self.status.observed_generation >= self.metadata.generation;
        self.status.conditions.iter().find(|condition| match condition.r#type.as_str() {
            "Progressing" => condition.reason == "ProgressDeadlineExceeded" && is_current,
            other => other == "Failed" && condition.status == "True",
        })
    }

    /// The revision that a Deployment or a Rollout gave this ReplicaSet.
    pub fn revision(&self) -> u64 {
        let keys = [annotation::REVISION, annotation::ROLLOUT_REVISION];
        keys.iter().find_map(|key| self.metadata.annotations.get(key)?.parse().ok()).unwrap_or(0)
    }

    pub fn template_digest(&self) -> Option<&Text> {
        self.metadata.annotations.get(annotation::TEMPLATE_DIGEST)
    }

    /// The selector of its pods. A ReplicationController's has a shape of its own, and defaults to these labels.
    pub fn pod_selector(&self) -> Option<LabelSelector> {
        match self.kind() {
            Kind::ReplicationController => Some(LabelSelector::of(&self.spec.template.metadata.labels)),
            _ => self.spec.selector.clone(),
        }
    }
}
