//! No workload that has been short of ready pods for longer than a start takes gets a tick.

use std::sync::Arc;

use serde_json::json;

use super::*;
use crate::{
    analysis::explain::Subject,
    model::{Condition, Kind, Node, Object, Pod, Timestamp, from_json},
};

const LONG_AGO: &str = "2026-01-01T00:00:00Z";

/// Each is a merge patch to a pod that serves.
fn breakages() -> Vec<(&'static str, Value)> {
    let unready = |reason: &str| json!([{"type": "Ready", "status": "False", "reason": reason, "lastTransitionTime": LONG_AGO}]);
    let container =
        |status: Value| json!({"status": {"conditions": unready(""), "containerStatuses": [status]}});
    let never_started = json!({"phase": "Pending", "conditions": null, "startTime": LONG_AGO});
    vec![
        (
            "a crash loop",
            container(json!({"name": "app", "state": {"waiting": {"reason": "CrashLoopBackOff"}}})),
        ),
        ("a probe", container(json!({"name": "app", "ready": false, "state": {"running": {}}}))),
        ("a readiness gate", json!({"status": {"conditions": unready("ReadinessGatesNotReady")}})),
        ("no reason", json!({"status": {"conditions": unready("")}})),
        ("a slow start", json!({"status": never_started})),
        (
            "no node",
            json!({"metadata": {"creationTimestamp": LONG_AGO}, "spec": {"nodeName": null}, "status": never_started}),
        ),
        (
            "a finalizer",
            json!({"metadata": {"deletionTimestamp": LONG_AGO, "finalizers": ["example.com/hold"]}}),
        ),
        (
            "an eviction",
            json!({"status": {"phase": "Failed", "reason": "Evicted", "conditions": unready("")}}),
        ),
    ]
}

#[test]
fn a_workload_that_has_long_been_short_gets_no_tick() {
    holds(&["Deployment", "StatefulSet", "DaemonSet"], |World { cluster, .. }, seen| {
        let is_all_well = explain(cluster).1 == Mark::Good;
        let kinds = [Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet];
        for workload in kinds.iter().flat_map(|kind| cluster.workloads(*kind).unwrap().iter()) {
            let mark = |cluster: &Cluster, subjects| {
                ask(ExplainQuestion { scope: Scope { subjects, ..everything() }, node: None }, cluster).1
            };
            let named = || vec![Subject::Workload(workload.clone())];
            let Some(pod) = cluster
                .pods_of(workload)
                .find(|pod| pod.is_bound())
                .filter(|_| mark(cluster, named()) == Mark::Good)
            else {
                continue;
            };
            let broken_pods = breakages().into_iter().map(|(name, patch)| {
                let mut written = Object::Pod(pod.clone()).to_json();
                json_patch::merge(&mut written, &patch);
                let mut broken: Pod = from_json(&written).unwrap();
                broken.metadata.kind = Kind::Pod;
                (name, Object::Pod(Arc::new(broken)))
            });
            let mut dead = Node::clone(cluster.nodes.named(&pod.node).unwrap());
            dead.status.conditions = vec![Condition {
                last_transition_time: Some(Timestamp::UNIX_EPOCH),
                ..Condition::ready("Unknown")
            }];
            for (name, object) in broken_pods.chain([("a dead node", Object::Node(dead.into()))]) {
                let mut broken = cluster.clone();
                broken.put(object);
                for subjects in [named()].into_iter().chain(is_all_well.then(Vec::new)) {
                    assert_ne!(mark(&broken, subjects), Mark::Good, "{name} in {}", workload.metadata.name);
                }
            }
            seen.insert(workload.kind().name().into());
        }
    });
}
