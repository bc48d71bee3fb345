//! A drawn cluster as its controllers and kubelets would have left it, for the tests that have no control plane.

use serde_json::{Value, json};

use super::{Drawn, Placed, merged, name_of, namespaced};

impl Drawn {
    /// A Deployment's ReplicaSet is named `NAME-set`, and any workload's pods `NAME-0` and up.
    pub fn settled(&self) -> Vec<Value> {
        let pods: usize = self.workloads.iter().map(|placed| placed.nodes.len()).sum();
        let with_status = |object: &Value| {
            let patch = match object["kind"].as_str().unwrap() {
                "PersistentVolume" => json!({"status": {"phase": "Bound"}}),
                "PersistentVolumeClaim" => {
                    json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "status": {"phase": "Bound"}})
                }
                "ResourceQuota" => {
                    json!({"status": {"hard": object["spec"]["hard"], "used": {"pods": pods.to_string()}}})
                }
                _ => json!({}),
            };
            merged(object.clone(), patch)
        };
        let [before, after] =
            [&self.surroundings, &self.restrictions].map(|objects| objects.iter().map(with_status));
        before.chain(self.workloads.iter().flat_map(with_pods)).chain(after).collect()
    }
}

fn owned_by(object: Value, owner: &Value) -> Value {
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name_of(owner), "controller": true});
    merged(object, json!({"metadata": {"ownerReferences": [reference]}}))
}

fn with_pods(Placed { workload, nodes }: &Placed) -> Vec<Value> {
    let (app, mut objects) = (name_of(workload), vec![workload.clone()]);
    if workload["kind"] == "Deployment" {
        let set = merged(
            workload.clone(),
            json!({"kind": "ReplicaSet", "metadata": {"name": format!("{app}-set")}}),
        );
        objects.push(owned_by(set, workload));
    }
    let controller = objects.last().unwrap().clone();
    for (ordinal, node) in nodes.iter().enumerate() {
        let name = format!("{app}-{ordinal}");
        let mut pod =
            owned_by(namespaced("v1", "Pod", &name, workload["spec"]["template"].clone()), &controller);
        if pod["spec"]["priorityClassName"] == "urgent" {
            pod["spec"]["priority"] = 100.into();
        }
        if workload["kind"] == "StatefulSet" {
            pod["spec"]["volumes"] =
                json!([{"name": "data", "persistentVolumeClaim": {"claimName": format!("data-{name}")}}]);
        }
        let running = json!({"spec": {"nodeName": node}, "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        objects.push(merged(
            pod,
            if node.is_empty() { json!({"status": {"phase": "Pending"}}) } else { running },
        ));
    }
    objects
}
