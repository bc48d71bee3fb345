use itertools::Itertools;

use super::*;
use crate::{model::*, testing::cluster};

/// The fixes for pod `subject`, which has this spec.
fn fixes(objects: &str, spec: &str) -> Vec<Fix> {
    let cluster = cluster(&format!("{objects}\n- {{kind: Pod, spec: {{{spec}}}}}"));
    let pods = vec![cluster.pods.get("default", "subject").unwrap().clone()];
    for_pods(&cluster, &BlockedPods { pods, uncreated: 0, lacks_scheduler: false }).found
}

fn kinds(fixes: &[Fix]) -> String {
    fixes.iter().map(|fix| fix.steps.iter().map(|step| step.action.kind()).join("+")).join(" ")
}

fn node(fields: &str) -> String {
    format!(
        "- {{kind: Node, metadata: {{name: n1, labels: {{disk: ssd, topology.kubernetes.io/zone: a}}}}, {fields}}}"
    )
}

fn cpu(amount: &str) -> String {
    format!("containers: [{{name: app, resources: {{requests: {{cpu: {amount}}}}}}}]")
}

#[test]
fn fixes_come_least_harmful_first() {
    let tainted = |key: &str| node(&format!("spec: {{taints: [{{key: {key}, effect: NoSchedule}}]}}"));
    let occupied = format!(
        "{}\n- {{kind: Pod, metadata: {{name: other}}, spec: {{nodeName: n1, {}}}}}",
        node(""),
        cpu("2")
    );
    let spread =
        "topologySpreadConstraints: [{topologyKey: az, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]";
    let cases = [
        ("value in the wrong case", node(""), "nodeSelector: {disk: SSD}".into(), "rename drop-selector"),
        ("label that nobody has", node(""), "nodeSelector: {team: x}".into(), "drop-selector label-node"),
        (
            "a zone is a fact",
            node(""),
            "nodeSelector: {topology.kubernetes.io/region: x}".into(),
            "drop-selector",
        ),
        ("topology key", node(""), spread.into(), "rename relax-spread"),
        (
            "wrong effect",
            tainted("gpu"),
            "tolerations: [{key: gpu, operator: Exists, effect: NoExecute}]".into(),
            "correct-toleration tolerate",
        ),
        ("two blockers", tainted("gpu"), cpu("5"), "tolerate+lower-request"),
        (
            "nobody has the device",
            node(""),
            "containers: [{resources: {requests: {x.io/gpu: 1}}}]".into(),
            "add-nodes",
        ),
        ("control plane", tainted("node-role.kubernetes.io/control-plane"), String::new(), ""),
        ("node condition", tainted("node.kubernetes.io/disk-pressure"), String::new(), "add-nodes"),
        ("cordon", node("spec: {unschedulable: true}"), String::new(), "uncordon add-nodes"),
        ("cores for millicores", node(""), cpu("500"), "correct-unit lower-request"),
        ("a bare pod is not deleted needlessly", occupied, cpu("3"), "lower-request add-nodes"),
    ];
    for (name, objects, spec, expected) in cases {
        assert_eq!(kinds(&fixes(&objects, &spec)), expected, "{name}");
    }
}

#[test]
fn a_patch_touches_only_what_changes() {
    let terms =
        "[{topologyKey: kubernetes.io/hostname, labelSelector: {}}, {topologyKey: rack, labelSelector: {}}]";
    let spec =
        format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {terms}}}}}");
    let objects = format!("{}\n- {{kind: Pod, metadata: {{name: other}}, spec: {{nodeName: n1}}}}", node(""));
    let cases = [
        (
            objects,
            spec,
            "remove /spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution/0, \
                         add /spec/affinity/podAntiAffinity/preferredDuringSchedulingIgnoredDuringExecution",
        ),
        (node("spec: {unschedulable: true}"), String::new(), "remove /spec/unschedulable"),
    ];
    for (objects, spec, expected) in cases {
        let change = serde_json::json!(fixes(&objects, &spec)[0].changes()[0]);
        let steps =
            change["patch"].as_array().unwrap().iter().map(|step| format!("{} {}", step["op"], step["path"]));
        assert_eq!(steps.format(", ").to_string().replace('"', ""), expected);
    }
}

#[test]
fn the_template_is_edited_unless_an_operator_owns_it() {
    let targets = |owners: &str| {
        let cluster = cluster(&format!(
            "{}
- {{kind: StatefulSet, metadata: {{name: db, ownerReferences: [{owners}]}}, spec: {{template: {{spec: {{nodeSelector: {{team: x}}}}}}}}}}
- kind: Pod
  metadata: {{name: db-0, ownerReferences: [{{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}}]}}
  spec: {{nodeSelector: {{team: x}}}}",
            node("")
        ));
        let blocked = BlockedPods {
            pods: cluster.pods.iter().cloned().collect(),
            uncreated: 0,
            lacks_scheduler: false,
        };
        for_pods(&cluster, &blocked).found[0]
            .edits
            .iter()
            .map(|edit| edit.target().kind)
            .collect::<Vec<Text>>()
    };
    assert_eq!(targets(""), ["StatefulSet", "Pod"]);
    assert_eq!(
        targets("{apiVersion: db.example.com/v1, kind: Database, name: db, controller: true}"),
        ["Node"]
    );
}

fn drain_fixes(limit: &str, ready: &str) -> String {
    let owner =
        |kind| format!("ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: a, controller: true}}]");
    let (template, by_deployment, by_set) =
        ("spec: {template: {metadata: {labels: {app: a}}}}", owner("Deployment"), owner("ReplicaSet"));
    let cluster = cluster(&format!(
        "- {{kind: Node, metadata: {{name: n1}}}}
- {{kind: Node, metadata: {{name: n2}}}}
- {{kind: Deployment, metadata: {{name: a}}, {template}}}
- {{kind: ReplicaSet, metadata: {{name: a, {by_deployment}}}, {template}}}
- {{kind: PodDisruptionBudget, spec: {{selector: {{}}, {limit}}}}}
- {{kind: Pod, metadata: {{labels: {{app: a}}, {by_set}}}, spec: {{nodeName: n1}}, status: {{phase: Running, conditions: [{{type: Ready, status: '{ready}'}}]}}}}"
    ));
    let plan = Plan { nodes: vec![0], ..Plan::default() };
    let fixes = for_drain(&cluster, &plan, &analysis::drain::simulate(&cluster, &plan)).found;
    let completes = |fix: &Fix| {
        matches!(fix.benefit, Benefit::Drain { verdict: analysis::drain::Verdict::Completes, .. })
    };
    assert!(fixes.iter().all(completes));
    kinds(&fixes)
}

#[test]
fn a_lone_replica_under_a_budget_has_several_ways_out() {
    assert_eq!(drain_fixes("minAvailable: 1", "True"), "scale restart loosen-budget");
    assert_eq!(drain_fixes("maxUnavailable: 1", "True"), "restart");
    assert_eq!(drain_fixes("minAvailable: 1", "False"), "loosen-budget");
}
