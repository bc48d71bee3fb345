//! Changes an immutable field, by deleting the object and creating it again.

use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::shell::{Shell, json, subject};
use crate::{
    cluster::Cluster,
    model::{Object, Pod, Ref, Workload, annotation},
};

/// Labels that tie a Job's generated selector to its uid.
const JOB_UID_LABELS: [&str; 2] = ["batch.kubernetes.io/controller-uid", "controller-uid"];

pub fn is_needed(cluster: &Cluster, target: &Ref, patch: &[PatchOperation]) -> bool {
    let Some(object) = cluster.find(target) else { return false };
    patch.iter().any(|operation| {
        let Some(field) = operation.path().as_str().strip_prefix("/spec/") else { return false };
        let adds = matches!(operation, PatchOperation::Add(_));
        match &object {
            Object::Pod(pod) => match field.split('/').collect::<Vec<_>>()[..] {
                ["tolerations"] => !(adds && pod.spec.tolerations.is_empty()),
                ["tolerations", _] => !adds,
                ["schedulingGates", ..] => !matches!(operation, PatchOperation::Remove(_)),
                _ => true,
            },
            Object::Job(_) => field.starts_with("template"),
            Object::PersistentVolumeClaim(claim) => match field {
                "storageClassName" => claim.spec.storage_class_name.is_some() || !claim.class().is_empty(),
                "volumeName" => !claim.spec.volume_name.is_empty(),
                _ => true,
            },
            Object::StatefulSet(_) => field.starts_with("volumeClaimTemplates"),
            _ => false,
        }
    })
}

/// The changed object first passes a dry run under a generated name. If the server would refuse it,
/// nothing reaches `replace`, and so nothing is deleted.
pub fn pipeline(cluster: &Cluster, shell: &Shell, target: &Ref, mut patch: Vec<Value>) -> Option<String> {
    let mut restore = json!({"metadata": {"name": target.name, "generateName": null}});
    match cluster.find(target)? {
        Object::Pod(pod) => patch = [merged_label_keys(&pod), derived_fields(&patch), patch].concat(),
        Object::Job(job) if has_generated_selector(&job) => {
            // The old selector serves for the dry run; the new Job then gets its own.
            patch.push(json!({"op": "add", "path": "/spec/manualSelector", "value": true}));
            let labels = Value::from_iter(JOB_UID_LABELS.map(|key| (key, Value::Null)));
            restore["spec"] = json!({"manualSelector": null, "selector": null, "template": {"metadata": {"labels": labels}}});
            restore["metadata"]["labels"] = labels;
        }
        Object::PersistentVolumeClaim(claim) => {
            // A claim that has been bound since the report may hold data.
            patch.insert(0, json!({"op": "test", "path": "/status/phase", "value": "Pending"}));
            if claim.metadata.annotations.get(annotation::SELECTED_NODE).is_some() {
                restore["metadata"]["annotations"] = json!({annotation::SELECTED_NODE: null});
            }
        }
        _ => {}
    }
    patch.push(json!({"op": "move", "from": "/metadata/name", "path": "/metadata/generateName"}));
    // A StatefulSet's running pods stay, and with them any claims that are deleted along with their pods.
    let orphan = target.behaviour().numbers_pods.then_some("--cascade=orphan");
    let replace: Vec<_> = ["replace", "--force"].into_iter().chain(orphan).chain(["-f-"]).collect();
    let stages: [&[&str]; 5] = [
        &["get", &subject(target), "-ojson"],
        &["patch", "--local", "-f-", "-ojson", "--type=json", "-p", &json(&patch)],
        &["create", "--dry-run=server", "-f-", "-ojson"],
        &["patch", "--local", "-f-", "-ojson", "--type=merge", "-p", &json(&restore)],
        &replace,
    ];
    let stages: Option<Vec<_>> = stages.iter().map(|stage| shell.kubectl(&target.namespace, stage)).collect();
    Some(stages?.join(" | "))
}

fn has_generated_selector(job: &Workload) -> bool {
    JOB_UID_LABELS.iter().any(|key| job.spec.template.metadata.labels.get(key) == Some(&job.metadata.uid))
}

/// Unlike `remove`, this succeeds where the field is absent.
pub fn unset(path: &str) -> Value {
    json!({"op": "add", "path": path, "value": null})
}

/// Admission fills these in from a class, and refuses a pod whose values are another class's.
fn derived_fields(patch: &[Value]) -> Vec<Value> {
    let derived = patch.iter().flat_map(|operation| match operation["path"].as_str() {
        Some("/spec/priorityClassName") => &["/spec/priority", "/spec/preemptionPolicy"][..],
        Some("/spec/runtimeClassName") => &["/spec/overhead"],
        _ => &[],
    });
    derived.map(|path| unset(path)).collect()
}

/// The server has merged `matchLabelKeys` into the selector beside it, and refuses to do so twice.
fn merged_label_keys(pod: &Pod) -> Vec<Value> {
    fn visit(path: &str, value: &Value, found: &mut Vec<Value>) {
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            visit(&format!("{path}/{index}"), item, found);
        }
        for (key, field) in value.as_object().into_iter().flatten() {
            let mut selected = value["labelSelector"]["matchExpressions"].as_array().into_iter().flatten();
            let keys = field.as_array().filter(|_| key == "matchLabelKeys" || key == "mismatchLabelKeys");
            if keys.is_some_and(|keys| selected.any(|expression| keys.contains(&expression["key"]))) {
                found.push(unset(&format!("{path}/{key}")));
            }
            visit(&format!("{path}/{key}"), field, found);
        }
    }
    let mut found = Vec::new();
    visit("/spec", &json!(pod.spec), &mut found);
    found
}
