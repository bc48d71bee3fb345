//! OpenShift's node selectors, and its quotas that span projects.

use serde_json::{Value, json};

use crate::support::*;

const SELECTOR: &str = "openshift.io/node-selector";

fn app() -> Object {
    deployment("app", 1).cpu("1")
}

/// `app` runs on the worker, beside an empty infra node.
fn world() -> World {
    let mut world = World::default();
    for role in ["worker", "infra"] {
        world.put(node(role).label("role", role).label("node.openshift.io/os_id", "rhcos"));
    }
    world.put(namespace("default").label("team", "shop")).run(&app(), &["worker"]).clone()
}

fn default_selector(selector: &str) -> Object {
    object("config.openshift.io/v1", "Scheduler", "cluster").spec(json!({"defaultNodeSelector": selector}))
}

fn shared_quota(kind: &str, selector: Value, used: &str) -> Object {
    object("quota.openshift.io/v1", kind, "shop")
        .spec(json!({"selector": selector, "quota": {"hard": {"requests.cpu": "8"}}}))
        .with(json!({"status": {"total": {"used": {"requests.cpu": used}}}}))
}

#[test]
fn a_projects_selector_outranks_the_default_one_even_if_it_is_empty() {
    let mut world = world();
    world.drain("worker").exits(0);
    world.put(default_selector("role=worker")).drain("worker").exits(1).prints(&["spec.defaultNodeSelector"]);
    let agent = world.check(&daemon_set("agent"), "").exits(0).json();
    assert_eq!(agent["workloads"][0]["replicas"], 1);
    world.edit("Namespace", "default", |project| project.annotation(SELECTOR, "")).drain("worker").exits(0);
    world.edit("Namespace", "default", |project| project.annotation(SELECTOR, "role=gone"));
    for command in ["drain-simulate worker", "audit", "check-manifest app.yaml"] {
        world.ask(&format!("{command} -o json"), &[app().new_image()]).exits(1).prints(&[SELECTOR]);
    }
}

#[test]
fn a_pod_that_contradicts_the_selector_is_refused() {
    let on_infra = deployment("other", 1).pod_spec(json!({"nodeSelector": {"role": "infra"}}));
    let mut world = world();
    world
        .put(default_selector("role=worker"))
        .check(&on_infra, "")
        .exits(1)
        .prints(&["pods-refused", "role=worker"]);
    world.run(&on_infra, &[]).explain("").exits(1).prints(&["OpenShift's scheduler/cluster selects nodes"]);
}

#[test]
fn a_cluster_quota_counts_all_its_projects_in_every_command() {
    let by_label = json!({"labels": {"matchLabels": {"team": "shop"}}});
    let mut world = world();
    world.put(shared_quota("ClusterResourceQuota", by_label.clone(), "7"));
    let report = world.check(&app().spec(json!({"replicas": 3})), "").exits(1).json();
    assert_eq!(report["workloads"][0]["placed"], 2);
    let raised = items(&report["workloads"][0]["fixes"])
        .iter()
        .find(|fix| fix.to_string().contains("ClusterResourceQuota"));
    world.with_fix(raised.unwrap()).check(&app().spec(json!({"replicas": 3})), "").exits(0);

    world.put(shared_quota("ClusterResourceQuota", by_label, "9")).run(&deployment("other", 1).cpu("1"), &[]);
    for command in ["explain", "drain-simulate worker", "audit"] {
        world.ask(&format!("{command} -o json"), &[]).exits(1).prints(&["ClusterResourceQuota shop allows"]);
    }
    world.edit("Namespace", "default", |project| project.label("team", "other")).drain("worker").exits(0);
}

#[test]
fn a_quota_is_matched_by_its_status_or_read_as_it_is_applied() {
    let by_annotation =
        shared_quota("ClusterResourceQuota", json!({"annotations": {"cost-centre": "7"}}), "9");
    world().put(by_annotation.clone()).drain("worker").exits(0);
    world()
        .put(by_annotation.with(json!({"status": {"namespaces": [{"namespace": "default"}]}})))
        .drain("worker")
        .exits(1);
    world().put(shared_quota("AppliedClusterResourceQuota", json!({}), "9")).drain("worker").exits(1);
}

#[test]
fn a_dump_without_them_says_so() {
    for command in ["drain-simulate worker", "audit", "check-manifest app.yaml"] {
        world()
            .ask(&format!("{command} -o json"), &[app().new_image()])
            .exits(0)
            .prints(&["schedulers, clusterresourcequotas"]);
    }
}
