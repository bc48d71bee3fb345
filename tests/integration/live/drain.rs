//! Each test predicts some maintenance, then really does it with kubectl, and compares.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::*;

const EVICT: &str = "--ignore-daemonsets --delete-emptydir-data";

fn add_nodes(lab: &mut Lab, nodes: impl IntoIterator<Item = Object>) {
    lab.create(nodes);
    lab.sync_scheduler();
}

#[track_caller]
fn predict(admin: &Sandbox, arguments: &str, verdict: &str) -> Value {
    let run = admin.placement(&format!("drain-simulate {arguments} -o json"));
    assert_eq!(run.json()["verdict"], verdict, "{run}");
    run.exits(i32::from(verdict != "completes")).json()
}

/// The app, outcome and new node of each pod, sorted.
fn fates(report: &Value) -> Vec<String> {
    let fate = |pod: &Value| {
        let app = text(&pod["name"]).split('-').next().unwrap();
        let to = pod["to"].as_str().filter(|_| pod["outcome"] != "stays").unwrap_or_default();
        format!("{app} {} {to}", text(&pod["outcome"])).trim_end().to_owned()
    };
    let mut fates: Vec<_> = items(&report["pods"]).iter().map(fate).collect();
    fates.sort();
    fates
}

/// Waits until the pods are just these: each app's running pods by node, and those that were refused a node.
#[track_caller]
fn wait_for_pods(admin: &Sandbox, want: &[(&str, usize)]) {
    let want: BTreeMap<_, _> = want.iter().map(|(place, count)| (place.to_string(), *count)).collect();
    wait_for(&format!("{want:?}"), || {
        let mut seen = BTreeMap::new();
        for pod in items(&admin.shell("kubectl get pods -A -o json").exits(0).json()["items"]) {
            let place = match &pod["status"] {
                _ if pod["metadata"]["deletionTimestamp"].is_string() => "terminating",
                status if status["phase"] == "Running" => text(&pod["spec"]["nodeName"]),
                status if status["conditions"][0]["reason"] == "Unschedulable" => "pending",
                _ => "new",
            };
            *seen.entry(format!("{} {place}", text(&pod["metadata"]["labels"]["app"]))).or_insert(0) += 1;
        }
        if seen == want { Ok(()) } else { Err(format!("{seen:?}")) }
    });
}

#[test]
fn a_drain_completes_until_a_budget_cannot_refill() {
    let Some(mut lab) = Lab::start() else { return };
    let scratch = json!({"volumes": [{"name": "scratch", "emptyDir": {}}]});
    add_nodes(&mut lab, [node("n1")]);
    let web = [deployment("web", 2).cpu("1"), budget("web", json!({"maxUnavailable": 1}))];
    lab.create_ready(web.into_iter().chain([stateful_set("cache", 1).pod_spec(scratch)]));
    add_nodes(&mut lab, [node("n2")]);
    lab.create_ready([daemon_set("agent")]);
    let admin = lab.user(User::Admin);

    predict(&admin, "n1 --ignore-daemonsets", "refused");
    admin.shell("kubectl drain n1 --ignore-daemonsets").exits(1).complains(&["--delete-emptydir-data"]);

    let report = predict(&admin, &format!("n1 {EVICT}"), "completes");
    assert_eq!(fates(&report), ["agent stays", "cache moves n2", "web moves n2", "web moves n2"]);
    assert_eq!(names(&report["outages"]), ["cache"]);
    admin.shell(&format!("kubectl drain n1 {EVICT}")).exits(0);
    wait_for_pods(&admin, &[("agent n1", 1), ("agent n2", 1), ("cache n2", 1), ("web n2", 2)]);

    // n1 is still cordoned, so the first replacement never runs and the budget stays spent.
    lab.wait_until(&budget("web", json!({})), |budget| budget["status"]["disruptionsAllowed"] == 1);
    let report = predict(&admin, &format!("n2 {EVICT}"), "blocked");
    assert_eq!(fates(&report), ["agent stays", "cache pending", "web blocked", "web pending"]);
    admin.shell(&format!("kubectl drain n2 {EVICT} --dry-run=server")).exits(0);
    admin.shell(&format!("kubectl drain n2 {EVICT} --timeout=6s")).exits(1).complains(&["disruption budget"]);
    wait_for_pods(
        &admin,
        &[("agent n1", 1), ("agent n2", 1), ("cache pending", 1), ("web n2", 1), ("web pending", 1)],
    );
}

#[test]
fn a_no_execute_taint_ignores_budgets() {
    let Some(mut lab) = Lab::start() else { return };
    let tolerates = |seconds: Option<u32>| json!({"tolerations": [{"key": "dedicated", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]});
    add_nodes(&mut lab, [node("n1")]);
    lab.create_ready([
        deployment("web", 2),
        budget("web", json!({"maxUnavailable": 0})),
        deployment("db", 1).pod_spec(tolerates(None)),
        deployment("pinned", 1).pod_spec(json!({"nodeSelector": {HOSTNAME: "n1"}})),
        pod("patient").pod_spec(tolerates(Some(1))),
    ]);
    add_nodes(&mut lab, [node("n2")]);
    lab.create_ready([daemon_set("agent")]);
    let admin = lab.user(User::Admin);

    let report = predict(&admin, "n1 --taint dedicated=db:NoExecute", "strands");
    let want =
        ["agent removed", "db stays", "patient lost", "pinned pending", "web moves n2", "web moves n2"];
    assert_eq!(fates(&report), want);
    admin.shell("kubectl taint node n1 dedicated=db:NoExecute").exits(0);
    wait_for_pods(&admin, &[("agent n2", 1), ("db n1", 1), ("pinned pending", 1), ("web n2", 2)]);
}

#[test]
fn a_rolling_upgrade_moves_pods_twice_and_a_pinned_one_waits() {
    let Some(mut lab) = Lab::start() else { return };
    add_nodes(&mut lab, [node("n1")]);
    let pinned = stateful_set("pinned", 1).pod_spec(json!({"nodeSelector": {HOSTNAME: "n1"}}));
    lab.create_ready([deployment("web", 2).cpu("1"), pinned]);
    add_nodes(&mut lab, [node("n2")]);
    let admin = lab.user(User::Admin);

    let report = predict(&admin, "--rolling 1", "completes");
    let steps = items(&report["steps"]);
    assert_eq!(steps.iter().map(|step| &step["nodes"][0]).collect::<Vec<_>>(), ["n1", "n2"]);
    let in_step = |step: usize| {
        let pods: Vec<_> = items(&report["pods"]).iter().filter(|pod| pod["step"] == step).collect();
        fates(&json!({"pods": pods}))
    };
    assert_eq!(in_step(0), ["pinned waits n1", "web moves n2", "web moves n2"]);
    assert_eq!(in_step(1), ["web moves n1", "web moves n1"]);
    predict(&admin, "--rolling 1 --replace", "strands");

    admin.shell("kubectl drain n1").exits(0);
    wait_for_pods(&admin, &[("pinned pending", 1), ("web n2", 2)]);
    admin.shell("kubectl uncordon n1").exits(0);
    wait_for_pods(&admin, &[("pinned n1", 1), ("web n2", 2)]);
    admin.shell("kubectl drain n2").exits(0);
    wait_for_pods(&admin, &[("pinned n1", 1), ("web n1", 2)]);
}

#[test]
fn a_quota_that_was_lowered_refuses_a_replacement() {
    let Some(mut lab) = Lab::start() else { return };
    add_nodes(&mut lab, [node("n1")]);
    // Too large on its own: while the quota controller recounts, a pod that is merely one too many can slip in.
    let web = deployment("web", 1).cpu("3");
    lab.create_ready([web.clone(), deployment("small", 1).cpu("1")]);
    add_nodes(&mut lab, [node("n2"), quota("ceiling", json!({"requests.cpu": "2"}))]);
    let admin = lab.user(User::Admin);

    let report = predict(&admin, "n1", "strands");
    assert_eq!(fates(&report), ["small moves n2", "web pending"]);
    let stranded = items(&report["pods"]).iter().find(|pod| pod["outcome"] == "pending").unwrap();
    assert_eq!(rules(stranded), ["ResourceQuota"]);
    admin.shell("kubectl drain n1").exits(0);
    wait_for_pods(&admin, &[("small n2", 1)]);
    let failure = lab.wait_for_condition(&web, "ReplicaFailure", "True");
    assert!(text(&failure["message"]).contains("exceeded quota"), "{failure}");
}

#[test]
fn a_replacement_preempts_a_pod_of_another_namespace() {
    let Some(mut lab) = Lab::start() else { return };
    let class = priority_class("high", 1000);
    add_nodes(&mut lab, [class, node("n1")]);
    lab.create_ready([deployment("api", 1).cpu("3").pod_spec(json!({"priorityClassName": "high"}))]);
    add_nodes(&mut lab, [node("n2")]);
    lab.create_ready([stateful_set("batch", 1).cpu("3").namespace(TENANT_NAMESPACE)]);
    let admin = lab.user(User::Admin);

    let report = predict(&admin, "n1", "strands");
    assert!(fates(&report).contains(&"api moves n2".to_owned()), "{report:#}");
    assert_eq!(names(&report["preempted"]), ["batch-0"]);
    assert_eq!(report["notChecked"], json!([]));
    admin.shell("kubectl drain n1").exits(0);
    wait_for_pods(&admin, &[("api n2", 1), ("batch pending", 1)]);
}
