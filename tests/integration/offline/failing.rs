//! Workloads whose pods have a node, and still do not serve.

use serde_json::{Value, json};

use crate::support::*;

const NOW: &str = "2026-01-01T12:00:00Z";

/// Two nodes, at noon.
pub fn world() -> World {
    let mut world = World::of_nodes(&["a", "b"]);
    world.edit("Node", "b", |node| node.with(json!({"metadata": {"creationTimestamp": NOW}})));
    world
}

pub fn unready(pod: Object, since: &str, container: Value) -> Object {
    let ready =
        json!({"type": "Ready", "status": "False", "lastTransitionTime": format!("2026-01-01T{since}:00Z")});
    let container =
        Object(json!({"name": "app", "ready": false, "state": {"running": {}}})).with(container).0;
    pod.with(json!({"status": {"conditions": [ready], "containerStatuses": [container]}}))
}

fn crashing(reason: &str, code: i32) -> Value {
    json!({"restartCount": 4, "state": {"running": null, "waiting": {"reason": "CrashLoopBackOff"}},
           "lastState": {"terminated": {"reason": reason, "exitCode": code}}})
}

fn overdue(pod: Object) -> Object {
    pod.with(json!({"metadata": {"deletionTimestamp": "2026-01-01T11:50:00Z"}}))
}

fn with_condition(node: Object, kind: &str, status: &str) -> Object {
    node.with(json!({"status": {"conditions": [{"type": kind, "status": status, "lastTransitionTime": "2026-01-01T11:40:00Z"}]}}))
}

fn first_command(run: &Run) -> String {
    text(&run.json()["failing"][0]["fixes"][0]["commands"][0]).to_owned()
}

#[test]
fn a_container_says_why_it_does_not_serve() {
    let between_crashes =
        json!({"restartCount": 3, "lastState": {"terminated": {"exitCode": 2, "finishedAt": NOW}}});
    for (since, container, exit, phrase) in [
        (
            "11:59",
            crashing("OOMKilled", 137),
            1,
            "OOMKilled at its limit of 192Mi, and has restarted 4 times",
        ),
        ("11:59", crashing("Error", 3), 1, "kubectl logs -n default web-0 -c app --previous"),
        ("11:59", between_crashes, 1, "exits with code 2"),
        (
            "11:59",
            json!({"restartCount": 40, "state": {"running": null, "terminated": {"exitCode": 0}}}),
            1,
            "exits with code 0",
        ),
        ("11:40", json!({}), 1, "has not passed its readiness probe for 20m"),
        ("11:40", json!({"started": false}), 1, "startup probe"),
        ("11:58", json!({}), 0, "Warning (not-ready): deployment/web is short of ready pods"),
    ] {
        let mut world = world();
        let web = deployment("web", 2).container(json!({"resources": {"limits": {"memory": "192Mi"}}}));
        world.run(&web, &["a", "b"]).edit("Pod", "web-0", |pod| unready(pod, since, container));
        for name in ["", "deploy/web"] {
            let run = world.ask(&format!("explain {name}"), &[]).exits(exit).prints(&[phrase]);
            assert!(!run.stdout.contains('✓'), "{run}");
        }
        assert!(exit == 0 || !world.ask("explain web-0", &[]).exits(1).stdout.contains("runs on"));
        let failing = world.explain("").json()["failing"].take();
        let want = [json!([1, 2, ["web-0"]])];
        let got: Vec<_> =
            items(&failing).iter().map(|one| json!([one["ready"], one["wanted"], one["pods"]])).collect();
        assert_eq!(got, want[..exit as usize]);
    }
}

#[test]
fn a_probes_failure_is_told_and_saved_without_its_output() {
    let mut world = world();
    let event = warning(
        "web-0",
        "Unhealthy",
        "Readiness probe failed: Get \"http://10.0.0.1/?key=hunter2\": connection refused",
    );
    world.run(&deployment("web", 1), &["a"]).edit("Pod", "web-0", |pod| unready(pod, "11:00", json!({})));
    world.put(event.with(json!({"lastTimestamp": NOW})));
    for (command, exit) in [("explain", 1), ("snapshot", 0)] {
        let run = world.ask(command, &[]).exits(exit).prints(&["Readiness probe failed: connection refused"]);
        assert!(!run.stdout.contains("hunter2"), "{run}");
    }
}

#[test]
fn a_container_that_is_ready_between_its_crashes_gets_no_tick() {
    for (ended, warnings) in [(NOW, 1), ("2026-01-01T11:00:00Z", 0)] {
        let last = json!({"terminated": {"exitCode": 1, "finishedAt": ended}});
        let status = json!({"name": "app", "ready": true, "restartCount": 9, "state": {"running": {}}, "lastState": last});
        let mut world = world();
        world
            .run(&deployment("web", 1), &["a"])
            .edit("Pod", "web-0", |pod| pod.with(json!({"status": {"containerStatuses": [status]}})));
        assert_eq!(items(&world.explain("").exits(0).json()["warnings"]).len(), warnings);
    }
}

#[test]
fn a_start_that_is_under_way_is_no_failure() {
    let mut world = world();
    world
        .run(&daemon_set("agent"), &["a", "b"])
        .edit("Pod", "agent-1", |pod| pod.with(json!({"status": {"phase": "Pending", "conditions": null}})));
    world.edit("Node", "b", |node| with_condition(node, "Ready", "False")).explain("").exits(0);

    let event = |reason: &str, time: &str| {
        warning("agent-1", reason, "")
            .with(json!({"metadata": {"name": reason}, "lastTimestamp": format!("2026-01-01T{time}:00Z")}))
    };
    world.put(event("FailedCreatePodSandBox", "11:58")).explain("").exits(1);
    world.put(event("Pulling", "11:59")).explain("").exits(0);
}

#[test]
fn a_dead_node_is_told_once() {
    let mut world = world();
    world
        .run(&stateful_set("db", 1), &["a"])
        .run(&stateful_set("cache", 1), &["a"])
        .run(&deployment("web", 1), &["a", "b"]);
    world.edit("Node", "a", |node| {
        with_condition(node, "Ready", "Unknown").taint("node.kubernetes.io/unreachable", "")
    });
    for name in ["db-0", "cache-0", "web-0"] {
        world.edit("Pod", name, overdue);
    }
    let run = world.ask("explain", &[]).exits(1).prints(&[
        "statefulset/cache and 1 more",
        "node a has not been Ready for 20m, and it takes down pods of cache, db",
    ]);
    assert_eq!(run.stdout.matches("is not Ready").count(), 1, "{run}");
    assert_eq!(names(&world.explain("").json()["failing"]), ["cache", "db"]);

    let run = world.explain("sts/db").exits(1).prints(&["The pod would run", "corrupt"]);
    assert_eq!(
        first_command(&run),
        "kubectl taint node a node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
    );
    world.ask("explain deploy/web", &[]).exits(0).prints(&["it still holds pods of web"]);
}

#[test]
fn a_finalizer_blocks_only_a_workload_that_waits_for_the_pod() {
    let mut world = world();
    world.run(&stateful_set("db", 1), &["a"]).run(&deployment("web", 1), &["a", "b"]);
    for name in ["db-0", "web-0"] {
        world.edit("Pod", name, |pod| {
            overdue(pod).with(json!({"metadata": {"finalizers": ["example.com/backup"]}}))
        });
    }
    let run = world
        .explain("sts/db")
        .exits(1)
        .prints(&["pod db-0 should have been gone 10m ago: finalizer example.com/backup"]);
    assert!(first_command(&run).starts_with("kubectl -n default patch pod/db-0"), "{run}");
    world.ask("explain deploy/web", &[]).exits(0).prints(&["Warning (finalizer)", "web-0"]);
}

#[test]
fn an_evicted_pod_matters_while_its_node_is_under_pressure() {
    let evicted = json!({"status": {"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory."}});
    let mut world = world();
    world.run(&deployment("web", 1).cpu("5"), &["a", ""]).edit("Pod", "web-0", |pod| pod.with(evicted));
    assert_eq!(world.explain("").exits(1).json()["failing"], json!([]));
    world.edit("Node", "a", |node| with_condition(node, "MemoryPressure", "True"));
    world
        .ask("explain", &[])
        .exits(1)
        .prints(&["Node a evicted pod web-0: The node was low on resource: memory"]);
    world.edit("Pod", "web-1", |pod| pod.running_on("b"));
    world.ask("explain", &[]).exits(0).prints(&["node a has been under MemoryPressure for 20m"]);
}

#[test]
fn work_that_runs_once_is_not_meant_to_be_ready() {
    let mut world = world();
    let failed = json!({"status": {"conditions": [{"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded"}]}});
    world
        .run(&job("long"), &["a"])
        .edit("Pod", "long-0", |pod| unready(pod, "09:00", json!({})))
        .put(job("old").with(failed));
    let completed = json!({"state": {"running": null, "terminated": {"exitCode": 0}}});
    world.put(unready(pod("step").running_on("a"), "09:00", completed));
    assert_eq!(world.explain("").exits(0).json()["warnings"], json!([]));
    world.ask("explain job/old", &[]).exits(1).prints(&["BackoffLimitExceeded"]);
}

#[test]
fn a_cron_job_whose_next_pod_would_be_refused_is_listed_unasked() {
    let nightly = object("batch/v1", "CronJob", "nightly")
        .spec(json!({"jobTemplate": {"spec": job("nightly").cpu("2").0["spec"]}}));
    let mut world = world();
    world.put(nightly.clone()).cpu_quota(1000);
    world
        .ask("explain", &[])
        .exits(1)
        .prints(&["cronjob/nightly: its next pod would not be created", "quota cpu"]);
    world.cpu_quota(2000).explain("").exits(0);
    world.clone().run(&job("other").cpu("1"), &["a"]).explain("").exits(0);

    let denial = warning(
        "nightly",
        "FailedCreate",
        "Error creating job: admission webhook \"jobs.example.com\" denied the request: no owner",
    );
    world.put(denial.with(json!({"involvedObject": {"kind": "CronJob"}, "lastTimestamp": NOW})));
    world.ask("explain", &[]).exits(1).prints(&["jobs.example.com"]);
    world.put(nightly.spec(json!({"suspend": true}))).explain("").exits(0);
}

#[test]
fn a_rollout_past_its_deadline_says_what_changed_and_how_to_go_back() {
    let limited =
        |memory: &str| deployment("web", 1).container(json!({"resources": {"limits": {"memory": memory}}}));
    let revision =
        |number: &str| json!({"metadata": {"annotations": {"deployment.kubernetes.io/revision": number}}});
    let passed = json!({"status": {"conditions": [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]}});
    let mut world = world();
    world.run(&limited("512Mi"), &["a"]).edit("ReplicaSet", "web-set", |set| set.with(revision("6")));
    let set = limited("192Mi")
        .with(json!({"kind": "ReplicaSet", "metadata": {"name": "web-new"}}))
        .with(revision("7"))
        .owned_by(&limited("192Mi"));
    let new = pod("web-new-0").with(set.0["spec"]["template"].clone()).owned_by(&set).running_on("b");
    world.put(limited("192Mi").with(passed)).put(set).put(unready(new, "11:00", crashing("OOMKilled", 137)));
    world.ask("explain", &[]).exits(1).prints(&[
        "its rollout has passed its deadline",
        "changed the memory limit of app from 512Mi to 192Mi. 1 old pod still serves",
        "kubectl -n default rollout undo deployment/web --to-revision=6",
        "--limits=memory=384Mi",
    ]);
}
