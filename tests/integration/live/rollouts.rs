//! Each scenario predicts a rollout, then really applies it, and compares.
//!
//! Old pods stop only when the test lets them, which is the worst timing that a prediction assumes.

use std::{collections::BTreeSet, thread};

use serde_json::{Value, json};

use crate::support::*;

const NEW_IMAGE: &str = "example.com/app:2";
const FOR_EVER: u32 = 100_000;
/// For how many polls a rollout has to stand still to count as stuck.
const POLLS_UNTIL_STUCK: usize = 80;

/// A namespace with two nodes of its own, `NAME-a` and `NAME-b`, and one workload, `app`.
struct Scene<'a> {
    lab: &'a Lab,
    admin: Sandbox,
    name: &'static str,
}

impl Scene<'_> {
    fn write(&self, workload: &Object) {
        let in_scene =
            workload.clone().namespace(self.name).pod_spec(json!({"nodeSelector": {"scene": self.name}}));
        self.admin.write("app.yaml", documents([in_scene]));
    }

    fn kubectl(&self, arguments: &str) {
        self.admin.shell(&format!("kubectl -n {} {arguments}", self.name)).exits(0);
    }

    fn pods(&self) -> Vec<Value> {
        let mut pods = self.lab.list("pods", self.name);
        pods.retain(|pod| pod["metadata"]["labels"]["app"] == "app");
        pods
    }

    /// The events that tell of a pod that was refused or found no node.
    fn failure_events(&self) -> BTreeSet<String> {
        let events = self.lab.list("events", self.name);
        let is_failure =
            |event: &&Value| event["reason"] == "FailedCreate" || event["reason"] == "FailedScheduling";
        events.iter().filter(is_failure).map(|event| text(&event["metadata"]["name"]).to_owned()).collect()
    }

    /// Leaves 1 cpu on the first node.
    fn crowd(&self) {
        self.lab.create([pod("filler").namespace(self.name).cpu("3").on(&format!("{}-a", self.name))]);
    }

    fn start(&self, workload: &Object, pods: usize) {
        self.write(&workload.clone().slow_to_stop(FOR_EVER));
        self.kubectl("apply -f app.yaml");
        wait_for(self.name, || {
            let running = self.pods().iter().filter(|pod| pod["status"]["phase"] == "Running").count();
            if running == pods { Ok(()) } else { Err(format!("{running} old pods run")) }
        });
    }

    /// Gives the workload a new image, and returns the report on that.
    #[track_caller]
    fn predict(&self, workload: &Object, verdict: &str) -> Value {
        self.write(&workload.clone().container(json!({"image": NEW_IMAGE})));
        let run = self.admin.placement("check-manifest app.yaml -o json");
        assert_eq!(run.json()["workloads"][0]["rollout"]["verdict"], verdict, "{run}");
        run.exits(i32::from(verdict == "stuck")).json()
    }

    /// Applies the manifest, and checks that the rollout goes as the report says.
    fn compare(&self, report: &Value, old_pods_go_first: bool) {
        let workload = &report["workloads"][0];
        let (verdict, replicas) = (text(&workload["rollout"]["verdict"]), &workload["replicas"]);
        let earlier = self.failure_events();
        let is_hindered = || self.failure_events() != earlier;
        self.kubectl("apply -f app.yaml");
        if !old_pods_go_first {
            let pods = wait_for(self.name, || {
                let pods = self.pods();
                let is_over = *replicas == new_and_ready(&pods) || (verdict != "completes" && is_hindered());
                if is_over { Ok(pods) } else { Err(format!("{} new pods are ready", new_and_ready(&pods))) }
            });
            if verdict == "completes" {
                assert_eq!(workload["rollout"]["peakPods"], pods.len(), "{}", self.name);
            }
        }
        if verdict == "stuck" {
            assert_ne!(*replicas, new_and_ready(&self.standstill()), "{} finished", self.name);
        } else {
            let peak = self.finish(replicas);
            assert!(
                Some(peak as u64) <= workload["rollout"]["peakPods"].as_u64(),
                "{}: {peak} pods",
                self.name
            );
            // Where old pods go first, the peak shows that none was waited for. An event does not: a busy scheduler
            // may refuse a new pod once, for a port that has only just come free.
            assert!(verdict != "delayed" || is_hindered(), "{} was not delayed", self.name);
        }
    }

    /// Lets terminating pods go, and returns the pods as they were before.
    fn step(&self) -> Vec<Value> {
        let pods = self.pods();
        let terminating = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_string());
        terminating.for_each(|pod| self.lab.finish_stopping(pod));
        pods
    }

    fn standstill(&self) -> Vec<Value> {
        let (mut last, mut still_polls) = (Vec::new(), 0);
        wait_for(self.name, || {
            let pods = self.step();
            still_polls = if pods == last { still_polls + 1 } else { 0 };
            last = pods;
            if still_polls == POLLS_UNTIL_STUCK { Ok(last.clone()) } else { Err("pods still change".into()) }
        })
    }

    /// Returns the most pods that were seen at once.
    fn finish(&self, replicas: &Value) -> usize {
        let mut peak = 0;
        wait_for(self.name, || {
            let pods = self.step();
            peak = peak.max(pods.len());
            let ready = new_and_ready(&pods);
            let is_done = *replicas == ready && ready == pods.len();
            if is_done { Ok(peak) } else { Err(format!("{ready} of {} pods are new and ready", pods.len())) }
        })
    }

    /// Makes the changes of the first fix whose summary has these words.
    #[track_caller]
    fn mend(&self, report: &Value, words: &str) {
        let fixes = &report["workloads"][0]["fixes"];
        let fix = items(fixes).iter().find(|fix| text(&fix["summary"]).contains(words));
        for change in items(&fix.unwrap_or_else(|| panic!("no {words:?} in {fixes:#}"))["changes"]) {
            let target = format!("{}/{}", text(&change["target"]["kind"]), text(&change["target"]["name"]));
            self.kubectl(&match text(&change["op"]) {
                "delete" => format!("delete {target} --wait=false"),
                _ => format!("patch {target} --type=json -p '{}'", change["patch"]),
            });
        }
    }

    #[track_caller]
    fn is_stuck_until(&self, workload: &Object, rule: &str, fix: &str) {
        let report = self.predict(workload, "stuck");
        assert!(rules(&report["workloads"][0]).contains(&rule), "no {rule} in {report:#}");
        self.compare(&report, false);
        assert!(!self.failure_events().is_empty(), "{}", self.name);
        self.mend(&report, fix);
        self.finish(&report["workloads"][0]["replicas"]);
    }
}

fn new_and_ready(pods: &[Value]) -> usize {
    let is_new = |pod: &&Value| pod["spec"]["containers"][0]["image"] == NEW_IMAGE;
    pods.iter().filter(is_new).filter(|pod| pod["status"]["containerStatuses"][0]["ready"] == true).count()
}

fn surging(replicas: u32) -> Object {
    deployment("app", replicas)
        .spec(json!({"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}))
}

fn spread(replicas: u32) -> Object {
    surging(replicas).cpu("1").pod_spec(json!({"topologySpreadConstraints": [{
        "maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "app"}},
    }]}))
}

fn with_host_port(workload: Object) -> Object {
    workload.container(json!({"ports": [{"containerPort": 80, "hostPort": 8080}]}))
}

fn under_quota(scene: &Scene) -> (Object, Value) {
    let (app, limits) = (surging(3).cpu("500m"), quota("compute", json!({"requests.cpu": "2", "pods": "4"})));
    scene.lab.create([limits.namespace(scene.name)]);
    scene.start(&app, 3);
    let report = scene.predict(&app, "delayed");
    assert_eq!(rules(&report["workloads"][0]), ["ResourceQuota"]);
    (app, report)
}

fn quota_for_one_more(scene: &Scene) {
    scene.compare(&under_quota(scene).1, false);
}

fn quota_as_suggested(scene: &Scene) {
    let (app, report) = under_quota(scene);
    scene.mend(&report, "quota compute");
    let limits = object("v1", "ResourceQuota", "compute").namespace(scene.name);
    let raised = scene.lab.wait_until(&limits, |quota| quota["status"]["hard"] == quota["spec"]["hard"]);
    assert_eq!(raised["spec"]["hard"], json!({"requests.cpu": "3", "pods": "6"}));
    scene.compare(&scene.predict(&app, "completes"), false);
}

fn hard_spread(scene: &Scene) {
    scene.crowd();
    scene.start(&spread(3), 3);
    scene.is_stuck_until(&spread(3), "PodTopologySpread", "ScheduleAnyway");
}

fn spread_that_counts_old_pods(scene: &Scene) {
    scene.crowd();
    scene.start(&spread(2), 2);
    let report = scene.predict(&spread(2), "completes");
    let warning =
        items(&report["diagnostics"]).iter().find(|found| found["code"] == "rollout-uneven").unwrap();
    assert!(text(&warning["message"]).contains("uneven-b has 2"), "{warning}");
    scene.compare(&report, false);
    assert!(scene.pods().iter().all(|pod| pod["spec"]["nodeName"] == "uneven-b"));
}

fn anti_affinity(scene: &Scene) {
    let term = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "app"}}});
    let app = surging(2).pod_spec(
        json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}),
    );
    scene.start(&app, 2);
    scene.is_stuck_until(&app, "InterPodAffinity", "maxUnavailable: 1");
}

fn host_port(scene: &Scene) {
    let app = with_host_port(surging(2));
    scene.start(&app, 2);
    scene.is_stuck_until(&app, "NodePorts", "maxUnavailable: 1");
}

fn behind_a_broken_pod(scene: &Scene) {
    let app = stateful_set("app", 2);
    scene.start(&app.clone().never_ready(), 1);
    let report = scene.predict(&app, "stuck");
    scene.compare(&report, true);
    scene.mend(&report, "delete the broken pod app-0");
    scene.finish(&json!(2));
}

/// Its old pod goes before the new one is made, so not even a host port is in the way.
fn one_for_one(scene: &Scene, workload: Object) {
    let app = with_host_port(workload);
    scene.start(&app, 2);
    let report = scene.predict(&app, "completes");
    assert_eq!(report["workloads"][0]["rollout"]["peakPods"], 2);
    scene.compare(&report, true);
}

fn surging_daemons(scene: &Scene) {
    let app = with_host_port(daemon_set("app"))
        .spec(json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}));
    scene.start(&app, 2);
    scene.is_stuck_until(&app, "NodePorts", "maxUnavailable: 1");
}

type Play = fn(&Scene);

const SCENES: [(&str, Play); 11] = [
    ("quota", quota_for_one_more),
    ("raised", quota_as_suggested),
    ("spread", hard_spread),
    ("uneven", spread_that_counts_old_pods),
    ("apart", anti_affinity),
    ("port", host_port),
    ("broken", behind_a_broken_pod),
    ("ordered", |scene| one_for_one(scene, stateful_set("app", 2))),
    ("daemons", |scene| one_for_one(scene, daemon_set("app"))),
    ("surging", surging_daemons),
    ("recreate", |scene| {
        one_for_one(scene, deployment("app", 2).spec(json!({"strategy": {"type": "Recreate"}})))
    }),
];

#[test]
fn rollouts_go_as_predicted() {
    let Some(mut lab) = Lab::start_with(&Flags::for_rollouts()) else { return };
    for (name, _) in SCENES {
        lab.create(["a", "b"].map(|letter| node(&format!("{name}-{letter}")).label("scene", name)));
        lab.create([namespace(name)]);
    }
    lab.sync_scheduler();
    let lab = &lab;
    thread::scope(|scope| {
        for (name, play) in SCENES {
            let scene = Scene { lab, admin: lab.user(User::Admin), name };
            thread::Builder::new().name(name.into()).spawn_scoped(scope, move || play(&scene)).unwrap();
        }
    });
}
