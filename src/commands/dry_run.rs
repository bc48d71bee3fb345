//! Asks the API server whether it would accept a workload's pod. Only it knows its webhooks and policies.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    cluster::Cluster,
    explain::Shortfall,
    model::{Kind, Meta},
    report::{NotChecked, words},
    source::{Answer, Api, ApiError, DryRun, collection_path},
};

/// Each one runs the cluster's admission webhooks, which may be slow already.
const MOST: usize = 20;

#[derive(Default)]
pub struct Asked {
    pub answered: bool,
    pub not_checked: Vec<NotChecked>,
}

pub fn create_pods(api: &Api, cluster: &Cluster, shortfalls: &mut [Shortfall]) -> Asked {
    let mut answered = false;
    let mut unasked = Vec::new();
    // After a failure that is not about one workload, the others would only wait for the same.
    let mut stopped = None;
    for (index, shortfall) in shortfalls.iter_mut().enumerate() {
        let maker = &shortfall.maker.metadata;
        let name = words::typed_name(&maker.reference());
        if index == MOST {
            stopped.get_or_insert(format!("at most {MOST} are sent in one run"));
        }
        let verdict = match &stopped {
            Some(why) => Err(why.clone()),
            None => match create_pod(api, maker) {
                Ok(Answer::Accepted { .. }) => Ok(None),
                Ok(Answer::Refused { message, .. }) => Ok(Some(message)),
                Ok(Answer::NotPermitted { .. }) => {
                    Err(format!("you may not create pods in namespace {}", maker.namespace))
                }
                Err(ApiError::Forbidden { .. }) => Err(format!("you may not get {}", maker.kind.resource())),
                Err(ApiError::NotFound) => Err("it has just been deleted".into()),
                Err(error) => Err(stopped.insert(error.to_string()).clone()),
            },
        };
        match verdict {
            Ok(refusal) => {
                shortfall.record_dry_run(cluster, refusal);
                answered = true;
            }
            Err(why) => unasked.push((why, name)),
        }
    }
    let by_cause = unasked.into_iter().into_group_map().into_iter().sorted();
    let not_checked = by_cause.map(|(why, names)| NotChecked {
        code: "dry-run",
        message: format!("no dry run tried the pods of {} against admission: {why}", words::some(names, 3)),
    });
    Asked { answered, not_checked: not_checked.collect() }
}

fn create_pod(api: &Api, maker: &Meta) -> Result<Answer, ApiError> {
    // The model keeps too little of a template for admission to judge it.
    let path = format!("{}/{}", collection_path(maker.kind, Some(&maker.namespace)), maker.name);
    let whole = serde_json::from_slice(&api.get(&path)?)
        .map_err(|error| ApiError::Decode { path, cause: error.to_string() })?;
    let collection = collection_path(Kind::Pod, Some(&maker.namespace));
    api.dry_run(&[DryRun::Create { collection, object: pod_of(maker, &whole) }]).remove(0)
}

/// The pod that the controller would send.
fn pod_of(maker: &Meta, whole: &Value) -> Value {
    let template = &whole["spec"]["template"];
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "generateName": format!("{}-", maker.name),
            "namespace": maker.namespace,
            "labels": template["metadata"]["labels"],
            "annotations": template["metadata"]["annotations"],
            "ownerReferences": [maker.as_controller()],
        },
        "spec": template["spec"],
    });
    // A StatefulSet's claims become volumes, in place of any of the same name.
    let claims = whole["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten();
    let claimed = claims.filter_map(|claim| claim["metadata"]["name"].as_str()).map(|name| {
        json!({"name": name, "persistentVolumeClaim": {"claimName": format!("{name}-{}-0", maker.name)}})
    });
    let own = template["spec"]["volumes"].as_array().into_iter().flatten().cloned();
    let volumes = claimed.chain(own).unique_by(|volume| volume["name"].to_string()).collect_vec();
    json_patch::merge(&mut pod, &json!({"spec": {"volumes": volumes}}));
    pod
}
