//! Kueue's objects, read from a real API server in either version.

use serde_json::json;

use crate::support::{kueue::*, *};

pub fn install_kueue(lab: &Lab, version: &str) {
    let global = ["ClusterQueue", "Cohort", "ResourceFlavor", "AdmissionCheck", "WorkloadPriorityClass"];
    global.into_iter().for_each(|kind| lab.install_crd(("kueue.x-k8s.io", version, kind), "Cluster"));
    ["LocalQueue", "Workload"]
        .into_iter()
        .for_each(|kind| lab.install_crd(("kueue.x-k8s.io", version, kind), "Namespaced"));
}

#[test]
fn queues_are_read_as_an_admin_and_as_the_user_of_one_namespace() {
    for (version, cohort) in [("v1beta2", "cohortName"), ("v1beta1", "cohort")] {
        let Some(mut lab) = Lab::start() else { return };
        let admin = lab.user(User::Admin);
        lab.create([node("n1")]);
        lab.sync_scheduler();
        admin.placement("explain -A").exits(0);
        let is_for_kueue = |request: &serde_json::Value| request["objectRef"]["apiGroup"] == "kueue.x-k8s.io";
        assert!(
            !lab.requests_by(User::Admin).iter().any(is_for_kueue),
            "a cluster without Kueue was asked for its kinds"
        );

        install_kueue(&lab, version);
        let job = queued_job("train", "main", 3, "1").namespace(TENANT_NAMESPACE);
        lab.create([job.clone()]);
        let stored =
            Object(lab.wait_until(&job, |_| true)).with(json!({"kind": "Job", "apiVersion": "batch/v1"}));
        // Only with what the other queue lends is there enough for it, and a Job of that queue holds this.
        let holder = admitted(&queued_job("theirs", "main", 1, "2"), "other", "plain", "2")
            .with(json!({"metadata": {"ownerReferences": null}}));
        let objects = [
            of_kind("ResourceFlavor", "plain"),
            cluster_queue("team", &[("plain", "2")]).spec(json!({cohort: "all"})),
            cluster_queue("other", &[("plain", "2")]).spec(json!({cohort: "all"})),
            local_queue("main", "team").namespace(TENANT_NAMESPACE),
            holder.namespace("default"),
            waiting(&stored, "insufficient unused quota").namespace(TENANT_NAMESPACE),
        ];
        lab.create(objects.map(|one| one.with(json!({"apiVersion": format!("kueue.x-k8s.io/{version}")}))));

        let explain = format!("explain job/train -n {TENANT_NAMESPACE} -o json");
        admin.placement("snapshot saved.json").exits(0);
        for source in ["", "--snapshot saved.json"] {
            let held =
                admin.placement(&format!("{explain} {source}")).exits(1).json()["workloads"][0].clone();
            assert_eq!(
                json!([held["queue"]["verdict"], held["queue"]["causes"]]),
                json!(["waits", ["quota-in-use"]]),
                "{held}"
            );
        }
        admin.write(
            "small.json",
            queued_job("small", "main", 1, "2").namespace(TENANT_NAMESPACE).0.to_string(),
        );
        let checked = admin.placement("check-manifest small.json -o json").exits(0).json();
        assert_eq!(checked["workloads"][0]["queue"]["flavors"], json!({"cpu": "plain"}));

        let tenant = lab.user(User::Tenant);
        tenant.placement("explain job/train").exits(1).prints(&[
            "is unknown",
            "insufficient unused quota",
            "clusterqueues",
        ]);
        tenant.write("small.json", admin.read("small.json"));
        let checked = tenant.placement("check-manifest small.json -o json").exits(0).json();
        assert_eq!(checked["workloads"][0]["queue"]["verdict"], "unknown");

        let fixes = admin.placement(&explain).json()["workloads"][0]["fixes"].clone();
        let raise = items(&fixes).iter().find(|fix| fix["kind"] == "raise-queue-quota").unwrap();
        admin.shell(text(&raise["commands"][0])).exits(0);
        assert_eq!(admin.placement(&explain).json()["workloads"][0]["queue"]["verdict"], "admitted");
    }
}
