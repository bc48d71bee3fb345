//! A plan for a drain by hand has to hold under tie-breaks that the planner never saw.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{run::obstacle_kind, *};
use crate::{
    analysis::drain::Verdict,
    generator::{self, Generator, Variety},
    model::ZONE,
    simulation::{Order, Rank},
    testing,
};

const NODES: usize = 9;
const TIE_BREAKS: u64 = 50;

/// Three zones that are a third to a half full, mostly of large pods that cannot leave their zone.
fn tight_zones(seed: u64) -> Vec<Value> {
    let mut dice = Generator::new(seed, Variety::Full).dice;
    let zone = |node: usize| format!("z{}", node % 3);
    let node =
        |at| json!({"kind": "Node", "metadata": {"name": format!("n{at}"), "labels": {ZONE: zone(at)}}});
    let (mut objects, mut used) = ((0..NODES).map(node).collect_vec(), [0; NODES]);
    let wanted = NODES * (1100 + 100 * dice.below(10));
    for name in (0..).map(|serial| format!("app{serial}")) {
        if used.iter().sum::<usize>() >= wanted {
            break;
        }
        let (millicores, replicas) = ([250, 500, 750, 1000, 1500][dice.below(5)], 2 + dice.below(2));
        let roomiest = (0..NODES).min_by_key(|at| used[*at]).unwrap();
        let home = (dice.below(4) > 0).then(|| zone(roomiest));
        let spec = json!({
            "containers": [{"name": "app", "resources": {"requests": {"cpu": format!("{millicores}m")}}}],
            "nodeSelector": home.as_ref().map_or(json!({}), |home| json!({ZONE: home})),
        });
        let (labels, selector) = (json!({"app": name}), json!({"matchLabels": {"app": name}}));
        let template = json!({"metadata": {"labels": labels}, "spec": spec});
        objects.push(json!({"kind": "ReplicaSet", "metadata": {"name": name},
            "spec": {"replicas": replicas, "selector": selector, "template": template}}));
        if dice.below(2) == 0 {
            objects.push(json!({"kind": "PodDisruptionBudget", "metadata": {"name": name},
                "spec": {"selector": selector, "maxUnavailable": 1}}));
        }
        let allowed = (0..NODES).filter(|at| home.as_ref().is_none_or(|home| *home == zone(*at)));
        for at in allowed.sorted_by_key(|at| used[*at]).take(replicas) {
            used[at] += millicores;
            let owner =
                json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "controller": true});
            let mut pod = json!({"kind": "Pod", "spec": spec,
                "metadata": {"name": format!("{name}-{at}"), "labels": labels, "ownerReferences": [owner]},
                "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
            pod["spec"]["nodeName"] = format!("n{at}").into();
            objects.push(pod);
        }
    }
    objects
}

#[test]
fn on_tight_zones_a_plan_holds_under_other_tie_breaks() {
    let (mut planned, mut refused, mut shared_waves) = (0, 0, 0);
    for seed in generator::seeds("PROPERTY_SEEDS", 0..16) {
        let cluster = testing::cluster_of(&tight_zones(seed));
        let nodes = cluster.all_nodes().iter().collect();
        let question = UpgradeQuestion { nodes, options: UpgradeOptions::default(), arguments: Vec::new() };
        let upgrade = at_todays_pace(&cluster, &question, &|_| false).unwrap();
        if upgrade.verdict() != Verdict::Completes {
            refused += 1;
            continue;
        }
        planned += 1;
        shared_waves += NODES - upgrade.waves.len();
        let pool = &upgrade.pools[0].pool;
        let drain = wave_plan(pool);
        for draw in 0..TIE_BREAKS {
            let mut series = Series::new(&cluster, &drain);
            for (at, wave) in upgrade.waves.iter().enumerate() {
                let order =
                    Order { rank: Rank::Shuffled(u64::MAX - draw * 100 - at as u64), ..Order::default() };
                let step = series.in_order(&drain, &wave.nodes, None, &order);
                let place = format!("seed {seed}, draw {draw}, wave {at}");
                assert_eq!(step.results().find_map(|result| obstacle_kind(pool, result)), None, "{place}");
                for outage in &step.outages {
                    assert!(
                        upgrade.outages.iter().any(|named| named.workload == *outage.workload()),
                        "{place}: {outage:?}"
                    );
                }
                series.advance(&step);
            }
        }
    }
    // The zones have to be tight enough to refuse some plans, and loose enough for waves of several nodes.
    assert!(planned >= 3 && refused > 0 && shared_waves > planned, "{planned} {refused} {shared_waves}");
}

/// The width of the first wave on 30 nodes that each run one pod of this size, planned under one tie-break.
fn first_wave_with_pods_of(cpu: &str) -> usize {
    let objects = (0..30).flat_map(|at| {
        let (node, name) = (format!("n{at}"), format!("app{at}"));
        let containers = json!([{"name": "app", "resources": {"requests": {"cpu": cpu}}}]);
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "controller": true});
        [
            json!({"kind": "Node", "metadata": {"name": node}}),
            json!({"kind": "ReplicaSet", "metadata": {"name": name},
                "spec": {"replicas": 1, "template": {"spec": {"containers": containers}}}}),
            json!({"kind": "Pod", "metadata": {"name": name, "ownerReferences": [owner]},
                "spec": {"nodeName": node, "containers": containers},
                "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}),
        ]
    });
    let mut cluster = testing::cluster_of(&objects.collect_vec());
    Arc::make_mut(&mut cluster.limits).upgrade_futures = 1;
    let nodes = cluster.all_nodes().iter().collect();
    let question = UpgradeQuestion { nodes, options: UpgradeOptions::default(), arguments: Vec::new() };
    at_todays_pace(&cluster, &question, &|_| false).unwrap().waves[0].nodes.len()
}

#[test]
fn of_two_widths_that_are_played_at_once_the_first_wave_has_the_wider_that_holds() {
    // By the sums, 26 nodes can go. Both that and two thirds of it hold.
    assert_eq!(first_wave_with_pods_of("400m"), 26);
    // By the sums 17 can go, but each of the other 13 has room for only one more pod.
    assert_eq!(first_wave_with_pods_of("1500m"), 17 * 2 / 3);
}
