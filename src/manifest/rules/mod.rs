//! What the API server checks beyond the schema, on an object as it is after defaulting.
//!
//! To add a kind, write a function of the checker and the object's root, and name it in `rules_of`.

mod address;
mod admission;
mod autoscaler;
mod certificate;
mod claim;
mod cluster;
mod common;
mod config;
mod device;
mod endpoints;
mod expression;
mod flow_control;
mod ingress;
mod job;
mod metadata;
mod network_policy;
mod node;
mod pod;
mod quota;
mod rbac;
mod resource_slice;
mod schedule;
mod selector;
mod service;
mod storage;
pub mod syntax;
mod workload;

pub use metadata::{MAX_ANNOTATION_BYTES, labels_and_annotations};
use syntax::{DNS_LABEL, DNS_SUBDOMAIN, Format, PATH_SEGMENT, SERVICE_NAME};

use super::{At, Checker, Manifest, Severity, schema};
use crate::{
    cluster::{Behaviour, Version},
    findings::Code,
};

type Rule = fn(&mut Checker, At);

fn rules_of(group: &str, kind: &str) -> Option<Rule> {
    Some(match (group, kind) {
        // Pods and workloads.
        ("", "Pod") => pod::pod,
        ("", "PodTemplate") => pod::pod_template,
        ("", "ReplicationController") => workload::replication_controller,
        ("apps", "Deployment") => workload::deployment,
        ("apps", "ReplicaSet") => workload::replica_set,
        ("apps", "DaemonSet") => workload::daemon_set,
        ("apps", "StatefulSet") => workload::stateful_set,
        ("batch", "Job") => job::job,
        ("batch", "CronJob") => job::cron_job,
        ("argoproj.io", "Rollout") => workload::argo_rollout,

        // Everything else.
        ("apiextensions.k8s.io", "CustomResourceDefinition") => |c, _| super::custom::check_definition(c),
        ("", "Service") => service::service,
        ("", "Endpoints") => endpoints::endpoints,
        ("discovery.k8s.io", "EndpointSlice") => endpoints::slice,
        ("networking.k8s.io", "Ingress") => ingress::ingress,
        ("networking.k8s.io", "IngressClass") => ingress::class,
        ("networking.k8s.io", "NetworkPolicy") => network_policy::policy,
        ("", "PersistentVolumeClaim") => claim::claim,
        ("", "PersistentVolume") => storage::volume,
        ("storage.k8s.io", "StorageClass") => storage::class,
        ("storage.k8s.io", "VolumeAttributesClass") => storage::attributes_class,
        ("storage.k8s.io", "CSIDriver") => storage::driver,
        ("", "ConfigMap") => config::config_map,
        ("", "Secret") => config::secret,
        ("", "ResourceQuota") => quota::quota,
        ("", "LimitRange") => quota::limit_range,
        ("autoscaling", "HorizontalPodAutoscaler") => autoscaler::autoscaler,
        ("policy", "PodDisruptionBudget") => cluster::disruption_budget,
        ("scheduling.k8s.io", "PriorityClass") => cluster::priority_class,
        ("node.k8s.io", "RuntimeClass") => cluster::runtime_class,
        ("", "Namespace") => cluster::namespace,
        ("coordination.k8s.io", "Lease") => cluster::lease,
        ("apiregistration.k8s.io", "APIService") => cluster::api_service,
        ("rbac.authorization.k8s.io", "Role" | "ClusterRole") => rbac::role,
        ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => rbac::binding,
        (
            "admissionregistration.k8s.io",
            "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration",
        ) => admission::webhooks,
        ("admissionregistration.k8s.io", "ValidatingAdmissionPolicy") => admission::policy,
        ("admissionregistration.k8s.io", "ValidatingAdmissionPolicyBinding") => admission::binding,
        ("resource.k8s.io", "DeviceClass") => device::class,
        ("resource.k8s.io", "ResourceClaim") => device::claim,
        ("resource.k8s.io", "ResourceClaimTemplate") => device::template,
        ("resource.k8s.io", "ResourceSlice") => resource_slice::slice,
        ("admissionregistration.k8s.io", "MutatingAdmissionPolicy") => admission::mutating_policy,
        ("admissionregistration.k8s.io", "MutatingAdmissionPolicyBinding") => admission::mutating_binding,
        ("flowcontrol.apiserver.k8s.io", "FlowSchema") => flow_control::schema,
        ("flowcontrol.apiserver.k8s.io", "PriorityLevelConfiguration") => flow_control::priority_level,
        ("networking.k8s.io", "ServiceCIDR") => address::service_cidr,
        ("", "Node") => node::node,
        ("storage.k8s.io", "CSINode") => storage::node_drivers,
        ("storage.k8s.io", "CSIStorageCapacity") => storage::capacity,
        ("certificates.k8s.io", "CertificateSigningRequest") => certificate::signing_request,
        // The API server checks nothing of it but its metadata.
        ("", "ServiceAccount") => |_, _| {},
        _ => return None,
    })
}

fn name_format(group: &str, kind: &str, version: Version) -> Format {
    match (group, kind) {
        ("", "Service") if !version.has(Behaviour::RelaxedServiceNames) => SERVICE_NAME,
        ("", "Namespace" | "Service") | ("apps", "StatefulSet") => DNS_LABEL,
        ("rbac.authorization.k8s.io" | "certificates.k8s.io" | "apiregistration.k8s.io" | "policy", _)
        | ("", "Event")
        | ("networking.k8s.io", "IPAddress")
        | ("coordination.k8s.io", "LeaseCandidate") => PATH_SEGMENT,
        _ => DNS_SUBDOMAIN,
    }
}

pub fn check(manifest: &mut Manifest, version: Version) {
    let group = manifest.api_version().rsplit_once('/').map_or("", |(group, _)| group);
    let kind = manifest.kind();
    // Without these, it is reported as not being an object at all.
    if kind.is_empty() || manifest.api_version().is_empty() {
        return;
    }
    let mut checker = Checker::new(&manifest.root, version);
    let root = checker.root;
    metadata::object(&mut checker, group, kind, name_format(group, kind, version));
    if let Some(rule) = rules_of(group, kind) {
        rule(&mut checker, root);
    } else if schema::is_built_in(manifest.api_version(), kind, version) {
        let message =
            format!("only the schema of this {kind} was checked, and the API server has more rules for it");
        checker
            .report(Severity::Note, root.get("kind"), Code::SchemaOnly, message)
            .help("check against a live cluster to have them applied");
    }
    let found = checker.finish();
    manifest.diagnostics.extend(found);
}
