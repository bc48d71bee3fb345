//! The kinds that bear on placement, and a store that holds objects of all of them.

use std::{
    any::TypeId,
    sync::{Arc, LazyLock},
};

use k8s_openapi::{NamespaceResourceScope, Resource};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    AdmissionCheck, AdmissionPolicy, AksScheduler, Budget, Claim, ClusterQueue, ClusterQuota, ConfigMap,
    CsiDriver, CsiNode, DeviceClass, DeviceTaintRule, Event, HorizontalPodAutoscaler, KubeVirt,
    KueueWorkload, LimitRange, LocalQueue, LonghornReplica, LonghornSetting, MachineConfigPool,
    MachineInstance, Meta, Named, Node, NodeClaim, NodeClass, NodePool, OpenShiftScheduler, PersistentVolume,
    Pod, PodGroup, PolicyBinding, PriorityClass, Ref, ResourceClaim, ResourceClaimTemplate, ResourceFlavor,
    ResourceQuota, ResourceSlice, RuntimeClass, Service, ServiceAccount, StorageCapacity, StorageClass,
    Table, Text, VirtualMachine, VolumeAttachment, WebhookConfiguration, Workload, WorkloadPriorityClass,
    drop_nulls,
    table::{self, Key, sought},
};

/// How the API names a kind.
struct Names {
    api_version: &'static str,
    group: &'static str,
    plural: &'static str,
    namespaced: bool,
}

fn names<R: Resource<Scope: 'static>>() -> Names {
    let namespaced = TypeId::of::<R::Scope>() == TypeId::of::<NamespaceResourceScope>();
    Names { api_version: R::API_VERSION, group: R::GROUP, plural: R::URL_PATH_SEGMENT, namespaced }
}

macro_rules! kinds {
    ($($group:ident::$version:ident::$kind:ident => $table:ident: $model:ty,)+) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Kind {
            #[default]
            $($kind,)+
        }

        #[derive(Clone, Debug)]
        pub enum Object {
            $($kind(Arc<$model>),)+
        }

        #[derive(Clone, Debug)]
        pub struct Objects {
            $(pub $table: Table<$model>,)+
        }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$kind),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Kind::$kind => <super::api::$group::$version::$kind as Resource>::KIND,)+
                }
            }

            /// Its name, with a prefix where kinds of several API groups share that.
            pub fn unique_name(self) -> &'static str {
                match self {
                    $(Kind::$kind => stringify!($kind),)+
                }
            }

            pub fn named(name: &str) -> Option<Kind> {
                match name {
                    $(stringify!($kind) => Some(Kind::$kind),)+
                    _ => None,
                }
            }

            #[inline]
            fn names(self) -> &'static Names {
                static ALL: LazyLock<Vec<Names>> =
                    LazyLock::new(|| vec![$(names::<super::api::$group::$version::$kind>()),+]);
                &ALL[self as usize]
            }

            /// Decodes the object at the start of `json`, and says how many bytes it took.
            pub fn decode(self, json: &[u8]) -> serde_json::Result<(Object, usize)> {
                match self {
                    $(Kind::$kind => {
                        let (mut object, length) = first_value::<$model>(json)?;
                        object.metadata.kind = self;
                        Ok((Object::$kind(Arc::new(object)), length))
                    })+
                }
            }
        }

        impl Object {
            pub fn metadata(&self) -> &Meta {
                match self {
                    $(Object::$kind(object) => &object.metadata,)+
                }
            }

            pub fn metadata_mut(&mut self) -> &mut Meta {
                match self {
                    $(Object::$kind(object) => &mut Arc::make_mut(object).metadata,)+
                }
            }

            fn fields(&self) -> Value {
                match self {
                    $(Object::$kind(object) => serde_json::json!(object),)+
                }
            }
        }

        impl Default for Objects {
            fn default() -> Self {
                Self {
                    $($table: Table::new(|object| if let Object::$kind(model) = object { Some(model) } else { None }),)+
                }
            }
        }

        impl Objects {
            fn rows(&self, kind: Kind) -> &table::Rows {
                match kind {
                    $(Kind::$kind => &self.$table.rows,)+
                }
            }

            fn rows_for(&mut self, object: &Object) -> &mut table::Rows {
                match object {
                    $(Object::$kind(_) => &mut self.$table.rows,)+
                }
            }
        }
    };
}

// Live lists start in this order, so the largest come first.
kinds! {
    core::v1::Pod => pods: Pod,
    apps::v1::ReplicaSet => replica_sets: Workload,
    apps::v1::Deployment => deployments: Workload,
    core::v1::Node => nodes: Node,
    core::v1::Event => events: Event,
    apps::v1::StatefulSet => stateful_sets: Workload,
    apps::v1::DaemonSet => daemon_sets: Workload,
    batch::v1::Job => jobs: Workload,
    batch::v1::CronJob => cron_jobs: Workload,
    core::v1::ReplicationController => replication_controllers: Workload,
    core::v1::Namespace => namespaces: Named,
    core::v1::Service => services: Service,
    core::v1::ServiceAccount => service_accounts: ServiceAccount,
    core::v1::ConfigMap => config_maps: ConfigMap,
    core::v1::ResourceQuota => quotas: ResourceQuota,
    core::v1::LimitRange => limit_ranges: LimitRange,
    core::v1::PersistentVolumeClaim => claims: Claim,
    core::v1::PersistentVolume => volumes: PersistentVolume,
    storage::v1::StorageClass => storage_classes: StorageClass,
    storage::v1::CSINode => csi_nodes: CsiNode,
    storage::v1::CSIDriver => csi_drivers: CsiDriver,
    storage::v1::CSIStorageCapacity => storage_capacities: StorageCapacity,
    storage::v1::VolumeAttachment => volume_attachments: VolumeAttachment,
    resource::v1::ResourceClaim => resource_claims: ResourceClaim,
    resource::v1::ResourceClaimTemplate => resource_claim_templates: ResourceClaimTemplate,
    resource::v1::DeviceClass => device_classes: DeviceClass,
    resource::v1::ResourceSlice => resource_slices: ResourceSlice,
    resource::v1::DeviceTaintRule => device_taint_rules: DeviceTaintRule,
    admissionregistration::v1::ValidatingAdmissionPolicy => policies: AdmissionPolicy,
    admissionregistration::v1::ValidatingAdmissionPolicyBinding => policy_bindings: PolicyBinding,
    admissionregistration::v1::MutatingAdmissionPolicy => mutating_policies: AdmissionPolicy,
    admissionregistration::v1::MutatingAdmissionPolicyBinding => mutating_policy_bindings: PolicyBinding,
    admissionregistration::v1::MutatingWebhookConfiguration => mutating_webhooks: WebhookConfiguration,
    admissionregistration::v1::ValidatingWebhookConfiguration => validating_webhooks: WebhookConfiguration,
    policy::v1::PodDisruptionBudget => budgets: Budget,
    scheduling::v1::PriorityClass => priority_classes: PriorityClass,
    node::v1::RuntimeClass => runtime_classes: RuntimeClass,
    autoscaling::v2::HorizontalPodAutoscaler => pod_autoscalers: HorizontalPodAutoscaler,
    karpenter::v1::NodePool => node_pools: NodePool,
    karpenter::v1::NodeClaim => node_claims: NodeClaim,
    karpenter_aws::v1::EC2NodeClass => ec2_node_classes: NodeClass,
    karpenter_azure::v1beta1::AKSNodeClass => aks_node_classes: NodeClass,
    eks::v1::NodeClass => auto_mode_node_classes: NodeClass,
    longhorn::v1beta2::Replica => longhorn_replicas: LonghornReplica,
    longhorn::v1beta2::Setting => longhorn_settings: LonghornSetting,
    kubevirt::v1::VirtualMachineInstance => machine_instances: MachineInstance,
    kubevirt::v1::VirtualMachine => virtual_machines: VirtualMachine,
    kubevirt::v1::KubeVirt => kubevirts: KubeVirt,
    argo::v1alpha1::Rollout => rollouts: Workload,
    aks::v1alpha1::SchedulerConfiguration => aks_schedulers: AksScheduler,
    openshift_config::v1::Scheduler => openshift_schedulers: OpenShiftScheduler,
    openshift_machines::v1::MachineConfigPool => machine_config_pools: MachineConfigPool,
    openshift_quota::v1::ClusterResourceQuota => cluster_quotas: ClusterQuota,
    openshift_project::v1::AppliedClusterResourceQuota => applied_cluster_quotas: ClusterQuota,
    volcano::v1beta1::VolcanoPodGroup => volcano_groups: PodGroup,
    kai::v2alpha2::KaiPodGroup => kai_groups: PodGroup,
    kueue_local::v1beta2::KueueWorkload => kueue_workloads: KueueWorkload,
    kueue_local::v1beta2::LocalQueue => local_queues: LocalQueue,
    kueue::v1beta2::ClusterQueue => cluster_queues: ClusterQueue,
    kueue::v1beta2::Cohort => cohorts: ClusterQueue,
    kueue::v1beta2::ResourceFlavor => flavors: ResourceFlavor,
    kueue::v1beta2::AdmissionCheck => admission_checks: AdmissionCheck,
    kueue::v1beta2::WorkloadPriorityClass => workload_priority_classes: WorkloadPriorityClass,
}

/// The objects of one kind at one moment, which shows at no cost whether any has changed since.
pub struct TableState(Kind, table::Rows);

impl TableState {
    #[inline]
    pub fn is_current_in(&self, objects: &Objects) -> bool {
        self.1.ptr_eq(objects.rows(self.0))
    }
}

/// The JSON value at the start of `json`, and how many bytes it took.
pub fn first_value<T: serde::de::DeserializeOwned>(json: &[u8]) -> serde_json::Result<(T, usize)> {
    let mut values = serde_json::Deserializer::from_slice(json).into_iter();
    // On blank input the stream is merely empty; decoding it whole gives the end-of-input error.
    let value = values.next().unwrap_or_else(|| serde_json::from_slice(json))?;
    Ok((value, values.byte_offset()))
}

/// Decodes by way of text, so that no model type needs a second decoder compiled for `Value`.
pub fn from_json<T: serde::de::DeserializeOwned>(json: &Value) -> serde_json::Result<T> {
    Ok(first_value(json.to_string().as_bytes())?.0)
}

impl Kind {
    pub const WORKLOADS: [Kind; 8] = [
        Kind::Deployment,
        Kind::ReplicaSet,
        Kind::StatefulSet,
        Kind::DaemonSet,
        Kind::Job,
        Kind::CronJob,
        Kind::ReplicationController,
        Kind::Rollout,
    ];

    /// Whether it is a custom resource, which most clusters do not serve.
    pub fn is_custom(self) -> bool {
        let group = self.names().group;
        group.contains('.') && !group.ends_with(".k8s.io")
    }

    /// The group must match too: operators define their own `Service`, `Node` and `StatefulSet`.
    pub fn of(api_version: &str, name: &str) -> Option<Kind> {
        let group = || Ref::group_of(api_version);
        let is_in_group = |kind: &Kind| kind.api_version() == api_version || kind.names().group == group();
        match name {
            "PodGroup" => [Kind::VolcanoPodGroup, Kind::KaiPodGroup].into_iter().find(is_in_group),
            "Workload" => Some(Kind::KueueWorkload).filter(is_in_group),
            _ => Kind::named(name).filter(is_in_group),
        }
    }

    pub fn api_version(self) -> &'static str {
        self.names().api_version
    }

    pub fn plural(self) -> &'static str {
        self.names().plural
    }

    /// The name that RBAC and kubectl use, such as `deployments.apps`.
    pub fn resource(self) -> String {
        let Names { plural, group, .. } = *self.names();
        if group.is_empty() { plural.into() } else { format!("{plural}.{group}") }
    }

    pub fn is_namespaced(self) -> bool {
        self.names().namespaced
    }

    pub fn reference(self, namespace: &str, name: &str) -> Ref {
        Ref {
            api_version: Text::new_static(self.api_version()),
            kind: Text::new_static(self.name()),
            namespace: if self.is_namespaced() { namespace.into() } else { Text::default() },
            name: name.into(),
        }
    }

    pub fn decode_value(self, mut json: Value) -> serde_json::Result<Object> {
        drop_nulls(&mut json);
        Ok(self.decode(json.to_string().as_bytes())?.0)
    }
}

impl Object {
    pub fn kind(&self) -> Kind {
        self.metadata().kind
    }

    pub fn to_json(&self) -> Value {
        let mut json = self.fields();
        json["apiVersion"] = self.kind().api_version().into();
        json["kind"] = self.kind().name().into();
        json
    }

    pub fn workload(&self) -> Option<Arc<Workload>> {
        self.clone().workload_mut().cloned()
    }

    pub fn workload_mut(&mut self) -> Option<&mut Arc<Workload>> {
        match self {
            Object::Deployment(workload)
            | Object::ReplicaSet(workload)
            | Object::StatefulSet(workload)
            | Object::DaemonSet(workload)
            | Object::Job(workload)
            | Object::CronJob(workload)
            | Object::ReplicationController(workload)
            | Object::Rollout(workload) => Some(workload),
            _ => None,
        }
    }
}

impl Objects {
    pub fn table_state(&self, kind: Kind) -> TableState {
        TableState(kind, self.rows(kind).clone())
    }

    /// Adds an object, and returns the one that it replaces.
    pub fn insert(&mut self, object: Object) -> Option<Object> {
        let Meta { namespace, name, .. } = object.metadata();
        self.rows_for(&object)
            .entry(Key::new(namespace.clone()))
            .or_default()
            .insert(Key::new(name.clone()), object)
    }

    pub fn remove(&mut self, target: &Ref) -> Option<Object> {
        let object = self.find(target)?;
        self.rows_for(&object).get_mut(&sought(&target.namespace))?.remove(&sought(&target.name))
    }

    pub fn find(&self, target: &Ref) -> Option<Object> {
        self.rows(target.known_kind()?).get(&sought(&target.namespace))?.get(&sought(&target.name)).cloned()
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = Object> {
        table::all(self.rows(kind)).cloned()
    }

    pub fn of_kind_within<'a>(
        &'a self,
        kind: Kind,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Object> + use<'a> {
        table::within(self.rows(kind), namespace)
    }

    pub fn workloads(&self, kind: Kind) -> Option<&Table<Workload>> {
        match kind {
            Kind::Deployment => Some(&self.deployments),
            Kind::ReplicaSet => Some(&self.replica_sets),
            Kind::StatefulSet => Some(&self.stateful_sets),
            Kind::DaemonSet => Some(&self.daemon_sets),
            Kind::Job => Some(&self.jobs),
            Kind::CronJob => Some(&self.cron_jobs),
            Kind::ReplicationController => Some(&self.replication_controllers),
            Kind::Rollout => Some(&self.rollouts),
            _ => None,
        }
    }

    pub fn workload(&self, target: &Ref) -> Option<&Arc<Workload>> {
        self.workloads(target.known_kind()?)?.get(&target.namespace, &target.name)
    }
}
