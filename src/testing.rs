//! Builders for unit tests. Objects are written as YAML, in the API's own shape.

use std::sync::Arc;

use proptest::{
    collection::vec,
    sample::select,
    strategy::{Strategy, ValueTree},
    test_runner::{Config, RngSeed, TestRunner},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Coverage, KindCoverage, NodeSet},
    model::*,
};

/// Property tests try the same cases on every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// An object that needs no more than its `kind`. A node gets 4 cpu, 8Gi and its hostname label.
pub fn object(written: &Value) -> Object {
    let kind = Kind::named(written["kind"].as_str().unwrap()).unwrap();
    let mut whole = match kind {
        Kind::Node => json!({
            "metadata": {"labels": {HOSTNAME: written["metadata"]["name"]}},
            "status": {"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "110"}},
        }),
        _ if kind.is_namespaced() => json!({"metadata": {"name": "subject", "namespace": "default"}}),
        _ => json!({}),
    };
    json_patch::merge(&mut whole, written);
    kind.decode_value(whole).unwrap()
}

/// A pod from the fields of a flow mapping, such as `spec: {priority: 1}`.
pub fn pod(fields: &str) -> Pod {
    let Object::Pod(pod) = object(&serde_yaml::from_str(&format!("{{kind: Pod, {fields}}}")).unwrap()) else {
        unreachable!()
    };
    Arc::unwrap_or_clone(pod)
}

/// A wholly known 1.34.3 cluster at midnight on 2026-01-02, from a YAML list of objects.
pub fn cluster(yaml: &str) -> Cluster {
    let mut objects = Objects::default();
    for written in Vec::<Value>::deserialize(serde_yaml::Deserializer::from_str(yaml)).unwrap() {
        objects.insert(object(&written));
    }
    let mut coverage = Coverage::default();
    Kind::ALL.iter().for_each(|kind| coverage.set(*kind, KindCoverage::All));
    Cluster::new(objects, coverage, "1.34.3".parse().unwrap(), "2026-01-02T00:00:00Z".parse().unwrap())
}

/// The nodes' names, separated by spaces.
pub fn names(cluster: &Cluster, nodes: &NodeSet) -> String {
    nodes.iter().map(|node| cluster.node_name(node).as_str()).collect::<Vec<_>>().join(" ")
}

/// Small crowded clusters with their YAML, the same on every run: nodes `n0` to `n3` in two zones, and
/// ReplicaSets `a0` to `a4`, some of whose pods are Pending.
pub fn generated_clusters() -> impl Iterator<Item = (Cluster, String)> {
    let required = |side: &str, key: &str, app: &str| {
        let term = format!("{{topologyKey: {key}, labelSelector: {{matchLabels: {{app: {app}}}}}}}");
        format!("affinity: {{{side}: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}")
    };
    let rules = vec![
        String::new(),
        "nodeSelector: {zone: z0}".into(),
        "tolerations: [{operator: Exists}]".into(),
        "initContainers: [{name: proxy, restartPolicy: Always, resources: {requests: {memory: 3Gi}}}]".into(),
        "topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, \
         labelSelector: {matchLabels: {app: OWN}}}]"
            .into(),
        required("podAntiAffinity", HOSTNAME, "OWN"),
        required("podAntiAffinity", "zone", "a0"),
        required("podAffinity", "zone", "a1"),
    ];
    // A pod on a node beyond the last is Pending.
    let set = (select(rules), 1..5, select(vec![0, 0, 0, 9]), vec(0..6, 1..4));
    let (parts, mut runner) = ((0..8, 8..30, vec(set, 5)), TestRunner::new(seeded()));
    (0..60).map(move |_| {
        let (tainted, quota, sets) = parts.new_tree(&mut runner).unwrap().current();
        let mut yaml = format!("- {{kind: ResourceQuota, spec: {{hard: {{pods: {quota}}}}}}}\n");
        for n in 0..4 {
            let taint = if n == tainted { "{key: k, effect: NoSchedule}" } else { "" };
            let meta = format!("name: n{n}, labels: {{zone: z{}}}", n % 2);
            yaml += &format!("- {{kind: Node, metadata: {{{meta}}}, spec: {{taints: [{taint}]}}}}\n");
        }
        for (a, (rule, size, priority, nodes)) in sets.into_iter().enumerate() {
            let (labels, replicas) = (format!("labels: {{app: a{a}}}"), nodes.len());
            let container = format!("{{name: app, resources: {{requests: {{cpu: {}m}}}}}}", size * 600);
            let spec = format!("priority: {priority}, containers: [{container}], {}", rule.replace("OWN", &format!("a{a}")));
            let template = format!("template: {{metadata: {{{labels}}}, spec: {{{spec}}}}}");
            yaml += &format!("- {{kind: ReplicaSet, metadata: {{name: a{a}}}, spec: {{replicas: {replicas}, {template}}}}}\n");
            for (at, n) in nodes.into_iter().enumerate() {
                let owner = format!("{{apiVersion: apps/v1, kind: ReplicaSet, name: a{a}, controller: true}}");
                let meta = format!("name: a{a}-{at}, {labels}, ownerReferences: [{owner}]");
                let (node, phase) = if n < 4 { (format!("n{n}"), "Running") } else { ("''".into(), "Pending") };
                yaml += &format!("- {{kind: Pod, metadata: {{{meta}}}, spec: {{nodeName: {node}, {spec}}}, status: {{phase: {phase}}}}}\n");
            }
        }
        (cluster(&yaml), yaml)
    })
}

/// Each pod's name and node.
pub fn placements(cluster: &Cluster) -> Vec<String> {
    cluster.pods.iter().map(|pod| format!("{} {}", pod.metadata.name, pod.node)).collect()
}
