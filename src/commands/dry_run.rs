//! Asks the API server whether it would accept a workload's pod. Only it knows its webhooks and policies.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    admission::{Refusal, Standing},
    analysis::explain::Shortfall,
    cluster::Cluster,
    findings::{Code, Finding},
    model::{Kind, Meta, Object, Pod, Ref, Text},
    source::{Answer, Api, ApiError, DryRun, collection_path},
    words,
};

/// Each one runs the cluster's admission webhooks, which may be slow already.
const MAX_DRY_RUNS: usize = 20;

#[derive(Default)]
pub struct Asked {
    pub answered: bool,
    pub not_checked: Vec<Finding>,
}

/// Why no dry run was sent for a workload.
pub(super) enum Unasked {
    Alone(String),
    /// The failure is not about one workload, so the rest would only wait for the same.
    WithTheRest(String),
}

pub fn create_pods(api: &Api, cluster: &Cluster, shortfalls: &mut [Shortfall]) -> Asked {
    let owners = shortfalls.iter().map(|shortfall| &shortfall.pod_owner.metadata);
    let (answers, not_checked) =
        for_each_owner(api, owners, MAX_DRY_RUNS, |owner, whole| match create_pod(api, owner, &whole) {
            Ok(Answer::Accepted { .. }) => Ok(None),
            Ok(Answer::Refused { message, .. }) => Ok(Some(message)),
            Ok(Answer::NotPermitted { .. }) => {
                Err(Unasked::Alone(format!("you may not create pods in namespace {}", owner.namespace)))
            }
            Err(error) => Err(Unasked::WithTheRest(error.to_string())),
        });
    let answered = answers.iter().any(Option::is_some);
    for (shortfall, answer) in shortfalls.iter_mut().zip(answers) {
        if let Some(refusal) = answer {
            shortfall.record_dry_run(cluster, refusal);
        }
    }
    Asked { answered, not_checked }
}

/// Reads the first `limit` owners whole and hands each to `ask`. Returns an answer or None for every owner, and
/// why there is none.
pub(super) fn for_each_owner<'a, T>(
    api: &Api,
    owners: impl Iterator<Item = &'a Meta>,
    limit: usize,
    ask: impl Fn(&Meta, Value) -> Result<T, Unasked>,
) -> (Vec<Option<T>>, Vec<Finding>) {
    let (mut answers, mut unasked, mut stopped) = (Vec::new(), Vec::new(), None);
    for (index, owner) in owners.enumerate() {
        if index == limit {
            stopped.get_or_insert(format!("at most {limit} are sent in one run"));
        }
        let answer = match stopped.clone() {
            Some(why) => Err(why),
            None => read_whole(api, owner).and_then(|whole| ask(owner, whole)).map_err(|why| match why {
                Unasked::Alone(why) => why,
                Unasked::WithTheRest(why) => stopped.insert(why).clone(),
            }),
        };
        answers.push(answer.map_err(|why| unasked.push((why, words::typed_name(&owner.reference())))).ok());
    }
    (answers, by_cause(unasked).collect())
}

/// The model keeps too little of a template for admission to judge it.
fn read_whole(api: &Api, owner: &Meta) -> Result<Value, Unasked> {
    match api.get(&format!("{}/{}", collection_path(owner.kind, Some(&owner.namespace)), owner.name)) {
        Ok(body) => serde_json::from_slice(&body).map_err(|error| Unasked::Alone(error.to_string())),
        Err(ApiError::Forbidden { .. }) => {
            Err(Unasked::Alone(format!("you may not get {}", owner.kind.resource())))
        }
        Err(ApiError::NotFound) => Err(Unasked::Alone("it has just been deleted".into())),
        Err(error) => Err(Unasked::WithTheRest(error.to_string())),
    }
}

fn create_pod(api: &Api, owner: &Meta, whole: &Value) -> Result<Answer, ApiError> {
    let collection = collection_path(Kind::Pod, Some(&owner.namespace));
    let mut pod = pod_of(&owner.reference(), whole);
    pod["metadata"]["ownerReferences"] = json!([owner.as_controller()]);
    api.dry_run(&[DryRun::Create { collection, object: pod }]).remove(0)
}

/// What the server makes of one pod of each workload in a manifest. A refusal that the input or a rollout
/// could cure is left to simulated admission, as is Pod Security in a namespace that the input labels anew.
pub fn try_templates(
    api: &Api,
    workloads: &[(Ref, Value)],
    relabelled: &[&Text],
    not_checked: &mut Vec<Finding>,
) -> BTreeMap<Ref, Result<Arc<Pod>, Text>> {
    let create = |(target, whole): &(Ref, Value)| DryRun::Create {
        collection: collection_path(Kind::Pod, Some(&target.namespace)),
        object: pod_of(target, whole),
    };
    let (mut tried, mut unasked) = (BTreeMap::new(), Vec::new());
    for ((target, _), answer) in
        workloads.iter().zip(api.dry_run(&workloads.iter().map(create).collect_vec()))
    {
        let why = match answer {
            Ok(Answer::Accepted { object, .. }) => {
                if let Ok(Object::Pod(pod)) = Kind::Pod.decode_value(object) {
                    tried.insert(target.clone(), Ok(pod));
                }
                continue;
            }
            Ok(Answer::Refused { code: 404, .. }) => {
                format!("namespace {} does not exist yet", target.namespace)
            }
            Ok(Answer::Refused { message, .. }) => {
                match Refusal::recorded(&message, None, Standing::Confirmed) {
                    refusal if refusal.rule() == "PodSecurity" && relabelled.contains(&&target.namespace) => {
                        format!(
                            "Pod Security refuses them now, but the input may relabel namespace {}",
                            target.namespace
                        )
                    }
                    refusal if refusal.simulated_from().is_some() => {
                        format!("{} answers first, and was simulated", refusal.rule())
                    }
                    _ => {
                        tried.insert(target.clone(), Err(message.as_str().into()));
                        continue;
                    }
                }
            }
            Ok(Answer::NotPermitted { .. }) => {
                format!("you may not create pods in namespace {}", target.namespace)
            }
            Err(error) => error.to_string(),
        };
        unasked.push((why, words::typed_name(target)));
    }
    not_checked.extend(by_cause(unasked));
    tried
}

fn by_cause(unasked: Vec<(String, String)>) -> impl Iterator<Item = Finding> {
    unasked.into_iter().into_group_map().into_iter().sorted().map(|(why, names)| {
        Finding::not_checked(
            Code::DryRun,
            format!(
                "no dry run tried the pods of {} against admission: {why}",
                words::truncated_list(names, 3)
            ),
        )
    })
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
    let own = template["spec"]["volumes"].as_array().into_iter().flatten().cloned();
    let volumes = claimed.chain(own).unique_by(|volume| volume["name"].to_string()).collect_vec();
    json_patch::merge(&mut pod, &json!({"spec": {"volumes": volumes}}));
    pod
}
