//! OpenShift's scheduler settings, its pools of nodes, and its quotas that span projects.

use super::{IntOrPercent, LabelSelector, Labels, Meta, QuotaSpec, QuotaStatus, Text};

api_structs! {
    pub struct OpenShiftScheduler {
        pub metadata: Meta,
        pub spec: OpenShiftSchedulerSpec,
    }

    pub struct OpenShiftSchedulerSpec {
        pub profile: Text,
        pub default_node_selector: Text,
    }

    pub struct MachineConfigPool {
        pub metadata: Meta,
        pub spec: MachineConfigPoolSpec,
    }

    pub struct MachineConfigPoolSpec {
        pub max_unavailable: Option<IntOrPercent>,
        pub paused: bool,
    }

    /// A ClusterResourceQuota, or the AppliedClusterResourceQuota as which a project's admin reads it.
    pub struct ClusterQuota {
        pub metadata: Meta,
        pub spec: ClusterQuotaSpec,
        pub status: ClusterQuotaStatus,
    }

    pub struct ClusterQuotaSpec {
        pub selector: ProjectSelector,
        pub quota: QuotaSpec,
    }

    pub struct ProjectSelector {
        pub labels: Option<LabelSelector>,
        pub annotations: Labels,
    }

    pub struct ClusterQuotaStatus {
        pub total: QuotaStatus,
        pub namespaces: Vec<QuotaMember>,
    }

    pub struct QuotaMember {
        pub namespace: Text,
    }
}
