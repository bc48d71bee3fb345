//! What an object other than a pod or a claim adds to a quota: its count, its node ports, its devices.

use super::quota::ONE;
use crate::{
    cluster::{Behaviour, Cluster},
    model::{AllocationMode, DeviceRequest, ExactDeviceRequest, Kind, Object, Service},
};

/// What controllers put in every namespace.
pub const IN_EVERY_NAMESPACE: [(Kind, &str); 2] =
    [(Kind::ConfigMap, "kube-root-ca.crt"), (Kind::ServiceAccount, "default")];

/// The most devices that one claim can be given, which is what `allocationMode: All` is charged.
const MAX_DEVICES: usize = 32;

/// The resource, such as `jobs.batch`, whose objects a quota's key counts.
pub(super) fn counted_resource(key: &str) -> Option<&str> {
    let needs_no_prefix =
        matches!(key, "configmaps" | "replicationcontrollers" | "resourcequotas" | "secrets" | "services");
    key.strip_prefix("count/").or(needs_no_prefix.then_some(key))
}

/// The kind that a key charges, besides pods and their claims.
pub(super) fn charged_kind(cluster: &Cluster, key: &str) -> Option<Kind> {
    match counted_resource(key) {
        Some("pods" | "persistentvolumeclaims") => None,
        Some(resource) => Kind::ALL.iter().copied().find(|kind| kind.resource() == resource),
        None if key.starts_with("services.") => Some(Kind::Service),
        None => device_class(cluster, key).map(|_| Kind::ResourceClaim),
    }
}

/// In thousandths, for a key that is no plain count.
pub(super) fn by_contents(cluster: &Cluster, key: &str, object: &Object) -> i128 {
    let units = match object {
        Object::Service(service) => match key {
            "services.loadbalancers" => usize::from(service.is_load_balancer()),
            "services.nodeports" => node_ports(service),
            _ => 0,
        },
        Object::ResourceClaim(claim) => device_class(cluster, key).map_or(0, |class| {
            let requests = claim.spec.devices.requests.iter();
            requests.map(|request| devices(request, class)).fold(0, usize::saturating_add)
        }),
        _ => 0,
    };
    units as i128 * ONE
}

fn node_ports(service: &Service) -> usize {
    let is_allocated = service.spec.allocate_load_balancer_node_ports != Some(false);
    let ports = service.spec.ports.iter().filter(|_| service.has_node_ports());
    ports.filter(|port| is_allocated || port.node_port != 0).count()
}

/// The class whose devices a key limits.
fn device_class<'a>(cluster: &'a Cluster, key: &'a str) -> Option<&'a str> {
    key.strip_suffix(".deviceclass.resource.k8s.io/devices").or_else(|| {
        let resource = key.strip_prefix("requests.")?;
        let implicit = resource.strip_prefix("deviceclass.resource.kubernetes.io/");
        let implicit = implicit.filter(|_| cluster.version.has(Behaviour::DeviceClassResources));
        implicit.or_else(|| Some(cluster.device_class_for(resource)?.metadata.name.as_str()))
    })
}

/// Any alternative may be the one that is allocated, so the largest counts.
fn devices(request: &DeviceRequest, class: &str) -> usize {
    let count = |one: &ExactDeviceRequest| match one.allocation_mode {
        AllocationMode::All => MAX_DEVICES,
        _ => one.count.max(1),
    };
    request.alternatives().filter(|one| one.device_class_name == class).map(count).max().unwrap_or(0)
}
