use super::*;
use crate::model::{Effect, Kind, NodeSpec, Object, Taint};
use crate::{
    cluster::KindCoverage,
    testing::{cluster, pod},
};
use crate::{model::CPU, simulation::Simulation};

#[test]
fn a_new_node_has_what_its_pool_gives_and_none_of_the_models_state() {
    let mut cluster = cluster(
        "- kind: Node
  metadata: {name: a, labels: {pool: web, openebs.io/nodename: a}}
  spec: {unschedulable: true, taints: [{key: gpu, effect: NoSchedule}, {key: node.kubernetes.io/unreachable, effect: NoExecute},
    {key: ToBeDeletedByClusterAutoscaler, effect: NoSchedule}]}
  status: {conditions: [{type: Ready, status: Unknown}], images: [{names: [app]}]}
- {kind: Node, metadata: {name: a-new-1}}
- {kind: CSINode, metadata: {name: a}, spec: {drivers: [{name: ebs, allocatable: {count: 3}}]}}",
    );
    let id = NodeTemplate::of(&cluster, 0).add_to(&mut cluster, 1)[0];
    let node = cluster.node(id);
    assert_eq!(node.metadata.labels.to_string(), "kubernetes.io/hostname=a-new-2,pool=web");
    assert_eq!(
        node.spec,
        NodeSpec {
            unschedulable: false,
            taints: vec![Taint::new("gpu", Effect::NoSchedule)],
            ..NodeSpec::default()
        }
    );
    assert!(node.failure().is_none() && node.status.images.is_empty());
    assert_eq!(cluster.csi_nodes.named("a-new-2").unwrap().spec.drivers[0].allocatable.count, Some(3));
}

#[test]
fn a_new_node_runs_only_daemons() {
    let objects = "- {kind: Node, metadata: {name: a}}
- {kind: DaemonSet, metadata: {name: logs}, spec: {template: {spec: {containers: [{resources: {limits: {cpu: 1}}}]}}}}
- {kind: DaemonSet, metadata: {name: huge}, spec: {template: {spec: {containers: [{resources: {requests: {cpu: 9}}}]}}}}
- {kind: DaemonSet, metadata: {name: gpu}, spec: {template: {spec: {nodeSelector: {gpu: 'yes'}}}}}
- {kind: Pod, metadata: {name: app}, spec: {nodeName: a}}
- {kind: Pod, metadata: {name: static, annotations: {kubernetes.io/config.mirror: x}}, spec: {nodeName: a}}
- {kind: Pod, metadata: {name: unread, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: u, controller: true}]}, spec: {nodeName: a}}";
    for (reach, want) in
        [(KindCoverage::All, "logs unread"), (KindCoverage::AssumedEmpty, "logs static unread")]
    {
        let mut cluster = cluster(objects);
        Arc::make_mut(&mut cluster.coverage).set(Kind::DaemonSet, reach);
        let id = NodeTemplate::of(&cluster, 0).add_to(&mut cluster, 1)[0];
        let pods = cluster.pods_on(id).map(|pod| pod.metadata.name.trim_end_matches("-a-new-1")).join(" ");
        assert_eq!((pods.as_str(), cluster.free(CPU)(id)), (want, 3000));
    }
}

#[test]
fn a_long_name_still_gives_a_valid_hostname() {
    let mut cluster = cluster(&format!("- {{kind: Node, metadata: {{name: {}}}}}", "abc.".repeat(30) + "z"));
    let id = NodeTemplate::of(&cluster, 0).add_to(&mut cluster, 1)[0];
    assert!(cluster.node_name(id).len() <= 63 && cluster.node_name(id).ends_with("abc-new-1"));
}

#[test]
fn nodes_of_one_pool_are_one_shape() {
    let cluster = cluster(
        "- {kind: Node, metadata: {name: a-gpu}, spec: {taints: [{key: gpu, effect: NoSchedule}]}}
- {kind: Node, metadata: {name: big}, status: {allocatable: {cpu: 16}}}
- {kind: Node, metadata: {name: control, labels: {node-role.kubernetes.io/control-plane: ''}}}
- {kind: Node, metadata: {name: web-1}, spec: {unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable}]}}
- {kind: Node, metadata: {name: web-2}, status: {allocatable: {memory: 8388612Ki}}}",
    );
    assert_eq!(
        template::node_shapes(&cluster).into_iter().map(|id| cluster.node_name(id)).join(" "),
        "web-2 big a-gpu"
    );
}

#[test]
fn nodes_are_added_until_the_pods_run() {
    let full = cluster(
        "- {kind: Node, metadata: {name: a, labels: {zone: x}}}
- {kind: Node, metadata: {name: b, labels: {zone: z}}}
- {kind: Pod, metadata: {name: on-a}, spec: {nodeName: a, containers: [{resources: {requests: {cpu: 4}}}]}}
- {kind: Pod, metadata: {name: on-b}, spec: {nodeName: b, containers: [{resources: {requests: {cpu: 4}}}]}}",
    );
    let selects = "labelSelector: {matchLabels: {app: web}}";
    let term = |kind: &str, key: &str| {
        format!(
            "affinity: {{{kind}: {{requiredDuringSchedulingIgnoredDuringExecution: [{{topologyKey: {key}, {selects}}}]}}}}"
        )
    };
    let spread = format!(
        "topologySpreadConstraints: [{{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, {selects}}}]"
    );
    let cases = [
        ("packed", vec![1; 9], String::new(), "a=3", 0),
        ("largest first", vec![1, 1, 3, 3], String::new(), "a=2", 0),
        ("too large", vec![5, 1], String::new(), "a=1", 1),
        ("selector", vec![1], "nodeSelector: {zone: z}".into(), "b=1", 0),
        ("pinned by hostname", vec![1], format!("nodeSelector: {{{HOSTNAME}: a}}"), "", 1),
        ("one per node", vec![1; 3], term("podAntiAffinity", HOSTNAME), "a=3", 0),
        ("one per zone", vec![1; 3], term("podAntiAffinity", "zone"), "a=1 b=1", 1),
        ("all on one node", vec![3; 2], term("podAffinity", HOSTNAME), "a=1", 1),
        ("spread", vec![2; 8], spread, "a=2 b=2", 0),
    ];
    for (name, cpus, rule, want, unhelped) in cases {
        let pods = cpus.iter().enumerate().map(|(n, cpu)| {
            let spec = format!("containers: [{{resources: {{requests: {{cpu: {cpu}}}}}}}], {rule}");
            Arc::new(pod(&format!("metadata: {{name: p{n}, labels: {{app: web}}}}, spec: {{{spec}}}")))
        });
        let pods = pods.collect_vec();
        let mut simulation = Simulation::with(&full, Default::default(), Some(&NodeSupply::copies(&full)));
        pods.iter().for_each(|pod| simulation.cluster.put(Object::Pod(pod.clone())));
        simulation.enqueue(&pods);
        simulation.settle();
        let nodes = simulation
            .added_nodes
            .iter()
            .map(|(like, n)| format!("{}={n}", full.node_name(like.like.unwrap())))
            .join(" ");
        assert_eq!(
            (nodes.as_str(), simulation.cluster.pod_index.on_node("").len()),
            (want, unhelped),
            "{name}"
        );
    }
}
