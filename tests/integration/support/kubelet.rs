//! Stands in for every node's kubelet: starts bound pods and removes deleted ones.

use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::api::Api;
use super::{items, text};

/// Annotation: the pod runs but never turns Ready.
pub const NEVER_READY: &str = "lab.example.com/never-ready";
/// Annotation: for how many seconds the pod stays Terminating.
pub const STOP_SECONDS: &str = "lab.example.com/stop-seconds";
/// Annotation: the pod stays Pending, and this JSON is its containers' `state.waiting`.
pub const WAITING: &str = "lab.example.com/waiting";

const SYNC_INTERVAL: Duration = Duration::from_millis(100);

pub struct Kubelet {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Kubelet {
    pub fn start(api: Api) -> Self {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut stopping_since = HashMap::new();
            while stopped.recv_timeout(SYNC_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // A request that fails, say because the pod has just changed, is repeated next round.
                let Ok(pods) = api.get("/api/v1/pods?fieldSelector=spec.nodeName!%3D") else { continue };
                for pod in items(&pods["items"]) {
                    let _ = sync(&api, pod, &mut stopping_since);
                }
            }
        });
        Self { stop, thread: Some(thread) }
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn sync(api: &Api, pod: &Value, stopping_since: &mut HashMap<String, Instant>) -> Result<(), String> {
    let meta = &pod["metadata"];
    let path = format!("/api/v1/namespaces/{}/pods/{}", text(&meta["namespace"]), text(&meta["name"]));
    if meta["deletionTimestamp"].is_string() {
        let since = stopping_since.entry(text(&meta["uid"]).to_owned()).or_insert_with(Instant::now);
        let seconds =
            meta["annotations"][STOP_SECONDS].as_str().map_or(0, |seconds| seconds.parse().unwrap());
        if meta["deletionGracePeriodSeconds"] != 0 && since.elapsed().as_secs() >= seconds {
            api.send(
                "DELETE",
                &path,
                &json!({"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}),
            )?;
        }
    } else if pod["status"]["phase"] == "Pending" && pod["status"]["startTime"].is_null() {
        let update = json!({"metadata": {"uid": meta["uid"]}, "status": first_status(pod)});
        api.send("PATCH", &format!("{path}/status"), &update)?;
    }
    Ok(())
}

fn first_status(pod: &Value) -> Value {
    let now = format!("{:.0}", jiff::Timestamp::now());
    let annotations = &pod["metadata"]["annotations"];
    let (phase, state) = match annotations[WAITING].as_str() {
        Some(waiting) => ("Pending", json!({"waiting": serde_json::from_str::<Value>(waiting).unwrap()})),
        None => ("Running", json!({"running": {"startedAt": now}})),
    };
    let ready = phase == "Running" && annotations[NEVER_READY].is_null();
    let conditions = [("PodScheduled", true), ("Initialized", true), ("ContainersReady", ready), ("Ready", ready)]
        .map(|(name, holds)| {
            json!({"type": name, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now})
        });
    let containers: Vec<_> = items(&pod["spec"]["containers"])
        .iter()
        .map(|container| {
            json!({"name": container["name"], "image": container["image"], "imageID": "",
                   "restartCount": 0, "ready": ready, "state": state})
        })
        .collect();
    json!({"phase": phase, "startTime": now, "conditions": conditions, "containerStatuses": containers})
}
