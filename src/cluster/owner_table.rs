//! What each kind of owner does with its pods. An operator's row follows its source, which was read and not run.

use crate::model::{Kind, Pod, Ref, RestartPolicy};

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

/// How an operator gets a pod off a node that is being drained, where the Eviction API alone would not.
#[derive(Debug)]
pub enum Opens {
    /// It does nothing, so a budget means what it says.
    AsWritten,
    HandsOver(Roles),
    /// It deletes the pods that this webhook has seen an eviction of, one at a time.
    Deletes {
        webhook: &'static str,
    },
    /// Once a pod of this budget is down, all that have the same value of the label `domain` may go.
    OneDomain {
        budget: &'static str,
        domain: &'static str,
    },
    /// It deletes the budget once the node's volumes are detached, and have a replica elsewhere.
    WhenCopied,
    /// This webhook denies the eviction, and starts a second pod on another node.
    Migrates {
        webhook: &'static str,
    },
}

/// The label by which an operator marks the primary of a database.
#[derive(Debug)]
pub struct Roles {
    pub label: &'static str,
    pub primary: &'static str,
    pub standby: &'static str,
    /// It acts once for each cordon, and deletes a lone primary, or a standby on a cordoned node.
    /// Otherwise it deletes nothing, and waits until every other member is ready on another node.
    pub is_forceful: bool,
}

#[derive(Debug)]
pub struct KnownOperator {
    pub name: &'static str,
    /// How the API groups of its kinds end.
    pub group: &'static str,
    /// A label that its budgets have or select.
    pub label: &'static str,
    /// The `apiVersion` and `kind` of the object that this label names.
    pub named: Option<(&'static str, &'static str)>,
    /// The label whose value the members of one database or broker cluster share.
    pub members: &'static str,
    /// The operator's own pod has one of these labels.
    pub runs_as: &'static [(&'static str, &'static str)],
    pub opens: Opens,
    /// The field of its custom resource that lets a held pod go.
    pub setting: &'static str,
    /// The custom resources that decide what it does in a drain.
    pub reads: &'static [Kind],
}

/// The pods that a row is about.
#[derive(Debug)]
enum Pods {
    /// By the API group and the kind of their controller.
    OwnedBy(&'static str, &'static str),
    Labelled(&'static str, &'static str),
    WithLabel(&'static str),
}

#[derive(Debug)]
pub struct OwnerBehaviour {
    pods: Pods,
    pub comes_back: ComesBack,
    /// Its pods do one piece of work and end, so nobody is served by them.
    pub runs_once: bool,
    pub operator: Option<&'static KnownOperator>,
}

const APP_NAME: &str = "app.kubernetes.io/name";

const fn operator(name: &'static str, group: &'static str, label: &'static str) -> KnownOperator {
    KnownOperator {
        name,
        group,
        label,
        named: None,
        members: label,
        runs_as: &[],
        opens: Opens::AsWritten,
        setting: "spec.podDisruptionBudget",
        reads: &[],
    }
}

const CLOUD_NATIVE_PG: KnownOperator = KnownOperator {
    named: Some(("postgresql.cnpg.io/v1", "Cluster")),
    runs_as: &[(APP_NAME, "cloudnative-pg")],
    opens: Opens::HandsOver(Roles {
        label: "cnpg.io/instanceRole",
        primary: "primary",
        standby: "replica",
        is_forceful: false,
    }),
    setting: "spec.instances",
    ..operator("CloudNativePG", "cnpg.io", "cnpg.io/cluster")
};

const ZALANDO: KnownOperator = KnownOperator {
    members: "cluster-name",
    runs_as: &[("name", "postgres-operator"), (APP_NAME, "postgres-operator")],
    opens: Opens::HandsOver(Roles {
        label: "spilo-role",
        primary: "master",
        standby: "replica",
        is_forceful: true,
    }),
    setting: "spec.numberOfInstances",
    ..operator("Zalando's Postgres operator", "acid.zalan.do", "spilo-role")
};

const STRIMZI: KnownOperator = KnownOperator {
    members: "strimzi.io/name",
    runs_as: &[("strimzi.io/kind", "cluster-operator")],
    opens: Opens::Deletes { webhook: "strimzi-drain-cleaner.strimzi.io" },
    setting: "spec.kafka.template.podDisruptionBudget",
    ..operator("Strimzi", "strimzi.io", "strimzi.io/cluster")
};

const ROOK: KnownOperator = KnownOperator {
    runs_as: &[("app", "rook-ceph-operator")],
    opens: Opens::OneDomain { budget: "rook-ceph-osd", domain: "topology-location-host" },
    setting: "spec.disruptionManagement",
    ..operator("Rook", "rook.io", "rook_cluster")
};

const LONGHORN: KnownOperator = KnownOperator {
    runs_as: &[("app", "longhorn-manager")],
    opens: Opens::WhenCopied,
    setting: "the Setting node-drain-policy",
    reads: &[Kind::Replica, Kind::Setting],
    ..operator("Longhorn", "longhorn.io", "longhorn.io/component")
};

const KUBEVIRT: KnownOperator = KnownOperator {
    runs_as: &[("kubevirt.io", "virt-controller")],
    opens: Opens::Migrates { webhook: "virt-launcher-eviction-interceptor.kubevirt.io" },
    setting: "spec.evictionStrategy",
    reads: &[Kind::VirtualMachineInstance, Kind::VirtualMachine, Kind::KubeVirt],
    ..operator("KubeVirt", "kubevirt.io", "kubevirt.io/created-by")
};

const ECK: KnownOperator = KnownOperator {
    setting: "status.health, since it allows an eviction only while Elasticsearch is green",
    ..operator("ECK", "k8s.elastic.co", "elasticsearch.k8s.elastic.co/cluster-name")
};

const ARGO_WORKFLOWS: KnownOperator =
    operator("Argo Workflows", "workflows.argoproj.io", "workflows.argoproj.io/workflow");

const fn row(pods: Pods, comes_back: ComesBack) -> OwnerBehaviour {
    OwnerBehaviour { pods, comes_back, runs_once: false, operator: None }
}

impl OwnerBehaviour {
    const fn run_by(self, operator: &'static KnownOperator) -> Self {
        Self { operator: Some(operator), ..self }
    }

    const fn once(self) -> Self {
        Self { runs_once: true, ..self }
    }
}

/// The first row that matches counts, so an operator that uses a built-in kind comes before that kind.
static OWNERS: &[OwnerBehaviour] = {
    use ComesBack::{Never, NewName, SameName, WithItsNode};
    use Pods::{Labelled, OwnedBy, WithLabel};
    &[
        row(Labelled("application", "spilo"), SameName).run_by(&ZALANDO),
        row(Labelled("app", "rook-ceph-osd"), NewName).run_by(&ROOK),
        row(WithLabel("elasticsearch.k8s.elastic.co/statefulset-name"), SameName).run_by(&ECK),
        row(OwnedBy("apps", "ReplicaSet"), NewName),
        row(OwnedBy("apps", "DaemonSet"), WithItsNode),
        row(OwnedBy("apps", "StatefulSet"), SameName),
        row(OwnedBy("batch", "Job"), NewName).once(),
        row(OwnedBy("", "ReplicationController"), NewName),
        row(OwnedBy("postgresql.cnpg.io", "Cluster"), SameName).run_by(&CLOUD_NATIVE_PG),
        row(OwnedBy("core.strimzi.io", "StrimziPodSet"), SameName).run_by(&STRIMZI),
        row(OwnedBy("longhorn.io", "InstanceManager"), WithItsNode).run_by(&LONGHORN),
        row(OwnedBy("kubevirt.io", "VirtualMachineInstance"), SameName).run_by(&KUBEVIRT),
        row(OwnedBy("apps.kruise.io", "CloneSet"), NewName),
        row(OwnedBy("apps.kruise.io", "StatefulSet"), SameName),
        row(OwnedBy("apps.kruise.io", "DaemonSet"), WithItsNode),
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
    ("argoproj.io", &["Rollout", "Workflow", "CronWorkflow"]),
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

pub fn makes_pods(group: &str, kind: &str) -> bool {
    POD_MAKERS.iter().any(|(own, kinds)| *own == group && kinds.contains(&kind))
}

pub fn known_operators() -> impl Iterator<Item = &'static KnownOperator> {
    OWNERS.iter().filter_map(|row| row.operator)
}

impl OwnerBehaviour {
    /// None for a pod without a controller, or with one that has no row.
    pub fn of(pod: &Pod) -> Option<&'static Self> {
        let (owner, labels) = (pod.metadata.controller()?, &pod.metadata.labels);
        let group = Ref::group_of(&owner.api_version);
        OWNERS.iter().find(|row| match row.pods {
            Pods::OwnedBy(own_group, kind) => owner.kind == kind && group == own_group,
            Pods::Labelled(key, value) => labels.get(key).is_some_and(|own| own == value),
            Pods::WithLabel(key) => labels.has(key),
        })
    }
}

impl Pod {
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
