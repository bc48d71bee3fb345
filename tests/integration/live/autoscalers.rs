//! Karpenter's objects and cluster-autoscaler's status, read from a real API server.

use serde_json::{Value, json};

use crate::support::*;

/// Each provider's group, version and kind.
pub const CLASSES: [(&str, &str, &str); 3] = [
    ("karpenter.k8s.aws", "v1", "EC2NodeClass"),
    ("karpenter.azure.com", "v1beta1", "AKSNodeClass"),
    ("eks.amazonaws.com", "v1", "NodeClass"),
];

pub fn install_karpenter(lab: &Lab) {
    let core_kinds = [("karpenter.sh", "v1", "NodePool"), ("karpenter.sh", "v1", "NodeClaim")];
    core_kinds.into_iter().chain(CLASSES).for_each(|names| lab.install_crd(names, "Cluster"));
}

#[test]
fn pools_and_the_status_are_read_and_saved() {
    let Some(mut lab) = Lab::start() else { return };
    install_karpenter(&lab);
    let group = "aks-batch-12-vmss";
    let status = format!("nodeGroups: [{{name: {group}, health: {{cloudProviderTarget: 1, maxSize: 3}}}}]");
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    lab.create([
        node("web-1")
            .label("karpenter.sh/nodepool", "web")
            .label("node.kubernetes.io/instance-type", "m4")
            .label("karpenter.sh/capacity-type", "spot")
            .label(ZONE, "a"),
        node(&format!("{group}000000")).label("team", "batch"),
        object("karpenter.sh/v1", "NodePool", "web")
            .spec(json!({"limits": {"cpu": 8}, "template": {"spec": {"nodeClassRef": class}}})),
        object("karpenter.k8s.aws/v1", "EC2NodeClass", "default")
            .with(json!({"spec": {"userData": "hunter2"}, "status": {"subnets": [{"zone": "a"}]}})),
        object("v1", "ConfigMap", "cluster-autoscaler-status")
            .namespace("kube-system")
            .with(json!({"data": {"status": status}})),
        object("v1", "ConfigMap", "other").with(json!({"data": {"status": "hunter2"}})),
    ]);
    lab.sync_scheduler();
    lab.create([pod("a").cpu("3").on("web-1"), pod("b").cpu("3").on(&format!("{group}000000"))]);
    let waiting =
        [("web", json!({ZONE: "a"})), ("batch", json!({"team": "batch"})), ("elsewhere", json!({ZONE: "b"}))]
            .map(|(name, labels)| pod(name).cpu("3").pod_spec(json!({"nodeSelector": labels})));
    lab.create(waiting.clone());
    waiting.iter().for_each(|pod| _ = lab.wait_for_condition(pod, "PodScheduled", "False"));

    let answers = |user: &Sandbox, flags: &str| {
        let report = user.placement(&format!("explain -n default -o json {flags}")).exits(1).json();
        let of =
            |name| ["verdict", "pool"].map(|field| named(&report["pods"], name)["scaleUp"][field].clone());
        Value::from(["web", "batch", "elsewhere"].map(of))
    };
    let admin = lab.user(User::Admin);
    let known = json!([["yes", "web"], ["yes", group], ["no", null]]);
    assert_eq!(answers(&admin, ""), known);
    admin.placement("snapshot saved.json").exits(0);
    assert_eq!(answers(&admin, "--snapshot saved.json"), known);
    assert!(!admin.read("saved.json").contains("hunter2"));

    lab.allow_reading(User::Tenant, &["nodes", "pods"], None);
    let tenant = lab.user(User::Tenant);
    assert_eq!(answers(&tenant, ""), json!([["unknown", null], ["unknown", null], ["unknown", null]]));
    tenant.placement("explain -n default pod/web").exits(1).prints(&["nodepools"]);
}
