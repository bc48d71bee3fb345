//! OpenShift's scheduler settings, and its quotas that span projects.

use super::{LabelSelector, Labels, Meta, QuotaSpec, QuotaStatus, Text};

api_structs! {
    pub struct OpenShiftScheduler {
        pub metadata: Meta,
        pub spec: OpenShiftSchedulerSpec,
    }

    pub struct OpenShiftSchedulerSpec {
        pub profile: Text,
        pub default_node_selector: Text,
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
