//! Sends the dry runs that a question has planned. Only the API server knows what its webhooks answer.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::{
    analysis::dry_runs::{DryRunPlan, PodTrial, Replies, Reply},
    limits::Limits,
    model::{Kind, Meta, Pod, Ref},
    source::{Answer, Api, ApiError, DryRun, collection_path},
};

/// These releases mark a pod with the DisruptionTarget condition even in a dry run.
const RELEASES_THAT_MARK_PODS: [&str; 3] = ["v1.26.0", "v1.26.1", "v1.26.2"];

/// Each dry run calls the cluster's webhooks, which may be slow already, so their number is limited.
pub fn send(api: &Api, plan: &DryRunPlan, limits: &Limits) -> Replies {
    Replies {
        evictions: at_most(limits.eviction_dry_runs, &plan.evictions, |pods| evict(api, pods)),
        pods: at_most(plan.max_pods, &plan.pods, |trials| create(api, trials)),
    }
}

fn at_most<T>(limit: usize, requests: &[T], send: impl FnOnce(&[T]) -> Vec<Reply>) -> Vec<Reply> {
    let mut replies = send(&requests[..requests.len().min(limit)]);
    replies.resize(requests.len(), Reply::Unanswered(format!("at most {limit} are sent in one run")));
    replies
}

fn reply(answer: Result<Answer, ApiError>, not_permitted: String) -> Reply {
    match answer {
        Ok(Answer::Accepted { object, .. }) => Reply::Accepted(object),
        Ok(Answer::Refused { code, message, .. }) => Reply::Refused { code, message },
        Ok(Answer::NotPermitted { .. }) => Reply::Unanswered(not_permitted),
        Err(error) => Reply::Unanswered(error.to_string()),
    }
}

/// One pod of each namespace goes first, so that a missing permission is not logged once for every pod.
fn evict(api: &Api, pods: &[Arc<Pod>]) -> Vec<Reply> {
    let version = if pods.is_empty() { None } else { api.server_version().ok() };
    let release = version.as_deref().and_then(|version| version.split(['-', '+']).next());
    if let Some(release) = release.filter(|release| RELEASES_THAT_MARK_PODS.contains(release)) {
        let why = format!("on Kubernetes {release}, even a dry run would change the pod");
        return vec![Reply::Unanswered(why); pods.len()];
    }
    let send = |indexes: Vec<usize>| {
        let request = |at: &usize| DryRun::Evict {
            namespace: pods[*at].metadata.namespace.to_string(),
            name: pods[*at].metadata.name.to_string(),
        };
        let answers = api.dry_run(&indexes.iter().map(request).collect_vec()).into_iter();
        indexes
            .into_iter()
            .zip(answers.map(|answer| reply(answer, "no permission to create pods/eviction".into())))
    };
    let namespace = |at: usize| &pods[at].metadata.namespace;
    let mut replies: FxHashMap<_, _> =
        send((0..pods.len()).unique_by(|at| namespace(*at)).collect()).collect();
    let unanswered = replies.iter().filter(|(_, reply)| matches!(reply, Reply::Unanswered(_)));
    let closed: FxHashMap<_, _> = unanswered.map(|(at, reply)| (namespace(*at), reply.clone())).collect();
    let rest = (0..pods.len()).filter(|at| !replies.contains_key(at) && !closed.contains_key(namespace(*at)));
    replies.extend(send(rest.collect()));
    (0..pods.len()).map(|at| replies.remove(&at).unwrap_or_else(|| closed[namespace(at)].clone())).collect()
}

fn create(api: &Api, trials: &[PodTrial]) -> Vec<Reply> {
    let mut outage = None;
    let pods = trials.iter().map(|PodTrial { owner, manifest, .. }| {
        let owner = &owner.metadata;
        let object = match manifest {
            Some(manifest) => pod_of(&owner.reference(), manifest),
            None => {
                let mut pod = pod_of(&owner.reference(), &read_whole(api, owner, &mut outage)?);
                pod["metadata"]["ownerReferences"] = json!([owner.as_controller()]);
                pod
            }
        };
        Ok(DryRun::Create { collection: collection_path(Kind::Pod, Some(&owner.namespace)), object })
    });
    let pods: Vec<Result<DryRun, String>> = pods.collect();
    let unsent = pods.iter().map(|pod| pod.as_ref().err().cloned()).collect_vec();
    let mut answers = api.dry_run(&pods.into_iter().flatten().collect_vec()).into_iter();
    let replies = trials.iter().zip(unsent).filter_map(|(trial, unsent)| match unsent {
        Some(why) => Some(Reply::Unanswered(why)),
        None => Some(reply(
            answers.next()?,
            format!("you may not create pods in namespace {}", trial.name.namespace),
        )),
    });
    replies.collect()
}

/// The model keeps too little of a template for admission to judge it. After an `outage`, nothing more is asked for.
fn read_whole(api: &Api, owner: &Meta, outage: &mut Option<String>) -> Result<Value, String> {
    if let Some(why) = outage {
        return Err(why.clone());
    }
    match api.get(&format!("{}/{}", collection_path(owner.kind, Some(&owner.namespace)), owner.name)) {
        Ok(body) => serde_json::from_slice(&body).map_err(|error| error.to_string()),
        Err(ApiError::Forbidden { .. }) => {
            Err(format!("no permission to get {}, which hold their templates", owner.kind.resource()))
        }
        Err(ApiError::NotFound) => Err("it has just been deleted".into()),
        Err(error) => Err(outage.insert(error.to_string()).clone()),
    }
}

/// The pod that the controller would send.
fn pod_of(owner: &Ref, whole: &Value) -> Value {
    let template = &whole.pointer("/spec/jobTemplate").unwrap_or(whole)["spec"]["template"];
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "generateName": format!("{}-", owner.name.trim_end_matches('-')),
            "namespace": owner.namespace,
            "labels": template["metadata"]["labels"],
            "annotations": template["metadata"]["annotations"],
        },
        "spec": template["spec"],
    });
    // A StatefulSet's claims become volumes, in place of any of the same name.
    let claims = whole["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten();
    let claimed = claims.filter_map(|claim| claim["metadata"]["name"].as_str()).map(|name| {
        json!({"name": name, "persistentVolumeClaim": {"claimName": format!("{name}-{}-0", owner.name)}})
    });
    let declared = template["spec"]["volumes"].as_array().into_iter().flatten().cloned();
    let volumes = claimed.chain(declared).unique_by(|volume| volume["name"].to_string()).collect_vec();
    json_patch::merge(&mut pod, &json!({"spec": {"volumes": volumes}}));
    pod
}
