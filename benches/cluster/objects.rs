//! The objects that the clusters are made of.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use serde_json::{Value, json};

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const HOST: &str = "kubernetes.io/hostname";

pub fn template(app: usize, mut placement: Value) -> Value {
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10});
    let env: Vec<_> = (0..20)
        .map(|n| json!({"name": format!("SETTING_{n}"), "value": format!("v{:031x}", app * 31 + n)}))
        .collect();
    let cpu = ["100m", "250m", "500m"][app % 3];
    placement["containers"] = json!([{
        "name": "app", "image": format!("app-{app}:1"), "env": env, "livenessProbe": probe, "readinessProbe": probe,
        "ports": [{"name": "http", "containerPort": 8080}], "resources": {"requests": {"cpu": cpu, "memory": "512Mi"}},
    }]);
    json!({"metadata": {"labels": {"app": format!("app-{app}")}}, "spec": placement})
}

pub fn workload(kind: &str, name: &str, app: usize, replicas: usize, template: Value) -> Value {
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": template["metadata"]["labels"]}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "namespace": format!("team-{}", app % 50)}, "spec": spec})
}

/// A Deployment with its ReplicaSet, budget and pods. A pod with no node is Pending.
pub fn application(app: usize, template: &Value, homes: Vec<Option<usize>>) -> Vec<Value> {
    let name = format!("app-{app}");
    let owned = |mut object: Value, kind: &str| {
        object["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true}]);
        object
    };
    let [deployment, set] =
        ["Deployment", "ReplicaSet"].map(|kind| workload(kind, &name, app, homes.len(), template.clone()));
    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": set["metadata"], "spec": {"selector": set["spec"]["selector"], "maxUnavailable": 1}});
    let pods = homes.iter().enumerate().map(|(n, home)| {
        let metadata = json!({"name": format!("{name}-{n}"), "namespace": set["metadata"]["namespace"], "labels": template["metadata"]["labels"]});
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"], "status": {"phase": "Pending"}});
        if let Some(node) = home {
            pod["spec"]["nodeName"] = format!("node-{node}").into();
            pod["status"] = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        }
        owned(pod, "ReplicaSet")
    });
    pods.chain([deployment, owned(set.clone(), "Deployment"), budget]).collect()
}

pub fn node(number: usize) -> Value {
    let labels = json!({HOST: format!("node-{number}"), ZONE: format!("zone-{}", number % 3)});
    let status = json!({"allocatable": {"cpu": "16", "memory": "64Gi", "pods": "110"}});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("node-{number}"), "labels": labels}, "status": status})
}

pub fn write_list(file: &Path, objects: impl Iterator<Item = Value>) {
    let mut out = BufWriter::new(File::create(file).unwrap());
    write!(out, r#"{{"apiVersion":"v1","kind":"List","items":["#).unwrap();
    for (at, object) in objects.enumerate() {
        write!(out, "{}{object}", if at == 0 { "" } else { "," }).unwrap();
    }
    write!(out, "]}}").unwrap();
}
