use std::sync::Arc;

use itertools::Itertools;
use serde_json::json;

use super::*;
use crate::{
    model::*,
    testing::{cluster, object, pod},
    words,
};

const SMALL: &str = "containers: [{name: app, resources: {requests: {cpu: 500m, memory: 128Mi}}}]";

fn quota(spec: &str) -> String {
    format!("{{kind: ResourceQuota, metadata: {{name: team}}, spec: {{{spec}}}}}")
}

fn range(item: &str) -> String {
    format!("{{kind: LimitRange, metadata: {{name: house}}, spec: {{limits: [{{{item}}}]}}}}")
}

/// Every refusal of two such pods, in words.
fn refusals(objects: &str, spec: &str) -> String {
    let cluster = cluster(&format!("[{objects}]"));
    let (pod, mut found) = mutate(&cluster, pod(&format!("spec: {{{spec}}}")));
    found.extend(quota::check(&cluster, &"default".into(), Some(&pod), &[], 2));
    found.iter().map(|refusal| words::refusal(&cluster, &pod, refusal).message).join(" | ")
}

#[test]
fn refuses_with_the_root_cause() {
    let user = |name: &str, meta: &str| {
        format!("{{kind: Pod, metadata: {{name: {name}, {meta}}}, spec: {{{SMALL}}}}}")
    };
    let leaving = |name: &str, at: &str| {
        user(name, &format!("deletionTimestamp: '{at}', deletionGracePeriodSeconds: 30"))
    };
    let users = [user("a", ""), leaving("b", "2026-01-01T23:59:45Z"), leaving("c", "2026-01-01T23:00:00Z")]
        .join(", ");
    let gpu = "containers: [{name: app, resources: {limits: {example.com/gpu: 1}}}]";
    for (name, objects, spec, want) in [
        ("an exact fit", quota("hard: {cpu: 1}"), SMALL.into(), ""),
        (
            "summed use, with a pod that is leaving but not one long overdue",
            format!("{}, {users}", quota("hard: {cpu: 1500m}")),
            SMALL.into(),
            "quota team allows cpu 1500m, 1 is used, and 2 pods need 500m each, with room for 1\nused by pod/a (500m); 500m is held by terminating pod/b; spec.hard would have to be 2",
        ),
        ("a unit typo", quota("hard: {requests.memory: 900m}"), SMALL.into(), "900Mi was probably meant"),
        (
            "an unset limit",
            quota("hard: {limits.cpu: 9}"),
            SMALL.into(),
            "set limits.cpu, unset in container app",
        ),
        ("out of scope", quota("hard: {pods: 0}, scopes: [BestEffort]"), SMALL.into(), ""),
        ("in scope", quota("hard: {pods: 0}, scopes: [NotTerminating]"), SMALL.into(), "allows pods 0"),
        (
            "a limit stands for the request",
            quota("hard: {requests.example.com/gpu: 1}"),
            gpu.into(),
            "room for 1",
        ),
        ("a bare extended resource", quota("hard: {example.com/gpu: 0}"), gpu.into(), ""),
        (
            "a low default limit",
            range("type: Container, default: {cpu: 400m}"),
            SMALL.into(),
            "LimitRange house gives container app a default cpu limit of 400m, below its request of 500m",
        ),
        ("a minimum", range("type: Container, min: {cpu: 1}"), SMALL.into(), "has a request of 500m"),
        ("a pod's maximum", range("type: Pod, max: {cpu: 1}"), SMALL.into(), "the pod has no limit"),
        (
            "at the ratio",
            range("type: Container, max: {cpu: 1}, maxLimitRequestRatio: {cpu: 2}"),
            SMALL.into(),
            "",
        ),
        (
            "over the ratio",
            range("type: Container, max: {cpu: 2}, maxLimitRequestRatio: {cpu: 2}"),
            SMALL.into(),
            "at most 2 times",
        ),
        (
            "an account elsewhere",
            "{kind: ServiceAccount, metadata: {name: ci, namespace: tools}}".into(),
            "serviceAccountName: ci".to_owned(),
            "there is one in tools",
        ),
        ("a system priority", String::new(), "priorityClassName: system-node-critical".into(), ""),
        (
            "every refusal",
            "{kind: PriorityClass, metadata: {name: low}}".into(),
            "priorityClassName: high, runtimeClassName: kata".into(),
            "PriorityClass high does not exist; the cluster has low | RuntimeClass kata does not exist",
        ),
    ] {
        let got = refusals(&objects, &spec).replace(crate::escape::BREAK.as_str(), "\n");
        assert!(got.contains(want) && got.is_empty() == want.is_empty(), "{name}: {got}");
    }
}

#[test]
fn fills_a_pod_in_once() {
    let cluster = cluster(&format!(
        "[{}, {{kind: PriorityClass, metadata: {{name: usual}}, value: 7, globalDefault: true}},
          {{kind: RuntimeClass, metadata: {{name: kata}}, overhead: {{podFixed: {{cpu: 250m}}}}, scheduling: {{tolerations: [{{key: vm}}]}}}}]",
        range("type: Container, defaultRequest: {cpu: 100m, memory: 1Gi}")
    ));
    let written = "spec: {runtimeClassName: kata, hostNetwork: true,
        containers: [{name: app, ports: [{containerPort: 80}], resources: {limits: {cpu: 2}}}]}";
    let (admitted, refusals) = mutate(&cluster, pod(written));
    let (spec, app) = (&admitted.spec, &admitted.spec.containers[0]);
    assert_eq!(refusals, []);
    assert_eq!([CPU, MEMORY].map(|name| app.resources.requests.get(name).unwrap().text()), ["2", "1Gi"]);
    assert_eq!((app.ports[0].host_port, spec.priority, spec.tolerations.len()), (80, Some(7), 3));
    assert!(spec.overhead.has(CPU));
    assert_eq!(mutate(&cluster, admitted.clone()).0, admitted);
}

#[test]
fn a_remembered_pod_is_filled_in_afresh_when_a_setting_changes() {
    let sent = pod("spec: {serviceAccountName: ci, runtimeClassName: kata, containers: [{name: app}]}");
    let mut cluster = cluster("[]");
    for setting in [
        &range("type: Container, defaultRequest: {cpu: 100m}"),
        &range("type: Container, defaultRequest: {cpu: 200m}"),
        "{kind: ServiceAccount, metadata: {name: ci}}",
        "{kind: PriorityClass, metadata: {name: usual}, value: 7, globalDefault: true}",
        "{kind: RuntimeClass, metadata: {name: kata}}",
        "{kind: Scheduler, metadata: {name: cluster}, spec: {defaultNodeSelector: pool=shared}}",
        "{kind: Namespace, metadata: {name: default, annotations: {openshift.io/node-selector: pool=own}}}",
    ] {
        let before = mutate(&cluster, sent.clone());
        assert!(Arc::ptr_eq(&mutate(&cluster, sent.clone()).0.spec, &before.0.spec), "{setting}");
        cluster.put(object(&serde_yaml::from_str(setting).unwrap()));
        assert_ne!(mutate(&cluster, sent.clone()), before, "{setting}");
    }
}

#[test]
fn pods_that_share_a_spec_each_get_their_own_labels_in_an_affinity_term() {
    let cluster = cluster("[]");
    let mut sent = pod("spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
        [{topologyKey: zone, labelSelector: {}, matchLabelKeys: [shard]}]}}}");
    let [first, second] = ["1", "2"].map(|shard| {
        sent.metadata.labels.set("shard", shard.into());
        mutate(&cluster, sent.clone()).0.spec
    });
    assert_ne!(first, second);
}

#[test]
fn the_webhooks_are_those_of_the_configurations_that_exist_now() {
    let configuration = |kind: &str, webhook: &str| {
        object(&json!({"kind": kind, "metadata": {"name": "guard"}, "webhooks": [{"name": webhook}]}))
    };
    let names = |cluster: &Cluster| webhooks::all(cluster).map(|(_, webhook)| &webhook.name).join(" ");
    let mut cluster = cluster("[]");
    let validating = configuration("ValidatingWebhookConfiguration", "check");
    cluster.put(validating.clone());
    cluster.put(configuration("MutatingWebhookConfiguration", "old"));
    cluster.put(configuration("MutatingWebhookConfiguration", "inject"));
    assert_eq!(names(&cluster), "inject check");
    cluster.delete(&validating.metadata().reference());
    assert_eq!(names(&cluster), "inject");
}

#[test]
fn an_unread_kind_refuses_nothing() {
    let mut cluster = cluster("[]");
    cluster.coverage = Default::default();
    let pod = pod("spec: {serviceAccountName: ci, priorityClassName: high, runtimeClassName: kata}");
    assert_eq!(mutate(&cluster, pod).1, []);
}

#[test]
fn a_quoted_refusal_goes_under_its_plugin() {
    for (message, want) in [
        ("admission webhook \"a.example.com\" denied the request: exceeded quota", "AdmissionWebhook"),
        (
            "insufficient quota to match these scopes: [{PriorityClass In [system-node-critical]}]",
            "ResourceQuota",
        ),
        ("maximum cpu usage per Container is 1, but limit is 2", "LimitRanger"),
        ("violates PodSecurity \"baseline:latest\": hostPath volumes", "PodSecurity"),
        ("namespace shop is being replaced", "Admission"),
    ] {
        assert_eq!(Refusal::recorded(message, None, Standing::Reported).rule(), want, "{message}");
    }
}
