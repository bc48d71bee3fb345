//! Changes that the API server refuses to make to an object that exists.
//!
//! A field that the manifest leaves out keeps its live value, so only fields that are written count.

use std::collections::BTreeSet;

use super::{Checker, Manifest};
use crate::{
    admission::Side,
    cluster::{Behaviour, Version},
    findings::Code,
    model::{
        Claim, Kind, Object, PersistentVolume, Pod, PodSpec, QUEUE_NAME, Quantity, Service, Workload,
        annotation,
    },
    simulation::{ARGO_CD_HOOK, HELM_HOOK},
};

pub const CODE: Code = Code::ImmutableField;

/// How to make a change to an immutable field, without losing what the object holds or runs.
pub fn help(kind: &str, path: &str) -> String {
    let way = match kind {
        "StatefulSet" if path.contains("selector") && !path.contains("volumeClaimTemplates") => {
            "give its pods the new labels, delete it with --cascade=orphan so that they keep running, and create it again"
        }
        "StatefulSet" if path == "spec" || path.contains("volumeClaimTemplates") => {
            "delete it with --cascade=orphan, so that its pods and claims stay, and create it again. Those claims keep \
             their size: to grow one, raise its own spec.resources.requests.storage, which takes a StorageClass with \
             allowVolumeExpansion"
        }
        "StatefulSet" => {
            "delete it with --cascade=orphan, so that its pods and claims stay, and create it again"
        }
        "Deployment" | "ReplicaSet" | "DaemonSet" => {
            "deploy it under a new name, and then delete the old one. To delete it first would stop all its pods"
        }
        "PersistentVolumeClaim" | "PersistentVolume" => {
            "create another under a new name, and copy the data. To delete this one can delete its data"
        }
        "CustomResourceDefinition" => {
            "define a new kind. To delete the definition would delete all its objects"
        }
        "Service" => {
            "delete the Service and create it again, which interrupts its traffic and changes its addresses"
        }
        "Pod" => "delete the pod and create it again",
        "Job" => "delete the Job and create it again, which ends its pods and runs it anew",
        _ => "delete the object and create it again, which also deletes any objects that it owns",
    };
    format!("keep the cluster's value, or {way}")
}

/// The kinds that `check` knows.
pub const KINDS: [Kind; 15] = [
    Kind::Pod,
    Kind::Deployment,
    Kind::ReplicaSet,
    Kind::StatefulSet,
    Kind::DaemonSet,
    Kind::Job,
    Kind::Service,
    Kind::PersistentVolumeClaim,
    Kind::PersistentVolume,
    Kind::StorageClass,
    Kind::PriorityClass,
    Kind::RuntimeClass,
    Kind::ResourceQuota,
    Kind::ResourceClaim,
    Kind::ResourceClaimTemplate,
];

/// The immutable part of an object whose kind `check` does not know. Only a dry run shows whether it changes.
pub fn never_compared(manifest: &Manifest) -> Option<&'static str> {
    let root = manifest.at();
    Some(match (manifest.group(), manifest.kind()) {
        ("", "ConfigMap" | "Secret") if root.get("immutable").is_true() => "data",
        ("", "Secret") if !matches!(root.get("type").str(), "" | "Opaque") => "type",
        ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => "roleRef",
        ("apiextensions.k8s.io", "CustomResourceDefinition") => "spec.scope and spec.names.kind",
        ("discovery.k8s.io", "EndpointSlice") => "addressType",
        ("networking.k8s.io", "IngressClass") => "spec.controller",
        ("networking.k8s.io", "ServiceCIDR") => "spec.cidrs",
        ("storage.k8s.io", "CSIDriver") => "spec.attachRequired and spec.volumeLifecycleModes",
        ("storage.k8s.io", "VolumeAttributesClass") => "driverName and parameters",
        ("storage.k8s.io", "CSIStorageCapacity") => "storageClassName and nodeTopology",
        ("storage.k8s.io", "CSINode" | "VolumeAttachment")
        | ("certificates.k8s.io", "CertificateSigningRequest")
        | ("resource.k8s.io", "ResourceSlice") => "spec",
        _ => return None,
    })
}

/// Whether a deployment makes it anew: a hook of Helm or Argo CD, what Flux may force, or an object with no name.
pub fn is_recreated(manifest: &Manifest) -> bool {
    let deletes_first = match manifest.annotation("helm.sh/hook-delete-policy") {
        "" => true,
        policies => policies.contains("before-hook-creation"),
    };
    manifest.name().is_empty()
        || manifest.is_forced
        || (!manifest.annotation(HELM_HOOK).is_empty() && deletes_first)
        || !manifest.annotation(ARGO_CD_HOOK).is_empty()
        || manifest.annotation("kustomize.toolkit.fluxcd.io/force").eq_ignore_ascii_case("enabled")
}

/// `new` is the manifest as the model holds it. Returns the immutable fields that could not be compared.
pub fn check(manifest: &mut Manifest, new: &Object, live: &Object, version: Version) -> Vec<&'static str> {
    let mut changes = Changes {
        checker: Checker::new(&manifest.root, version),
        kind: new.kind(),
        not_compared: Vec::new(),
    };
    match (new, live) {
        (Object::Pod(new), Object::Pod(live)) => changes.pod(new, live),
        (Object::ResourceClaim(_) | Object::ResourceClaimTemplate(_), _) => {
            changes.by_digest("spec", new, live)
        }
        (Object::Deployment(new), Object::Deployment(live))
        | (Object::ReplicaSet(new), Object::ReplicaSet(live))
        | (Object::DaemonSet(new), Object::DaemonSet(live)) => changes.selector(new, live),
        (Object::StatefulSet(new), Object::StatefulSet(live)) => changes.stateful_set(new, live),
        (Object::Job(new), Object::Job(live)) => changes.job(new, live),
        (Object::Service(new), Object::Service(live)) => changes.service(new, live),
        (Object::PersistentVolumeClaim(new), Object::PersistentVolumeClaim(live)) => changes.claim(new, live),
        (Object::PersistentVolume(new), Object::PersistentVolume(live)) => changes.volume(new, live),
        (Object::StorageClass(_), Object::StorageClass(class)) => {
            changes.text("provisioner", &class.provisioner);
            changes.text("volumeBindingMode", or(&class.volume_binding_mode, "Immediate"));
            changes.text_if_read("reclaimPolicy", &class.reclaim_policy);
            changes.may_be_reset("reclaimPolicy", class.reclaim_policy == "Retain");
            changes.may_be_reset("volumeBindingMode", class.volume_binding_mode == "WaitForFirstConsumer");
            changes.by_digest("parameters", new, live);
        }
        (Object::RuntimeClass(_), Object::RuntimeClass(live)) => {
            changes.text_if_read("handler", &live.handler)
        }
        (Object::PriorityClass(new), Object::PriorityClass(live)) => {
            changes.field("value", new.value != live.value, &live.value.to_string());
            changes.text("preemptionPolicy", or(&live.preemption_policy, "PreemptLowerPriority"));
        }
        (Object::ResourceQuota(new), Object::ResourceQuota(live)) => {
            let (new, live) = (&new.spec.scopes, &live.spec.scopes);
            changes.field(
                "spec.scopes",
                BTreeSet::from_iter(new) != BTreeSet::from_iter(live),
                &live.join(", "),
            );
        }
        _ => {}
    }
    let Changes { checker, not_compared, .. } = changes;
    let found = checker.finish();
    manifest.diagnostics.extend(found);
    not_compared
}

fn or<'a>(text: &'a str, default: &'a str) -> &'a str {
    if text.is_empty() { default } else { text }
}

fn size(claim: &Claim) -> Option<i128> {
    claim.spec.resources.requests.get("storage").map(|size| size.milli())
}

struct Changes<'a> {
    checker: Checker<'a>,
    kind: Kind,
    not_compared: Vec<&'static str>,
}

impl Changes<'_> {
    fn refuse(&mut self, path: &str, detail: &str) {
        let message = format!("{path} is immutable once a {} exists, and {detail}", self.kind.name());
        self.checker.error(self.checker.root.path(path), CODE, message).help(help(self.kind.name(), path));
    }

    fn field(&mut self, path: &str, differs: bool, live: &str) {
        if differs && self.checker.root.path(path).is_set() {
            self.refuse(path, &format!("the cluster has {}", or(live, "none")));
        }
    }

    fn text(&mut self, path: &str, live: &str) {
        self.field(path, or(self.checker.root.path(path).str(), live) != live, live);
    }

    /// For a field that the server always fills in, and that an older snapshot left out.
    fn text_if_read(&mut self, path: &'static str, live: &str) {
        if live.is_empty() { self.cannot_compare(path) } else { self.text(path, live) }
    }

    fn cannot_compare(&mut self, path: &'static str) {
        self.not_compared.extend(self.checker.root.path(path).is_set().then_some(path));
    }

    /// For a stored value that is not the default. An apply that leaves the field out resets it, if an earlier apply set it.
    fn may_be_reset(&mut self, path: &'static str, is_unusual: bool) {
        self.not_compared.extend((is_unusual && !self.checker.root.path(path).is_set()).then_some(path));
    }

    fn by_digest(&mut self, path: &'static str, new: &Object, live: &Object) {
        match [new, live].map(|object| object.metadata().annotations.get(annotation::IMMUTABLE_DIGEST)) {
            [Some(new), Some(live)] if new == live => {}
            [Some(_), Some(_)] if self.checker.root.path(path).is_set() => {
                self.refuse(path, "the cluster's differs")
            }
            // An apply removes what it leaves out only if an earlier apply set it.
            [Some(_), Some(_)] => self.not_compared.push(path),
            _ => self.cannot_compare(path),
        }
    }

    fn volume(&mut self, new: &PersistentVolume, live: &PersistentVolume) {
        self.text("spec.volumeMode", or(&live.spec.volume_mode, "Filesystem"));
        if let Some(csi) = &live.spec.csi {
            self.text("spec.csi.driver", &csi.driver);
            self.text("spec.csi.volumeHandle", &csi.volume_handle);
        }
        let (written, stored) = (&new.spec.node_affinity.required, &live.spec.node_affinity.required);
        // Node affinity may be set once.
        if written.is_some() && stored.is_some() && written != stored {
            self.refuse("spec.nodeAffinity", "the cluster's differs");
        }
        self.not_compared.push("the details of the source");
    }

    /// Admission has filled in the stored pod, so only an amount that the manifest writes can differ from it.
    fn container_resources(&mut self, prefix: &str, new: &PodSpec, live: &PodSpec) {
        for (slot, container) in new.all_containers() {
            let Some((_, stored)) = live.all_containers().find(|(_, stored)| stored.name == container.name)
            else {
                self.refuse(&format!("{prefix}{slot}.name"), "the cluster has no container of this name");
                continue;
            };
            for side in [Side::Request, Side::Limit] {
                for (resource, amount) in side.of(&container.resources).iter() {
                    let stored = side.of(&stored.resources).get(resource);
                    self.field(
                        &format!("{prefix}{slot}.resources.{}[{resource}]", side.field()),
                        stored.map(Quantity::milli) != Some(amount.milli()),
                        &stored.map(Quantity::to_string).unwrap_or_default(),
                    );
                }
            }
        }
    }

    fn pod(&mut self, new: &Pod, live: &Pod) {
        self.container_resources("", &new.spec, &live.spec);
        self.text("spec.nodeName", &live.node);
        self.text("spec.serviceAccountName", or(&live.spec.service_account_name, "default"));
        self.text("spec.priorityClassName", &live.spec.priority_class_name);
        // A pod that a gate holds may still narrow its nodes.
        if live.spec.scheduling_gates.is_empty() && !live.spec.selects_nodes_by(&new.spec.node_selector) {
            self.refuse("spec.nodeSelector", "the cluster's differs");
        }
        self.not_compared.push("the rest of the spec");
    }

    fn selector(&mut self, new: &Workload, live: &Workload) {
        if let Some(selector) = &live.spec.selector {
            self.field("spec.selector", new.spec.selector != live.spec.selector, &selector.to_string());
        }
    }

    fn stateful_set(&mut self, new: &Workload, live: &Workload) {
        self.selector(new, live);
        self.text("spec.serviceName", &live.spec.service_name);
        self.text("spec.podManagementPolicy", or(&live.spec.pod_management_policy, "OrderedReady"));
        let (new, live) = (&new.spec.volume_claim_templates, &live.spec.volume_claim_templates);
        if new.len() != live.len() {
            return self
                .refuse("spec.volumeClaimTemplates", &format!("the cluster has {} of them", live.len()));
        }
        // The list is replaced whole, so here a field that is left out is a change too.
        for (index, (new, live)) in new.iter().zip(live).enumerate() {
            let (new_spec, live_spec) = (&new.spec, &live.spec);
            let fields = [
                ("metadata.name", new.metadata.name != live.metadata.name),
                ("metadata.labels", new.metadata.labels != live.metadata.labels),
                ("spec.accessModes", new_spec.access_modes != live_spec.access_modes),
                ("spec.storageClassName", new_spec.storage_class_name != live_spec.storage_class_name),
                ("spec.selector", new_spec.selector != live_spec.selector),
                (
                    "spec.volumeMode",
                    or(&new_spec.volume_mode, "Filesystem") != or(&live_spec.volume_mode, "Filesystem"),
                ),
                ("spec.resources.requests.storage", size(new) != size(live)),
            ];
            for (field, _) in fields.into_iter().filter(|(_, differs)| *differs) {
                self.refuse(&format!("spec.volumeClaimTemplates[{index}].{field}"), "the cluster's differs");
            }
        }
    }

    fn job(&mut self, new: &Workload, live: &Workload) {
        self.selector(new, live);
        let (new_spec, live_spec) = (&new.spec, &live.spec);
        let number = |value: Option<i32>| value.map(|value| value.to_string()).unwrap_or_default();
        // An Indexed Job can change its completions along with its parallelism.
        let is_elastic = or(&new_spec.completion_mode, &live_spec.completion_mode) == "Indexed"
            && new_spec.completions == new_spec.parallelism.or(live_spec.parallelism);
        self.field(
            "spec.completions",
            new_spec.completions != live_spec.completions && !is_elastic,
            &number(live_spec.completions),
        );
        self.text_if_read("spec.completionMode", &live_spec.completion_mode);
        self.may_be_reset("spec.completions", live_spec.completions.is_some_and(|count| count != 1));
        self.may_be_reset("spec.completionMode", live_spec.completion_mode == "Indexed");
        let per_index = live_spec.backoff_limit_per_index;
        self.may_be_reset("spec.backoffLimitPerIndex", per_index.is_some());
        self.field(
            "spec.backoffLimitPerIndex",
            new_spec.backoff_limit_per_index != per_index,
            &number(per_index),
        );
        ["spec.podFailurePolicy", "spec.successPolicy", "spec.managedBy"]
            .into_iter()
            .for_each(|path| self.cannot_compare(path));

        if let (Some(queue), Some(stored), false) = (new.queue(), live.queue(), live_spec.suspend) {
            // Kueue's webhook refuses this, not the API server.
            self.field(&format!("metadata.labels[{QUEUE_NAME}]"), queue != stored, stored);
        }
        let digests = [new, live].map(|job| job.template_digest());
        if !matches!(digests, [Some(new), Some(live)] if new != live) {
            return;
        }
        // Kueue adds its flavors to the template of a Job that it starts, and an apply leaves those in place.
        let (pod, stored) = (&new_spec.template.spec, &live_spec.template.spec);
        let is_within_stored =
            pod.node_selector.iter().all(|(key, value)| stored.node_selector.get(key) == Some(value))
                && pod.tolerations.iter().all(|toleration| stored.tolerations.contains(toleration));
        match [new, live].map(|job| job.metadata.annotations.get(annotation::IMMUTABLE_DIGEST)) {
            _ if live_spec.suspend => self.suspended_template(pod, stored, true),
            [Some(new), Some(live)] if new == live && is_within_stored => {}
            [None, _] | [_, None] if live.queue().is_some() => self.suspended_template(pod, stored, false),
            _ => self.refuse("spec.template", "the cluster's differs"),
        }
    }

    /// While a Job is suspended, its pods' metadata and what chooses their nodes may change.
    fn suspended_template(&mut self, new: &PodSpec, live: &PodSpec, is_suspended: bool) {
        for ((slot, _), (_, stored)) in new.all_containers().zip(live.all_containers()) {
            self.text(&format!("spec.template.{slot}.image"), &stored.image);
        }
        if !is_suspended || !self.checker.version.has(Behaviour::SuspendedJobResourcesMutable) {
            self.container_resources("spec.template.", new, live);
        }
        self.not_compared.push("the rest of spec.template");
    }

    /// Whether a claim may be resized depends on its StorageClass too, so `analysis` checks the size.
    fn claim(&mut self, new: &Claim, live: &Claim) {
        let modes: Vec<_> = live.spec.access_modes.iter().map(ToString::to_string).collect();
        self.field("spec.accessModes", new.spec.access_modes != live.spec.access_modes, &modes.join(", "));
        self.text("spec.volumeMode", or(&live.spec.volume_mode, "Filesystem"));
        // These two may be set once.
        if let Some(class) = &live.spec.storage_class_name {
            self.field("spec.storageClassName", new.spec.storage_class_name.as_ref() != Some(class), class);
        }
        if !live.spec.volume_name.is_empty() {
            self.text("spec.volumeName", &live.spec.volume_name);
        }
        let selector = live.spec.selector.as_ref().map(ToString::to_string).unwrap_or_default();
        self.field("spec.selector", new.spec.selector != live.spec.selector, &selector);
    }

    fn service(&mut self, new: &Service, live: &Service) {
        let (new_spec, live_spec) = (&new.spec, &live.spec);
        // An ExternalName Service has no address, so one that passes through that type gets a new one.
        if new_spec.r#type == "ExternalName" || live_spec.cluster_ip.is_empty() {
            return;
        }
        self.text("spec.clusterIP", &live_spec.cluster_ip);
        if new_spec.cluster_ip.is_empty() {
            self.text("spec.clusterIPs[0]", &live_spec.cluster_ip);
        }
        if live_spec.cluster_ip == "None" {
            if new.has_node_ports() && new_spec.cluster_ip.is_empty() {
                let message =
                    format!("the cluster's Service is headless, and so cannot become a {}", new_spec.r#type);
                self.checker
                    .error(self.checker.root.path("spec.type"), CODE, message)
                    .help(help("Service", "spec.type"));
            }
        } else if let Some(primary) = live_spec.ip_families.first() {
            self.text("spec.ipFamilies[0]", primary);
        }
        if new.is_load_balancer() && live.is_load_balancer() {
            self.text("spec.loadBalancerClass", &live_spec.load_balancer_class);
            let (wanted, has) = (new_spec.health_check_node_port, live_spec.health_check_node_port);
            self.field(
                "spec.healthCheckNodePort",
                wanted != 0 && has != 0 && wanted != has,
                &has.to_string(),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{manifest::File, source::decode_manifest};

    #[test]
    fn only_a_real_change_is_an_error() {
        let claims = |size| {
            format!(
                "spec: {{volumeClaimTemplates: [{{spec: {{resources: {{requests: {{storage: {size}}}}}}}}}]}}"
            )
        };
        let job = |fields| format!("spec: {{template: {{spec: {{containers: [{{{fields}}}]}}}}}}");
        // The kind, the live object's fields, the manifest's, and the path to blame.
        let cases: [(Kind, &str, &str, &str); _] = [
            (
                Kind::Deployment,
                "spec: {selector: {matchLabels: {a: b}}}",
                "spec: {selector: {matchLabels: {a: c}}}",
                "spec.selector",
            ),
            (Kind::StatefulSet, "spec: {serviceName: a}", "spec: {serviceName: b}", "spec.serviceName"),
            (Kind::StatefulSet, "spec: {podManagementPolicy: OrderedReady}", "spec: {}", ""),
            (
                Kind::StatefulSet,
                "spec: {}",
                "spec: {podManagementPolicy: Parallel}",
                "spec.podManagementPolicy",
            ),
            (Kind::StatefulSet, &claims("1Gi"), &claims("1024Mi"), ""),
            (
                Kind::StatefulSet,
                &claims("1Gi"),
                &claims("2Gi"),
                "spec.volumeClaimTemplates[0].spec.resources.requests[storage]",
            ),
            (Kind::Job, &job("image: 'a:1', imagePullPolicy: IfNotPresent"), &job("image: 'a:1'"), ""),
            (Kind::Job, &job("image: 'a:1'"), &job("image: 'a:2'"), "spec.template"),
            (Kind::PersistentVolumeClaim, "spec: {storageClassName: a, volumeName: v}", "spec: {}", ""),
            (Kind::PersistentVolumeClaim, "spec: {}", "spec: {storageClassName: a}", ""),
            (
                Kind::PersistentVolumeClaim,
                "spec: {storageClassName: a}",
                "spec: {storageClassName: b}",
                "spec.storageClassName",
            ),
            (Kind::StorageClass, "provisioner: a", "provisioner: a, volumeBindingMode: Immediate", ""),
            (Kind::StorageClass, "provisioner: a", "provisioner: b", "provisioner"),
            (Kind::PriorityClass, "value: 1", "value: 2", "value"),
            (
                Kind::ResourceQuota,
                "spec: {scopes: [BestEffort, Terminating]}",
                "spec: {scopes: [Terminating, BestEffort]}",
                "",
            ),
            (Kind::ResourceQuota, "spec: {}", "spec: {scopes: [Terminating]}", "spec.scopes"),
        ];
        for (kind, live, new, expected) in cases {
            let read = |fields| {
                let (api_version, kind) = (kind.api_version(), kind.name());
                let text =
                    format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: a}}, {fields}}}");
                let manifest = File::read("a.yaml".into(), text).manifests.remove(0);
                (decode_manifest(manifest.root.to_json()).unwrap(), manifest)
            };
            let (object, mut manifest) = read(new);
            check(&mut manifest, &object, &read(live).0, Version::NEWEST);
            let paths: Vec<_> = manifest.diagnostics.iter().map(|found| found.path.as_str()).collect();
            assert_eq!(paths.join(" "), expected, "{kind:?} from {live} to {new}");
        }
    }
}
