use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::{model::Kind, testing};

const CLUSTER: &str = "
- {kind: Node, metadata: {name: subject, labels: {disk: hdd}},
   spec: {unschedulable: true, taints: [{key: a, effect: NoSchedule}, {key: b, value: c, effect: NoExecute}]}}
- {kind: Deployment, spec: {template: {spec: {containers: [{name: app, resources: {requests: {cpu: '2'}}}, {name: log}]}}}}
- {kind: Job, metadata: {uid: u}, spec: {template: {metadata: {labels: {controller-uid: u}}}}}
- {kind: Pod, spec: {tolerations: [{key: a}], schedulingGates: [{name: g}]}}
- {kind: PersistentVolumeClaim, spec: {storageClassName: ''}}
- {kind: PersistentVolumeClaim, metadata: {name: classless}}
";

fn change(kind: Kind, name: &str, operations: &str) -> Change {
    let patch: Value = serde_yaml::from_str(&format!("[{operations}]")).unwrap();
    Change::Patch { target: kind.reference("default", name), patch: serde_json::from_value(patch).unwrap() }
}

fn written(changes: &[Change]) -> String {
    commands(&testing::cluster(CLUSTER), &Shell::default(), changes).join("; ")
}

#[test]
fn patches_use_kubectls_own_verbs() {
    let cases = [
        (Kind::Node, "{op: remove, path: /spec/unschedulable}", "kubectl uncordon subject"),
        (Kind::Node, "{op: add, path: /metadata/labels/a~1b, value: c}", "kubectl label node subject a/b=c"),
        (
            Kind::Node,
            "{op: replace, path: /metadata/labels/disk, value: ssd}",
            "kubectl label node subject disk=ssd --overwrite",
        ),
        (
            Kind::Node,
            "{op: remove, path: /spec/taints/0}, {op: remove, path: /spec/taints/0}",
            "kubectl taint node subject a:NoSchedule-; kubectl taint node subject b:NoExecute-",
        ),
        (
            Kind::Node,
            "{op: add, path: /metadata/labels/--all, value: c}",
            r#"kubectl patch node/subject --type=merge -p '{"metadata":{"labels":{"--all":"c"}}}'"#,
        ),
        (
            Kind::Deployment,
            "{op: replace, path: /spec/replicas, value: 3}",
            "kubectl -n default scale deployment/subject --replicas=3",
        ),
        (
            Kind::Deployment,
            "{op: add, path: /spec/template/spec/containers/1/resources,
              value: {requests: {cpu: 1m, memory: 1Mi}, limits: {cpu: '1'}}}",
            "kubectl -n default set resources deployment/subject -c log --requests=cpu=1m,memory=1Mi --limits=cpu=1",
        ),
    ];
    for (kind, operations, expected) in cases {
        assert_eq!(written(&[change(kind, "subject", operations)]), expected, "{operations}");
    }
}

#[test]
fn a_map_that_replaces_another_is_not_merged() {
    let swap = "{op: add, path: /spec/template/spec/containers/0/resources/requests, value: {memory: 1Mi}}";
    assert!(written(&[change(Kind::Deployment, "subject", swap)]).contains(" patch "));
}

#[test]
fn only_immutable_fields_replace_the_object() {
    let class = "{op: add, path: /spec/storageClassName, value: fast}";
    let selector = "{op: remove, path: /spec/template/spec/nodeSelector}";
    let cases = [
        (Kind::Pod, "subject", "{op: add, path: /spec/tolerations/-, value: {key: b}}", false),
        (Kind::Pod, "subject", "{op: add, path: /spec/tolerations/0/effect, value: NoExecute}", true),
        (Kind::Pod, "subject", "{op: remove, path: /spec/schedulingGates/0}", false),
        (Kind::Pod, "subject", "{op: add, path: /metadata/labels/a, value: b}", false),
        (Kind::Pod, "subject", "{op: remove, path: /spec/nodeSelector}", true),
        (Kind::Job, "subject", selector, true),
        (Kind::Job, "subject", "{op: add, path: /spec/parallelism, value: 1}", false),
        (Kind::Deployment, "subject", selector, false),
        (Kind::PersistentVolumeClaim, "subject", class, true),
        (Kind::PersistentVolumeClaim, "classless", class, false),
    ];
    let cluster = testing::cluster(CLUSTER);
    for (kind, name, operations, expected) in cases {
        let change = change(kind, name, operations);
        assert_eq!(replaces(&cluster, &change), expected, "{kind:?} {name} {operations}");
        assert_eq!(written(&[change]).contains("replace --force"), expected, "{kind:?} {name} {operations}");
    }
}

#[test]
fn names_stay_names() {
    let delete = |namespace, name| Change::Delete { target: Kind::Pod.reference(namespace, name) };
    assert_eq!(
        written(&[delete("a", "--all"), delete("a", "$(b) c"), delete("d", "e")]),
        "kubectl -n a delete pod/--all 'pod/$(b) c'; kubectl -n d delete pod/e"
    );
    assert_eq!(written(&[delete("a", "b"), delete("c", "d\x1b[2J")]), "");
}

#[test]
fn a_node_is_not_created_with_kubectl() {
    assert_eq!(written(&[Change::Create { object: json!({"kind": "Node", "metadata": {"name": "n"}}) }]), "");
}

proptest! {
    #![proptest_config(testing::seeded())]

    #[test]
    fn any_text_reaches_kubectl_unchanged(text in "[ -~\\x00-\\x1f\\x7f-\\x9f\u{202e}é]{0,12}") {
        let object = json!({"kind": "LimitRange", "metadata": {"name": text}});
        let line = written(&[Change::Create { object: object.clone() }]);
        prop_assert!(crate::escape::is_plain(&line));
        let words = shlex::split(&line).unwrap();
        prop_assert_eq!(serde_json::from_str::<Value>(&words[2]).unwrap(), object);
    }
}
