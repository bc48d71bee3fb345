use itertools::Itertools;

use super::*;
use crate::{model::Object, testing::generated_clusters};

#[test]
fn indexes_are_taken_over_only_for_the_same_nodes_and_pods() {
    let (earlier, _) = generated_clusters().next().unwrap();
    let pod = earlier.pods.iter().find(|pod| pod.is_bound()).unwrap().clone();
    let next = |objects| {
        Cluster::succeeding(Some(earlier.clone()), objects, Coverage::default(), earlier.version, earlier.now)
    };
    let same = next(earlier.objects.clone());
    assert!(std::ptr::eq(same.pod_index.on_node(&pod.node), earlier.pod_index.on_node(&pod.node)));

    let mut objects = earlier.objects.clone();
    objects.remove(&pod.metadata.reference());
    assert!(next(objects).pod_index.on_node(&pod.node).iter().all(|other| !other.is_same(&pod)));
}

#[test]
fn the_indexes_find_what_a_scan_finds() {
    let selectors = [
        "",
        "app=a1",
        "app in (a0,a2,a2,x)",
        "app!=a1",
        "app,disk notin (ssd)",
        "!app",
        "!disk",
        "topology.kubernetes.io/zone in (z1,z2)",
        "app=a1,app=a2",
        "app=a0,size>1",
        "size<3",
    ];
    for (mut cluster, yaml) in generated_clusters().take(30) {
        // The indexes have to follow changes, too.
        let (mut pod, mut node) =
            (Pod::clone(cluster.pods.get("default", "a0-0").unwrap()), Node::clone(cluster.node(1)));
        pod.metadata.labels.set("size", "2".into());
        node.metadata.labels = pod.metadata.labels.clone();
        cluster.put_pod(pod);
        cluster.put(Object::Node(node.into()));
        cluster.delete(&Kind::Pod.reference("default", "a1-0"));
        cluster.delete(&Kind::Node.reference("", "n2"));
        for budget in cluster.budgets.iter().map(|budget| budget.metadata.reference()).collect_vec() {
            cluster.delete(&budget);
        }
        for selector in selectors.map(|text| text.parse::<LabelSelector>().unwrap()) {
            let scan = |all: Vec<&Meta>| {
                let matching = all.into_iter().filter(|meta| selector.matches(&meta.labels));
                matching.map(|meta| meta.name.clone()).collect_vec()
            };
            let namespace = "default".into();
            let pods =
                cluster.pod_index.select(&namespace, &selector).map(|one| one.pod.metadata.name.clone());
            let all_pods = cluster.pods.iter().map(|pod| &pod.metadata).collect();
            assert_eq!(pods.sorted().collect_vec(), scan(all_pods), "{selector} in\n{yaml}");
            let metadata =
                Meta { kind: Kind::PodDisruptionBudget, namespace: namespace.clone(), ..Meta::default() };
            let mut budget = crate::model::Budget { metadata, ..Default::default() };
            budget.spec.selector = Some(selector.clone());
            cluster.put(Object::PodDisruptionBudget(budget.into()));
            for pod in cluster.pods.iter() {
                let found = cluster.budget_index.selecting(pod).len();
                assert_eq!(found, usize::from(selector.matches(&pod.metadata.labels)), "{selector}");
            }
            let nodes = cluster.node_index.selected_by(&selector);
            let nodes = nodes.iter().map(|node| cluster.node_name(node).clone()).collect_vec();
            assert_eq!(nodes, scan(cluster.nodes.iter().map(|node| &node.metadata).collect()), "{selector}");
        }
    }
}
