//! Jobs that Kueue holds: whether they only wait, where they would run, and what lets them start.

use serde_json::{Value, json};

use crate::support::{kueue::*, *};

/// Queue `main` has 4 cpu of flavor `plain`, and Job `first` holds 3 of them.
fn busy() -> World {
    let mut world = World::of_nodes(&["n1", "n2", "n3"]);
    world.edit("Node", "n2", |node| node.allocatable(json!({"ephemeral-storage": "10Gi"})));
    let first = queued_job("first", "main", 1, "3");
    world.put(of_kind("ResourceFlavor", "plain")).put(cluster_queue("team", &[("plain", "4")]));
    world.put(local_queue("main", "team")).put(admitted(&first, "team", "plain", "3"));
    world.run(&first.spec(json!({"suspend": false})), &["n1"]);
    world
}

fn holding(mut world: World, job: Object) -> World {
    world.put(waiting(&job, "Kueue's first objection")).put(job);
    world
}

fn with_queue(mut world: World, spec: Value) -> World {
    world.edit("ClusterQueue", "team", |queue| queue.spec(spec));
    world
}

fn with_settings(mut world: World, yaml: &str) -> World {
    let data = json!({"data": {"controller_manager_config.yaml": yaml}});
    world.put_in("kueue-system", object("v1", "ConfigMap", "kueue-manager-config").with(data));
    world
}

#[track_caller]
fn checked(world: &World, job: &Object, code: i32) -> Value {
    world.check(job, "").exits(code).json()["workloads"][0].clone()
}

fn verdict(workload: &Value) -> Value {
    json!([workload["queue"]["verdict"], workload["queue"]["causes"]])
}

#[test]
fn a_job_that_only_waits_is_told_from_one_that_never_starts() {
    let world = holding(busy(), queued_job("second", "main", 2, "1"));
    world.ask("explain", &[]).exits(0).prints(&[
        "waits for Kueue",
        "only 1 free in flavor plain",
        "job/first holds 3",
    ]);
    world.explain("--fail-on suspended").exits(1);
    let report = world.explain("job/second").exits(1).json();
    assert_eq!(verdict(&report["workloads"][0]), json!(["waits", ["quota-in-use"]]));

    let world = holding(busy(), queued_job("second", "main", 5, "1"));
    world.ask("explain", &[]).exits(1).prints(&["can never start", "at most 4", "Kueue's first objection"]);
}

#[test]
fn each_fix_lifts_the_cause_and_none_resumes_the_job() {
    let job = queued_job("second", "main", 5, "1");
    let world = holding(busy(), job.clone());
    let held = world.explain("job/second").json()["workloads"][0].clone();
    assert_eq!(fix_kinds(&held), ["lower-request", "lower-parallelism", "raise-queue-quota"]);
    for fix in items(&held["fixes"]) {
        assert!(!fix.to_string().contains("suspend"), "{fix}");
        let fixed = world.with_fix(fix);
        let mut anew = fixed.clone();
        anew.remove("Workload", "job-second").remove("Job", "second");
        assert_eq!(checked(&anew, &fixed.get("Job", "second"), 0)["queue"]["verdict"], "waits", "{fix}");
    }
}

#[test]
fn a_mistake_is_an_error_with_a_fix() {
    let small = || queued_job("second", "main", 1, "1");
    let scratch = json!({"resources": {"requests": {"ephemeral-storage": "1Gi"}}});
    let mut tainted = busy();
    let taints = json!({"nodeTaints": [{"key": "batch", "effect": "NoSchedule"}]});
    tainted.edit("ResourceFlavor", "plain", |flavor| flavor.spec(taints));
    let mut ranked = busy();
    ranked.put(of_kind("WorkloadPriorityClass", "urgent").with(json!({"value": 5})));
    let mut limited = busy();
    let range = json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "2"}}]});
    limited.put(object("v1", "LimitRange", "defaults").spec(range));
    let only_limit = json!({"resources": {"requests": null, "limits": {"cpu": "1"}}});
    let cases = [
        (busy(), small().label(QUEUE_LABEL, "mian"), "no-local-queue", "change-queue"),
        (busy(), small().container(scratch), "resource-not-covered", "cover-resource"),
        (tainted, small(), "flavor-taint", "tolerate"),
        (ranked, small().label("kueue.x-k8s.io/priority-class", "urgnet"), "no-priority-class", "rename"),
        (limited, small().container(only_limit), "limit-range", "set-resources"),
    ];
    for (world, job, cause, fix) in cases {
        let found = checked(&world, &job, 1);
        assert_eq!((verdict(&found), &found["placed"]), (json!(["never", [cause]]), &json!(0)));
        assert_eq!(fix_kinds(&found).first(), Some(&fix), "{found}");
    }
}

#[test]
fn jobs_of_one_input_and_a_changed_queue_count_together() {
    let input =
        |names: &[&str]| names.iter().map(|name| queued_job(name, "main", 1, "1")).collect::<Vec<_>>();
    let verdicts = |world: &World, input: &[Object]| {
        let report =
            world.ask("check-manifest app.yaml --ignore-missing-schemas -o json", input).exits(0).json();
        Value::from_iter(items(&report["workloads"]).iter().map(|one| one["queue"]["verdict"].clone()))
    };
    assert_eq!(verdicts(&busy(), &input(&["a", "b"])), json!(["admitted", "waits"]));
    let raised = [input(&["a", "b"]), vec![cluster_queue("team", &[("plain", "5")])]].concat();
    assert_eq!(verdicts(&busy(), &raised), json!(["admitted", "admitted"]));
    // One that already waits gets the new quota first.
    let world = holding(busy(), queued_job("second", "main", 2, "1"));
    assert_eq!(verdicts(&world, &raised), json!(["waits", "waits"]));
}

#[test]
fn a_job_that_runs_keeps_its_quota_when_it_is_applied_again() {
    let mut world = busy();
    world.edit("Job", "first", |job| job.pod_spec(json!({"nodeSelector": {"kubernetes.io/hostname": "n1"}})));
    let found = checked(&world, &queued_job("first", "main", 1, "3"), 0);
    assert_eq!((verdict(&found), &found["placed"]), (json!(["admitted", []]), &json!(1)));
}

#[test]
fn a_queue_named_default_takes_a_new_job_and_a_cron_job() {
    let (mut world, unlabelled) = (busy(), job("second").cpu("2"));
    assert_eq!(checked(&world, &unlabelled, 0)["queue"], Value::Null);
    world.put(local_queue("default", "team"));
    let template = json!({"schedule": "0 * * * *", "jobTemplate": {"spec": unlabelled.0["spec"]}});
    for workload in [unlabelled, object("batch/v1", "CronJob", "second").spec(template)] {
        assert_eq!(verdict(&checked(&world, &workload, 0)), json!(["waits", ["quota-in-use"]]));
    }
}

#[test]
fn victims_are_named_and_free_their_nodes() {
    let mut world = with_queue(busy(), json!({"preemption": {"withinClusterQueue": "LowerPriority"}}));
    world
        .put(of_kind("WorkloadPriorityClass", "urgent").with(json!({"value": 5})))
        .remove("Node", "n2")
        .remove("Node", "n3");
    let urgent = queued_job("second", "main", 1, "3").label("kueue.x-k8s.io/priority-class", "urgent");
    let found = checked(&world, &urgent, 0);
    assert_eq!((&found["queue"]["verdict"], &found["placed"]), (&json!("preempts"), &json!(1)));
    assert_eq!(names(&found["queue"]["victims"]), ["first"]);
    world.check(&urgent, "--fail-on preempts").exits(1);
}

#[test]
fn a_flavor_is_blamed_for_the_label_that_it_adds() {
    let mut world = busy();
    world.edit("Node", "n2", |node| node.label("example.com/model", "t4"));
    world.edit("ResourceFlavor", "plain", |flavor| {
        flavor.spec(json!({"nodeLabels": {"example.com/model": "T4"}}))
    });
    // The second would only wait, and then fit no node either.
    for cpu in ["1", "2"] {
        let job = queued_job("second", "main", 1, cpu);
        let found = checked(&world, &job, 1);
        assert!(
            items(&found["blockers"]).iter().any(|one| one["objects"][0]["kind"] == "ResourceFlavor"),
            "{found}"
        );
        assert_eq!(fix_kinds(&found)[0], "correct-flavor", "{found}");
        assert!(!found.to_string().contains("drop-selector"), "{found}");
        checked(&world.with_fix(&found["fixes"][0]), &job, 0);
    }
}

#[test]
fn a_gated_pod_is_told_its_label_and_keeps_its_gate() {
    let gated =
        pod("notebook").cpu("1").pod_spec(json!({"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}));
    let set = json!({"name": "main", "count": 1, "template": {"spec": gated.0["spec"]}});
    let mut world = busy();
    world.put(waiting(&gated, "LocalQueue  doesn't exist").spec(json!({"podSets": [set]}))).put(gated);
    let run =
        world.ask("explain -o wide", &[]).exits(1).prints(&["lacks the label kueue.x-k8s.io/queue-name"]);
    assert!(run.stdout.contains("queue-name\":\"main") && !run.stdout.contains("schedulingGates"), "{run}");
    assert_eq!(world.explain("").json()["pods"][0]["fixes"], json!([]));
}

#[test]
fn any_kind_is_explained_by_its_workload() {
    let ray = queued_job("tune", "main", 3, "1").with(json!({"apiVersion": "ray.io/v1", "kind": "RayJob"}));
    let sets = ["head", "workers"]
        .map(|name| json!({"name": name, "count": 3, "template": ray.0["spec"]["template"]}));
    let mut world = busy();
    world.put(waiting(&ray, "too little").spec(json!({"podSets": sets})));
    for arguments in ["", "rayjob/tune"] {
        let held = world.explain(arguments).exits(1).json()["workloads"][0].clone();
        assert_eq!((&held["kind"], &held["missing"]), (&json!("RayJob"), &json!(6)));
        assert_eq!(
            (verdict(&held), fix_kinds(&held)),
            (json!(["never", ["over-maximum"]]), vec!["raise-queue-quota"])
        );
    }
}

#[test]
fn what_is_not_modelled_is_unknown_and_quotes_kueue() {
    let mut topology = busy();
    topology.edit("ResourceFlavor", "plain", |flavor| flavor.spec(json!({"topologyName": "racks"})));
    let mut several_clusters =
        with_queue(busy(), json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "far"}]}}));
    let active = json!({"status": {"conditions": [{"type": "Active", "status": "True"}]}});
    several_clusters.put(
        of_kind("AdmissionCheck", "far")
            .spec(json!({"controllerName": "kueue.x-k8s.io/multikueue"}))
            .with(active),
    );
    let settings = "integrations: {frameworks: [batch/job]}\nfairSharing: {preemptionStrategies: [LessThanInitialShare]}";
    let fair = with_settings(with_queue(busy(), json!({"cohortName": "all"})), settings);
    for (world, why) in
        [(topology, "topology-aware"), (several_clusters, "multikueue"), (fair, "fair sharing")]
    {
        let job = queued_job("second", "main", 1, "1");
        assert_eq!(checked(&world, &job, 0)["queue"]["verdict"], "unknown", "{why}");
        world.check(&job, "--fail-on kueue").exits(1);
        holding(world, job).ask("explain", &[]).exits(0).prints(&[
            "is unknown",
            why,
            "Kueue's first objection",
        ]);
    }
}

#[test]
fn the_settings_count_and_a_snapshot_keeps_only_those_that_are_read() {
    let yaml = "integrations: {frameworks: [batch/job]}\nmanageJobsWithoutQueueName: true\n\
                resources: {excludeResourcePrefixes: [ephemeral]}\nmultiKueue: {origin: hunter2}";
    let world = with_settings(busy(), yaml);
    assert_eq!(verdict(&checked(&world, &job("second"), 1)), json!(["never", ["no-local-queue"]]));
    let scratch = queued_job("second", "main", 1, "1")
        .container(json!({"resources": {"requests": {"ephemeral-storage": "1"}}}));
    let saved = world.ask("snapshot", &[]).exits(0).stdout;
    assert!(!saved.contains("hunter2"));
    let sandbox = Sandbox::offline();
    sandbox.write("saved.json", saved);
    sandbox.write("app.json", scratch.0.to_string());
    let report = sandbox.placement("check-manifest app.json --snapshot saved.json -o json").json();
    assert_eq!(report["workloads"][0]["queue"]["verdict"], "admitted");
}

#[test]
fn many_jobs_behind_one_cause_are_one_row() {
    let world =
        (0..40).fold(busy(), |world, at| holding(world, queued_job(&format!("late-{at}"), "main", 2, "1")));
    let run = world.ask("explain", &[]).exits(0).prints(&["40 only wait", "and 39 more"]);
    assert!(run.stdout.lines().count() < 25, "{run}");
}

#[test]
fn settings_that_list_no_integration_still_manage_jobs() {
    let world = with_settings(busy(), "waitForPodsReady: {timeout: 10m}");
    assert_eq!(checked(&world, &queued_job("second", "main", 5, "1"), 1)["queue"]["verdict"], "never");
}

#[test]
fn a_wait_hides_no_lasting_failure() {
    let lost = queued_job("second", "main", 2, "1").pod_spec(json!({"nodeName": "gone"}));
    busy().check(&lost, "").exits(1);
    // This one has quota, and is about to be admitted.
    let nowhere = queued_job("second", "main", 1, "1").pod_spec(json!({"nodeSelector": {"pool": "none"}}));
    holding(busy(), nowhere).ask("explain", &[]).exits(1).prints(&["could not run even once it is admitted"]);
}

#[test]
fn jobs_whose_pods_were_not_tried_are_counted() {
    let world =
        (0..23).fold(busy(), |world, n| holding(world, queued_job(&format!("late-{n}"), "main", 2, "1")));
    world.ask("explain", &[]).exits(0).prints(&["the pods of 3 Jobs"]);
}

#[test]
fn a_line_behind_a_hopeless_head_says_so() {
    let world = with_queue(busy(), json!({"queueingStrategy": "StrictFIFO"}));
    let world = holding(world, queued_job("huge", "main", 20, "1"));
    let workload = checked(&world, &queued_job("second", "main", 1, "1"), 0);
    assert!(
        text(&workload["blockers"][0]["message"]).contains("job/huge, which can never start"),
        "{workload}"
    );
}

#[test]
fn a_running_job_keeps_its_template_and_its_queue() {
    let mut world = busy();
    world.edit("Job", "first", |job| job.pod_spec(json!({"nodeSelector": {"kubernetes.io/os": "linux"}})));
    let first = || queued_job("first", "main", 1, "3");
    world.check(&first(), "").exits(0);
    world.check(&first().container(json!({"command": ["other"]})), "").exits(1).prints(&["immutable-field"]);
    world.check(&first().label(QUEUE_LABEL, "other"), "").exits(1).prints(&["immutable-field"]);
}

#[test]
fn a_minimum_that_kueue_refuses_is_an_error() {
    for (least, code) in [("0", 1), ("1", 0), ("4", 1), ("some", 1)] {
        let minimum = json!({"metadata": {"annotations": {"kueue.x-k8s.io/job-min-parallelism": least}}});
        busy().check(&queued_job("second", "main", 4, "1").with(minimum), "").exits(code);
    }
}
