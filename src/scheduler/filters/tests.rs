//! Table tests per rule: a pod, the nodes that it fits, and the plugins that bar the others.

use itertools::Itertools;

use crate::{
    scheduler::{Filtered, scheduler_message},
    testing::{cluster, names, pod},
};

/// Each row is (case, the pod's fields, its feasible nodes).
#[track_caller]
fn check(rule: &str, objects: &str, rows: &[(&str, &str, &str)]) {
    let cluster = cluster(&format!("{NODES}{objects}"));
    for (case, fields, feasible) in rows {
        let pod = pod(&fields.replace("REQUIRED", "requiredDuringSchedulingIgnoredDuringExecution"));
        let filtered = Filtered::run(&cluster, &pod);
        assert_eq!(names(&cluster, &filtered.feasible), *feasible, "{case}");
        let rules = filtered.groups().into_iter().flat_map(|group| group.reasons).map(|reason| reason.rule());
        assert!(rules.unique().all(|found| rule.contains(found)), "{case}: another rule objects");
    }
}

const NODES: &str = "
- {kind: Node, metadata: {name: a, labels: {zone: east, gen: '3', topology.kubernetes.io/zone: east}}}
- {kind: Node, metadata: {name: b, labels: {zone: east, gen: '10', topology.kubernetes.io/zone: east}}}
- {kind: Node, metadata: {name: c, labels: {zone: west, topology.kubernetes.io/zone: west}}}
";

#[test]
fn taints_and_cordons() {
    let objects = "
- {kind: Node, metadata: {name: a}, spec: {taints: [{key: gpu, value: '5', effect: NoSchedule}]}}
- {kind: Node, metadata: {name: b}, spec: {unschedulable: true}}
- {kind: Node, metadata: {name: c}, spec: {taints: [{key: spot, effect: PreferNoSchedule}]}}";
    check(
        "TaintToleration NodeUnschedulable",
        objects,
        &[
            ("none", "spec: {}", "c"),
            ("equal", "spec: {tolerations: [{key: gpu, value: '5'}]}", "a c"),
            ("other value", "spec: {tolerations: [{key: gpu, value: '4'}]}", "c"),
            ("other effect", "spec: {tolerations: [{key: gpu, operator: Exists, effect: NoExecute}]}", "c"),
            ("greater", "spec: {tolerations: [{key: gpu, operator: Gt, value: '4'}]}", "a c"),
            ("blanket", "spec: {tolerations: [{operator: Exists}]}", "a b c"),
            ("operator from the future", "spec: {tolerations: [{key: gpu, operator: Near}]}", "c"),
        ],
    );
}

#[test]
fn node_affinity() {
    let terms =
        |terms| format!("spec: {{affinity: {{nodeAffinity: {{REQUIRED: {{nodeSelectorTerms: {terms}}}}}}}}}");
    check(
        "NodeAffinity",
        "",
        &[
            ("selector", "spec: {nodeSelector: {zone: east}}", "a b"),
            (
                "numbers, not text",
                &terms("[{matchExpressions: [{key: gen, operator: Gt, values: ['4']}]}]"),
                "b",
            ),
            (
                "NotIn takes no label",
                &terms("[{matchExpressions: [{key: gen, operator: NotIn, values: ['3']}]}]"),
                "b c",
            ),
            ("an empty term", &terms("[{}]"), ""),
            (
                "either term",
                &terms("[{}, {matchFields: [{key: metadata.name, operator: In, values: [c]}]}]"),
                "c",
            ),
        ],
    );
}

#[test]
fn host_ports() {
    let objects = "
- {kind: Pod, metadata: {name: x}, spec: {nodeName: a, containers: [{ports: [{hostPort: 80}]}]}}
- {kind: Pod, metadata: {name: y}, spec: {nodeName: b, containers: [{ports: [{hostPort: 80, hostIP: 127.0.0.2}]}]}}
- {kind: Pod, metadata: {name: z}, spec: {nodeName: c, containers: [{ports: [{hostPort: 80}]}]}, status: {phase: Failed}}";
    check(
        "NodePorts",
        objects,
        &[
            ("any address", "spec: {containers: [{ports: [{hostPort: 80}]}]}", "c"),
            ("own address", "spec: {containers: [{ports: [{hostPort: 80, hostIP: 127.0.0.1}]}]}", "b c"),
            ("other protocol", "spec: {containers: [{ports: [{hostPort: 80, protocol: UDP}]}]}", "a b c"),
            ("sidecar", "spec: {initContainers: [{restartPolicy: Always, ports: [{hostPort: 80}]}]}", "c"),
            ("init container", "spec: {initContainers: [{ports: [{hostPort: 80}]}]}", "a b c"),
        ],
    );
}

#[test]
fn resources_and_nominated_pods() {
    let objects = "
- {kind: Pod, metadata: {name: x}, spec: {nodeName: a, containers: [{resources: {requests: {cpu: 5}}}]}}
- {kind: Pod, metadata: {name: y}, spec: {priority: 5, containers: [{resources: {requests: {cpu: 3}}}]}, status: {nominatedNodeName: b}}";
    check(
        "NodeResourcesFit",
        objects,
        &[
            (
                "zero on an overcommitted node",
                "spec: {containers: [{resources: {requests: {cpu: 0}}}]}",
                "a b c",
            ),
            ("exactly what is left", "spec: {containers: [{resources: {requests: {cpu: 1}}}]}", "b c"),
            ("behind a nominated pod", "spec: {containers: [{resources: {requests: {cpu: 1001m}}}]}", "c"),
            ("ahead of it", "spec: {priority: 6, containers: [{resources: {requests: {cpu: 4}}}]}", "b c"),
            ("extended", "spec: {containers: [{resources: {requests: {example.com/gpu: 1}}}]}", ""),
        ],
    );
}

#[test]
fn topology_spread() {
    let objects = "
- {kind: Pod, metadata: {name: x, labels: {app: web, rev: old}}, spec: {nodeName: a}}
- {kind: Pod, metadata: {name: y, labels: {app: web}, deletionTimestamp: '2026-01-01T00:00:00Z'}, spec: {nodeName: c}}";
    let spread = |spec: &str, more: &str| {
        format!(
            "metadata: {{labels: {{app: web, rev: new}}}}, spec: {{{spec} topologySpreadConstraints: [{{maxSkew: 1, \
             whenUnsatisfiable: DoNotSchedule, labelSelector: {{matchLabels: {{app: web}}}}, {more}}}]}}"
        )
    };
    let east = "nodeSelector: {zone: east},";
    check(
        "PodTopologySpread NodeAffinity",
        objects,
        &[
            ("terminating pods are skipped", &spread("", "topologyKey: zone"), "c"),
            ("unlabelled nodes", &spread("", "topologyKey: gen"), "b"),
            ("own revision only", &spread("", "topologyKey: zone, matchLabelKeys: [rev]"), "a b c"),
            ("affinity honoured", &spread(east, "topologyKey: zone"), "a b"),
            ("affinity ignored", &spread(east, "topologyKey: zone, nodeAffinityPolicy: Ignore"), ""),
            ("too few domains", &spread(east, "topologyKey: zone, minDomains: 2"), ""),
        ],
    );
}

#[test]
fn pod_affinity() {
    let objects = "
- {kind: Pod, metadata: {name: db, labels: {app: db}}, spec: {nodeName: a}}
- kind: Pod
  metadata: {name: loner, namespace: other, labels: {app: cache}}
  spec:
    nodeName: c
    affinity:
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: zone, namespaceSelector: {}, labelSelector: {matchLabels: {noisy: 'yes'}}}";
    let term = |side: &str, app: &str, more: &str| {
        format!(
            "metadata: {{labels: {{app: web}}}}, spec: {{affinity: {{{side}: {{REQUIRED: \
             [{{labelSelector: {{matchLabels: {{app: {app}}}}}, {more}}}]}}}}}}"
        )
    };
    check(
        "InterPodAffinity",
        objects,
        &[
            ("beside", &term("podAffinity", "db", "topologyKey: zone"), "a b"),
            ("first of its group", &term("podAffinity", "web", "topologyKey: gen"), "a b"),
            ("own namespace only", &term("podAffinity", "cache", "topologyKey: zone"), ""),
            (
                "another namespace",
                &term("podAffinity", "cache", "topologyKey: zone, namespaces: [other]"),
                "c",
            ),
            ("apart", &term("podAntiAffinity", "db", "topologyKey: zone"), "c"),
            ("a key that no node has", &term("podAntiAffinity", "db", "topologyKey: az"), "a b c"),
            ("repelled", "metadata: {labels: {noisy: 'yes'}}", "a b"),
        ],
    );
}

#[test]
fn volumes() {
    let objects = "
- {kind: StorageClass, metadata: {name: local}, volumeBindingMode: WaitForFirstConsumer}
- {kind: StorageClass, metadata: {name: disk}, provisioner: disk, volumeBindingMode: WaitForFirstConsumer}
- {kind: CSINode, metadata: {name: a}, spec: {drivers: [{name: disk, allocatable: {count: 1}}]}}
- {kind: CSINode, metadata: {name: b}, spec: {drivers: [{name: disk, allocatable: {count: 25}}]}}
- {kind: PersistentVolume, metadata: {name: west, labels: {topology.kubernetes.io/zone: north__west}}}
- {kind: PersistentVolume, metadata: {name: held}, spec: {csi: {driver: disk, volumeHandle: held}}}
- kind: PersistentVolume
  metadata: {name: free}
  spec:
    storageClassName: local
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: gen, operator: In, values: ['10']}]}]}}
  status: {phase: Available}
- {kind: PersistentVolumeClaim, metadata: {name: zonal, annotations: &bound {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: west}}
- {kind: PersistentVolumeClaim, metadata: {name: held, annotations: *bound}, spec: {volumeName: held, accessModes: [ReadWriteOncePod]}}
- {kind: PersistentVolumeClaim, metadata: {name: one}, spec: {storageClassName: local}}
- {kind: PersistentVolumeClaim, metadata: {name: two}, spec: {storageClassName: local}}
- {kind: PersistentVolumeClaim, metadata: {name: new}, spec: {storageClassName: disk}}
- {kind: PersistentVolumeClaim, metadata: {name: classless}, spec: {storageClassName: gone}}
- {kind: Pod, spec: {nodeName: a, volumes: [{persistentVolumeClaim: {claimName: held}}, {iscsi: {iqn: x}}]}, metadata: {name: x}}";
    let claims = |names: &[&str]| {
        format!(
            "spec: {{volumes: [{}]}}",
            names.iter().map(|name| format!("{{persistentVolumeClaim: {{claimName: {name}}}}}")).join(", ")
        )
    };
    check(
        "VolumeBinding",
        objects,
        &[
            ("missing", &claims(&["nothing"]), ""),
            ("no such class", &claims(&["classless"]), ""),
            ("a local volume", &claims(&["one"]), "b"),
            ("one volume for two claims", &claims(&["one", "two"]), ""),
        ],
    );
    check("VolumeZone", objects, &[("zone label", &claims(&["zonal"]), "c")]);
    check("NodeVolumeLimits", objects, &[("one attachment too many", &claims(&["new"]), "b c")]);
    check(
        "VolumeRestrictions",
        objects,
        &[
            ("ReadWriteOncePod", &claims(&["held"]), ""),
            ("a disk in use", "spec: {volumes: [{iscsi: {iqn: x}}]}", "b c"),
        ],
    );
}

#[test]
fn the_message_follows_the_version_while_groups_keep_every_reason() {
    let mut cluster = cluster(&format!(
        "{NODES}- {{kind: Node, metadata: {{name: d}}, spec: {{taints: [{{key: k, value: v, effect: NoExecute}}]}}}}"
    ));
    let pod = pod("spec: {containers: [{resources: {requests: {cpu: 9}}}]}");
    for (version, taint) in [("1.34.1", "taint {k: v}"), ("1.34.2", "taint(s)")] {
        cluster.version = version.parse().unwrap();
        let groups = Filtered::run(&cluster, &pod).groups();
        assert_eq!(groups.iter().map(|group| group.reasons.len()).collect_vec(), [1, 2]);
        let want = format!("0/4 nodes are available: 1 node(s) had untolerated {taint}, 3 Insufficient cpu.");
        assert_eq!(scheduler_message(&cluster, &pod, &groups), want);
    }
}
