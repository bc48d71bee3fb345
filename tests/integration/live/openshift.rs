//! OpenShift's objects, read from a real API server under definitions that stand in for its own.

use serde_json::json;

use crate::support::*;

#[test]
fn an_admin_reads_the_cluster_quota_and_a_project_its_applied_one() {
    let Some(lab) = Lab::start() else { return };
    lab.install_crd(("config.openshift.io", "v1", "Scheduler"), "Cluster");
    lab.install_crd(("quota.openshift.io", "v1", "ClusterResourceQuota"), "Cluster");
    lab.install_crd(("quota.openshift.io", "v1", "AppliedClusterResourceQuota"), "Namespaced");
    let shared = |kind| {
        let status =
            json!({"total": {"used": {"pods": "4"}}, "namespaces": [{"namespace": TENANT_NAMESPACE}]});
        object("quota.openshift.io/v1", kind, "shop")
            .spec(json!({"quota": {"hard": {"pods": "5"}}}))
            .with(json!({"status": status}))
    };
    lab.create([
        node("n1").label("node.openshift.io/os_id", "rhcos"),
        object("config.openshift.io/v1", "Scheduler", "cluster")
            .spec(json!({"defaultNodeSelector": "role=worker"})),
        shared("ClusterResourceQuota"),
        shared("AppliedClusterResourceQuota").namespace(TENANT_NAMESPACE),
        pod("marked").namespace(TENANT_NAMESPACE).annotation("openshift.io/scc", "restricted-v2").on("n1"),
    ]);
    let check = |user: &Sandbox, flags: &str| {
        user.write("app.json", deployment("app", 2).namespace(TENANT_NAMESPACE).0.to_string());
        user.placement(&format!("check-manifest app.json -o json {flags}")).exits(1)
    };
    let admin = lab.user(User::Admin);
    admin.placement("snapshot saved.json").exits(0);
    for flags in ["--reads-only", "--snapshot saved.json"] {
        check(&admin, flags).prints(&["spec.defaultNodeSelector"]);
    }

    lab.allow_reading(User::Tenant, &["appliedclusterresourcequotas"], Some(TENANT_NAMESPACE));
    let run =
        check(&lab.user(User::Tenant), "--reads-only").prints(&["ClusterResourceQuota shop allows pods 5"]);
    assert!(!run.stdout.contains("clusterresourcequotas.quota"), "{run}");
}
