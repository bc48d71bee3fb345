//! Policies on a new pod. Of a manifest's pod every field is known; of any other, those that the model holds.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{
    Judgement, MAX_REMEMBERED_JUDGEMENTS, judge_new,
    object::owner_reference,
    stored::{decode, each, fill, fill_template, job_labels, mark_unknown},
};
use crate::{
    admission::matching::Request,
    cel,
    cluster::{Cluster, Memo, remembered},
    model::{Kind, Meta, Pod, PodSpec, Ref, Text, from_json},
};

const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const TOKEN_VOLUME: &str = "kube-api-access-00000";

/// The fields that the model holds whole, in a snapshot of any format.
const SPEC_FIELDS: [&str; 19] = [
    "activeDeadlineSeconds",
    "affinity",
    "containers",
    "ephemeralContainers",
    "hostNetwork",
    "hostUsers",
    "initContainers",
    "nodeName",
    "nodeSelector",
    "overhead",
    "priority",
    "priorityClassName",
    "resources",
    "runtimeClassName",
    "schedulerName",
    "schedulingGates",
    "serviceAccountName",
    "tolerations",
    "topologySpreadConstraints",
];
const CONTAINER_FIELDS: [&str; 5] = ["name", "image", "resources", "ports", "restartPolicy"];
const PORT_FIELDS: [&str; 4] = ["containerPort", "hostPort", "hostIP", "protocol"];

/// Those that it holds of a `securityContext`, unless the snapshot lacks those.
const SECURITY_FIELDS: [&str; 7] = [
    "allowPrivilegeEscalation",
    "capabilities",
    "privileged",
    "procMount",
    "runAsNonRoot",
    "runAsUser",
    "seccompProfile",
];

/// A pod as the policies see it. The replicas of one template come to the same.
#[derive(PartialEq, Eq, Hash)]
struct SentPod {
    /// Its name is empty where the server generates it.
    metadata: Meta,
    top_owner: Ref,
    node: Text,
    spec: Arc<PodSpec>,
}

thread_local! {
    static JUDGED: Memo<SentPod, Judgement> = const { Memo::new(MAX_REMEMBERED_JUDGEMENTS) };
}

/// For a pod that the mutating plugins have filled in.
pub fn of_pod(cluster: &Cluster, pod: &Pod) -> Judgement {
    if !super::exist(cluster) {
        return Judgement::default();
    }
    let top_owner = cluster.owner_or_self(&pod.metadata);
    if cluster.documents.judged.contains(&top_owner) {
        return Judgement::default();
    }
    let sent = SentPod {
        metadata: as_sent(&pod.metadata),
        top_owner,
        node: pod.node.clone(),
        spec: pod.spec.clone(),
    };
    remembered(&JUDGED, cluster, sent, |sent| {
        judge_new(cluster, &Request::create(&sent.metadata), || pod_json(cluster, sent))
    })
}

fn as_sent(pod: &Meta) -> Meta {
    let Meta { namespace, mut name, mut labels, owner_references, .. } = pod.clone();
    if let Some(owner) = pod.controller() {
        if !owner.behaviour().numbers_pods {
            name = Text::default();
        }
        if owner.behaviour().runs_to_completion() {
            labels.fill_from(
                &job_labels(&owner.name).into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
            );
        }
    }
    Meta { kind: Kind::Pod, namespace, name, labels, owner_references, ..Meta::default() }
}

fn pod_json(cluster: &Cluster, SentPod { metadata, top_owner, node, spec }: &SentPod) -> Value {
    let mut admitted = json!(PodSpec { node_name: node.clone(), ..PodSpec::clone(spec) });
    decode("spec", &mut admitted);
    let written =
        cluster.documents.input.get(top_owner).zip(top_owner.known_kind().and_then(Kind::template_pointer));
    let template = written.and_then(|(written, pointer)| written.pointer(&pointer));
    let (mut own, mut spec) = match template {
        Some(template) => {
            (template["metadata"].clone(), whole_spec(cluster, metadata, &template["spec"], &admitted))
        }
        None => (json!({}), partial_spec(admitted, !cluster.coverage.lacks_security_fields())),
    };
    each(&mut spec, "", &mut |spec| {
        let defaults = json!({"serviceAccountName": "default", "schedulerName": "default-scheduler"});
        fill(spec, defaults);
        mark_unknown(spec, &["priority"]);
        spec.insert("serviceAccount".into(), spec["serviceAccountName"].clone());
    });
    each(&mut own, "", &mut |own| {
        own.remove("name");
        own.insert("namespace".into(), json!(metadata.namespace));
        own.extend((!metadata.name.is_empty()).then(|| ("name".to_owned(), json!(metadata.name))));
        own.extend((!metadata.labels.is_empty()).then(|| ("labels".to_owned(), json!(metadata.labels))));
        if let Some(owner) = metadata.controller_ref() {
            own.insert("ownerReferences".into(), json!([owner_reference(&owner)]));
            mark_unknown(own, &["generateName", "finalizers"]);
        }
        mark_unknown(own, &["name", "uid", "creationTimestamp", "generation", "managedFields"]);
        mark_unknown(own, if template.is_none() { &["annotations"] } else { &[] });
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": own, "spec": spec, cel::UNKNOWN: ["status"]})
}

fn keep_only(fields: &mut Map<String, Value>, known: &[&str]) {
    fields.retain(|key, _| known.contains(&key.as_str()));
    fields.insert(cel::KNOWN.into(), json!(known));
}

fn partial_security(holder: &mut Value) {
    each(holder, "/securityContext", &mut |context| keep_only(context, &SECURITY_FIELDS));
    each(holder, "/securityContext/seccompProfile", &mut |profile| keep_only(profile, &["type"]));
}

fn partial_container(container: &mut Value, has_security: bool) {
    let security: &[&str] = if has_security { &["securityContext"] } else { &[] };
    each(container, "", &mut |fields| {
        keep_only(fields, &[&CONTAINER_FIELDS[..], security].concat());
        fill(fields, json!({"resources": {}}));
    });
    partial_security(container);
    each(container, "/resources", &mut |resources| mark_unknown(resources, &["claims"]));
    each(container, "/ports/*", &mut |port| {
        keep_only(port, &PORT_FIELDS);
        fill(port, json!({"protocol": "TCP"}));
    });
}

fn containers(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let lists = spec.as_object_mut().into_iter().flatten();
    let lists = lists.filter(|(key, _)| matches!(key.as_str(), "containers" | "initContainers"));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}

fn partial_spec(mut spec: Value, has_security: bool) -> Value {
    let security: &[&str] = if has_security { &["hostIPC", "hostPID", "os", "securityContext"] } else { &[] };
    each(&mut spec, "", &mut |fields| {
        fill(fields, json!({"securityContext": {}}));
        keep_only(fields, &[&SPEC_FIELDS[..], security].concat());
    });
    partial_security(&mut spec);
    containers(&mut spec).for_each(|container| partial_container(container, has_security));
    spec
}

/// The written spec, with what controllers, admission or a fix have changed in the model of it.
fn whole_spec(cluster: &Cluster, pod: &Meta, written: &Value, admitted: &Value) -> Value {
    let mut spec = written.clone();
    carry_over(&mut spec, &json!(from_json::<PodSpec>(written).unwrap_or_default()), admitted);
    // The model has no defaults, so they look as if they were removed.
    fill_template("spec", &mut spec);
    if let Some(account) =
        written.get("serviceAccountName").filter(|_| spec.get("serviceAccountName").is_none())
    {
        spec["serviceAccountName"] = account.clone();
    }
    let own = ["containers", "initContainers"].map(|list| written[list].as_array());
    let is_written = |container: &Value| {
        own.iter().flatten().copied().flatten().any(|one| one["name"] == container["name"])
    };
    for injected in containers(&mut spec).filter(|container| !is_written(container)) {
        partial_container(injected, !cluster.coverage.lacks_security_fields());
    }
    let account = Kind::ServiceAccount
        .reference(&pod.namespace, spec["serviceAccountName"].as_str().unwrap_or("default"));
    let account = cluster.documents.input.get(&account).map(|account| &**account);
    let wishes = [Some(&spec), account].into_iter().flatten();
    if wishes.filter_map(|one| one["automountServiceAccountToken"].as_bool()).next().unwrap_or(true) {
        mount_token(&mut spec);
    }
    each(&mut spec, "", &mut |spec| {
        fill(spec, json!({"enableServiceLinks": true, "preemptionPolicy": "PreemptLowerPriority"}));
        mark_unknown(spec, &["imagePullSecrets"]);
        mark_unknown(spec, if pod.controller().is_some() { &["hostname", "subdomain"] } else { &[] });
    });
    spec
}

/// Makes in `whole` the changes that turn `before` into `after`, both of which hold only some of its fields.
fn carry_over(whole: &mut Value, before: &Value, after: &Value) {
    match (whole, before, after) {
        _ if before == after => {}
        (Value::Object(whole), Value::Object(_) | Value::Null, Value::Object(fields)) => {
            whole.retain(|key, _| before.get(key).is_none() || fields.contains_key(key));
            for (key, field) in fields {
                carry_over(whole.entry(key).or_insert(Value::Null), &before[key], field);
            }
        }
        (Value::Array(whole), Value::Array(before), Value::Array(after)) if whole.len() == before.len() => {
            let items = after.iter().enumerate().map(|(index, item)| {
                let at = match item.get("name") {
                    Some(name) => before.iter().position(|old| old["name"] == *name),
                    None => Some(index).filter(|_| before.len() == after.len()),
                };
                let Some(at) = at else { return item.clone() };
                let mut own = whole[at].clone();
                carry_over(&mut own, &before[at], item);
                own
            });
            *whole = items.collect();
        }
        (whole, ..) => *whole = after.clone(),
    }
}

/// The ServiceAccount plugin.
fn mount_token(spec: &mut Value) {
    let push = |holder: &mut Value, list: &str, item: Value| match &mut holder[list] {
        Value::Array(items) => items.push(item),
        unset => *unset = json!([item]),
    };
    let mut is_mounted = false;
    for container in containers(spec).filter(|one| one.get(cel::KNOWN).is_none()) {
        let mounts = container["volumeMounts"].as_array().map_or(&[][..], Vec::as_slice);
        if mounts.iter().all(|mount| mount["mountPath"] != TOKEN_PATH) {
            push(
                container,
                "volumeMounts",
                json!({"name": TOKEN_VOLUME, "readOnly": true, "mountPath": TOKEN_PATH}),
            );
            is_mounted = true;
        }
    }
    if is_mounted {
        let namespace =
            json!({"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}});
        let sources = json!([
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [namespace]}},
        ]);
        push(
            spec,
            "volumes",
            json!({"name": TOKEN_VOLUME, "projected": {"defaultMode": 0o644, "sources": sources}}),
        );
    }
}
