//! Short builders for Kubernetes objects. `with`, `spec`, `pod_spec` and `container` merge in the rest.

use serde_json::{Value, json};

use super::{kubelet, text};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";

#[derive(Clone)]
pub struct Object(pub Value);

pub fn object(api_version: &str, kind: &str, name: &str) -> Object {
    Object(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}))
}

pub fn namespace(name: &str) -> Object {
    object("v1", "Namespace", name)
}

/// A Ready node with 4 cpu and 8Gi of memory.
pub fn node(name: &str) -> Object {
    object("v1", "Node", name)
        .label(HOSTNAME, name)
        .label("kubernetes.io/os", "linux")
        .allocatable(json!({"cpu": "4", "memory": "8Gi", "pods": "110"}))
        .with(json!({"status": {"conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}]}}))
}

/// A pod labelled `app=NAME`, with one container, `app`, that requests nothing.
pub fn pod(name: &str) -> Object {
    object("v1", "Pod", name).with(template(name))
}

pub fn deployment(name: &str, replicas: u32) -> Object {
    workload("Deployment", name).spec(json!({"replicas": replicas}))
}

pub fn stateful_set(name: &str, replicas: u32) -> Object {
    workload("StatefulSet", name).spec(json!({"replicas": replicas}))
}

pub fn daemon_set(name: &str) -> Object {
    workload("DaemonSet", name)
}

pub fn job(name: &str) -> Object {
    object("batch/v1", "Job", name)
        .spec(json!({"template": template(name)}))
        .pod_spec(json!({"restartPolicy": "Never"}))
}

/// A ReadWriteOnce claim for 1Gi.
pub fn claim(name: &str, class: &str) -> Object {
    object("v1", "PersistentVolumeClaim", name).spec(json!({
        "accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": "1Gi"}},
    }))
}

/// A ReadWriteOnce volume of 1Gi that exists only on one node.
pub fn local_volume(name: &str, class: &str, node: &str) -> Object {
    let on_node = json!({"key": HOSTNAME, "operator": "In", "values": [node]});
    object("v1", "PersistentVolume", name).spec(json!({
        "accessModes": ["ReadWriteOnce"], "storageClassName": class, "capacity": {"storage": "1Gi"},
        "local": {"path": "/mnt/disk"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
    }))
}

/// What `kubectl get -o json` would print for these objects. Its pods are Pending unless they say otherwise.
pub fn list(objects: impl IntoIterator<Item = Object>) -> Value {
    let stored = |object: Object| {
        let defaults = match text(&object.0["kind"]) {
            "Pod" => json!({"metadata": {"namespace": "default"}, "status": {"phase": "Pending"}}),
            _ => json!({}),
        };
        Object(defaults)
            .with(json!({"metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"}}))
            .with(object.0)
            .0
    };
    json!({"apiVersion": "v1", "kind": "List", "items": objects.into_iter().map(stored).collect::<Vec<_>>()})
}

/// A manifest file with one YAML document for each object.
pub fn documents(objects: impl IntoIterator<Item = Object>) -> String {
    objects.into_iter().map(|object| format!("---\n{:#}\n", object.0)).collect()
}

/// A Warning event about a pod in the default namespace.
pub fn warning(pod: &str, reason: &str, message: &str) -> Object {
    let now = format!("{:.0}", jiff::Timestamp::now());
    object("v1", "Event", &format!("{pod}.1")).namespace("default").with(json!({
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": "default", "name": pod},
        "type": "Warning", "reason": reason, "message": message, "firstTimestamp": now, "lastTimestamp": now,
    }))
}

pub fn quota(name: &str, hard: Value) -> Object {
    object("v1", "ResourceQuota", name).spec(json!({"hard": hard}))
}

/// A budget for the pods labelled `app=NAME`.
pub fn budget(name: &str, spec: Value) -> Object {
    object("policy/v1", "PodDisruptionBudget", name)
        .spec(json!({"selector": {"matchLabels": {"app": name}}}))
        .spec(spec)
}

pub fn priority_class(name: &str, value: i32) -> Object {
    object("scheduling.k8s.io/v1", "PriorityClass", name).with(json!({"value": value}))
}

/// A HorizontalPodAutoscaler for the Deployment of the same name.
pub fn hpa(name: &str, min_replicas: u32, max_replicas: u32) -> Object {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
    object("autoscaling/v2", "HorizontalPodAutoscaler", name)
        .spec(json!({"scaleTargetRef": target, "minReplicas": min_replicas, "maxReplicas": max_replicas}))
}

/// A CustomResourceDefinition with one version, whose `openAPIV3Schema` is `schema`.
pub fn crd(api_version: &str, kind: &str, plural: &str, scope: &str, schema: Value) -> Object {
    let (group, version) = api_version.split_once('/').unwrap();
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}")).spec(json!({
        "group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
    }))
}

fn workload(kind: &str, name: &str) -> Object {
    object("apps/v1", kind, name)
        .spec(json!({"selector": {"matchLabels": {"app": name}}, "template": template(name)}))
}

fn template(app: &str) -> Value {
    json!({
        "metadata": {"labels": {"app": app}},
        "spec": {"containers": [{"name": "app", "image": "example.com/app:1"}]},
    })
}

impl Object {
    pub fn name(&self) -> &str {
        text(&self.0["metadata"]["name"])
    }

    /// Applies a JSON merge patch: maps merge, arrays replace, null removes.
    pub fn with(self, patch: Value) -> Self {
        self.merge_at("", patch)
    }

    pub fn spec(self, patch: Value) -> Self {
        self.with(json!({"spec": patch}))
    }

    pub fn namespace(self, name: &str) -> Self {
        self.with(json!({"metadata": {"namespace": name}}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    /// Created after every object that states no time, which makes those ten minutes old.
    pub fn ten_minutes_later(self) -> Self {
        self.with(json!({"metadata": {"creationTimestamp": "2026-01-01T00:10:00Z"}}))
    }

    fn merge_at(mut self, pointer: &str, patch: Value) -> Self {
        json_patch::merge(self.0.pointer_mut(pointer).unwrap(), &patch);
        self
    }
}

/// For nodes.
impl Object {
    pub fn taint(self, key: &str, value: &str) -> Self {
        self.spec(json!({"taints": [{"key": key, "value": value, "effect": "NoSchedule"}]}))
    }

    pub fn allocatable(self, resources: Value) -> Self {
        self.with(json!({"status": {"capacity": resources, "allocatable": resources}}))
    }
}

/// For pods, and for the pod templates of workloads.
impl Object {
    pub fn pod_spec(self, patch: Value) -> Self {
        self.merge_in_pod("/spec", patch)
    }

    /// Merges into the first container.
    pub fn container(self, patch: Value) -> Self {
        self.merge_in_pod("/spec/containers/0", patch)
    }

    pub fn cpu(self, request: &str) -> Self {
        self.container(json!({"resources": {"requests": {"cpu": request}}}))
    }

    pub fn mounts(self, claim: &str) -> Self {
        self.pod_spec(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}))
            .container(json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}))
    }

    /// Binds the pod without the scheduler.
    pub fn on(self, node: &str) -> Self {
        self.pod_spec(json!({"nodeName": node}))
    }

    pub fn never_ready(self) -> Self {
        self.tell_kubelet(kubelet::NEVER_READY, "true")
    }

    pub fn slow_to_stop(self, seconds: u32) -> Self {
        self.tell_kubelet(kubelet::STOP_SECONDS, &seconds.to_string())
    }

    /// The pod gets a node, but its containers wait for ever.
    pub fn stuck_waiting(self, reason: &str, message: &str) -> Self {
        self.tell_kubelet(kubelet::WAITING, &json!({"reason": reason, "message": message}).to_string())
    }

    fn tell_kubelet(self, annotation: &str, value: &str) -> Self {
        self.merge_in_pod("/metadata", json!({"annotations": {annotation: value}}))
    }

    fn merge_in_pod(self, pointer: &str, patch: Value) -> Self {
        let pod = if self.0["kind"] == "Pod" { "" } else { "/spec/template" };
        self.merge_at(&format!("{pod}{pointer}"), patch)
    }
}
