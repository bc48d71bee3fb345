//! Draws a scheduler profile, with the Services that its default spread goes by.

use serde_json::{Value, json};

use super::{Dice, HOSTNAME, PREFERRED, REQUIRED, ZONE, namespaced, probes::GPU};

const SCORERS: [&str; 6] = [
    "TaintToleration",
    "NodeAffinity",
    "PodTopologySpread",
    "InterPodAffinity",
    "NodeResourcesBalancedAllocation",
    "ImageLocality",
];

/// It has dice of its own, so that a seed draws the same cluster with a profile and without.
pub fn profile(seed: u64) -> Value {
    let dice = &mut Dice::new(!seed);
    let named = |name: &str| json!([{"name": name}]);
    let mut plugins = json!({});
    let weighted =
        json!([{"name": dice.pick(&["NodeResourcesFit", "NodeAffinity"]), "weight": dice.pick(&[0, 5, 10])}]);
    plugins[dice.pick(&["score", "multiPoint"])]["enabled"] = weighted;
    if dice.one_in(2) {
        plugins["score"]["disabled"] = named(dice.pick(&SCORERS));
    }
    if dice.one_in(3) {
        plugins["filter"]["disabled"] = named(dice.pick(&["TaintToleration", "NodeAffinity", "NodePorts"]));
    }
    if dice.one_in(4) {
        plugins["postFilter"]["disabled"] = named("DefaultPreemption");
    }
    let mut configured = vec![("NodeResourcesFit", fit_arguments(dice, seed))];
    let on_ssd = json!({"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]});
    let outside_zone = json!({"matchExpressions": [{"key": ZONE, "operator": "NotIn", "values": ["z1"]}]});
    let affinity = json!({REQUIRED: {"nodeSelectorTerms": [outside_zone]}, PREFERRED: [{"weight": 30, "preference": on_ssd}]});
    let constraints = [HOSTNAME, ZONE].map(|key| {
        json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": dice.pick(&["DoNotSchedule", "ScheduleAnyway"])})
    });
    let optional = [
        ("NodeAffinity", json!({"addedAffinity": affinity})),
        (
            "PodTopologySpread",
            json!({"defaultingType": "List", "defaultConstraints": constraints[dice.below(2)..]}),
        ),
        (
            "InterPodAffinity",
            json!({"ignorePreferredTermsOfExistingPods": dice.one_in(2), "hardPodAffinityWeight": 20}),
        ),
        (
            "NodeResourcesBalancedAllocation",
            json!({"resources": [{"name": "cpu"}, {"name": "memory"}, {"name": GPU}]}),
        ),
    ];
    configured.extend(optional.into_iter().filter(|_| dice.one_in(2)));
    let configured: Vec<_> =
        configured.into_iter().map(|(name, args)| json!({"name": name, "args": args})).collect();
    json!({"schedulerName": "default-scheduler", "plugins": plugins, "pluginConfig": configured})
}

fn fit_arguments(dice: &mut Dice, seed: u64) -> Value {
    let resources = ["cpu", "memory", GPU].map(|name| json!({"name": name, "weight": dice.pick(&[1, 3, 8])}));
    // Seeds take turns, so that a few of them meet every strategy.
    let kind = ["MostAllocated", "RequestedToCapacityRatio", "LeastAllocated"][(seed / 2 % 3) as usize];
    let mut strategy = json!({"type": kind, "resources": resources[..1 + dice.below(3)]});
    if kind == "RequestedToCapacityRatio" {
        let points = [(10, 0), (40, 9), (85, 10), (100, 2)]
            .map(|(used, score)| json!({"utilization": used, "score": score}));
        strategy["requestedToCapacityRatio"] = json!({"shape": points});
    }
    json!({"scoringStrategy": strategy, "ignoredResources": dice.pick(&[&[][..], &[GPU]])})
}

pub fn configuration(profile: &Value) -> Value {
    json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "profiles": [profile]})
}

/// One for each of the first workloads.
pub fn services() -> impl Iterator<Item = Value> {
    ["a0", "a1", "a2"].into_iter().map(|app| {
        namespaced(
            "v1",
            "Service",
            &format!("all-{app}"),
            json!({"spec": {"clusterIP": "None", "selector": {"app": app}}}),
        )
    })
}
