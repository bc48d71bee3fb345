//! What holds on any cluster: the commands agree with each other, and fixes keep their promises.

mod audit;
mod generated;

use std::{collections::BTreeSet, thread};

use generated::{PROXY_MILLICORES, app_of, inject_proxy, millicores_on, parallel_job};
use serde_json::{Value, json};

use crate::{
    generator::{Generator, Unplaced, Variety},
    support::*,
};

/// The interesting cases that have occurred.
type Seen = BTreeSet<String>;

const MIN_SEEDS: u64 = 3;
const MAX_SEEDS: u64 = 100;

/// Tries a property on one seed after another until each of `cases` has occurred. `PROPERTY_SEEDS` asks for more.
fn holds(cases: &[&str], property: impl Fn(&mut Generator, &mut Seen)) {
    struct Trying(u64);
    impl Drop for Trying {
        fn drop(&mut self) {
            if thread::panicking() {
                eprintln!("with seed {}", self.0);
            }
        }
    }
    let mut seen = Seen::new();
    let seeds = crate::generator::seeds("PROPERTY_SEEDS", 0..MIN_SEEDS);
    for seed in seeds.start.. {
        if seed >= seeds.end && cases.iter().all(|case| seen.contains(*case)) {
            return;
        }
        assert!(seed < seeds.end.max(seeds.start + MAX_SEEDS), "wanted {cases:?}, but saw {seen:?}");
        let _trying = Trying(seed);
        property(&mut Generator::new(seed, Variety::CpuOnly), &mut seen);
    }
}

fn with_outcome<'a>(report: &'a Value, outcome: &'a str) -> impl Iterator<Item = &'a Value> {
    items(&report["pods"]).iter().filter(move |pod| pod["outcome"] == outcome)
}

fn is_uncreated(pod: &Value) -> bool {
    rules(pod).iter().any(|rule| matches!(*rule, "ResourceQuota" | "StatefulSet"))
}

/// The cluster once `n0` is drained, as the report has it. A replacement has its predecessor's name.
fn after_drain(world: &World, report: &Value) -> World {
    let mut after = world.clone();
    after.edit("Node", "n0", |node| {
        node.spec(json!({"unschedulable": true})).taint("node.kubernetes.io/unschedulable", "")
    });
    for pod in items(&report["pods"]) {
        let name = text(&pod["name"]);
        match text(&pod["outcome"]) {
            "stays" | "blocked" => continue,
            "moves" => after.edit("Pod", name, |old| old.running_on(text(&pod["to"]))),
            "pending" if !is_uncreated(pod) => after.edit("Pod", name, |old| old.running_on("")),
            _ => after.remove("Pod", name),
        };
    }
    after
}

#[test]
fn a_replacement_that_moves_is_one_that_explain_says_fits() {
    holds(&["Deployment", "StatefulSet", "Job", "spread"], |generator, seen| {
        let world = generator.world(Unplaced::IsLeftOut);
        let report = world.drain("n0").json();
        for moved in with_outcome(&report, "moves") {
            let name = text(&moved["name"]);
            // A spread holds at the moment of binding, which the report shows only if no sibling moved too.
            let is_spread = world.get("Pod", name).0["spec"]["topologySpreadConstraints"].is_array();
            let has_company =
                items(&report["pods"]).iter().filter(|pod| pod["owner"] == moved["owner"]).count() > 1;
            let mut after = after_drain(&world, &report);
            after.edit("Pod", name, |pod| match is_spread && has_company {
                true => pod.running_on("").spec(json!({"topologySpreadConstraints": null})),
                false => pod.running_on(""),
            });
            let explained = after.explain(name).json();
            let pod = named(&explained["pods"], name);
            assert!(
                pod["verdict"] == "fits" && items(&pod["feasibleNodes"]).contains(&moved["to"]),
                "{moved}\n{pod}"
            );
            seen.insert(text(&moved["owner"]["kind"]).into());
            seen.extend((is_spread && !has_company).then(|| "spread".into()));
        }
    });
}

#[test]
fn a_stranded_replacement_has_the_reasons_that_explain_gives() {
    let cases =
        ["NodeResourcesFit", "InterPodAffinity", "PodTopologySpread", "VolumeBinding", "ResourceQuota"];
    holds(&cases, |generator, seen| {
        let world = generator.world(Unplaced::IsLeftOut);
        let report = world.drain("n0").json();
        if with_outcome(&report, "pending").next().is_none() {
            return;
        }
        let explained = after_drain(&world, &report).explain("").json();
        for stranded in with_outcome(&report, "pending") {
            let entry = match rules(stranded)[..] {
                // Explain names the pod that this one waits for, and that has its own turn here.
                ["StatefulSet"] => continue,
                _ if is_uncreated(stranded) => {
                    named(&explained["workloads"], text(&stranded["owner"]["name"]))
                }
                _ => named(&explained["pods"], text(&stranded["name"])),
            };
            assert_eq!(rules(stranded), rules(entry), "{stranded}\n{entry}");
            seen.extend(rules(entry).into_iter().map(String::from));
        }
    });
}

/// A quota that is just enough, or one millicore short, measures the pod that each command makes.
#[test]
fn every_command_makes_and_admits_the_same_pod() {
    holds(&["Deployment", "StatefulSet", "Job"], |generator, seen| {
        let mut world = generator.world(Unplaced::IsLeftOut);
        let kind = [deployment, stateful_set, parallel_job][seen.len() % 3];
        let workload =
            generator.template(kind("subject", 2)).pod_spec(json!({"topologySpreadConstraints": null}));
        for name in ["stays", "leaves", "spare"] {
            world.put(node(name).label(ZONE, "z0"));
        }
        inject_proxy(world.run(&workload, &["stays", "leaves"]), "subject");
        for (spare, expected) in [(0, &[][..]), (-1, &["ResourceQuota"])] {
            let mut short = world.cpu_quota(spare).clone();
            short.remove("Pod", "subject-1");
            let [drained, explained, checked] =
                [world.drain("leaves"), short.explain(""), short.check(&workload, "")].map(|run| run.json());
            assert_eq!(rules(&drained["pods"][0]), expected, "{drained}");
            let subject = items(&explained["workloads"]).iter().find(|short| short["name"] == "subject");
            assert_eq!(subject.map(rules).unwrap_or_default(), expected, "{explained}");
            assert_eq!(checked["workloads"][0]["placed"], 2 + spare, "{checked}");
        }
        seen.insert(workload.kind().into());
    });
}

#[test]
fn check_manifest_places_as_many_replicas_as_explain() {
    holds(&["none", "some", "all"], |generator, seen| {
        let (mut world, replicas) = (generator.world(Unplaced::IsLeftOut), 1 + generator.dice.below(6));
        // Pods that exist have passed admission.
        world.remove("ResourceQuota", "cpu");
        let new = generator.template(deployment("new", replicas as u32));
        let placed = world.check(&new, "").json()["workloads"][0]["placed"].clone();
        assert_eq!(world.run(&new, &vec![""; replicas]).explain("").json()["together"]["placed"], placed);
        seen.insert(
            if placed == 0 {
                "none"
            } else if placed == replicas {
                "all"
            } else {
                "some"
            }
            .into(),
        );
    });
}

/// The workloads whose pod template a fix changes, as it leaves them.
fn new_templates(fixed: &World, fix: &Value) -> Vec<Object> {
    let in_template = |step: &Value| text(&step["path"]).starts_with("/spec/template");
    let changes =
        items(&fix["changes"]).iter().filter(|change| items(&change["patch"]).iter().any(in_template));
    changes
        .map(|change| fixed.get(text(&change["target"]["kind"]), text(&change["target"]["name"])))
        .collect()
}

/// Applies the fix's other changes first, and then its new templates as a manifest.
fn assert_rolls_out(world: &World, fix: &Value, seen: &mut Seen) {
    let mut fixed = world.with_fix(fix);
    for new in new_templates(&fixed, fix) {
        fixed.put(world.get(new.kind(), new.name()));
        let run = fixed.check(&new, "");
        let is_stuck = run.json()["workloads"][0]["rollout"]["verdict"] == "stuck";
        assert!(!is_stuck || text(&fix["summary"]).contains("would not finish"), "{fix}\n{run}");
        seen.insert("template".into());
    }
}

#[test]
fn a_fix_for_a_pending_pod_opens_the_nodes_that_it_names() {
    holds(&["template", "add-nodes", "lower-request", "tolerate", "move-pods"], |generator, seen| {
        let world = generator.world(Unplaced::StaysPending);
        let report = world.explain("").json();
        let Some(pod) = items(&report["pods"]).iter().find(|pod| pod["verdict"] == "blocked") else { return };
        let name = text(&pod["name"]);
        for fix in items(&pod["fixes"]) {
            assert_rolls_out(&world, fix, seen);
            let mut fixed = world.with_fix(fix);
            let mut next = world.get("Pod", name);
            for new in new_templates(&fixed, fix) {
                if new.kind() == "Job" {
                    // A Job is replaced, and its pods end with it.
                    fixed.0.retain(|old| old.0["metadata"]["ownerReferences"][0]["name"] != new.name());
                }
                // The pod keeps its claims, and what was injected.
                let old = std::mem::replace(&mut next.0["spec"], new.0["spec"]["template"]["spec"].clone());
                next.0["spec"]["containers"]
                    .as_array_mut()
                    .unwrap()
                    .extend_from_slice(&items(&old["containers"])[1..]);
                next = next.spec(json!({"volumes": old["volumes"]}));
            }
            let then = fixed.put(next).explain(name).json();
            let feasible = items(&then["pods"][0]["feasibleNodes"]);
            assert!(items(&fix["opensNodes"]).iter().all(|node| feasible.contains(node)), "{fix}\n{then}");
            seen.extend(text(&fix["kind"]).split('+').map(String::from));
        }
    });
}

#[test]
fn a_fix_for_a_drain_or_a_manifest_gives_the_result_that_it_promises() {
    holds(&["template", "drain", "manifest"], |generator, seen| {
        let world = generator.world(Unplaced::IsLeftOut);
        for fix in items(&world.drain("n0").json()["fixes"]) {
            assert_rolls_out(&world, fix, seen);
            // The others take a controller's work or another flag to have their effect.
            let is_at_once =
                |kind| matches!(kind, "loosen-budget" | "delete-budget" | "set-quota" | "add-nodes");
            let has_daemons = world.all("DaemonSet").count() > 0;
            let kinds = text(&fix["kind"]);
            if kinds.split('+').all(is_at_once) && !(has_daemons && kinds.contains("add-nodes")) {
                let then = world.with_fix(fix).drain("n0");
                assert_eq!(
                    then.code == 0,
                    text(&fix["summary"]).contains("pod then runs again"),
                    "{fix}\n{then}"
                );
                seen.insert("drain".into());
            }
        }
        let (new, mut with_input) = (generator.template(deployment("new", 4)), world.clone());
        with_input.put(new.clone());
        for fix in items(&world.check(&new, "").json()["workloads"][0]["fixes"]) {
            let mut fixed = with_input.with_fix(fix);
            let new = fixed.get("Deployment", "new");
            let then = fixed.remove("Deployment", "new").check(&new, "");
            assert_eq!(then.code, 0, "{fix}\n{then}");
            seen.insert("manifest".into());
        }
    });
}

#[test]
fn autoscaled_blocks_exactly_when_the_reported_nodes_do() {
    let flags = |needed: &Value| {
        let flag = |more: &Value| format!(" --add-node {}={}", text(&more["like"]), more["count"]);
        items(needed).iter().map(flag).collect::<String>()
    };
    let cases = ["explain 0", "explain 1", "drain 0", "drain 1", "check 0", "check 1"];
    holds(&cases, |generator, seen| {
        let (mut crowded, world) =
            (generator.world(Unplaced::StaysPending), generator.world(Unplaced::IsLeftOut));
        if generator.dice.one_in(3) {
            crowded.put(pod("giant").cpu("5"));
        }
        let run = crowded.explain("--autoscaled");
        let nodes = flags(&run.json()["together"]["nodesNeeded"]);
        assert_eq!(crowded.explain(&nodes).code, run.code, "{run}");
        seen.extend((run.code == 1 || !nodes.is_empty()).then(|| format!("explain {}", run.code)));

        let run = world.drain("n0 --autoscaled");
        let nodes = flags(&run.json()["nodesNeeded"]);
        assert_eq!(world.drain(&format!("n0 {nodes}")).code, run.code, "{run}");
        seen.extend((!nodes.is_empty()).then(|| format!("drain {}", run.code)));

        // Its report has the nodes only in a sentence.
        let new = generator.template(deployment("new", 5));
        let run = world.check(&new, "--autoscaled");
        let pattern = regex::Regex::new(r"(\d+) (?:more )?(?:nodes? )?like (n\d)").unwrap();
        let report = run.json();
        let said = items(&report["diagnostics"]).iter().filter(|found| found["code"] == "needs-nodes");
        let counts = said.flat_map(|found| pattern.captures_iter(text(&found["message"])));
        let nodes: String = counts.map(|found| format!(" --add-node {}={}", &found[2], &found[1])).collect();
        assert_eq!(world.check(&new, &nodes).code, run.code, "{run}");
        seen.extend((run.code == 1 || !nodes.is_empty()).then(|| format!("check {}", run.code)));
    });
}

#[test]
fn no_drain_overfills_a_node_exceeds_a_quota_or_breaks_a_budget() {
    holds(&["full node", "quota", "budget", "never allows"], |generator, seen| {
        let world = generator.world(Unplaced::IsLeftOut);
        let report = world.drain("n0").json();
        let after = after_drain(&world, &report);
        for moved in with_outcome(&report, "moves") {
            let used = millicores_on(&after, text(&moved["to"]));
            assert!(used <= 4000, "{report}");
            seen.extend((used > 3500).then(|| "full node".into()));
            for quota in world.all("ResourceQuota") {
                assert!(
                    after.millicores_used() <= millicores(&quota.0["spec"]["hard"]["requests.cpu"]),
                    "{report}"
                );
                seen.insert("quota".into());
            }
        }
        for budget in world.all("PodDisruptionBudget") {
            let (app, spec) = (budget.name(), &budget.0["spec"]);
            let ready = |world: &World| {
                world.all("Pod").filter(|pod| app_of(pod) == app && !pod.node().is_empty()).count() as i64
            };
            let least = spec["minAvailable"]
                .as_i64()
                .unwrap_or_else(|| ready(&world) - spec["maxUnavailable"].as_i64().unwrap());
            assert!(ready(&after) >= least.min(ready(&world)), "{app}: {report}");
            seen.extend((ready(&after) < ready(&world)).then(|| "budget".into()));

            let workload =
                world.0.iter().find(|one| one.name() == app && one.0["apiVersion"] == "apps/v1").unwrap();
            let checked =
                world.ask("check-manifest app.yaml -o json", &[workload.clone(), budget.clone()]).json();
            if items(&checked["diagnostics"]).iter().any(|found| found["code"] == "budget-blocks-drains") {
                for pod in items(&report["pods"]).iter().filter(|pod| pod["owner"]["name"] == app) {
                    assert_eq!(pod["outcome"], "blocked", "{checked}");
                    seen.insert("never allows".into());
                }
            }
        }
    });
}

#[test]
fn no_more_replicas_are_placed_than_nodes_and_quota_hold() {
    holds(&["nodes", "quota"], |generator, seen| {
        let (world, size) =
            (generator.world(Unplaced::IsLeftOut), 10 * PROXY_MILLICORES + generator.dice.below(1000) as i64);
        let new = deployment("new", 40)
            .cpu(&format!("{size}m"))
            .pod_spec(json!({"tolerations": [{"operator": "Exists"}]}));
        let room: i64 =
            world.all("Node").map(|node| (4000 - millicores_on(&world, node.name())) / size).sum();
        let hard =
            world.all("ResourceQuota").map(|quota| millicores(&quota.0["spec"]["hard"]["requests.cpu"]));
        let allowed = hard.map(|hard| (hard - world.millicores_used()).max(0) / size).fold(room, i64::min);
        assert_eq!(world.check(&new, "").json()["workloads"][0]["placed"], allowed);
        seen.insert(if allowed < room { "quota" } else { "nodes" }.into());
    });
}

const COMMANDS: [&str; 3] = ["explain", "drain-simulate n0 --ignore-daemonsets", "check-manifest app.yaml"];

#[test]
fn the_exit_code_is_the_same_in_any_format_order_or_copy() {
    holds(&["0 0", "0 1", "1 0", "1 1", "2 0", "2 1"], |generator, seen| {
        let unplaced = generator.dice.pick(&[Unplaced::StaysPending, Unplaced::IsLeftOut]);
        let (world, input) = (generator.world(unplaced), [generator.template(deployment("new", 2))]);
        let mut shuffled = world.clone();
        shuffled.0.sort_by_cached_key(|_| generator.dice.below(1000));
        let sandbox = Sandbox::offline();
        sandbox.write("cluster.json", world.snapshot().to_string());
        sandbox.write("app.yaml", documents(input.clone()));
        sandbox.placement("snapshot --snapshot cluster.json saved.json").exits(0);
        for (at, command) in COMMANDS.iter().enumerate() {
            let code = world.ask(command, &input).code;
            let format = generator.dice.pick(&["json", "wide", "yaml", "markdown"]);
            world.ask(&format!("{command} -o {format}"), &input).exits(code);
            shuffled.ask(command, &input).exits(code);
            sandbox.placement(&format!("{command} --snapshot saved.json")).exits(code);
            seen.insert(format!("{at} {code}"));
        }
    });
}

#[test]
fn hiding_a_kind_never_lifts_a_block_in_silence() {
    holds(&["ResourceQuota", "PodDisruptionBudget"], |generator, seen| {
        let (world, input) =
            (generator.world(Unplaced::IsLeftOut), [generator.template(deployment("new", 2))]);
        for command in COMMANDS.map(|command| format!("{command} -o json")) {
            if world.ask(&command, &input).code != 1 {
                continue;
            }
            let (kinds, any) =
                (world.0.iter().map(Object::kind), world.0[generator.dice.below(world.0.len())].kind());
            let kinds = kinds.filter(|kind| ["ResourceQuota", "PodDisruptionBudget", any].contains(kind));
            for kind in kinds.collect::<BTreeSet<_>>() {
                let hidden = World(world.0.iter().filter(|object| object.kind() != kind).cloned().collect());
                let run = hidden.ask(&command, &input);
                if run.code == 0 {
                    let gaps = run.json()["notChecked"].to_string().to_lowercase();
                    assert!(gaps.contains(&kind.to_lowercase()), "without {kind}: {run}");
                    seen.insert(kind.into());
                }
            }
        }
    });
}
