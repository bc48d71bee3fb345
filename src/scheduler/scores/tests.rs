use itertools::Itertools;

use super::*;
use crate::{
    model::*,
    testing::{cluster, names, pod},
};

const NODES: &str = "
- {kind: Node, metadata: {name: a, labels: {topology.kubernetes.io/zone: east, disk: ssd}},
   status: {images: [{names: ['app:latest'], sizeBytes: 1572864000}]}}
- {kind: Node, metadata: {name: b, labels: {topology.kubernetes.io/zone: east}},
   spec: {taints: [{key: spot, effect: PreferNoSchedule}]}}
- {kind: Node, metadata: {name: c}}
- {kind: Service, spec: {selector: {app: web}}}
- {kind: ReplicaSet, metadata: {name: web}, spec: {selector: {matchLabels: {tier: front}}}}
- kind: Pod
  metadata: {name: web-0, labels: {app: web, tier: front}}
  spec:
    nodeName: a
    containers: [{resources: {requests: {cpu: 2, memory: 0}}}]
    affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
      [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: cache}}}]}}
";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const MEMORY_ONLY: &str = "spec: {containers: [{resources: {requests: {memory: 4Gi}}}]}";

/// One plugin's weighted scores, in the order of the nodes.
fn scored(cluster: &Cluster, plugin: Plugin, fields: &str) -> String {
    let scores = Scores::of(cluster, &pod(fields), cluster.all_nodes());
    let found = scores.by_plugin.iter().find(|(which, _)| *which == plugin);
    found.map_or("silent".into(), |(_, scores)| scores.iter().join(" "))
}

#[test]
fn each_plugin_scores_as_the_scheduler_does() {
    use Plugin::*;
    let web = "labelSelector: {matchLabels: {app: web}}";
    let spread = |when: &str| {
        format!(
            "metadata: {{labels: {{app: web}}}}, spec: {{topologySpreadConstraints: \
             [{{topologyKey: {ZONE}, maxSkew: 1, whenUnsatisfiable: {when}, {web}}}]}}"
        )
    };
    let prefers = |weight, key| {
        format!("{{weight: {weight}, preference: {{matchExpressions: [{{key: {key}, operator: Exists}}]}}}}")
    };
    let node_terms =
        |terms: String| format!("spec: {{affinity: {{nodeAffinity: {{{PREFERRED}: [{terms}]}}}}}}");
    let avoids = format!(
        "spec: {{affinity: {{podAntiAffinity: {{{PREFERRED}: [{{weight: 5, podAffinityTerm: {{topologyKey: {ZONE}, {web}}}}}]}}}}}}"
    );
    let owned =
        "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]}";
    let cases = [
        ("a soft taint", TaintToleration, "".into(), "300 0 300"),
        ("a tolerated one", TaintToleration, "spec: {tolerations: [{key: spot}]}".into(), "silent"),
        (
            "weights add up",
            NodeAffinity,
            node_terms(format!("{}, {}", prefers(30, "disk"), prefers(10, ZONE))),
            "200 50 0",
        ),
        ("a preference that none meets", NodeAffinity, node_terms(prefers(1, "gpu")), "0 0 0"),
        ("spread by a Service", PodTopologySpread, "metadata: {labels: {app: web}}".into(), "44 88 200"),
        ("spread by the owner", PodTopologySpread, owned.into(), "44 88 200"),
        ("nothing to spread by", PodTopologySpread, "".into(), "silent"),
        ("a node without the pod's own key", PodTopologySpread, spread("ScheduleAnyway"), "200 200 0"),
        ("a hard constraint ends the defaults", PodTopologySpread, spread("DoNotSchedule"), "silent"),
        ("preferred anti-affinity", InterPodAffinity, avoids, "0 0 200"),
        ("a placed pod requires it", InterPodAffinity, "metadata: {labels: {app: cache}}".into(), "200 0 0"),
        ("unset cpu counts as 100m", NodeResourcesFit, MEMORY_ONLY.into(), "48 73 73"),
        ("memory evens out cpu", NodeResourcesBalancedAllocation, MEMORY_ONLY.into(), "100 75 75"),
        ("an untagged image", ImageLocality, "spec: {containers: [{image: app}]}".into(), "48 0 0"),
        (
            "an image that none holds",
            ImageLocality,
            "spec: {containers: [{image: 'app:2'}]}".into(),
            "silent",
        ),
    ];
    let cluster = cluster(NODES);
    for (name, plugin, fields, want) in cases {
        assert_eq!(scored(&cluster, plugin, &fields), want, "{name}");
    }
}

#[test]
fn balance_differs_by_version() {
    for (version, fields, want) in
        [("1.32", "", "75 100 100"), ("1.33", "", "silent"), ("1.36", MEMORY_ONLY, "87 62 62")]
    {
        let mut cluster = cluster(NODES);
        cluster.version = version.parse().unwrap();
        assert_eq!(scored(&cluster, Plugin::NodeResourcesBalancedAllocation, fields), want, "{version}");
    }
}

#[test]
fn images_follow_a_what_if_and_leave_its_base_alone() {
    let images =
        |cluster: &Cluster| scored(cluster, Plugin::ImageLocality, "spec: {containers: [{image: app}]}");
    let base = cluster(NODES);
    assert_eq!(images(&base), "48 0 0");
    let (mut what_if, mut twin) = (base.clone(), Node::clone(base.node(0)));
    twin.metadata.name = "d".into();
    what_if.put(Object::Node(twin.into()));
    assert_eq!((images(&what_if).as_str(), images(&base).as_str()), ("74 0 0 74", "48 0 0"));
}

#[test]
fn the_nominated_node_wins_unscored() {
    let cluster = cluster(NODES);
    for (fields, want) in
        [("", "c"), ("status: {nominatedNodeName: b}", "b"), ("status: {nominatedNodeName: gone}", "c")]
    {
        assert_eq!(
            names(&cluster, &likely_nodes(&cluster, &pod(fields), cluster.all_nodes(), None)),
            want,
            "{fields}"
        );
    }
}

#[test]
fn leaving_out_the_nodes_that_cannot_catch_up_changes_no_choice() {
    let objects = (0..2 * ALWAYS_SCORED).flat_map(|n| {
        let requests = serde_json::json!({"cpu": format!("{}m", n * 37 % 3000), "memory": format!("{}Mi", n * 701 % 7000)});
        let spec = serde_json::json!({"nodeName": format!("n{n}"), "containers": [{"resources": {"requests": requests}}]});
        [
            serde_json::json!({"kind": "Node", "metadata": {"name": format!("n{n}")}}),
            serde_json::json!({"kind": "Pod", "metadata": {"name": format!("p{n}")}, "spec": spec}),
        ]
    });
    let cluster = crate::testing::cluster_of(&Vec::from_iter(objects));
    // A pod without requests gets no score for balance, so the leader is never far enough ahead.
    for (cpu, memory, leaves_out) in [("100m", "1Gi", true), ("900m", "1Mi", true), ("0", "0", false)] {
        let pod = crate::testing::pod(&format!(
            "spec: {{containers: [{{resources: {{requests: {{cpu: {cpu}, memory: {memory}}}}}}}]}}"
        ));
        let [all, leaders] = [Scores::of_all, Scores::of_leaders]
            .map(|of| of(Subject::of(&cluster, &pod), cluster.all_nodes().to_vec()));
        assert_eq!(leaders.best().to_vec(), all.best().to_vec());
        assert_eq!(leaders.nodes.len() < all.nodes.len(), leaves_out, "{cpu}");
    }
}
