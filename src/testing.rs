//! Builders for unit tests. Objects are written as YAML, in the API's own shape.

use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Coverage, KindCoverage, NodeSet},
    generator::{Generator, Unplaced, Variety},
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

/// `cluster_of` a YAML list of objects.
pub fn cluster(yaml: &str) -> Cluster {
    cluster_of(&Vec::<Value>::deserialize(serde_yaml::Deserializer::from_str(yaml)).unwrap())
}

/// A wholly known 1.34.3 cluster at midnight on 2026-01-02.
pub fn cluster_of(written: &[Value]) -> Cluster {
    let mut objects = Objects::default();
    written.iter().for_each(|written| _ = objects.insert(object(written)));
    let mut coverage = Coverage::default();
    Kind::ALL.iter().for_each(|kind| coverage.set(*kind, KindCoverage::All));
    Cluster::new(objects, coverage, "1.34.3".parse().unwrap(), "2026-01-02T00:00:00Z".parse().unwrap())
}

/// The nodes' names, separated by spaces.
pub fn names(cluster: &Cluster, nodes: &NodeSet) -> String {
    nodes.iter().map(|node| cluster.node_name(node).as_str()).collect::<Vec<_>>().join(" ")
}

/// The generator's first clusters, some of whose pods are Pending, each with its objects as text.
pub fn generated_clusters() -> impl Iterator<Item = (Cluster, String)> {
    (0..60).map(|seed| {
        let objects = Generator::new(seed, Variety::Full).cluster(Unplaced::StaysPending).settled();
        (cluster_of(&objects), format!("seed {seed}: {}", json!(objects)))
    })
}

/// Each pod's name and node.
pub fn placements(cluster: &Cluster) -> Vec<String> {
    cluster.pods.iter().map(|pod| format!("{} {}", pod.metadata.name, pod.node)).collect()
}
