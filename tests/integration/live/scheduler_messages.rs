//! The plugin computes what the real scheduler says, filter by filter.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn computed_messages_equal_the_real_schedulers() {
    let Some(mut lab) = Lab::start() else { return };
    build_cluster(&lab);
    lab.sync_scheduler();
    let cases = blocked_pods();
    lab.create(cases.iter().map(|(pod, _)| pod.clone()));
    let gated = pod("gated").pod_spec(json!({"schedulingGates": [{"name": "example.com/approval"}]}));
    lab.create([gated, pod("orphan").pod_spec(json!({"schedulerName": "absent-scheduler"}))]);
    let conditions: Vec<_> =
        cases.iter().map(|(pod, _)| lab.wait_for_condition(pod, "PodScheduled", "False")).collect();

    let admin = lab.user(User::Admin);
    let report = admin.placement("explain -o json").exits(1).json();
    for ((pod, rule), condition) in cases.iter().zip(&conditions) {
        let found = named(&report["pods"], pod.name());
        assert_scheduler_message(found, text(&condition["message"]));
        assert_eq!(found["verdict"], "blocked", "{found:#}");
        assert_eq!(found["observed"]["message"], condition["message"], "{found:#}");
        assert!(rules(found).contains(rule), "{rule} is not blamed in {found:#}");
        let mut grouped: Vec<_> =
            items(&found["groups"]).iter().flat_map(|group| items(&group["nodes"])).map(text).collect();
        grouped.sort_unstable();
        assert_eq!(grouped, ["a1", "b1", "cordoned", "full", "tainted"], "{found:#}");
    }

    assert_eq!(named(&report["pods"], "gated")["verdict"], "gated");
    admin.placement("explain gated").exits(1).prints(&["example.com/approval"]);
    admin.placement("explain orphan").prints(&["absent-scheduler"]);
    // The scheduler names neither the taint, nor the port's holder, nor what lies behind a first failure.
    admin.placement("explain port").exits(1).prints(&["dedicated=db:NoSchedule", "8080", "resident-"]);
    let hidden = admin.placement("explain cpu --node tainted").exits(1);
    hidden.prints(&["dedicated=db:NoSchedule", "64"]);
}

/// Only `a1` and `b1` take an ordinary pod, and each has a resident that is in the way of some.
fn build_cluster(lab: &Lab) {
    let resident = |node: &str| {
        pod(&format!("resident-{node}"))
            .on(node)
            .label("app", "resident")
            .cpu("1")
            .container(host_port())
            .pod_spec(pod_affinity("podAntiAffinity", "intruder", HOSTNAME))
    };
    let single_writer = json!({"accessModes": ["ReadWriteOncePod"]});
    let bound = [
        claim("pinned", "pinned"),
        claim("zonal", "zonal"),
        claim("solo", "solo").spec(single_writer.clone()),
    ];
    lab.create([
        node("a1").label(ZONE, "a").label("disk", "ssd"),
        node("b1").label(ZONE, "b").label("disk", "hdd"),
        node("tainted").label(ZONE, "c").taint("dedicated", "db"),
        node("cordoned").label(ZONE, "a").spec(json!({"unschedulable": true})),
        node("full").allocatable(json!({"pods": "1"})),
        resident("a1"),
        resident("b1"),
        pod("writer").on("full").mounts("solo"),
        local_volume("pinned", "pinned", "tainted"),
        local_volume("solo", "solo", "full").spec(single_writer),
        local_volume("zonal", "zonal", "a1")
            .label(ZONE, "c")
            .spec(json!({"local": null, "nodeAffinity": null, "hostPath": {"path": "/mnt/disk"}})),
        object("storage.k8s.io/v1", "StorageClass", "manual").with(
            json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}),
        ),
        claim("unmatched", "manual"),
        claim("classless", "absent"),
    ]);
    lab.create(bound.clone());
    for claim in &bound {
        lab.wait_until(claim, |claim| claim["status"]["phase"] == "Bound");
    }
}

/// Pods that no node takes, each with the rule that it was built to break.
fn blocked_pods() -> Vec<(Object, &'static str)> {
    let select = |name, labels| pod(name).pod_spec(json!({"nodeSelector": labels}));
    let node_affinity = |name, term: Value| {
        let required =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        pod(name).pod_spec(json!({"affinity": {"nodeAffinity": required}}))
    };
    let init = |name, cpu: &str, restart: Value| {
        pod(name).pod_spec(json!({"initContainers": [{
            "name": "init", "image": "example.com/init:1", "restartPolicy": restart,
            "resources": {"requests": {"cpu": cpu}},
        }]}))
    };
    let spread = |name, key: &str| {
        pod(name).label("app", "resident").pod_spec(json!({"topologySpreadConstraints": [{
            "maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": "resident"}},
        }]}))
    };
    let limits = |name, limits: Value| pod(name).container(json!({"resources": {"limits": limits}}));
    let disk = json!({"key": "disk", "operator": "NotIn", "values": ["ssd", "hdd"]});
    let by_name = json!({"key": "metadata.name", "operator": "In", "values": ["tainted"]});
    vec![
        (select("cordon", json!({HOSTNAME: "cordoned"})), "NodeUnschedulable"),
        (select("taint", json!({ZONE: "c"})), "TaintToleration"),
        (select("selector", json!({"disk": "nvme"})), "NodeAffinity"),
        (node_affinity("not-in", json!({"matchExpressions": [disk]})), "NodeAffinity"),
        (node_affinity("by-name", json!({"matchFields": [by_name]})), "NodeAffinity"),
        (pod("port").container(host_port()), "NodePorts"),
        (pod("cpu").cpu("64"), "NodeResourcesFit"),
        (pod("one-millicore-over").cpu("3001m"), "NodeResourcesFit"),
        (limits("two-shortages", json!({"cpu": "5", "memory": "9Gi"})), "NodeResourcesFit"),
        (limits("gpu", json!({"example.com/gpu": "1"})), "NodeResourcesFit"),
        (init("init", "3500m", Value::Null), "NodeResourcesFit"),
        (init("sidecar", "2", json!("Always")).cpu("2"), "NodeResourcesFit"),
        (pod("pod-level").pod_spec(json!({"resources": {"requests": {"cpu": "3500m"}}})), "NodeResourcesFit"),
        (pod("second-writer").mounts("solo"), "VolumeRestrictions"),
        (pod("no-class").mounts("classless"), "VolumeBinding"),
        (pod("no-claim").mounts("absent"), "VolumeBinding"),
        (pod("no-volume").mounts("unmatched"), "VolumeBinding"),
        (pod("pinned").mounts("pinned"), "VolumeBinding"),
        (pod("zonal").mounts("zonal"), "VolumeZone"),
        (spread("skew", ZONE), "PodTopologySpread"),
        (spread("no-domain", "example.com/rack"), "PodTopologySpread"),
        (pod("lonely").pod_spec(pod_affinity("podAffinity", "absent", ZONE)), "InterPodAffinity"),
        (pod("shy").pod_spec(pod_affinity("podAntiAffinity", "resident", ZONE)), "InterPodAffinity"),
        (pod("intruder"), "InterPodAffinity"),
    ]
}

fn host_port() -> Value {
    json!({"ports": [{"containerPort": 80, "hostPort": 8080}]})
}

fn pod_affinity(kind: &str, app: &str, key: &str) -> Value {
    let term = json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}});
    json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}
