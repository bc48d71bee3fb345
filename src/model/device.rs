//! Dynamic resource allocation: the devices that drivers publish, and the claims on them.

use super::{Map, Meta, NodeSelector, PODS, Pod, PodStatus, Present, Quantity, Taint, Text, Toleration};

open_enum!(AllocationMode { ExactCount, All });

api_structs! {
    pub struct ResourceClaim {
        pub metadata: Meta,
        pub spec: ResourceClaimSpec,
        pub status: ResourceClaimStatus,
    }

    pub struct ResourceClaimTemplate {
        pub metadata: Meta,
        pub spec: ResourceClaimTemplateSpec,
    }

    pub struct ResourceClaimTemplateSpec {
        pub spec: ResourceClaimSpec,
    }

    pub struct ResourceClaimSpec {
        pub devices: DeviceClaim,
    }

    pub struct DeviceClaim {
        pub requests: Vec<DeviceRequest>,
        pub constraints: Vec<DeviceConstraint>,
    }

    pub struct DeviceRequest {
        pub name: Text,
        pub exactly: Option<ExactDeviceRequest>,
        pub first_available: Vec<ExactDeviceRequest>,
    }

    pub struct ExactDeviceRequest {
        /// Set in `firstAvailable` only.
        pub name: Text,
        pub device_class_name: Text,
        pub selectors: Vec<DeviceSelector>,
        pub allocation_mode: AllocationMode,
        pub count: usize,
        pub admin_access: bool,
        pub tolerations: Vec<Toleration>,
        pub capacity: Option<Present>,
    }

    pub struct DeviceSelector {
        pub cel: CelSelector,
    }

    pub struct CelSelector {
        pub expression: Text,
    }

    pub struct DeviceConstraint {
        pub requests: Vec<Text>,
        pub match_attribute: Text,
    }

    pub struct ResourceClaimStatus {
        pub allocation: Option<Allocation>,
        pub reserved_for: Vec<Consumer>,
        pub devices: Vec<DeviceStatus>,
    }

    /// What a driver reports of an allocated device.
    pub struct DeviceStatus {
        pub driver: Text,
        pub pool: Text,
        pub device: Text,
        pub conditions: Vec<DeviceCondition>,
    }

    pub struct DeviceCondition {
        pub r#type: Text,
        pub status: Text,
    }

    pub struct Consumer {
        pub resource: Text,
        pub name: Text,
    }

    pub struct Allocation {
        pub allocation_timestamp: Option<super::Timestamp>,
        pub devices: AllocatedDevices,
        pub node_selector: Option<NodeSelector>,
    }

    pub struct AllocatedDevices {
        pub results: Vec<AllocatedDevice>,
    }

    pub struct AllocatedDevice {
        pub driver: Text,
        pub pool: Text,
        pub device: Text,
        pub admin_access: bool,
        /// The scheduler binds the pod only once the driver has reported each of these.
        pub binding_conditions: Vec<Text>,
    }

    pub struct DeviceClass {
        pub metadata: Meta,
        pub spec: DeviceClassSpec,
    }

    pub struct DeviceClassSpec {
        pub selectors: Vec<DeviceSelector>,
        pub extended_resource_name: Text,
    }

    pub struct ResourceSlice {
        pub metadata: Meta,
        pub spec: ResourceSliceSpec,
    }

    pub struct ResourceSliceSpec {
        pub driver: Text,
        pub pool: ResourcePool,
        pub node_name: Text,
        pub node_selector: Option<NodeSelector>,
        pub all_nodes: bool,
        pub per_device_node_selection: bool,
        pub devices: Vec<Device>,
    }

    pub struct ResourcePool {
        pub name: Text,
        pub generation: i64,
        pub resource_slice_count: usize,
    }

    pub struct Device {
        pub name: Text,
        pub attributes: Map<DeviceAttribute>,
        pub capacity: Map<DeviceCapacity>,
        pub taints: Vec<Taint>,
        pub node_name: Text,
        pub node_selector: Option<NodeSelector>,
        pub all_nodes: bool,
        pub consumes_counters: Vec<Present>,
        pub allow_multiple_allocations: bool,
    }

    pub struct DeviceTaintRule {
        pub metadata: Meta,
        pub spec: DeviceTaintRuleSpec,
    }

    pub struct DeviceTaintRuleSpec {
        /// A rule without one selects no device.
        pub device_selector: Option<DeviceTaintSelector>,
        pub taint: Taint,
    }

    pub struct DeviceTaintSelector {
        pub driver: Option<Text>,
        pub pool: Option<Text>,
        pub device: Option<Text>,
    }

    pub struct DeviceAttribute {
        pub int: Option<i64>,
        pub bool: Option<bool>,
        pub string: Option<Text>,
        pub version: Option<Text>,
    }

    pub struct DeviceCapacity {
        pub value: Option<Quantity>,
    }
}

impl DeviceRequest {
    /// The ways to satisfy it, best first.
    pub fn alternatives(&self) -> impl Iterator<Item = &ExactDeviceRequest> {
        self.exactly.iter().chain(&self.first_available)
    }

    /// `gpu`, or `gpu/large` for one of several alternatives.
    pub fn name_of(&self, alternative: &ExactDeviceRequest) -> Text {
        match alternative.name.as_str() {
            "" => self.name.clone(),
            subrequest => smol_str::format_smolstr!("{}/{subrequest}", self.name),
        }
    }
}

impl ResourceClaimSpec {
    /// The index of the first request that asks for `adminAccess`.
    pub fn admin_request(&self) -> Option<usize> {
        self.devices.requests.iter().position(|request| request.alternatives().any(|way| way.admin_access))
    }
}

impl DeviceTaintRule {
    pub fn selects(&self, slice: &ResourceSliceSpec, device: &Device) -> bool {
        let allows = |wanted: &Option<Text>, actual: &Text| wanted.as_ref().is_none_or(|name| name == actual);
        self.spec.device_selector.as_ref().is_some_and(|selector| {
            allows(&selector.driver, &slice.driver)
                && allows(&selector.pool, &slice.pool.name)
                && allows(&selector.device, &device.name)
        })
    }
}

impl Consumer {
    pub fn of(pod: &Pod) -> Self {
        Self { resource: PODS.into(), name: pod.metadata.name.clone() }
    }
}

/// The domain and name of an attribute or a capacity. One without a domain is in its driver's.
pub fn qualified<'a>(driver: &'a str, name: &'a str) -> (&'a str, &'a str) {
    name.split_once('/').unwrap_or((driver, name))
}

impl Pod {
    /// The resource claims that the pod names, or that were made for it.
    pub fn resource_claim_names(&self) -> impl Iterator<Item = &Text> {
        let PodStatus { resource_claim_statuses, extended_resource_claim_status, .. } = &self.status;
        let entries = self.spec.resource_claims.iter().chain(resource_claim_statuses.iter());
        let entries = entries.chain(extended_resource_claim_status.as_deref());
        entries.map(|entry| &entry.resource_claim_name).filter(|name| !name.is_empty())
    }
}
