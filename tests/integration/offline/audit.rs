//! `audit`: its answers, what it lists, and its formats.

use serde_json::{Value, json};

use crate::support::*;

const IGNORE: &str = "kubectl-placement/ignore";

/// Two zones of two nodes, and `web` with a pod in each zone.
fn healthy() -> World {
    let mut world = World::default();
    for (name, zone) in [("a1", "a"), ("a2", "a"), ("b1", "b"), ("b2", "b")] {
        world.put(node(name).label(ZONE, zone));
    }
    world.run(&deployment("web", 2).cpu("1"), &["a1", "b1"]).clone()
}

fn unlabelled(name: &str) -> Object {
    deployment(name, 1).pod_spec(json!({"nodeSelector": {"disk": "ssd"}}))
}

fn drifted() -> World {
    healthy().run(&unlabelled("cache"), &["a2"]).clone()
}

fn answers(world: &World, name: &str) -> Value {
    let report = world.audit("").json();
    let one = named(&report["workloads"], name);
    json!([
        one["comesBack"],
        one["evictable"],
        one["survives"]["node"],
        one["survives"]["zone"],
        one["nextRollout"]["verdict"]
    ])
}

#[test]
fn a_healthy_cluster_gets_one_line() {
    assert_eq!(answers(&healthy(), "web"), json!([true, true, true, true, "completes"]));
    let run = healthy().run(&deployment("api", 2), &["a2", "b2"]).ask("audit", &[]).exits(0);
    run.prints(&["All 2 running workloads would come back, and none blocks a drain."]);
}

#[test]
fn each_question_has_its_own_answer() {
    let mut world = drifted();
    world
        .run(&deployment("held", 2), &["a1", "b1"])
        .put(budget("held", json!({"maxUnavailable": 0})))
        .run(&deployment("single", 1), &["a1"])
        .run(&deployment("local", 2), &["a1", "a2"])
        .run(
            &deployment("apart", 4)
                .one_per_node()
                .spec(json!({"strategy": {"rollingUpdate": {"maxUnavailable": 0}}})),
            &["a1", "a2", "b1", "b2"],
        )
        .put(pod("bare").running_on("b2"));
    for (name, want) in [
        ("cache", json!([false, true, false, false, "stuck"])),
        ("held", json!([true, false, true, true, "completes"])),
        ("single", json!([true, true, false, false, "completes"])),
        ("local", json!([true, true, true, false, "completes"])),
        ("apart", json!([true, true, false, false, "stuck"])),
        ("bare", json!([false, true, false, false, null])),
    ] {
        assert_eq!(answers(&world, name), want, "{name}");
    }
    let run = world.ask("audit", &[]).exits(1).prints(&[
        "2 would not come back and 1 blocks every drain",
        "disk=ssd",
        "-o wide",
    ]);
    assert!(!run.stdout.contains("single"), "{run}");
    world.ask("audit deploy/single", &[]).exits(0).prints(&["its only ready pod is on a1"]);
    world.ask("audit deploy/single --fail-on node-loss", &[]).exits(1);
}

#[test]
fn a_daemon_set_is_refused_like_any_other() {
    let mut world = World::of_nodes(&["n1"]);
    world.run(&daemon_set("agent").cpu("1"), &["n1"]);
    assert_eq!(answers(&world, "agent")[0], true);
    assert_eq!(answers(world.clone().cpu_quota(-1), "agent")[0], false);
    world.edit("Node", "n1", |node| node.taint("dedicated", "db"));
    assert_eq!(answers(&world, "agent")[0], false);
}

#[test]
fn a_pending_pod_of_higher_priority_takes_the_room() {
    let mut world = World::of_nodes(&["n1"]);
    world.run(&deployment("web", 1).cpu("3"), &["n1"]);
    let rival =
        |priority| pod("rival").cpu("3").spec(json!({"priority": priority, "preemptionPolicy": "Never"}));
    assert_eq!(answers(world.put(rival(-1)), "web")[0], true);
    world.put(rival(10)).ask("audit", &[]).exits(1).prints(&["Pending pod rival would take its room"]);
}

#[test]
fn a_class_that_the_file_does_not_list_is_unknown() {
    let mut world = World::of_nodes(&["n1"]);
    world.run(&deployment("web", 1).pod_spec(json!({"runtimeClassName": "sandboxed"})), &["n1"]);
    assert_eq!(answers(&world, "web")[0], Value::Null);
    world.put(object("v1", "ServiceAccount", "default")).put(object(
        "scheduling.k8s.io/v1",
        "PriorityClass",
        "high",
    ));
    assert_eq!(answers(&world, "web")[0], false);
}

#[test]
fn findings_with_one_cause_are_told_once() {
    let mut world = healthy();
    (0..30).for_each(|at| _ = world.run(&unlabelled(&format!("app{at}")), &["a2"]));
    let run = world.ask("audit", &[]).exits(1).prints(&["and 29 more"]);
    assert_eq!(run.stdout.matches("no node has").count(), 1, "{run}");
}

#[test]
fn an_annotation_accepts_a_finding_by_its_code() {
    let ignoring =
        |object: Object, codes: &str| object.with(json!({"metadata": {"annotations": {IGNORE: codes}}}));
    for mut world in [
        drifted().edit("Deployment", "cache", |cache| ignoring(cache, "zone-loss, not-coming-back")).clone(),
        drifted().put(ignoring(namespace("default"), "not-coming-back")).clone(),
    ] {
        world.ask("audit", &[]).exits(0).prints(&["1 finding accepted by annotation"]);
        world.put(budget("cache", json!({"minAvailable": 1}))).ask("audit", &[]).exits(1);
    }
    let mut misspelt = drifted();
    misspelt.edit("Deployment", "cache", |cache| ignoring(cache, "not-comming-back"));
    misspelt.ask("audit", &[]).exits(1).prints(&["did you mean not-coming-back?"]);
}

#[test]
fn a_baseline_fails_only_on_what_is_new() {
    let (sandbox, mut world) = (Sandbox::offline(), drifted());
    sandbox.write("last.json", format!("\u{feff}{}", world.audit("").stdout.replace('\n', "\r\n")));
    let audit = |world: &World, baseline: &str| {
        sandbox.write("cluster.json", world.snapshot().to_string());
        sandbox.placement(&format!("audit --snapshot cluster.json --baseline {baseline}"))
    };
    audit(&world, "last.json").exits(0).prints(&["1 finding in the baseline"]);
    let run = audit(world.run(&unlabelled("queue"), &["a2"]), "last.json").exits(1).prints(&["queue"]);
    assert!(!run.stdout.contains("cache"), "{run}");
    audit(&world, "cluster.json").gives_up(&["cluster.json", "audit -o json"]);
}

#[test]
fn the_formats_for_a_schedule_name_the_finding() {
    let report = |format: &str| drifted().ask(&format!("audit -o {format}"), &[]).exits(1);
    let junit = report("junit").stdout;
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let failed = junit.descendants().filter(|one| one.has_tag_name("failure"));
    assert_eq!(
        failed.map(|one| one.parent().unwrap().attribute("name")).collect::<Vec<_>>(),
        [Some("deployment/cache")]
    );

    let sarif = &report("sarif").json()["runs"][0];
    assert_eq!(sarif["results"][0]["ruleId"], "not-coming-back");
    assert!(text(&sarif["tool"]["driver"]["rules"][0]["help"]["text"]).contains("replacement"));

    let sample = r#"placement_audit_workload_finding{code="not-coming-back",state="new",kind="Deployment",namespace="default",workload="cache"} 1"#;
    let gauges = report("prometheus").prints(&[sample, "placement_audit_workloads 2"]).stdout;
    let rules = std::fs::read_to_string(in_checkout("docs/examples/audit-alerts.yaml")).unwrap();
    let words = rules.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    let used: Vec<_> = words.filter(|word| word.starts_with("placement_audit_")).collect();
    assert!(
        !used.is_empty() && used.iter().all(|name| gauges.contains(&format!("# TYPE {name} "))),
        "{used:?}"
    );
}

/// With more nodes than pods on any of them, a survey first tries without scoring.
#[test]
fn a_large_cluster_gets_the_verdicts_of_each_outage() {
    let names: Vec<_> = (0..12).map(|at| format!("n{at}")).collect();
    let mut world = World::of_nodes(&names.iter().map(String::as_str).collect::<Vec<_>>());
    world
        .run(&deployment("small", 2).cpu("1"), &["n0", "n1"])
        .run(&deployment("large", 3).cpu("4"), &["n2", "n3", "n4"]);
    for full in [0, 6, 7] {
        let mut world = world.clone();
        names[5..5 + full].iter().for_each(|name| _ = world.put(pod(name).cpu("1").running_on(name)));
        let completes = world.drain("--outage n2").json()["verdict"] == "completes";
        assert_eq!((answers(&world, "large")[2].clone(), completes), (json!(full < 7), full < 7));
    }
}

#[test]
fn prometheus_gets_no_series_twice() {
    let mut world = World::of_nodes(&["n1", "n2"]);
    for version in ["v1beta1", "v1"] {
        let owner = json!({"apiVersion": format!("example.com/{version}"), "kind": "Cluster", "name": "db", "controller": true});
        let member = pod(version).pod_spec(json!({"nodeSelector": {"disk": "ssd"}})).running_on("n1");
        world.put(member.with(json!({"metadata": {"ownerReferences": [owner]}})));
    }
    let run = world.ask("audit -o prometheus", &[]).exits(1);
    assert_eq!(run.stdout.matches(r#"workload="db""#).count(), 1, "{run}");
}

fn service(name: &str, r#type: &str) -> Object {
    object("v1", "Service", name).spec(json!({"selector": {"app": name}, "type": r#type}))
}

fn warning_codes(world: &World) -> Vec<String> {
    items(&world.audit("").json()["warnings"]).iter().map(|warning| text(&warning["code"]).into()).collect()
}

#[test]
fn work_that_runs_once_is_counted_and_never_fails() {
    let mut world = healthy();
    world
        .put(pod("runner").spec(json!({"restartPolicy": "Never"})).running_on("a2"))
        .run(&job("train").spec(json!({"backoffLimit": 0})), &["b2"]);
    let run = world.ask("audit --fail-on warning", &[]).exits(0).prints(&["2 findings about Jobs"]);
    assert!(!run.stdout.contains("/runner"), "{run}");
    assert_eq!(answers(&world, "runner")[0], false);
    world.ask("audit job/train", &[]).exits(0).prints(&["no retry left"]);
    world.put(pod("server").running_on("a2")).ask("audit", &[]).exits(1);
}

#[test]
fn an_outage_is_ranked_by_what_it_hurts() {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]});
    let client = json!({"service": {"namespace": "default", "name": "warden"}});
    let webhook = json!({"name": "warden.example.com", "rules": [rule], "clientConfig": client, "failurePolicy": "Fail"});
    let mut world = healthy();
    world.0.push(
        object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "warden")
            .with(json!({"webhooks": [webhook]})),
    );
    for (name, r#type) in [("inner", "ClusterIP"), ("gateway", "LoadBalancer"), ("warden", "ClusterIP")] {
        world.run(&deployment(name, 1), &["a2"]).put(service(name, r#type));
    }
    world.run(&stateful_set("queue", 2), &["a1", "b1"]);
    let run = world.ask("audit", &[]).exits(0).prints(&[
        "webhook warden.example.com fails closed",
        "Service gateway takes outside traffic",
        "1 workload would go down with one node and 1 workload would keep serving",
    ]);
    assert!(run.stdout.find("warden") < run.stdout.find("gateway") && !run.stdout.contains("inner"), "{run}");
}

#[test]
fn more_replicas_are_offered_only_where_they_may_be_safe() {
    let lone = |workload: Object| healthy().run(&workload, &["a2"]).clone();
    let fixes = |world: &World| named(&world.audit("").json()["workloads"], "api")["fixes"].to_string();
    assert!(fixes(&lone(deployment("api", 1))).contains("Ask the owner of api"));
    assert_eq!(fixes(&lone(deployment("api", 1).spec(json!({"strategy": {"type": "Recreate"}})))), "[]");
    let scaled = fixes(lone(deployment("api", 1)).put(hpa("api", 1, 1)));
    assert!(scaled.contains("raise-min-replicas") && scaled.contains("maxReplicas"), "{scaled}");
}

#[test]
fn trouble_that_no_pod_shows_is_found() {
    let cron_job = |cpu| {
        let template = json!({"spec": job("month-end").cpu(cpu).0["spec"]});
        object("batch/v1", "CronJob", "month-end")
            .spec(json!({"schedule": "@monthly", "jobTemplate": template}))
    };
    assert_eq!(warning_codes(healthy().put(cron_job("64"))), ["never-runs"]);
    assert_eq!(warning_codes(healthy().put(hpa("web", 2, 40))), ["autoscaler-maximum"]);
    assert_eq!(warning_codes(healthy().put(hpa("web", 2, 4)).cpu_quota(1500)), ["autoscaler-maximum"]);
    assert!(warning_codes(healthy().put(cron_job("1")).put(hpa("web", 2, 4))).is_empty());

    let mut crowded = healthy();
    (0..5).for_each(|at| _ = crowded.run(&deployment(&format!("app{at}"), 1), &["a2"]));
    crowded.ask("audit", &[]).prints(&["node a2 has the only pod of 5 workloads"]);

    let mut stateful = healthy();
    stateful.disk("data", Some("a")).run(&stateful_set("db", 1).cpu("3500m").mounts("data"), &["a2"]);
    stateful.ask("audit deploy/web sts/db", &[]).prints(&["no room to move within its zones"]);

    let (sandbox, world) = (Sandbox::offline(), healthy().put(cron_job("64")).clone());
    sandbox.write("last.json", world.audit("--fail-on never-runs").exits(1).stdout);
    sandbox.write("cluster.json", world.snapshot().to_string());
    let again = sandbox.placement("audit --snapshot cluster.json --baseline last.json --fail-on warning");
    again.exits(0).prints(&["1 finding in the baseline"]);
    // A report that was made with a baseline serves as the next one.
    let chained = sandbox.placement("audit --snapshot cluster.json --baseline last.json -o json");
    sandbox.write("next.json", chained.stdout);
    sandbox.placement("audit --snapshot cluster.json --baseline next.json --fail-on warning").exits(0);
}

#[test]
fn an_autoscalers_minimum_counts_in_check_manifest() {
    let (world, web) = (healthy(), deployment("web", 2).cpu("1"));
    let check = |input: &[Object]| world.ask("check-manifest app.yaml", input);
    check(&[web, hpa("web", 50, 60)]).exits(1).prints(&["of its 50 pods would stay Pending"]);
    check(&[hpa("web", 50, 60)]).exits(1).prints(&["deployment/web: 34 of its 50 pods", "minReplicas"]);
    check(&[hpa("web", 3, 60)]).exits(0).prints(&["autoscaler-maximum"]);
    check(&[hpa("web", 3, 4)]).exits(0);
}
