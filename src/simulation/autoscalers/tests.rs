use std::sync::Arc;

use itertools::{Itertools, iproduct};
use proptest::{
    collection::vec,
    sample::select,
    strategy::{Strategy, ValueTree},
    test_runner::TestRunner,
};

use super::*;
use crate::{
    model::{CAPACITY_TYPE, INSTANCE_TYPE, InstanceType, Offering, ResourceList, ZONE},
    simulation::{NodeSupply, Policy, Simulation, with_enough_nodes},
    testing::{cluster, pod, seeded},
};

const CPU_LABEL: &str = "karpenter.k8s.aws/instance-cpu";

fn size(cores: i64, reserved: i64) -> ResourceList {
    let amounts = [
        ("cpu", format!("{}m", cores * 1000 - reserved)),
        ("memory", format!("{}Gi", cores * 4)),
        ("pods", "20".into()),
    ];
    amounts.into_iter().map(|(name, amount)| (name.into(), amount.parse().unwrap())).collect()
}

/// `m2`, `m4` and `m16`, by their cores, in zones `a` and `b`. Spot is cheaper.
fn with_types(mut cluster: Cluster) -> Cluster {
    let one = |cores: i64| InstanceType {
        name: format!("m{cores}").into(),
        labels: [(INSTANCE_TYPE, format!("m{cores}")), (CPU_LABEL, cores.to_string())]
            .map(|(key, value)| (key.into(), value.into()))
            .into_iter()
            .collect(),
        capacity: size(cores, 0),
        allocatable: size(cores, 100),
        offerings: iproduct!(["a", "b"], [("spot", 0.4), ("on-demand", 1.0)])
            .map(|(zone, (kind, rate))| Offering {
                zone: zone.into(),
                capacity_type: kind.into(),
                price: Some(rate * cores as f64),
            })
            .collect(),
    };
    cluster.instance_types = Some([2, 4, 16].map(one).into());
    cluster
}

fn pool(name: &str, spec: &str, template: &str) -> String {
    let class = "nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}";
    format!(
        "- {{kind: NodePool, metadata: {{name: {name}}}, spec: {{template: {{spec: {{{class}, {template}}}}}, {spec}}}}}\n"
    )
}

/// A full `m4` in zone `a`.
fn full_node(pool: &str) -> String {
    let labels = format!(
        "{NODE_POOL}: {pool}, {INSTANCE_TYPE}: m4, {CPU_LABEL}: '4', {ZONE}: a, {CAPACITY_TYPE}: spot"
    );
    format!(
        "- {{kind: Node, metadata: {{name: old, labels: {{{labels}}}}}, status: {{capacity: {{cpu: 4, memory: 16Gi}}, allocatable: {{cpu: 3900m, memory: 16Gi, pods: 20}}}}}}
- {{kind: Pod, metadata: {{name: old, labels: {{app: web}}}}, spec: {{nodeName: old, {}}}}}\n",
        cpu("3900m")
    )
}

fn cpu(amount: &str) -> String {
    format!("containers: [{{resources: {{requests: {{cpu: {amount}}}}}}}]")
}

fn spread(key: &str) -> String {
    format!(
        "topologySpreadConstraints: [{{topologyKey: {key}, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {{matchLabels: {{app: web}}}}}}]"
    )
}

fn apart(key: &str) -> String {
    format!(
        "affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{{topologyKey: {key}, labelSelector: {{matchLabels: {{app: web}}}}}}]}}}}"
    )
}

/// The pool, type and zone of the node that would come, or else the verdict and each pool's cause.
fn answer(cluster: &Cluster, spec: &str) -> String {
    let pod = pod(&format!("metadata: {{labels: {{app: web}}}}, spec: {{{spec}}}"));
    let answer = Autoscalers::of(cluster).unwrap().scale_up(cluster, &pod);
    let cause = |block: &PoolBlock| match &block.cause {
        NoNode::Limit { needed, .. } => format!("limit {}", needed / 1000),
        NoNode::Taint(_) => "taint".into(),
        NoNode::Label { key, .. } | NoNode::Topology { key, .. } | NoNode::ReservedSelector(key) => {
            key.to_string()
        }
        NoNode::TooLarge { .. } => "size".into(),
        NoNode::NotReady { message, .. } | NoNode::Backoff(message) => format!("halt {message}"),
        NoNode::MaxSize(most) => format!("max {most}"),
        NoNode::Unschedulable(trial) => trial.group.reasons[0].rule().into(),
        _ => "other".into(),
    };
    match &answer.node {
        Some(node) => {
            let labels =
                [INSTANCE_TYPE, ZONE].into_iter().filter_map(|key| node.node().metadata.labels.get(key));
            answer.pool().into_iter().chain(labels).join(" ")
        }
        None if answer.doubts.is_empty() => format!("no: {}", answer.blocks.iter().map(cause).join(", ")),
        None => "unknown".into(),
    }
}

#[test]
fn karpenter_answers_with_and_without_the_instance_types() {
    let plain = pool("main", "", "");
    let small =
        pool("main", "", &format!("requirements: [{{key: {CPU_LABEL}, operator: Lt, values: ['5']}}]"));
    let tainted = pool("main", "", "taints: [{key: team, effect: NoSchedule}]");
    let daemon = format!("{plain}- {{kind: DaemonSet, spec: {{template: {{spec: {{{}}}}}}}}}\n", cpu("500m"));
    let class = |status: &str| {
        format!("{plain}- {{kind: EC2NodeClass, metadata: {{name: default}}, status: {{{status}}}}}\n")
    };
    let (one, select) = (cpu("1"), |labels: &str| format!("{}, nodeSelector: {{{labels}}}", cpu("1")));
    let prefers_b = format!(
        "{one}, affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: \
         [{{weight: 1, preference: {{matchExpressions: [{{key: {NODE_POOL}, operator: In, values: [batch]}}]}}}}]}}}}"
    );
    let with_batch = |weight| format!("{plain}{}", pool("batch", &format!("weight: {weight}"), ""));
    let claim = format!(
        "{}- {{kind: NodeClaim, metadata: {{name: c, creationTimestamp: '2026-01-01T23:59:00Z', labels: {{{NODE_POOL}: main}}}},
            status: {{capacity: {{cpu: 2}}, allocatable: {{cpu: 2, pods: 9}}, conditions: [{{type: Launched, status: 'True'}}]}}}}\n",
        pool("main", "limits: {cpu: 6}", "")
    );
    for (name, pools, spec, typed, bare) in [
        ("the cheapest type", &plain, one.clone(), "main m2 a", "main m4 a"),
        ("larger than any seen", &plain, cpu("8"), "main m16 a", "unknown"),
        ("larger than any", &plain, cpu("16"), "no: size", "unknown"),
        ("larger than the pool allows", &small, cpu("8"), "no: size", "no: size"),
        ("DaemonSets count", &daemon, cpu("1500m"), "main m4 a", "main m4 a"),
        ("a full limit", &pool("main", "limits: {cpu: 5}", ""), one.clone(), "no: limit 6", "no: limit 8"),
        ("room for a small type", &pool("main", "limits: {cpu: 6}", ""), one.clone(), "main m2 a", "unknown"),
        (
            "a limit on nodes",
            &pool("main", "limits: {nodes: 1}", ""),
            one.clone(),
            "no: limit 2",
            "no: limit 2",
        ),
        ("a node under way", &claim, one.clone(), "main", "main"),
        ("a taint", &tainted, one.clone(), "no: taint", "no: taint"),
        ("a custom label", &plain, select("disk: ssd"), "no: disk", "no: disk"),
        (
            "a hostname",
            &plain,
            select("kubernetes.io/hostname: x"),
            "no: kubernetes.io/hostname",
            "no: kubernetes.io/hostname",
        ),
        (
            "an unseen zone",
            &plain,
            select("failure-domain.beta.kubernetes.io/zone: b"),
            "main m2 b",
            "unknown",
        ),
        (
            "a zone without a subnet",
            &class("subnets: [{zone: a}]"),
            select(&format!("{ZONE}: b")),
            &format!("no: {ZONE}"),
            &format!("no: {ZONE}"),
        ),
        (
            "an unready class",
            &class("conditions: [{type: Ready, status: 'False', message: lost}]"),
            one.clone(),
            "no: halt lost",
            "no: halt lost",
        ),
        (
            "spread to a zone without nodes",
            &plain,
            format!("{one}, {}", spread(ZONE)),
            "main m2 b",
            "unknown",
        ),
        (
            "no zone left",
            &class("subnets: [{zone: a}]"),
            format!("{one}, {}", apart(ZONE)),
            &format!("no: {ZONE}"),
            &format!("no: {ZONE}"),
        ),
        ("by weight", &with_batch(1), one.clone(), "batch m2 a", "batch m4 a"),
        ("then from Z to A", &with_batch(0), one.clone(), "main m2 a", "main m4 a"),
        ("a preference outranks both", &with_batch(0), prefers_b.clone(), "batch m2 a", "batch m4 a"),
        ("and is given up", &plain, prefers_b, "main m2 a", "main m4 a"),
    ] {
        let cluster = cluster(&format!("{pools}{}", full_node("main")));
        assert_eq!(
            [answer(&with_types(cluster.clone()), &spec), answer(&cluster, &spec)],
            [typed, bare],
            "{name}"
        );
    }
}

fn status(text: &str) -> String {
    format!(
        "- {{kind: ConfigMap, metadata: {{name: cluster-autoscaler-status, namespace: kube-system}}, data: {{status: {text:?}}}}}\n"
    )
}

fn group_status(name: &str, [target, most]: [usize; 2], scale_up: &str) -> [String; 2] {
    let time = "2026-01-01 23:59:55.5 +0000 UTC";
    let sizes = format!("cloudProviderTarget: {target}, maxSize: {most}");
    [
        format!("time: {time}\nnodeGroups:\n- name: {name}\n  health: {{status: Healthy, {sizes}}}\n  scaleUp: {{status: {scale_up}}}\n"),
        format!(
            "Cluster-autoscaler status at {time}:\nCluster-wide:\n  Health:      Healthy (ready=1)\n\nNodeGroups:\n  Name:        {name}\n  \
             Health:      Healthy (ready=1 cloudProviderTarget={target} (minSize=0, maxSize={most}))\n  ScaleUp:     {scale_up} (ready=1)\n"
        ),
    ]
    .map(|text| status(&text))
}

const EKS_GROUP: &str = "eks-web-4ac1b2d3-0000-1111-2222-333344445555";
const EKS_NODE: &str = "metadata: {name: ip-1, labels: {eks.amazonaws.com/nodegroup: web}}";

#[test]
fn cluster_autoscaler_grows_the_group_of_a_node_on_each_cloud() {
    let gke = "https://example.com/projects/p/zones/a/instanceGroups/gke-c-web-1a2b-grp";
    let aks = "metadata: {name: n}, spec: {providerID: 'azure:///x/virtualMachineScaleSets/aks-web-12-vmss/virtualMachines/0'}";
    let gke_node = |zone| format!("metadata: {{name: gke-c-web-1a2b-x9, labels: {{{ZONE}: {zone}}}}}");
    for (group, node, sizes, scale_up, wanted, want) in [
        (EKS_GROUP, EKS_NODE, [1, 2], "NoActivity", "1", EKS_GROUP),
        (gke, &gke_node("a"), [1, 2], "NoActivity", "1", &format!("{gke} a")),
        (gke, &gke_node("b"), [1, 2], "NoActivity", "1", "unknown"),
        ("aks-web-12-vmss", aks, [1, 2], "NoActivity", "1", "aks-web-12-vmss"),
        (&EKS_GROUP.replace("web", "web-spot"), EKS_NODE, [0, 2], "NoActivity", "1", "unknown"),
        (EKS_GROUP, EKS_NODE, [1, 1], "NoActivity", "1", "no: max 1"),
        (EKS_GROUP, EKS_NODE, [2, 2], "InProgress", "1", EKS_GROUP),
        (EKS_GROUP, EKS_NODE, [1, 2], "Backoff", "1", "no: halt "),
        (EKS_GROUP, EKS_NODE, [1, 2], "NoActivity", "5", "no: NodeResourcesFit"),
    ] {
        for status in group_status(group, sizes, scale_up) {
            let cluster = cluster(&format!("{status}- {{kind: Node, {node}}}"));
            assert_eq!(answer(&cluster, &cpu(wanted)), want, "{status}");
        }
    }
}

#[test]
fn an_old_status_promises_nothing() {
    for status in group_status(EKS_GROUP, [1, 2], "NoActivity") {
        let cluster = cluster(&format!("{}- {{kind: Node, {EKS_NODE}}}", status.replace("23:59", "20:00")));
        assert_eq!(answer(&cluster, &cpu("1")), "unknown", "{status}");
    }
}

fn pending(count: usize, name: &str, spec: &str) -> String {
    (0..count)
        .map(|at| {
            format!(
                "- {{kind: Pod, metadata: {{name: {name}-{at}, labels: {{app: web}}}}, spec: {{{spec}}}}}\n"
            )
        })
        .join("")
}

fn assuming(cluster: &Cluster) -> Cluster {
    let mut cluster = cluster.clone();
    cluster.node_growth = crate::cluster::NodeGrowth::Assumed;
    cluster
}

/// With the nodes that `--autoscaled` counts on there from the start.
fn grown(cluster: &Cluster) -> Cluster {
    let grown =
        with_enough_nodes(cluster, &NodeSupply::for_estimate(&assuming(cluster)), |larger, supply| {
            let mut simulation = Simulation::with(larger, Policy::default(), Some(supply));
            simulation.enqueue(larger.pod_index.on_node(""));
            simulation.settle();
            (simulation.cluster, simulation.added_nodes)
        });
    grown.map_or(cluster.clone(), |grown| grown.answer)
}

#[test]
fn pods_share_the_cheapest_nodes_that_hold_them() {
    for (limits, count, rule, want) in [
        ("", 3, String::new(), "m4, 0 left"),
        ("", 18, String::new(), "m16 m4, 0 left"),
        ("", 3, apart("kubernetes.io/hostname"), "m2 m2 m2, 0 left"),
        ("limits: {cpu: 10}", 4, apart("kubernetes.io/hostname"), "m2 m2 m2, 1 left"),
        ("limits: {nodes: 2}", 18, String::new(), "m16, 3 left"),
    ] {
        let pods = pending(count, "web", &format!("{}, {rule}", cpu("1")));
        let after =
            grown(&with_types(cluster(&format!("{}{}{pods}", pool("main", limits, ""), full_node("main")))));
        let types =
            after.pretended.iter().filter_map(|node| after.node(node).metadata.labels.get(INSTANCE_TYPE));
        let found = format!("{}, {} left", types.sorted().join(" "), after.pod_index.on_node("").len());
        assert_eq!(found, want, "{limits} {count} {rule}");
    }
}

/// Pools `p0` and `p1`, perhaps a node group, and Pending pods that fit no node.
fn generated() -> impl Iterator<Item = String> {
    let needs = |key: &str, operator: &str, values: &str| {
        format!("requirements: [{{key: {key}, operator: {operator}, values: [{values}]}}]")
    };
    let templates = vec![
        String::new(),
        needs(ZONE, "In", "a"),
        needs(ZONE, "NotIn", "a"),
        needs(CPU_LABEL, "Lt", "'5'"),
        needs(CAPACITY_TYPE, "In", "on-demand"),
        needs("tier", "Exists", ""),
        "taints: [{key: team, effect: NoSchedule}]".into(),
    ];
    let limits =
        vec!["", "limits: {cpu: 9}", "limits: {cpu: 24}", "limits: {nodes: 2}", "limits: {memory: 40Gi}"];
    let rules = vec![
        String::new(),
        format!("nodeSelector: {{{ZONE}: b}}"),
        "nodeSelector: {tier: gold}".into(),
        format!("nodeSelector: {{{CAPACITY_TYPE}: on-demand}}"),
        "tolerations: [{operator: Exists}]".into(),
        spread(ZONE),
        apart(ZONE),
        apart("kubernetes.io/hostname"),
    ];
    let pools = vec((select(limits), select(templates)), 2);
    let sets = vec((1..7usize, select(vec!["500m", "1900m", "3", "7"]), select(rules)), 1..4);
    let (parts, mut runner) = ((pools, sets, 0..6usize), TestRunner::new(seeded()));
    (0..150).map(move |_| {
        let (pools, sets, most) = parts.new_tree(&mut runner).unwrap().current();
        let pools =
            pools.iter().enumerate().map(|(at, (limit, template))| pool(&format!("p{at}"), limit, template));
        let sets = sets.iter().enumerate().map(|(at, (count, size, rule))| {
            pending(*count, &format!("s{at}"), &format!("{}, {rule}", cpu(size)))
        });
        let group = (1..3).contains(&most).then(|| {
            let [status, _] = group_status(EKS_GROUP, [1, most + 1], "NoActivity");
            format!("{status}- {{kind: Node, {EKS_NODE}, spec: {{unschedulable: true}}}}\n")
        });
        let daemon = format!("- {{kind: DaemonSet, spec: {{template: {{spec: {{{}}}}}}}}}\n", cpu("100m"));
        pools.chain(sets).chain(group).chain([full_node("p0"), daemon]).join("")
    })
}

#[test]
fn an_offered_node_runs_its_pod_and_less_knowledge_never_changes_a_sure_answer() {
    let mut verdicts = Vec::new();
    for yaml in generated() {
        let bare = cluster(&yaml);
        let typed = with_types(bare.clone());
        let firsts = bare.pod_index.on_node("").iter().filter(|pod| pod.metadata.name.ends_with("-0"));
        for pod in firsts.filter(|pod| crate::scheduler::Filtered::run(&bare, pod).feasible.is_empty()) {
            let [guess, truth] = [&bare, &typed].map(|cluster| {
                let answer = Autoscalers::of(cluster).unwrap().scale_up(cluster, pod);
                if let Some(template) = &answer.node {
                    let mut simulation = Simulation::new(cluster);
                    let node = template.add_to(&mut simulation.cluster, 1)[0];
                    simulation.enqueue([pod]);
                    simulation.settle();
                    let placed = simulation.outcome(&pod.metadata.reference()).and_then(Result::ok);
                    assert_eq!(
                        placed.map(|pod| pod.node.clone()).as_ref(),
                        Some(simulation.cluster.node_name(node)),
                        "{yaml}"
                    );
                }
                answer.verdict()
            });
            assert!(
                guess == truth || guess == ScaleUpVerdict::Unknown,
                "{guess:?} for {} in\n{yaml}",
                pod.metadata.name
            );
            verdicts.push(guess);
        }
    }
    assert_eq!(verdicts.into_iter().counts().values().filter(|count| **count > 10).count(), 3);
}

#[test]
fn no_pool_passes_its_limit_or_launches_what_it_forbids() {
    let mut at_limit = 0;
    for (yaml, has_types) in generated().cartesian_product([true, false]) {
        let before = if has_types { with_types(cluster(&yaml)) } else { cluster(&yaml) };
        let after = grown(&before);
        for pool in after.node_pools.iter() {
            let is_own = |node: &&Arc<crate::model::Node>| {
                node.metadata.labels.get(NODE_POOL) == Some(&pool.metadata.name)
            };
            let nodes = after.nodes.iter().filter(is_own).collect_vec();
            for (resource, limit) in pool.spec.limits.iter() {
                let used: i128 = nodes
                    .iter()
                    .map(|node| node.capacity().get(resource).map_or(1000, |has| has.milli()))
                    .sum();
                assert!(used <= limit.milli(), "{used} {resource} of {} in\n{yaml}", pool.metadata.name);
                at_limit += usize::from(used == limit.milli());
            }
            for (node, wanted) in iproduct!(
                nodes.iter().filter(|node| !node.metadata.name.starts_with("old")),
                &pool.spec.template.spec.requirements
            ) {
                assert!(
                    wanted.requirement().accepts(node.metadata.labels.get(&wanted.key)),
                    "{} in\n{yaml}",
                    node.metadata.labels
                );
            }
        }
        for group in after.autoscaler_status().into_iter().flat_map(|status| status.node_groups) {
            assert!(
                after.nodes.iter().filter(|node| group.has(node)).count() <= group.health.max_size,
                "{yaml}"
            );
        }
    }
    assert!(at_limit > 10, "{at_limit}");
}
