//! What each kind of owner does with its pods. Other layers ask this table, and never test a workload's kind.

use super::{
    ARGO_WORKFLOWS, CLOUD_NATIVE_PG, CONTROLLER_REVISION_HASH, ECK, KUBEVIRT, Kind, KnownOperator, LONGHORN,
    OwnerReference, POD_TEMPLATE_HASH, Pod, ROLLOUTS_POD_TEMPLATE_HASH, ROOK, Ref, RestartPolicy, STRIMZI,
    Workload, ZALANDO,
};

/// What takes the place of a pod that has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ComesBack {
    /// A pod with another name is created at once, also while a lost node keeps the old one.
    NewName,
    /// A pod with the same name and claims is created once the old one is gone.
    SameName,
    /// The pod belongs to its node, and returns only there.
    WithItsNode,
    /// Nothing does, and the run fails.
    Never,
}

/// What says how many pods an owner has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PodCount {
    Replicas,
    Parallelism,
    OnePerNode,
    /// Only its operator knows.
    Unknown,
}

/// What becomes of an owner's pods when its template changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Updates {
    /// They stay as they are.
    Never,
    /// It creates a ReplicaSet for the new template, and moves its replicas there.
    ThroughReplicaSets,
    /// It replaces them itself. A pod that is deleted comes back from the new template.
    PodByPod,
    /// The template is immutable, so the owner is deleted and created anew.
    ByRecreation,
}

/// The pods that a row is about.
#[derive(Debug)]
enum Pods {
    /// Those of a workload that the model holds.
    Of(Kind),
    /// By the API group and the kind of their controller.
    OwnedBy(&'static str, &'static str),
    Labelled(&'static str, &'static str),
    WithLabel(&'static str),
    None,
}

#[derive(Debug)]
pub struct OwnerBehaviour {
    pods: Pods,
    pub comes_back: ComesBack,
    pub count: PodCount,
    pub updates: Updates,
    /// The kind that it creates, where that one creates the pods.
    pub child: Option<Kind>,
    /// Its pods have ordinals, and claims that are named after them.
    pub numbers_pods: bool,
    /// Its pods do one piece of work and end, so nobody is served by them.
    pub runs_once: bool,
    /// The path of the fields that hold its pod template and its count.
    pub spec_path: &'static str,
    /// The label that tells the pods of one revision from those of another.
    pub revision_label: &'static str,
    pub operator: Option<&'static KnownOperator>,
}

const fn row(pods: Pods, comes_back: ComesBack) -> OwnerBehaviour {
    OwnerBehaviour {
        pods,
        comes_back,
        count: PodCount::Unknown,
        updates: Updates::Never,
        child: None,
        numbers_pods: false,
        runs_once: false,
        spec_path: "spec",
        revision_label: CONTROLLER_REVISION_HASH,
        operator: None,
    }
}

impl OwnerBehaviour {
    const fn run_by(self, operator: &'static KnownOperator) -> Self {
        Self { operator: Some(operator), ..self }
    }

    const fn once(self) -> Self {
        Self { runs_once: true, ..self }
    }

    const fn counted(self, count: PodCount) -> Self {
        Self { count, ..self }
    }

    const fn updated(self, updates: Updates) -> Self {
        Self { updates, ..self }
    }

    const fn numbered(self) -> Self {
        Self { numbers_pods: true, ..self }
    }

    const fn through_replica_sets(self, revision_label: &'static str) -> Self {
        Self { child: Some(Kind::ReplicaSet), updates: Updates::ThroughReplicaSets, revision_label, ..self }
    }

    const fn through_jobs(self, spec_path: &'static str) -> Self {
        Self { child: Some(Kind::Job), spec_path, ..self }
    }
}

/// The first row that matches a pod counts, so an operator that uses a built-in kind comes before that kind.
static OWNERS: &[OwnerBehaviour] = {
    use ComesBack::{Never, NewName, SameName, WithItsNode};
    use PodCount::{OnePerNode, Parallelism, Replicas};
    use Pods::{Labelled, Of, OwnedBy, WithLabel};
    use Updates::{ByRecreation, PodByPod};
    &[
        row(Labelled("application", "spilo"), SameName).run_by(&ZALANDO),
        row(Labelled("app", "rook-ceph-osd"), NewName).run_by(&ROOK),
        row(WithLabel("elasticsearch.k8s.elastic.co/statefulset-name"), SameName).run_by(&ECK),
        row(Of(Kind::ReplicaSet), NewName).counted(Replicas),
        row(Of(Kind::Deployment), NewName).counted(Replicas).through_replica_sets(POD_TEMPLATE_HASH),
        row(Of(Kind::DaemonSet), WithItsNode).counted(OnePerNode).updated(PodByPod),
        row(Of(Kind::StatefulSet), SameName).counted(Replicas).updated(PodByPod).numbered(),
        row(Of(Kind::Job), NewName).counted(Parallelism).updated(ByRecreation).once(),
        row(Of(Kind::CronJob), NewName).counted(Parallelism).through_jobs("spec.jobTemplate.spec").once(),
        row(Of(Kind::ReplicationController), NewName).counted(Replicas),
        row(Of(Kind::Rollout), NewName).counted(Replicas).through_replica_sets(ROLLOUTS_POD_TEMPLATE_HASH),
        row(OwnedBy("postgresql.cnpg.io", "Cluster"), SameName).run_by(&CLOUD_NATIVE_PG),
        row(OwnedBy("core.strimzi.io", "StrimziPodSet"), SameName).run_by(&STRIMZI),
        row(OwnedBy("longhorn.io", "InstanceManager"), WithItsNode).run_by(&LONGHORN),
        row(OwnedBy("kubevirt.io", "VirtualMachineInstance"), SameName).run_by(&KUBEVIRT),
        row(OwnedBy("apps.kruise.io", "CloneSet"), NewName),
        row(OwnedBy("apps.kruise.io", "StatefulSet"), SameName).numbered(),
        row(OwnedBy("apps.kruise.io", "DaemonSet"), WithItsNode).counted(OnePerNode),
        row(OwnedBy("ray.io", "RayCluster"), NewName),
        row(OwnedBy("actions.github.com", "EphemeralRunner"), NewName).once(),
        row(OwnedBy("argoproj.io", "Workflow"), Never).once().run_by(&ARGO_WORKFLOWS),
        row(OwnedBy("tekton.dev", "TaskRun"), Never).once(),
        row(Labelled("spark-role", "driver"), Never).once(),
        row(Labelled("spark-role", "executor"), NewName).once(),
    ]
};

/// By API group, the kinds whose operator creates pods though the object need hold no pod template.
const POD_MAKERS: [(&str, &[&str]); 14] = [
    ("acid.zalan.do", &["postgresql"]),
    ("actions.github.com", &["AutoscalingRunnerSet"]),
    ("argoproj.io", &["Experiment", "Workflow", "CronWorkflow"]),
    ("ceph.rook.io", &["CephCluster", "CephFilesystem", "CephObjectStore"]),
    ("elasticsearch.k8s.elastic.co", &["Elasticsearch"]),
    ("kafka.strimzi.io", &["Kafka", "KafkaNodePool", "KafkaConnect", "KafkaMirrorMaker2", "KafkaBridge"]),
    ("kibana.k8s.elastic.co", &["Kibana"]),
    ("kubevirt.io", &["VirtualMachine", "VirtualMachineInstance"]),
    ("monitoring.coreos.com", &["Prometheus", "PrometheusAgent", "Alertmanager", "ThanosRuler"]),
    ("postgresql.cnpg.io", &["Cluster", "Pooler"]),
    ("rabbitmq.com", &["RabbitmqCluster"]),
    ("ray.io", &["RayCluster", "RayJob", "RayService"]),
    ("sparkoperator.k8s.io", &["SparkApplication", "ScheduledSparkApplication"]),
    ("tekton.dev", &["TaskRun", "PipelineRun"]),
];

pub fn operator_makes_pods(group: &str, kind: &str) -> bool {
    POD_MAKERS.iter().any(|(known_group, kinds)| *known_group == group && kinds.contains(&kind))
}

pub fn known_operators() -> impl Iterator<Item = &'static KnownOperator> {
    OWNERS.iter().filter_map(|row| row.operator)
}

/// What is said of an object that owns no pods, or whose operator has no row.
pub static WITHOUT_ROW: OwnerBehaviour = row(Pods::None, ComesBack::NewName);

impl OwnerBehaviour {
    /// None for a pod without a controller, or with one that has no row.
    pub fn of(pod: &Pod) -> Option<&'static Self> {
        let (owner, labels) = (pod.metadata.controller()?, &pod.metadata.labels);
        OWNERS.iter().find(|row| match row.pods {
            Pods::Labelled(key, value) => labels.get(key).is_some_and(|actual| actual == value),
            Pods::WithLabel(key) => labels.has(key),
            _ => row.is_of_type(&owner.api_version, &owner.kind),
        })
    }

    fn of_type(api_version: &str, kind: &str) -> &'static Self {
        OWNERS.iter().find(|row| row.is_of_type(api_version, kind)).unwrap_or(&WITHOUT_ROW)
    }

    fn is_of_type(&self, api_version: &str, kind: &str) -> bool {
        match self.pods {
            Pods::Of(row_kind) => row_kind.name() == kind && Kind::of(api_version, kind).is_some(),
            Pods::OwnedBy(group, row_kind) => row_kind == kind && Ref::group_of(api_version) == group,
            _ => false,
        }
    }

    pub fn has_replicas(&self) -> bool {
        self.count == PodCount::Replicas
    }

    pub fn runs_on_each_node(&self) -> bool {
        self.count == PodCount::OnePerNode
    }

    /// Whether it runs pods itself until enough have succeeded or too many have failed, as a Job does.
    pub fn runs_to_completion(&self) -> bool {
        self.count == PodCount::Parallelism && self.child.is_none()
    }

    pub fn runs_on_schedule(&self) -> bool {
        self.child == Some(Kind::Job)
    }

    pub fn rolls_replica_sets(&self) -> bool {
        self.updates == Updates::ThroughReplicaSets
    }

    pub fn updates_pod_by_pod(&self) -> bool {
        self.updates == Updates::PodByPod
    }

    /// Whether it creates pods itself and has no revisions, which leaves a change to the owner above it.
    pub fn leaves_updates_to_owner(&self) -> bool {
        self.count != PodCount::Unknown
            && self.child.is_none()
            && !self.runs_on_each_node()
            && !self.numbers_pods
    }

    /// Whether it only keeps a number of interchangeable pods, as a ReplicaSet does.
    pub fn only_keeps_replicas(&self) -> bool {
        self.has_replicas() && self.leaves_updates_to_owner()
    }
}

impl Kind {
    pub fn behaviour(self) -> &'static OwnerBehaviour {
        OWNERS.iter().find(|row| matches!(row.pods, Pods::Of(kind) if kind == self)).unwrap_or(&WITHOUT_ROW)
    }

    pub fn is_workload(self) -> bool {
        Self::WORKLOADS.contains(&self)
    }

    /// Whether an object of this kind is a pod, or has a template for pods.
    pub fn makes_pods(self) -> bool {
        self == Kind::Pod || self.is_workload()
    }

    /// The workload kinds that every cluster serves. The others are read only where a ReplicaSet names one.
    pub fn built_in_workloads() -> impl Iterator<Item = Kind> {
        Self::WORKLOADS.into_iter().filter(|kind| !kind.is_custom())
    }

    /// The built-in kind that creates workloads of this kind.
    pub fn parent(self) -> Option<Kind> {
        Self::built_in_workloads().find(|kind| kind.behaviour().child == Some(self))
    }

    /// The JSON pointer to where this kind has the metadata and spec of its pods.
    pub fn template_pointer(self) -> Option<String> {
        match self {
            Kind::Pod => Some(String::new()),
            _ => self
                .is_workload()
                .then(|| format!("/{}/template", self.behaviour().spec_path.replace('.', "/"))),
        }
    }
}

impl Workload {
    pub fn behaviour(&self) -> &'static OwnerBehaviour {
        self.kind().behaviour()
    }
}

impl Ref {
    pub fn behaviour(&self) -> &'static OwnerBehaviour {
        OwnerBehaviour::of_type(&self.api_version, &self.kind)
    }

    /// Whether it is Kubernetes' own DaemonSet. kubectl and the autoscalers know no operator's.
    pub fn is_built_in_daemon(&self) -> bool {
        self.behaviour().runs_on_each_node() && !self.is_custom()
    }
}

impl OwnerReference {
    pub fn behaviour(&self) -> &'static OwnerBehaviour {
        OwnerBehaviour::of_type(&self.api_version, &self.kind)
    }
}

impl Pod {
    /// What the kind of its controller does, whichever operator is behind that.
    pub fn owner_behaviour(&self) -> &'static OwnerBehaviour {
        self.metadata.controller().map_or(&WITHOUT_ROW, OwnerReference::behaviour)
    }

    pub fn comes_back(&self) -> Option<ComesBack> {
        OwnerBehaviour::of(self).map(|row| row.comes_back)
    }

    pub fn known_operator(&self) -> Option<&'static KnownOperator> {
        OwnerBehaviour::of(self)?.operator
    }

    /// Whether it does one piece of work and ends. Without a controller, its `restartPolicy` shows that.
    pub fn runs_once(&self) -> bool {
        match self.metadata.controller() {
            Some(_) => OwnerBehaviour::of(self).is_some_and(|row| row.runs_once),
            None => self.spec.restart_policy != RestartPolicy::Always,
        }
    }

    /// Whether its controller is an operator that has no row, so that what it would do is a guess.
    pub fn has_unknown_operator(&self) -> bool {
        OwnerBehaviour::of(self).is_none()
            && self.metadata.controller_ref().is_some_and(|owner| owner.is_custom())
    }
}
