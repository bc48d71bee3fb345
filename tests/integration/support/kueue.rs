//! Kueue's objects, as its controller would leave them.

use serde_json::{Value, json};

use super::{Object, job, object};

pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";

pub fn of_kind(kind: &str, name: &str) -> Object {
    object("kueue.x-k8s.io/v1beta2", kind, name)
}

/// A queue for every namespace, with cpu quota in each of these flavors.
pub fn cluster_queue(name: &str, quotas: &[(&str, &str)]) -> Object {
    let flavor = |(name, cpu): &(&str, &str)| json!({"name": name, "resources": [{"name": "cpu", "nominalQuota": cpu}]});
    let group = json!({"coveredResources": ["cpu"], "flavors": Value::from_iter(quotas.iter().map(flavor))});
    of_kind("ClusterQueue", name).spec(json!({"namespaceSelector": {}, "resourceGroups": [group]}))
}

pub fn local_queue(name: &str, cluster_queue: &str) -> Object {
    of_kind("LocalQueue", name).spec(json!({"clusterQueue": cluster_queue}))
}

pub fn queued_job(name: &str, queue: &str, pods: u32, cpu: &str) -> Object {
    job(name)
        .cpu(cpu)
        .label(QUEUE_LABEL, queue)
        .spec(json!({"suspend": true, "parallelism": pods, "completions": pods}))
}

/// The Workload of a Job that Kueue has not admitted.
pub fn waiting(job: &Object, said: &str) -> Object {
    let (spec, meta) = (&job.0["spec"], &job.0["metadata"]);
    let uid = meta["uid"].as_str().unwrap_or(job.name());
    let owner = json!({"apiVersion": job.0["apiVersion"], "kind": job.kind(), "name": job.name(), "uid": uid, "controller": true});
    of_kind("Workload", &format!("job-{}", job.name())).with(json!({
        "metadata": {"ownerReferences": [owner]},
        "spec": {
            "queueName": meta["labels"][QUEUE_LABEL],
            "podSets": [{"name": "main", "count": spec["parallelism"], "template": spec["template"]}],
        },
        "status": {"conditions": [{"type": "QuotaReserved", "status": "False", "message": said}]},
    }))
}

/// The Workload of a Job that holds this much cpu of a flavor.
pub fn admitted(job: &Object, cluster_queue: &str, flavor: &str, cpu: &str) -> Object {
    let count = &job.0["spec"]["parallelism"];
    let set =
        json!({"name": "main", "count": count, "flavors": {"cpu": flavor}, "resourceUsage": {"cpu": cpu}});
    waiting(job, "").with(json!({"status": {
        "admission": {"clusterQueue": cluster_queue, "podSetAssignments": [set]},
        "conditions": [{"type": "QuotaReserved", "status": "True"}, {"type": "Admitted", "status": "True"}],
    }}))
}
