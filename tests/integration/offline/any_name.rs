//! `explain` takes every name that a report prints, and the folder of `kubectl cluster-info dump`.

use std::fs;

use serde_json::{Value, json};

use super::explain;
use crate::support::*;

fn owned(object: Object, api_version: &str, kind: &str, name: &str) -> Object {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "controller": true});
    object.with(json!({"metadata": {"ownerReferences": [owner]}}))
}

fn job(name: &str) -> Object {
    crate::support::job(name).namespace("default")
}

fn cron_job(job: Object) -> Object {
    object("batch/v1", "CronJob", "billing")
        .namespace("default")
        .spec(json!({"schedule": "0 2 * * *", "jobTemplate": {"spec": job.0["spec"]}}))
}

fn rollout() -> [Object; 3] {
    let typo = json!({"nodeSelector": {"pool": "genral"}});
    let set = deployment("checkout-abc", 1).with(json!({"kind": "ReplicaSet"})).pod_spec(typo.clone());
    [
        node("n1").label("pool", "general"),
        owned(set, "argoproj.io/v1alpha1", "Rollout", "checkout").namespace("shop"),
        owned(pod("checkout-abc-x").pod_spec(typo), "apps/v1", "ReplicaSet", "checkout-abc")
            .namespace("shop"),
    ]
}

#[test]
fn an_owner_of_any_kind_is_found_by_what_it_owns() {
    for name in ["-n shop rollout/checkout", "-n shop rollouts.argoproj.io/checkout", "shop/checkout"] {
        let report = explain(rollout(), &format!("{name} -o json")).exits(1).json();
        assert_eq!(names(&report["pods"]), ["checkout-abc-x"], "{name}");
    }
    explain(rollout(), "-n shop rollout/chekout").gives_up(&["did you mean rollout/checkout?"]);
    explain(rollout(), "shop/chekout").gives_up(&["did you mean shop/checkout?"]);
    explain(rollout(), "-n shop deploymnet/web").gives_up(&["did you mean deployment/web?"]);
    explain(rollout(), "-n shop rollouts.example.com/checkout").exits(2);
}

#[test]
fn a_rollouts_typo_is_mended_in_the_rollout() {
    let report = explain(rollout(), "-n shop rollout/checkout -o json").exits(1).json();
    let fix = &report["pods"][0]["fixes"][0];
    let [change] = items(&fix["changes"]) else { panic!("{fix}") };
    assert_eq!(change["target"]["kind"], "Rollout");
    assert_eq!(change["patch"][0]["value"], "general");
    assert!(text(&fix["commands"][0]).contains("patch rollout"), "{fix}");
}

#[test]
fn a_cron_job_is_judged_by_its_next_pod() {
    let large = || [node("n1"), cron_job(job("billing").cpu("5"))];
    explain(large(), "").exits(0);
    explain(large(), "cronjob/billing").exits(1).prints(&["next pod"]);
    let report = explain(large(), "cronjob/billing -o json").json();
    assert_eq!(rules(&report["pods"][0]), ["NodeResourcesFit"]);
    let changes = items(&report["pods"][0]["fixes"]).iter().flat_map(|fix| items(&fix["changes"]));
    let targets: Vec<_> = changes.filter_map(|change| change["target"]["kind"].as_str()).collect();
    assert!(!targets.is_empty() && targets.iter().all(|kind| *kind == "CronJob"), "{targets:?}");

    let refused =
        [node("n1"), cron_job(job("billing")), quota("none", json!({"pods": "0"})).namespace("default")];
    let report = explain(refused, "cronjob/billing -o json").exits(1).json();
    assert_eq!(report["workloads"][0]["blockers"][0]["rule"], "ResourceQuota");
}

#[test]
fn the_run_under_way_is_not_in_the_way_of_the_next() {
    let objects = [
        node("n1"),
        cron_job(job("billing").cpu("3")),
        owned(job("billing-1").cpu("3"), "batch/v1", "CronJob", "billing"),
        owned(pod("billing-1-x").cpu("3").running_on("n1"), "batch/v1", "Job", "billing-1"),
    ];
    let report = explain(objects, "cronjob/billing -o json").exits(0).json();
    assert_eq!(report["pods"][0]["verdict"], "fits");
}

#[test]
fn a_suspended_job_blocks_only_when_it_is_named() {
    let suspended = || job("align").spec(json!({"suspend": true}));
    let queued = || suspended().with(json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "slow"}}}));
    explain([node("n1"), queued()], "").exits(0).prints(&["job/align", "LocalQueue slow"]);
    explain([node("n1"), queued()], "job/align").exits(1).prints(&["suspended", "slow"]);
    explain([node("n1"), suspended()], "job/align").exits(1).prints(&["spec.suspend"]);
    let done = json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    explain([node("n1"), suspended().with(done)], "job/align").exits(0);
    let paused = cron_job(job("billing")).spec(json!({"suspend": true}));
    explain([node("n1"), paused], "cronjob/billing").exits(1).prints(&["suspended"]);
}

#[test]
fn a_cluster_info_dump_is_read_without_its_logs() {
    for suffix in ["json", "yaml"] {
        let sandbox = Sandbox::offline();
        let write = |name: &str, kind: &str, items: Value| {
            let list = json!({"apiVersion": "v1", "kind": kind, "items": items});
            let text =
                if suffix == "json" { list.to_string() } else { serde_yaml::to_string(&list).unwrap() };
            sandbox.write(&format!("dump/{name}.{suffix}"), text);
        };
        fs::create_dir_all(sandbox.file("dump/shop/db-0")).unwrap();
        fs::create_dir_all(sandbox.file("dump/idle")).unwrap();
        sandbox.placement("explain --snapshot dump").gives_up(&["no JSON or YAML file"]);

        let db = owned(pod("db-0").cpu("5").namespace("shop"), "apps/v1", "StatefulSet", "db");
        write("nodes", "NodeList", list([node("n1")])["items"].take());
        write("shop/pods", "PodList", list([db])["items"].take());
        write("idle/pods", "PodList", json!([]));
        sandbox.write("dump/shop/db-0/logs.txt", "==== START logs");
        let run = sandbox.placement("explain -n shop statefulset/db --snapshot dump -o json");
        let report = run.exits(1).json();
        assert_eq!(rules(named(&report["pods"], "db-0")), ["NodeResourcesFit"]);
        let gap = items(&report["notChecked"]).iter().find(|gap| gap["code"] == "cluster-info-dump").unwrap();
        assert!(text(&gap["message"]).contains("idle, shop"), "{gap}");

        sandbox.placement("snapshot --snapshot dump saved.json").exits(0);
        let saved = sandbox.placement("explain -n shop statefulset/db --snapshot saved.json -o json").json();
        assert!(items(&saved["notChecked"]).contains(gap), "{saved}");

        sandbox.write(&format!("dump/shop/events.{suffix}"), "{\"items\": [");
        sandbox.placement("explain --snapshot dump").gives_up(&["events."]);
    }
}
