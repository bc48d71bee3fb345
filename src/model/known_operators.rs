//! What operators do about their budgets in a drain. Each entry follows its source, which was read and not run.

use super::Kind;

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

pub(super) const CLOUD_NATIVE_PG: KnownOperator = KnownOperator {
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

pub(super) const ZALANDO: KnownOperator = KnownOperator {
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

pub(super) const STRIMZI: KnownOperator = KnownOperator {
    members: "strimzi.io/name",
    runs_as: &[("strimzi.io/kind", "cluster-operator")],
    opens: Opens::Deletes { webhook: "strimzi-drain-cleaner.strimzi.io" },
    setting: "spec.kafka.template.podDisruptionBudget",
    ..operator("Strimzi", "strimzi.io", "strimzi.io/cluster")
};

pub(super) const ROOK: KnownOperator = KnownOperator {
    runs_as: &[("app", "rook-ceph-operator")],
    opens: Opens::OneDomain { budget: "rook-ceph-osd", domain: "topology-location-host" },
    setting: "spec.disruptionManagement",
    ..operator("Rook", "rook.io", "rook_cluster")
};

pub(super) const LONGHORN: KnownOperator = KnownOperator {
    runs_as: &[("app", "longhorn-manager")],
    opens: Opens::WhenCopied,
    setting: "the Setting node-drain-policy",
    reads: &[Kind::Replica, Kind::Setting],
    ..operator("Longhorn", "longhorn.io", "longhorn.io/component")
};

pub(super) const KUBEVIRT: KnownOperator = KnownOperator {
    runs_as: &[("kubevirt.io", "virt-controller")],
    opens: Opens::Migrates { webhook: "virt-launcher-eviction-interceptor.kubevirt.io" },
    setting: "spec.evictionStrategy",
    reads: &[Kind::VirtualMachineInstance, Kind::VirtualMachine, Kind::KubeVirt],
    ..operator("KubeVirt", "kubevirt.io", "kubevirt.io/created-by")
};

pub(super) const ECK: KnownOperator = KnownOperator {
    setting: "status.health, since it allows an eviction only while Elasticsearch is green",
    ..operator("ECK", "k8s.elastic.co", "elasticsearch.k8s.elastic.co/cluster-name")
};

pub(super) const ARGO_WORKFLOWS: KnownOperator =
    operator("Argo Workflows", "workflows.argoproj.io", "workflows.argoproj.io/workflow");
