//! Policies on an object of the input, and on what its controller makes on the way to pods.

use serde_json::{Value, json};

use super::{Gap, GapCause, Judgement, applying, evaluate, stored, validating};
use crate::{
    admission::matching::Request,
    cel,
    cluster::{Cluster, SIMULATED_REVISION, labels_of},
    model::{Kind, Ref},
};

/// An object that a controller creates. Its name is empty where the controller makes one up.
pub struct Made {
    pub kind: Kind,
    pub name: Ref,
    pub object: Value,
}

/// `resource` is the kind's plural, if it is known. An object that is not known to exist is created.
pub fn of_object(cluster: &Cluster, name: &Ref, resource: Option<&str>, object: &Value) -> Judgement {
    let live = cluster.find(name);
    let mut labels = labels_of(object);
    let request = Request::apply(name, resource.unwrap_or_default(), &mut labels, live.as_ref());
    if resource.is_none() {
        return Judgement {
            gaps: gaps_for_group(cluster, request.group_and_version().0),
            ..Judgement::default()
        };
    }
    let (bindings, mut gaps) = applying(cluster, &request);
    let is_listed = name.known_kind().is_some_and(|kind| cluster.coverage.knows(kind, &name.namespace));
    if live.is_none()
        && !is_listed
        && !name.name.is_empty()
        && cluster.coverage.knows_all(Kind::ValidatingAdmissionPolicy)
    {
        let on_update = validating(cluster, &Request { operation: "UPDATE", ..request });
        let skipped = on_update.iter().filter(|bound| bound.has_action("Deny") && !bindings.contains(bound));
        gaps.extend(skipped.map(|bound| bound.gap(GapCause::Existence)));
    }
    if bindings.is_empty() {
        return Judgement { gaps, ..Judgement::default() };
    }
    let (mut object, mut old) = (object.clone(), Value::Null);
    if let Some(live) = &live {
        let metadata = json!({"name": name.name, "labels": request.old_labels, cel::KNOWN: []});
        old =
            json!({"apiVersion": name.api_version, "kind": name.kind, "metadata": metadata, cel::KNOWN: []});
        if let Some(replicas) = live.workload().and_then(|workload| workload.spec.replicas) {
            old["spec"] = json!({"replicas": replicas, cel::KNOWN: []});
        }
        if !request.labels.is_empty() {
            object["metadata"]["labels"] = json!(request.labels);
        }
    }
    let mut judgement = evaluate::judge(cluster, &request, &bindings, &object, &old);
    judgement.gaps.extend(gaps);
    judgement
}

/// The denying policies with a rule on an API group. Any of them may cover a kind whose plural is not known.
fn gaps_for_group(cluster: &Cluster, group: &str) -> Vec<Gap> {
    let denying =
        cluster.policy_bindings.iter().filter(|one| one.spec.validation_actions.contains(&"Deny".into()));
    let policies = denying.filter_map(|binding| cluster.policies.named(&binding.spec.policy_name));
    let covering = policies.filter(|policy| {
        let mut groups =
            policy.spec.match_constraints.resource_rules.iter().flat_map(|rule| &rule.api_groups);
        groups.any(|listed| listed == "*" || listed == group)
    });
    covering.map(|policy| Gap { policy: policy.metadata.name.clone(), why: GapCause::Definition }).collect()
}

/// A Deployment's ReplicaSet, a CronJob's Job, or the claims of a StatefulSet's first pod.
pub fn offspring(owner: &Ref, object: &Value) -> Vec<Made> {
    let spec = &object["spec"];
    let made = |kind: Kind, name: &str, from: &Value, spec: Value| {
        let mut metadata =
            json!({"labels": from["labels"], "annotations": from["annotations"], "name": name});
        if kind != Kind::PersistentVolumeClaim {
            metadata["ownerReferences"] = json!([owner_reference(owner)]);
        }
        let name = kind.reference(&owner.namespace, name);
        let object = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec});
        Made { kind, object: stored(&name, object, true), name }
    };
    let behaviour = owner.behaviour();
    match behaviour.child {
        Some(child) if behaviour.rolls_replica_sets() && spec["template"].is_object() => {
            let (mut template, mut selector) = (spec["template"].clone(), spec["selector"].clone());
            let revision = json!({behaviour.revision_label: SIMULATED_REVISION});
            json_patch::merge(&mut template, &json!({"metadata": {"labels": revision}}));
            json_patch::merge(&mut selector, &json!({"matchLabels": revision}));
            let mut from = json!({"labels": template["metadata"]["labels"], "annotations": object["metadata"]["annotations"]});
            json_patch::merge(&mut from, &json!({"annotations": {"deployment.kubernetes.io/revision": "1"}}));
            let spec = json!({"replicas": spec["replicas"], "selector": selector, "template": template});
            vec![made(child, "", &from, spec)]
        }
        Some(child) if behaviour.runs_on_schedule() => {
            vec![made(child, "", &spec["jobTemplate"]["metadata"], spec["jobTemplate"]["spec"].clone())]
        }
        None if behaviour.numbers_pods && spec["replicas"] != 0 => {
            let templates = spec["volumeClaimTemplates"].as_array().into_iter().flatten();
            let claims = templates.map(|template| {
                let mut from = template["metadata"].clone();
                for (key, value) in spec["selector"]["matchLabels"].as_object().into_iter().flatten() {
                    from["labels"][key] = value.clone();
                }
                let first = spec["ordinals"]["start"].as_i64().unwrap_or(0);
                let name = format!("{}-{}-{first}", from["name"].as_str().unwrap_or_default(), owner.name);
                made(Kind::PersistentVolumeClaim, &name, &from, template["spec"].clone())
            });
            claims.collect()
        }
        _ => Vec::new(),
    }
}

pub(super) fn owner_reference(owner: &Ref) -> Value {
    json!({
        "apiVersion": owner.api_version,
        "kind": owner.kind,
        "name": owner.name,
        "controller": true,
        "blockOwnerDeletion": true,
        cel::UNKNOWN: ["uid"],
    })
}
