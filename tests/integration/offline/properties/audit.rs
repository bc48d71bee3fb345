//! `audit` agrees with `drain-simulate` and `explain-pending`.

use serde_json::json;

use super::{generated::app_of, holds};
use crate::{generator::Unplaced, support::*};

#[test]
fn what_is_not_evictable_blocks_a_drain() {
    holds(&["held", "free"], |generator, seen| {
        let world = generator.world(Unplaced::IsLeftOut);
        for workload in
            items(&world.audit("").json()["workloads"]).iter().filter(|one| one["evictable"].is_boolean())
        {
            let pod = world.all("Pod").find(|pod| workload["name"] == app_of(pod)).unwrap();
            let report = world.drain(&format!("{} --pod-selector app={}", pod.node(), app_of(pod))).json();
            let to_evict = items(&report["pods"]).iter().filter(|one| one["outcome"] != "stays");
            let is_held = to_evict.clone().all(|one| one["outcome"] == "blocked");
            assert_eq!(workload["evictable"], !is_held, "{workload}\n{report}");
            seen.insert(if is_held { "held" } else { "free" }.into());
        }
    });
}

#[test]
fn what_does_not_come_back_is_what_explain_reports_once_the_pod_is_gone() {
    holds(&["back", "ResourceQuota", "TaintToleration", "PodTopologySpread"], |generator, seen| {
        let mut world = generator.world(Unplaced::IsLeftOut);
        if generator.dice.one_in(2) {
            world.edit("Node", "n0", |node| {
                node.spec(json!({"taints": [{"key": "drift", "effect": "NoSchedule"}]}))
            });
        }
        let report = world.audit("").json();
        for workload in items(&report["workloads"]).iter().filter(|one| one["kind"] == "Deployment") {
            let mut replicas = world.all("Pod").filter(|pod| workload["name"] == app_of(pod));
            let blocked = replicas.find_map(|pod| {
                // Its controller creates the replacement only if admission lets it.
                let gone = world.clone().remove("Pod", pod.name()).explain("").json();
                let refused = items(&gone["workloads"]).iter().find(|one| one["name"] == workload["name"]);
                let pending =
                    world.clone().edit("Pod", pod.name(), |pod| pod.running_on("")).explain("").json();
                let unplaced =
                    Some(named(&pending["pods"], pod.name())).filter(|one| one["verdict"] == "blocked");
                refused.or(unplaced).cloned()
            });
            assert_eq!(workload["comesBack"], blocked.is_none(), "{workload}\n{blocked:?}");
            let found = blocked.as_ref().map(rules);
            assert!(
                found.iter().flatten().all(|rule| rules(workload).contains(rule)),
                "{workload}\n{found:?}"
            );
            seen.extend(found.unwrap_or(vec!["back"]).into_iter().map(String::from));
        }
    });
}
