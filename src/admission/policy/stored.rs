//! A manifest as a policy sees it: decoded, with its defaults, and with what only the server knows marked so.

use serde_json::{Map, Value, json};

use crate::{
    cel,
    model::{Kind, Quantity, Ref, drop_nulls, template_defaults as template},
};

/// By kind: the JSON pointer of an object, the defaults of its fields, and its fields that are not known.
/// `*` is every item of a list. A row can fill in what an earlier one made.
const DEFAULTS: &[(&str, &str, &str, &[&str])] = &[
    (
        "Deployment",
        "/spec",
        r#"{"replicas":1,"revisionHistoryLimit":10,"progressDeadlineSeconds":600,"strategy":{}}"#,
        &[],
    ),
    ("Deployment", "/spec/strategy", r#"{"type":"RollingUpdate"}"#, &[]),
    ("ReplicaSet", "/spec", r#"{"replicas":1}"#, &[]),
    ("ReplicationController", "/spec", r#"{"replicas":1}"#, &["selector"]),
    (
        "StatefulSet",
        "/spec",
        r#"{"replicas":1,"revisionHistoryLimit":10,"podManagementPolicy":"OrderedReady","serviceName":"",
            "updateStrategy":{},"persistentVolumeClaimRetentionPolicy":{}}"#,
        &[],
    ),
    ("StatefulSet", "/spec/updateStrategy", r#"{"type":"RollingUpdate"}"#, &[]),
    (
        "StatefulSet",
        "/spec/persistentVolumeClaimRetentionPolicy",
        r#"{"whenDeleted":"Retain","whenScaled":"Retain"}"#,
        &[],
    ),
    ("StatefulSet", "/spec/volumeClaimTemplates/*/spec", r#"{"volumeMode":"Filesystem"}"#, &[]),
    ("DaemonSet", "/spec", r#"{"revisionHistoryLimit":10,"updateStrategy":{}}"#, &[]),
    ("DaemonSet", "/spec/updateStrategy", r#"{"type":"RollingUpdate"}"#, &[]),
    (
        "Job",
        "/spec",
        r#"{"parallelism":1,"backoffLimit":6,"completionMode":"NonIndexed","suspend":false,"manualSelector":false}"#,
        &["selector", "podReplacementPolicy"],
    ),
    (
        "CronJob",
        "/spec",
        r#"{"concurrencyPolicy":"Allow","suspend":false,"successfulJobsHistoryLimit":3,"failedJobsHistoryLimit":1}"#,
        &[],
    ),
    ("Service", "", r#"{"spec":{}}"#, &["status"]),
    (
        "Service",
        "/spec",
        r#"{"type":"ClusterIP","sessionAffinity":"None"}"#,
        &[
            "clusterIP",
            "clusterIPs",
            "ipFamilies",
            "ipFamilyPolicy",
            "healthCheckNodePort",
            "sessionAffinityConfig",
        ],
    ),
    ("Service", "/spec/ports/*", r#"{"protocol":"TCP"}"#, &[]),
    ("Secret", "", r#"{"type":"Opaque"}"#, &[]),
    ("Namespace", "", "{}", &["spec"]),
    ("PersistentVolumeClaim", "/spec", r#"{"volumeMode":"Filesystem"}"#, &["storageClassName"]),
    (
        "PersistentVolume",
        "/spec",
        r#"{"volumeMode":"Filesystem","persistentVolumeReclaimPolicy":"Retain"}"#,
        &[],
    ),
    ("StorageClass", "", r#"{"reclaimPolicy":"Delete","volumeBindingMode":"Immediate"}"#, &[]),
    ("PriorityClass", "", r#"{"preemptionPolicy":"PreemptLowerPriority","value":0}"#, &[]),
    ("Ingress", "/spec", "{}", &["ingressClassName"]),
    ("NetworkPolicy", "/spec", r#"{"podSelector":{}}"#, &["policyTypes"]),
    ("NetworkPolicy", "/spec/ingress/*/ports/*", r#"{"protocol":"TCP"}"#, &[]),
    ("NetworkPolicy", "/spec/egress/*/ports/*", r#"{"protocol":"TCP"}"#, &[]),
    ("HorizontalPodAutoscaler", "/spec", r#"{"minReplicas":1}"#, &["metrics"]),
    ("LimitRange", "/spec/limits/*", "{}", &["default", "defaultRequest"]),
    ("RoleBinding", "/roleRef", r#"{"apiGroup":"rbac.authorization.k8s.io"}"#, &[]),
    ("RoleBinding", "/subjects/*", "{}", &["apiGroup"]),
    ("ClusterRoleBinding", "/roleRef", r#"{"apiGroup":"rbac.authorization.k8s.io"}"#, &[]),
    ("ClusterRoleBinding", "/subjects/*", "{}", &["apiGroup"]),
    (
        "CSIDriver",
        "/spec",
        r#"{"attachRequired":true,"podInfoOnMount":false}"#,
        &["fsGroupPolicy", "volumeLifecycleModes"],
    ),
    ("CustomResourceDefinition", "/spec", r#"{"conversion":{"strategy":"None"}}"#, &[]),
    ("ValidatingWebhookConfiguration", "/webhooks/*", WEBHOOK, &[]),
    ("MutatingWebhookConfiguration", "/webhooks/*", WEBHOOK, &["reinvocationPolicy"]),
];

const WEBHOOK: &str = r#"{"failurePolicy":"Fail","matchPolicy":"Equivalent","timeoutSeconds":10,
    "namespaceSelector":{},"objectSelector":{}}"#;

/// Outside pod templates, the fields in which the server keeps no `false` or `0`.
const PLAIN_FIELDS: [&str; 5] =
    ["paused", "minReadySeconds", "publishNotReadyAddresses", "nodePort", "globalDefault"];

/// A custom resource has its definition's defaults already.
pub fn stored(name: &Ref, mut object: Value, is_built_in: bool) -> Value {
    if is_built_in {
        drop_nulls(&mut object);
        decode("", &mut object);
        fill_in(name, &mut object);
    }
    each(&mut object, "", &mut |root| mark_unknown(root, &["status"]));
    each(&mut object, "/metadata", &mut |metadata| {
        drop_empty(metadata);
        metadata.remove("namespace");
        metadata
            .extend((!name.namespace.is_empty()).then(|| ("namespace".to_owned(), json!(name.namespace))));
        mark_unknown(
            metadata,
            &["name", "uid", "creationTimestamp", "generation", "managedFields", "resourceVersion"],
        );
    });
    object
}

fn drop_empty(fields: &mut Map<String, Value>) {
    fields.retain(|_, field| !field.is_null() && field != "" && *field != json!({}) && *field != json!([]));
}

/// Adds those of these fields that are not set to the object's unknown ones.
pub(super) fn mark_unknown(fields: &mut Map<String, Value>, names: &[&str]) {
    let unset: Vec<_> =
        names.iter().filter(|name| !fields.contains_key(**name)).map(|name| json!(name)).collect();
    if !unset.is_empty()
        && let Value::Array(unknown) = fields.entry(cel::UNKNOWN).or_insert(json!([]))
    {
        unknown.extend(unset);
    }
}

/// Visits the objects at a JSON pointer in which `*` is every item of a list.
pub(super) fn each(value: &mut Value, pointer: &str, visit: &mut dyn FnMut(&mut Map<String, Value>)) {
    let (head, rest) = pointer.split_once("/*").map_or((pointer, None), |(head, rest)| (head, Some(rest)));
    match (value.pointer_mut(head), rest) {
        (Some(Value::Array(items)), Some(rest)) => items.iter_mut().for_each(|item| each(item, rest, visit)),
        (Some(Value::Object(fields)), None) => visit(fields),
        _ => {}
    }
}

pub(super) fn fill(fields: &mut Map<String, Value>, defaults: Value) {
    let Value::Object(defaults) = defaults else { return };
    for (key, default) in defaults {
        fields.entry(key).or_insert(default);
    }
}

/// What reading into the server's types does: empty fields go, and amounts get their one spelling.
pub(super) fn decode(name: &str, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| decode(name, item)),
        Value::Object(amounts)
            if template::is_resource_list(name)
                || matches!(name, "hard" | "capacity" | "max" | "min" | "defaultRequest") =>
        {
            amounts.values_mut().for_each(respell);
        }
        Value::Object(_)
            if template::is_string_map(name) || matches!(name, "data" | "stringData" | "parameters") => {}
        Value::Object(fields) => fields.retain(|key, field| {
            decode(key, field);
            match field {
                Value::Array(items) => !items.is_empty() || key == cel::KNOWN,
                Value::Object(inner) => !inner.is_empty() || !(template::is_string_map(key) || key == "data"),
                _ => !PLAIN_FIELDS.contains(&key.as_str()) || (*field != false && *field != 0),
            }
        }),
        _ if name == "sizeLimit" => respell(value),
        _ => {}
    }
}

fn respell(amount: &mut Value) {
    let written = amount.as_str().map_or_else(|| amount.to_string(), String::from);
    if let (Ok(quantity), false) = (written.parse::<Quantity>(), amount.is_array()) {
        *amount = quantity.canonical().as_str().into();
    }
}

/// Drops what the server takes for unset below a pod's spec, and fills in its defaults.
pub(super) fn fill_template(name: &str, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| fill_template(name, item)),
        Value::Object(_) if template::is_resource_list(name) || template::is_string_map(name) => {}
        Value::Object(fields) => {
            fields.retain(|key, field| !template::is_unset(name, key, field));
            fields.iter_mut().for_each(|(key, field)| fill_template(key, field));
            let keys: &[&str] = match name {
                "containers" | "initContainers" => {
                    let pull_policy = template::pull_policy(fields);
                    fill(fields, json!({"imagePullPolicy": pull_policy, "resources": {}}));
                    &["terminationMessagePath", "terminationMessagePolicy"]
                }
                "spec" if fields.contains_key("containers") => &[
                    "restartPolicy",
                    "dnsPolicy",
                    "schedulerName",
                    "terminationGracePeriodSeconds",
                    "securityContext",
                ],
                "spec" => &["volumeMode"],
                "volumes" if fields.len() == 1 => &["emptyDir"],
                "hostPath" => return fill(fields, json!({"type": ""})),
                "configMap" | "secret" | "downwardAPI" | "projected" => &["defaultMode"],
                "ports" => &["protocol"],
                "httpGet" => &["path", "scheme"],
                "fieldRef" => &["apiVersion"],
                "serviceAccountToken" => &["expirationSeconds"],
                _ if name.ends_with("Probe") => {
                    &["timeoutSeconds", "successThreshold", "periodSeconds", "failureThreshold"]
                }
                _ => &[],
            };
            let defaults =
                keys.iter().filter_map(|key| Some(((*key).to_owned(), template::default(name, key)?)));
            fill(fields, Value::Object(defaults.collect()));
        }
        _ => {}
    }
}

pub(super) fn job_labels(job: &str) -> [(&'static str, &str); 4] {
    let uid = "00000000-0000-0000-0000-000000000000";
    [
        ("job-name", job),
        ("batch.kubernetes.io/job-name", job),
        ("controller-uid", uid),
        ("batch.kubernetes.io/controller-uid", uid),
    ]
}

fn fill_in(name: &Ref, object: &mut Value) {
    let kind = name.known_kind();
    if let Some(pointer) = kind.filter(|kind| !kind.is_custom()).and_then(Kind::template_pointer) {
        each(object, &pointer, &mut |pod| {
            pod.entry("metadata").or_insert(json!({}));
            let Some(spec) = pod.get_mut("spec").filter(|spec| spec.is_object()) else { return };
            fill_template("spec", spec);
            if let Some(account) = spec.get("serviceAccountName").or(spec.get("serviceAccount")).cloned() {
                (spec["serviceAccountName"], spec["serviceAccount"]) = (account.clone(), account);
            }
        });
    }
    if kind == Some(Kind::Job) {
        fill_job(name, object);
    }
    for (_, pointer, defaults, unknown) in DEFAULTS.iter().filter(|(kind, ..)| name.kind == *kind) {
        each(object, pointer, &mut |fields| {
            fill(fields, serde_json::from_str(defaults).expect("the table holds JSON"));
            mark_unknown(fields, unknown);
        });
    }
    let (strategy, bounds) = match kind {
        Some(Kind::Deployment) => ("/spec/strategy", json!({"maxSurge": "25%", "maxUnavailable": "25%"})),
        Some(Kind::DaemonSet) => ("/spec/updateStrategy", json!({"maxSurge": 0, "maxUnavailable": 1})),
        Some(Kind::StatefulSet) => ("/spec/updateStrategy", json!({"partition": 0})),
        Some(Kind::Service) => return fill_service(object),
        Some(Kind::Namespace) => {
            object["metadata"]["labels"]["kubernetes.io/metadata.name"] = json!(name.name);
            return;
        }
        _ if name.kind == "Secret" => return fill_secret(object),
        _ => return,
    };
    if let Some(strategy) =
        object.pointer_mut(strategy).filter(|strategy| strategy["type"] == "RollingUpdate")
    {
        each(strategy, "", &mut |fields| fill(fields, json!({"rollingUpdate": {}})));
        each(strategy, "/rollingUpdate", &mut |fields| fill(fields, bounds.clone()));
    }
}

fn fill_job(name: &Ref, job: &mut Value) {
    each(job, "/spec", &mut |spec| {
        if !spec.contains_key("parallelism") {
            fill(spec, json!({"completions": 1}));
        }
        if spec.contains_key("backoffLimitPerIndex") {
            fill(spec, json!({"backoffLimit": i32::MAX}));
        }
    });
    if job["spec"]["manualSelector"] != true {
        for (key, value) in job_labels(&name.name) {
            job["spec"]["template"]["metadata"]["labels"][key] = value.into();
        }
    }
    if job["metadata"]["labels"].is_null() {
        job["metadata"]["labels"] = job["spec"]["template"]["metadata"]["labels"].clone();
    }
}

fn fill_service(service: &mut Value) {
    let kind = service["spec"]["type"].as_str().unwrap_or_default().to_owned();
    let has_node_ports = matches!(kind.as_str(), "NodePort" | "LoadBalancer");
    each(service, "/spec/ports/*", &mut |port| {
        let number = port.get("port").cloned();
        fill(port, json!({"targetPort": number}));
        mark_unknown(port, if has_node_ports { &["nodePort"] } else { &[] });
    });
    each(service, "/spec", &mut |spec| {
        let conditional = [
            ("internalTrafficPolicy", json!("Cluster"), kind != "ExternalName"),
            ("externalTrafficPolicy", json!("Cluster"), has_node_ports || spec.contains_key("externalIPs")),
            ("allocateLoadBalancerNodePorts", json!(true), kind == "LoadBalancer"),
        ];
        for (key, default, _) in conditional.into_iter().filter(|(.., applies)| *applies) {
            spec.entry(key).or_insert(default);
        }
    });
}

/// `stringData` is only a way to write `data`.
fn fill_secret(secret: &mut Value) {
    use base64::{Engine, engine::general_purpose::STANDARD};

    let Some(Value::Object(plain)) = secret.as_object_mut().and_then(|fields| fields.remove("stringData"))
    else {
        return;
    };
    for (key, text) in plain {
        secret["data"][key] = STANDARD.encode(text.as_str().unwrap_or_default()).into();
    }
}
