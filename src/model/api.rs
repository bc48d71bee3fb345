//! How the API names each kind: k8s-openapi's types, and markers like them for custom resources.

pub use k8s_openapi::api::{
    admissionregistration, apps, autoscaling, batch, core, node, policy, resource, scheduling, storage,
};

macro_rules! custom_resources {
    ($($scope:ident $module:ident = $group:literal / $version:ident { $($kind:ident $(as $name:literal)?: $plural:literal),+ })+) => {$(
        pub mod $module {
            pub mod $version {$(
                pub enum $kind {}

                impl k8s_openapi::Resource for $kind {
                    const API_VERSION: &'static str = concat!($group, "/", stringify!($version));
                    const GROUP: &'static str = $group;
                    const KIND: &'static str = [$($name,)? stringify!($kind)][0];
                    const VERSION: &'static str = stringify!($version);
                    const URL_PATH_SEGMENT: &'static str = $plural;
                    type Scope = k8s_openapi::$scope;
                }
            )+}
        }
    )+};
}

custom_resources! {
    ClusterResourceScope karpenter = "karpenter.sh" / v1 { NodePool: "nodepools", NodeClaim: "nodeclaims" }
    ClusterResourceScope karpenter_aws = "karpenter.k8s.aws" / v1 { EC2NodeClass: "ec2nodeclasses" }
    ClusterResourceScope karpenter_azure = "karpenter.azure.com" / v1beta1 { AKSNodeClass: "aksnodeclasses" }
    ClusterResourceScope eks = "eks.amazonaws.com" / v1 { NodeClass: "nodeclasses" }
    ClusterResourceScope aks = "aks.azure.com" / v1alpha1 { SchedulerConfiguration: "schedulerconfigurations" }
    ClusterResourceScope openshift_config = "config.openshift.io" / v1 { Scheduler: "schedulers" }
    ClusterResourceScope openshift_machines = "machineconfiguration.openshift.io" / v1 { MachineConfigPool: "machineconfigpools" }
    ClusterResourceScope openshift_quota = "quota.openshift.io" / v1 { ClusterResourceQuota: "clusterresourcequotas" }
    NamespaceResourceScope openshift_project = "quota.openshift.io" / v1 {
        AppliedClusterResourceQuota: "appliedclusterresourcequotas"
    }
    NamespaceResourceScope volcano = "scheduling.volcano.sh" / v1beta1 { VolcanoPodGroup as "PodGroup": "podgroups" }
    NamespaceResourceScope kai = "scheduling.run.ai" / v2alpha2 { KaiPodGroup as "PodGroup": "podgroups" }
    ClusterResourceScope kueue = "kueue.x-k8s.io" / v1beta2 {
        ClusterQueue: "clusterqueues", Cohort: "cohorts", ResourceFlavor: "resourceflavors",
        AdmissionCheck: "admissionchecks", WorkloadPriorityClass: "workloadpriorityclasses"
    }
    NamespaceResourceScope kueue_local = "kueue.x-k8s.io" / v1beta2 {
        LocalQueue: "localqueues", KueueWorkload as "Workload": "workloads"
    }
    NamespaceResourceScope argo = "argoproj.io" / v1alpha1 { Rollout: "rollouts" }
    NamespaceResourceScope longhorn = "longhorn.io" / v1beta2 { Replica: "replicas", Setting: "settings" }
    NamespaceResourceScope kubevirt = "kubevirt.io" / v1 {
        VirtualMachineInstance: "virtualmachineinstances", VirtualMachine: "virtualmachines", KubeVirt: "kubevirts"
    }
}
