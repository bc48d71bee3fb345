//! Table tests: a claim's requests, and the nodes that can serve them.

use std::sync::Arc;

use super::{DeviceGap, device_gap};
use crate::{
    cluster::{Cluster, KindCoverage},
    model::*,
    scheduler::{Filtered, bind::bind, scheduler_message},
    testing::{cluster, names, pod},
};

/// Node `a` has two large devices, `b` three small ones of which one is held and one tainted, `c` none.
const DEVICES: &str = "
- {kind: Node, metadata: {name: a}}
- {kind: Node, metadata: {name: b}}
- {kind: Node, metadata: {name: c}}
- kind: DeviceClass
  metadata: {name: gpu}
  spec: {extendedResourceName: x.io/gpu, selectors: [{cel: {expression: 'device.driver == \"x.io\"'}}]}
- kind: ResourceSlice
  metadata: {name: a}
  spec:
    {driver: x.io, nodeName: a, pool: {name: a, generation: 2}, devices: [
      {name: d0, attributes: {numa: {int: 0}, fast: {bool: true}, v: {version: 2.1.0}}, capacity: {memory: {value: 80Gi}}},
      {name: d1, attributes: {numa: {int: 1}, fast: {bool: true}, v: {version: 2.1.0}}, capacity: {memory: {value: 80Gi}}}]}
- {kind: ResourceSlice, metadata: {name: old}, spec: {driver: x.io, nodeName: a, pool: {name: a}, devices: [{name: d9}]}}
- kind: ResourceSlice
  metadata: {name: b}
  spec:
    {driver: x.io, nodeName: b, pool: {name: b}, devices: [
      {name: d0, attributes: {x.io/numa: {int: 0}, v: {version: 1.0.0}}, capacity: {memory: {value: 16Gi}}},
      {name: d1, attributes: {numa: {int: 0}, v: {version: 1.0.0}}, capacity: {memory: {value: 16Gi}}},
      {name: d2, attributes: {numa: {int: 0}, v: {version: 1.0.0}}, capacity: {memory: {value: 16Gi}},
       taints: [{key: hot, effect: NoSchedule}]}]}
- {kind: Pod, metadata: {name: holder}, spec: {nodeName: b, resourceClaims: [{name: g, resourceClaimName: held}]}}
- kind: ResourceClaim
  metadata: {name: held}
  spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu}}]}}
  status:
    reservedFor: [{resource: pods, name: holder}]
    allocation:
      devices: {results: [{driver: x.io, pool: b, device: d0}]}
      nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [b]}]}]}
";

fn with_template(devices: &str) -> Cluster {
    let devices = devices.replace("GPU", "deviceClassName: gpu");
    cluster(&format!(
        "{DEVICES}- {{kind: ResourceClaimTemplate, metadata: {{name: t}}, spec: {{spec: {{devices: {{{devices}}}}}}}}}"
    ))
}

fn exactly(fields: &str) -> String {
    format!("requests: [{{name: r, exactly: {{GPU, {fields}}}}}]")
}

fn claiming(name: &str, source: &str) -> Pod {
    pod(&format!("metadata: {{name: {name}}}, spec: {{resourceClaims: [{{name: g, {source}}}]}}"))
}

fn templated(name: &str) -> Pod {
    claiming(name, "resourceClaimTemplateName: t")
}

fn feasible(cluster: &Cluster, pod: &Pod) -> String {
    names(cluster, &Filtered::run(cluster, pod).feasible)
}

#[test]
fn requests() {
    let tolerant = "count: 2, tolerations: [{key: hot, operator: Exists}]";
    let first_of_a = "selectors: [{cel: {expression: 'device.attributes[\"x.io\"].numa == 0'}}]";
    for (case, devices, want) in [
        ("one", exactly("count: 1"), "a b"),
        ("held and tainted do not count", exactly("count: 2"), "a"),
        ("nor does an old generation", exactly("count: 3"), ""),
        ("tolerated", exactly(tolerant), "a b"),
        ("all", exactly("allocationMode: All"), "a"),
        ("admin access", exactly("count: 2, adminAccess: true"), "a b"),
        ("alike", exactly(tolerant) + ", constraints: [{matchAttribute: x.io/numa}]", "b"),
        (
            "alike in what some lack",
            exactly("count: 1") + ", constraints: [{matchAttribute: x.io/fast}]",
            "a",
        ),
        (
            "fallback",
            "requests: [{name: r, firstAvailable: [{name: x, GPU, count: 9}, {name: y, GPU}]}]".into(),
            "a b",
        ),
        (
            "backtracking",
            format!("requests: [{{name: r, exactly: {{GPU}}}}, {{name: s, exactly: {{GPU, {first_of_a}}}}}]"),
            "a",
        ),
    ] {
        let cluster = with_template(&devices);
        assert_eq!(feasible(&cluster, &templated("p")), want, "{case}");
        assert_eq!(device_gap(&cluster, &templated("p")), None, "{case}");
    }
}

#[test]
fn selectors() {
    for (expression, want, sure) in [
        (r#"device.capacity["x.io"].memory.compareTo(quantity("40Gi")) >= 0"#, "a", true),
        (r#"device.attributes["x.io"].v.isLessThan(semver("2.0.0"))"#, "b", true),
        (r#"has(device.attributes["x.io"].fast)"#, "a", true),
        (r#""fast" in device.attributes["other.io"]"#, "", true),
        (r#"has(device.attributes["other.io"].fast)"#, "", true),
        (r#"device.attributes["x.io"].absent == 1"#, "", true),
        (r#"device.attributes["x.io"]["absent"] == 1"#, "", true),
        (r#"device.attributes["x.io"].absent == 1 || true"#, "a b", true),
        (r#"device.attributes["x.io"].fast"#, "a", false),
        ("unheardOf(device)", "a b", false),
        ("device.(", "a b", false),
        (&format!("[device.driver]{}.size() == 0", ".map(s, s + s)".repeat(40)), "a b", false),
        (&format!("1{} == 0", "+1".repeat(4000)), "a b", false),
    ] {
        let cluster =
            with_template(&exactly(&format!("selectors: [{{cel: {{expression: '{expression}'}}}}]")));
        assert_eq!(feasible(&cluster, &templated("p")), want, "{expression}");
        assert_eq!(device_gap(&cluster, &templated("p")).is_none(), sure, "{expression}");
    }
}

#[test]
fn the_schedulers_words() {
    let cluster = with_template("requests: [{name: r, exactly: {deviceClassName: tpu}}]");
    for (source, want) in [
        ("resourceClaimName: absent", "could not find ResourceClaim \"default/absent\""),
        ("resourceClaimTemplateName: absent", "pod \"default/p\": ResourceClaim not created yet"),
        ("resourceClaimTemplateName: t", "request r: device class tpu does not exist"),
        ("resourceClaimName: held", "2 resourceclaim not available on the node"),
    ] {
        let pod = claiming("p", source);
        let message = scheduler_message(&cluster, &pod, &Filtered::run(&cluster, &pod).groups());
        assert_eq!(message, format!("0/3 nodes are available: {want}."), "{source}");
    }
}

#[test]
fn binding_takes_devices_and_deleting_gives_them_back() {
    let mut cluster = with_template(&exactly("count: 2"));
    let first = bind(&mut cluster, &templated("first"), 0);
    assert_eq!(feasible(&cluster, &templated("second")), "");
    cluster.delete(&first.metadata.reference());
    assert_eq!(feasible(&cluster, &templated("second")), "a");

    let sharer = bind(&mut cluster, &claiming("sharer", "resourceClaimName: held"), 1);
    cluster.delete(&Kind::Pod.reference("default", "holder"));
    assert_eq!(feasible(&cluster, &claiming("p", "resourceClaimName: held")), "b");
    cluster.delete(&sharer.metadata.reference());
    assert_eq!(feasible(&cluster, &claiming("p", "resourceClaimName: held")), "a b");
}

#[test]
fn a_class_stands_behind_an_extended_resource_from_1_36() {
    let mut cluster = cluster(DEVICES);
    let pod = pod("spec: {containers: [{name: c, resources: {requests: {x.io/gpu: 2}}}]}");
    assert_eq!(feasible(&cluster, &pod), "");
    cluster.version = "1.36".parse().unwrap();
    assert_eq!(feasible(&cluster, &pod), "a");
}

#[test]
fn what_is_not_known_bars_no_node_and_is_named() {
    let (known, pod) = (with_template(&exactly("count: 9")), templated("p"));
    let mut old = known.clone();
    old.version = "1.33".parse().unwrap();
    let mut dump = known.clone();
    Arc::make_mut(&mut dump.coverage).set(Kind::ResourceSlice, KindCoverage::AssumedEmpty);
    let capacity = with_template(&exactly("capacity: {}"));
    for (cluster, gap) in [
        (old, DeviceGap::Version),
        (dump, DeviceGap::Unread(Kind::ResourceSlice)),
        (capacity, DeviceGap::Request),
    ] {
        assert_eq!(feasible(&cluster, &pod), "a b c", "{gap:?}");
        assert_eq!(device_gap(&cluster, &pod), Some(gap));
    }
}

/// Answers are remembered per thread, and a new cluster indexes its devices afresh.
#[test]
fn remembered_answers_follow_every_change() {
    let mut cluster = with_template(&exactly("count: 1"));
    let waiting = |name: &str| claiming(name, "resourceClaimTemplateName: t");
    let mut seen = Vec::new();
    for step in ["p", "q", "r", "-holder", "-p", "s"] {
        let first = Filtered::run(&cluster, &waiting(step)).feasible.first();
        match (step.strip_prefix('-'), first) {
            (Some(name), _) => cluster.delete(&Kind::Pod.reference("default", name)),
            (None, node) => _ = bind(&mut cluster, &waiting(step), node.unwrap()),
        }
        let fresh =
            Cluster::new(Objects::clone(&cluster), (*cluster.coverage).clone(), cluster.version, cluster.now);
        let feasible = |cluster: &Cluster| names(cluster, &Filtered::run(cluster, &waiting("next")).feasible);
        let plain = std::thread::spawn(move || {
            names(&fresh, &Filtered::run(&fresh, &claiming("next", "resourceClaimTemplateName: t")).feasible)
        });
        seen.push(feasible(&cluster));
        assert_eq!(seen.last(), Some(&plain.join().unwrap()), "after {step}");
    }
    assert_eq!(seen, ["a b", "b", "", "b", "a b", "b"]);
}
