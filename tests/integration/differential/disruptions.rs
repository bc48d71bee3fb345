//! Really drains a node and really rolls a workload out, and says how each ended.
//!
//! No controller reports that it has given up, so an outcome is what remains once no pod has changed for a while. The
//! prediction only sets how long that while is: an outcome that contradicts it has to last longer to be believed.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::setup::{all_pods, app_of, evict, is_running};
use crate::{
    generator::{NEW_IMAGE, name_of},
    support::*,
};

const WHEN_ALL_RUN: Duration = Duration::from_millis(400);
/// Longer than the scheduler's back-off, which `record` shortens to a second.
const WHEN_SOME_WAIT: Duration = Duration::from_millis(1500);
const AGAINST_THE_PREDICTION: Duration = Duration::from_secs(12);

/// Follows the cluster's pods.
struct Watch<'a> {
    lab: &'a Lab,
    pods: Vec<Value>,
    last_change: Instant,
}

impl<'a> Watch<'a> {
    fn new(lab: &'a Lab) -> Self {
        Self { lab, pods: all_pods(lab), last_change: Instant::now() }
    }

    fn refresh(&mut self) {
        std::thread::sleep(Duration::from_millis(75));
        let pods = all_pods(self.lab);
        if pods != self.pods || pods.iter().any(is_about_to_change) {
            (self.pods, self.last_change) = (pods, Instant::now());
        }
    }

    /// `Ok` once the pods have been still for long enough to believe this outcome.
    fn believes(&self, outcome: &str, predicted: &str) -> Result<(), String> {
        let patience = match outcome {
            _ if outcome != predicted => AGAINST_THE_PREDICTION,
            "completes" => WHEN_ALL_RUN,
            _ => WHEN_SOME_WAIT,
        };
        let restless: Vec<_> = self.pods.iter().filter(|pod| is_about_to_change(pod)).collect();
        if self.last_change.elapsed() >= patience {
            Ok(())
        } else {
            Err(format!("{outcome} so far, with {}", json!(restless)))
        }
    }
}

fn is_terminating(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

fn is_unschedulable(pod: &Value) -> bool {
    pod["spec"]["nodeName"].is_null() && pod["status"]["conditions"][0]["reason"] == "Unschedulable"
}

fn is_about_to_change(pod: &Value) -> bool {
    match is_terminating(pod) {
        true => pod["metadata"]["annotations"][STOP_SECONDS].is_null(),
        false => !is_running(pod) && !is_unschedulable(pod),
    }
}

fn running_by_app(pods: &[Value]) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    pods.iter()
        .filter(|pod| is_running(pod))
        .for_each(|pod| *counts.entry(app_of(pod).to_owned()).or_default() += 1);
    counts
}

fn is_evicted_by_drains(pod: &&Value) -> bool {
    pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet"
}

/// By workload, whether the Eviction API would let any of its pods go.
pub fn evictable(lab: &Lab) -> BTreeMap<String, bool> {
    let mut answers = BTreeMap::new();
    for pod in all_pods(lab).iter().filter(is_evicted_by_drains) {
        *answers.entry(app_of(pod).to_owned()).or_default() |= evict(lab, pod, true).is_ok();
    }
    answers
}

/// Cordons and evicts as kubectl does, but tries again at once where kubectl would wait five seconds.
pub fn drain(lab: &Lab, name: &str, predicted: &str) -> &'static str {
    set_cordon(lab, name, true);
    let mut watch = Watch::new(lab);
    let before = running_by_app(&watch.pods);
    let on_node =
        watch.pods.iter().filter(|pod| pod["spec"]["nodeName"] == name).filter(is_evicted_by_drains);
    let mut left: Vec<_> = on_node.cloned().collect();
    wait_for("the drain to end", || {
        left.retain(|old| {
            let is_there = watch.pods.iter().any(|pod| pod["metadata"]["uid"] == old["metadata"]["uid"]);
            is_there && evict(lab, old, false).is_err()
        });
        watch.refresh();
        let outcome = match () {
            _ if !left.is_empty() => "blocked",
            _ if running_by_app(&watch.pods) != before => "strands",
            _ => "completes",
        };
        watch.believes(outcome, predicted).map(|()| outcome)
    })
}

/// Returns once the node controller has followed with its taint.
fn set_cordon(lab: &Lab, name: &str, is_cordoned: bool) {
    lab.patch(&node(name).0, "", &json!({"spec": {"unschedulable": is_cordoned}}));
    lab.wait_until(&node(name), |node| {
        items(&node["spec"]["taints"]).iter().any(|taint| taint["key"] == "node.kubernetes.io/unschedulable")
            == is_cordoned
    });
}

/// Uncordons the node, and says whether as many pods of each workload come to run as did before.
pub fn recovers(lab: &Lab, name: &str, before: &[Value]) -> bool {
    set_cordon(lab, name, false);
    let mut watch = Watch::new(lab);
    wait_for("the pods to settle", || {
        watch.refresh();
        let is_whole = running_by_app(&watch.pods) == running_by_app(before);
        let outcome = if is_whole { "completes" } else { "strands" };
        watch.believes(outcome, outcome).map(|()| is_whole)
    })
}

/// Replaces the workload. Its old pods stop only when nothing else moves, which is the timing that a prediction assumes.
/// Returns the verdict, and the most pods that it had at once.
pub fn roll_out(lab: &Lab, manifest: &Value, predicted: &str) -> (&'static str, u64) {
    let app = name_of(manifest);
    let pods_of_app =
        |pods: &[Value]| pods.iter().filter(|pod| app_of(pod) == app).cloned().collect::<Vec<_>>();
    let old = pods_of_app(&all_pods(lab));
    old.iter()
        .for_each(|pod| lab.patch(pod, "", &json!({"metadata": {"annotations": {STOP_SECONDS: "100000"}}})));
    let api = &lab.plane.api;
    api.send("PUT", &api.path(manifest).unwrap(), manifest).unwrap();

    let (mut watch, mut peak, mut has_waited) = (Watch::new(lab), 0, false);
    let verdict = wait_for("the rollout to end", || {
        watch.refresh();
        let pods = pods_of_app(&watch.pods);
        peak = peak.max(pods.len() as u64);
        let is_new = |pod: &Value| is_running(pod) && pod["spec"]["containers"][0]["image"] == NEW_IMAGE;
        if !pods.iter().any(is_terminating) {
            let outcome = match () {
                _ if pods.len() != old.len() || !pods.iter().all(is_new) => "stuck",
                _ if has_waited => "delayed",
                _ => "completes",
            };
            return watch.believes(outcome, predicted).map(|()| outcome);
        }
        let is_waiting = pods.iter().any(is_unschedulable) || is_refused(lab, app);
        let so_far = if is_waiting { "delayed" } else { "completes" };
        // Once a pod has waited, or where the rollout is not expected to finish, a wait no longer decides the verdict.
        watch.believes(so_far, if has_waited || predicted == "stuck" { so_far } else { predicted })?;
        has_waited |= is_waiting;
        pods.iter().filter(|pod| is_terminating(pod)).for_each(|pod| lab.finish_stopping(pod));
        Err("old pods have just stopped".into())
    });
    (verdict, peak)
}

/// Whether admission is refusing a ReplicaSet's pods.
fn is_refused(lab: &Lab, app: &str) -> bool {
    let sets = lab.plane.api.get(&format!("/apis/apps/v1/replicasets?labelSelector=app%3D{app}")).unwrap();
    items(&sets["items"]).iter().any(|set| set["status"]["conditions"][0]["type"] == "ReplicaFailure")
}
