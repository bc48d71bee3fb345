//! Fields behind a feature gate. While it is closed the API server drops them, unchecked and without a word.

use std::{cell::LazyCell, mem, ptr};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{At, Checker, Diagnostic, Entry, Manifest, Node, Value, schema};
use crate::{
    cluster::{Behaviour, Version},
    findings::Code,
};

/// Where a gated field's path starts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    PodSpec,
    Container,
    AffinityTerm,
    /// A probe or a lifecycle hook.
    Handler,
    /// A volume's source, or one of a projected volume's.
    VolumeSource,
    /// The `devices` of a ResourceClaim or of its template.
    DeviceClaim,
    JobSpec,
    ClaimSpec,
    /// The spec of an object of this kind.
    Spec(&'static str),
}

/// The field's path, where `*` is every item of a list; what opens its gate by default, if anything yet; and the gate.
type GatedField = (Holder, &'static str, Option<Behaviour>, &'static str);

#[rustfmt::skip]
const FIELDS: &[GatedField] = {
    use Behaviour as B;
    use Holder::{AffinityTerm, ClaimSpec, Container, DeviceClaim, Handler, JobSpec, PodSpec, Spec, VolumeSource};
    &[
        (AffinityTerm, "matchLabelKeys", Some(B::AffinityLabelKeys), "MatchLabelKeysInPodAffinity"),
        (AffinityTerm, "mismatchLabelKeys", Some(B::AffinityLabelKeys), "MatchLabelKeysInPodAffinity"),
        (PodSpec, "hostUsers", Some(B::UserNamespaces), "UserNamespacesSupport"),
        (PodSpec, "securityContext.supplementalGroupsPolicy", Some(B::PodSecurityContextPolicies), "SupplementalGroupsPolicy"),
        (PodSpec, "securityContext.seLinuxChangePolicy", Some(B::PodSecurityContextPolicies), "SELinuxChangePolicy"),
        (PodSpec, "resources", Some(B::PodLevelResources), "PodLevelResources"),
        (PodSpec, "resourceClaims", Some(B::DynamicResources), "DynamicResourceAllocation"),
        (PodSpec, "hostnameOverride", Some(B::HostnameOverride), "HostnameOverride"),
        (PodSpec, IMAGE_VOLUMES, Some(B::ImageVolumes), "ImageVolume"),
        (PodSpec, "volumes.*.projected.sources.*.clusterTrustBundle", Some(B::ProjectedCertificates), "ClusterTrustBundleProjection"),
        (PodSpec, "volumes.*.projected.sources.*.podCertificate", Some(B::ProjectedCertificates), "PodCertificateRequest"),
        (PodSpec, "containers.*.restartPolicy", Some(B::ContainerRestartRules), "ContainerRestartRules"),
        (PodSpec, "workloadRef", None, "GenericWorkload"),
        (PodSpec, "schedulingGroup", None, "GenericWorkload"),
        (PodSpec, "evictionResponders", None, "EvictionRequestAPI"),
        (PodSpec, "volumes.*.emptyDir.mode", None, "EmptyDirVolumeMode"),
        (Container, "volumeMounts.*.recursiveReadOnly", Some(B::RecursiveReadOnlyMounts), "RecursiveReadOnlyMounts"),
        (Container, "securityContext.procMount", Some(B::ProcMount), "ProcMountType"),
        (Container, "resizePolicy", Some(B::ResizePolicy), "InPlacePodVerticalScaling"),
        (Container, "resources.claims", Some(B::DynamicResources), "DynamicResourceAllocation"),
        (Container, "env.*.valueFrom.fileKeyRef", Some(B::EnvFiles), "EnvFiles"),
        (Container, "restartPolicyRules", Some(B::ContainerRestartRules), "ContainerRestartRules"),
        (Container, STOP_SIGNAL, None, "ContainerStopSignals"),
        (Container, "volumeMounts.*.bindMountOptions", None, "VolumeBindMountOptions"),
        (Handler, "httpGet.protocol", None, "H2CContainerProbe"),
        (Handler, "grpc.mode", None, "GRPCContainerProbeTLS"),
        (VolumeSource, "defaultUser", None, "AtomicWriteVolumeUserFields"),
        (VolumeSource, "user", None, "AtomicWriteVolumeUserFields"),
        (VolumeSource, "items.*.user", None, "AtomicWriteVolumeUserFields"),
        (DeviceClaim, "requests.*.exactly.capacity", Some(B::DeviceSharingAndBinding), "DRAConsumableCapacity"),
        (DeviceClaim, "requests.*.firstAvailable.*.capacity", Some(B::DeviceSharingAndBinding), "DRAConsumableCapacity"),
        (DeviceClaim, "constraints.*.distinctAttribute", Some(B::DeviceSharingAndBinding), "DRAConsumableCapacity"),
        (JobSpec, "scheduling", None, "WorkloadWithJob"),
        (JobSpec, "successPolicy", Some(B::JobSuccessPolicy), "JobSuccessPolicy"),
        (JobSpec, "managedBy", Some(B::JobManagedBy), "JobManagedBy"),
        (ClaimSpec, "volumeAttributesClassName", Some(B::VolumeAttributesClasses), "VolumeAttributesClass"),
        (Spec("PersistentVolumeClaim"), FOREIGN_SOURCE, None, "CrossNamespaceVolumeDataSource"),
        (Spec("PersistentVolume"), "volumeAttributesClassName", Some(B::VolumeAttributesClasses), "VolumeAttributesClass"),
        (Spec("Service"), "trafficDistribution", Some(B::TrafficDistribution), "ServiceTrafficDistribution"),
        (Spec("StatefulSet"), "updateStrategy.rollingUpdate.maxUnavailable", Some(B::StatefulSetMaxUnavailable), "MaxUnavailableStatefulSet"),
        (Spec("HorizontalPodAutoscaler"), "behavior.scaleUp.tolerance", Some(B::AutoscalerTolerance), "HPAConfigurableTolerance"),
        (Spec("HorizontalPodAutoscaler"), "behavior.scaleDown.tolerance", Some(B::AutoscalerTolerance), "HPAConfigurableTolerance"),
        (Spec("DeviceClass"), "extendedResourceName", Some(B::DeviceClassResources), "DRAExtendedResource"),
        (Spec("ResourceSlice"), "devices.*.taints", Some(B::DeviceTaints), "DRADeviceTaints"),
        (Spec("ResourceSlice"), "sharedCounters", Some(B::DeviceSharingAndBinding), "DRAPartitionableDevices"),
        (Spec("ResourceSlice"), "perDeviceNodeSelection", Some(B::DeviceSharingAndBinding), "DRAPartitionableDevices"),
        (Spec("ResourceSlice"), "devices.*.consumesCounters", Some(B::DeviceSharingAndBinding), "DRAPartitionableDevices"),
        (Spec("ResourceSlice"), "devices.*.nodeName", Some(B::DeviceSharingAndBinding), "DRAPartitionableDevices"),
        (Spec("ResourceSlice"), "devices.*.nodeSelector", Some(B::DeviceSharingAndBinding), "DRAPartitionableDevices"),
        (Spec("ResourceSlice"), "devices.*.allNodes", Some(B::DeviceSharingAndBinding), "DRAPartitionableDevices"),
        (Spec("ResourceSlice"), "devices.*.bindsToNode", Some(B::DeviceSharingAndBinding), "DRADeviceBindingConditions"),
        (Spec("ResourceSlice"), "devices.*.bindingConditions", Some(B::DeviceSharingAndBinding), "DRADeviceBindingConditions"),
        (Spec("ResourceSlice"), "devices.*.bindingFailureConditions", Some(B::DeviceSharingAndBinding), "DRADeviceBindingConditions"),
        (Spec("ResourceSlice"), "devices.*.allowMultipleAllocations", Some(B::DeviceSharingAndBinding), "DRAConsumableCapacity"),
        (Spec("ResourceSlice"), "devices.*.nodeAllocatableResources", None, "DRANodeAllocatableResources"),
        (Spec("ResourceSlice"), "partitionTypeAttribute", None, "DRAPartitionableDevicesType"),
        (Spec("ResourceSlice"), "skipNodeOperations", None, "DRAOptionalNodeOperations"),
        (Spec("Node"), "podPreemptionPolicy", None, "InPlacePodVerticalScalingSchedulerPreemption"),
        (Spec("CSIDriver"), "nodeAllocatableUpdatePeriodSeconds", Some(B::MutableAttachLimits), "MutableCSINodeAllocatableCount"),
        (Spec("CSIDriver"), "preventPodSchedulingIfMissing", Some(B::MissingDriverBarsNode), "VolumeLimitScaling"),
    ]
};

const IMAGE_VOLUMES: &str = "volumes.*.image";
const STOP_SIGNAL: &str = "lifecycle.stopSignal";
const FOREIGN_SOURCE: &str = "dataSourceRef.namespace";

/// What it takes to give an object its dropped fields back.
pub struct Dropped {
    whole: Node,
    version: Version,
    warnings: Vec<Diagnostic>,
}

/// Takes out of the object what this version drops by default, with a warning for each field.
pub fn drop_closed(manifest: &mut Manifest, version: Version) {
    if schema::is_built_in(manifest.api_version(), manifest.kind(), version) {
        drop_unless_used(manifest, version, &Node::default());
    }
}

/// Gives back the fields that the server's copy of the object has: their gate is open, or was when it was stored.
pub fn keep_used(manifest: &mut Manifest, stored: impl FnOnce() -> Node) {
    if let Some(dropped) = manifest.dropped.take() {
        manifest.diagnostics.retain(|found| !dropped.warnings.contains(found));
        *manifest.root = dropped.whole;
        drop_unless_used(manifest, dropped.version, &stored());
    }
}

fn drop_unless_used(manifest: &mut Manifest, version: Version, stored: &Node) {
    let kind = manifest.kind();
    let mut checker = Checker::new(&manifest.root, version);
    let mut gone = FxHashSet::default();
    let mut by_holder = FxHashMap::default();
    for &(holder, path, opened_by, gate) in FIELDS {
        // Until a container could have its own restart policy, one was refused rather than dropped.
        let is_refused =
            path.ends_with(".restartPolicy") && !version.has(Behaviour::AnyRestartPolicyAccepted);
        let is_stored = LazyCell::new(|| {
            holders(At::new(stored), kind, holder).into_iter().any(|it| !in_use(it, path).is_empty())
        });
        if is_refused || opened_by.is_some_and(|behaviour| version.has(behaviour)) {
            continue;
        }
        for &start in &*by_holder.entry(holder).or_insert_with(|| holders(checker.root, kind, holder)) {
            let fields = in_use(start, path);
            if fields.is_empty() || *is_stored {
                continue;
            }
            let taken_along = taken_along(start, path);
            gone.extend(fields.iter().chain(&taken_along).filter_map(|at| at.node()).map(ptr::from_ref));
            fields.into_iter().for_each(|field| warn(&mut checker, field, path, opened_by, gate));
        }
    }
    if !gone.is_empty() {
        let warnings = checker.finish();
        let kept = without(&manifest.root, &gone);
        manifest.diagnostics.extend(warnings.iter().cloned());
        manifest.dropped =
            Some(Box::new(Dropped { whole: mem::replace(&mut *manifest.root, kept), version, warnings }));
    }
}

fn warn(c: &mut Checker, field: At, path: &str, opened_by: Option<Behaviour>, gate: &str) {
    let what = match path {
        IMAGE_VOLUMES => "an image volume and its mounts",
        FOREIGN_SOURCE => "a dataSourceRef that has a namespace",
        "resources" => "pod-level resources",
        _ => path.rsplit('.').next().unwrap_or(path),
    };
    let gate = format!("the {gate} feature gate");
    let help = match opened_by {
        Some(behaviour) => format!("it takes Kubernetes {}, or {gate}", behaviour.settled_in()),
        None => format!("it takes {gate}, which is off by default"),
    };
    let message = format!("Kubernetes {} silently drops {what}", c.version);
    c.warning(field, Code::DroppedField, message).help(help);
}

fn holders<'a>(root: At<'a>, kind: &str, holder: Holder) -> Vec<At<'a>> {
    let below_pod = |paths: &[&'static str]| -> Vec<At<'a>> {
        let pods = holders(root, kind, Holder::PodSpec).into_iter();
        pods.flat_map(|pod| paths.iter().flat_map(move |path| select(pod, path))).collect()
    };
    let path = match (holder, kind) {
        (Holder::Container, _) => return below_pod(&["containers.*", "initContainers.*"]),
        (Holder::Handler, _) => {
            let paths = [
                "livenessProbe",
                "readinessProbe",
                "startupProbe",
                "lifecycle.postStart",
                "lifecycle.preStop",
            ];
            let containers = holders(root, kind, Holder::Container).into_iter();
            return containers
                .flat_map(|container| paths.map(|path| select(container, path)))
                .flatten()
                .collect();
        }
        (Holder::VolumeSource, _) => {
            // Some network volumes have a `user` of their own, which no gate covers.
            let sources = below_pod(&[
                "volumes.*.secret",
                "volumes.*.configMap",
                "volumes.*.downwardAPI",
                "volumes.*.projected",
            ]);
            let projections = below_pod(&["volumes.*.projected.sources.*"]).into_iter();
            return projections.flat_map(At::entries).map(|(_, source)| source).chain(sources).collect();
        }
        (Holder::DeviceClaim, "ResourceClaim") => "spec.devices",
        (Holder::DeviceClaim, "ResourceClaimTemplate") => "spec.spec.devices",
        (Holder::AffinityTerm, _) => {
            let sides = below_pod(&["affinity.podAffinity", "affinity.podAntiAffinity"]).into_iter();
            let terms = [
                "requiredDuringSchedulingIgnoredDuringExecution.*",
                "preferredDuringSchedulingIgnoredDuringExecution.*.podAffinityTerm",
            ];
            return sides.flat_map(|side| terms.map(|path| select(side, path))).flatten().collect();
        }
        (Holder::PodSpec, "Pod")
        | (Holder::JobSpec, "Job")
        | (Holder::ClaimSpec, "PersistentVolumeClaim") => "spec",
        (Holder::PodSpec, "PodTemplate") => "template.spec",
        (Holder::PodSpec, "CronJob") => "spec.jobTemplate.spec.template.spec",
        (Holder::PodSpec, _) => "spec.template.spec",
        (Holder::JobSpec, "CronJob") => "spec.jobTemplate.spec",
        (Holder::ClaimSpec, _) => {
            let ephemeral = below_pod(&["volumes.*.ephemeral.volumeClaimTemplate.spec"]);
            return [select(root, "spec.volumeClaimTemplates.*.spec"), ephemeral].concat();
        }
        (Holder::Spec(holder_kind), _) if holder_kind == kind => "spec",
        _ => return Vec::new(),
    };
    select(root, path)
}

/// What is set at a path.
fn select<'a>(from: At<'a>, path: &'static str) -> Vec<At<'a>> {
    let (step, rest) = path.split_once('.').unwrap_or((path, ""));
    match step {
        _ if !from.is_set() => Vec::new(),
        "" => vec![from],
        "*" => from.items().flat_map(|item| select(item, rest)).collect(),
        key => select(from.get(key), rest),
    }
}

/// Leaves out what loses nothing by being dropped, such as `procMount: Default`.
fn in_use<'a>(from: At<'a>, path: &'static str) -> Vec<At<'a>> {
    let mut fields = select(from, path);
    fields.retain(|at| at.is_filled() && at.str() != "Default");
    fields
}

/// What the server drops along with the field at `path`.
fn taken_along<'a>(holder: At<'a>, path: &str) -> Vec<At<'a>> {
    match path {
        IMAGE_VOLUMES => {
            let volumes = holder.get("volumes").items().filter(|volume| volume.get("image").is_set());
            let names: FxHashSet<_> = volumes.clone().map(|volume| volume.get("name").str()).collect();
            let mounts = ["containers.*.volumeMounts.*", "initContainers.*.volumeMounts.*"];
            let mounts = mounts.into_iter().flat_map(|path| select(holder, path));
            volumes.chain(mounts.filter(|mount| names.contains(mount.get("name").str()))).collect()
        }
        STOP_SIGNAL if holder.get("lifecycle").entries().len() == 1 => vec![holder.get("lifecycle")],
        FOREIGN_SOURCE => vec![holder.get("dataSourceRef")],
        _ => Vec::new(),
    }
}

fn without(node: &Node, gone: &FxHashSet<*const Node>) -> Node {
    let kept = |child: &Node| (!gone.contains(&ptr::from_ref(child))).then(|| without(child, gone));
    let value = match &node.value {
        Value::List(items) => Value::List(items.iter().filter_map(kept).collect()),
        Value::Map(entries) => {
            let entries = entries.iter().filter_map(|Entry { key, key_span, value }| {
                Some(Entry { key: key.clone(), key_span: *key_span, value: kept(value)? })
            });
            Value::Map(entries.collect())
        }
        scalar => scalar.clone(),
    };
    Node { span: node.span, value }
}
